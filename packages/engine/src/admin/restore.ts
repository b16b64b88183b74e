import {
  encodeJson,
  FoldworkError,
  field,
  hasCode,
  hasProperty,
  isJsonObject,
  isStorableText,
  LogSealed,
  limits,
  nextTurn,
  propertyOf,
  type Schema,
  validateNow,
} from "@foldwork/events";
import { z } from "zod";
import { linesOf, type TextSource } from "../async/lines.ts";
import { untilAborted } from "../async/signals.ts";
import { Chain } from "../log/chain.ts";
import { digestFact, noteSeal } from "../log/forgotten.ts";
import type { Link } from "../log/stubs.ts";
import { catchUpBackground } from "../read/background.ts";
import type { Runtime } from "../runtime.ts";
import { requireFormat, type StoredEvent, type Stub, type Transaction } from "../store/port.ts";
import { writeOutsideLog } from "../write/fence.ts";
import type { Fact } from "./export.ts";
import { type Checkpoint, isExportedFact, sealOf, withFact } from "./export.ts";
import { longOptions, runLong } from "./long.ts";

/** The result of `restore`. */
export interface RestoreReport {
  readonly head: number;
  /** The hash of the last event, which is the same as in the exported store. */
  readonly hash: string;
  readonly consumers: number;
}

/** The maximum length of a line. It fits the largest event, even with every character escaped. */
export const maxLineChars = 8 * limits.dataBytes;
const chunk = { events: 1000, bytes: 4 * limits.dataBytes };

const text = z.string().refine(isStorableText);
const headerLine = z.object({
  foldwork: z.literal("export"),
  format: z.int().positive(),
  head: field.seq,
});
export const eventLine = z.strictObject({
  seq: field.seq,
  at: z.iso.datetime({ precision: 3 }),
  realm: field.id,
  namespace: field.id,
  stream: text.max(limits.keyBytes),
  type: text.max(limits.idBytes),
  version: z.int32().positive(),
  actor: field.id.optional(),
  cause: field.seq.min(1).optional(),
  occurredAt: z.iso.datetime({ precision: 3 }).optional(),
  transactionEnd: field.seq,
  hash: z.string(),
  meta: field.storedJson.optional(),
  data: field.storedJson,
});
const consumerLine = z.strictObject({
  consumer: z.strictObject({
    realm: field.id,
    namespace: field.id,
    name: field.id,
    checkpoint: field.seq,
  }),
});
const stubLine = z.strictObject({
  stub: z.strictObject({
    kind: z.enum(["gap", "redaction"]),
    first: field.seq,
    last: field.seq,
    before: text.max(256),
    after: text.max(128),
  }),
});
const factLine = z.strictObject({
  fact: z.strictObject({ name: text.max(limits.idBytes).refine(isExportedFact), value: text }),
});
const endLine = z.strictObject({ end: z.string() });

export async function restore(
  runtime: Runtime,
  source: TextSource,
  given: unknown = {},
): Promise<RestoreReport> {
  const { onProgress, ...options } = validateNow(longOptions, given, "restore");
  const isIterable = [Symbol.asyncIterator, Symbol.iterator].some((key) =>
    hasProperty(source, key),
  );
  if (typeof source !== "string" && !isIterable) {
    throw new FoldworkError(
      "invalid_input",
      "restore takes the text of an export, or a stream of it",
    );
  }
  return runLong(runtime, options.signal, async (signal) => {
    const report = await writeOutsideLog(
      runtime,
      (transaction) =>
        fill(transaction, untilAborted(linesOf(source, maxLineChars), signal), (done, total) =>
          onProgress?.({ done, total }),
        ),
      "long",
    );
    runtime.tail.committed();
    // Plain SQL on a typed table triggers no catch-up, so catch up here. A failure does not undo
    // the restore.
    if (runtime.tables.targets.size > 0) await catchUpBackground(runtime).catch(() => {});
    return report;
  });
}

