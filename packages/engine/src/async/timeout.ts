import { childOf } from "./signals.ts";
import { sleep, type Time } from "./time.ts";

interface Timeout {
  /** The time limit. If it is undefined, only the `signals` end the work early. */
  readonly ms: number | undefined;
  /** The reason with which the signal aborts when the time is up. */
  readonly reason?: unknown;
  /**
   * An engine's clock, so that time on an injected clock counts too. By default only real time
   * counts.
   */
  readonly time?: Time;
  readonly signals?: readonly (AbortSignal | undefined)[];
}

/**
 * Runs the work with a signal that aborts when the time is up, when one of `signals` aborts, or
 * when the work ends.
 */
export async function withTimeout<T>(
  { ms, reason = null, time, signals = [] }: Timeout,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const life = childOf(...signals);
  const { signal } = life;
  if (ms !== undefined)
    void (time ? time.delay(ms, signal) : sleep(ms, signal)).then(() => life.abort(reason));
  try {
    return await work(signal);
  } finally {
    life.abort(null);
  }
}
