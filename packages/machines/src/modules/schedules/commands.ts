// The commands on a schedule as a whole.

import {
  FoldworkError,
  ScheduleCreated,
  type ScheduleFields,
  ScheduleItemsDisowned,
  ScheduleRewound,
  ScheduleUpdated,
  type Trigger,
} from "@foldwork/events";
import type { Agenda } from "@foldwork/projections";
import {
  agendas,
  type Occurrence,
  occurrenceSchema,
  plannedOf,
  reachedAt,
  type ScheduleRow,
  schedules,
} from "@foldwork/projections";
import { z } from "zod";
import { type RevisionOptions, requireRevision } from "../../kernel/checks.ts";
import type { CommandContext } from "../../kernel/command-context.ts";
import { newId } from "../../kernel/ids.ts";
import { operation } from "../../kernel/operation.ts";
import { transitionsOn } from "../../kernel/transition.ts";
import { cancelDeclined } from "../jobs/versions.ts";
import { planNext, refill, ScheduleDriver } from "./drive.ts";
import * as inputs from "./inputs.ts";
import {
  hasFired,
  loadAgenda,
  loadOccurrence,
  loadSchedule,
  rowsOfSchedule,
  type Schedule,
  scheduleSchema,
  shown,
} from "./load.ts";
import { close } from "./occurrence-rules.ts";
import * as rules from "./rules.ts";

const finishDue = {
  finishDue: z.boolean().default(false).describe("let the occurrences that are already due finish"),
};

const transition = transitionsOn({
  module: "schedules",
  key: "id",
  address: inputs.address,
  output: scheduleSchema,
  reads: rowsOfSchedule,
  load: async (ctx, input) => shown(ctx.rows, await load(ctx, input)),
  async change(ctx, { id }, decision) {
    await ctx.emit(decision);
    return finish(ctx, id);
  },
});

export const create = operation({
  name: "schedules.create",
  kind: "command",
  right: "admin",
  summary: "Create a schedule, from a trigger and a target",
  hasInputArgument: true,
  input: inputs.newSchedule,
  output: scheduleSchema,
  cli: { words: "schedule add" },
  async run(ctx, input): Promise<Schedule> {
    const id = input.id ?? newId(ctx);
    const known = await ctx.rows.get(schedules, id);
    if (known && known.phase !== "deleted") {
      throw new FoldworkError("conflict", `${rules.name(known)} exists; upsert or update it`, {
        id,
      });
    }
    const fields = inputs.withDefaults(id, input);
    const unplanned = await startOf(ctx, { id, trigger: fields.trigger, createdAt: ctx.now });
    const inherited = known ? (await loadAgenda(ctx.rows, id)).liveItems : 0;
    await ctx.emit([ScheduleCreated.of({ id, ...fields, unplanned })]);
    if (inherited > 0) await ctx.emit([ScheduleItemsDisowned.of({ id })]);
    return finish(ctx, id);
  },
});

export const upsert = operation({
  name: "schedules.upsert",
  kind: "command",
  right: "admin",
  summary: "Create a schedule, or update the one with this id to match",
  hasInputArgument: true,
  input: inputs.newSchedule.extend({ id: inputs.id, ...finishDue }),
  output: scheduleSchema,
  cli: { words: "schedule add" },
  async run(ctx, { finishDue, ...input }): Promise<Schedule> {
    const known = await ctx.rows.get(schedules, input.id);
    if (!known || known.phase === "deleted") return create.run(ctx, input);
    return revise(ctx, known, inputs.withDefaults(input.id, input), finishDue);
  },
});

export const update = operation({
  name: "schedules.update",
  kind: "command",
  right: "admin",
  summary: "Replace some fields of a schedule",
  args: ["id"],
  hasInputArgument: true,
  input: inputs.address.extend({ ...inputs.patch.shape, ...finishDue }),
  output: scheduleSchema,
  cli: { examples: ["backup --overlap queue --finish-due"] },
  run: async (ctx, { id, expectedRevision, finishDue, ...patch }) =>
    revise(ctx, await load(ctx, { id, expectedRevision }), patch, finishDue),
});

export const rewind = operation({
  name: "schedules.rewind",
  kind: "command",
  right: "admin",
  summary: "Revive a schedule after a clock that ran ahead",
  args: ["id"],
  input: inputs.address.extend({
    refire: z
      .boolean()
      .default(false)
      .describe("also fire the times that have fired early, when they come"),
  }),
  output: scheduleSchema,
  async run(ctx, { refire, ...subject }): Promise<Schedule> {
    const { rows, now } = ctx;
    const schedule = await load(ctx, subject);
    const { id } = schedule;
    const before = await loadAgenda(rows, id);
    const skipping = (before.firedAhead ?? "") > now;
    if (reachedAt(before) <= now && !(refire && skipping)) return shown(rows, schedule);
    await supersedeLater(ctx, id, before);
    await ctx.emit([ScheduleRewound.of({ id, refire })]);

    if (schedule.phase === "deleted") return shown(rows, schedule);
    const changes = rules.rewound(schedule, now);
    const { trigger = schedule.trigger } = changes;
    const unplanned =
      trigger.kind === "once" && refire && trigger.at > now
        ? trigger.at
        : await startOf(ctx, { ...schedule, trigger });
    await ctx.emit([ScheduleUpdated.of({ id, changes, unplanned })]);
    return finish(ctx, id);
  },
});

export const pause = transition(
  "pause",
  "admin",
  "Stop a schedule from firing until it is resumed",
  {},
  rules.pause,
);

export const resume = transition(
  "resume",
  "admin",
  "Let a schedule fire again; its misfire policy decides on missed times",
  {},
  rules.resume,
);

export { remove as delete };

