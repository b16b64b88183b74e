// Compares a stored table with one replayed from the log.

import type { Scope } from "@foldwork/events";
import {
  canonicalJson,
  formatPath,
  isJsonObject,
  type Json,
  limits,
  messageOf,
  propertyOf,
  quote,
} from "@foldwork/events";
import type { Definition } from "@foldwork/projections";
import {
  afterParts,
  comparePositions,
  type Key,
  pages,
  parseRow,
  successor,
  unreadable,
} from "@foldwork/projections";
import { storedFault } from "../async/fault.ts";
import { isStoreFailure } from "../async/outages.ts";
import type { Target } from "../projections/target.ts";
import { mismatches } from "../projections/target-mismatches.ts";
import { writerStateOf } from "../projections/target-writers.ts";
import type { Runtime } from "../runtime.ts";
import type {
  CatalogEntry,
  Connection,
  RangePage,
  StoredRow,
  StoreSnapshot,
  TableReader,
} from "../store/port.ts";

/** One difference between the store's contents and what replaying its log produces. */
export interface Difference {
  /**
   * What differs. `log` means the log, or the store's own data beside it. `table` means that a
   * table could not be read or replayed at all, `event` that stored events do not fit their
   * definition, and `consumer` that a checkpoint fails its checksum.
   */
  readonly kind: "log" | "event" | "consumer" | "table" | "row" | "index" | "count";
  readonly message: string;
  readonly seq?: number;
  readonly projection?: string;
  readonly realm?: string;
  readonly namespace?: string;
  readonly key?: Key;
  /** The path within the row. Absent when the whole row is missing or should not be there. */
  readonly field?: string;
  /** The value that replaying the log produces. */
  readonly expected?: Json;
  /** The stored value. */
  readonly actual?: Json;
}

/** Compares a projection's stored table, and then its typed table, with its replayed rows. */
export async function* differencesOf(
  { connection, tables }: Runtime,
  snapshot: StoreSnapshot,
  definition: Definition,
  entry: CatalogEntry,
  replayed: TableReader,
): AsyncGenerator<Difference, void> {
  yield* compareTables(entry.name, replayed, snapshot.table(entry));
  const target = tables.targets.get(definition);
  if (target) yield* compareTarget(connection, snapshot, target, entry, replayed);
}

/** Yields the rows that only one of the tables has, or whose stored text differs. `base` is what their ids begin with. */
export function unequalRows(
  replayed: TableReader,
  stored: TableReader | undefined,
  base = "",
): AsyncGenerator<Pair<StoredRow>, void> {
  const positionOf = ({ id }: StoredRow): string => id;
  return unequalPairs(
    each((range) => replayed.rows(range), positionOf, base),
    each(async (range) => (await stored?.rows(range)) ?? [], positionOf, base),
    positionOf,
  );
}

async function* compareTables(
  projection: string,
  replayed: TableReader,
  stored: TableReader,
): AsyncGenerator<Difference, void> {
  const both = <Stored>(
    read: (table: TableReader, range: RangePage) => Promise<Stored[]>,
    positionOf: (one: Stored) => string,
  ): AsyncGenerator<Pair<Stored>, void> =>
    unequalPairs(
      each((range) => read(replayed, range), positionOf),
      each((range) => read(stored, range), positionOf),
      positionOf,
    );

  for await (const pair of unequalRows(replayed, stored)) yield* rowDifferences(projection, pair);
  for await (const { one } of unequalRows(replayed, stored, afterParts)) {
    const message = `the copy of ${one.id.slice(1, one.id.indexOf("@"))} that ${projection} looks rows up in differs from what the log gives`;
    yield { kind: "row", projection, realm: one.realm, namespace: one.namespace, message };
  }
  for await (const { one, expected, actual } of both(
    (table, range) => table.entries(range),
    ({ entry }) => entry,
  )) {
    const row = await rowWithId(one.id, replayed, stored);
    const problem = !actual
      ? "lacks an entry for"
      : !expected
        ? "has a stray entry for"
        : "has a wrong entry for";
    const message = `index ${indexOf(one.entry)} of ${projection} ${problem} ${nameOf(row ?? one)}`;
    yield { kind: "index", projection, ...(row && placeOf(row)), message };
  }
  for await (const { one, expected, actual } of both(
    (table, range) => table.counts(range),
    ({ prefix }) => prefix,
  )) {
    const counts = { expected: expected?.count ?? 0, actual: actual?.count ?? 0 };
    const message = `index ${indexOf(one.prefix)} of ${projection} counts ${counts.actual} under ${one.part}, but the log gives ${counts.expected}`;
    yield { kind: "count", projection, ...counts, message };
  }
}

/**
 * Compares a typed table with the rows replayed from the log, unless a higher version writes it.
 */
