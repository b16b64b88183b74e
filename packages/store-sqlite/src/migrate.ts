import { randomUUID } from "node:crypto";
import type { MigrationPolicy } from "@foldwork/engine/port";
import { format, needsMigration, requireFormat } from "@foldwork/engine/port";
import { FoldworkError, quote } from "@foldwork/events";
import type { Database } from "better-sqlite3";
import type { Driver } from "./driver.ts";
import { isBusy, retryWhileBusy } from "./errors.ts";
import { getFact, setFact } from "./facts.ts";
import { migrations } from "./migrations.ts";
import { store } from "./schema.ts";
import { drizzle } from "./statement.ts";

/** The `application_id` in the file's header: "Fold" in ASCII. */
const applicationId = 0x466f6c64;
/**
 * The fact that counts the applied migrations in a shared file, where `user_version` belongs to the
 * application.
 */
const migrationsFact = "sqlite:migrations";

export interface Opening {
  readonly path: string;
  readonly create: boolean;
  readonly shared: boolean;
}

/** The row of `foldwork_store`, as it was when the store was opened. */
export interface StoreRow {
  readonly id: string;
  readonly format: number;
}

/** How long to wait for other processes that have the file open only to migrate it. */
const otherMigrationsWaitMs = 2000;

/**
 * Throws if the store is in an older format and either the policy is "never" or another process has
 * the file open. Migrating would lock that process out.
 */
export async function requireCurrentOrAlone(
  driver: Driver,
  opening: Opening,
  policy: MigrationPolicy,
): Promise<void> {
  const { path } = opening;
  let found = format;
  const look = (): void => {
    const db = new driver(path, { timeout: 0, fileMustExist: true });
    try {
      found = db.transaction(() =>
        inspect(db, opening) > 0 ? storeRow(db, path).format : format,
      )();
      // Every open connection has a shared lock on a file in WAL mode, even while it is idle.
      if (found < format && policy === "if alone")
        db.exec("pragma locking_mode = exclusive; begin exclusive; rollback");
    } finally {
      db.close();
    }
  };
  await retryWhileBusy(otherMigrationsWaitMs, look).catch((error: unknown) => {
    if (!isBusy(error)) throw error;
    if (found < format) throw needsMigration(quote(path), found, "another process has it open");
  });
  if (found < format && policy === "never")
    throw needsMigration(quote(path), found, "this command is read-only");
}

/**
 * Brings the file's tables up to date. Throws SQLITE_BUSY rather than wait, and is safe to retry.
 * Nothing is written until the file is known to be a store, empty or shared.
 */
export function migrate(db: Database, opening: Opening): StoreRow {
  const { path, create, shared } = opening;
  const applied = db.transaction(() => inspect(db, opening))();
  if (applied === 0 && !create) {
    throw new FoldworkError(
      "not_found",
      `${quote(path)} ${shared ? "" : "is empty: it "}holds no store`,
      { path },
    );
  }
  db.pragma("journal_mode = WAL");
  makeDurable(db);
  if (applied < migrations.length)
    db.transaction(() => apply(db, inspect(db, opening), shared)).immediate();
  return storeRow(db, path);
}

/**
 * Sets the durability pragmas, which every connection that writes needs. Call this after the switch
 * to WAL mode, which sets `synchronous` to NORMAL.
 */
export function makeDurable(db: Database): void {
  db.pragma("synchronous = FULL");
  // On macOS a plain fsync leaves the data in the drive's cache.
  db.pragma("fullfsync = ON");
  db.pragma("wal_autocheckpoint = 10000");
  db.pragma("journal_size_limit = 67108864");
}

/** Whether the store is inside the application's own file. Assumes that the file holds a store. */
export function isShared(db: Database): boolean {
  return db.pragma("application_id", { simple: true }) !== applicationId;
}

/** Returns how many migrations the file has had. */
function inspect(db: Database, { path, shared }: Opening): number {
  if (!isShared(db)) {
    requireFormat(storeRow(db, path).format);
    return Number(db.pragma("user_version", { simple: true }));
  }
  const hasFacts = db.prepare("select 1 from sqlite_schema where name = 'foldwork_facts'").get();
  const count = hasFacts && getFact(drizzle(db), migrationsFact);
  if (count) {
    requireFormat(storeRow(db, path).format);
    return Number(count);
  }
  const isEmpty =
    !db.pragma("application_id", { simple: true }) &&
    !db.prepare("select 1 from sqlite_schema").get();
  if (shared || isEmpty) return 0;
  throw new FoldworkError(
    "invalid_input",
    `${quote(path)} is a SQLite database, but not a Foldwork store; give the store a file of its own, or open it with shared: true (restore --shared in the command)`,
    { path },
  );
}

function apply(db: Database, applied: number, shared: boolean): void {
  if (applied >= migrations.length) return;
  for (const statement of migrations.slice(applied).flat()) db.exec(statement);
  if (applied === 0) drizzle(db).insert(store).values({ id: randomUUID(), format }).run();
  if (applied === 0 ? shared : isShared(db)) {
    setFact(drizzle(db), migrationsFact, String(migrations.length));
    return;
  }
  db.pragma(`application_id = ${applicationId}`);
  db.pragma(`user_version = ${migrations.length}`);
}

function storeRow(db: Database, path: string): StoreRow {
  const row = drizzle(db).select({ id: store.id, format: store.format }).from(store).get();
  if (row) return row;
  throw new FoldworkError(
    "corrupt",
    `${quote(path)} has lost its row in foldwork_store; restore it from a backup`,
  );
}
