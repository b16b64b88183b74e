// What a store provides. It knows events, rows, index entries and checkpoints, and no module.
import { type Awaitable, FoldworkError, type Scope } from "@foldwork/events";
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
import type { Lineage } from "./lineage.ts";

export { Pool } from "../async/pool.ts";
export {
  type Application,
  type Lender,
  relationsOf,
} from "./application.ts";
export { type CatalogEntry, type CatalogRow, CheckpointTracker } from "./checkpoint-tracker.ts";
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

/** What opening does to a store in an older format. "if alone" spares one that another process may be using, and "never" any. */
export type MigrationPolicy = "always" | "if alone" | "never";

/** The refusal of a store that a policy has spared. */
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
  /** JSON. */
  readonly data: string;
  readonly actor: string | null;
  /** JSON. */
  readonly meta: string | null;
  readonly transactionEnd: number;
  /** Empty unless it was asked for. */
  readonly hash: string;
}

export interface EventFilter {
  readonly realm?: string;
  readonly namespace?: string;
  readonly stream?: string;
  /** In these, `*` stands for any run of characters. */
  readonly types?: readonly string[];
  /** The record of forgetting passes the realm and namespace too, though it is in `storeScope`. */
  readonly withForgetting?: boolean;
}

/** Whether the index of streams serves the filter. */
export function isIndexed({ realm, namespace, stream, withForgetting }: EventFilter): boolean {
  return stream !== undefined && realm !== undefined && namespace !== undefined && !withForgetting;
}

export interface EventQuery extends EventFilter {
  readonly after: number;
  readonly through: number;
  readonly limit: number;
  readonly descending?: boolean;
  readonly hashes?: boolean;
  /** Data longer than `inlineBytes` comes back empty unless this is set, which bounds a page's memory. */
  readonly large?: boolean;
}

export const inlineBytes = 16 * 1024;

export interface Log {
  events(query: EventQuery): Promise<StoredEvent[]>;
}

/** What stands in the hash chain for events that were removed, or for an event's data that was replaced. */
export interface Stub {
  readonly kind: "gap" | "redaction";
  readonly first: number;
  readonly last: number;
  /** For a gap, the hashes before and after it. For a redaction, the version and digest of the data before and after. */
  readonly before: string;
  readonly after: string;
}

export interface StubbedLog extends Log {
  /** Those that end in this stretch, in order. */
  stubs(query: Pick<EventQuery, "after" | "through" | "limit">): Promise<Stub[]>;
  /** A fact is a note that the store keeps beside the log. */
  fact(name: string): Promise<string | undefined>;
}

/** The store's triggers admit a change to an event only where a stub stands for it. */
export interface Rewrite {
  readonly dropStubs: readonly Stub[];
  readonly putStubs: readonly Stub[];
  readonly remove: readonly number[];
  readonly replace: readonly Pick<StoredEvent, "seq" | "version" | "data" | "meta">[];
}

/** Begins the names of its three tables. PostgreSQL cuts a name at 63 bytes, so it is kept short. */
export function tablePrefix({ id, name }: CatalogEntry): string {
  return `foldwork_${id}_${name.slice(0, 24)}`;
}

export interface StoredConsumer extends Scope {
  readonly name: string;
  readonly checkpoint: number;
  /** Names the run that holds its lease. */
  readonly holder: string | null;
  readonly expiresAt: string | null;
  /** JSON. */
  readonly fault: string | null;
}

export interface Fence {
  readonly holder: string;
  /** When it was raised. Null for a fence of format 1, which did not record that. */
  readonly since: string | null;
  readonly expiresAt: string;
}

export const stateFacts: readonly string[] = ["writers", "forgetting", "scrub"];

/** How the store stood when a snapshot or a transaction began. */
export interface State {
  readonly head: number;
  readonly hash: string;
  readonly nowMs: number;
  readonly format: number;
  readonly fence: Fence | null;
  readonly catalog: readonly CatalogEntry[];
  /** Those of `stateFacts` that are set. Any other is read when it is needed. */
  readonly facts: Readonly<Record<string, string>>;
}

export interface TableChanges {
  readonly putRows: readonly StoredRow[];
  readonly deleteRows: readonly string[];
  readonly putEntries: readonly StoredEntry[];
  readonly deleteEntries: readonly string[];
  /** Added to the kept counts. One that reaches zero is deleted. */
  readonly counts: readonly StoredCount[];
}

