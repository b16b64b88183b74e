// The commands that claim outbox tasks, and the commands of a lease holder.

import {
  field,
  OutboxAttemptFailed,
  OutboxClaimed,
  OutboxDeadLettered,
  OutboxDiscarded,
  OutboxLeaseExpired,
  OutboxReady,
  OutboxReleased,
  OutboxRenewed,
} from "@foldwork/events";
import {
  type ClaimedTask,
  claimedTaskSchema,
  type Rows,
  reachOf,
  type Task,
  taskSchema,
  tasks,
  taskWakeAt,
  where,
} from "@foldwork/projections";
import { z } from "zod";
import { found } from "../../kernel/checks.ts";
import type { CommandContext } from "../../kernel/command-context.ts";
import { defineQueue } from "../../kernel/define-queue.ts";
import { first } from "../../kernel/due.ts";
import { batchInput, tokenInput } from "../../kernel/lease.ts";
import { operation } from "../../kernel/operation.ts";
import { advanceLane, resumeStalled, stalledIn } from "./lanes.ts";
import * as rules from "./rules.ts";

export const address = z.strictObject({ key: field.id });

const byTarget = z.strictObject({
  backend: field.id.optional().describe("only those for this backend"),
  instance: field.id.optional().describe("only those for this instance"),
});
const filter = byTarget.extend(field.reach);

export const selection = byTarget.extend({
  source: field.id.optional().describe("only those from this source"),
});

export async function loadTask(rows: Rows, key: string): Promise<Task> {
  return found(await rows.get(tasks, key), "task", key);
}

const queue = defineQueue({
  module: "outbox",
  projection: tasks,
  key: "key",
  address,
  output: taskSchema,
  claimed: claimedTaskSchema,
  load: (ctx, { key }) => loadTask(ctx.rows, key),
  describe: rules.name,
  filter,
  ready(rows, input, { expected, faults }) {
    const { backend, instance } = input;
    const equals = backend === undefined ? [null, null] : [backend, instance ?? null];
    const hits = rows.scan(tasks, {
      index: "ready",
      equals,
      reach: reachOf(rows, input),
      expected,
      faults,
    });
    return where(hits, ({ row }) => rules.isSelected(row, input));
  },
  heldStatuses: ["in_progress"],
  wakeAt: taskWakeAt,
  events: {
    claimed: OutboxClaimed,
    renewed: OutboxRenewed,
    released: OutboxReleased,
    failed: OutboxAttemptFailed,
    expired: OutboxLeaseExpired,
    ready: OutboxReady,
  },
  facts: ({ key }) => ({ key }),
  exhausted: (task) => OutboxDeadLettered.of(task),
  async after(ctx, { key }) {
    const task = await loadTask(ctx.rows, key);
    if (task.settledAt !== null) await advanceLane(ctx, task);
    return task;
  },
  complete: (ctx, held): Promise<Task> => complete.run(ctx, held),
  chores: {
    areDue: async (rows, reach) => (await first(stalledIn(rows, reach))) !== undefined,
    run: resumeStalled,
  },
});

export const { transition, renew, release, fail, adapter: outboxQueue } = queue;

export const claim = operation({
  name: "outbox.claim",
  kind: "command",
  right: "work",
  claims: true,
  exposure: "backend",
  summary: "Take the oldest tasks that may be delivered, each under a lease of its own",
  input: filter.extend(batchInput),
  output: z.array(claimedTaskSchema),
  run: (ctx, input): Promise<readonly ClaimedTask[]> => queue.claimMany(ctx, input, input.limit),
});

export const complete = transition(
  "complete",
  "work",
  "Record that a task was delivered",
  tokenInput,
  rules.complete,
);

/** Discards an unsettled task, whatever its status, and unblocks the tasks behind it. */
export async function abandonTask(ctx: CommandContext, key: string, reason: string): Promise<void> {
  const { lease } = await loadTask(ctx.rows, key);
  await ctx.emit([
    ...(lease ? [OutboxReleased.of({ key })] : []),
    OutboxDiscarded.of({ key, reason }),
  ]);
  await advanceLane(ctx, await loadTask(ctx.rows, key));
}
