import type { Limit, Page, PageOptions } from "@foldwork/projections";
import type { CommandOptions } from "../../kernel/command-context.ts";

/** What a limit applies to: a job, a group, or a job within a group. */
export interface LimitTarget {
  readonly job?: string;
  /** A group's name. A name that ends in `*` applies to each group that starts with that prefix. */
  readonly group?: string;
}

/** What `limits.set` takes. An omitted setting is unchanged, and `null` clears a setting. */
export interface LimitPatch extends LimitTarget {
  readonly concurrency?: number | null;
  readonly rate?: { readonly count: number; readonly perMs: number } | null;
  readonly paused?: boolean | null;
}

/** The queries on limits. */
export interface LimitQueries {
  /** The namespace's limits, by job and then group. */
  list(page?: PageOptions): Promise<Page<Limit>>;
}

/** The limits that every claim of an item obeys. */
export interface Limits extends LimitQueries {
  /** Creates or changes a limit. A limit that is left with no settings is removed. */
  set(limit: LimitPatch & CommandOptions, options?: CommandOptions): Promise<Limit>;
  /** Removes a limit, and returns it. */
  remove(target: LimitTarget & CommandOptions, options?: CommandOptions): Promise<Limit>;
}
