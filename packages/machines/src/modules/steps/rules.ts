// Which steps a job runs again after a reopening, a rejection or a restart, and which it undoes first.

import type { Item, JobStep, Rerun } from "@foldwork/projections";
import { isOwed } from "./journal.ts";

/** Whether the rerun asks for this step, as against running it again because it did not succeed. */
export function isAskedFor({ from, repeat }: Rerun, { startSeq, name }: JobStep): boolean {
  return startSeq >= (from ?? Number.POSITIVE_INFINITY) || Boolean(repeat?.includes(name));
}

/**
 * The steps that the rerun asks for, those that were undone or cut short, and the failures that
 * ended the job. A failure that the function went on from stays, so that it takes the same branch.
 */
export function stepsToRerun(steps: readonly JobStep[], rerun: Rerun): JobStep[] {
  const lastStart = steps.reduce((last, { startSeq }) => Math.max(last, startSeq), 0);
  const isStale = ({ status, undo, fatal, child, endsAs, seq }: JobStep): boolean =>
    undo === "done" ||
    status === "cancelled" ||
    (status === "waiting" && child !== undefined && endsAs !== "succeeded") ||
    fatal === true ||
    ((status === "failed" || status === "timed_out") && seq >= lastStart);
  return steps.filter((step) => isAskedFor(rerun, step) || isStale(step));
}

/** Whether a step is a mutation that has taken effect, and that no undo takes back. */
export function isIrreversible({ mutating, status, undo }: JobStep): boolean {
  return (
    mutating === true && status === "succeeded" && (undo === undefined || undo === "abandoned")
  );
}

/** The steps that a job must undo, or learn the outcome of, before it gets this outcome. */
export function owedSteps(
  steps: readonly JobStep[],
  { status, rerun = {} }: Omit<NonNullable<Item["unwinding"]>, "seq">,
): JobStep[] {
  return (status === "open" ? stepsToRerun(steps, rerun) : steps).filter(isOwed);
}