async function fill(
  transaction: Transaction,
  lines: AsyncIterable<{ text: string; number: number }>,
  report: (done: number, total: number) => void,
): Promise<RestoreReport> {
  const { head } = transaction.state;
  if (head > 0) {
    throw new FoldworkError(
      "conflict",
      `this store already holds ${head} events; restore into an empty one`,
      { head },
    );
  }
  const reader = new ExportReader();
  const events: StoredEvent[] = [];
  const stubs: Stub[] = [];
  let bytes = 0;
  const write = async (): Promise<void> => {
    if (events.length > 0) await transaction.append(events.splice(0));
    await transaction.rewrite({
      putStubs: stubs.splice(0),
      dropStubs: [],
      remove: [],
      replace: [],
    });
    bytes = 0;
  };
  for await (const { text, number } of lines) {
    const link = reader.read(text, number);
    if (!link) continue;
    if ("name" in link) {
      await transaction.setFact(link.name, link.value);
      continue;
    }
    bytes += text.length;
    if (!("seq" in link)) stubs.push(link);
    else if (events.push(link) && link.type === LogSealed.type)
      await noteSeal(transaction, link.seq, JSON.parse(link.data), []);
    if (events.length + stubs.length < chunk.events && bytes < chunk.bytes) continue;
    await write();
    report("seq" in link ? link.seq : link.last, reader.head ?? 0);
    await nextTurn();
  }
  const { chain, consumers } = reader.finish();
  await write();
  if (chain.seal) await transaction.setFact(digestFact, chain.stubs.state);

  for (const consumer of consumers) {
    await transaction.putConsumer({ ...consumer, holder: null, expiresAt: null, fault: null });
  }
  report(chain.head, chain.head);
  return { head: chain.head, hash: chain.hash, consumers: consumers.length };
}

/** Checks an export line by line. */
class ExportReader {
  /** The head that the export's header declares. */
  head: number | undefined;

  readonly #chain = new Chain();
  readonly #consumers: Checkpoint[] = [];
  #factsDigest = "";
  #ended = false;

  read(text: string, number: number): Link | Fact | undefined {
    const damaged = (problem: string): FoldworkError =>
      new FoldworkError(
        "corrupt",
        `line ${number} of the export: ${problem}; nothing was restored`,
        { line: number },
      );
    const value = parseLine(text);
    if (this.head === undefined) {
      const header = headerLine.safeParse(value);
      if (!header.success)
        throw notAnExport(whatItIs(text, value) ?? `line ${number} is not its header`);
      requireFormat(header.data.format, "export");
      this.head = header.data.head;

      return undefined;
    }
    if (!isJsonObject(value))
      throw damaged("it is not a whole JSON object, so the file was cut short or edited");
    if (this.#ended) throw damaged("it comes after the closing line");
    try {
      return this.#take(value);
    } catch (error) {
      throw hasCode(error, "invalid_input", "limit_exceeded", "corrupt")
        ? damaged(error.message)
        : error;
    }
  }

  finish(): { chain: Chain; consumers: readonly Checkpoint[] } {
    if (this.head === undefined) throw notAnExport("it is empty");
    if (this.#ended) return { chain: this.#chain, consumers: this.#consumers };
    throw new FoldworkError(
      "corrupt",
      `the export was cut short: it has ${this.#chain.head} of ${this.head} events and no closing line; nothing was restored`,
    );
  }

  #take(value: object): Link | Fact | undefined {
    const as = <Line>(schema: Schema<unknown, Line>): Line =>
      validateNow(schema, value, "it is not as exported");
    const chain = this.#chain;
    if ("consumer" in value) {
      this.#consumers.push(as(consumerLine).consumer);
    } else if ("fact" in value) {
      const { fact } = as(factLine);
      this.#factsDigest = withFact(this.#factsDigest, fact);
      return fact;
    } else if ("stub" in value) {
      const { stub } = as(stubLine);
      refuse(chain.add(stub));
      return stub;
    } else if ("end" in value) {
      refuse(
        chain.head === this.head
          ? chain.end()
          : `it closes after ${chain.head} of ${this.head} events`,
      );
      if (as(endLine).end !== sealOf(chain, this.#consumers, this.#factsDigest))
        refuse("the checkpoints or the facts do not match their hash");
      this.#ended = true;
    } else {
      const event = storedEventOf(as(eventLine));
      refuse(chain.add(event));
      return event;
    }
    return undefined;
  }
}

export function storedEventOf({
  actor,
  meta,
  occurredAt,
  cause,
  data,
  ...envelope
}: z.output<typeof eventLine>): StoredEvent {
  return {
    ...envelope,
    actor: actor ?? null,
    cause: cause ?? null,
    occurredAt: occurredAt ?? null,
    meta: meta === undefined ? null : encodeJson(meta, "its meta").text,
    data: encodeJson(data, "its data").text,
  };
}

function refuse(problem: string | undefined): void {
  if (problem) throw new FoldworkError("corrupt", problem);
}

/** Recognises a common wrong input from its first line, and describes it for the error message. */
function whatItIs(line: string, value: unknown): string | undefined {
  if (propertyOf(value, "foldwork") === "archive") return "it is the archive of a compaction";
  if (value === undefined && /\.jsonl?$/.test(line))
    return "it is a file's name; pass the file's text, or a stream of it";
  return undefined;
}

function notAnExport(why: string): FoldworkError {
  return new FoldworkError("invalid_input", `this is not an export of a Foldwork log: ${why}`);
}

export function parseLine(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
