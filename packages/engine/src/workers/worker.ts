// The public types and the options schema of a worker.
import { type Awaitable, field } from "@foldwork/events";
import type { CommandOptions } from "@foldwork/machines";
import type { Observable } from "rxjs";
import { z } from "zod";
import type { Tx } from "../write/transaction.ts";

/** The options of every worker. */
export interface WorkerOptions {
  /** The owner of the worker's leases, such as `agent:a`. */
  readonly owner: string;
  /** How many pieces of work the worker handles at once; 1 by default, 1,000 at most. */
  readonly concurrency?: number;
  /** The length of each lease; 60,000 by default. A lease is renewed when half of it has passed. */
  readonly leaseMs?: number;
  /**
   * How long `stop` and closing the engine wait for handlers, and how long an aborted handler keeps
   * its slot; 5,000 by default.
   */
  readonly graceMs?: number;
  /**
   * How long a handler may take. Then its signal aborts, and the attempt fails once the handler has
   * returned or `graceMs` has passed.
   */
  readonly timeoutMs?: number;
}

/** The second argument of a worker's handler. */
export interface HandlerContext {
  /**
   * Aborts at `timeoutMs`, when the lease is lost, when the lease expires while the store is
   * unreachable, or when the worker stops and its grace period is over.
   */
  readonly signal: AbortSignal;
  /**
   * Settles the work immediately, in one commit with the callback's writes. The callback may also
   * settle the work itself.
   */
  settle<T = void>(
    callback?: (tx: Tx) => Awaitable<T>,
    options?: Pick<CommandOptions, "actor" | "meta" | "timeoutMs">,
  ): Promise<T>;
}

/** A worker's handler. Returning settles the work, and throwing fails the attempt. */
export type Handler<Work, Context = HandlerContext> = (work: Work, context: Context) => unknown;

/** A running worker. */
export interface Worker extends AsyncDisposable {
  /**
   * Emits failures of handlers and of the store, lost leases, and unreadable rows. None of these
   * stops the worker.
   */
  readonly errors: Observable<unknown>;
  /** Stops claiming, waits for handlers until the grace period ends, and releases the rest. */
  stop(options?: { readonly graceMs?: number }): Promise<void>;
}

/** Throw this from a worker's or a consumer's handler to give up, whatever attempts are left. */
export class FinalError extends Error {
  override readonly name = "FinalError";
  readonly final = true;
}

export const graceMs = z
  .int()
  .nonnegative()
  .max(2 ** 31 - 1);

export const workerOptions = z.object({
  owner: field.id,
  concurrency: z.int().min(1).max(1000).default(1),
  leaseMs: field.durationMs.default(60_000),
  graceMs: graceMs.default(5000),
  timeoutMs: field.durationMs.optional(),
});
export type WorkerSettings = z.output<typeof workerOptions>;
