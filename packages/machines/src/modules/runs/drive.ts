// This file holds the work of a run's coordinator: it prepares attempts for the steps that can
// start, chooses which attempts to poll the executor about, times out overdue attempts, and works
// out what the run is waiting for. Nothing here calls the executor, so an attempt is committed
// before its request is dispatched. A run never has more attempts in flight than its concurrency
// allows. An attempt takes all of its step's resources or none, and blocked steps are tried before
// ready steps. Polling rotates through the open attempts with a stored cursor, so no attempt is
// starved. An attempt that times out is retried only if it is read-only, and otherwise needs
// repair.

import {
  type Resource,
  RunCursorMoved,
  RunStepBlocked,
  RunStepRequeued,
  timeAfter,
} from "@foldwork/events";
import {
  type Attempt,
  attempts,
  collect,
  deadlines,
  type Rows,
  type Run,
  type StepState,
  stepStates,
} from "@foldwork/projections";
import type { CommandContext } from "../../kernel/command-context.ts";
import { first, maxDue } from "../../kernel/due.ts";
import type { AttemptSettings } from "./attempt-rules.ts";
import { dispatchIdOf, endingOf, prepare, progress, timedOut, unitOf } from "./attempt-rules.ts";
import { Flow } from "./flow.ts";
import { runLimits, type StepRequest } from "./inputs.ts";
import {
  awaitingValidation,
  loadAttempt,
  loadDefinition,
  openAttempts,
  requestOf,
  statesOf,
} from "./load.ts";
import { firstBlocked, mustWait } from "./resources.ts";
import { freeSlots } from "./rules.ts";

/** Prepares attempts in order. Steps that were blocked go first, as they have waited longest. */
export async function prepareAttempts(
  ctx: CommandContext,
  run: Run,
  limit: number,
  settings: AttemptSettings = {},
): Promise<StepRequest[]> {
  const { rows, now } = ctx;
  const maxRequests = Math.min(limit, freeSlots(run));
  const requests: StepRequest[] = [];
  if (maxRequests <= 0) return requests;
  const retries = rows.scan(stepStates, { index: "retry", equals: [run.id], lte: now });
  await ctx.emit(
    (await collect(retries, maxDue)).map(({ row }) => RunStepRequeued.of(unitOf(row))),
  );
  for await (const step of candidates(rows, run)) {
    const request = await start(ctx, step, { ...settings, salt: run.salt });
    if (request && requests.push(request) === maxRequests) break;
  }
  return requests;
}

/**
 * Yields the steps to try to start. Each step is read with a new scan, since starting or blocking
 * the previous step changes the indexes.
 */
async function* candidates(rows: Rows, run: Run): AsyncGenerator<StepState, void> {
  for await (const { key } of blockedGroupsOf(rows, run)) {
    for (;;) {
      const step = await firstIn(rows, "blocked", run.id, String(key));
      if (!step?.blockedOn || (await mustWait(rows, step, step.blockedOn))) break;
      yield step;
    }
  }
  for (;;) {
    const step = await firstIn(rows, "ready", run.id);
    if (!step) return;
    yield step;
  }
}

async function start(
  { rows, emit }: CommandContext,
  step: StepState,
  settings: AttemptSettings,
): Promise<StepRequest | undefined> {
  const definition = await loadDefinition(rows, step);
  for (const resource of definition.resources) {
    if (!(await mustWait(rows, step, resource))) continue;
    await emit([RunStepBlocked.of({ run: step.run, step: step.step, resource })]);
    return undefined;
  }
  const unit = (step.fanOut && (await first(statesOf(rows, step, ["pending"], 1)))) || step;
  await emit(prepare(unit, definition, rows, settings));
  return requestOf(
    rows,
    await loadAttempt(rows, dispatchIdOf(rows.scope, unit, unit.attempts + 1, settings)),
  );
}

/**
 * Returns the next page of open attempts to poll, wrapping around at the end. The cursor moves
 * before the executor is polled, so an attempt that crashes its coordinator cannot starve the rest.
 */
export async function nextPage(
  { rows, emit }: CommandContext,
  run: Run,
  limit: number,
): Promise<Attempt[]> {
  const range = { index: "open", equals: [run.id, false], expected: limit + 1 };
  const page = new Map<string, Attempt>();
  for (const bound of run.cursor === null ? [{}] : [{ gt: run.cursor }, { lte: run.cursor }]) {
    const hits = await collect(rows.scan(attempts, { ...range, ...bound }), limit + 1);
    for (const { row } of hits) page.set(row.dispatchId, row);
  }
  const taken = [...page.values()].slice(0, limit);
  const cursor = page.size > limit ? (taken.at(-1)?.dispatchId ?? null) : null;
  if (cursor !== run.cursor) await emit([RunCursorMoved.of({ run: run.id, cursor })]);
  return taken;
}

