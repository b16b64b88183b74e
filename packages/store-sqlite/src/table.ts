import type {
  IndexedRow,
  Range,
  RangePage,
  StoredRow,
  TableChanges,
  TableWriter,
} from "@foldwork/engine/port";
import { limits } from "@foldwork/events";
import { and, asc, count, desc, eq, getTableColumns, gte, lt, type SQL, sql } from "drizzle-orm";
import {
  integer,
  type SQLiteColumn,
  type SQLiteSelect,
  sqliteTable,
  text,
} from "drizzle-orm/sqlite-core";
import { slotsOf } from "./schema.ts";
import { type Db, type Readers, Statements } from "./statement.ts";

const slot = sql.placeholder;

/** Runs a call on the connection, and translates its failure into a `FoldworkError`. */
export type RunOnConnection = <T>(call: () => T) => Promise<T>;

function tablesNamed(prefix: string) {
  return {
    rows: sqliteTable(`${prefix}_rows`, {
      id: text().notNull(),
      realm: text().notNull(),
      namespace: text().notNull(),
      key: text().notNull(),
      row: text().notNull(),
    }),
    entries: sqliteTable(`${prefix}_entries`, { entry: text().notNull(), id: text().notNull() }),
    counts: sqliteTable(`${prefix}_counts`, {
      prefix: text().notNull(),
      part: text().notNull(),
      count: integer().notNull(),
    }),
  };
}

/** The three tables of one projection, on one connection. */
export class ProjectionTables {
  readonly #db: Db;
  readonly #tables: ReturnType<typeof tablesNamed>;
  readonly #statements: Statements;

  constructor(db: Db, prefix: string) {
    this.#db = db;
    this.#statements = new Statements(this.#db);
    this.#tables = tablesNamed(prefix);
  }

  create(): void {
    const { rows, entries, counts } = this.#tables;
    // Rows are too large to benefit from WITHOUT ROWID. Entries and counts are mostly key, so they
    // do.
    this.#db.run(
      sql`create table ${rows} (id text primary key not null, realm text not null, namespace text not null, key text not null, row text not null)`,
    );
    this.#db.run(
      sql`create table ${entries} (entry text primary key, id text not null) without rowid`,
    );
    this.#db.run(
      sql`create table ${counts} (prefix text primary key, part text not null, count integer not null) without rowid`,
    );
  }

  drop(): void {
    for (const table of Object.values(this.#tables))
      this.#db.run(sql`drop table if exists ${table}`);
  }

  through(call: RunOnConnection): TableWriter {
    const { entries, counts } = this.#tables;
    const db = this.#db;
    return {
      get: (ids) => call(() => this.#get(ids)),
      rows: (range) => call(() => this.#rows(range)),
      entries: (range) => {
        const build = () => paged(db.select().from(entries).$dynamic(), entries.entry, range);
        return call(() => this.#statements.rows(nameOf("entries", range), build, range));
      },
      indexed: (range) => call(() => this.#indexed(range)),
      counts: (range) => {
        const build = () => paged(db.select().from(counts).$dynamic(), counts.prefix, range);
        return call(() => this.#statements.rows(nameOf("counts", range), build, range));
      },
      size: (of, range) => call(() => this.#size(of, range)),
      apply: (changes) => call(() => this.#apply(changes)),
    };
  }

  #get(ids: readonly string[]): (string | undefined)[] {
    const { rows } = this.#tables;
    const theRow = () => eq(rows.id, slot("id"));
    const build = () => this.#db.select({ row: rows.row }).from(rows).where(theRow());
    const texts: (string | undefined)[] = [];
    let bytes = 0;
    for (const id of ids) {
      const found = this.#statements.raw("get", build, { id });
      texts.push(found.rows[0] && found.read.row(found.rows[0]));
      bytes += texts.at(-1)?.length ?? 0;
      if (bytes >= limits.readBytes) break;
    }
    return texts;
  }

  #rows(range: RangePage): StoredRow[] {
    const { rows } = this.#tables;
    const build = () => paged(this.#db.select().from(rows).$dynamic(), rows.id, range);
    const page = this.#statements.some(nameOf("rows", range), build, range);
    return page.rows.map((raw) => rowOf(raw, page.read));
  }

  #indexed(range: RangePage): IndexedRow[] {
    const { rows, entries } = this.#tables;
    const build = () => {
      const fields = { entry: entries.entry, wanted: entries.id, ...getTableColumns(rows) };
      const joined = this.#db.select(fields).from(entries).leftJoin(rows, eq(rows.id, entries.id));
      return paged(joined.$dynamic(), entries.entry, range);
    };
    const { rows: page, read } = this.#statements.some(nameOf("indexed", range), build, range);
    return page.map((raw) => ({
      entry: read.entry(raw),
      id: read.wanted(raw),
      // The columns of a left join are null together or not at all.
      found: read.id(raw) === null ? undefined : rowOf(raw, read as Readers<StoredRow>),
    }));
  }

  #size(of: "rows" | "entries", range: Range): number {
    const column = of === "rows" ? this.#tables.rows.id : this.#tables.entries.entry;
    const build = () =>
      this.#db.select({ size: count() }).from(this.#tables[of]).where(within(column));
    return this.#statements.rows(`size of ${of}`, build, range)[0]?.size ?? 0;
  }

  #apply(changes: TableChanges): void {
    const db = this.#db;
    const statements = this.#statements;
    const { rows, entries, counts } = this.#tables;
    const deleteRow = () => db.delete(rows).where(eq(rows.id, slot("id")));
    const putRow = () =>
      db
        .insert(rows)
        .values(slotsOf(rows))
        .onConflictDoUpdate({ target: rows.id, set: { row: sql`excluded.row` } });
    const deleteEntry = () => db.delete(entries).where(eq(entries.entry, slot("entry")));
    const putEntry = () => db.insert(entries).values(slotsOf(entries)).onConflictDoNothing();
    const addCount = () =>
      db
        .insert(counts)
        .values(slotsOf(counts))
        .onConflictDoUpdate({ target: counts.prefix, set: { count: sql`count + excluded.count` } });
    const deleteZero = () =>
      db.delete(counts).where(and(eq(counts.prefix, slot("prefix")), eq(counts.count, 0)));

    for (const id of changes.deleteRows) statements.run("delete row", deleteRow, { id });
    const upsert = statements.bare("put row", putRow);
    for (const { id, realm, namespace, key, row } of changes.putRows)
      upsert.run(id, realm, namespace, key, row);
    const unlist = statements.bare("delete entry", deleteEntry);
    for (const entry of changes.deleteEntries) unlist.run(entry);
    const list = statements.bare("put entry", putEntry);
    for (const { entry, id } of changes.putEntries) list.run(entry, id);
    for (const change of changes.counts) {
      statements.run("add count", addCount, change);
      if (change.count < 0) statements.run("delete zero", deleteZero, change);
    }
  }
}

function within(column: SQLiteColumn): SQL | undefined {
  return and(gte(column, slot("from")), lt(column, slot("to")));
}

function rowOf(raw: unknown[], read: Readers<StoredRow>): StoredRow {
  const { realm, namespace, key, row } = read;
  return {
    id: read.id(raw),
    realm: realm(raw),
    namespace: namespace(raw),
    key: key(raw),
    row: row(raw),
  };
}

function paged<T extends SQLiteSelect>(query: T, by: SQLiteColumn, range: RangePage): T {
  const order = range.descending ? desc(by) : asc(by);
  return query.where(within(by)).orderBy(order).limit(slot("limit"));
}

function nameOf(statement: string, { descending }: RangePage): string {
  return descending ? `${statement} down` : statement;
}
