// A batch holds the changes of the commands that share one store commit. It numbers each emitted
// event and folds it into the cached rows at once, so later commands see earlier commands' writes.
// Events stay in memory until `end` appends them together. Every change is recorded in an undo log
// before it is made, so a failed command, or a failed attempt nested in one, is rolled back without
// affecting the others. Each command's events form one transaction in the log, and `seal` hashes
// them and makes them final within the batch. Bulk work is the exception: it keeps no undo log for
// the command as a whole, so its failure must roll back the store's transaction.

import {
  type Awaitable,
  FoldworkError,
  ItemReopened,
  limits,
  OutboxRequeued,
  quote,
  type Scope,
} from "@foldwork/events";
import { type Definition, type Mutable, type RowStep, stepsOf } from "@foldwork/projections";
import { hashOf } from "../log/chain.ts";
import { eventOf, type Prepared, tooManyEvents } from "../log/codec.ts";
import { matcher } from "../log/filter.ts";
import type { Forgotten } from "../log/forgotten.ts";
import { awaitsRedaction, forgottenIn } from "../log/forgotten.ts";
import type { RedactableLog } from "../log/misfit.ts";
import { only } from "../log/read.ts";
import { Halt, replay } from "../projections/replay.ts";
import type { Table, UndoLog } from "../projections/table.ts";
import type { TableSet } from "../projections/table-set.ts";
import type { EventQuery, StoredEvent, Stub, Transaction } from "../store/port.ts";
import type { Footprint } from "./footprint.ts";
import type { Stamp } from "./options.ts";
import { Savepoints } from "./savepoints.ts";

/**
 * Thrown to stop a command that has changed more rows than fit in memory. The writer rolls the
 * command back and runs it again as bulk work.
 */
export class RetryAsBulk extends Error {}

/**
 * The commands that share one store commit. Their events stay in memory until `end`, because the
 * append-only log could not take back the events of a command that fails.
 */
export class Batch implements RedactableLog {
  readonly transaction: Transaction;
  readonly now: string;
  /**
   * True once this batch has lowered the maintenance fence that `transaction.state` still shows.
   */
  fenceLowered = false;
  /** Set if the batch began from a wrong assumption. It has certainly not committed, and its work runs again. */
  isDiscarded = false;
  /**
   * True while only built-in code has run in this command. Such a command can be rolled back and
   * run again.
   */
  restartable = false;
  /** The footprint of each running command that has a `requestId`, outermost first. */
  readonly footprints: Footprint[] = [];
  readonly #tables: TableSet;
  readonly #pending: Mutable<StoredEvent>[] = [];
  /** The number of pending events that belong to sealed transactions. */
  #sealed = 0;
  readonly #undo: (() => void)[] = [];
  readonly #savepoints: Savepoints;
  #bulk = false;
  /** The number of open, nested attempts. The outermost attempt is the command itself. */
  #depth = 0;

  readonly #forgotten: Forgotten;
  /** The inline tables, and any background one that the current transaction has read. */
  readonly #folding: Table[];
  readonly #inlineCount: number;
  readonly #inlineByType = new Map<string, Table[]>();

  constructor(transaction: Transaction, tables: TableSet, now: string) {
    this.transaction = transaction;
    this.now = now;

    this.#forgotten = forgottenIn(transaction.state);
    this.#tables = tables;
    this.#savepoints = new Savepoints(transaction, tables);
    this.#folding = tables.running().filter((table) => !table.definition.background);
    this.#inlineCount = this.#folding.length;
  }

  get head(): number {
    return this.transaction.state.head + this.#pending.length;
  }

  /** The newest event of this batch. Its hash is empty until its transaction is sealed. */
  get lastEvent(): StoredEvent | undefined {
    return this.#pending.at(-1);
  }

