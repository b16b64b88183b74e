// A step's definition is large and rarely changes, while its state is small and changes often. They
// are separate projections, so a step with 10,000 needs is not rewritten as each need is met.

import {
  defaultRetry,
  type Effect,
  type Event,
  effectSchema,
  field,
  type Json,
  type OnFailure,
  onFailureSchema,
  type Resource,
  type RetryPolicy,
  RunAttemptPrepared,
  RunAttemptSettled,
  RunMemberAdded,
  RunNeedMet,
  RunRetryScheduled,
  RunStepAdded,
  RunStepBlocked,
  RunStepClosed,
  RunStepRequeued,
  RunStepRewired,
  resourceSchema,
  retrySchema,
  type StepStatus,
  stepStatuses,
} from "@foldwork/events";
import { z } from "zod";
import { defineProjection, type Mutable, remove } from "../../kernel/define.ts";
import { digest, maybeText, text, whole } from "../shared.ts";
import { countAdded, countClosed, noTally, type Tally, tallyShape } from "./runs.ts";

/** The definition of a run's step: its dependencies, input and policies. */
export interface StepDefinition {
  readonly needs: readonly string[];
  readonly input: Json;
  readonly effect: Effect;
  readonly retry: RetryPolicy;
  readonly timeoutMs?: number;
  readonly resources: readonly Resource[];
}

/** A fan-out's settings, and the counts of its members. */
export interface FanOut extends Tally {
  /**
   * The step whose output is the array to fan out over, or `null` if the array was given directly.
   */
  readonly from: string | null;
  readonly concurrency: number;
  readonly onFailure: OnFailure;
  readonly pending: number;
  readonly inFlight: number;
}

/** Identifies a step or, with `member`, one element of the step's fan-out. */
export interface Unit {
  readonly run: string;
  readonly step: string;
  readonly member: number | null;
}

/** The current state of a step or a fan-out member. */
export interface StepState extends Unit {
  /** The `seq` of the event that added the step or member, which determines its order. */
  readonly seq: number;
  readonly status: StepStatus;
  readonly reason: string | null;
  /** How many of the step's `needs` have not succeeded. */
  readonly waiting: number;
  /** The resource that was held when the step last tried to start. */
  readonly blockedOn: Resource | null;
  readonly retryAt: string | null;
  readonly attempts: number;
  /** The number of failed attempts. Only failures count against the retry policy. */
  readonly failures: number;
  /** The dispatch id of the latest attempt. */
  readonly dispatchId: string | null;
  /** A member's element of the array. */
  readonly item: Json;
  readonly fanOut: FanOut | null;
}

export const unitShape = { run: text, step: text, member: whole.nullable() };

export const stepDefinitionShape = {
  needs: z.array(text),
  input: field.storedJson,
  effect: effectSchema,
  retry: retrySchema,
  resources: z.array(resourceSchema),
};

const fanOut = z.object({
  ...tallyShape,
  from: maybeText,
  concurrency: whole,
  onFailure: onFailureSchema,
  pending: whole,
  inFlight: whole,
});

export const stepStateShape = {
  ...unitShape,
  seq: whole,
  status: z.enum(stepStatuses),
  reason: maybeText,
  waiting: whole,
  blockedOn: resourceSchema.nullable(),
  retryAt: maybeText,
  attempts: whole,
  failures: whole,
  dispatchId: maybeText,
  item: field.storedJson,
  fanOut: fanOut.nullable(),
};

type UnitKey = readonly [run: string, step: string, member: number | null];

export const unitKey = ({ run, step, member }: Unit): UnitKey => [run, step, member];

export function isFinished({ status }: StepState): boolean {
  return status !== "pending" && status !== "running" && status !== "retrying";
}

/**
 * Whether a step, or the next member of its fan-out, may start, ignoring resources and the run's
 * own limits.
 */
export function canStart(state: StepState): boolean {
  const { member, waiting, fanOut, status } = state;
  if (member !== null || waiting > 0 || isFinished(state)) return false;
  return fanOut ? fanOut.pending > 0 && fanOut.inFlight < fanOut.concurrency : status === "pending";
}

const blankDefinition: Mutable<StepDefinition> = {
  needs: [],
  input: null,
  effect: "mutating",
  retry: defaultRetry,
  resources: [],
};

type Named = Event<{ run: string; step: string }>;
const stepKey = ({ data }: Named): UnitKey => [data.run, data.step, null];

export const stepDefinitions = defineProjection({
  name: "runs.definitions",
  version: 1,
  schema: z.object(stepDefinitionShape),
  initial: () => blankDefinition,
})
  .on(RunStepAdded, {
    key: stepKey,
    reduce: (definition, { data: { needs, input, effect, retry, resources, timeoutMs } }) => {
      Object.assign(
        definition,
        { needs, input, effect, retry, resources },
        timeoutMs && { timeoutMs },
      );
    },
  })
  .on(RunStepRewired, {
    key: stepKey,
    reduce: (definition, { data }) => {
      definition.needs = data.needs;
    },
  });

/** One row for each dependency, keyed by the run, the needed step and the step that needs it. */
export const stepNeeds = defineProjection({ name: "runs.needs", version: 1, initial: () => ({}) })
  .on(RunStepAdded, {
    keys: ({ data }) => data.needs.map((need) => [data.run, need, data.step] as const),
    reduce: () => {},
  })
  .on(RunStepRewired, {
    keys: ({ data }) =>
      [...data.needs, ...data.dropped].map((need) => [data.run, need, data.step] as const),
    reduce: (_, { data }, [, need]) => (data.dropped.includes(need) ? remove : undefined),
  });

