// This file implements the engine's `Connection` on SQLite, with one writer connection and a pool
// of read-only connections. In memory, one connection serves both. Writes run one at a time, and a
// write to a file holds both SQLite's write lock and the `WriteLock`. A busy lock is retried
// asynchronously for up to `lockTimeoutMs`, so that waiting never blocks the event loop. After any
// failure in a write transaction, every later call in it fails too, and nothing commits. The
// process can lose its file locks at any moment (see open-file.ts), so they are checked before each
// of a transaction's calls, after each read, and before and after each commit. A read that lost its
// locks is retried or fails. A commit that lost its locks is acknowledged only if its last event is
// found in the reopened log. If the reopened log lacks the last acknowledged event, writes fail
// with `corrupt`.

import { setTimeout } from "node:timers/promises";
import type { MigrationPolicy } from "@foldwork/engine/port";
import {
  type Application,
  type Connection,
  type DrizzleOptions,
  type EventQuery,
  Lineage,
  Pool,
  type Scratch,
  type StoredEvent,
  type StoreSnapshot,
  type Stub,
  type Transaction,
} from "@foldwork/engine/port";
import { FoldworkError, quote, type Scope } from "@foldwork/events";
import type { Database } from "better-sqlite3";
import { applicationOf } from "./application.ts";
import { renewId, writeBackup } from "./backup.ts";
import { findDamage } from "./damage.ts";
import { loadDriver } from "./driver.ts";
import { codeOf, isBusy, locked, lostLocks, retryWhileBusy, translate } from "./errors.ts";
import { StoreFile } from "./file.ts";
import { watchCommits } from "./hints.ts";
import type { StoreRow } from "./migrate.ts";
import { makeDurable, migrate, type Opening, requireCurrentOrAlone } from "./migrate.ts";
import { OpenFile } from "./open-file.ts";
import { PoolSlot } from "./pool-slot.ts";
import { openScratch } from "./scratch.ts";
import { Session, type TransactionState } from "./session.ts";
import type { RunOnConnection } from "./table.ts";
import { WriterTicket } from "./writer-ticket.ts";

interface Settings extends Opening {
  readonly drizzle: DrizzleOptions;
  readonly lockTimeoutMs: number;
}

interface Open {
  readonly session: Session;
  readonly begun: TransactionState;
}

const maxReaders = 8;

export async function connect(settings: Settings, migration: MigrationPolicy): Promise<Connection> {
  const { path, create, lockTimeoutMs } = settings;
  const driver = await loadDriver();
  let joined: OpenFile | undefined;
  try {
    if (path === ":memory:") {
      const client = new driver(path);
      return new SqliteConnection(
        migrate(client, { ...settings, create: true }),
        settings,
        undefined,
        client,
      );
    }
    const found = new StoreFile(path, create);
    if (migration !== "always") await requireCurrentOrAlone(driver, settings, migration);
    const file = OpenFile.join(driver, found);
    joined = file;
    return await retryWhileBusy(lockTimeoutMs, () => connectTo(file, settings));
  } catch (error) {
    joined?.leave([]);
    throw translate(error, path);
  }
}

function connectTo(file: OpenFile, settings: Settings): Connection {
  file.dropIfLost();
  const client = file.connect(false);
  try {
    const row = migrate(client, settings);
    file.store.requireWholePages(Number(client.pragma("page_size", { simple: true })));
    file.secure();
    return new SqliteConnection(row, settings, file, client);
  } catch (error) {
    file.disconnect(client);
    throw error;
  }
}

class SqliteConnection implements Connection {
  readonly id: string;
  readonly foundFormat: number;
  readonly application: Application;
  readonly lineage = new Lineage();
  readonly #settings: Settings;
  readonly #file: OpenFile | undefined;
  readonly #writer: Pool<PoolSlot>;
  /**
   * Reads have their own connections, because the writer's connection sees uncommitted rows. An
   * in-memory store has only that connection, so its reads wait for the writer.
   */
  readonly #readers: Pool<PoolSlot>;
  readonly #writerSlot: PoolSlot;
  /** The last event that this engine committed, which must still be there after a recovery. */
  #acknowledged: Pick<StoredEvent, "seq" | "hash"> | undefined;
  #closed: Promise<void> | undefined;

  constructor(row: StoreRow, settings: Settings, file: OpenFile | undefined, client: Database) {
    this.id = row.id;
    this.foundFormat = row.format;
    this.application = applicationOf(settings.drizzle);
    this.#settings = settings;
    this.#file = file;
    this.#writerSlot = new PoolSlot(() => (file ? this.#reopenWriter(file) : client), client);
    this.#writer = new Pool(1, () => this.#writerSlot);
    this.#readers = file
      ? new Pool(maxReaders, () => new PoolSlot(() => file.connect(true)))
      : this.#writer;
  }

