import {
  type BigIntStats,
  chmodSync,
  closeSync,
  existsSync,
  fsyncSync,
  lchownSync,
  mkdirSync,
  openSync,
  realpathSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, resolve } from "node:path";
import { FoldworkError, quote } from "@foldwork/events";
import { codeOf, ifPossible } from "./errors.ts";

/** The store's file, as it was found when the store was opened. */
export class StoreFile {
  readonly path: string;
  readonly #inode: bigint;

  constructor(path: string, create: boolean) {
    if (create) createPrivate(path);
    else if (!existsSync(path))
      throw new FoldworkError("not_found", `there is no store at ${quote(path)}`, { path });
    this.path = realpathSync(path);
    const stats = statSync(this.path, { bigint: true });
    if (stats.isDirectory())
      throw new FoldworkError("invalid_input", `${quote(path)} is a folder, not a store`, { path });
    this.#inode = stats.ino;
  }

  /** Identifies the file. Two engines that have the same file open have the same key. */
  get key(): string {
    return `${this.#inode} ${this.path}`;
  }

  /**
   * Copies the store file's permissions and ownership to a helper file or folder, as SQLite does
   * for the -wal file.
   */
  shareAccess(path: string): void {
    const { mode, uid, gid } = statSync(this.path);
    const search = statSync(path).isDirectory() ? (mode & 0o444) >> 2 : 0;
    chmodSync(path, (mode & 0o666) | search);
    ifPossible(() => lchownSync(path, process.getuid?.() === 0 ? uid : -1, gid));
  }

  /**
   * Throws if the file ends in the middle of a page. SQLite pads a truncated page with zeros, so
   * the damage could look like a shorter log.
   */
  requireWholePages(pageBytes: number): void {
    if (statSync(this.path).size % pageBytes === 0) return;
    // An interrupted checkpoint may leave a partial page, whose full copy is still in the WAL.
    if (statSync(`${this.path}-wal`, { throwIfNoEntry: false })?.size) return;
    throw new FoldworkError(
      "corrupt",
      `${quote(this.path)} was cut short; restore it from a backup or an export`,
      { path: this.path },
    );
  }

  /**
   * Throws if the file was moved, replaced or deleted. A write to a file that nobody can open again
   * would be acknowledged and then lost.
   */
  requireInPlace(): void {
    if (statSync(this.path, { bigint: true, throwIfNoEntry: false })?.ino === this.#inode) return;
    throw new FoldworkError(
      "storage",
      `${quote(this.path)} was moved, replaced or deleted while it was open; open the store again`,
      { path: this.path, gone: true },
    );
  }
}

/** Creates an empty file that only its owner can read. Returns false if the path already exists. */
export function createPrivate(path: string): boolean {
  if (existsSync(path)) return false;
  createFolder(resolve(dirname(path)));
  try {
    // "wx" never opens an existing file. Closing a file that SQLite has open would drop this
    // process's locks on it.
    writeFileSync(path, "", { flag: "wx", mode: 0o600 });
    return true;
  } catch (error) {
    if (existsSync(path)) return false;
    throw error;
  }
}

function createFolder(folder: string): void {
  if (existsSync(folder) || folder === dirname(folder)) return;
  createFolder(dirname(folder));
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  syncFolder(dirname(folder));
}

/** Syncs a folder to disk. A new file name survives a power cut only after its folder is synced. */
export function syncFolder(folder: string): void {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(folder, "r");
    fsyncSync(descriptor);
  } catch (error) {
    // Windows and some file systems cannot sync a folder, nor can a user who may not list it.
    if (!/^E(PERM|ACCES|ISDIR|INVAL|NOTSUP|BADF)$/.test(codeOf(error))) throw error;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/**
 * Returns the device and inode of the file at this path. They differ from those of any earlier file
 * of that name that is still open.
 */
export function identify(path: string): string | undefined {
  const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
  return stats && identityOf(stats);
}

export function identityOf({ dev, ino }: BigIntStats): string {
  return `${dev} ${ino}`;
}
