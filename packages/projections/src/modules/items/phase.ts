// Where a job stands in its life. Its status, lease, `parkedUntil` and `unwinding` are read here,
// so that no command has to work out what a mix of them means.

import { hasSteps, type Item, isLive } from "./item.ts";

/**
 * - `queued`: waits for a claim, or for what holds it back.
 * - `running`: a worker runs its function.
 * - `parked`: waits for one of its steps, or for a version that accepts its input.
 * - `stopping`: was told to end, and its worker has yet to record the steps that are running.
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

/** An item that is no job never parks or undoes. A parked job stays `parked` until its next claim. */
export function jobPhase(item: Item): JobPhase {
  const { status, lease, unwinding, parkedUntil } = item;
  if (!isLive(item)) return "finished";
  if (unwinding?.status === "open") return "rewinding";
  if (unwinding) return lease && lease.token < unwinding.seq ? "stopping" : "undoing";
  if (status === "in_review" || status === "blocked") return status;
  if (lease) return "running";
  return parkedUntil === undefined ? "queued" : "parked";
}

/** Whether the job begins no step, because it has to undo some first. */
export function isUnwinding(item: Item): boolean {
  return isEnding(item) || jobPhase(item) === "rewinding";
}

/** Whether the job is live only until its undos are done. */
export function isEnding(item: Item): boolean {
  const phase = jobPhase(item);
  return phase === "stopping" || phase === "undoing";
}

/** A job with a journal has started even while it waits, since its steps have used its input. */
export function hasStarted(job: Item): boolean {
  const phase = jobPhase(job);
  return phase === "running" || phase === "in_review" || (phase !== "finished" && hasSteps(job));
}

/** Whether the job has parked, and nothing has happened by this time that it could go on with. */
export function isAsleep({ parkedUntil }: Item, now: string): boolean {
  return parkedUntil === null || (parkedUntil ?? "") > now;
}

/**
 * Whether a ready job may be what killed its last processes: its lease has run out twice, or once
 * with one attempt left. A lease that is still on the row has run out too.
 */
export function mustRunAlone({ expiries = 0, lease, attempts, retry }: Item): boolean {
  const lost = expiries + (lease ? 1 : 0);
  return lost >= 2 || (lost === 1 && (lease?.attempt ?? attempts) + 1 >= retry.maxAttempts);
}
