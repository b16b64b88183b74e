import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";
import { storedJson } from "../kernel/fields.ts";
import { claimFields, retrySchema } from "../kernel/leases.ts";

const runEnds = ["completed", "failed", "cancelled"] as const;
export const runStatuses = ["running", "paused", "repair_required", ...runEnds] as const;
/** The status of a run. `completed`, `failed` and `cancelled` are final. */
export type RunStatus = (typeof runStatuses)[number];

const stepEnds = ["succeeded", "failed", "cancelled", "skipped", "removed"] as const;
export const stepStatuses = ["pending", "running", "retrying", ...stepEnds] as const;
/**
 * The status of a run's step. All but `pending`, `running` and `retrying` are final. A `skipped`
 * step was still waiting when it ended.
 */
export type StepStatus = (typeof stepStatuses)[number];
export type StepEnd = (typeof stepEnds)[number];

const attemptEnds = ["succeeded", "failed", "paused", "cancelled"] as const;
export const attemptStatuses = [
  "prepared",
  "admitted",
  "running",
  "cancelling",
  "repair_required",
  ...attemptEnds,
] as const;
/** The status of an attempt. `succeeded`, `failed`, `paused` and `cancelled` are settled. */
export type AttemptStatus = (typeof attemptStatuses)[number];
export type AttemptEnd = (typeof attemptEnds)[number];

export const effectSchema = z.enum(["read_only", "mutating"]);
/** Whether a step is safe to run twice (`read_only`) or not (`mutating`). */
export type Effect = z.output<typeof effectSchema>;

export const onFailureSchema = z.enum(["wait_all", "fail_fast"]);
/**
 * Whether the other steps or members finish (`wait_all`) or are cancelled (`fail_fast`) when one
 * fails.
 */
export type OnFailure = z.output<typeof onFailureSchema>;

export const resourceSchema = z.object({ name: z.string(), mode: z.enum(["read", "write"]) });
/** A named read-write lock: many attempts may `read` at once, or one may `write`. */
export type Resource = Readonly<z.output<typeof resourceSchema>>;

const stream = ({ run }: { run: string }): string => `run/${run}`;
const run = z.object({ run: z.string() });
const step = run.extend({ step: z.string() });
/** Identifies a step or, with `member`, one element of the step's fan-out. */
const unit = step.extend({ member: z.number().nullable() });
const attempt = run.extend({ dispatchId: z.string() });
const reason = { reason: z.string().nullable() };
const stepIds = z.array(z.string()).readonly();

/** A run began. Its steps follow in the same transaction. */
export const RunStarted = defineEvent({
  type: "run.started",
  schema: run.extend({
    name: z.string().nullable(),
    concurrency: z.number(),
    salt: z.number().optional(),
    retryCap: z.number().nullable(),
    onFailure: onFailureSchema,
  }),
  stream,
});

/** A run's graph was changed, by the events that follow in this transaction. */
export const RunEdited = defineEvent({
  type: "run.edited",
  schema: run.extend({ graphRevision: z.number() }),
  stream,
});

/** An operator or an executor stopped new dispatches. */
export const RunPaused = defineEvent({ type: "run.paused", schema: run.extend(reason), stream });

/** A paused run was resumed. */
export const RunResumed = defineEvent({ type: "run.resumed", schema: run, stream });

/** A run stopped starting work, and will close with this status once its attempts have settled. */
export const RunStopping = defineEvent({
  type: "run.stopping",
  schema: run.extend({ status: z.enum(["failed", "cancelled"]), ...reason }),
  stream,
});

/** The last of a run's attempts that needed repair has settled. */
export const RunRepaired = defineEvent({ type: "run.repaired", schema: run, stream });

/** A run reached its final status. */
export const RunClosed = defineEvent({
  type: "run.closed",
  schema: run.extend({ status: z.enum(runEnds) }),
  stream,
});

/** A coordinator claimed a run. This event's `seq` is the lease's token. */
export const RunClaimed = defineEvent({
  type: "run.claimed",
  schema: run.extend(claimFields),
  stream,
});

/** A run's lease was extended. */
export const RunRenewed = defineEvent({
  type: "run.renewed",
  schema: run.extend({ expiresAt: z.string() }),
  stream,
});

/** A coordinator released a run. Unless `ready` is true, the event says what the run waits for. */
export const RunReleased = defineEvent({
  type: "run.released",
  schema: run.extend({
    ready: z.boolean(),
    wakeAt: z.string().nullable(),
    waitsFor: z.array(resourceSchema).readonly(),
    /** Set if the run only needs its executor polled, which a worker can do without a claim. */
    forExecutor: z.literal(true).optional(),
  }),
  stream,
});

