import type { Awaitable, Json, Priority } from "@foldwork/events";
import {
  FoldworkError,
  field,
  itemStatuses,
  itemStream,
  limits,
  liveStatuses,
  priorities,
  quote,
  timeAfter,
} from "@foldwork/events";
import type { Hit } from "@foldwork/projections";
import {
  bindingSchema,
  collect,
  edgeSchema,
  edges,
  entryPosition,
  evidence,
  evidenceSchema,
  type Item,
  isGated,
  isLive,
  itemSchema,
  items,
  type Page,
  Pager,
  type RowFault,
  type Rows,
  reachOf,
  text,
  titled,
  whole,
} from "@foldwork/projections";
import { z } from "zod";
import { first, noteChange } from "../../kernel/due.ts";
import { query } from "../../kernel/operation.ts";
import type { ListOptions } from "../../kernel/query.ts";
import {
  byStatus,
  countOptions,
  countStatuses,
  countsOf,
  historyOf,
  historySchema,
  isWide,
  listOptions,
  listRows,
  type OrderOptions,
  order,
  pageOf,
  statusFilter,
} from "../../kernel/query.ts";
import { currentBindings } from "../bindings/lapses.ts";
import type { ItemFilter, Snapshot } from "./api.ts";
import { loadItem } from "./change.ts";
import type { ItemContext } from "./context.ts";
import { contextShape, inputsOf, linesOf, loadContext, notice } from "./context.ts";
import { explanationOf, explanationSchema } from "./explain.ts";
import { descendants, HitSorter } from "./ranges.ts";
import { claimer, countReady, hasLabels, readyFilter, readyItems } from "./ready.ts";

const byId = z.strictObject({ id: field.id });
const { skills } = readyFilter.shape;
const priority = field.oneOrMany(z.enum(priorities)).optional().describe("only these");
const paged = byId.extend(field.page);
export const listQuery = listOptions.extend({
  status: statusFilter(itemStatuses).optional(),
  includeFinished: z.boolean().optional().describe("finished ones too"),
  labels: readyFilter.shape.labels,
  owner: field.id.optional().describe("only those of this owner"),
  overdue: z.boolean().optional().describe("only live ones past their deadline"),
  job: field.jobName.optional().describe("only jobs of this name"),
  group: field.id.optional().describe("only those in this group"),
  assignedTo: field.id.optional().describe("only those assigned to this owner"),
  priority,
  under: readyFilter.shape.under,
  gated: z.boolean().optional().describe("only live ones that wait for a blocker"),
  staleMs: field.durationMs
    .optional()
    .describe("only claimed items with no activity for this long"),
  order,
});

export const get = query({
  name: "items.get",
  summary: "Show an item",
  args: ["id"],
  input: byId,
  output: itemSchema.optional(),
  route: "/items/:id",
  reads: ({ id }) => [[items, id]],
  run: (rows, { id }) => rows.get(items, id),
});

export const list = query({
  name: "items.list",
  summary: "List items, least recently changed first",
  input: listQuery,
  output: pageOf(itemSchema),
  cli: { names: { includeFinished: "all" }, examples: ["--label core", "--all --json"] },
  route: "/items",
  run: listItems,
});

export const ready = query({
  name: "items.ready",
  searchesItems: true,
  summary: "List the items that can be claimed, in order",
  input: readyFilter.extend({ ...listOptions.shape, priority, owner: claimer }),
  output: pageOf(itemSchema),
  cli: { examples: ["--limit 10", "--under release", "--owner agent:a"] },
  route: "/ready",
  run(rows, filter) {
    const pager = new Pager("ready", filter);
    const faults: RowFault[] | undefined = filter.skipFaults ? [] : undefined;
    const hits = readyItems(rows, filter, { ...pager.scan, faults });
    return pager.take(
      filter.priority ? within(filter.priority, hits) : hits,
      ({ row }) => row,
      faults,
    );
  },
});

/**
 * Filters ready items by priority. After the claimer's own items, the order is by priority, so the
 * scan stops once it passes the lowest wanted priority.
 */
async function* within(
  wanted: readonly Priority[],
  hits: AsyncIterable<Hit<Item>>,
): AsyncGenerator<Hit<Item>, void> {
  const last = priorities.findLastIndex((one) => wanted.includes(one));
  for await (const hit of hits) {
    if (hit.row.assignedTo === undefined && priorities.indexOf(hit.row.priority) > last) return;
    if (wanted.includes(hit.row.priority)) yield hit;
  }
}

export const explain = query({
  name: "items.explain",
  summary: "Say why an item is not ready",
  args: ["id"],
  input: byId.extend({ skills, owner: field.id.optional().describe("who would claim it") }),
  output: explanationSchema,
  route: "/items/:id/explain",
  run: (rows, { id, ...claim }) => explanationOf(rows, id, claim),
});

export const inputs = query({
  name: "items.inputs",
  summary: "Show the outputs of an item's completed blockers and children, by their ids",
  args: ["id"],
  input: byId,
  output: z.record(text, field.storedJson),
  async run(rows, input): Promise<Record<string, Json>> {
    const { id } = await loadItem(rows, input);
    const outputs: [string, Json][] = [];
    let bytes = 0;
    for await (const one of inputsOf(rows, id)) {
      outputs.push([one.position, one.output]);
      bytes += one.bytes ?? 0;
      if (bytes <= limits.pageBytes) continue;
      const message = `the inputs of item ${quote(id)} are over ${limits.pageBytes} bytes; list its edges, and get each item`;
      throw new FoldworkError("limit_exceeded", message, { id });
    }
    return Object.fromEntries(outputs);
  },
});

