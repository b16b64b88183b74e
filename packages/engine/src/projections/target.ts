// A target, or typed table, is the application's Drizzle table that a projection writes. This file
// builds the SQL statements for it.

import {
  canonicalJson,
  FoldworkError,
  hasCode,
  type Json,
  messageOf,
  propertyOf,
  quote,
  type Scope,
} from "@foldwork/events";
import type { Definition, Key } from "@foldwork/projections";
import {
  and,
  type Column,
  DrizzleQueryError,
  eq,
  getTableColumns,
  is,
  or,
  SQL,
  sql,
  type Table,
} from "drizzle-orm";
import { isStoreFailure } from "../async/outages.ts";
import type { StatementRunner, TableTrial } from "../store/application.ts";
import type { Application, StoreSnapshot } from "../store/port.ts";

/** A row of the typed table, keyed by its columns' property names in Drizzle. */
export type Values = Readonly<Record<string, unknown>>;

/**
 * The query methods that Drizzle's SQLite and PostgreSQL databases share. Drizzle has no common
 * type for them.
 */
interface Builder {
  insert(table: Table): { values(rows: readonly Values[]): Promise<unknown> };
  update(table: Table): {
    set(values: Values): { where(where?: SQL): { returning(fields: object): Promise<unknown[]> } };
  };
  $count(table: Table, where?: SQL): Promise<number>;
  delete(table: Table): { where(where?: SQL): Promise<unknown> };
  select(): {
    from(table: Table): {
      where(where?: SQL): {
        orderBy(...columns: Column[]): { limit(limit: number): Promise<Values[]> };
      };
    };
  };
}

/** A number of parameters per statement that both SQLite and PostgreSQL accept. */
const maxParameters = 32_000;

export class Target {
  readonly definition: Definition;
  /** The table's name in SQL. */
  readonly name: string;
  readonly #application: Application;
  readonly #table: Table;
  readonly #columns: Readonly<Record<string, Column>>;
  readonly #key: readonly (readonly [string, Column])[];
  readonly #builders = new WeakMap<StoreSnapshot, Builder>();

  constructor(definition: Definition, application: Application) {
    const target = definition.options.table?.target;
    const { name, key } = application.describe(target) ?? {};
    const refuse = (problem: string): FoldworkError =>
      new FoldworkError(
        "invalid_input",
        `the table of projection ${quote(definition.name)} ${problem}`,
      );
    if (name === undefined || !key) throw refuse("must be a Drizzle table of this store's dialect");
    if (key.length === 0) throw refuse("needs a primary key, by which its rows are found");
    if (/(^|\.)foldwork_/i.test(name))
      throw refuse('has a name that starts with "foldwork_"; rename it');
    this.definition = definition;
    this.name = name;
    this.#application = application;
    this.#table = target as Table;
    this.#columns = getTableColumns(this.#table);
    this.#key = key.flatMap((part) =>
      Object.entries(this.#columns).filter(([, column]) => column === part),
    );
  }

