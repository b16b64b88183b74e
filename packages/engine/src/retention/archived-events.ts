// Reads archives into a scratch table, with what is needed to compare each event with the store.

import { createReadStream } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { propertyOf, quote } from "@foldwork/events";
import { z } from "zod";
import { eventLine, maxLineChars, parseLine, storedEventOf } from "../admin/restore.ts";
import { linesOf } from "../async/lines.ts";
import { isVouch, matchesHash, proofOf } from "../log/chain.ts";
import type { TableWriter } from "../store/port.ts";
import { policyFolder, unusable } from "./archive.ts";

/** An archived event that matches its own hash. */
export interface ArchivedEvent {
  readonly seq: number;
  readonly hash: string;
  readonly previous: string;
  /** Set if the event is archived as redacted. Its hash does not cover what the redaction left. */
  readonly proof?: string;
  /** Whether its hash could not be computed again, so that only `proof` can prove it. */
  readonly isVouched: boolean;
}

const archiveLine = eventLine.extend({ previous: z.string(), original: z.string().optional() });
const pageSize = 1000;
const lineFeed = 10;
const idOf = (seq: number): string => String(seq).padStart(16, "0");
const between = (after: number, through: number): { from: string; to: string } => ({
  from: idOf(after + 1),
  to: idOf(through + 1),
});

/** A policy's folder stands for this store's folder in it. */
async function archivesAt(path: string, storeId: string): Promise<string[]> {
  if (!(await stat(path)).isDirectory()) return [path];
  const isOfPolicy = (await readdir(path)).includes(storeId);
  const folder = isOfPolicy ? policyFolder(path, storeId) : path;
  const names = (await readdir(folder)).filter((name) => name.endsWith(".jsonl"));
  if (isOfPolicy || names.length > 0) return names.map((name) => join(folder, name));
  throw new Error(
    `it has no .jsonl file, and no folder for this store, ${storeId}; if the store is a copy, pass its original's folder`,
  );
}

/** Yields each line's value, or "cut" for a last line that was cut short at any byte. */
async function* valuesIn(
  stream: AsyncIterable<Buffer>,
): AsyncGenerator<{ value: unknown; number: number } | "cut", void> {
  let isPastLastBreak = false;
  async function* chunks(): AsyncGenerator<Buffer, void> {
    let last: number | undefined;
    for await (const chunk of stream) {
      last = chunk.at(-1);
      yield chunk;
    }
    isPastLastBreak = last !== lineFeed;
  }
  try {
    for await (const { text, number } of linesOf(chunks(), maxLineChars))
      yield { value: isPastLastBreak ? JSON.parse(text) : parseLine(text), number };
  } catch (error) {
    if (!isPastLastBreak) throw error;
    yield "cut";
  }
}

export class ArchivedEvents {
  /** The files that are empty, or that end in the middle of a line. */
  readonly cutShort = new Set<string>();
  readonly #table: TableWriter;
  readonly #note: (problem: string) => void;
  readonly #signal: AbortSignal;

  constructor(table: TableWriter, note: (problem: string) => void, signal: AbortSignal) {
    this.#table = table;
    this.#note = note;
    this.#signal = signal;
  }

  /** Reads a file, or the archives in a folder. */
  async load(path: string, storeId: string): Promise<void> {
    for (const file of await archivesAt(path, storeId).catch(unusable(path)))
      await this.#loadFile(file).catch((error: unknown) =>
        this.#signal.aborted ? this.#signal.throwIfAborted() : unusable(file)(error),
      );
  }

  async get(seq: number): Promise<ArchivedEvent | undefined> {
    const [row] = await this.#table.get([idOf(seq)]);
    return row === undefined ? undefined : JSON.parse(row);
  }

  async *list(after: number, through: number): AsyncGenerator<ArchivedEvent, void> {
    while (after < through) {
      const range = { ...between(after, through), descending: false, limit: pageSize };
      const events = (await this.#table.rows(range)).map(
        ({ row }): ArchivedEvent => JSON.parse(row),
      );
      yield* events;
      after = events.at(-1)?.seq ?? through;
    }
  }

  count(after: number, through = Number.MAX_SAFE_INTEGER): Promise<number> {
    return this.#table.size("rows", between(after, through));
  }

  async #loadFile(path: string): Promise<void> {
    const page: ArchivedEvent[] = [];
    let isEmpty = true;
    for await (const line of valuesIn(createReadStream(path, { signal: this.#signal }))) {
      const isHeader = line !== "cut" && propertyOf(line.value, "foldwork") === "archive";
      if (isEmpty && !isHeader) throw new Error("it is not an archive");
      isEmpty = false;
      if (line === "cut") this.cutShort.add(path);
      else if (!isHeader) {
        const event = this.#eventOf(line.value, line.number, path);
        if (event && page.push(event) === pageSize) await this.#add(page.splice(0));
      }
    }
    await this.#add(page);
    // An archive is empty from its creation until its compaction's first transaction.
    if (isEmpty) this.cutShort.add(path);
  }

  #eventOf(value: unknown, number: number, path: string): ArchivedEvent | undefined {
    const { previous = "", original, ...line } = archiveLine.safeParse(value).data ?? {};
    const event = "seq" in line ? storedEventOf(line) : undefined;
    if (!event) this.#note(`line ${number} of ${quote(path)} is not an archived event`);
    else if (!matchesHash(previous, event, original))
      this.#note(`event ${event.seq} in ${quote(path)} does not match its hash`);
    else {
      const proof = original === undefined ? undefined : proofOf(previous, event);
      return { seq: event.seq, hash: event.hash, previous, proof, isVouched: isVouch(original) };
    }
    return undefined;
  }

  async #add(events: readonly ArchivedEvent[]): Promise<void> {
    const stored = await this.#table.get(events.map(({ seq }) => idOf(seq)));
    const merged = new Map<number, ArchivedEvent>();
    for (const [index, event] of events.entries()) {
      const row = stored[index];
      const earlier: ArchivedEvent | undefined = merged.get(event.seq) ?? (row && JSON.parse(row));
      merged.set(event.seq, earlier ? this.#merged(earlier, event) : event);
    }
    await this.#table.apply({
      putRows: [...merged.values()].map((event) => ({
        id: idOf(event.seq),
        realm: "",
        namespace: "",
        key: "",
        row: JSON.stringify(event),
      })),
      deleteRows: [],
      putEntries: [],
      deleteEntries: [],
      counts: [],
    });
  }

  /**
   * An interrupted compaction leaves an event in the archives twice, and a redaction may come
   * between. Returns the copy whose proof would prove both.
   */
  #merged(earlier: ArchivedEvent, later: ArchivedEvent): ArchivedEvent {
    const { hash, previous, proof = later.proof } = earlier;
    if (hash !== later.hash || previous !== later.previous || proof !== (later.proof ?? proof))
      this.#note(`event ${later.seq} is in the archives twice, and the copies differ`);
    else if (earlier.isVouched || !later.proof) return earlier;
    return later;
  }
}
