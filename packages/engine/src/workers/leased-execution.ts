import { FoldworkError, hasCode, isFinal, messageOf } from "@foldwork/events";
import type { Held } from "@foldwork/machines";
import { KeepAlive } from "../async/keep-alive.ts";
import { beforeEnding } from "../async/outages.ts";
import { childOf, firstOf, unlessAborted } from "../async/signals.ts";
import type { Time } from "../async/time.ts";
import { sleep } from "../async/time.ts";
import { AbortedCode } from "./aborted-code.ts";
import { TimeLimit } from "./time-limit.ts";

// One piece of work, from its claim until its lease ends. A subclass says how the store is reached.

/** How a lease is to end. */
export type LeaseEnding =
  | "complete"
  | "release"
  | { readonly reason: string; readonly final: boolean; readonly thrown: unknown };

/** A worker that stops gives an aborted handler so long to return before it gives the work back. */
const returnMs = 50;

/** What the work of one worker shares. */
export interface Site {
  readonly time: Time;
  readonly leaseMs: number;
  readonly graceMs: number;
  readonly timeoutMs: number | undefined;
  /** `subject` names the work. */
  report(error: unknown, subject?: string): void;
}

export abstract class LeasedExecution<Work extends Held> {
  readonly work: Work;
  /** On `performance.now`. */
  readonly begunMs = performance.now();
  readonly report: (error: unknown) => void;
  protected readonly lease: KeepAlive;
  /** Set when the handler has been given up on. */
  protected timeout: FoldworkError | undefined;
  /** Set when the lease has ended before the handler's code did, so that limits may still count it. */
  protected keepsSlot = false;
  protected readonly aborted: AbortedCode;
  readonly #site: Site;
  /** For the handler. Unlike `lease` it does not abort when the work ends well. */
  readonly #handler = new AbortController();
  /** A handler that never took its signal cannot have been cut short by it. */
  #signalTaken = false;
  /** The writes in flight that may end the lease, whose success is then no loss. */
  readonly #settling = new Set<Promise<unknown>>();
  #settled = false;
  #released: Promise<void> | undefined;
  #limit: TimeLimit | undefined;
  /** Stops waiting for the handler that is running, once it has had its grace time. */
  #giveUp: ((reason: unknown) => void) | undefined;

  constructor(site: Site, work: Work) {
    const { time, leaseMs } = site;
    const report = (error: unknown): void => site.report(error, this.describe());
    this.#site = site;
    this.work = work;
    this.report = report;
    this.aborted = new AbortedCode(time, site.graceMs);
    const renew = async (): Promise<void> => {
      try {
        await this.renew();
      } catch (error) {
        // Settling ends the lease too, and that is no loss.
        if (hasCode(error, "lease_lost", "not_found")) await Promise.allSettled(this.#settling);
        throw error;
      }
    };
    const onCutOff = (error: unknown): void => this.#interrupt(error);
    this.lease = new KeepAlive(time, { leaseMs, renew, onError: report, onCutOff });
    this.lease.signal.addEventListener("abort", () => {
      if (this.#settled) return;
      const { reason } = this.lease.signal;
      this.keepsSlot ||= hasCode(reason, "lease_lost");
      this.#interrupt(reason);
      this.#giveUp?.(reason);
    });
  }

  /** One try. */
  protected abstract renew(): Promise<unknown>;

  /** Ends the lease, and waits out a failing store until the signal aborts. */
  protected abstract send(ending: LeaseEnding, signal: AbortSignal): Promise<unknown>;

  /** Tells the store that the handler no longer needs the slot that it kept. */
  protected abstract freeSlot(signal: AbortSignal): Promise<unknown>;

  /** Whether a handler only passed on a failure of the store. */
  protected abstract isOutage(thrown: unknown): boolean;

  /** Names the work in a message. */
  protected abstract describe(): string;

  get signal(): AbortSignal {
    this.#signalTaken = true;
    return this.#handler.signal;
  }

  /** The handler was told to stop, through no fault of its own. */
  get interrupted(): boolean {
    return this.#signalTaken && this.#handler.signal.aborted && !this.timeout;
  }

  /** Calls the handler, records how it ended, and waits for the code that was aborted. It never rejects. */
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
    // A slot that cannot be freed runs out by itself.
    if (this.keepsSlot && this.work.lease.graceMs !== undefined)
      await beforeEnding((signal) => this.freeSlot(signal)).catch(() => {});
  }

  /** Resolves when code that was aborted has returned, or has had its grace time. */
  afterGrace(code: Promise<unknown>): Promise<void> {
    return this.aborted.add(code);
  }

  /** Aborts the handler, and gives the work back. */
  abandon(): Promise<void> {
    this.aborted.stopTimers();
    this.#released ??= beforeEnding(async (signal) => {
      // A handler that has ended is only waiting for the store to record that.
      if (this.#settling.size > 0)
        await unlessAborted(Promise.allSettled(this.#settling), signal).catch(() => {});
      if (this.lease.signal.aborted) return;
      this.lease.abort(new FoldworkError("closed", "the worker was stopped"));
      if (this.aborted.isRunning)
        await firstOf(
          signal,
          () => this.aborted.ended(),
          (race) => sleep(returnMs, race),
        );
      await this.send("release", signal).catch((error: unknown) => {
        if (!hasCode(error, "lease_lost", "not_found")) this.report(error);
      });
    });
    return this.#released;
  }

  /** Aborts the handler if `require` throws that the lease is gone. */
  async confirm(require: () => Promise<unknown> | undefined): Promise<void> {
    try {
      await require();
      this.lease.confirm();
    } catch (error) {
      if (!hasCode(error, "lease_lost")) throw error;
      if (this.#settling.size === 0) this.lease.abort(error);
    }
  }

  /** Aborts a user's handler at its timeout. After that, or the loss of the lease, it has its grace time to return. */
  protected timed<Result>(
    handling: Promise<Result>,
    timeoutMs = this.#site.timeoutMs,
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
      this.#limit = new TimeLimit(this.#site.time, timeoutMs);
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

  /** For a write that a handler waits for, so that an outage does not time it out. */
  protected untimed<T>(writing: Promise<T>): Promise<T> {
    return this.#limit?.excuse(writing) ?? writing;
  }

  /** Follows a write that ends the lease, unless `ends` says that its result does not. */
  protected async ending<T>(writing: Promise<T>, ends?: (result: T) => boolean): Promise<T> {
    const ended = writing.then((result) => {
      if (ends?.(result) ?? true) this.#end();
      return result;
    });
    this.#settling.add(ended);
    return ended.finally(() => this.#settling.delete(ended));
  }

  /** The same, but it gives nothing if the lease is already gone. */
  protected async unlessLost<T>(
    write: () => Promise<T>,
    ends?: (result: T) => boolean,
  ): Promise<T | undefined> {
    const { signal } = this.lease;
    try {
      return signal.aborted ? undefined : await this.ending(write(), ends);
    } catch (error) {
      if (hasCode(error, "lease_lost")) this.lease.abort(error);
      else if (!signal.aborted) throw error;
      return undefined;
    }
  }

  #endAs(ending: LeaseEnding): Promise<unknown> {
    return this.unlessLost(() => this.send(ending, this.lease.signal));
  }

  /** What the store did to a handler costs it no attempt. */
  async #recordFailure(error: unknown): Promise<void> {
    const lost = this.lease.signal.aborted && !this.#settled;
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
