// This file detects deadlocks in the work graph. Each item has two milestones, a start and an end,
// which `blocks` and `parent` edges put in order (see `order.ts`). A deadlock is a cycle in that
// order, and the checks here keep the invariant that no cycle consists only of live items. An
// ordinary link is refused if it closes any cycle. An import may close a cycle that passes through
// a finished item, so reopening an item is checked too. No item may ever be its own ancestor. The
// searches only read, and use no recursion, so a long chain cannot overflow the stack.

import type { Awaitable, Link } from "@foldwork/events";
import { FoldworkError, quote } from "@foldwork/events";
import type { Rows } from "@foldwork/projections";
import { isLive, items, where } from "@foldwork/projections";
import {
  arcsOf,
  end,
  itemOf,
  type Milestone,
  milestonesAfter,
  milestonesBefore,
  start,
} from "./order.ts";

/** Whether a search may pass through a milestone. */
type Passable = (milestone: Milestone) => Awaitable<boolean>;

const liveIn =
  (rows: Rows): Passable =>
  async (milestone) => {
    const item = await rows.get(items, itemOf(milestone));
    return item !== undefined && isLive(item);
  };

/**
 * Whether an imported edge would close a cycle of live items, or make an item its own ancestor. A
 * cycle through a finished item blocks nothing, and other trackers allow one.
 */
export async function isLiveDeadlock(rows: Rows, edge: Link): Promise<boolean> {
  const { kind, from, to } = edge;
  const isStart: Passable = (milestone) => milestone === start(itemOf(milestone));
  if (kind === "parent" && (await findPath(rows, start(from), start(to), isStart))) return true;
  const live = liveIn(rows);
  if (!(await live(start(from))) || !(await live(start(to)))) return false;
  return (await findDeadlock(rows, edge, live)) !== undefined;
}

/**
 * Throws `cycle` if reopening the item would complete a cycle of live items. Only an import can
 * leave a finished item on such a cycle.
 */
export async function requireNoLoop(rows: Rows, id: string): Promise<void> {
  const live = liveIn(rows);
  const passable: Passable = (milestone) => itemOf(milestone) === id || live(milestone);
  for (const own of [start(id), end(id)]) {
    for await (const next of milestonesAfter(rows, own)) {
      const path = (await passable(next)) && (await findPath(rows, next, own, passable));
      if (!path) continue;
      const ids = [...new Set(path.map(itemOf))];
      const message = `reopening item ${quote(id)} would deadlock it with ${quote(ids.filter((one) => one !== id))}; unlink one of these first`;
      throw new FoldworkError("cycle", message, { id, path: ids });
    }
  }
}

/** Returns the ids on the cycle that the edge would close, in dependency order, or `undefined`. */
export async function findDeadlock(
  rows: Rows,
  edge: Link,
  passable?: Passable,
): Promise<string[] | undefined> {
  for (const [before, after] of arcsOf(edge)) {
    const path = await findPath(rows, after, before, passable);
    if (path) return [before, ...path].map(itemOf).filter((id, at, ids) => id !== ids[at - 1]);
  }
  return undefined;
}

/**
 * Finds a path by bidirectional breadth-first search. The two sides take one step each in turn, and
 * the search stops when either is exhausted. The cost is that of the smaller side, so extending a
 * chain at either end takes constant time.
 */
async function findPath(
  rows: Rows,
  from: Milestone,
  to: Milestone,
  passable: Passable = () => true,
): Promise<Milestone[] | undefined> {
  const ahead: Visited = new Map([[from, undefined]]);
  const behind: Visited = new Map([[to, undefined]]);
  const sides = [
    {
      steps: explore(ahead, (milestone) => where(milestonesAfter(rows, milestone), passable)),
      other: behind,
    },
    {
      steps: explore(behind, (milestone) => where(milestonesBefore(rows, milestone), passable)),
      other: ahead,
    },
  ];
  for (;;) {
    for (const { steps, other } of sides) {
      const { done, value: milestone } = await steps.next();
      if (done) return undefined;
      if (other.has(milestone))
        return [...trace(ahead, milestone).reverse(), ...trace(behind, milestone).slice(1)];
    }
  }
}

/** Maps each visited milestone to the milestone from which it was reached. */
type Visited = Map<Milestone, Milestone | undefined>;

async function* explore(
  visited: Visited,
  neighbours: (milestone: Milestone) => AsyncIterable<Milestone>,
): AsyncGenerator<Milestone, void> {
  // A Map's iterator visits entries added during iteration, so the map is also the queue.
  for (const milestone of visited.keys()) {
    for await (const next of neighbours(milestone)) {
      if (!visited.has(next)) visited.set(next, milestone);
      yield next;
    }
  }
}

function trace(visited: Visited, last: Milestone): Milestone[] {
  const path: Milestone[] = [];
  for (let at: Milestone | undefined = last; at !== undefined; at = visited.get(at)) path.push(at);
  return path;
}

/**
 * Returns the edges of a batch that lie on a cycle or between two cycles. The other edges cannot
 * deadlock in any order, so they need no check. `isNew` must be true only for items with no stored
 * edges.
 */
export async function findCycleCandidates(
  rows: Rows,
  links: readonly Link[],
  isNew: (id: string) => boolean,
): Promise<Set<Link>> {
  const graph = new Map<Milestone, { before: Set<Milestone>; after: Set<Milestone> }>();
  const node = (milestone: Milestone): { before: Set<Milestone>; after: Set<Milestone> } => {
    const known = graph.get(milestone) ?? { before: new Set(), after: new Set() };
    graph.set(milestone, known);
    return known;
  };
  const join = (before: Milestone, after: Milestone): void => {
    node(before).after.add(after);
    node(after).before.add(before);
  };
  for (const [before, after] of links.flatMap(arcsOf)) join(before, after);
  for (const milestone of graph.keys()) {
    const id = itemOf(milestone);
    if (isNew(id)) join(start(id), end(id));
    else for await (const next of milestonesAfter(rows, milestone)) join(milestone, next);
  }

  // Repeatedly remove the milestones with no predecessor or no successor. Whatever remains lies on
  // a cycle or between two cycles.
  const queue = [...graph.keys()];
  for (const milestone of queue) {
    const { before, after } = graph.get(milestone) ?? {};
    if (!before || !after || (before.size > 0 && after.size > 0)) continue;
    graph.delete(milestone);
    for (const other of before) if (graph.get(other)?.after.delete(milestone)) queue.push(other);
    for (const other of after) if (graph.get(other)?.before.delete(milestone)) queue.push(other);
  }
  return new Set(
    links.filter((edge) => arcsOf(edge).some((arc) => arc.every((at) => graph.has(at)))),
  );
}
