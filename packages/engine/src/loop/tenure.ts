import { FoldworkError, hasCode, isFinal, messageOf } from "@foldwork/events";
import type { Held } from "@foldwork/machines";
import { beforeEnding } from "../kernel/outages.ts";
import { childOf, unlessAborted } from "../kernel/signals.ts";
import type { Time } from "../kernel/time.ts";
import { KeepAlive } from "./keep-alive.ts";
import { TimeLimit } from "./time-limit.ts";

// One piece of work, from its claim until its lease ends. A subclass says how the store is reached.

/** How a lease is to end. */
export type Ending = "complete" | "release" | { readonly reason: string; readonly final: boolean };

/** What the work of one worker shares. */
export interface Site {
  readonly time: Time;
  readonly leaseMs: number;
  readonly timeoutMs: number | undefined;
  /** `subject` names the work. */
  report(error: unknown, subject?: string): void;
}

export abstract class Tenure<Work extends Held> {
  readonly work: Work;
  /** On `performance.now`. */
  readonly begunMs = performance.now();
  readonly report: (error: unknown) => void;
  protected readonly lease: KeepAlive;
  /** Set when the handler has been given up on. */
  protected timeout: FoldworkError | undefined;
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

  constructor(site: Site, work: Work) {
    const { time, leaseMs } = site;
    const report = (error: unknown): void => site.report(error, this.describe());
    this.#site = site;
    this.work = work;
    this.report = report;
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
    this.lease.signal.addEventListener("abort", () => this.#interrupt(this.lease.signal.reason));
  }

  /** One try. */
  protected abstract renew(): Promise<unknown>;

  /** Ends the lease, and waits out a failing store until the signal aborts. */
  protected abstract send(ending: Ending, signal: AbortSignal): Promise<unknown>;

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

  /** Calls the handler, and records how it ended. It never rejects. */
  async run(handle: () => unknown): Promise<void> {
    try {
      await handle();
      await this.#endAs(this.interrupted ? "release" : "complete");
    } catch (error) {
      await this.#recordFailure(error).catch(this.report);
    } finally {
      this.#end();
    }
  }

  /** Aborts the handler, and gives the work back. */
  abandon(): Promise<void> {
    this.#released ??= beforeEnding(async (signal) => {
      // A handler that has ended is only waiting for the store to record that.
      if (this.#settling.size > 0)
        await unlessAborted(Promise.allSettled(this.#settling), signal).catch(() => {});
      if (this.lease.signal.aborted) return;
      this.lease.abort(new FoldworkError("closed", "the worker was stopped"));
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

  /** Gives up on a user's handler at its timeout. */
  protected timed<Result>(
    handling: Promise<Result>,
    timeoutMs = this.#site.timeoutMs,
    closing?: AbortSignal,
  ): Promise<Result> {
    if (timeoutMs === undefined) return handling;
    const timer = childOf(closing);
    const limit = new TimeLimit(this.#site.time, timeoutMs);
    this.#limit = limit;
    const late = limit.lapse(timer.signal).then(() => {
      if (timer.signal.aborted) return handling;
      const error = new FoldworkError(
        "aborted",
        `${this.describe()} timed out after ${timeoutMs} ms`,
        { timeoutMs },
      );
      if (!this.#handler.signal.aborted) this.timeout = error;
      // The race is decided first, so that a handler which returns when it is aborted does not win.
      queueMicrotask(() => this.#handler.abort(error));
      throw error;
    });
    return Promise.race([handling, late]).finally(() => timer.abort(null));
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

  #endAs(ending: Ending): Promise<unknown> {
    return this.unlessLost(() => this.send(ending, this.lease.signal));
  }

  /** What the store did to a handler costs it no attempt. */
  async #recordFailure(error: unknown): Promise<void> {
    const lost = this.lease.signal.aborted && !this.#settled;
    if (!lost && !this.interrupted) this.report(error);
    const failure = { reason: messageOf(error), final: isFinal(error) };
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
