// This file is the read side of projections. `Rows` gets, scans, counts and groups rows for one
// scope, from one consistent state of the store, and never writes. A read stays in its own
// namespace unless it asks for a wider reach, and `reachOf` grants all realms only to the root
// engine. A scan yields rows in position order and fetches pages on demand. Rows in the default
// namespace have no entries in the wider ranges of an index, so a wide query merges two ranges.
// Every row returned has passed the projection's schema, if there is one. An unreadable row throws
// `corrupt`, or is reported in the scan's `faults`; it is never silently skipped.

import type { Awaitable } from "@foldwork/events";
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
import { refuseHalted } from "./halted.ts";
import { countPrefix, homeOf, indexPrefix } from "./indexes.ts";
import {
  afterParts,
  comparePositions,
  type Key,
  type KeyPart,
  type Reach,
  rowId,
  scopePrefix,
  successor,
} from "./keys.ts";
import { merge, type RowFault } from "./paging.ts";
import { baseOf, equalsOf, findIndex, isBounded, rangeOf, type Selection } from "./ranges.ts";
import type { Listed, RangePage, Source, StoredCount, TableRanges, TableSource } from "./source.ts";
import type { PagedScan } from "./stored.ts";
import { pages } from "./stored.ts";

export interface Scan extends PagedScan {
  /** Collects unreadable rows, which the scan then skips. Without this list, such a row throws. */
  readonly faults?: RowFault[];
  /**
   * Names the other rows that the caller will read for a hit, so that they are preloaded a page at
   * a time.
   */
  alongside?(hit: Hit<never>): readonly RowName[];
}

/** Identifies a row by its projection and its key. */
export type RowName = readonly [projection: AnyProjection, key: Key];

/** A row that a scan found, with its key and its scope. */
export interface Hit<Row, K = Key> extends Scope {
  /**
   * The hit's position without the `equals` prefix, so that scans of different prefixes can be
   * merged.
   */
  readonly position: string;
  readonly key: K;
  readonly row: Row;
  readonly bytes: number;
}

export interface Group {
  readonly position: string;
  readonly key: KeyPart;
  readonly count: number;
}

/** The scope and reach of one of the ranges that a query reads. */
interface ScopeRange {
  readonly scope: Scope;
  readonly reach: Reach;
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

