import type { Link } from "@foldwork/events";
import type { Rows } from "@foldwork/projections";
import { arcsOf, end, itemOf, type Moment, momentsAfter, momentsBefore, start } from "./order.ts";

/** The items of the loop that this edge would close, in the order they would have to go. */
export async function findDeadlock(rows: Rows, edge: Link): Promise<string[] | undefined> {
  for (const [before, after] of arcsOf(edge)) {
    const path = await findPath(rows, after, before);
    if (path) return [before, ...path].map(itemOf).filter((id, at, ids) => id !== ids[at - 1]);
  }
  return undefined;
}

/**
 * Takes one step from each end in turn and stops when either side runs dry, so the cost is that
 * of the smaller side: a chain grows at either end in constant time.
 */
async function findPath(rows: Rows, from: Moment, to: Moment): Promise<Moment[] | undefined> {
  const ahead: Trail = new Map([[from, undefined]]);
  const behind: Trail = new Map([[to, undefined]]);
  const sides = [
    { steps: explore(ahead, (moment) => momentsAfter(rows, moment)), other: behind },
    { steps: explore(behind, (moment) => momentsBefore(rows, moment)), other: ahead },
  ];
  for (;;) {
    for (const { steps, other } of sides) {
      const { done, value: moment } = await steps.next();
      if (done) return undefined;
      if (other.has(moment))
        return [...trace(ahead, moment).reverse(), ...trace(behind, moment).slice(1)];
    }
  }
}

/** Each moment reached, with the one it was reached from. */
type Trail = Map<Moment, Moment | undefined>;

async function* explore(
  trail: Trail,
  neighbours: (moment: Moment) => AsyncIterable<Moment>,
): AsyncGenerator<Moment, void> {
  // A Map's iterator takes in what is added meanwhile, which makes it the queue too.
  for (const moment of trail.keys()) {
    for await (const next of neighbours(moment)) {
      if (!trail.has(next)) trail.set(next, moment);
      yield next;
    }
  }
}

function trace(trail: Trail, last: Moment): Moment[] {
  const path: Moment[] = [];
  for (let at: Moment | undefined = last; at !== undefined; at = trail.get(at)) path.push(at);
  return path;
}

/**
 * Of many edges about to be added, those in or between loops. The rest cannot deadlock in any order.
 * `isNew` tells which items have no stored edges.
 */
export async function findSuspects(
  rows: Rows,
  links: readonly Link[],
  isNew: (id: string) => boolean,
): Promise<Set<Link>> {
  const graph = new Map<Moment, { before: Set<Moment>; after: Set<Moment> }>();
  const node = (moment: Moment): { before: Set<Moment>; after: Set<Moment> } => {
    const known = graph.get(moment) ?? { before: new Set(), after: new Set() };
    graph.set(moment, known);
    return known;
  };
  const join = (before: Moment, after: Moment): void => {
    node(before).after.add(after);
    node(after).before.add(before);
  };
  for (const [before, after] of links.flatMap(arcsOf)) join(before, after);
  for (const moment of graph.keys()) {
    const id = itemOf(moment);
    if (isNew(id)) join(start(id), end(id));
    else for await (const next of momentsAfter(rows, moment)) join(moment, next);
  }

  // A topological peel from both ends leaves only what lies in a loop or between two.
  const queue = [...graph.keys()];
  for (const moment of queue) {
    const { before, after } = graph.get(moment) ?? {};
    if (!before || !after || (before.size > 0 && after.size > 0)) continue;
    graph.delete(moment);
    for (const other of before) if (graph.get(other)?.after.delete(moment)) queue.push(other);
    for (const other of after) if (graph.get(other)?.before.delete(moment)) queue.push(other);
  }
  return new Set(
    links.filter((edge) => arcsOf(edge).some((arc) => arc.every((at) => graph.has(at)))),
  );
}
