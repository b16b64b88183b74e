// This file implements the engine's `Connection` on PostgreSQL. Every call that reaches the server
// runs in a `PipelinedTransaction`. One write runs at a time in each engine, and the lock on the
// row of `foldwork_store` serializes the writes of different engines. A write either takes that
// lock first, or is guarded (see guarded-write.ts). Readers are limited so that
// the store's own pool always has a connection left for the writer, and long snapshots may take
// only half of the readers, so that they cannot starve short reads. Every head that is read or
// written is reported to the `Lineage`, which detects a log that has gone backwards. NOTIFY, and
// the deletion of a dropped table's rows, run after the commit, so neither holds the log's lock or
// can fail the write.

import { randomUUID } from "node:crypto";
import type { MigrationPolicy } from "@foldwork/engine/port";
import {
  type Application,
  type Connection,
  type EventQuery,
  isWrongAssumption,
  Lineage,
  Pool,
  type Prefetch,
  type Prefetched,
  type Probe,
  type Scratch,
  type State,
  type StoredEvent,
  type StoreSnapshot,
  type Stub,
  type Transaction,
  wrongAssumption,
} from "@foldwork/engine/port";
import { FoldworkError, isFoldworkError, type Scope } from "@foldwork/events";
import { sql } from "drizzle-orm";
import { applicationOf } from "./application.ts";
import { maxReaders } from "./clients.ts";
import { isStale } from "./errors.ts";
import { Expectation } from "./expectation.ts";
import { GuardedWrite, guardedStatement } from "./guarded-write.ts";
import { listenOn } from "./hints.ts";
import { readEvents, readStubs, scopesIn } from "./log.ts";
import type { Opened } from "./migrate.ts";
import { addViews, migrate } from "./migrate.ts";
import type { PipelinedTransaction } from "./pipelined-transaction.ts";
import { Server, type Settings } from "./server.ts";
import { readFact, Session } from "./session.ts";
import { readHead } from "./state.ts";
import type { BoundStatement } from "./statement.ts";
import { db, ownSchema, selection } from "./statement.ts";
import { sweep } from "./table.ts";
import { rejectMisspelledParameters } from "./url.ts";

const maxProbes = 256;

const readSize = selection(
  db
    .select({ bytes: sql<number>`sum(pg_total_relation_size(oid))` })
    .from(sql`pg_class where relkind = 'r' and relnamespace = ${ownSchema}`),
);

const readOtherTables = selection(
  db.select({ name: sql<string>`name` }).from(sql`(
    select case when nspname = 'public' then relname::text else nspname || '.' || relname end as name
    from pg_class join pg_namespace n on n.oid = relnamespace
    where relkind in ('r', 'p') and not relispartition and relname !~ '^foldwork_' and nspname !~ '^(pg_|information_schema$)'
    order by 1) others`),
);

export async function connect(
  settings: Settings,
  views: readonly string[],
  migration: MigrationPolicy,
): Promise<Connection> {
  if (typeof settings.server === "string") rejectMisspelledParameters(settings.server);
  const server = await Server.at(settings);
  try {
    const opened = await server.commitPlain((pipeline) =>
      migrate(pipeline, { create: settings.create, migration, views }),
    );
    if (!opened.created) await addViews(server, views);
    return new PostgresConnection(opened, server);
  } catch (error) {
    await server.close();
    throw error;
  }
}

interface Written<T> {
  readonly result: T;
  /** Whether the write dropped a table. */
  readonly dropped: boolean;
}

class PostgresConnection implements Connection {
  readonly id: string;
  readonly foundFormat: number;
  readonly application: Application;
  readonly lineage = new Lineage();
  readonly #server: Server;
  readonly #channel: string;
  /** The payload of this connection's notifications, by which it recognizes and ignores its own. */
  readonly #sender = randomUUID();
  readonly #expectation = new Expectation();
  readonly #guardedStatement: (values: object) => BoundStatement;
  readonly #writer = new Pool(1, () => ({}));
  readonly #readers = new Pool(maxReaders, () => ({}));
  /** The calls of `readInOneTrip` that have been batched but not yet sent. */
  #pendingBatch: { readonly probes: Probe[]; readonly answer: Promise<Session> } | undefined;
  /** Limits how many of the readers long snapshots may take. */
  readonly #longReaders = new Pool(maxReaders / 2, () => ({}));

