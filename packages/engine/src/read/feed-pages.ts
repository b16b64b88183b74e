// Reads the log in pages, for every kind of subscriber: `events`, feeds, live queries and
// consumers.

import { FoldworkError, type LoggedEvent, nextTurn, upcaster } from "@foldwork/events";
import type { Access } from "@foldwork/projections";
import { untilReachable } from "../async/outages.ts";
import { childOf, unlessAborted } from "../async/signals.ts";
import { decode } from "../log/codec.ts";
import { matcher } from "../log/filter.ts";
import { type Forgotten, forgottenIn, gapsAfter, readForgotten } from "../log/forgotten.ts";
import { hashAt, type LogPage, readPage } from "../log/read.ts";
import { horizonOf } from "../log/removals.ts";
import { isForgettingRecord, isMisplaced } from "../log/visibility.ts";
import type { Runtime } from "../runtime.ts";
import { historyLost } from "../store/lineage.ts";
import type { StoredEvent, StubbedLog } from "../store/port.ts";
import { stateOf } from "../store/port.ts";
import { type FeedFilter, storeFilter } from "./filter.ts";

export interface FeedPage {
  readonly events: readonly LoggedEvent[];
  /** Every matching event up to this `seq` has been yielded. */
  readonly through: number;
  /** Whether the page reaches at least the head as it was when reading began. */
  readonly caughtUp: boolean;
  /**
   * True if a redaction, compaction or erasure happened since the previous page, so any row may
   * have changed.
   */
  readonly forgot?: boolean;
}

interface Subscription extends FeedFilter {
  readonly after?: number;
  /** The hash that the log must have at `after`. */
  readonly afterHash?: string;
  /**
   * The log history that `after` belongs to, if the caller read it earlier. It aborts if the log
   * loses events.
   */
  readonly history?: AbortSignal;
  /** A head that the caller has just read, which saves a read. */
  readonly head?: number;
  readonly follow?: boolean;
  /** Yield an empty page occasionally while the log grows without a matching event. */
  readonly progress?: boolean;
  /**
   * Throw if events that have yet to be yielded may have been removed. When reading from 0, only
   * removals during the read count.
   */
  readonly refuseGaps?: boolean;
  /** Ends the iteration without an error, as closing the engine also does. */
  readonly signal?: AbortSignal;
}

