// The projections of jobs' recorded steps (their journals), and of signals not yet consumed.

import {
  type childReuses,
  JobSignalled,
  JobStepAmended,
  JobStepRecorded,
  JobStepsDropped,
  type Json,
  jobStepFields,
  type jobStepStatuses,
  type stepKinds,
  type undoStatuses,
} from "@foldwork/events";
import { z } from "zod";
import { defineProjection, type Mutable, remove } from "../kernel/define.ts";
import { never } from "./items/lanes.ts";
import { maybeText, text, titled, whole } from "./shared.ts";

/** One entry of a job's journal. A field that does not apply is absent. */
export interface JobStep {
  readonly name: string;
  readonly kind: (typeof stepKinds)[number];
  /**
   * The step's status. `succeeded`, `failed` and `timed_out` mean that it has ended. `cancelled`
   * means that its branch lost a `step.race`.
   */
  readonly status: (typeof jobStepStatuses)[number];
  readonly mutating?: true;
  /** The number of failed attempts of the step or, once its undo has failed, of the undo. */
  readonly attempts: number;
  readonly output?: Json;
  /** Why the step or its undo last failed, or what is unknown about its outcome. */
  readonly reason?: string;
  /** The name, message and JSON fields of the error that the step last threw. */
  readonly error?: Json;
  /** Set if an attempt timed out or lost its worker, and so may have taken effect. */
  readonly uncertain?: true;
  /** When the step's sleep, timeout or retry delay ends. */
  readonly wakeAt?: string;
  /** The name of the signal that the step waits for. */
  readonly signal?: string;
  /** The id of the item that the step created. */
  readonly child?: string;
  /**
   * How a rerun step reuses its child: `resume` from the child's failure, `restart` from its first
   * step, or `new` as new work.
   */
  readonly reuse?: (typeof childReuses)[number];
  /**
   * A digest of the input that the step gave its child. The child's own input can change with
   * `continueAsNew`.
   */
  readonly inputDigest?: string;
  /**
   * Set if the child has ended while earlier signals were pending. The step ends with this status
   * once the job's function has seen those signals.
   */
  readonly endsAs?: "succeeded" | "failed";
  readonly undo?: (typeof undoStatuses)[number];
  /** Set if the step's failure ended the job. */
  readonly fatal?: true;
  /** The journal round in which the step began. The step's `key` depends on the round. */
  readonly round: number;
  readonly startedAt: string;
  readonly endedAt: string | null;
  /** The `seq` of the first event that recorded the step. */
  readonly startSeq: number;
  /** The `seq` of the latest event that recorded the step. Ended steps resolve in this order. */
  readonly seq: number;
}

export const jobStepSchema: z.ZodType<JobStep> = titled("JobStep", {
  ...jobStepFields.shape,
  endedAt: maybeText,
  startSeq: whole,
  seq: whole,
});

export function hasEnded({ status }: Pick<JobStep, "status">): boolean {
  return status === "succeeded" || status === "failed" || status === "timed_out";
}

type Row = { job: string; step: Mutable<JobStep> };

const blank: JobStep = {
  name: "",
  kind: "run",
  status: "running",
  attempts: 0,
  round: 0,
  startedAt: "",
  endedAt: null,
  startSeq: 0,
  seq: 0,
};

export const jobSteps = defineProjection({
  name: "items.steps",
  version: 1,
  schema: z.object({ job: text, step: jobStepSchema }),
  initial: (): Row => ({ job: "", step: blank }),
  indexes: {
    recorded: ({ job, step }) => [job, step.seq],
    waiting: ({ job, step }) =>
      step.status === "waiting" ? [job, step.wakeAt ?? never, step.seq] : undefined,
  },
})
  .on(JobStepRecorded, {
    key: ({ data }) => [data.id, data.step.name],
    reduce: (row, { data: { id, step }, at, seq }) => {
      row.job = id;
      row.step = {
        ...step,
        endedAt: hasEnded(step) ? at : null,
        // A step that reuses its child counts as starting again.
        startSeq: (row.step.reuse && !step.reuse ? 0 : row.step.startSeq) || seq,
        seq,
      };
    },
  })
  .on(JobStepAmended, {
    key: ({ data }) => [data.id, data.name],
    reduce: ({ step }, { data }) => {
      delete step.wakeAt;
      Object.assign(step, data.amendment);
    },
  })
  .on(JobStepsDropped, {
    keys: ({ data }) => data.names.map((name) => [data.id, name] as const),
    reduce: () => remove,
  });

export const jobSignals = defineProjection({
  name: "items.signals",
  version: 2,
  initial: (): { payload: Json; at: string } => ({ payload: null, at: "" }),
})
  .on(JobSignalled, {
    key: ({ data, seq }) => [data.id, data.signal, seq],
    reduce: (row, { data, at }) => {
      row.payload = data.payload;
      row.at = at;
    },
  })
  .on(JobStepRecorded, {
    key: ({ data: { id, step, took } }) =>
      took === undefined ? undefined : [id, step.signal ?? "", took],
    reduce: () => remove,
  });
