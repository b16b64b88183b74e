import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";
import { storedJson } from "../kernel/fields.ts";
import { claimFields, failureFields, retrySchema } from "../kernel/leases.ts";

export const taskStatuses = [
  "pending",
  "in_progress",
  "failed",
  "completed",
  "dead_letter",
  "discarded",
] as const;

/**
 * The status of an outbox task. A `failed` task is waiting for a retry. Only `completed` and
 * `discarded` tasks are settled.
 */
export type TaskStatus = (typeof taskStatuses)[number];

/** The external system that a task is delivered to. */
export interface TaskTarget {
  readonly backend: string;
  readonly instance?: string;
  readonly kind?: string;
}

export const taskTargetSchema = z.object({
  backend: z.string(),
  instance: z.string().optional(),
  kind: z.string().optional(),
});

const stream = ({ key }: { key: string }): string => `task/${key}`;
const task = z.object({ key: z.string() });

/** A task was added. `held` is true if an earlier task with its ordering key has not settled. */
export const OutboxEnqueued = defineEvent({
  type: "outbox.enqueued",
  schema: task.extend({
    target: taskTargetSchema,
    source: z.string(),
    operation: z.string(),
    payload: storedJson,
    orderingKey: z.string().nullable(),
    retry: retrySchema,
    held: z.boolean(),
  }),
  stream,
});

/** A task's retry delay has passed, or the task before it has settled. */
export const OutboxReady = defineEvent({ type: "outbox.ready", schema: task, stream });

/**
 * A task reached the front of its ordering key, but could not be marked ready. `stalled: false`
 * records that a later try succeeded.
 */
export const OutboxStalled = defineEvent({
  type: "foldwork.task_stalled",
  schema: task.extend({ stalled: z.boolean() }),
  stream,
});

/** An owner claimed a task. This event's `seq` is the lease's token. */
export const OutboxClaimed = defineEvent({
  type: "outbox.claimed",
  schema: task.extend(claimFields),
  stream,
});

/** A task's lease was extended. */
export const OutboxRenewed = defineEvent({
  type: "outbox.renewed",
  schema: task.extend({ expiresAt: z.string() }),
  stream,
});

/** The lease holder released a task, without using up an attempt. */
export const OutboxReleased = defineEvent({ type: "outbox.released", schema: task, stream });

/** A task was delivered. */
export const OutboxCompleted = defineEvent({ type: "outbox.completed", schema: task, stream });

/** An attempt failed. After the last one, `outbox.dead_lettered` follows. */
export const OutboxAttemptFailed = defineEvent({
  type: "outbox.attempt_failed",
  schema: task.extend(failureFields),
  stream,
});

/** A task's lease expired. After the last attempt, `outbox.dead_lettered` follows. */
export const OutboxLeaseExpired = defineEvent({
  type: "outbox.lease_expired",
  schema: task.extend({ attempt: z.number() }),
  stream,
});

/** A task used up its attempts. */
export const OutboxDeadLettered = defineEvent({
  type: "outbox.dead_lettered",
  schema: task,
  stream,
});

/** A dead letter was requeued, with its attempt count reset. */
export const OutboxRequeued = defineEvent({ type: "outbox.requeued", schema: task, stream });

/** A dead letter was discarded. */
export const OutboxDiscarded = defineEvent({
  type: "outbox.discarded",
  schema: task.extend({ reason: z.string().nullable() }),
  stream,
});

/** Settled tasks were removed, and their keys are free again. */
export const OutboxPruned = defineEvent({
  type: "outbox.pruned",
  schema: z.object({ keys: z.array(z.string()) }),
  stream: () => "outbox",
});

/** A sink was asked to resend the events `after` this `seq`. */
export const OutboxResent = defineEvent({
  type: "outbox.resent",
  schema: z.object({ sink: z.string(), after: z.number() }),
  stream: ({ sink }) => `sink/${sink}`,
});
