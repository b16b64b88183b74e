// The interface that a store implements. A store knows about events, rows, index entries and
// checkpoints, and nothing about any module.
import { type Awaitable, FoldworkError, hasCode, type Scope } from "@foldwork/events";
import type {
  IndexedRow,
  Range,
  RangePage,
  StoredCount,
  StoredEntry,
  StoredRow,
  TableRanges,
} from "@foldwork/projections";
import type { Application } from "./application.ts";
import type { CatalogEntry } from "./checkpoint-tracker.ts";
import type { StoredConsumer } from "./consumer-row.ts";
import type { Lineage } from "./lineage.ts";

export { Pool } from "../async/pool.ts";
export {
  type Application,
  relationsOf,
  type StatementRunner,
  type TableTrial,
  type Verdict,
} from "./application.ts";
export { type CatalogEntry, type CatalogRow, CheckpointTracker } from "./checkpoint-tracker.ts";
export {
  type ConsumerRow,
  fromConsumerRow,
  type StoredConsumer,
  toConsumerRow,
} from "./consumer-row.ts";
export { type Casing, type DrizzleOptions, drizzleOptions } from "./drizzle-options.ts";
export { requireSupportedDrizzle } from "./drizzle-version.ts";
export { Lineage } from "./lineage.ts";
export type { IndexedRow, Range, RangePage, StoredCount, StoredEntry, StoredRow };

/** The format that this release writes. `admin/migrate.ts` moves an older store to it. */
export const format = 3;

export function requireFormat(stored: number, what = "store"): void {
  if (stored <= format) return;
  throw new FoldworkError(
    "unsupported_version",
    `this ${what} is in format ${stored}, and this release of Foldwork knows only formats up to ${format}; upgrade Foldwork`,
    { format: stored },
  );
}

/**
 * Whether opening a store in an older format migrates it. "if alone" refuses to if another process
 * may be using the store, and "never" always refuses, and creates no store either.
 */
export type MigrationPolicy = "always" | "if alone" | "never";

/** The error for a store in an older format that the `MigrationPolicy` does not allow migrating. */
export function needsMigration(place: string, stored: number, why: string): FoldworkError {
  return new FoldworkError(
    "unsupported_version",
    `${place} is in format ${stored}, and ${why}; stop the processes of older releases, and then run foldwork migrate`,
    { format: stored },
  );
}

/** What the first event's hash is chained to. */
export const firstHash = "0".repeat(64);

/** Where the log is kept: `sqlite(path)` or `postgres(url)`. */
export interface Store {
  /** Opaque. Only the engine uses it. */
  readonly "~open": unknown;
}

/** `views` names the engine's projections, for a store that makes their SQL views on opening. */
export function defineStore(open: OpenStore): Store {
  return {
    "~open": (views: readonly string[] = [], migration: MigrationPolicy = "always") =>
      open(views, migration),
  };
}

type OpenStore = (views: readonly string[], migration: MigrationPolicy) => Promise<Connection>;

export function openStore(store: Store, ...settings: Parameters<OpenStore>): Promise<Connection> {
  return (store["~open"] as OpenStore)(...settings);
}

export interface StoredEvent extends Scope {
  readonly seq: number;
  readonly at: string;
  readonly stream: string;
  readonly type: string;
  readonly version: number;
  /** The event's data, as JSON. */
  readonly data: string;
  readonly actor: string | null;
  /** The event's metadata, as JSON. */
  readonly meta: string | null;
  /** An imported event's own time. Its `at` is when it was appended, which keeps the log in order of time. */
  readonly occurredAt: string | null;
  /** The `seq` of the event that led to this one. */
  readonly cause: number | null;
  readonly transactionEnd: number;
  /** The event's hash in the chain. Empty unless the query set `hashes`. */
  readonly hash: string;
}

export interface EventFilter {
  readonly realm?: string;
  readonly namespace?: string;
  readonly stream?: string;
  /** Patterns of event types, in which `*` matches any run of characters. */
  readonly types?: readonly string[];
  /**
   * Also match the events that record compactions and redactions, although they are in `storeScope`
   * and not in the filter's realm and namespace.
   */
  readonly withForgetting?: boolean;
}

/** Whether the events table's stream index can serve the filter. */
export function isIndexed({ realm, namespace, stream, withForgetting }: EventFilter): boolean {
  return stream !== undefined && realm !== undefined && namespace !== undefined && !withForgetting;
}

export interface EventQuery extends EventFilter {
  readonly after: number;
  readonly through: number;
  readonly limit: number;
  readonly descending?: boolean;
  readonly hashes?: boolean;
  /**
   * Return data of any size. Otherwise data longer than `inlineBytes` comes back empty, which
   * bounds a page's memory.
   */
  readonly large?: boolean;
}

