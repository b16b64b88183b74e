// Compares a typed table with the rows of its projection.

import { type Json, limits, nextTurn, quote, type Scope } from "@foldwork/events";
import { type Key, pages } from "@foldwork/projections";
import type { Connection, StoredRow, StoreSnapshot, TableReader } from "../store/port.ts";
import type { Target, Values } from "./target.ts";

const pageSize = 200;

/** The scope and key of the projection's row from which a typed table's row comes. */
interface Origin extends Scope {
  readonly key: Key;
}

/**
 * A wrong, stray or missing row of a typed table. At least one of `expected` and `actual` is set.
 */
export interface Mismatch {
  readonly expected?: Values;
  readonly actual?: Values;
  readonly origin?: Origin;
}

/**
 * Whether the typed table lacks any of the projection's first rows, as it does once it has been
 * emptied or created again.
 */
export async function hasLostRows(
  snapshot: StoreSnapshot,
  target: Target,
  rows: TableReader,
): Promise<boolean> {
  for await (const page of pagesOf(rows)) {
    const expected: Values[] = [];
    for (const stored of page) {
      const values = mapped(target, stored).expected;
      if (values && expected.push(values) === pageSize) break;
    }
    return (await target.countOf(snapshot, expected)) < expected.length;
  }
  return false;
}

/** Yields the typed table's wrong or stray rows, and then its missing rows. */
export async function* mismatches(
  connection: Connection,
  snapshot: StoreSnapshot,
  target: Target,
  rows: TableReader,
): AsyncGenerator<Mismatch, void> {
  const scratch = await connection.scratch();
  try {
    // Index the projection's rows by their primary keys in the typed table.
    const unseen = await scratch.createTable();
    const change = { putRows: [], deleteRows: [], putEntries: [], deleteEntries: [], counts: [] };
    for await (const page of pagesOf(rows)) {
      const putRows = new Map<string, StoredRow>();
      for (const stored of page) {
        const { expected, origin } = mapped(target, stored);
        if (!expected) continue;
        const id = target.idOf(expected);
        if (putRows.has(id) || (await unseen.get([id]))[0])
          throw new Error(
            `two rows have the primary key ${id}, one of them at key ${quote(origin.key)}`,
          );
        putRows.set(id, { ...stored, id, row: JSON.stringify(stored) });
      }
      await unseen.apply({ ...change, putRows: [...putRows.values()] });
      await nextTurn();
    }

    for (
      let page = await target.page(snapshot, undefined, pageSize);
      page.length > 0;
      page = await target.page(snapshot, page.at(-1), pageSize)
    ) {
      const deleteRows: string[] = [];
      for (const actual of page) {
        const id = target.idOf(actual);
        const [text] = await unseen.get([id]);
        const one: Mismatch = { ...(text && mapped(target, JSON.parse(text))), actual };
        const isRight = one.expected && target.differing(one.expected, actual).length === 0;
        if (!isRight) yield one;
        deleteRows.push(id);
      }
      await unseen.apply({ ...change, deleteRows });
      await nextTurn();
    }

    for await (const page of pagesOf(unseen))
      for (const { row } of page) yield mapped(target, JSON.parse(row));
  } finally {
    await scratch.close();
  }
}

export function pagesOf(table: TableReader): AsyncIterable<readonly StoredRow[]> {
  return pages(
    "",
    { expected: limits.page },
    (range) => table.rows(range),
    ({ id }) => id,
    ({ row }) => row.length,
  );
}

export function mapped(
  target: Target,
  { realm, namespace, ...stored }: StoredRow,
): { expected?: Values; origin: Origin } {
  const [row, key]: [Json, Key] = [JSON.parse(stored.row), JSON.parse(stored.key)];
  return {
    expected: target.valuesOf(row, key, { realm, namespace }),
    origin: { realm, namespace, key },
  };
}
