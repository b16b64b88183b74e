// Names are unqualified: each transaction sets its search path to the store's schema.
import {
  bigint,
  boolean,
  customType,
  index,
  integer,
  pgTable,
  primaryKey,
  text,
} from "drizzle-orm/pg-core";

/** Text that sorts by its UTF-8 bytes, whatever the database's locale. */
const bytewise = customType<{ data: string }>({ dataType: () => 'text COLLATE "C"' });
const seq = (name: string) => bigint(name, { mode: "number" });

/**
 * The store's id, format and maintenance fence, in a single row. Locking this row is how a writer
 * locks the log.
 */
export const store = pgTable("foldwork_store", {
  id: text().primaryKey(),
  format: integer().notNull(),
  migrations: integer().notNull(),
  fenceHolder: text("fence_holder"),
  fenceExpiresAt: text("fence_expires_at"),
  fenceSince: text("fence_since"),
});

export const events = pgTable(
  "foldwork_events",
  {
    seq: seq("seq").primaryKey(),
    at: text().notNull(),
    realm: bytewise().notNull(),
    namespace: bytewise().notNull(),
    stream: bytewise().notNull(),
    type: bytewise().notNull(),
    version: integer().notNull(),
    transactionEnd: seq("transaction_end").notNull(),
    hash: text().notNull(),
    actor: text(),
    // `meta` and `data` are text, since jsonb would normalize the JSON that the hash covers.
    meta: text(),
    data: text().notNull(),
    occurredAt: text("occurred_at"),
    cause: seq("cause"),
  },
  ({ stream, realm, namespace, seq }) => [
    index("foldwork_events_stream").on(stream, realm, namespace, seq),
  ],
);

export const catalog = pgTable("foldwork_catalog", {
  id: integer().primaryKey().generatedAlwaysAsIdentity(),
  name: text().notNull(),
  version: integer().notNull(),
  shadow: boolean().notNull(),
  /** Null while the table keeps up with the log. */
  checkpoint: seq("checkpoint"),
  fault: text(),
});

export const consumers = pgTable(
  "foldwork_consumers",
  {
    realm: bytewise().notNull(),
    namespace: bytewise().notNull(),
    name: bytewise().notNull(),
    checkpoint: seq("checkpoint").notNull(),
    holder: text(),
    expiresAt: text("expires_at"),
    fault: text(),
    checksum: text().notNull().default("pending"),
  },
  ({ realm, namespace, name }) => [primaryKey({ columns: [realm, namespace, name] })],
);

export const stubs = pgTable("foldwork_stubs", {
  last: seq("last").primaryKey(),
  first: seq("first").notNull(),
  kind: text().notNull(),
  before: text().notNull(),
  after: text().notNull(),
});

export const facts = pgTable("foldwork_facts", {
  name: bytewise().primaryKey(),
  value: text().notNull(),
});

// All projections share the next three tables. With a table each, a rebuild's DROP TABLE would wait
// for every reader while holding the log's lock, and would break older snapshots that still need
// the table.

export const rows = pgTable(
  "foldwork_rows",
  {
    tableId: integer("table_id").notNull(),
    id: bytewise().notNull(),
    realm: text().notNull(),
    namespace: text().notNull(),
    key: text().notNull(),
    row: text().notNull(),
  },
  ({ tableId, id }) => [primaryKey({ columns: [tableId, id] })],
);

export const entries = pgTable(
  "foldwork_entries",
  {
    tableId: integer("table_id").notNull(),
    entry: bytewise().notNull(),
    id: bytewise().notNull(),
  },
  ({ tableId, entry }) => [primaryKey({ columns: [tableId, entry] })],
);

export const counts = pgTable(
  "foldwork_counts",
  {
    tableId: integer("table_id").notNull(),
    prefix: bytewise().notNull(),
    part: text().notNull(),
    count: seq("count").notNull(),
  },
  ({ tableId, prefix }) => [primaryKey({ columns: [tableId, prefix] })],
);

/** Tables that have left the catalog, and whose rows are yet to be deleted. */
export const dropped = pgTable("foldwork_dropped", {
  tableId: integer("table_id").primaryKey(),
});