  /** Returns a reader for another scope, such as that of a hit from another namespace. */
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
    const id = rowId(this.scope, key);
    const opening = this.#table(definition);
    const table = opening instanceof Promise ? await opening : opening;
    const found = table.get(id);
    const row = found instanceof Promise ? await found : found;
    return row === undefined ? undefined : checked(definition, { id, key, row }, table);
  }

  /** Fetches rows together that are about to be read one by one. */
  preload(names: readonly RowName[]): Promise<void> {
    return this.#preload(names.map(([projection, key]) => [projection, rowId(this.scope, key)]));
  }

  /**
   * Yields each `[index, element]` of a list, and preloads the rows that the elements need, a page
   * at a time.
   */
  async *preloading<T>(
    list: readonly T[],
    namesOf: (one: T) => readonly RowName[],
  ): AsyncGenerator<[number, T], void> {
    for (const [at, one] of list.entries()) {
      if (at % limits.page === 0)
        await this.preload(list.slice(at, at + limits.page).flatMap(namesOf));
      yield [at, one];
    }
  }

  async #preload(wanted: readonly [AnyProjection, string][]): Promise<void> {
    const loads: [TableSource, string[]][] = [];
    for (const projection of new Set(wanted.map(([one]) => one))) {
      const ids = wanted.filter(([one]) => one === projection).map(([, id]) => id);
      loads.push([await this.#table(definitionOf(projection)), ids]);
    }
    await Promise.all(loads.map(([table, ids]) => table.preload?.(ids)));
  }

  scan<Row, Indexes, K extends Key>(
    projection: Projection<Row, Indexes, K>,
    scan?: Scan,
  ): AsyncGenerator<Hit<Frozen<Row>, K>, void>;
  scan(projection: AnyProjection, scan?: Scan): AsyncGenerator<Hit<Json>, void>;
  scan(projection: AnyProjection, scan: Scan = {}): AsyncGenerator<Hit<Json>, void> {
    const definition = definitionOf(projection);
    const [own, home] = this.#scopeRanges(scan);
    const hits = this.#scan(definition, scan, own);
    return home ? merge([hits, this.#scan(definition, scan, home)], scan.descending) : hits;
  }

  async count(projection: AnyProjection, selection: Selection): Promise<number> {
    const definition = definitionOf(projection);
    const { index, equals = [] } = selection;
    let count = 0;
    for (const scopeRange of this.#scopeRanges(selection)) {
      const chosen = { ...selection, reach: scopeRange.reach };
      const range = rangeOf(baseOf(definition, scopeRange.scope, chosen), chosen);
      const table = await this.#ranges(definition, selection);
      const from = index && countsOf(definition, index, scopeRange.scope, chosen, equals.length);
      if (!from || isBounded(selection))
        count += await table.size(index ? "entries" : "rows", range);
      else {
        const page = { from, to: successor(from), descending: false, limit: 1 };
        count += (await table.counts(page))[0]?.count ?? 0;
      }
    }
    return count;
  }

  /** Yields each distinct value of the part after `equals`, with its count. */
  async *groups(
    projection: AnyProjection,
    scan: Scan & { index: string },
  ): AsyncGenerator<Group, void> {
    const definition = definitionOf(projection);
    const perRange = this.#scopeRanges(scan).map((scopeRange) =>
      this.#groups(definition, scan, scopeRange),
    );
    yield* summed(perRange, scan.descending);
  }

  /**
   * Yields one scope for each realm, or each namespace, in which a projection has rows. Each scope
   * costs one read.
   */
  async *scopes(
    projection: AnyProjection,
    reach: Reach,
    each: "realm" | "namespace",
  ): AsyncGenerator<Scope, void> {
    const base = scopePrefix(this.scope, reach);
    for (let from = base; ; ) {
      const table = await this.#ranges(definitionOf(projection), { reach });
      const [row] = await table.rows({ from, to: base + afterParts, descending: false, limit: 1 });
      if (!row) return;
      yield { realm: row.realm, namespace: row.namespace };
      // Always advance past this row, even if its scope columns are corrupt.
      const next = scopePrefix(row, each) + afterParts;
      from = comparePositions(next, row.id) > 0 ? next : successor(row.id);
    }
  }

  /**
   * Yields, in the order of their names, the namespaces that have an entry in an index, beginning
   * behind `after`. Each costs one read.
   */
  async *scopesIn(
    projection: AnyProjection,
    { index, reach }: { index: string; reach: Reach },
    after?: Scope,
  ): AsyncGenerator<Scope, void> {
    const definition = definitionOf(projection);
    const prefixOf = (scope: Scope): string =>
      indexPrefix(findIndex(definition, index, "namespace"), scope, "namespace");
    const unscoped = prefixOf(this.scope).slice(0, -scopePrefix(this.scope, "namespace").length);
    const base = unscoped + scopePrefix(this.scope, reach);
    for (let from = after ? prefixOf(after) + afterParts : base; ; ) {
      const table = await this.#table(definition, reach);
      const [next] = await table.page(index, {
        from,
        to: base + afterParts,
        descending: false,
        limit: 1,
      });
      if (!next) return;
      // A damaged entry may have no row, or a row of another scope.
      const scope =
        next.scope && next.entry.startsWith(prefixOf(next.scope)) ? next.scope : undefined;
      if (scope) yield scope;
      from = scope ? prefixOf(scope) + afterParts : successor(next.entry);
    }
  }

  /**
   * Returns the ranges that a selection must read. A wide index query needs a second range, for the
   * default namespace: see `homeOf`.
   */
  #scopeRanges({ index, reach = "namespace" }: Selection): [ScopeRange] | [ScopeRange, ScopeRange] {
    const own = { scope: this.scope, reach };
    if (index === undefined || reach === "namespace") return [own];
    return [own, { scope: homeOf(this.scope, reach), reach: "namespace" }];
  }

  async *#scan(
    definition: Definition,
    scan: Scan,
    scopeRange: ScopeRange,
  ): AsyncGenerator<Hit<Json>, void> {
    const base = baseOf(
      definition,
      scopeRange.scope,
      Object.assign({}, scan, { reach: scopeRange.reach }),
    );
    let table: TableSource | undefined;
    const fetch = async (range: RangePage): Promise<readonly Listed[]> => {
      table = await this.#table(definition, scan.reach, scan.index);
      return table.page(scan.index, range);
    };
    for await (const page of pages(
      base,
      scan,
      fetch,
      ({ entry }) => entry,
      ({ bytes }) => bytes,
    )) {
      if (scan.alongside && page.length > 1) await this.#preloadFor(definition, page, scan, table);
      for (const listed of page) {
        const hit = hitOf(definition, listed, base, scan.faults, table);
        if (hit) yield hit;
      }
    }
  }

  #preloadFor(
    definition: Definition,
    page: readonly Listed[],
    { alongside }: Scan,
    table: TableSource | undefined,
  ): Promise<void> {
    const wanted: [AnyProjection, string][] = [];
    for (const listed of page) {
      const hit = hitOf(definition, listed, "", [], table) as Hit<never> | undefined;
      if (!hit) continue;
      for (const [other, key] of alongside?.(hit) ?? []) wanted.push([other, rowId(hit, key)]);
    }
    return this.#preload(wanted);
  }

  async *#groups(
    definition: Definition,
    scan: Scan & { index: string },
    { scope, reach }: ScopeRange,
  ): AsyncGenerator<Group, void> {
    const depth = (scan.equals?.length ?? 0) + 1;
    const base = countsOf(definition, scan.index, scope, { ...scan, reach }, depth);
    if (base === undefined) {
      throw new FoldworkError(
        "invalid_input",
        `index ${quote(scan.index)} of projection ${quote(definition.name)} keeps no counts for part ${depth}; declare it with counted: true`,
      );
    }
    const fetch = async (range: RangePage): Promise<StoredCount[]> =>
      (await this.#ranges(definition, scan)).counts(range);
    for await (const page of pages(base, scan, fetch, ({ prefix }) => prefix)) {
      for (const { prefix, part, count } of page) {
        const key = part === "null" ? null : parseRow(part);
        if (key === unreadable)
          throw corruptRow(definition, part, "it is a count with a damaged key");
        yield { position: prefix.slice(base.length), key: key as KeyPart, count };
      }
    }
  }

  async #ranges(projection: Definition, { reach, index }: Selection): Promise<TableRanges> {
    return (await this.#table(projection, reach, index)).ranges();
  }

  #table(projection: Definition, reach?: Reach, index?: string): Awaitable<TableSource> {
    try {
      const table = this.source.table(projection, reach, index);
      return table instanceof Promise
        ? table.catch((error: unknown) => refuseHalted(this, error))
        : table;
    } catch (error) {
      return refuseHalted(this, error);
    }
  }
}

