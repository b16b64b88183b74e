import type { Lineage } from "@foldwork/engine/port";
import {
  type CatalogEntry,
  type CatalogRow,
  CheckpointTracker,
  type Fence,
  fromConsumerRow,
  type State,
  type StoredConsumer,
  type StoredEvent,
  stateFacts,
  type Transaction,
  tablePrefix,
  toConsumerRow,
} from "@foldwork/engine/port";
import type { Scope } from "@foldwork/events";
import type { Database, Statement } from "better-sqlite3";
import { and, type Column, eq, getTableColumns, inArray, type SQL, sql } from "drizzle-orm";
import { isStoreFailure } from "./errors.ts";
import { setFact } from "./facts.ts";
import { EventLog } from "./log.ts";
import { catalog, consumers, facts, slotsOf, store } from "./schema.ts";
import { type Db, drizzle, Statements } from "./statement.ts";
import { ProjectionTables, type RunOnConnection } from "./table.ts";
import { setView } from "./view.ts";

const slot = sql.placeholder;

const savepointSteps = {
  open: ["savepoint foldwork"],
  release: ["release foldwork"],
  "roll back": ["rollback to foldwork", "release foldwork"],
} as const;

type Control =
  | ("begin" | "begin immediate" | "commit" | "rollback" | "pragma data_version")
  | (typeof savepointSteps)[keyof typeof savepointSteps][number];

/** The part of the store's state that rarely changes, and is cached between transactions. */
interface CachedState {
  /** SQLite's `data_version`, which changes when another connection commits. */
  readonly dataVersion: unknown;
  readonly format: number;
  readonly fence: Fence | null;
  readonly catalog: readonly CatalogRow[];
  readonly facts: State["facts"];
}

export interface TransactionState {
  readonly state: State;
  readonly checkpointTracker: CheckpointTracker;
  /** The last event that the transaction appended. */
  last?: StoredEvent;
}

/** One connection to the file, with its prepared statements. */
export class Session {
  readonly client: Database;
  readonly log: EventLog;
  readonly #db: Db;
  readonly #statements: Statements;
  readonly #controls = new Map<Control, Statement>();
  readonly #tables = new Map<string, ProjectionTables>();
  #cachedState: CachedState | undefined;

