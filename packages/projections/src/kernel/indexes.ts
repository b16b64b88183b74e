import {
  defaultScope,
  FoldworkError,
  type Json,
  limits,
  quote,
  type Scope,
} from "@foldwork/events";
import {
  checkTuple,
  encodeKey,
  encodePart,
  encodeTuple,
  type Key,
  type KeyPart,
  type Reach,
  scopePrefix,
  type Tuple,
  tupleEnd,
} from "./keys.ts";

type Parts = readonly [] | readonly [KeyPart, ...KeyPart[]] | Tuple;

interface IndexSettings {
  /** Keep counts for every prefix of the tuple, or for prefixes of up to this many parts. */
  readonly counted?: boolean | number;
  /** Also serve `allNamespaces`, or with "realms" both that and `allRealms`. */
  readonly across?: "namespaces" | "realms";
}

/**
 * Defines an index by mapping a row to one tuple, to `undefined` for no entry, or to several tuples
 * with `each`.
 */
export type IndexOptions<Row> =
  | ((row: Row) => Parts | undefined)
  | (IndexSettings & { by(row: Row): Parts | undefined })
  | (IndexSettings & { each(row: Row): readonly Parts[] | undefined });

export interface Index {
  readonly name: string;
  readonly reaches: readonly Reach[];
  /** The number of parts in the longest prefix that has a stored count; -1 for no counts. */
  readonly countedParts: number;
  tuples(row: Json): readonly Tuple[];
}

/** A row's tuples in each index, in the order of the projection's indexes. */
export type Placement = readonly (readonly Tuple[])[];

const reachesOf = new Map<unknown, readonly Reach[]>([
  [undefined, ["namespace"]],
  ["namespaces", ["namespace", "realm"]],
  ["realms", ["namespace", "realm", "store"]],
]);
const reachMarks: Record<Reach, string> = { namespace: ":", realm: "/", store: "*" };
const none: readonly Tuple[] = [];

export function compileIndex(name: string, options: IndexOptions<Json>, owner: string): Index {
  const index = typeof options === "function" ? { by: options } : options;
  const what = `index ${quote(name)} of ${owner}`;
  const refuse = (problem: string): FoldworkError =>
    new FoldworkError("invalid_input", `${what} ${problem}`);
  if (!/^\w{1,40}$/.test(name)) throw refuse("needs a name of at most 40 letters, digits and _");
  if (!index || "by" in index === "each" in index)
    throw refuse("is a function, { by } or { each }");
  const reaches = reachesOf.get(index.across);
  if (!reaches) throw refuse('goes across "namespaces" or "realms"');

  const entry = `an entry of index ${quote(name)}`;
  const check = (tuple: Tuple): Tuple => checkTuple(tuple, entry, limits.keyBytes);
  const { counted = false } = index;
  return {
    name,
    reaches,
    countedParts: typeof counted === "number" ? counted : counted ? Number.POSITIVE_INFINITY : -1,
    tuples(row) {
      if ("each" in index) return index.each(row)?.map(check) ?? none;
      const tuple = index.by(row);
      return tuple === undefined ? none : [check(tuple)];
    },
  };
}

export function placementOf(indexes: readonly Index[], row: Json | undefined): Placement {
  return row === undefined ? [] : indexes.map((index) => index.tuples(row));
}

/** Returns the prefix of an index's entries and counts for a query of this reach. */
export function indexPrefix(index: Index, scope: Scope, reach: Reach): string {
  return index.name + reachMarks[reach] + scopePrefix(scope, reach);
}

/**
 * Returns the default scope within a wider reach. Most rows live there, so they get no extra index
 * entries for that reach. A wide query merges in that scope's own entries instead.
 */
export function homeOf({ realm }: Scope, reach: Reach): Scope {
  return reach === "store" ? defaultScope : { realm, namespace: defaultScope.namespace };
}

function isHome({ realm, namespace }: Scope, reach: Reach): boolean {
  return (
    namespace === defaultScope.namespace && (reach === "realm" || realm === defaultScope.realm)
  );
}

/**
 * Returns an index entry without its prefix. The scope comes last, to distinguish equal keys in
 * different namespaces.
 */
