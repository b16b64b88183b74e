// The public types and the options schema of a durable consumer.
import {
  type Awaitable,
  type EventsOf,
  type EventType,
  field,
  type LoggedEvent,
  type RetryPolicy,
  retrySchema,
} from "@foldwork/events";
import type { Observable } from "rxjs";
import { z } from "zod";
import { type FeedFilter, feedFilter } from "../read/filter.ts";
import type { Tx } from "../write/transaction.ts";

/** The options of `consume`. */
export interface ConsumeOptions<Types extends readonly EventType[] = readonly EventType[]>
  extends FeedFilter<Types> {
  /**
   * The name under which the checkpoint is stored. One process at a time runs the consumer, or each
   * of its partitions.
   */
  readonly name: string;
  /** Where the consumer starts the first time it runs; "start" by default. */
  readonly from?: "start" | "head";
  /** Also handle the events that `importEvents` added, which are otherwise skipped. */
  readonly includeImported?: boolean;
  /**
   * Pass the handler a `tx` that commits with the checkpoint, so its writes happen exactly once.
   */
  readonly transactional?: boolean;
  /** With `false`, the handler's `tx` is in the consumer's scope instead of each event's. */
  readonly inEventScope?: boolean;
  /**
   * The number of partitions to spread the events over, 64 at most. The processes that run the
   * consumer divide the partitions among themselves.
   */
  readonly partitions?: number;
  /**
   * Returns an event's partition key; the event's stream by default. Events with the same key go to
   * one partition, and so are handled in order.
   */
  key?(event: EventsOf<Types>): string;
  /**
   * How to retry an event whose handler throws. Without `retry` or `onFailure`, the event is
   * retried until it succeeds.
   */
  readonly retry?: Partial<RetryPolicy>;
  /** What to do when an event has no attempts left; "stop" by default. */
  readonly onFailure?: "stop" | "skip";
  /** How long after a process dies another takes over; 10,000 by default. */
  readonly leaseMs?: number;
  /** How long a transactional handler may spend on one event; 5,000 by default. */
  readonly timeoutMs?: number;
}

/** The second argument of a non-transactional consumer's handler. */
export interface Delivery {
  /** Aborts when the consumer is stopped or taken over. */
  readonly signal: AbortSignal;
  /** The attempt number for this event, starting at 1. */
  readonly attempt: number;
}

/** A running consumer. */
export interface Consumer extends AsyncDisposable {
  /** Emits each failure of the handler or the store, including failures that are then retried. */
  readonly errors: Observable<unknown>;
  /** Resolves when the consumer is stopped, or rejects with the error that stopped it. */
  readonly done: Promise<void>;
  /** Resolves when the stored checkpoint reaches `seq`, by default the current head. */
  waitFor(seq?: number): Promise<void>;
  /** Lets the handler finish its current event, saves the checkpoint and releases the lease. */
  stop(): Promise<void>;
}

/** Starts a durable consumer: every matching event, in order, at least once. */
export interface Consume {
  <const Types extends readonly EventType[] = readonly string[]>(
    options: ConsumeOptions<Types> & { readonly transactional: true },
    handler: (event: EventsOf<Types>, tx: Tx) => unknown,
  ): Consumer;
  <const Types extends readonly EventType[] = readonly string[]>(
    options: ConsumeOptions<Types> & { readonly transactional?: false },
    handler: (event: EventsOf<Types>, delivery: Delivery) => unknown,
  ): Consumer;
}

export type ConsumerHandler = (event: LoggedEvent, second: Tx | Delivery) => Awaitable<unknown>;

export const consumeOptions = feedFilter
  .extend({
    name: field.id,
    from: z.enum(["start", "head"]).default("start"),
    includeImported: z.boolean().default(false),
    transactional: z.boolean().default(false),
    retry: retrySchema.optional(),
    onFailure: z.enum(["stop", "skip"]).optional(),
    leaseMs: field.durationMs.default(10_000),
    timeoutMs: field.durationMs.optional(),
    inEventScope: z.boolean().optional(),
    partitions: z.int().min(1).max(64).optional(),
    key: field.callback<(event: LoggedEvent) => unknown>().optional(),
  })
  .refine(({ inEventScope, transactional }) => transactional || inEventScope === undefined, {
    path: ["inEventScope"],
    error: "is only for a transactional consumer",
  })
  .refine(({ timeoutMs, transactional }) => transactional || timeoutMs === undefined, {
    path: ["timeoutMs"],
    error: "is only for a transactional consumer",
  })
  .refine(({ key, partitions }) => partitions || !key, { path: ["key"], error: "needs partitions" })
  .refine(({ name, partitions }) => !partitions || name.length <= 240, {
    path: ["name"],
    error: "may have at most 240 characters with partitions",
  });
export type ConsumerSettings = z.output<typeof consumeOptions>;
