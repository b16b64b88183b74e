// Helpers for finding items in order when several index ranges could answer a query, and any of
// them could be far larger than the others.

import type { Hit, Item, Reach, RowFault, Rows } from "@foldwork/projections";
import { comparePositions, edges, items } from "@foldwork/projections";
import { skippingFaults } from "../../kernel/faults.ts";
import { sourcesOf, targetsOf } from "../edges/order.ts";

/** The result of examining one item: a hit if the item matches, or `undefined` for a miss. */
export type Candidate = Hit<Item> | undefined;

/** The number of misses allowed in the ordered range before the other ranges are tried. */
const missesBeforeFallback = 16;

/**
 * Yields the matching hits of `ordered`. Each of `others` has the same hits in no useful order, and
 * advances one step for each miss in `ordered`. The first range to end supplies the remaining hits,
 * so the cost is proportional to the smallest range.
 */
export async function* fromSmallest(
  rows: Rows,
  ordered: AsyncIterable<Candidate>,
  others: readonly AsyncIterator<Candidate, void>[],
  after: string | undefined,
): AsyncGenerator<Hit<Item>, void> {
  const alternatives = others.map((candidates) => ({ candidates, found: new HitSorter() }));
  let misses = 0;
  for await (const hit of ordered) {
    if (hit) {
      after = hit.position;
      yield hit;
    } else if (++misses > missesBeforeFallback) {
      for (const { candidates, found } of alternatives) {
        const { done, value } = await candidates.next();
        if (done) return yield* found.inOrder(rows, after);
        found.add(value);
      }
    }
  }
}

/** Collects hits to be sorted. Rows may be large, so they are dropped and read again on output. */
export class HitSorter {
  readonly #places: Omit<Hit<Item>, "row">[] = [];

  add(candidate: Candidate): void {
    if (!candidate) return;
    const { row, ...place } = candidate;
    this.#places.push(place);
  }

  async *inOrder(
    rows: Rows,
    after: string | undefined,
    descending = false,
  ): AsyncGenerator<Hit<Item>, void> {
    const way = descending ? -1 : 1;
    const places = this.#places
      .filter(({ position }) => after === undefined || way * comparePositions(position, after) > 0)
      .sort((a, b) => way * comparePositions(a.position, b.position));
    for (const place of places) {
      const row = await rows.within(place).get(items, String(place.key));
      if (row) yield { ...place, row };
    }
  }
}

/**
 * Yields the ancestor's descendants in each namespace within `reach`. Yields `undefined` after each
 * namespace, which `fromSmallest` counts as a miss.
 */
export async function* descendants(
  rows: Rows,
  ancestor: string,
  reach: Reach,
  faults: RowFault[] | undefined,
): AsyncGenerator<Item | undefined, void> {
  const scopes = reach === "namespace" ? [rows.scope] : rows.scopes(edges, reach, "namespace");
  for await (const scope of scopes) {
    const own = rows.within(scope);
    const seen = new Set([ancestor]);
    for (const id of seen) {
      for await (const child of sourcesOf(own, id, "parent")) {
        if (seen.size === seen.add(child).size) continue;
        const load = (): Promise<Item | undefined> => own.get(items, child);
        yield await (faults ? skippingFaults(faults, load) : load());
      }
    }
    yield undefined;
  }
}

/**
 * Whether the item is a descendant of `ancestor`, found by walking up its parents. `outside` caches
 * the items already known not to be descendants.
 */
export async function isUnder(
  rows: Rows,
  item: Item,
  ancestor: string,
  outside: Set<string>,
): Promise<boolean> {
  if (item.dependents === 0) return false;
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