  constructor({ id, foundFormat }: Opened, server: Server) {
    this.id = id;
    this.foundFormat = foundFormat;
    this.application = applicationOf(server.settings.drizzle);
    this.#server = server;
    this.#guardedStatement = guardedStatement(server.settings);
    this.#channel = `foldwork_${id.replace(/\W/g, "")}`;
  }

  head(): Promise<number> {
    return this.#readAndEnd((pipeline) => readHead(pipeline, this.lineage));
  }

  scopes(after: number, through: number): Promise<Scope[]> {
    return this.#readAndEnd((pipeline) => pipeline.read(scopesIn({ after, through })));
  }

  events(query: EventQuery): Promise<StoredEvent[]> {
    return this.#readAndEnd((pipeline) => readEvents(pipeline, query));
  }

  stubs(query: EventQuery): Promise<Stub[]> {
    return this.#readAndEnd((pipeline) => readStubs(pipeline, query));
  }

  fact(name: string): Promise<string | undefined> {
    return this.#readAndEnd((pipeline) => readFact(pipeline, name));
  }

  /**
   * Calls made in the same tick are batched into one round trip, which starts after the last of
   * them.
   */
  async readInOneTrip(probes: readonly Probe[]): Promise<{ state: State; prefetched: Prefetched }> {
    if (!this.#pendingBatch || this.#pendingBatch.probes.length >= maxProbes) {
      const all: Probe[] = [];
      const answer = new Promise((resolve) => process.nextTick(resolve)).then(() => {
        if (this.#pendingBatch?.probes === all) this.#pendingBatch = undefined;
        return this.#readAndEnd((pipeline) =>
          Session.begin(pipeline, this.lineage, { head: 0, probes: all }),
        );
      });
      this.#pendingBatch = { probes: all, answer };
    }
    const end = this.#pendingBatch.probes.push(...probes);
    const { state, prefetched = [] } = (await this.#pendingBatch.answer).transaction;
    return { state, prefetched: prefetched.slice(end - probes.length, end) };
  }

  read<T>(use: (snapshot: StoreSnapshot) => Promise<T>, long?: "long"): Promise<T> {
    const read = (): Promise<T> =>
      this.#reading(async (pipeline) =>
        use((await Session.begin(pipeline, this.lineage)).transaction),
      );
    return long ? this.#longReaders.use(read) : read();
  }

