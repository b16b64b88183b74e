// Reads the log in pages. A page is limited in its number of events, its size in bytes, and the
// range of the log that it scans.
import { limits, nextTurn } from "@foldwork/events";
import type { EventFilter, Log, StoredEvent, StubbedLog } from "../store/port.ts";
import { firstHash, isIndexed } from "../store/port.ts";

/** A filter, and the range of `seq`s to read: above `after`, up to and including `through`. */
export interface LogRange extends EventFilter {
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

/** The maximum number of events that one query scans when no index serves its filter. */
export const searchWindow = 20_000;
const pageBytes = 2 * limits.dataBytes;

export async function readPage(log: Log, range: LogRange): Promise<LogPage> {
  const { after, limit = limits.page } = range;
  if (range.types?.length === 0) return { events: [], through: range.through };
  const through = isIndexed(range) ? range.through : Math.min(range.through, after + searchWindow);
  const events = await log.events({ ...range, through, limit });
  let bytes = 0;
  for (let index = 0; index < events.length; index++) {
    const event = events[index];
    if (event?.data !== "") continue;
    if (bytes >= pageBytes) return { events: events.slice(0, index), through: event.seq - 1 };
    const { seq } = event;
    const [whole = event] = await log.events({ ...only(seq), hashes: range.hashes, large: true });
    events[index] = whole;
    bytes += whole.data.length;
  }
  return { events, through: events.length === limit ? (events.at(-1)?.seq ?? through) : through };
}

export async function* readPages(log: Log, range: LogRange): AsyncGenerator<LogPage, void> {
  for (let { after } = range; after < range.through; ) {
    if (after > range.after) await nextTurn();
    const page = await readPage(log, { ...range, after });
    after = page.through;
    yield page;
  }
}

export async function* readEach(log: Log, range: LogRange): AsyncGenerator<StoredEvent, void> {
  for await (const page of readPages(log, range)) yield* page.events;
}

/**
 * Returns the last event up to `through` that passes the filter and the test. Large data comes back
 * empty.
 */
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

/** Returns the last remaining event of the last transaction that ends at or before `seq`. */
export function lastOfCompleteTransaction(log: Log, seq: number): Promise<StoredEvent | undefined> {
  return findLast(log, {}, seq, (event) => event.transactionEnd <= seq);
}

/**
 * Each round of `lastByTime` samples this many positions, until the range is short enough to read
 * whole.
 */
const probes = 16;
const shortRange = 256;

/**
 * Returns the last event whose time is at or before `time`. Times increase with `seq` except where
 * the clock stepped back, so the search narrows from the newest end, and finally reads a little
 * past the range that it found.
 */
export async function lastByTime(
  log: Log,
  time: string,
  head: number,
): Promise<StoredEvent | undefined> {
  let [low, high] = [0, head];
  while (high - low > shortRange) {
    const stride = Math.ceil((high - low) / probes);
    let seq = high;
    while (seq > low && ((await lastUpTo(log, seq))?.at ?? "") > time) seq -= stride;
    [low, high] = [Math.max(low, seq), Math.min(high, seq + stride)];
  }
  const range = { after: Math.max(0, low - 1), through: Math.min(head, high + shortRange) };
  const events = await log.events({ ...range, limit: limits.page, descending: true });
  // The range may have been removed, or may begin with a gap.
  const found = events.find(({ at }) => at <= time) ?? (await lastUpTo(log, range.after));
  return found && found.at <= time ? found : undefined;
}

/** Returns the chain's hash at `seq`, or `undefined` inside a gap, where only the last is known. */
export async function hashAt(log: StubbedLog, seq: number): Promise<string | undefined> {
  if (seq === 0) return firstHash;
  const [event] = await log.events({ ...only(seq), hashes: true });
  return event?.hash ?? (await log.stubs(only(seq)))[0]?.after;
}

/**
 * Returns the last `seq` of the transaction that contains `seq`, even if that event was removed.
 */
export async function transactionEndOf(log: Log, seq: number): Promise<number> {
  const event = await lastUpTo(log, seq);
  return Math.max(seq, event?.transactionEnd ?? seq);
}

async function lastUpTo(log: Log, through: number): Promise<StoredEvent | undefined> {
  return (await log.events({ after: 0, through, limit: 1, descending: true }))[0];
}

/** Returns the query for the single event or stub at `seq`. */
export function only(seq: number): { after: number; through: number; limit: number } {
  return { after: seq - 1, through: seq, limit: 1 };
}
