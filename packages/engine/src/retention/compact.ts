// Compaction scans the log from its start, and removes each unit of work (see compaction-units.ts)
// that finished before a given time. It runs in slices. Each slice is one transaction that removes
// whole units, updates the built-in rows and seals the log, so the store is consistent wherever
// compaction stops. A unit stays if any of its events is too recent or is past a consumer's
// checkpoint, or if it is too large for one transaction. With an archive, events are synced to the
// file before they are removed. Compaction refuses to run if it could change a user's projection
// that does not declare `followsCompaction`.

import {
  FoldworkError,
  field,
  isBuiltInType,
  itemStream,
  nextTurn,
  quote,
  type Scope,
  timeAfter,
  validateNow,
} from "@foldwork/events";
import { isBuiltInName, items, itemWords, Rows, reports, rowId, runs } from "@foldwork/projections";
import { z } from "zod";
import { runLong } from "../admin/long.ts";
import { matcher } from "../log/filter.ts";
import { awaitsRedaction, type Forgotten, forgottenIn } from "../log/forgotten.ts";
import { type LogRange, lastByTime, only, readEach, readPage } from "../log/read.ts";
import { dropStreamNote, noteRemovals } from "../log/removals.ts";
import { foldingOf, liveEntry } from "../projections/registry.ts";
import { readCurrent } from "../read/reads.ts";
import type { CatalogEntry, Log, StoredEvent, Transaction } from "../store/port.ts";
import type { Host } from "../write/host.ts";
import { dropReports } from "../write/report-recorder.ts";
import type { WriteScope } from "../write/write-scope.ts";
import { Archive } from "./archive.ts";
import { finders } from "./compaction-units.ts";
import { LargeGraph } from "./finished-items.ts";
import {
  type ForgetOptions,
  Forgetting,
  forgetOptions,
  otherTables,
  sliceBounds,
} from "./forgetting.ts";
import { oppositeLinks, SurveyedGraph } from "./large-graph.ts";
import { References } from "./references.ts";
import { removeRows } from "./remove.ts";
import { planRemoval } from "./rewrite.ts";
import {
  type CompactionUnit,
  NotRemovable,
  type Search,
  type UnitKind,
  unitKinds,
} from "./unit.ts";

/** The options of `compact`. */
export interface CompactOptions extends ForgetOptions {
  /** Work that finished before this time is removed. */
  readonly before: Date | string;
  /** The kinds of work to remove. The default is all kinds. */
  readonly only?: readonly UnitKind[];
  /** The path of a file to which each event is appended, and synced, before it is removed. */
  readonly archive?: string;
}

/** What a compaction did, or would do. */
export interface CompactReport {
  /** How many events were removed. */
  readonly events: number;
  /** How many units of each kind were removed. */
  readonly removed: Readonly<Record<UnitKind, number>>;
  /**
   * The consumers that have not yet reached `before`. No event after their checkpoints was removed.
   */
  readonly heldBy: readonly (Scope & { readonly name: string; readonly checkpoint: number })[];
  /** How many units were kept because they are too large for one transaction. */
  readonly tooLarge: number;
  /**
   * The projections with `followsCompaction` that still need a rebuild by a process that has their
   * code.
   */
  readonly stale: readonly string[];
}

const compactOptions = forgetOptions.extend({
  before: field.time,
  only: field
    .listOf(z.enum(unitKinds), 100)
    .refine((kinds) => kinds.length > 0, "must not be empty")
    .optional(),
  archive: z.string().min(1).optional(),
});

/** The maximum size of one stream's events, which are held in memory and removed in one transaction. */
const maxStreamSize = { events: 250_000, bytes: 96 * 1024 * 1024 };
/**
 * The minimum number of events worth removing if all are the engine's bookkeeping, since each slice
 * appends a few events of its own.
 */
const minBookkeepingEvents = 100;
const maxMemoEntries = 200_000;

