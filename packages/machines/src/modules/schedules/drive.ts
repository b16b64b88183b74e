// Performs the moves of schedules that are due. A move is one transition: planning, misfiring,
// expiring, skipping or starting an occurrence. Item, job and mailbox targets are delivered here,
// and handler targets are left to workers.

import { hasCode, limits, quote, validateNow } from "@foldwork/events";
import type { Agenda, RowFault } from "@foldwork/projections";
import {
  agendas,
  type Move,
  movesOf,
  type Occurrence,
  occurrences,
  type Reach,
  type RowName,
  type ScheduleRow,
  schedules,
} from "@foldwork/projections";
import type { CommandContext } from "../../kernel/command-context.ts";
import { recordDue } from "../../kernel/due.ts";
import { createItem } from "../items/commands.ts";
import { newItem } from "../items/inputs.ts";
import { createJob } from "../jobs/commands.ts";
import { newJob } from "../jobs/inputs.ts";
import { newSignal, signal } from "../mailboxes/commands.ts";
import { hasFired, loadAgenda, loadOccurrence, loadSchedule } from "./load.ts";
import * as one from "./occurrence-rules.ts";
import * as rules from "./rules.ts";

/** How many occurrences a tick changed, by outcome. */
export interface Moved {
  planned: number;
  delivered: number;
  skipped: number;
  misfired: number;
  failed: number;
}

const everyKind = (): boolean => true;
const engineOwner = "foldwork";

const maxMoves = 5000;

/** A delivery copies its target into an event, so a large one counts as several moves. */
const bytesPerMove = limits.pageBytes / maxMoves;

/** Performs one transaction's moves, up to `maxMoves`. The rest stay due for the next one. */
export class ScheduleDriver {
  readonly moved: Moved = { planned: 0, delivered: 0, skipped: 0, misfired: 0, failed: 0 };
  /** The deliveries that their targets refused, which a worker reports. */
  readonly refusals: RowFault[] = [];
  #left = maxMoves;

  get spent(): boolean {
    return this.#left <= 0;
  }

  async all(ctx: CommandContext, reach: Reach): Promise<void> {
    const whole = await recordDue(
      ctx,
      agendas,
      reach,
      (scoped, id) => this.whole(() => this.advance(scoped, id)),
      { most: maxMoves, alongside: ({ key, row }) => rowsOfMoves(String(key), row) },
    );
    if (!whole) this.#left = 0;
  }

