// Users' code runs while the write lock is held, so it is kept to a time limit and off the engine.
import { AsyncLocalStorage } from "node:async_hooks";
import { type Awaitable, abortedBy, FoldworkError } from "@foldwork/events";
import { defer } from "./defer.ts";

export const defaultTimeoutMs = 5000;

export interface GuardOptions {
  /** The engine that the code must not call. */
  readonly engine: object;
  /** Such as "the transaction". */
  readonly what: string;
  /** What the code was handed to use instead, such as "tx". */
  readonly handle: string;
  readonly timeoutMs?: number;
  /** What to do about code that takes too long, where `timeoutMs` is not the caller's to raise. */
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
  /** Calls take turns, so only the last can still be running. */
  #child: Guard | undefined;
  #tail: Promise<unknown> | undefined;

  private constructor(options: GuardOptions) {
    this.#options = options;
    this.#deadline = performance.now() + (options.timeoutMs ?? defaultTimeoutMs);
    if (options.parent) options.parent.#child = this;
  }

  /** Runs the code, and gives up on it when its time is over or its signal aborts. */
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
      // On Node 20 an enabled store slows every promise in the process.
      if (--running === 0) current.disable();
    }
  }

  /** Waiting for the engine from inside its own transaction would never end. */
  static requireOutside(engine: object): void {
    for (let guard = current.getStore(); guard; guard = guard.#outer) {
      if (guard.#options.engine === engine && !guard.dead) throw guard.#misused("the engine");
    }
  }

  /** Whoever ended it takes back its changes, so what still runs under it must change nothing. */
  get dead(): boolean {
    return this.#finished || this.#error !== undefined || (this.#options.parent?.dead ?? false);
  }

  check(): void {
    this.#options.parent?.check();
    if (!this.dead && performance.now() > this.#deadline) this.#end(this.#timedOut());
    if (this.#error) throw this.#error;
    const { what, handle } = this.#options;
    if (this.#finished)
      throw new FoldworkError("closed", `${what} has ended, and its ${handle} with it`);
  }

  /** Calls take turns in the order they were made, whether or not the code awaits each. */
  inTurn<T>(call: () => Awaitable<T>): Promise<T> {
    // A command that this code runs has the turn, so it would wait here for itself.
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