export const inlineBytes = 16 * 1024;

export interface Log {
  events(query: EventQuery): Promise<StoredEvent[]>;
}

/**
 * A placeholder that keeps the hash chain verifiable where events were removed (a gap) or an
 * event's data was replaced (a redaction).
 */
export interface Stub {
  readonly kind: "gap" | "redaction";
  readonly first: number;
  readonly last: number;
  /**
   * For a gap, `before` and `after` are the hashes on either side of it. For a redaction, they are
   * the version and digest of the data before and after.
   */
  readonly before: string;
  readonly after: string;
}

export interface StubbedLog extends Log {
  /** Returns the stubs whose `last` is in this range, in order. */
  stubs(query: Pick<EventQuery, "after" | "through" | "limit">): Promise<Stub[]>;
  /** Returns a fact: a named string that the store keeps outside the log. */
  fact(name: string): Promise<string | undefined>;
}

/**
 * Changes to past events. The store's triggers allow an event to be changed or removed only if a
 * stub covers it.
 */
export interface Rewrite {
  readonly dropStubs: readonly Stub[];
  readonly putStubs: readonly Stub[];
  readonly remove: readonly number[];
  readonly replace: readonly Pick<StoredEvent, "seq" | "version" | "data" | "meta">[];
}

/**
 * The prefix of the names of a projection's three SQL tables. The projection's name is shortened,
 * because PostgreSQL truncates a name at 63 bytes.
 */
export function tablePrefix({ id, name }: CatalogEntry): string {
  return `foldwork_${id}_${name.slice(0, 24)}`;
}

/** The maintenance fence. While it is up, only its holder may write. */
export interface Fence {
  readonly holder: string;
  /** When the fence was raised. Null for a fence of format 1, which did not record the time. */
  readonly since: string | null;
  readonly expiresAt: string;
}

/** The names of the facts that are read with every `State`. */
export const stateFacts: readonly string[] = ["writers", "forgetting", "scrub", "fingerprints"];

/** The store's state when a snapshot or a transaction began. */
export interface State {
  readonly head: number;
  readonly hash: string;
  readonly nowMs: number;
  readonly format: number;
  readonly fence: Fence | null;
  readonly catalog: readonly CatalogEntry[];
  /** The facts named in `stateFacts` that are set. Any other fact is read on demand. */
  readonly facts: Readonly<Record<string, string>>;
}

export interface TableChanges {
  readonly putRows: readonly StoredRow[];
  readonly deleteRows: readonly string[];
  readonly putEntries: readonly StoredEntry[];
  readonly deleteEntries: readonly string[];
  /** Amounts to add to the stored counts. A count that reaches zero is deleted. */
  readonly counts: readonly StoredCount[];
}

export interface TableReader extends TableRanges {
  /**
   * Returns each row's JSON, in the order of `ids`. The list ends early once its total size reaches
   * `limits.readBytes`.
   */
  get(ids: readonly string[]): Promise<(string | undefined)[]>;
  entries(range: RangePage): Promise<StoredEntry[]>;
}

export interface TableWriter extends TableReader {
  /** Takes effect whole before any later call, even if nobody awaits it: its command may be abandoned. */
  apply(changes: TableChanges): Promise<void>;
}

/**
 * A request for an ascending page of a projection's live table. It identifies the table by name and
 * version, because it is sent before the catalog has been read.
 */
export interface Probe extends Range, Pick<CatalogEntry, "name" | "version"> {
  readonly of: "rows" | "entries";
  readonly limit: number;
  /** Run this probe only if the log's head is no longer the prefetch's `head`. */
  readonly ifMoved: boolean;
}

export interface Prefetch {
  readonly head: number;
  readonly probes: readonly Probe[];
  /**
   * Lets the store skip the probes, and begin from the state that it expects without taking the
   * lock. The write then fails with `wrongAssumption` if that state turns out to be out of date,
   * and the next write takes the lock. `usesClock` says whether `state.nowMs` has to be right too.
   */
  readonly optimistic?: { readonly usesClock: boolean };
}

/** The failure of an optimistic write that has written nothing, and must be run again. */
export function wrongAssumption(): FoldworkError {
  return new FoldworkError("busy", "another process wrote first; try again", {
    wrongAssumption: true,
  });
}

export function isWrongAssumption(error: unknown): boolean {
  return hasCode(error, "busy") && error.details.wrongAssumption === true;
}

/**
 * The rows that each probe found, or `undefined` for a probe that was skipped or that met a row
 * larger than `inlineBytes`.
 */
export type Prefetched = readonly (readonly IndexedRow[] | undefined)[];

