// This file implements a second write lock, which a writer takes before SQLite's own. Another
// thread can drop SQLite's lock in the middle of a commit (see open-file.ts), and then no check
// could stop two writers from overwriting each other. The second lock is a `BEGIN IMMEDIATE`
// transaction on an empty database beside the store, so closing a descriptor of the store's own
// files does not drop it, and the system releases it if the process dies. Taking the lock never
// waits. Only the holder may delete the lock file, and a taker that finds it has locked a deleted
// file opens and locks the new one. If the lock file cannot be created or opened, writers rely on
// SQLite's lock alone.

import { rmSync, writeFileSync } from "node:fs";
import type { Database, Statement } from "better-sqlite3";
import type { Driver } from "./driver.ts";
import { ifPossible, isBusy, locked } from "./errors.ts";
import { identify, type StoreFile } from "./file.ts";

interface LockFile {
  readonly identity: string | undefined;
  readonly client: Database;
  readonly lock: Statement;
  readonly unlock: Statement;
}

/** A second write lock, held on an empty file beside the store. */
export class WriteLock {
  readonly #driver: Driver;
  readonly #store: StoreFile;
  readonly #path: string;
  #file: LockFile | undefined;

  constructor(driver: Driver, store: StoreFile) {
    this.#driver = driver;
    this.#store = store;
    this.#path = `${store.path}-foldwork-lock`;
  }

  /**
   * Takes the lock, or throws SQLITE_BUSY if it is held, even by this thread. Returns without the
   * lock if the lock file cannot be created or opened.
   */
  take(): void {
    if (this.#file?.client.inTransaction) throw locked();
    try {
      this.#file ??= this.#open();
      this.#file.lock.run();
      if (identify(this.#path) === this.#file.identity) return;
      // The last process to close the store has deleted the file that was just locked.
      this.close();
      this.#file = this.#open();
      this.#file.lock.run();
    } catch (error) {
      if (isBusy(error)) throw error;
      this.close();
    }
  }

  release(): void {
    if (this.#file?.client.inTransaction) this.#file.unlock.run();
  }

  /** Deletes the lock file, but only while holding the lock. */
  deleteFile(): void {
    if (this.#file?.client.inTransaction) ifPossible(() => rmSync(this.#path));
  }

  close(): void {
    this.#file?.client.close();
    this.#file = undefined;
  }

  #open(): LockFile {
    this.#store.requireInPlace();
    ifPossible(() => {
      writeFileSync(this.#path, "", { flag: "wx", mode: 0o600 });
      this.#store.shareAccess(this.#path);
    });
    const identity = identify(this.#path);
    const client = new this.#driver(this.#path, { timeout: 0, fileMustExist: true });
    try {
      client.exec("pragma journal_mode = memory");
      const [lock, unlock] = [client.prepare("begin immediate"), client.prepare("rollback")];
      return { identity, client, lock, unlock };
    } catch (error) {
      client.close();
      throw error;
    }
  }
}
