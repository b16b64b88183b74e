import {
  EdgeLinked,
  FoldworkError,
  field,
  hasCode,
  LineKept,
  type Link,
  limits,
  quote,
  sameJson,
} from "@foldwork/events";
import { edgeKey, edges, encodeKey, items, type RowName } from "@foldwork/projections";
import { z } from "zod";
import { bulkSize, type CommandContext, type Progress } from "../../kernel/command-context.ts";
import { operation, query } from "../../kernel/operation.ts";
import { findCycleCandidates, isLiveDeadlock } from "../edges/deadlock.ts";
import { DependencyPropagator, rowsAlong } from "../edges/propagator.ts";
import { describe } from "../edges/rules.ts";
import { attachEvidence, idFor, rowsForNew } from "./commands.ts";
import * as fieldRules from "./field-rules.ts";
import {
  originOf,
  originSchema,
  recordBase,
  recordOfLine,
  versionOf,
  versionSchema,
} from "./import-base.ts";
import { describeDifferences, linksOf, statedLinks } from "./import-differences.ts";
import type { RecordedLine } from "./import-history.ts";
import type { ImportLine, ImportReport } from "./import-input.ts";
import { importedItem, reportSchema } from "./import-input.ts";
import { fieldsOf, type Merge, merge } from "./import-merge.ts";
import { reachStatus } from "./import-status.ts";
import { applyUpdate, removeEdges } from "./import-update.ts";

export { importItems as import };

const importInput = z.strictObject({
  items: field.listOf(importedItem, limits.transactionEvents),
  update: z.boolean().optional().describe("bring the items that are there up to these"),
  overwrite: z
    .boolean()
    .optional()
    .describe("update, and undo every change here that the file lacks"),
  resolve: z
    .enum(["theirs", "ours"])
    .optional()
    .describe("update, and give each conflict to the file's side or to this one"),
  otherLines: field
    .listOf(z.strictObject({ id: field.id, line: field.json }), limits.transactionEvents)
    .default([])
    .describe("lines that make no item, for an export to give back; null drops one"),
  onProgress: field.callback<(progress: Progress) => void>().optional(),
});

const importItems = operation({
  name: "items.import",
  kind: "command",
  right: "admin",
  createsItems: true,
  summary: "Add many items and their edges, in any order, in one transaction",
  args: ["items"],
  input: importInput,
  output: reportSchema,
  isBulk: (input) => input.items.length > bulkSize,
  async run(ctx, input): Promise<ImportReport> {
    if (input.overwrite && input.resolve)
      throw new FoldworkError("invalid_input", "items.import: give overwrite or resolve, not both");
    const isUpdate = Boolean(input.update || input.overwrite || input.resolve);
    const [first = [], ...later] = isUpdate ? roundsOf(input.items) : [[...input.items.entries()]];
    let report = await importRound(ctx, input, first, isUpdate);
    for (const round of later)
      report = combineReports(report, await importRound(ctx, input, round, true));
    await ctx.emit(input.otherLines.map((one) => LineKept.of(one)));
    return report;
  },
});

/** An imported item, with its index in the input for error messages. */
type Entry = [index: number, item: ImportLine];

/**
 * The maximum number of lines merged for one id, counting from the newest. Each takes a round, and
 * each round reads every item.
 */
const maxRounds = 10;

/**
 * Splits the input into rounds in which each id appears once. An id with several lines, as after a
 * Git union merge, has them merged in successive rounds, oldest first.
 */
function roundsOf(all: readonly ImportLine[]): Entry[][] {
  const byId = new Map<string | number, Entry[]>();
  for (const entry of all.entries()) {
    const key = entry[1].id ?? entry[0];
    if (!byId.get(key)?.push(entry)) byId.set(key, [entry]);
  }
  const timeOf = ([, { updatedAt }]: Entry): number => Date.parse(updatedAt ?? "") || 0;
  const lines = [...byId.values()].map((own) =>
    own.sort((a, b) => timeOf(a) - timeOf(b)).slice(-maxRounds),
  );
  const roundCount = lines.reduce((count, own) => Math.max(count, own.length), 1);
  // Every round has every item that has an id, since an edge may be stated on either end's line.
  return Array.from({ length: roundCount }, (_, round) =>
    lines.flatMap((own) => {
      const entry = own[Math.min(round, own.length - 1)];
      return entry && (round === 0 || entry[1].id !== undefined) ? [entry] : [];
    }),
  );
}

