import { type Awaitable, type Json, limits, type Scope } from "@foldwork/events";
import {
  type Index,
  type Key,
  type Listed,
  listedOf,
  mayBeCut,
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

export interface Slot {
  row: RowValue;
  /** The size of its text when it was last read or written. */
  bytes: number;
  /** The row as it last passed its schema, or as a built-in reducer made it from such a one. */
  sound: RowValue;
  /** Set by the first fold. Until then the row has only been read. */
  edit: Edit | undefined;
}

export interface Edit {
  readonly id: string;
  readonly key: Key;
  readonly scope: Scope;
  row: Json | undefined;
  placement: Placement;
  storedRow: Json | undefined;
  storedPlacement: Placement;
}

/** The cache holds two generations of at most this size, and drops the older when the newer fills. */
const generation = { rows: 10_000, bytes: 6 * 1024 * 1024 };

/** A claim's due rows and its page fit in this, with room to spare. */
const mostBytes = 4 * limits.pageBytes;
const mostGaps = 1024;

interface Source {
  openStore(): TableWriter;
  /** The store, once it has every change. */
  ranges(): Promise<TableRanges>;
}

/** What is known of a table: rows, the ids that have no row, and stretches of its orders. */
export class RowCache {
  readonly #source: Source;
  readonly #rangeCache: IndexRangeCache;
  #recent = new Map<string, Slot>();
  #older = new Map<string, Slot>();
  #bytes = 0;
  /** The ids between which the store has no row that the cache lacks. New ids mostly fall in one. */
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

  /** Whether it holds far more than two generations should. */
  get overfull(): boolean {
    return this.#bytes >= mostBytes;
  }

  /** A row that is held. */
  find(id: string): Slot | undefined {
    const recent = this.#recent.get(id);
    if (recent) return recent;
    const older = this.#older.get(id);
    if (!older) return undefined;
    this.#recent.set(id, older);
    this.#bytes += older.bytes;
    return older;
  }

  /** The same, or an empty slot if the store is known to have no such row. */
  slot(id: string): Slot | undefined {
    return this.find(id) ?? (this.#gaps.around(id) && this.#keep(id, undefined));
  }

  /** Keeps a row, unless one is held that may be newer. */
  offer(id: string, row: RowValue, bytes?: number): void {
    if (!this.find(id)) this.#keep(id, row, bytes);
  }

  /** An ascending page, of which only what is not held is fetched. */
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

  /** Whether the store would have to be asked, to answer a look now. */
  lacks(look: ReadRequest): boolean {
    if (typeof look === "string") return !this.slot(look);
    return this.#rangeCache.read(look.order, look.page).missing !== undefined;
  }

  /** Keeps what the store found for a look. The table must not have changed since. */
  learn(look: ReadRequest, found: readonly IndexedRow[]): void {
    if (typeof look === "string") this.#learnRow(look, found[0]?.found);
    else this.#learnPage(look.order, look.page, found.map(listedOf));
  }

  /** A row's size is unknown until it is flushed, so the size of the events folded stands in for it. */
  grow(bytes: number): void {
    this.#bytes += bytes;
  }

  /** Call it before a row changes. */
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

  // A callback that was given up on may get its answer after others have changed the table. So the
  // next two keep what lies between rows only if nothing has changed meanwhile.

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
    const [listed, next] = await Promise.all([
      storedPage(store, order, page),
      storedPage(store, order, after),
    ]);
    if (changes === this.#changes) {
      this.#learnPage(order, page, listed);
      this.#learnPage(order, after, next);
    }
    return listed;
  }

  /** `next` is the store's first row from this id on. */
  #learnRow(id: string, next: StoredRow | undefined, isCurrent = true): void {
    const text = next?.id === id ? next.row : undefined;
    this.offer(id, parseRow(text), text?.length);
    if (this.#gaps.size >= mostGaps) this.#gaps = new IntervalSet();
    if (isCurrent) this.#gaps.add({ from: id, to: next?.id ?? pageFrom(id).to });
  }

  #learnPage(order: Order, { from, to, limit }: RangePage, listed: readonly Listed[]): void {
    if (this.full || !listed.every(isSound)) return;
    for (const { id, row, bytes } of listed) this.offer(id, row, bytes);
    const isCut = listed.length === limit || mayBeCut(listed, ({ bytes }) => bytes);
    const last = isCut ? listed.at(-1) : undefined;
    const range = { from, to: last ? successor(last.entry) : to };
    const entries = listed.map(({ entry, id, key, scope }) => ({ entry, id, key, scope }));
    this.#rangeCache.fill(order, range, entries);
    if (order === undefined) this.#gaps.add(range);
  }

  #keep(id: string, row: RowValue, bytes = 0): Slot {
    const slot: Slot = { row, bytes, sound: undefined, edit: undefined };
    this.#bytes += bytes;
    this.#recent.set(id, slot);
    return slot;
  }
}

function isSound(listed: Listed): listed is Listed & Entry {
  return listed.scope !== undefined && listed.key !== undefined && listed.row !== unreadable;
}