async function* compareTarget(
  connection: Connection,
  snapshot: StoreSnapshot,
  target: Target,
  entry: CatalogEntry,
  replayed: TableReader,
): AsyncGenerator<Difference, void> {
  const { name: projection } = entry;
  const writerState = writerStateOf(target, entry, snapshot.state, false);
  if (writerState === "gave way") return;
  const table = `table ${quote(target.name)} of ${projection}`;
  const fault = storedFault(entry.fault);
  if (fault)
    return yield {
      kind: "table",
      projection,
      message: `${table} is not kept up: ${fault.message}`,
    };
  if (writerState === "due" && entry.checkpoint < snapshot.state.head) return;
  try {
    for await (const { expected, actual, origin } of mismatches(
      connection,
      snapshot,
      target,
      replayed,
    )) {
      const fields = expected && actual ? target.differing(expected, actual) : [];
      const row = `row ${target.idOf(actual ?? expected ?? {})} in ${table}`;
      const place = { kind: "row", projection, ...origin } as const;
      if (!actual) yield { ...place, message: `${row} is missing` };
      if (!expected) yield { ...place, message: `${row} is there, but the log gives no such row` };
      for (const field of fields) {
        const message = `${row}: ${field} is ${quote(actual?.[field])}, but the log gives ${quote(expected?.[field] ?? null)}`;
        yield { ...place, field, message };
      }
    }
  } catch (error) {
    if (isStoreFailure(error)) throw error;
    yield {
      kind: "table",
      projection,
      message: `${table} cannot be compared: ${messageOf(target.failure(error).cause)}`,
    };
  }
}

interface Pair<Stored> {
  /** `expected` if it is set, and otherwise `actual`. */
  readonly one: Stored;
  readonly expected?: Stored;
  readonly actual?: Stored;
}

async function* each<Stored>(
  read: (range: RangePage) => Promise<Stored[]>,
  positionOf: (one: Stored) => string,
  base = "",
): AsyncGenerator<Stored, void> {
  const lengthOf = (one: Stored): number => String(propertyOf(one, "row") ?? "").length;
  for await (const page of pages(base, { expected: limits.page }, read, positionOf, lengthOf)) {
    yield* page;
  }
}

async function* unequalPairs<Stored>(
  replayed: AsyncGenerator<Stored, void>,
  stored: AsyncGenerator<Stored, void>,
  positionOf: (one: Stored) => string,
): AsyncGenerator<Pair<Stored>, void> {
  let expected = (await replayed.next()).value;
  let actual = (await stored.next()).value;
  while (expected || actual) {
    const order = !actual
      ? -1
      : !expected
        ? 1
        : comparePositions(positionOf(expected), positionOf(actual));
    if (expected && order < 0) yield { one: expected, expected };
    else if (actual && order > 0) yield { one: actual, actual };
    else if (expected && actual && !isSameRecord(expected, actual))
      yield { one: expected, expected, actual };
    if (order <= 0) expected = (await replayed.next()).value;
    if (order >= 0) actual = (await stored.next()).value;
  }
}

function isSameRecord<Stored>(a: Stored, b: Stored): boolean {
  for (const column in a) if (a[column] !== b[column]) return false;
  return true;
}

function* rowDifferences(
  projection: string,
  { one, expected, actual }: Pair<StoredRow>,
): Generator<Difference> {
  const difference = (problem: string, facts?: Partial<Difference>): Difference => ({
    kind: "row",
    projection,
    ...placeOf(one),
    ...facts,
    message: `${nameOf(one)} of ${projection}${problem}`,
  });
  if (!actual) return yield difference(" is missing");
  if (!expected) return yield difference(" is there, but the log gives no such row");
  if (!isSameRecord({ ...expected, row: "" }, { ...actual, row: "" }))
    yield difference(" has a changed key or scope");
  const row = parseRow(actual.row);
  if (row === unreadable) return yield difference(" is not JSON");
  for (const { path, ...values } of fieldDifferences(JSON.parse(expected.row), row, [])) {
    const field = formatPath(path);
    const [is, should] = [values.actual, values.expected].map((value) =>
      value === undefined ? "absent" : quote(value),
    );
    yield difference(`: ${field || "it"} is ${is}, but the log gives ${should}`, {
      field,
      ...values,
    });
  }
}

export function* fieldDifferences(
  expected: Json | undefined,
  actual: Json | undefined,
  path: readonly string[],
): Generator<{ path: readonly string[]; expected?: Json; actual?: Json }> {
  if (isJsonObject(expected) && isJsonObject(actual)) {
    const [should, is] = [new Map(Object.entries(expected)), new Map(Object.entries(actual))];
    for (const key of new Set([...should.keys(), ...is.keys()])) {
      yield* fieldDifferences(should.get(key), is.get(key), [...path, key]);
    }
  } else if (
    expected === undefined ||
    actual === undefined ||
    canonicalJson(expected) !== canonicalJson(actual)
  ) {
    yield { path, expected, actual };
  }
}

async function rowWithId(id: string, ...tables: TableReader[]): Promise<StoredRow | undefined> {
  for (const table of tables) {
    const [row] = await table.rows({ from: id, to: successor(id), descending: false, limit: 1 });
    if (row) return row;
  }
  return undefined;
}

export function placeOf({ realm, namespace, key }: StoredRow): Scope & { key: Key } {
  const parsed = parseRow(key);
  return { realm, namespace, key: parsed === unreadable ? key : (parsed as Key) };
}

function nameOf(row: StoredRow | { id: string }): string {
  if (!("key" in row)) return `a row that is gone (${quote(row.id)})`;
  const { realm, namespace, key } = placeOf(row);
  const scoped = realm !== "default" || namespace !== "default";
  return `row ${quote(key)}${scoped ? ` in ${quote(realm)}/${quote(namespace)}` : ""}`;
}

function indexOf(position: string): string {
  return quote(/^[^:/*]*/.exec(position)?.[0]);
}
