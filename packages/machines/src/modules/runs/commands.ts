// The commands that an operator or an executor runs on a run. None needs the run's lease.

import { hash } from "node:crypto";
import { FoldworkError, field, RunEdited, RunStarted } from "@foldwork/events";
import {
  type Attempt,
  attemptSchema,
  pushedOutputs,
  type Run,
  runSchema,
  runs,
  titled,
} from "@foldwork/projections";
import { z } from "zod";
import { requireRevision } from "../../kernel/checks.ts";
import { bulkSize, type CommandContext } from "../../kernel/command-context.ts";
import { newId } from "../../kernel/ids.ts";
import { tokenInput } from "../../kernel/lease.ts";
import { operation } from "../../kernel/operation.ts";
import * as attemptRules from "./attempt-rules.ts";
import { Flow } from "./flow.ts";
import { changeGraph } from "./graph.ts";
import * as inputs from "./inputs.ts";
import { loadAttempt, loadRun, transition } from "./load.ts";
import * as rules from "./rules.ts";

export const start = operation({
  name: "runs.start",
  kind: "command",
  right: "admin",
  summary: "Create a run, for a worker to drive",
  hasInputArgument: true,
  input: inputs.newRun,
  output: runSchema,
  cli: { examples: [`--id release --steps '[{"id":"build","effect":"read_only"}]'`] },
  isBulk: ({ steps }) => inputs.sizeOf(steps) > bulkSize,
  async run(ctx, { id: given, steps, ...settings }): Promise<Run> {
    const id = given ?? newId(ctx);
    if (await ctx.rows.get(runs, id)) {
      const message = `${rules.name({ id })} exists; use another id, or a requestId to start it once`;
      throw new FoldworkError("conflict", message, { id });
    }
    await ctx.emit([
      RunStarted.of({
        run: id,
        ...settings,
        salt: given === undefined ? undefined : await saltOf(ctx, steps),
      }),
    ]);
    return changeGraph(ctx, await loadRun(ctx.rows, id), { add: steps, remove: [], rewire: [] });
  },
});

export const edit = operation({
  name: "runs.edit",
  kind: "command",
  right: "admin",
  subject: "run",
  summary: "Add steps, and remove or rewire those that have not finished",
  args: ["id"],
  hasInputArgument: true,
  input: inputs.runEdit,
  output: runSchema,
  isBulk: ({ add }) => inputs.sizeOf(add) > bulkSize,
  async run(ctx, { id, expectedGraphRevision, ...change }): Promise<Run> {
    const run = await loadRun(ctx.rows, id);
    rules.requireSteerable(run, "edit it");
    requireRevision(`the graph of ${rules.name(run)}`, run.graphRevision, expectedGraphRevision);
    if (Object.values(change).every((list) => list.length === 0)) return run;
    await ctx.emit([RunEdited.of({ run: id, graphRevision: run.graphRevision + 1 })]);
    return changeGraph(ctx, run, change);
  },
});

const withReason = { reason: inputs.reason.optional() };

export const pause = transition(
  "pause",
  "admin",
  "Start no more steps; those in flight go on",
  withReason,
  rules.pause,
);

export const resume = transition("resume", "admin", "Lift a pause", {}, rules.resume);

export const cancel = operation({
  name: "runs.cancel",
  kind: "command",
  right: "admin",
  subject: "run",
  summary: "Skip what waits, and ask what runs to stop",
  args: ["id"],
  input: inputs.address.extend(withReason),
  output: runSchema,
  async run(ctx, { id, reason = null }): Promise<Run> {
    const run = await loadRun(ctx.rows, id);
    if (run.status === "cancelled") return run;
    rules.requireOpen(run, "cancel it");
    const flow = new Flow(ctx, id);
    await flow.stop("cancelled", reason);
    return flow.finish();
  },
});

export const repair = operation({
  name: "runs.repair",
  kind: "command",
  right: "admin",
  subject: "run",
  summary: "Say what became of an attempt whose outcome is unknown",
  args: ["dispatchId"],
  hasInputArgument: true,
  input: inputs.repair,
  output: attemptSchema,
  cli: {
    examples: [
      'DISPATCH_ID --outcome retry --reason "nothing was uploaded"',
      `DISPATCH_ID --outcome succeeded --output '{"version":7}' --reason "it is live"`,
    ],
  },
  async run(ctx, resolution): Promise<Attempt> {
    const attempt = await loadAttempt(ctx.rows, resolution.dispatchId);
    if (resolution.outcome === "succeeded") inputs.checkOutput(resolution.output);
    await settle(ctx, attempt, attemptRules.repair(attempt, resolution));
    return loadAttempt(ctx.rows, resolution.dispatchId);
  },
});