export async function compact(host: Host, given: unknown): Promise<CompactReport> {
  const { runtime } = host;
  const { connection } = runtime;
  const { reason, actor, dryRun, only, ...options } = validateNow(compactOptions, given, "compact");
  return runLong(runtime, options.signal, async (signal) => {
    const { before } = options;
    const head = await connection.head();
    const end = (await lastByTime(connection, timeAfter(before, -1), head))?.seq ?? 0;
    const forgetting = new Forgetting(
      host,
      { kind: "compaction", reason, before, only },
      { actor, signal, dryRun },
    );
    const archive =
      options.archive === undefined || dryRun ? undefined : await Archive.open(options.archive);
    const scan = new CompactionScan(forgetting, {
      before,
      end,
      firstHead: head,
      kinds: only ?? unitKinds,
      dryRun,
      archive,
    });
    try {
      await scan.references.catchUp(connection, head);
      while (await forgetting.slice((writeScope) => scan.slice(writeScope))) {
        await scan.surveyLargeGraph(signal);
        options.onProgress?.({ done: scan.after, total: end });
      }
    } finally {
      await archive?.close();
    }
    const stale = dryRun ? [] : await forgetting.refold("keep");
    forgetting.end();
    return { ...scan.report, stale };
  });
}

/**
 * Returns the telemetry subjects that no longer have an item or a run. An item and a run may have
 * the same id, and then share their telemetry.
 */
async function orphanedSubjects(
  writeScope: WriteScope,
  units: readonly CompactionUnit[],
): Promise<(Scope & { subject: string })[]> {
  const orphaned = [];
  for (const {
    events: [first],
    subjects = [],
  } of units) {
    if (!first) continue;
    const scope = { realm: first.realm, namespace: first.namespace };
    const rows = new Rows(writeScope, { scope, root: false });
    for (const subject of subjects)
      if (!(await rows.get(items, subject)) && !(await rows.get(runs, subject)))
        orphaned.push({ ...scope, subject });
  }
  return orphaned;
}

/** A neighbour that has lost links keeps a note of that only until its own removal. */
async function noteRemovedUnits(
  transaction: Transaction,
  units: readonly CompactionUnit[],
): Promise<void> {
  const leaving = new Map<string, StoredEvent>();
  for (const {
    leavesGraph,
    events: [first],
  } of units)
    if (leavesGraph !== undefined && first)
      leaving.set(rowId(first, itemStream(leavesGraph)), first);
  const partial = new Set(
    units.flatMap(({ events, roundsOf, isSuperseded, leavesGraph }) => {
      if (roundsOf || isSuperseded) return events;
      if (leavesGraph === undefined) return [];
      return events.filter(
        (one) => oppositeLinks.has(one.type) && !leaving.has(rowId(one, one.stream)),
      );
    }),
  );
  const events = units.flatMap((unit) => unit.events);
  await noteRemovals(transaction, events, { isPartial: (event) => partial.has(event) });
  for (const first of leaving.values()) await dropStreamNote(transaction, first);
}

interface ScanOptions {
  readonly before: string;
  /** The `seq` of the last event before the time `before`. */
  readonly end: number;
  readonly firstHead: number;
  readonly kinds: readonly UnitKind[];
  readonly dryRun: boolean;
  readonly archive: Archive | undefined;
}

/** The state of one compaction's scan of the log. */
class CompactionScan {
  readonly references = new References();
  after = 0;
  readonly report = {
    events: 0,
    removed: Object.fromEntries(unitKinds.map((kind) => [kind, 0])) as Record<UnitKind, number>,
    heldBy: [] as CompactReport["heldBy"],
    tooLarge: 0,
  };
  readonly #forgetting: Forgetting;
  readonly #options: ScanOptions;
  readonly #finders: typeof finders;
  readonly #memos = { stuckItems: new Set<string>(), cursors: new Map<string, number>() };
  /**
   * A bitmap of the events in this slice's units, with 32 `seq`s per key. A dry run removes
   * nothing, so it keeps the bitmap across slices.
   */
  readonly #taken = new Map<number, number>();
  /** The last `seq` that may be removed, which consumers hold back. */
  #limit = 0;
  #forgotten: Pick<Forgotten, "waiting"> = {};
  /** The large graph that the scan has come to, before and after its survey. */
  #graph: LargeGraph | SurveyedGraph | undefined;

