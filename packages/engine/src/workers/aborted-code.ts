import { childOf } from "../async/signals.ts";
import type { Time } from "../async/time.ts";

/** The code of one piece of work that was aborted and has not returned. Each part counts until its grace time is over. */
export class AbortedCode {
  readonly #time: Time;
  readonly #graceMs: number;
  /** Each part's end, and what calls off its timer. */
  readonly #running = new Map<Promise<void>, AbortController>();
  #hasTimers = true;

  constructor(time: Time, graceMs: number) {
    this.#time = time;
    this.#graceMs = graceMs;
  }

  get isRunning(): boolean {
    return this.#running.size > 0;
  }

  /** Resolves when the code has returned, or has had its grace time. */
  add(code: Promise<unknown>): Promise<void> {
    if (this.#graceMs === 0) return Promise.resolve();
    const timer = childOf();
    if (!this.#hasTimers) timer.abort(null);
    const returned = Promise.allSettled([code]);
    const graceOver = this.#time
      .lapse(this.#graceMs, timer.signal)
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

  /** No timer may keep a process alive once its worker has stopped. The store then counts the grace time. */
  stopTimers(): void {
    this.#hasTimers = false;
    for (const timer of this.#running.values()) timer.abort(null);
  }
}
