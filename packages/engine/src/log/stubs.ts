// Stubs keep the hash chain verifiable where events were removed or redacted. The hashes after a
// gap do not prove the events before it, so each seal (a `LogSealed` event) commits to all stubs
// with one digest.

import { createHash, hash } from "node:crypto";
import { ItemClosed, isBuiltInType, limits } from "@foldwork/events";
import type { EventFilter, StoredEvent, StoreSnapshot, Stub, StubbedLog } from "../store/port.ts";
import { forgottenIn } from "./forgotten.ts";
import { only, readEach, readPages } from "./read.ts";

const lanes = 1024;

/** An LtHash16 of the set of stubs. A stub can be added or removed without reading the others. */
export class StubDigest {
  readonly #sums = new Uint16Array(lanes);

  constructor(state?: string) {
    if (state) this.#mix(Buffer.concat([Buffer.from(state, "base64")], 2 * lanes), 1);
  }

  add({ kind, first, last, before, after }: Stub, sign: 1 | -1 = 1): void {
    const text = JSON.stringify([kind, first, last, before, after]);
    this.#mix(
      createHash("shake256", { outputLength: 2 * lanes })
        .update(text)
        .digest(),
      sign,
    );
  }

  get state(): string {
    const bytes = Buffer.alloc(2 * lanes);
    for (const [lane, sum] of this.#sums.entries()) bytes.writeUInt16LE(sum, 2 * lane);
    return bytes.toString("base64");
  }

  /** The digest that a seal records. It is the empty string if there are no stubs. */
  get digest(): string {
    return this.#sums.some(Boolean) ? hash("sha256", this.state) : "";
  }

  #mix(bytes: Buffer, sign: 1 | -1): void {
    for (let lane = 0; lane < lanes; lane++)
      this.#sums[lane] = (this.#sums[lane] ?? 0) + sign * bytes.readUInt16LE(2 * lane);
  }
}

/** Returns `VERSION:DIGEST`, which is how a redaction's stub identifies an event's data. */
export function contentOf({ version, data }: Pick<StoredEvent, "version" | "data">): string {
  return `${version}:${hash("sha256", data)}`;
}

export async function* stubsIn(
  log: StubbedLog,
  after: number,
  through: number,
): AsyncGenerator<Stub, void> {
  for (let more = true; more; ) {
    const stubs = await log.stubs({ after, through, limit: limits.page });
    yield* stubs;
    [after, more] = [stubs.at(-1)?.last ?? through, stubs.length === limits.page];
  }
}

/**
 * The built-in event types whose data, such as a failure's text or a note, work can continue
 * without.
 */
const dispensable =
  /attempt_failed$|evidence_added$|^item\.(blocked|rejected|confirmed)$|^foldwork\.job_restated$/;

/** Whether redacting this event's data would change how unfinished work continues. */
export function isEssential({ type }: Pick<StoredEvent, "type">): boolean {
  return isBuiltInType(type) && !dispensable.test(type);
}

/**
 * Whether an essential event that matches the filter has had its data redacted, not just its
 * `meta`. `ItemClosed` is ignored, since a job's outcome is not read again.
 */
export async function wasRedacted(snapshot: StoreSnapshot, filter: EventFilter): Promise<boolean> {
  if (forgottenIn(snapshot.state).count === 0) return false;
  for await (const event of readEach(snapshot, {
    ...filter,
    after: 0,
    through: snapshot.state.head,
  })) {
    if (!isEssential(event) || event.type === ItemClosed.type) continue;
    const [stub] = await snapshot.stubs(only(event.seq));
    if (stub && !stub.before.includes(stub.after)) return true;
  }
  return false;
}

export type Link = StoredEvent | Stub;

/** Yields pages of events and stubs in chain order. A redaction's stub comes before its event. */
export async function* readLinks(
  log: StubbedLog,
  after: number,
  through: number,
): AsyncGenerator<{ links: Link[]; through: number }, void> {
  for await (const page of readPages(log, { after, through, hashes: true })) {
    const links: Link[] = [];
    for await (const stub of stubsIn(log, after, page.through)) links.push(stub);
    const placeOf = (link: Link): number => ("seq" in link ? link.seq : link.last);
    yield {
      links: links.concat(page.events).sort((a, b) => placeOf(a) - placeOf(b)),
      through: page.through,
    };
    after = page.through;
  }
}
