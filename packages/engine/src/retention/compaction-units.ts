// Defines what compaction removes. A unit is a set of events that can be removed together without
// changing any remaining row. A row that outlives its events is first "restated": a new event
// records its current state.

import * as events from "@foldwork/events";
import { bindingStream, type EventDefinition, type Scope } from "@foldwork/events";
import * as tables from "@foldwork/projections";
import { rowId } from "@foldwork/projections";
import { findLast, readEach } from "../log/read.ts";
import type { StoredEvent } from "../store/port.ts";
import { findBinding, findItems } from "./finished-items.ts";
import { findRounds } from "./rounds.ts";
import { type CompactionUnit, dataOf, type Search, type UnitKind, unitKinds } from "./unit.ts";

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

const placeOf = ({ realm, namespace, stream }: StoredEvent): Scope & { stream: string } => ({
  realm,
  namespace,
  stream,
});

const bindingTypes = [
  "attention.bound",
  "attention.paused",
  "attention.resumed",
  "attention.superseded",
  "attention.stopped",
];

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
