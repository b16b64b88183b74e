// What a worker writes during one pass through a workflow. Each write is fenced by the lease.

import type { Awaitable, Json } from "@foldwork/events";
import { ItemReleased, JobPrepared, quote, timeAfter } from "@foldwork/events";
import type { Item, JobStep, Journal } from "@foldwork/projections";
import { collect, hasEnded, isUnwinding, items, jobPhase, laneOf } from "@foldwork/projections";
import type { CommandContext, Decision } from "../../kernel/command-context.ts";
import { requireLease } from "../../kernel/lease.ts";
import { followUp, ItemChanges, loadItem } from "../items/change.ts";
import * as fieldRules from "../items/field-rules.ts";
import { finishUnwinding } from "../items/rerun.ts";
import * as rules from "../items/rules.ts";
import { cancelChildren } from "../items/workflows.ts";
import { LaneChanges } from "../limits/lanes.ts";
import { liftsAt, limitsOn, restraintsOn, useRates } from "../limits/restraints.ts";
import type { Amendment, StepRecord } from "../steps/journal.ts";
import { amendStep, dropSteps, loadStep, recordStep, stepsSince } from "../steps/journal.ts";
import type { Listener } from "../steps/waits.ts";
import { endDueSteps, endNextStep, hasSignal, waitingSteps } from "../steps/waits.ts";
import { beginChild, type Child } from "./children.ts";

export type { Child, Listener };

/** A worker's hold on a job. */
export interface Held {
  readonly id: string;
  readonly token: number;
}

/** A worker's hold on a job, and how much of its journal that worker has seen. */
export interface Holder extends Held {
  readonly seen: number;
  /** Whether the function has asked for a signal. */
  readonly listens: boolean;
}

/** What a worker learns with each write. Children end steps too, so not all of it is its own. */
export interface JournalDelta {
  readonly steps: readonly JobStep[];
  readonly journal: Journal | undefined;
  readonly head: number;
  readonly now: string;
  /** Whether the job may have signals that it has not taken. Only a holder that listens is told no. */
  readonly mayHaveSignals: boolean;
  /** The job was told to end while steps ran. The worker records those, and gives the job back. */
  readonly isStopping: boolean;
}

export async function loadHeld({ rows }: CommandContext, { id, token }: Held): Promise<Item> {
  const job = await loadItem(rows, { id });
  requireLease(rules.name(job), job.lease, token);
  return job;
}

/** Makes one change to the journal under the lease. `name` is the step that it changes, if it changes only one. */
async function writing(
  ctx: CommandContext,
  holder: Holder,
  change: (job: Item) => Promise<unknown>,
  name?: string,
): Promise<JournalDelta> {
  const { rows, now } = ctx;
  const job = await loadHeld(ctx, holder);
  await change(job);
  const isAlone = name !== undefined && (job.journal?.seq ?? 0) <= holder.seen;
  const own = name === undefined ? undefined : await loadStep(rows, job.id, name);
  const since = isAlone ? [] : await stepsSince(rows, job.id, holder.seen);
  const mayHaveSignals = !holder.listens || (await hasSignal(rows, job.id));
  const { journal } = await loadItem(rows, job);
  const isStopping = jobPhase(job) === "stopping";
  return {
    steps: own ? [...since, own] : since,
    journal,
    head: rows.source.head,
    now,
    mayHaveSignals,
    isStopping,
  };
}

/** Reads what is new, and ends the steps that are due unless a signal may have to go first. */
export function catchUp(ctx: CommandContext, holder: Holder): Promise<JournalDelta> {
  return writing(
    ctx,
    { ...holder, listens: true },
    async (job) => isUnwinding(job) || endDueSteps(ctx, job.id),
  );
}

/** Ends the next step that waits, unless the function has yet to see one that ended before. */
export function endNextWait(
  ctx: CommandContext,
  holder: Holder,
  listeners: readonly Listener[],
): Promise<JournalDelta> {
  return writing(ctx, holder, async (job) => {
    const isBehind = (await stepsSince(ctx.rows, job.id, holder.seen)).some(hasEnded);
    if (!isBehind && !isUnwinding(job)) await endNextStep(ctx, job.id, listeners);
  });
}

/** A `delayMs` counts from the store's clock, and becomes the step's `wakeAt`. */
export type Entry = Omit<StepRecord, "wakeAt"> & { readonly delayMs?: number };

const timed = <Own extends { delayMs?: number }>(
  { delayMs, ...rest }: Own,
  now: string,
): Omit<Own, "delayMs"> & { wakeAt?: string } => ({
  ...rest,
  wakeAt: delayMs === undefined ? undefined : timeAfter(now, delayMs),
});

/** A job that was told to end begins no step, so such an entry is then left out. */
export function record(
  ctx: CommandContext,
  holder: Holder,
  entry: Entry,
  child?: Child,
): Promise<JournalDelta> {
  const change = async (job: Item): Promise<void> => {
    const begins = entry.status === "running" || entry.status === "waiting";
    if (begins && jobPhase(job) === "stopping") return;
    const ofChild = child && (await beginChild(ctx, job, entry.name, child));
    await recordStep(ctx, job.id, { ...timed(entry, ctx.now), ...ofChild });
  };
  return writing(ctx, holder, change, entry.name);
}

