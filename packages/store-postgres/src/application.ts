// The application's Drizzle database. Its results match those of Drizzle's node-postgres driver. It
// is built on the proxy driver, because importing the node-postgres driver would load `pg` at
// startup.

import {
  type Application,
  type DrizzleOptions,
  relationsOf,
  requireSupportedDrizzle,
  type StatementRunner,
} from "@foldwork/engine/port";
import { is, type SQL, sql, type TablesRelationalConfig } from "drizzle-orm";
import {
  getTableConfig,
  PgDialect,
  PgPreparedQuery,
  type PgQueryResultHKT,
  PgSession,
  PgTable,
  PgTransaction,
  type PreparedQueryConfig,
} from "drizzle-orm/pg-core";
import { PgRemoteSession, type RemoteCallback } from "drizzle-orm/pg-proxy";
import type { PoolClient, QueryResult } from "pg";
import { beginTrial } from "./trial.ts";

type Tables = Record<string, unknown>;
type Preparing = Parameters<PgRemoteSession<Tables, TablesRelationalConfig>["prepareQuery"]>;

class CheckingDialect extends PgDialect {
  override sqlToQuery(
    ...given: Parameters<PgDialect["sqlToQuery"]>
  ): ReturnType<PgDialect["sqlToQuery"]> {
    requireSupportedDrizzle(given[0]);
    return super.sqlToQuery(...given);
  }
}

export function applicationOf(options: DrizzleOptions): Application {
  let dialect = new CheckingDialect({ casing: options.casing ?? undefined });
  const relations = relationsOf(options);
  const database = (lender: StatementRunner): LentDatabase =>
    new LentDatabase(dialect, new LentSession(dialect, lender), relations);
  return {
    casing: options.casing,
    useCasing(casing) {
      dialect = new CheckingDialect({ casing });
    },
    nestsComments: true,
    foreignKeyViolation: "23503",
    database,
    beginTrial: (table, lender, skipped) =>
      beginTrial(table as PgTable, database(lender), dialect, skipped),
    async defersConstraints(table, lender) {
      const name = dialect.sqlToQuery(sql`${table}`).sql;
      const where = sql`conrelid = ${name}::regclass and condeferred`;
      return (await database(lender).$count(sql`pg_constraint`, where)) > 0;
    },
    async referencedTables(table, lender) {
      const name = dialect.sqlToQuery(sql`${table}`).sql;
      const parents = await database(lender)
        .select({ bare: sql<string>`relname`, qualified: sql<string>`nspname || '.' || relname` })
        .from(
          sql`pg_constraint join pg_class parent on parent.oid = confrelid join pg_namespace space on space.oid = relnamespace`,
        )
        .where(sql`conrelid = to_regclass(${name}) and contype = 'f'`);
      return parents.flatMap(({ bare, qualified }) => [bare, qualified]);
    },
    describe(table) {
      requireSupportedDrizzle(table);
      if (!is(table, PgTable)) return undefined;
      const { name, schema, columns, primaryKeys } = getTableConfig(table);
      // A composite key lists stand-ins for its columns, so find the real columns by name.
      const named = primaryKeys[0]?.columns.flatMap((part) =>
        columns.filter((column) => column.name === part.name),
      );
      return {
        name: schema ? `${schema}.${name}` : name,
        key: named ?? columns.filter(({ primary }) => primary),
      };
    },
  };
}

/**
 * Extends Drizzle's transaction class to get the `rollback` that a callback of `db.transaction`
 * expects.
 */
class LentDatabase extends PgTransaction<PgQueryResultHKT, Tables, TablesRelationalConfig> {
  transaction<T>(use: (db: LentDatabase) => Promise<T>): Promise<T> {
    return this._.session.transaction(use);
  }
}

class LentSession extends PgSession<PgQueryResultHKT, Tables, TablesRelationalConfig> {
  readonly #lender: StatementRunner;

  constructor(dialect: PgDialect, lender: StatementRunner) {
    super(dialect);
    this.#lender = lender;
  }

  prepareQuery<T extends PreparedQueryConfig>(...preparing: Preparing): PgPreparedQuery<T> {
    return new LentQuery(this.#lender, this.dialect, preparing);
  }

  transaction<T>(use: (db: LentDatabase) => Promise<T>): Promise<T> {
    return this.#lender.transaction(use);
  }

  override async count(query: SQL): Promise<number> {
    return Number((await this.execute<QueryResult>(query)).rows[0]?.count);
  }
}

class LentQuery<T extends PreparedQueryConfig> extends PgPreparedQuery<T> {
  /** Drizzle sets this field after it has prepared a query with a join. */
  joinsNotNullableMap: unknown;
  readonly #lender: StatementRunner;
  readonly #dialect: PgDialect;
  readonly #preparing: Preparing;

  constructor(lender: StatementRunner, dialect: PgDialect, preparing: Preparing) {
    super(preparing[0], undefined, undefined);
    this.#lender = lender;
    this.#dialect = dialect;
    this.#preparing = preparing;
  }

  execute(values?: Record<string, unknown>): Promise<T["execute"]> {
    const { joinsNotNullableMap } = this;
    return this.#lender.statement(this.query.sql, (client: PoolClient) => {
      const session = new PgRemoteSession(sendingOn(client), this.#dialect, undefined);
      return Object.assign(session.prepareQuery(...this.#preparing), {
        joinsNotNullableMap,
      }).execute(values);
    });
  }
}

/**
 * The OIDs of the types that Drizzle's columns parse from text themselves: dates, timestamps,
 * intervals, arrays of those, and arrays of numerics.
 */
const parsedByDrizzle = new Set([1082, 1114, 1115, 1182, 1184, 1185, 1186, 1187, 1231]);

function sendingOn(client: PoolClient): RemoteCallback {
  const getTypeParser: PoolClient["getTypeParser"] = (type, format) =>
    parsedByDrizzle.has(type) ? String : client.getTypeParser(type, format);
  return async (text, values, method) => {
    // The extended protocol accepts only one statement, so the text cannot hide a COMMIT after it.
    const query = { text, values, types: { getTypeParser }, queryMode: "extended" };
    if (method === "all") return client.query({ ...query, rowMode: "array" });
    // The proxy driver returns `rows` unchanged, so the caller gets the whole result, with its
    // `rowCount`.
    const result: unknown = await client.query(query);
    return { rows: result as unknown[] };
  };
}
