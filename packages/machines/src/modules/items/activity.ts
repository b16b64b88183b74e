// Computes throughput and waiting times. It reads only indexes that lists and claims already need,
// so writes cost nothing extra.

import { timeAfter } from "@foldwork/events";
import {
  type Item,
  items,
  laneOf,
  maybeText,
  type Rows,
  type Scan,
  text,
  titled,
  wakeAt,
  whole,
} from "@foldwork/projections";
import { z } from "zod";

/** The recent throughput and waiting times of a namespace. */
export interface Activity {
  /**
   * Thirty intervals of equal length, oldest first. A finished item counts in the interval of its
   * last change.
   */
  readonly intervals: readonly {
    readonly from: string;
    readonly completed: number;
    readonly failed: number;
    /**
     * The median time from creation, or `notBefore` if later, to the first claim. The sample is up
     * to 9 completed items, leaving out any that were retried or used steps.
     */
    readonly waitedMs: number | null;
  }[];
  /**
   * The jobs that have had ready work for five minutes, with no claim in that time. A `job` of
   * `null` stands for the items that are not jobs.
   */
  readonly untaken: readonly { readonly job: string | null; readonly since: string }[];
}

export const activitySchema: z.ZodType<Activity> = titled("Activity", {
  intervals: z.array(
    z.object({ from: text, completed: whole, failed: whole, waitedMs: whole.nullable() }),
  ),
  untaken: z.array(z.object({ job: maybeText, since: text })),
});

const intervalCount = 30;
const sampleSize = 9;
const untakenAfterMs = 5 * 60_000;
const maxKinds = 100;

export async function activityOf(rows: Rows, windowMs: number): Promise<Activity> {
  const length = Math.ceil(windowMs / intervalCount);
  const latest = Math.floor(Date.parse(rows.now) / length) * length;
  const intervals: Activity["intervals"][number][] = [];
  for (let back = intervalCount - 1; back >= 0; back--) {
    const from = new Date(latest - back * length).toISOString();
    const range = { index: "status", gte: from, lt: timeAfter(from, length) };
    const done = { ...range, equals: ["completed"] };
    const completed = await rows.count(items, done);
    const failed = await rows.count(items, { ...range, equals: ["failed"] });
    const sample = completed === 0 ? [] : await some(rows, done, sampleSize);
    const waits = sample.flatMap(waitOf).sort((a, b) => a - b);
    intervals.push({ from, completed, failed, waitedMs: waits[waits.length >> 1] ?? null });
  }
  return { intervals, untaken: await untaken(rows) };
}

/**
 * Returns how long the item waited for its claim. A row stores only the last claim, so the result
 * is empty for an item that was retried or may have parked.
 */
function waitOf({ claimedAt, createdAt, notBefore, attempts, journal }: Item): number[] {
  if (claimedAt === null || attempts > 1 || journal) return [];
  const due = Math.max(Date.parse(createdAt), Date.parse(notBefore ?? createdAt));
  return [Math.max(0, Date.parse(claimedAt) - due)];
}

async function untaken(rows: Rows): Promise<Activity["untaken"]> {
  const before = timeAfter(rows.now, -untakenAfterMs);
  const oldest = new Map<string | null, string>();
  for await (const item of nextInLine(rows)) {
    const [job, since] = [item.job ?? null, item.readySince ?? wakeAt(item) ?? rows.now];
    if (since <= (oldest.get(job) ?? before)) oldest.set(job, since);
  }
  const found: Activity["untaken"][number][] = [];
  for (const [job, since] of oldest)
    if (!(await wasTaken(rows, job, before))) found.push({ job, since });
  return found;
}

/**
 * Yields the first ready item of the plain lane and of each job, and a sample of the items that
 * time alone has made ready and that no claim has recorded yet.
 */
async function* nextInLine(rows: Rows): AsyncGenerator<Item, void> {
  yield* await some(rows, { index: "ready" }, 1);
  yield* await some(rows, { index: "wake", lte: rows.now }, sampleSize);
  let gt: string | null | undefined;
  for (let kinds = 0; kinds < maxKinds; kinds++) {
    const [item] = await some(rows, { index: "lane", gt }, 1);
    if (!item) return;
    yield item;
    gt = laneOf(item).job;
  }
}

async function wasTaken(rows: Rows, job: string | null, since: string): Promise<boolean> {
  for (const status of ["in_progress", "completed", "failed", "in_review"]) {
    const range =
      job === null
        ? { index: "status", equals: [status] }
        : { index: "job", equals: [job, status] };
    const recent = await some(rows, { ...range, gte: since, descending: true }, maxKinds);
    if (recent.some((item) => (item.job ?? null) === job && item.claimedAt !== null)) return true;
  }
  return false;
}

async function some(rows: Rows, scan: Scan, count: number): Promise<Item[]> {
  const found: Item[] = [];
  for await (const { row } of rows.scan(items, { ...scan, expected: count }))
    if (found.push(row) === count) break;
  return found;
}
