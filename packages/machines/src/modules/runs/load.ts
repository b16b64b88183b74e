// Reads the rows of a run. The cost of each read depends on its result, not on the run's size.

import type { Json, StepStatus } from "@foldwork/events";
import { effectSchema, field } from "@foldwork/events";
import {
  type Attempt,
  attempts,
  collect,
  merge,
  pushedOutputs,
  type Rows,
  type Run,
  runSchema,
  runs,
  type StepDefinition,
  type StepState,
  scopeShape,
  stepDefinitions,
  stepNeeds,
  stepStates,
  takeUpToPageBytes,
  text,
  titled,
  type Unit,
  unitKey,
  unitShape,
  whole,
} from "@foldwork/projections";
import { z } from "zod";
import { found } from "../../kernel/checks.ts";
import { transitionsOn } from "../../kernel/transition.ts";
import type { StepRequest } from "./inputs.ts";
import { address } from "./inputs.ts";

export const stepOf = (run: string, step: string): Unit => ({ run, step, member: null });

export async function loadRun(rows: Rows, id: string): Promise<Run> {
  return found(await rows.get(runs, id), "run", id);
}

export const transition = transitionsOn({
  module: "runs",
  subject: "run",
  key: "id",
  address,
  output: runSchema,
  reads: ({ id }) => [[runs, id]],
  load: (ctx, { id }) => loadRun(ctx.rows, id),
  async change(ctx, { id }, decision) {
    await ctx.emit(decision);
    return loadRun(ctx.rows, id);
  },
});

export async function loadState(rows: Rows, unit: Unit): Promise<StepState> {
  return found(await rows.get(stepStates, unitKey(unit)), "step", unit.step);
}

export async function loadDefinition(rows: Rows, { run, step }: Unit): Promise<StepDefinition> {
  return found(await rows.get(stepDefinitions, [run, step, null]), "step", step);
}

export async function loadAttempt(rows: Rows, dispatchId: string): Promise<Attempt> {
  return found(await rows.get(attempts, dispatchId), "attempt with the dispatch id", dispatchId);
}

/** A run's steps, or one step's members, that have these statuses, in order. */
export async function* statesOf(
  rows: Rows,
  of: { run: string; step?: string },
  statuses: readonly StepStatus[],
  expected?: number,
): AsyncGenerator<StepState, void> {
  const scans = statuses.map((status) =>
    rows.scan(stepStates, { index: "status", equals: [of.run, of.step ?? null, status], expected }),
  );
  for await (const { row } of merge(scans)) yield row;
}

export async function dependentsOf(rows: Rows, { run, step }: Unit): Promise<string[]> {
  const needs = await collect(rows.scan(stepNeeds, { equals: [run, step] }));
  return needs.map(({ key }) => key[2]);
}

/** The attempts that have not settled: all, or only those that do or do not need repair. */
export async function* openAttempts(
  rows: Rows,
  run: string,
  { needRepair, expected }: { needRepair?: boolean; expected?: number } = {},
): AsyncGenerator<Attempt, void> {
  const equals = needRepair === undefined ? [run] : [run, needRepair];
  for await (const { row } of rows.scan(attempts, { index: "open", equals, expected })) yield row;
}

/** The dispatch ids of the attempts whose pushed output awaits `validate`. */
export async function awaitingValidation(rows: Rows, run: string): Promise<string[]> {
  const hits = rows.scan(pushedOutputs, { index: "waiting", equals: [run] });
  return (await collect(takeUpToPageBytes(hits))).map(({ key }) => key);
}

/**
 * Returns the output of a step that has succeeded. A fan-out's output is assembled here from its
 * members, so it need not fit in one event.
 */
export async function outputOf(rows: Rows, state: StepState): Promise<Json> {
  if (!state.fanOut) return (await loadAttempt(rows, state.dispatchId ?? "")).output;
  const outputs: Json[] = [];
  const all = rows.scan(attempts, { index: "step", equals: [state.run, state.step] });
  for await (const { row } of all) if (row.status === "succeeded") outputs.push(row.output);
  return Object.freeze(outputs);
}

export const requestSchema: z.ZodType<StepRequest> = titled("StepRequest", {
  ...unitShape,
  ...scopeShape,
  dispatchId: text,
  attempt: whole,
  effect: effectSchema,
  input: field.storedJson,
  item: field.storedJson,
  needs: z.record(text, field.storedJson),
});

export async function requestOf(rows: Rows, of: Attempt): Promise<StepRequest> {
  const { dispatchId, run, step, member, attempt, effect, realm, namespace } = of;
  const definition = await loadDefinition(rows, of);
  const item = member === null ? null : (await loadState(rows, of)).item;
  const from = member === null ? null : (await loadState(rows, stepOf(run, step))).fanOut?.from;
  const outputs: [string, Json][] = [];
  for (const need of definition.needs) {
    if (need === from) continue;
    outputs.push([need, await outputOf(rows, await loadState(rows, stepOf(run, need)))]);
  }
  const needs = Object.freeze(Object.fromEntries(outputs));
  const names = { dispatchId, realm, namespace, run, step, member, attempt };
  return Object.freeze({ ...names, effect, input: definition.input, item, needs });
}
