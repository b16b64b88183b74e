// Builds and changes a run's graph. Starting a run is an edit of an empty one.

import { FoldworkError, quote, RunStepAdded, RunStepRewired } from "@foldwork/events";
import { isFinished, type Rows, type Run, type StepState, stepStates } from "@foldwork/projections";
import { requireStatus } from "../../kernel/checks.ts";
import type { CommandContext } from "../../kernel/command-context.ts";
import { Flow, unmet } from "./flow.ts";
import { type GraphChange, runLimits, sizeOf } from "./inputs.ts";
import { dependentsOf, loadDefinition, loadState, stepOf } from "./load.ts";

/** The new needs of each added or rewired step, by step id. */
type Wiring = ReadonlyMap<string, readonly string[]>;

export async function changeGraph(
  ctx: CommandContext,
  run: Run,
  change: GraphChange,
): Promise<Run> {
  const { rows, emit } = ctx;
  requireRoom(run, change);
  const wiring = await wiringOf(rows, run, change);
  const known = await knownNeeds(rows, run, change, wiring);
  await requireAcyclic(rows, run, wiring, change.rewire.length > 0);
  const needsOf = (step: string): { needs: readonly string[]; waiting: number } => {
    const needs = wiring.get(step) ?? [];
    return { needs, waiting: needs.filter((id) => known.get(id)?.status !== "succeeded").length };
  };

  const flow = new Flow(ctx, run.id);
  for (const {
    id: step,
    fanOut: given,
    input,
    effect,
    retry,
    resources,
    timeoutMs,
  } of change.add) {
    const { from = null, concurrency = run.concurrency, onFailure = run.onFailure } = given ?? {};
    const fanOut = given ? { from, concurrency, onFailure } : null;
    const definition = { input, effect, retry, resources, timeoutMs, fanOut, ...needsOf(step) };
    await emit([RunStepAdded.of({ run: run.id, step, ...definition })]);
    if (given?.items) await flow.addMembers(step, given.items);
  }
  for (const { id: step } of change.rewire) {
    const state = await unfinished(rows, run, step, "rewire it");
    const next = needsOf(step);
    if (state.status === "running" && next.waiting > 0) throw tooLate(step);
    const kept = new Set(next.needs);
    const dropped = (await loadDefinition(rows, state)).needs.filter((id) => !kept.has(id));
    await emit([RunStepRewired.of({ run: run.id, step, dropped, ...next })]);
  }
  for (const step of change.remove)
    await flow.remove(await unfinished(rows, run, step, "remove it"));
  for (const step of change.remove) await requireUnneeded(rows, run, step);
  for (const [step, needs] of wiring) {
    const unmetNeed = needs.map((id) => known.get(id)).find(endedWithoutSuccess);
    if (unmetNeed) await flow.skip(await loadState(rows, stepOf(run.id, step)), unmet(unmetNeed));
    else await flow.open(step);
  }
  return flow.finish();
}

function requireRoom({ steps, members }: Run, { add }: GraphChange): void {
  if (steps.total + members + sizeOf(add) <= runLimits.size) return;
  throw new FoldworkError(
    "limit_exceeded",
    `a run holds at most ${runLimits.size} steps and members; split it into several runs`,
  );
}

/**
 * Collects the needs of the added and rewired steps. A fan-out always needs the step that supplies
 * its array.
 */
async function wiringOf(rows: Rows, run: Run, change: GraphChange): Promise<Wiring> {
  const wiring = new Map<string, readonly string[]>();
  const removed = new Set(change.remove);
  const wire = (id: string, needs: readonly string[], from: string | null | undefined): void => {
    if (wiring.has(id) || removed.has(id)) {
      throw new FoldworkError("invalid_input", `step ${quote(id)} is given twice`, { step: id });
    }
    wiring.set(id, from && !needs.includes(from) ? [...needs, from] : needs);
  };
  for (const { id, needs, fanOut } of change.add) {
    wire(id, needs, fanOut?.from);
    if (run.steps.total === 0 || !(await rows.get(stepStates, [run.id, id, null]))) continue;
    throw new FoldworkError("conflict", `the run has had a step ${quote(id)}; use another id`, {
      step: id,
    });
  }
  for (const { id, needs } of change.rewire) {
    wire(id, needs, (await loadState(rows, stepOf(run.id, id))).fanOut?.from);
  }
  return wiring;
}

