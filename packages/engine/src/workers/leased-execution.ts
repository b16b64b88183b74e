// This file runs one piece of claimed work, from its claim until its lease ends. It renews the
// lease, runs the handler, and records the outcome: complete, release or fail. A subclass supplies
// the calls to the store, so the engine and the HTTP client share this logic. The handler's signal
// aborts on a timeout, on the loss of the lease, or when a stopping worker abandons the work, but
// never because the work was settled. A lease that ends through this execution's own write is not
// treated as lost. A handler that was interrupted, or that only rethrew a store outage, has its
// work released and not failed, so it uses up no attempt. Aborted code keeps its worker's slot
// until it returns or its grace period ends. `run` never rejects.

import { FoldworkError, hasCode, isFinal, messageOf } from "@foldwork/events";
import type { Held } from "@foldwork/machines";
import { KeepAlive } from "../async/keep-alive.ts";
import { withShutdownTimeout } from "../async/outages.ts";
import type { Abortable } from "../async/signals.ts";
import { childOf, firstOf, unlessAborted } from "../async/signals.ts";
import type { Time } from "../async/time.ts";
import { sleep } from "../async/time.ts";
import { AbortedCode } from "./aborted-code.ts";
import { TimeLimit } from "./time-limit.ts";

/** How a lease is to end. */
export type LeaseEnding =
  | "complete"
  | "release"
  | { readonly reason: string; readonly final: boolean; readonly thrown: unknown };

/**
 * How long a stopping worker waits for an aborted handler to return before it releases the work.
 */
const returnMs = 50;

/** The settings and services that all the executions of one worker share. */
export interface ExecutionContext {
  readonly time: Time;
  readonly leaseMs: number;
  readonly graceMs: number;
  readonly timeoutMs: number | undefined;
  /** Reports an error. `subject` names the work that the error concerns. */
  report(error: unknown, subject?: string): void;
}

export abstract class LeasedExecution<Work extends Held> {
  readonly work: Work;
  /** When this execution began, by `performance.now`. */
  readonly begunMs = performance.now();
  readonly report: (error: unknown) => void;
  protected readonly lease: KeepAlive;
  /** The timeout error, set if the timeout is what aborted the handler. */
  protected timeout: FoldworkError | undefined;
  /**
   * True if the lease ended while the handler's code was still running. Concurrency limits may then
   * still count the work, until `freeSlot` is called.
   */
  protected keepsSlot = false;
  protected readonly aborted: AbortedCode;
  readonly #context: ExecutionContext;
  /** Controls the handler's signal. Unlike `lease`, it does not abort when the work is settled. */
  readonly #handler = new AbortController();
  /** True once the handler has read its signal. Otherwise an abort cannot have interrupted it. */
  #signalTaken = false;
  /** The writes in flight that may end the lease. If one succeeds, the lease was not lost. */
  readonly #settling = new Set<Promise<unknown>>();
  #settled = false;
  #released: Promise<void> | undefined;
  #limit: TimeLimit | undefined;
  /** Starts the running handler's grace period, after which the handler is no longer awaited. */
  #giveUp: ((reason: unknown) => void) | undefined;

