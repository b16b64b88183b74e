// Creates each projection's SQL view, and distinguishes it from a user's object of the same name.
import { FoldworkError, quote } from "@foldwork/events";
import { type SQL, sql } from "drizzle-orm";
import type { PipelinedTransaction } from "./pipelined-transaction.ts";
import { catalog, rows } from "./schema.ts";
import {
  type BoundStatement,
  db,
  inline,
  inlineSelection,
  ownSchema,
  selection,
  slot,
} from "./statement.ts";

/** A relation or a type that has a projection's name in the store's schema. */
interface Holder {
  readonly name: string;
  /** "outdated" is a view of format 1, and "foreign" is any object of the user's. */
  readonly ownership: "current" | "outdated" | "foreign";
  /** Such as "table" or "materialized view". */
  readonly kind: string;

  /** The options set with `ALTER VIEW SET`, which replacing the view would clear. */
  readonly options: string;
}

const keyIndex = "foldwork_rows_key";

/**
 * A table alias that marks a view's definition as Foldwork's current one. A COMMENT would not do,
 * since it stays on a view that someone has replaced.
 */
const mark = "foldwork_view_2";

/**
 * Matches the JSON escapes that PostgreSQL cannot convert to text: NUL and lone surrogates.
 * JSON.stringify leaves a complete surrogate pair unescaped.
 */
const unreadable = String.raw`E'\\\\u(0000|d[89a-f]..)'`;

/**
 * SQL that rewrites each escaped backslash in JSON as `\u005c`, so that every `\u` in the result
 * begins an escape.
 */
const respelled = (column: string): string => String.raw`replace(${column}, E'\\\\', E'\\u005c')`;

/**
 * The view's `key` column. A string key is decoded to text. A tuple stays JSON, and so does a
 * string that PostgreSQL cannot convert.
 */
const key = sql.raw(
  `case when key like '"%' and ${respelled("key")} !~ ${unreadable} then key::json #>> '{}' else key end`,
);

/** An index entry holds at most about 2,700 bytes, so a key over 1,500 bytes is indexed as null. */
const isShort = sql`octet_length(key) <= 1500`;
const shortKey = sql`case when ${isShort} then ${key} end`;

/**
 * The condition of the partial key index, which is true of every row but the private copies that lookups read. Only the views state it, so
 * the engine's own queries stay on the primary key.
 */
const viewsOnly = sql`octet_length(key) > 0`;

const row = sql.raw(
  String.raw`(case when "row" ~ ${unreadable} then regexp_replace(${respelled('"row"')}, ${unreadable}, E'\\\\ufffd', 'g') else "row" end)::json`,
);

const inSchema = (schema: string, name: string): SQL =>
  sql`${sql.identifier(schema)}.${sql.identifier(name)}`;

export function createKeyIndex(schema: string): BoundStatement {
  return inline(
    sql`create index if not exists ${sql.identifier(keyIndex)} on ${sql.identifier(schema)}.${rows} (table_id, (${shortKey}), realm, namespace) where ${viewsOnly}`,
  );
}

function createView(schema: string, name: string): BoundStatement {
  return inline(sql`create view ${inSchema(schema, name)} as ${definitionOf(name)}`);
}

/** Returns the names that no object in the store's schema has. */
export async function missingViews(
  pipeline: PipelinedTransaction,
  names: readonly string[],
): Promise<string[]> {
  const holders = await holdersOf(pipeline, names);
  return [...new Set(names)].filter((name) => !holders.some((holder) => holder.name === name));
}

export async function createMissingViews(
  pipeline: PipelinedTransaction,
  names: readonly string[],
): Promise<void> {
  for (const name of await missingViews(pipeline, names))
    await pipeline.write(createView(pipeline.target.schema, name));
}

/** Part of the migration from format 1. */
export async function replaceFormat1Views(pipeline: PipelinedTransaction): Promise<void> {
  const stored = await pipeline.read(
    inlineSelection(db.select({ name: catalog.name }).from(catalog)),
  );
  for (const view of await holdersOf(
    pipeline,
    stored.map(({ name }) => name),
  ))
    if (view.ownership === "outdated")
      await pipeline.write(replaceView(pipeline.target.schema, view));
}

/** Replaces a view in place. Its columns are unchanged, so grants and dependent views survive. */
function replaceView(schema: string, { name, options }: Holder): BoundStatement {
  const kept = sql.raw(options && `with (${options})`);
  return inline(
    sql`create or replace view ${inSchema(schema, name)} ${kept} as ${definitionOf(name)}`,
  );
}

/**
 * The SQL of a projection's view. The view looks its table up in the catalog, so swapping in a
 * rebuilt table need not wait for the view's readers. The key index serves both halves of the
 * union, and the union makes the view read-only.
 */
function definitionOf(name: string): SQL {
  const newest = sql`select id from ${catalog} where name = ${name} and not shadow order by version desc limit 1`;
  const half = (shown: SQL, which: SQL): SQL =>
    sql`select realm, namespace, ${shown} as key, ${row} as "row" from ${rows} ${sql.raw(mark)} where table_id = (${newest}) and ${viewsOnly} and ${which}`;
  return sql`${half(shortKey, isShort)} union all ${half(key, sql`${shortKey} is null`)}`;
}

/**
 * Finds the relations and types with the given names, since a view's name can clash with either.
 */
const readHolders = selection(
  db
    .select({
      name: sql<string>`name`,
      kind: sql<string>`kind`,

      options: sql<string | null>`options`,
      definition: sql<string | null>`definition`,
    })
    .from(sql`(
      select relname as name, (pg_identify_object(tableoid, oid, 0)).type as kind,
        array_to_string(reloptions, ', ') as options, case when relkind = 'v' then pg_get_viewdef(oid) end as definition
      from pg_class where relnamespace = ${ownSchema} and relname = any(${slot("names")}::name[])
      union all
      select typname, 'type', null, null
      from pg_type where typnamespace = ${ownSchema} and typname = any(${slot("names")}::name[]) and typrelid = 0) holders`),
);

async function holdersOf(
  pipeline: PipelinedTransaction,
  names: readonly string[],
): Promise<Holder[]> {
  // This query runs too rarely to be worth preparing.
  const found = await pipeline.read({ ...readHolders({ names }), name: undefined });
  return found.map(({ name, kind, options, definition }) => ({
    name,
    ownership: ownershipOf(name, definition ?? ""),
    kind,

    options: options ?? "",
  }));
}

function ownershipOf(name: string, definition: string): Holder["ownership"] {
  const has = (...parts: string[]): boolean => parts.every((part) => definition.includes(part));
  if (!has("foldwork_rows", "foldwork_catalog", `name = '${name}'::text`)) return "foreign";
  if (has(mark)) return "current";
  return has("chr(92)", "OFFSET 0;") ? "outdated" : "foreign";
}

/** Creates or drops a projection's view, under the log's lock. */
export async function setView(
  pipeline: PipelinedTransaction,
  name: string,
  wanted: boolean,
): Promise<void> {
  const { schema, place } = pipeline.target;
  const [holder] = await holdersOf(pipeline, [name]);
  if (holder?.ownership === "foreign") {
    if (!wanted) return;
    throw new FoldworkError(
      "conflict",
      `projection ${quote(name)} has the same name as your ${holder.kind} ${quote(name)} in ${place}, which was left as it is; rename one of them`,
      { projection: name },
    );
  }
  if (wanted && !holder) await pipeline.write(createView(schema, name));
  if (holder && !wanted) await pipeline.write(inline(sql`drop view ${inSchema(schema, name)}`));
}
