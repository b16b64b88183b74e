// The client runs in browsers too, so `node:events` cannot be imported statically.
const nodeEvents = globalThis.process?.getBuiltinModule?.("node:events");

/**
 * Returns an abort controller that also aborts when any parent signal does. Aborting it removes its
 * listeners from the parents.
 */
export function childOf(...parents: readonly (AbortSignal | undefined)[]): AbortController {
  const controller = new AbortController();
  nodeEvents?.setMaxListeners(0, controller.signal);
  for (const parent of parents) {
    if (!parent || controller.signal.aborted) continue;
    const follow = (): void => controller.abort(parent.reason);
    if (parent.aborted) {
      follow();
      break;
    }
    parent.addEventListener("abort", follow);
    controller.signal.addEventListener("abort", () => parent.removeEventListener("abort", follow));
  }
  return controller;
}

/** Waits for the first of several waits to end, and cancels the others. */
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

/**
 * Yields the source's values. Throws the signal's reason once it aborts, even if the source has
 * stalled.
 */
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
    // Do not await this, since a stalled source would respond only when it resumes.
    source.return().catch(() => {});
  }
}

/**
 * Settles as the promise does, but rejects with the signal's reason once it aborts. The promise's
 * work is not cancelled.
 */
export function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    signal.addEventListener("abort", abort);
    if (signal.aborted) abort();
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** Something whose signal may be made on demand. Read `signal` only when it is needed. */
export interface Abortable {
  readonly signal: AbortSignal;
}