  valuesOf(row: Json, key: Key, { realm, namespace }: Scope): Values | undefined {
    const place = { key: typeof key === "string" ? key : JSON.stringify(key), realm, namespace };
    const given = this.definition.options.table?.row(row, place);
    if (given === undefined) return undefined;
    const values: Values = { ...given };
    const stray = Object.keys(values).find((name) => !Object.hasOwn(this.#columns, name));
    if (stray) throw new Error(`the table has no column ${quote(stray)}`);
    const [lacking] =
      this.#key.find(([name]) => (values[name] ?? null) === null || is(values[name], SQL)) ?? [];
    if (lacking)
      throw new Error(`row must give a value for ${lacking}, which is in the primary key`);
    return values;
  }

  /** Returns the row's primary key as text, which is equal for rows with the same key. */
  idOf(values: Values): string {
    return `(${this.#key.map(([name, column]) => comparable(column, values[name])).join(", ")})`;
  }

  /**
   * Returns the columns of `expected` whose values differ in `actual`. Values that the database
   * computes, from an SQL expression or a default, are not compared.
   */
  differing(expected: Values, actual: Values): string[] {
    return Object.entries(this.#columns).flatMap(([name, column]) => {
      if (!(name in expected) || is(expected[name], SQL)) return [];
      if (expected[name] === undefined && column.hasDefault) return [];
      return comparable(column, expected[name]) === comparable(column, actual[name]) ? [] : [name];
    });
  }

  /** The most rows that one statement can hold. */
  get maxRows(): number {
    return Math.floor(maxParameters / Object.keys(this.#columns).length);
  }

  /** Begins to try rows against the table's constraints, without writing. See `Application`. */
  beginTrial(snapshot: StoreSnapshot, skipped: readonly string[]): Promise<TableTrial> {
    return this.#application.beginTrial(this.#table, runnerOn(snapshot), skipped);
  }

  async insert(transaction: StoreSnapshot, rows: readonly Values[]): Promise<void> {
    const { maxRows } = this;
    for (let from = 0; from < rows.length; from += maxRows)
      await this.#on(transaction)
        .insert(this.#table)
        .values(rows.slice(from, from + maxRows));
  }

  /**
   * Updates the columns that changed. A column that `next` omits is reset to its default. Returns
   * false if the row is not there, as when it was deleted outside Foldwork.
   */
  async update(transaction: StoreSnapshot, old: Values, next: Values): Promise<boolean> {
    const changed = Object.entries(this.#columns).filter(
      ([name, column]) =>
        [old[name], next[name]].some((value) => is(value, SQL)) ||
        (old[name] === undefined) !== (next[name] === undefined) ||
        comparable(column, old[name]) !== comparable(column, next[name]),
    );
    if (changed.length === 0) return true;
    // Drizzle would fill a column with `$onUpdate` itself, unless the statement sets it.
    const kept = Object.entries(this.#columns).filter(
      ([name, { onUpdateFn }]) => onUpdateFn && next[name] !== undefined,
    );
    const set = [...changed, ...kept].map(([name, column]) => [
      name,
      next[name] === undefined ? (column.default ?? column.defaultFn?.() ?? null) : next[name],
    ]);
    const found = await this.#on(transaction)
      .update(this.#table)
      .set(Object.fromEntries(set))
      .where(this.#is(old))
      .returning({ one: sql`1` });
    return found.length > 0;
  }

  async delete(transaction: StoreSnapshot, row: Values): Promise<void> {
    await this.#on(transaction).delete(this.#table).where(this.#is(row));
  }

  /** Returns the rows that follow `after`, in primary key order. */
  page(snapshot: StoreSnapshot, after: Values | undefined, limit: number): Promise<Values[]> {
    const columns = this.#key.map(([, column]) => column);
    const bound = after && this.#key.map(([name, column]) => sql.param(after[name], column));
    const where = bound && sql`(${sql.join(columns, sql`, `)}) > (${sql.join(bound, sql`, `)})`;
    return this.#on(snapshot)
      .select()
      .from(this.#table)
      .where(where)
      .orderBy(...columns)
      .limit(limit);
  }

  /** Returns how many of these rows' primary keys the table has. */
  async countOf(snapshot: StoreSnapshot, rows: readonly Values[]): Promise<number> {
    if (rows.length === 0) return 0;
    return this.#on(snapshot).$count(this.#table, or(...rows.map((row) => this.#is(row))));
  }

  /** Returns the error for writes to a table that is missing, or that cannot be written safely. */
  async refusal(snapshot: StoreSnapshot): Promise<FoldworkError | undefined> {
    try {
      await this.page(snapshot, undefined, 0);
      if (await this.#application.defersConstraints(this.#table, runnerOn(snapshot)))
        throw new Error(
          "it has a deferred constraint, which would fail every command that shares a commit; make it immediate",
        );
      return undefined;
    } catch (cause) {
      return this.failure(cause);
    }
  }

  /** Returns the names of the tables that this table's foreign keys refer to. */
  referencedTables(snapshot: StoreSnapshot): Promise<string[]> {
    return this.#application.referencedTables(this.#table, runnerOn(snapshot));
  }

  violatesForeignKey(thrown: unknown): boolean {
    return propertyOf(causeOf(thrown), "code") === this.#application.foreignKeyViolation;
  }

  /** Wraps an error as `projection_failed`. A failure of the store, or an error that is wrapped already, is returned unchanged. */
  failure(thrown: unknown, where = "", details: object = {}): FoldworkError {
    if (thrown instanceof FoldworkError && isStoreFailure(thrown)) return thrown;
    if (hasCode(thrown, "projection_failed") && thrown.details.table === this.name) return thrown;
    const cause = causeOf(thrown);
    const projection = this.definition.name;
    return new FoldworkError(
      "projection_failed",
      `projection ${quote(projection)} could not write its table ${quote(this.name)}${where}: ${messageOf(cause)}`,
      { projection, table: this.name, ...details },
      { cause },
    );
  }

  #is(row: Values): SQL | undefined {
    return and(...this.#key.map(([name, column]) => eq(column, row[name])));
  }

  #on(snapshot: StoreSnapshot): Builder {
    const builder =
      this.#builders.get(snapshot) ?? (this.#application.database(runnerOn(snapshot)) as Builder);
    this.#builders.set(snapshot, builder);
    return builder;
  }
}

/** Returns the driver's error. Drizzle's own message is the whole statement, with every value in it. */
function causeOf(thrown: unknown): unknown {
  return thrown instanceof DrizzleQueryError ? thrown.cause : thrown;
}

function runnerOn(snapshot: StoreSnapshot): StatementRunner {
  return {
    statement: (_, use) => snapshot.withClient(use),
    transaction: () => Promise.reject(new Error("a typed table opens no transaction")),
  };
}

/** Normalizes a value to text that is equal for the value as written and as read back. */
function comparable(column: Column, value: unknown): string | null {
  if (value === null || value === undefined) return null;
  const type = column.getSQLType();
  if (column.dataType === "json" || Array.isArray(value))
    return canonicalJson(JSON.parse(JSON.stringify(value, bigintAsText)));
  if (column.columnType === "PgReal") return String(Math.fround(Number(value)));
  if (type.startsWith("numeric"))
    return String(value)
      .replace(/(\.\d*?)0+$/, "$1")
      .replace(/\.$/, "");
  if (type === "uuid") return String(value).toLowerCase();
  if (type.startsWith("char")) return JSON.stringify(String(value).trimEnd());
  if (column.columnType === "PgTimestampString") return String(instantOf(String(value), type));
  return JSON.stringify(column.mapToDriverValue(value), bigintAsText);
}

function bigintAsText(_: string, value: unknown): unknown {
  return typeof value === "bigint" ? String(value) : value;
}

/** Parses a timestamp as the column stores it: a column without a time zone ignores the offset. */
function instantOf(text: string, type: string): number {
  return Date.parse(
    type.includes("with time zone")
      ? text
      : `${text.replace(/(:\d\d(?:\.\d+)?)(Z|[+-][\d:]+)$/, "$1")}Z`,
  );
}
