import {
  type AttemptStatus,
  attemptStatuses,
  type Effect,
  type Event,
  effectSchema,
  field,
  type Json,
  type Resource,
  RunAttemptPrepared,
  RunAttemptProgressed,
  RunAttemptSettled,
  RunCancelRequested,
  RunOutputPushed,
  RunReceiptRecorded,
  RunRepairRequired,
  resourceSchema,
} from "@foldwork/events";
import { z } from "zod";
import { defineProjection, type Mutable, remove } from "../../kernel/define.ts";
import {
  begunBy,
  maybeText,
  type Tracked,
  text,
  titled,
  trackedShape,
  untracked,
  whole,
} from "../shared.ts";
import type { Unit } from "./steps.ts";
import { unitShape } from "./steps.ts";

/** One try at a step, or at a member of its fan-out. */
export interface Attempt extends Unit, Tracked {
  readonly dispatchId: string;
  /** The attempt number, starting at 1. */
  readonly attempt: number;
  /** The `seq` of the event that prepared the attempt. */
  readonly seq: number;
  readonly effect: Effect;
  readonly resources: readonly Resource[];
  readonly status: AttemptStatus;
  /** The executor's receipt. Absent until the executor is known to have accepted the work. */
  readonly receipt?: Json;
  readonly output: Json;
  /** Why the attempt failed, paused or was repaired, or what is unknown about its outcome. */
  readonly reason: string | null;
  readonly cancelRequested: boolean;
  /** True if an operator settled the attempt. */
  readonly repaired: boolean;
  /** Set if the executor has `validate`, which a pushed output must then pass. */
  readonly validated?: true;
  /** When the attempt times out, if it has a timeout. */
  readonly deadline?: string;
  readonly settledAt: string | null;
}

export const attemptSchema: z.ZodType<Attempt> = titled("Attempt", {
  ...unitShape,
  dispatchId: text,
  attempt: whole,
  seq: whole,
  effect: effectSchema,
  resources: z.array(resourceSchema),
  status: z.enum(attemptStatuses),
  receipt: field.storedJson.optional(),
  output: field.storedJson,
  reason: maybeText,
  cancelRequested: z.boolean(),
  repaired: z.boolean(),
  validated: z.literal(true).optional(),
  deadline: text.optional(),
  settledAt: maybeText,
  ...trackedShape,
});

const blank: Mutable<Attempt> = {
  dispatchId: "",
  run: "",
  step: "",
  member: null,
  attempt: 0,
  seq: 0,
  effect: "mutating",
  resources: [],
  status: "prepared",
  output: null,
  reason: null,
  cancelRequested: false,
  repaired: false,
  settledAt: null,
  ...untracked,
};

const key = ({ data }: Event<{ dispatchId: string }>): string => data.dispatchId;

function move(attempt: Mutable<Attempt>, status: AttemptStatus, { at }: Event<unknown>): void {
  attempt.status = status;
  attempt.updatedAt = at;
}

export const attempts = defineProjection({
  name: "runs.attempts",
  version: 1,
  schema: attemptSchema,
  initial: () => blank,
  indexes: {
    step: ({ run, step, member, attempt }) => [run, step, member, attempt],
    /**
     * Unsettled attempts, split into those to poll the executor for and those that need an
     * operator.
     */
    open: ({ run, status, settledAt, dispatchId }) =>
      settledAt ? undefined : [run, status === "repair_required", dispatchId],
    holds: {
      each: ({ resources, settledAt }) =>
        settledAt ? undefined : resources.map(({ name, mode }) => [name, mode]),
    },
  },
})
  .on(RunAttemptPrepared, {
    key,
    reduce: (attempt, event) => {
      Object.assign(attempt, event.data, begunBy(event), { seq: event.seq });
    },
  })
  .on(RunReceiptRecorded, {
    key,
    reduce: (attempt, event) => {
      attempt.receipt = event.data.receipt;
      move(attempt, attempt.status === "prepared" ? "admitted" : attempt.status, event);
    },
  })
  .on(RunAttemptProgressed, {
    key,
    reduce: (attempt, event) => move(attempt, event.data.status, event),
  })
  .on(RunCancelRequested, {
    key,
    reduce: (attempt, event) => {
      attempt.cancelRequested = true;
      move(attempt, attempt.status === "repair_required" ? attempt.status : "cancelling", event);
    },
  })
  .on(RunRepairRequired, {
    key,
    reduce: (attempt, event) => {
      attempt.reason = event.data.reason;
      move(attempt, "repair_required", event);
    },
  })
  .on(RunAttemptSettled, {
    key,
    reduce: (attempt, event) => {
      const { status, output, reason, repaired } = event.data;
      Object.assign(attempt, { output, reason, repaired, settledAt: event.at });
      move(attempt, status, event);
    },
  });

/**
 * Pushed outputs that are waiting for `validate`. A refused output is kept, so that a repeated push
 * can be recognized.
 */
export const pushedOutputs = defineProjection({
  name: "runs.pushed",
  version: 1,
  initial: (): { run: string; output: Json; waiting: boolean } => ({
    run: "",
    output: null,
    waiting: false,
  }),
  indexes: { waiting: ({ run, waiting }) => (waiting ? [run] : undefined) },
})
  .on(RunOutputPushed, {
    key,
    reduce: (pushed, { data: { run, output } }) => {
      Object.assign(pushed, { run, output, waiting: true });
    },
  })
  .on(RunAttemptSettled, {
    key,
    reduce: (pushed, { data }) => {
      if (!pushed.waiting || data.status === "succeeded") return remove;
      pushed.waiting = false;
      return undefined;
    },
  });

/** The attempts in flight that have a timeout. */
export const deadlines = defineProjection({
  name: "runs.deadlines",
  version: 1,
  initial: () => ({ run: "", deadline: "" }),
  indexes: { run: ({ run, deadline }) => [run, deadline] },
})
  .on(RunAttemptPrepared, {
    key: ({ data }) => data.deadline && data.dispatchId,
    reduce: (row, { data: { run, deadline } }) => void Object.assign(row, { run, deadline }),
  })
  .on([RunAttemptSettled, RunRepairRequired], { key, reduce: () => remove });
