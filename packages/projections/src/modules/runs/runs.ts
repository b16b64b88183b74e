import {
  type Event,
  type Lease,
  leaseSchema,
  type OnFailure,
  onFailureSchema,
  type Resource,
  RunAttemptPrepared,
  RunAttemptSettled,
  RunClaimed,
  RunClosed,
  RunCursorMoved,
  RunEdited,
  RunLeaseExpired,
  RunMemberAdded,
  RunOutputPushed,
  RunPaused,
  RunReady,
  RunReleased,
  RunRenewed,
  RunRepaired,
  RunRepairRequired,
  RunResumed,
  RunStarted,
  type RunStatus,
  RunStepAdded,
  RunStepClosed,
  RunStopping,
  resourceSchema,
  runStatuses,
  type Scope,
} from "@foldwork/events";
import { z } from "zod";
import { defineProjection, type Mutable } from "../../kernel/define.ts";
import {
  begunBy,
  digest,
  extendLease,
  leaseFrom,
  maybeText,
  type Tracked,
  text,
  titled,
  trackedShape,
  untracked,
  wakeIndex,
  whole,
} from "../shared.ts";

/** Counts of a run's steps or a fan-out's members, in total and by outcome. */
export interface Tally {
  readonly total: number;
  readonly unfinished: number;
  readonly succeeded: number;
  readonly failed: number;
}

export const noTally: Tally = { total: 0, unfinished: 0, succeeded: 0, failed: 0 };

export function countAdded(tally: Mutable<Tally>): void {
  tally.total++;
  tally.unfinished++;
}

export function countClosed(tally: Mutable<Tally>, status: string): void {
  tally.unfinished--;
  if (status === "succeeded" || status === "failed") tally[status]++;
}

/** A graph of steps that an executor performs. */
export interface Run extends Tracked {
  readonly id: string;
  /** The `seq` of the event that started the run. */
  readonly seq: number;
  readonly name: string | null;
  readonly status: RunStatus;
  /** Why the run was cancelled, or the first failure of a step. */
  readonly reason: string | null;
  /** Set from a pause until the run is resumed, even while its status is `repair_required`. */
  readonly pause: { readonly reason: string | null } | null;
  /** The status that the run will close with, once the attempts being cancelled have settled. */
  readonly stopping: "failed" | "cancelled" | null;
  readonly concurrency: number;
  /**
   * Distinguishes this run's dispatch ids from those of a compacted or erased run with the same id.
   */
  readonly salt?: number;
  readonly retryCap: number | null;
  readonly onFailure: OnFailure;
  readonly graphRevision: number;
  readonly steps: Tally;
  /** The total number of members in the run's fan-outs. */
  readonly members: number;
  /** The number of attempts that have not settled. */
  readonly inFlight: number;
  readonly lease: Lease | null;
  /**
   * The `seq` since which the run has had work for a coordinator, or `null` while it is waiting.
   */
  readonly readySeq: number | null;
  /** The time of a waiting run's next retry. */
  readonly wakeAt: string | null;
  /** The resources that a waiting run needs and other runs hold. */
  readonly waitsFor: readonly Resource[];
  /** Set while the run is waiting only for attempts that its executor has accepted. */
  readonly waitsForExecutor?: true;
  /** The next page of reconciliation starts after this dispatch id. */
  readonly cursor: string | null;
  readonly closedAt: string | null;
}

/** A run that has a coordinator. */
export interface ClaimedRun extends Run {
  readonly lease: Lease;
}

export const tallyShape = { total: whole, unfinished: whole, succeeded: whole, failed: whole };

const shape = {
  id: text,
  seq: whole,
  name: maybeText,
  status: z.enum(runStatuses),
  reason: maybeText,
  pause: z.object({ reason: maybeText }).nullable(),
  stopping: z.enum(["failed", "cancelled"]).nullable(),
  concurrency: whole,
  salt: whole.optional(),
  retryCap: whole.nullable(),
  onFailure: onFailureSchema,
  graphRevision: whole,
  steps: z.object(tallyShape),
  members: whole,
  inFlight: whole,
  lease: leaseSchema.nullable(),
  readySeq: whole.nullable(),
  wakeAt: maybeText,
  waitsFor: z.array(resourceSchema),
  waitsForExecutor: z.literal(true).optional(),
  cursor: maybeText,
  closedAt: maybeText,
  ...trackedShape,
};

export const runSchema: z.ZodType<Run> = titled("Run", shape);
export const claimedRunSchema: z.ZodType<ClaimedRun> = titled("Run", {
  ...shape,
  lease: leaseSchema,
});

const blank: Mutable<Run> = {
  id: "",
  seq: 0,
  name: null,
  status: "running",
  reason: null,
  pause: null,
  stopping: null,
  concurrency: 0,
  retryCap: null,
  onFailure: "wait_all",
  graphRevision: 1,
  steps: noTally,
  members: 0,
  inFlight: 0,
  lease: null,
  readySeq: null,
  wakeAt: null,
  waitsFor: [],
  cursor: null,
  closedAt: null,
  ...untracked,
};