  constructor(forgetting: Forgetting, options: ScanOptions) {
    this.#forgetting = forgetting;
    this.#options = options;
    this.#finders = finders.filter(({ kinds }) =>
      kinds.some((kind) => options.kinds.includes(kind)),
    );
  }

  /**
   * Finds and removes one slice of units. Returns whether more of the log remains to be scanned.
   */
  async slice(writeScope: WriteScope): Promise<boolean> {
    const { transaction } = writeScope.batch;
    const { archive } = this.#options;
    await archive?.prepare();
    const followers = await this.#followers(transaction);
    this.#forgotten = forgottenIn(transaction.state);
    const holders = (await transaction.consumers()).filter(
      ({ checkpoint }) => checkpoint < this.#options.end,
    );
    this.report.heldBy = holders.map(({ realm, namespace, name, checkpoint }) => ({
      realm,
      namespace,
      name,
      checkpoint,
    }));
    this.#limit = holders.reduce(
      (least, { checkpoint }) => Math.min(least, checkpoint),
      this.#options.end,
    );
    await this.references.catchUp(transaction, transaction.state.head);
    for (const memo of Object.values(this.#memos)) if (memo.size > maxMemoEntries) memo.clear();
    if (!this.#options.dryRun) this.#taken.clear();

    const units = await this.#gather(writeScope);
    const events = units.flatMap((unit) => unit.events);
    const isLast = this.after >= this.#limit && !this.#graph;
    if (
      isLast &&
      this.report.events === 0 &&
      events.length < minBookkeepingEvents &&
      units.every(({ counts }) => !counts)
    )
      return false;
    this.report.events += events.length;
    for (const { counts } of units)
      for (const kind of unitKinds) this.report.removed[kind] += counts?.[kind] ?? 0;
    if (this.#options.dryRun || events.length === 0) return !isLast;

    const rewrite = await planRemoval(transaction, events, { isArchived: archive !== undefined });
    await archive?.add(rewrite.removed);
    await removeRows(writeScope, units);
    await noteRemovedUnits(transaction, units);
    if (liveEntry(transaction.state.catalog, reports))
      await dropReports(transaction, await orphanedSubjects(writeScope, units));
    const types = new Set(events.map(({ type }) => type));
    const last = rewrite.removed.at(-1)?.event.seq ?? 0;
    await this.#forgetting.seal(writeScope, {
      rewrite,
      stale: followers
        .filter((one) => one.types?.some((type) => types.has(type)) ?? true)
        .map(({ entry }) => entry),
      changes: ({ compactedThrough }, seq) => ({
        compactedThrough: Math.max(compactedThrough, last),
        compactedAt: seq,
      }),
    });
    return !isLast;
  }

  /** Surveys the large graph that the last slice came to, if any. It takes no lock. */
  async surveyLargeGraph(signal: AbortSignal): Promise<void> {
    if (!(this.#graph instanceof LargeGraph)) return;
    const { runtime } = this.#forgetting;
    const head = await runtime.connection.head();
    const graph = new SurveyedGraph(this.#graph, head);
    const access = { scope: graph.scope, root: false };
    await graph.survey(async (use) => {
      await nextTurn();
      signal.throwIfAborted();
      await readCurrent(runtime, (source) =>
        use(this.#searchOf(runtime.connection, head, new Rows(source, access))),
      );
    }, this.#memos.stuckItems);
    this.#graph = graph.isDone ? undefined : graph;
  }

  /** Returns the other tables that may have folded the events to remove. Throws if a user's
   * projection could change and does not declare `followsCompaction`.
   */
  async #followers(
    transaction: Transaction,
  ): Promise<{ entry: CatalogEntry; types?: readonly string[] }[]> {
    const mayBeRemoved = matcher({ types: this.#finders.flatMap(({ removes }) => removes) });
    const followers = [];
    for (const entry of otherTables(this.#forgetting.runtime, transaction)) {
      const { name, version, shadow } = entry;
      if (name.startsWith("records.") || name === itemWords.name) continue;
      const folding = await foldingOf(transaction, entry);
      followers.push({ entry, types: folding?.types });
      if (isBuiltInName(name) || shadow || folding?.followsCompaction) continue;
      const folded = folding?.types.find((type) =>
        mayBeRemoved({ realm: "", namespace: "", stream: "", type }),
      );
      if (folding && !folded) continue;
      const problem = folded
        ? `folds ${folded}, so it would change; give it followsCompaction: true, keep that kind, or drop it`
        : "has not recorded which events it folds; write once with an engine that has it, or drop it";
      throw new FoldworkError(
        "conflict",
        `projection ${quote(name)} version ${version} ${problem}`,
        { projection: name, version },
      );
    }
    return followers;
  }

  async #gather(writeScope: WriteScope): Promise<CompactionUnit[]> {
    const { transaction } = writeScope.batch;
    const { erasing } = forgottenIn(transaction.state);
    const types = this.#finders.flatMap(({ at }) => at.map(({ type }) => type));
    const deadline = performance.now() + sliceBounds.ms;
    const units: CompactionUnit[] = [];
    let [count, bytes] = [0, 0];
    const isFull = (): boolean =>
      count >= sliceBounds.events || bytes >= sliceBounds.bytes || performance.now() > deadline;
    const add = async (
      scope: Scope,
      find: (search: Search) => Promise<CompactionUnit | undefined>,
    ): Promise<void> => {
      if (erasing.includes(scope.realm)) return;
      const { realm, namespace } = scope;
      const rows = new Rows(writeScope, { scope: { realm, namespace }, root: false });
      const unit = await find(this.#searchOf(transaction, transaction.state.head, rows)).catch(
        (error: unknown) => {
          if (error instanceof LargeGraph) this.#graph = error;
          else if (!(error instanceof NotRemovable)) throw error;
        },
      );
      const events = unit?.events.filter(({ seq }) => this.#take(seq)) ?? [];
      if (events.length > 0) units.push({ ...unit, events });
      count += events.length;
      bytes += events.reduce((sum, { data }) => sum + data.length, 0);
    };

    const graph = this.#graph;
    if (graph instanceof SurveyedGraph) {
      const isOver = (): boolean => graph.isDone || erasing.includes(graph.scope.realm);
      do await add(graph.scope, (search) => graph.next(search));
      while (!isOver() && !isFull());
      if (isOver()) this.#graph = undefined;
      return units;
    }
    while (this.after < this.#limit && !isFull()) {
      const page = await readPage(transaction, {
        types,
        after: this.after,
        through: this.#limit,
        hashes: true,
        limit: 250,
      });
      for (const event of page.events) {
        const finder = this.#finders.find(({ at }) => at.some(({ type }) => type === event.type));
        if (finder && !this.#isTaken(event.seq))
          await add(event, (search) => finder.find(event, search));
        this.after = event.seq;
        if (isFull() || this.#graph) return units;
      }
      this.after = page.through;
    }
    return units;
  }

  #searchOf(log: Log, head: number, rows: Rows): Search {
    const { before, kinds, firstHead } = this.#options;
    const { scope } = rows;
    const read = async (range: LogRange): Promise<StoredEvent[]> => {
      const events: StoredEvent[] = [];
      let bytes = 0;
      for await (const one of readEach(log, { ...range, hashes: true })) {
        // A user's own event may be in any stream, and is never removed.
        if (this.#isTaken(one.seq) || !isBuiltInType(one.type)) continue;
        // A stream with a pending redaction stays. Otherwise its id could be reused, and the redaction would hit the new entity's data.
        if (
          one.seq > this.#limit ||
          one.at >= before ||
          awaitsRedaction(this.#forgotten, scope, one.stream)
        )
          throw new NotRemovable();
        bytes += one.data.length;
        if (events.push(one) > maxStreamSize.events || bytes > maxStreamSize.bytes) {
          this.report.tooLarge++;
          throw new NotRemovable();
        }
      }
      return events;
    };
    return {
      ...this.#memos,
      log,
      head,
      firstHead,
      references: this.references,
      rows,
      wants: (kind) => kinds.includes(kind),
      isTaken: (seq) => this.#isTaken(seq),
      eventsOf: (stream, after = 0, through = head) => read({ ...scope, stream, after, through }),
      async eventsAt(seqs) {
        const events: StoredEvent[] = [];
        for (const seq of seqs) events.push(...(await read(only(seq))));
        return events;
      },
    };
  }

  #isTaken(seq: number): boolean {
    return ((this.#taken.get(Math.floor(seq / 32)) ?? 0) & (1 << (seq % 32))) !== 0;
  }

  /** Marks an event as part of a unit. Returns false if it was already marked. */
  #take(seq: number): boolean {
    if (this.#isTaken(seq)) return false;
    const key = Math.floor(seq / 32);
    this.#taken.set(key, (this.#taken.get(key) ?? 0) | (1 << (seq % 32)));
    return true;
  }
}
