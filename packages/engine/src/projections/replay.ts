// The replay loop, which reads the log in pages and folds each page into a set of tables. Catch-up,
// rebuild, verify and historical reads all use it. Each table is folded in log order from its own
// checkpoint, and the checkpoint advances only past events that were folded completely. At a
// deadline, replay runs on to the end of the current log transaction if that is within `overrun`
// events. If a table cannot fold an event, replay throws a `Halt` for that table's earliest failing
// event, and the caller must discard the table's changes. Caches are trimmed as they fill, except
// with an undo log or in memory. Tables that write typed tables take each event in turn, since
// foreign keys may link them.

import type { Awaitable } from "@foldwork/events";
import { type Event, FoldworkError, limits, nextTurn } from "@foldwork/events";
import { type RowStep, stepsOf } from "@foldwork/projections";
import { isStoreFailure } from "../async/outages.ts";
import { decodeForFold } from "../log/codec.ts";
import type { RedactableLog } from "../log/misfit.ts";
import { findMisfit } from "../log/misfit.ts";
import type { LogPage } from "../log/read.ts";
import { readPage, searchWindow, transactionEndOf } from "../log/read.ts";
import type { Table, UndoLog } from "./table.ts";

/**
 * Events per page. Larger pages are no faster, and keep more events alive, which grows the heap.
 */
const pageSize = 250;

/**
 * Thrown when a table cannot fold an event. The table then holds part of a transaction, so its
 * changes must be discarded.
 */
export class Halt {
  readonly table: Table;
  readonly seq: number;
  readonly error: FoldworkError;

  /**
   * `realm` is the event's realm, recorded because the error may quote the event's data. Rethrows
   * `error` if it is a store failure or is not a `FoldworkError`.
   */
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

interface ReplayOptions {
  /** Stop once `performance.now()` has passed this. */
  readonly deadline?: number;
  /** The maximum number of events to fold after the deadline, to finish their transaction. */
  readonly overrun?: number;
  readonly journal?: UndoLog;
  /**
   * Fold into the caches only, and stop when one is full. That may be in the middle of a log
   * transaction, which a later replay must finish.
   */
  readonly inMemory?: boolean;
  /** Fold only these rows, by their ids. */
  readonly rows?: ReadonlySet<string>;
  /** Called in place of throwing a `Halt`. The replay goes on, so the table's rows mean nothing. */
  onHalt?(halt: Halt): void;
  /** Called after each page with the `seq` reached. It may throw to stop the replay. */
  onPage?(seq: number): void;
}

/** Folds events into each table from its checkpoint to `through`. Throws a `Halt` if one cannot. */
export async function replay(
  log: RedactableLog,
  tables: readonly Table[],
  through: number,
  options: ReplayOptions = {},
): Promise<void> {
  const { deadline = Number.POSITIVE_INFINITY, overrun = 0, inMemory, onPage } = options;
  let after = Math.min(through, ...tables.map((table) => table.checkpoint));
  while (after < through) {
    const reached = tables.filter((table) => table.checkpoint < after + searchWindow);
    const types = [
      ...new Set(reached.flatMap((table) => [...table.definition.layout.events.keys()])),
    ];
    const page = await readPage(log, { after, through, types, limit: pageSize });
    const decoded: Event[] = [];
    const mirrored = reached.filter(({ mirror }) => mirror);
    if (mirrored.length > 1) await foldInTurns(log, mirrored, page, options);
    for (const table of reached) {
      if (table.checkpoint >= page.through) continue;
      if (!(await foldPage(log, table, page, decoded, options))) return;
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

/** Folds each of a page's events into all of the tables before the next. */
async function foldInTurns(
  log: RedactableLog,
  tables: readonly Table[],
  page: LogPage,
  options: ReplayOptions,
): Promise<void> {
  for (const event of page.events) {
    const part: LogPage = { ...page, events: [event], through: event.seq };
    const decoded: Event[] = [];
    const behind = tables.filter(({ checkpoint }) => checkpoint < event.seq);
    for (const table of behind) await foldPage(log, table, part, decoded, options);
    for (const table of behind.reverse())
      await table.writeLate().catch((error: unknown) => {
        throw new Halt(table, event, error);
      });
  }
}

/**
 * Folds one page into a table. Returns false if it stopped early, which happens only with
 * `inMemory`, when the cache is full.
 */
async function foldPage(
  log: RedactableLog,
  table: Table,
  { events, through }: LogPage,
  decoded: Event[],
  { journal, inMemory, rows, onHalt }: ReplayOptions,
): Promise<boolean> {
  const { definition, checkpoint } = table;
  const makeRoom = (): Awaitable<void> => (journal || inMemory ? undefined : table.trim());
  let bytes = 0;
  const steps: RowStep[] = [];
  let halt: Halt | undefined;
  for (const [index, stored] of events.entries()) {
    const types = definition.layout.events.get(stored.type);
    if (stored.seq <= checkpoint || !types) continue;
    bytes += stored.data.length;
    table.sawEvents = true;
    try {
      decoded[index] ??= decodeForFold(stored);
      for (const type of types) {
        const checking = findMisfit(log, type, decoded[index]);
        const misfit = checking && (await checking);
        if (misfit) throw misfit;
      }
      for (const step of stepsOf(definition, decoded[index]))
        if (!rows || rows.has(step.id) || step.selection || step.part.prefix) steps.push(step);
    } catch (error) {
      if (onHalt) {
        onHalt(new Halt(table, stored, error));
        continue;
      }
      // Throw later: an earlier event may still fail in its reducer, and the first failure is the
      // one to report.
      halt = new Halt(table, stored, error);
      break;
    }
  }
  journal?.(() => {
    table.checkpoint = checkpoint;
  });
  for (const [place, step] of steps.entries()) {
    const { seq } = step.event;
    // Small events can touch large rows, so the cache's size is checked within a page too.
    if (!step.selection && !table.has(step.id)) {
      if (inMemory && table.cache.full && place > 0 && steps[place - 1]?.event.seq !== seq) {
        table.checkpoint = seq - 1;
        return false;
      }
      await makeRoom();
      await table.loadSome(steps.slice(place, place + limits.page));
    }
    try {
      const applying = table.apply(step, journal, () => !journal && !inMemory);
      if (applying) await applying;
    } catch (error) {
      const failed = new Halt(table, step.event, error);
      if (!onHalt) throw failed;
      onHalt(failed);
    }
  }
  if (halt) throw halt;
  table.checkpoint = through;
  table.cache.grow(bytes);
  await makeRoom();
  return true;
}
