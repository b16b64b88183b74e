// The application's Drizzle database. It answers as Drizzle's node-postgres driver does, but is built
// on its proxy driver, since that one would load `pg` as soon as we do.

import {
  type Application,
  type DrizzleOptions,
  type Lender,
  relationsOf,
  requireSupportedDrizzle,
} from "@foldwork/engine/port";
import { is, type SQL, type TablesRelationalConfig } from "drizzle-orm";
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
  return {
    casing: options.casing,
    useCasing(casing) {
      dialect = new CheckingDialect({ casing });
    },
    nestsComments: true,
    database: (lender) => new LentDatabase(dialect, new LentSession(dialect, lender), relations),
    describe(table) {
      requireSupportedDrizzle(table);
      if (!is(table, PgTable)) return undefined;
      const { name, schema, columns, primaryKeys } = getTableConfig(table);
      // A key of several columns lists stand-ins for them.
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

/** Being a transaction gives it the `rollback` that a callback of `db.transaction` expects. */
class LentDatabase extends PgTransaction<PgQueryResultHKT, Tables, TablesRelationalConfig> {
  transaction<T>(use: (db: LentDatabase) => Promise<T>): Promise<T> {
    return this._.session.transaction(use);
  }
}

class LentSession extends PgSession<PgQueryResultHKT, Tables, TablesRelationalConfig> {
  readonly #lender: Lender;

  constructor(dialect: PgDialect, lender: Lender) {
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
  /** Drizzle sets this on a join, once it has prepared it. */
  joinsNotNullableMap: unknown;
  readonly #lender: Lender;
  readonly #dialect: PgDialect;
  readonly #preparing: Preparing;

  constructor(lender: Lender, dialect: PgDialect, preparing: Preparing) {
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

/** Dates, times, intervals and arrays of them or of numerics, which Drizzle's columns parse from text. */
const parsedByDrizzle = new Set([1082, 1114, 1115, 1182, 1184, 1185, 1186, 1187, 1231]);

function sendingOn(client: PoolClient): RemoteCallback {
  const getTypeParser: PoolClient["getTypeParser"] = (type, format) =>
    parsedByDrizzle.has(type) ? String : client.getTypeParser(type, format);
  return async (text, values, method) => {
    // The extended protocol takes one statement, so none can hide a COMMIT behind another.
    const query = { text, values, types: { getTypeParser }, queryMode: "extended" };
    if (method === "all") return client.query({ ...query, rowMode: "array" });
    // The proxy hands on `rows` as it is, so the caller gets the whole result, with its `rowCount`.
    const result: unknown = await client.query(query);
    return { rows: result as unknown[] };
  };
}
