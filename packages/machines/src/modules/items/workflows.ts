// Applies the effects on a workflow when its job, or the child item of one of its steps, changes.

import { JobWoken } from "@foldwork/events";
import type { Item, JobStep } from "@foldwork/projections";
import {
  collect,
  hasSteps,
  isAsleep,
  isEnding,
  isLive,
  isUnwinding,
  items,
  jobPhase,
} from "@foldwork/projections";
import type { CommandContext, Decision } from "../../kernel/command-context.ts";
import { truncateReason } from "../../kernel/uncertain.ts";
import { loadStep, recordStep } from "../steps/journal.ts";
import { endWithChild, waitingSteps } from "../steps/waits.ts";
import * as rules from "./rules.ts";

/** A callback that emits a decision's events for an item and propagates the change. */
export type ApplyChange = (item: Item, decision: Decision) => Promise<void>;

export function wake(job: Item, now: string): Decision {
  return isAsleep(job, now) ? [JobWoken.of({ id: job.id })] : [];
}

/** Whether the item has finished, or is live only to undo its steps. */
export function isOver(item: Item): boolean {
  return !isLive(item) || isEnding(item);
}

/**
 * Notifies the calling job when its child finishes. Also cancels a job's children when the job
 * stops waiting for them.
 */
export async function followWorkflow(
  ctx: CommandContext,
  before: Item,
  after: Item,
  make: ApplyChange,
): Promise<void> {
  if (!isLive(before)) return;
  if (!isLive(after)) await notifyCaller(ctx, after, make);
  const waits = (job: Item): boolean => !isOver(job) && jobPhase(job) !== "in_review";
  if (hasSteps(after) && waits(before) && !waits(after))
    await cancelChildren(ctx, after, await collect(waitingSteps(ctx.rows, after.id)), make);
}

/** Returns the outcome that a step records for its finished child. */
export function outcomeOf(
  child: Item,
): Pick<JobStep, "output" | "reason" | "error"> & { status: "succeeded" | "failed" } {
  const { status, output, reason, error } = child;
  if (status === "completed") return { status: "succeeded", output };
  const failure = `${rules.name(child)} ${status === "failed" ? status : "was cancelled"}${reason === null ? "" : `: ${reason}`}`;
  return { status: "failed", reason: truncateReason(failure), error };
}

async function notifyCaller(ctx: CommandContext, child: Item, make: ApplyChange): Promise<void> {
  if (!child.caller) return;
  const job = await ctx.rows.get(items, child.caller.id);
  const step = await loadStep(ctx.rows, child.caller.id, child.caller.step);
  if (!job || isOver(job) || step?.status !== "waiting" || step.child !== child.id || step.endsAs)
    return;
  // If the step reuses its child, the child was finishing an earlier call, so the step can begin.
  if (step.reuse) await recordStep(ctx, job.id, { ...step, status: "retrying" });
  else if (isUnwinding(job)) return;
  else await endWithChild(ctx, job.id, { ...step, ...outcomeOf(child) });
  await make(job, wake(job, ctx.now));
}

/** Cancels the live children of these steps, which the job no longer waits for. */
export async function cancelChildren(
  { rows }: CommandContext,
  job: Item,
  steps: readonly Pick<JobStep, "child">[],
  make: ApplyChange,
): Promise<void> {
  const reason = `${rules.name(job)}, which made it, no longer waits for it`;
  for (const step of steps) {
    const child = step.child === undefined ? undefined : await rows.get(items, step.child);
    if (!child || isOver(child)) continue;
    await make(
      child,
      rules.close(child, { status: "cancelled", reason, force: child.lease !== null }),
    );
  }
}
