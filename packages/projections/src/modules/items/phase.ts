// Derives a job's phase from its status, lease, `parkedUntil` and `unwinding`, so that no command
// has to interpret combinations of those fields.

import { hasSteps, type Item, isLive } from "./item.ts";

/**
 * The phase of a job.
 *
 * - `queued`: waits for a claim, a dependency or a delay.
 * - `running`: a worker runs its function.
 * - `parked`: waits for one of its steps, or for a version that accepts its input.
 * - `stopping`: was asked to end, and its worker has yet to record the steps that are running.
 * - `undoing`: undoes its steps, or waits to, and then ends.
 * - `rewinding`: undoes some steps, or waits to, and then runs them again.
 */
export type JobPhase =
  | "queued"
  | "running"
  | "parked"
  | "stopping"
  | "undoing"
  | "rewinding"
  | "in_review"
  | "blocked"
  | "finished";

/**
 * Returns an item's phase. An item that is not a job never parks or undoes. A parked job stays
 * `parked` until its next claim.
 */
export function jobPhase(item: Item): JobPhase {
  const { status, lease, unwinding, parkedUntil } = item;
  if (!isLive(item)) return "finished";
  if (unwinding?.status === "open") return "rewinding";
  if (unwinding) return lease && lease.token < unwinding.seq ? "stopping" : "undoing";
  if (status === "in_review" || status === "blocked") return status;
  if (lease) return "running";
  return parkedUntil === undefined ? "queued" : "parked";
}

/** Whether the job must undo steps before it may start any new step. */
export function isUnwinding(item: Item): boolean {
  return isEnding(item) || jobPhase(item) === "rewinding";
}

/** Whether the job will finish as soon as its steps are undone. */
export function isEnding(item: Item): boolean {
  const phase = jobPhase(item);
  return phase === "stopping" || phase === "undoing";
}

/**
 * Whether a live job has started. A job with recorded steps counts as started even while it waits,
 * since the steps have used its input.
 */
export function hasStarted(job: Item): boolean {
  const phase = jobPhase(job);
  return phase === "running" || phase === "in_review" || (phase !== "finished" && hasSteps(job));
}

/** Whether the job is parked and, as of `now`, has no reason to wake. */
export function isAsleep({ parkedUntil }: Item, now: string): boolean {
  return parkedUntil === null || (parkedUntil ?? "") > now;
}

/**
 * Whether a ready job is suspected of crashing its worker processes: its lease has expired twice,
 * or once with one attempt left. A lease that is still on a ready job's row counts as expired.
 */
export function mustRunAlone({ expiries = 0, lease, attempts, retry }: Item): boolean {
  const lost = expiries + (lease ? 1 : 0);
  return lost >= 2 || (lost === 1 && (lease?.attempt ?? attempts) + 1 >= retry.maxAttempts);
}