export function entryPosition(tuple: Tuple, key: Key, scope: Scope, reach: Reach): string {
  return encodeTuple(tuple) + entrySuffix(key, scope, reach);
}

/**
 * Returns the prefix of the counts at one depth. They are contiguous, so `groups` reads one range.
 */
export function countPrefix(prefix: string, depth: number): string {
  return prefix + encodePart(depth);
}

/** The fields that identify a row in its index entries. */
export interface Placed {
  readonly id: string;
  readonly key: Key;
  readonly scope: Scope;
}

/** Called when an index entry is added (`by` is 1) or removed (`by` is -1). */
type Visit = (entry: string, by: 1 | -1, index: Index, prefix: string, tuple: Tuple) => void;

/** Calls `visit` for each entry added or removed when a row's tuples in one index change. */
export function forEachEntryChange(
  index: Index,
  { key, scope }: Placed,
  before: readonly Tuple[] = none,
  after: readonly Tuple[] = none,
  visit: Visit,
): void {
  if (sameTuples(before, after)) return;
  const gone = before.map(encodeTuple);
  const come = after.map(encodeTuple);
  for (const reach of index.reaches) {
    if (reach !== "namespace" && isHome(scope, reach)) continue;
    const prefix = indexPrefix(index, scope, reach);
    const suffix = entrySuffix(key, scope, reach);
    for (const at of onlyIn(gone, come))
      visit(prefix + gone[at] + suffix, -1, index, prefix, before[at] ?? []);
    for (const at of onlyIn(come, gone))
      visit(prefix + come[at] + suffix, 1, index, prefix, after[at] ?? []);
  }
}

const firstOnly = [0];

/** Returns the array index of each distinct string in `texts` that is not in `others`. */
function onlyIn(texts: readonly string[], others: readonly string[]): readonly number[] {
  if (texts.length === 0) return [];
  if (texts.length === 1) return others.includes(texts[0] ?? "") ? [] : firstOnly;
  const seen = new Set(others);
  return texts.flatMap((text, at) => (seen.size < seen.add(text).size ? at : []));
}

/** Accumulates the changes to one table's index entries and counts as its rows change. */
export class IndexChanges {
  readonly added: { entry: string; id: string }[] = [];
  readonly removed: string[] = [];
  readonly #counts = new Map<string, { prefix: string; part: string; count: number }>();

  /** The net change of each count. `part` is the prefix's last part, as JSON. */
  get counts(): { prefix: string; part: string; count: number }[] {
    return [...this.#counts.values()].filter(({ count }) => count !== 0);
  }

  move(indexes: readonly Index[], row: Placed, from: Placement, to: Placement): void {
    const visit: Visit = (entry, by, index, prefix, tuple) => {
      if (by > 0) this.added.push({ entry, id: row.id });
      else this.removed.push(entry);
      this.#count(index, prefix, tuple, by);
    };
    let place = 0;
    for (const index of indexes) forEachEntryChange(index, row, from[place], to[place++], visit);
  }

  #count(index: Index, start: string, tuple: Tuple, by: number): void {
    for (let depth = Math.min(index.countedParts, tuple.length); depth >= 0; depth--) {
      const prefix = countPrefix(start, depth) + encodeTuple(tuple.slice(0, depth));
      const known = this.#counts.get(prefix);
      if (known) known.count += by;
      else
        this.#counts.set(prefix, {
          prefix,
          part: JSON.stringify(tuple[depth - 1] ?? null),
          count: by,
        });
    }
  }
}

function entrySuffix(key: Key, scope: Scope, reach: Reach): string {
  const own = tupleEnd + encodeKey(key);
  if (reach === "namespace" || isHome(scope, reach)) return own;
  // Append only the part of the scope that the prefix lacks, so that the longest entry still fits a
  // PostgreSQL index.
  return own + scopePrefix(scope, "namespace").slice(scopePrefix(scope, reach).length);
}

function sameTuples(a: readonly Tuple[], b: readonly Tuple[]): boolean {
  if (a === b) return true;
  return (
    a.length === b.length &&
    a.every((tuple, place) => {
      const other = b[place];
      return tuple.length === other?.length && tuple.every((part, at) => part === other[at]);
    })
  );
}
