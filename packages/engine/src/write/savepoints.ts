// A refused command is taken back in memory, which cannot reach the application's tables. So an
// attempt opens a savepoint before its first statement on them, and one that has none costs nothing.

import type { UndoLog } from "../projections/table.ts";
import type { TableSet } from "../projections/table-set.ts";
import type { Transaction } from "../store/port.ts";

interface Savepoint {
  /** How deep the attempt is that it serves. */
  depth: number;
  /** Rolling back also undoes the rows that were flushed since, and these tell their caches so. */
  readonly unflush: (() => void)[];
}

export class Savepoints {
  readonly #transaction: Transaction;
  readonly #tables: TableSet;
  readonly #open: Savepoint[] = [];

  constructor(transaction: Transaction, tables: TableSet) {
    this.#transaction = transaction;
    this.#tables = tables;
  }

  /** From here on, taking back the attempt at this depth takes back its statements too. */
  cover(depth: number, journal: UndoLog): void {
    if (this.#open.at(-1)?.depth === depth) return;
    const point: Savepoint = { depth, unflush: [] };
    journal(() => this.#rollBack(point));
    for (const table of this.#tables.running()) table.onFlush = this.#noteFlush;
    this.#open.push(point);
    this.#transaction.savepoint("open");
  }

  /** An attempt has ended. Its savepoint passes to the one around it, if that needs one. */
  leave(depth: number, isOuterUndoable: boolean): void {
    const [point, outer] = [this.#open.at(-1), this.#open.at(-2)];
    if (point?.depth !== depth) return;
    point.depth--;
    if (point.depth > 0 && isOuterUndoable && outer?.depth !== point.depth) return;
    this.#open.pop();
    this.#transaction.savepoint("release");
    for (const undo of point.unflush) outer?.unflush.push(undo);
  }

  #rollBack(point: Savepoint): void {
    if (this.#open.at(-1) !== point) return;
    this.#open.pop();
    this.#transaction.savepoint("roll back");
    for (const undo of point.unflush.reverse()) undo();
  }

  readonly #noteFlush: UndoLog = (undo) => void this.#open.at(-1)?.unflush.push(undo);
}
