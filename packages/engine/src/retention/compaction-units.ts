// Defines what compaction removes. A unit is a set of events that can be removed together without
// changing any remaining row. A row that outlives its events is first "restated": a new event
// records its current state.

import type { Frozen } from "@foldwork/events";
import * as events from "@foldwork/events";
import {
  bindingStream,
  type EventDefinition,
  importStream,
  itemStream,
  type Scope,
} from "@foldwork/events";
import type { Item } from "@foldwork/projections";
import * as tables from "@foldwork/projections";
import { type AnyProjection, collect, isLive, type Rows, rowId } from "@foldwork/projections";
import { decodeForFold } from "../log/codec.ts";
import { findLast, readEach } from "../log/read.ts";
import type { Log, StoredEvent } from "../store/port.ts";
import type { References } from "./references.ts";
import { findRounds } from "./rounds.ts";

export const unitKinds = [
  "items",
  "jobs",
  "runs",
  "tasks",
  "requests",
  "bindings",
  "signals",
  "occurrences",
] as const;

/** A kind of unit that `compact` removes. `items` means the items that are not jobs. */
export type UnitKind = (typeof unitKinds)[number];

export interface CompactionUnit {
  readonly events: readonly StoredEvent[];
  /** What the unit adds to the report's counts. Unset for the engine's own bookkeeping. */
  readonly counts?: Partial<Record<UnitKind, number>>;
  /** The projections whose rows are deleted with the unit, if its events touched them. */
  readonly owns?: readonly AnyProjection[];
  /** Set if a later event supersedes the unit's events, so that no row needs restating. */
  readonly isSuperseded?: boolean;
  /** Set if the unit is a live job's past rounds. That job is restated. */
  readonly roundsOf?: Frozen<Item>;
  /** The ids of the items or runs whose telemetry is removed with the unit. */
  readonly subjects?: readonly string[];
}

/** The context of a `Finder`. `rows` is limited to the scope of the event passed to `find`. */
export interface Search {
  /**
   * The head when the compaction began. Events that the compaction appends must not affect what it
   * removes.
   */
  readonly firstHead: number;
  readonly log: Log;
  readonly head: number;
  readonly rows: Rows;
  readonly references: References;
  wants(kind: UnitKind): boolean;
  isTaken(seq: number): boolean;
  /**
   * Returns a stream's built-in events that are not yet in a unit. Throws `NotRemovable` if one of
   * them cannot be removed.
   */
  eventsOf(stream: string, after?: number, through?: number): Promise<StoredEvent[]>;
  /**
   * The row ids of linked items that are known not to be removable. The set lasts across slices, to
   * avoid repeating the search.
   */
  readonly stuckItems: Set<string>;
  /** For each stream that is compacted in parts, the `seq` after which its next part begins. */
  readonly cursors: Map<string, number>;
}

/** Thrown when a unit must be kept, as when it is too recent, too large or still in use. */
export class NotRemovable extends Error {}

/** Finds one sort of unit, starting from an event that may end it. */
interface Finder {
  /** The finder runs if any of these kinds is being compacted. */
  readonly kinds: readonly UnitKind[];
  /** The event types for which `find` is called. */
  readonly at: readonly EventDefinition[];
  /** The event types that the finder may remove. `*` is a wildcard. */
  readonly removes: readonly string[];
  find(event: StoredEvent, search: Search): Promise<CompactionUnit | undefined>;
}

/** The fields of built-in events that compaction reads to find related events and rows. */
interface Pointers {
  readonly id?: string;
  readonly key?: string;
  readonly run?: string;
  readonly target?: string;
  readonly scheduleId?: string;
  readonly until?: string;
  readonly to?: number;
  readonly sequence?: number;
  readonly ordinal?: number;
  readonly step?: { readonly child?: string };
  readonly ids?: readonly string[];
  readonly keys?: readonly string[];
}

const dataOf = (event: StoredEvent): Pointers => decodeForFold(event).data as Pointers;
const placeOf = ({ realm, namespace, stream }: StoredEvent): Scope & { stream: string } => ({
  realm,
  namespace,
  stream,
});

const itemTables = [
  tables.items,
  tables.waits,
  tables.evidence,
  tables.jobSteps,
  tables.jobSignals,
  tables.edges,
  tables.bindings,
];
const bindingTypes = [
  "attention.bound",
  "attention.paused",
  "attention.resumed",
  "attention.superseded",
  "attention.stopped",
];

/**
 * Finds a closed item's unit. Items that were ever linked, by an edge or as a job and its step's
 * child, are removed together.
 */
