// The one worker loop. Each module gives it a queue.
import { FoldworkError, hasCode, validateNow } from "@foldwork/events";
import type { Held, Queue } from "@foldwork/machines";
import { type Access, type RowFault, Rows } from "@foldwork/projections";
import { type Observable, Subject } from "rxjs";
import { z } from "zod";
import { defer } from "../defer.ts";
import { untilChanged } from "../feeds/watch.ts";
import { noDependencies, readCurrent } from "../reads.ts";
import type { Runtime } from "../runtime.ts";
import { childOf, firstOf } from "../signals.ts";
import { sleep } from "../time.ts";
import { coreOf } from "../write/commands.ts";
import { Guard } from "../write/guard.ts";
import type { Writer } from "../write/writer.ts";
import { backOff, Job, type Workplace } from "./job.ts";
import { graceMs, type Worker, type WorkerSettings } from "./worker.ts";

/** Commits and due times wake a worker. This poll is for what neither shows, such as a mended row. */
const backstopMs = 5000;
/** How soon a handler learns that its lease was taken, when no renewal tells it first. */
const leaseCheckMs = 250;
const mostFaultsRemembered = 10_000;

const stopOptions = z.strictObject({ graceMs: graceMs.optional() }).default({});

export class RunningWorker<Filter, Work extends Held> implements Worker {
  readonly errors: Observable<unknown>;
  readonly #place: Workplace<Work>;
  readonly #queue: Queue<Filter, Work>;
  readonly #settings: Filter & WorkerSettings;
  readonly #handle: (job: Job<Work>) => unknown;
  readonly #errors = new Subject<unknown>();
  readonly #jobs = new Map<Job<Work>, Promise<void>>();
  readonly #reported = new Set<string>();
  /** Aborts when it is to claim no more; `#life` when its last job has ended too. */
  readonly #claiming = childOf();
  readonly #life = childOf();
  readonly #loop: Promise<void>;
  readonly #graceOver = defer<void>();
  #slotFreed = defer<void>();
  #stopped: Promise<void> | undefined;

  constructor(
    host: { runtime: Runtime; writer: Writer; access: Access },
    queue: Queue<Filter, Work>,
    settings: Filter & WorkerSettings,
    handle: (job: Job<Work>) => unknown,
  ) {
    const report = (error: unknown): void => this.#errors.next(error);
    const stopping = this.#claiming.signal;
    this.#place = { ...host, queue, leaseMs: settings.leaseMs, stopping, report };
    this.#queue = queue;
    this.#settings = settings;
    this.#handle = handle;
    this.errors = this.#errors.asObservable();
    host.runtime.services.add(this);
    host.runtime.tail.follow(this.#claiming.signal);
    this.#loop = this.#run();
    void this.#watchLeases();
  }

  async stop(options?: { graceMs?: number }): Promise<void> {
    Guard.requireOutside(this.#place.runtime);
    const { graceMs } = validateNow(stopOptions, options, "stop");
    // A later call can end the grace time sooner, if it names one.
    if (!this.#stopped || graceMs !== undefined) {
      void sleep(graceMs ?? this.#settings.graceMs, this.#life.signal).then(
        this.#graceOver.resolve,
      );
    }
    this.#stopped ??= this.#drain();
    return this.#stopped;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  async #run(): Promise<void> {
    const { signal } = this.#claiming;
    for (let failures = 0, flowing = false; !signal.aborted; ) {
      try {
        const free = this.#settings.concurrency - this.#jobs.size;
        if (free === 0) await this.#slotFreed.promise;
        else flowing = await this.#step(free, flowing);
        failures = 0;
      } catch (error) {
        this.#place.report(error);
        await backOff(++failures, signal);
      }
    }
  }

  /** Claims or sleeps. While work is `flowing` it claims without looking first. Says whether it is. */
  async #step(free: number, flowing: boolean): Promise<boolean> {
    if (flowing) return (await this.#claim(free)).claimed === free;
    const { runtime, access } = this.#place;
    const { signal } = this.#claiming;
    const began = performance.now();
    const seen = noDependencies();
    const faults: RowFault[] = [];
    const { head, hasWork } = await readCurrent(
      runtime,
      async (source) => ({
        head: source.head,
        hasWork: await this.#queue.hasWork(new Rows(source, access), this.#settings, faults),
      }),
      seen,
    );
    const tookMs = performance.now() - began;
    this.#reportFaults(faults);
    if (hasWork && !signal.aborted) {
      const { claimed, wrote } = await this.#claim(free);
      if (wrote) return claimed === free;
    }
    // Beside a busy log, looking never takes over half the time.
    if (tookMs > 1) await sleep(Math.min(tookMs, 1000), signal);
    await firstOf(
      signal,
      (race) => untilChanged(runtime, access, seen, head, race),
      (race) => sleep(hasWork ? leaseCheckMs : backstopMs, race),
    );
    return false;
  }

  async #claim(limit: number): Promise<{ claimed: number; wrote: boolean }> {
    const { writer, access } = this.#place;
    const faults: RowFault[] = [];
    const { works, wrote } = await writer.submit({
      name: this.#queue.name,
      access,
      options: {},
      run: async (frame) => {
        const { head } = frame;
        // Slots that came free while this waited for the lock are filled too.
        const free = Math.max(limit, this.#settings.concurrency - this.#jobs.size);
        const works = await this.#queue.claim(coreOf(frame, access, faults), this.#settings, free);
        return { works, wrote: frame.head > head };
      },
    });
    this.#reportFaults(faults);
    for (const work of works) this.#start(new Job(this.#place, work));
    return { claimed: Math.min(works.length, limit), wrote };
  }

  #start(job: Job<Work>): void {
    // Work that was claimed as the worker was told to stop goes back unstarted.
    const ended = this.#claiming.signal.aborted ? job.abandon() : job.run(this.#handle);
    const freed = (): void => {
      this.#jobs.delete(job);
      this.#slotFreed.resolve();
      this.#slotFreed = defer();
    };
    this.#jobs.set(job, ended.then(freed));
  }

  async #watchLeases(): Promise<void> {
    const { runtime, report } = this.#place;
    const { signal } = this.#life;
    const passOver = (error: unknown): void => {
      if (!hasCode(error, "corrupt")) throw error;
      this.#reportOnce(error);
    };
    for (await sleep(leaseCheckMs, signal); !signal.aborted; await sleep(leaseCheckMs, signal)) {
      // Taken before the snapshot, so that it holds the claim of each.
      const jobs = [...this.#jobs.keys()];
      if (jobs.length === 0) continue;
      await readCurrent(runtime, async (source) => {
        for (const job of jobs) await job.check(source).catch(passOver);
      }).catch(report);
    }
  }

  async #drain(): Promise<void> {
    this.#claiming.abort(null);
    this.#slotFreed.resolve();
    await this.#loop;
    await Promise.race([Promise.all(this.#jobs.values()), this.#graceOver.promise]);
    await Promise.all([...this.#jobs.keys()].map((job) => job.abandon()));
    this.#life.abort(null);
    this.#place.runtime.services.delete(this);
    this.#errors.complete();
  }

  #reportFaults(faults: readonly RowFault[]): void {
    for (const { key, message } of faults) {
      this.#reportOnce(new FoldworkError("corrupt", message, { key }));
    }
  }

  #reportOnce(error: FoldworkError): void {
    if (this.#reported.has(error.message)) return;
    if (this.#reported.size === mostFaultsRemembered) this.#reported.clear();
    this.#reported.add(error.message);
    this.#place.report(error);
  }
}