/**
 * Combines the reports of two rounds. The earlier round's unresolved conflicts are dropped, since
 * the later round reports those again.
 */
function combineReports(before: ImportReport, after: ImportReport): ImportReport {
  const settled =
    before.conflicts?.filter(
      (one) => one.outcome !== "left" && !after.conflicts?.some((later) => sameJson(one, later)),
    ) ?? [];
  return {
    ...before,
    edges: before.edges + after.edges,
    warnings: [...new Set([...before.warnings, ...after.warnings])],
    updated: [...(before.updated ?? []), ...(after.updated ?? [])],
    conflicts: [...settled, ...(after.conflicts ?? [])],
  };
}

async function importRound(
  ctx: CommandContext,
  input: z.output<typeof importInput>,
  round: readonly Entry[],
  isUpdate: boolean,
): Promise<ImportReport> {
  const { overwrite } = input;
  const winner = overwrite ? "theirs" : input.resolve;
  const propagator = new DependencyPropagator(ctx);
  const added = new Set<string>();
  const existing = new Map<string, ImportLine>();
  const links: Link[] = [];
  /** The lines to keep as a base for the next import. */
  const bases: RecordedLine[] = [];
  const total = round.length * 2;
  // Items without an id go last, so that a generated number cannot collide with an id in the file.
  const entries = round.toSorted(
    ([, a], [, b]) => Number(a.id === undefined) - Number(b.id === undefined),
  );
  const each = ctx.rows.preloading(entries, ([, item]) => rowsForNew(item));
  for await (const [done, [index, item]] of each) {
    input.onProgress?.({ done, total });
    const id = await idFor(ctx, item);
    if (await ctx.rows.get(items, id)) {
      if (!added.has(id)) existing.set(id, item);
      continue;
    }
    await addImported(ctx, propagator, id, item).catch((error: unknown) => {
      throw atIndex(error, index);
    });
    added.add(id);
    if (item.origin !== undefined) bases.push(recordOfLine(id, item));
    for (const edge of linksOf(id, item)) links.push(edge);
  }
  const merges: Merge[] = [];
  const stated = await statedLinks(ctx.rows, isUpdate ? existing : [], isUpdate ? links : []);
  for (const [id, given] of isUpdate ? existing : [])
    merges.push(await merge(ctx.rows, id, given, { stated, winner, overwrite }));
  const updates = merges.flatMap(({ update }) => update ?? []);
  const conflicts = merges.flatMap((one) => one.conflicts);
  for (const update of updates) {
    await removeEdges(ctx, propagator, update);
    for (const edge of update.link) links.push(edge);
    if (update.said) bases.push(update.said);
  }
  const linked = await addEdges(ctx, propagator, links, added, (share) =>
    input.onProgress?.({ done: Math.floor((total * (1 + share)) / 2), total }),
  );
  const changing = updates.filter((update) => fieldsOf(update).length > 0);
  for (const update of changing) {
    await applyUpdate(ctx, propagator, update).catch((error: unknown) => {
      throw atIndex(error, input.items.indexOf(update.given));
    });
  }
  await propagator.finish();
  const differences = isUpdate ? [] : await describeDifferences(ctx, existing, links);
  const mergeWarnings = merges.flatMap((one) => one.warnings ?? []);
  const warnings = [...differences, ...mergeWarnings, ...linked.warnings];
  for (const said of bases) warnings.push(...(await recordBase(ctx, said)));
  input.onProgress?.({ done: total, total });
  const updated = changing.map((update) => ({
    id: update.id,
    fields: fieldsOf(update),
    values: update.values,
  }));
  return {
    ...{
      items: added.size,
      edges: linked.edges,
      existing: input.items.length - added.size,
      warnings,
    },
    ...(isUpdate && { updated, conflicts }),
  };
}

