import type { JsonInput, RetryPolicy, TaskStatus, TaskTarget } from "@foldwork/events";
import type { ClaimedTask, Page, ReachOptions, Task } from "@foldwork/projections";
import type { CommandOptions } from "../../kernel/command-context.ts";
import type {
  BatchOptions,
  FailOptions,
  ReleaseOptions,
  RenewOptions,
  TokenOptions,
} from "../../kernel/lease.ts";
import type { Affected, PruneOptions } from "../../kernel/prune.ts";
import type { CountOptions, ListOptions } from "../../kernel/query.ts";

/** Chooses tasks by where they go and where they came from. */
export interface TaskSelection {
  readonly backend?: string;
  readonly instance?: string;
  readonly source?: string;
}

/** The tasks of one target that are still to be delivered. Dead letters are not among them. */
export interface Backlog {
  readonly target: TaskTarget;
  readonly count: number;
  readonly oldestAt: string;
  readonly oldestAgeMs: number;
}

/** The dead letters of one source and target. */
export interface DeadLetters extends Backlog {
  readonly source: string;
  /** That of the oldest. */
  readonly lastError: string | null;
}

export type GroupOptions = Omit<ListOptions, "skipFaults">;

/** The queries on the outbox. */
export interface OutboxQueries {
  /** The task, or `undefined`. */
  get(key: string): Promise<Task | undefined>;
  /** Unsettled tasks, oldest first, then settled ones in the order they settled. */
  list(
    filter?: { readonly status?: TaskStatus | readonly TaskStatus[] } & TaskSelection & ListOptions,
  ): Promise<Page<Task>>;
  /** How many tasks have each status. */
  summary(options?: CountOptions): Promise<Record<TaskStatus, number>>;
  /** How many of these tasks are neither completed nor discarded. An unknown key counts for none. */
  unfinished(keys: readonly string[]): Promise<number>;
  /** What waits for each target. */
  backlog(options?: GroupOptions): Promise<Page<Backlog>>;
  /** The dead letters, grouped by source and target. */
  deadLetters(options?: GroupOptions): Promise<Page<DeadLetters>>;
}

/** What `outbox.enqueue` takes. */
export interface NewTask {
  /** Enqueuing a known key changes nothing. A UUIDv7 by default. */
  readonly key?: string;
  readonly target: TaskTarget;
  /** Where it came from; "default" by default. */
  readonly source?: string;
  /** "upsert" by default, or "delete", or a word of your own. */
  readonly operation?: string;
  readonly payload?: JsonInput;
  /** Tasks that share it and their target run one at a time, in order. */
  readonly orderingKey?: string | null;
  readonly retry?: Partial<RetryPolicy>;
}

/** Which tasks a claim or a worker takes. */
export interface TaskFilter extends ReachOptions, Omit<TaskSelection, "source"> {}

/** Effects that commit with the change that calls for them, and are delivered afterwards. */
export interface Outbox extends OutboxQueries {
  /** Adds a task, or returns the one that has its key. */
  enqueue(task: NewTask & CommandOptions, options?: CommandOptions): Promise<Task>;
  /** The same, and says whether the task is new. */
  enqueueIfAbsent(
    task: NewTask & CommandOptions,
    options?: CommandOptions,
  ): Promise<{ readonly task: Task; readonly created: boolean }>;
  /** Takes the oldest tasks that may be delivered now, each under a lease of its own. */
  claim(options: BatchOptions & TaskFilter & CommandOptions): Promise<readonly ClaimedTask[]>;
  /** Makes a lease last at least `leaseMs` from now. */
  renew(key: string, options: RenewOptions & CommandOptions): Promise<Task>;
  /** Gives a task back. It does not use up an attempt. */
  release(key: string, options: ReleaseOptions & CommandOptions): Promise<Task>;
  /** Records that a task was delivered. */
  complete(key: string, options: TokenOptions & CommandOptions): Promise<Task>;
  /** Schedules a retry, or makes the task a dead letter when no attempt is left. */
  fail(key: string, options: FailOptions & CommandOptions): Promise<Task>;
  /** Gives dead letters, all by default, their attempts again. Each keeps its place in order. */
  requeue(
    filter?: { readonly key?: string } & TaskSelection & ReachOptions & CommandOptions,
  ): Promise<Affected>;
  /** Gives up a dead letter, and lets the tasks behind it go. */
  discard(key: string, options?: { readonly reason?: string } & CommandOptions): Promise<Task>;
  /** Removes completed and discarded tasks. Their keys may then be used again. */
  prune(options?: PruneOptions & ReachOptions & CommandOptions): Promise<Affected>;
}
