// A projection's table, as writes and replay see it. Events are folded into cached rows, and the
// changes reach the store only on `flush`: when a range must be read from the store, when the cache
// is trimmed, or when the transaction ends. Rows are best loaded together, before `apply` folds into them.
// Undoing a change is just another change to the cache, so a refused command needs no savepoint in
// the store to restore these rows. The cache must not be trimmed while an undo log still refers to
// its rows.

import { type Awaitable, andThen, type Json, limits, messageOf } from "@foldwork/events";
import {
  builtInProjections,
  corruptRow,
  type Definition,
  fold,
  IndexChanges,
  isCopy,
  type Listed,
  placementIn,
  type RangePage,
  type RowStep,
  type RowValue,
  storedPage,
  type TableRanges,
  type TableSource,
  unreadable,
} from "@foldwork/projections";
import type { Scratch, StoredRow, TableWriter } from "../store/port.ts";
import type { Order } from "./index-range-cache.ts";
import { applyJoined } from "./joins.ts";
import type { RecentReads } from "./prefetch.ts";
import { type Edit, RowCache, type Slot } from "./row-cache.ts";

/** Registers a callback that undoes a change. */
export type UndoLog = (undo: () => void) => void;

/**
 * Writes one row's change to a typed table: the application's own Drizzle table. `journal` is that
 * of the command that made the change, if any.
 */
export type Mirror = (
  step: RowStep,
  before: Json | undefined,
  after: Json | undefined,
  journal: UndoLog | undefined,
) => Promise<void>;

type Needed = Pick<RowStep, "id">;

/** A projection's stored table, behind a write-back cache. */
export class Table implements TableSource {
  readonly definition: Definition;
  /** The `seq` up to which every event has been folded into the table. */
  checkpoint: number;
  /**
   * Opens the stored table in the current transaction. It is lazy because most transactions touch
   * few tables.
   */
  openStore: () => TableWriter;
  /** Set in each transaction in which this version of the projection writes its typed table. */
  mirror: Mirror | undefined;
  /** Deletions from the typed table that must wait until the other tables have folded the current event. */
  readonly lateWrites: (() => Promise<void>)[] = [];
  /** Receives the callbacks that undo a flush, for when a savepoint rolls it back in the store. */
  onFlush: UndoLog | undefined;
  /** Called with each row that a reducer has run on, whether or not it changed. */
  onFold: ((step: RowStep, row: Json | undefined) => void) | undefined;
  /** Whether an event of a type that the projection folds has passed in this transaction. */
  sawEvents = false;
  /** Set only for a remote store, where reads are prefetched. */
  recentReads: RecentReads | undefined;
  readonly cache: RowCache;
  readonly #dirty = new Map<Edit, Slot>();
  readonly #isBuiltIn: boolean;

  constructor(definition: Definition, checkpoint: number, store: () => TableWriter) {
    this.definition = definition;
    this.checkpoint = checkpoint;
    this.openStore = store;
    this.#isBuiltIn = builtInProjections.includes(definition);
    this.cache = new RowCache(definition.layout.indexes, this);
  }

  get(id: string): Awaitable<RowValue> {
    this.recentReads?.note(id);
    const slot = this.cache.slot(id);
    return slot ? slot.row : this.cache.fetch([id]).then(() => this.get(id));
  }

  /** Runs the schema check, unless this value of the row is already known to be valid. */
  checkOnce(id: string, row: Json, check: () => void): void {
    const slot = this.cache.find(id);
    if (slot?.validated === row) return;
    check();
    if (slot?.row === row) slot.validated = row;
  }

  async preload(ids: readonly string[]): Promise<void> {
    const missing = [...new Set(ids)].filter((id) => !this.has(id));
    if (missing.length > 0 && !this.cache.full) await this.cache.fetch(missing);
  }

  /** Records that a new id has no row, which saves a read of the store. */
  unused(id: string): void {
    this.cache.offer(id, undefined);
  }

  /** Loads the steps' rows into the cache. */
  load(steps: readonly Needed[]): Awaitable<void> {
    const loading = this.loadSome(steps);
    return loading && andThen(loading, () => this.load(steps));
  }

  /**
   * Loads the first uncached row of the steps, and as many more as one read of the store returns.
   */
  loadSome(steps: readonly Needed[]): Awaitable<void> {
    let missing: Set<string> | undefined;
    for (const { id } of steps) {
      if (id === "") continue;
      this.recentReads?.note(id);
      if (this.has(id)) continue;
      missing ??= new Set();
      missing.add(id);
    }
    return missing && this.cache.fetch([...missing]);
  }

