// Caches the ranges of a table's indexes and keys that have been read, and updates them in memory
// as rows change. Commands can then share one query, and see each other's changes without a flush.

import type { Json } from "@foldwork/events";
import {
  comparePositions,
  countWhile,
  forEachEntryChange,
  type Index,
  type Placed,
  type Placement,
  type Range,
  type RangePage,
} from "@foldwork/projections";
import { IntervalSet } from "./interval-set.ts";

export interface Entry extends Placed {
  readonly entry: string;
}

/** A sort order: an index's name, or `undefined` for key order. */
export type Order = string | undefined;

interface MovedRow extends Placed {
  readonly row: Json | undefined;
  readonly placement: Placement;
}

/**
 * The cached part of one order. `entries` is sorted, and has every entry that lies within `spans`.
 */
interface Window {
  /** The position of the window's index in the table's list of indexes, or -1 for key order. */
  readonly place: number;
  readonly spans: IntervalSet;
  readonly entries: Entry[];
  /** The page size of the last read-ahead for this window. */
  readAhead: number;
}

/**
 * The cache's limits. A window that exceeds them is dropped, and read again on demand. Too many
 * pending moves drop every window.
 */
const max = { entries: 4096, spans: 512, moves: 2048 };
const maxReadAhead = 256;

export class IndexRangeCache {
  readonly #indexes: readonly Index[];
  readonly #windows = new Map<Order, Window>();
  /**
   * The rows changed since the windows were last updated, each with the old placement that the
   * windows still show.
   */
  readonly #moved = new Map<MovedRow, Placement>();

  constructor(indexes: readonly Index[]) {
    this.#indexes = indexes;
  }

  /** Must be called before the row's placement changes. */
  moving(row: MovedRow): void {
    if (this.#windows.size === 0 || this.#moved.has(row)) return;
    this.#moved.set(row, row.placement);
    if (this.#moved.size > max.moves) this.clear();
  }

  /**
   * Returns the cached start of an ascending page, and the query for the rest if any is missing.
   */
  read(order: Order, page: RangePage): { entries: Entry[]; missing?: RangePage } {
    const { from, to, limit } = page;
    this.#applyMoves();
    const window = this.#windows.get(order);
    const span = window?.spans.around(from);
    if (!window || !span) return { entries: [], missing: page };
    const isWithin = comparePositions(to, span.to) <= 0;
    const first = placeOf(window.entries, from);
    const end = Math.min(first + limit, placeOf(window.entries, isWithin ? to : span.to));
    const entries = window.entries.slice(first, end);
    if (isWithin || entries.length === limit) return { entries };
    return { entries, missing: { ...page, from: span.to, limit: limit - entries.length } };
  }

  /**
   * Returns the page to fetch to extend a cached range. The read-ahead grows with each call, so
   * that a long scan needs few reads.
   */
  ahead(order: Order, rest: RangePage): RangePage {
    const window = this.#windows.get(order);
    if (!window) return rest;
    window.readAhead = Math.max(rest.limit, Math.min(window.readAhead * 4, maxReadAhead));
    return { ...rest, limit: window.readAhead };
  }

  /** Caches a range. `entries` must be all of its entries, and reflect every change so far. */
  fill(order: Order, range: Range, entries: readonly Entry[]): void {
    this.#applyMoves();
    const window = this.#windows.get(order) ?? {
      place: this.#indexes.findIndex(({ name }) => name === order),
      spans: new IntervalSet(),
      entries: [],
      readAhead: 1,
    };
    const first = placeOf(window.entries, range.from);
    window.entries.splice(first, placeOf(window.entries, range.to) - first, ...entries);
    window.spans.add(range);
    this.#windows.set(order, window);
    this.#bound(order, window);
  }

  clear(): void {
    this.#windows.clear();
    this.#moved.clear();
  }

  /** Applies the pending row changes to every window. */
  #applyMoves(): void {
    if (this.#moved.size === 0) return;
    for (const [order, window] of this.#windows) {
      const { place } = window;
      const index = this.#indexes[place];
      for (const [row, shown] of this.#moved) {
        if (!index) change(window, row.id, row.row === undefined ? undefined : row);
        else
          forEachEntryChange(index, row, shown[place], row.placement[place], (entry, by) =>
            change(window, entry, by > 0 ? row : undefined),
          );
      }
      this.#bound(order, window);
    }
    this.#moved.clear();
  }

  #bound(order: Order, { entries, spans }: Window): void {
    if (entries.length > max.entries || spans.size > max.spans) this.#windows.delete(order);
  }
}

function change({ spans, entries }: Window, entry: string, row: Placed | undefined): void {
  if (!spans.around(entry)) return;
  const place = placeOf(entries, entry);
  const isThere = entries[place]?.entry === entry;
  if (isThere && !row) entries.splice(place, 1);
  if (row && !isThere)
    entries.splice(place, 0, { entry, id: row.id, key: row.key, scope: row.scope });
}

/** Returns the number of entries before the position. */
function placeOf(entries: readonly Entry[], position: string): number {
  return countWhile(entries, ({ entry }) => comparePositions(entry, position) < 0);
}
