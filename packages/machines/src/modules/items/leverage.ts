// Queries that help to choose what to do first: which items unblock the most work, and the longest
// chain. Both walk the milestone order of `edges/order.ts`.

import { nextTurn } from "@foldwork/events";
import { encodeKey, type Hit, type Item, isLive, type Rows } from "@foldwork/projections";
import { countReachable } from "../../kernel/reachable.ts";
import { end, itemOf, type Milestone, milestonesAfter } from "../edges/order.ts";
import { loadItem } from "./change.ts";
import { descendants, HitSorter } from "./ranges.ts";
import { type ReadyFilter, readyItems } from "./ready.ts";

/**
 * Returns a cached lookup of a milestone's successors, limited to the items that `passes` accepts.
 */
function successors(
  rows: Rows,
  passes: (id: string) => Promise<boolean> | boolean,
): (milestone: Milestone) => Promise<Milestone[]> {
  const known = new Map<Milestone, Milestone[]>();
  return async (milestone) => {
    let later = known.get(milestone);
    if (later) return later;
    later = [];
    for await (const one of milestonesAfter(rows, milestone))
      if (itemOf(one) === itemOf(milestone) || (await passes(itemOf(one)))) later.push(one);
    known.set(milestone, later);
    return later;
  };
}

/**
 * Yields the ready items, sorted by how many live items cannot finish before each one does, and
 * then in ready order.
 */
export async function* byUnblocking(
  rows: Rows,
  filter: ReadyFilter,
  after: string | undefined,
): AsyncGenerator<Hit<Item> & { unblocks: number }, void> {
  const laterThan = successors(rows, async (id) => isLive(await loadItem(rows, { id })));
  /** The milestones that ready items lead to, each numbered after all its successors. */
  const numbers = new Map<Milestone, number>();
  const graph: number[][] = [];
  const isEnd: boolean[] = [];
  async function numberOf(first: Milestone): Promise<number> {
    const entered = new Set<Milestone>();
    const stack = [first];
    for (let milestone = stack.at(-1); milestone; milestone = stack.at(-1)) {
      const later = numbers.has(milestone) ? [] : await laterThan(milestone);
      if (entered.size < entered.add(milestone).size) {
        for (const one of later) if (!numbers.has(one) && !entered.has(one)) stack.push(one);
        continue;
      }
      stack.pop();
      if (numbers.has(milestone)) continue;
      numbers.set(milestone, graph.push(later.flatMap((one) => numbers.get(one) ?? [])) - 1);
      if (isEnd.push(milestone === end(itemOf(milestone))) % 10_000 === 0) await nextTurn();
    }
    return numbers.get(first) ?? 0;
  }

  // The hits are read twice, since holding them all would take memory for each row.
  for await (const { row } of readyItems(rows, filter))
    if (row.dependents > 0) await numberOf(end(row.id));
  const totals = await countReachable(graph, (node) => isEnd[node] ?? false);
  const countOf = ({ id }: Item): number => totals[numbers.get(end(id)) ?? -1] ?? 0;
  const found = new HitSorter();
  for await (const hit of readyItems(rows, filter))
    found.add({ ...hit, position: encodeKey([0 - countOf(hit.row)]) + hit.position });
  for await (const hit of found.inOrder(rows, after)) yield { ...hit, unblocks: countOf(hit.row) };
}

/** Returns the ids of the longest chain of live descendants that must finish in sequence. */
export async function longestChainUnder(rows: Rows, top: string): Promise<string[]> {
  const live = new Set<string>();
  for await (const item of descendants(rows, top, "namespace", undefined))
    if (item && isLive(item)) live.add(item.id);
  const laterThan = successors(rows, (id) => live.has(id));

  /** The longest chain that starts at each milestone. Live items never form a cycle. */
  const chains = new Map<Milestone, Chain | undefined>();
  const ends = [...live].map(end);
  const stack = [...ends];
  for (let milestone = stack.at(-1); milestone; milestone = stack.at(-1)) {
    const later = await laterThan(milestone);
    const unknown = later.filter((one) => !chains.has(one));
    for (const one of unknown) stack.push(one);
    if (unknown.length > 0) continue;
    stack.pop();
    const [id, rest] = [itemOf(milestone), longest(later.map((one) => chains.get(one)))];
    chains.set(milestone, milestone === end(id) ? { id, rest, length: lengthOf(rest) + 1 } : rest);
  }
  const ids: string[] = [];
  for (let link = longest(ends.map((one) => chains.get(one))); link; link = link.rest)
    ids.push(link.id);
  return ids;
}

interface Chain {
  readonly id: string;
  readonly length: number;
  readonly rest: Chain | undefined;
}

const lengthOf = (chain: Chain | undefined): number => chain?.length ?? 0;
const longest = (chains: readonly (Chain | undefined)[]): Chain | undefined =>
  chains.reduce((best, one) => (lengthOf(one) > lengthOf(best) ? one : best), undefined);
