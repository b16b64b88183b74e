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
import { only } from "../log/read.ts";
import { Halt, replay } from "../projections/replay.ts";
import type { Table, UndoLog } from "../projections/table.ts";
import type { TableSet } from "../projections/table-set.ts";
import type { EventQuery, Log, StoredEvent, Transaction } from "../store/port.ts";
import type { Footprint } from "./footprint.ts";
import type { Stamp } from "./options.ts";
import { Savepoints } from "./savepoints.ts";

/** Stops a command that has changed more rows than can stay in memory. It is run again as bulk work. */
export class RetryAsBulk extends Error {}

/**
 * The transactions that share one commit. Their events wait in memory until it ends, since the
 * log would not let a refused one be taken out again.
 */
export class Batch implements Log {
  readonly transaction: Transaction;
  readonly now: string;
  /** The fence that `transaction.state` shows is gone. */
  fenceLowered = false;
  /** No code of the user's is running, so what is could be stopped and begun again. */
  restartable = false;
  /** One for each command with a `requestId` that is running, the outermost first. */
  readonly footprints: Footprint[] = [];
  readonly #tables: TableSet;
  readonly #pending: Mutable<StoredEvent>[] = [];
  /** How many of the pending events belong to transactions that have ended. */
  #sealed = 0;
  readonly #undo: (() => void)[] = [];
  readonly #savepoints: Savepoints;
  #bulk = false;
  /** How many attempts are open. The first is the command's own. */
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

  /** The newest event of this batch. It gets its hash when its transaction ends. */
  get lastEvent(): StoredEvent | undefined {
    return this.#pending.at(-1);
  }

  /** Whether an event of an earlier batch is in the log. */
  async isCommitted({ seq, hash }: StoredEvent): Promise<boolean> {
    const query = { ...only(seq), hashes: true };
    return (await this.transaction.events(query))[0]?.hash === hash;
  }

  /** Bulk work can take back one of its parts, but not itself. */
  get #undoable(): boolean {
    return !this.#bulk || this.#depth > 1;
  }

  /** Opens an attempt, and gives the mark to roll back to. */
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

  /** Ends the attempt at this depth, and any within it that were given up on. */
  leave(depth: number): void {
    this.#depth = depth - 1;
    this.#savepoints.leave(depth, this.#undoable);
    if (!this.#undoable) this.#undo.length = 0;
  }

  /** Comes before each statement on the application's tables. */
  cover(journal: UndoLog): void {
    if (this.#undoable) this.#savepoints.cover(this.#depth, journal);
  }

  /** Writes the cached rows, so that SQL sees them. */
  async flush(): Promise<void> {
    for (const table of this.#folding) await table.flush();
  }

  note(undo: () => void): void {
    if (this.#undoable) this.#undo.push(undo);
  }

  /** From here on a command that fails takes the whole batch with it, and the tables' caches stay bounded. */
  forgoUndo(): void {
    this.#bulk = true;
  }

  rollBackTo(mark: number): void {
    while (this.#undo.length > mark) this.#undo.pop()?.();
  }

  /** Adds one event and folds it. After a throw, the caller rolls back. */
  async emit(scope: Scope, stamp: Stamp, prepared: Prepared, journal: UndoLog): Promise<void> {
    if (this.#pending.length - this.#sealed >= limits.transactionEvents) throw tooManyEvents();
    const { type, version, stream } = prepared;
    if (this.#forgotten.erasing.includes(scope.realm)) throw beingErased(scope);
    if (revivals.has(type) && awaitsRedaction(this.#forgotten, scope, stream))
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
      transactionEnd: 0,
      hash: "",
    };
    const event = eventOf(stored, prepared.data, stamp.meta?.value);
    const work: [Table, RowStep[]][] = [];
    for (const table of this.#reachedBy(type)) {
      const steps = stepsOf(table.definition, event);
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
      for (const step of steps) {
        if (table.mirror) this.cover(journal);
        const mirroring = table.apply(step, journal);
        if (mirroring) await mirroring;
      }
      if (this.#bulk && steps.length > 0) table.cache.grow(prepared.text.length);
    }
  }

  /** The table, if it follows every event as it is emitted. */
  following(definition: Definition): Table | undefined {
    const table = this.#tables.table(definition);
    return !definition.background || this.#folding.includes(table) ? table : undefined;
  }

  /** Catches a background table up, and has it follow for the rest of this transaction. */
  async join(definition: Definition, journal: UndoLog): Promise<Table> {
    const table = this.#tables.table(definition);
    if (table.mirror) this.cover(journal);
    await replay(this, [table], this.head, { journal }).catch((error: unknown) => {
      throw error instanceof Halt ? error.error : error;
    });
    journal(() => this.#folding.pop());
    this.#folding.push(table);
    return table;
  }

  /** Ends the current transaction. Only now is it known where it ends, which its hashes cover. */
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

  /** Gives the events that it has appended. */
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

  async #trim(): Promise<void> {
    for (const table of this.#folding) await table.trim();
  }

  #reachedBy(type: string): readonly Table[] {
    const inline = this.#folding.length === this.#inlineCount;
    const known = inline ? this.#inlineByType.get(type) : undefined;
    if (known) return known;
    const tables = this.#folding.filter((table) => table.definition.reducers.has(type));
    if (inline) this.#inlineByType.set(type, tables);
    return tables;
  }

  readonly #dropLast = (): void => {
    this.#pending.pop();
  };
}

/** These start finished work again. */
const revivals = new Set<string>([ItemReopened.type, OutboxRequeued.type]);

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
