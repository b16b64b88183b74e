// The retry policy that every kind of work shares.
import { type Lease, type RetryPolicy, timeAfter } from "@foldwork/events";
import type { FailOptions } from "./lease.ts";

export function hasAttemptsLeft(policy: RetryPolicy, attempt: number): boolean {
  return attempt < policy.maxAttempts;
}

/** Returns the data for a failed attempt's event. `retryAt` is `null` if no retry follows. */
export function failure(
  policy: RetryPolicy,
  lease: Lease,
  { reason, final }: Omit<FailOptions, "token">,
  now: string,
): { attempt: number; reason: string | null; retryAt: string | null } {
  const retryAt = final ? null : retryTime(policy, lease, now);
  return { attempt: lease.attempt, reason: reason ?? null, retryAt };
}

/** When to retry after this lease's attempt failed, or `null` if no attempts are left. */
export function retryTime(
  policy: RetryPolicy,
  { attempt, token }: Pick<Lease, "attempt" | "token">,
  now: string,
): string | null {
  return hasAttemptsLeft(policy, attempt)
    ? timeAfter(now, retryDelayMs(policy, attempt, token))
    : null;
}

/**
 * The exponential backoff after an attempt, with jitter. The jitter is derived from `seed`, a lease
 * token, instead of a random source. Tokens differ enough to spread retries, and the same commands
 * then produce the same events on any store.
 */
export function retryDelayMs(policy: RetryPolicy, attempt: number, seed: number): number {
  const { initialMs, multiplier, maxMs, jitter } = policy;
  const baseMs = initialMs === 0 ? 0 : Math.min(initialMs * multiplier ** (attempt - 1), maxMs);
  const draw = (Math.imul(seed, 0x9e3779b1) >>> 0) / 2 ** 32;
  const lowerMs = baseMs * (1 - jitter);
  const upperMs = Math.min(baseMs * (1 + jitter), maxMs);
  return Math.round(lowerMs + draw * (upperMs - lowerMs));
}
