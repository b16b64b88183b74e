import { checkId, FoldworkError, field, hasCode, quote, validateNow } from "@foldwork/events";
import { found } from "@foldwork/machines";
import type { Definition } from "@foldwork/projections";
import { definitionOf, items, itemWords } from "@foldwork/projections";
import { z } from "zod";
import { sleep } from "../async/time.ts";
import { Chain } from "../log/chain.ts";
import { forgottenIn, readForgotten } from "../log/forgotten.ts";
import { readLinks } from "../log/stubs.ts";
import { changeProvenance, noteBuilt } from "../projections/fingerprints.ts";
import { isSame, liveEntry, updateView } from "../projections/registry.ts";
import { TableSet } from "../projections/table-set.ts";
import { inUpkeepOrder, type Upkeep } from "../projections/target-upkeep.ts";
import { releaseTypedTables, writerOf } from "../projections/target-writers.ts";
import { admit, type Runtime } from "../runtime.ts";
import type { CatalogEntry, Connection, State, Transaction } from "../store/port.ts";
import { stateOf } from "../store/port.ts";
import { writeCheckOf, writeOutsideLog } from "../write/fence.ts";
import { type LongOptions, longOptions, runLong } from "./long.ts";
import { correctTargets, keepUpTargets } from "./rebuild-targets.ts";

/** The options of `rebuild`. */
export interface RebuildOptions extends LongOptions {
  /** Also drop the tables of these projections' lower versions. */
  readonly dropOld?: boolean;
}

/** What a rebuild did. */
export interface RebuildReport {
  /** The head of the log when the new tables replaced the old ones. */
  readonly seq: number;
  readonly rebuilt: readonly { readonly name: string; readonly version: number }[];
  readonly dropped: readonly { readonly name: string; readonly version: number }[];
}

const input = longOptions.extend({
  names: field.listOf(z.string(), 1000).optional(),
  dropOld: z.boolean().optional(),
});

export async function rebuild(
  runtime: Runtime,
  names: unknown,
  given: object | undefined,
): Promise<RebuildReport> {
  const options = validateNow(input, { ...given, names }, "rebuild");
  const definitions = options.names
    ? runtime.projectionRegistry.named(options.names)
    : runtime.projectionRegistry.all;
  return runLong(runtime, options.signal, async (signal) => {
    await requireSoundLog(runtime.connection, signal);
    // The next search builds the index of items' words again.
    if (definitions.includes(definitionOf(items)))
      await writeOutsideLog(runtime, (transaction) =>
        dropWhere(transaction, ({ name }) => name === itemWords.name),
      );
    return refold(runtime, definitions, { ...options, signal });
  });
}

/** Throws if the hash chain is broken, since rows folded from a damaged log would look valid. */
async function requireSoundLog(connection: Connection, signal: AbortSignal): Promise<void> {
  const state = await stateOf(connection);
  const chain = new Chain();
  let problem: string | undefined;
  for await (const { links } of readLinks(connection, 0, state.head)) {
    signal.throwIfAborted();
    for (const link of links) problem ??= chain.add(link);
    if (problem) break;
  }
  problem ??= chain.end();
  if (!problem) return;
  // A redaction, compaction or erasure between two pages looks like damage, so check again.
  if ((await readForgotten(connection)).seq !== forgottenIn(state).seq)
    return requireSoundLog(connection, signal);
  throw new FoldworkError(
    "corrupt",
    `the log is damaged: ${problem}; nothing was rebuilt, so restore the store from a backup or an export`,
    { seq: chain.head },
  );
}

/**
 * Thrown when events were removed or redacted during a rebuild, so its shadow tables may be stale.
 */
class Outdated extends Error {}

/**
 * How long the log must go without a new seal before a rebuild restarts. Seals come in bursts, one
 * for each slice of a forgetting.
 */
const quietMs = 200;

/**
 * Rebuilds projections in shadow tables, and swaps them in. Restarts if events are removed or
 * redacted meanwhile.
 */
export async function refold(
  runtime: Runtime,
  definitions: readonly Definition[],
  options: RebuildOptions & { readonly signal: AbortSignal },
): Promise<RebuildReport> {
  for (;;) {
    try {
      return await attempt(runtime, definitions, options);
    } catch (error) {
      if (!(error instanceof Outdated)) throw error;
    }
    for (
      let [seen, now] = [-1, 0];
      seen !== now;
      [seen, now] = [now, (await readForgotten(runtime.connection)).seq]
    ) {
      await sleep(quietMs, options.signal);
      options.signal.throwIfAborted();
    }
  }
}

