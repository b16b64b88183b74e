// Writes and verifies compaction archives. An archive is JSON Lines: each removed event in the
// export format, plus the hash of the event before it.

import { createReadStream } from "node:fs";
import { type FileHandle, mkdir, open, readdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import {
  FoldworkError,
  field,
  messageOf,
  nextTurn,
  propertyOf,
  quote,
  validateNow,
} from "@foldwork/events";
import { z } from "zod";
import { eventLine } from "../admin/export.ts";
import { longOptions, runLong } from "../admin/long.ts";
import {
  eventLine as exportedEvent,
  maxLineChars,
  parseLine,
  storedEventOf,
} from "../admin/restore.ts";
import { linesOf } from "../async/lines.ts";
import { isVouch, matchesHash } from "../log/chain.ts";
import { stubsIn } from "../log/stubs.ts";
import type { Runtime } from "../runtime.ts";
import type { StoredRow, TableWriter } from "../store/port.ts";
import type { Removed } from "./rewrite.ts";

const header = '{"foldwork":"archive"}\n';

/** Where a policy archives. A backup carries its store's policy, so each store has a folder of its own. */
const policyFolder = (folder: string, storeId: string): string => join(folder, storeId);

/**
 * Returns the path of a policy's archive for a day. A crash or a full disk may have cut the last
 * day's file short, and no round will open it again, so it is repaired here.
 */
export async function archiveOfDay(folder: string, storeId: string, day: string): Promise<string> {
  const own = policyFolder(folder, storeId);
  await mkdir(own, { recursive: true });
  const last = (await readdir(own))
    .filter((name) => /^[\d-]{10}\.jsonl$/.test(name))
    .sort()
    .at(-1);
  const name = `${day}.jsonl`;
  // A file that cannot be repaired holds back no round, and `verifyArchive` reports it.
  if (last !== undefined && last < name)
    await Archive.open(join(own, last)).then(
      (archive) => archive.close(),
      () => {},
    );
  return join(own, name);
}

/** The archives that a path stands for: a file, or those that a policy wrote for this store in a folder. */
async function archivesAt(path: string, storeId: string): Promise<string[]> {
  if (!(await stat(path)).isDirectory()) return [path];
  const own = policyFolder(path, storeId);
  return (await readdir(own))
    .filter((name) => name.endsWith(".jsonl"))
    .map((name) => join(own, name));
}

export class Archive {
  readonly #file: FileHandle;
  readonly #path: string;

  private constructor(file: FileHandle, path: string) {
    this.#file = file;
    this.#path = path;
  }

  /** Creates an archive, or opens an existing one for appending. */
  static async open(path: string): Promise<Archive> {
    const archive = new Archive(await open(path, "a+", 0o600).catch(unusable(path)), path);
    await archive.#prepare().catch(async (error: unknown) => {
      await archive.close();
      unusable(path)(error);
    });
    return archive;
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

  async #prepare(): Promise<void> {
    const { size } = await this.#file.stat();
    const textAt = async (position: number, length: number): Promise<string> => {
      const { buffer, bytesRead } = await this.#file.read(
        Buffer.alloc(length),
        0,
        length,
        position,
      );
      return buffer.toString("latin1", 0, bytesRead);
    };
    if (!header.startsWith(await textAt(0, header.length)))
      throw new Error("the file already exists, and is not an archive");
    // Drop a last line that a crash cut short. Its event was not removed from the log.
    const from = Math.max(0, size - 2 * 1024 * 1024);
    const whole = from + (await textAt(from, size - from)).lastIndexOf("\n") + 1;
    await this.#file.truncate(whole);
    if (whole > 0) return;
    await this.#append(header);
    if (process.platform === "win32") return;
    const folder = await open(dirname(this.#path));
    await folder.sync().finally(() => folder.close());
  }

  async #append(text: string): Promise<void> {
    await this.#file.appendFile(text);
    await this.#file.sync();
  }
}

function unusable(path: string): (cause: unknown) => never {
  return (cause) => {
    throw new FoldworkError(
      "invalid_input",
      `the archive ${quote(path)} cannot be used: ${messageOf(cause)}`,
      { path },
      { cause },
    );
  };
}

