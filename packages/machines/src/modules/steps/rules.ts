// Decides which steps a job runs again after a reopening, a rejection or a restart, and which steps
// it undoes first.

import type { Item, JobStep, Rerun } from "@foldwork/projections";
import { isOwed } from "./journal.ts";

/** Whether the rerun requests this step explicitly, through `from` or `repeat`. */
export function isAskedFor({ from, repeat }: Rerun, { startSeq, name }: JobStep): boolean {
  return startSeq >= (from ?? Number.POSITIVE_INFINITY) || Boolean(repeat?.includes(name));
}

/**
 * The steps to run again: those that the rerun requests, those that were undone or interrupted, and
 * the failures that ended the job. A failure that the function handled stays in the journal, so
 * that the function takes the same branch.
 */
export function stepsToRerun(steps: readonly JobStep[], rerun: Rerun): JobStep[] {
  const lastStart = steps.reduce((last, { startSeq }) => Math.max(last, startSeq), 0);
  const isStale = ({ status, undo, fatal, child, endsAs, seq }: JobStep): boolean =>
    undo === "done" ||
    status === "cancelled" ||
    (status === "waiting" && child !== undefined && endsAs !== "succeeded") ||
    fatal === true ||
    ((status === "failed" || status === "timed_out") && seq >= lastStart);
  // A job that took a patch keeps it. The steps that stay would otherwise make it look like an older job.
  return steps.filter(
    (step) => step.kind !== "patched" && (isAskedFor(rerun, step) || isStale(step)),
  );
}

/** Whether a step is a mutation that has taken effect, and that no undo will reverse. */
export function isIrreversible({ mutating, status, undo }: JobStep): boolean {
  return (
    mutating === true && status === "succeeded" && (undo === undefined || undo === "abandoned")
  );
}

/** The steps that an unwinding job must undo, or learn the outcome of, before it gets `status`. */
export function owedSteps(
  steps: readonly JobStep[],
  { status, rerun = {} }: Omit<NonNullable<Item["unwinding"]>, "seq">,
): JobStep[] {
  return (status === "open" ? stepsToRerun(steps, rerun) : steps).filter(isOwed);
}