  head(): Promise<number> {
    return this.#query(({ log }) => log.checkedHead(this.lineage).head);
  }

  scopes(after: number, through: number): Promise<Scope[]> {
    return this.#query(({ log }) => log.scopes(after, through));
  }

  events(query: EventQuery): Promise<StoredEvent[]> {
    return this.#query(({ log }) => log.read(query));
  }

  stubs(query: EventQuery): Promise<Stub[]> {
    return this.#query(({ log }) => log.stubs(query));
  }

  fact(name: string): Promise<string | undefined> {
    return this.#query((session) => session.fact(name));
  }

  read<T>(use: (snapshot: StoreSnapshot) => Promise<T>): Promise<T> {
    return this.#snapshot(use);
  }

  write<T>(use: (transaction: Transaction) => Promise<T>): Promise<T> {
    return this.#writer.use(async (slot) => {
      const open = await this.#beginWrite(slot);
      try {
        return await this.#transact(open, true, async (transaction, call) => {
          const result = await use(transaction);
          await call(() => this.#commit(open));
          await this.#confirm(open, slot);
          return result;
        });
      } finally {
        this.#file?.writeLock.release();
      }
    });
  }

  scratch(): Promise<Scratch> {
    return openScratch();
  }

  listen(hint: () => void): () => void {
    const file = this.#file;
    if (!file) return () => {};
    let stop = watchCommits(file.store.path, hint);
    const watchAgain = (): void => {
      stop();
      stop = watchCommits(file.store.path, hint);
    };
    file.onReopen.add(watchAgain);
    return () => {
      file.onReopen.delete(watchAgain);
      stop();
    };
  }

  sizeBytes(): Promise<number> {
    const size = "select page_count * page_size from pragma_page_count, pragma_page_size";
    return this.#query(({ client }) => Number(client.prepare(size).pluck().get()));
  }

  otherTables(): Promise<string[]> {
    const names =
      "select name from sqlite_schema where type = 'table' and name not glob 'foldwork_*' and name not glob 'sqlite_*' order by name";
    return this.#query(({ client }) => client.prepare<[], string>(names).pluck().all());
  }

  findCorruption(through: number): AsyncIterable<string> {
    return findDamage(through, (look) => this.#query(({ client }) => look(client)));
  }

  /**
   * Rewrites the file with VACUUM. `secure_delete` would miss the copies of rows that page splits
   * leave behind.
   */
  scrub(): Promise<void> {
    return this.#underLock((client) => void client.exec("vacuum"));
  }

  /**
   * Truncates the WAL, which is possible only while nobody is reading it. Other writes can run
   * between the attempts.
   */
  async emptyJournal(wait: "patiently" | "at once"): Promise<void> {
    const deadline =
      performance.now() + (wait === "patiently" ? Math.min(1000, this.#settings.lockTimeoutMs) : 0);
    while (
      await this.#underLock((client) => client.pragma("wal_checkpoint(truncate)", { simple: true }))
    ) {
      if (performance.now() >= deadline) throw translate(locked(), this.#settings.path);
      await setTimeout(10);
    }
  }

  #underLock<T>(step: (client: Database) => T): Promise<T> {
    return this.#writer.use((slot) =>
      this.#try(slot, ({ client }) => {
        this.#file?.writeLock.take();
        try {
          return step(client);
        } finally {
          this.#file?.writeLock.release();
        }
      }),
    );
  }

  /**
   * Copies one snapshot in steps, and assigns the copy a new id. Without the snapshot, every commit
   * would restart the copy.
   */
  backup(path: string): Promise<void> {
    const pagesPerStep = 100;
    return writeBackup(path, (partial) =>
      this.#snapshot(async (_, session) => {
        const progress = (): number => {
          this.#requireLocked(session);
          return pagesPerStep;
        };
        await session.client.backup(partial, { progress }).catch((error: unknown) => {
          this.#requireHeld(session);
          // Corruption is in the store. Any other failure most likely concerns the copy.
          throw translate(error, /CORRUPT/.test(codeOf(error)) ? this.#settings.path : path);
        });
        await renewId(partial);
      }),
    );
  }

  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  async #close(): Promise<void> {
    const readers = await this.#readers.drain();
    await this.#writer.drain();
    const clients = [...readers, this.#writerSlot].flatMap(({ client }) => client ?? []);
    if (this.#file) this.#file.leave(clients);
    else this.#writerSlot.client?.close();
  }

  #reopenWriter(file: OpenFile): Database {
    const client = file.connect(false);
    try {
      makeDurable(client);
      const last = this.#acknowledged;
      if (!last || new Session(client).log.has(last)) return client;
      throw new FoldworkError(
        "corrupt",
        `${quote(this.#settings.path)} has lost event ${last.seq}, because its -wal file was deleted while it was open; open the store again to go on without it`,
        { path: this.#settings.path },
      );
    } catch (error) {
      file.disconnect(client);
      throw error;
    }
  }

  /**
   * Runs `attempt` on a connection that has its file locks, and retries while the database is busy,
   * for up to `lockTimeoutMs`.
   */
  async #try<T>(slot: PoolSlot, attempt: (session: Session) => T): Promise<T> {
    try {
      return await retryWhileBusy(this.#settings.lockTimeoutMs, () => {
        this.#file?.secure();
        try {
          return attempt(slot.session());
        } catch (error) {
          // If another thread dropped the file locks meanwhile, the error is unreliable, so retry.
          throw !isBusy(error) && this.#file?.isHeld() === false ? locked() : error;
        }
      });
    } catch (error) {
      throw translate(error, this.#settings.path);
    }
  }

  #query<T>(look: (session: Session) => T): Promise<T> {
    return this.#readers.use((slot) =>
      this.#try(slot, (session) => {
        const result = look(session);
        if (this.#file?.isLocked() === false) throw locked();
        return result;
      }),
    );
  }

  #snapshot<T>(use: (snapshot: StoreSnapshot, session: Session) => Promise<T>): Promise<T> {
    return this.#readers.use(async (slot) => {
      const open = await this.#try(slot, (session) => ({
        session,
        begun: session.begin("begin", this.lineage),
      }));
      return this.#transact(open, false, async (snapshot) => {
        const result = await use(snapshot, open.session);
        // Without its locks, a snapshot may have read pages that a checkpoint had replaced.
        this.#requireHeld(open.session);
        return result;
      });
    });
  }

  async #beginWrite(slot: PoolSlot): Promise<Open> {
    const file = this.#file;
    const ticket = file && new WriterTicket(file.store);
    try {
      return await this.#try(slot, (session) => {
        ticket?.require();
        file?.writeLock.take();
        try {
          return { session, begun: session.begin("begin immediate", this.lineage) };
        } catch (error) {
          file?.writeLock.release();
          throw error;
        }
      });
    } finally {
      ticket?.end();
    }
  }

  async #transact<T>(
    { session, begun }: Open,
    writing: boolean,
    use: (transaction: Transaction, call: RunOnConnection) => Promise<T>,
  ): Promise<T> {
    // After some failures SQLite rolls back by itself, and the next statement would then
    // autocommit. So keep the first failure, and refuse every later call.
    let failure: FoldworkError | undefined;
    let ended = false;
    const call: RunOnConnection = async (work) => {
      if (failure) throw failure;
      if (ended) throw new FoldworkError("closed", "the transaction has ended");
      try {
        // Any statement may spill pages into the WAL. If the locks were lost, that could overwrite
        // another writer's pages.
        this.#requireLocked(session);
        return work();
      } catch (error) {
        const lost = !(error instanceof FoldworkError) && !this.#isHeld(session);
        const ours = lost ? this.#interrupted() : translate(error, this.#settings.path);
        if (writing || !session.client.inTransaction) failure = ours;
        throw ours;
      }
    };
    try {
      return await use(session.transaction(begun, call, writing), call);
    } finally {
      ended = true;
      session.rollBack();
    }
  }

  #commit({ session, begun }: Open): void {
    this.#file?.store.requireInPlace();
    this.#requireHeld(session);
    session.commit(begun);
  }

  /**
   * Confirms a commit. If another thread dropped the file locks during the commit, only the
   * reopened log can show whether the commit took effect.
   */
  async #confirm({ session, begun: { last } }: Open, slot: PoolSlot): Promise<void> {
    if (!this.#isHeld(session)) {
      const found =
        last && (await this.#try(slot, (fresh) => fresh.isCommitted(last)).catch(() => false));
      if (!found) throw lostLocks(this.#settings.path, "this write may or may not have committed");
    }
    if (!last) return;
    this.#acknowledged = { seq: last.seq, hash: last.hash };
    this.lineage.reached(last);
  }

  #isHeld({ client }: Session): boolean {
    return client.open && this.#file?.isHeld() !== false;
  }

  #requireHeld(session: Session): void {
    if (!this.#isHeld(session)) throw this.#interrupted();
  }

  #requireLocked({ client }: Session): void {
    if (!client.open || this.#file?.isLocked() === false) throw this.#interrupted();
  }

  #interrupted(): FoldworkError {
    return lostLocks(this.#settings.path, "this call wrote nothing, so try it again");
  }
}