  /** Whether an event of an earlier batch is in the log. */
  async isCommitted({ seq, hash }: StoredEvent): Promise<boolean> {
    const query = { ...only(seq), hashes: true };
    return (await this.transaction.events(query))[0]?.hash === hash;
  }

  /**
   * Whether changes are recorded for undo. Bulk work can undo a nested attempt, but not the whole
   * command.
   */
  get #undoable(): boolean {
    return !this.#bulk || this.#depth > 1;
  }

  /** Opens an attempt, and returns the mark to pass to `rollBackTo`. */
  begin(): Awaitable<number> {
    const mark = (): number => {
      this.#depth++;
      return this.#undo.length;
    };
    return this.#undoable ? mark() : this.#trim().then(mark);
  }

  get depth(): number {
    return this.#depth;
  }

  /** Ends the attempt at this depth, and any abandoned attempts nested in it. */
  leave(depth: number): void {
    this.#depth = depth - 1;
    this.#savepoints.leave(depth, this.#undoable);
    if (!this.#undoable) this.#undo.length = 0;
  }

  /**
   * Makes sure that the current attempt has a savepoint, if it can be undone. Call this before each
   * SQL statement on the application's tables.
   */
  ensureSavepoint(journal: UndoLog): void {
    if (this.#undoable) this.#savepoints.ensureSavepoint(this.#depth, journal);
  }

  /** Writes the cached rows, so that SQL sees them. */
  async flush(): Promise<void> {
    for (const table of this.#folding) await table.flush();
  }

  /** Adds an entry to the undo log, unless the current attempt cannot be undone. */
  note(undo: () => void): void {
    if (this.#undoable) this.#undo.push(undo);
  }

  /**
   * Switches to bulk mode, which keeps the tables' caches bounded. From then on, a command that
   * fails aborts the whole batch.
   */
  enterBulkMode(): void {
    this.#bulk = true;
  }

  rollBackTo(mark: number): void {
    while (this.#undo.length > mark) this.#undo.pop()?.();
  }

  /** Adds one event and folds it into the tables. If this throws, the caller must roll back. */
  async emit(scope: Scope, stamp: Stamp, prepared: Prepared, journal: UndoLog): Promise<void> {
    if (this.#pending.length - this.#sealed >= limits.transactionEvents) throw tooManyEvents();
    const { type, version, stream } = prepared;
    if (this.#forgotten.erasing.includes(scope.realm)) throw beingErased(scope);
    if (restartEventTypes.has(type) && awaitsRedaction(this.#forgotten, scope, stream))
      throw beingRedacted(stream);
    const stored = {
      seq: this.head + 1,
      at: this.now,
      realm: scope.realm,
      namespace: scope.namespace,
      stream,
      type,
      version,
      data: prepared.text,
      actor: stamp.actor,
      meta: stamp.meta?.text ?? null,
      occurredAt: stamp.occurredAt ?? null,
      cause: stamp.cause ?? null,
      transactionEnd: 0,
      hash: "",
    };
    const event = eventOf(stored, prepared.data, stamp.meta?.value);
    const work: [Table, RowStep[]][] = [];
    for (const table of this.#tablesReducing(type)) {
      const steps = stepsOf(table.definition, event);
      table.sawEvents = true;
      if (!this.#undoable) await table.trim();
      else if (table.cache.overfull && this.restartable && !this.#bulk) throw new RetryAsBulk();
      for (const { id, reducer } of steps) if (reducer["~new"]) table.unused(id);
      const loading = table.load(steps);
      if (loading) await loading;
      work.push([table, steps]);
    }
    journal(this.#dropLast);
    this.#pending.push(stored);
    for (const [table, steps] of work) {
      if (table.lateWrites.length > 0) table.lateWrites.length = 0;
      for (const step of steps) {
        if (table.mirror) this.ensureSavepoint(journal);
        const applying = table.apply(step, journal, this.#mayTrim);
        if (applying) await applying;
      }
      if (this.#bulk && steps.length > 0) table.cache.grow(prepared.text.length);
    }
    if (work.some(([table]) => table.lateWrites.length > 0))
      for (const [table] of work.reverse()) await table.writeLate();
  }

  /** Returns the projection's table if each event is folded into it as the event is emitted. */
  following(definition: Definition): Table | undefined {
    const table = this.#tables.table(definition);
    return !definition.background || this.#folding.includes(table) ? table : undefined;
  }

  /**
   * Catches a background table up, and folds each new event into it for the rest of this
   * transaction.
   */
  async join(definition: Definition, journal: UndoLog): Promise<Table> {
    const table = this.#tables.table(definition);
    if (table.mirror) this.ensureSavepoint(journal);
    await replay(this, [table], this.head, { journal }).catch((error: unknown) => {
      throw error instanceof Halt ? error.error : error;
    });
    journal(() => this.#folding.pop());
    this.#folding.push(table);
    return table;
  }

  /**
   * Ends the current transaction and hashes its events. Each hash covers the transaction's last
   * `seq`, so it cannot be computed earlier.
   */
  seal(): void {
    const { head } = this;
    let hash = this.#pending[this.#sealed - 1]?.hash ?? this.transaction.state.hash;
    for (const event of this.#pending.slice(this.#sealed)) {
      event.transactionEnd = head;
      hash = hashOf(hash, event);
      event.hash = hash;
    }
    for (const table of this.#folding) table.checkpoint = head;
    this.#folding.length = this.#inlineCount;
    this.#sealed = this.#pending.length;
    this.#undo.length = 0;
  }

  /** Appends the pending events to the store, and returns them. */
  async end(): Promise<readonly StoredEvent[]> {
    if (this.#pending.length > 0) await this.transaction.append(this.#pending);

    return this.#pending;
  }

  async events(query: EventQuery): Promise<StoredEvent[]> {
    const { head } = this.transaction.state;
    const { after, through, limit, descending } = query;
    const matches = matcher(query);
    const own = this.#pending
      .slice(Math.max(0, after - head), Math.max(0, through - head))
      .filter(matches);
    const enough = after >= head || (descending && own.length >= limit);
    const stored = enough ? [] : await this.transaction.events(query);
    const all = descending ? own.reverse().concat(stored) : stored.concat(own);
    return all
      .slice(0, limit)
      .map((event) => (event.transactionEnd ? event : { ...event, transactionEnd: this.head }));
  }

  stubs(query: Parameters<RedactableLog["stubs"]>[0]): Promise<Stub[]> {
    return this.transaction.stubs(query);
  }

  async #trim(): Promise<void> {
    for (const table of this.#folding) await table.trim();
  }

  #tablesReducing(type: string): readonly Table[] {
    const inline = this.#folding.length === this.#inlineCount;
    const known = inline ? this.#inlineByType.get(type) : undefined;
    if (known) return known;
    const tables = this.#folding.filter((table) => table.definition.layout.events.has(type));
    if (inline) this.#inlineByType.set(type, tables);
    return tables;
  }

  /** A command that can run again does so as bulk work, which keeps no undo log. */
  readonly #mayTrim = (): boolean => {
    if (this.restartable && !this.#bulk) throw new RetryAsBulk();
    return !this.#undoable;
  };

  readonly #dropLast = (): void => {
    this.#pending.pop();
  };
}

/** The event types that restart finished work. */
const restartEventTypes = new Set<string>([ItemReopened.type, OutboxRequeued.type]);

function beingRedacted(stream: string): FoldworkError {
  return new FoldworkError(
    "illegal_transition",
    `${quote(stream)} was cancelled to be redacted, so it cannot run again`,
    { stream },
  );
}

function beingErased({ realm }: Scope): FoldworkError {
  return new FoldworkError(
    "conflict",
    `realm ${quote(realm)} is being erased; if that was cut short, run eraseRealm again`,
    { erasing: realm },
  );
}
