import { retryDelayMs } from "@foldwork/machines";
import { sleep } from "./time.ts";

const backOffPolicy = { maxAttempts: 1, initialMs: 50, multiplier: 2, maxMs: 5000, jitter: 0.2 };

/** Sleeps before the next try. The delay doubles with each failure in a row, up to `maxMs`. */
export function backOff(
  failures: number,
  signal: AbortSignal,
  maxMs: number = backOffPolicy.maxMs,
): Promise<void> {
  const seed = (globalThis.process?.pid ?? Date.now()) + failures;
  return sleep(retryDelayMs({ ...backOffPolicy, maxMs }, failures, seed), signal);
}

/**
 * Calls `attempt` until it succeeds. After each failure, `recover` either throws to give up, or
 * resolves when it is time for the next try.
 */
export async function retry<T>(
  attempt: () => Promise<T>,
  recover: (error: unknown, failures: number) => Promise<void> | void,
): Promise<T> {
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      await recover(error, failures);
    }
  }
}
