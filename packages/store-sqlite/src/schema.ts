// The tables that migrations create. A projection's tables are created at run time, by table.ts.
import { getTableColumns, type SQL, sql, type Table } from "drizzle-orm";
import { index, integer, primaryKey, sqliteTable, text } from "drizzle-orm/sqlite-core";

/** The store's id, format and maintenance fence, in a single row. */
export const store = sqliteTable("foldwork_store", {
  id: text().primaryKey(),
  format: integer().notNull(),
  fenceHolder: text("fence_holder"),
  fenceExpiresAt: text("fence_expires_at"),
  fenceSince: text("fence_since"),
});

export const events = sqliteTable(
  "foldwork_events",
  {
    seq: integer().primaryKey(),
    at: text().notNull(),
    realm: text().notNull(),
    namespace: text().notNull(),
    stream: text().notNull(),
    type: text().notNull(),
    version: integer().notNull(),
    transactionEnd: integer("transaction_end").notNull(),
    hash: text().notNull(),
    actor: text(),
    meta: text(),
    // `data` follows the columns that every event has, so that reading those never scans past a large value.
    data: text().notNull(),
    occurredAt: text("occurred_at"),
    cause: integer(),
  },
  // SQLite ends every index with the rowid, which is `seq`.
  (table) => [index("foldwork_events_stream").on(table.stream, table.realm, table.namespace)],
);

export const catalog = sqliteTable("foldwork_catalog", {
  id: integer().primaryKey({ autoIncrement: true }),
  name: text().notNull(),
  version: integer().notNull(),
  shadow: integer({ mode: "boolean" }).notNull(),
  /** Null while the table keeps up with the log. */
  checkpoint: integer(),
  fault: text(),
});

export const consumers = sqliteTable(
  "foldwork_consumers",
  {
    realm: text().notNull(),
    namespace: text().notNull(),
    name: text().notNull(),
    checkpoint: integer().notNull(),
    holder: text(),
    expiresAt: text("expires_at"),
    fault: text(),
    checksum: text().notNull().default("pending"),
  },
  (table) => [primaryKey({ columns: [table.realm, table.namespace, table.name] })],
);

export const stubs = sqliteTable("foldwork_stubs", {
  last: integer().primaryKey(),
  first: integer().notNull(),
  kind: text({ enum: ["gap", "redaction"] }).notNull(),
  before: text().notNull(),
  after: text().notNull(),
});

export const facts = sqliteTable("foldwork_facts", {
  name: text().primaryKey(),
  value: text().notNull(),
});

/** A placeholder for each column of the table, named after it. */
export function slotsOf<T extends Table>(table: T): Record<keyof T["_"]["columns"], SQL> {
  const names = Object.keys(getTableColumns(table));
  const slots = names.map((name) => [name, sql`${sql.placeholder(name)}`]);
  return Object.fromEntries(slots) as Record<keyof T["_"]["columns"], SQL>;
}
