import {
  type EventQuery,
  inlineBytes,
  isIndexed,
  type Rewrite,
  type StoredEvent,
  type Stub,
} from "@foldwork/engine/port";
import { forgettingStream, storeScope } from "@foldwork/events";
import { and, desc, eq, gt, lte, or, type SQL, sql } from "drizzle-orm";
import type { PipelinedTransaction } from "./pipelined-transaction.ts";
import { events, stubs } from "./schema.ts";
import { columnsOf, db, selection, slot, statement, unnest } from "./statement.ts";

const selects = new Map<string, ReturnType<typeof selectFor>>();

export const lastEvent = db
  .select({ seq: events.seq, hash: events.hash })
  .from(events)
  .orderBy(desc(events.seq))
  .limit(1);

/** The hash of the event at the `seq` that `Lineage.check` returned. */
export const knownHash = sql<
  string | null
>`(select hash from ${events} where seq = ${slot("known")})`;

export const scopesIn = selection(
  db
    .selectDistinct({ realm: events.realm, namespace: events.namespace })
    .from(events)
    .where(and(gt(events.seq, slot("after")), lte(events.seq, slot("through")))),
);

const stubColumns = {
  last: "int8",
  first: "int8",
  kind: "text",
  before: "text",
  after: "text",
} as const;
const selectStubs = selection(
  db
    .select()
    .from(stubs)
    .where(and(gt(stubs.last, slot("after")), lte(stubs.last, slot("through"))))
    .orderBy(stubs.last)
    .limit(sql.placeholder("limit")),
);
const insertStubs = statement(() =>
  db.insert(stubs).select(sql`select * from ${unnest(stubColumns)}`),
);
const deleteStubs = statement(() =>
  db.delete(stubs).where(sql`${stubs.last} = any(${slot("last")}::int8[])`),
);
const deleteEvents = statement(() =>
  db.delete(events).where(sql`${events.seq} = any(${slot("seqs")}::int8[])`),
);
const replaceData = statement(() =>
  db
    .update(events)
    .set({ version: slot("version"), data: slot("data"), meta: slot("meta") })
    .where(eq(events.seq, slot("seq"))),
);

export async function readStubs(pipeline: PipelinedTransaction, query: object): Promise<Stub[]> {
  return (await pipeline.read(selectStubs(query))).map((row) => ({
    ...row,
    kind: row.kind === "gap" ? "gap" : "redaction",
    first: Number(row.first),
    last: Number(row.last),
  }));
}

export async function rewriteLog(
  pipeline: PipelinedTransaction,
  { dropStubs, putStubs, remove, replace }: Rewrite,
): Promise<void> {
  await pipeline.writeAll(dropStubs, (some) => deleteStubs(columnsOf(some, { last: "int8" })));
  await pipeline.writeAll(putStubs, (some) => insertStubs(columnsOf(some, stubColumns)));
  await pipeline.writeAll(remove, (seqs) => deleteEvents({ seqs }));
  for (const event of replace) await pipeline.write(replaceData(event));
}

export async function readEvents(
  pipeline: PipelinedTransaction,
  query: EventQuery,
): Promise<StoredEvent[]> {
  const { realm, namespace, stream, types, descending, hashes, large, withForgetting } = query;
  const given = [realm, namespace, stream, types].map((value) => value !== undefined);
  const shape = JSON.stringify([given, descending, hashes, large, withForgetting]);
  const select = selects.get(shape) ?? selectFor(query);
  selects.set(shape, select);
  // Of LIKE's special characters, a type can contain only `_`.
  const patterns = types?.map((type) => type.replaceAll("_", "\\_").replaceAll("*", "%"));
  const call = select({ ...query, patterns });
  const { read } = call;
  // An object literal builds these wide rows faster than the loop in `pipeline.read` does.
  return (await pipeline.readRaw(call)).map((row) => ({
    seq: Number(read.seq(row)),
    at: read.at(row),
    realm: read.realm(row),
    namespace: read.namespace(row),
    stream: read.stream(row),
    type: read.type(row),
    version: Number(read.version(row)),
    transactionEnd: Number(read.transactionEnd(row)),
    actor: read.actor(row),
    meta: read.meta(row),
    occurredAt: read.occurredAt(row),
    cause: Number(read.cause(row)) || null,
    data: read.data(row),
    hash: read.hash?.(row) ?? "",
  }));
}

function selectFor(query: EventQuery) {
  const { seq, at, realm, namespace, stream, type, version, transactionEnd, actor, meta } = events;
  const fixed = (name: "stream" | "realm" | "namespace"): SQL | undefined =>
    query[name] === undefined ? undefined : eq(sql`${events[name]} || ''`, slot(name));
  const inScope = and(fixed("realm"), fixed("namespace"));
  const isForgetting = sql.raw(
    `(realm || '' = '${storeScope.realm}' and stream || '' = '${forgettingStream}')`,
  );
  // A row comparison makes the filter one range of the stream index. Otherwise the planner would
  // often scan the log by `seq`.
  const place = sql`(${stream}, ${realm}, ${namespace}, ${seq})`;
  const bound = (name: string): SQL =>
    sql`(${slot("stream")}, ${slot("realm")}, ${slot("namespace")}, ${slot(name)})`;
  const indexed = isIndexed(query);
  const range = indexed
    ? [sql`${place} > ${bound("after")}`, sql`${place} <= ${bound("through")}`]
    : [
        gt(seq, slot("after")),
        lte(seq, slot("through")),
        fixed("stream"),
        query.withForgetting ? or(inScope, isForgetting) : inScope,
      ];
  const order = indexed ? [stream, realm, namespace, seq] : [seq];
  const data = query.large
    ? events.data
    : sql<string>`case when octet_length(${events.data}) > ${inlineBytes} then '' else ${events.data} end`;
  const envelope = { seq, at, realm, namespace, stream, type, version, transactionEnd };
  const select = db
    .select({
      ...envelope,
      actor,
      meta,
      data,
      occurredAt: events.occurredAt,
      cause: events.cause,
      ...(query.hashes && { hash: events.hash }),
    })
    .from(events)
    .where(and(...range, query.types && sql`${type} like any(${slot("patterns")}::text[])`))
    .orderBy(...order.map((column) => (query.descending ? desc(column) : column)))
    .limit(sql.placeholder("limit"));
  return selection(select);
}
