// Splits and normalizes text for searching, alike on every store. A term matches at the start of a
// word, or anywhere in a script that has no spaces. An index has a token for each place where a term
// may match, so the tokens that begin with a term's own token find every row that it matches.
import { FoldworkError, type Json } from "@foldwork/events";
import type { Index } from "./indexes.ts";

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
const symbol = String.raw`\p{Extended_Pictographic}`;
/** Matches a letter of a script that has no spaces between words, or that attaches particles. */
const unspaced = `[${["Han", "Hira", "Kana", "Hang", "Thai", "Laoo", "Khmr", "Mymr", "Tibt"].map((script) => `\\p{scx=${script}}`).join("")}]`;
const wordStart = `(?<!(?!${unspaced})${letter})`;

const word = new RegExp(`${letter}+|${symbol}`, "gu");
const needsNoSpace = new RegExp(`^(?:${unspaced}|(?!${letter}))`, "u");
/** Matches the first character of each token, and captures the token. Tokens are cut short to keep the index small. */
const token = new RegExp(
  `(?=((?=${unspaced})${letter}{1,3}|${wordStart}${letter}{1,16}|${symbol})).`,
  "gsu",
);

/** Normalizes text for matching, by removing accents and folding case. */
export function folded(text: string): string {
  const bare = text.normalize("NFKD").replace(accents, "").normalize("NFC");
  return bare
    .toLowerCase()
    .toUpperCase()
    .replace(/[ØŁĐĦÆŒ]/g, (one) => plainLetters[one] ?? one);
}

export function tokensOf(text: string | null | undefined): string[] {
  if (typeof (text ?? "") !== "string") throw new Error("search must return a list of strings");
  return [...new Set(Array.from(folded(text ?? "").matchAll(token), ([, found = ""]) => found))];
}

/** One word of a search. Its patterns are for `folded` text. */
export interface Term {
  readonly start: RegExp;
  readonly whole: RegExp;
  readonly token: string;
}

/** A term holds no regular expression syntax, so it needs no escaping. */
export function termsOf(words: string, what: string): Term[] {
  const terms = [...new Set(folded(words).match(word))];
  if (terms.length === 0 || terms.length > maxWords)
    throw new FoldworkError("invalid_input", `${what}: words: give 1 to ${maxWords} words`);
  return terms.map((term) => {
    const start = needsNoSpace.test(term) ? term : wordStart + term;
    const [[, first = term] = []] = term.matchAll(token);
    return {
      start: new RegExp(start, "u"),
      whole: new RegExp(`${start}(?!${letter})`, "u"),
      token: first,
    };
  });
}

/** The name of the index of tokens. No index of a user's can have it. */
export const wordsIndex = "$words";

export function wordIndex(textsOf: (row: Json) => readonly (string | null | undefined)[]): Index {
  return {
    name: wordsIndex,
    reaches: ["namespace"],
    countedParts: -1,
    tuples: (row) => [...new Set(textsOf(row).flatMap(tokensOf))].map((one) => [one]),
  };
}

/** Selects the entries of an index that begin with this text. */
export function startingWith(
  index: string,
  text: string,
): { index: string; gte: string; lt: string } {
  return { index, gte: text, lt: `${text}\u{10FFFF}` };
}

/**
 * Reads several sequences in turn until one ends, and returns what `keep` gave for that one. Every
 * match of a search is among the hits of each term, so it costs what its rarest term does. Gives up
 * with `undefined` once each has passed `maxHits`.
 */
export async function shortestOf<Hit, Kept>(
  sequences: readonly AsyncIterator<Hit, void>[],
  keep: (hit: Hit) => Kept,
  maxHits = Number.POSITIVE_INFINITY,
): Promise<Kept[] | undefined> {
  const kept = sequences.map((): Kept[] => []);
  for (let hits = 0; hits <= maxHits; hits++) {
    for (const [place, sequence] of sequences.entries()) {
      const next = await sequence.next();
      if (next.done) return kept[place];
      kept[place]?.push(keep(next.value));
    }
  }
  return undefined;
}
