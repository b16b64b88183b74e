// A guard supervises user code that runs while the engine holds the write lock or a read
// connection. The guard abandons the code when its time limit passes or its signal aborts.
// Abandoned code cannot be stopped, so the guard is then dead, and every later call through it
// throws. A guard's death extends to the guards nested in it. Calls through a guard run one at a
// time, in the order they were made, and the guard finishes normally only after all of them have,
// even those that the code did not await. A call that would deadlock, such as one on the engine
// from inside its own transaction, throws instead.

import { AsyncLocalStorage } from "node:async_hooks";
import { type Awaitable, abortedBy, FoldworkError } from "@foldwork/events";
import { defer } from "./defer.ts";

export const defaultTimeoutMs = 5000;

export interface GuardOptions {
  /** The engine that the guarded code must not call. */
  readonly engine: object;
  /** Names the guarded code in error messages, such as "the transaction". */
  readonly what: string;
  /** Names the handle that the code should use instead of the engine, such as "tx". */
  readonly handle: string;
  readonly timeoutMs?: number;
  /** The advice in the timeout error, for cases where the caller cannot raise `timeoutMs`. */
  readonly remedy?: string;
  readonly signal?: AbortSignal;
  readonly parent?: Guard;
}

const current = new AsyncLocalStorage<Guard>();
let running = 0;

export class Guard {
  readonly #options: GuardOptions;
  readonly #outer = current.getStore();
  readonly #deadline: number;
  readonly #ended = defer<never>();
  #error: FoldworkError | undefined;
  #finished = false;
  /** The newest nested guard. Calls run one at a time, so no earlier one can still be running. */
  #child: Guard | undefined;
  #tail: Promise<unknown> | undefined;

  private constructor(options: GuardOptions) {
    this.#options = options;
    this.#deadline = performance.now() + (options.timeoutMs ?? defaultTimeoutMs);
    if (options.parent) options.parent.#child = this;
  }

  /** Runs the code, and rejects without waiting for it if it times out or its signal aborts. */
  static async run<T>(options: GuardOptions, code: (guard: Guard) => Awaitable<T>): Promise<T> {
    const guard = new Guard(options);
    const { signal, timeoutMs = defaultTimeoutMs } = options;
    const timer = setTimeout(() => guard.#end(guard.#timedOut()), Math.min(timeoutMs, 2 ** 31 - 1));
    const abort = (): void => signal && guard.#end(abortedBy(signal));
    signal?.addEventListener("abort", abort);
    running++;
    try {
      return await Promise.race([
        guard.#ended.promise,
        current.run(guard, () => guard.#finish(code)),
      ]);
    } finally {
      guard.#finished = true;
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
      // On Node 20, an enabled AsyncLocalStorage slows every promise in the process.
      if (--running === 0) current.disable();
    }
  }

  /**
   * Throws if called from code that this engine is guarding, where waiting for the engine would
   * deadlock.
   */
  static requireOutside(engine: object): void {
    for (let guard = current.getStore(); guard; guard = guard.#outer) {
      if (guard.#options.engine === engine && !guard.dead) throw guard.#misused("the engine");
    }
  }

  /**
   * True once this guard or a parent has finished, timed out or been aborted. Its changes are by
   * then kept or undone, so code that still runs under it must change nothing.
   */
  get dead(): boolean {
    return this.#finished || this.#error !== undefined || (this.#options.parent?.dead ?? false);
  }

  /** Throws if the guard is dead or its time limit has passed. */
  check(): void {
    this.#options.parent?.check();
    if (!this.dead && performance.now() > this.#deadline) this.#end(this.#timedOut());
    if (this.#error) throw this.#error;
    const { what, handle } = this.#options;
    if (this.#finished)
      throw new FoldworkError(
        "closed",
        `${what} has ended, so its ${handle.replace(/^its /, "")} can no longer be used`,
      );
  }

  /**
   * Queues a call. Calls run one at a time in the order they were made, whether or not the code
   * awaits each.
   */
  inTurn<T>(call: () => Awaitable<T>): Promise<T> {
    // The caller is nested in the call that is currently running, so queueing behind that call
    // would deadlock.
    const caller = current.getStore();
    if (caller && caller.#options.parent === this && !caller.dead)
      return Promise.reject(caller.#misused(this.#options.handle));
    const run = async (): Promise<T> => {
      this.check();
      return call();
    };
    const result = this.#tail ? this.#tail.then(run) : run();
    const done = (): void => {
      if (this.#tail === tail) this.#tail = undefined;
    };
    const tail = result.then(done, done);
    this.#tail = tail;
    return result;
  }

  async #finish<T>(code: (guard: Guard) => Awaitable<T>): Promise<T> {
    try {
      return await code(this);
    } finally {
      while (this.#tail) await this.#tail;
      this.check();
    }
  }

  #end(error: FoldworkError): void {
    this.#error ??= error;
    this.#ended.reject(error);
    if (this.#child) this.#child.#end(error);
  }

  #misused(used: string): FoldworkError {
    const { what, handle } = this.#options;
    return new FoldworkError(
      "invalid_input",
      `${used} was used inside ${what}, where it would deadlock; use ${handle}`,
    );
  }

  #timedOut(): FoldworkError {
    const { what, timeoutMs = defaultTimeoutMs, remedy } = this.#options;
    const advice = remedy
      ? `; ${remedy}`
      : " and was rolled back; do slow work outside it, or raise timeoutMs";
    return new FoldworkError("aborted", `${what} took more than ${timeoutMs} ms${advice}`, {
      timeoutMs,
    });
  }
}
