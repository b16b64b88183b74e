// Searches a projection that has `search`.

import type { Json } from "@foldwork/events";
import { FoldworkError, quote } from "@foldwork/events";
import type { AnyProjection, Hit, Key, KeyedRow, Positioned, Rows } from "@foldwork/projections";
import {
  comparePositions,
  definitionOf,
  encodeKey,
  encodeTuple,
  folded,
  shortestOf,
  startingWith,
  termsOf,
  wordsIndex,
} from "@foldwork/projections";

/**
 * Yields the rows that match every word, best first. A term counts for more in an earlier text, and
 * double as a whole word. Of equal rows, the one with less text comes first.
 */
export async function* rowsWithWords(
  rows: Rows,
  projection: AnyProjection,
  words: string,
  after: string | undefined,
): AsyncGenerator<Positioned & KeyedRow<Json, Key>, void> {
  const { name, options } = definitionOf(projection);
  const { search } = options;
  if (!search)
    throw new FoldworkError(
      "invalid_input",
      `projection ${quote(name)} cannot be searched; give it search: (row) => [texts]`,
    );
  const terms = termsOf(words, `projections.${name}.search`);

  function placeOf({ key, row, bytes }: Hit<Json>): (Positioned & { key: Key }) | undefined {
    const texts = search?.(row).map((text) => folded(text ?? "")) ?? [];
    const scores = terms.map(({ start, whole }) =>
      texts.reduce(
        (best, text, at) =>
          Math.max(best, start.test(text) ? (whole.test(text) ? 2 : 1) / (at + 1) : 0),
        0,
      ),
    );
    if (scores.includes(0)) return undefined;
    const score = scores.reduce((sum, one) => sum + one);
    return { key, bytes, position: encodeTuple([-score, texts.join("").length]) + encodeKey(key) };
  }

  const scans = terms.map(({ token }) => rows.scan(projection, startingWith(wordsIndex, token)));
  const places = (await shortestOf(scans, placeOf))?.filter((place) => place !== undefined) ?? [];
  // A row has a hit for each of its words that begins with the term.
  let last = after ?? "";
  for (const place of places.sort((a, b) => comparePositions(a.position, b.position))) {
    if (comparePositions(place.position, last) <= 0) continue;
    last = place.position;
    yield { ...place, row: (await rows.get(projection, place.key)) ?? null };
  }
}
