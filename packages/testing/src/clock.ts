import { type Clock, FoldworkError } from "@foldwork/engine";

/**
 * A clock that moves only through `advance` and `set`. Workers and live queries that sleep on the
 * clock wake as soon as it moves.
 */
export interface ManualClock extends Clock {
  /** Moves the clock forward by `ms`, or back if `ms` is negative. */
  advance(ms: number): void;
  set(time: Date | string): void;
}

/** Creates a manual clock, which starts at midnight UTC on 1 January 2026 by default. */
export function manualClock(start: Date | string = "2026-01-01T00:00:00Z"): ManualClock {
  const listeners = new Set<() => void>();
  let nowMs = 0;
  const moveTo = (ms: number, given: unknown): void => {
    if (!Number.isFinite(ms)) {
      throw new FoldworkError("invalid_input", `the clock cannot be moved by or to ${given}`);
    }
    nowMs = ms;
    for (const moved of [...listeners]) moved();
  };
  const set = (time: Date | string): void => moveTo(new Date(time).getTime(), time);
  set(start);
  return Object.assign(() => nowMs, {
    set,
    advance: (ms: number) => moveTo(nowMs + ms, ms),
    subscribe(moved: () => void) {
      listeners.add(moved);
      return () => void listeners.delete(moved);
    },
  });
}