/** How often to look at another process's rebuild. */
const pollMs = 1000;

/**
 * Rebuilds the projections that `dueIn` returns until there are none, and returns whether there were
 * any. If another rebuild of them is making progress, it waits for that rebuild instead.
 */
export async function refoldWhile(
  runtime: Runtime,
  dueIn: (state: State) => readonly Definition[],
  signal: AbortSignal,
): Promise<boolean> {
  for (let [wasDue, seen] = [false, "[]"]; ; wasDue = true) {
    signal.throwIfAborted();
    const state = await stateOf(runtime.connection);
    const due = dueIn(state);
    if (due.length === 0) return wasDue;
    const shadows = JSON.stringify(
      state.catalog.filter((entry) => entry.shadow && due.some((one) => isSame(entry, one))),
    );
    const isMoving = shadows !== seen && shadows !== "[]";
    seen = shadows;
    if (isMoving) await sleep(pollMs, signal);
    else
      await refold(runtime, due, { signal }).catch((error: unknown) => {
        if (!hasCode(error, "conflict") || !error.details.takenOver) throw error;
      });
  }
}

async function attempt(
  runtime: Runtime,
  definitions: readonly Definition[],
  { signal, dropOld = false, ...options }: RebuildOptions,
): Promise<RebuildReport> {
  const [sealed, shadows] = await writeOutsideLog(
    runtime,
    async (transaction) =>
      [forgottenIn(transaction.state).seq, await createShadows(transaction, definitions)] as const,
  );
  const tables = new TableSet(runtime.connection, definitions, { shadows });
  const onProgress = (done: number, total: number): void => options.onProgress?.({ done, total });
  const gate = writeCheckOf(runtime);
  const admit = (transaction: Transaction): void => {
    gate(transaction);
    if (forgottenIn(transaction.state).seq !== sealed) throw new Outdated();
  };
  try {
    const { report, halts, uncorrected } = await tables.write(
      { needs: () => true, signal, admit, onProgress },
      (transaction) => swap(runtime, transaction, tables, dropOld),
    );
    if (uncorrected.length > 0) await keepUpTargets(runtime, uncorrected, signal);
    if (halts[0]) throw halts[0];
    return report;
  } catch (error) {
    // Shadows that cannot be dropped now are dropped by the next rebuild.
    const own = ({ id, shadow }: CatalogEntry): boolean =>
      shadow && shadows.some((one) => one.id === id);
    await writeOutsideLog(runtime, (transaction) => dropWhere(transaction, own)).catch(() => {});
    throw error;
  }
}

/** Makes this engine's highest version of a projection the writer of its typed table. */
export async function promote(runtime: Runtime, name: string): Promise<void> {
  admit(runtime);
  const { projectionRegistry, tables, closing } = runtime;
  const target = projectionRegistry
    .named([checkId(name, "a projection's name")])
    .toSorted((a, b) => a.version - b.version)
    .flatMap((one) => tables.targets.get(one) ?? [])
    .at(-1);
  if (!target)
    throw new FoldworkError(
      "invalid_input",
      `projection ${quote(name)} has no typed table, so there is nothing to hand over`,
    );
  const { definition } = target;
  tables.promoted.add(name);
  await keepUpTargets(runtime, [definition], closing);
  const writer = writerOf(target.name, await stateOf(runtime.connection));
  if (writer && isSame(writer, definition)) return;
  const why =
    writer && writer.version > definition.version
      ? `version ${writer.version} writes it`
      : "it is missing or lacks a column, so run your migration; or it waits for a higher version of a typed table that a foreign key links to it";
  throw new FoldworkError(
    "conflict",
    `version ${definition.version} cannot take over the table ${quote(target.name)}: ${why}`,
  );
}

export async function dropProjection(
  runtime: Runtime,
  name: string,
): Promise<{ tables: string[] }> {
  admit(runtime);
  checkId(name, "a projection's name");
  if (runtime.projectionRegistry.all.some((definition) => definition.name === name)) {
    throw new FoldworkError(
      "conflict",
      `projection ${quote(name)} is in use by this engine; to drop only its old versions, rebuild it with dropOld`,
    );
  }
  return writeOutsideLog(runtime, async (transaction) => {
    const dropped = await dropWhere(transaction, (entry) => entry.name === name);
    const tables = await releaseTypedTables(transaction, dropped, name);
    found(dropped[0] ?? tables[0], "projection", name);
    if (dropped.length > 0) await transaction.setView(name, undefined);
    return { tables };
  });
}

