import { createHash } from "node:crypto";
import { is, Param, Placeholder, type SQL, type SQLWrapper, sql } from "drizzle-orm";
import { PgDialect } from "drizzle-orm/pg-core";
import { drizzle } from "drizzle-orm/pg-proxy";

/** Builds queries and runs none. Drizzle's own `pg` driver would load `pg` as soon as we do. */
export const db = drizzle(() => Promise.reject(new Error("this only builds queries")));

export const slot = (name: string): SQL => sql`${sql.placeholder(name)}`;

type Values = Readonly<Record<string, unknown>>;

/** SQL with its parameters, and the name to prepare it under. */
export interface Call {
  readonly name?: string;
  readonly text: string;
  readonly values?: unknown[];
}

export type Statement = (values?: object) => Call;

const dialect = new PgDialect();

/** Built by Drizzle once, when it is first used. */
export function statement(build: () => SQLWrapper): Statement {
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

/** A statement in both directions. */
export function directed(
  build: (direction: SQL) => SQLWrapper,
): (values: { readonly descending?: boolean }) => Call {
  const up = statement(() => build(sql`asc`));
  const down = statement(() => build(sql`desc`));
  return (values) => (values.descending ? down : up)(values);
}

/** Rows from one array for each column, so that a statement has one text for any number of them. */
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
  return Object.fromEntries(names.map((name) => [name, rows.map((row) => row[name])]));
}

/** For statements that take no parameters, such as CREATE VIEW. */
export function inline(query: SQL): Call {
  return { text: dialect.sqlToQuery(query.inlineParams()).sql };
}
