// Reruns a job after a reopening, a rejection or a restart. A step that has an undo stays in the
// journal until it is undone. A mutation that cannot be undone is dropped only if an operator names
// it. A step's child job keeps its journal under the same rules, so the step reuses that child.

import { FoldworkError, itemStream } from "@foldwork/events";
import type { Item, JobStep, Rerun } from "@foldwork/projections";
import { isLive, items } from "@foldwork/projections";
import type { CommandContext, Decision } from "../../kernel/command-context.ts";
import { dropSteps, recordStep, stepsSince } from "../steps/journal.ts";
import { isAskedFor, isIrreversible, owedSteps, stepsToRerun } from "../steps/rules.ts";
import { requireFreeKey } from "./dedupe.ts";
import { endJob } from "./ending-rules.ts";
import * as rules from "./rules.ts";
import { type ApplyChange, cancelChildren } from "./workflows.ts";

/**
 * Prepares a job to run again. Returns `opening`, the decision that makes the item open, followed
 * by the events that start any undoing.
 */
export async function runAgain(
  ctx: CommandContext,
  item: Item,
  opening: Decision,
  rerun: Rerun,
  make: ApplyChange,
): Promise<Decision> {
  if (item.job === undefined) return opening;
  if (!isLive(item)) await requireReopenable(ctx, item);
  if (!item.journal) return opening;
  const steps = await stepsSince(ctx.rows, item.id);
  const outcome = { status: "open", rerun } as const;
  const owes = owedSteps(steps, outcome).length > 0;
  await undoChildren(
    ctx,
    item,
    steps.filter((step) => isAskedFor(rerun, step)),
    make,
  );
  if (!owes) await dropForRerun(ctx, item, rerun);
  return [...opening, ...endJob(item, outcome, { owes })];
}

/**
 * Returns the events for an unwinding job's pending outcome, or none if it still has steps to undo.
 */
export async function finishUnwinding(ctx: CommandContext, job: Item): Promise<Decision> {
  const { unwinding } = job;
  if (!unwinding || owedSteps(await stepsSince(ctx.rows, job.id), unwinding).length > 0) return [];
  if (unwinding.rerun) await dropForRerun(ctx, job, unwinding.rerun);
  return endJob(job, unwinding, { owes: false });
}

/** Makes these steps' child jobs undo their work, at any depth, even if they completed. */
export async function undoChildren(
  ctx: CommandContext,
  job: Item,
  steps: readonly Pick<JobStep, "child">[],
  make: ApplyChange,
): Promise<void> {
  await cancelChildren(ctx, job, steps, make);
  for (const step of steps) {
    const child = await childOf(ctx, step);
    if (!child?.journal) continue;
    await undoChildren(ctx, child, await stepsSince(ctx.rows, child.id), make);
    if (isLive(child) || !child.journal.owed) continue;
    await requireReopenable(ctx, child);
    const reason = `${rules.name(job)}, which made it, runs its step again`;
    await make(child, [...rules.reopen(child), ...endJob(child, { status: "cancelled", reason })]);
  }
}

/**
 * Removes the steps that must run again from the journal. A step that can reuse its child job is
 * reset to `retrying` instead.
 */
async function dropForRerun(ctx: CommandContext, job: Item, rerun: Rerun): Promise<void> {
  const dropped: JobStep[] = [];
  for (const step of stepsToRerun(await stepsSince(ctx.rows, job.id), rerun)) {
    if (isIrreversible(step) && !rerun.repeat?.includes(step.name)) continue;
    const { name, kind, round, startedAt, inputDigest } = step;
    const child = kind === "call" ? await childOf(ctx, step) : undefined;
    const reuse =
      step.reuse === "new" || !isAskedFor(rerun, step) ? (step.reuse ?? "resume") : "restart";
    if (child && (reuse !== "restart" || child.journal)) {
      const again = { status: "retrying", attempts: 0, child: child.id, reuse } as const;
      await recordStep(ctx, job.id, { name, kind, round, startedAt, inputDigest, ...again });
    } else dropped.push(step);
  }
  const needsNewKeys = rerun.from !== undefined || dropped.some(({ undo }) => undo === "done");
  await dropSteps(ctx, job.id, dropped, needsNewKeys);
}

async function childOf(
  { rows }: CommandContext,
  { child }: Pick<JobStep, "child">,
): Promise<Item | undefined> {
  return child === undefined ? undefined : rows.get(items, child);
}

async function requireReopenable(ctx: CommandContext, job: Item): Promise<void> {
  if (await ctx.wasRedacted(itemStream(job.id))) {
    const message = `${rules.name(job)} was redacted, and would run without its data; enqueue a new job`;
    throw new FoldworkError("illegal_transition", message, { id: job.id, redacted: true });
  }
  await requireFreeKey(ctx.rows, job);
}
