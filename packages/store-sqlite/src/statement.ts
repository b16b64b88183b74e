import { limits } from "@foldwork/events";
import type { Database, RunResult, Statement } from "better-sqlite3";
import { is, Param, Placeholder, type Query } from "drizzle-orm";
import { BetterSQLiteSession } from "drizzle-orm/better-sqlite3/session";
import type { TypedQueryBuilder } from "drizzle-orm/query-builders/query-builder";
import { BaseSQLiteDatabase, SQLiteSelectBase, SQLiteSyncDialect } from "drizzle-orm/sqlite-core";

export type Db = BaseSQLiteDatabase<"sync", RunResult> & { readonly $client: Database };

/**
 * Wraps a connection in Drizzle. Drizzle's own `drizzle` function imports the driver, which a
 * bundle would then load at startup.
 */
export function drizzle(client: Database): Db {
  type NoSchema = Record<string, never>;
  const dialect = new SQLiteSyncDialect();
  const session = new BetterSQLiteSession<NoSchema, NoSchema>(client, dialect, undefined);
  const db = new BaseSQLiteDatabase<"sync", RunResult>("sync", dialect, session, undefined);
  return Object.assign(db, { $client: client });
}

type Build = () => { toSQL(): Query };
type Values = Readonly<Record<string, unknown>>;

/**
 * A row of values that need no decoding. This file decodes neither booleans nor nested selections.
 */
type Flat = Record<string, string | number | null | undefined>;
type WithRow = Flat & { row: string | null };

/** A Drizzle `select` whose rows have the type `Row`. */
type Select<Row> = TypedQueryBuilder<object, Row[]> & ReturnType<Build>;

/** For each selected field, a function that takes its value from one of the driver's arrays. */
export type Readers<Row> = { readonly [Name in keyof Row]: (raw: unknown[]) => Row[Name] };
type Raw<Row> = { readonly rows: unknown[][]; readonly read: Readers<Row> };

interface Prepared {
  readonly statement: Statement<unknown[], unknown[]>;
  readonly bind: (values: object) => unknown[];
  readonly read: Readers<Values>;
}

/**
 * A cache of prepared statements. Drizzle builds each statement once, and the driver runs it
 * directly. Building a statement, or resolving its placeholders again, costs many times more than
 * running it.
 */
export class Statements {
  readonly #client: Database;
  readonly #prepared = new Map<string, Prepared>();

  constructor(db: Db) {
    this.#client = db.$client;
  }

  run(name: string, build: Build, values: object): void {
    const { statement, bind } = this.#get(name, build);
    statement.run(...bind(values));
  }

  /**
   * Returns the driver's own statement, for SQL that runs for every event. The caller binds the
   * parameters, in their order in the SQL.
   */
  bare(name: string, build: Build): Statement<unknown[]> {
    return this.#get(name, build).statement;
  }

  rows<Row extends Flat>(name: string, build: () => Select<Row>, values: object = {}): Row[] {
    const { rows, read } = this.raw(name, build, values);
    return rows.map((raw) => {
      const row = {} as Row;
      for (const field in read) row[field] = read[field](raw);
      return row;
    });
  }

  /**
   * Returns the driver's arrays with a reader for each field. On hot paths, building an object
   * literal from them is faster than the loop in `rows`.
   */
  raw<Row extends Flat>(name: string, build: () => Select<Row>, values: object): Raw<Row> {
    const { statement, bind, read } = this.#get(name, build);
    return { rows: statement.all(...bind(values)), read: read as Readers<Row> };
  }

  /** Like `raw`, but stops once the total size of the `row` fields reaches `limits.readBytes`. */
  some<Row extends WithRow>(name: string, build: () => Select<Row>, values: object): Raw<Row> {
    const { statement, bind, read } = this.#get(name, build);
    const found: Raw<Row> = { rows: [], read: read as Readers<Row> };
    let bytes = 0;
    for (const raw of statement.iterate(...bind(values))) {
      found.rows.push(raw);
      bytes += String(found.read.row(raw)).length;
      if (bytes >= limits.readBytes) break;
    }
    return found;
  }

  #get(name: string, build: Build): Prepared {
    const known = this.#prepared.get(name);
    if (known) return known;
    const query = build();
    const { sql, params } = query.toSQL();
    // SQLite plans a statement again whenever a bare parameter is bound to its LIMIT.
    const statement = this.#client.prepare(sql.replace(/ limit \?$/, " limit +?"));
    const parameters = params.map(parameterOf);
    const names = is(query, SQLiteSelectBase) ? Object.keys(query._.selectedFields) : [];
    const prepared: Prepared = {
      statement: (statement.reader ? statement.raw() : statement) as Prepared["statement"],
      bind: (values) => parameters.map((of) => of(values as Values)),
      read: Object.fromEntries(names.map((field, index) => [field, (raw) => raw[index]])),
    };
    this.#prepared.set(name, prepared);
    return prepared;
  }
}

function parameterOf(parameter: unknown): (values: Values) => unknown {
  const value = is(parameter, Param) ? parameter.value : parameter;
  return is(value, Placeholder) ? (values) => values[value.name] : () => value;
}
