import { z } from "zod";

/** An owner's exclusive right to do a piece of work. */
export interface Lease {
  readonly owner: string;
  /**
   * The `seq` of the claim event. Tokens only increase, so one can also serve as a fencing token
   * for an external resource.
   */
  readonly token: number;
  /** The attempt number, starting at 1. */
  readonly attempt: number;
  /** When the lease expires, or `null` if it never does. */
  readonly expiresAt: string | null;
  /**
   * How long the holder may take to stop after someone else ends the lease. The work still counts
   * toward concurrency limits during that time.
   */
  readonly graceMs?: number;
}

export const leaseSchema = z.object({
  owner: z.string(),
  token: z.number(),
  attempt: z.number(),
  expiresAt: z.string().nullable(),
  graceMs: z.number().optional(),
});

/** How many times work is attempted, and how long to wait between attempts. */
export interface RetryPolicy {
  readonly maxAttempts: number;
  /** The delay after the first failure. */
  readonly initialMs: number;
  /** Each further failure multiplies the delay by this. */
  readonly multiplier: number;
  /** The maximum delay. */
  readonly maxMs: number;
  /** The fraction, from 0 to 1, by which a delay may be lengthened or shortened. */
  readonly jitter: number;
}

export const defaultRetry: RetryPolicy = Object.freeze({
  maxAttempts: 5,
  initialMs: 1000,
  multiplier: 2,
  maxMs: 3_600_000,
  jitter: 0.2,
});

const retryFields = {
  maxAttempts: z.int().positive().describe("the maximum number of attempts"),
  initialMs: z.int().nonnegative(),
  multiplier: z.number().min(1),
  maxMs: z.int().nonnegative(),
  jitter: z.number().min(0).max(1),
};

/** Parses a partial retry policy, and leaves out what was not given. */
export const partialRetrySchema = z.strictObject(retryFields).partial();

/** Parses a partial retry policy, and fills in the defaults. */
export const retrySchema = z.strictObject({
  maxAttempts: retryFields.maxAttempts.default(defaultRetry.maxAttempts),
  initialMs: retryFields.initialMs.default(defaultRetry.initialMs),
  multiplier: retryFields.multiplier.default(defaultRetry.multiplier),
  maxMs: retryFields.maxMs.default(defaultRetry.maxMs),
  jitter: retryFields.jitter.default(defaultRetry.jitter),
});

/** The fields of every claim event. The event's own `seq` is the lease's token. */
export const claimFields = {
  owner: z.string(),
  attempt: z.number(),
  expiresAt: z.string().nullable(),
};

/** The fields of every event for a failed attempt. `retryAt` is `null` after the last attempt. */
export const failureFields = {
  attempt: z.number(),
  reason: z.string().nullable(),
  retryAt: z.string().nullable(),
};
