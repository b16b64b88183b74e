// The in-memory cache of one projection table. It holds rows, the id ranges that are known to have
// no other rows, and the index ranges that have been read. Writes change the cached rows before
// they reach the store, so a cached row may be newer than the stored one, and a read from the store
// never replaces it. Rows are evicted only by `age`, which requires that every change has been
// flushed. A read can finish after the table has changed, so its ranges are cached only if no
// change happened while it was in flight.

import { type Awaitable, type Json, limits, type Scope } from "@foldwork/events";
import {
  type Index,
  type Key,
  type Listed,
  listedOf,
  mayBeTruncated,
  type Placement,
  parseRow,
  type RangePage,
  type RowValue,
  storedPage,
  successor,
  type TableRanges,
  unreadable,
} from "@foldwork/projections";
import type { IndexedRow, StoredRow, TableWriter } from "../store/port.ts";
import { type Entry, IndexRangeCache, type Order } from "./index-range-cache.ts";
import { IntervalSet } from "./interval-set.ts";
import { pageAfter, pageFrom, type ReadRequest } from "./prefetch.ts";

/** One cached row. `row` is `undefined` if the row is known not to exist. */
export interface Slot {
  row: RowValue;
  /** The length of the row's JSON when it was last read or written. */
  bytes: number;
  /**
   * The last value of the row that is known to be valid: it passed its schema, or a built-in
   * reducer produced it from a valid or absent row.
   */
  validated: RowValue;
  /** Set when an event is first folded into the row. Until then the row has only been read. */
  edit: Edit | undefined;
}

/** A changed row and its index placement, both as they are in memory and as last stored. */
export interface Edit {
  readonly id: string;
  readonly key: Key;
  readonly scope: Scope;
  row: Json | undefined;
  placement: Placement;
  storedRow: Json | undefined;
  storedPlacement: Placement;
}

/** The size of a generation. The cache holds two, and drops the older when the newer fills. */
const generation = { rows: 10_000, bytes: 6 * 1024 * 1024 };

/**
 * The size at which the cache is `overfull`. A claim's due rows and its page fit well within it.
 */
const maxBytes = 4 * limits.pageBytes;
const maxGaps = 1024;

interface Source {
  openStore(): TableWriter;
  /** Flushes the pending changes, and returns the stored table for range reads. */
  ranges(): Promise<TableRanges>;
}

/** Caches a table's rows, the ids that have no row, and ranges of its indexes. */
export class RowCache {
  readonly #source: Source;
  readonly #rangeCache: IndexRangeCache;
  #recent = new Map<string, Slot>();
  #older = new Map<string, Slot>();
  #bytes = 0;
  /**
   * The id ranges in which every stored row is cached, so that a cache miss means that there is no
   * such row. Most new ids fall in one of them.
   */
  #gaps = new IntervalSet();
  #changes = 0;

  constructor(indexes: readonly Index[], source: Source) {
    this.#source = source;
    this.#rangeCache = new IndexRangeCache(indexes);
  }

  /** Whether the newer generation has filled. */
  get full(): boolean {
    return this.#recent.size >= generation.rows || this.#bytes >= generation.bytes;
  }

  /** Whether the newer generation has grown far past its limit, because it could not be trimmed. */
  get overfull(): boolean {
    return this.#bytes >= maxBytes;
  }

  /** Returns the cached slot for `id`, if any, and promotes it to the newer generation. */
  find(id: string): Slot | undefined {
    const recent = this.#recent.get(id);
    if (recent) return recent;
    const older = this.#older.get(id);
    if (!older) return undefined;
    this.#recent.set(id, older);
    this.#bytes += older.bytes;
    return older;
  }

