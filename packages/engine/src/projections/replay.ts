// The one replay loop. Catch-up, rebuild, verify and time travel aim it at different tables.

import type { Awaitable } from "@foldwork/events";
import { type Event, FoldworkError, limits, nextTurn } from "@foldwork/events";
import { type RowStep, stepsOf } from "@foldwork/projections";
import { isStoreFailure } from "../async/outages.ts";
import { decodeForFold } from "../log/codec.ts";
import type { LogPage } from "../log/read.ts";
import { readPage, searchWindow, transactionEndOf } from "../log/read.ts";
import type { Log } from "../store/port.ts";
import type { Table, UndoLog } from "./table.ts";

/** Larger pages are no faster, and more of their events live long enough to swell the heap. */
const pageSize = 250;

/** A table could not fold an event. It now holds part of a transaction, and must not be kept. */
export class Halt {
  readonly table: Table;
  readonly seq: number;
  readonly error: FoldworkError;

  /** `realm` is that of the event, whose data the error may quote. */
  constructor(table: Table, { seq, realm }: { seq: number; realm: string }, error: unknown) {
    if (!(error instanceof FoldworkError) || isStoreFailure(error)) throw error;
    const { name } = table.definition;
    const named = "projection" in error.details;
    this.table = table;
    this.seq = seq;
    this.error = new FoldworkError(
      error.code,
      named ? error.message : `projection "${name}" is halted: ${error.message}`,
      { ...error.details, projection: name, seq, haltedIn: realm },
      { cause: error.cause },
    );
  }
}

export interface ReplayOptions {
  /** Stop once `performance.now()` has passed this. */
  readonly deadline?: number;
  /** At the deadline, so many more events are folded to reach the end of their transaction. */
  readonly overrun?: number;
  readonly journal?: UndoLog;
  /** Write nothing, and stop wherever a cache is full. A later replay must end the transaction. */
  readonly inMemory?: boolean;
  /** Told each `seq` reached. It may throw to stop the replay. */
  onPage?(seq: number): void;
}

/** Folds events into each table from its checkpoint to `through`. Throws a `Halt` if one cannot. */
export async function replay(
  log: Log,
  tables: readonly Table[],
  through: number,
  {
    deadline = Number.POSITIVE_INFINITY,
    overrun = 0,
    journal,
    inMemory,
    onPage,
  }: ReplayOptions = {},
): Promise<void> {
  let after = Math.min(through, ...tables.map((table) => table.checkpoint));
  while (after < through) {
    const reached = tables.filter((table) => table.checkpoint < after + searchWindow);
    const types = [...new Set(reached.flatMap((table) => [...table.definition.reducers.keys()]))];
    const page = await readPage(log, { after, through, types, limit: pageSize });
    const decoded: Event[] = [];
    for (const table of reached) {
      if (table.checkpoint >= page.through) continue;
      if (!(await foldPage(table, page, decoded, { journal, inMemory }))) return;
    }
    after = page.through;
    onPage?.(after);
    if (after === through || (inMemory && tables.some((table) => table.cache.full))) break;
    if (performance.now() > deadline) {
      const end = await transactionEndOf(log, after);
      through = Math.min(through, end - after > overrun ? after : end);
    }
    await nextTurn();
  }
}

/** Says whether it got to the end. Only in memory does it stop short, once the table is full. */
async function foldPage(
  table: Table,
  { events, through }: LogPage,
  decoded: Event[],
  { journal, inMemory }: ReplayOptions,
): Promise<boolean> {
  const { definition, checkpoint } = table;
  const makeRoom = (): Awaitable<void> => (journal || inMemory ? undefined : table.trim());
  let bytes = 0;
  const steps: RowStep[] = [];
  let halt: Halt | undefined;
  for (const [index, stored] of events.entries()) {
    if (stored.seq <= checkpoint || !definition.reducers.has(stored.type)) continue;
    bytes += stored.data.length;
    try {
      decoded[index] ??= decodeForFold(stored);
      for (const step of stepsOf(definition, decoded[index])) steps.push(step);
    } catch (error) {
      // An event before this one may yet fail in its reducer, and the first failure is the one to report.
      halt = new Halt(table, stored, error);
      break;
    }
  }
  journal?.(() => {
    table.checkpoint = checkpoint;
  });
  for (const [place, step] of steps.entries()) {
    const { seq } = step.event;
    // Small events can reach large rows, so the cache is bounded within a page too.
    if (!table.has(step.id)) {
      if (inMemory && table.cache.full && place > 0 && steps[place - 1]?.event.seq !== seq) {
        table.checkpoint = seq - 1;
        return false;
      }
      await makeRoom();
      await table.loadSome(steps.slice(place, place + limits.page));
    }
    try {
      const mirroring = table.apply(step, journal);
      if (mirroring) await mirroring;
    } catch (error) {
      throw new Halt(table, step.event, error);
    }
  }
  if (halt) throw halt;
  table.checkpoint = through;
  table.cache.grow(bytes);
  await makeRoom();
  return true;
}
