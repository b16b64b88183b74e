// Runs write transactions over a set of projection tables: the live tables, or a rebuild's shadow
// tables. Before the caller's work runs, each table that it needs is caught up to the head of the
// log, or is halted. Catch-up runs in short slices, one transaction each, so that other processes
// can take the lock. A table's rows and checkpoint are committed together. Its cache is reused only
// if the previous transaction committed, its stored checkpoint has not moved, and no event has been
// forgotten or lost since. If a table cannot fold an event, the slice is rolled back, the table
// halts at the last complete log transaction before that event, and the other tables continue.

import { setTimeout } from "node:timers/promises";
import { FoldworkError, quote, storeScope } from "@foldwork/events";
import type { Definition } from "@foldwork/projections";
import { faultOf } from "../async/fault.ts";
import { forgottenIn } from "../log/forgotten.ts";
import { lastOfCompleteTransaction } from "../log/read.ts";
import {
  type CatalogEntry,
  type Connection,
  type Prefetch,
  requireFormat,
  type State,
  type StoreSnapshot,
  type TableWriter,
  type Transaction,
} from "../store/port.ts";
import { noteBuilt, noteFolded } from "./fingerprints.ts";
import { type PrefetchRead, probeOf, RecentReads } from "./prefetch.ts";
import { liveEntry, recordFolding, type Targets, updateView } from "./registry.ts";
import { Halt, replay } from "./replay.ts";
import { Table } from "./table.ts";
import type { Target } from "./target.ts";
import { type Findings, type Mirrored, TargetMirrors } from "./target-mirrors.ts";
import { inUpkeepOrder } from "./target-upkeep.ts";
import { type WriterState, writerStateOf } from "./target-writers.ts";

/** How long catch-up holds the write lock, and how long it then pauses for other processes. */
const sliceMs = 100;
const pauseMs = 2;

/**
 * The maximum number of events that a slice folds past its deadline to finish a log transaction. A
 * live table's view therefore shows whole transactions, except for very large ones.
 */
const liveOverrun = 10_000;

/**
 * The checkpoint at which a table is halted, and the error. The halt applies only in this process,
 * so a process with fixed code tries the event again.
 */
interface Stop {
  readonly tableId: number;
  readonly checkpoint: number;
  readonly error: FoldworkError;
}

interface BoundTable {
  readonly entry: CatalogEntry;
  readonly table: Table;
  /** The checkpoint that was last written. */
  saved: number;
}

interface WriteOptions {
  /** Selects the tables that must be at the head, or halted, before the work begins. */
  needs(table: Table, head: number): boolean;
  /** Aborts the write between slices, throwing the signal's reason. */
  readonly signal?: AbortSignal;
  /** Runs under the lock before each slice, and may throw to stop. */
  admit?(transaction: Transaction): void;
  onProgress?(seq: number, head: number): void;
  /** The rows that the work is known to read. */
  reads?(): PrefetchRead[];
  /** Set if the work can be run again. It is passed on to the store if the caches have those rows. */
  readonly optimistic?: Prefetch["optimistic"];
}

/** The tables of a set of projections, kept in sync with the catalog and the log. */
export class TableSet {
  readonly targets: Targets;
  /** Called when a projection cannot fold an event, or cannot fill its typed table. */
  onError: ((name: string, error: FoldworkError) => void) | undefined;
  /** The names of the projections that may take over their typed table from a lower version. */
  readonly promoted = new Set<string>();
  /** Set by an application's first command, which shows that its code is deployed. */
  isDeployed = false;
  readonly #connection: Connection;
  readonly #definitions: readonly Definition[];
  /** A rebuild's shadow tables, if this set writes them instead of the live tables. */
  readonly #shadows: readonly CatalogEntry[] | undefined;
  #bound = new Map<Definition, BoundTable>();
  readonly #stops = new Map<Definition, Stop>();
  readonly #targetsInOrder: readonly Target[];
  readonly #findings: Findings = { inspected: new Set() };
  /**
   * The numbers of the last transaction to begin and the last to commit. The caches are valid only
   * if the two are equal.
   */
  #begun = 0;
  #committed = 0;
  /**
   * The `seq` of the last redaction, compaction or erasure that the caches reflect. A newer one
   * invalidates them.
   */
  #sealed = 0;
  /** The log history that the caches and halts reflect. It aborts if the log loses events. */
  #history: AbortSignal | undefined;
  readonly #recentReads = new Map<Definition, RecentReads>();