export const origin = query({
  name: "items.origin",
  summary: "Show what the last import said of an item",
  args: ["id"],
  input: z.strictObject({ id: field.id }),
  output: originSchema.optional(),
  run: (rows, { id }) => originOf(rows, id),
});

export const version = query({
  name: "items.version",
  summary: "Show what an export must say of an item, for a later import to merge it",
  args: ["id"],
  input: z.strictObject({ id: field.id }),
  output: versionSchema,
  run: (rows, { id }) => versionOf(rows, id),
});

async function addImported(
  ctx: CommandContext,
  propagator: DependencyPropagator,
  id: string,
  input: ImportLine,
): Promise<void> {
  const { createdAt, updatedAt } = input;
  await ctx.emit(fieldRules.create(id, input, undefined, { createdAt, updatedAt }));
  const item = await propagator.item(id);
  await reachStatus(ctx, item, input, item.updatedAt);
  if (input.status === "in_progress") await propagator.changed(item, await propagator.item(id));
  for (const { createdAt, ...evidence } of input.evidence) {
    await attachEvidence(ctx, item, evidence, createdAt);
  }
  if (input.status === "open") propagator.touch(id);
}

async function addEdges(
  ctx: CommandContext,
  propagator: DependencyPropagator,
  links: readonly Link[],
  added: ReadonlySet<string>,
  onProgress: (share: number) => void,
): Promise<{ edges: number; warnings: string[] }> {
  const warnings: string[] = [];
  const usable: Link[] = [];
  const ends = ({ from, to }: Link): RowName[] =>
    [from, to].filter((id) => !added.has(id)).map((id) => [items, id]);
  for await (const [, edge] of ctx.rows.preloading(inFixedOrder(links), ends)) {
    const problem = await findProblem(ctx, edge, added);
    if (problem) warnings.push(`${describe(edge)} was dropped: ${problem}`);
    else usable.push(edge);
  }

  const cycleCandidates = await findCycleCandidates(ctx.rows, usable, (id) => added.has(id));
  let count = 0;
  for await (const [done, wanted] of ctx.rows.preloading(usable, rowsAlong)) {
    onProgress(done / usable.length);
    const deadlocks = cycleCandidates.has(wanted) && (await isLiveDeadlock(ctx.rows, wanted));
    if (deadlocks) warnings.push(`${describe(wanted)} would deadlock, and was added as related`);
    const edge: Link = deadlocks ? { ...wanted, kind: "related" } : wanted;
    if (await ctx.rows.get(edges, edgeKey(edge))) continue;
    await ctx.emit([EdgeLinked.of(edge)]);
    await propagator.edge(edge, true);
    count++;
  }
  return { edges: count, warnings };
}

/**
 * Deduplicates and sorts the edges, so that the order of the lines cannot affect which edge of a
 * cycle is downgraded to `related`: the later one is. A parent's blockers come last, because a
 * child that lost its parent would also be free of that parent's other blockers.
 */
function inFixedOrder(links: readonly Link[]): Link[] {
  const parents = new Set(
    links.filter(({ kind, from, to }) => kind === "parent" && from !== to).map(({ to }) => to),
  );
  const turnOf = ({ kind, to }: Link): number => {
    if (kind !== "blocks") return 1;
    return parents.has(to) ? 2 : 0;
  };
  const keyed = links.map((edge) => [encodeKey([turnOf(edge), ...edgeKey(edge)]), edge] as const);
  return [...new Map(keyed)].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, edge]) => edge);
}

async function findProblem(
  ctx: CommandContext,
  edge: Link,
  added: ReadonlySet<string>,
): Promise<string | undefined> {
  if (edge.from === edge.to) return "it links an item to itself";
  for (const id of [edge.from, edge.to]) {
    if (!added.has(id) && !(await ctx.rows.get(items, id))) return `there is no item ${quote(id)}`;
  }
  return undefined;
}

function atIndex(error: unknown, index: number): unknown {
  if (!hasCode(error, "invalid_input", "limit_exceeded", "conflict", "illegal_transition"))
    return error;
  return new FoldworkError(error.code, error.message, { ...error.details, index });
}
