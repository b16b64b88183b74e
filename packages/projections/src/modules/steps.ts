// The journals of jobs, and the signals that wait to be taken.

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
  /** With `succeeded`, `failed` or `timed_out` it has ended. A `cancelled` step's branch lost a `step.race`. */
  readonly status: (typeof jobStepStatuses)[number];
  readonly mutating?: true;
  /** Its failed tries. Once its undo has failed, those of the undo. */
  readonly attempts: number;
  readonly output?: Json;
  /** Why it, or its undo, last failed, or what is unknown about it. */
  readonly reason?: string;
  /** The name, message and JSON fields of what it last threw. */
  readonly error?: Json;
  /** One of its tries timed out or lost its worker, and so may have taken effect. */
  readonly uncertain?: true;
  /** When its sleep, its timeout or its retry delay ends. */
  readonly wakeAt?: string;
  /** The signal that it waits for. */
  readonly signal?: string;
  /** The item that it made. */
  readonly child?: string;
  /** How it takes its child up again: from the child's failure, from its first step, or as new work. */
  readonly reuse?: (typeof childReuses)[number];
  /** Stands for the input that it gave its child, whose own changes with `continueAsNew`. */
  readonly inputDigest?: string;
  /** Its child has ended, but signals came first. The step ends so once the function has seen those. */
  readonly endsAs?: "succeeded" | "failed";
  readonly undo?: (typeof undoStatuses)[number];
  /** Its failure ended the job. */
  readonly fatal?: true;
  /** The round of the journal that it began in, which its `key` depends on. */
  readonly round: number;
  readonly startedAt: string;
  readonly endedAt: string | null;
  /** Its first record. */
  readonly startSeq: number;
  /** Its latest record. Steps that have ended resolve in this order. */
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
        // A step that takes its child up again begins anew.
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
