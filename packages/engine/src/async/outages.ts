// Handles temporary failures of the store: retries them, and avoids blaming them on user code.

import type { Awaitable } from "@foldwork/events";
import { causesOf, hasCode, isFoldworkError, isTransient } from "@foldwork/events";
import { retry } from "./retry.ts";
import { unlessAborted } from "./signals.ts";
import { sleep } from "./time.ts";
import { withTimeout } from "./timeout.ts";

/** The maximum delay before a feed that follows the log, or a write under a lease, retries. */
export const reconnectMs = 250;

/**
 * Whether an error is a store failure. A write is worth retrying after any of these, since even a
 * full disk gets cleared.
 */
export function isStoreFailure(error: unknown): boolean {
  return isTransient(error) || hasCode(error, "storage");
}

/** Retries a read after each transient failure. The signal ends the wait even if the read hangs. */
export function untilReachable<T>(read: () => Promise<T>, signal: AbortSignal): Promise<T> {
  return retry(
    () => unlessAborted(read(), signal),
    (error) => {
      if (signal.aborted || !isTransient(error)) throw error;
      return sleep(reconnectMs, signal);
    },
  );
}

/** Remembers the transient errors that one engine has thrown to its callers. */
export class Outages {
  readonly #given = new WeakSet<object>();

  /** Awaits a call on the engine, and remembers its error if that is transient. */
  async watch<T>(call: Awaitable<T>): Promise<T> {
    try {
      return await call;
    } catch (error) {
      if (isTransient(error)) this.#given.add(error);
      throw error;
    }
  }

  /**
   * Whether a handler's error is, or was caused by, one of this engine's transient errors. A
   * failure of another store counts as the handler's own.
   */
  caused(thrown: unknown): boolean {
    return causesOf(thrown).some((error) => isFoldworkError(error) && this.#given.has(error));
  }
}

/**
 * The maximum time for which a stopping service waits for a failing store to accept its last
 * writes.
 */
const lastWritesMs = 3000;

/**
 * Runs a stopping service's last writes, with a signal that aborts when they should stop retrying.
 */
export function withShutdownTimeout<T>(write: (signal: AbortSignal) => Promise<T>): Promise<T> {
  return withTimeout({ ms: lastWritesMs }, write);
}