export interface TableReader extends TableRanges {
  /** Each row's JSON, in the order asked for. The list may end early, once past `limits.readBytes`. */
  get(ids: readonly string[]): Promise<(string | undefined)[]>;
  entries(range: RangePage): Promise<StoredEntry[]>;
}

export interface TableWriter extends TableReader {
  apply(changes: TableChanges): Promise<void>;
}

/** An ascending page of the live table of a projection, asked for before the catalog is known. */
export interface Probe extends Range, Pick<CatalogEntry, "name" | "version"> {
  readonly of: "rows" | "entries";
  readonly limit: number;
  /** Wanted only if the log no longer ends at the prefetch's `head`. */
  readonly ifMoved: boolean;
}

export interface Prefetch {
  readonly head: number;
  readonly probes: readonly Probe[];
}

/** What each probe found. There is nothing for one that was not wanted, or that met a large row. */
export type Prefetched = readonly (readonly IndexedRow[] | undefined)[];

export interface StoreSnapshot extends StubbedLog {
  readonly state: State;
  /** The facts whose names begin with this, by name. */
  facts(prefix: string): Promise<{ name: string; value: string }[]>;
  table(entry: CatalogEntry): TableReader;
  consumers(): Promise<StoredConsumer[]>;
  consumer(scope: Scope, name: string): Promise<StoredConsumer | undefined>;
  /** Runs one of the application's statements on the driver. If that is refused, the transaction goes on. */
  withClient<T>(use: (client: never) => Awaitable<T>): Promise<T>;
}

/**
 * Holds the write lock. A store may put off a write until the next read or the commit. After any
 * failure every further call fails too, and so does the commit.
 */
export interface Transaction extends StoreSnapshot {
  readonly prefetched?: Prefetched;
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
  /** Opens a savepoint, or ends the innermost. A failure shows in the next call. */
  savepoint(step: "open" | "release" | "roll back"): void;
}

/** Tables that nobody else sees, and that vanish when it is closed or its process dies. */
export interface Scratch {
  createTable(): Promise<TableWriter>;
  close(): Promise<void>;
}

/** An open store. As a `Log` it reads committed events, which need no snapshot. */
export interface Connection extends StubbedLog {
  readonly id: string;
  /** The format in which the store was found on opening. */
  readonly foundFormat: number;
  readonly application: Application;
  /** Every read of the head or of the state is checked by it, before that read returns. */
  readonly lineage: Lineage;
  head(): Promise<number>;
  /** The scopes that have an event in this stretch of the log. */
  scopes(after: number, through: number): Promise<Scope[]>;
  /** A `long` snapshot may stay open for minutes, so it must not hold up short ones. */
  read<T>(use: (snapshot: StoreSnapshot) => Promise<T>, long?: "long"): Promise<T>;
  /** Commits if `use` resolves. Calls take turns. A `long` one may pause for its input. */
  write<T>(
    use: (transaction: Transaction) => Promise<T>,
    long?: "long",
    prefetch?: Prefetch,
  ): Promise<T>;
  /** A whole read in one round trip. Only a store that has round trips has it, or heeds a prefetch. */
  readInOneTrip?(probes: readonly Probe[]): Promise<{ state: State; prefetched: Prefetched }>;
  scratch(): Promise<Scratch>;
  /** Calls back when another process may have committed. Hints may be late, early or lost. */
  listen(hint: () => void): () => void;
  sizeBytes(): Promise<number>;
  /** The names of the database's tables that belong to no store, in order. */
  otherTables(): Promise<string[]>;
  /** What is wrong in the store's own indexes and tables, as far as it can tell. */
  damage?(through: number): AsyncIterable<string>;
  /** Overwrites what deleted rows have left in the store's files, as far as that is the store's to do. */
  scrub(): Promise<void>;
  /** Ends a scrub, in a store whose journal keeps old pages. It throws `busy` while a reader needs them. */
  emptyJournal?(wait: "patiently" | "at once"): Promise<void>;
  backup(path: string): Promise<void>;
  /** Waits for the calls in flight. */
  close(): Promise<void>;
}

/** How the store stands now, in one round trip. */
export async function stateOf(connection: Connection): Promise<State> {
  return (
    (await connection.readInOneTrip?.([]))?.state ?? connection.read(async ({ state }) => state)
  );
}
