import type { RangePage, StoredRow, TableWriter } from "@foldwork/engine/port";
import { limits } from "@foldwork/events";
import { and, count, eq, gte, lt, type Placeholder, type SQL, sql } from "drizzle-orm";
import type { PgColumn, PgTable } from "drizzle-orm/pg-core";
import type { PipelinedTransaction } from "./pipelined-transaction.ts";
import { counts, dropped, entries, rows } from "./schema.ts";
import type { AsText, Flat, Query, Readers, Select } from "./statement.ts";
import { db, selection, slot, statement } from "./statement.ts";
import type { BufferedWriter } from "./write-set.ts";

type Shared = typeof rows | typeof entries | typeof counts;
/** A `select` that has yet to be given its condition, order and limit. */
type Unpaged<Row> = {
  where(where?: SQL): { orderBy(order: SQL): { limit(limit: Placeholder): Select<Row> } };
};
type MaybeRow = Record<keyof StoredRow, string | null>;

const { id, realm, namespace, key, row } = rows;
const rowFields = { id, realm, namespace, key, row };
const { prefix, part } = counts;
const limit = sql.placeholder("limit");

const own = (table: Shared): SQL => eq(table.tableId, slot("table"));
/**
 * SQL that does one index lookup for each key. Given `= any(keys)`, the planner may scan a whole
 * projection instead.
 */
const lookUp = (table: Shared, column: PgColumn, fields: SQL): SQL => {
  const where = and(own(table), sql`${column} = wanted`);
  return sql`select found.* from unnest(${slot("keys")}::text[]) wanted, lateral (select ${fields} from ${table} where ${where} limit 1) found`;
};
const within = (table: Shared, column: PgColumn): SQL | undefined =>
  and(own(table), gte(column, slot("from")), lt(column, slot("to")));

/** A page of what `build` selects, in either direction of `column`. */
function range<Row extends Flat>(
  table: Shared,
  column: PgColumn,
  build: (order: SQL) => Unpaged<Row>,
): (page: RangePage & { table: number }) => Query<AsText<Row>> {
  const by = (order: SQL) =>
    selection(build(order).where(within(table, column)).orderBy(order).limit(limit));
  const [up, down] = [by(sql`${column} asc`), by(sql`${column} desc`)];
  return (page) => (page.descending ? down : up)(page);
}
const size = (table: Shared, column: PgColumn) =>
  selection(db.select({ size: count() }).from<PgTable>(table).where(within(table, column)));

/**
 * SQL for a row's text, or for null once the total size of the preceding rows has reached
 * `limits.readBytes`.
 */
const withinReadLimit = (text: SQL | PgColumn, order: SQL = sql``): SQL<string | null> =>
  sql`case when sum(octet_length(${text})) over (${order} rows between unbounded preceding and 1 preceding) >= ${sql.raw(String(limits.readBytes))} then null else ${text} end`;

const getRows = selection(
  db
    .select({ id: sql<string>`id`, row: withinReadLimit(sql`"row"`) })
    .from(sql`(${lookUp(rows, id, sql`${id}, ${row}`)}) asked`),
);
const rowRange = range(rows, id, (order) =>
  db.select({ ...rowFields, row: withinReadLimit(row, sql`order by ${order}`) }).from(rows),
);
const entryRange = range(entries, entries.entry, () =>
  db.select({ entry: entries.entry, id: entries.id }).from(entries),
);
const countRange = range(counts, prefix, () =>
  db.select({ prefix, part, count: counts.count }).from(counts),
);
const indexedRange = range(entries, entries.entry, (order) => {
  // The limit keeps the planner from turning each lookup into a join over the whole table.
  const found = db
    .select(rowFields)
    .from(rows)
    .where(and(own(rows), eq(id, entries.id)))
    .limit(1)
    .as("found");
  const { realm, namespace, key } = found;
  const row = withinReadLimit(sql`found."row"`, sql`order by ${order}`);
  return db
    .select({ entry: entries.entry, wanted: entries.id, id: found.id, realm, namespace, key, row })
    .from(entries)
    .leftJoinLateral(found, sql`true`);
});
const sizes = { rows: size(rows, id), entries: size(entries, entries.entry) };

/** Reads and writes one projection's part of the shared tables of rows, entries and counts. */
export function tableOn(
  pipeline: PipelinedTransaction,
  writer: BufferedWriter,
  table: number,
): TableWriter {
  return {
    async get(keys) {
      const query = getRows({ keys, table });
      const { id, row } = query.read;
      const found = new Map((await pipeline.readRaw(query)).map((raw) => [id(raw), row(raw)]));
      const texts = keys.map((one) => found.get(one));
      return before(texts, (text) => text === null).map((text) => text ?? undefined);
    },
    async rows(page) {
      const query = rowRange({ ...page, table });
      return (await sentRows(pipeline, query)).map((raw) => rowOf(raw, query.read));
    },
    entries: (page) => pipeline.read(entryRange({ ...page, table })),
    async indexed(page) {
      const query = indexedRange({ ...page, table });
      const { read } = query;
      return (await sentRows(pipeline, query)).map((raw) => ({
        entry: read.entry(raw),
        id: read.wanted(raw),
        found: read.id(raw) === null ? undefined : rowOf(raw, read),
      }));
    },
    async counts(page) {
      const found = await pipeline.read(countRange({ ...page, table }));
      return found.map((one) => ({ ...one, count: Number(one.count) }));
    },
    size: async (of, bounds) =>
      Number((await pipeline.read(sizes[of]({ ...bounds, table })))[0]?.size),
    apply: (changes) => writer.apply(table, changes),
  };
}

const droppedTables = selection(db.select().from(dropped));
const sweeps = [rows, entries, counts, dropped].map((table) =>
  statement(() => db.delete(table).where(eq(table.tableId, slot("table")))),
);

/**
 * Deletes the rows, entries and counts of dropped tables. The log's lock is not needed, since
 * nothing writes to a dropped table.
 */
export async function sweep(pipeline: PipelinedTransaction): Promise<void> {
  for (const { tableId } of await pipeline.read(droppedTables()))
    for (const clear of sweeps) await pipeline.write(clear({ table: tableId }));
}

/** Returns the query's rows, up to the first whose text `withinReadLimit` left out. */
async function sentRows(
  pipeline: PipelinedTransaction,
  query: Query<MaybeRow>,
): Promise<unknown[][]> {
  const { id, row } = query.read;
  return before(await pipeline.readRaw(query), (raw) => id(raw) !== null && row(raw) === null);
}

function before<T>(all: T[], ends: (one: T) => boolean): T[] {
  const end = all.findIndex(ends);
  return end < 0 ? all : all.slice(0, end);
}

/** Decodes a row that was found and sent in full, so that none of its fields is null. */
function rowOf(raw: unknown[], read: Readers<MaybeRow>): StoredRow {
  const { id, realm, namespace, key, row } = read as Readers<StoredRow>;
  return {
    id: id(raw),
    realm: realm(raw),
    namespace: namespace(raw),
    key: key(raw),
    row: row(raw),
  };
}
