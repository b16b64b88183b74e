// Tracks which version of a projection writes each typed table, and synchronizes a typed table with
// the projection's rows.

import { type Json, limits, nextTurn, quote, type Scope } from "@foldwork/events";
import { type Key, pages } from "@foldwork/projections";
import { isStoreFailure } from "../async/outages.ts";
import { parseFact } from "../store/facts.ts";
import type {
  CatalogEntry,
  Connection,
  State,
  StoredRow,
  StoreSnapshot,
  TableReader,
  Transaction,
} from "../store/port.ts";
import type { Target, Values } from "./target.ts";

/**
 * The fact that maps each typed table's name to the id and version of the projection table that it
 * mirrors.
 */
const writersFact = "writers";

type Writers = Map<string, readonly [id: number, version?: number]>;

function parseWriters(text = "[]"): Writers {
  const rows: [name: string, id: number, version?: number][] = parseFact(text);
  return new Map(rows.map(([name, ...writer]) => [name, writer]));
}

const writersOf = ({ facts }: State): Writers => parseWriters(facts[writersFact]);

/**
 * Returns the names of the typed tables that projections write, which can be rebuilt from the log.
 */
export function typedTablesOf(state: State): string[] {
  return [...writersOf(state)].filter(([, [id]]) => id !== releasedId).map(([name]) => name);
}

/**
 * Returns this version's relation to the typed table. It "writes" the table, "gave way" to a higher
 * version, or is "due" to take the table over. A version higher than the one in use is "ahead"
 * until it is promoted.
 */
export function writerStateOf(
  target: Target,
  entry: CatalogEntry,
  state: State,
  isPromoted: boolean,
): "writes" | "gave way" | "ahead" | "due" {
  const writer = writerOf(target.name, state);
  if (writer?.id === entry.id) return "writes";
  if (writer && writer.name !== entry.name) return "due";
  if (writer && writer.version > entry.version) return "gave way";
  const inUse = writer?.version ?? writersOf(state).get(target.name)?.[1] ?? entry.version;
  return inUse < entry.version && !isPromoted ? "ahead" : "due";
}

/**
 * Whether the projection table that this typed table mirrored was dropped, so that the typed table
 * may hold data that the log no longer has.
 */
export function isOrphaned({ name }: Target, state: State): boolean {
  return writersOf(state).has(name) && !writerOf(name, state);
}

/**
 * Returns the typed tables whose projection table was dropped by a forgetting, and that no engine
 * has synchronized since.
 */
export function orphanedTables(state: State): string[] {
  return typedTablesOf(state).filter((name) => !writerOf(name, state));
}

/** Returns the catalog entry of the projection table that a typed table mirrors. */
export function writerOf(name: string, state: State): CatalogEntry | undefined {
  const id = writersOf(state).get(name)?.[0];
  return state.catalog.find((entry) => entry.id === id);
}

/** The scope and key of the projection's row from which a typed table's row comes. */
interface Origin extends Scope {
  readonly key: Key;
}

/**
 * A wrong, stray or missing row of a typed table. At least one of `expected` and `actual` is set.
 */
interface Mismatch {
  readonly expected?: Values;
  readonly actual?: Values;
  readonly origin?: Origin;
}

/**
 * Makes `entry` the typed table's writer, and synchronizes the table with its rows. Only the rows
 * that differ are written, so the application's foreign keys stay valid. Unless `forced`, it throws
 * instead of changing rows in a table that Foldwork has never written.
 */
export async function takeOver(
  connection: Connection,
  transaction: Transaction,
  target: Target,
  entry: CatalogEntry,
  forced: boolean,
): Promise<void> {
  const writer = writerOf(target.name, transaction.state);
  // Read the fact again, since this transaction may already have taken over another table.
  const writers = parseWriters(await transaction.fact(writersFact));
  try {
    if (writer && writer.name !== entry.name) throw new Error(writtenBy(writer));
    const writes = new RetryingWrites();
    const insert = (rows: Values[]): Promise<void> =>
      target.insert(transaction, rows).catch(async () => {
        for (const row of rows) await writes.add(() => target.insert(transaction, [row]));
      });
    const missing: Values[] = [];
    for await (const { expected, actual } of mismatches(
      connection,
      transaction,
      target,
      transaction.table(entry),
    )) {
      if (!actual) {
        if (expected && missing.push(expected) === pageSize) await insert(missing.splice(0));
      } else if (!forced && !writers.has(target.name)) {
        throw new Error(holdsOthersRows);
      } else if (expected) {
        const given = Object.fromEntries(Object.keys(expected).map((name) => [name, actual[name]]));
        await writes.add(() => target.update(transaction, given, expected));
      } else {
        await writes.add(() => target.delete(transaction, actual));
      }
    }
    await insert(missing);
    await writes.finish();
  } catch (cause) {
    throw target.failure(cause);
  }
  writers.set(target.name, [entry.id, entry.version]);
  await saveWriters(transaction, writers);
}

const writtenBy = ({ name }: CatalogEntry): string =>
  `projection ${quote(name)} writes it; drop that one first`;
const holdsOthersRows =
  "it holds rows that Foldwork did not write; empty it, or rebuild the projection to replace them";

