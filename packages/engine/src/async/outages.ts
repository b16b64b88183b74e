// Failures of the store that pass: waiting them out, and not charging them to users' code.

import type { Awaitable } from "@foldwork/events";
import { causesOf, hasCode, isFoldworkError, isTransient } from "@foldwork/events";
import { retry } from "./retry.ts";
import { unlessAborted } from "./signals.ts";
import { sleep } from "./time.ts";
import { withTimeout } from "./timeout.ts";

/** A follower, or a write under a lease, tries again at least this often. */
export const reconnectMs = 250;

/** A write is worth trying again after any failure of the store, since even a full disk gets cleared. */
export function isStoreFailure(error: unknown): boolean {
  return isTransient(error) || hasCode(error, "storage");
}

/** Reads again after each transient failure. The signal ends even a read that hangs. */
export function untilReachable<T>(read: () => Promise<T>, signal: AbortSignal): Promise<T> {
  return retry(
    () => unlessAborted(read(), signal),
    (error) => {
      if (signal.aborted || !isTransient(error)) throw error;
      return sleep(reconnectMs, signal);
    },
  );
}

/** The transient errors that one engine has given its callers. */
export class Outages {
  readonly #given = new WeakSet<object>();

  async watch<T>(call: Awaitable<T>): Promise<T> {
    try {
      return await call;
    } catch (error) {
      if (isTransient(error)) this.#given.add(error);
      throw error;
    }
  }

  /** Whether a handler only passed one of them on. Another store's failure is the handler's own. */
  caused(thrown: unknown): boolean {
    return causesOf(thrown).some((error) => isFoldworkError(error) && this.#given.has(error));
  }
}

/** Something that is ending waits so long at most for a failing store to take its last writes. */
const lastWritesMs = 3000;

/** Runs the last writes of something that is ending. The signal ends their waiting. */
export function beforeEnding<T>(write: (signal: AbortSignal) => Promise<T>): Promise<T> {
  return withTimeout({ ms: lastWritesMs }, write);
}
