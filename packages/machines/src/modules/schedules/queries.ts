import { field, occurrencePhases, type Trigger } from "@foldwork/events";
import {
  maybeText,
  type Occurrence,
  occurrenceSchema,
  occurrences,
  type Page,
  type Rows,
  receiptSchema,
  receipts,
  schedulePhases,
  schedules,
  text,
} from "@foldwork/projections";
import { z } from "zod";
import { query } from "../../kernel/operation.ts";
import {
  byStatus,
  isWide,
  listOptions,
  listRows,
  order,
  pageOf,
  statusFilter,
} from "../../kernel/query.ts";
import { trigger } from "./inputs.ts";
import { loadSchedule, rowsOfSchedule, type Schedule, scheduleSchema, shown } from "./load.ts";
import { nextActionOf, reach } from "./queue.ts";
import { Times } from "./times.ts";

const byId = z.strictObject({ id: field.id });
const listQuery = listOptions.extend({
  phase: statusFilter(schedulePhases).optional(),
  labels: field.labels.default([]).describe("only those with all these labels"),
});
const occurrenceQuery = listOptions.extend({
  order,
  scheduleId: field.id.optional().describe("only those of this schedule"),
  phase: statusFilter(occurrencePhases).optional(),
  from: field.time.optional().describe("only those due at this time or later"),
  to: field.time.optional().describe("only those due at this time or earlier"),
});
const usual = ["active", "paused"] as const;

export const get = query({
  name: "schedules.get",
  summary: "Show a schedule and its policies",
  args: ["id"],
  input: byId,
  output: scheduleSchema.optional(),
  route: "/schedules/:id",
  reads: rowsOfSchedule,
  async run(rows, { id }) {
    const schedule = await rows.get(schedules, id);
    return schedule && shown(rows, schedule);
  },
});

export const list = query({
  name: "schedules.list",
  summary: "List schedules, by default the active and paused ones",
  input: listQuery,
  output: pageOf(scheduleSchema),
  cli: { defaults: { phase: usual } },
  route: "/schedules",
  run: listSchedules,
});

export { occurrenceList as occurrences, receiptList as receipts };

const occurrenceList = query({
  name: "schedules.occurrences",
  summary: "List occurrences by their due time",
  input: occurrenceQuery,
  output: pageOf(occurrenceSchema),
  cli: { names: { scheduleId: "schedule" } },
  route: "/occurrences",
  run: listOccurrences,
});

const receiptList = query({
  name: "schedules.receipts",
  summary: "List what came of a schedule's occurrences, oldest first",
  args: ["id"],
  input: byId.extend({
    ...field.page,
    ordinal: field.seq.optional().describe("only this occurrence"),
  }),
  output: pageOf(receiptSchema),
  route: "/schedules/:id/receipts",
  async run(rows, { id, ordinal, ...page }) {
    await loadSchedule(rows, id);
    return listRows(rows, receipts, page, [
      { equals: ordinal === undefined ? [id] : [id, ordinal] },
    ]);
  },
});

export const nextActionAt = query({
  name: "schedules.nextActionAt",
  summary: "Say when a driver next has something to do",
  input: reach,
  output: maybeText,
  run: nextActionOf,
});

/**
 * The query behind `schedules.preview`, whose method takes the id or the trigger as its first
 * argument.
 */
export const preview = query({
  name: "schedules.preview",
  summary: "List the next times of a schedule, or of a trigger",
  input: z
    .strictObject({
      id: field.id.optional(),
      trigger: trigger.optional(),
      after: field.time.optional(),
      count: z.int().min(1).max(1000).default(5),
    })
    .refine(
      ({ id, trigger }) => (id === undefined) !== (trigger === undefined),
      "give an id or a trigger",
    ),
  output: z.array(text),
  run: async (rows, { id = "", trigger, after = rows.now, count }) =>
    timesAfter(
      trigger ? { trigger, createdAt: after } : await loadSchedule(rows, id),
      after,
      count,
    ),
});

function timesAfter(
  schedule: { trigger: Trigger; createdAt: string },
  after: string,
  count: number,
): string[] {
  const times = new Times(schedule);
  const all: string[] = [];
  for (let time = times.after(after); time !== null; time = times.after(time)) {
    if (all.push(time) === count) break;
  }
  return all;
}

async function listSchedules(
  rows: Rows,
  filter: z.output<typeof listQuery>,
): Promise<Page<Schedule>> {
  const page = await listRows(
    rows,
    schedules,
    filter,
    byStatus("status", filter.phase ?? usual),
    (row) => filter.labels.every((label) => row.labels.includes(label)),
  );
  const all: Schedule[] = [];
  for (const schedule of page.rows) all.push(await shown(rows, schedule));
  return { ...page, rows: all };
}

function listOccurrences(
  rows: Rows,
  filter: z.output<typeof occurrenceQuery>,
): Promise<Page<Occurrence>> {
  const { scheduleId, phase = occurrencePhases, from: gte, to: lte } = filter;
  const ranges =
    scheduleId === undefined || isWide(filter)
      ? byStatus("status", phase)
      : byStatus("schedule", phase, scheduleId);
  const bounded = ranges.map((range) => ({ ...range, gte, lte }));
  const keep = (row: Occurrence): boolean => (scheduleId ?? row.scheduleId) === row.scheduleId;
  return listRows(rows, occurrences, filter, bounded, keep);
}
