// A failed command is undone in memory, which cannot undo SQL on the application's tables. So an
// attempt opens a savepoint before its first statement on those tables. An attempt with no such
// statement needs no savepoint.

import type { UndoLog } from "../projections/table.ts";
import type { TableSet } from "../projections/table-set.ts";
import type { Transaction } from "../store/port.ts";

interface Savepoint {
  /** The nesting depth of the attempt that the savepoint belongs to. */
  depth: number;
  /**
   * Callbacks that tell the row caches of a rollback, which also undoes the rows flushed since the
   * savepoint.
   */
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

  /**
   * Opens a savepoint for the attempt at this depth, unless it has one, so that undoing the attempt
   * also undoes its SQL statements.
   */
  ensureSavepoint(depth: number, journal: UndoLog): void {
    if (this.#open.at(-1)?.depth === depth) return;
    const point: Savepoint = { depth, unflush: [] };
    journal(() => this.#rollBack(point));
    for (const table of this.#tables.running()) table.onFlush = this.#noteFlush;
    this.#open.push(point);
    this.#transaction.savepoint("open");
  }

  /**
   * Called when an attempt ends. Its savepoint passes to the enclosing attempt if that needs one,
   * and is otherwise released.
   */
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
