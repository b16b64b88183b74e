import { closeSync, fstatSync, openSync, readdirSync, readSync } from "node:fs";
import { ifPossible } from "./errors.ts";
import { identify, identityOf } from "./file.ts";

/**
 * How /proc lists the read locks that SQLite holds on an open database and on its -shm file (the
 * WAL index).
 */
const databaseLock = / READ .* 1073742335\n/;
const indexLock = / READ .* 128\n/;

const buffer = Buffer.alloc(4096);

/**
 * Records the -wal file, the -shm file and the locks that this process had when it opened a store,
 * and checks that it still has them. The locks stop other processes from deleting or resetting
 * those files.
 */
export class LockMonitor {
  /** False if SQLite reused an older connection's -shm file, which is no longer the one on disk. */
  readonly current: boolean;
  readonly #path: string;
  readonly #wal: string | undefined;
  readonly #shm: string | undefined;
  /**
   * Open files in /proc/self/fdinfo, each of which lists the locks on one of SQLite's file
   * descriptors.
   */
  readonly #databaseInfo: number | undefined;
  readonly #indexInfo: number | undefined;

  constructor(path: string) {
    this.#path = path;
    this.#wal = identify(`${path}-wal`);
    this.#shm = identify(`${path}-shm`);
    const open = openDescriptors();
    const descriptorsOf = (file: string | undefined): number[] =>
      open.filter(({ identity }) => identity === file).map(({ descriptor }) => descriptor);
    const [database, index] = [descriptorsOf(identify(path)), descriptorsOf(this.#shm)];
    this.current = database.length === 0 || index.length > 0;
    this.#databaseInfo = findLock(database, databaseLock);
    this.#indexInfo = findLock(index, indexLock);
  }

  /** Whether both locks were visible, which is possible only on Linux. */
  get seesLocks(): boolean {
    return this.#databaseInfo !== undefined && this.#indexInfo !== undefined;
  }

  /**
   * Checks only the lock on the -shm file, which is the cheapest check. The locks of open
   * transactions are on the same file, so they are lost together with this lock.
   */
  keepsIndexLock(): boolean {
    return this.#indexInfo === undefined || shows(this.#indexInfo, indexLock);
  }

  keepsLocks(): boolean {
    if (this.#databaseInfo !== undefined && !shows(this.#databaseInfo, databaseLock)) return false;
    return this.keepsIndexLock();
  }

  keepsFiles(): boolean {
    return (
      identify(`${this.#path}-wal`) === this.#wal && identify(`${this.#path}-shm`) === this.#shm
    );
  }

  close(): void {
    for (const info of [this.#databaseInfo, this.#indexInfo])
      if (info !== undefined) closeSync(info);
  }
}

/**
 * Lists this process's open file descriptors, to find SQLite's among them. Opening and closing the
 * store's files to inspect them would itself drop the locks.
 */
function openDescriptors(): { descriptor: number; identity: string }[] {
  return (ifPossible(() => readdirSync("/dev/fd")) ?? []).map(Number).map((descriptor) => ({
    descriptor,
    identity: ifPossible(() => identityOf(fstatSync(descriptor, { bigint: true }))) ?? "closed",
  }));
}

function findLock(descriptors: readonly number[], lock: RegExp): number | undefined {
  for (const descriptor of descriptors) {
    const info = ifPossible(() => openSync(`/proc/self/fdinfo/${descriptor}`, "r"));
    if (info === undefined) continue;
    if (shows(info, lock)) return info;
    closeSync(info);
  }
  return undefined;
}

function shows(info: number, lock: RegExp): boolean {
  const length = ifPossible(() => readSync(info, buffer, 0, buffer.length, 0)) ?? 0;
  return lock.test(buffer.toString("latin1", 0, length));
}
