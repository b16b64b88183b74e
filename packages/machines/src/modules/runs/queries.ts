import { field, runStatuses, stepStatuses } from "@foldwork/events";
import type { Positioned } from "@foldwork/projections";
import {
  type Attempt,
  attemptSchema,
  attempts,
  merge,
  Pager,
  type Rows,
  runSchema,
  runs,
  type StepState,
  stepDefinitionShape,
  stepStateShape,
  stepStates,
  titled,
} from "@foldwork/projections";
import { z } from "zod";
import { requireStatus } from "../../kernel/checks.ts";
import { query } from "../../kernel/operation.ts";
import {
  byStatus,
  countOptions,
  countStatuses,
  countsOf,
  historyOf,
  historySchema,
  listOptions,
  listRows,
  order,
  pageOf,
  statusFilter,
} from "../../kernel/query.ts";
import type { Step, Unsettled } from "./api.ts";
import { mayDispatchAgain } from "./attempt-rules.ts";
import { address, byDispatchId } from "./inputs.ts";
import {
  loadDefinition,
  loadRun,
  loadState,
  outputOf,
  requestOf,
  requestSchema,
  stepOf,
} from "./load.ts";

const oneStep = address.extend({ step: field.id });
const paged = address.extend(field.page);
const stepsQuery = paged.extend({ status: statusFilter(stepStatuses).optional() });
const stepSchema: z.ZodType<Step> = titled("Step", { ...stepStateShape, ...stepDefinitionShape });

export const get = query({
  name: "runs.get",
  summary: "Show a run",
  args: ["id"],
  input: address,
  output: runSchema.optional(),
  route: "/runs/:id",
  reads: ({ id }) => [[runs, id]],
  run: (rows, { id }) => rows.get(runs, id),
});

export const list = query({
  name: "runs.list",
  summary: "List runs, oldest first",
  input: listOptions.extend({ status: statusFilter(runStatuses).optional(), order }),
  output: pageOf(runSchema),
  cli: {
    defaults: { status: ["running", "paused", "repair_required"] },
    examples: ["--status repair_required"],
  },
  route: "/runs",
  run: (rows, input) =>
    listRows(rows, runs, input, byStatus("status", input.status ?? runStatuses)),
});

export const summary = query({
  name: "runs.summary",
  summary: "Count the runs in each status",
  input: countOptions,
  output: countsOf(runStatuses),
  run: (rows, input) => countStatuses(rows, runs, runStatuses, input),
});

export const step = query({
  name: "runs.step",
  summary: "Show one of a run's steps",
  args: ["id", "step"],
  input: oneStep,
  output: stepSchema.optional(),
  async run(rows, { id, step }) {
    const state = await rows.get(stepStates, [id, step, null]);
    return state && withDefinition(rows, state);
  },
});

export const steps = query({
  name: "runs.steps",
  summary: "List a run's steps, in the order they were added",
  args: ["id"],
  input: stepsQuery,
  output: pageOf(stepSchema),
  route: "/runs/:id/steps",
  async run(rows, input) {
    await loadRun(rows, input.id);
    const pager = new Pager(`${stepStates.name}.status`, input);
    return pager.take(stepsAfter(rows, input, pager), ({ step }) => step);
  },
});

export const members = query({
  name: "runs.members",
  summary: "List the members of a fan-out, in the order of its array",
  args: ["id", "step"],
  input: stepsQuery.extend({ step: field.id }),
  output: pageOf<StepState>(titled("StepState", stepStateShape)),
  async run(rows, { id, step, status = [...stepStatuses], ...page }) {
    await loadState(rows, stepOf(id, step));
    return listRows(rows, stepStates, page, byStatus("status", status, id, step));
  },
});

export const output = query({
  name: "runs.output",
  summary: "Show the output of a step that has succeeded",
  args: ["id", "step"],
  input: oneStep,
  output: field.storedJson,
  async run(rows, { id, step }) {
    await loadRun(rows, id);
    const state = await loadState(rows, stepOf(id, step));
    requireStatus(`step ${JSON.stringify(step)}`, state.status, "have an output", "succeeded");
    return outputOf(rows, state);
  },
});

export const attempt = query({
  name: "runs.attempt",
  summary: "Show an attempt",
  args: ["dispatchId"],
  input: byDispatchId,
  output: attemptSchema.optional(),
  reads: ({ dispatchId }) => [[attempts, dispatchId]],
  run: (rows, { dispatchId }) => rows.get(attempts, dispatchId),
});

export { listAttempts as attempts };

const listAttempts = query({
  name: "runs.attempts",
  summary: "List a run's attempts, by step, member and number",
  args: ["id"],
  input: paged.extend({
    step: field.id.optional().describe("only those of this step"),
    needRepair: z.boolean().optional().describe("only those that need repair"),
  }),
  output: pageOf(attemptSchema),
  route: "/runs/:id/attempts",
  async run(rows, { id, step, needRepair, ...page }) {
    await loadRun(rows, id);
    if (step !== undefined) await loadState(rows, stepOf(id, step));
    const range = needRepair
      ? { index: "open", equals: [id, true] }
      : { index: "step", equals: step === undefined ? [id] : [id, step] };
    const keep = (one: Attempt): boolean =>
      one.step === (step ?? one.step) && (needRepair !== false || one.status !== "repair_required");
    return listRows(rows, attempts, page, [range], keep);
  },
});

export const unsettled = query({
  name: "runs.unsettled",
  summary: "List the attempts that an executor must still answer for, with their requests",
  args: ["id"],
  input: paged,
  output: pageOf<Unsettled>(
    titled("Unsettled", {
      attempt: attemptSchema,
      request: requestSchema,
      mayDispatch: z.boolean(),
    }),
  ),
  async run(rows, input) {
    await loadRun(rows, input.id);
    const pager = new Pager("unsettled", input);
    async function* open(): AsyncGenerator<Positioned & { one: Unsettled }, void> {
      const range = { index: "open", equals: [input.id, false], ...pager.scan };
      for await (const { position, row: attempt } of rows.scan(attempts, range)) {
        const request = await requestOf(rows, attempt);
        const one = { attempt, request, mayDispatch: mayDispatchAgain(attempt) };
        yield { position, one, bytes: JSON.stringify(one).length };
      }
    }
    return pager.take(open(), ({ one }) => one);
  },
});

export const history = query({
  name: "runs.history",
  summary: "List a run's events, oldest first",
  args: ["id"],
  input: paged,
  output: historySchema,
  route: "/runs/:id/history",
  run: (rows, input) => historyOf(rows, `run/${input.id}`, input),
});

/**
 * Yields steps with their definitions. Each step's size is measured here, since the index does not
 * know the definition's size.
 */
async function* stepsAfter(
  rows: Rows,
  { id, status = [...stepStatuses] }: z.output<typeof stepsQuery>,
  pager: Pager,
): AsyncGenerator<Positioned & { step: Step }, void> {
  const scans = byStatus("status", status, id, null).map((range) =>
    rows.scan(stepStates, { ...range, ...pager.scan }),
  );
  for await (const { position, row } of merge(scans)) {
    const step = await withDefinition(rows, row);
    yield { position, step, bytes: JSON.stringify(step).length };
  }
}

async function withDefinition(rows: Rows, state: StepState): Promise<Step> {
  return Object.freeze({ ...state, ...(await loadDefinition(rows, state)) });
}
