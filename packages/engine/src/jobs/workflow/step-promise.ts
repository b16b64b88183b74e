// The promise of a step, which can tell whether the function would see its result. A wait that has
// lost a race must take no signal, and JavaScript does not tell a promise that it has lost. Three
// things show it:
//
// - `Promise.race`, `any` and `all` hand the same callback to all their contenders. Once one step
//   has called it, the others that hold it have lost.
// - `await` calls no `then` of a native promise, but it reads the promise's `constructor`.
// - If the winner was no step, only the race's own `resolve` knows. It reads the `then` of its
//   argument only while the race is undecided.

import type { Deferred } from "../../async/defer.ts";
import { type Branch, currentBranch } from "../../async/handlers.ts";

type Callback<Value, Result> = ((value: Value) => Result | PromiseLike<Result>) | null | undefined;

/** One `await` or `then`. */
interface Use {
  readonly branch: Branch | undefined;
  /** The callbacks, if JavaScript itself made them, and so may have handed them to other contenders too. */
  readonly shared?: readonly object[];
  readonly derived?: StepPromise<unknown>;
  /** Makes this promise the winner of the race that it is in, and says whether that was still open. */
  win?: () => boolean;
}

/** The shared callbacks that a step has called. */
const called = new WeakSet<object>();
/** True while a promise is being derived, which reads `constructor` too. */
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

  /** `onUse` is told of each `await` and `then`. A step that fails with nobody waiting for it is no unhandled rejection. */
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
    // A combinator reads `constructor` just before it calls `then`, and that was no `await`.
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

  /** Whether some code may still be waiting for this promise. One that nothing has used yet counts. */
  isAwaited(): boolean {
    this.#uses &&= this.#uses.filter(
      ({ branch, shared, derived }) =>
        !branch?.isLost() &&
        !shared?.some((callback) => called.has(callback)) &&
        (derived?.isAwaited() ?? true),
    );
    return this.#uses?.length !== 0;
  }

  /** Whether the function will see the result. A yes may have decided a race, so the result must then follow. */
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

/** The name of the built-in function that called this method. Only the stack tells a race's callbacks from those of `all`. */
function callerOf(method: (...given: never[]) => unknown): string {
  const trace = { stack: "" };
  Error.captureStackTrace(trace, method);
  return /^.*\n\s*at \w+\.(\w+) \(<anonymous>\)/.exec(trace.stack)?.[1] ?? "";
}
