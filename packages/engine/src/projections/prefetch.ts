// On a remote store, a transaction saves round trips by requesting its likely reads as it begins:
// the rows that its commands name and, in case another process has written, the recently read rows
// and pages.

import type { Scope } from "@foldwork/events";
import {
  afterParts,
  type Definition,
  definitionOf,
  isCopy,
  type RangePage,
  type RowName,
  rowId,
} from "@foldwork/projections";
import type { Probe } from "../store/port.ts";
import type { Order } from "./index-range-cache.ts";

/** A read of one row by its id, or of a page in index or key order. */
export type ReadRequest = string | { readonly order: Order; readonly page: RangePage };

export interface PrefetchRead {
  readonly definition: Definition;
  readonly look: ReadRequest;
}

export function readsIn(scope: Scope, names: readonly RowName[]): PrefetchRead[] {
  return names.map(([projection, key]) => ({
    definition: definitionOf(projection),
    look: rowId(scope, key),
  }));
}

/**
 * Returns the query for the first row at or after `id`. If it finds a different row, the caller
 * also learns that no row lies in between.
 */
export function pageFrom(id: string): RangePage {
  return {
    from: id,
    to: isCopy(id) ? afterParts + afterParts : afterParts,
    descending: false,
    limit: 1,
  };
}

/**
 * Returns the query for the first entry after a page's range, which shows how far the empty space
 * beyond the range extends.
 */
export function pageAfter(order: Order, { from, to }: RangePage): RangePage {
  const orderStart = order === undefined ? "" : from.slice(0, order.length + 1);
  return { from: to, to: orderStart + afterParts, descending: false, limit: 1 };
}

export function probeOf(
  { definition: { name, version }, look }: PrefetchRead,
  ifMoved: boolean,
): Probe {
  const { order, page } = typeof look === "string" ? { page: pageFrom(look) } : look;
  const { from, to, limit } = page;
  return { name, version, of: order === undefined ? "rows" : "entries", from, to, limit, ifMoved };
}

/**
 * How many row reads and page reads are remembered per table, for how many transactions, and the
 * maximum size of a prefetched page.
 */
const maxRecent = { rows: 2, pages: 4, transactions: 16, pageSize: 128 };

interface RecentRead {
  readonly key: string;
  readonly look: ReadRequest;
  readonly turn: number;
}

/** The recent reads of one table, which predict the next transaction's reads. */
export class RecentReads {
  /** The recent row reads, oldest first. */
  readonly #rows: RecentRead[] = [];
  readonly #pages: RecentRead[] = [];
  #turn = 0;

  note(look: ReadRequest): void {
    const isRow = typeof look === "string";
    const known = isRow ? this.#rows : this.#pages;
    const key = isRow ? look : look.page.from;
    const place = known.findIndex((read) => read.key === key);
    if (place >= 0) known.splice(place, 1);
    if (known.push({ key, look, turn: this.#turn }) > maxRecent[isRow ? "rows" : "pages"])
      known.shift();
  }

  /** Call at the start of a transaction. Returns the reads that it is likely to make. */
  nextTurn(): ReadRequest[] {
    const since = ++this.#turn - maxRecent.transactions;
    return this.#rows.concat(this.#pages).flatMap(({ look, turn }): ReadRequest[] => {
      if (turn < since) return [];
      if (typeof look === "string") return [look];
      const { order, page } = look;
      const limit = Math.min(page.limit, maxRecent.pageSize);
      return [
        { order, page: { ...page, limit } },
        { order, page: pageAfter(order, page) },
      ];
    });
  }
}
