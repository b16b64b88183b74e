// The client runs in browsers too, so this cannot be imported.
const nodeEvents = globalThis.process?.getBuiltinModule?.("node:events");

/** An abort controller that also follows its parents, until it is aborted itself. */
export function childOf(...parents: readonly (AbortSignal | undefined)[]): AbortController {
  const controller = new AbortController();
  nodeEvents?.setMaxListeners(0, controller.signal);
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
  try {
    for (;;) {
      signal.throwIfAborted();
      const next = await unlessAborted(source.next(), signal);
      if (next.done) return;
      yield next.value;
    }
  } finally {
    // A stalled source would answer this only when it moves again.
    source.return().catch(() => {});
  }
}

/** Rejects with the signal's reason once it aborts, and leaves the promise to end by itself. */
export function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    signal.addEventListener("abort", abort);
    if (signal.aborted) abort();
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