  constructor(client: Database) {
    this.client = client;
    this.#db = drizzle(client);
    this.#statements = new Statements(this.#db);
    this.log = new EventLog(this.#db);
  }

  /**
   * Begins a transaction and reads the state. That first read establishes the snapshot, and may
   * throw SQLITE_BUSY.
   */
  begin(command: "begin" | "begin immediate", lineage: Lineage): TransactionState {
    this.#control(command).run();
    try {
      return this.#state(lineage);
    } catch (error) {
      this.rollBack();
      throw error;
    }
  }

  fact(name: string): string | undefined {
    const build = () =>
      this.#db
        .select()
        .from(facts)
        .where(eq(facts.name, slot("name")));
    return this.#statements.rows("fact", build, { name })[0]?.value;
  }

  rollBack(): void {
    if (this.client.inTransaction) this.#control("rollback").run();
  }

  /**
   * Whether the log contains the event. Checks under the write lock, since a writer that began
   * before the event's commit could still overwrite the event.
   */
  isCommitted(event: StoredEvent): boolean {
    this.#control("begin immediate").run();
    try {
      return this.log.has(event);
    } finally {
      this.rollBack();
    }
  }

  commit({ checkpointTracker }: TransactionState): void {
    for (const { id, ...mark } of checkpointTracker.changes()) {
      this.#cachedState = undefined;
      const build = () =>
        this.#db
          .update(catalog)
          .set({ checkpoint: sql`${slot("checkpoint")}`, fault: sql`${slot("fault")}` })
          .where(eq(catalog.id, slot("id")));
      this.#statements.run("checkpoint", build, { id, ...mark });
    }
    this.#control("commit").run();
  }

  transaction(begun: TransactionState, call: RunOnConnection, writing: boolean): Transaction {
    const { state, checkpointTracker } = begun;
    const db = this.#db;
    const callAndInvalidate: RunOnConnection = (work) => {
      this.#cachedState = undefined;
      return call(work);
    };
    return {
      state,
      events: (query) => call(() => this.log.read(query)),
      append: (events) => {
        begun.last = events.at(-1) ?? begun.last;
        checkpointTracker.head = begun.last?.seq ?? checkpointTracker.head;
        return call(() => this.log.append(events));
      },
      stubs: (query) => call(() => this.log.stubs(query)),
      rewrite: (changes) => call(() => this.log.rewrite(changes)),
      table: (entry) => this.#table(entry).through(call),
      createTable: (table) => callAndInvalidate(() => this.#createTable(table)),
      dropTable: (entry) => callAndInvalidate(() => this.#dropTable(entry)),
      promoteTable: ({ id }) =>
        callAndInvalidate(
          () => void db.update(catalog).set({ shadow: false }).where(eq(catalog.id, id)).run(),
        ),
      setView: (name, entry) => call(() => setView(db, name, entry)),
      setCheckpoint: (id, checkpoint, fault) => checkpointTracker.move(id, checkpoint, fault),
      consumers: () =>
        call(() =>
          db
            .select()
            .from(consumers)
            .orderBy(...consumerKey.map(unindexed))
            .all()
            .map(fromConsumerRow),
        ),
      consumer: (scope, name) => call(() => this.#consumer(scope, name)),
      putConsumer: (consumer) => call(() => this.#putConsumer(consumer)),
      deleteConsumer: (scope, name) =>
        call(() =>
          this.#statements.run("delete consumer", () => db.delete(consumers).where(theConsumer), {
            ...scope,
            name,
          }),
        ),
      setFence: (fence) => callAndInvalidate(() => this.#setFence(fence)),
      setFormat: (format) => callAndInvalidate(() => void db.update(store).set({ format }).run()),
      fact: (name) => call(() => this.fact(name)),
      facts: (prefix) =>
        call(() =>
          db
            .select()
            .from(facts)
            .where(sql`instr(${facts.name}, ${prefix}) = 1`)
            .orderBy(unindexed(facts.name))
            .all(),
        ),
      setFact: (name, value) => callAndInvalidate(() => setFact(db, name, value)),
      savepoint: (step) => {
        for (const command of savepointSteps[step])
          call(() => this.#control(command).run()).catch(() => {});
      },
      withClient: async (use) => (await call(() => this.#lend(use, writing)))(),
    };
  }

  /**
   * Runs an application statement, and returns a function that returns its result or throws its
   * error. Only a failure of the store is thrown directly, so that a rejected statement does not
   * fail the transaction.
   */
  #lend<T>(use: (client: never) => T, writing: boolean): () => T {
    const { client } = this;
    // In an in-memory store, a snapshot uses the writer's connection, so writes must be disabled.
    const needsQueryOnly = !writing && !client.readonly;
    if (needsQueryOnly) client.pragma("query_only = on");
    try {
      const result = use(client as never);
      return () => result;
    } catch (error) {
      if (!client.inTransaction || isStoreFailure(error)) throw error;
      return () => {
        throw error;
      };
    } finally {
      if (needsQueryOnly) client.pragma("query_only = off");
    }
  }

  /**
   * Returns a cached statement for transaction control. Drizzle's `transaction` cannot be used: it
   * is synchronous, and would commit at a callback's first `await`.
   */
  #control(command: Control): Statement {
    const statement = this.#controls.get(command) ?? this.client.prepare(command);
    this.#controls.set(command, statement);
    return statement;
  }

  #state(lineage: Lineage): TransactionState {
    const dataVersion = this.#control("pragma data_version").pluck().get();
    if (!this.#cachedState || this.#cachedState.dataVersion !== dataVersion)
      this.#cachedState = this.#readCachedState(dataVersion);
    const { format, fence, facts } = this.#cachedState;
    const { head, hash } = this.log.checkedHead(lineage);
    const checkpointTracker = new CheckpointTracker(this.#cachedState.catalog, head);
    return {
      checkpointTracker,
      state: {
        head,
        hash,
        nowMs: Date.now(),
        format,
        fence,
        catalog: checkpointTracker.catalog,
        facts,
      },
    };
  }

  #readCachedState(dataVersion: unknown): CachedState {
    const db = this.#db;
    const [own] = this.#statements.rows("store", () => db.select().from(store));
    const holder = own?.fenceHolder ?? null;
    const entries = this.#statements.rows("catalog", () =>
      db.select({ ...getTableColumns(catalog), shadow: sql<number>`shadow` }).from(catalog),
    );
    const noted = this.#statements.rows("facts", () =>
      db.select().from(facts).where(inArray(facts.name, stateFacts)),
    );
    return {
      dataVersion,
      facts: Object.fromEntries(noted.map(({ name, value }) => [name, value])),
      format: own?.format ?? 0,
      fence:
        holder === null
          ? null
          : { holder, since: own?.fenceSince ?? null, expiresAt: own?.fenceExpiresAt ?? "" },
      catalog: entries.map((entry) => ({ ...entry, shadow: entry.shadow !== 0 })),
    };
  }

  #table(entry: CatalogEntry): ProjectionTables {
    const prefix = tablePrefix(entry);
    const tables = this.#tables.get(prefix) ?? new ProjectionTables(this.#db, prefix);
    this.#tables.set(prefix, tables);
    return tables;
  }

  #createTable(table: Pick<CatalogEntry, "name" | "version" | "shadow">): CatalogEntry {
    const entry = {
      ...this.#db
        .insert(catalog)
        .values({ ...table, checkpoint: 0 })
        .returning()
        .get(),
      checkpoint: 0,
    };
    this.#table(entry).create();
    return entry;
  }

  #dropTable(entry: CatalogEntry): void {
    this.#table(entry).drop();
    this.#tables.delete(tablePrefix(entry));
    this.#db.delete(catalog).where(eq(catalog.id, entry.id)).run();
  }

  #consumer({ realm, namespace }: Scope, name: string): StoredConsumer | undefined {
    const build = () => this.#db.select().from(consumers).where(theConsumer);
    return this.#statements
      .rows("consumer", build, { realm, namespace, name })
      .map(fromConsumerRow)[0];
  }

  #putConsumer(consumer: StoredConsumer): void {
    const build = () => {
      const { realm, namespace, name, ...set } = slotsOf(consumers);
      return this.#db
        .insert(consumers)
        .values({ realm, namespace, name, ...set })
        .onConflictDoUpdate({ target: consumerKey, set });
    };
    this.#statements.run("put consumer", build, toConsumerRow(consumer));
  }

  #setFence(fence: Fence | null): void {
    this.#db
      .update(store)
      .set({
        fenceHolder: fence?.holder ?? null,
        fenceSince: fence?.since ?? null,
        fenceExpiresAt: fence?.expiresAt ?? null,
      })
      .run();
  }
}

/** Keeps a list from being read through an index, so that an export gets past damage to the index. */
const unindexed = (column: Column): SQL => sql`+${column}`;

const consumerKey = [consumers.realm, consumers.namespace, consumers.name];
const theConsumer = and(...consumerKey.map((column) => eq(column, slot(column.name))));
