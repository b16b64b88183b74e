// Ready items are those recorded as ready, in a priority index, merged with those that time has
// made ready since, which are the due part of a wake-time index.
import { field } from "@foldwork/events";
import {
  collect,
  comparePositions,
  entryPosition,
  type Hit,
  type Item,
  isReady,
  items,
  merge,
  type Reach,
  type ReachOptions,
  type RowFault,
  type Rows,
  reachOf,
  readyFrom,
  readyOrder,
  wakeAt,
} from "@foldwork/projections";
import { z } from "zod";
import { found } from "../checks.ts";
import { dueRows, noteChange } from "../due.ts";
import { targetsOf } from "../edges/order.ts";

/** Narrows what `ready` lists and `claimNext` takes. */
export interface ReadyFilter extends ReachOptions {
  /** Only items that have all of these. */
  readonly labels?: readonly string[];
  /** Only descendants of this item, at any depth. */
  readonly under?: string;
}

export const readyFilter = z.strictObject({
  ...field.reach,
  labels: field.labels.optional(),
  under: field.id.optional(),
});

interface Reading {
  readonly after?: string;
  readonly expected?: number;
  readonly faults?: RowFault[];
  /** Everything due has just been recorded, so the wake-time index need not be read. */
  readonly complete?: boolean;
}

export async function* readyItems(
  rows: Rows,
  filter: ReadyFilter,
  reading: Reading = {},
): AsyncGenerator<Hit<Item>, void> {
  const { labels = [], under } = filter;
  const reach = reachOf(rows, filter);
  if (under !== undefined && reach === "namespace")
    found(await rows.get(items, under), "item", under);
  const byLabel = reach === "namespace" && labels.length > 0;
  const selection = byLabel
    ? { index: "readyLabel", equals: labels.slice(0, 1) }
    : { index: "ready" };
  const recorded = rows.scan(items, { ...selection, ...reading, reach });
  const hits = reading.complete
    ? recorded
    : merge([recorded, (await unrecorded(rows, reach, reading)).values()]);

  const outside = new Set<string>();
  for await (const hit of hits) {
    if (!hasLabels(hit.row, labels)) continue;
    if (!isReady(hit.row, rows.now)) {
      // Recorded as ready, but the clock has stepped back; or its lease ran out while it is snoozed.
      noteChange(rows, readyFrom(hit.row));
    } else if (under === undefined || (await isUnder(rows.within(hit), hit.row, under, outside))) {
      yield hit;
    }
  }
}

/** The kept count, plus those that time has made ready since, less those that it holds again. */
export async function countReady(rows: Rows, filter: ReachOptions): Promise<number> {
  const reach = reachOf(rows, filter);
  const due = (await unrecorded(rows, reach, {})).filter(({ row }) => isReady(row, rows.now));
  const early = await rows.count(items, { index: "readyFrom", gt: rows.now, reach });
  return (await rows.count(items, { index: "ready", reach })) + due.length - early;
}

export function hasLabels(item: Item, labels: readonly string[]): boolean {
  return labels.every((label) => item.labels.includes(label));
}

async function unrecorded(
  rows: Rows,
  reach: Reach,
  { after, faults }: Reading,
): Promise<Hit<Item>[]> {
  if (rows.source.changesAt) {
    const coming = rows.scan(items, {
      index: "wake",
      gt: rows.now,
      reach,
      expected: 1,
      faults: [],
    });
    const [next] = await collect(coming, 1);
    noteChange(rows, next && wakeAt(next.row));
  }
  return (await collect(dueRows(rows, items, reach, faults)))
    .map((hit) => ({ ...hit, position: entryPosition(readyOrder(hit.row), hit.key, hit, reach) }))
    .filter(({ position }) => after === undefined || comparePositions(position, after) > 0)
    .sort((a, b) => comparePositions(a.position, b.position));
}

/** Walks up from the item. `outside` remembers the items already known not to lead to the ancestor. */
async function isUnder(
  rows: Rows,
  item: Item,
  ancestor: string,
  outside: Set<string>,
): Promise<boolean> {
  const scoped = (id: string): string => `${item.realm}\0${item.namespace}\0${id}`;
  const seen = new Set([item.id]);
  for (const id of seen) {
    for await (const parent of targetsOf(rows, id, "parent")) {
      if (parent === ancestor) return true;
      if (!outside.has(scoped(parent))) seen.add(parent);
    }
  }
  for (const id of seen) outside.add(scoped(id));
  return false;
}
