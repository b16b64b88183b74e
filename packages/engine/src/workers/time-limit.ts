import type { Time } from "../async/time.ts";

/** A handler's timeout. The time that its worker spends waiting for the store does not count. */
export class TimeLimit {
  readonly #time: Time;
  readonly #waits = new Set<Promise<unknown>>();
  /** When the current wait for the store began, on both of the clocks that `Time.lapse` uses. */
  #waitingSince = { realMs: 0, steadyMs: 0 };
  #remainingMs: number;

  constructor(time: Time, ms: number) {
    this.#time = time;
    this.#remainingMs = ms;
  }

  /** Resolves when the time is up, or the signal aborts. */
  async lapse(signal: AbortSignal): Promise<void> {
    while (this.#remainingMs > 0 && !signal.aborted) {
      const ms = this.#remainingMs;
      this.#remainingMs = 0;
      await this.#time.delay(ms, signal);
      while (this.#waits.size > 0) await Promise.allSettled(this.#waits);
    }
  }

  /**
   * Extends the timeout by the time spent waiting for this promise. Overlapping waits count once.
   */
  exclude<T>(waiting: Promise<T>): Promise<T> {
    if (this.#waits.size === 0)
      this.#waitingSince = { realMs: performance.now(), steadyMs: this.#time.steadyMs };
    const excluded = waiting.finally(() => {
      this.#waits.delete(excluded);
      if (this.#waits.size > 0) return;
      const { realMs, steadyMs } = this.#waitingSince;
      this.#remainingMs += Math.max(performance.now() - realMs, this.#time.steadyMs - steadyMs);
    });
    this.#waits.add(excluded);
    return excluded;
  }
}
