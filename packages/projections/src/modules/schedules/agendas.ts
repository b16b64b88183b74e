// A schedule's agenda is one row with all the state that decides its next action. As a result, a
// schedule that is paused, or queued behind its own work, is in no index that a claim reads.

import {
  type Event,
  ItemClosed,
  ItemCreated,
  ItemReopened,
  OccurrenceAttemptFailed,
  OccurrenceClaimed,
  OccurrenceClosed,
  OccurrencePlanned,
  OccurrenceReleased,
  OccurrenceRenewed,
  ScheduleCreated,
  ScheduleDeleted,
  type ScheduleFields,
  ScheduleItemsDisowned,
  SchedulePaused,
  ScheduleRestated,
  ScheduleResumed,
  ScheduleRewound,
  ScheduleUpdated,
  scheduleFields,
  timeAfter,
} from "@foldwork/events";
import { z } from "zod";
import { defineProjection } from "../../kernel/define.ts";
import { maybeText, text, wakeIndex, whole } from "../shared.ts";

/** A live occurrence. A `waiting` occurrence has never been claimed. */
interface Entry {
  ordinal: number;
  dueAt: string;
  manual: boolean;
  state: "waiting" | "leased" | "retrying";
  /** The due time, the lease's expiry or the retry time, depending on `state`. */
  at: string | null;
}

interface AgendaRow extends Pick<ScheduleFields, "misfire" | "overlap" | "horizon"> {
  active: boolean;
  /** The handler's name, or `null` for a target that the engine delivers itself. */
  handler: string | null;
  ordinal: number;
  unplanned: string | null;
  /** The latest due time that fired or was skipped. */
  through: string | null;
  /** When the schedule last planned one of its trigger's times, or was rewound. */
  plannedAt: string;
  /** Set by a rewind: the latest due time that may have fired early, while the clock was ahead. */
  firedAhead?: string;
  /** The latest times of `once` triggers that fired, and whose occurrences were compacted. */
  firedOnce?: readonly string[];
  live: Entry[];
  liveItems: number;
  /**
   * The ids of the schedule's own live items. Set only once the schedule has disowned the items of
   * a deleted schedule with the same id.
   */
  ownItems?: string[];
}

export type Agenda = Readonly<Omit<AgendaRow, "live" | "ownItems">> & {
  readonly live: readonly Readonly<Entry>[];
};

/** An action that a schedule needs, due at the time `at`. */
export interface Move {
  readonly kind: "expire" | "misfire" | "plan" | "skip" | "start";
  readonly at: string;
  readonly ordinal: number;
}

/** The maximum number of a schedule's occurrences in flight, whatever its `overlap` policy. */
export const maxLive = 1000;

const dayMs = 86_400_000;
const earliestTime = "0000-01-01T00:00:00.000Z";

/** Returns a schedule's upcoming actions in priority order. The first that is due runs first. */
export function movesOf(agenda: Agenda): Move[] {
  if (!agenda.active) return [];
  const { live, horizon, unplanned } = agenda;
  const moves: Move[] = [];
  const add = (kind: Move["kind"], at: string | null, ordinal: number): void => {
    if (at !== null) moves.push({ kind, at, ordinal });
  };
  for (const { state, at, ordinal } of live) if (state === "leased") add("expire", at, ordinal);
  const planned = plannedOf(agenda);
  if (planned[0]) add("misfire", misfireAt(agenda, planned[0], planned[1]), planned[0].ordinal);
  if (unplanned !== null && planned.length < horizon.count) {
    const at = horizon.days === null ? earliestTime : timeAfter(unplanned, -horizon.days * dayMs);
    add("plan", at, agenda.ordinal + 1);
  }
  for (const { state, at, ordinal } of live) if (state === "retrying") add("start", at, ordinal);
  const next = live.find(({ state }) => state === "waiting");
  const kind = next && admission(agenda);
  if (kind) add(kind, next.at, next.ordinal);
  return moves;
}

