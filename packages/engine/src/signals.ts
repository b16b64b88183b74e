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
