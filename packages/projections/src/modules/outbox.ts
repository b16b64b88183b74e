import {
  defaultRetry,
  type Event,
  field,
  type Json,
  type Lease,
  leaseSchema,
  OutboxAttemptFailed,
  OutboxClaimed,
  OutboxCompleted,
  OutboxDeadLettered,
  OutboxDiscarded,
  OutboxEnqueued,
  OutboxLeaseExpired,
  OutboxPruned,
  OutboxReady,
  OutboxReleased,
  OutboxRenewed,
  OutboxRequeued,
  OutboxResent,
  OutboxStalled,
  type RetryPolicy,
  retrySchema,
  type TaskStatus,
  type TaskTarget,
  taskStatuses,
  taskTargetSchema,
} from "@foldwork/events";
import { z } from "zod";
import { defineProjection, type Mutable, remove } from "../kernel/define.ts";
import type { Tuple } from "../kernel/keys.ts";
import {
  begunBy,
  digest,
  extendLease,
  leaseExpiredReason,
  leaseFrom,
  maybeText,
  type Tracked,
  text,
  titled,
  trackedShape,
  untracked,
  wakeIndex,
  whole,
} from "./shared.ts";

/** An effect on the outside world, to be delivered at least once. */
export interface Task extends Tracked {
  /**
   * The idempotency key. It is the same on every attempt, so the receiver can detect a duplicate.
   */
  readonly key: string;
  /** The `seq` of the event that enqueued the task. Tasks are ordered by this number. */
  readonly seq: number;
  readonly target: TaskTarget;
  readonly source: string;
  readonly operation: string;
  readonly payload: Json;
  readonly orderingKey: string | null;
  /** True while an earlier task with the same target and ordering key has not settled. */
  readonly held: boolean;
  readonly status: TaskStatus;
  readonly lease: Lease | null;
  readonly retry: RetryPolicy;
  /** The number of attempts that failed or expired since the task was enqueued or requeued. */
  readonly attempts: number;
  readonly lastError: string | null;
  readonly nextAttemptAt: string | null;
  readonly settledAt: string | null;
}

/** A task that is being delivered. */
export interface ClaimedTask extends Task {
  readonly lease: Lease;
}

const shape = {
  key: text,
  seq: whole,
  target: taskTargetSchema,
  source: text,
  operation: text,
  payload: field.storedJson,
  orderingKey: maybeText,
  held: z.boolean(),
  status: z.enum(taskStatuses),
  lease: leaseSchema.nullable(),
  retry: retrySchema,
  attempts: whole,
  lastError: maybeText,
  nextAttemptAt: maybeText,
  settledAt: maybeText,
  ...trackedShape,
};

export const taskSchema: z.ZodType<Task> = titled("Task", shape);
export const claimedTaskSchema: z.ZodType<ClaimedTask> = titled("Task", {
  ...shape,
  lease: leaseSchema,
});

const blank: Mutable<Task> = {
  key: "",
  seq: 0,
  target: { backend: "" },
  source: "",
  operation: "",
  payload: null,
  orderingKey: null,
  held: false,
  status: "pending",
  lease: null,
  retry: defaultRetry,
  attempts: 0,
  lastError: null,
  nextAttemptAt: null,
  settledAt: null,
  ...untracked,
};

export function taskWakeAt({ lease, nextAttemptAt }: Task): string | null {
  return lease ? lease.expiresAt : nextAttemptAt;
}

/**
 * Returns the id of a task's lane. Tasks with the same target and ordering key share a lane, and
 * run one at a time.
 */
export function taskLaneOf({ target, orderingKey }: Pick<Task, "target" | "orderingKey">): string {
  return digest([...partsOf(target), orderingKey]);
}

function partsOf({ backend, instance, kind }: TaskTarget): Tuple {
  return [backend, instance ?? null, kind ?? null];
}

