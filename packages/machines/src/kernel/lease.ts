// The lease rules that every kind of claimed work shares.
import {
  FoldworkError,
  field,
  type Lease,
  limits,
  type NewEvent,
  timeAfter,
} from "@foldwork/events";
import { z } from "zod";
import type { Decision } from "./command-context.ts";

/** Who takes a lease, and for how long. */
export interface ClaimOptions {
  readonly owner: string;
  /** How long the lease lasts. By default it never expires. */
  readonly leaseMs?: number;
}

/** A claim of several pieces of work. */
export interface BatchOptions extends ClaimOptions {
  /** The maximum number to claim; 100 by default. */
  readonly limit?: number;
}

/** Proves that the caller holds a lease. */
export interface TokenOptions {
  readonly token: number;
}

/** The options of a release: either the lease's token or `force`. */
export interface ReleaseOptions {
  readonly token?: number;
  /** End the lease, whoever holds it. */
  readonly force?: boolean;
}

/** The options of a lease renewal. */
export interface RenewOptions extends TokenOptions {
  /** The lease lasts at least this long from now. */
  readonly leaseMs: number;
}

/** What a failed attempt reports. */
export interface FailOptions extends TokenOptions {
  readonly reason?: string;
  /** Do not retry, even if attempts are left. */
  readonly final?: boolean;
}

export const claimInput = {
  owner: field.id.describe("who takes it, such as agent:a"),
  leaseMs: field.durationMs.optional().describe("how long it is held; for ever by default"),
};
export const batchInput = {
  ...claimInput,
  limit: field.pageLimit.default(limits.defaultPage).describe("how many to take at most"),
};
export const waitMs = z.int().nonnegative().optional().describe("how long to wait for work");
export const tokenInput = { token: field.seq.describe("the token of its lease") };
export const releaseInput = {
  token: tokenInput.token.optional(),
  force: z.boolean().optional().describe("end the lease, whoever holds it"),
};

/** Returns the token for a release to use. With `force`, this is the current holder's token. */
export function asHolder(
  { lease }: { readonly lease: Lease | null },
  { token, force }: ReleaseOptions,
): TokenOptions {
  if (force && !lease)
    throw new FoldworkError("illegal_transition", "it is not claimed, so there is no lease to end");
  if (force && lease) return lease;
  if (token !== undefined) return { token };
  throw new FoldworkError("invalid_input", "release: pass the lease's token, or force");
}

export const renewInput = {
  ...tokenInput,
  leaseMs: field.durationMs.describe("how long from now"),
};
export const failInput = {
  ...tokenInput,
  reason: field.reason.optional(),
  final: z.boolean().optional().describe("do not try again"),
};

export const renewSummary = "Extend a lease";
export const releaseSummary = "Release claimed work, without using an attempt";
export const failSummary = "End an attempt, to be retried if any are left";

/** Returns the lease fields of a claim event. `attempts` is the number already used up. */
export function grant(
  { owner, leaseMs }: ClaimOptions,
  attempts: number,
  now: string,
): Omit<Lease, "token"> {
  const expiresAt = leaseMs === undefined ? null : timeAfter(now, leaseMs);
  return { owner, attempt: attempts + 1, expiresAt };
}

export function hasExpired({ expiresAt }: Pick<Lease, "expiresAt">, now: string): boolean {
  return expiresAt !== null && expiresAt <= now;
}

/**
 * Decides a renewal. A lease is never shortened, so no event is emitted if it already lasts long
 * enough.
 */
export function renewal(
  lease: Lease,
  { leaseMs }: Pick<RenewOptions, "leaseMs">,
  now: string,
  renewed: (expiresAt: string) => NewEvent,
): Decision {
  const expiresAt = timeAfter(now, leaseMs);
  return lease.expiresAt !== null && expiresAt > lease.expiresAt ? [renewed(expiresAt)] : [];
}

/**
 * Returns the lease if `token` holds it, and otherwise throws `lease_lost`. An expired lease stays
 * valid until its expiry is recorded.
 */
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
