import { setMaxListeners } from "node:events";

/** An abort controller that also follows its parents, until it is aborted itself. */
export function childOf(...parents: readonly (AbortSignal | undefined)[]): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  for (const parent of parents) {
    if (!parent || controller.signal.aborted) continue;
    const follow = (): void => controller.abort(parent.reason);
    if (parent.aborted) follow();
    parent.addEventListener("abort", follow);
    controller.signal.addEventListener("abort", () => parent.removeEventListener("abort", follow));
  }
  return controller;
}

/** Waits for the first of several waits, and calls off the others. */
export async function firstOf(
  signal: AbortSignal,
  ...waits: readonly ((signal: AbortSignal) => Promise<unknown>)[]
): Promise<void> {
  const race = childOf(signal);
  try {
    await Promise.race(waits.map((wait) => wait(race.signal)));
  } finally {
    race.abort(null);
  }
}

/** Throws the signal's reason once it aborts, even while the source has stalled. */
export async function* untilAborted<T>(
  source: AsyncGenerator<T, void>,
  signal: AbortSignal,
): AsyncGenerator<T, void> {
  // Not `Promise.race`, whose every call would stay attached to the promise of the abort.
  let interrupt: ((reason: unknown) => void) | undefined;
  const abort = (): void => interrupt?.(signal.reason);
  signal.addEventListener("abort", abort);
  try {
    for (;;) {
      signal.throwIfAborted();
      const next = await new Promise<IteratorResult<T, void>>((resolve, reject) => {
        interrupt = reject;
        source.next().then(resolve, reject);
      });
      if (next.done) return;
      yield next.value;
    }
  } finally {
    signal.removeEventListener("abort", abort);
    // A stalled source would answer this only when it moves again.
    source.return().catch(() => {});
  }
}