  constructor(
    connection: Connection,
    definitions: readonly Definition[],
    { shadows, targets = new Map() }: { shadows?: readonly CatalogEntry[]; targets?: Targets } = {},
  ) {
    this.#connection = connection;
    this.#definitions = definitions;
    this.#shadows = shadows;
    if (connection.readInOneTrip && !shadows)
      for (const definition of definitions) this.#recentReads.set(definition, new RecentReads());
    this.targets = targets;
    this.#targetsInOrder = inUpkeepOrder(targets.values());
  }

  /**
   * Catches up the needed tables, one slice per transaction, and runs `work` in the last
   * transaction.
   */
  async write<T>(
    options: WriteOptions,
    work: (transaction: Transaction) => Promise<T>,
  ): Promise<T> {
    for (;;) {
      let turn = 0;
      let mirrors: TargetMirrors | undefined;
      const { wanted, prefetch } = this.#planPrefetch(options);
      const slice = async (transaction: Transaction): Promise<{ value: T } | undefined> => {
        requireFormat(transaction.state.format);
        options.admit?.(transaction);
        const catalog = [...transaction.state.catalog];
        turn = await this.#bind(transaction, catalog);
        mirrors = this.targets.size > 0 ? this.#mirrorsIn(transaction) : undefined;
        for (const [place, { definition, look }] of wanted.entries()) {
          const found = transaction.prefetched?.[place];
          if (found) this.#bound.get(definition)?.table.cache.learn(look, found);
        }
        // New tables commit before they catch up, since a halt would roll back the ids that name them.
        const { head, catalog: before } = transaction.state;
        const fresh = (head > 0 || this.targets.size > 0) && catalog.length > before.length;
        const caughtUp = !fresh && (await this.#advance(transaction, options, mirrors));
        if (caughtUp && mirrors) await this.#keepUpTargets(transaction, mirrors);
        const outcome = caughtUp ? { value: await work(transaction) } : undefined;
        if (mirrors) await mirrors.save();
        await this.#save(transaction);
        return outcome;
      };
      try {
        const outcome = await this.#connection.write(slice, undefined, prefetch);
        this.#committed = turn;
        mirrors?.committed();
        if (outcome) return outcome.value;
        if (this.#shadows && !this.#definitions.some(readsIndexes)) await this.#foldAhead(options);
      } catch (error) {
        if (!(error instanceof Halt)) throw error;
      }
      await setTimeout(pauseMs);
      options.signal?.throwIfAborted();
    }
  }

  /**
   * Returns a projection's table, or throws its error if it is halted. Call only within `write`.
   */
  table(definition: Definition): Table {
    const bound = this.#bound.get(definition);
    if (!bound) throw new Error(`projection ${definition.name} is not in this set`);
    const error = this.haltOf(definition, bound.entry.id, bound.table.checkpoint);
    if (error) throw error;
    return bound.table;
  }

  /** Returns the tables that are not halted. Call only within `write`. */
  running(): Table[] {
    const tables: Table[] = [];
    for (const [definition, { entry, table }] of this.#bound) {
      if (!this.haltOf(definition, entry.id, table.checkpoint)) tables.push(table);
    }
    return tables;
  }

  /**
   * Returns each table's catalog entry, and its error if it is halted. Call only within `write`.
   */
  entries(): { entry: CatalogEntry; halt: FoldworkError | undefined }[] {
    return [...this.#bound].map(([definition, { entry, table }]) => ({
      entry,
      halt: this.haltOf(definition, entry.id, table.checkpoint),
    }));
  }

  /** Whether a write would advance the projection, or make it take over its typed table. */
  isBehind(definition: Definition, state: State): boolean {
    const entry = liveEntry(state.catalog, definition);
    if (!entry) return state.head > 0;
    if (this.haltOf(definition, entry.id, entry.checkpoint)) return false;
    const target = this.targets.get(definition);
    return (
      entry.checkpoint < state.head ||
      (target !== undefined && this.writerStateOf(target, entry, state) === "due")
    );
  }

  writerStateOf(target: Target, entry: CatalogEntry, state: State): WriterState {
    return writerStateOf(target, entry, state, this.isDeployed || this.promoted.has(entry.name));
  }

  haltOf(definition: Definition, tableId: number, checkpoint: number): FoldworkError | undefined {
    const stop = this.#stops.get(definition);
    return stop?.tableId === tableId && stop.checkpoint === checkpoint ? stop.error : undefined;
  }

