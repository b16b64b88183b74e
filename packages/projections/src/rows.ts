import {
  FoldworkError,
  type Frozen,
  hasCode,
  type Json,
  limits,
  quote,
  type Scope,
  validateNow,
} from "@foldwork/events";
import { type AnyProjection, type Definition, definitionOf, type Projection } from "./define.ts";
import { corruptRow, parseRow, type RowValue, unreadable } from "./fold.ts";
import { countPrefix, indexPrefix } from "./indexes.ts";
import { type Key, type KeyPart, type Reach, rowId, successor } from "./keys.ts";
import type { RowFault } from "./paging.ts";
import { baseOf, equalsOf, findIndex, isBounded, rangeOf, rest, type Selection } from "./ranges.ts";
import type { IndexedRow, Range, RangePage, Source, TableRanges } from "./source.ts";

export interface Scan extends Selection {
  readonly descending?: boolean;
  /** The position of the last hit already seen. */
  readonly after?: string;
  /** How many hits the caller is likely to take. More are fetched as they are asked for. */
  readonly expected?: number;
  /** Unreadable rows are noted here and passed over. Without it they throw. */
  readonly faults?: RowFault[];
}

export interface Hit<Row, K = Key> extends Scope {
  /** Its place after the `equals` parts, so hits of several prefixes can be merged. */
  readonly position: string;
  readonly key: K;
  readonly row: Row;
}

/** How far a list or a feed reaches beyond its own namespace. */
export interface ReachOptions {
  /** Every namespace of this realm. */
  readonly allNamespaces?: boolean;
  /** Every realm. Only on the root engine. */
  readonly allRealms?: boolean;
}

/** A scope, and whether its holder may look beyond its realm. */
export interface Access {
  readonly scope: Scope;
  readonly root: boolean;
}

export function reachOf({ root }: Access, { allNamespaces, allRealms }: ReachOptions): Reach {
  if (!allRealms) return allNamespaces ? "realm" : "namespace";
  if (root) return "store";
  throw new FoldworkError("forbidden", "allRealms is for the root engine; a scope sees one realm");
}

/** Reads the rows of any projection, within one scope and one state of the store. */
export class Rows implements Access {
  readonly source: Source;
  readonly scope: Scope;
  readonly root: boolean;

  constructor(source: Source, { scope, root }: Access) {
    this.source = source;
    this.scope = scope;
    this.root = root;
  }

  get now(): string {
    return this.source.now;
  }

  /** For following up a hit from another namespace. */
  within({ realm, namespace }: Scope): Rows {
    if (realm === this.scope.realm && namespace === this.scope.namespace) return this;
    return new Rows(this.source, { scope: { realm, namespace }, root: this.root });
  }

  get<Row, Indexes, K extends Key>(
    projection: Projection<Row, Indexes, K>,
    key: NoInfer<K>,
  ): Promise<Frozen<Row> | undefined>;
  get(projection: AnyProjection, key: Key): Promise<Json | undefined>;
  async get(projection: AnyProjection, key: Key): Promise<Json | undefined> {
    const definition = definitionOf(projection);
    const table = await this.source.table(definition);
    const value = await table.get(rowId(this.scope, key));
    return value === undefined ? undefined : checked(definition, key, value);
  }

  scan<Row, Indexes, K extends Key>(
    projection: Projection<Row, Indexes, K>,
    scan?: Scan,
  ): AsyncGenerator<Hit<Frozen<Row>, K>, void>;
  scan(projection: AnyProjection, scan?: Scan): AsyncGenerator<Hit<Json>, void>;
  async *scan(projection: AnyProjection, scan: Scan = {}): AsyncGenerator<Hit<Json>, void> {
    const definition = definitionOf(projection);
    const base = baseOf(definition, this.scope, scan);
    const fetch = async (range: RangePage): Promise<IndexedRow[]> => {
      const table = await this.#ranges(definition, scan);
      if (scan.index !== undefined) return table.indexed(range);
      return (await table.rows(range)).map((found) => ({ entry: found.id, id: found.id, found }));
    };
    for await (const page of pages(base, scan, fetch, ({ entry }) => entry)) {
      for (const indexed of page) {
        const hit = hitOf(definition, indexed, base, scan.faults);
        if (hit) yield hit;
      }
    }
  }