/** Returns the occurrences that the trigger planned and that have never been claimed. */
export function plannedOf({ live }: Agenda): Readonly<Entry>[] {
  return live.filter(({ state, manual }) => state === "waiting" && !manual);
}

export function overlapOf({
  misfire,
  overlap,
}: Pick<Agenda, "misfire" | "overlap">): Agenda["overlap"] {
  return misfire.kind === "catch_up" ? "queue" : overlap;
}

/**
 * Returns the time of the next action that any driver can take: anything but starting a handler.
 */
export function agendaWakeAt(agenda: Agenda): string | null {
  return earliest(movesOf(agenda).filter(({ kind }) => kind !== "start" || !agenda.handler));
}

export function handlerDueAt(agenda: Agenda): string | null {
  return agenda.handler ? earliest(movesOf(agenda).filter(({ kind }) => kind === "start")) : null;
}

/**
 * Returns the latest clock time that a schedule has acted on. If that time is in the future, the
 * clock has stepped back.
 */
export function reachedAt({ through, plannedAt }: Agenda): string {
  return through !== null && through > plannedAt ? through : plannedAt;
}

function earliest(moves: readonly Move[]): string | null {
  return moves.map(({ at }) => at).sort()[0] ?? null;
}

/** Returns the time from which an unclaimed occurrence counts as misfired, or `null` for never. */
function misfireAt(
  { misfire, unplanned }: Agenda,
  { dueAt }: Entry,
  following?: Entry,
): string | null {
  if (misfire.kind === "latest") return following?.dueAt ?? unplanned;
  return timeAfter(dueAt, (misfire.kind === "skip" ? misfire.graceMs : misfire.withinMs) + 1);
}

/**
 * Decides whether the next waiting occurrence starts or is skipped when it is due. Returns
 * `undefined` while it has to queue.
 */
function admission(agenda: Agenda): "start" | "skip" | undefined {
  const inFlight = agenda.live.filter(({ state }) => state !== "waiting").length;
  const overlap = overlapOf(agenda);
  if (overlap === "allow") return inFlight < maxLive ? "start" : undefined;
  if (inFlight + agenda.liveItems === 0) return "start";
  return overlap === "skip" ? "skip" : undefined;
}

const blank: AgendaRow = {
  active: true,
  handler: null,
  misfire: { kind: "latest" },
  overlap: "skip",
  horizon: { count: 1, days: null },
  ordinal: 0,
  unplanned: null,
  through: null,
  plannedAt: "",
  live: [],
  liveItems: 0,
};

const ofSchedule = ({ data }: Event<{ id: string }>): string => data.id;
const key = ({ data }: Event<{ scheduleId?: string }>): string | undefined => data.scheduleId;

function applyFields(agenda: AgendaRow, fields: Partial<ScheduleFields>): void {
  const { target, misfire = agenda.misfire, overlap = agenda.overlap } = fields;
  Object.assign(agenda, { misfire, overlap, horizon: fields.horizon ?? agenda.horizon });
  if (target) agenda.handler = target.kind === "handler" ? target.name : null;
}

function advanceThrough(agenda: AgendaRow, time: string): void {
  if (agenda.through === null || time > agenda.through) agenda.through = time;
}

function entryOf(agenda: AgendaRow, { data }: Event<{ ordinal: number }>): Entry {
  const entry = agenda.live.find(({ ordinal }) => ordinal === data.ordinal);
  if (entry) return entry;
  throw new Error(`occurrence ${data.ordinal} is not live`);
}

