// Runs reads outside a transaction. Each read sees one snapshot, in which every projection that it
// uses has caught up.
import type { LoggedEvent, Scope } from "@foldwork/events";
import { timeAfter } from "@foldwork/events";
import type { Presence } from "@foldwork/projections";
import {
  type Access,
  type Definition,
  definitionOf,
  itemWords,
  parseRow,
  type Reach,
  type RowName,
  Rows,
  type Source,
  storedPage,
  type TableSource,
} from "@foldwork/projections";
import { probeOf, readsIn } from "../projections/prefetch.ts";
import { liveEntry } from "../projections/registry.ts";
import type { Table } from "../projections/table.ts";
import { pastHead } from "../projections/table-set.ts";
import type { Runtime } from "../runtime.ts";
import type { StoreSnapshot, TableReader } from "../store/port.ts";
import { catchUpItemWords, changedSinceIndexed, isWorthIndexing } from "./item-words.ts";
import { heartbeatMs, readRoster } from "./roster.ts";

/** The data that a query's result depends on, so that `watch` knows when to run it again. */
export interface Dependencies {
  readonly projections: Set<Definition>;
  readonly streams: Set<string>;
  /** The earliest time at which the result may change without any write. */
  changesAt: string | undefined;
  /** Whether the query read beyond its own namespace. */
  wide: boolean;
  /** The log history that the query read. It aborts if the log loses events. */
  history?: AbortSignal;
}

export function noDependencies(): Dependencies {
  return { projections: new Set(), streams: new Set(), changesAt: undefined, wide: false };
}

/**
 * Thrown to stop a read that needs a projection that must catch up first, or a row that was not
 * prefetched.
 */
class Behind extends Error {}

class SnapshotSource implements Source {
  readonly now: string;
  readonly head: number;
  readonly changesAt: Source["changesAt"];
  wait: Wait | undefined;
  /** Whether the read may wait for the index of items' words. */
  mayIndex = false;
  readonly #runtime: Runtime;
  readonly #snapshot: StoreSnapshot;
  readonly #locked: boolean;
  readonly #seen: Dependencies | undefined;

  constructor(
    runtime: Runtime,
    snapshot: StoreSnapshot,
    locked: boolean,
    seen: Dependencies | undefined,
  ) {
    this.now = runtime.time.of(snapshot.state);
    this.head = snapshot.state.head;
    this.#runtime = runtime;
    this.#snapshot = snapshot;
    this.#locked = locked;
    this.#seen = seen;
    if (seen) seen.history = runtime.connection.lineage.history;
    this.changesAt =
      seen &&
      ((time) => {
        if (seen.changesAt === undefined || time < seen.changesAt) seen.changesAt = time;
      });
  }

  table(projection: Definition, reach: Reach = "namespace", index?: string): TableSource {
    const definition = this.#runtime.projectionRegistry.resolve(projection);
    if (this.#seen) {
      this.#seen.projections.add(definition);
      this.#seen.wide ||= reach !== "namespace";
    }
    const [{ codeChanges }, { state }] = [this.#runtime, this.#snapshot];
    const isPending = codeChanges.isPending(definition, state);
    if (!isPending) {
      codeChanges.requireUsable(definition, state, index);
      const table = this.#locked ? this.#held(definition) : this.#stored(definition);
      if (table) return table;
    }
    this.wait = { behind: definition, isPending };
    throw new Behind("the read will be run again once its projection has caught up");
  }

  stream(
    scope: Scope,
    stream: string | undefined,
    after: number,
    visible?: Partial<Scope>,
  ): AsyncIterable<LoggedEvent> {
    if (stream !== undefined) this.#seen?.streams.add(stream);
    return this.#runtime.eventRegistry.stream(
      this.#snapshot,
      { ...scope, stream, after, through: this.head },
      visible,
    );
  }

