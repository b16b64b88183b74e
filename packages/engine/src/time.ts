import { FoldworkError, isStorableTime } from "@foldwork/events";
import type { State } from "./port.ts";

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
  /** How far the store's clock was ahead of this machine's when it was last read. */
  #skewMs = 0;

  constructor(clock: Clock | undefined) {
    this.#clock = clock;
  }

  /** The time of a snapshot or a transaction. */
  of(state: State): string {
    this.#skewMs = state.nowMs - Date.now();
    const ms = this.#clock ? this.#clock() : state.nowMs;
    if (typeof ms === "number" && isStorableTime(ms)) return new Date(ms).toISOString();
    throw new FoldworkError("invalid_input", `the clock gave ${ms}, not milliseconds since 1970`);
  }

  /** Close to the store's clock, without asking the store. Good for timers, not for decisions. */
  get roughMs(): number {
    return this.#clock ? this.#clock() : Date.now() + this.#skewMs;
  }

  /** Resolves when the clock reaches the time, or the signal aborts. */
  async until(ms: number, signal: AbortSignal): Promise<void> {
    while (!signal.aborted && this.roughMs < ms) {
      await sleep(Math.min(ms - this.roughMs, longestSleepMs), signal, this.#clock?.subscribe);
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

/** Lets timers and I/O run. A synchronous store would otherwise never give them a turn. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}