/** A step's next try within one claim counts against the rates as a claim does. If they have no room, the try waits for them. */
export function payForRetry(
  ctx: CommandContext,
  holder: Holder,
  step: JobStep,
): Promise<JournalDelta> {
  const change = async (job: Item): Promise<void> => {
    const lane = laneOf(job);
    const limits = (await limitsOn(ctx.rows, lane)).filter(({ rate }) => rate !== null);
    if (limits.length === 0) return;
    const restraints = await restraintsOn(ctx.rows, lane, limits);
    const wakeAt = liftsAt(restraints.filter(({ cause }) => cause === "rate"));
    if (wakeAt) return amendStep(ctx, job.id, step, { attempts: step.attempts, wakeAt });
    await useRates(ctx, lane, ctx.rows.source.head + 1);
    const changes = new LaneChanges();
    changes.touch(job, lane);
    await changes.record(ctx);
  };
  return writing(ctx, holder, change, step.name);
}

/** Marks a step whose branch lost a `step.race`, and cancels its child. */
export function cancelStep(
  ctx: CommandContext,
  holder: Holder,
  name: string,
): Promise<JournalDelta> {
  const change = async (job: Item): Promise<void> => {
    const step = await loadStep(ctx.rows, job.id, name);
    if (!step || hasEnded(step)) return;
    await recordStep(ctx, job.id, {
      ...step,
      status: "cancelled",
      wakeAt: undefined,
      endsAs: undefined,
    });
    const changes = new ItemChanges(ctx);
    await cancelChildren(ctx, job, [step], changes.make);
    await changes.finish(job.id);
  };
  return writing(ctx, holder, change, name);
}

export function amend(
  ctx: CommandContext,
  holder: Holder,
  step: JobStep,
  amendment: Omit<Amendment, "wakeAt"> & { delayMs?: number },
): Promise<JournalDelta> {
  return writing(
    ctx,
    holder,
    () => amendStep(ctx, holder.id, step, timed(amendment, ctx.now)),
    step.name,
  );
}

/** Gives the job back until this time, unless one of its steps can end now or has meanwhile. Then it gives the news. */
export async function park(
  ctx: CommandContext,
  holder: Holder,
  listeners: readonly Listener[],
  parkedUntil: string | null,
): Promise<JournalDelta | undefined> {
  const news = await endNextWait(ctx, holder, listeners);
  if (news.steps.length > 0) return news;
  await parkAnyway(ctx, holder, parkedUntil);
  return undefined;
}

export function parkAnyway(
  ctx: CommandContext,
  holder: Holder,
  parkedUntil: string | null,
): Promise<void> {
  return leave(ctx, holder, (job) => [
    ItemReleased.of({
      ...rules.facts(job),
      parkedUntil: jobPhase(job) === "stopping" ? undefined : parkedUntil,
    }),
  ]);
}

/** Fails a job whose function went on after the job had parked, unless a later pass has it or has got further. */
export async function failParked(
  ctx: CommandContext,
  { id, seen }: Holder,
  reason: string,
): Promise<boolean> {
  const job = await ctx.rows.get(items, id);
  if (!job || jobPhase(job) !== "parked" || (job.journal?.seq ?? 0) > seen) return false;
  await ctx.emit(rules.close(job, { status: "failed", reason }));
  await followUp(ctx, job);
  return true;
}

export function blockForRepair(
  ctx: CommandContext,
  holder: Holder,
  { name, status, reason }: JobStep,
): Promise<void> {
  const what = `${status === "repair_required" ? "" : "the undo of "}step ${quote(name)}`;
  return leave(ctx, holder, (job) =>
    // A job that was told to end must still be claimed for its undos.
    jobPhase(job) === "stopping"
      ? rules.release(job, holder)
      : rules.block(job, { token: holder.token, reason: `${what} needs repair: ${reason}` }),
  );
}

export function endUnwinding(ctx: CommandContext, holder: Holder): Promise<void> {
  return leave(ctx, holder, async (job) => {
    const decision = await finishUnwinding(ctx, job);
    return decision.length > 0 ? decision : rules.release(job, holder);
  });
}

/** The same job goes on with a new input and an empty journal. */
export async function continueAsNew(
  ctx: CommandContext,
  holder: Held,
  input: Json | undefined,
): Promise<void> {
  const job = await loadHeld(ctx, holder);
  const { id, jobVersion } = job;
  if (isUnwinding(job)) return leave(ctx, holder, () => rules.release(job, holder));
  const waiting = await collect(waitingSteps(ctx.rows, id));
  const changes = new ItemChanges(ctx);
  await dropSteps(ctx, id, await stepsSince(ctx.rows, id), true);
  await changes.make(job, [
    ...fieldRules.withInput(job, input),
    ...(job.defaults === undefined ? [] : [JobPrepared.of({ id, jobVersion })]),
    ...rules.release(job, holder),
  ]);
  await cancelChildren(ctx, job, waiting, changes.make);
  await changes.finish(id);
}

async function leave(
  ctx: CommandContext,
  holder: Held,
  decide: (job: Item) => Awaitable<Decision>,
): Promise<void> {
  const job = await loadHeld(ctx, holder);
  await ctx.emit(await decide(job));
  await followUp(ctx, job);
}
