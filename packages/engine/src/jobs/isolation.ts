// A job that crashes its process takes down every other job in that process, and nobody can tell
// which job was the cause. So a job whose lease has expired too often runs alone in its next
// process. A claim stops before such a job, the process's workers then claim nothing until their
// running work has ended, and only then is the job claimed. The job holds no lease while it waits,
// so waiting costs no attempt.

import type { Item } from "@foldwork/projections";
import { mustRunAlone } from "@foldwork/projections";
import { defer } from "../async/defer.ts";
import { leaseCheckMs } from "../async/keep-alive.ts";
import { firstOf } from "../async/signals.ts";
import { sleep, type Time } from "../async/time.ts";
import type { ClaimGate } from "../workers/running-worker.ts";

/**
 * The longest that a worker waits for running work to end before it runs a job alone. A handler
 * that never ends must not stop the process's claims forever.
 */
const maxWaitMs = 60_000;
/** The longest that a job which runs alone may block the process's other claims. */
const maxAloneMs = 300_000;

/** The claims and the jobs that are in progress in this process, each mapped to its worker. */
const running = new Map<object, Isolation>();
/**
 * The workers that are waiting to run a job alone, each with the time at which it began waiting.
 */
const waiting = new Map<Isolation, number>();
/** The worker that has the process to itself, if any. */
let alone: Isolation | undefined;
let changed = defer();

function announceChange(): void {
  changed.resolve();
  changed = defer();
}

/**
 * One worker's gate on claims, which keeps the process idle while a job runs alone. Only a jobs
 * worker ever runs a job alone.
 */
export class Isolation implements ClaimGate {
  readonly #time: Time;
  /** True if the current claim has reached a job that must run alone. */
  #foundIsolatedJob = false;
  #aloneSince = 0;

  constructor(time: Time) {
    this.#time = time;
  }

  /** How many jobs the claim may take. */
  limit(free: number): number {
    return alone === this ? 1 : free;
  }

  readonly admits = (job: Item): boolean => {
    if (!mustRunAlone(job)) return true;
    this.#foundIsolatedJob = true;
    return alone === this;
  };

  async enter(signal: AbortSignal): Promise<void> {
    for (let hasWaited = false; !signal.aborted && !this.#mayEnter(hasWaited); hasWaited = true) {
      const { promise } = changed;
      await firstOf(
        signal,
        () => promise,
        (race) => sleep(leaseCheckMs, race),
      );
    }
    this.#foundIsolatedJob = false;
    running.set(this, this);
  }

  leave(started: readonly Promise<unknown>[]): boolean {
    const isRefused = this.#foundIsolatedJob && alone !== this;
    const runsAlone = this.#foundIsolatedJob && alone === this && started.length > 0;
    running.delete(this);
    const since = this.#aloneSince;
    for (const job of started) {
      running.set(job, this);
      void job.then(() => {
        running.delete(job);
        if (runsAlone && alone === this && since === this.#aloneSince) alone = undefined;
        if (runsAlone || waiting.size > 0) announceChange();
      });
    }
    const wasInTheWay = alone === this || waiting.size > 0;
    if (alone === this && !runsAlone) alone = undefined;
    if (!isRefused) waiting.delete(this);
    else if (!waiting.has(this)) waiting.set(this, this.#time.steadyMs);
    if (wasInTheWay && !isRefused) announceChange();
    return isRefused;
  }

  rest(): void {
    if (waiting.delete(this)) announceChange();
  }

  close(): void {
    for (const [one, worker] of running) if (worker === this) running.delete(one);
    if (alone === this) alone = undefined;
    waiting.delete(this);
    announceChange();
  }

  /**
   * Whether this worker may claim now. A worker that is waiting to run a job alone still claims
   * periodically, to see whether another process has taken that job.
   */
  #mayEnter(hasWaited: boolean): boolean {
    const since = waiting.get(this);
    if (alone && alone.#time.steadyMs - alone.#aloneSince < maxAloneMs) return false;
    alone = undefined;
    if (since === undefined) return waiting.size === 0;
    if (this.#time.steadyMs - since >= maxWaitMs) running.clear();
    if (running.size === 0) [alone, this.#aloneSince] = [this, this.#time.steadyMs];
    return alone === this || hasWaited;
  }
}
