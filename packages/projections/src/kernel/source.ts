// The interfaces that the engine implements so that rows can be read.
import type { Awaitable, Json, LoggedEvent, Scope } from "@foldwork/events";
import type { Definition } from "./define.ts";
import type { RowValue } from "./fold.ts";
import type { Key, Reach } from "./keys.ts";
import type { Presence } from "./presence.ts";

/** The positions `from` (inclusive) `to` (exclusive), in the order of their UTF-8 bytes. */
export interface Range {
  readonly from: string;
  readonly to: string;
}

export interface RangePage extends Range {
  readonly descending: boolean;
  readonly limit: number;
}

/**
 * A row as the store holds it. `id` encodes the scope and key; `realm`, `namespace` and `key`
 * repeat them in a form that people and SQL can read.
 */
export interface StoredRow {
  readonly id: string;
  readonly realm: string;
  readonly namespace: string;
  /** The key, as JSON text. */
  readonly key: string;
  /** The row, as JSON text. */
  readonly row: string;
}

export interface StoredEntry {
  readonly entry: string;
  readonly id: string;
}

export interface IndexedRow extends StoredEntry {
  /** Absent when the index entry points at a missing row. */
  readonly found: StoredRow | undefined;
}

export interface StoredCount {
  readonly prefix: string;
  /** The last part of the prefix, as JSON. */
  readonly part: string;
  readonly count: number;
}

/**
 * Range reads on one projection's table. A read of rows may return fewer than `limit` once it
 * exceeds `limits.readBytes`.
 */
export interface TableRanges {
  rows(range: RangePage): Promise<StoredRow[]>;
  indexed(range: RangePage): Promise<IndexedRow[]>;
  counts(range: RangePage): Promise<StoredCount[]>;
  size(of: "rows" | "entries", range: Range): Promise<number>;
}

/** A parsed row from a range read. */
export interface Listed {
  /** The row's position in the range. In a scan by key, this equals `id`. */
  readonly entry: string;
  readonly id: string;
  /** Absent when the index entry points at a missing row. */
  readonly scope: Scope | undefined;
  /** Absent when the stored key cannot be parsed. */
  readonly key: Key | undefined;
  readonly row: RowValue;
  /** The approximate size of the row's JSON text. */
  readonly bytes: number;
}

export interface TableSource {
  get(id: string): Awaitable<RowValue>;
  /** Declares that no row has this id yet, so that the store need not be queried for it. */
  unused?(id: string): void;
  /** Runs `check` on a row that this table just returned, unless the row is known to pass. */
  checkOnce?(id: string, row: Json, check: () => void): void;
  /** Fetches rows that are about to be read, in one request to the store. */
  preload?(ids: readonly string[]): Awaitable<void>;
  /** Returns a page of an index, or of the rows by key, including all changes made so far. */
  page(index: string | undefined, range: RangePage): Awaitable<readonly Listed[]>;
  /** Returns the table's range reads, which include all changes made so far. */
  ranges(): Promise<TableRanges>;
}

/** One consistent state of the store: a snapshot, an open transaction, or a moment in the past. */
export interface Source {
  readonly now: string;
  readonly head: number;
  /** Returns a projection's table, caught up with `head`. `index` is the one that will be read, if any. */
  table(projection: Definition, reach?: Reach, index?: string): Awaitable<TableSource>;
  /**
   * Reads a stream's events after the `seq` `after`. Without a stream, reads all the scope's
   * events, and a watch does not wake for those. With `visible`, omits events that reveal any scope
   * outside it.
   */
  stream(
    scope: Scope,
    stream: string | undefined,
    after: number,
    visible?: Partial<Scope>,
  ): AsyncIterable<LoggedEvent>;
  /**
   * Returns the index of items' words, if there is one, with the ids of the scope's items that have
   * changed since it was folded.
   */
  itemWords?(scope: Scope): Promise<{ source: Source; changed: string[] } | undefined>;
  /** The store's workers. Only a read of the present outside a transaction has them. */
  workers?(): Promise<readonly Presence[]>;
  /** Records that the current query's result may change at `time`, even without a write. */
  changesAt?(time: string): void;
}
