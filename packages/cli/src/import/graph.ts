// Turns the Beads rules that involve several lines into edges and snoozes.

import { FoldworkError, type View } from "@foldwork/engine";
import { allRows } from "../arguments.ts";
import { finishedStatuses, priorities } from "../words.ts";
import { heldStatus, type Link, type Wait } from "./beads.ts";
import { instantOf, isObject } from "./fields.ts";
import type { Draft, Line } from "./item.ts";

type ItemState = Pick<Draft, "status" | "reason" | "priority" | "snoozedUntil" | "data" | "group">;
type WarnOf = (line: Line, message: string) => void;

/**
 * Applies the rules to the lines' items, in place. An item that the file refers to but does not
 * contain is looked up in the store.
 */
export async function applyGraphRules(
  lines: readonly Line[],
  store: View,
  warn: WarnOf,
): Promise<void> {
  const graph = new Graph(lines, store);
  for (const line of lines) await relatePinnedBlockers(line.item, graph);
  await snoozeDescendants(lines, graph);
  await inheritGroups(lines, graph);
  for (const line of lines) {
    for (const wait of line.waits ?? []) {
      const children = await awaitedChildren(wait, graph);
      const chosen = wait.forAny ? await nearestToDone(children, graph) : children;
      if (chosen.length < children.length) {
        const [waiter, child] = [wait.waiter, chosen[0]].map((id) => JSON.stringify(id));
        warn(line, `${waiter} waits for any one child, and was made to wait for ${child}`);
      }
      const edges = chosen.map((from): Link => ({ kind: "blocks", from, to: wait.waiter }));
      line.item.edges = [...(line.item.edges ?? []), ...edges];
    }
  }
}

/**
 * Turns a `blocks` edge from a pinned issue into a `related` one. A pinned issue is never closed,
 * so in Beads it blocks nothing.
 */
async function relatePinnedBlockers(item: Draft, graph: Graph): Promise<void> {
  for (const link of linksOf(item)) {
    if (link.kind !== "blocks" || !isPinned(await graph.stateOf(link.from))) continue;
    const related: Link = { kind: "related", from: link.to, to: link.from };
    if (link.to === item.id) item.blockedBy = item.blockedBy?.filter((id) => id !== link.from);
    item.edges = [...(item.edges ?? []).filter((edge) => edge !== link), related];
  }
}

/**
 * Gives an item without a group its parent's group, as `items.create` does. A Beads line is
 * unchanged, since it describes its item completely.
 */
async function inheritGroups(lines: readonly Line[], graph: Graph): Promise<void> {
  const heirs = lines.filter(
    ({ isBeads, record }) => !isBeads && !("group" in record) && !("revision" in record),
  );
  const wanting = new Set(heirs.map(({ item }) => item));
  const queue = [...wanting];
  for (const item of queue) {
    for (const parent of item.group === undefined ? (item.parent ?? []) : [])
      item.group ??= (await graph.stateOf(parent))?.group;
    if (item.group === undefined) delete item.group;
    else if (wanting.delete(item) && item.id !== undefined)
      for (const child of graph.children(item.id)) if (wanting.has(child)) queue.push(child);
  }
}

async function snoozeDescendants(lines: readonly Line[], graph: Graph): Promise<void> {
  const deferred: [id: string, until: unknown][] = [];
  for (const { item, isDeferred, isBeads } of lines) {
    if (isDeferred && item.id !== undefined) deferred.push([item.id, item.snoozedUntil]);
    for (const { kind, to } of isBeads ? linksOf(item) : []) {
      if (kind !== "parent" || graph.items.has(to)) continue;
      deferred.push([to, (await graph.stateOf(to))?.snoozedUntil]);
    }
  }

  // The longest snooze goes first, so each item is visited once.
  const future = deferred.filter(([, until]) => instantOf(until) > Date.now());
  const seen = new Set<string>();
  for (const [top, until] of future.sort(([, a], [, b]) => instantOf(b) - instantOf(a))) {
    const queue = [top];
    for (const id of queue) {
      if (seen.has(id)) continue;
      seen.add(id);
      for (const child of graph.children(id)) {
        if (child.id !== undefined) queue.push(child.id);
        const own = child.snoozedUntil;
        const isShorter = own === undefined || instantOf(own) < instantOf(until);
        if (isLive(child) && isShorter) child.snoozedUntil = until;
      }
    }
  }
}

/**
 * The children that a `waits-for` waits for. Empty if any one child will do and one has completed.
 */
