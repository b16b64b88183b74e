// Sinks: transactional consumers that turn events into tasks.
import {
  type Awaitable,
  type EventsOf,
  type EventType,
  field,
  type LoggedEvent,
  OutboxResent,
  validateNow,
} from "@foldwork/events";
import { found, type NewTask, type View } from "@foldwork/machines";
import { type Access, sinkRounds } from "@foldwork/projections";
import { z } from "zod";
import { moveCheckpoint } from "../feeds/checkpoints.ts";
import { checkpointsOf } from "../feeds/partitions.ts";
import { requireCursor } from "../read/feed-pages.ts";
import { type FeedFilter, feedFilter } from "../read/filter.ts";
import { commandContextOf } from "../write/built-in-work.ts";
import { type Tx, within } from "../write/transaction.ts";
import type { WriteScope } from "../write/write-scope.ts";

/**
 * A task that a sink returns. Its key is generated, and its source is the sink's name by default.
 */
export type SinkTask = Omit<NewTask, "key">;

/** A projection into another system. */
export interface Sink<Types extends readonly EventType[] = readonly EventType[]>
  extends FeedFilter<Types> {
  readonly name: string;
  /** Where the sink starts the first time it runs; "start" by default. */
  readonly from?: "start" | "head";
  /** Also send the events that `importEvents` added, which are otherwise skipped. */
  readonly includeImported?: boolean;
  /**
   * Returns the tasks for one event, which are enqueued in the event's namespace. The view shows
   * that namespace's current rows.
   */
  tasks(event: EventsOf<Types>, view: View): Awaitable<SinkTask | readonly SinkTask[] | undefined>;
}

const sinkSchema = feedFilter.extend({
  name: z.string().regex(/^[\w.-]{1,128}$/, "must be at most 128 letters, digits and _ . -"),
  from: z.enum(["start", "head"]).optional(),
  includeImported: z.boolean().optional(),
  tasks: field.callback<Sink["tasks"]>(),
});

/** Declares a sink. Run it with `engine.outbox.sink`. */
export function defineSink<const Types extends readonly EventType[] = readonly string[]>(
  sink: Sink<Types>,
): Sink<Types> {
  validateNow(sinkSchema, sink, "defineSink");
  return Object.freeze({ ...sink });
}

export const consumerOf = (name: string): string => `sink:${name}`;

export async function enqueueFor(sink: Sink, event: LoggedEvent<unknown>, tx: Tx): Promise<void> {
  if (event.type.startsWith("outbox.")) return;
  const scoped = within(tx, event);
  const tasks = [(await sink.tasks(event, scoped)) ?? []].flat();
  if (tasks.length === 0) return;
  const resent = await tx.projection(sinkRounds).get(sink.name);
  const round = resent ? `/again-${resent.round}` : "";
  for (const [place, task] of tasks.entries()) {
    // The key includes the hash because after a failover a `seq` may belong to a different event,
    // and the receiver must not mistake that event's task for a duplicate.
    const key = `${sink.name}/${event.seq}/${place}/${event.hash}${round}`;
    await scoped.outbox.enqueue({ ...task, source: task.source ?? sink.name, key });
  }
}

export async function resend(
  writeScope: WriteScope,
  access: Access,
  { sink, after }: { sink: string; after: number },
): Promise<void> {
  const { transaction } = writeScope.batch;
  const checkpoints = await checkpointsOf(transaction, access.scope, consumerOf(sink));
  found(checkpoints[0], "sink", sink);
  requireCursor(after, writeScope.head);
  // Never move a checkpoint forward, or the events in between would never be sent.
  const from = Math.min(after, ...checkpoints.map(({ checkpoint }) => checkpoint));
  await commandContextOf(writeScope, access).emit([OutboxResent.of({ sink, after: from })]);
  for (const row of checkpoints)
    await moveCheckpoint(writeScope, row, Math.min(after, row.checkpoint), writeScope.head - 1);
}
