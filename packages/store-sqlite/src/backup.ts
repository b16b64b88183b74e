import { randomUUID } from "node:crypto";
import { existsSync, linkSync, renameSync, rmSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname } from "node:path";
import { FoldworkError, quote } from "@foldwork/events";
import { loadDriver } from "./driver.ts";
import { ifPossible, translate } from "./errors.ts";
import { createPrivate, syncFolder } from "./file.ts";
import { store } from "./schema.ts";
import { drizzle } from "./statement.ts";

/**
 * Calls `copy` to fill a temporary file, which gets the name `path` only once it is complete and
 * synced to disk.
 */
export async function writeBackup(
  path: string,
  copy: (partial: string) => Promise<unknown>,
): Promise<void> {
  // If another database left a WAL at this path, SQLite would apply that WAL to the copy.
  for (const name of [path, `${path}-wal`]) if (existsSync(name)) throw taken(name);
  const partial = `${path}.${randomUUID()}.partial`;
  try {
    createPrivate(partial);
    await copy(partial);
    const file = await open(partial, "r+");
    await file.sync().finally(() => file.close());
    moveWithoutReplacing(partial, path);
    syncFolder(dirname(path));
  } catch (error) {
    throw translate(error, path);
  } finally {
    ifPossible(() => rmSync(partial));
  }
}

/**
 * Assigns the copy a new store id. The two logs diverge from here on, so a cursor of the original
 * must not be accepted by the copy.
 */
export async function renewId(copy: string): Promise<void> {
  const db = new (await loadDriver())(copy, { fileMustExist: true });
  try {
    drizzle(db).update(store).set({ id: randomUUID() }).run();
  } finally {
    db.close();
  }
}

/** Moves `partial` to `path`. Unlike a plain rename, this never replaces an existing file. */
function moveWithoutReplacing(partial: string, path: string): void {
  try {
    linkSync(partial, path);
  } catch {
    // FAT and many mounted shares have no hard links, so an empty file reserves the name.
    if (!createPrivate(path)) throw taken(path);
    try {
      renameSync(partial, path);
    } catch (error) {
      rmSync(path);
      throw error;
    }
  }
  rmSync(partial, { force: true });
}

function taken(path: string): FoldworkError {
  const message = `${quote(path)} already exists; back up to a new file`;
  return new FoldworkError("conflict", message, { path });
}
