// The rules for a run as a whole.
import {
  FoldworkError,
  type Lease,
  quote,
  RunClaimed,
  RunClosed,
  RunLeaseExpired,
  RunPaused,
  RunReady,
  RunRenewed,
  RunResumed,
} from "@foldwork/events";
import type { Run } from "@foldwork/projections";
import { requireStatus } from "../../kernel/checks.ts";
import type { Decision } from "../../kernel/command-context.ts";
import {
  type ClaimOptions,
  describeLease,
  grant,
  hasExpired,
  type RenewOptions,
  renewal,
  requireLease,
  type TokenOptions,
} from "../../kernel/lease.ts";

export function pause(run: Run, { reason }: { reason?: string }): Decision {
  requireSteerable(run, "pause it");
  return run.pause ? [] : [RunPaused.of({ run: run.id, reason: reason ?? null })];
}

export function resume(run: Run): Decision {
  requireOpen(run, "resume it");
  return run.pause ? [RunResumed.of({ run: run.id })] : [];
}

export function claim(run: Run, input: ClaimOptions, now: string): Decision {
  requireOpen(run, "claim it");
  if (run.lease) {
    throw new FoldworkError("illegal_transition", `${name(run)} is ${describeLease(run.lease)}`, {
      lease: run.lease,
    });
  }
  return [RunClaimed.of({ run: run.id, ...grant(input, 0, now) })];
}

export function renew(run: Run, input: RenewOptions, now: string): Decision {
  return renewal(leaseOf(run, input), input, now, (expiresAt) =>
    RunRenewed.of({ run: run.id, expiresAt }),
  );
}

/**
 * Records that a run's wake time has come or its lease has expired. A run has no attempt limit of
 * its own, so an expiry costs nothing.
 */
export function catchUp({ id, lease, wakeAt }: Run, now: string): Decision {
  if (lease) return hasExpired(lease, now) ? [RunLeaseExpired.of({ run: id })] : [];
  return wakeAt !== null && wakeAt <= now ? [RunReady.of({ run: id })] : [];
}

export function closeIfDone({ id, steps, inFlight, stopping, closedAt }: Run): Decision {
  if (closedAt || steps.unfinished > 0 || inFlight > 0) return [];
  const status = stopping ?? (steps.failed > 0 ? "failed" : "completed");
  return [RunClosed.of({ run: id, status })];
}

/** How many more attempts the run may start now. */
export function freeSlots({ status, stopping, concurrency, inFlight }: Run): number {
  return status === "running" && !stopping ? concurrency - inFlight : 0;
}

export function requireOpen(run: Run, action: string): void {
  requireStatus(name(run), run.status, action, "running", "paused", "repair_required");
}

export function requireSteerable(run: Run, action: string): void {
  requireOpen(run, action);
  if (!run.stopping) return;
  throw new FoldworkError(
    "illegal_transition",
    `${name(run)} is stopping and will be ${run.stopping}; it is too late to ${action}`,
    { status: run.status },
  );
}

export function leaseOf(run: Run, { token }: TokenOptions): Lease {
  return requireLease(name(run), run.lease, token);
}

export function name({ id }: Pick<Run, "id">): string {
  return `run ${quote(id)}`;
}
