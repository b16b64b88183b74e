// Tracks which version of a projection writes each typed table.

import { quote } from "@foldwork/events";
import { parseFact } from "../store/facts.ts";
import type { CatalogEntry, State, Transaction } from "../store/port.ts";
import type { Target } from "./target.ts";

/**
 * The fact that maps each typed table's name to the id and version of the projection table that it
 * mirrors, and to whether it is out of step with that table.
 */
const writersFact = "writers";

type Writer = readonly [id: number, version?: number, isOutOfStep?: true];
type Writers = Map<string, Writer>;

export type WriterState = "writes" | "gave way" | "ahead" | "due";

function parseWriters(text = "[]"): Writers {
  const rows: [name: string, ...writer: Writer][] = parseFact(text);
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
 * version, or is "due" to take the table over or to bring it back in step. A version higher than
 * the one in use is "ahead" until it is promoted.
 */
export function writerStateOf(
  target: Target,
  entry: CatalogEntry,
  state: State,
  isPromoted: boolean,
): WriterState {
  const writer = writerOf(target.name, state);
  if (writer?.id === entry.id) return isOutOfStep(target.name, state) ? "due" : "writes";
  if (writer && writer.name !== entry.name) return "due";
  if (writer && writer.version > entry.version) return "gave way";
  const inUse = writingVersionOf(target.name, state) ?? entry.version;
  return inUse < entry.version && !isPromoted ? "ahead" : "due";
}

/** Returns the version of the projection that last wrote the typed table. */
export function writingVersionOf(name: string, state: State): number | undefined {
  return writerOf(name, state)?.version ?? writersOf(state).get(name)?.[1];
}

/** Whether the typed table lacks changes that its projection has folded. */
export function isOutOfStep(name: string, state: State): boolean {
  return writersOf(state).get(name)?.[2] === true;
}

/** Whether the typed table has every change in the log. */
export function isCurrent(name: string, state: State): boolean {
  return writerOf(name, state)?.checkpoint === state.head && !isOutOfStep(name, state);
}

/**
 * Whether the projection table that this typed table mirrored was dropped, so that the typed table
 * may hold data that the log no longer has.
 */
export function isOrphaned({ name }: Target, state: State): boolean {
  return writersOf(state).has(name) && !writerOf(name, state);
}

/**
 * Returns the typed tables whose projection table was dropped, by a forgetting or by a rebuild that
 * could not correct them, and that no engine has synchronized since.
 */
export function orphanedTables(state: State): string[] {
  return typedTablesOf(state).filter((name) => !writerOf(name, state));
}

/** Returns the catalog entry of the projection table that a typed table mirrors. */
export function writerOf(name: string, state: State): CatalogEntry | undefined {
  const id = writersOf(state).get(name)?.[0];
  return state.catalog.find((entry) => entry.id === id);
}

/** Returns why a projection may not take its typed table over. `changesRows` says whether it would update or delete a row. */
export function refusalOfTakeOver(
  target: Target,
  state: State,
  changesRows: boolean,
): string | undefined {
  const writer = writerOf(target.name, state);
  if (writer && writer.name !== target.definition.name)
    return `projection ${quote(writer.name)} writes it; drop that one first`;
  return changesRows && !writersOf(state).has(target.name)
    ? "it holds rows that Foldwork did not write; empty it, or rebuild the projection to replace them"
    : undefined;
}

/** Makes the projection's table with this catalog entry the typed table's writer. */
export async function recordWriter(
  transaction: Transaction,
  { name }: Target,
  { id, version }: Pick<CatalogEntry, "id" | "version">,
  { isOutOfStep = false }: { isOutOfStep?: boolean } = {},
): Promise<void> {
  // Read the fact again, since this transaction may already have taken over another table.
  const writers = parseWriters(await transaction.fact(writersFact));
  await saveWriters(
    transaction,
    writers.set(name, isOutOfStep ? [id, version, true] : [id, version]),
  );
}

/** Records that the typed table mirrors no projection's table, until this version takes it over. */
export function recordOrphan(transaction: Transaction, target: Target): Promise<void> {
  const nobody = { id: -1, version: target.definition.version };
  return recordWriter(transaction, target, nobody, { isOutOfStep: true });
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
