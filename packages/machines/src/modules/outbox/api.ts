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

/** Selects tasks by target and source. */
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
  /** The last error of the oldest dead letter. */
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
  /** How many of these tasks are neither completed nor discarded. Unknown keys are not counted. */
  unfinished(keys: readonly string[]): Promise<number>;
  /** The undelivered tasks, grouped by target. */
  backlog(options?: GroupOptions): Promise<Page<Backlog>>;
  /** The dead letters, grouped by source and target. */
  deadLetters(options?: GroupOptions): Promise<Page<DeadLetters>>;
}

/** What `outbox.enqueue` takes. */
export interface NewTask {
  /** Enqueuing a known key changes nothing. A UUIDv7 by default. */
  readonly key?: string;
  readonly target: TaskTarget;
  /** Where the task came from; "default" by default. */
  readonly source?: string;
  /** "upsert" by default, or "delete", or a word of your own. */
  readonly operation?: string;
  readonly payload?: JsonInput;
  /** Tasks with the same ordering key and target run one at a time, in order. */
  readonly orderingKey?: string | null;
  readonly retry?: Partial<RetryPolicy>;
}

/** Which tasks a claim or a worker takes. */
export interface TaskFilter extends ReachOptions, Omit<TaskSelection, "source"> {}

/** Effects that commit with the change that calls for them, and are delivered afterwards. */
export interface Outbox extends OutboxQueries {
  /** Adds a task, or returns the one that has its key. */
  enqueue(task: NewTask & CommandOptions, options?: CommandOptions): Promise<Task>;
  /** Like `enqueue`, but also returns whether the task was created. */
  enqueueIfAbsent(
    task: NewTask & CommandOptions,
    options?: CommandOptions,
  ): Promise<{ readonly task: Task; readonly created: boolean }>;
  /** Claims the oldest tasks that may be delivered now, each under its own lease. */
  claim(options: BatchOptions & TaskFilter & CommandOptions): Promise<readonly ClaimedTask[]>;
  /** Makes a lease last at least `leaseMs` from now. */
  renew(key: string, options: RenewOptions & CommandOptions): Promise<Task>;
  /** Releases a claimed task without using up an attempt. */
  release(key: string, options: ReleaseOptions & CommandOptions): Promise<Task>;
  /** Records that a task was delivered. */
  complete(key: string, options: TokenOptions & CommandOptions): Promise<Task>;
  /** Schedules a retry, or makes the task a dead letter when no attempt is left. */
  fail(key: string, options: FailOptions & CommandOptions): Promise<Task>;
  /** Resets the attempts of dead letters, all by default. Each keeps its place in the order. */
  requeue(
    filter?: { readonly key?: string } & TaskSelection & ReachOptions & CommandOptions,
  ): Promise<Affected>;
  /** Discards a dead letter, which unblocks the tasks behind it. */
  discard(key: string, options?: { readonly reason?: string } & CommandOptions): Promise<Task>;
  /** Removes completed and discarded tasks. Their keys may then be used again. */
  prune(options?: PruneOptions & ReachOptions & CommandOptions): Promise<Affected>;
}
