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
import type { Core } from "../../kernel/core.ts";
import { newId } from "../../kernel/ids.ts";
import { operation } from "../../kernel/operation.ts";
import { transitionsOn } from "../../kernel/transition.ts";
import { cancelDeclined } from "../jobs/versions.ts";
import { Drive, planNext, refill } from "./drive.ts";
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
  load: async (core, input) => shown(core.rows, await load(core, input)),
  async change(core, { id }, decision) {
    await core.emit(decision);
    return finish(core, id);
  },
});

export const create = operation({
  name: "schedules.create",
  kind: "command",
  right: "admin",
  summary: "Make a schedule, from a trigger and a target",
  hasInputArgument: true,
  input: inputs.newSchedule,
  output: scheduleSchema,
  cli: { words: "schedule add" },
  async run(core, input): Promise<Schedule> {
    const id = input.id ?? newId(core);
    const known = await core.rows.get(schedules, id);
    if (known && known.phase !== "deleted") {
      throw new FoldworkError("conflict", `${rules.name(known)} exists; upsert or update it`, {
        id,
      });
    }
    const fields = inputs.withDefaults(id, input);
    const unplanned = await startOf(core, { id, trigger: fields.trigger, createdAt: core.now });
    const inherited = known ? (await loadAgenda(core.rows, id)).liveItems : 0;
    await core.emit([ScheduleCreated.of({ id, ...fields, unplanned })]);
    if (inherited > 0) await core.emit([ScheduleItemsDisowned.of({ id })]);
    return finish(core, id);
  },
});

export const upsert = operation({
  name: "schedules.upsert",
  kind: "command",
  right: "admin",
  summary: "Make a schedule, or make the one with this id match",
  hasInputArgument: true,
  input: inputs.newSchedule.extend({ id: inputs.id, ...finishDue }),
  output: scheduleSchema,
  cli: { words: "schedule add" },
  async run(core, { finishDue, ...input }): Promise<Schedule> {
    const known = await core.rows.get(schedules, input.id);
    if (!known || known.phase === "deleted") return create.run(core, input);
    return revise(core, known, inputs.withDefaults(input.id, input), finishDue);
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
  run: async (core, { id, expectedRevision, finishDue, ...patch }) =>
    revise(core, await load(core, { id, expectedRevision }), patch, finishDue),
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
  async run(core, { refire, ...subject }): Promise<Schedule> {
    const { rows, now } = core;
    const schedule = await load(core, subject);
    const { id } = schedule;
    const before = await loadAgenda(rows, id);
    const skipping = (before.firedAhead ?? "") > now;
    if (reachedAt(before) <= now && !(refire && skipping)) return shown(rows, schedule);
    await supersedeLater(core, id, before);
    await core.emit([ScheduleRewound.of({ id, refire })]);

    if (schedule.phase === "deleted") return shown(rows, schedule);
    const changes = rules.rewound(schedule, now);
    const { trigger = schedule.trigger } = changes;
    const unplanned =
      trigger.kind === "once" && refire && trigger.at > now
        ? trigger.at
        : await startOf(core, { ...schedule, trigger });
    await core.emit([ScheduleUpdated.of({ id, changes, unplanned })]);
    return finish(core, id);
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
  async (schedule, _input, _now, core) => {
    await supersede(core, schedule, true);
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
  async run(core, input): Promise<Occurrence> {
    const schedule = await load(core, input);
    const agenda = await loadAgenda(core.rows, input.id);
    await core.emit(rules.trigger(schedule, agenda, core.now));
    await new Drive().advance(core, input.id);
    return loadOccurrence(core.rows, input.id, agenda.ordinal + 1);
  },
});

async function revise(
  core: Core,
  schedule: ScheduleRow,
  patch: Partial<ScheduleFields>,
  finishDue: boolean,
): Promise<Schedule> {
  const { id } = schedule;
  const changes = rules.changesTo(schedule, patch);
  if (Object.keys(changes).length === 0) return shown(core.rows, schedule);
  const { trigger } = changes;
  let unplanned: string | null | undefined;
  if (rules.supersedes(changes) && finishDue) {
    if (trigger) await planAllDue(core, schedule);
    const agenda = await loadAgenda(core.rows, id);
    await supersedeLater(core, id, agenda);
    const later = plannedOf(agenda).find(({ dueAt }) => dueAt > core.now);
    unplanned = trigger
      ? await startOf(core, { ...schedule, trigger })
      : (later?.dueAt ?? agenda.unplanned);
  } else if (rules.supersedes(changes)) {
    const agenda = await loadAgenda(core.rows, id);
    await supersede(core, schedule, trigger !== undefined);
    // Under the same trigger, the times that have not fired are planned again, the due ones too.
    unplanned = trigger
      ? await startOf(core, { ...schedule, trigger })
      : (plannedOf(agenda)[0]?.dueAt ?? agenda.unplanned);
  }
  await core.emit([ScheduleUpdated.of({ id, changes, unplanned })]);
  if (changes.target) await cancelDeclined(core, id);
  return finish(core, id);
}

/** When the trigger `ends` too, the times that it leaves due are recorded as passed over. */
async function supersede(core: Core, schedule: ScheduleRow, ends: boolean): Promise<void> {
  const { id } = schedule;
  const before = await loadAgenda(core.rows, id);
  const { unplanned } = before;
  const dueUnplanned = unplanned !== null && unplanned <= core.now && schedule.phase !== "deleted";
  if (ends && dueUnplanned && plannedOf(before).length === 0) {
    // The span needs an occurrence to carry it.
    await core.emit(rules.plan(schedule, before, unplanned));
  }
  const agenda = await loadAgenda(core.rows, id);
  const span = ends ? rules.abandoned(schedule, agenda, core.now) : undefined;
  const carrier = plannedOf(agenda)[0]?.ordinal;
  for (const { ordinal } of agenda.live) {
    const missed = ordinal === carrier ? span : undefined;
    const occurrence = await loadOccurrence(core.rows, id, ordinal);
    await core.emit(close(occurrence, { phase: "superseded", missed }));
  }
}

/** Supersedes only the occurrences that are not due yet. */
async function supersedeLater(core: Core, id: string, { live }: Agenda): Promise<void> {
  for (const { ordinal, dueAt } of live) {
    if (dueAt <= core.now) continue;
    await core.emit(close(await loadOccurrence(core.rows, id, ordinal), { phase: "superseded" }));
  }
}

/** A trigger that ends can plan nothing later, so each time that it has left due gets its occurrence now. */
async function planAllDue(core: Core, schedule: ScheduleRow): Promise<void> {
  await new Drive().advance(core, schedule.id, (kind) => kind === "plan" || kind === "misfire");
  for (;;) {
    const agenda = await loadAgenda(core.rows, schedule.id);
    if (agenda.unplanned === null || agenda.unplanned > core.now) return;
    rules.requireRoom(schedule, agenda);
    await planNext(core, schedule, agenda);
  }
}

/** The first time of a new trigger. A single instant counts however old it is, unless it has fired. */
async function startOf(
  { rows, now }: Core,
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
  core: Core,
  { id, expectedRevision }: { id: string } & RevisionOptions,
): Promise<ScheduleRow> {
  const schedule = await loadSchedule(core.rows, id);
  requireRevision(rules.name(schedule), schedule.revision, expectedRevision);
  return schedule;
}

async function finish(core: Core, id: string): Promise<Schedule> {
  await refill(core, id);
  return shown(core.rows, await loadSchedule(core.rows, id));
}
