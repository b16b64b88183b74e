import { endedPhases } from "@foldwork/events";
import {
  type Agenda,
  agendas,
  maybeText,
  merge,
  type Occurrence,
  occurrences,
  plannedOf,
  type RowName,
  type Rows,
  type ScheduleRow,
  scheduleShape,
  schedules,
  titled,
  where,
} from "@foldwork/projections";
import type { z } from "zod";
import { found } from "../../kernel/checks.ts";
import { first } from "../../kernel/due.ts";

/** A trigger, and the target that is delivered at each of the trigger's times. */
export interface Schedule extends ScheduleRow {
  /** The trigger's next time that has not fired or been skipped, or `null` if there is none. */
  readonly nextDueAt: string | null;
}

export const scheduleSchema: z.ZodType<Schedule> = titled("Schedule", {
  ...scheduleShape,
  nextDueAt: maybeText,
});

export async function loadSchedule(rows: Rows, id: string): Promise<ScheduleRow> {
  return found(await rows.get(schedules, id), "schedule", id);
}

export async function loadAgenda(rows: Rows, id: string): Promise<Agenda> {
  return found(await rows.get(agendas, id), "schedule", id);
}

export async function loadOccurrence(rows: Rows, id: string, ordinal: number): Promise<Occurrence> {
  return found(await rows.get(occurrences, [id, ordinal]), "occurrence", `${id}/${ordinal}`);
}

export function partsOfKey(key: string): [id: string, ordinal: number] {
  const cut = key.lastIndexOf("/");
  return [key.slice(0, cut), Number(key.slice(cut + 1))];
}

export function rowsOfSchedule({ id }: { id: string }): RowName[] {
  return [
    [schedules, id],
    [agendas, id],
  ];
}

export function rowsOfOccurrence(key: string): RowName[] {
  const parts = partsOfKey(key);
  return [...rowsOfSchedule({ id: parts[0] }), [occurrences, parts]];
}

export async function shown(rows: Rows, schedule: ScheduleRow): Promise<Schedule> {
  const agenda = await loadAgenda(rows.within(schedule), schedule.id);
  const next = plannedOf(agenda)[0]?.dueAt ?? agenda.unplanned;
  return Object.freeze({ ...schedule, nextDueAt: schedule.phase === "deleted" ? null : next });
}

/** Whether an occurrence for this time of the trigger was started, and has ended. */
export async function hasFired(rows: Rows, id: string, dueAt: string): Promise<boolean> {
  if ((await rows.get(agendas, id))?.firedOnce?.includes(dueAt)) return true;
  const ended = endedPhases.map((phase) =>
    rows.scan(occurrences, { index: "schedule", equals: [id, phase, dueAt] }),
  );
  const fired = where(merge(ended), ({ row }) => !row.manual && row.startedAt !== null);
  return (await first(fired)) !== undefined;
}
