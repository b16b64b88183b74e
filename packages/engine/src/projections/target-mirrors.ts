// Writes the typed tables during one transaction. Normally each change is mirrored as it is folded.
// Tables that foreign keys link can be mirrored only in step with each other, which fails while one
// of them lags or another version writes it. A write that is then refused, or a deletion that
// could cascade, is skipped, and its table is marked as out of step in the same commit. So is a
// table that has lost rows. Such a table, or one that a new version takes over, is synchronized
// together with its relatives once they have all caught up.

import { type FoldworkError, hasCode, quote } from "@foldwork/events";
import type { CatalogEntry, Connection, Transaction } from "../store/port.ts";
import type { Mirror, Table, UndoLog } from "./table.ts";
import type { Target, Values } from "./target.ts";
import { hasLostRows } from "./target-mismatches.ts";
import { Relatives } from "./target-relatives.ts";
import { synchronize } from "./target-upkeep.ts";
import {
  isCurrent,
  isOutOfStep,
  recordWriter,
  type WriterState,
  writerOf,
} from "./target-writers.ts";

/** A projection that has a typed table, as one transaction finds it. */
export interface Mirrored {
  readonly target: Target;
  readonly entry: CatalogEntry;
  readonly table: Table;
  readonly writerState: WriterState;
  isHalted(): boolean;
}

/** What an engine has learned about its typed tables. */
export interface Findings {
  /** The tables that were found usable and filled. */
  readonly inspected: Set<Target>;
  /** The foreign keys that were last read. */
  relatives?: Relatives;
}

const isOurs = ({ writerState }: Mirrored): boolean => ["writes", "due"].includes(writerState);

/**
 * Throws if the command has been given up, as its journal does for any entry. It is rolled back at
 * once, even while it awaits a statement, so nothing would undo a further one.
 */
const requireRunning = (journal: UndoLog | undefined): void => journal?.(() => {});

export class TargetMirrors {
  /** The tables that are now being folded together, event by event. */
  inStep: readonly Table[] = [];
  readonly #transaction: Transaction;
  /** In the order of `inUpkeepOrder`. */
  readonly #all: readonly Mirrored[];
  readonly #findings: Findings;
  #hasReadRelatives = false;
  /** The tables that this transaction has found usable and filled. */
  readonly #passed: Target[] = [];
  readonly #outOfStep = new Set<Mirrored>();
  #chosen: readonly Mirrored[] = [];

  constructor(transaction: Transaction, all: readonly Mirrored[], findings: Findings) {
    this.#transaction = transaction;
    this.#all = all;
    this.#findings = findings;
    for (const one of all) {
      one.table.mirror = one.writerState === "writes" ? this.#mirrorOf(one) : undefined;
      one.table.lateWrites.length = 0;
    }
  }

  /**
   * Synchronizes each typed table that is due, once its projection has caught up. Until then,
   * readers see the old contents. With `inspects`, it also looks at the tables that this version
   * already writes, since a migration may have replaced them. Returns as `synchronize` does.
   */
  async keepUp(connection: Connection, inspects: boolean): Promise<Map<Target, FoldworkError>> {
    const chosen = await this.#choose(inspects);
    this.#chosen = chosen;
    if (chosen.length === 0) return new Map();
    for (const { table } of chosen) await table.flush();
    const leftShort = await synchronize(
      connection,
      this.#transaction,
      chosen,
      await this.#relatives(),
      "keep",
    );
    for (const one of chosen) {
      for (const rival of this.#all.filter(({ target }) => target.name === one.target.name)) {
        rival.table.mirror = rival === one ? this.#mirrorOf(one) : undefined;
        this.#outOfStep.delete(rival);
      }
      this.#passed.push(one.target);
    }
    return leftShort;
  }

  /** Returns the projection's table that an error from `keepUp` is about, if there is one. */
  tableThatFailed(error: unknown): Table | undefined {
    const name = hasCode(error, "projection_failed") && error.details.table;
    return this.#chosen.find(({ target }) => target.name === name)?.table;
  }