const remove = transition(
  "delete",
  "admin",
  "End a schedule, and keep its receipts",
  {},
  async (schedule, _input, _now, ctx) => {
    await supersede(ctx, schedule, true);
    return rules.remove(schedule);
  },
);

export const trigger = operation({
  name: "schedules.trigger",
  kind: "command",
  right: "admin",
  summary: "Fire a schedule once now, under its overlap policy",
  args: ["id"],
  input: inputs.address,
  output: occurrenceSchema,
  async run(ctx, input): Promise<Occurrence> {
    const schedule = await load(ctx, input);
    const agenda = await loadAgenda(ctx.rows, input.id);
    await ctx.emit(rules.trigger(schedule, agenda, ctx.now));
    await new ScheduleDriver().advance(ctx, input.id);
    return loadOccurrence(ctx.rows, input.id, agenda.ordinal + 1);
  },
});

async function revise(
  ctx: CommandContext,
  schedule: ScheduleRow,
  patch: Partial<ScheduleFields>,
  finishDue: boolean,
): Promise<Schedule> {
  const { id } = schedule;
  const changes = rules.changesTo(schedule, patch);
  if (Object.keys(changes).length === 0) return shown(ctx.rows, schedule);
  const { trigger } = changes;
  let unplanned: string | null | undefined;
  if (rules.supersedes(changes) && finishDue) {
    if (trigger) await planAllDue(ctx, schedule);
    const agenda = await loadAgenda(ctx.rows, id);
    await supersedeLater(ctx, id, agenda);
    const later = plannedOf(agenda).find(({ dueAt }) => dueAt > ctx.now);
    unplanned = trigger
      ? await startOf(ctx, { ...schedule, trigger })
      : (later?.dueAt ?? agenda.unplanned);
  } else if (rules.supersedes(changes)) {
    const agenda = await loadAgenda(ctx.rows, id);
    await supersede(ctx, schedule, trigger !== undefined);
    // With an unchanged trigger, replan every time that has not fired, including those already due.
    unplanned = trigger
      ? await startOf(ctx, { ...schedule, trigger })
      : (plannedOf(agenda)[0]?.dueAt ?? agenda.unplanned);
  }
  await ctx.emit([ScheduleUpdated.of({ id, changes, unplanned })]);
  if (changes.target) await cancelDeclined(ctx, id);
  return finish(ctx, id);
}

/**
 * Supersedes all live occurrences. If the trigger `ends` too, its due times that have not fired are
 * recorded as missed.
 */
async function supersede(ctx: CommandContext, schedule: ScheduleRow, ends: boolean): Promise<void> {
  const { id } = schedule;
  const before = await loadAgenda(ctx.rows, id);
  const { unplanned } = before;
  const dueUnplanned = unplanned !== null && unplanned <= ctx.now && schedule.phase !== "deleted";
  if (ends && dueUnplanned && plannedOf(before).length === 0) {
    // The missed span is recorded on an occurrence, so plan one.
    await ctx.emit(rules.plan(schedule, before, unplanned));
  }
  const agenda = await loadAgenda(ctx.rows, id);
  const span = ends ? rules.abandoned(schedule, agenda, ctx.now) : undefined;
  const carrier = plannedOf(agenda)[0]?.ordinal;
  for (const { ordinal } of agenda.live) {
    const missed = ordinal === carrier ? span : undefined;
    const occurrence = await loadOccurrence(ctx.rows, id, ordinal);
    await ctx.emit(close(occurrence, { phase: "superseded", missed }));
  }
}

/** Supersedes only the occurrences that are not due yet. */
async function supersedeLater(ctx: CommandContext, id: string, { live }: Agenda): Promise<void> {
  for (const { ordinal, dueAt } of live) {
    if (dueAt <= ctx.now) continue;
    await ctx.emit(close(await loadOccurrence(ctx.rows, id, ordinal), { phase: "superseded" }));
  }
}

/**
 * Plans an occurrence for each due time of a trigger that is being replaced, since the trigger
 * cannot plan them later.
 */
async function planAllDue(ctx: CommandContext, schedule: ScheduleRow): Promise<void> {
  await new ScheduleDriver().advance(
    ctx,
    schedule.id,
    (kind) => kind === "plan" || kind === "misfire",
  );
  for (;;) {
    const agenda = await loadAgenda(ctx.rows, schedule.id);
    if (agenda.unplanned === null || agenda.unplanned > ctx.now) return;
    rules.requireRoom(schedule, agenda);
    await planNext(ctx, schedule, agenda);
  }
}

/** The first time of a new trigger. A `once` time counts however old it is, unless it has fired. */
async function startOf(
  { rows, now }: CommandContext,
  schedule: { id: string; trigger: Trigger; createdAt: string },
): Promise<string | null> {
  const { id, trigger } = schedule;
  const agenda = await rows.get(agendas, id);
  const kept = agenda?.live.filter(({ manual }) => !manual).map(({ dueAt }) => dueAt) ?? [];
  const through = [agenda?.through ?? "", ...kept].sort().at(-1) || null;
  if (trigger.kind !== "once") return rules.firstTime(schedule, through, now);
  if (through === null || through < trigger.at) return trigger.at;
  return kept.includes(trigger.at) || (await hasFired(rows, id, trigger.at)) ? null : trigger.at;
}

async function load(
  ctx: CommandContext,
  { id, expectedRevision }: { id: string } & RevisionOptions,
): Promise<ScheduleRow> {
  const schedule = await loadSchedule(ctx.rows, id);
  requireRevision(rules.name(schedule), schedule.revision, expectedRevision);
  return schedule;
}

async function finish(ctx: CommandContext, id: string): Promise<Schedule> {
  await refill(ctx, id);
  return shown(ctx.rows, await loadSchedule(ctx.rows, id));
}
