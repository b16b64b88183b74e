import { hash } from "node:crypto";
import { LogSealed } from "@foldwork/events";
import { firstHash, type StoredEvent, type Stub } from "../store/port.ts";
import { contentOf, type Link, StubDigest } from "./stubs.ts";

export const sha256 = (text: string): string => hash("sha256", text);

/** The prefix of a stub's `before` when the event's original hash can no longer be recomputed. */
const vouched = "vouched:";

export const isVouch = (original: string | undefined): boolean =>
  original?.startsWith(vouched) ?? false;

/**
 * Computes an event's hash. The algorithm is part of the stored format; see docs/format.md. For a
 * redacted event, `original` is its stub's `before`, which has the old version and digests. Formats
 * 1 and 2 hashed the text of `meta` instead of its digest.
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
  if (event.cause !== null) envelope.push(event.cause);
  if (event.occurredAt !== null) envelope.push(event.occurredAt);
  return sha256(previous + JSON.stringify(envelope) + digest);
}

/** Returns a digest of a redacted event as it now stands, which its own hash does not cover. */
export function proofOf(previous: string, event: StoredEvent): string {
  return `${vouched}${sha256(event.hash + hashOf(previous, event))}`;
}

/**
 * Returns the stub's `before` for an event whose `meta` was hashed as text and has been redacted.
 * The original hash cannot be recomputed, so this value (a "vouch") commits to the event's redacted
 * content, and the seal covers the stub.
 */
export function vouchFor(previous: string, event: StoredEvent, original: string): string {
  const content = original
    .split(":")
    .slice(isVouch(original) ? 2 : 0)
    .join(":");
  return `${proofOf(previous, event)}:${content}`;
}

export function matchesHash(
  previous: string,
  event: StoredEvent,
  original: string | undefined,
): boolean {
  if (original && isVouch(original)) return original === vouchFor(previous, event, original);
  if (event.meta === null) return event.hash === hashOf(previous, event, original);
  // A stub has a `meta` digest only if the `meta` was redacted, so the event must have none.
  if (original?.split(":")[2] !== undefined) return false;
  return (
    event.hash === hashOf(previous, event, original) ||
    event.hash === hashOf(previous, event, original, "text")
  );
}

/** Returns the hash before a gap, without its mark. */
export const hashBefore = ({ before }: Stub): string => before.slice(0, firstHash.length);

/**
 * Returns what follows the hash in a gap's `before`. That is nothing unless its events were
 * archived, and then `archived`, or the `proofOf` a first event that was redacted.
 */
export const markOf = ({ before }: Stub): string => before.slice(firstHash.length + 1);

/**
 * Checks an event against the previous hash and its redaction stub. Returns the problem, if any.
 */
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

/** Verifies the hash chain, one event or stub at a time, from the start of a log. */
export class Chain {
  head = 0;
  hash = firstHash;
  readonly stubs = new StubDigest();
  readonly forgotten = { gaps: 0, removed: 0, redacted: 0 };
  /** The last valid `LogSealed` event so far. */
  seal: StoredEvent | undefined;
  #transactionEnd = 0;
  #redaction: Stub | undefined;

  /**
   * Checks the next event or stub, and returns the problem, if any. The chain advances either way,
   * so that later problems are found too.
   */
  add(link: Link): string | undefined {
    if (!("seq" in link)) return this.#addStub(link);
    const problem = this.#check(link);
    this.head = link.seq;
    this.hash = link.hash;
    this.#transactionEnd = link.transactionEnd;
    if (link.type === LogSealed.type && !problem) this.seal = link;
    return problem;
  }

  /** Checks that the log can end here, and returns the problem, if any. */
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
