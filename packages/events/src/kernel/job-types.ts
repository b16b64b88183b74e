// Applies a job's definition to an enqueue, for the engine and the client alike.

import { FoldworkError, hasCode, quote } from "./errors.ts";
import type { RetryPolicy } from "./leases.ts";
import type { Awaitable, Schema } from "./validate.ts";
import { andThen, validate } from "./validate.ts";

/** The part of a job's definition that is needed to enqueue it. `defineJob` returns one. */
export interface JobType<Input = unknown, Signals = unknown> {
  readonly name: string;
  readonly version: number;
  readonly input?: Schema<Input, unknown>;
  readonly retry?: Partial<RetryPolicy>;
  readonly signals?: Signals;
}

/** The signals that a job takes: for each name, the schema of its payload. */
export type SignalSchemas = Readonly<Record<string, Schema>>;

/** Any name, unless the job declares its signals. */
export type SignalName<Signals> = unknown extends Signals ? string : keyof Signals & string;

/** What a signal's schema takes or gives, or `Otherwise` if the job declares no signals. */
export type SignalPayload<
  Signals,
  Name,
  Side extends "input" | "output",
  Otherwise,
> = unknown extends Signals
  ? Otherwise
  : Signals[Name & keyof Signals] extends Schema<infer Input, infer Output>
    ? { input: Input; output: Output }[Side]
    : never;

/** Returns the schema of a signal. Throws if the job declares its signals, and not this one. */
export function schemaOfSignal(
  { name, signals: given }: JobType,
  signal: string,
): Schema | undefined {
  // `defineJob` has checked them.
  const signals = given as SignalSchemas | undefined;
  if (!signals || Object.hasOwn(signals, signal)) return signals?.[signal];
  const declared = Object.keys(signals).join(", ") || "none";
  throw new FoldworkError(
    "invalid_input",
    `job ${quote(name)} has no signal ${quote(signal)}; it declares: ${declared}`,
  );
}

/** The fields of an enqueued job that its definition validates or supplies defaults for. */
interface Entry {
  readonly input?: unknown;
  readonly retry?: Partial<RetryPolicy> | null;
}

/** The methods that enqueue by a job's name. */
interface ByName<Result, Results> {
  enqueue(job: string, input?: unknown, options?: Entry): Promise<Result>;
  enqueueMany(job: string, jobs: readonly Entry[], options?: object): Promise<Results>;
}

/**
 * Wraps the methods that enqueue by name, so that they also accept a definition. They validate the
 * input against its schema, and apply its retry policy.
 */
export function enqueueingDefinitions<Result, Results>(
  named: ByName<Result, Results>,
): {
  enqueue(job: string | JobType, input?: unknown, options?: Entry): Promise<Result>;
  enqueueMany(job: string | JobType, jobs: readonly unknown[], options?: object): Promise<Results>;
} {
  return {
    async enqueue(job, input, options) {
      if (!isJobType(job)) return named.enqueue(job, input, options);
      return andThen(checkInput(job, input), () =>
        named.enqueue(kindOfJob(job), input, withRetry(job, options)),
      );
    },
    async enqueueMany(job, given, options) {
      const jobs = given as readonly Entry[];
      if (!isJobType(job) || !Array.isArray(jobs))
        return named.enqueueMany(kindOfJob(job), jobs, options);
      for (const [index, one] of jobs.entries()) {
        const hint = one?.input === undefined ? " has no `input` field" : "";
        const checked = checkInput(job, one?.input, `entry ${index}${hint}: `);
        if (checked instanceof Promise) await checked;
      }
      return named.enqueueMany(
        kindOfJob(job),
        jobs.map((one) => withRetry(job, one)),
        options,
      );
    },
  };
}

export function isJobType(job: unknown): job is JobType {
  return typeof job === "object" && job !== null && "version" in job;
}

/**
 * Returns a definition's name and version, as in `checkout@2`. A string is returned unchanged, and
 * stands for any version if it names none.
 */
export function kindOfJob(job: string | JobType): string {
  return isJobType(job) ? `${job.name}@${job.version}` : job;
}

export function parseKind(kind: string): { name: string; version: number | undefined } {
  const [name = "", version] = kind.split("@");
  return { name, version: version === undefined ? undefined : Number(version) };
}

/**
 * Returns the lowest of these versions whose schema accepts the input, and the errors of the lower
 * versions that rejected it.
 */
export async function lowestAccepting<Job extends JobType>(
  versions: readonly Job[],
  input: unknown,
): Promise<{ job?: Job; refusals: FoldworkError[] }> {
  const refusals: FoldworkError[] = [];
  const faults: unknown[] = [];
  for (const job of versions.toSorted((a, b) => a.version - b.version)) {
    try {
      await checkInput(job, structuredClone(input), `version ${job.version}: `);
      return { job, refusals };
    } catch (error) {
      if (hasCode(error, "invalid_input", "limit_exceeded")) refusals.push(error);
      else faults.push(error);
    }
  }
  // A schema that throws has not rejected the input, and may accept it on a retry.
  if (faults.length > 0) throw faults[0];
  return { refusals };
}

/**
 * Validates a job's input. The input is stored as it was given, and parsed again for each attempt.
 */
export function checkInput(
  { name, input: schema }: JobType,
  input: unknown,
  prefix = "",
): Awaitable<unknown> {
  return schema ? validate(schema, input, `${prefix}the input of job ${quote(name)}`) : input;
}

export function withRetry<Options extends Entry | undefined>(
  { retry }: JobType,
  options: Options,
): Options {
  return retry && options !== null
    ? { ...options, retry: { ...retry, ...options?.retry } }
    : options;
}
