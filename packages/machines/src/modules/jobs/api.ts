// The documented interface of jobs.

import type { JobType, JsonInput, Lease, SignalName, SignalPayload } from "@foldwork/events";
import type {
  ClaimedItem,
  Item,
  JobStep,
  Page,
  PageOptions,
  ReachOptions,
} from "@foldwork/projections";
import type { CommandOptions } from "../../kernel/command-context.ts";
import type { BatchOptions } from "../../kernel/lease.ts";
import type { Repair } from "../../kernel/uncertain.ts";
import type { WaitOptions } from "../items/api.ts";
import type { ClaimFilter } from "../items/ready.ts";
import type { JobOptions } from "./inputs.ts";
import type { JobSummary } from "./summary.ts";

/** One job of a batch. */
type JobEntry<Input> = JobOptions &
  (undefined extends Input ? { readonly input?: Input } : { readonly input: Input });

/** The queries on jobs. The queries on items apply to jobs too. */
export interface JobQueries {
  /** A job's journal, in the order of each step's latest record. */
  steps(id: string, page?: PageOptions): Promise<Page<JobStep>>;
  /** The backlog, the limits and the number of workers of each job name. */
  summary(options?: ReachOptions): Promise<Page<JobSummary>>;
}

/** The commands that identify a job by name or id, as the underlying operations do. */
export interface NamedJobs extends JobQueries {
  /** Sends a signal to a live job. The signal is kept until a `step.waitFor` consumes it. */
  signal(
    id: string,
    name: string,
    payload?: JsonInput,
    options?: { readonly job?: string } & CommandOptions,
  ): Promise<Item>;
  /** Records the outcome of a step or of its undo. For an undo, `cancelled` abandons it. */
  repair(
    id: string,
    step: string,
    repair: Repair & CommandOptions,
    options?: CommandOptions,
  ): Promise<Item>;
  /**
   * Runs a finished job again from a step, or from its beginning, once those steps are undone.
   * A mutating step with no undo runs again only if `from` or `repeat` names it.
   */
  restart(
    id: string,
    options?: { readonly from?: string; readonly repeat?: readonly string[] } & CommandOptions,
  ): Promise<Item>;
  /**
   * Creates a job by name, without its definition. The input is not validated until a worker claims
   * the job. If the name has no version, that worker also chooses the version.
   */
  enqueue(job: string, input?: JsonInput, options?: JobOptions & CommandOptions): Promise<Item>;
  /** Creates several jobs by name, in order and in one transaction. */
  enqueueMany(
    job: string,
    jobs: readonly JobEntry<JsonInput | undefined>[],
    options?: CommandOptions,
  ): Promise<readonly Item[]>;
  /** Claims the next jobs with these names, one by default, for a worker of your own. */
  claim(
    options: BatchOptions &
      ClaimFilter & { jobs: readonly string[] } & WaitOptions &
      Pick<Lease, "graceMs"> &
      CommandOptions,
  ): Promise<readonly ClaimedItem[]>;
}

/** A signal's payload and options. The payload may be left out if it may be `null`. */
type SignalRest<Payload> = null extends Payload
  ? [payload?: Payload, options?: CommandOptions]
  : [payload: Payload, options?: CommandOptions];

interface TypedJobs {
  /** Sends a signal that the job declares, after checking its payload. */
  signal<Signals, Name extends SignalName<Signals>>(
    job: JobType<unknown, Signals>,
    id: string,
    name: Name,
    ...rest: SignalRest<SignalPayload<Signals, Name, "input", JsonInput>>
  ): Promise<Item>;
  /** Creates a job, which is an item. */
  enqueue<Input>(
    job: JobType<Input>,
    input: NoInfer<Input>,
    options?: JobOptions & CommandOptions,
  ): Promise<Item>;
  /** Creates a job that takes no input. */
  enqueue(job: JobType<undefined>): Promise<Item>;
  /** Creates several jobs, in order and in one transaction. */
  enqueueMany<Input>(
    job: JobType<Input>,
    jobs: readonly JobEntry<NoInfer<Input>>[],
    options?: CommandOptions,
  ): Promise<readonly Item[]>;
}

/** The commands on jobs. */
export type Jobs = TypedJobs & NamedJobs;
