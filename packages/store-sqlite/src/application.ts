// The application's Drizzle database. Its results and errors match those of Drizzle's
// better-sqlite3 driver, but are asynchronous, since a statement waits for its turn and for a
// connection.

import {
  type Application,
  type DrizzleOptions,
  relationsOf,
  requireSupportedDrizzle,
  type StatementRunner,
} from "@foldwork/engine/port";
import type { Database } from "better-sqlite3";
import { is, sql, type TablesRelationalConfig } from "drizzle-orm";
import { BetterSQLiteSession } from "drizzle-orm/better-sqlite3/session";
import {
  getTableConfig,
  type PreparedQueryConfig,
  SQLiteAsyncDialect,
  SQLitePreparedQuery,
  SQLiteSession,
  SQLiteSyncDialect,
  SQLiteTable,
  SQLiteTransaction,
} from "drizzle-orm/sqlite-core";
import { creationOf } from "./creation.ts";
import { beginTrial } from "./trial.ts";

type Tables = Record<string, unknown>;
type Preparing = Parameters<
  SQLiteSession<"async", unknown, Tables, TablesRelationalConfig>["prepareQuery"]
>;
type Placeholders = Record<string, unknown> | undefined;

class CheckingDialect extends SQLiteAsyncDialect {
  override sqlToQuery(
    ...given: Parameters<SQLiteAsyncDialect["sqlToQuery"]>
  ): ReturnType<SQLiteAsyncDialect["sqlToQuery"]> {
    requireSupportedDrizzle(given[0]);
    return super.sqlToQuery(...given);
  }
}

export function applicationOf(options: DrizzleOptions): Application {
  let dialect = new CheckingDialect({ casing: options.casing ?? undefined });
  const relations = relationsOf(options);
  const database = (lender: StatementRunner): LentDatabase =>
    new LentDatabase("async", dialect, new LentSession(dialect, lender), relations);
  return {
    casing: options.casing,
    useCasing(casing) {
      dialect = new CheckingDialect({ casing });
    },
    nestsComments: false,
    foreignKeyViolation: "SQLITE_CONSTRAINT_FOREIGNKEY",
    creationOf: (table) => (is(table, SQLiteTable) ? creationOf(table, dialect) : []),
    database,
    beginTrial: (table, lender, skipped) =>
      beginTrial(table as SQLiteTable, database, lender, skipped),
    async defersConstraints(table, lender) {
      const { name } = getTableConfig(table as SQLiteTable);
      // No pragma shows this, so it is read from the table's definition.
      const [definition = ""] = (
        await database(lender).values<[string]>(
          sql`select sql from sqlite_schema where type = 'table' and name = ${name} collate nocase`,
        )
      ).flat();
      const words = definition.replace(/'[^']*'|"[^"]*"|--.*|\/\*[\s\S]*?\*\//g, " ");
      return /(?<!\bnot\s+)\bdeferrable\s+initially\s+deferred\b/i.test(words);
    },
    async referencedTables(table, lender) {
      const { name } = getTableConfig(table as SQLiteTable);
      const query = sql`select "table" from pragma_foreign_key_list(${name})`;
      return (await database(lender).values<[string]>(query)).flat();
    },
    describe(table) {
      requireSupportedDrizzle(table);
      if (!is(table, SQLiteTable)) return undefined;
      const { name, columns, primaryKeys } = getTableConfig(table);
      return { name, key: primaryKeys[0]?.columns ?? columns.filter(({ primary }) => primary) };
    },
  };
}

/**
 * Extends Drizzle's transaction class to get the `rollback` that a callback of `db.transaction`
 * expects.
 */
class LentDatabase extends SQLiteTransaction<"async", unknown, Tables, TablesRelationalConfig> {}

class LentSession extends SQLiteSession<"async", unknown, Tables, TablesRelationalConfig> {
  readonly #lender: StatementRunner;

  constructor(dialect: SQLiteAsyncDialect, lender: StatementRunner) {
    super(dialect);
    this.#lender = lender;
  }

  prepareQuery(...preparing: Preparing): LentQuery {
    return new LentQuery(this.#lender, preparing);
  }

  transaction<T>(use: (db: LentDatabase) => Promise<T>): Promise<T> {
    return this.#lender.transaction(use);
  }
}

/** Drizzle's session requires a dialect, but is only given queries that are already built. */
const unusedDialect = new SQLiteSyncDialect();

class LentQuery extends SQLitePreparedQuery<PreparedQueryConfig & { type: "async" }> {
  /** Drizzle sets this field after it has prepared a query with a join. */
  joinsNotNullableMap: unknown;
  readonly #lender: StatementRunner;
  readonly #preparing: Preparing;

  constructor(lender: StatementRunner, preparing: Preparing) {
    super("async", preparing[2], preparing[0]);
    this.#lender = lender;
    this.#preparing = preparing;
  }

  run(values: Placeholders): Promise<unknown> {
    return this.#send("run", values);
  }

  all(values: Placeholders): Promise<unknown> {
    return this.#send("all", values);
  }

  get(values: Placeholders): Promise<unknown> {
    return this.#send("get", values);
  }

  values(values: Placeholders): Promise<unknown> {
    return this.#send("values", values);
  }

  #send(method: "run" | "all" | "get" | "values", values: Placeholders): Promise<unknown> {
    const { joinsNotNullableMap } = this;
    return this.#lender.statement(this.query.sql, (client: Database) => {
      const session = new BetterSQLiteSession(client, unusedDialect, undefined);
      return Object.assign(session.prepareQuery(...this.#preparing), { joinsNotNullableMap })[
        method
      ](values);
    });
  }
}
