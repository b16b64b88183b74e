import {
  type CatalogEntry,
  type Fence,
  type State,
  type StoredConsumer,
  type Transaction,
  tablePrefix,
} from "@foldwork/engine/port";
import type { Scope } from "@foldwork/events";
import type { Database, Statement } from "better-sqlite3";
import { and, eq, type SQL, sql } from "drizzle-orm";
import { drizzle } from "drizzle-orm/better-sqlite3";
import { EventLog } from "./log.ts";
import { catalog, consumers, store } from "./schema.ts";
import { type Db, Statements } from "./statement.ts";
import { type Call, ProjectionTables } from "./table.ts";

const slot = sql.placeholder;

type Control = "begin" | "begin immediate" | "commit" | "rollback";
type CatalogRow = [
  id: number,
  name: string,
  version: number,
  shadow: number,
  checkpoint: number,
  fault: string | null,
];

/** One connection to the file, with its prepared statements. */
export class Session {
  readonly client: Database;
  readonly log: EventLog;
  readonly #db: Db;
  readonly #statements: Statements;
  readonly #controls = new Map<Control, Statement>();
  readonly #tables = new Map<string, ProjectionTables>();

  constructor(client: Database) {
    this.client = client;
    this.#db = drizzle(client);
    this.#statements = new Statements(this.#db);
    this.log = new EventLog(this.#db);
  }

  /** Drizzle's `transaction` is synchronous, and would commit at a callback's first `await`. */
  control(command: Control): void {
    const statement = this.#controls.get(command) ?? this.client.prepare(command);
    this.#controls.set(command, statement);
    statement.run();
  }

  /** Its first read is what fixes a snapshot, and what may find the file locked. */
  begin(command: "begin" | "begin immediate"): State {
    this.control(command);
    try {
      return this.#state();
    } catch (error) {
      this.rollBack();
      throw error;
    }
  }

  rollBack(): void {
    if (this.client.inTransaction) this.control("rollback");
  }

  transaction(state: State, call: Call): Transaction {
    const db = this.#db;
    return {
      state,
      events: (query) => call(() => this.log.read(query)),
      append: (events) => call(() => this.log.append(events)),
      table: (entry) => this.#table(entry).through(call),
      createTable: (table) => call(() => this.#createTable(table)),
      dropTable: (entry) => call(() => this.#dropTable(entry)),
      promoteTable: ({ id }) =>
        call(() => void db.update(catalog).set({ shadow: false }).where(eq(catalog.id, id)).run()),
      setView: (name, entry) => call(() => this.#setView(name, entry)),
      setCheckpoint: (ids, checkpoint, fault) =>
        call(() => this.#setCheckpoint(ids, checkpoint, fault)),
      consumers: () =>
        call(() =>
          db
            .select()
            .from(consumers)
            .orderBy(consumers.realm, consumers.namespace, consumers.name)
            .all(),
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
      setFence: (fence) => call(() => this.#setFence(fence)),
    };
  }

  #state(): State {
    const db = this.#db;
    const own = () =>
      db
        .select({
          format: store.format,
          holder: store.fenceHolder,
          expiresAt: store.fenceExpiresAt,
        })
        .from(store);
    const [[format, holder, expiresAt] = [0, null, ""]] = this.#statements.rows<
      [number, string | null, string]
    >("store", own);
    const entries = this.#statements.rows<CatalogRow>("catalog", () => db.select().from(catalog));
    return {
      ...this.log.head(),
      nowMs: Date.now(),
      format,
      fence: holder === null ? null : { holder, expiresAt },
      catalog: entries.map(([id, name, version, shadow, checkpoint, fault]) => ({
        id,
        name,
        version,
        shadow: shadow !== 0,
        checkpoint,
        fault,
      })),
    };
  }

  #table(entry: CatalogEntry): ProjectionTables {
    const prefix = tablePrefix(entry);
    const tables = this.#tables.get(prefix) ?? new ProjectionTables(this.#db, prefix);
    this.#tables.set(prefix, tables);
    return tables;
  }

  #createTable(table: Pick<CatalogEntry, "name" | "version" | "shadow">): CatalogEntry {
    const entry = this.#db
      .insert(catalog)
      .values({ ...table, checkpoint: 0 })
      .returning()
      .get();
    this.#table(entry).create();
    return entry;
  }

  #dropTable(entry: CatalogEntry): void {
    this.#table(entry).drop();
    this.#tables.delete(tablePrefix(entry));
    this.#db.delete(catalog).where(eq(catalog.id, entry.id)).run();
  }

  #setView(name: string, entry: CatalogEntry | undefined): void {
    this.#db.run(sql`drop view if exists ${sql.identifier(name)}`);
    if (entry) this.#table(entry).createView(name);
  }

  #setCheckpoint(ids: readonly number[], checkpoint: number, fault: string | null): void {
    const build = () =>
      this.#db
        .update(catalog)
        .set({ checkpoint: sql`${slot("checkpoint")}`, fault: sql`${slot("fault")}` })
        .where(sql`${catalog.id} in (select value from json_each(${slot("ids")}))`);
    this.#statements.run("checkpoint", build, { ids: JSON.stringify(ids), checkpoint, fault });
  }

  #consumer({ realm, namespace }: Scope, name: string): StoredConsumer | undefined {
    const { checkpoint, holder, expiresAt, fault } = consumers;
    const build = () =>
      this.#db.select({ checkpoint, holder, expiresAt, fault }).from(consumers).where(theConsumer);
    type Row = [number, string | null, string | null, string | null];
    const [row] = this.#statements.rows<Row>("consumer", build, { realm, namespace, name });
    return (
      row && {
        realm,
        namespace,
        name,
        checkpoint: row[0],
        holder: row[1],
        expiresAt: row[2],
        fault: row[3],
      }
    );
  }

  #putConsumer(consumer: StoredConsumer): void {
    const value = (name: keyof StoredConsumer): SQL => sql`${slot(name)}`;
    const build = () => {
      const set = {
        checkpoint: value("checkpoint"),
        holder: value("holder"),
        expiresAt: value("expiresAt"),
        fault: value("fault"),
      };
      return this.#db
        .insert(consumers)
        .values({
          realm: value("realm"),
          namespace: value("namespace"),
          name: value("name"),
          ...set,
        })
        .onConflictDoUpdate({
          target: [consumers.realm, consumers.namespace, consumers.name],
          set,
        });
    };
    this.#statements.run("put consumer", build, consumer);
  }

  #setFence(fence: Fence | null): void {
    this.#db
      .update(store)
      .set({ fenceHolder: fence?.holder ?? null, fenceExpiresAt: fence?.expiresAt ?? null })
      .run();
  }
}

const theConsumer = and(
  eq(consumers.realm, slot("realm")),
  eq(consumers.namespace, slot("namespace")),
  eq(consumers.name, slot("name")),
);