  /** Records which tables are out of step. Call this last, since a command's savepoint could undo it. */
  async save(): Promise<void> {
    for (const { target, entry } of this.#outOfStep)
      await recordWriter(this.#transaction, target, entry, { isOutOfStep: true });
  }

  /** Call this once the transaction has committed. */
  committed(): void {
    for (const target of this.#passed) this.#findings.inspected.add(target);
  }

  async #choose(inspects: boolean): Promise<Mirrored[]> {
    const { head } = this.#transaction.state;
    const ready = this.#all
      .filter((one) => isOurs(one) && one.table.checkpoint === head && !one.isHalted())
      .filter(({ target }, place, all) => all[place - 1]?.target.name !== target.name);
    const chosen = new Set<Mirrored>();
    for (const one of ready) {
      const isDue = one.writerState === "due" || this.#outOfStep.has(one);
      const isUnseen = inspects && !this.#findings.inspected.has(one.target);
      if (chosen.has(one) || !(isDue || isUnseen) || !(await this.#isUsable(one))) continue;
      if (!isDue && !(await this.#inspect(one))) continue;
      const relatives = (await this.#relatives()).of(one.target, this.#all);
      if (relatives.some((other) => this.#holdsBack(other, one))) continue;
      chosen.add(one);
      for (const other of relatives)
        if (ready.includes(other) && (await this.#isUsable(other))) chosen.add(other);
    }
    return ready.filter((one) => chosen.has(one));
  }

  /** The application's migration may not have run yet, so a table that is refused is checked again at every write. */
  async #isUsable({ target, table }: Mirrored): Promise<boolean> {
    const refusal = await target.refusal(this.#transaction);
    if (refusal) table.mirror = () => Promise.reject(refusal);
    return !refusal;
  }

  /** Returns true, and marks the table as out of step, if it has lost rows. */
  async #inspect(one: Mirrored): Promise<boolean> {
    await one.table.flush();
    const rows = this.#transaction.table(one.entry);
    // A `row` that throws is for `synchronize` to report.
    const isShort = await hasLostRows(this.#transaction, one.target, rows).catch(() => true);
    if (isShort) this.#outOfStep.add(one);
    else this.#passed.push(one.target);
    return isShort;
  }

  /**
   * Whether a relative has yet to catch up. A promotion does not wait for a relative that an older
   * version still writes, since that one's process may be gone.
   */
  #holdsBack(relative: Mirrored, one: Mirrored): boolean {
    const { state } = this.#transaction;
    if (relative.isHalted()) return false;
    if (isOurs(relative)) return relative.table.checkpoint < state.head;
    const { name } = relative.target;
    if (this.#all.some((other) => other.target.name === name && isOurs(other))) return false;
    if (isCurrent(name, state) || writerOf(name, state)?.fault) return false;
    return (
      relative.writerState === "gave way" ||
      this.#outOfStep.has(one) ||
      isOutOfStep(one.target.name, state)
    );
  }

  /** Returns a callback that writes each change as it is folded, so that constraints see the changes in log order. */
  #mirrorOf(one: Mirrored, isLate = false): Mirror {
    const { target, table } = one;
    return async (step, before, after, journal) => {
      const { event, key } = step;
      let isDeletion = false;
      try {
        const [old, next] = [before, after].map((row) =>
          row === undefined ? row : target.valuesOf(row, key, event),
        );
        isDeletion = !next;
        if (await this.#write(one, old, next, journal)) return requireRunning(journal);
      } catch (cause) {
        const mayWait = isDeletion && !isLate && (await this.#mayBeFreed(one, cause));
        requireRunning(journal);
        if (mayWait) {
          table.lateWrites.push(() => this.#mirrorOf(one, true)(step, before, after, journal));
          return;
        }
        const where = ` on event ${event.seq} (${event.type}) at key ${quote(key)}`;
        if (!(await this.#isExcused(one, cause)))
          throw target.failure(cause, where, { seq: event.seq, key });
      }
      requireRunning(journal);
      this.#outOfStep.add(one);
      table.mirror = undefined;
    };
  }

  /** Whether a deletion was refused by rows that a relative may yet delete or move for the same event. */
  async #mayBeFreed({ target, table }: Mirrored, cause: unknown): Promise<boolean> {
    if (!target.violatesForeignKey(cause) || !this.inStep.includes(table)) return false;
    const relatives = (await this.#relatives()).of(target, this.#all);
    return relatives.some((other) => other.table.mirror && this.inStep.includes(other.table));
  }

  /** Returns false if the change is skipped. */
  async #write(one: Mirrored, old?: Values, next?: Values, journal?: UndoLog): Promise<boolean> {
    const { target } = one;
    if (old && next && (await target.update(this.#transaction, old, next))) return true;
    if (old && !next && (await this.#mayCascadeWrongly(one))) return false;
    requireRunning(journal);
    if (next) await target.insert(this.#transaction, [next]);
    else if (old) await target.delete(this.#transaction, old);
    // The update found no row, so others may be missing too.
    if (old && next) this.#outOfStep.add(one);
    return true;
  }

  /** Whether a deletion could reach rows of a table that is at another point of the log. */
  async #mayCascadeWrongly(one: Mirrored): Promise<boolean> {
    if (this.#areInStep(this.#all)) return false;
    const relatives = this.#findings.relatives ?? (await this.#relatives());
    return (
      relatives.isReferenced(one.target) &&
      !this.#areInStep([one, ...relatives.of(one.target, this.#all)])
    );
  }

  /**
   * Whether a write was refused by a foreign key while a relative is not in step. If a table may have
   * been dropped or emptied instead, the next write inspects it.
   */
  async #isExcused(one: Mirrored, cause: unknown): Promise<boolean> {
    const { target } = one;
    const { inspected } = this.#findings;
    if (!target.violatesForeignKey(cause)) {
      await target.page(this.#transaction, undefined, 0).catch(() => inspected.delete(target));
      return false;
    }
    const relatives = (await this.#relatives()).of(target, this.#all);
    for (const other of relatives) inspected.delete(other.target);
    return relatives.length > 0 && !this.#areInStep([one, ...relatives]);
  }

  /** Whether these typed tables are written together. A halted one counts, since nothing is gained by waiting for it. */
  #areInStep(group: readonly Mirrored[]): boolean {
    const inStep = this.#all
      .filter(({ table, isHalted }) => isHalted() || (table.mirror && this.inStep.includes(table)))
      .map(({ target }) => target.name);
    return group.every(({ target }) => inStep.includes(target.name));
  }

  /** Reads the foreign keys, once in a transaction. */
  async #relatives(): Promise<Relatives> {
    const known = this.#hasReadRelatives ? this.#findings.relatives : undefined;
    const relatives =
      known ??
      (await Relatives.read(
        this.#transaction,
        this.#all.map(({ target }) => target),
      ));
    this.#findings.relatives = relatives;
    this.#hasReadRelatives = true;
    return relatives;
  }
}