/** Returns why `takeOver` would refuse, apart from the table's constraints. `changesRows` says whether it would update or delete a row. */
export function refusalOfTakeOver(
  target: Target,
  state: State,
  changesRows: boolean,
): string | undefined {
  const writer = writerOf(target.name, state);
  if (writer && writer.name !== target.definition.name) return writtenBy(writer);
  return changesRows && !writersOf(state).has(target.name) ? holdsOthersRows : undefined;
}

function saveWriters(transaction: Transaction, writers: Writers): Promise<void> {
  return transaction.setFact(writersFact, JSON.stringify([...writers].map((row) => row.flat())));
}

/** The table id that the writers fact holds for a projection that was dropped on purpose. */
const releasedId = 0;

/**
 * Returns the typed tables of these dropped projections to the application's control, until another
 * projection takes them over. `name` may be that of an orphaned table, whose projection is gone
 * already. Returns the names of the tables.
 */
export async function releaseTypedTables(
  transaction: Transaction,
  dropped: readonly CatalogEntry[],
  name: string,
): Promise<string[]> {
  const writers = writersOf(transaction.state);
  const orphans = orphanedTables(transaction.state);
  const names = [...writers].flatMap(([table, [id]]) =>
    dropped.some((one) => one.id === id) || (table === name && orphans.includes(name)) ? table : [],
  );
  for (const table of names) writers.set(table, [releasedId]);
  if (names.length > 0) await saveWriters(transaction, writers);
  return names;
}

const pageSize = 200;
const maxDeferred = 100_000;

/**
 * Runs writes, and retries the refused ones at the end. A unique or foreign key may refuse a write
 * only until another write has been made.
 */
class RetryingWrites {
  #deferred: (() => Promise<void>)[] = [];
  #refusal: unknown;

  async add(write: () => Promise<void>): Promise<void> {
    try {
      await write();
    } catch (error) {
      if (isStoreFailure(error) || this.#deferred.push(write) > maxDeferred) throw error;
      this.#refusal = error;
    }
  }

  async finish(): Promise<void> {
    while (this.#deferred.length > 0) {
      const again = this.#deferred.splice(0).reverse();
      for (const write of again) await this.add(write);
      if (this.#deferred.length === again.length) throw this.#refusal;
    }
  }
}

/**
 * Whether the typed table lacks any of the projection's first rows, as it does once it has been
 * emptied or created again.
 */
export async function hasLostRows(
  snapshot: StoreSnapshot,
  target: Target,
  rows: TableReader,
): Promise<boolean> {
  for await (const page of pagesOf(rows)) {
    const expected = page
      .map((stored) => mapped(target, stored).expected)
      .filter((values) => values !== undefined)
      .slice(0, pageSize);
    return (await target.countOf(snapshot, expected)) < expected.length;
  }
  return false;
}

/** Yields the typed table's wrong or stray rows, and then its missing rows. */
export async function* mismatches(
  connection: Connection,
  snapshot: StoreSnapshot,
  target: Target,
  rows: TableReader,
): AsyncGenerator<Mismatch, void> {
  const scratch = await connection.scratch();
  try {
    // Index the projection's rows by their primary keys in the typed table.
    const unseen = await scratch.createTable();
    const change = { putRows: [], deleteRows: [], putEntries: [], deleteEntries: [], counts: [] };
    for await (const page of pagesOf(rows)) {
      const putRows = new Map<string, StoredRow>();
      for (const stored of page) {
        const { expected, origin } = mapped(target, stored);
        if (!expected) continue;
        const id = target.idOf(expected);
        if (putRows.has(id) || (await unseen.get([id]))[0])
          throw new Error(
            `two rows have the primary key ${id}, one of them at key ${quote(origin.key)}`,
          );
        putRows.set(id, { ...stored, id, row: JSON.stringify(stored) });
      }
      await unseen.apply({ ...change, putRows: [...putRows.values()] });
      await nextTurn();
    }

    for (
      let page = await target.page(snapshot, undefined, pageSize);
      page.length > 0;
      page = await target.page(snapshot, page.at(-1), pageSize)
    ) {
      const deleteRows: string[] = [];
      for (const actual of page) {
        const id = target.idOf(actual);
        const [text] = await unseen.get([id]);
        const one: Mismatch = { ...(text && mapped(target, JSON.parse(text))), actual };
        const isRight = one.expected && target.differing(one.expected, actual).length === 0;
        if (!isRight) yield one;
        deleteRows.push(id);
      }
      await unseen.apply({ ...change, deleteRows });
      await nextTurn();
    }

    for await (const page of pagesOf(unseen))
      for (const { row } of page) yield mapped(target, JSON.parse(row));
  } finally {
    await scratch.close();
  }
}

export function pagesOf(table: TableReader): AsyncIterable<readonly StoredRow[]> {
  return pages(
    "",
    { expected: limits.page },
    (range) => table.rows(range),
    ({ id }) => id,
    ({ row }) => row.length,
  );
}

export function mapped(
  target: Target,
  { realm, namespace, ...stored }: StoredRow,
): { expected?: Values; origin: Origin } {
  const [row, key]: [Json, Key] = [JSON.parse(stored.row), JSON.parse(stored.key)];
  return {
    expected: target.valuesOf(row, key, { realm, namespace }),
    origin: { realm, namespace, key },
  };
}
