// Finds items by their words, or by the end of their id. Where the store has an index of those, it
// gives the candidates. Otherwise every item is one. The answer is the same either way.

import { FoldworkError, type ItemStatus, quote } from "@foldwork/events";
import type { Selection } from "@foldwork/projections";
import {
  comparePositions,
  encodeKey,
  evidence,
  folded,
  type Hit,
  type Item,
  isLive,
  items,
  itemWords,
  Rows,
  reversed,
  shortestOf,
  startingWith,
  termsOf,
  wordsIndex,
} from "@foldwork/projections";
import { HitSorter } from "./ranges.ts";
import { hasLabels } from "./ready.ts";

/** Narrows a search. */
export interface SearchFilter {
  /** Every status by default. */
  readonly status?: ItemStatus | readonly ItemStatus[];
  readonly labels?: readonly string[];
}

/** With more candidates than this, reading every item is about as fast. */
const maxCandidates = 10_000;

/** Returns the ids of the items that may be in every one of these ranges of the index, or `undefined` to read all. */
async function candidatesIn(
  rows: Rows,
  ranges: readonly Selection[],
): Promise<string[] | undefined> {
  const index = await rows.source.itemWords?.(rows.scope);
  if (!index) return undefined;
  const scans = ranges.map((range) =>
    new Rows(index.source, rows).scan(itemWords, { ...range, expected: 16 }),
  );
  const ids = await shortestOf(scans, ({ key }) => key[0], maxCandidates);
  return ids && [...new Set([...ids, ...index.changed])];
}

async function* itemsAmong(rows: Rows, ids: readonly string[]): AsyncGenerator<Hit<Item>, void> {
  for await (const [, id] of rows.preloading(ids, (one) => [[items, one]])) {
    const row = await rows.get(items, id);
    if (row) yield { ...rows.scope, key: id, row, position: "", bytes: JSON.stringify(row).length };
  }
}

/**
 * Yields the items that match every word. Items with every word in the title come first, then live
 * items before finished ones, then the most recently updated.
 */
export async function* itemsWithWords(
  rows: Rows,
  { words, status, labels = [] }: { words: string } & SearchFilter,
  after: string | undefined,
): AsyncGenerator<Hit<Item>, void> {
  const terms = termsOf(words, "items.search");
  const all = 2 ** terms.length - 1;
  /** Returns a bitmask of the search terms that the text contains. */
  function bitsOf(text: string | null): number {
    const plain = folded(text ?? "");
    return terms.reduce((bits, { start }, at) => (start.test(plain) ? bits | (1 << at) : bits), 0);
  }

  const inComments = new Map<string, number>();
  async function readComments(selection: Selection): Promise<void> {
    for await (const { row } of rows.scan(evidence, selection)) {
      const bits = bitsOf(row.text);
      if (bits) inComments.set(row.itemId, bits | (inComments.get(row.itemId) ?? 0));
    }
  }

  const ids = await candidatesIn(
    rows,
    terms.map(({ token }) => startingWith(wordsIndex, token)),
  );
  if (!ids) await readComments({});
  const found = new HitSorter();
  for await (const hit of ids ? itemsAmong(rows, ids) : rows.scan(items)) {
    const { row: item } = hit;
    if (!hasLabels(item, labels) || ![status ?? item.status].flat().includes(item.status)) continue;
    const inTitle = bitsOf(item.title);
    const inItem = inTitle === all ? all : inTitle | bitsOf(item.description);
    if (ids && inItem !== all) await readComments({ equals: [item.id] });
    if ((inItem | (inComments.get(item.id) ?? 0)) !== all) continue;
    const position = encodeKey([
      inTitle !== all,
      !isLive(item),
      -Date.parse(item.updatedAt),
      item.id,
    ]);
    found.add({ ...hit, position });
  }
  yield* found.inOrder(rows, after);
}

const maxListed = 10;

/**
 * Returns `ending` if an item has exactly that id, and otherwise the only id with that suffix, if
 * any. Throws `conflict` if several ids match.
 */
export async function idEndingIn(rows: Rows, ending: string): Promise<string | undefined> {
  if (await rows.get(items, ending)) return ending;
  const matches: string[] = [];
  const ids = await candidatesIn(rows, [startingWith("ending", reversed(ending))]);
  const hits = ids
    ? itemsAmong(rows, ids.filter((id) => id.endsWith(ending)).sort(comparePositions))
    : rows.scan(items, { faults: [] });
  for await (const { row } of hits)
    if (row.id.endsWith(ending) && matches.push(row.id) > maxListed) break;
  if (matches.length < 2) return matches[0];
  const listed = matches.map((id, at) => (at < maxListed ? quote(id) : "…")).join(", ");
  throw new FoldworkError("conflict", `several ids end in ${quote(ending)}: ${listed}`, {
    matches: matches.slice(0, maxListed),
  });
}