export const agendas = defineProjection({
  name: "schedules.agendas",
  version: 2,
  schema: scheduleFields.pick({ misfire: true, overlap: true, horizon: true }).extend({
    active: z.boolean(),
    handler: maybeText,
    ordinal: whole,
    liveItems: whole,
    unplanned: maybeText,
    through: maybeText,
    plannedAt: text,
    live: z.array(z.object({ ordinal: z.number(), dueAt: z.string(), state: z.string() })),
  }),
  initial: () => blank,
  indexes: {
    wake: wakeIndex<AgendaRow>(agendaWakeAt),
    reached: wakeIndex<AgendaRow>(reachedAt),
    handler: {
      // Two entries: one for claims of any handler, and one for claims of this handler.
      each(agenda) {
        const at = handlerDueAt(agenda);
        return at === null ? [] : [null, agenda.handler].map((name) => [name, at]);
      },
      across: "realms",
    },
  },
})
  .on(ScheduleCreated, {
    key: ofSchedule,
    reduce: (agenda, { data }) => {
      applyFields(agenda, data);
      agenda.active = true;
      agenda.unplanned = data.unplanned;
    },
  })
  .on(ScheduleUpdated, {
    key: ofSchedule,
    reduce: (agenda, { data }) => {
      applyFields(agenda, data.changes);
      if (data.unplanned !== undefined) agenda.unplanned = data.unplanned;
    },
  })
  .on([SchedulePaused, ScheduleResumed, ScheduleDeleted], {
    key: ofSchedule,
    reduce: (agenda, { type }) => {
      agenda.active = type === "schedule.resumed";
    },
  })
  .on(OccurrencePlanned, {
    key,
    reduce: (agenda, { at, data: { ordinal, dueAt, manual, unplanned } }) => {
      if (!manual) agenda.plannedAt = at;
      const place = agenda.live.findLastIndex((entry) => entry.dueAt <= dueAt) + 1;
      agenda.live.splice(place, 0, { ordinal, dueAt, manual, state: "waiting", at: dueAt });
      agenda.ordinal = ordinal;
      agenda.unplanned = unplanned;
    },
  })
  .on([OccurrenceClaimed, OccurrenceRenewed], {
    key,
    reduce: (agenda, event) => {
      const entry = entryOf(agenda, event);
      entry.state = "leased";
      entry.at = event.data.expiresAt;
      if (!entry.manual) advanceThrough(agenda, entry.dueAt);
    },
  })
  .on([OccurrenceReleased, OccurrenceAttemptFailed], {
    key,
    reduce: (agenda, event) => {
      const entry = entryOf(agenda, event);
      entry.state = "retrying";
      entry.at = event.data.retryAt ?? entry.dueAt;
    },
  })
  .on(OccurrenceClosed, {
    key,
    reduce: (agenda, event) => {
      const { phase, missed, unplanned } = event.data;
      const entry = entryOf(agenda, event);
      if (missed) advanceThrough(agenda, missed.to);
      if (!entry.manual && phase !== "superseded") advanceThrough(agenda, entry.dueAt);
      if (unplanned !== undefined) agenda.unplanned = unplanned;
      agenda.live.splice(agenda.live.indexOf(entry), 1);
    },
  })
  .on([ItemCreated, ItemReopened, ItemClosed], {
    key,
    reduce: (agenda, { type, data: { id } }) => {
      if (!agenda.ownItems) {
        agenda.liveItems += type === "item.closed" ? -1 : 1;
        return;
      }
      const others = agenda.ownItems.filter((own) => own !== id);
      // One live item is enough to keep the schedule busy, so only the newest ids are kept.
      agenda.ownItems = type === "item.created" ? [...others.slice(1 - maxLive), id] : others;
      agenda.liveItems = agenda.ownItems.length;
    },
  })
  .on(ScheduleItemsDisowned, {
    key: ofSchedule,
    reduce: (agenda) => {
      agenda.ownItems = [];
      agenda.liveItems = 0;
    },
  })
  .on(ScheduleRestated, {
    key: ofSchedule,
    reduce: (agenda, { data: { id, firedAhead, ownItems, ...progress } }) => {
      Object.assign(agenda, progress, { firedAhead, ownItems });
    },
  })
  .on(ScheduleRewound, {
    key: ofSchedule,
    reduce: (agenda, { at, data }) => {
      const fired = [agenda.through ?? "", agenda.firedAhead ?? ""].sort()[1];
      agenda.firedAhead = data.refire ? undefined : fired;
      agenda.plannedAt = at;
      if (agenda.through !== null && agenda.through > at) agenda.through = at;
    },
  });
