import { FoldworkError, isStorableTime, quote } from "@foldwork/events";

/** Gives milliseconds since 1970, like `Date.now`. */
export interface Clock {
  (): number;
  /** For a clock that is set by hand: lets whatever sleeps on it wake at once when it moves. */
  subscribe?(moved: () => void): () => void;
}

/** No sleep is longer, so a timer never overflows and a clock that jumps is soon noticed. */
const longestSleepMs = 1000;

/** The store's clock, or the one injected in its place. */
export class Time {
  readonly #clock: Clock | undefined;
  /** The store's clock when it was last read, with this machine's two clocks at that moment. */
  #read = { storeMs: Date.now(), wallMs: Date.now(), steadyMs: performance.now() };

  constructor(clock: Clock | undefined) {
    this.#clock = clock;
  }

  /** The time of a snapshot or a transaction. */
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

  /** For measuring how long something takes. Setting this machine's clock does not move it. */
  get steadyMs(): number {
    return this.#clock ? this.#clock() : performance.now();
  }

  /**
   * Close to the store's clock, without asking the store. Good for timers, not for decisions. A
   * step forward of this machine's clock counts, since it may be the store's; a step back does not.
   */
  get roughMs(): number {
    if (this.#clock) return this.#clock();
    const { storeMs, wallMs, steadyMs } = this.#read;
    return storeMs + Math.max(Date.now() - wallMs, performance.now() - steadyMs);
  }

  /** Resolves when the store's clock may have reached the time, or the signal aborts. */
  until(ms: number, signal: AbortSignal): Promise<void> {
    return this.#wait(() => ms - this.roughMs, signal);
  }

  /** Starts a timer. It ends early if the store's clock jumps ahead, and is never late. */
  timer(ms: number): (signal: AbortSignal) => Promise<void> {
    const [steadyEnd, roughEnd] = [this.steadyMs + ms, this.roughMs + ms];
    const leftMs = (): number => Math.min(steadyEnd - this.steadyMs, roughEnd - this.roughMs);
    return (signal) => this.#wait(leftMs, signal);
  }

  /** Resolves when so long has passed, in real time or on an injected clock. No jump of the store's clock ends it. */
  lapse(ms: number, signal: AbortSignal): Promise<void> {
    const [realEnd, steadyEnd] = [performance.now() + ms, this.steadyMs + ms];
    return this.#wait(
      () => Math.min(realEnd - performance.now(), steadyEnd - this.steadyMs),
      signal,
      2 ** 31 - 1,
    );
  }

  async #wait(leftMs: () => number, signal: AbortSignal, mostMs = longestSleepMs): Promise<void> {
    while (!signal.aborted && leftMs() > 0) {
      await sleep(Math.min(Math.ceil(leftMs()), mostMs), signal, this.#clock?.subscribe);
    }
  }
}

/** Real time. It ends early, without an error, when the signal aborts. */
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
