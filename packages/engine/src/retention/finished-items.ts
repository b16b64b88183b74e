// Finds the finished items that compaction removes. Items that were ever linked, by an edge or as a
// job and its step's child, form a graph, which stays whole until all of it has finished. A small
// graph is one unit. A large one is left to large-graph.ts.

import * as events from "@foldwork/events";
import { bindingStream, importStream, itemStream, type Scope } from "@foldwork/events";
import * as tables from "@foldwork/projections";
import { collect, isLive, rowId } from "@foldwork/projections";
import type { StoredEvent } from "../store/port.ts";
import { type CompactionUnit, dataOf, NotRemovable, type Search } from "./unit.ts";

/** The most items and events of a graph that is removed in one transaction. */
const maxSmall = { items: 200, events: 2000 };

/** Thrown for a graph that is too large to search under the write lock. */
export class LargeGraph extends Error {
  readonly scope: Scope;
  /** One of the graph's items. */
  readonly id: string;

  constructor({ realm, namespace }: Scope, id: string) {
    super();
    this.scope = { realm, namespace };
    this.id = id;
  }
}

export const itemTables = [
  tables.items,
  tables.waits,
  tables.evidence,
  tables.jobSteps,
  tables.jobSignals,
  tables.edges,
  tables.bindings,
];

export interface FinishedItem {
  /** The events of the item, its imports and its bindings. */
  readonly events: readonly StoredEvent[];
  readonly counts: { readonly items: number; readonly jobs: number; readonly bindings: number };
  readonly neighbours: ReadonlySet<string>;
  /** The job whose journal has this item as a step's child. */
  readonly caller: string | undefined;
}

/** Finds a closed item's unit, which is its whole graph. */
export async function findItems(closed: StoredEvent, search: Search): Promise<CompactionUnit> {
  const first = dataOf(closed).id ?? "";
  const members = new Set([first]);
  const found: StoredEvent[] = [];
  const counts = { items: 0, jobs: 0, bindings: 0 };
  try {
    for (const id of members) {
      const item = await finishedItem(id, search, maxSmall.items);
      if (!item) continue;
      for (const event of item.events) found.push(event);
      for (const kind of ["items", "jobs", "bindings"] as const) counts[kind] += item.counts[kind];
      for (const other of item.neighbours) members.add(other);
      if (members.size > maxSmall.items || (members.size > 1 && found.length > maxSmall.events))
        throw new LargeGraph(closed, first);
    }
  } catch (error) {
    if (error instanceof NotRemovable && members.size > 1)
      for (const id of members) search.stuckItems.add(rowId(closed, id));
    throw error;
  }
  return { events: found, counts, owns: itemTables, subjects: [...members] };
}

/** Reads one item. Throws `NotRemovable` if it must stay, and `LargeGraph` if it has more than `maxEdges` edges. */
export async function finishedItem(
  id: string,
  search: Search,
  maxEdges = Number.POSITIVE_INFINITY,
): Promise<FinishedItem | undefined> {
  const { rows, references } = search;
  const { scope } = rows;
  const item = await rows.get(tables.items, id);
  if (!item) return undefined;
  const kind = item.job === undefined ? "items" : "jobs";
  if (
    isLive(item) ||
    (item.slot?.until ?? "") > rows.now ||
    references.isNamed(scope, id) ||
    !search.wants(kind) ||
    search.stuckItems.has(rowId(scope, id))
  )
    throw new NotRemovable();
  const edges = [
    ...(await collect(rows.scan(tables.edges, { equals: [id] }), maxEdges + 1)),
    ...(await collect(rows.scan(tables.edges, { index: "to", equals: [id] }), maxEdges + 1)),
  ];
  if (edges.length > maxEdges) throw new LargeGraph(scope, id);

  const own = await search.eventsOf(itemStream(id));
  const bindings: (readonly StoredEvent[])[] = [];
  for (const binding of references.bindingsOf(scope, id))
    bindings.push((await findBinding(binding, search)).events);
  const children = own
    .filter(({ type }) => type === events.JobStepRecorded.type)
    .map((event) => dataOf(event).step?.child);
  // A child can be removed alone once its step has left its caller's journal, as at the end of a round.
  const { caller } = item;
  const isAwaited =
    caller && (await rows.get(tables.jobSteps, [caller.id, caller.step]))?.step.child === id;
  const isToCaller = ({ kind, from, to }: events.Link): boolean =>
    kind === "derived_from" && from === id && to === caller?.id;
  const others = [
    ...edges.flatMap(({ row }) => (isToCaller(row) ? [] : [row.from, row.to])),
    ...references.unlinkedFrom(scope, id),
    ...children,
    isAwaited ? caller.id : undefined,
  ];
  return {
    events: [own, await search.eventsOf(importStream(id)), ...bindings].flat(),
    counts: {
      items: Number(kind === "items"),
      jobs: Number(kind === "jobs"),
      bindings: bindings.filter((some) => some.length > 0).length,
    },
    neighbours: new Set(
      others.flatMap((other) => (other === undefined || other === id ? [] : other)),
    ),
    caller: isAwaited ? caller.id : undefined,
  };
}

/**
 * Finds an ended binding's unit. Its events added one to its item's count of bindings and then
 * subtracted one, so removing them leaves the item's row unchanged.
 */
export async function findBinding(id: string, search: Search): Promise<CompactionUnit> {
  const status = (await search.rows.get(tables.bindings, id))?.status;
  if (status === "active" || status === "paused") throw new NotRemovable();
  return {
    events: await search.eventsOf(bindingStream(id)),
    counts: { bindings: 1 },
    owns: [tables.bindings],
  };
}
