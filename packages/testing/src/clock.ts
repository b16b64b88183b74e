import { type Clock, FoldworkError } from "@foldwork/engine";

/** A clock that moves only when told to. Workers and live queries that sleep on it wake at once. */
export interface ManualClock extends Clock {
  /** A negative number steps it back. */
  advance(ms: number): void;
  set(time: Date | string): void;
}

/** Starts at midnight UTC on 1 January 2026 unless given a time. */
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
