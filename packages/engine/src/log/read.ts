// Reads the log in pages that are bounded in events, in bytes and in how far they search.
import { limits, nextTurn } from "@foldwork/events";
import type { EventFilter, Log, StoredEvent, StubbedLog } from "../store/port.ts";
import { firstHash, isIndexed } from "../store/port.ts";

export interface Stretch extends EventFilter {
  readonly after: number;
  readonly through: number;
  readonly hashes?: boolean;
  readonly limit?: number;
}

export interface LogPage {
  readonly events: readonly StoredEvent[];
  /** Every match up to this `seq` is in the page. */
  readonly through: number;
}

/** A filter that matches nothing looks at so many events in one query. */
export const searchWindow = 20_000;
const pageBytes = 2 * limits.dataBytes;

export async function readPage(log: Log, stretch: Stretch): Promise<LogPage> {
  const { after, limit = limits.page } = stretch;
  if (stretch.types?.length === 0) return { events: [], through: stretch.through };
  const through = isIndexed(stretch)
    ? stretch.through
    : Math.min(stretch.through, after + searchWindow);
  const events = await log.events({ ...stretch, through, limit });
  let bytes = 0;
  for (let index = 0; index < events.length; index++) {
    const event = events[index];
    if (event?.data !== "") continue;
    if (bytes >= pageBytes) return { events: events.slice(0, index), through: event.seq - 1 };
    const { seq } = event;
    const [whole = event] = await log.events({ ...only(seq), hashes: stretch.hashes, large: true });
    events[index] = whole;
    bytes += whole.data.length;
  }
  return { events, through: events.length === limit ? (events.at(-1)?.seq ?? through) : through };
}

export async function* readPages(log: Log, stretch: Stretch): AsyncGenerator<LogPage, void> {
  for (let { after } = stretch; after < stretch.through; ) {
    if (after > stretch.after) await nextTurn();
    const page = await readPage(log, { ...stretch, after });
    after = page.through;
    yield page;
  }
}

export async function* readEach(log: Log, stretch: Stretch): AsyncGenerator<StoredEvent, void> {
  for await (const page of readPages(log, stretch)) yield* page.events;
}

/** The last event up to `through` that passes the filter and the test. Its data may be left out. */
export async function findLast(
  log: Log,
  filter: EventFilter,
  through: number,
  test?: (event: StoredEvent) => boolean,
): Promise<StoredEvent | undefined> {
  for (let limit = 1; through > 0; limit = test ? Math.min(limit * 8, limits.page) : 1) {
    const after = isIndexed(filter) ? 0 : Math.max(0, through - searchWindow);
    const events = await log.events({ ...filter, after, through, limit, descending: true });
    const found = test ? events.find(test) : events[0];
    if (found) return found;
    through = events.length === limit ? (events.at(-1)?.seq ?? 1) - 1 : after;
    if (through > 0) await nextTurn();
  }
  return undefined;
}

/** The last remaining event of the last transaction that ends at or before `seq`. */
export function lastWhole(log: Log, seq: number): Promise<StoredEvent | undefined> {
  return findLast(log, {}, seq, (event) => event.transactionEnd <= seq);
}

/** A search by time looks at so many places in a stretch of the log, and reads a stretch this short whole. */
const probes = 16;
const shortStretch = 256;

/**
 * The last event whose time is not after this one. Times follow `seq` except where the clock has
 * stepped, so the search narrows in from the head's side, and then reads on a little.
 */
export async function lastByTime(
  log: Log,
  time: string,
  head: number,
): Promise<StoredEvent | undefined> {
  let [low, high] = [0, head];
  while (high - low > shortStretch) {
    const stride = Math.ceil((high - low) / probes);
    let seq = high;
    while (seq > low && ((await lastUpTo(log, seq))?.at ?? "") > time) seq -= stride;
    [low, high] = [Math.max(low, seq), Math.min(high, seq + stride)];
  }
  const stretch = { after: Math.max(0, low - 1), through: Math.min(head, high + shortStretch) };
  const events = await log.events({ ...stretch, limit: limits.page, descending: true });
  // The stretch may have been removed, or begin with a gap.
  const found = events.find(({ at }) => at <= time) ?? (await lastUpTo(log, stretch.after));
  return found && found.at <= time ? found : undefined;
}

/** The chain's hash at this `seq`, unless that lies within a gap. */
export async function hashAt(log: StubbedLog, seq: number): Promise<string | undefined> {
  if (seq === 0) return firstHash;
  const [event] = await log.events({ ...only(seq), hashes: true });
  return event?.hash ?? (await log.stubs(only(seq)))[0]?.after;
}

/** The end of the transaction that holds this event, which may have been removed. */
export async function transactionEndOf(log: Log, seq: number): Promise<number> {
  const event = await lastUpTo(log, seq);
  return Math.max(seq, event?.transactionEnd ?? seq);
}

async function lastUpTo(log: Log, through: number): Promise<StoredEvent | undefined> {
  return (await log.events({ after: 0, through, limit: 1, descending: true }))[0];
}

/** The query for the one event or stub at this `seq`. */
export function only(seq: number): { after: number; through: number; limit: number } {
  return { after: seq - 1, through: seq, limit: 1 };
}