async function awaitedChildren({ waiter, target, forAny }: Wait, graph: Graph): Promise<string[]> {
  const awaited: string[] = [];
  for (const id of await graph.allChildren(target)) {
    const child = await graph.stateOf(id);
    if (forAny && child?.status === "completed") return [];
    if (child && id !== waiter && !isPinned(child)) awaited.push(id);
  }
  return awaited;
}

/** Picks the child that is likely to finish first, since edges cannot express "any of these". */
async function nearestToDone(ids: readonly string[], graph: Graph): Promise<string[]> {
  const stages = ["cancelled", "failed", "blocked", "waiting", "open", "in_progress", "in_review"];
  const ranked: { id: string; stage: number; rank: number }[] = [];
  for (const id of ids.toSorted()) {
    const { status = "open", priority = "medium" } = (await graph.stateOf(id)) ?? {};
    const stage = status === "open" && (await graph.isWaiting(id)) ? "waiting" : status;
    ranked.push({ id, stage: stages.indexOf(stage), rank: priorities.indexOf(priority) });
  }
  const [first] = ranked.sort((a, b) => b.stage - a.stage || a.rank - b.rank);
  return first ? [first.id] : [];
}

/** Looks up items and their children in the file, and falls back to the store. */
class Graph {
  readonly items = new Map<string, Draft>();
  readonly #children = new Map<string, Draft[]>();
  readonly #store: View;

  constructor(lines: readonly Line[], store: View) {
    this.#store = store;
    for (const { item } of lines) if (item.id !== undefined) this.items.set(item.id, item);
    for (const { item } of lines) {
      const stated = (item.edges ?? []).filter(isLink).filter(({ kind }) => kind === "parent");
      for (const parent of item.parent ?? []) this.#addChild(parent, item);
      for (const { from, to } of stated) this.#addChild(to, this.items.get(from));
    }
  }

  async stateOf(id: string): Promise<ItemState | undefined> {
    return this.items.get(id) ?? (await this.#store.items.get(id).catch(ignoreBadId));
  }

  /** An item's children in the file, without those that are only in the store. */
  children(id: string): readonly Draft[] {
    return this.#children.get(id) ?? [];
  }

  async allChildren(id: string): Promise<Set<string>> {
    const stored = await allRows((page) =>
      this.#store.edges.list({ kind: "parent", to: id, ...page }),
    ).catch(ignoreBadId);
    const inFile = this.children(id).flatMap((child) => child.id ?? []);
    return new Set([...inFile, ...(stored ?? []).map(({ from }) => from)]);
  }

  async isWaiting(id: string): Promise<boolean> {
    const item = this.items.get(id);
    for (const { kind, from, to } of item ? linksOf(item) : []) {
      const blocker = kind === "blocks" && to === id ? await this.stateOf(from) : undefined;
      if (blocker && blocker.status !== "completed") return true;
    }
    return instantOf((await this.stateOf(id))?.snoozedUntil) > Date.now();
  }

  #addChild(parent: string, child: Draft | undefined): void {
    if (child && !this.#children.get(parent)?.push(child)) this.#children.set(parent, [child]);
  }
}

function linksOf({ id, blockedBy = [], parent = [], edges = [] }: Draft): Link[] {
  const stated = edges.filter(isLink);
  if (id === undefined) return stated;
  return [
    ...blockedBy.map((from): Link => ({ kind: "blocks", from, to: id })),
    ...parent.map((to): Link => ({ kind: "parent", from: id, to })),
    ...stated,
  ];
}

function isLink(edge: unknown): edge is Link {
  return isObject(edge) && [edge.kind, edge.from, edge.to].every((end) => typeof end === "string");
}

function isLive({ status }: ItemState): boolean {
  return !finishedStatuses.some((finished) => finished === status);
}

/**
 * Whether an item's status in Beads is `pinned`. An open issue that only has the `pinned` flag does
 * block other issues.
 */
function isPinned(item: ItemState | undefined): boolean {
  if (item?.status !== "blocked" || item.reason !== "pinned") return false;
  return !(isObject(item.data) && item.data[heldStatus] !== undefined);
}

/**
 * Ignores the error for a malformed id. The import itself refuses the id later, naming its line.
 */
function ignoreBadId(error: unknown): undefined {
  const codes = ["invalid_input", "limit_exceeded"];
  if (error instanceof FoldworkError && codes.includes(error.code)) return undefined;
  throw error;
}
