// Reads the store's state: the head of the log, the format, the fence, the catalog, the facts and the clock.

import {
  type CatalogRow,
  type Fence,
  firstHash,
  type Lineage,
  stateFacts,
} from "@foldwork/engine/port";
import { FoldworkError } from "@foldwork/events";
import { sql } from "drizzle-orm";
import type { KnownState } from "./expectation.ts";
import { knownHash, lastEvent } from "./log.ts";
import type { PipelinedTransaction } from "./pipelined-transaction.ts";
import type { BoundStatement } from "./statement.ts";
import { db, selection } from "./statement.ts";

const last = lastEvent.as("last");
const oneRow = sql`(select) as one`;
export const factNames = sql.raw(`array[${stateFacts.map((name) => `'${name}'`)}]`);

const selectHead = selection(
  db.select({ head: last.seq, hash: last.hash, knownHash }).from(oneRow).leftJoin(last, sql`true`),
);

const selectState = selection(
  db
    .select({
      head: last.seq,
      hash: last.hash,
      knownHash,
      text: sql<string | null>`foldwork_state(${factNames})`,
      // `now()` would be the time before the wait for the lock.
      nowMs: sql<number>`extract(epoch from clock_timestamp()) * 1000`,
    })
    .from(oneRow)
    .leftJoin(last, sql`true`),
);

export interface FoundState extends KnownState {
  readonly nowMs: number;
}

/** The statement that reads the state, and the function that decodes its rows and reports them to the lineage. */
export function stateQuery(lineage: Lineage): {
  call: BoundStatement;
  decode(rows: unknown[][]): FoundState;
} {
  const { seq, found } = lineage.check();
  const call = selectState({ known: seq });
  const decode = ([row = []]: unknown[][]): FoundState => {
    const { read } = call;
    const text = read.text(row);
    if (text === null) throw lostStoreRow();
    const [head, hash] = [Number(read.head(row)), read.hash(row) ?? firstHash];
    found({ seq: head, hash }, read.knownHash(row) ?? undefined);
    return { head, hash, text, nowMs: Number(read.nowMs(row)) };
  };
  return { call, decode };
}

/** Reads the head, and checks with the lineage that the log has not gone backwards. */
export async function readHead(pipeline: PipelinedTransaction, lineage: Lineage): Promise<number> {
  const { seq, found } = lineage.check();
  const [row] = await pipeline.read(selectHead({ known: seq }));
  const head = Number(row?.head ?? 0);
  found({ seq: head, hash: row?.hash ?? firstHash }, row?.knownHash ?? undefined);
  return head;
}

interface ParsedState {
  readonly format: number;
  readonly fence: Fence | null;
  readonly catalog: readonly CatalogRow[] | null;
  readonly facts: Readonly<Record<string, string>> | null;
}

/** Most transactions find the same text as the one before. */
let lastParsed: { text: string; state: ParsedState } | undefined;

export function parseState(text: string): ParsedState {
  if (lastParsed?.text !== text) lastParsed = { text, state: JSON.parse(text) };
  return lastParsed.state;
}

export function lostStoreRow(): FoldworkError {
  return new FoldworkError(
    "corrupt",
    "the store has lost its row in foldwork_store; restore it from a backup",
  );
}
