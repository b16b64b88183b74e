import { type EventQuery, inlineBytes, type StoredEvent } from "@foldwork/engine/port";
import { and, desc, eq, gt, lte, type SQL, type SQLWrapper, sql } from "drizzle-orm";
import { events } from "./schema.ts";
import { columnsOf, db, type Statement, slot, statement, unnest } from "./statement.ts";
import type { Wire } from "./wire.ts";

/** In the order of the table's columns. */
const columns = {
  seq: "int8",
  at: "text",
  realm: "text",
  namespace: "text",
  stream: "text",
  type: "text",
  version: "int4",
  transactionEnd: "int8",
  hash: "text",
  actor: "text",
  meta: "text",
  data: "text",
} as const;

type EventRow = [
  seq: string,
  at: string,
  realm: string,
  namespace: string,
  stream: string,
  type: string,
  version: string,
  transactionEnd: string,
  actor: string | null,
  meta: string | null,
  data: string,
  hash?: string,
];

const insert = statement(() => db.insert(events).select(sql`select * from ${unnest(columns)}`));
const selects = new Map<string, Statement>();

export const lastEvent = db
  .select({ seq: events.seq, hash: events.hash })
  .from(events)
  .orderBy(desc(events.seq))
  .limit(1);

export function appendEvents(wire: Wire, stored: readonly StoredEvent[]): Promise<void> {
  return wire.writeAll(
    stored,
    (some) => insert(columnsOf(some, columns)),
    ({ data }) => data.length,
  );
}

export async function readEvents(wire: Wire, query: EventQuery): Promise<StoredEvent[]> {
  const { realm, namespace, stream, types, descending, hashes, large } = query;
  const given = [realm, namespace, stream, types].map((value) => value !== undefined);
  const shape = JSON.stringify([given, descending, hashes, large]);
  const select = selects.get(shape) ?? statement(() => selectFor(query));
  selects.set(shape, select);
  // A type holds none of LIKE's other special characters.
  const patterns = types?.map((type) => type.replaceAll("_", "\\_").replaceAll("*", "%"));
  return (await wire.read<EventRow>(select({ ...query, patterns }))).map((row) => ({
    seq: Number(row[0]),
    at: row[1],
    realm: row[2],
    namespace: row[3],
    stream: row[4],
    type: row[5],
    version: Number(row[6]),
    transactionEnd: Number(row[7]),
    actor: row[8],
    meta: row[9],
    data: row[10],
    hash: row[11] ?? "",
  }));
}

function selectFor(query: EventQuery): SQLWrapper {
  const { seq, at, realm, namespace, stream, type, version, transactionEnd, actor, meta } = events;
  const fixed = (["stream", "realm", "namespace"] as const).filter(
    (name) => query[name] !== undefined,
  );
  // Put as one range of the stream's index, since the planner would often walk the log instead.
  const place = sql`(${stream}, ${realm}, ${namespace}, ${seq})`;
  const bound = (name: string): SQL =>
    sql`(${slot("stream")}, ${slot("realm")}, ${slot("namespace")}, ${slot(name)})`;
  const indexed = fixed.length === 3;
  const range = indexed
    ? [sql`${place} > ${bound("after")}`, sql`${place} <= ${bound("through")}`]
    : [
        gt(seq, slot("after")),
        lte(seq, slot("through")),
        ...fixed.map((name) => eq(sql`${events[name]} || ''`, slot(name))),
      ];
  const order = indexed ? [stream, realm, namespace, seq] : [seq];
  const data = query.large
    ? events.data
    : sql`case when octet_length(${events.data}) > ${inlineBytes} then '' else ${events.data} end`;
  const envelope = { seq, at, realm, namespace, stream, type, version, transactionEnd };
  return db
    .select({ ...envelope, actor, meta, data, ...(query.hashes && { hash: events.hash }) })
    .from(events)
    .where(and(...range, query.types && sql`${type} like any(${slot("patterns")}::text[])`))
    .orderBy(...order.map((column) => (query.descending ? desc(column) : column)))
    .limit(sql.placeholder("limit"));
}