  constructor(shared: ExecutionContext, work: Work) {
    const { time, leaseMs } = shared;
    const report = (error: unknown): void => shared.report(error, this.describe());
    this.#context = shared;
    this.work = work;
    this.report = report;
    this.aborted = new AbortedCode(time, shared.graceMs);
    const renew = async (): Promise<void> => {
      try {
        await this.renew();
      } catch (error) {
        // A write in flight may have ended the lease. Wait for it, so as not to report a loss.
        if (hasCode(error, "lease_lost", "not_found")) await Promise.allSettled(this.#settling);
        throw error;
      }
    };
    const onCutOff = (error: unknown): void => this.#interrupt(error);
    const onEnd = (reason: unknown): void => {
      if (this.#settled) return;
      this.keepsSlot ||= hasCode(reason, "lease_lost");
      this.#interrupt(reason);
      this.#giveUp?.(reason);
    };
    this.lease = new KeepAlive(time, {
      leaseMs,
      renew,
      onError: report,
      onUnreachable: onCutOff,
      onEnd,
    });
  }

  /** Renews the lease once, without retrying. */
  protected abstract renew(): Promise<unknown>;

  /** Ends the lease, and retries while the store fails, until the signal aborts. */
  protected abstract send(ending: LeaseEnding, until: Abortable): Promise<unknown>;

  /** Tells the store that the handler no longer needs the slot that it kept. */
  protected abstract freeSlot(signal: AbortSignal): Promise<unknown>;

  /** Whether the handler only rethrew a transient failure of the store. */
  protected abstract isOutage(thrown: unknown): boolean;

  /** Names the work in a message. */
  protected abstract describe(): string;

  get signal(): AbortSignal {
    this.#signalTaken = true;
    return this.#handler.signal;
  }

  /**
   * True if the handler read its signal, and the signal aborted for a reason other than a timeout.
   */
  get interrupted(): boolean {
    return this.#signalTaken && this.#handler.signal.aborted && !this.timeout;
  }

  /** Calls the handler, records how it ended, and waits for any aborted code. Never rejects. */
  async run(handle: () => unknown): Promise<void> {
    try {
      await handle();
      await this.#endAs(this.interrupted ? "release" : "complete");
    } catch (error) {
      await this.#recordFailure(error).catch(this.report);
    } finally {
      this.#end();
    }
    if (this.aborted.isRunning) await this.aborted.ended();
    if (this.#released) await this.#released;
    // If this write fails, the slot expires by itself.
    if (this.keepsSlot && this.work.lease.graceMs !== undefined)
      await withShutdownTimeout((signal) => this.freeSlot(signal)).catch(() => {});
  }

  /** Resolves when aborted code has returned, or its grace period has ended. */
  afterGrace(code: Promise<unknown>): Promise<void> {
    return this.aborted.add(code);
  }

  /** Aborts the handler and releases the work. */
  abandon(): Promise<void> {
    this.aborted.stopTimers();
    this.#released ??= withShutdownTimeout(async (signal) => {
      // If the handler has ended and its result is being written, let that write finish first.
      if (this.#settling.size > 0)
        await unlessAborted(Promise.allSettled(this.#settling), signal).catch(() => {});
      if (this.lease.hasEnded) return;
      this.lease.abort(new FoldworkError("closed", "the worker was stopped"));
      if (this.aborted.isRunning)
        await firstOf(
          signal,
          () => this.aborted.ended(),
          (race) => sleep(returnMs, race),
        );
      await this.send("release", { signal }).catch((error: unknown) => {
        if (!hasCode(error, "lease_lost", "not_found")) this.report(error);
      });
    });
    return this.#released;
  }

  /** Calls `require`, and aborts the handler if it throws `lease_lost`. */
  async confirm(require: () => Promise<unknown> | undefined): Promise<void> {
    try {
      await require();
      this.lease.confirm();
    } catch (error) {
      if (!hasCode(error, "lease_lost")) throw error;
      if (this.#settling.size === 0) this.lease.abort(error);
    }
  }

  /** Call this before a handler starts: once its signal has aborted, another may have done the work. */
  protected throwIfAborted(): void {
    if (this.#handler.signal.aborted) throw this.signal.reason;
  }

  /**
   * Awaits a user's handler, and aborts it at its timeout. After a timeout or the loss of the
   * lease, the handler has the grace period to return before this promise rejects.
   */
  protected timed<Result>(
    handling: Promise<Result>,
    timeoutMs = this.#context.timeoutMs,
    closing?: AbortSignal,
  ): Promise<Result> {
    return new Promise((resolve, reject) => {
      const timer = timeoutMs === undefined ? undefined : childOf(closing);
      let late: FoldworkError | undefined;
      const giveUp = (reason: unknown): void => {
        this.#giveUp = undefined;
        void this.aborted.add(handling).then(() => reject(late ?? reason));
      };
      const ended = (settle: () => void): void => {
        this.#giveUp = undefined;
        timer?.abort(null);
        if (late) reject(late);
        else settle();
      };
      this.#giveUp = giveUp;
      handling.then(
        (result) => ended(() => resolve(result)),
        (error: unknown) => ended(() => reject(error)),
      );
      if (!timer || timeoutMs === undefined) return;
      this.#limit = new TimeLimit(this.#context.time, timeoutMs);
      void this.#limit.lapse(timer.signal).then(() => {
        if (timer.signal.aborted) return;
        const message = `${this.describe()} timed out after ${timeoutMs} ms`;
        late = new FoldworkError("aborted", message, { timeoutMs });
        if (!this.#handler.signal.aborted) this.timeout = late;
        this.#handler.abort(late);
        this.#giveUp?.(late);
      });
    });
  }

  /**
   * Excludes the wait for a write from the handler's timeout, so that a store outage does not time
   * the handler out.
   */
  protected untimed<T>(writing: Promise<T>): Promise<T> {
    return this.#limit?.exclude(writing) ?? writing;
  }

  /**
   * Awaits a write that ends the lease, and then marks the work as settled, unless `ends` returns
   * false for the result.
   */
  protected async ending<T>(writing: Promise<T>, ends?: (result: T) => boolean): Promise<T> {
    const ended = writing.then((result) => {
      if (ends?.(result) ?? true) this.#end();
      return result;
    });
    this.#settling.add(ended);
    return ended.finally(() => this.#settling.delete(ended));
  }

  /** Like `ending`, but returns `undefined` if the lease is already gone. */
  protected async unlessLost<T>(
    write: () => Promise<T>,
    ends?: (result: T) => boolean,
  ): Promise<T | undefined> {
    try {
      return this.lease.hasEnded ? undefined : await this.ending(write(), ends);
    } catch (error) {
      if (hasCode(error, "lease_lost")) this.lease.abort(error);
      else if (!this.lease.hasEnded) throw error;
      return undefined;
    }
  }

  #endAs(ending: LeaseEnding): Promise<unknown> {
    return this.unlessLost(() => this.send(ending, this.lease));
  }

  /**
   * Fails the attempt. An interruption or a store outage releases the work instead, so that it
   * costs no attempt.
   */
  async #recordFailure(error: unknown): Promise<void> {
    const lost = this.lease.hasEnded && !this.#settled;
    if (!lost && !this.interrupted) this.report(error);
    const failure = { reason: messageOf(error), final: isFinal(error), thrown: error };
    const blameless = this.interrupted || (!failure.final && this.isOutage(error));
    await this.#endAs(blameless ? "release" : failure);
  }

  #interrupt(reason: unknown): void {
    if (this.#settled || this.#handler.signal.aborted) return;
    if (!hasCode(reason, "closed")) this.report(reason);
    this.#handler.abort(reason);
  }

  #end(): void {
    this.#settled = true;
    this.lease.abort(null);
  }
}