export function runWakeAt({ lease, wakeAt }: Run): string | null {
  return lease ? lease.expiresAt : wakeAt;
}

/** Returns the key shared by runs that wait for the same resource, in the same mode and scope. */
export function waitOf({ realm, namespace }: Scope, { name, mode }: Resource): string {
  return digest([realm, namespace, name, mode]);
}

const key = ({ data }: Event<{ run: string }>): string => data.run;

/** Ends a run's wait, so that a coordinator can claim it. */
function markReady(run: Mutable<Run>, { seq, at }: Event<unknown>): void {
  run.readySeq ??= seq;
  delete run.waitsForExecutor;
  run.wakeAt = null;
  if (run.waitsFor.length > 0) run.waitsFor = [];
  run.updatedAt = at;
}

export const runs = defineProjection({
  name: "runs",
  version: 2,
  schema: runSchema,
  initial: () => blank,
  indexes: {
    ready: {
      by: ({ lease, readySeq }) => (lease || readySeq === null ? undefined : [readySeq]),
      across: "realms",
    },
    readyByName: {
      by: ({ lease, readySeq, name }) =>
        lease || readySeq === null || name === null ? undefined : [name, readySeq],
      across: "realms",
    },
    wake: wakeIndex(runWakeAt),
    executing: { by: (run) => run.waitsForExecutor && [run.seq], across: "realms" },
    waits: {
      each: (run) => run.waitsFor.map((resource) => [waitOf(run, resource), run.seq]),
      counted: 1,
      across: "realms",
    },
    status: { by: (run) => [run.status, run.seq], counted: 1, across: "namespaces" },
  },
})
  .on(RunStarted, {
    key,
    reduce: (run, event) => {
      const { run: id, ...settings } = event.data;
      Object.assign(run, settings, begunBy(event), { id, seq: event.seq, readySeq: event.seq });
    },
  })
  .on(RunEdited, {
    key,
    reduce: (run, event) => {
      run.graphRevision = event.data.graphRevision;
      markReady(run, event);
    },
  })
  .on(RunPaused, {
    key,
    reduce: (run, { data, at }) => {
      run.pause = { reason: data.reason };
      if (run.status === "running") run.status = "paused";
      run.updatedAt = at;
    },
  })
  .on(RunResumed, {
    key,
    reduce: (run, event) => {
      run.pause = null;
      if (run.status === "paused") run.status = "running";
      markReady(run, event);
    },
  })
  .on(RunStopping, {
    key,
    reduce: (run, event) => {
      run.stopping = event.data.status;
      run.reason = event.data.reason;
      markReady(run, event);
    },
  })
  .on(RunRepairRequired, {
    key,
    reduce: (run, { at }) => {
      run.status = "repair_required";
      run.updatedAt = at;
    },
  })
  .on(RunRepaired, {
    key,
    reduce: (run) => {
      run.status = run.pause ? "paused" : "running";
    },
  })
  .on(RunClosed, {
    key,
    reduce: (run, event) => {
      const { status } = event.data;
      markReady(run, event);
      Object.assign(run, { status, closedAt: event.at });
      Object.assign(run, { lease: null, readySeq: null, pause: null, stopping: null });
    },
  })
  .on(RunClaimed, {
    key,
    reduce: (run, event) => {
      markReady(run, event);
      run.lease = leaseFrom(event);
    },
  })
  .on(RunRenewed, { key, reduce: extendLease })
  .on(RunReleased, {
    key,
    reduce: (run, { data: { ready, wakeAt, waitsFor, forExecutor }, seq, at }) => {
      Object.assign(run, { wakeAt, waitsFor, lease: null, updatedAt: at });
      run.readySeq = ready && !forExecutor ? seq : null;
      if (forExecutor) run.waitsForExecutor = true;
    },
  })
  .on([RunLeaseExpired, RunReady], {
    key,
    reduce: (run, event) => {
      run.lease = null;
      markReady(run, event);
    },
  })
  .on(RunOutputPushed, { key, reduce: markReady })
  .on(RunCursorMoved, {
    key,
    reduce: (run, { data }) => {
      run.cursor = data.cursor;
    },
  })
  .on(RunStepAdded, { key, reduce: (run) => countAdded(run.steps) })
  .on(RunMemberAdded, {
    key,
    reduce: (run) => {
      run.members++;
    },
  })
  .on(RunStepClosed, {
    key: ({ data }) => (data.member === null ? data.run : undefined),
    reduce: (run, { data: { step, status, reason } }) => {
      countClosed(run.steps, status);
      if (status === "failed" && !run.stopping) run.reason ??= failureOf(step, reason);
    },
  })
  .on(RunAttemptPrepared, {
    key,
    reduce: (run, { at }) => {
      run.inFlight++;
      run.updatedAt = at;
    },
  })
  .on(RunAttemptSettled, {
    key,
    reduce: (run, event) => {
      run.inFlight--;
      markReady(run, event);
    },
  });

export function failureOf(step: string, reason: string | null): string {
  return `step ${JSON.stringify(step)} failed${reason === null ? "" : `: ${reason}`}`;
}
