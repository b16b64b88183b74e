// The operations that signal a workflow, read its journal, repair it and restart it.

import {
  FoldworkError,
  field,
  finishedStatuses,
  JobSignalled,
  liveStatuses,
  quote,
} from "@foldwork/events";
import type { Item, JobStep } from "@foldwork/projections";
import {
  isAsleep,
  isUnwinding,
  itemSchema,
  items,
  jobSignals,
  jobStepSchema,
  jobSteps,
  Pager,
  type Rows,
  where,
} from "@foldwork/projections";
import { z } from "zod";
import { found } from "../../kernel/checks.ts";
import type { CommandContext, Decision } from "../../kernel/command-context.ts";
import { first } from "../../kernel/due.ts";
import { operation, query } from "../../kernel/operation.ts";
import { pageOf } from "../../kernel/query.ts";
import type { Repair } from "../../kernel/uncertain.ts";
import { repairOf } from "../../kernel/uncertain.ts";
import { followUp, openAgain } from "../items/change.ts";
import * as holds from "../items/hold-rules.ts";
import { finishUnwinding } from "../items/rerun.ts";
import * as rules from "../items/rules.ts";
import { wake } from "../items/workflows.ts";
import type { Amendment, StepRecord } from "../steps/journal.ts";
import {
  amendStep,
  awaitsUndo,
  isUnresolved,
  loadStep,
  needsRepair,
  recordStep,
  stepsSince,
} from "../steps/journal.ts";
import { waitingSteps } from "../steps/waits.ts";

/** The maximum number of unconsumed signals that a job may have under one name. */
const maxSignals = 10_000;

async function loadJob(rows: Rows, id: string): Promise<Item> {
  const item = await rows.get(items, id);
  return found(item?.job === undefined ? undefined : item, "job", id);
}

export const signal = operation({
  name: "jobs.signal",
  kind: "command",
  right: "work",
  subject: "item",
  summary: "Send a live job a signal, which it takes with step.waitFor",
  args: ["id", "name", "payload"],
  input: z.strictObject({
    id: field.id,
    name: field.id,
    payload: field.value.default(null).describe("your own JSON"),
    job: field.jobName.optional().describe("refuse unless the job has this name"),
  }),
  output: itemSchema,
  cli: { positionals: ["id", "name"], examples: ["order-1 paid --payload '{\"cents\":900}'"] },
  async run(ctx, { id, name: signal, payload, job: name }): Promise<Item> {
    const job = await loadJob(ctx.rows, id);
    if (name !== undefined)
      found(job.job === name ? job : undefined, `job ${quote(name)} with the id`, id);
    rules.requireStatus(job, "signal", ...liveStatuses);
    if ((await ctx.rows.count(jobSignals, { equals: [id, signal] })) >= maxSignals) {
      throw new FoldworkError(
        "limit_exceeded",
        `${rules.name(job)} has ${maxSignals} signals ${quote(signal)} that it has not taken`,
      );
    }
    await ctx.emit([JobSignalled.of({ id, signal, payload })]);
    if (isUnwinding(job) || !isAsleep(job, ctx.now)) return job;
    // Any wait may be for this signal, since a deploy can change the name that it listens for.
    if (await first(where(waitingSteps(ctx.rows, id), ({ kind }) => kind === "waitFor")))
      await ctx.emit(wake(job, ctx.now));
    return followUp(ctx, job);
  },
});

export const steps = query({
  name: "jobs.steps",
  summary: "List a job's journal, in the order of each step's latest record",
  args: ["id"],
  input: z.strictObject({ id: field.id, ...field.page }),
  output: pageOf(jobStepSchema),
  async run(rows, { id, ...page }) {
    await loadJob(rows, id);
    const pager = new Pager("steps", page);
    return pager.take(
      rows.scan(jobSteps, { index: "recorded", equals: [id], ...pager.scan }),
      ({ row }) => row.step,
    );
  },
});

