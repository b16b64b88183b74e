// This file holds the writes that a worker makes during a pass, which is one execution of a
// workflow's function under one claim. Every write first checks the lease's token, so a worker that
// has lost its lease changes nothing. The exception is `failParked`, which runs after the lease has
// ended and checks the job's phase and journal instead. The worker is not the journal's only
// writer, since a child that finishes ends its step. So each journal write returns the steps that
// have changed since the worker last looked, and a waiting step is ended with a signal only once
// the worker has seen every step that ended earlier. `park` keeps the lease if there are changes
// that the worker has not seen. A job that is stopping begins no new step, and is released instead
// of being parked or blocked, so that it can be claimed for its undos.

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
import { blockedUntil, limitsOn, restraintsOn, useRates } from "../limits/restraints.ts";
import type { Amendment, StepRecord } from "../steps/journal.ts";
import { amendStep, dropSteps, loadStep, recordStep, stepsSince } from "../steps/journal.ts";
import type { Listener } from "../steps/waits.ts";
import { endDueSteps, endNextStep, hasSignal, waitingSteps } from "../steps/waits.ts";
import { beginChild, type Child } from "./children.ts";

export type { Child, Listener };

/** A job's id, and the token of a worker's lease on it. */
export interface Held {
  readonly id: string;
  readonly token: number;
}

/** A worker's lease on a job, and how much of the job's journal that worker has seen. */
export interface Holder extends Held {
  /** The `seq` up to which the worker has seen the journal. */
  readonly seen: number;
  /** Whether the workflow's function has waited for a signal. */
  readonly listens: boolean;
}

/**
 * The journal changes that each write returns to the worker. Child jobs also end steps, so the
 * changes may include more than the worker's own.
 */
export interface JournalDelta {
  readonly steps: readonly JobStep[];
  readonly journal: Journal | undefined;
  readonly head: number;
  readonly now: string;
  /** Whether the job may have unconsumed signals. Always true unless the holder `listens`. */
  readonly mayHaveSignals: boolean;
  /**
   * True if the job was told to end while steps were running. The worker records those steps, and
   * then releases the job.
   */
  readonly isStopping: boolean;
}

export async function loadHeld({ rows }: CommandContext, { id, token }: Held): Promise<Item> {
  const job = await loadItem(rows, { id });
  requireLease(rules.name(job), job.lease, token);
  return job;
}

/**
 * Applies one change to the journal under the lease, and returns what the worker has not yet seen.
 * `name` is the changed step, if there is only one.
 */
async function writeJournal(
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

/**
 * Returns the journal's changes, after ending the steps that are due. Ends none if the job is
 * unwinding, or if a signal may have to be delivered first.
 */
export function catchUp(ctx: CommandContext, holder: Holder): Promise<JournalDelta> {
  return writeJournal(
    ctx,
    { ...holder, listens: true },
    async (job) => isUnwinding(job) || endDueSteps(ctx, job.id),
  );
}

/** Ends the next waiting step, unless the function has yet to see a step that ended earlier. */
export function endNextWait(
  ctx: CommandContext,
  holder: Holder,
  listeners: readonly Listener[],
): Promise<JournalDelta> {
  return writeJournal(ctx, holder, async (job) => {
    const isBehind = (await stepsSince(ctx.rows, job.id, holder.seen)).some(hasEnded);
    if (!isBehind && !isUnwinding(job)) await endNextStep(ctx, job.id, listeners);
  });
}

/** A step record to write. `delayMs` is added to the store's time to become the step's `wakeAt`. */
export type Entry = Omit<StepRecord, "wakeAt"> & { readonly delayMs?: number };

const withWakeAt = <Own extends { delayMs?: number }>(
  { delayMs, ...rest }: Own,
  now: string,
): Omit<Own, "delayMs"> & { wakeAt?: string } => ({
  ...rest,
  wakeAt: delayMs === undefined ? undefined : timeAfter(now, delayMs),
});

/**
 * Records a step, and starts its child if it has one. A job that is stopping begins no step, so a
 * `running` or `waiting` entry is then ignored.
 */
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
    await recordStep(ctx, job.id, { ...withWakeAt(entry, ctx.now), ...ofChild });
  };
  return writeJournal(ctx, holder, change, entry.name);
}

