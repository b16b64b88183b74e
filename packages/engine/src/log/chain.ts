import { hash } from "node:crypto";
import { LogSealed } from "@foldwork/events";
import { firstHash, type StoredEvent, type Stub } from "../store/port.ts";
import { contentOf, type Link, StubDigest } from "./stubs.ts";

export const sha256 = (text: string): string => hash("sha256", text);

/** Begins a stub's `before` where the event's own hash can no longer be worked out. */
const vouched = "vouched:";

export const isVouch = (original: string | undefined): boolean =>
  original?.startsWith(vouched) ?? false;

/**
 * The recipe is part of the stored format; docs/format.md gives it. `original` is what a redacted
 * event held. Formats 1 and 2 hashed the text of `meta`, and not its digest.
 */
export function hashOf(
  previous: string,
  event: Omit<StoredEvent, "hash">,
  original?: string,
  metaAs: "digest" | "text" = "digest",
): string {
  const { seq, at, realm, namespace, stream, type, actor, meta, transactionEnd } = event;
  const [
    version = event.version,
    digest = sha256(event.data),
    metaDigest = meta === null ? undefined : sha256(meta),
  ] = original?.split(":") ?? [];
  const hashedMeta = metaAs === "text" ? meta : metaDigest === undefined ? null : [metaDigest];
  const envelope = [
    seq,
    at,
    realm,
    namespace,
    stream,
    type,
    Number(version),
    actor,
    hashedMeta,
    transactionEnd,
  ];
  return sha256(previous + JSON.stringify(envelope) + digest);
}

/** What a stub says of an event whose `meta` was hashed as text and is now gone. The seal then stands for the event as it is. */
export function vouchFor(previous: string, event: StoredEvent, original: string): string {
  const content = original
    .split(":")
    .slice(isVouch(original) ? 2 : 0)
    .join(":");
  return `${vouched}${sha256(event.hash + hashOf(previous, event))}:${content}`;
}

export function matchesHash(
  previous: string,
  event: StoredEvent,
  original: string | undefined,
): boolean {
  if (original && isVouch(original)) return original === vouchFor(previous, event, original);
  if (event.meta === null) return event.hash === hashOf(previous, event, original);
  // A stub that has the digest of a `meta` says that the event has none left.
  if (original?.split(":")[2] !== undefined) return false;
  return (
    event.hash === hashOf(previous, event, original) ||
    event.hash === hashOf(previous, event, original, "text")
  );
}

/** The hash before a gap. Its `before` may go on with the vouch for its first event. */
export const hashBefore = ({ before }: Stub): string => before.slice(0, firstHash.length);

/** Says what is wrong with an event that follows this hash, if anything. */
export function checkEvent(
  previous: string,
  event: StoredEvent,
  redaction: Stub | undefined,
): string | undefined {
  if (!matchesHash(previous, event, redaction?.before))
    return `event ${event.seq} does not match its hash, so it or the one before it was changed`;
  if (!redaction || redaction.after === contentOf(event)) return undefined;
  return `event ${event.seq} was changed after it was redacted`;
}

/** Checks events and stubs one after another, from the start of a log. */
export class Chain {
  head = 0;
  hash = firstHash;
  readonly stubs = new StubDigest();
  readonly forgotten = { gaps: 0, removed: 0, redacted: 0 };
  /** The last one. */
  seal: StoredEvent | undefined;
  #transactionEnd = 0;
  #redaction: Stub | undefined;

  /** Says what is wrong with the link, if anything. It then carries on from it, to find more. */
  add(link: Link): string | undefined {
    if (!("seq" in link)) return this.#addStub(link);
    const problem = this.#check(link);
    this.head = link.seq;
    this.hash = link.hash;
    this.#transactionEnd = link.transactionEnd;
    if (link.type === LogSealed.type && !problem) this.seal = link;
    return problem;
  }

  /** Says what is wrong with ending here, if anything. */
  end(): string | undefined {
    if (this.#transactionEnd > this.head)
      return `the log ends at event ${this.head}, inside a transaction that runs to ${this.#transactionEnd}`;
    if (this.stubs.digest === (this.seal ? JSON.parse(this.seal.data).digest : ""))
      return undefined;
    return "the stubs are not those that the last forgetting left, so events were removed or changed by hand";
  }

  #addStub(stub: Stub): string | undefined {
    const { kind, first, last, after } = stub;
    this.stubs.add(stub);
    if (kind === "redaction") {
      this.#redaction = stub;
      this.forgotten.redacted++;
      return undefined;
    }
    const fits = first === this.head + 1 && hashBefore(stub) === this.hash;
    const problem = fits
      ? undefined
      : `the gap from ${first} to ${last} does not follow event ${this.head}, so events there were removed or changed`;
    [this.head, this.hash] = [last, after];
    this.forgotten.gaps++;
    this.forgotten.removed += last - first + 1;
    return problem;
  }

  #check(event: StoredEvent): string | undefined {
    const { seq, transactionEnd } = event;
    if (seq !== this.head + 1) return `event ${seq} stands where event ${this.head + 1} should be`;
    const problem = checkEvent(
      this.hash,
      event,
      this.#redaction?.last === seq ? this.#redaction : undefined,
    );
    if (problem) return problem;
    const open = this.#transactionEnd >= seq;
    if (open ? transactionEnd === this.#transactionEnd : transactionEnd >= seq) return undefined;
    return `event ${seq} disagrees with its neighbours on where its transaction ends`;
  }
}
