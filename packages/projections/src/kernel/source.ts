// What reading rows needs from the engine.
import type { Awaitable, Json, LoggedEvent, Scope } from "@foldwork/events";
import type { Definition } from "./define.ts";
import type { RowValue } from "./fold.ts";
import type { Key, Reach } from "./keys.ts";

/** The positions `from` (inclusive) `to` (exclusive), in the order of their UTF-8 bytes. */
export interface Range {
  readonly from: string;
  readonly to: string;
}

export interface RangePage extends Range {
  readonly descending: boolean;
  readonly limit: number;
}

/** `id` is the encoded scope and key; the other fields are the same facts for people and SQL. */
export interface StoredRow {
  readonly id: string;
  readonly realm: string;
  readonly namespace: string;
  /** JSON. */
  readonly key: string;
  /** JSON. */
  readonly row: string;
}

export interface StoredEntry {
  readonly entry: string;
  readonly id: string;
}

export interface IndexedRow extends StoredEntry {
  /** Absent when the entry points at a row that is gone. */
  readonly found: StoredRow | undefined;
}

export interface StoredCount {
  readonly prefix: string;
  /** The last part of the prefix, as JSON. */
  readonly part: string;
  readonly count: number;
}

/** The ranges of one projection's table. A read of rows may end early, once past `limits.readBytes`. */
export interface TableRanges {
  rows(range: RangePage): Promise<StoredRow[]>;
  indexed(range: RangePage): Promise<IndexedRow[]>;
  counts(range: RangePage): Promise<StoredCount[]>;
  size(of: "rows" | "entries", range: Range): Promise<number>;
}

/** A row as a range gives it. */
export interface Listed {
  /** Its position. In a range of rows by key, that is its id. */
  readonly entry: string;
  readonly id: string;
  /** Absent when the entry points at a row that is gone. */
  readonly scope: Scope | undefined;
  /** Absent when it cannot be read. */
  readonly key: Key | undefined;
  readonly row: RowValue;
  /** About the size of the row's text. */
  readonly bytes: number;
}

export interface TableSource {
  get(id: string): Awaitable<RowValue>;
  /** Told of a key that nothing can have used yet, so that the store need not be asked for it. */
  unused?(id: string): void;
  /** Runs the check of a row that it has just given, unless that is known to pass. */
  checkOnce?(id: string, row: Json, check: () => void): void;
  /** Told of rows that are about to be read, so that the store is asked for them together. */
  preload?(ids: readonly string[]): Awaitable<void>;
  /** A page of an index, or of the rows by key, with every change so far in it. */
  page(index: string | undefined, range: RangePage): Awaitable<readonly Listed[]>;
  /** Its ranges, with every change so far in them. */
  ranges(): Promise<TableRanges>;
}

/** One consistent state of the store: a snapshot, an open transaction, or a moment in the past. */
export interface Source {
  readonly now: string;
  readonly head: number;
  /** The table, caught up with `head`. */
  table(projection: Definition, reach?: Reach): Awaitable<TableSource>;
  /**
   * Without a stream, all of the scope's events. A watch does not wake for those. With `visible`,
   * it leaves out the events that tell of any scope beyond that.
   */
  stream(
    scope: Scope,
    stream: string | undefined,
    after: number,
    visible?: Partial<Scope>,
  ): AsyncIterable<LoggedEvent>;
  /** Notes that the answer being worked out may change at this time without any write. */
  changesAt?(time: string): void;
}