/** What a run is waiting for, apart from its attempts' results. */
export interface WaitState {
  /** A step can start now. */
  readonly ready: boolean;
  readonly wakeAt: string | null;
  readonly waitsFor: readonly Resource[];
}

/** How long a run waits before it is tried again, when no event would wake it. */
export const recheckMs = 5000;

export const noWaits: WaitState = { ready: false, wakeAt: null, waitsFor: [] };

/** Times out the attempts whose deadline has passed, and returns them. */
export async function endOverdue(ctx: CommandContext, run: string): Promise<Attempt[]> {
  const { rows, now } = ctx;
  const overdue: Attempt[] = [];
  for (const { key } of await collect(
    rows.scan(deadlines, { index: "run", equals: [run], lte: now }),
  )) {
    const attempt = await loadAttempt(rows, key);
    const seen = timedOut(attempt);
    const ending = endingOf(attempt, seen);
    const flow = new Flow(ctx, run);
    if (ending) await flow.settle(attempt, ending);
    else await ctx.emit(progress(attempt, seen));
    await flow.finish();
    overdue.push(attempt);
  }
  return overdue;
}

export async function waitStateOf(rows: Rows, run: Run): Promise<WaitState> {
  const waitState = await stepsWaitState(rows, run);
  if (run.inFlight === 0) return waitState;
  const next = await first(rows.scan(deadlines, { index: "run", equals: [run.id], expected: 1 }));
  const sooner = next && (waitState.wakeAt === null || next.row.deadline < waitState.wakeAt);
  return sooner ? { ...waitState, wakeAt: next.row.deadline } : waitState;
}

async function stepsWaitState(rows: Rows, run: Run): Promise<WaitState> {
  if (freeSlots(run) <= 0) return noWaits;
  const ready = { ...noWaits, ready: true };
  const wakeAt = (await firstIn(rows, "retry", run.id))?.retryAt ?? null;
  if ((wakeAt !== null && wakeAt <= rows.now) || (await firstIn(rows, "ready", run.id)))
    return ready;
  const waitsFor: Resource[] = [];
  for await (const { key } of blockedGroupsOf(rows, run)) {
    const step = await firstIn(rows, "blocked", run.id, String(key));
    if (!step?.blockedOn) continue;
    if (!(await mustWait(rows, step, step.blockedOn))) return ready;
    waitsFor.push(step.blockedOn);
  }
  if (waitsFor.length <= runLimits.resources) return { ready: false, wakeAt, waitsFor };
  // Only the resources in `waitsFor` can wake a run, so set a timer to check the rest.
  const soon = timeAfter(rows.now, recheckMs);
  return {
    ready: false,
    wakeAt: wakeAt !== null && wakeAt < soon ? wakeAt : soon,
    waitsFor: waitsFor.slice(0, runLimits.resources),
  };
}

/** Whether the run has an attempt to poll the executor about, or a pushed output to validate. */
export async function isObserving(rows: Rows, { id, inFlight }: Run): Promise<boolean> {
  if (inFlight === 0) return false;
  if (await first(openAttempts(rows, id, { needRepair: false, expected: 1 }))) return true;
  return (await awaitingValidation(rows, id)).length > 0;
}

/** Whether the step of this run that has waited longest for the resource may now have it. */
export async function isWaitOver(rows: Rows, run: string, resource: Resource): Promise<boolean> {
  const step = await firstBlocked(rows, run, resource);
  return !step || !(await mustWait(rows, step, resource));
}

/**
 * Yields one key for each resource and mode that the run's steps are blocked on. Grouping reads
 * counts from the store, so a cheaper index scan first checks that any step is blocked.
 */
async function* blockedGroupsOf(rows: Rows, { id }: Run): AsyncGenerator<{ key: unknown }, void> {
  if (await firstIn(rows, "blocked", id))
    yield* rows.groups(stepStates, { index: "blocked", equals: [id] });
}

async function firstIn(
  rows: Rows,
  index: string,
  ...equals: string[]
): Promise<StepState | undefined> {
  return (await first(rows.scan(stepStates, { index, equals, expected: 1 })))?.row;
}