export const restart = operation({
  name: "jobs.restart",
  kind: "command",
  right: "admin",
  subject: "item",
  summary: "Run a finished job again, from a step",
  args: ["id"],
  input: z.strictObject({
    id: field.id,
    from: field.id.optional().describe("the first step to run again; by default all do"),
    repeat: field
      .listOf(field.id, 1000)
      .default([])
      .describe("mutating steps with no undo that are to run again too"),
  }),
  output: itemSchema,
  cli: { examples: ["order-1 --from ship"] },
  async run(ctx, { id, from, repeat }): Promise<Item> {
    const job = await loadJob(ctx.rows, id);
    rules.requireStatus(job, "restart", ...finishedStatuses);
    const step = from === undefined ? undefined : await requireStep(ctx, id, from);
    for (const name of repeat) await requireStep(ctx, id, name);
    const rerun = { from: step?.startSeq ?? 0, repeat: step ? [step.name, ...repeat] : repeat };
    await ctx.emit(await openAgain(ctx, job, rules.reopen(job), rerun));
    return followUp(ctx, job);
  },
});

export const repair = operation({
  name: "jobs.repair",
  kind: "command",
  right: "admin",
  subject: "item",
  summary: "Say what became of a job's step, or of its undo",
  args: ["id", "step"],
  hasInputArgument: true,
  input: repairOf({ id: field.id, step: field.id }),
  output: itemSchema,
  cli: { examples: ["order-1 charge --outcome retry --reason 'the bank has no such charge'"] },
  async run(ctx, { id, step: name, ...resolution }): Promise<Item> {
    const job = await loadJob(ctx.rows, id);
    const step = await requireStep(ctx, id, name);
    rules.requireStatus(job, "repair it", "open", "blocked");
    // While a job unwinds, an operator may settle any outstanding step or undo, since there may be
    // no worker to do it.
    const mayRepair = needsRepair(step) || isUnwinding(job);
    if (mayRepair && awaitsUndo(step)) await amendStep(ctx, id, step, repairedUndo(resolution));
    else if (mayRepair && isUnresolved(step)) {
      await recordStep(ctx, id, { ...step, ...repairedStep(resolution, ctx.now) });
    } else {
      throw new FoldworkError(
        "illegal_transition",
        `step ${quote(name)} of ${rules.name(job)} needs no repair`,
        { status: step.status },
      );
    }
    await ctx.emit(await continueAfterRepair(ctx, await loadJob(ctx.rows, id)));
    return followUp(ctx, job);
  },
});

/**
 * The changes that a repair makes to a step. Unless the step succeeded, the operator has declared
 * that it had no effect, so it has nothing to undo.
 */
function repairedStep(resolution: Repair, now: string): Partial<StepRecord> {
  const { outcome, reason } = resolution;
  if (resolution.outcome === "succeeded")
    return { status: "succeeded", output: resolution.output, attempts: 0, reason };
  const noEffect = { reason, undo: undefined, uncertain: undefined };
  return outcome === "retry"
    ? { ...noEffect, status: "retrying", wakeAt: now }
    : { ...noEffect, status: "failed" };
}

function repairedUndo({ outcome, reason }: Repair): Amendment {
  const undos = {
    succeeded: "done",
    retry: "pending",
    failed: "abandoned",
    cancelled: "abandoned",
  } as const;
  return { undo: undos[outcome], attempts: 0, reason };
}

/**
 * Decides how a job continues after a repair: it finishes unwinding if it can, and otherwise is
 * woken and unblocked once no step needs repair.
 */
async function continueAfterRepair(ctx: CommandContext, job: Item): Promise<Decision> {
  const { rows, now } = ctx;
  const ending = await finishUnwinding(ctx, job);
  if (ending.length > 0) return ending;
  if ((await stepsSince(rows, job.id)).some(needsRepair)) return [];
  return [
    ...wake(job, now),
    ...(job.status === "blocked" ? holds.lift(job, job.id, "block", now) : []),
  ];
}

async function requireStep({ rows }: CommandContext, id: string, name: string): Promise<JobStep> {
  const step = await loadStep(rows, id, name);
  if (step) return step;
  const message = `job ${quote(id)} has no step ${quote(name)} in its journal`;
  throw new FoldworkError("not_found", message, { id: name });
}
