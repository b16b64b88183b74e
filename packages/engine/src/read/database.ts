// Provides the Drizzle databases `tx.db` and `engine.db`, for the application's own tables.

import { type Awaitable, FoldworkError, hasCode, quote } from "@foldwork/events";
import { first } from "@foldwork/machines";
import type { Definition } from "@foldwork/projections";
import { Guard } from "../async/guard.ts";
import { sleep } from "../async/time.ts";
import { readEach } from "../log/read.ts";
import type { Targets } from "../projections/registry.ts";
import { foldingOf, liveEntry } from "../projections/registry.ts";
import { isCurrent, isOutOfStep, typedTablesOf, writerOf } from "../projections/target-writers.ts";
import { admit, type Runtime } from "../runtime.ts";
import type { Connection, State, StatementRunner, StoreSnapshot } from "../store/port.ts";
import { catchUpBackground, hasLaggingTarget } from "./background.ts";
import { endsTransaction, namesTable } from "./sql-text.ts";

/**
 * Gives `tx.db` and `engine.db` their type, for the whole program:
 * `declare module "foldwork" { interface Register { db: NodePgDatabase<typeof schema> } }`.
 * Foldwork does not name Drizzle's types itself, since they compile only with `skipLibCheck`.
 */
// biome-ignore lint/suspicious/noEmptyInterface: users add to it
export interface Register {}

/** Your Drizzle database, as you have declared it in `Register`. */
export type Database = Register extends { db: infer Db } ? Db : DeclareItsTypeInRegister;

/** The type of `db` until you declare its dialect and schema. See `Register`. */
interface DeclareItsTypeInRegister {
  readonly _: unknown;
}

export function databaseOf(
  { application }: Connection,
  statement: StatementRunner["statement"],
  transaction: <T>(use: (db: Database) => Promise<T>) => Promise<T>,
): Database {
  return application.database({
    async statement(text, use) {
      if (!endsTransaction(text, application.nestsComments)) return statement(text, use);
      throw new FoldworkError(
        "invalid_input",
        "Foldwork begins and ends the transaction itself; for a part of one, use db.transaction",
      );
    },
    transaction: (use) => transaction((db) => use(db as never)),
  }) as Database;
}

/**
 * How long to wait for another process to catch a typed table up. An engine that has the table's
 * projection does so well within this time.
 */
const otherWriterMs = 2000;

/** Creates `engine.db`. Each statement, or each `db.transaction`, reads its own snapshot. */
export function readingDatabase(runtime: Runtime): Database {
  const { connection, outages, tables, codeChanges, closing } = runtime;

  /**
   * Runs `use` on a snapshot. Waits up to `waitMs` for a typed table that only another process can
   * catch up, so `use` may run more than once.
   */
  async function read<T>(
    use: (snapshot: StoreSnapshot, through: number) => Promise<T>,
    waitMs: number,
  ): Promise<T> {
    admit(runtime);
    const deadline = performance.now() + waitMs;
    // The head when the call began. Later commits need not be visible.
    let through: number | undefined;
    let pending: Definition[] = [];
    for (let hasCaughtUp = false; ; ) {
      const outcome = await connection
        .read(async (snapshot) => {
          through ??= snapshot.state.head;
          pending = [...tables.targets.keys()].filter((one) =>
            codeChanges.isPending(one, snapshot.state),
          );
          if (pending.length > 0 || (!hasCaughtUp && hasLaggingTarget(runtime, snapshot.state)))
            return undefined;
          return { value: await use(snapshot, through) };
        })
        .catch(async (error: unknown) => {
          if (!isLagging(error) || performance.now() >= deadline) throw error;
          await sleep(50, closing);
          return undefined;
        });
      if (outcome) return outcome.value;
      await codeChanges.settle(pending);
      if (!hasCaughtUp && tables.targets.size > 0) await catchUpBackground(runtime);
      hasCaughtUp = true;
    }
  }

  async function statement<T>(
    snapshot: StoreSnapshot,
    through: number,
    text: string,
    use: (client: never) => Awaitable<T>,
  ): Promise<T> {
    requireNotHalted(runtime, snapshot.state, text);
    await requireCurrent(snapshot, through, text);
    return snapshot.withClient(use);
  }
  const on = (snapshot: StoreSnapshot, through: number): Database =>
    databaseOf(
      connection,
      (text, use) => statement(snapshot, through, text, use),
      (use) => use(on(snapshot, through)),
    );
  // `db.transaction` holds one of a few pooled connections, so a read through the engine inside it
  // could deadlock.
  const guarding = {
    engine: runtime,
    what: "engine.db.transaction",
    handle: "its own db",
    timeoutMs: Number.POSITIVE_INFINITY,
  };
  return databaseOf(
    connection,
    (text, use) =>
      outages.watch(
        read((snapshot, through) => statement(snapshot, through, text, use), otherWriterMs),
      ),
    (use) =>
      outages.watch(
        read((snapshot, through) => Guard.run(guarding, () => use(on(snapshot, through))), 0),
      ),
  );
}

