import { FoldworkError, isStorableTime, quote } from "@foldwork/events";

/** Returns milliseconds since 1970, like `Date.now`. */
export interface Clock {
  (): number;
  /**
   * For a manual clock: registers a listener to call when the clock moves, so that timers wake at
   * once. Returns a function that unsubscribes.
   */
  subscribe?(moved: () => void): () => void;
}

/**
 * The maximum length of one sleep, so that a timer never overflows and a clock jump is soon
 * noticed.
 */
const maxSleepMs = 1000;

/** The store's clock, or the one injected in its place. */
export class Time {
  readonly #clock: Clock | undefined;
  /** The store's clock when it was last read, with this machine's two clocks at that moment. */
  #read = { storeMs: Date.now(), wallMs: Date.now(), steadyMs: performance.now() };

  constructor(clock: Clock | undefined) {
    this.#clock = clock;
  }

  /** Whether a clock was injected in place of the store's. */
  get isInjected(): boolean {
    return this.#clock !== undefined;
  }

  /**
   * Returns the time of a snapshot or a transaction, and records that reading of the store's clock.
   */
  of(state: { readonly nowMs: number }): string {
    this.#read = { storeMs: state.nowMs, wallMs: Date.now(), steadyMs: performance.now() };
    const ms = this.#clock ? this.#clock() : state.nowMs;
    if (typeof ms === "number" && isStorableTime(ms)) return new Date(ms).toISOString();
    const given = typeof ms === "number" ? ms : quote(ms);
    throw new FoldworkError(
      "invalid_input",
      `the clock gave ${given}, not milliseconds since 1970`,
    );
  }

  /** A monotonic time, for measuring durations. Setting this machine's clock does not change it. */
  get steadyMs(): number {
    return this.#clock ? this.#clock() : performance.now();
  }

  /**
   * An estimate of the store's clock that needs no read. Use it for timers, not for decisions. A
   * forward jump of this machine's clock counts, since the store may share that clock; a backward
   * jump does not.
   */
  get estimatedStoreMs(): number {
    if (this.#clock) return this.#clock();
    const { storeMs, wallMs, steadyMs } = this.#read;
    return storeMs + Math.max(Date.now() - wallMs, performance.now() - steadyMs);
  }

  /** Resolves when the store's clock may have reached the time, or the signal aborts. */
  until(ms: number, signal: AbortSignal): Promise<void> {
    return this.#wait(() => ms - this.estimatedStoreMs, signal);
  }

  /**
   * Starts a timer, and returns a function that waits for it. The timer ends early if the store's
   * clock jumps ahead, and is not delayed if that clock goes back.
   */
  timer(ms: number): (signal: AbortSignal) => Promise<void> {
    const [steadyEnd, roughEnd] = [this.steadyMs + ms, this.estimatedStoreMs + ms];
    const leftMs = (): number =>
      Math.min(steadyEnd - this.steadyMs, roughEnd - this.estimatedStoreMs);
    return (signal) => this.#wait(leftMs, signal);
  }

  /**
   * Resolves when `ms` have passed, in real time or on an injected clock, or the signal aborts. A
   * jump of the store's clock has no effect.
   */
  delay(ms: number, signal: AbortSignal): Promise<void> {
    const [realEnd, steadyEnd] = [performance.now() + ms, this.steadyMs + ms];
    return this.#wait(
      () => Math.min(realEnd - performance.now(), steadyEnd - this.steadyMs),
      signal,
      2 ** 31 - 1,
    );
  }

  async #wait(leftMs: () => number, signal: AbortSignal, maxMs = maxSleepMs): Promise<void> {
    while (!signal.aborted && leftMs() > 0) {
      await sleep(Math.min(Math.ceil(leftMs()), maxMs), signal, this.#clock?.subscribe);
    }
  }
}

/**
 * Sleeps in real time. Resolves early, without an error, when the signal aborts or `wakeOn` fires.
 */
export function sleep(ms: number, signal: AbortSignal, wakeOn?: Clock["subscribe"]): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const wake = (): void => {
      clearTimeout(timer);
      unsubscribe?.();
      signal.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, ms);
    const unsubscribe = wakeOn?.(wake);
    signal.addEventListener("abort", wake);
  });
}
