// On a store that is a round trip away, a transaction asks for what it will read as it begins:
// the rows that its commands name and, in case another process has written, what was read lately.

import type { Scope } from "@foldwork/events";
import {
  afterParts,
  type Definition,
  definitionOf,
  type RangePage,
  type RowName,
  rowId,
} from "@foldwork/projections";
import type { Probe } from "../store/port.ts";
import type { Order } from "./index-range-cache.ts";

/** One row by its id, or a page of an order. */
export type ReadRequest = string | { readonly order: Order; readonly page: RangePage };

export interface Wanted {
  readonly definition: Definition;
  readonly look: ReadRequest;
}

export function wantedIn(scope: Scope, names: readonly RowName[]): Wanted[] {
  return names.map(([projection, key]) => ({
    definition: definitionOf(projection),
    look: rowId(scope, key),
  }));
}

/** A row is looked for as the first from its id on. If it is another, there is none in between. */
export function pageFrom(id: string): RangePage {
  return { from: id, to: afterParts, descending: false, limit: 1 };
}

/** The first entry after a page's range, which tells how far beyond that range there is nothing. */
export function pageAfter(order: Order, { from, to }: RangePage): RangePage {
  const orderStart = order === undefined ? "" : from.slice(0, order.length + 1);
  return { from: to, to: orderStart + afterParts, descending: false, limit: 1 };
}

export function probeOf({ definition: { name, version }, look }: Wanted, ifMoved: boolean): Probe {
  const { order, page } = typeof look === "string" ? { page: pageFrom(look) } : look;
  const { from, to, limit } = page;
  return { name, version, of: order === undefined ? "rows" : "entries", from, to, limit, ifMoved };
}

/** So many rows and pages of each table are remembered, for so many transactions. */
const remembered = { rows: 2, pages: 4, transactions: 16, pageSize: 128 };

interface Habit {
  readonly key: string;
  readonly look: ReadRequest;
  readonly turn: number;
}

/** What was read of one table lately. */
export class RecentReads {
  /** The latest is the last. */
  readonly #rows: Habit[] = [];
  readonly #pages: Habit[] = [];
  #turn = 0;

  note(look: ReadRequest): void {
    const isRow = typeof look === "string";
    const known = isRow ? this.#rows : this.#pages;
    const key = isRow ? look : look.page.from;
    const place = known.findIndex((habit) => habit.key === key);
    if (place >= 0) known.splice(place, 1);
    if (known.push({ key, look, turn: this.#turn }) > remembered[isRow ? "rows" : "pages"])
      known.shift();
  }

  /** Begins a transaction, and gives what it is likely to read. */
  nextTurn(): ReadRequest[] {
    const since = ++this.#turn - remembered.transactions;
    return this.#rows.concat(this.#pages).flatMap(({ look, turn }): ReadRequest[] => {
      if (turn < since) return [];
      if (typeof look === "string") return [look];
      const { order, page } = look;
      const limit = Math.min(page.limit, remembered.pageSize);
      return [
        { order, page: { ...page, limit } },
        { order, page: pageAfter(order, page) },
      ];
    });
  }
}