async function findItems(closed: StoredEvent, search: Search): Promise<CompactionUnit | undefined> {
  const { rows, references, stuckItems } = search;
  const members = new Set<string>([dataOf(closed).id ?? ""]);
  const found: StoredEvent[] = [];
  const counts = { items: 0, jobs: 0, bindings: 0 };
  try {
    for (const id of members) {
      const item = await rows.get(tables.items, id);
      if (!item) continue;
      const kind = item.job === undefined ? "items" : "jobs";
      if (
        isLive(item) ||
        (item.slot?.until ?? "") > rows.now ||
        references.isNamed(closed, id) ||
        !search.wants(kind) ||
        stuckItems.has(rowId(closed, id))
      )
        throw new NotRemovable();
      counts[kind]++;
      const own = await search.eventsOf(itemStream(id));
      const parts = [own, await search.eventsOf(importStream(id))];
      for (const binding of references.bindingsOf(closed, id))
        parts.push((await findBinding(binding, search))?.events.slice() ?? []);
      counts.bindings += parts.slice(2).filter((part) => part.length > 0).length;
      for (const event of parts.flat()) found.push(event);

      const edges = [
        ...(await collect(rows.scan(tables.edges, { equals: [id] }))),
        ...(await collect(rows.scan(tables.edges, { index: "to", equals: [id] }))),
      ];
      const children = own
        .filter(({ type }) => type === events.JobStepRecorded.type)
        .map((event) => dataOf(event).step?.child);
      // A child can be removed alone once its step has left its caller's journal, as at the end of
      // a round.
      const { caller } = item;
      const isAwaited =
        caller && (await rows.get(tables.jobSteps, [caller.id, caller.step]))?.step.child === id;
      const isToCaller = ({ kind, from, to }: events.Link): boolean =>
        kind === "derived_from" && from === id && to === caller?.id;
      const others = [
        ...edges.flatMap(({ row }) => (isToCaller(row) ? [] : [row.from, row.to])),
        ...references.unlinkedFrom(closed, id),
        ...children,
        isAwaited ? caller.id : undefined,
      ];
      for (const other of others) if (other !== undefined) members.add(other);
    }
  } catch (error) {
    if (members.size > 1) for (const id of members) stuckItems.add(rowId(closed, id));
    throw error;
  }
  return { events: found, counts, owns: itemTables, subjects: [...members] };
}

/**
 * Finds an ended binding's unit. Its events added one to its item's count of bindings and then
 * subtracted one, so removing them leaves the item's row unchanged.
 */
async function findBinding(id: string, search: Search): Promise<CompactionUnit | undefined> {
  const status = (await search.rows.get(tables.bindings, id))?.status;
  if (status === "active" || status === "paused") throw new NotRemovable();
  return {
    events: await search.eventsOf(bindingStream(id)),
    counts: { bindings: 1 },
    owns: [tables.bindings],
  };
}

/** Finds a mailbox's events up to `ended`, except for the signals that were not yet handled. */
async function findSignals(
  ended: StoredEvent,
  search: Search,
): Promise<CompactionUnit | undefined> {
  const { log, head, rows, cursors } = search;
  const key = rowId(ended, ended.stream);
  const past = (): Promise<StoredEvent[]> =>
    search.eventsOf(ended.stream, cursors.get(key), ended.seq);
  const isSignal = ({ type }: StoredEvent): boolean => type === events.MailboxSignalled.type;
  if (ended.type === events.MailboxRemoved.type) {
    // A recreated mailbox numbers its signals from 1 again, so any existing rows belong to the new
    // mailbox and must stay.
    const whole = await past();
    return {
      events: whole,
      counts: { signals: whole.filter(isSignal).length },
      isSuperseded: true,
    };
  }
  const [removal] = await log.events({
    ...placeOf(ended),
    types: [events.MailboxRemoved.type],
    after: ended.seq,
    through: head,
    limit: 1,
  });
  if (removal) return undefined;

  const { target = "", to = 0 } = dataOf(ended);
  const handledThrough = ended.type === events.MailboxCompleted.type ? to : 0;
  const found: StoredEvent[] = [];
  let firstKept = ended.seq + 1;
  for (const event of await past()) {
    const { sequence = 0 } = isSignal(event) ? dataOf(event) : {};
    if (sequence > handledThrough && (await rows.get(tables.signals, [target, sequence])))
      firstKept = Math.min(firstKept, event.seq);
    else found.push(event);
  }
  cursors.set(key, firstKept - 1);
  return {
    events: found,
    counts: { signals: found.filter(isSignal).length },
    owns: [tables.signals],
  };
}

async function findOccurrence(
  closed: StoredEvent,
  search: Search,
): Promise<CompactionUnit | undefined> {
  const { scheduleId = "", ordinal = 0 } = dataOf(closed);
  // Keep an occurrence that fired while the clock was ahead: it stops that time from firing again.
  const row = await search.rows.get(tables.occurrences, [scheduleId, ordinal]);
  if (row?.startedAt && row.dueAt > search.rows.now) return undefined;
  const isOwn = (event: StoredEvent): boolean =>
    event.type.startsWith("occurrence.") && dataOf(event).ordinal === ordinal;
  const planned = await findLast(
    search.log,
    { ...placeOf(closed), types: [events.OccurrencePlanned.type] },
    closed.seq,
    isOwn,
  );
  const stretch = await search.eventsOf(closed.stream, (planned?.seq ?? 1) - 1, closed.seq);
  return {
    events: stretch.filter(isOwn),
    counts: { occurrences: 1 },
    owns: [tables.occurrences, tables.receipts],
  };
}

