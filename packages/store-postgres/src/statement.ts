import { createHash } from "node:crypto";
import { is, Param, Placeholder, type SQL, type SQLWrapper, sql } from "drizzle-orm";
import { PgDialect } from "drizzle-orm/pg-core";
import { drizzle } from "drizzle-orm/pg-proxy";
import type { TypedQueryBuilder } from "drizzle-orm/query-builders/query-builder";

/**
 * A Drizzle database that only builds queries. Importing Drizzle's node-postgres driver would load
 * `pg` at startup.
 */
export const db = drizzle(() => Promise.reject(new Error("this only builds queries")));

export const slot = (name: string): SQL => sql`${sql.placeholder(name)}`;

export const ownSchema = sql`(select oid from pg_namespace where nspname = current_schema())`;

type Values = Readonly<Record<string, unknown>>;

/** SQL with its parameters, and the name to prepare it under. */
export interface BoundStatement {
  readonly name?: string;
  readonly text: string;
  readonly values?: unknown[];
  /** Called with the statement's rows. If it throws, the transaction fails. */
  verify?(rows: unknown[][]): void;
}

/** A Drizzle `select` whose rows have the type `Row`. */
export type Select<Row> = TypedQueryBuilder<object, Row[]>;

/** A row without nested selections, which this file does not decode. */
export type Flat = Record<string, string | number | boolean | null | undefined>;

/** A row as the server sends it, with each value as its text. */
export type AsText<Row> = { [Name in keyof Row]: null extends Row[Name] ? string | null : string };

/** For each selected field, a function that takes its value from one of the driver's arrays. */
export type Readers<Row> = { readonly [Name in keyof Row]: (raw: unknown[]) => Row[Name] };

export type Query<Row> = BoundStatement & { readonly read: Readers<Row> };
type Selection<Row> = (values?: object) => Query<AsText<Row>>;

const dialect = new PgDialect();

/**
 * Returns a function that binds values to a statement. Drizzle builds the statement once, on first
 * use.
 */
export function statement(build: () => SQLWrapper): (values?: object) => BoundStatement {
  let built: { name: string; text: string; params: unknown[] } | undefined;
  return (values = {}) => {
    if (!built) {
      const { sql: text, params } = dialect.sqlToQuery(build().getSQL());
      const name = `foldwork_${createHash("sha256").update(text).digest("hex").slice(0, 16)}`;
      built = { name, text, params: params.map((one) => (is(one, Param) ? one.value : one)) };
    }
    const fill = (one: unknown): unknown =>
      is(one, Placeholder) ? (values as Values)[one.name] : one;
    return { name: built.name, text: built.text, values: built.params.map(fill) };
  };
}

/** Like `statement`, for a query. Its rows take their field names and types from the selection. */
export function selection<Row extends Flat>(select: Select<Row>): Selection<Row> {
  const call = statement(() => select);
  const read = readersOf(select);
  return (values) => Object.assign(call(values), { read });
}

/** Like `inline`, for a query that returns rows. */
export function inlineSelection<Row extends Flat>(select: Select<Row>): Query<AsText<Row>> {
  return { ...inline(select.getSQL()), read: readersOf(select) };
}

function readersOf<Row>(select: Select<Row>): Readers<AsText<Row>> {
  const names = Object.keys(select._.selectedFields);
  const readers = names.map((name, index) => [name, (raw: unknown[]) => raw[index]]);
  return Object.fromEntries(readers) as Readers<AsText<Row>>;
}

/**
 * SQL that builds rows from one array parameter per column, so that a statement has the same text
 * for any number of rows.
 */
export function unnest(types: Readonly<Record<string, string>>): SQL {
  const arrays = Object.entries(types).map(
    ([name, type]) => sql`${slot(name)}::${sql.raw(type)}[]`,
  );
  return sql`unnest(${sql.join(arrays, sql`, `)})`;
}

export function columnsOf<Row>(
  rows: readonly Row[],
  types: Readonly<Partial<Record<keyof Row, string>>>,
): Values {
  const names = Object.keys(types) as (keyof Row & string)[];
  const columnOf = (name: keyof Row & string): unknown => {
    const values = rows.map((row) => row[name]);
    return types[name] === "text" ? textArray(values as (string | null)[]) : values;
  };
  return Object.fromEntries(names.map((name) => [name, columnOf(name)]));
}

const textOid = 25;

/** Encodes a `text[]` in the server's binary format, which neither side has to escape or parse. */
export function textArray(texts: readonly (string | null)[]): Buffer {
  // The number of dimensions, whether there are nulls, the element type, the length and the first
  // subscript.
  const header = [1, Number(texts.includes(null)), textOid, texts.length, 1];
  const bytes = texts.reduce((sum, text) => sum + 4 + Buffer.byteLength(text ?? ""), 20);
  const buffer = Buffer.allocUnsafe(bytes);
  let at = 0;
  for (const word of header) at = buffer.writeInt32BE(word, at);
  for (const text of texts) {
    const length = text === null ? -1 : buffer.write(text, at + 4);
    at = buffer.writeInt32BE(length, at) + Math.max(0, length);
  }
  return buffer;
}

/**
 * Writes the parameters into the SQL text, for statements that cannot take parameters, such as
 * CREATE VIEW.
 */
export function inline(query: SQL): BoundStatement {
  return { text: dialect.sqlToQuery(query.inlineParams()).sql };
}
