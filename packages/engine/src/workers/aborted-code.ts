import { childOf } from "../async/signals.ts";
import type { Time } from "../async/time.ts";

/**
 * Tracks the code of one piece of work that was aborted but has not returned. Each promise counts
 * as running until it settles or its grace period ends.
 */
export class AbortedCode {
  readonly #time: Time;
  readonly #graceMs: number;
  /** For each tracked promise: a promise for its end, and the controller that cancels its timer. */
  readonly #running = new Map<Promise<void>, AbortController>();
  #hasTimers = true;

  constructor(time: Time, graceMs: number) {
    this.#time = time;
    this.#graceMs = graceMs;
  }

  get isRunning(): boolean {
    return this.#running.size > 0;
  }

  /** Tracks aborted code. Resolves when the code has returned or its grace period has ended. */
  add(code: Promise<unknown>): Promise<void> {
    if (this.#graceMs === 0) return Promise.resolve();
    const timer = childOf();
    if (!this.#hasTimers) timer.abort(null);
    const returned = Promise.allSettled([code]);
    const graceOver = this.#time
      .delay(this.#graceMs, timer.signal)
      .then(() => (timer.signal.aborted ? returned : undefined));
    const ended: Promise<void> = Promise.race([returned, graceOver]).then(() => {
      timer.abort(null);
      this.#running.delete(ended);
    });
    this.#running.set(ended, timer);
    return ended;
  }

  async ended(): Promise<void> {
    while (this.isRunning) await Promise.all(this.#running.keys());
  }

  /**
   * Cancels the grace timers, which must not keep the process alive after the worker has stopped.
   * The store then enforces the grace period.
   */
  stopTimers(): void {
    this.#hasTimers = false;
    for (const timer of this.#running.values()) timer.abort(null);
  }
}