/**
 * Throws if a statement names the typed table of a halted projection, as any query on that
 * projection would.
 */
function requireNotHalted({ tables }: Runtime, { catalog }: State, text: string): void {
  for (const { definition, name } of tables.targets.values()) {
    const entry = liveEntry(catalog, definition);
    const halt = entry && tables.haltOf(definition, entry.id, entry.checkpoint);
    if (halt && namesTable(text, name)) throw halt;
  }
}

/** Throws if a statement names a typed table that has not folded every event up to `through`. */
async function requireCurrent(
  snapshot: StoreSnapshot,
  through: number,
  text: string,
): Promise<void> {
  const { state } = snapshot;
  for (const table of typedTablesOf(state)) {
    if (isCurrent(table, state) || !namesTable(text, table)) continue;
    if (isOutOfStep(table, state))
      throw lagging(table, `has yet to be corrected; ${remedyIn(state)}`);
    const writer = writerOf(table, state);
    if (!writer)
      throw lagging(table, "may hold what was forgotten; run a process that has its projection");
    if (writer.checkpoint >= through) continue;
    const types = (await foldingOf(snapshot, writer))?.types;
    const missed = await first(
      readEach(snapshot, { types, after: writer.checkpoint, through, limit: 1 }),
    );
    if (missed)
      throw lagging(
        table,
        `lacks event ${missed.seq}, and only version ${writer.version} of projection ${quote(writer.name)} may write it; run a process that has that version, or promote the one that is deployed`,
      );
  }
}

/** Names the projections that a table which is out of step may be waiting for. */
function remedyIn(state: State): string {
  const awaited = typedTablesOf(state)
    .flatMap((table) => writerOf(table, state) ?? [])
    .filter(({ checkpoint }) => checkpoint < state.head)
    .map(({ name, version }) => `version ${version} of projection ${quote(name)}`);
  return awaited.length > 0
    ? `a foreign key may link it to the table of ${awaited.join(", or ")}; run a process that has that version, or drop that projection`
    : "run a process that has its projection";
}

function lagging(table: string, problem: string): FoldworkError {
  return new FoldworkError("busy", `the table ${quote(table)} ${problem}`, {
    table,
    lagging: true,
  });
}

const isLagging = (error: unknown): boolean =>
  hasCode(error, "busy") && error.details.lagging === true;

/**
 * Creates the typed tables for the test kit, whose store does not run the application's migrations.
 */
export async function createTypedTables(connection: Connection, targets: Targets): Promise<void> {
  // If a projection has several versions, the highest defines the table.
  const definitions = [...targets.keys()].sort((a, b) => b.version - a.version);
  const statements = definitions.flatMap(
    ({ options }) => connection.application.creationOf?.(options.table?.target) ?? [],
  );
  if (statements.length === 0) return;
  await connection.write(async (transaction) => {
    for (const text of statements)
      await transaction.withClient((client: { exec(text: string): unknown }) => client.exec(text));
  });
}