export async function* feedPages(
  runtime: Runtime,
  access: Access,
  subscription: Subscription,
): AsyncGenerator<FeedPage, void> {
  const { connection, tail } = runtime;
  const filter = storeFilter(access, subscription, runtime.eventRegistry);
  const matches = matcher(filter);
  const lift = upcaster((event) => runtime.eventRegistry.lift(event), subscription.types);
  const isShown = (event: LoggedEvent): boolean => access.root || !isMisplaced(event, filter);
  const life = childOf(runtime.closing, subscription.signal);
  const { signal } = life;
  const { lineage } = connection;
  let history = subscription.history ?? lineage.history;
  const end = (): void => life.abort(null);
  const readWithRetry = <T>(read: () => Promise<T>): Promise<T> =>
    subscription.follow ? untilReachable(read, signal) : unlessAborted(read(), signal);
  try {
    let after = subscription.after ?? 0;
    const { afterHash } = subscription;
    const readStart = async (): Promise<number> => {
      const head = subscription.head ?? (await readWithRetry(() => connection.head()));
      if (afterHash !== undefined)
        await readWithRetry(() => requireSameHistory(connection, after, afterHash, head));
      return head;
    };
    let firstHead = await readStart();
    // If the log lost events meanwhile, the head just read may be from the old history. A cursor
    // that is 0 or has a hash may still be valid in the new history, so read and check again.
    while (history.aborted && !subscription.history && (after === 0 || afterHash !== undefined)) {
      history = lineage.history;
      firstHead = await readStart();
    }
    history.throwIfAborted();
    history.addEventListener("abort", end);
    requireCursor(after, firstHead);
    /**
     * The horizon (the highest removed `seq` that matches the filter), cached for the seal at
     * `sealed`.
     */
    let known = { sealed: 0, horizon: 0 };
    /** The horizon when a read from 0 began. Removals up to it do not count as gaps. */
    let accepted = 0;
    const horizonAfter = async (forgotten: Forgotten): Promise<number> => {
      if (!subscription.refuseGaps || forgotten.seq <= after) return 0;
      if (forgotten.seq !== known.sealed)
        known = {
          sealed: forgotten.seq,
          horizon: await horizonOf(connection, forgotten, filter, after),
        };
      return known.horizon;
    };
    const isFromStart = after === 0;
    if (isFromStart && subscription.refuseGaps)
      accepted = await readWithRetry(() => readForgotten(connection).then(horizonAfter));
    const readStored = async (through: number): Promise<LogPage & { forgot: boolean }> => {
      const page = await readPage(connection, { ...filter, after, through, hashes: true });
      // Reading the state also detects whether the log has lost events since the earlier pages.
      const forgotten = forgottenIn(await stateOf(connection));
      history.throwIfAborted();
      const horizon = await horizonAfter(forgotten);
      if (horizon > Math.max(after, accepted)) throw gapsAfter(after, horizon);
      const events = page.events.filter(
        (event) => isForgettingRecord(event) || !forgotten.erasing.includes(event.realm),
      );
      // Readers treat the events that a running erasure has yet to remove as already removed.
      if (events.length < page.events.length && subscription.refuseGaps && !isFromStart)
        throw gapsAfter(after, page.through);
      return { ...page, events, forgot: forgotten.seq > after };
    };
    if (after === firstHead) yield { events: [], through: after, caughtUp: true };
    if (subscription.follow) tail.follow(signal);
    for (let [head, lastYielded] = [firstHead, after]; !signal.aborted; ) {
      if (after >= head) {
        if (!subscription.follow) return;
        const toldThrough = subscription.progress ? lastYielded : undefined;
        ({ from: after, head } = await tail.beyond(after, signal, {
          ...filter,
          reportedThrough: toldThrough,
        }));
        if (after === head && after > lastYielded) {
          lastYielded = after;
          yield { events: [], through: after, caughtUp: true };
        }
        continue;
      }
      const shared = subscription.follow ? tail.since(after, firstHead, matches) : undefined;
      const page = shared
        ? { ...shared, forgot: false }
        : await readWithRetry(() => readStored(head));
      const { events, failure } = readable(page.events, lift, isShown);
      after = failure ? failure.seq - 1 : page.through;
      // Once the subscriber has caught up, skip pages that have no matching events.
      if (events.length > 0 || page.forgot || failure || lastYielded < firstHead) {
        lastYielded = after;
        yield { events, through: after, caughtUp: after >= firstHead, forgot: page.forgot };
      }
      if (failure) throw failure.error;
      if (after < head) await nextTurn();
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    history.removeEventListener("abort", end);
    life.abort(null);
  }
  if (!runtime.closing.aborted && !subscription.signal?.aborted) history.throwIfAborted();
}

async function requireSameHistory(
  log: StubbedLog,
  after: number,
  hash: string,
  head: number,
): Promise<void> {
  if (after > head || !((await hashAt(log, after)) ?? hash).startsWith(hash))
    throw historyLost(after);
}

export function requireCursor(after: number, head: number): void {
  if (after <= head) return;
  throw new FoldworkError(
    "invalid_input",
    `the cursor ${after} is past the head, ${head}: it is from another store, or this one was restored from an earlier state`,
    { after, head },
  );
}

/**
 * Decodes and upcasts a page up to the first event that fails, so that a subscriber gets every
 * event before the error.
 */
function readable(
  page: LogPage["events"] | readonly LoggedEvent[],
  lift: (event: LoggedEvent) => LoggedEvent,
  isShown: (event: LoggedEvent) => boolean,
): { events: LoggedEvent[]; failure?: { seq: number; error: unknown } } {
  const events: LoggedEvent[] = [];
  for (const event of page) {
    try {
      const decoded = isDecoded(event) ? event : decode(event);
      if (isShown(decoded)) events.push(lift(decoded));
    } catch (error) {
      return { events, failure: { seq: event.seq, error } };
    }
  }
  return { events };
}

/** Whether an event is already decoded. Only decoded events are frozen. */
function isDecoded(event: StoredEvent | LoggedEvent): event is LoggedEvent {
  return Object.isFrozen(event);
}
