// What users see of a worker.
import { type Awaitable, field } from "@foldwork/events";
import type { CommandOptions } from "@foldwork/machines";
import type { Observable } from "rxjs";
import { z } from "zod";
import type { Tx } from "../write/transaction.ts";

/** What every worker takes. */
export interface WorkerOptions {
  /** Whose leases they are, such as `agent:a`. */
  readonly owner: string;
  /** How many pieces of work it handles at once; 1 by default, 1,000 at most. */
  readonly concurrency?: number;
  /** 60,000 by default. Leases are renewed at half of it. */
  readonly leaseMs?: number;
  /** How long `stop`, and closing the engine, wait for handlers, and how long an aborted handler keeps its slot; 5,000 by default. */
  readonly graceMs?: number;
  /** How long a handler may take. After that its signal aborts, and the attempt fails once it has returned or `graceMs` has passed. */
  readonly timeoutMs?: number;
}

/** What a handler gets beside its work. */
export interface HandlerContext {
  /** Aborts at `timeoutMs`, when the lease is lost, when it runs out with the store out of reach, or when the worker stops and its grace time is over. */
  readonly signal: AbortSignal;
  /** Settles the work now, and commits the callback's writes with that. The callback may also settle it itself. */
  settle<T = void>(
    callback?: (tx: Tx) => Awaitable<T>,
    options?: Pick<CommandOptions, "actor" | "meta" | "timeoutMs">,
  ): Promise<T>;
}

/** Returning settles the work. Throwing fails the attempt. */
export type Handler<Work, Context = HandlerContext> = (work: Work, context: Context) => unknown;

/** A running worker. */
export interface Worker extends AsyncDisposable {
  /** Failures of handlers and of the store, lost leases, and unreadable rows. None of them ends it. */
  readonly errors: Observable<unknown>;
  /** Claims no more, waits for handlers up to the grace time, and releases the rest. */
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
