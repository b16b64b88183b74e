// This file is the loop that every worker runs, on an engine or over HTTP. The loop claims work for
// its free slots, starts each piece, and periodically checks that long-running work still has its
// lease. A subclass says how work is claimed and how leases are checked. Only one claim is in
// flight at a time. A piece of work occupies its slot until its execution has ended, though a claim
// may refill a slot in the commit that frees it. An error never ends the loop: it is reported, and
// the loop backs off and tries again. Stopping ends the claims first, then waits for running work
// until the grace period is over, and then aborts and releases the rest. Work that is claimed after
// the stop began is released without being started.

import type { Held } from "@foldwork/machines";
import type { Deferred } from "../async/defer.ts";
import { defer } from "../async/defer.ts";
import { isStoreFailure } from "../async/outages.ts";
import type { Report } from "../async/reporting.ts";
import { backOff } from "../async/retry.ts";
import { Service } from "../async/service.ts";
import { childOf } from "../async/signals.ts";
import { sleep } from "../async/time.ts";
import type { LeasedExecution } from "./leased-execution.ts";

export abstract class WorkerLoop<Work extends LeasedExecution<Held>> extends Service {
  protected readonly held = new Map<Work, Promise<void>>();
  /**
   * Aborts when the worker must stop claiming. `life` aborts later, once the worker has drained.
   */
  protected readonly claiming = childOf();

  readonly #settings: { readonly concurrency: number; readonly graceMs: number };

  readonly #graceOver = defer<void>();
  #slotFreed = defer<void>();
  protected isHandingOver = false;
  #lastFailure: unknown;
  #loop: Promise<void> | undefined;
  #stopped: Promise<void> | undefined;
  #idle: Deferred<string | undefined> | undefined;

  constructor(
    settings: { readonly concurrency: number; readonly graceMs: number },
    report: Report,
    name: string,
  ) {
    super(report, { kind: "worker", name });
    this.#settings = settings;
  }

  /**
   * Claims work, or sleeps until there may be some. Returns true if more work is likely to be
   * ready. The next call receives that result, and may then claim without checking first.
   */
  protected abstract step(hasBacklog: boolean): Promise<boolean>;

  /** Checks that each piece of work still has its lease, and aborts the work that does not. */
  protected abstract check(held: readonly Work[]): Promise<void>;

  /** Passes the time while every slot is taken. It may return before `freed` resolves. */
  protected whileFull(freed: Promise<void>): Promise<void> {
    return freed;
  }

  stop(options?: { readonly graceMs?: number }): Promise<void> {
    // A later call with an explicit `graceMs` can shorten the grace period.
    if (!this.#stopped || options?.graceMs !== undefined) {
      void sleep(options?.graceMs ?? this.#settings.graceMs, this.life.signal).then(
        this.#graceOver.resolve,
      );
    }
    this.#stopped ??= this.#drain();
    return this.#stopped;
  }

  /**
   * Resolves when the worker has nothing to do, with the time at which work is next due, if known.
   * Not part of the public API.
   */
  untilIdle(): Promise<string | undefined> {
    this.#idle ??= defer();
    return this.#idle.promise;
  }

  protected begin(checkMs: number): void {
    this.#loop = this.#run();
    void this.#watchLeases(checkMs);
  }

  /**
   * Reports an error. A failed commit rejects each of its writes with the same error, which is
   * reported only once.
   */
  protected readonly report = (error: unknown, subject?: string): void => {
    if (error === this.#lastFailure && isStoreFailure(error)) return;
    this.#lastFailure = error;
    this.channel.next(error, subject);
  };

  protected get free(): number {
    return this.#settings.concurrency - this.held.size;
  }

  /**
   * Wakes the loop when some work has submitted its final write, because a claim queued behind that
   * write may find the slot free.
   */
  protected handOver(): void {
    this.isHandingOver = true;
    this.#wake();
  }

  /** Whether `untilIdle` has been called. */
  protected get awaitsIdle(): boolean {
    return this.#idle !== undefined;
  }

  /**
   * Supports `untilIdle`. Call this before looking for work, and call the returned function if
   * there is none. That function resolves `untilIdle` if no work was running. If `untilIdle` has
   * been called, it also returns a promise that resolves when a slot is freed and the worker should
   * look again.
   */
  protected beginIdleCheck(): (until?: string) => Promise<void> | undefined {
    const [wasIdle, freed] = [this.held.size === 0, this.#slotFreed.promise];
    return (until) => {
      if (wasIdle) this.#idle?.resolve(until);
      return this.#idle && freed;
    };
  }

  /** Starts a piece of work in a slot. Resolves when the slot is free again. */
  protected start(work: Work, handle: (work: Work) => unknown): Promise<void> {
    // Work that was claimed just as the worker was told to stop is released without being started.
    const ended = this.claiming.signal.aborted ? work.abandon() : work.run(() => handle(work));
    const freed = (): void => {
      this.held.delete(work);
      this.#wake();
    };
    const vacated = ended.then(freed);
    this.held.set(work, vacated);
    return vacated;
  }

  #wake(): void {
    this.#slotFreed.resolve();
    this.#slotFreed = defer();
  }

  async #run(): Promise<void> {
    const { signal } = this.claiming;
    for (let failures = 0, hasBacklog = false; !signal.aborted; ) {
      try {
        const mayClaim = this.free > 0 || (hasBacklog && this.isHandingOver);
        this.isHandingOver = false;
        if (mayClaim) hasBacklog = await this.step(hasBacklog);
        else await this.whileFull(this.#slotFreed.promise);
        failures = 0;
      } catch (error) {
        this.report(error);
        await backOff(++failures, signal);
      }
    }
  }

  async #watchLeases(everyMs: number): Promise<void> {
    const { signal } = this.life;
    for (await sleep(everyMs, signal); !signal.aborted; await sleep(everyMs, signal)) {
      // Skip work that has just begun. Most work ends quickly, and its final write checks the
      // lease.
      const begunBy = performance.now() - everyMs / 2;
      const lasting = [...this.held.keys()].filter(({ begunMs }) => begunMs <= begunBy);
      if (lasting.length > 0) await this.check(lasting).catch(this.report);
    }
  }

  async #drain(): Promise<void> {
    this.claiming.abort(null);
    this.#slotFreed.resolve();
    await this.#loop;
    await Promise.race([Promise.all(this.held.values()), this.#graceOver.promise]);
    await Promise.all([...this.held.keys()].map((work) => work.abandon()));
    this.end();
  }
}