/**
 * Counts a step's retry within one claim against the rate limits, as a claim would be counted. If a
 * rate is exhausted, postpones the retry until the rate allows it.
 */
export function chargeRetryToRates(
  ctx: CommandContext,
  holder: Holder,
  step: JobStep,
): Promise<JournalDelta> {
  const change = async (job: Item): Promise<void> => {
    const lane = laneOf(job);
    const limits = (await limitsOn(ctx.rows, lane)).filter(({ rate }) => rate !== null);
    if (limits.length === 0) return;
    const restraints = await restraintsOn(ctx.rows, lane, limits);
    const wakeAt = blockedUntil(restraints.filter(({ cause }) => cause === "rate"));
    if (wakeAt) return amendStep(ctx, job.id, step, { attempts: step.attempts, wakeAt });
    await useRates(ctx, lane, ctx.rows.source.head + 1);
    const changes = new LaneChanges();
    changes.touch(job, lane);
    await changes.record(ctx);
  };
  return writeJournal(ctx, holder, change, step.name);
}

/** Cancels a step whose branch lost a `step.race`, and cancels its child. */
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
  return writeJournal(ctx, holder, change, name);
}

export function amend(
  ctx: CommandContext,
  holder: Holder,
  step: JobStep,
  amendment: Omit<Amendment, "wakeAt"> & { delayMs?: number },
): Promise<JournalDelta> {
  return writeJournal(
    ctx,
    holder,
    () => amendStep(ctx, holder.id, step, withWakeAt(amendment, ctx.now)),
    step.name,
  );
}

/**
 * Releases the job until `parkedUntil`, and returns `undefined`. If a step can end now, or has
 * changed since the worker last looked, keeps the lease and returns the changes instead.
 */
export async function park(
  ctx: CommandContext,
  holder: Holder,
  listeners: readonly Listener[],
  parkedUntil: string | null,
): Promise<JournalDelta | undefined> {
  const delta = await endNextWait(ctx, holder, listeners);
  if (delta.steps.length > 0) return delta;
  await forcePark(ctx, holder, parkedUntil);
  return undefined;
}

/** Releases the job until `parkedUntil`, without checking for journal changes. */
export function forcePark(
  ctx: CommandContext,
  holder: Holder,
  parkedUntil: string | null,
): Promise<void> {
  return endLease(ctx, holder, (job) => [
    ItemReleased.of({
      ...rules.facts(job),
      parkedUntil: jobPhase(job) === "stopping" ? undefined : parkedUntil,
    }),
  ]);
}

/**
 * Fails a job whose function kept running after the job was parked, unless a later pass has claimed
 * the job or written to its journal. Returns whether the job was failed.
 */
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
  return endLease(ctx, holder, (job) =>
    // A job that was told to end must still be claimed for its undos.
    jobPhase(job) === "stopping"
      ? rules.release(job, holder)
      : rules.block(job, { token: holder.token, reason: `${what} needs repair: ${reason}` }),
  );
}

export function endUnwinding(ctx: CommandContext, holder: Holder): Promise<void> {
  return endLease(ctx, holder, async (job) => {
    const decision = await finishUnwinding(ctx, job);
    return decision.length > 0 ? decision : rules.release(job, holder);
  });
}

/** Releases the job to run again under the same id, with a new input and an empty journal. */
export async function continueAsNew(
  ctx: CommandContext,
  holder: Held,
  input: Json | undefined,
): Promise<void> {
  const job = await loadHeld(ctx, holder);
  const { id, jobVersion } = job;
  if (isUnwinding(job)) return endLease(ctx, holder, () => rules.release(job, holder));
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

/** Checks the lease, then emits a decision that ends it, and any follow-up events. */
async function endLease(
  ctx: CommandContext,
  holder: Held,
  decide: (job: Item) => Awaitable<Decision>,
): Promise<void> {
  const job = await loadHeld(ctx, holder);
  await ctx.emit(await decide(job));
  await followUp(ctx, job);
}
