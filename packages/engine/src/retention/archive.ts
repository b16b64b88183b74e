// Writes compaction archives. An archive is JSON Lines: each removed event in the export format,
// plus the hash of the event before it. Several processes may have one archive open, so it is
// changed only under the store's write lock.

import { type FileHandle, mkdir, open, readdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { FoldworkError, messageOf, quote } from "@foldwork/events";
import { eventLine } from "../admin/export.ts";
import { parseLine } from "../admin/restore.ts";
import type { Runtime } from "../runtime.ts";
import { writeOutsideLog } from "../write/fence.ts";
import type { Removed } from "./rewrite.ts";

const header = '{"foldwork":"archive"}\n';
/** More than the longest line that an event takes. */
const tailBytes = 2 * 1024 * 1024;

/** Where a policy archives. A backup carries its store's policy, so each store has a folder of its own. */
export const policyFolder = (folder: string, storeId: string): string => join(folder, storeId);

/**
 * Returns the path of a policy's archive for a day. A crash or a full disk may have cut the last
 * day's file short, and no round will open it again, so it is repaired here.
 */
export async function archiveOfDay(runtime: Runtime, folder: string, day: string): Promise<string> {
  const own = policyFolder(folder, runtime.connection.id);
  await mkdir(own, { recursive: true });
  const last = (await readdir(own))
    .filter((name) => /^[\d-]{10}\.jsonl$/.test(name))
    .sort()
    .at(-1);
  const name = `${day}.jsonl`;
  // A file that cannot be repaired holds back no round, and `verifyArchive` reports it.
  if (last !== undefined && last < name)
    await writeOutsideLog(runtime, () =>
      Archive.open(join(own, last))
        .then((archive) => archive.prepare().finally(() => archive.close()))
        .catch(() => {}),
    );
  return join(own, name);
}

export class Archive {
  readonly #file: FileHandle;
  readonly #path: string;

  private constructor(file: FileHandle, path: string) {
    this.#file = file;
    this.#path = path;
  }

  /** Opens an archive for appending, or creates an empty file for one. */
  static async open(path: string): Promise<Archive> {
    const archive = new Archive(await open(path, "a+", 0o600).catch(unusable(path)), path);
    await archive.#requireHeader().catch(async (error: unknown) => {
      await archive.close();
      unusable(path)(error);
    });
    return archive;
  }

  /**
   * Makes the file begin with the header and end with a whole line. Each transaction calls this
   * before `add`, since another process may have died in the middle of a line.
   */
  async prepare(): Promise<void> {
    await this.#prepare().catch(unusable(this.#path));
  }

  async add(removed: readonly Removed[]): Promise<void> {
    const lines = removed.map(({ event, previous, original }) =>
      eventLine(event, { previous, original }),
    );
    await this.#append(lines.join("")).catch(unusable(this.#path));
  }

  close(): Promise<void> {
    return this.#file.close();
  }

  async #requireHeader(): Promise<void> {
    const start = await this.#bytesAt(0, 2 * header.length);
    const text = new TextDecoder().decode(start).replace("\r\n", "\n");
    if (!header.startsWith(text.slice(0, header.length)))
      throw new Error("the file already exists, and is not an archive");
  }

  async #prepare(): Promise<void> {
    const { size } = await this.#file.stat();
    if (size > 0 && (await this.#bytesAt(size - 1, 1)).includes("\n")) return;
    const tail = await this.#bytesAt(Math.max(0, size - tailBytes), tailBytes);
    const lastLine = tail.subarray(tail.lastIndexOf("\n") + 1);
    if (parseLine(lastLine.toString()) !== undefined) return this.#append("\n");
    // Drop a last line that a crash cut short. Its event was not removed from the log.
    await this.#file.truncate(size - lastLine.length);
    if (size > lastLine.length) return this.#prepare();
    await this.#append(header);
    if (process.platform === "win32") return;
    const folder = await open(dirname(this.#path));
    await folder.sync().finally(() => folder.close());
  }

  async #bytesAt(position: number, length: number): Promise<Buffer> {
    const { buffer, bytesRead } = await this.#file.read(Buffer.alloc(length), 0, length, position);
    return buffer.subarray(0, bytesRead);
  }

  async #append(text: string): Promise<void> {
    await this.#file.appendFile(text);
    await this.#file.sync();
  }
}

export function unusable(path: string): (cause: unknown) => never {
  return (cause) => {
    throw new FoldworkError(
      "invalid_input",
      `the archive ${quote(path)} cannot be used: ${messageOf(cause)}`,
      { path },
      { cause },
    );
  };
}
