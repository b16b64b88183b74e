// Tracks whether a call comes from inside a handler, so that a handler never waits for its own end.

import { AsyncLocalStorage } from "node:async_hooks";
import { setTimeout } from "node:timers/promises";
import type { Awaitable } from "@foldwork/events";

/** What a handler's writes to its own store are stamped with. */
export interface Origin {
  readonly storeId: string;
  readonly cause: number;
  readonly actor?: string;
}

export interface RunningHandler {
  readonly origin?: Origin;
  /** The engine, and the worker or consumer, that wait for this handler when they stop. */
  readonly awaitedBy: readonly object[];
  readonly isJob: boolean;
  ended: boolean;
  /** The later handler in which this one's code, a parked workflow's function, goes on. */
  resumedAs?: RunningHandler;
}

interface HandlerContext {
  readonly handler: RunningHandler;
  /** In a consumer, whose one handler takes many events: that of the current event. */
  readonly origin?: Origin;
  /** The workflow step that the current code runs in. */
  readonly step?: string;
  /** The branch of a `step.race` that the current code runs in. */
  readonly branch?: Branch;
}

/** One branch of a `step.race`. */
export interface Branch {
  /** Whether this branch, or one that encloses it, has lost its race. */
  isLost(): boolean;
}

/**
 * A handler that is still running this long after it asked for a stop is assumed to be awaiting the
 * stop.
 */
const stopGraceMs = 100;

const current = new AsyncLocalStorage<HandlerContext>();
let running = 0;

/** The handlers that have asked for a stop, and have not ended since. */
const stopping = new Set<RunningHandler>();

export async function asHandler<T>(
  awaitedBy: readonly object[],
  handle: () => Awaitable<T>,
  isJob = false,
  origin?: Origin,
): Promise<T> {
  const handler = { awaitedBy, isJob, origin, ended: false };
  running++;
  try {
    return await current.run({ handler }, handle);
  } finally {
    handler.ended = true;
    stopping.delete(handler);
    // On Node 20, an enabled AsyncLocalStorage slows every promise in the process.
    if (--running === 0) current.disable();
  }
}

export function withOrigin<T>(origin: Origin, code: () => T): T {
  const within = current.getStore();
  return within ? current.run({ ...within, origin }, code) : code();
}

/** The origin of the running handler, if that works for this store. */
export function currentOrigin(storeId: string): Origin | undefined {
  const handler = currentHandler();
  if (!handler || handler.ended) return undefined;
  const origin = current.getStore()?.origin ?? handler.origin;
  return origin?.storeId === storeId ? origin : undefined;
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
  const handler = currentHandler();
  return handler?.isJob === true && !handler.ended;
}

/**
 * Waits until `service` has stopped. To avoid a deadlock, a call from a handler returns early if
 * the service is waiting for a handler that has itself asked for a stop, whether that is the caller
 * or another.
 */
export async function untilStopped(service: object, stopped: Promise<void>): Promise<void> {
  const caller = currentHandler();
  if (caller && !caller.ended) stopping.add(caller);
  const over = stopped.then(
    () => true,
    () => true,
  );
  while (caller && !caller.ended && !(await Promise.race([over, setTimeout(stopGraceMs, false)]))) {
    if (!caller.ended && [...stopping].some(({ awaitedBy }) => awaitedBy.includes(service))) return;
  }
  return stopped;
}

export function currentHandler(): RunningHandler | undefined {
  const handler = current.getStore()?.handler;
  return handler?.resumedAs ?? handler;
}