  has(id: string): boolean {
    return this.cache.slot(id) !== undefined;
  }

  /**
   * Folds one step. `mayTrim` is asked when the step turns out to reach many rows, and says whether
   * the cache may be trimmed meanwhile.
   */
  apply(step: RowStep, journal?: UndoLog, mayTrim = () => false): Awaitable<void> {
    return step.lookups || step.selection
      ? applyJoined(this, step, journal, mayTrim)
      : this.applyToRow(step, journal);
  }

  /** Folds a step of one row. `found` has the rows that it looks up. */
  applyToRow(
    step: RowStep,
    journal?: UndoLog,
    found?: Readonly<Record<string, Json | undefined>>,
  ): Awaitable<void> {
    const slot = this.cache.slot(step.id);
    if (!slot) return andThen(this.load([step]), () => this.applyToRow(step, journal, found));
    slot.edit ??= this.#beginEdit(step, slot.row);
    const { edit } = slot;
    const { row, placement } = edit;
    const next = fold(this.definition, step, row, found);
    journal?.(() => this.#set(slot, edit, { row, placement }));
    if (this.#isBuiltIn && (row === undefined || row === slot.validated)) slot.validated = next.row;
    this.#set(slot, edit, next);
    this.onFold?.(step, next.row);
    if (next.row === row || step.part.prefix) return;
    return this.mirror?.(step, row, next.row, journal);
  }

  /** Call this after each event, on a table that references this one first. */
  async writeLate(): Promise<void> {
    for (const write of this.lateWrites.splice(0)) await write();
  }

  page(order: Order, page: RangePage): Awaitable<readonly Listed[]> {
    if (page.descending || page.limit > limits.page)
      return this.ranges().then((store) => storedPage(store, order, page));
    this.recentReads?.note({ order, page });
    return this.cache.page(order, page);
  }

  async ranges(): Promise<TableRanges> {
    await this.flush();
    return this.openStore();
  }

  flush(): Awaitable<void> {
    if (this.#dirty.size === 0) return;
    const putRows: StoredRow[] = [];
    const deleteRows: string[] = [];
    const index = new IndexChanges();
    for (const [edit, slot] of this.#dirty) {
      const { id, key, scope, row } = edit;
      if (row === edit.storedRow) continue;
      if (row === undefined) deleteRows.push(id);
      else {
        const { realm, namespace } = scope;
        const text = JSON.stringify(row);
        this.cache.grow(text.length - slot.bytes);
        slot.bytes = text.length;
        putRows.push({
          id,
          realm,
          namespace,
          key: isCopy(id) ? "" : JSON.stringify(key),
          row: text,
        });
      }
      index.move(this.definition.layout.indexes, edit, edit.storedPlacement, edit.placement);
      this.onFlush?.(this.#unflush(edit, slot));
      edit.storedRow = row;
      edit.storedPlacement = edit.placement;
    }
    this.#dirty.clear();
    const { added: putEntries, removed: deleteEntries, counts } = index;
    return this.openStore().apply({ putRows, deleteRows, putEntries, deleteEntries, counts });
  }

  /**
   * If the cache is full, flushes it and evicts the older generation. Must not be called while an
   * undo log may still refer to cached rows.
   */
  trim(): Awaitable<void> {
    if (!this.cache.full) return;
    const flushed = this.flush();
    this.cache.age();
    return flushed;
  }

  #unflush(edit: Edit, slot: Slot): () => void {
    const { storedRow, storedPlacement } = edit;
    return () => this.#dirty.set(Object.assign(edit, { storedRow, storedPlacement }), slot);
  }

  #beginEdit({ id, key, event, part }: RowStep, row: RowValue): Edit {
    if (row === unreadable) throw corruptRow(this.definition, key, "it is not JSON");
    try {
      const placement = placementIn(part, row);
      const scope = { realm: event.realm, namespace: event.namespace };
      return { id, key, scope, row, placement, storedRow: row, storedPlacement: placement };
    } catch (error) {
      throw corruptRow(this.definition, key, messageOf(error));
    }
  }

  #set(slot: Slot, edit: Edit, { row, placement }: Pick<Edit, "row" | "placement">): void {
    this.cache.changing(edit);
    slot.row = row;
    edit.row = row;
    edit.placement = placement;
    this.#dirty.set(edit, slot);
  }
}

export async function scratchTable(scratch: Scratch, definition: Definition): Promise<Table> {
  const store = await scratch.createTable();
  return new Table(definition, 0, () => store);
}
