import type { Lineage } from "@foldwork/engine/port";
import {
  type EventQuery,
  firstHash,
  inlineBytes,
  isIndexed,
  type Rewrite,
  type StoredEvent,
  type Stub,
  type StubbedLog,
} from "@foldwork/engine/port";
import type { Scope } from "@foldwork/events";
import { forgettingStream, storeScope } from "@foldwork/events";
import { and, asc, desc, eq, gt, inArray, lte, or, type SQL, sql } from "drizzle-orm";
import { events, slotsOf, stubs } from "./schema.ts";
import { type Db, Statements } from "./statement.ts";

const slot = sql.placeholder;

/** The events table, on one connection. */
export class EventLog {
  readonly #db: Db;
  readonly #statements: Statements;

  constructor(db: Db) {
    this.#db = db;
    this.#statements = new Statements(this.#db);
  }

  head(): { head: number; hash: string } {
    const { seq, hash } = events;
    const build = () => this.#db.select({ seq, hash }).from(events).orderBy(desc(seq)).limit(1);
    const [last] = this.#statements.rows("head", build);
    return { head: last?.seq ?? 0, hash: last?.hash ?? firstHash };
  }

  /** Returns the head, after checking with the lineage that the log has not gone backwards. */
  checkedHead(lineage: Lineage): { head: number; hash: string } {
    const { seq, found } = lineage.check();
    const last = this.head();
    if (seq > 0 && seq === last.head) found({ seq, hash: last.hash }, last.hash);
    else found({ seq: last.head, hash: last.hash }, this.#hashAt(seq));
    return last;
  }

  has({ seq, hash }: Pick<StoredEvent, "seq" | "hash">): boolean {
    return this.#hashAt(seq) === hash;
  }

  #hashAt(seq: number): string | undefined {
    const build = () =>
      this.#db
        .select({ hash: events.hash })
        .from(events)
        .where(eq(events.seq, slot("seq")));
    return this.#statements.rows("hash", build, { seq })[0]?.hash;
  }

  scopes(after: number, through: number): Scope[] {
    const { seq, realm, namespace } = events;
    const stretch = and(gt(seq, after), lte(seq, through));
    return this.#db.selectDistinct({ realm, namespace }).from(events).where(stretch).all();
  }

  append(stored: readonly StoredEvent[]): void {
    const build = () => this.#db.insert(events).values(slotsOf(events));
    const insert = this.#statements.bare("append", build);
    for (const event of stored) {
      const { seq, at, realm, namespace, stream, type, version, transactionEnd: end } = event;
      const { hash, actor, meta, data, occurredAt, cause } = event;
      insert.run(
        seq,
        at,
        realm,
        namespace,
        stream,
        type,
        version,
        end,
        hash,
        actor,
        meta,
        data,
        occurredAt,
        cause,
      );
    }
  }

  stubs(query: Parameters<StubbedLog["stubs"]>[0]): Stub[] {
    const stretch = and(gt(stubs.last, slot("after")), lte(stubs.last, slot("through")));
    const build = () =>
      this.#db.select().from(stubs).where(stretch).orderBy(stubs.last).limit(slot("limit"));
    return this.#statements.rows("stubs", build, query);
  }

  rewrite({ dropStubs, putStubs, remove, replace }: Rewrite): void {
    const [db, statements] = [this.#db, this.#statements];
    const theEvent = eq(events.seq, slot("seq"));
    const { version, data, meta } = slotsOf(events);
    for (const stub of dropStubs)
      statements.run("drop stub", () => db.delete(stubs).where(eq(stubs.last, slot("last"))), stub);
    for (const stub of putStubs)
      statements.run("put stub", () => db.insert(stubs).values(slotsOf(stubs)), stub);
    for (const seq of remove)
      statements.run("remove", () => db.delete(events).where(theEvent), { seq });
    for (const event of replace)
      statements.run(
        "replace",
        () => db.update(events).set({ version, data, meta }).where(theEvent),
        event,
      );
  }

  read(query: EventQuery): StoredEvent[] {
    const { realm, namespace, stream, types, descending, hashes, large, withForgetting } = query;
    const values: Record<string, unknown> = { ...query };
    for (const [index, type] of (types ?? []).entries()) values[`type${index}`] = type;
    const globs = types?.map((type) => type.includes("*"));
    const flags = [realm, namespace, stream].map((value) => value !== undefined);
    const shape = JSON.stringify([flags, globs, descending, hashes, large, withForgetting]);
    const { rows, read } = this.#statements.raw(shape, () => this.#select(query), values);
    return rows.map((row) => ({
      seq: read.seq(row),
      at: read.at(row),
      realm: read.realm(row) ?? realm ?? "default",
      namespace: read.namespace(row) ?? namespace ?? "default",
      stream: read.stream(row),
      type: read.type(row),
      version: read.version(row),
      transactionEnd: read.transactionEnd(row),
      actor: read.actor(row),
      meta: read.meta(row),
      occurredAt: read.occurredAt(row),
      cause: read.cause(row),
      // A damaged file may hold any type here. Empty text fails both JSON parsing and the hash
      // check.
      data: typeof read.data(row) === "string" ? read.data(row) : "",
      hash: read.hash?.(row) ?? "",
    }));
  }

  #select(query: EventQuery) {
    const { seq, at, stream, type, version, transactionEnd, actor, meta, data, hash } = events;
    const fixed = (name: "realm" | "namespace" | "stream"): SQL | undefined =>
      query[name] === undefined ? undefined : eq(events[name], slot(name));
    // Select null for a realm or a namespace that `read` can fill in itself, as it nearly always
    // can. That saves allocating a string for each row.
    const scope = (name: "realm" | "namespace"): SQL<string | null> =>
      query[name] === undefined
        ? sql`nullif(${events[name]}, 'default')`
        : query.withForgetting
          ? sql`nullif(${events[name]}, ${slot(name)})`
          : sql`null`;
    const inScope = and(fixed("realm"), fixed("namespace"));
    const isForgetting = sql`(${events.realm} = ${storeScope.realm} and +${stream} = ${forgettingStream})`;
    const indexed = isIndexed(query);
    return this.#db
      .select({
        seq,
        at,
        realm: scope("realm"),
        namespace: scope("namespace"),
        stream,
        type,
        version,
        transactionEnd,
        actor,
        meta,
        occurredAt: events.occurredAt,
        cause: events.cause,
        data: query.large
          ? data
          : sql<string>`iif(octet_length(${data}) > ${sql.raw(String(inlineBytes))}, '', ${data})`,
        ...(query.hashes && { hash }),
      })
      .from(events)
      .where(
        and(
          gt(seq, slot("after")),
          lte(seq, slot("through")),
          query.withForgetting ? or(inScope, isForgetting) : inScope,
          // The unary plus stops SQLite from using the stream index when that index would not
          // return the events in `seq` order.
          indexed || query.stream === undefined
            ? fixed("stream")
            : sql`+${stream} = ${slot("stream")}`,
          query.types && ofTypes(query.types),
        ),
      )
      .orderBy(query.descending ? desc(seq) : asc(seq))
      .limit(slot("limit"));
  }
}

/**
 * Matches any of the types. They need no escaping, since a type contains none of GLOB's special
 * characters but `*`.
 */
function ofTypes(types: readonly string[]): SQL {
  const slots = (glob: boolean) =>
    types.flatMap((type, index) => (type.includes("*") === glob ? [slot(`type${index}`)] : []));
  const globs = slots(true).map((pattern) => sql`${events.type} glob ${pattern}`);
  return or(inArray(events.type, slots(false)), ...globs) ?? sql`false`;
}
