// Folds the steps that read other rows: a `lookup` and a `where`. A `where` lists its rows before it
// changes any, since a reducer may move a row within the index that is being read.

import type { Awaitable, Json } from "@foldwork/events";
import { limits } from "@foldwork/events";
import type { Key, Listed, Range, RangePage, RowStep } from "@foldwork/projections";
import {
  afterParts,
  asCopied,
  corruptRow,
  isCopy,
  pagesOfRange,
  storedPage,
  unreadable,
} from "@foldwork/projections";
import type { TableChanges } from "../store/port.ts";
import type { Table, UndoLog } from "./table.ts";

/** The most ids that a `where` keeps in memory, if the cache may be trimmed. */
const maxListed = 2 * limits.page;

/** The entries with this prefix list the rows of a large `where`. They last only as long as its step. */
const listPrefix = "$where:";

export async function applyJoined(
  table: Table,
  step: RowStep,
  journal: UndoLog | undefined,
  mayTrim: () => boolean,
): Promise<void> {
  const found: Record<string, Json | undefined> = {};
  for (const [name, id] of step.lookups ?? []) {
    const stored = id === undefined ? id : await table.get(id);
    if (stored === unreadable) throw corruptRow(table.definition, id, "it is not JSON");
    found[name] = asCopied(stored)?.row;
  }
  Object.freeze(found);
  if (!step.selection) return table.applyToRow(step, journal, found);

  const applyTo = async (rows: Iterable<readonly [id: string, key: Key]>): Promise<void> => {
    for (const [id, key] of rows) await table.applyToRow({ ...step, id, key }, journal, found);
  };
  const { index, from, to } = step.selection;
  const listed = new Map<string, Key>();
  let isSpilling: boolean | undefined;
  for await (const page of pagesIn({ from, to }, (range) => table.page(index, range))) {
    for (const one of page) listed.set(one.id, keyOf(table, one));
    if (listed.size > maxListed || table.cache.overfull) isSpilling ??= mayTrim();
    if (!isSpilling) continue;
    await change(table, {
      putEntries: [...listed.keys()].map((id) => ({ entry: listPrefix + id, id })),
    });
    listed.clear();
  }
  if (!isSpilling) {
    for (const [id, key] of listed) {
      await applyTo([[id, key]]);
      if (table.cache.overfull && mayTrim()) await table.trim();
    }
    return;
  }
  // A row is listed once, so the store has each row as it is until this loop comes to it.
  await table.flush();
  const list = { from: listPrefix, to: listPrefix + afterParts + afterParts };
  for await (const page of pagesIn(list, (range) => storedPage(table.openStore(), index, range))) {
    await change(table, { deleteEntries: page.map(({ entry }) => entry) });
    await table.trim();
    for (const { id, row, bytes } of page) table.cache.offer(id, row, bytes);
    await applyTo(page.map((one) => [one.id, keyOf(table, one)]));
  }
}

function pagesIn(
  range: Range,
  fetch: (page: RangePage) => Awaitable<readonly Listed[]>,
): AsyncIterable<readonly Listed[]> {
  return pagesOfRange(
    range,
    { expected: 64 },
    async (page) => fetch(page),
    ({ entry }) => entry,
    ({ bytes }) => bytes,
  );
}

function keyOf({ definition }: Table, { id, key, row }: Listed): Key {
  const known = row === unreadable ? undefined : isCopy(id) ? asCopied(row)?.key : key;
  if (known === undefined)
    throw corruptRow(definition, id, "an index lists it, but it is gone or damaged");
  return known;
}

function change(table: Table, changes: Partial<TableChanges>): Promise<void> {
  return table.openStore().apply({
    putRows: [],
    deleteRows: [],
    putEntries: [],
    deleteEntries: [],
    counts: [],
    ...changes,
  });
}