/**
 * Returns a finder for prune events. A prune event is kept while any event that it pruned remains.
 */
function pruning(field: "ids" | "keys", streamOf: (key: string) => string): Finder["find"] {
  return async (pruned, { log, isTaken }) => {
    const { realm, namespace, seq } = pruned;
    for (const key of dataOf(pruned)[field] ?? []) {
      for await (const event of readEach(log, {
        realm,
        namespace,
        stream: streamOf(key),
        after: 0,
        through: seq,
      }))
        if (!isTaken(event.seq)) return undefined;
    }
    return { events: [pruned] };
  };
}

const runTables = [
  tables.runs,
  tables.stepDefinitions,
  tables.stepNeeds,
  tables.stepStates,
  tables.resourceWaits,
  tables.attempts,
  tables.pushedOutputs,
  tables.deadlines,
];
const superseding = [
  events.LogSealed,
  events.NumbersRestated,
  events.MailboxRestated,
  events.JobRestated,
  events.ScheduleRestated,
];

export const finders: readonly Finder[] = [
  {
    kinds: ["items", "jobs"],
    at: [events.ItemClosed],
    removes: ["item.*", "edge.*", "foldwork.item_*", "foldwork.job_*", ...bindingTypes],
    find: findItems,
  },
  {
    kinds: ["jobs"],
    at: [events.JobStepsDropped],
    removes: ["item.*", "foldwork.job_*"],
    find: findRounds,
  },
  {
    // Lane events are removed strictly in order, so the remaining events of an emptied lane still
    // fold to no row.
    kinds: ["items", "jobs"],
    at: [events.LaneMoved, events.LanesRestated],
    removes: [events.LaneMoved.type],
    find: async (event) => ({ events: [event] }),
  },
  {
    kinds: ["items", "jobs"],
    at: [events.RateUsed],
    removes: [events.RateUsed.type],
    async find(event, { rows }) {
      const isOver = (dataOf(event).until ?? "") <= rows.now;
      return isOver ? { events: [event], owns: [tables.rateUses] } : undefined;
    },
  },
  {
    kinds: ["bindings"],
    at: [events.AttentionStopped, events.AttentionSuperseded],
    removes: bindingTypes,
    find: (event, search) => findBinding(dataOf(event).id ?? "", search),
  },
  {
    kinds: ["bindings"],
    at: [events.AttentionPruned],
    removes: [events.AttentionPruned.type],
    find: pruning("ids", bindingStream),
  },
  {
    kinds: ["runs"],
    at: [events.RunClosed],
    removes: ["run.*", "foldwork.run_*"],
    find: async (event, search) => ({
      events: await search.eventsOf(event.stream),
      counts: { runs: 1 },
      owns: runTables,
      subjects: [dataOf(event).run ?? ""],
    }),
  },
  {
    kinds: ["tasks"],
    at: [events.OutboxCompleted, events.OutboxDiscarded],
    removes: ["outbox.*", "foldwork.task_*"],
    async find(event, search) {
      // The task's key may have been reused since a prune.
      if ((await search.rows.get(tables.tasks, dataOf(event).key ?? ""))?.settledAt === null)
        return undefined;
      return {
        events: await search.eventsOf(event.stream),
        counts: { tasks: 1 },
        owns: [tables.tasks, tables.stalledTasks],
      };
    },
  },
  {
    kinds: ["tasks"],
    at: [events.OutboxPruned],
    removes: [],
    find: pruning("keys", (key) => `task/${key}`),
  },
  {
    kinds: ["requests"],
    at: [events.RequestRecorded],
    removes: ["request.*", "foldwork.request_*"],
    find: async (event, search) => ({
      events: await search.eventsOf(event.stream),
      counts: { requests: 1 },
      owns: [tables.requests],
    }),
  },
  {
    kinds: ["signals"],
    at: [events.MailboxCompleted, events.MailboxCleared, events.MailboxRemoved],
    removes: ["mailbox.*"],
    find: findSignals,
  },
  {
    kinds: ["occurrences"],
    at: [events.OccurrenceClosed],
    removes: ["occurrence.*"],
    find: findOccurrence,
  },
  {
    kinds: unitKinds,
    at: superseding,
    removes: [events.LogSealed.type, "foldwork.*_restated"],
    async find(event, { log, firstHead }) {
      const [later] = await log.events({
        ...placeOf(event),
        types: [event.type],
        after: event.seq,
        through: firstHead,
        limit: 1,
      });
      return later && { events: [event], isSuperseded: true };
    },
  },
];
