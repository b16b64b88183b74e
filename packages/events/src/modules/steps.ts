import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";
import { storedJson } from "../kernel/fields.ts";
import { itemStream, jobSettings } from "./items.ts";

export const stepKinds = ["run", "transaction", "sleep", "waitFor", "call", "item"] as const;
export const jobStepStatuses = [
  "running",
  "waiting",
  "retrying",
  "repair_required",
  "cancelled",
  "succeeded",
  "failed",
  "timed_out",
] as const;
export const undoStatuses = [
  "pending",
  "retrying",
  "repair_required",
  "done",
  "abandoned",
] as const;
export const childReuses = ["resume", "restart", "new"] as const;

const stream = ({ id }: { id: string }): string => itemStream(id);
const time = z.string();

/** A job's journal in figures, after the event. */
export const journalSchema = z.object({
  round: z.number(),
  steps: z.number(),
  bytes: z.number(),
  owed: z.number(),
  running: z.number(),
});

const onJob = z.object({ id: z.string(), journal: journalSchema });

/** What can change about a step that has ended, without changing its place in the order. */
export const amendmentFields = z.object({
  attempts: z.number(),
  reason: z.string().optional(),
  wakeAt: time.optional(),
  undo: z.enum(undoStatuses).optional(),
  fatal: z.literal(true).optional(),
});

export const jobStepFields = amendmentFields.extend({
  name: z.string(),
  kind: z.enum(stepKinds),
  status: z.enum(jobStepStatuses),
  mutating: z.literal(true).optional(),
  round: z.number(),
  startedAt: time,
  output: storedJson.optional(),
  signal: z.string().optional(),
  child: z.string().optional(),
  error: storedJson.optional(),
  uncertain: z.literal(true).optional(),
  reuse: z.enum(childReuses).optional(),
  inputDigest: z.string().optional(),
  endsAs: z.enum(["succeeded", "failed"]).optional(),
});

/** A job's step began, waits or ended. `step` is the whole of it, and `took` the `seq` of a signal that it took. */
export const JobStepRecorded = defineEvent({
  type: "foldwork.job_step_recorded",
  schema: onJob.extend({ step: jobStepFields, took: z.number().optional() }),
  stream,
});

/** A step's undo moved on, or its failure ended the job. */
export const JobStepAmended = defineEvent({
  type: "foldwork.job_step_amended",
  schema: onJob.extend({ name: z.string(), amendment: amendmentFields }),
  stream,
});

/** Up to 500 steps left a job's journal, so that they run again. */
export const JobStepsDropped = defineEvent({
  type: "foldwork.job_steps_dropped",
  schema: onJob.extend({ names: z.array(z.string()) }),
  stream,
});

/** A signal came for a job. It is kept until a step takes it. */
export const JobSignalled = defineEvent({
  type: "foldwork.job_signalled",
  schema: z.object({ id: z.string(), signal: z.string(), payload: storedJson }),
  stream,
});

/** A parked job has something to go on with. */
export const JobWoken = defineEvent({
  type: "foldwork.job_woken",
  schema: z.object({ id: z.string() }),
  stream,
});

export const unwindingSchema = z.object({
  status: z.enum(["failed", "cancelled", "open"]),
  reason: z.string().optional(),
  aborted: z.literal(true).optional(),
  rerun: z
    .object({ from: z.number().optional(), repeat: z.array(z.string()).readonly().optional() })
    .optional(),
});

/** A job is to get this status, once its steps have been undone. With `open` it then runs again. */
export const JobUnwinding = defineEvent({
  type: "foldwork.job_unwinding",
  schema: unwindingSchema.extend({ id: z.string() }),
  stream,
});

/** A job has undone the steps that it is to run again. */
export const JobRewound = defineEvent({
  type: "foldwork.job_rewound",
  schema: z.object({ id: z.string() }),
  stream,
});

/** A worker read a job's input. It records the version that takes the job, and what the schema filled in. */
export const JobPrepared = defineEvent({
  type: "foldwork.job_prepared",
  schema: z.object({
    id: z.string(),
    jobVersion: z.number().optional(),
    defaults: storedJson.optional(),
  }),
  stream,
});

/** None of a worker's versions accepts the input of a job that names no version, so the job waits for one that does. */
export const JobDeclined = defineEvent({
  type: "foldwork.job_declined",
  schema: z.object({ id: z.string(), reason: z.string() }),
  stream,
});

/** A job that is not running took the place of a new one, and starts afresh with that one's settings. */
export const JobReplaced = defineEvent({
  type: "foldwork.job_replaced",
  schema: jobSettings.extend({ id: z.string() }),
  stream,
});