const blank: Mutable<StepState> = {
  run: "",
  step: "",
  member: null,
  seq: 0,
  status: "pending",
  reason: null,
  waiting: 0,
  blockedOn: null,
  retryAt: null,
  attempts: 0,
  failures: 0,
  dispatchId: null,
  item: null,
  fanOut: null,
};

/**
 * Builds a handler that applies `own` to the row of the event's step or member. For a member, it
 * also applies `count` to the fan-out counts in the step's row.
 */
function withCounts<E extends Event<Unit>>(
  own: (state: Mutable<StepState>, event: E) => void,
  count: (fanOut: Mutable<FanOut>, event: E, step: Mutable<StepState>) => void,
): {
  keys(event: E): UnitKey[];
  reduce(state: Mutable<StepState>, event: E, key: UnitKey): void;
} {
  return {
    keys: (event) => [unitKey(event.data), stepKey(event)],
    reduce(state, event, [, , member]) {
      if (member === event.data.member) own(state, event);
      else if (state.fanOut) count(state.fanOut, event, state);
    },
  };
}

export const stepStates = defineProjection({
  name: "runs.steps",
  version: 1,
  schema: z.object(stepStateShape),
  initial: () => blank,
  indexes: {
    status: ({ run, step, member, status, seq }) => [
      run,
      member === null ? null : step,
      status,
      seq,
    ],
    ready: (state) => (canStart(state) && !state.blockedOn ? [state.run, state.seq] : undefined),
    blocked: {
      by: (state) =>
        state.blockedOn && canStart(state)
          ? [state.run, digest([state.blockedOn.name, state.blockedOn.mode]), state.seq]
          : undefined,
      counted: 2,
    },
    retry: ({ run, retryAt }) => (retryAt === null ? undefined : [run, retryAt]),
  },
})
  .on(RunStepAdded, {
    key: stepKey,
    reduce: (state, { data: { run, step, waiting, fanOut }, seq }) => {
      Object.assign(state, { run, step, waiting, seq });
      state.fanOut = fanOut && { ...fanOut, ...noTally, pending: 0, inFlight: 0 };
    },
  })
  .on(RunStepRewired, {
    key: stepKey,
    reduce: (state, { data }) => {
      state.waiting = data.waiting;
    },
  })
  .on(RunNeedMet, {
    keys: ({ data }) => data.dependents.map((step): UnitKey => [data.run, step, null]),
    reduce: (state) => {
      state.waiting--;
    },
  })
  .on(RunStepBlocked, {
    key: stepKey,
    reduce: (state, { data }) => {
      state.blockedOn = data.resource;
    },
  })
  .on(RunRetryScheduled, {
    key: ({ data }) => unitKey(data),
    reduce: (state, { data }) => {
      state.status = "retrying";
      state.retryAt = data.retryAt;
    },
  })
  .on(
    RunMemberAdded,
    withCounts(
      (state, { data, seq }) => Object.assign(state, data, { seq }),
      (fanOut) => {
        countAdded(fanOut);
        fanOut.pending++;
      },
    ),
  )
  .on(
    RunAttemptPrepared,
    withCounts(
      (state, { data: { attempt, dispatchId } }) =>
        Object.assign(state, { status: "running", blockedOn: null, attempts: attempt, dispatchId }),
      (fanOut, _, step) => {
        Object.assign(step, { status: "running", blockedOn: null });
        fanOut.pending--;
        fanOut.inFlight++;
      },
    ),
  )
  .on(
    RunAttemptSettled,
    withCounts(
      (state, { data }) => {
        if (data.status === "failed") state.failures++;
      },
      (fanOut) => fanOut.inFlight--,
    ),
  )
  .on(
    RunStepRequeued,
    withCounts(
      (state) => Object.assign(state, { status: "pending", retryAt: null }),
      (fanOut) => fanOut.pending++,
    ),
  )
  .on(
    RunStepClosed,
    withCounts(
      (state, { data: { status, reason } }) =>
        Object.assign(state, { status, reason, retryAt: null, blockedOn: null }),
      (fanOut, { data }) => {
        countClosed(fanOut, data.status);
        // Pending members are always skipped all at once.
        if (data.status === "skipped") fanOut.pending = 0;
      },
    ),
  );

/** The steps that wait for a resource, across runs, by when each began to wait. */
export const resourceWaits = defineProjection({
  name: "runs.waits",
  version: 1,
  initial: (): { since: number; writes: string | null } => ({ since: 0, writes: null }),
  indexes: { writers: ({ writes, since }) => (writes === null ? undefined : [writes, since]) },
})
  .on(RunStepBlocked, {
    key: stepKey,
    reduce: (wait, { data: { resource }, seq }) => {
      wait.since ||= seq;
      wait.writes = resource.mode === "write" ? resource.name : null;
    },
  })
  .on(RunAttemptPrepared, {
    key: (event) => (event.data.resources.length > 0 ? stepKey(event) : undefined),
    reduce: () => remove,
  })
  .on(RunStepClosed, {
    // A step that succeeds has had an attempt, which ended its wait.
    key: (event) =>
      event.data.member === null && event.data.status !== "succeeded" ? stepKey(event) : undefined,
    reduce: () => remove,
  });