  /** Returns the cached slot for `id`, or a new empty slot if the row is known not to exist. */
  slot(id: string): Slot | undefined {
    return this.find(id) ?? (this.#gaps.around(id) && this.#keep(id, undefined));
  }

  /** Caches a row, unless the id is already cached: that value may be newer. */
  offer(id: string, row: RowValue, bytes?: number): void {
    if (!this.find(id)) this.#keep(id, row, bytes);
  }

  /** Returns an ascending page, fetching only the part that is not cached. */
  page(order: Order, page: RangePage): Awaitable<readonly Listed[]> {
    const { entries, missing } = this.#rangeCache.read(order, page);
    const known = entries.map(({ entry, id, key, scope }): Listed => {
      const slot = this.find(id);
      return { entry, id, key, scope, row: slot?.row, bytes: slot?.bytes ?? 0 };
    });
    if (!missing) return known;
    const wanted = missing.from === page.from ? page : this.#rangeCache.ahead(order, missing);
    return this.#fetchPage(order, wanted).then((rest) => known.concat(rest).slice(0, page.limit));
  }

  /** Whether this read would miss the cache. */
  lacks(look: ReadRequest): boolean {
    if (typeof look === "string") return !this.slot(look);
    return this.#rangeCache.read(look.order, look.page).missing !== undefined;
  }

  /** Caches the result of a prefetched read. The table must not have changed since the read. */
  learn(look: ReadRequest, found: readonly IndexedRow[]): void {
    if (typeof look === "string") this.#learnRow(look, found[0]?.found);
    else
      this.#learnPage(
        look.order,
        look.page,
        found.map((one) => listedOf(one)),
      );
  }

  /**
   * Adds to the cache's estimated size. A changed row's size is unknown until it is flushed, so
   * callers pass the size of the folded events as an estimate.
   */
  grow(bytes: number): void {
    this.#bytes += bytes;
  }

  /** Must be called before a row changes. */
  changing(edit: Edit): void {
    this.#rangeCache.moving(edit);
    this.#changes++;
  }

  /** Drops the older generation. Every change must have been flushed. */
  age(): void {
    this.#older = this.#recent;
    this.#recent = new Map();
    this.#bytes = 0;
    this.#changes++;
    this.#gaps = new IntervalSet();
    this.#rangeCache.clear();
  }

  // A read by an abandoned callback may finish after other commands have changed the table. So
  // `fetch` and `#fetchPage` cache ranges only if nothing changed during the read.

  async fetch(ids: readonly string[]): Promise<void> {
    const changes = this.#changes;
    const [only] = ids;
    if (only !== undefined && ids.length === 1) {
      const [next] = await this.#source.openStore().rows(pageFrom(only));
      return this.#learnRow(only, next, changes === this.#changes);
    }
    const texts = await this.#source.openStore().get(ids);
    for (const [index, id] of ids.slice(0, texts.length).entries()) {
      this.offer(id, parseRow(texts[index]), texts[index]?.length);
    }
  }

  async #fetchPage(order: Order, page: RangePage): Promise<Listed[]> {
    const changes = this.#changes;
    const store = await this.#source.ranges();
    const after = pageAfter(order, page);
    const cachedRow = (id: string): RowValue => this.find(id)?.row;
    const [listed, next] = await Promise.all([
      storedPage(store, order, page, cachedRow),
      storedPage(store, order, after, cachedRow),
    ]);
    if (changes === this.#changes) {
      this.#learnPage(order, page, listed);
      this.#learnPage(order, after, next);
    }
    return listed;
  }

  /** Caches the result of a row lookup. `next` is the store's first row at or after `id`. */
  #learnRow(id: string, next: StoredRow | undefined, isCurrent = true): void {
    const text = next?.id === id ? next.row : undefined;
    this.offer(id, parseRow(text), text?.length);
    if (this.#gaps.size >= maxGaps) this.#gaps = new IntervalSet();
    if (isCurrent) this.#gaps.add({ from: id, to: next?.id ?? pageFrom(id).to });
  }

  #learnPage(order: Order, { from, to, limit }: RangePage, listed: readonly Listed[]): void {
    if (this.full || !listed.every(isReadable)) return;
    for (const { id, row, bytes } of listed) this.offer(id, row, bytes);
    const isCut = listed.length === limit || mayBeTruncated(listed, ({ bytes }) => bytes);
    const last = isCut ? listed.at(-1) : undefined;
    const range = { from, to: last ? successor(last.entry) : to };
    const entries = listed.map(({ entry, id, key, scope }) => ({ entry, id, key, scope }));
    this.#rangeCache.fill(order, range, entries);
    if (order === undefined) this.#gaps.add(range);
  }

  #keep(id: string, row: RowValue, bytes = 0): Slot {
    const slot: Slot = { row, bytes, validated: undefined, edit: undefined };
    this.#bytes += bytes;
    this.#recent.set(id, slot);
    return slot;
  }
}

function isReadable(listed: Listed): listed is Listed & Entry {
  return listed.scope !== undefined && listed.key !== undefined && listed.row !== unreadable;
}
