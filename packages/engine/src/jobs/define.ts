import type { JobType, JsonInput, SignalSchemas } from "@foldwork/events";
import {
  type Awaitable,
  checkSchema,
  field,
  quote,
  type RetryPolicy,
  retrySchema,
  type Schema,
  validateNow,
} from "@foldwork/events";
import type { ClaimedItem } from "@foldwork/projections";
import { z } from "zod";
import type { HandlerContext } from "../workers/worker.ts";
import type { Steps } from "./workflow/step.ts";

/** The second argument of a job's handler. */
export interface JobContext<Signals = unknown> extends Pick<HandlerContext, "signal"> {
  /** The job as it was claimed, with its id, group and attempt. */
  readonly item: ClaimedItem;
  /** The functions that run durable steps. A job that uses them is a workflow. */
  readonly step: Steps<Signals>;
  /**
   * Postpones the job by `delayMs`, without using an attempt. Inside a step, it postpones only that
   * step. Always throws, to end the handler.
   */
  defer(delayMs: number): never;
  /** Reports a JSON value to `jobs.follow`. It need not be awaited, and a replay does not repeat it. */
  progress(value: JsonInput): Promise<void>;
}

/** What `defineJob` takes. */
interface JobDefinition<Input, Valid, Returned, Result, Signals> {
  readonly name: string;
  /** 1 by default. A worker claims the jobs whose version it has, and jobs that name no version. */
  readonly version?: number;
  /** Checks the input at `enqueue`, and again before each attempt. */
  readonly input?: Schema<Input, Valid>;
  /** Validates what `run` returns. The schema's output is the job's result. */
  readonly output?: Schema<Returned, Result>;
  /** Names the person whom a job is about, for `forget`. */
  subject?(input: Valid): string | undefined;
  /** The signals that it waits for, each with the schema of its payload. Any signal by default. */
  readonly signals?: Signals & SignalSchemas;
  /** The retry policy. A job's own settings take precedence. */
  readonly retry?: Partial<RetryPolicy>;
  /**
   * How long one claim may take; by default the worker's `timeoutMs`. A `timeoutMs` on the enqueued
   * job overrides both.
   */
  readonly timeoutMs?: number;
  /** Returns the result, which is stored as JSON. Throwing fails the attempt. */
  run(input: Valid, context: JobContext<NoInfer<Signals>>): Awaitable<Returned>;
}

/** A kind of job, with its handler. */
export interface Job<Input = unknown, Result = unknown, Signals = unknown>
  extends JobType<Input, Signals> {
  readonly output?: Schema<unknown, Result>;
  readonly timeoutMs?: number;
  subject?(input: never): string | undefined;
  run(input: never, context: JobContext): unknown;
}

const definition = z.strictObject({
  name: field.jobName,
  version: z.int().min(1).max(999_999).default(1),
  input: z.unknown().optional(),
  output: z.unknown().optional(),
  signals: z.record(field.id, z.custom<Schema>()).optional(),
  retry: retrySchema.optional(),
  timeoutMs: field.durationMs.optional(),
  subject: field.callback().optional(),
  run: field.callback(),
});

/** Declares a kind of job: its name, the shape of its input, and its handler. */
export function defineJob<
  Input = undefined,
  Valid = Input,
  Returned = unknown,
  Result = Returned,
  Signals = unknown,
>(job: JobDefinition<Input, Valid, Returned, Result, Signals>): Job<Input, Result, Signals>;
export function defineJob(job: Unchecked): Job {
  return checkJob(job);
}

type Unchecked = Omit<Job, "version"> & { readonly version?: number };

/** Checks a definition, and fills in its version. */
export function checkJob(job: Unchecked): Job {
  const { name, version, signals = {} } = validateNow(definition, job, "defineJob");
  for (const part of ["input", "output"] as const) {
    const schema = job[part];
    if (schema !== undefined) checkSchema(schema, `the ${part} of job ${quote(name)}`);
  }
  for (const [signal, schema] of Object.entries(signals))
    checkSchema(schema, `the signal ${quote(signal)} of job ${quote(name)}`);
  return Object.freeze({ ...job, version });
}