export interface StoreSnapshot extends StubbedLog {
  readonly state: State;
  /** Returns the facts whose names begin with `prefix`, sorted by name. */
  facts(prefix: string): Promise<{ name: string; value: string }[]>;
  table(entry: CatalogEntry): TableReader;
  consumers(): Promise<StoredConsumer[]>;
  consumer(scope: Scope, name: string): Promise<StoredConsumer | undefined>;
  /**
   * Runs one of the application's statements on the driver's connection. If the database rejects
   * the statement, the transaction stays usable.
   */
  withClient<T>(use: (client: never) => Awaitable<T>): Promise<T>;
}

/**
 * A write transaction, which holds the write lock. A store may defer a write until the next read or
 * the commit. After any failure, every further call fails too, and so does the commit.
 */
export interface Transaction extends StoreSnapshot {
  readonly prefetched?: Prefetched;
  /** Set if `state` is only assumed, so that no code of the user's may act on it. */
  readonly isOptimistic?: boolean;
  table(entry: CatalogEntry): TableWriter;
  append(events: readonly StoredEvent[]): Promise<void>;
  rewrite(changes: Rewrite): Promise<void>;
  createTable(table: Pick<CatalogEntry, "name" | "version" | "shadow">): Promise<CatalogEntry>;
  dropTable(entry: CatalogEntry): Promise<void>;
  promoteTable(entry: CatalogEntry): Promise<void>;
  /** Points the SQL view of this name at a table, or drops it. */
  setView(name: string, entry: CatalogEntry | undefined): Promise<void>;
  setCheckpoint(id: number, checkpoint: number, fault: string | null): void;
  putConsumer(consumer: StoredConsumer): Promise<void>;
  deleteConsumer(scope: Scope, name: string): Promise<void>;
  setFence(fence: Fence | null): Promise<void>;
  setFormat(format: number): Promise<void>;
  setFact(name: string, value: string | undefined): Promise<void>;
  /** Opens a savepoint, or ends the innermost one. A failure is reported by the next call. */
  savepoint(step: "open" | "release" | "roll back"): void;
}

/** Private temporary tables, which are deleted on `close` or when the process dies. */
export interface Scratch {
  createTable(): Promise<TableWriter>;
  close(): Promise<void>;
}

/** An open store. Its `Log` methods read committed events, without a snapshot. */
export interface Connection extends StubbedLog {
  readonly id: string;
  /** The format in which the store was found on opening. */
  readonly foundFormat: number;
  readonly application: Application;
  /**
   * Detects a log that has gone backwards. Every read of the head or of the state is checked
   * against the lineage before it returns.
   */
  readonly lineage: Lineage;
  head(): Promise<number>;
  /** Returns the scopes that have an event in this range of the log. */
  scopes(after: number, through: number): Promise<Scope[]>;
  /**
   * Runs `use` on a snapshot. A `long` snapshot may stay open for minutes, so it must not block
   * short ones.
   */
  read<T>(use: (snapshot: StoreSnapshot) => Promise<T>, long?: "long"): Promise<T>;
  /**
   * Runs `use` in a transaction, and commits if `use` resolves. Writes run one at a time. A `long`
   * write may pause to wait for its input.
   */
  write<T>(
    use: (transaction: Transaction) => Promise<T>,
    long?: "long",
    prefetch?: Prefetch,
  ): Promise<T>;
  /**
   * Reads the state and runs the probes in one round trip. Only a store with a remote server
   * implements this method, or uses the `prefetch` of `write`.
   */
  readInOneTrip?(probes: readonly Probe[]): Promise<{ state: State; prefetched: Prefetched }>;
  scratch(): Promise<Scratch>;
  /**
   * Calls `hint` when another process may have committed. Hints may be late, early or lost. Returns
   * a function that stops listening.
   */
  listen(hint: () => void): () => void;
  sizeBytes(): Promise<number>;
  /** The names of the database's tables that belong to no store, in order. */
  otherTables(): Promise<string[]>;
  /**
   * Yields a message for each sign of corruption that the store finds in its own indexes and
   * tables.
   */
  findCorruption?(through: number): AsyncIterable<string>;
  /**
   * Erases the remains of deleted rows from the store's files, as far as the store controls those
   * files.
   */
  scrub(): Promise<void>;
  /**
   * Finishes a scrub, in a store whose journal keeps old pages. Throws `busy` while a reader still
   * needs those pages.
   */
  emptyJournal?(wait: "patiently" | "at once"): Promise<void>;
  backup(path: string): Promise<void>;
  /** Waits for the calls in flight, and then closes the store. */
  close(): Promise<void>;
}

/** Reads the store's current state, in one round trip. */
export async function stateOf(connection: Connection): Promise<State> {
  return (
    (await connection.readInOneTrip?.([]))?.state ?? connection.read(async ({ state }) => state)
  );
}
