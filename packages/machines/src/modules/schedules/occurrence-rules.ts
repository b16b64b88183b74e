// The rules of one occurrence, from its claim to its end.
import {
  type EventOf,
  type FailureClass,
  type Lease,
  OccurrenceAccepted,
  OccurrenceAttemptFailed,
  OccurrenceClaimed,
  OccurrenceClosed,
  OccurrenceDispatched,
  OccurrenceReleased,
  OccurrenceRenewed,
  quote,
  timeAfter,
} from "@foldwork/events";
import {
  leaseExpiredReason,
  type Occurrence,
  overlapOf,
  type ScheduleRow,
} from "@foldwork/projections";
import { requireStatus } from "../../kernel/checks.ts";
import type { Decision } from "../../kernel/command-context.ts";
import {
  type ClaimOptions,
  type FailOptions,
  grant,
  type RenewOptions,
  renewal,
  requireLease,
  type TokenOptions,
} from "../../kernel/lease.ts";
import { failure, hasAttemptsLeft } from "../../kernel/retry.ts";

/** The context that a rule needs in addition to the occurrence. */
export interface Setting {
  readonly schedule: ScheduleRow;
  readonly now: string;
}

/** The state of a handler's target, as the handler's probe reports it. */
export type TargetState = "ready" | "busy" | "missing";

/** The fields that a lease holder supplies for the receipt. */
type Report = Pick<OccurrenceEnding, "detail" | "result">;

type OccurrenceEnding = Omit<
  EventOf<typeof OccurrenceClosed>["data"],
  "scheduleId" | "ordinal" | "attempt"
>;

/** How long an occurrence that is queued for a busy target waits before the next probe. */
const busyWaitMs = 1000;

export function claim(occurrence: Occurrence, input: ClaimOptions, now: string): Decision {
  return [OccurrenceClaimed.of({ ...idOf(occurrence), ...grant(input, occurrence.attempts, now) })];
}

export function renew(
  occurrence: Occurrence,
  input: RenewOptions,
  { now }: Pick<Setting, "now">,
): Decision {
  return renewal(leaseOf(occurrence, input), input, now, (expiresAt) =>
    OccurrenceRenewed.of({ ...idOf(occurrence), expiresAt }),
  );
}

/**
 * Marks a claimed occurrence as dispatched to its handler, unless the schedule is paused, or the
 * target is missing or busy.
 */
export function dispatch(
  occurrence: Occurrence,
  input: TokenOptions & { target: TargetState; reason?: string },
  { schedule, now }: Setting,
): Decision {
  const { attempt } = leaseOf(occurrence, input);
  requireStatus(name(occurrence), occurrence.phase, "dispatch it", "claimed");
  if (schedule.phase === "paused") return release(occurrence, input);
  const { target, reason } = input;
  const overlap = overlapOf(schedule);
  if (target === "missing") {
    const phase = schedule.missingTarget === "skip" ? "skipped" : "misfired";
    return close(occurrence, { phase, failure: "target_missing", reason });
  }
  if (target === "ready" || overlap === "allow") return [OccurrenceDispatched.of(idOf(occurrence))];
  // On a retry the target may be busy with this very occurrence, which is no reason to drop it.
  if (overlap === "skip" && attempt === 1) return skip(occurrence);
  return [OccurrenceReleased.of({ ...idOf(occurrence), retryAt: timeAfter(now, busyWaitMs) })];
}

export function accept(
  occurrence: Occurrence,
  input: TokenOptions & { leaseMs?: number },
  setting: Setting,
): Decision {
  const { attempt, token } = leaseOf(occurrence, input);
  const { leaseMs } = input;
  const renewed = leaseMs === undefined ? [] : renew(occurrence, { token, leaseMs }, setting);
  if (occurrence.phase === "awaiting_completion") return renewed;
  return [...renewed, OccurrenceAccepted.of({ ...idOf(occurrence), attempt })];
}

export function release(occurrence: Occurrence, input: TokenOptions): Decision {
  leaseOf(occurrence, input);
  return [OccurrenceReleased.of({ ...idOf(occurrence), retryAt: null })];
}

export function complete(occurrence: Occurrence, input: TokenOptions & Report): Decision {
  leaseOf(occurrence, input);
  return close(occurrence, { phase: "completed", detail: input.detail, result: input.result });
}

export function fail(
  occurrence: Occurrence,
  input: FailOptions & Report,
  { schedule, now }: Setting,
  cause: FailureClass = "handler_failed",
): Decision {
  const outcome = failure(schedule.retry, leaseOf(occurrence, input), input, now);
  return failed(occurrence, {
    ...outcome,
    failure: cause,
    detail: input.detail,
    result: input.result,
  });
}

/** Records an expired lease, which uses an attempt but adds no retry delay. */
export function expire(occurrence: Occurrence, { schedule }: Setting): Decision {
  const attempt = occurrence.attempts + 1;
  const retryAt = hasAttemptsLeft(schedule.retry, attempt) ? occurrence.dueAt : null;
  return failed(occurrence, {
    attempt,
    retryAt,
    reason: leaseExpiredReason,
    failure: "lease_expired",
  });
}

export function skip(occurrence: Occurrence): Decision {
  return close(occurrence, { phase: "skipped", failure: "target_busy" });
}

export function close(occurrence: Occurrence, ending: OccurrenceEnding): Decision {
  const attempt = occurrence.lease?.attempt ?? occurrence.attempts;
  return [OccurrenceClosed.of({ ...idOf(occurrence), attempt, ...ending })];
}

function failed(
  occurrence: Occurrence,
  outcome: ReturnType<typeof failure> & { failure: FailureClass } & Report,
): Decision {
  const { failure, reason, retryAt } = outcome;
  return [
    OccurrenceAttemptFailed.of({ ...idOf(occurrence), ...outcome }),
    ...(retryAt ? [] : close(occurrence, { phase: "delivery_failed", failure, reason })),
  ];
}

function idOf({ scheduleId, ordinal }: Occurrence): { scheduleId: string; ordinal: number } {
  return { scheduleId, ordinal };
}

function leaseOf(occurrence: Occurrence, { token }: TokenOptions): Lease {
  return requireLease(name(occurrence), occurrence.lease, token);
}

export function name({ key }: Occurrence): string {
  return `occurrence ${quote(key)}`;
}