  /** Runs `moves`. If that throws, its writes are rolled back, so the counters are restored too. */
  async whole<T>(moves: () => Promise<T>): Promise<T> {
    const [left, moved] = [this.#left, { ...this.moved }];
    try {
      return await moves();
    } catch (error) {
      this.#left = left;
      Object.assign(this.moved, moved);
      throw error;
    }
  }

  /** Performs every due move of one schedule, of the `wanted` kinds, but starts no handler. */
  async advance(
    ctx: CommandContext,
    id: string,
    wanted: (kind: Move["kind"]) => boolean = everyKind,
  ): Promise<void> {
    for (; !this.spent; this.#left--) {
      const agenda = await loadAgenda(ctx.rows, id);
      const move = movesOf(agenda).find(
        ({ kind, at }) => at <= ctx.now && wanted(kind) && (kind !== "start" || !agenda.handler),
      );
      if (!move) return;
      const schedule = await loadSchedule(ctx.rows, id);
      if (move.kind === "plan") {
        await planNext(ctx, schedule, agenda);
        this.moved.planned++;
      } else if (move.kind === "misfire") {
        const decision = rules.misfire(schedule, agenda, ctx.now);
        await ctx.emit(decision);
        this.moved.misfired += decision.length;
      } else {
        const occurrence = await loadOccurrence(ctx.rows, id, move.ordinal);
        this.moved[await moveOne(ctx, schedule, occurrence, move.kind, this.refusals)]++;
        this.#left -= Math.floor(JSON.stringify(schedule.target).length / bytesPerMove);
      }
    }
  }
}

/**
 * The rows to preload for an agenda's moves: the schedule, the occurrences that have a move, and
 * the next occurrence to plan.
 */
function rowsOfMoves(id: string, agenda: Agenda): RowName[] {
  const ordinals = movesOf(agenda).map(({ ordinal }) => ordinal);
  return [
    [schedules, id],
    ...[...ordinals, agenda.ordinal + 1].map((one): RowName => [occurrences, [id, one]]),
  ];
}

/**
 * Plans a schedule's next occurrence. If that time already fired while the clock ran ahead, the
 * occurrence is superseded at once.
 */
export async function planNext(
  ctx: CommandContext,
  schedule: ScheduleRow,
  agenda: Agenda,
): Promise<void> {
  const dueAt = agenda.unplanned ?? ctx.now;
  await ctx.emit(rules.plan(schedule, agenda, dueAt));
  if (dueAt > (agenda.firedAhead ?? "") || !(await hasFired(ctx.rows, schedule.id, dueAt))) return;
  const occurrence = await loadOccurrence(ctx.rows, schedule.id, agenda.ordinal + 1);
  await ctx.emit(
    one.close(occurrence, { phase: "superseded", reason: "this time has fired already" }),
  );
}

/** Plans occurrences until the schedule's horizon is full. */
export function refill(ctx: CommandContext, id: string): Promise<void> {
  return new ScheduleDriver().advance(ctx, id, (kind) => kind === "plan");
}

async function moveOne(
  ctx: CommandContext,
  schedule: ScheduleRow,
  occurrence: Occurrence,
  kind: "expire" | "skip" | "start",
  refusals: RowFault[],
): Promise<keyof Moved> {
  if (kind === "start") return deliver(ctx, schedule, occurrence, refusals);
  const setting = { schedule, now: ctx.now };
  await ctx.emit(kind === "skip" ? one.skip(occurrence) : one.expire(occurrence, setting));
  return kind === "skip" ? "skipped" : "failed";
}

/**
 * Delivers an item, job or mailbox target. The delivery commits together with the end of its
 * occurrence, so it happens exactly once.
 */
async function deliver(
  outer: CommandContext,
  schedule: ScheduleRow,
  due: Occurrence,
  refusals: RowFault[],
): Promise<keyof Moved> {
  const note = (code: RowFault["code"], { message }: Error): void =>
    void refusals.push({
      key: schedule.id,
      code,
      message: `schedule ${quote(schedule.id)} could not deliver: ${message}`,
    });
  await outer.emit(one.claim(due, { owner: engineOwner }, outer.now));
  const token = outer.rows.source.head;
  const ctx = outer.causedBy(token);
  const occurrence = await loadOccurrence(ctx.rows, due.scheduleId, due.ordinal);
  const setting = { schedule, now: ctx.now };
  try {
    const itemId = await ctx.attempt(() => send(ctx, schedule, due.dueAt));
    await ctx.emit(one.close(occurrence, { phase: "completed", itemId }));
    return "delivered";
  } catch (error) {
    if (hasCode(error, "not_found")) {
      const missing = { token, target: "missing", reason: error.message } as const;
      await ctx.emit(one.dispatch(occurrence, missing, setting));
      if (schedule.missingTarget === "skip") return "skipped";
      note("not_found", error);
      return "misfired";
    }
    const codes = ["invalid_input", "conflict", "illegal_transition", "cycle"] as const;
    if (!hasCode(error, ...codes, "limit_exceeded", "projection_failed")) throw error;
    const reason = error.message;
    await ctx.emit(one.fail(occurrence, { token, reason }, setting, "delivery_refused"));
    note("conflict", error);
    return "failed";
  }
}

/** Creates the target's item or job and returns its id, or signals the target's mailbox. */
async function send(
  ctx: CommandContext,
  { id, target }: ScheduleRow,
  scheduledFor: string,
): Promise<string | undefined> {
  if (target.kind === "item") {
    const item = validateNow(newItem, target.item, "the schedule's item");
    return (await createItem(ctx, { ...item, scheduleId: id, scheduledFor })).id;
  }
  if (target.kind === "job") {
    const job = validateNow(
      newJob,
      { input: target.input, ...target.options },
      "the schedule's job",
    );
    return (await createJob(ctx, target.name, { ...job, scheduleId: id, scheduledFor })).id;
  }
  const { kind, ...given } = target;
  await signal.run(ctx, validateNow(newSignal, given, "the schedule's signal"));
  return undefined;
}