export const context = query({
  name: "items.context",
  summary: "Show everything about an item, and a text for a prompt",
  args: ["id"],
  input: byId,
  output: titled("ItemContext", contextShape),
  async run(rows, { id }): Promise<ItemContext> {
    const parts = await loadContext(rows, id);
    return { ...parts, text: [notice, ...linesOf(parts)].join("\n") };
  },
});

export const history = query({
  name: "items.history",
  summary: "List an item's events, oldest first",
  args: ["id"],
  input: paged,
  output: historySchema,
  route: "/items/:id/history",
  async run(rows, input) {
    await loadItem(rows, input);
    return historyOf(rows, itemStream(input.id), input);
  },
});

export { listEvidence as evidence };

const listEvidence = query({
  name: "items.evidence",
  summary: "List an item's evidence, oldest first",
  args: ["id"],
  input: paged.extend({ since: field.seq.optional().describe("only what came after this seq") }),
  output: pageOf(evidenceSchema),
  route: "/items/:id/evidence",
  async run(rows, input) {
    await loadItem(rows, input);
    const pager = new Pager("evidence", input);
    const range = { index: "item", equals: [input.id], gt: input.since };
    const hits = rows.scan(evidence, { ...range, ...pager.scan });
    return pager.take(hits, ({ row }) => row);
  },
});

export const counts = query({
  name: "items.counts",
  summary: "Count the items in each status",
  input: countOptions,
  output: countsOf(itemStatuses),
  run: (rows, input) => countStatuses(rows, items, itemStatuses, input),
});

export const readyCount = query({
  name: "items.readyCount",
  searchesItems: true,
  summary: "Count the items that can be claimed",
  input: countOptions.extend({ skills, owner: claimer }),
  output: whole,
  run: countReady,
});

export const snapshot = query({
  name: "items.snapshot",
  summary: "List every item, edge and live binding of the namespace, at one seq",
  input: z.strictObject({}),
  output: titled("Snapshot", {
    seq: whole,
    items: z.array(itemSchema),
    edges: z.array(edgeSchema),
    attention: z.array(bindingSchema),
    ready: z.array(text),
  }),
  cli: { words: "graph" },
  route: "/snapshot",
  run: async (rows): Promise<Snapshot> => ({
    seq: rows.source.head,
    items: (await collect(rows.scan(items))).map(({ row }) => row),
    edges: (await collect(rows.scan(edges))).map(({ row }) => row),
    attention: await currentBindings(rows),
    ready: (await collect(readyItems(rows, {}))).map(({ row }) => row.id),
  }),
});

/**
 * Lists items by merging one index range for each status. The filter that is likely to be the most
 * selective chooses the index.
 */
function listItems(rows: Rows, filter: z.output<typeof listQuery>): Promise<Page<Item>> {
  const { labels = [], overdue, priority, under, gated, staleMs } = filter;
  const asked = filter.status ?? (filter.includeFinished ? itemStatuses : liveStatuses);
  const statuses = asked.filter((status) => staleMs === undefined || status === "in_progress");
  const [index, ...prefix] = isWide(filter) ? ["status"] : indexFor(filter);
  const matches = (item: Item): Awaitable<boolean> =>
    hasLabels(item, labels) &&
    exactFilters.every((name) => (filter[name] ?? item[name]) === item[name]) &&
    (filter.assignedTo ?? item.assignedTo) === item.assignedTo &&
    (!priority || priority.includes(item.priority)) &&
    (!gated || isGated(item)) &&
    (!overdue || isOverdue(rows, item)) &&
    (staleMs === undefined || isStale(rows, item, staleMs));
  if (under !== undefined)
    return listUnder(
      rows,
      under,
      filter,
      (item) => statuses.includes(item.status) && matches(item),
    );
  return listRows(rows, items, filter, byStatus(index, statuses, ...prefix), matches);
}

async function listUnder(
  rows: Rows,
  id: string,
  options: ListOptions & OrderOptions,
  matches: (item: Item) => Awaitable<boolean>,
): Promise<Page<Item>> {
  const descending = options.order === "desc";
  const pager = new Pager(descending ? "under.desc" : "under", options);
  const reach = reachOf(rows, options);
  const faults: RowFault[] | undefined = options.skipFaults ? [] : undefined;
  if (reach === "namespace") await loadItem(rows, { id });
  const found = new HitSorter();
  for await (const row of descendants(rows, id, reach, faults)) {
    if (!row || !(await matches(row))) continue;
    const { id: key, realm, namespace } = row;
    const position = entryPosition([row.updatedAt], key, row, reach);
    found.add({ position, key, row, realm, namespace, bytes: JSON.stringify(row).length });
  }
  return pager.take(found.inOrder(rows, pager.after, descending), ({ row }) => row, faults);
}

async function isStale(rows: Rows, item: Item, staleMs: number): Promise<boolean> {
  const latest = { index: "item", equals: [item.id], descending: true, expected: 1 };
  const note = await first(rows.within(item).scan(evidence, latest));
  const heardAt = [item.updatedAt, note?.row.createdAt ?? ""].sort().at(-1) ?? item.updatedAt;
  const from = timeAfter(heardAt, staleMs);
  noteChange(rows, from);
  return from <= rows.now;
}

/** The equality filters that each have an index of the same name. */
const exactFilters = ["owner", "group", "job"] as const;

function indexFor(filter: ItemFilter): [string, ...string[]] {
  if (filter.overdue) return ["due"];
  for (const name of exactFilters) {
    const value = filter[name];
    if (value !== undefined) return [name, value];
  }
  return filter.labels?.[0] === undefined ? ["status"] : ["label", filter.labels[0]];
}

function isOverdue(rows: Rows, item: Item): boolean {
  if (item.dueAt === null || !isLive(item)) return false;
  noteChange(rows, timeAfter(item.dueAt, 1));
  return item.dueAt < rows.now;
}