/** A coordinator's lease expired. */
export const RunLeaseExpired = defineEvent({ type: "run.lease_expired", schema: run, stream });

/** A waiting run reached its wake time. */
export const RunReady = defineEvent({ type: "run.ready", schema: run, stream });

/** The next page of reconciliation starts after this dispatch id. */
export const RunCursorMoved = defineEvent({
  type: "run.cursor_moved",
  schema: run.extend({ cursor: z.string().nullable() }),
  stream,
});

/** A step was added to a run. `waiting` is the number of its `needs` that have not succeeded. */
export const RunStepAdded = defineEvent({
  type: "run.step_added",
  schema: step.extend({
    needs: stepIds,
    waiting: z.number(),
    input: storedJson,
    effect: effectSchema,
    retry: retrySchema,
    timeoutMs: z.number().optional(),
    resources: z.array(resourceSchema).readonly(),
    fanOut: z
      .object({ from: z.string().nullable(), concurrency: z.number(), onFailure: onFailureSchema })
      .nullable(),
  }),
  stream,
});

/** A step's `needs` were changed. */
export const RunStepRewired = defineEvent({
  type: "run.step_rewired",
  schema: step.extend({ needs: stepIds, dropped: stepIds, waiting: z.number() }),
  stream,
});

/** A member was added to a fan-out, for one element of its array. */
export const RunMemberAdded = defineEvent({
  type: "run.member_added",
  schema: step.extend({ member: z.number(), item: storedJson }),
  stream,
});

/** `step` succeeded, so each of its `dependents` waits for one need fewer. */
export const RunNeedMet = defineEvent({
  type: "run.need_met",
  schema: step.extend({ dependents: stepIds }),
  stream,
});

/** A step is ready to start, but a resource that it needs is held. */
export const RunStepBlocked = defineEvent({
  type: "run.step_blocked",
  schema: step.extend({ resource: resourceSchema }),
  stream,
});

/** An attempt failed, and the next may start at `retryAt`. */
export const RunRetryScheduled = defineEvent({
  type: "run.retry_scheduled",
  schema: unit.extend({ retryAt: z.string() }),
  stream,
});

/** A step or a member is pending again: after its retry delay, a pause or a repair. */
export const RunStepRequeued = defineEvent({ type: "run.step_requeued", schema: unit, stream });

/** A step or a member reached its final status. */
export const RunStepClosed = defineEvent({
  type: "run.step_closed",
  schema: unit.extend({ status: z.enum(stepEnds), ...reason }),
  stream,
});

/** An attempt acquired its concurrency slot and its resources, and may be dispatched. */
export const RunAttemptPrepared = defineEvent({
  type: "run.attempt_prepared",
  schema: unit.extend({
    dispatchId: z.string(),
    attempt: z.number(),
    effect: effectSchema,
    resources: z.array(resourceSchema).readonly(),
    /** Set if the executor has `validate`, which a pushed output must then pass. */
    validated: z.literal(true).optional(),
    /** When the attempt times out. */
    deadline: z.string().optional(),
  }),
  stream,
});

/** An output was pushed, and waits for its executor's `validate`. */
export const RunOutputPushed = defineEvent({
  type: "foldwork.run_output_pushed",
  schema: attempt.extend({ output: storedJson }),
  stream,
});

/** The executor accepted the work, and returned a receipt. */
export const RunReceiptRecorded = defineEvent({
  type: "run.receipt_recorded",
  schema: attempt.extend({ receipt: storedJson }),
  stream,
});

/** The executor reported another status that is not final. */
export const RunAttemptProgressed = defineEvent({
  type: "run.attempt_progressed",
  schema: attempt.extend({ status: z.enum(["admitted", "running"]) }),
  stream,
});

/** The run asked for an attempt to be cancelled. */
export const RunCancelRequested = defineEvent({
  type: "run.cancel_requested",
  schema: attempt,
  stream,
});

/** An attempt's outcome is unknown, so its run dispatches nothing new until it is repaired. */
export const RunRepairRequired = defineEvent({
  type: "run.repair_required",
  schema: unit.extend({ dispatchId: z.string(), ...reason }),
  stream,
});

/** An attempt ended, and released its concurrency slot and its resources. */
export const RunAttemptSettled = defineEvent({
  type: "run.attempt_settled",
  schema: unit.extend({
    dispatchId: z.string(),
    status: z.enum(attemptEnds),
    output: storedJson,
    ...reason,
    /** True if an operator settled the attempt, not the executor. */
    repaired: z.boolean(),
  }),
  stream,
});
