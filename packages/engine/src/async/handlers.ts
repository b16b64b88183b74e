// Knows whether a call comes from inside a handler, which must not be made to wait for its own end.

import { AsyncLocalStorage } from "node:async_hooks";
import { setTimeout } from "node:timers/promises";
import type { Awaitable } from "@foldwork/events";

interface RunningHandler {
  /** The engine, and the worker or consumer, that wait for it when they stop. */
  readonly awaitedBy: readonly object[];
  readonly isJob: boolean;
  ended: boolean;
}

interface Within {
  readonly handler: RunningHandler;
  /** The step of a workflow whose code this is. */
  readonly step?: string;
  /** The branch of a `step.race` whose code this is. */
  readonly branch?: Branch;
}

/** One branch of a `step.race`. */
export interface Branch {
  /** Whether it has lost, or a branch around it has. */
  isLost(): boolean;
}

/** A handler that is still running so long after it asked for a stop is taken to be awaiting it. */
const returnMs = 100;

const current = new AsyncLocalStorage<Within>();
let running = 0;

/** The handlers that have asked for a stop, and have not ended since. */
const stopping = new Set<RunningHandler>();

export async function asHandler<T>(
  awaitedBy: readonly object[],
  handle: () => Awaitable<T>,
  isJob = false,
): Promise<T> {
  const handler = { awaitedBy, isJob, ended: false };
  running++;
  try {
    return await current.run({ handler }, handle);
  } finally {
    handler.ended = true;
    stopping.delete(handler);
    // On Node 20 an enabled store slows every promise in the process.
    if (--running === 0) current.disable();
  }
}

export function asStep<T>(step: string, code: () => T): T {
  const within = current.getStore();
  return within ? current.run({ ...within, step }, code) : code();
}

export function asBranch<T>(branch: Branch, code: () => T): T {
  const within = current.getStore();
  return within ? current.run({ ...within, branch }, code) : code();
}

export function currentBranch(): Branch | undefined {
  return current.getStore()?.branch;
}

export function currentStep(): string | undefined {
  return current.getStore()?.step;
}

export function isInsideJob(): boolean {
  const handler = current.getStore()?.handler;
  return handler?.isJob === true && !handler.ended;
}

/**
 * Waits until `service` has stopped. A handler does not wait for a service that is itself waiting
 * for a handler in the same position, be that the caller or another.
 */
export async function untilStopped(service: object, stopped: Promise<void>): Promise<void> {
  const caller = current.getStore()?.handler;
  if (caller && !caller.ended) stopping.add(caller);
  const over = stopped.then(
    () => true,
    () => true,
  );
  while (caller && !caller.ended && !(await Promise.race([over, setTimeout(returnMs, false)]))) {
    if (!caller.ended && [...stopping].some(({ awaitedBy }) => awaitedBy.includes(service))) return;
  }
  return stopped;
}
