// Helpers for changes that become due with time alone, such as a lease's expiry. A module keeps the
// affected rows in its `wake` index, and the next claim or worker records the changes.

import type { Frozen } from "@foldwork/events";
import { limits } from "@foldwork/events";
import {
  collect,
  type Hit,
  type Key,
  type Projection,
  type Reach,
  type RowFault,
  type Rows,
  type Scan,
} from "@foldwork/projections";
import type { CommandContext } from "./command-context.ts";
import { isolated } from "./faults.ts";

/**
 * The maximum number of due rows recorded at a time, which bounds how long a claim holds the lock.
 */
export const maxDue = 1000;

export function dueRows<Row, Indexes, K extends Key>(
  rows: Rows,
  projection: Projection<Row, Indexes, K>,
  reach: Reach,
  faults?: RowFault[],
  alongside?: Scan["alongside"],
): AsyncGenerator<Hit<Frozen<Row>, K>, void> {
  return rows.scan(projection, { index: "wake", lte: rows.now, reach, faults, alongside });
}

/**
 * Calls `record` for each due row, up to a maximum count and a page's bytes. Returns false if it
 * stopped at a limit. `record` must reload its row, since an earlier call may have changed it.
 */
export async function recordDue<Row, Indexes, K extends Key>(
  ctx: CommandContext,
  projection: Projection<Row, Indexes, K>,
  reach: Reach,
  record: (ctx: CommandContext, key: K) => Promise<unknown>,
  { most = maxDue, alongside }: { most?: number } & Pick<Scan, "alongside"> = {},
): Promise<boolean> {
  let [left, bytes] = [most, 0];
  for await (const hit of dueRows(ctx.rows, projection, reach, ctx.faults, alongside)) {
    if (left === 0 || bytes >= limits.pageBytes) return false;
    const { head } = ctx.rows.source;
    await isolated(ctx, hit, (scoped) => record(scoped, hit.key));
    // Skipped rows stay due, so counting them toward the limits would starve the rows behind them.
    if (ctx.rows.source.head > head) [left, bytes] = [left - 1, bytes + hit.bytes];
  }
  return true;
}

/**
 * Calls `take` on each hit in order, up to `limit` results and a page's bytes. Skips a row that has
 * a fault, and stops at the first row that `admits` rejects.
 */
export async function takeSome<Row, K, Work>(
  ctx: CommandContext,
  hits: AsyncIterable<Hit<Row, K>>,
  limit: number,
  take: (scoped: CommandContext, row: Row) => Promise<Work | undefined>,
  admits?: (row: Row) => boolean,
): Promise<Work[]> {
  const taken: Work[] = [];
  let bytes = 0;
  for await (const hit of hits) {
    if (admits && !admits(hit.row)) break;
    const work = await isolated(ctx, hit, (scoped) => take(scoped, hit.row));
    if (work === undefined) continue;
    bytes += hit.bytes;
    if (taken.push(work) === limit || bytes >= limits.pageBytes) break;
  }
  return taken;
}

/**
 * Whether the first of `hits`, which must be in time order, is due. If it is not due yet, reports
 * its time through `noteChange`.
 */
export async function isFirstDue<Row>(
  rows: Rows,
  hits: AsyncIterable<{ row: Row }>,
  timeOf: (row: Row) => string | null | undefined,
): Promise<boolean> {
  const hit = await first(hits);
  const time = hit && timeOf(hit.row);
  noteChange(rows, time);
  return typeof time === "string" && time <= rows.now;
}

export function hasDue<Row, Indexes, K extends Key>(
  rows: Rows,
  projection: Projection<Row, Indexes, K>,
  wakeAt: (row: Frozen<Row>) => string | null | undefined,
  { reach, faults }: { reach: Reach; faults?: RowFault[] },
): Promise<boolean> {
  const hits = rows.scan(projection, { index: "wake", expected: 1, reach, faults });
  return isFirstDue(rows, hits, wakeAt);
}

/** Tells a live query or a worker that its result may change at `time`, even without a write. */
export function noteChange(rows: Rows, time: string | null | undefined): void {
  if (time && time > rows.now) rows.source.changesAt?.(time);
}

export async function first<T>(hits: AsyncIterable<T>): Promise<T | undefined> {
  return (await collect(hits, 1))[0];
}
