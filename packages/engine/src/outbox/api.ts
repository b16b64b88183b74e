// The outbox methods that exist only on an engine, because they outlive a transaction.

import type { EventType } from "@foldwork/events";
import {
  FoldworkError,
  field,
  limits,
  OutboxCompleted,
  OutboxDeadLettered,
  OutboxDiscarded,
  quote,
  refuseUnknownKeys,
  type TaskStatus,
  throwIfAborted,
} from "@foldwork/events";
import { type CommandOptions, found, type Outbox } from "@foldwork/machines";
import { tasks } from "@foldwork/projections";
import { z } from "zod";
import { withTimeout } from "../async/timeout.ts";
import type { Consume, ConsumeOptions, Consumer } from "../feeds/consume.ts";
import { events } from "../feeds/feed.ts";
import { readRows } from "../read/reads.ts";
import type { Host } from "../write/host.ts";
import { engineOperation, nothing } from "../write/host.ts";
import { digestOf } from "../write/work.ts";
import { consumerOf, defineSink, enqueueFor, resend, type Sink } from "./sink.ts";

/** The outbox on an engine, which can also wait for tasks and run sinks. */
export interface EngineOutbox extends Outbox {
  /**
   * Resolves when all the tasks with these keys are completed. Rejects with `conflict` if one is a
   * dead letter or was discarded.
   */
  settled(
    keys: readonly string[],
    options?: { readonly signal?: AbortSignal; readonly timeoutMs?: number },
  ): Promise<void>;
  /** Starts a sink, as the consumer `sink:NAME`. */
  sink<Types extends readonly EventType[]>(
    sink: Sink<Types>,
    options?: Pick<ConsumeOptions, "retry" | "onFailure" | "leaseMs" | "timeoutMs">,
  ): Consumer;
  /** Makes a sink send the events `after` a `seq` again, under new keys; all events by default. */
  resend(sink: string, options?: { readonly after?: number } & CommandOptions): Promise<void>;
}

const fence = z.strictObject({
  keys: field.listOf(field.id, limits.links),
  timeoutMs: field.durationMs
    .max(2 ** 31 - 1)
    .optional()
    .describe("how long to wait at most"),
});

export const outboxOperations = {
  settled: engineOperation({
    name: "outbox.settled",
    kind: "query",
    right: "read",
    waits: "timeoutMs",
    summary: "Wait until all these tasks are completed",
    args: ["keys"],
    input: fence,
    output: nothing,
    cli: { examples: [`'["mail/7","mail/8"]' --timeout 1m`] },
    run: (host, input, { signal }) => untilSettled(host, input, signal),
  }),
  resend: engineOperation({
    name: "outbox.resend",
    kind: "command",
    right: "admin",
    summary: "Have a sink send its events again, under new keys",
    args: ["sink"],
    input: z.strictObject({
      sink: field.id,
      after: field.seq.default(0).describe("only those after this seq"),
    }),
    output: nothing,
    async run({ writer, access }, input, options) {
      const digest = digestOf(options, () => input);
      await writer.submit({
        name: "outbox.resend",
        access,
        options,
        digest,
        run: (writeScope) => resend(writeScope, access, input),
      });
      return undefined;
    },
  }),
};

/** Starts a sink, as a transactional consumer. */
export function startSink(consume: Consume, given: Sink, options?: object): Consumer {
  const { tasks, name, ...filter } = defineSink(given);
  refuseUnknownKeys(
    options ?? {},
    ["retry", "onFailure", "leaseMs", "timeoutMs", "partitions", "key"],
    "outbox.sink",
  );
  return consume(
    { ...options, ...filter, name: consumerOf(name), transactional: true, inEventScope: false },
    (event, tx) => enqueueFor(given, event, tx),
  );
}

/**
 * Waits for tasks to complete. It follows events rather than rows, so a task that completes and is
 * pruned at once still counts.
 */
async function untilSettled(
  { runtime, access }: Host,
  { keys, timeoutMs }: z.output<typeof fence>,
  signal: AbortSignal | undefined,
): Promise<undefined> {
  throwIfAborted(signal);
  const open = new Set(keys);
  const note = (key: string, status: TaskStatus): void => {
    if (status === "completed") open.delete(key);
    if (!open.has(key) || (status !== "dead_letter" && status !== "discarded")) return;
    const state = status === "discarded" ? "was discarded" : "is a dead letter; requeue it";
    throw new FoldworkError("conflict", `task ${quote(key)} ${state}`, { key, status });
  };
  const after = await readRows(runtime, access, async (rows) => {
    for (const key of keys) note(key, found(await rows.get(tasks, key), "task", key).status);
    return rows.source.head;
  });
  if (open.size === 0) return;
  const types = [OutboxCompleted, OutboxDeadLettered, OutboxDiscarded];
  await withTimeout({ ms: timeoutMs, signals: [signal] }, async (life) => {
    try {
      for await (const event of events(runtime, access, {
        after,
        types,
        signal: life,
        follow: true,
      })) {
        if (OutboxCompleted.is(event)) note(event.data.key, "completed");
        if (OutboxDeadLettered.is(event)) note(event.data.key, "dead_letter");
        if (OutboxDiscarded.is(event)) note(event.data.key, "discarded");
        if (open.size === 0) return;
      }
    } catch (error) {
      if (signal?.aborted || !life.aborted) throw error;
      const message = `${open.size} of the tasks have not settled after ${timeoutMs} ms`;
      throw new FoldworkError("aborted", message, { timeoutMs });
    }
  });
  if (open.size > 0)
    throw new FoldworkError("closed", "the engine closed before the tasks had settled");
}