/**
 * The input of a report on an attempt. A coordinator passes its token, but an executor that pushes
 * a result has none.
 */
const answer = inputs.byDispatchId.extend({ token: tokenInput.token.optional() });

export const recordReceipt = operation({
  name: "runs.recordReceipt",
  kind: "command",
  right: "work",
  subject: "run",
  summary: "Record that the executor took the work",
  args: ["dispatchId", "receipt"],
  input: answer.extend({ receipt: field.json }),
  output: attemptSchema,
  cli: { examples: [`DISPATCH_ID '{"job":7}'`] },
  async run(ctx, { dispatchId, token, receipt }): Promise<Attempt> {
    const valid = inputs.checkReceipt(receipt);
    const attempt = await loadAttempt(ctx.rows, dispatchId);
    if (token !== undefined) rules.leaseOf(await loadRun(ctx.rows, attempt.run), { token });
    await ctx.emit(attemptRules.recordReceipt(attempt, valid));
    return loadAttempt(ctx.rows, dispatchId);
  },
});

/** The result of recording an observation. */
export interface Observed {
  /** `discarded` if the graph had changed, and `unchanged` if the observation held nothing new. */
  readonly outcome: "recorded" | "unchanged" | "discarded";
  readonly attempt: Attempt;
}

const observeInput = answer.extend({
  observation: inputs.observation,
  graphRevision: field.seq.optional().describe("discard it unless the graph is at this revision"),
  receipt: z.optional(field.json).describe("a receipt to record with it"),
});

export const observe = operation({
  name: "runs.observe",
  kind: "command",
  right: "work",
  subject: "run",
  summary: "Record what the executor says of an attempt",
  args: ["dispatchId", "observation"],
  input: observeInput,
  output: titled("Observed", {
    outcome: z.enum(["recorded", "unchanged", "discarded"]),
    attempt: attemptSchema,
  }),
  cli: { examples: [`DISPATCH_ID '{"kind":"succeeded","output":7}'`] },
  run: (ctx, input) =>
    recordObservation(ctx, input, input.token === undefined ? "pushed" : "checked"),
});

/**
 * Records an observation. `source` is `checked` if a coordinator has run the executor's `validate`
 * on the output, and `pushed` if the output arrived without that check.
 */
export async function recordObservation(
  ctx: CommandContext,
  { dispatchId, token, graphRevision, receipt, observation }: z.output<typeof observeInput>,
  source: "pushed" | "checked",
): Promise<Observed> {
  const { rows } = ctx;
  const before = await loadAttempt(rows, dispatchId);
  const run = await loadRun(rows, before.run);
  if (token !== undefined) rules.leaseOf(run, { token });
  if ((graphRevision ?? run.graphRevision) !== run.graphRevision) {
    return { outcome: "discarded", attempt: before };
  }
  const { head } = rows.source;
  if (receipt !== undefined) {
    await ctx.emit(attemptRules.recordReceipt(before, inputs.checkReceipt(receipt)));
  }
  const attempt = await loadAttempt(rows, dispatchId);
  const ending = attemptRules.endingOf(attempt, observation);
  const unchecked = source === "pushed" && attempt.validated;
  const pushed = unchecked ? await rows.get(pushedOutputs, dispatchId) : undefined;
  const held = pushed || (unchecked && ending?.status === "succeeded" && !attempt.settledAt);
  if (!ending) await ctx.emit(pushed ? [] : attemptRules.progress(attempt, observation));
  else if (held) await ctx.emit(attemptRules.push(attempt, ending, pushed));
  else if (attempt.settledAt) attemptRules.requireAgreement(attempt, ending);
  else await settle(ctx, attempt, ending);
  const outcome = rows.source.head > head ? "recorded" : "unchanged";
  return { outcome, attempt: await loadAttempt(rows, dispatchId) };
}

async function settle(
  ctx: CommandContext,
  attempt: Attempt,
  ending: attemptRules.AttemptEnding,
): Promise<void> {
  const flow = new Flow(ctx, attempt.run);
  await flow.settle(attempt, ending);
  await flow.finish();
}

/**
 * Derives the salt for a run with a caller's id. That id may belong to a run in another store, or
 * to one that was removed or lost in a failover. The salt gives this run different dispatch ids,
 * unless it is the lost run started again with the same steps.
 */
async function saltOf(ctx: CommandContext, steps: unknown): Promise<number> {
  const parts = [ctx.salt, await ctx.logBeganAt(), steps];
  return Number.parseInt(hash("sha256", JSON.stringify(parts)).slice(0, 12), 16);
}
