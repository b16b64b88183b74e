// The rules of a schedule as a whole: which times are planned, missed and superseded.
import {
  FoldworkError,
  OccurrenceClosed,
  OccurrencePlanned,
  propertyOf,
  quote,
  ScheduleDeleted,
  type ScheduleFields,
  SchedulePaused,
  ScheduleResumed,
  sameJson,
  type Trigger,
  timeAfter,
  toJson,
} from "@foldwork/events";
import { type Agenda, maxLive, plannedOf, type ScheduleRow } from "@foldwork/projections";
import { requireStatus } from "../../kernel/checks.ts";
import type { Decision } from "../../kernel/command-context.ts";
import { Times } from "./times.ts";

const superseding = ["trigger", "target", "misfire", "overlap", "missingTarget", "retry"] as const;

/** The fields of the patch that differ from the schedule's. */
export function changesTo(
  schedule: ScheduleRow,
  patch: Partial<ScheduleFields>,
): Partial<ScheduleFields> {
  requireStatus(name(schedule), schedule.phase, "change it", "active", "paused");
  const differs = ([field, value]: [string, unknown]): boolean =>
    !sameJson(toJson(value, field), propertyOf(schedule, field));
  return Object.fromEntries(Object.entries(patch).filter(differs));
}

export function supersedes(changes: Partial<ScheduleFields>): boolean {
  return superseding.some((field) => field in changes);
}

/**
 * The first time of a new recurring trigger: not before `now`, and after `through`, the latest time
 * that is already accounted for.
 */
export function firstTime(
  schedule: { trigger: Trigger; createdAt: string },
  through: string | null,
  now: string,
): string | null {
  const times = new Times(schedule);
  if (through !== null && through >= now) return times.after(through);
  return schedule.trigger.kind === "interval" ? times.from(now) : times.after(now);
}

export function plan(schedule: ScheduleRow, agenda: Agenda, dueAt: string): Decision {
  const unplanned = new Times(schedule).after(dueAt);
  return [OccurrencePlanned.of({ ...next(schedule, agenda), dueAt, manual: false, unplanned })];
}

export function trigger(schedule: ScheduleRow, agenda: Agenda, now: string): Decision {
  requireStatus(name(schedule), schedule.phase, "trigger it", "active");
  requireRoom(schedule, agenda);
  const { unplanned } = agenda;
  return [OccurrencePlanned.of({ ...next(schedule, agenda), dueAt: now, manual: true, unplanned })];
}

export function requireRoom(schedule: ScheduleRow, { live }: Agenda): void {
  if (live.length < maxLive) return;
  throw new FoldworkError(
    "limit_exceeded",
    `${name(schedule)} has ${maxLive} live occurrences; let some end first`,
  );
}

/**
 * The changes that a rewind makes to a schedule. An interval without `startAt` begins at the
 * schedule's creation. If the clock was ahead at that time, the interval begins now instead.
 */
export function rewound({ trigger, createdAt }: ScheduleRow, now: string): Partial<ScheduleFields> {
  const beginsAhead =
    trigger.kind === "interval" && trigger.startAt === undefined && createdAt > now;
  return beginsAhead ? { trigger: { ...trigger, startAt: now } } : {};
}

/**
 * Closes as `misfired` every planned occurrence that the policy finds too late. The first of them
 * records the whole span of missed times.
 */
export function misfire(schedule: ScheduleRow, agenda: Agenda, now: string): Decision {
  const planned = plannedOf(agenda);
  const from = planned[0]?.dueAt ?? now;
  const times = new Times(schedule);
  const policy = schedule.misfire;
  const oldestKept =
    policy.kind === "latest"
      ? times.lastUpTo(now, from)
      : timeAfter(now, -(policy.kind === "skip" ? policy.graceMs : policy.withinMs));
  const to = times.lastUpTo(timeAfter(oldestKept, -1), from);
  const unplanned = agenda.unplanned && agenda.unplanned <= to ? times.after(to) : agenda.unplanned;
  return planned
    .filter(({ dueAt }) => dueAt <= to)
    .map(({ ordinal }, place) =>
      OccurrenceClosed.of({
        scheduleId: schedule.id,
        ordinal,
        phase: "misfired",
        attempt: 0,
        failure: "too_late",
        ...(place === 0 && { missed: { from, to }, unplanned }),
      }),
    );
}

/** The span of times that are due but will never fire, because the trigger is ending. */
export function abandoned(
  schedule: ScheduleRow,
  agenda: Agenda,
  now: string,
): { from: string; to: string } | undefined {
  const from = plannedOf(agenda)[0]?.dueAt;
  if (from === undefined || from > now) return undefined;
  return { from, to: new Times(schedule).lastUpTo(now, from) };
}

export function pause(schedule: ScheduleRow): Decision {
  requireStatus(name(schedule), schedule.phase, "pause it", "active", "paused");
  return schedule.phase === "paused" ? [] : [SchedulePaused.of({ id: schedule.id })];
}

export function resume(schedule: ScheduleRow): Decision {
  requireStatus(name(schedule), schedule.phase, "resume it", "active", "paused");
  return schedule.phase === "active" ? [] : [ScheduleResumed.of({ id: schedule.id })];
}

export function remove({ id, phase }: ScheduleRow): Decision {
  return phase === "deleted" ? [] : [ScheduleDeleted.of({ id })];
}

function next(
  { id, revision }: ScheduleRow,
  { ordinal }: Agenda,
): { scheduleId: string; ordinal: number; revision: number } {
  return { scheduleId: id, ordinal: ordinal + 1, revision };
}

export function name({ id }: ScheduleRow): string {
  return `schedule ${quote(id)}`;
}