  async itemWords(scope: Scope): Promise<{ source: Source; changed: string[] } | undefined> {
    if (this.mayIndex && isWorthIndexing(this.#snapshot.state)) {
      this.wait = { behind: definitionOf(itemWords), isPending: false };
      throw new Behind("the read will be run again once the index of words has caught up");
    }
    // A watch must wake for any item or comment, and not only for those that it finds.
    this.#seen?.projections.add(definitionOf(itemWords));
    const changed = await changedSinceIndexed(this.#snapshot, scope);
    return changed && { source: storedSource(this.#snapshot, this.now), changed };
  }

  workers(): Promise<Presence[]> {
    // Workers come and go without an event.
    this.changesAt?.(timeAfter(this.now, heartbeatMs));
    return readRoster(this.#runtime, this.#snapshot);
  }

  #held(definition: Definition): TableSource | undefined {
    const table = this.#runtime.tables.table(definition);
    return table.checkpoint === this.head ? table : undefined;
  }

  #stored(definition: Definition): TableSource | undefined {
    const entry = liveEntry(this.#snapshot.state.catalog, definition);
    if (!entry) return this.head === 0 ? emptyTable : undefined;
    if (entry.checkpoint === this.head) return sourceOf(this.#snapshot.table(entry));
    if (entry.checkpoint > this.head) throw pastHead(entry, this.head);
    const halt = this.#runtime.tables.haltOf(definition, entry.id, entry.checkpoint);
    if (halt) throw halt;
    return undefined;
  }
}

/**
 * Runs a read. If the store supports it, a read of only the rows in `names` takes one round trip. A
 * read that needs more is run again on a snapshot.
 */
export async function readRows<T>(
  runtime: Runtime,
  access: Access,
  read: (rows: Rows) => Promise<T>,
  names: readonly RowName[] = [],
): Promise<T> {
  const ask = (source: Source): Promise<T> => read(new Rows(source, access));
  const wanted = readsIn(access.scope, names);
  const probes = wanted.map((one) => probeOf(one, false));
  const readInOneTrip = names.length > 0 && (await runtime.connection.readInOneTrip?.(probes));
  if (!readInOneTrip) return readCurrent(runtime, ask);

  const { state, prefetched } = readInOneTrip;
  const notPrefetched = (): never => {
    throw new Behind();
  };
  const table = (projection: Definition): TableSource => ({
    get(id) {
      const definition = runtime.projectionRegistry.resolve(projection);
      if (runtime.codeChanges.isPending(definition, state)) notPrefetched();
      runtime.codeChanges.requireUsable(definition, state);
      const entry = liveEntry(state.catalog, definition);
      const place = wanted.findIndex((one) => one.definition === projection && one.look === id);
      const [next] = (entry?.checkpoint === state.head && prefetched[place]) || notPrefetched();
      return next?.id === id ? parseRow(next.found?.row) : undefined;
    },
    page: notPrefetched,
    ranges: notPrefetched,
  });
  const source = { now: runtime.time.of(state), head: state.head, table, stream: notPrefetched };
  return ask(source).catch((error: unknown) => {
    if (error instanceof Behind) return readCurrent(runtime, ask);
    throw error;
  });
}

export async function readCurrent<T>(
  runtime: Runtime,
  read: (source: Source) => Promise<T>,
  seen?: Dependencies,
): Promise<T> {
  const needed = new Set<Definition>();
  let mayIndex = !runtime.isReadOnly;
  const options = {
    needs: ({ definition }: Table) => needed.has(definition),
    signal: runtime.closing,
  };
  const attempt = async (snapshot: StoreSnapshot, locked: boolean): Promise<ReadResult<T>> => {
    const source = new SnapshotSource(runtime, snapshot, locked, seen);
    source.mayIndex = mayIndex;
    try {
      const value = await read(source);
      return source.wait ?? { value };
    } catch (error) {
      return source.wait ?? { error };
    }
  };
  // If a projection is behind again after catching up, another process that does not know the
  // projection keeps appending. Only a read under the write lock is then sure to find the
  // projection at the head.
  for (let locked = false; ; ) {
    const outcome: ReadResult<T> = locked
      ? await runtime.tables.write(options, (transaction) => attempt(transaction, true))
      : await runtime.connection.read((snapshot) => attempt(snapshot, false));
    if ("value" in outcome) return outcome.value;
    if ("error" in outcome) throw outcome.error;
    if (outcome.behind === definitionOf(itemWords)) {
      mayIndex = false;
      await catchUpItemWords(runtime);
      continue;
    }
    if (outcome.isPending) {
      await runtime.codeChanges.settle([outcome.behind]);
      continue;
    }
    locked ||= needed.has(outcome.behind);
    needed.add(outcome.behind);
    if (!locked) await runtime.tables.write(options, async () => {});
  }
}

/** A projection that a read must wait for: to catch up or, with `isPending`, to be checked for a change of code. */
interface Wait {
  readonly behind: Definition;
  readonly isPending: boolean;
}

type ReadResult<T> = { value: T } | { error: unknown } | Wait;

export function sourceOf(table: TableReader): TableSource {
  return {
    get: async (id) => parseRow((await table.get([id]))[0]),
    page: (index, range) => storedPage(table, index, range),
    ranges: async () => table,
  };
}

/**
 * Backs `emptyTable`, which stands in for every table of an empty log, so that a read creates
 * nothing.
 */
const nothing = async (): Promise<never[]> => [];
export const emptyTable: TableSource = {
  get: () => undefined,
  page: nothing,
  ranges: async () => ({ rows: nothing, indexed: nothing, counts: nothing, size: async () => 0 }),
};

/** Returns a source that reads the tables as they are stored, and catches none up. It has no events. */
export function storedSource(snapshot: StoreSnapshot, now: string): Source {
  const table = (definition: Definition): TableSource => {
    const entry = liveEntry(snapshot.state.catalog, definition);
    return entry ? sourceOf(snapshot.table(entry)) : emptyTable;
  };
  return { now, head: snapshot.state.head, table, async *stream() {} };
}

/** Returns a source that serves this one table for every projection, and has no events. */
export function sourceWith(table: TableSource): Source {
  return { now: "", head: 0, table: () => table, async *stream() {} };
}
