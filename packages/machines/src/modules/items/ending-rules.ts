// The one decision for ending a job without completing it. A close, the last attempt, a rejection,
// a reopening and a restart all come here, and so does the job once its undos are done.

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

/** What is to become of a job. With the status `open` it runs again. */
export type Outcome = Omit<NonNullable<Item["unwinding"]>, "seq">;

interface Circumstances {
  /** Whether it has steps to undo first. By default, whether any step has an undo or an unknown outcome. */
  readonly owes?: boolean;
  readonly forced?: true;
  readonly output?: Json;
}

/** Gives the job its outcome at once if it has nothing to undo, and otherwise starts the undoing. */
export function endJob(
  job: Item,
  outcome: Outcome,
  { owes = Boolean(job.journal?.owed), forced, output }: Circumstances = {},
): Decision {
  const { id, lease, unwinding } = job;
  const { status, reason, rerun = unwinding?.rerun } = outcome;
  const release = lease ? [ItemReleased.of({ ...facts(job), forced })] : [];
  const unblock = job.status === "blocked" ? [ItemUnblocked.of(facts(job))] : [];
  if (!owes && status !== "open")
    return [ItemClosed.of({ ...facts(job), status, reason, forced, output })];
  if (!owes) return unwinding ? [...release, ...unblock, JobRewound.of({ id })] : [];
  // The first outcome stands. Asking again with `force` interrupts the worker.
  if (unwinding && isEnding(job)) {
    const abort =
      lease && job.journal?.running ? [JobUnwinding.of({ id, ...unwinding, aborted: true })] : [];
    return forced ? [...release, ...abort] : [];
  }
  // A holder keeps its lease until the steps that are running are on record.
  const interruption = job.journal?.running ? [] : release;
  return [...interruption, ...unblock, JobUnwinding.of({ id, status, reason, rerun })];
}

/** What follows the last attempt. A job with something to undo gets new attempts for that. */
export function exhausted(item: Item, reason: string | undefined): Decision {
  const { id, unwinding } = item;
  if (!unwinding) return endJob({ ...item, lease: null }, { status: "failed", reason });
  if (jobPhase(item) === "stopping") return [JobUnwinding.of({ id, ...unwinding })];
  return [ItemBlocked.of({ ...facts(item), reason: `it could not undo its steps: ${reason}` })];
}
