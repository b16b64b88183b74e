import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";
import { storedJson } from "../kernel/fields.ts";
import { itemStream, jobSettings } from "./items.ts";

export const stepKinds = [
  "run",
  "transaction",
  "sleep",
  "waitFor",
  "call",
  "item",
  "patched",
] as const;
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

/** The totals of a job's journal (its recorded steps) after the event is applied. */
export const journalSchema = z.object({
  round: z.number(),
  steps: z.number(),
  bytes: z.number(),
  owed: z.number(),
  running: z.number(),
});

const onJob = z.object({ id: z.string(), journal: journalSchema });

/** The fields of an ended step that can change without affecting the order of the steps. */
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

/**
 * A job's step started, began to wait or ended. `step` is its complete state, and `took` is the
 * `seq` of the signal that it consumed, if any.
 */
export const JobStepRecorded = defineEvent({
  type: "foldwork.job_step_recorded",
  schema: onJob.extend({ step: jobStepFields, took: z.number().optional() }),
  stream,
});

/** A step's undo changed status, or the step's failure ended the job. */
export const JobStepAmended = defineEvent({
  type: "foldwork.job_step_amended",
  schema: onJob.extend({ name: z.string(), amendment: amendmentFields }),
  stream,
});

/** Up to 500 steps were removed from a job's journal, so that they run again. */
export const JobStepsDropped = defineEvent({
  type: "foldwork.job_steps_dropped",
  schema: onJob.extend({ names: z.array(z.string()) }),
  stream,
});

/** A job received a signal, which is kept until a step consumes it. */
export const JobSignalled = defineEvent({
  type: "foldwork.job_signalled",
  schema: z.object({ id: z.string(), signal: z.string(), payload: storedJson }),
  stream,
});

/** A parked job was woken, because it can make progress. */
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

/**
 * A job began to undo its steps, and gets this `status` afterwards. With `open`, the job then runs
 * again.
 */
export const JobUnwinding = defineEvent({
  type: "foldwork.job_unwinding",
  schema: unwindingSchema.extend({ id: z.string() }),
  stream,
});

/** A job finished undoing the steps that it will run again. */
export const JobRewound = defineEvent({
  type: "foldwork.job_rewound",
  schema: z.object({ id: z.string() }),
  stream,
});

/**
 * A worker validated a job's input. The event records the chosen job version, and the defaults that
 * the schema filled in.
 */
export const JobPrepared = defineEvent({
  type: "foldwork.job_prepared",
  schema: z.object({
    id: z.string(),
    jobVersion: z.number().optional(),
    defaults: storedJson.optional(),
  }),
  stream,
});

/**
 * A job names no version, and none of a worker's versions accepts its input. The job waits for a
 * version that does.
 */
export const JobDeclined = defineEvent({
  type: "foldwork.job_declined",
  schema: z.object({ id: z.string(), reason: z.string() }),
  stream,
});

/**
 * A new job replaced an existing job that was not running. The existing job keeps its id, and
 * starts over with the new settings.
 */
export const JobReplaced = defineEvent({
  type: "foldwork.job_replaced",
  schema: jobSettings.extend({ id: z.string() }),
  stream,
});
