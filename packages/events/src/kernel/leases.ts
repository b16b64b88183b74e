import { z } from "zod";

/** The right to do a piece of work. */
export interface Lease {
  readonly owner: string;
  /** The `seq` of the claim event. It only grows, so it can fence an outside resource too. */
  readonly token: number;
  /** 1 for the first try. */
  readonly attempt: number;
  /** `null` for a lease that never runs out. */
  readonly expiresAt: string | null;
  /** How long its holder may take to stop, once another has ended the lease. A limit counts it meanwhile. */
  readonly graceMs?: number;
}

export const leaseSchema = z.object({
  owner: z.string(),
  token: z.number(),
  attempt: z.number(),
  expiresAt: z.string().nullable(),
  graceMs: z.number().optional(),
});

/** How often work is tried, and how long it waits between tries. */
export interface RetryPolicy {
  readonly maxAttempts: number;
  /** The delay after the first failure. */
  readonly initialMs: number;
  /** Each further failure multiplies the delay by this. */
  readonly multiplier: number;
  /** No delay is longer. */
  readonly maxMs: number;
  /** The share by which a delay may be longer or shorter, from 0 to 1. */
  readonly jitter: number;
}

export const defaultRetry: RetryPolicy = Object.freeze({
  maxAttempts: 5,
  initialMs: 1000,
  multiplier: 2,
  maxMs: 3_600_000,
  jitter: 0.2,
});

/** Takes any part of a policy and fills in the rest. */
export const retrySchema = z.strictObject({
  maxAttempts: z
    .int()
    .positive()
    .default(defaultRetry.maxAttempts)
    .describe("how often it is tried"),
  initialMs: z.int().nonnegative().default(defaultRetry.initialMs),
  multiplier: z.number().min(1).default(defaultRetry.multiplier),
  maxMs: z.int().nonnegative().default(defaultRetry.maxMs),
  jitter: z.number().min(0).max(1).default(defaultRetry.jitter),
});

/** What every claim event carries. The event's own `seq` is the lease's token. */
export const claimFields = {
  owner: z.string(),
  attempt: z.number(),
  expiresAt: z.string().nullable(),
};

/** What every event of a failed attempt carries. Without a `retryAt` it was the last. */
export const failureFields = {
  attempt: z.number(),
  reason: z.string().nullable(),
  retryAt: z.string().nullable(),
};