/**
 * Loads the state of each needed step that the run already has. Throws if a need does not exist.
 */
async function knownNeeds(
  rows: Rows,
  run: Run,
  { add }: GraphChange,
  wiring: Wiring,
): Promise<Map<string, StepState>> {
  const added = new Set(add.map(({ id }) => id));
  const known = new Map<string, StepState>();
  for (const [step, needs] of wiring) {
    for (const need of needs) {
      if (added.has(need) || known.has(need)) continue;
      const state = await rows.get(stepStates, [run.id, need, null]);
      if (!state || state.status === "removed") {
        const message = `step ${quote(step)} needs ${quote(need)}, and the run has no such step`;
        throw new FoldworkError("invalid_input", message, { step, need });
      }
      known.set(need, state);
    }
  }
  return known;
}

/**
 * Throws if the change would create a cycle. Without rewiring, no existing step can need a new
 * step, so existing steps are read only if `deep` is set.
 */
async function requireAcyclic(rows: Rows, run: Run, wiring: Wiring, deep: boolean): Promise<void> {
  const storedNeeds = async (step: string): Promise<readonly string[]> => {
    if (!deep) return [];
    const state = await loadState(rows, stepOf(run.id, step));
    return state.status === "succeeded" ? [] : (await loadDefinition(rows, state)).needs;
  };
  const onPath = new Map<string, boolean>();
  const path: { step: string; needs: Iterator<string> }[] = [];
  const roots = wiring.keys();
  for (;;) {
    const next = (path.at(-1)?.needs ?? roots).next();
    if (next.done) {
      const left = path.pop();
      if (!left) return;
      onPath.set(left.step, false);
    } else if (!onPath.has(next.value)) {
      const step = next.value;
      onPath.set(step, true);
      path.push({ step, needs: (wiring.get(step) ?? (await storedNeeds(step))).values() });
    } else if (onPath.get(next.value)) {
      const steps = path.map(({ step }) => step);
      throw cycle([...steps.slice(steps.indexOf(next.value)), next.value]);
    }
  }
}

async function unfinished(rows: Rows, run: Run, step: string, action: string): Promise<StepState> {
  const state = await loadState(rows, stepOf(run.id, step));
  requireStatus(`step ${quote(step)}`, state.status, action, "pending", "running", "retrying");
  return state;
}

async function requireUnneeded(rows: Rows, run: Run, step: string): Promise<void> {
  for (const dependent of await dependentsOf(rows, stepOf(run.id, step))) {
    if (isFinished(await loadState(rows, stepOf(run.id, dependent)))) continue;
    throw new FoldworkError(
      "invalid_input",
      `step ${quote(dependent)} needs ${quote(step)}; remove or rewire it in the same edit`,
      { step: dependent, need: step },
    );
  }
}

function endedWithoutSuccess(need: StepState | undefined): need is StepState {
  return need !== undefined && isFinished(need) && need.status !== "succeeded";
}

function tooLate(step: string): FoldworkError {
  return new FoldworkError(
    "illegal_transition",
    `step ${quote(step)} is running, so it can only need steps that have succeeded; remove it and add another`,
    { status: "running" },
  );
}

function cycle(path: readonly string[]): FoldworkError {
  const shown = path.slice(0, 20).map((step) => quote(step));
  const rest = path.length > shown.length ? ` and so on, ${path.length - 1} steps in all` : "";
  return new FoldworkError("cycle", `steps need each other: ${shown.join(" needs ")}${rest}`, {
    path,
  });
}
