import type { Json, JsonInput, LoggedEvent, RunStatus, StepStatus } from "@foldwork/events";
import type {
  Attempt,
  ClaimedRun,
  Page,
  PageOptions,
  Run,
  StepDefinition,
  StepState,
} from "@foldwork/projections";
import type { CommandOptions } from "../../kernel/command-context.ts";
import type {
  ClaimOptions,
  ReleaseOptions,
  RenewOptions,
  TokenOptions,
} from "../../kernel/lease.ts";
import type { CountOptions, ListOptions, OrderOptions } from "../../kernel/query.ts";
import type { Repair } from "../../kernel/uncertain.ts";
import type * as commands from "./commands.ts";
import type { NewRun, Observation, RunEdit, StepRequest } from "./inputs.ts";
import type { RunFilter } from "./queue.ts";

/** A step's definition and current state. */
export interface Step extends StepState, StepDefinition {}

/** An attempt that has not settled, and does not need repair. */
export interface Unsettled {
  readonly attempt: Attempt;
  readonly request: StepRequest;
  /** The attempt has no receipt and is safe to repeat, so its request may be dispatched again. */
  readonly mayDispatch: boolean;
}

type OneOrMany<T> = T | readonly T[];
type StepFilter = { readonly status?: OneOrMany<StepStatus> } & PageOptions;

/** The queries on runs. */
export interface RunQueries {
  /** The run, or `undefined`. */
  get(id: string): Promise<Run | undefined>;
  /** Runs, oldest first. */
  list(
    filter?: { readonly status?: OneOrMany<RunStatus> } & ListOptions & OrderOptions,
  ): Promise<Page<Run>>;
  /** How many runs have each status. */
  summary(options?: CountOptions): Promise<Record<RunStatus, number>>;
  /** One of a run's steps, or `undefined`. */
  step(id: string, step: string): Promise<Step | undefined>;
  /** A run's steps, in the order they were added. */
  steps(id: string, filter?: StepFilter): Promise<Page<Step>>;
  /** The members of a fan-out, in the order of its array. */
  members(id: string, step: string, filter?: StepFilter): Promise<Page<StepState>>;
  /** The output of a step that has succeeded. A fan-out's is an array. */
  output(id: string, step: string): Promise<Json>;
  /** The attempt, or `undefined`. */
  attempt(dispatchId: string): Promise<Attempt | undefined>;
  /** A run's attempts by step, member and number. Filter by step, or by need of repair. */
  attempts(
    id: string,
    filter?: { readonly step?: string; readonly needRepair?: boolean } & PageOptions,
  ): Promise<Page<Attempt>>;
  /** The attempts whose outcome an executor has yet to report, for example after a crash. */
  unsettled(id: string, page?: PageOptions): Promise<Page<Unsettled>>;
  /** A run's events, oldest first. */
  history(id: string, page?: PageOptions): Promise<Page<LoggedEvent>>;
}

type WithReason = { readonly reason?: string } & CommandOptions;

/**
 * The options that a coordinator passes with an observation. An executor that pushes an observation
 * needs none of them.
 */
export interface ObserveOptions extends Partial<TokenOptions> {
  /** The observation is discarded unless the graph is still at this revision. */
  readonly graphRevision?: number;
  /** A receipt to commit together with the observation. */
  readonly receipt?: JsonInput;
}

/** The commands and queries on runs: graphs of steps that an external executor performs. */
export interface Runs extends RunQueries {
  /** Creates a run. A `workers.runs` worker then drives it. */
  start(run: NewRun & CommandOptions, options?: CommandOptions): Promise<Run>;
  /** Adds steps, and removes or rewires those that have not finished. */
  edit(id: string, edit: RunEdit & CommandOptions, options?: CommandOptions): Promise<Run>;
  /** Dispatches nothing new until `resume`. Attempts in flight continue. */
  pause(id: string, options?: WithReason): Promise<Run>;
  /** Resumes a paused run. */
  resume(id: string, options?: CommandOptions): Promise<Run>;
  /** Asks every attempt to cancel. The run is `cancelled` once they have all settled. */
  cancel(id: string, options?: WithReason): Promise<Run>;
  /** Settles an attempt whose outcome is unknown, with the outcome that an operator reports. */
  repair(
    dispatchId: string,
    repair: Repair & CommandOptions,
    options?: CommandOptions,
  ): Promise<Attempt>;
  /** Records that the executor accepted the work. Repeating the same receipt changes nothing. */
  recordReceipt(
    dispatchId: string,
    receipt: JsonInput,
    options?: Partial<TokenOptions> & CommandOptions,
  ): Promise<Attempt>;
  /** Records the executor's report on an attempt. */
  observe(
    dispatchId: string,
    observation: Observation,
    options?: ObserveOptions & CommandOptions,
  ): Promise<commands.Observed>;
  /** Claims a run, for a coordinator of your own. */
  claim(id: string, options: ClaimOptions & CommandOptions): Promise<ClaimedRun>;
  /** Claims the run that has been ready the longest, or returns `undefined`. */
  claimNext(options: ClaimOptions & RunFilter & CommandOptions): Promise<ClaimedRun | undefined>;
  /** Makes a lease last at least `leaseMs` from now. */
  renew(id: string, options: RenewOptions & CommandOptions): Promise<Run>;
  /** Releases the lease on a run. */
  release(id: string, options: ReleaseOptions & CommandOptions): Promise<Run>;
  /** Commits an attempt for each step that can start. Dispatch each request once, afterwards. */
  prepare(
    id: string,
    options: TokenOptions & { readonly limit?: number } & CommandOptions,
  ): Promise<readonly StepRequest[]>;
}
