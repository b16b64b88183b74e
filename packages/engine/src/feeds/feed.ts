import {
  type EventType,
  field,
  type LoggedEvent,
  throwIfAborted,
  validateNow,
} from "@foldwork/events";
import type { Access } from "@foldwork/projections";
import { Observable } from "rxjs";
import { z } from "zod";
import { childOf } from "../async/signals.ts";
import { gapsAfter, readForgotten } from "../log/forgotten.ts";
import { findLast } from "../log/read.ts";
import { horizonOf } from "../log/removals.ts";
import { feedPages } from "../read/feed-pages.ts";
import { type FeedFilter, feedFilter, storeFilter } from "../read/filter.ts";
import { admit, type Runtime } from "../runtime.ts";

/** The options of `events`. */
export interface EventsOptions<Types extends readonly EventType[] = readonly EventType[]>
  extends FeedFilter<Types> {
  /** The last `seq` already seen; 0 by default. */
  readonly after?: number;
  /**
   * The `hash` of the event at `after`. If the log has gone backwards and no longer has that event,
   * the read fails with `conflict`.
   */
  readonly afterHash?: string;
  /** Continue from `after` even if later events have been removed. */
  readonly acceptGaps?: boolean;
  /** Wait at the head for new events, until the engine closes or the signal aborts. */
  readonly follow?: boolean;
  /** Ends the loop with an `aborted` error. */
  readonly signal?: AbortSignal;
}

/** The options of `feed`. */
export interface FeedOptions<Types extends readonly EventType[] = readonly EventType[]>
  extends FeedFilter<Types> {
  /** The last `seq` already seen; 0 by default. */
  readonly after?: number;
  /**
   * The `hash` of the event at `after`. If the log has gone backwards and no longer has that event,
   * the feed fails with `conflict`.
   */
  readonly afterHash?: string;
  /** Continue from `after` even if later events have been removed. */
  readonly acceptGaps?: boolean;
  /** Called once, when the history has been delivered, with the `seq` it reached. */
  onCaughtUp?(seq: number): void;
}

const cursor = feedFilter.extend({
  after: field.seq.optional(),
  afterHash: z
    .string()
    .regex(/^[0-9a-f]{16,64}$/, "must be an event's hash")
    .optional(),
  acceptGaps: z.boolean().optional(),
});
const eventsOptions = cursor.extend({
  follow: z.boolean().optional(),
  signal: field.signal.optional(),
});
const feedOptions = cursor.extend({
  onCaughtUp: field.callback<(seq: number) => void>().optional(),
});

export async function* events(
  runtime: Runtime,
  access: Access,
  input: unknown,
): AsyncGenerator<LoggedEvent, void> {
  admit(runtime);
  const options = validateNow(eventsOptions, input, "events");
  let complete = false;
  for await (const page of feedPages(runtime, access, {
    ...options,
    refuseGaps: !options.acceptGaps,
  })) {
    for (const event of page.events) {
      throwIfAborted(options.signal);
      yield event;
    }
    complete = page.caughtUp;
  }
  throwIfAborted(options.signal);
  // If the engine closed before the read reached the head, throw, so that the caller does not
  // mistake the early end for the end of the log.
  if (!options.follow && !complete) runtime.closing.throwIfAborted();
}

export function feed(runtime: Runtime, access: Access, input: unknown): Observable<LoggedEvent> {
  return observe(runtime, async (next, signal) => {
    let { onCaughtUp, ...options } = validateNow(feedOptions, input, "feed");
    for await (const page of feedPages(runtime, access, {
      ...options,
      refuseGaps: !options.acceptGaps,
      follow: true,
      signal,
    })) {
      for (const event of page.events) next(event);
      if (!page.caughtUp || signal.aborted) continue;
      onCaughtUp?.(page.through);
      onCaughtUp = undefined;
    }
  });
}

export async function head(runtime: Runtime, access: Access, input: unknown): Promise<number> {
  admit(runtime);
  const filter =
    input === undefined
      ? undefined
      : storeFilter(access, validateNow(feedFilter, input, "head"), runtime.eventRegistry);
  const last = await runtime.connection.head();
  return filter ? ((await findLast(runtime.connection, filter, last))?.seq ?? 0) : last;
}

export async function requireNoGaps(
  { connection, eventRegistry }: Runtime,
  access: Access,
  input: unknown,
): Promise<void> {
  const { after = 0, acceptGaps, ...filter } = validateNow(cursor, input, "events");
  if (acceptGaps) return;
  const horizon = await horizonOf(
    connection,
    await readForgotten(connection),
    storeFilter(access, filter, eventRegistry),
    after,
  );
  if (horizon > after) throw gapsAfter(after, horizon);
}

/** Selects the last `count` wanted events up to `through`, among at most `most` events. */
export interface LastEvents {
  readonly count: number;
  readonly through: number;
  readonly most?: number;
  isWanted(event: { readonly stream: string }): boolean;
}

/** Returns the cursor just before the last `count` matching events up to `through`. */
export async function cursorOfLast(
  runtime: Runtime,
  access: Access,
  input: unknown,
  { count, through, isWanted, most = Number.POSITIVE_INFINITY }: LastEvents,
): Promise<number> {
  admit(runtime);
  const filter = storeFilter(
    access,
    validateNow(feedFilter, input, "events"),
    runtime.eventRegistry,
  );
  let [found, seen] = [0, 0];
  const first = await findLast(
    runtime.connection,
    filter,
    through,
    (event) => (isWanted(event) && ++found >= count) || ++seen >= most,
  );
  return first ? first.seq - 1 : 0;
}

/** An Observable that runs a loop for each subscriber, and completes when the engine closes. */
export function observe<T>(
  runtime: Runtime,
  loop: (next: (value: T) => void, signal: AbortSignal) => Promise<void>,
): Observable<T> {
  return new Observable((subscriber) => {
    admit(runtime);
    const life = childOf(runtime.closing);
    life.signal.addEventListener("abort", () => subscriber.complete());
    loop((value) => subscriber.next(value), life.signal).catch((error: unknown) =>
      subscriber.error(error),
    );
    return () => life.abort(null);
  });
}