  /** Predicts the transaction's reads, so that a remote store can send them with its `BEGIN`. */
  #planPrefetch({ reads, optimistic }: WriteOptions): {
    wanted: PrefetchRead[];
    prefetch?: Prefetch;
  } {
    if (this.#recentReads.size === 0) return { wanted: [] };
    const wanted = reads?.() ?? [];
    const knownCount = wanted.length;
    for (const [definition, recentReads] of this.#recentReads)
      for (const look of recentReads.nextTurn()) wanted.push({ definition, look });
    const probes = wanted.map((one) => {
      const table = this.#bound.get(one.definition)?.table;
      return probeOf(one, table !== undefined && !table.cache.lacks(one.look));
    });
    const [first] = this.#bound.values();
    const head = first && this.#committed === this.#begun ? first.saved : -1;
    const isCached = head >= 0 && probes.every(({ ifMoved }, at) => ifMoved || at >= knownCount);
    return { wanted, prefetch: { head, probes, optimistic: isCached ? optimistic : undefined } };
  }

  /**
   * Attaches each table to this transaction, creating missing tables and dropping invalid caches.
   * Returns the transaction's number.
   */
  async #bind(transaction: Transaction, catalog: CatalogEntry[]): Promise<number> {
    const { seq: sealed } = forgottenIn(transaction.state);
    const isIntact = this.#committed === this.#begun && this.#sealed === sealed;
    const previous = isIntact && !this.#history?.aborted ? this.#bound : undefined;
    if (this.#history?.aborted) this.#stops.clear();
    this.#sealed = sealed;
    this.#history = this.#connection.lineage.history;
    const turn = ++this.#begun;
    const { head } = transaction.state;
    this.#bound = new Map();
    for (const definition of this.#definitions) {
      const entry =
        this.#find(catalog, definition) ?? (await create(transaction, catalog, definition));
      const store = (): TableWriter => transaction.table(entry);
      // The checkpoint determines the rows, so a cache is valid while the checkpoint has not moved.
      const kept = previous?.get(definition);
      if (!kept) await recordFolding(transaction, definition);
      const valid = kept?.entry.id === entry.id && kept.saved === entry.checkpoint;
      const table = valid ? kept.table : new Table(definition, entry.checkpoint, store);
      table.openStore = store;
      table.onFlush = undefined;
      table.sawEvents = false;
      table.recentReads = this.#recentReads.get(definition);
      this.#bound.set(definition, { entry, table, saved: entry.checkpoint });

      const stop = this.#stops.get(definition);
      if (stop && (stop.tableId !== entry.id || stop.checkpoint < entry.checkpoint))
        this.#stops.delete(definition);
      if (entry.checkpoint > head) {
        this.#stops.set(definition, {
          tableId: entry.id,
          checkpoint: entry.checkpoint,
          error: pastHead(entry, head),
        });
      }
    }
    return turn;
  }

  #mirrorsIn(transaction: Transaction): TargetMirrors {
    const all = this.#targetsInOrder.flatMap((target): Mirrored[] => {
      const { entry, table } = this.#bound.get(target.definition) ?? {};
      if (!entry || !table) return [];
      const writerState = this.writerStateOf(target, entry, transaction.state);
      const isHalted = (): boolean =>
        Boolean(this.haltOf(target.definition, entry.id, table.checkpoint));
      return [{ target, entry, table, writerState, isHalted }];
    });
    return new TargetMirrors(transaction, all, this.#findings);
  }

  #find(catalog: readonly CatalogEntry[], definition: Definition): CatalogEntry | undefined {
    if (!this.#shadows) return liveEntry(catalog, definition);
    const { id } = this.#shadows[this.#definitions.indexOf(definition)] ?? {};
    const entry = catalog.find((candidate) => candidate.id === id);
    if (entry) return entry;
    throw new FoldworkError(
      "conflict",
      `a later rebuild of projection ${quote(definition.name)} took over from this one`,
      { takenOver: true },
    );
  }

  /** Runs one slice of catch-up. Returns whether every needed table has caught up. */
  async #advance(
    transaction: Transaction,
    { needs, onProgress }: WriteOptions,
    mirrors: TargetMirrors | undefined,
  ): Promise<boolean> {
    const { head } = transaction.state;
    const endOf = (table: Table): number => this.#endOf(table, head);
    const running = this.running();
    const needed = running.filter((table) => table.checkpoint < head && needs(table, head));
    if (needed.length === 0) return true;
    // Typed tables that are in step stay so, since foreign keys may link them.
    const from = Math.min(
      ...needed.flatMap(({ mirror, checkpoint }) => (mirror ? checkpoint : [])),
    );
    const inStep = running.filter(({ mirror, checkpoint }) => mirror && checkpoint === from);
    const lagging = running.filter((one) => needed.includes(one) || inStep.includes(one));
    if (mirrors) mirrors.inStep = inStep;
    const deadline = performance.now() + sliceMs;
    const onPage = (seq: number): void => onProgress?.(seq, head);
    try {
      const overrun = this.#shadows ? 0 : liveOverrun;
      await replay(transaction, lagging, Math.min(...lagging.map(endOf)), {
        deadline,
        overrun,
        onPage,
      });
    } catch (error) {
      // The slice is rolled back, and the next slice stops this table before the failing event.
      if (error instanceof Halt) await this.#noteHalt(transaction, error);
      throw error;
    }
    return needed.every((table) => table.checkpoint >= endOf(table));
  }

  /** Brings the typed tables in order, or halts the projection of one that refuses its rows. */
  async #keepUpTargets(transaction: Transaction, mirrors: TargetMirrors): Promise<void> {
    try {
      const leftShort = await mirrors.keepUp(this.#connection, this.isDeployed);
      for (const [{ definition }, error] of leftShort) this.onError?.(definition.name, error);
    } catch (error) {
      const table = mirrors.tableThatFailed(error);
      if (!table) throw error;
      const halt = new Halt(
        table,
        { seq: transaction.state.head + 1, realm: storeScope.realm },
        error,
      );
      await this.#noteHalt(transaction, halt);
      throw halt;
    }
    mirrors.inStep = this.running().filter(({ definition }) => !definition.background);
  }

  /**
   * Folds a rebuild's events into the caches, without the lock, until a cache is full. This is safe
   * because nobody else writes to shadow tables. A row that many events change is then written only
   * once.
   */
  async #foldAhead({ signal, onProgress }: WriteOptions): Promise<void> {
    const fold = async (snapshot: StoreSnapshot): Promise<void> => {
      const { head } = snapshot.state;
      for (const { entry, table } of this.#bound.values()) {
        table.openStore = () => ({ ...snapshot.table(entry), apply: refuseWrite });
      }
      const tables = this.running();
      const onPage = (seq: number): void => {
        signal?.throwIfAborted();
        onProgress?.(seq, head);
      };
      const through = Math.min(head, ...tables.map((table) => this.#endOf(table, head)));
      await replay(snapshot, tables, through, { onPage, inMemory: true });
    };
    await this.#connection.read(fold, "long").catch(() => {
      // Drop the caches. The next slice hits the same failure under the lock, and reports it.
      this.#committed = 0;
    });
  }

  #endOf(table: Table, head: number): number {
    return this.#stops.get(table.definition)?.checkpoint ?? head;
  }

  async #noteHalt(transaction: Transaction, { table, seq, error }: Halt): Promise<void> {
    const { entry } = this.#bound.get(table.definition) ?? {};
    if (!entry) return;
    const whole = (await lastOfCompleteTransaction(transaction, seq - 1))?.seq ?? 0;
    this.onError?.(table.definition.name, error);
    this.#stops.set(table.definition, {
      tableId: entry.id,
      checkpoint: Math.max(whole, entry.checkpoint),
      error,
    });
  }

  async #save(transaction: Transaction): Promise<void> {
    for (const [definition, binding] of this.#bound) {
      const { entry, table } = binding;
      const written = table.trim() ?? table.flush();
      if (written) await written;
      if (!this.#shadows && table.checkpoint > entry.checkpoint) {
        const noting = noteFolded(transaction, definition, {
          sawEvents: table.sawEvents,
          isDeployed: this.isDeployed,
        });
        if (noting) await noting;
      }
      const error = this.haltOf(definition, entry.id, table.checkpoint);
      transaction.setCheckpoint(
        entry.id,
        table.checkpoint,
        error ? JSON.stringify(faultOf(error)) : null,
      );
      binding.saved = table.checkpoint;
    }
  }
}

export function pastHead({ name, checkpoint }: CatalogEntry, head: number): FoldworkError {
  return new FoldworkError(
    "corrupt",
    `projection ${quote(name)} has its checkpoint at ${checkpoint}, but the log ends at ${head}; if no event was lost, rebuild it`,
    { projection: name },
  );
}

/** A `where` reads the stored index, so the changes before it must have been written. */
function readsIndexes({ layout }: Definition): boolean {
  return layout.parts.some(({ definition }) =>
    [...definition.reducers.values()].some(({ where }) => where),
  );
}

function refuseWrite(): never {
  throw new Error("a table was written without the lock");
}

async function create(
  transaction: Transaction,
  catalog: CatalogEntry[],
  definition: Definition,
): Promise<CatalogEntry> {
  const { name, version } = definition;
  const entry = await transaction.createTable({ name, version, shadow: false });
  catalog.push(entry);
  await noteBuilt(transaction, definition);
  await updateView(transaction, catalog, definition);
  return entry;
}