/**
 * Creates the shadow tables, after dropping any existing ones. An existing shadow was left by a
 * rebuild that crashed, or belongs to a running rebuild that this one supersedes.
 */
async function createShadows(
  transaction: Transaction,
  definitions: readonly Definition[],
): Promise<CatalogEntry[]> {
  await dropWhere(
    transaction,
    (entry) => entry.shadow && definitions.some((one) => isSame(entry, one)),
  );
  const shadows: CatalogEntry[] = [];
  for (const { name, version } of definitions) {
    shadows.push(await transaction.createTable({ name, version, shadow: true }));
  }
  return shadows;
}

/**
 * Replaces the live tables with their shadows. A projection whose shadow halted keeps its old
 * table.
 */
async function swap(
  runtime: Runtime,
  transaction: Transaction,
  tables: TableSet,
  dropOld: boolean,
): Promise<{ report: RebuildReport; halts: FoldworkError[]; uncorrected: Definition[] }> {
  const { projectionRegistry, tables: live } = runtime;
  const { catalog, head } = transaction.state;
  const whole = tables
    .entries()
    .filter(({ halt }) => !halt)
    .map(({ entry }) => entry);
  const replaced = whole.flatMap((shadow) => liveEntry(catalog, shadow) ?? []);
  // A rebuild does not change which version writes a typed table, so that version must be kept.
  const leftAlone = [...live.targets.values()].filter((target) =>
    whole.some(
      (entry) =>
        isSame(entry, target.definition) &&
        ["ahead", "gave way"].includes(live.writerStateOf(target, entry, transaction.state)),
    ),
  );
  const inUse = leftAlone.map(({ name }) => writerOf(name, transaction.state));
  const isOld = (entry: CatalogEntry): boolean =>
    !inUse.includes(entry) &&
    whole.some(({ name, version }) => entry.name === name && entry.version < version) &&
    !projectionRegistry.all.some((definition) => isSame(entry, definition));
  const old = dropOld ? catalog.filter(isOld) : [];
  const gone = [...replaced, ...old];

  const after = catalog
    .filter((entry) => !gone.includes(entry))
    .map((entry) => (whole.includes(entry) ? { ...entry, shadow: false } : entry));
  // Go in ascending order, so the higher version wins where two share a view.
  for (const definition of projectionRegistry.all.toSorted((a, b) => a.version - b.version)) {
    const entry = whole.find((one) => isSame(one, definition));
    if (!entry) continue;
    await updateView(transaction, after, definition);
    await noteBuilt(transaction, definition);
  }
  const upkeeps: Upkeep[] = [];
  for (const target of inUpkeepOrder(live.targets.values())) {
    const entry = whole.find((one) => isSame(one, target.definition));
    const isTaken = upkeeps.at(-1)?.target.name === target.name;
    if (!entry || isTaken || leftAlone.includes(target)) continue;
    await tables.table(target.definition).flush();
    upkeeps.push({ target, entry });
  }
  const uncorrected = await correctTargets(runtime, transaction, upkeeps);
  for (const entry of replaced) await transaction.dropTable(entry);
  for (const entry of old) await dropTable(transaction, entry);
  for (const entry of whole) await transaction.promoteTable(entry);

  const brief = ({ name, version }: CatalogEntry): { name: string; version: number } => ({
    name,
    version,
  });
  const halts = tables.entries().flatMap(({ halt }) => halt ?? []);
  const report = { seq: head, rebuilt: whole.map(brief), dropped: old.map(brief) };
  return { report, halts, uncorrected };
}

export async function dropWhere(
  transaction: Transaction,
  test: (entry: CatalogEntry) => boolean,
): Promise<CatalogEntry[]> {
  const entries = transaction.state.catalog.filter(test);
  for (const entry of entries) await dropTable(transaction, entry);
  return entries;
}

async function dropTable(transaction: Transaction, entry: CatalogEntry): Promise<void> {
  await transaction.dropTable(entry);
  if (!entry.shadow) await changeProvenance(transaction, entry, () => undefined);
}
