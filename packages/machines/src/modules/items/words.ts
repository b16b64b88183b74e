// Text search over items. There is no index, so a search reads every item, and writes cost nothing
// extra.

import { FoldworkError, type ItemStatus, quote } from "@foldwork/events";
import {
  encodeKey,
  evidence,
  type Hit,
  type Item,
  isLive,
  items,
  type Rows,
} from "@foldwork/projections";
import { HitSorter } from "./ranges.ts";
import { hasLabels } from "./ready.ts";

/** Narrows a search. */
export interface SearchFilter {
  /** Every status by default. */
  readonly status?: ItemStatus | readonly ItemStatus[];
  readonly labels?: readonly string[];
}

const maxWords = 30;
/** The accents of Latin, Greek and Cyrillic, and the vowel points of Hebrew and Arabic. */
const accents = /[\u0300-\u036f]|[\u0591-\u05bd]|[\u064b-\u0652]/g;
/** Replacements for the letters that Unicode normalization does not decompose. */
const plainLetters: Readonly<Record<string, string>> = {
  Ø: "O",
  Ł: "L",
  Đ: "D",
  Ħ: "H",
  Æ: "AE",
  Œ: "OE",
};
const letter = String.raw`[\p{L}\p{N}\p{M}]`;
/** Matches a letter of a script that has no spaces between words, or that attaches particles. */
const unspaced = `[${["Han", "Hira", "Kana", "Hang", "Thai", "Laoo", "Khmr", "Mymr", "Tibt"]
  .map((script) => `\\p{scx=${script}}`)
  .join("")}]`;
const word = new RegExp(`${letter}+|\\p{Extended_Pictographic}`, "gu");
const needsNoSpace = new RegExp(`^(?:${unspaced}|(?!${letter}))`, "u");

/** Normalizes text for matching, by removing accents and folding case. */
function folded(text: string): string {
  const bare = text.normalize("NFKD").replace(accents, "").normalize("NFC");
  return bare
    .toLowerCase()
    .toUpperCase()
    .replace(/[ØŁĐĦÆŒ]/g, (one) => plainLetters[one] ?? one);
}

/**
 * Returns a pattern for each search term, which matches at the start of a word. A term holds no
 * regular expression syntax, so it needs no escaping.
 */
function patternsOf(words: string): RegExp[] {
  const terms = [...new Set(folded(words).match(word))];
  if (terms.length === 0 || terms.length > maxWords)
    throw new FoldworkError("invalid_input", `items.search: words: give 1 to ${maxWords} words`);
  const start = `(?<!(?!${unspaced})${letter})`;
  return terms.map((term) => new RegExp(needsNoSpace.test(term) ? term : start + term, "u"));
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
  const patterns = patternsOf(words);
  const all = 2 ** patterns.length - 1;
  /** Returns a bitmask of the search terms that the text contains. */
  function bitsOf(text: string | null): number {
    const plain = folded(text ?? "");
    return patterns.reduce((bits, one, at) => (one.test(plain) ? bits | (1 << at) : bits), 0);
  }

  const inComments = new Map<string, number>();
  for await (const { row } of rows.scan(evidence)) {
    const bits = bitsOf(row.text);
    if (bits) inComments.set(row.itemId, bits | (inComments.get(row.itemId) ?? 0));
  }
  const found = new HitSorter();
  for await (const hit of rows.scan(items)) {
    const { row: item } = hit;
    if (!hasLabels(item, labels) || ![status ?? item.status].flat().includes(item.status)) continue;
    const inTitle = bitsOf(item.title);
    if (
      inTitle !== all &&
      (inTitle | (inComments.get(item.id) ?? 0) | bitsOf(item.description)) !== all
    )
      continue;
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
  for await (const { row } of rows.scan(items, { faults: [] }))
    if (row.id.endsWith(ending) && matches.push(row.id) > maxListed) break;
  if (matches.length < 2) return matches[0];
  const listed = matches.map((id, at) => (at < maxListed ? quote(id) : "…")).join(", ");
  throw new FoldworkError("conflict", `several ids end in ${quote(ending)}: ${listed}`, {
    matches: matches.slice(0, maxListed),
  });
}
