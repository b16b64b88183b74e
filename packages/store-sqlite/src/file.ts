import { existsSync, mkdirSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { FoldworkError, quote } from "@foldwork/events";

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

  /** SQLite pads a last page that was cut with zeros, which can pass for a shorter log. */
  requireWhole(pageBytes: number): void {
    if (statSync(this.path).size % pageBytes === 0) return;
    // A checkpoint that was interrupted may leave part of a page, whose whole is still in the WAL.
    if (statSync(`${this.path}-wal`, { throwIfNoEntry: false })?.size) return;
    throw new FoldworkError(
      "corrupt",
      `${quote(this.path)} was cut short; restore it from a backup or an export`,
      { path: this.path },
    );
  }

  /** A write to a file that nobody can open again would be acknowledged and lost. */
  requireInPlace(): void {
    if (statSync(this.path, { bigint: true, throwIfNoEntry: false })?.ino === this.#inode) return;
    throw new FoldworkError(
      "storage",
      `${quote(this.path)} was moved, replaced or deleted while it was open; open the store again`,
      { path: this.path },
    );
  }
}

/** Makes an empty file that only its owner can read. Returns false if the name is taken. */
export function createPrivate(path: string): boolean {
  if (existsSync(path)) return false;
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  try {
    // Exclusive, because closing a file that SQLite has open would drop this process's locks on it.
    writeFileSync(path, "", { flag: "wx", mode: 0o600 });
    return true;
  } catch (error) {
    if (existsSync(path)) return false;
    throw error;
  }
}
