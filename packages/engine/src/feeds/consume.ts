// What users see of a durable consumer.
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

/** What `consume` takes. */
export interface ConsumeOptions<Types extends readonly EventType[] = readonly EventType[]>
  extends FeedFilter<Types> {
  /** Its checkpoint is kept under this name, and one process at a time runs it, or each of its partitions. */
  readonly name: string;
  /** Where it begins the first time; "start" by default. */
  readonly from?: "start" | "head";
  /** Hand the handler a `tx` that commits with the checkpoint, for exactly once. */
  readonly transactional?: boolean;
  /** Put that `tx` in each event's realm and namespace, and not in the consumer's own. */
  readonly inEventScope?: boolean;
  /** Spread the events over so many partitions, 64 at most, which the processes that run it share. */
  readonly partitions?: number;
  /** Events with the same key are in one partition, and so in order. It is the stream by default. */
  key?(event: EventsOf<Types>): string;
  /** How an event whose handler throws is tried again. With neither this nor `onFailure`, that goes on until it works. */
  readonly retry?: Partial<RetryPolicy>;
  /** What to do when its attempts are used up; "stop" by default. */
  readonly onFailure?: "stop" | "skip";
  /** How long after a process dies another takes over; 10,000 by default. */
  readonly leaseMs?: number;
  /** How long a transactional handler may take over one event; 5,000 by default. */
  readonly timeoutMs?: number;
}

/** What a plain consumer's handler gets beside the event. */
export interface Delivery {
  /** Aborts when the consumer is stopped or taken over. */
  readonly signal: AbortSignal;
  /** 1 for the first try. */
  readonly attempt: number;
}

/** A running consumer. */
export interface Consumer extends AsyncDisposable {
  /** Each failure of the handler or the store, also those that are then retried. */
  readonly errors: Observable<unknown>;
  /** Resolves once it is stopped, and rejects with the error that stopped it. */
  readonly done: Promise<void>;
  /** Resolves when the stored checkpoint reaches `seq`, by default the head as it is now. */
  waitFor(seq?: number): Promise<void>;
  /** Lets the handler finish its event, saves the checkpoint and frees the name. */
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
    transactional: z.boolean().default(false),
    retry: retrySchema.optional(),
    onFailure: z.enum(["stop", "skip"]).optional(),
    leaseMs: field.durationMs.default(10_000),
    timeoutMs: field.durationMs.optional(),
    inEventScope: z.boolean().default(false),
    partitions: z.int().min(1).max(64).optional(),
    key: field.callback<(event: LoggedEvent) => unknown>().optional(),
  })
  .refine(({ inEventScope, transactional }) => transactional || !inEventScope, {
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
