// The commands on a schedule as a whole.
import {
  endedPhases,
  FoldworkError,
  ScheduleCreated,
  type ScheduleFields,
  ScheduleUpdated,
  type Trigger,
} from "@foldwork/events";
import {
  agendas,
  merge,
  type Occurrence,
  occurrences,
  plannedOf,
  type ScheduleRow,
  schedules,
  where,
} from "@foldwork/projections";
import type { z } from "zod";
import { type BuiltIn, type Core, defineBuiltIn } from "../built-in.ts";
import { requireRevision } from "../checks.ts";
import { first } from "../due.ts";
import { newId } from "../ids.ts";
import { Drive, refill } from "./drive.ts";
import * as inputs from "./inputs.ts";
import { loadAgenda, loadOccurrence, loadSchedule, type Schedule, shown } from "./load.ts";
import { close } from "./occurrence-rules.ts";
import * as rules from "./rules.ts";

type Subject = z.output<typeof inputs.subject>;

export const create = defineBuiltIn({
  name: "schedules.create",
  input: inputs.newSchedule,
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
    await core.emit([ScheduleCreated.of({ id, ...fields, unplanned })]);
    return finish(core, id);
  },
});

export const upsert = defineBuiltIn({
  name: "schedules.upsert",
  input: inputs.newSchedule.extend({ id: inputs.id }),
  async run(core, input): Promise<Schedule> {
    const known = await core.rows.get(schedules, input.id);
    if (!known || known.phase === "deleted") return create.run(core, input);
    return revise(core, known, inputs.withDefaults(input.id, input));
  },
});

export const update = defineBuiltIn({
  name: "schedules.update",
  input: inputs.subject.extend(inputs.patch.shape),
  run: async (core, { id, expectedRevision, ...patch }) =>
    revise(core, await load(core, { id, expectedRevision }), patch),
});

export const pause = transition("pause", (core, schedule) => core.emit(rules.pause(schedule)));
export const resume = transition("resume", (core, schedule) => core.emit(rules.resume(schedule)));
export const remove = transition("delete", async (core, schedule) => {
  await supersede(core, schedule, true);
  await core.emit(rules.remove(schedule));
});

export const trigger = defineBuiltIn({
  name: "schedules.trigger",
  input: inputs.subject,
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
): Promise<Schedule> {
  const { id } = schedule;
  const changes = rules.changesTo(schedule, patch);
  if (Object.keys(changes).length === 0) return shown(core.rows, schedule);
  const { trigger } = changes;
  let unplanned: string | null | undefined;
  if (rules.supersedes(changes)) {
    const agenda = await loadAgenda(core.rows, id);
    await supersede(core, schedule, trigger !== undefined);
    // Under the same trigger, the times that have not fired are planned again, the due ones too.
    unplanned = trigger
      ? await startOf(core, { ...schedule, trigger })
      : (plannedOf(agenda)[0]?.dueAt ?? agenda.unplanned);
  }
  await core.emit([ScheduleUpdated.of({ id, changes, unplanned })]);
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

/** The first time of a new trigger. A single instant counts however old it is, unless it has fired. */
async function startOf(
  { rows, now }: Core,
  schedule: { id: string; trigger: Trigger; createdAt: string },
): Promise<string | null> {
  const { id, trigger } = schedule;
  const through = (await rows.get(agendas, id))?.through ?? null;
  if (trigger.kind !== "once") return rules.firstTime(schedule, through, now);
  if (through === null || through < trigger.at) return trigger.at;
  const ended = endedPhases.map((phase) =>
    rows.scan(occurrences, { index: "schedule", equals: [id, phase, trigger.at] }),
  );
  const fired = where(merge(ended), ({ row }) => !row.manual && row.startedAt !== null);
  return (await first(fired)) ? null : trigger.at;
}

async function load(core: Core, { id, expectedRevision }: Subject): Promise<ScheduleRow> {
  const schedule = await loadSchedule(core.rows, id);
  requireRevision(rules.name(schedule), schedule.revision, expectedRevision);
  return schedule;
}

async function finish(core: Core, id: string): Promise<Schedule> {
  await refill(core, id);
  return shown(core.rows, await loadSchedule(core.rows, id));
}

function transition(
  name: string,
  change: (core: Core, schedule: ScheduleRow) => Promise<void>,
): BuiltIn<Subject, Schedule> {
  return defineBuiltIn({
    name: `schedules.${name}`,
    input: inputs.subject,
    async run(core, input) {
      await change(core, await load(core, input));
      return finish(core, input.id);
    },
  });
}
