import {
  defaultRetry,
  type Event,
  ScheduleCreated,
  ScheduleDeleted,
  type ScheduleFields,
  SchedulePaused,
  ScheduleResumed,
  ScheduleUpdated,
  scheduleFields,
} from "@foldwork/events";
import { z } from "zod";
import { defineProjection, type Mutable } from "../../kernel/define.ts";
import { begunBy, type Tracked, text, trackedShape, untracked, whole } from "../shared.ts";

export const schedulePhases = ["active", "paused", "deleted"] as const;
export type SchedulePhase = (typeof schedulePhases)[number];

export interface ScheduleRow extends ScheduleFields, Tracked {
  readonly id: string;
  readonly phase: SchedulePhase;
  /** Increases with each change to the schedule's fields or phase. */
  readonly revision: number;
}

export const scheduleShape = {
  ...scheduleFields.shape,
  id: text,
  phase: z.enum(schedulePhases),
  revision: whole,
  ...trackedShape,
};

const blank: Mutable<ScheduleRow> = {
  id: "",
  name: "",
  description: null,
  labels: [],
  trigger: { kind: "once", at: "" },
  target: { kind: "handler", name: "" },
  misfire: { kind: "latest" },
  overlap: "skip",
  missingTarget: "misfire",
  retry: defaultRetry,
  horizon: { count: 1, days: null },
  phase: "active",
  revision: 0,
  ...untracked,
};

const key = (event: Event<{ id: string }>): string => event.data.id;

function revise(
  schedule: Mutable<ScheduleRow>,
  { at }: Event<unknown>,
  changes: Partial<ScheduleRow>,
): void {
  Object.assign(schedule, changes, { revision: schedule.revision + 1, updatedAt: at });
}

export const schedules = defineProjection({
  name: "schedules",
  version: 1,
  schema: z.object(scheduleShape),
  initial: () => blank,
  indexes: { status: { by: (schedule) => [schedule.phase], counted: 1, across: "namespaces" } },
})
  .on(ScheduleCreated, {
    key,
    reduce: (schedule, event) => {
      const { unplanned, ...fields } = event.data;
      revise(schedule, event, { ...fields, ...begunBy(event), phase: "active" });
    },
  })
  .on(ScheduleUpdated, { key, reduce: (row, event) => revise(row, event, event.data.changes) })
  .on(SchedulePaused, { key, reduce: (row, event) => revise(row, event, { phase: "paused" }) })
  .on(ScheduleResumed, { key, reduce: (row, event) => revise(row, event, { phase: "active" }) })
  .on(ScheduleDeleted, { key, reduce: (row, event) => revise(row, event, { phase: "deleted" }) });