/** Merges sorted sequences of groups, and adds up the counts of equal keys. */
export async function* summed(
  sources: readonly AsyncGenerator<Group, void>[],
  descending: boolean | undefined,
): AsyncGenerator<Group, void> {
  let last: Group | undefined;
  for await (const group of merge(sources, descending)) {
    const same = last?.position === group.position;
    if (last && !same) yield last;
    last = last && same ? { ...group, count: last.count + group.count } : group;
  }
  if (last) yield last;
}

/** Returns the prefix of an index's stored counts at this depth, or `undefined` if it has none. */
function countsOf(
  projection: Definition,
  name: string,
  scope: Scope,
  selection: Selection,
  depth: number,
): string | undefined {
  const { reach = "namespace" } = selection;
  const index = findIndex(projection, name, reach);
  if (depth > index.countedParts) return undefined;
  return countPrefix(indexPrefix(index, scope, reach), depth) + equalsOf(selection);
}

function hitOf(
  projection: Definition,
  { entry, id, scope, key, row, bytes }: Listed,
  base: string,
  faults: RowFault[] | undefined,
  table?: TableSource,
): Hit<Json> | undefined {
  try {
    if (!scope) throw corruptRow(projection, id, "an index lists it, but it is gone");
    if (key === undefined) throw corruptRow(projection, id, "its key is not JSON");
    const { realm, namespace } = scope;
    const position = entry.slice(base.length);
    return {
      position,
      key,
      row: checked(projection, { id, key, row }, table),
      realm,
      namespace,
      bytes,
    };
  } catch (error) {
    if (!faults || !hasCode(error, "corrupt")) throw error;
    faults.push({ key: key ?? id, message: error.message });
    return undefined;
  }
}

function checked(
  projection: Definition,
  { id, key, row }: { id: string; key: Key; row: RowValue },
  table: TableSource | undefined,
): Json {
  if (row === unreadable || row === undefined) throw corruptRow(projection, key, "it is not JSON");
  const { schema } = projection.options;
  if (!schema) return row;
  const check = (): void => void validateNow(schema, row, "its check");
  try {
    if (table?.checkOnce) table.checkOnce(id, row, check);
    else check();
  } catch (error) {
    throw hasCode(error, "invalid_input") && error.details.issues
      ? corruptRow(projection, key, error.message)
      : error;
  }
  return row;
}
