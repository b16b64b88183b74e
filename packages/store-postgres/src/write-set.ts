// Gathers a transaction's events, rows, index entries and counts into calls of the SQL function
// `foldwork_write`. A small commit is then one statement, however many tables it changes.

import type { StoredEvent, TableChanges } from "@foldwork/engine/port";
import { type SQL, sql } from "drizzle-orm";
import type { LazyStatement, PipelinedTransaction } from "./pipelined-transaction.ts";
import { callBytes, overheadBytes } from "./pipelined-transaction.ts";
import { type BoundStatement, slot, statement, textArray } from "./statement.ts";

/** The SQL type of each argument of `foldwork_write`, in order. Each is an array, or null if it is empty. */
const parts = {
  events: [
    "int8",
    "text",
    "text",
    "text",
    "text",
    "text",
    "int4",
    "int8",
    "text",
    "text",
    "text",
    "text",
    "text",
    "int8",
  ],
  deleteRows: ["int4", "text"],
  putRows: ["int4", "text", "text", "text", "text", "text"],
  deleteEntries: ["int4", "text"],
  putEntries: ["int4", "text", "text"],
  counts: ["int4", "text", "text", "int8"],
} as const;

type Part = keyof typeof parts;
type Values = readonly (string | number | null)[];

const parameters = (Object.keys(parts) as Part[]).flatMap((part) =>
  parts[part].map((type, column) => ({ name: `${part}${column}`, part, column, type })),
);

/** The arguments of a call of `foldwork_write`, which `WriteSet.values` fills. */
export const writeArguments: SQL = sql.join(
  parameters.map(({ name, type }) => sql`${slot(name)}::${sql.raw(type)}[]`),
  sql`, `,
);

const callWrite = statement(() => sql`select foldwork_write(${writeArguments})`);

/** The changes that one call of `foldwork_write` makes. */
export class WriteSet implements LazyStatement {
  bytes = 0;
  /** The tables that have changes here. A table's next changes need a new set, since they may name the same rows. */
  readonly tables = new Set<number>();
  readonly #rows: Partial<Record<Part, Values[]>> = {};

  add(part: Part, values: Values): void {
    this.#rows[part] ??= [];
    this.#rows[part].push(values);
  }

  values(): Record<string, unknown> {
    const values: Record<string, unknown> = {};
    for (const { name, part, column, type } of parameters) {
      const array = this.#rows[part]?.map((row) => row[column] ?? null);
      if (!array) values[name] = null;
      else
        values[name] =
          type === "text" ? textArray(array as (string | null)[]) : `{${array.map(String)}}`;
    }
    return values;
  }

  bind(): BoundStatement {
    return callWrite(this.values());
  }
}

/** Fills write sets, and hands each to the pipeline. A set grows until something is queued behind it. */
export class BufferedWriter {
  readonly #pipeline: PipelinedTransaction;
  #set = new WriteSet();

  constructor(pipeline: PipelinedTransaction) {
    this.#pipeline = pipeline;
  }

  async append(events: readonly StoredEvent[]): Promise<void> {
    const writes = this.#writes(undefined, function* () {
      for (const one of events) {
        const { seq, at, realm, namespace, stream, type, version, hash, actor, meta, data } = one;
        const end = one.transactionEnd;
        const values = [
          seq,
          at,
          realm,
          namespace,
          stream,
          type,
          version,
          end,
          hash,
          actor,
          meta,
          data,
          one.occurredAt,
          one.cause,
        ];
        yield ["events", values, data.length + (meta?.length ?? 0)];
      }
    });
    for (const write of writes) await write;
  }

  /** Queues all the changes at once, since the caller may be abandoned, and its undo must come after them. */
  async apply(table: number, changes: TableChanges): Promise<void> {
    const writes = this.#writes(table, function* () {
      for (const id of changes.deleteRows) yield ["deleteRows", [table, id], 0];
      for (const { id, realm, namespace, key, row } of changes.putRows)
        yield ["putRows", [table, id, realm, namespace, key, row], row.length];
      for (const entry of changes.deleteEntries) yield ["deleteEntries", [table, entry], 0];
      for (const { entry, id } of changes.putEntries) yield ["putEntries", [table, entry, id], 0];
      for (const { prefix, part, count } of changes.counts)
        yield ["counts", [table, prefix, part, count], 0];
    });
    await Promise.all(writes);
  }

  /** Queues one statement at each step. */
  *#writes(
    table: number | undefined,
    rows: () => Iterable<[part: Part, values: Values, textBytes: number]>,
  ): Generator<Promise<void>> {
    const pipeline = this.#pipeline;
    const isTaken = table !== undefined && this.#set.tables.has(table);
    let set = isTaken || !pipeline.isLastQueued(this.#set) ? new WriteSet() : this.#set;
    let before = set.bytes;
    for (const [part, values, textBytes] of rows()) {
      set.add(part, values);
      set.bytes += overheadBytes + textBytes;
      if (set.bytes < callBytes) continue;
      yield pipeline.write(set, set.bytes - before);
      [set, before] = [new WriteSet(), 0];
    }
    if (table !== undefined) set.tables.add(table);
    this.#set = set;
    if (set.bytes > before) yield pipeline.write(set, set.bytes - before);
  }
}
