// The backlog of each job name, from stored counts.

import { field, parseKind, type Scope } from "@foldwork/events";
import type { Presence } from "@foldwork/projections";
import {
  claimLimits,
  collect,
  heldUntil,
  type Item,
  isReadyAndUnleased,
  items,
  type Limit,
  lanes,
  limitSchema,
  maybeText,
  type Reach,
  type Rows,
  reachOf,
  scopeShape,
  text,
  titled,
  whole,
  worksIn,
} from "@foldwork/projections";
import { z } from "zod";
import { query } from "../../kernel/operation.ts";
import { pageOf } from "../../kernel/query.ts";
import { jobNameOf } from "../limits/restraints.ts";

/** The jobs of one name in one namespace. */
export interface JobSummary extends Scope {
  readonly job: string;
  /** How many wait for a worker, a dependency or a delay. */
  readonly waiting: number;
  readonly running: number;
  /** How many wait for one of their steps. */
  readonly parked: number;
  readonly blocked: number;
  readonly failed: number;
  /** Since when the longest wait for a worker has lasted, or `null` if no job is ready. */
  readonly waitingSince: string | null;
  /** The limits on this job name, with or without a group. */
  readonly limits: readonly Limit[];
  /** How many live workers run it. Absent in a transaction and in the past. */
  readonly workers?: number;
}

const summarySchema: z.ZodType<JobSummary> = titled("JobSummary", {
  ...scopeShape,
  job: text,
  waiting: whole,
  running: whole,
  parked: whole,
  blocked: whole,
  failed: whole,
  waitingSince: maybeText,
  limits: z.array(limitSchema),
  workers: whole.optional(),
});

/** Yields each job name that has any job, with a reader of its namespace. */
export async function* jobNames(rows: Rows, reach: Reach): AsyncGenerator<[Rows, string], void> {
  const scopes =
    reach === "namespace" ? [rows.scope] : rows.scopesIn(items, { index: "job", reach });
  for await (const scope of scopes) {
    const own = rows.within(scope);
    for await (const { key } of own.groups(items, { index: "job" })) yield [own, String(key)];
  }
}

/**
 * Returns ready jobs of a name, the longest waiting first. It looks at those that have been
 * unchanged for longest, and at the first of each of some lanes.
 */
export async function longestWaiting(rows: Rows, job: string): Promise<Item[]> {
  const open = rows.scan(items, { index: "job", equals: [job, "open"], expected: 20, faults: [] });
  const found: Item[] = (await collect(open, 20)).map(({ row }) => row);
  // A lane's name is the job's, perhaps followed by `!` or `@`.
  for (const range of [
    { gte: job, lte: `${job}!` },
    { gte: `${job}@`, lt: `${job}A` },
  ]) {
    for (const { row } of await collect(
      rows.scan(lanes, { index: "oldest", ...range, expected: 20 }),
      20,
    ))
      for (const head of row.heads) {
        const item = jobNameOf(head.job ?? "") === job && (await rows.get(items, head.id));
        if (item) found.push(item);
      }
  }
  return found
    .filter((item) => isReadyAndUnleased(item, rows.now))
    .sort((a, b) => Date.parse(waitingSince(a)) - Date.parse(waitingSince(b)));
}

/** A ready job has no `readySince` if its delay has passed, and no worker has been there to record that. */
export function waitingSince(job: Item): string {
  return job.readySince ?? (heldUntil(job) || job.updatedAt);
}

export const summary = query({
  name: "jobs.summary",
  summary: "Count each job name's waiting, running, parked and failed jobs",
  input: z.strictObject(field.reach),
  output: pageOf(summarySchema),
  async run(all, input) {
    const workers = await all.source.workers?.();
    const summaries: JobSummary[] = [];
    for await (const [rows, job] of jobNames(all, reachOf(all, input))) {
      const counts = await collect(rows.groups(items, { index: "job", equals: [job] }));
      const countOf = (status: Item["status"]): number =>
        counts.find(({ key }) => key === status)?.count ?? 0;
      const parked = await rows.count(items, { index: "parked", equals: [job] });
      const [oldest] = await longestWaiting(rows, job);
      const limits = await collect(rows.scan(claimLimits, { equals: [job] }), 100);
      const runsIt = ({ takes }: Presence): boolean =>
        takes.jobs?.some((kind) => parseKind(kind).name === job) ?? false;
      summaries.push({
        ...rows.scope,
        job,
        waiting: countOf("open") - parked,
        running: countOf("in_progress"),
        parked,
        blocked: countOf("blocked"),
        failed: countOf("failed"),
        waitingSince: oldest ? waitingSince(oldest) : null,
        limits: limits.map(({ row }) => row),
        ...(workers && {
          workers: workers.filter((one) => one.alive && worksIn(one, rows.scope) && runsIt(one))
            .length,
        }),
      });
    }
    return { rows: summaries };
  },
});
