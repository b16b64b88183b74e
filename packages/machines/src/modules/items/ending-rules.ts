// The one decision for ending a job without completing it. It is used by a close, a last failed
// attempt, a rejection, a reopening and a restart, and again when the job's undos are done.

import type { Json } from "@foldwork/events";
import {
  ItemBlocked,
  ItemClosed,
  ItemReleased,
  ItemUnblocked,
  JobRewound,
  JobUnwinding,
} from "@foldwork/events";
import { type Item, isEnding, jobPhase } from "@foldwork/projections";
import type { Decision } from "../../kernel/command-context.ts";
import { facts } from "./facts.ts";

/** The status that a job will get. With `open`, the job runs again. */
type Outcome = Omit<NonNullable<Item["unwinding"]>, "seq">;

interface EndOptions {
  /**
   * Whether the job must undo steps first. By default, true if any step has an undo or an unknown
   * outcome.
   */
  readonly owes?: boolean;
  readonly forced?: true;
  readonly output?: Json;
}

/** Applies the outcome at once if the job has nothing to undo, and otherwise starts the undoing. */
export function endJob(
  job: Item,
  outcome: Outcome,
  { owes = Boolean(job.journal?.owed), forced, output }: EndOptions = {},
): Decision {
  const { id, lease, unwinding } = job;
  const { status, reason, rerun = unwinding?.rerun } = outcome;
  const release = lease ? [ItemReleased.of({ ...facts(job), forced })] : [];
  const unblock = job.status === "blocked" ? [ItemUnblocked.of(facts(job))] : [];
  if (!owes && status !== "open")
    return [ItemClosed.of({ ...facts(job), status, reason, forced, output })];
  if (!owes) return unwinding ? [...release, ...unblock, JobRewound.of({ id })] : [];
  // A job that is already ending keeps its first outcome. A forced request interrupts the worker.
  if (unwinding && isEnding(job)) {
    const abort =
      lease && job.journal?.running ? [JobUnwinding.of({ id, ...unwinding, aborted: true })] : [];
    return forced ? [...release, ...abort] : [];
  }
  // The holder keeps its lease until the running steps have been recorded.
  const interruption = job.journal?.running ? [] : release;
  return [...interruption, ...unblock, JobUnwinding.of({ id, status, reason, rerun })];
}

/**
 * Decides what happens after an item's last attempt fails. A job with steps to undo gets new
 * attempts for the undoing, and is blocked if those fail too.
 */
export function exhausted(item: Item, reason: string | undefined): Decision {
  const { id, unwinding } = item;
  if (!unwinding) return endJob({ ...item, lease: null }, { status: "failed", reason });
  if (jobPhase(item) === "stopping") return [JobUnwinding.of({ id, ...unwinding })];
  return [ItemBlocked.of({ ...facts(item), reason: `it could not undo its steps: ${reason}` })];
}
