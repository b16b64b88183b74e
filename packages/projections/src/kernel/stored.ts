// Reads a range of a table one page at a time, and parses the rows that the store returns.

import { limits, nextTurn } from "@foldwork/events";
import type { RowValue } from "./fold.ts";
import { parseRow, unreadable } from "./fold.ts";
import type { Key } from "./keys.ts";
import type { Selection } from "./ranges.ts";
import { rangeOf, rest } from "./ranges.ts";
import type { IndexedRow, Listed, Range, RangePage, TableRanges } from "./source.ts";

/** A selection, with the direction and the starting point in which to read it. */
export interface PagedScan extends Selection {
  readonly descending?: boolean;
  /** The position of the last hit already seen. */
  readonly after?: string;
  /** Include a hit at `after` itself. */
  readonly inclusive?: boolean;
  /** How many hits the caller is likely to consume. More are fetched on demand. */
  readonly expected?: number;
}

/** A scan yields to the event loop between pages of at least this many rows. */
const yieldPageSize = 256;

/** Reads a range with keyset pagination, so that no database cursor stays open between pages. */
export function pages<Stored>(
  base: string,
  scan: PagedScan,
  fetch: (range: RangePage) => Promise<readonly Stored[]>,
  positionOf: (stored: Stored) => string,
  lengthOf?: (stored: Stored) => number,
): AsyncGenerator<readonly Stored[], void> {
  const { descending = false, after, inclusive } = scan;
  const whole = rangeOf(base, scan);
  const range = after === undefined ? whole : rest(whole, base + after, descending, inclusive);
  return pagesOfRange(range, scan, fetch, positionOf, lengthOf);
}

export async function* pagesOfRange<Stored>(
  range: Range,
  { descending = false, expected = limits.defaultPage }: PagedScan,
  fetch: (range: RangePage) => Promise<readonly Stored[]>,
  positionOf: (stored: Stored) => string,
  lengthOf: (stored: Stored) => number = () => 0,
): AsyncGenerator<readonly Stored[], void> {
  for (let limit = expected; ; limit = Math.min(limit * 4, limits.page)) {
    const page = await fetch({ from: range.from, to: range.to, descending, limit });
    yield page;
    const last = page.at(-1);
    const cut = mayBeTruncated(page, lengthOf);
    if (last === undefined || (page.length < limit && !cut)) return;
    range = rest(range, positionOf(last), descending);
    if (cut || limit >= yieldPageSize) await nextTurn();
  }
}

/**
 * Whether the store may have truncated this page at `limits.readBytes`. A UTF-16 code unit takes at
 * most three bytes.
 */
export function mayBeTruncated<Stored>(
  page: readonly Stored[],
  lengthOf: (one: Stored) => number,
): boolean {
  return 3 * page.reduce((sum, one) => sum + lengthOf(one), 0) >= limits.readBytes;
}

/** Reads a page of an index, or of the rows by key, from the store. A row that `cachedRow` has is not parsed again. */
export async function storedPage(
  table: TableRanges,
  index: string | undefined,
  range: RangePage,
  cachedRow?: (id: string) => RowValue,
): Promise<Listed[]> {
  const found =
    index === undefined
      ? (await table.rows(range)).map((row) => ({ entry: row.id, id: row.id, found: row }))
      : await table.indexed(range);
  return found.map((one) => listedOf(one, cachedRow?.(one.id)));
}

export function listedOf({ entry, id, found }: IndexedRow, cached?: RowValue): Listed {
  const label = parseRow(found?.key);
  const key = label === unreadable ? undefined : (label as Key | undefined);
  const scope = found && { realm: found.realm, namespace: found.namespace };
  return {
    entry,
    id,
    scope,
    key,
    row: (found && cached) ?? parseRow(found?.row),
    bytes: found?.row?.length ?? 0,
  };
}
