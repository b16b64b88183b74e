// POSIX drops all of a process's locks on a file when the process closes any descriptor of that
// file, as happens when it copies the file or uses a second SQLite library. SQLite does not notice.
// The next process to open the store then believes that it is alone, and resets the -shm file or
// deletes the -wal file while this process still uses them. This file detects lost locks, and
// recovers by reopening every connection.
import { existsSync, statSync } from "node:fs";
import timers from "node:timers";
import type { Database } from "better-sqlite3";
import type { Driver } from "./driver.ts";
import { ifPossible, isBusy, locked, lostLocks } from "./errors.ts";
import type { StoreFile } from "./file.ts";
import { LockMonitor } from "./lock-monitor.ts";
import { makeDurable } from "./migrate.ts";
import { WriteLock } from "./write-lock.ts";

/** Captured at import, so that a test's fake timers never get an interval that repeats for ever. */
const { setInterval, clearInterval } = timers;
const idleCheckMs = 250;

const openFiles = new Map<string, OpenFile>();

/**
 * Runs at exit. Otherwise the driver would close the remaining connections in any order, and could
 * checkpoint a stale WAL over the file.
 */
function shutDownAll(): void {
  for (const file of openFiles.values()) file.shutDown();
}

/**
 * All of this thread's connections to one store. SQLite shares the file locks and the -shm file
 * among them, and reacquires both only after every connection has closed, so the connections are
 * reopened together.
 */
export class OpenFile {
  readonly store: StoreFile;
  readonly writeLock: WriteLock;
  /** Listeners that are called after the store is reopened, when the -wal may be a new file. */
  readonly onReopen = new Set<() => void>();
  readonly #driver: Driver;
  readonly #clients = new Set<Database>();
  /**
   * A read-only connection. While it is open, closing another connection neither checkpoints nor
   * deletes the WAL.
   */
  #anchor: Database | undefined;
  #monitor: LockMonitor | undefined;
  #seenLocks = false;
  #users = 0;
  /**
   * A timer that closes the connections if the locks were lost, since no other thread can reopen
   * the store until an idle thread has closed it too. Set once the file is known to be a store.
   */
  #idleCheck: NodeJS.Timeout | undefined;

  /**
   * Returns this thread's `OpenFile` for the file. Each call must be matched by a call of `leave`.
   */
  static join(driver: Driver, file: StoreFile): OpenFile {
    if (openFiles.size === 0) process.on("exit", shutDownAll);
    const open = openFiles.get(file.key) ?? new OpenFile(driver, file);
    openFiles.set(file.key, open);
    open.#users++;
    return open;
  }

  private constructor(driver: Driver, file: StoreFile) {
    this.#driver = driver;
    this.store = file;
    this.writeLock = new WriteLock(driver, file);
  }

  /** Opens a connection, which is closed without notice if the file locks are lost. */
  connect(readonly: boolean): Database {
    const client = this.#open(readonly);
    this.#clients.add(client);
    return client;
  }

  disconnect(client: Database): void {
    this.#clients.delete(client);
    client.close();
  }

  /** Whether the open connections still share their WAL and their locks with other processes. */
  isHeld(): boolean {
    return this.#monitor?.keepsLocks() === true && this.#monitor.keepsFiles();
  }

  /** The part of `isHeld` that is cheap enough for every statement. */
  isLocked(): boolean {
    return this.#monitor?.keepsIndexLock() === true;
  }

  /**
   * Ensures that `isHeld` is true, closing every connection first if the locks were lost. May throw
   * SQLITE_BUSY.
   */
  secure(): void {
    this.dropIfLost();
    if (this.#monitor) return;
    try {
      this.#acquireLocks();
    } catch (error) {
      this.#drop();
      throw error;
    }
    this.#idleCheck ??= setInterval(() => ifPossible(() => this.dropIfLost()), idleCheckMs).unref();
    for (const listener of this.onReopen) listener();
  }

  dropIfLost(): void {
    if (!this.#monitor || this.isHeld()) return;
    if (this.#monitor.seesLocks && this.#monitor.keepsLocks()) this.#saveDeletedWal();
    this.#drop();
  }

  leave(clients: Iterable<Database>): void {
    if (--this.#users === 0) this.shutDown();
    else for (const client of clients) this.disconnect(client);
  }

  shutDown(): void {
    // If the checkpoint fails, the WAL stays, as after a crash, and the next process to open the
    // store reads it.
    if (this.#idleCheck) ifPossible(() => this.#checkpointAndClose());
    this.#drop();
    this.writeLock.close();
    clearInterval(this.#idleCheck);
    openFiles.delete(this.store.key);
    if (openFiles.size === 0) process.off("exit", shutDownAll);
  }

  #open(readonly: boolean): Database {
    this.store.requireInPlace();
    return new this.#driver(this.store.path, { timeout: 0, readonly, fileMustExist: true });
  }

  #acquireLocks(): void {
    this.#anchor = this.#open(true);
    try {
      // A connection takes its locks with its first read.
      this.#anchor.pragma("user_version");
    } catch (error) {
      // A -shm file that does not match the WAL can look like corruption, so check for lost locks
      // first.
      if (!isBusy(error) && this.#seenLocks) this.#requireFresh();
      throw error;
    }
    this.#requireFresh();
  }

  #requireFresh(): void {
    this.#monitor = new LockMonitor(this.store.path);
    this.#seenLocks ||= this.#monitor.seesLocks;
    if (this.#monitor.current && this.#monitor.seesLocks === this.#seenLocks) return;
    throw lostLocks(this.store.path, "close this process's other connections to it, and try again");
  }

  /**
   * Checkpoints a deleted WAL into the database file. SQLite never deletes a WAL while this process
   * holds its locks, so something else deleted it, and only the open connections can still read it.
   */
  #saveDeletedWal(): void {
    if (statSync(`${this.store.path}-wal`, { throwIfNoEntry: false })?.size) return;
    for (const client of this.#clients) if (client.inTransaction) client.exec("rollback");
    const checkpoint = this.#writer()?.prepare<[], number[]>("pragma wal_checkpoint").raw();
    const [busy, frames, saved] = checkpoint?.get() ?? [];
    if (busy || frames !== saved) throw locked();
  }

  /**
   * Closes the connections, a writable one last. If no other process has locks on the store, SQLite
   * then checkpoints the WAL into the file and deletes the WAL. The write lock stops a process that
   * has lost its locks from committing between those two steps.
   */
  #checkpointAndClose(): void {
    this.secure();
    this.writeLock.take();
    const last = this.#writer() ?? this.connect(false);
    makeDurable(last);
    last.pragma("user_version");
    if (!this.isHeld()) return;
    this.#clients.delete(last);
    this.#drop();
    last.close();
    if (!existsSync(`${this.store.path}-wal`)) this.writeLock.deleteFile();
  }

  #writer(): Database | undefined {
    return [...this.#clients].find((client) => !client.readonly);
  }

  #drop(): void {
    for (const client of this.#clients) this.disconnect(client);
    this.#anchor?.close();
    this.#monitor?.close();
    this.#anchor = this.#monitor = undefined;
  }
}