/** What `verifyArchive` found. */
export interface ArchiveReport {
  /** True if every event in the archives is proven, and there are no problems. */
  readonly ok: boolean;
  /** How many archived events the store's stubs prove to be unchanged. */
  readonly proven: number;
  /**
   * How many archived events cannot be proven, because a later event of the same gap is in none of
   * the given archives, or because they were never removed.
   */
  readonly unproven: number;
  /** How many removed events these archives do not prove, such as those of another archive or of an erasure. */
  readonly missing: number;
  /** The first 1,000 problems found. */
  readonly problems: readonly string[];
}

const archiveLine = exportedEvent.extend({ previous: z.string(), original: z.string().optional() });
const verifyOptions = longOptions.extend({
  paths: field.listOf(z.string(), 100_000).refine((paths) => paths.length > 0, "must not be empty"),
});
const idOf = (seq: number): string => String(seq).padStart(16, "0");

/**
 * Checks archives against the store's stubs. A stub has the hash at the end of its gap, and each
 * archived event has the hash before it, so each gap is verified backwards.
 */
export async function verifyArchive(
  runtime: Runtime,
  paths: unknown,
  given: object | undefined,
): Promise<ArchiveReport> {
  const options = validateNow(verifyOptions, { ...given, paths: [paths].flat() }, "verifyArchive");
  const { connection } = runtime;
  return runLong(runtime, options.signal, async (signal) => {
    const problems: string[] = [];
    const note = (problem: string): void => void (problems.length < 1000 && problems.push(problem));
    const scratch = await connection.scratch();
    try {
      const table = await scratch.createTable();
      for (const given of options.paths)
        for (const path of await archivesAt(given, connection.id).catch(unusable(given)))
          await load(path, table, note, signal).catch((error: unknown) =>
            signal.aborted ? signal.throwIfAborted() : unusable(path)(error),
          );
      let [proven, removed] = [0, 0];
      await connection.read(async (snapshot) => {
        for await (const { kind, first, last, before, after } of stubsIn(
          snapshot,
          0,
          snapshot.state.head,
        )) {
          if (kind === "gap") removed += last - first + 1;
          for (let [seq, expected] = [last, after]; kind === "gap" && seq >= first; seq--) {
            const [hash, previous = "", vouch] =
              (await table.get([idOf(seq)]))[0]?.split(" ") ?? [];
            const isProven =
              hash === expected && (!vouch || (seq === first && before === `${previous}:${vouch}`));
            if (hash !== undefined && !isProven)
              note(`event ${seq} is not the one that this store removed`);
            if (!isProven) break;
            expected = previous;
            if (++proven % 1000 === 0) await nextTurn();
            signal.throwIfAborted();
          }
        }
      }, "long");
      const events = await table.size("rows", { from: "0", to: ":" });
      const unproven = events - proven;
      return {
        ok: problems.length + unproven === 0,
        proven,
        unproven,
        missing: removed - proven,
        problems,
      };
    } finally {
      await scratch.close();
    }
  });
}

/**
 * Reads an archive into `table`. For each event that matches its own hash, it stores that hash, the
 * previous hash and any vouch.
 */
async function load(
  path: string,
  table: TableWriter,
  note: (problem: string) => void,
  signal: AbortSignal,
): Promise<void> {
  const rows = new Map<string, StoredRow>();
  const write = async (): Promise<void> => {
    await table.apply({
      putRows: [...rows.values()],
      deleteRows: [],
      putEntries: [],
      deleteEntries: [],
      counts: [],
    });
    rows.clear();
  };
  let isFirst = true;
  for await (const { text, number } of linesOf(createReadStream(path, { signal }), maxLineChars)) {
    const value = parseLine(text);
    const isHeader = propertyOf(value, "foldwork") === "archive";
    if (isFirst && !isHeader) throw new Error("it is not an archive");
    isFirst = false;
    if (isHeader) continue;
    const { previous = "", original, ...line } = archiveLine.safeParse(value).data ?? {};
    const event = "seq" in line ? storedEventOf(line) : undefined;
    if (!event) note(`line ${number} of ${quote(path)} is not an archived event`);
    else if (!matchesHash(previous, event, original))
      note(`event ${event.seq} in ${quote(path)} does not match its hash`);
    else
      rows.set(idOf(event.seq), {
        id: idOf(event.seq),
        realm: "",
        namespace: "",
        key: "",
        row: `${event.hash} ${previous} ${isVouch(original) ? original : ""}`,
      });
    if (rows.size === 1000) await write();
  }
  if (isFirst) throw new Error("it is empty");
  await write();
}
