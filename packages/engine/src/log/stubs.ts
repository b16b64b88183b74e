// Stubs keep the hash chain whole where something was forgotten. Nothing in the chain after a gap
// depends on what is before it, so each seal commits to all stubs, by one digest.

import { createHash, hash } from "node:crypto";
import { ItemClosed, isBuiltInType, limits } from "@foldwork/events";
import type { EventFilter, StoredEvent, StoreSnapshot, Stub, StubbedLog } from "../store/port.ts";
import { forgottenIn } from "./forgotten.ts";
import { only, readEach, readPages } from "./read.ts";

const lanes = 1024;

/** LtHash16: a hash of a set, to which a member can be added or from which one can be taken without reading the rest. */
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

  /** Empty for no stubs. */
  get digest(): string {
    return this.#sums.some(Boolean) ? hash("sha256", this.state) : "";
  }

  #mix(bytes: Buffer, sign: 1 | -1): void {
    for (let lane = 0; lane < lanes; lane++)
      this.#sums[lane] = (this.#sums[lane] ?? 0) + sign * bytes.readUInt16LE(2 * lane);
  }
}

/** How a redaction's stub names an event's data. */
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

/** Work goes on as well without the text of a failure or a note. */
const dispensable =
  /attempt_failed$|evidence_added$|^item\.(blocked|rejected|confirmed)$|^foldwork\.job_restated$/;

/** Whether work would go on otherwise once this event had lost its data. */
export function isEssential({ type }: Pick<StoredEvent, "type">): boolean {
  return isBuiltInType(type) && !dispensable.test(type);
}

/** Whether an essential event of a stream has lost data, and not only its `meta`. How a job ended is not read again. */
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

/** The events and stubs in the chain's order, in which a redaction's stub comes before its event. */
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