  async count(projection: AnyProjection, selection: Selection): Promise<number> {
    const definition = definitionOf(projection);
    const range = rangeOf(baseOf(definition, this.scope, selection), selection);
    const table = await this.#ranges(definition, selection);
    if (selection.index === undefined) return table.size("rows", range);
    const from = this.#counts(
      definition,
      selection.index,
      selection,
      selection.equals?.length ?? 0,
    );
    if (from === undefined || isBounded(selection)) return table.size("entries", range);
    const [kept] = await table.counts({ from, to: successor(from), descending: false, limit: 1 });
    return kept?.count ?? 0;
  }

  /** Each value of the part after `equals`, with its count. */
  async *groups(
    projection: AnyProjection,
    scan: Scan & { index: string },
  ): AsyncGenerator<{ position: string; key: KeyPart; count: number }, void> {
    const definition = definitionOf(projection);
    const depth = (scan.equals?.length ?? 0) + 1;
    const base = this.#counts(definition, scan.index, scan, depth);
    if (base === undefined) {
      throw new FoldworkError(
        "invalid_input",
        `index ${quote(scan.index)} of projection ${quote(definition.name)} keeps no counts for part ${depth}; declare it with counted: true`,
      );
    }
    const table = await this.#ranges(definition, scan);
    const fetch = table.counts.bind(table);
    for await (const page of pages(base, scan, fetch, ({ prefix }) => prefix)) {
      for (const { prefix, part, count } of page) {
        yield { position: prefix.slice(base.length), key: JSON.parse(part), count };
      }
    }
  }

  async #ranges(projection: Definition, { reach }: Selection): Promise<TableRanges> {
    return (await this.source.table(projection, reach)).ranges();
  }

  /** Where the kept counts of this depth begin, if there are any. */
  #counts(
    projection: Definition,
    name: string,
    selection: Selection,
    depth: number,
  ): string | undefined {
    const { reach = "namespace" } = selection;
    const index = findIndex(projection, name, reach);
    if (depth > index.countedParts) return undefined;
    return countPrefix(indexPrefix(index, this.scope, reach), depth) + equalsOf(selection);
  }
}

/** Reads a range by keyset, so that no cursor stays open between pages. */
export async function* pages<Stored>(
  base: string,
  scan: Scan,
  fetch: (range: RangePage) => Promise<Stored[]>,
  positionOf: (stored: Stored) => string,
): AsyncGenerator<Stored[], void> {
  const { descending = false, after, expected = limits.defaultPage } = scan;
  let range: Range = rangeOf(base, scan);
  if (after !== undefined) range = rest(range, base + after, descending);
  for (let limit = expected; ; limit = Math.min(limit * 4, limits.page)) {
    const page = await fetch({ from: range.from, to: range.to, descending, limit });
    yield page;
    const last = page.at(-1);
    if (last === undefined || page.length < limit) return;
    range = rest(range, positionOf(last), descending);
  }
}

function hitOf(
  projection: Definition,
  { entry, id, found }: IndexedRow,
  base: string,
  faults: RowFault[] | undefined,
): Hit<Json> | undefined {
  const label = found && parseRow(found.key);
  const key = label === undefined || label === unreadable ? undefined : (label as Key);
  try {
    if (!found) throw corruptRow(projection, id, "an index lists it, but it is gone");
    if (key === undefined) throw corruptRow(projection, id, "its key is not JSON");
    const row = checked(projection, key, parseRow(found.row));
    const { realm, namespace } = found;
    return { position: entry.slice(base.length), key, row, realm, namespace };
  } catch (error) {
    if (!faults || !hasCode(error, "corrupt")) throw error;
    faults.push({ key: key ?? id, message: error.message });
    return undefined;
  }
}

function checked(projection: Definition, key: Key, row: RowValue): Json {
  if (row === unreadable || row === undefined) throw corruptRow(projection, key, "it is not JSON");
  const { schema } = projection.options;
  try {
    if (schema) validateNow(schema, row, "its check");
  } catch (error) {
    throw hasCode(error, "invalid_input") && error.details.issues
      ? corruptRow(projection, key, error.message)
      : error;
  }
  return row;
}
