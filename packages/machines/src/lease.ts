// The one lease. Everything that is claimed is held under these rules.
import { FoldworkError, type Lease, timeAfter } from "@foldwork/events";

export function expiryAfter(now: string, leaseMs: number | undefined): string | null {
  return leaseMs === undefined ? null : timeAfter(now, leaseMs);
}

export function hasRunOut({ expiresAt }: Pick<Lease, "expiresAt">, now: string): boolean {
  return expiresAt !== null && expiresAt <= now;
}

/** The new expiry, or `undefined` when the lease already lasts that long: renewal never shortens. */
export function renewal(lease: Lease, now: string, leaseMs: number): string | undefined {
  const expiresAt = timeAfter(now, leaseMs);
  return lease.expiresAt !== null && expiresAt > lease.expiresAt ? expiresAt : undefined;
}

/** A lease that has run out still counts, until its expiry is recorded. */
export function requireLease(what: string, lease: Lease | null, token: number): Lease {
  if (lease?.token === token) return lease;
  const state = lease ? `is ${describeLease(lease)}` : "is not claimed";
  throw new FoldworkError("lease_lost", `token ${token} does not hold ${what}, which ${state}`, {
    token,
    lease,
  });
}

export function describeLease({ owner, expiresAt }: Lease): string {
  return `claimed by ${owner} ${expiresAt === null ? "with no expiry" : `until ${expiresAt}`}`;
}
