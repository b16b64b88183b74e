// A long wait is made of short requests, since a proxy cuts off one that is silent for long.

import { retry } from "@foldwork/engine/portable";
import { FoldworkError, hasCode } from "@foldwork/events";

/** Short enough for the idle timeouts of most proxies. */
const longestSliceMs = 25_000;
const shortestSliceMs = 250;

/** The length of one transport's slices. It shrinks if a proxy cuts a slice short. */
export class Slices {
  ms = longestSliceMs;

  /** A request that was to wait for `waitMs` failed after `elapsedMs`. Says whether a proxy's impatience explains that. */
  wasCut(waitMs: number, elapsedMs: number): boolean {
    if (elapsedMs >= waitMs || elapsedMs < 2 * shortestSliceMs) return false;
    this.ms = Math.min(this.ms, Math.floor(elapsedMs / 2));
    return true;
  }
}

/** Repeats a claim until it takes something or its time is over. */
export async function claimWithin(
  waitMs: number,
  claim: (leftMs: number) => Promise<unknown>,
): Promise<unknown> {
  const deadline = performance.now() + waitMs;
  for (let leftMs = waitMs; ; ) {
    const result = await claim(leftMs);
    leftMs = Math.floor(deadline - performance.now());
    const isEmpty = result === null || (Array.isArray(result) && result.length === 0);
    if (!isEmpty || leftMs <= 0) return result;
  }
}

/** Asks for a result again each time that only a slice has timed out. */
export async function resultWithin(
  timeoutMs: number,
  ask: (leftMs: number) => Promise<unknown>,
): Promise<unknown> {
  const deadline = performance.now() + timeoutMs;
  let leftMs = timeoutMs;
  return retry(
    () => ask(leftMs),
    (error) => {
      if (!hasCode(error, "aborted") || error.details.timeoutMs === undefined) throw error;
      leftMs = Math.floor(deadline - performance.now());
      if (leftMs > 0) return;
      const message = error.message.replace(/after \d+ ms/, `after ${timeoutMs} ms`);
      throw new FoldworkError("aborted", message, { ...error.details, timeoutMs });
    },
  );
}
