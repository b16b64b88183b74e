// What a store provides for the application's own tables.

import type { Awaitable } from "@foldwork/events";
import { hasCode } from "@foldwork/events";
import {
  type Column,
  createTableRelationsHelpers,
  extractTablesRelationalConfig,
  type RelationalSchemaConfig,
  type TablesRelationalConfig,
} from "drizzle-orm";
import type { Casing, DrizzleOptions } from "./drizzle-options.ts";
import { requireSupportedDrizzle } from "./drizzle-version.ts";
import type { Connection } from "./port.ts";

/**
 * Decides in which transaction, and on which connection, a Drizzle database runs its statements.
 */
export interface StatementRunner {
  statement<T>(text: string, use: (client: never) => Awaitable<T>): Promise<T>;
  /** Implements Drizzle's `db.transaction`. The callback gets the inner transaction's database. */
  transaction<T>(use: (db: never) => Promise<T>): Promise<T>;
}

export interface Application {
  /** The casing that the store was opened with, or the one that `useCasing` has set. */
  readonly casing: DrizzleOptions["casing"];
  useCasing(casing: Casing): void;
  /** Whether block comments can be nested in this SQL dialect. */
  readonly nestsComments: boolean;
  /** The `code` of the driver's error for a statement that a foreign key refuses. */
  readonly foreignKeyViolation: string;
  /**
   * Returns the statements that create a Drizzle table, without its foreign keys. Only SQLite,
   * which the test kit uses, implements this.
   */
  creationOf?(table: unknown): string[];
  /**
   * Returns a Drizzle database of the store's dialect, which runs its statements through `lender`.
   */
  database(lender: StatementRunner): unknown;
  /**
   * Returns a table's name and primary key, or `undefined` if the value is not a Drizzle table of
   * the store's dialect.
   */
  describe(table: unknown): { readonly name: string; readonly key: readonly Column[] } | undefined;
  /** Whether a table in the database has a constraint that is checked only at the commit. */
  defersConstraints(table: unknown, lender: StatementRunner): Promise<boolean>;
  /** Returns the tables that a table's foreign keys refer to in the database, under each name that `describe` may give them. */
  referencedTables(table: unknown, lender: StatementRunner): Promise<string[]>;
  /**
   * Begins to try rows against the constraints that a table has in the database, as if it were
   * empty. `lender` is only read through. Foreign keys to the tables in `skipped` are not tried.
   */
  beginTrial(
    table: unknown,
    lender: StatementRunner,
    skipped: readonly string[],
  ): Promise<TableTrial>;
}

export interface TableTrial {
  /** Returns a verdict for each row. */
  add(rows: readonly Readonly<Record<string, unknown>>[]): Promise<Verdict[]>;
  close(): void;
}

export interface Verdict {
  /** Why the table would refuse the row. */
  readonly refusal?: string;
  /** The row's values in the unique indexes that the trial leaves to its caller. No other row may have them. */
  readonly unique?: readonly { readonly index: string; readonly values: string }[];
}

export function relationsOf({
  schema,
}: DrizzleOptions): RelationalSchemaConfig<TablesRelationalConfig> | undefined {
  if (!schema) return undefined;
  for (const part of Object.values(schema)) requireSupportedDrizzle(part);
  const { tables, tableNamesMap } = extractTablesRelationalConfig(
    schema,
    createTableRelationsHelpers,
  );
  return { fullSchema: schema, schema: tables, tableNamesMap };
}

export const casingFact = "casing";

/** Saves the casing that the store was opened with, if `maySave`. If none was given, applies the saved one. */
export async function settleCasing(
  connection: Pick<Connection, "application" | "fact" | "write">,
  maySave: boolean,
): Promise<void> {
  const { application } = connection;
  const stored = await connection.fact(casingFact);
  if (application.casing === undefined) {
    if (stored === "snake_case" || stored === "camelCase") application.useCasing(stored);
  } else if (maySave && application.casing !== (stored ?? null)) {
    await connection
      .write((transaction) => transaction.setFact(casingFact, application.casing ?? undefined))
      .catch((error: unknown) => {
        // A read-only process still uses the casing that it was given, but cannot save it.
        if (!hasCode(error, "storage")) throw error;
      });
  }
}
