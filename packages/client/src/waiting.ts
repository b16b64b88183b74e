// Splits a long wait into short requests, called slices, because proxies close idle connections.

import { retry } from "@foldwork/engine/portable";
import { FoldworkError, hasCode } from "@foldwork/events";

/** The initial length of a slice, which is below the idle timeout of most proxies. */
const maxSliceMs = 25_000;
const minSliceMs = 250;

/** The length of one transport's slices, which shrinks if a proxy cuts a slice short. */
export class Slices {
  ms = maxSliceMs;

  /**
   * Called when a request that was to wait for `waitMs` failed after `elapsedMs`. Returns whether a
   * proxy's idle timeout could explain that, and if so shortens the slices.
   */
  wasCut(waitMs: number, elapsedMs: number): boolean {
    if (elapsedMs >= waitMs || elapsedMs < 2 * minSliceMs) return false;
    this.ms = Math.min(this.ms, Math.floor(elapsedMs / 2));
    return true;
  }
}

/** Repeats a claim until it returns some work or `waitMs` has passed. */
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

/** Repeats a wait for a result each time that a slice times out, until `timeoutMs` has passed. */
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
