// The one worker loop: it fills free slots, and drains them when it stops. A subclass says how work is claimed.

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
  /** Aborts when it is to claim no more; `life` when its last work has ended too. */
  protected readonly claiming = childOf();

  readonly #settings: { readonly concurrency: number; readonly graceMs: number };

  readonly #graceOver = defer<void>();
  #slotFreed = defer<void>();
  #isHandingOver = false;
  #lastFailure: unknown;
  #loop: Promise<void> | undefined;
  #stopped: Promise<void> | undefined;
  #rested: Deferred<string | undefined> | undefined;

  constructor(
    settings: { readonly concurrency: number; readonly graceMs: number },
    report: Report,
    name: string,
  ) {
    super(report, { kind: "worker", name });
    this.#settings = settings;
  }

  /** Claims or sleeps. While work is `flowing` it may claim without looking first. Says whether it is. */
  protected abstract step(flowing: boolean): Promise<boolean>;

  /** Finds out whether each of these is still held. */
  protected abstract check(held: readonly Work[]): Promise<void>;

  stop(options?: { readonly graceMs?: number }): Promise<void> {
    // A later call can end the grace time sooner, if it names one.
    if (!this.#stopped || options?.graceMs !== undefined) {
      void sleep(options?.graceMs ?? this.#settings.graceMs, this.life.signal).then(
        this.#graceOver.resolve,
      );
    }
    this.#stopped ??= this.#drain();
    return this.#stopped;
  }

  /** Resolves when the worker has nothing to do, with the time at which it next will. It is not public. */
  untilIdle(): Promise<string | undefined> {
    this.#rested ??= defer();
    return this.#rested.promise;
  }

  protected begin(checkMs: number): void {
    this.#loop = this.#run();
    void this.#watchLeases(checkMs);
  }

  /** A commit that fails does so for each write in it, and is reported once. */
  protected readonly report = (error: unknown, subject?: string): void => {
    if (error === this.#lastFailure && isStoreFailure(error)) return;
    this.#lastFailure = error;
    this.channel.next(error, subject);
  };

  protected get free(): number {
    return this.#settings.concurrency - this.held.size;
  }

  /** Some work is about to end, so a claim that goes behind that may find its slot free. */
  protected handOver(): void {
    this.#isHandingOver = true;
    this.#wake();
  }

  protected get awaitsRest(): boolean {
    return this.#rested !== undefined;
  }

  /** Call it before looking for work, and its result if there is none. That gives a wait for one more look to be due. */
  protected resting(): (until?: string) => Promise<void> | undefined {
    const [wasIdle, freed] = [this.held.size === 0, this.#slotFreed.promise];
    return (until) => {
      if (wasIdle) this.#rested?.resolve(until);
      return this.#rested && freed;
    };
  }

  /** Resolves when the work's slot is free again. */
  protected start(work: Work, handle: (work: Work) => unknown): Promise<void> {
    // Work that was claimed as the worker was told to stop goes back unstarted.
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
    for (let failures = 0, flowing = false; !signal.aborted; ) {
      try {
        const mayClaim = this.free > 0 || (flowing && this.#isHandingOver);
        this.#isHandingOver = false;
        if (mayClaim) flowing = await this.step(flowing);
        else await this.#slotFreed.promise;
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
      // Most work is over within moments, and its ending shows whether it was still held.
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