  async write<T>(
    use: (transaction: Transaction) => Promise<T>,
    long?: "long",
    prefetch?: Prefetch,
  ): Promise<T> {
    const { result, dropped } = await this.#writer.use(() => {
      let guarded: GuardedWrite | undefined;
      const write = (pipeline: PipelinedTransaction): Promise<Written<T>> => {
        guarded = this.#guarded(pipeline, prefetch);
        return guarded
          ? this.#writeGuarded(pipeline, guarded, use)
          : this.#writeLocked(pipeline, prefetch, use);
      };
      // A guarded write runs `use` before its first read, so only the engine may run it again.
      return this.#server.transact(long ? "long write" : "write", write, () => !guarded);
    });
    // If this sweep fails, the next one deletes the rows that are left.
    if (dropped) await this.#readers.use(() => this.#server.commitPlain(sweep)).catch(() => {});
    return result;
  }

  /**
   * Keeps temporary tables in a local SQLite file, so that `verify` and `at` write nothing to the
   * server and hold no connection for them.
   */
  async scratch(): Promise<Scratch> {
    const { openScratch } = await import("@foldwork/store-sqlite/scratch");
    return openScratch();
  }

  listen(hint: () => void): () => void {
    const { listen, replyTimeoutMs } = this.#server.settings;
    if (!listen) return () => {};
    return listenOn(
      () => this.#server.openDedicated(),
      this.#channel,
      replyTimeoutMs,
      (sender) => {
        if (sender !== this.#sender) hint();
      },
    );
  }

  sizeBytes(): Promise<number> {
    return this.#reading(async (pipeline) => Number((await pipeline.read(readSize()))[0]?.bytes));
  }

  async otherTables(): Promise<string[]> {
    return (await this.#readAndEnd((pipeline) => pipeline.read(readOtherTables()))).map(
      ({ name }) => name,
    );
  }

  /**
   * Deletes the rows of dropped tables. Erasing dead rows and the WAL is left to the server's
   * operator.
   */
  scrub(): Promise<void> {
    return this.#readers.use(() => this.#server.commitPlain(sweep));
  }

  async backup(): Promise<void> {
    throw new FoldworkError(
      "invalid_input",
      "backup copies a SQLite file; for PostgreSQL use export, or pg_dump",
    );
  }

  async close(): Promise<void> {
    await this.#pendingBatch?.answer.catch(() => {});
    await this.#writer.drain();
    await this.#longReaders.drain();
    await this.#readers.drain();
    await this.#server.close();
  }

  #guarded(
    pipeline: PipelinedTransaction,
    prefetch: Prefetch | undefined,
  ): GuardedWrite | undefined {
    // In a user's pool, the last borrower may have left a transaction open. One statement would not commit there.
    if (!prefetch?.optimistic || pipeline.client.getTransactionStatus?.() !== "I") return undefined;
    const { lineage } = this;
    const expectation = this.#expectation;
    const known = expectation.state(lineage.check().seq);
    return (
      known &&
      new GuardedWrite(pipeline, { expectation, lineage }, known, prefetch.optimistic.usesClock)
    );
  }

  async #writeLocked<T>(
    pipeline: PipelinedTransaction,
    prefetch: Prefetch | undefined,
    use: (transaction: Transaction) => Promise<T>,
  ): Promise<Written<T>> {
    const session = await Session.begin(pipeline, this.lineage, prefetch);
    this.#expectation.sawClock(session.began.nowMs);
    this.#expectation.began(session.began.head, "locked");
    const result = await use(session.transaction);
    await this.#commit(session, (notify) => pipeline.commit(notify));
    return { result, dropped: session.dropped };
  }

  async #writeGuarded<T>(
    pipeline: PipelinedTransaction,
    guarded: GuardedWrite,
    use: (transaction: Transaction) => Promise<T>,
  ): Promise<Written<T>> {
    const session = new Session(pipeline, guarded.assumed, "assumed");
    this.#expectation.began(session.began.head, "guarded");
    try {
      const result = await use(session.transaction);
      await this.#commit(session, (notify) => guarded.commit(this.#guardedStatement, notify));
      return { result, dropped: session.dropped };
    } catch (error) {
      // A connection that was silent or read-only before anything could commit is worth a locked try too.
      const { failure } = pipeline;
      const mayHaveCommitted = isFoldworkError(error) && error.details.outcomeUnknown;
      const wasStale = failure && isStale(failure) && !guarded.isConfirmed && !mayHaveCommitted;
      if (!isWrongAssumption(failure ?? error) && !wasStale) throw error;
      this.#expectation.guardFailed();
      throw wrongAssumption();
    }
  }

  async #commit(
    session: Session,
    commit: (notify?: BoundStatement) => Promise<void>,
  ): Promise<void> {
    await session.writeCheckpoints();
    const { began, last } = session;
    // NOTIFY is sent after the commit. Inside the transaction, it would take a server-wide lock
    // that serializes commits.
    await commit(last && { text: `notify ${this.#channel}, '${this.#sender}'` });
    if (last) this.lineage.reached(last);
    const known = {
      head: last?.seq ?? began.head,
      hash: last?.hash ?? began.hash,
      text: began.text,
    };
    this.#expectation.committed(known.head, session.changedState ? undefined : known);
  }

  /** Runs a read in a single round trip. `ask` must start all of its statements synchronously. */
  #readAndEnd<T>(ask: (pipeline: PipelinedTransaction) => Promise<T>): Promise<T> {
    return this.#reading((pipeline) => pipeline.only(() => ask(pipeline)));
  }

  #reading<T>(use: (pipeline: PipelinedTransaction) => Promise<T>): Promise<T> {
    return this.#readers.use(() => this.#server.transact("read", use));
  }
}
