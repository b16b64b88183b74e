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

/** Has `copy` fill a file, which gets its name only once it is whole and on disk. */
export async function writeBackup(
  path: string,
  copy: (partial: string) => Promise<unknown>,
): Promise<void> {
  // SQLite would apply a WAL that another database left here to the copy.
  for (const name of [path, `${path}-wal`]) if (existsSync(name)) throw taken(name);
  const partial = `${path}.${randomUUID()}.partial`;
  try {
    createPrivate(partial);
    await copy(partial);
    const file = await open(partial, "r+");
    await file.sync().finally(() => file.close());
    giveName(partial, path);
    syncFolder(dirname(path));
  } catch (error) {
    throw translate(error, path);
  } finally {
    ifPossible(() => rmSync(partial));
  }
}

/** A copy goes its own way from here, so a cursor that names the store must not be taken for one of the copy's. */
export async function renewId(copy: string): Promise<void> {
  const db = new (await loadDriver())(copy, { fileMustExist: true });
  try {
    drizzle(db).update(store).set({ id: randomUUID() }).run();
  } finally {
    db.close();
  }
}

/** Never replaces a file, as a bare rename would. */
function giveName(partial: string, path: string): void {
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