/** Returns a ready task's index tuples: one for each filter that a claim can use. */
function readyTuples({ status, held, seq, target: { backend, instance } }: Task): Tuple[] {
  if (status !== "pending" || held) return [];
  const tuples = [
    [null, null, seq],
    [backend, null, seq],
  ];
  return instance === undefined ? tuples : [...tuples, [backend, instance, seq]];
}

const key = (event: Event<{ key: string }>): string => event.data.key;

function move(task: Mutable<Task>, status: TaskStatus, { at }: Event<unknown>): void {
  task.status = status;
  task.lease = null;
  task.nextAttemptAt = null;
  task.updatedAt = at;
}

export const tasks = defineProjection({
  name: "outbox",
  version: 1,
  schema: taskSchema,
  initial: () => blank,
  indexes: {
    ready: { each: readyTuples, across: "realms" },
    wake: wakeIndex(taskWakeAt),
    status: {
      by: (task) => [task.status, task.settledAt ?? "", task.seq],
      counted: 1,
      across: "namespaces",
    },
    lane: (task) =>
      task.orderingKey === null || task.settledAt ? undefined : [taskLaneOf(task), task.seq],
    backlog: {
      by: (task) =>
        task.settledAt || task.status === "dead_letter"
          ? undefined
          : [digest(partsOf(task.target)), task.seq],
      counted: 1,
      across: "namespaces",
    },
    dead: {
      by: (task) =>
        task.status === "dead_letter"
          ? [digest([task.source, ...partsOf(task.target)]), task.seq]
          : undefined,
      counted: 1,
      across: "namespaces",
    },
  },
})
  .on(OutboxEnqueued, {
    key,
    reduce: (task, event) => {
      Object.assign(task, event.data, begunBy(event), { seq: event.seq });
    },
  })
  .on([OutboxReady, OutboxReleased], {
    key,
    reduce: (task, event) => {
      task.held = false;
      move(task, "pending", event);
    },
  })
  .on(OutboxClaimed, {
    key,
    reduce: (task, event) => {
      move(task, "in_progress", event);
      task.lease = leaseFrom(event);
    },
  })
  .on(OutboxRenewed, { key, reduce: extendLease })
  .on(OutboxCompleted, {
    key,
    reduce: (task, event) => {
      move(task, "completed", event);
      task.settledAt = event.at;
    },
  })
  .on(OutboxAttemptFailed, {
    key,
    reduce: (task, event) => {
      move(task, "failed", event);
      task.attempts = event.data.attempt;
      task.lastError = event.data.reason;
      task.nextAttemptAt = event.data.retryAt;
    },
  })
  .on(OutboxLeaseExpired, {
    key,
    reduce: (task, event) => {
      move(task, "pending", event);
      task.attempts = event.data.attempt;
      task.lastError = leaseExpiredReason;
    },
  })
  .on(OutboxDeadLettered, { key, reduce: (task, event) => move(task, "dead_letter", event) })
  .on(OutboxRequeued, {
    key,
    reduce: (task, event) => {
      move(task, "pending", event);
      task.attempts = 0;
    },
  })
  .on(OutboxDiscarded, {
    key,
    reduce: (task, event) => {
      move(task, "discarded", event);
      task.settledAt = event.at;
    },
  })
  .on(OutboxPruned, { keys: ({ data }) => data.keys, reduce: () => remove });

/** How many times each sink was asked to resend. Each round uses different task keys. */
export const sinkRounds = defineProjection({
  name: "outbox.sinks",
  version: 1,
  schema: z.object({ round: whole }),
  initial: () => ({ round: 0 }),
}).on(OutboxResent, {
  key: ({ data }) => data.sink,
  reduce: (sink) => {
    sink.round++;
  },
});

/**
 * Tasks that reached the front of their lane but could not be marked ready, because their row was
 * unreadable or a projection threw. Later claims retry them.
 */
export const stalledTasks = defineProjection({
  name: "outbox.stalled",
  version: 1,
  initial: () => ({}),
}).on(OutboxStalled, { key, reduce: (_, { data }) => (data.stalled ? undefined : remove) });
