// Exports a namespace as Beads lines.

import type { Item, Origin, View } from "@foldwork/engine";
import { allRows } from "../arguments.ts";
import type { EngineOrClient } from "../session.ts";
import type { Link } from "./beads.ts";
import { fitsBeads, refusedFields, rewrittenFields } from "./beads-rules.ts";
import { commentsOf } from "./comments.ts";
import { Dependencies } from "./dependencies.ts";
import { type Fields, instantOf, isObject, printed } from "./fields.ts";
import { isTombstone } from "./item.ts";
import { LineWriter } from "./line.ts";
import { otherLinesIn } from "./other-lines.ts";

/** Called with a line's id and a problem that needs a person's attention. */
type Warn = (id: string, message: string) => void;

export async function* beadsLines(view: EngineOrClient, warn: Warn): AsyncGenerator<Fields, void> {
  const others = new Map(await otherLinesIn(view));
  const { items, edges } = await view.items.snapshot();
  const origins = new Map<string, Origin | undefined>();
  for (const { id } of items) origins.set(id, await view.items.origin(id));
  const { EdgeUnlinked } = await import("../engine.ts");
  const unlinked: Link[] = [];
  for await (const { data } of view.events({ types: [EdgeUnlinked], acceptGaps: true }))
    unlinked.push(data);
  const graph = new Dependencies(edges, origins, unlinked);
  for (const [id, line] of others) {
    if (!("_schema" in line)) continue;
    others.delete(id);
    yield line;
  }
  for (const item of items) {
    const kept = others.get(item.id);
    // An item that was created after the deletion is a different item with the same id.
    const isSuccessor = kept && isTombstone(kept) && item.createdAt > deletedAt(kept);
    const other = isSuccessor ? undefined : kept;
    others.delete(item.id);
    if (other && !isTombstone(other))
      warn(
        item.id,
        "the file has another item with this id, which was written in place of the one here",
      );
    else if (other && item.closedAt === null)
      warn(item.id, "it is live here and deleted in the file, so its tombstone was written");
    yield other ?? (await lineOf(view, item, origins.get(item.id), graph, warn));
  }
  yield* others.values();
}

async function lineOf(
  view: Pick<View, "items">,
  item: Item,
  origin: Origin | undefined,
  graph: Dependencies,
  warn: Warn,
): Promise<Fields> {
  const { id } = item;
  const given = isObject(origin?.origin) ? origin.origin : undefined;
  const changed = given && origin?.changed;
  if (origin?.theirs) {
    const fields = Object.keys(origin.theirs).join(", ");
    warn(id, `a conflict is unresolved, so the file's side was written for: ${fields}`);
  }
  const writer = new LineWriter({ ...item, ...origin?.theirs }, given, changed ?? []);
  const { line } = writer;
  const notes = await allRows((page) => view.items.evidence(id, page));
  const lists = {
    dependencies: graph.of(id, given?.dependencies),
    comments: commentsOf(notes, given?.comments),
  };
  const isUnlinked =
    dropUnlinked(line, graph) || lists.dependencies.kept.length < lengthOf(given?.dependencies);
  for (const [name, { kept, added }] of Object.entries(lists))
    if (kept.length + added.length > 0 || Array.isArray(line[name]))
      line[name] = [...kept, ...added];

  const isAdded = lists.dependencies.added.length + lists.comments.added.length > 0;
  if (!changed || changed.length > 0 || isAdded || isUnlinked) {
    const { versions, changedAt, fileUpdatedAt } = await view.items.version(id);
    writer.rewrite(changed, versions);
    // Beads imports a line only if it is newer than its own copy, whose time it may round up to a
    // whole second.
    const newer = fileUpdatedAt && (Math.ceil(instantOf(fileUpdatedAt) / 1000) + 1) * 1000;
    const times = [changedAt, ...notes.map(({ createdAt }) => createdAt)].map(instantOf);
    line.updated_at = new Date(Math.max(newer || 0, ...times)).toISOString();
    const ignored = [
      ...(isUnlinked ? ["a removed dependency"] : []),
      ...ignoredChangesIn(item, changed),
    ];
    for (const what of ignored)
      warn(
        id,
        `bd import does not apply ${what} to an issue that it has; make that change with bd too`,
      );
  }
  const whole = writer.finish();
  for (const field of refusedFields(whole)) warn(id, `bd import would refuse its ${field}`);
  return whole;
}

/**
 * Serializes a line with its keys in a fixed order, so that an unchanged line has the same text in
 * every store.
 */
export function textOfLine({ id, title, ...rest }: Fields): string {
  const ordered = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(ordered);
    if (!isObject(value)) return value;
    const entries = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
    return Object.fromEntries(entries.map(([key, one]) => [key, ordered(one)]));
  };
  return JSON.stringify(Object.assign({ id, title }, ordered(rest)));
}

const deletedAt = ({ deleted_at, updated_at }: Fields): string =>
  new Date(instantOf(deleted_at ?? updated_at) || Date.now()).toISOString();

const lengthOf = (list: unknown): number => (Array.isArray(list) ? list.length : 0);

/**
 * Removes unlinked edges from a line's `blockedBy` and `parent`, which a Beads line may also have.
 * Returns whether any edge was removed.
 */
function dropUnlinked(line: Fields, graph: Dependencies): boolean {
  const id = printed(line.id);
  const isGone = {
    blockedBy: (from: string) => graph.wasUnlinked({ kind: "blocks", from, to: id }),
    parent: (to: string) => graph.wasUnlinked({ kind: "parent", from: id, to }),
  };
  let hasGone = false;
  for (const [field, test] of Object.entries(isGone)) {
    const ids = [line[field] ?? []].flat();
    const left = ids.filter((one) => !test(printed(one)));
    if (left.length === ids.length) continue;
    line[field] = left;
    hasGone = true;
  }
  return hasGone;
}

/** Describes the changes to an item that `bd import` ignores. */
function ignoredChangesIn({ labels, data }: Item, changed: readonly string[] = []): Set<string> {
  const ignored = changed.flatMap((part) => {
    const [, field = part, key = ""] = /^(labels|data)\.(.*)$/s.exec(part) ?? [];
    if (field === "labels") return labels.includes(key) ? [] : "a removed label";
    if (field === "dueAt") return "a changed due_at";
    if (field === "snoozedUntil") return "a changed defer_until";
    const isField = field === "data" && isObject(data) && fitsBeads(key, data[key]);
    return isField && !rewrittenFields.includes(key) ? `a changed ${key}` : [];
  });
  return new Set(ignored);
}
