// The promise of a step, which can detect whether the function would see its result. A wait that
// has lost a race must not consume a signal, but JavaScript does not tell a promise that it has
// lost. This class infers it from three facts:
//
// - `Promise.race`, `any` and `all` pass the same callback to all their promises. Once one step has
//   called that callback, the other steps that hold it have lost.
// - `await` does not call the `then` of a native promise, but it does read its `constructor`.
// - If the winner was not a step, only the race's own `resolve` knows. That function reads the
//   `then` of its argument only while the race is undecided.

import type { Deferred } from "../../async/defer.ts";
import { type Branch, currentBranch } from "../../async/handlers.ts";

type Callback<Value, Result> = ((value: Value) => Result | PromiseLike<Result>) | null | undefined;

/** One `await` or `then`. */
interface Use {
  readonly branch: Branch | undefined;
  /**
   * The callbacks, if they are built-in functions, which a combinator may have passed to other
   * promises too.
   */
  readonly shared?: readonly object[];
  readonly derived?: StepPromise<unknown>;
  /**
   * Makes this promise the winner of its race, and returns whether the race was still undecided.
   */
  win?: () => boolean;
}

/** The shared callbacks that a step has called. */
const called = new WeakSet<object>();
/** True while `#derive` calls `super.then`, which reads `constructor` as an `await` does. */
let isDeriving = false;

export class StepPromise<T> extends Promise<T> {
  #uses: Use[] | undefined;
  #onUse: (() => void) | undefined;
  /** The combinators in which this promise may be made the winner before it has settled. */
  #mayWin: readonly string[] = [];

  static {
    Object.defineProperty(StepPromise.prototype, "constructor", {
      get(this: object) {
        if (isDeriving) return StepPromise;
        if (#uses in this) this.#note({ branch: currentBranch() });
        return Promise;
      },
    });
  }

  /**
   * Creates a step's promise, with its `resolve` and `reject`. `onUse` is called on each `await`
   * and `then`. A rejection that nothing awaits is not reported as unhandled.
   */
  static defer(
    onUse: () => void,
    mayWin: readonly ("race" | "any")[],
  ): Deferred<unknown> & { promise: StepPromise<unknown> } {
    let [resolve, reject] = [(_value: unknown): void => {}, (_error: unknown): void => {}];
    const promise = new StepPromise<unknown>((fulfil, fail) => {
      [resolve, reject] = [fulfil, fail];
    });
    promise.#derive(undefined, () => {});
    promise.#onUse = onUse;
    promise.#mayWin = mayWin;
    return { promise, resolve, reject };
  }

  // biome-ignore lint/suspicious/noThenProperty: this class is a promise
  override then<Fulfilled = T, Rejected = never>(
    onFulfilled?: Callback<T, Fulfilled>,
    onRejected?: Callback<unknown, Rejected>,
  ): Promise<Fulfilled | Rejected> {
    const branch = currentBranch();
    if (!onFulfilled || !onRejected || !isBuiltIn(onFulfilled) || !isBuiltIn(onRejected)) {
      const derived = this.#derive(onFulfilled, onRejected);
      this.#note({ branch, derived });
      return derived;
    }
    // A combinator reads `constructor` just before it calls `then`. That read was not an `await`.
    if (this.#uses?.length && !this.#uses.at(-1)?.derived) this.#uses.pop();
    const derived = this.#derive(noting(onFulfilled), noting(onRejected));
    const use: Use = { branch, derived, shared: [onFulfilled, onRejected] };
    if (this.#mayWin.length > 0 && this.#mayWin.includes(callerOf(this.then)))
      use.win = () => this.#resolveWith(onFulfilled);
    this.#note(use);
    return derived;
  }

  get isUsed(): boolean {
    return this.#uses !== undefined;
  }

  /**
   * Whether some code may still be waiting for this promise. Also true if nothing has used it yet.
   */
  isAwaited(): boolean {
    this.#uses &&= this.#uses.filter(
      ({ branch, shared, derived }) =>
        !branch?.isLost() &&
        !shared?.some((callback) => called.has(callback)) &&
        (derived?.isAwaited() ?? true),
    );
    return this.#uses?.length !== 0;
  }

  /**
   * Whether the function will see the result. Returning true may have decided a race, so the caller
   * must then settle this promise.
   */
  commit(): boolean {
    if (!this.isAwaited()) return false;
    if (!this.#uses || this.#uses.some(({ win }) => !win)) return true;
    const winner = this.#uses.find(({ win }) => win?.());
    if (winner) winner.win = undefined;
    else this.#uses = [];
    return winner !== undefined;
  }

  #resolveWith(resolve: (value: never) => unknown): boolean {
    let isOpen = false;
    const follow = (fulfil: Callback<T, unknown>, fail: Callback<unknown, unknown>): unknown =>
      this.#derive(fulfil, fail);
    // biome-ignore lint/suspicious/noThenProperty: `resolve` reads it only if the race is undecided
    const thenable = Object.defineProperty({}, "then", {
      get() {
        isOpen = true;
        return follow;
      },
    });
    resolve(thenable as never);
    return isOpen;
  }

  #note(use: Use): void {
    this.#uses ??= [];
    this.#uses.push(use);
    this.#onUse?.();
  }

  #derive<Fulfilled, Rejected>(
    onFulfilled: Callback<T, Fulfilled>,
    onRejected: Callback<unknown, Rejected>,
  ): StepPromise<Fulfilled | Rejected> {
    isDeriving = true;
    const derived = super.then(onFulfilled, onRejected) as StepPromise<Fulfilled | Rejected>;
    isDeriving = false;
    derived.#onUse = this.#onUse;
    return derived;
  }
}

function noting<Value, Result>(callback: (value: Value) => Result): (value: Value) => Result {
  return (value) => {
    called.add(callback);
    return callback(value);
  };
}

function isBuiltIn(callback: unknown): boolean {
  return (
    typeof callback === "function" &&
    callback.name === "" &&
    String(callback).includes("[native code]")
  );
}

/**
 * The name of the built-in function that called `method`. Only the stack trace distinguishes the
 * callbacks of `Promise.race` from those of `Promise.all`.
 */
function callerOf(method: (...given: never[]) => unknown): string {
  const trace = { stack: "" };
  Error.captureStackTrace(trace, method);
  return /^.*\n\s*at \w+\.(\w+) \(<anonymous>\)/.exec(trace.stack)?.[1] ?? "";
}
