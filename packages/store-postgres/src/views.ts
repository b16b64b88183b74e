// Each projection's SQL view, and how to tell it from something of the user's with the same name.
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

/** What holds a name in the store's schema. */
export interface Holder {
  readonly name: string;
  /** "outdated" is a view of format 1, and "foreign" is anything of the user's. */
  readonly standing: "current" | "outdated" | "foreign";
  /** Such as "table" or "materialized view". */
  readonly kind: string;

  /** Those of `ALTER VIEW SET`, which replacing it would clear. */
  readonly options: string;
}

const keyIndex = "foldwork_rows_key";

/** An alias in the view's definition. A comment would stay on a view that someone had replaced. */
const mark = "foldwork_view_2";

/** The escapes that PostgreSQL cannot turn into text. JSON.stringify leaves a whole pair unescaped. */
const unreadable = String.raw`E'\\\\u(0000|d[89a-f]..)'`;

/** The same JSON with its escaped backslashes respelled, so that every `\u` in it begins an escape. */
const respelled = (column: string): string => String.raw`replace(${column}, E'\\\\', E'\\u005c')`;

/** A tuple stays JSON, and so does a string with a NUL. */
const key = sql.raw(
  `case when key like '"%' and ${respelled("key")} !~ ${unreadable} then key::json #>> '{}' else key end`,
);

/** An index entry holds some 2,700 bytes, so a longer key is indexed as null. */
const isShort = sql`octet_length(key) <= 1500`;
const shortKey = sql`case when ${isShort} then ${key} end`;

/** True of every row. It keeps the engine's queries, which never say it, on the primary key. */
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

/** Those of the names that nothing holds in the store's schema. */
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
    if (view.standing === "outdated")
      await pipeline.write(replaceView(pipeline.target.schema, view));
}

/** The columns stay as they were, so grants and views that depend on it stay too. */
function replaceView(schema: string, { name, options }: Holder): BoundStatement {
  const kept = sql.raw(options && `with (${options})`);
  return inline(
    sql`create or replace view ${inSchema(schema, name)} ${kept} as ${definitionOf(name)}`,
  );
}

/**
 * It finds its table in the catalog, so a swap need not wait for those who are reading it. The index
 * serves both halves, and the union makes it read-only.
 */
function definitionOf(name: string): SQL {
  const newest = sql`select id from ${catalog} where name = ${name} and not shadow order by version desc limit 1`;
  const half = (shown: SQL, which: SQL): SQL =>
    sql`select realm, namespace, ${shown} as key, ${row} as "row" from ${rows} ${sql.raw(mark)} where table_id = (${newest}) and ${viewsOnly} and ${which}`;
  return sql`${half(shortKey, isShort)} union all ${half(key, sql`${shortKey} is null`)}`;
}

/** A view's name must be free among the types too. */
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
  // Too rare to be worth preparing.
  const found = await pipeline.read({ ...readHolders({ names }), name: undefined });
  return found.map(({ name, kind, options, definition }) => ({
    name,
    standing: standingOf(name, definition ?? ""),
    kind,

    options: options ?? "",
  }));
}

function standingOf(name: string, definition: string): Holder["standing"] {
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
  if (holder?.standing === "foreign") {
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
