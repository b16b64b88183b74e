// A job finds its undos by replaying its function, and a deploy may have put a new step before
// them. A job that undoes begins no step, so the function gets a substitute for that step's result.
// Each pass that fails with its substitutes is followed by one with better ones:
//
// 1. `undefined`, which does for a function that ignores the result.
// 2. A stand-in that has every property, for a function that reads the result.
// 3. The real result of a step whose stand-in an undo has used, if that step changes nothing.

import { quote } from "@foldwork/events";
import { currentStep } from "../kernel/handlers.ts";

/** A function that loops on a stand-in is stopped after so many uses of it. */
const mostUses = 100_000;
/** A function that loops over new steps is stopped after so many. */
const mostSubstitutes = 10_000;

export class AddedSteps {
  #hasStandIns = false;
  /** The steps whose results an undo needs. */
  readonly #needed = new Set<string>();
  #isNewlyNeeded = false;
  #substitutes = 0;

  get isExhausted(): boolean {
    return this.#substitutes >= mostSubstitutes;
  }

  isNeeded(step: string): boolean {
    return this.#needed.has(step);
  }

  substituteFor(step: string): unknown {
    this.#substitutes++;
    return this.#hasStandIns ? this.#standIn(step) : undefined;
  }

  /** Whether another pass may reach an undo that this one did not. */
  mayReachMore(): boolean {
    return this.#substitutes > 0 && !this.#hasStandIns && this.#improve();
  }

  /** Whether an undo that has just run, and perhaps thrown this, should run again with better substitutes. */
  spoiled(thrown: unknown): boolean {
    if (this.#isNewlyNeeded) return this.#improve();
    return thrown instanceof TypeError && this.mayReachMore();
  }

  #improve(): true {
    [this.#hasStandIns, this.#isNewlyNeeded, this.#substitutes] = [true, false, 0];
    return true;
  }

  #standIn(step: string): unknown {
    let uses = 0;
    const use = (): unknown => {
      const isInUndo = currentStep() !== undefined;
      if (!isInUndo && ++uses < mostUses) return standIn;
      this.#isNewlyNeeded ||= isInUndo && !this.#needed.has(step);
      if (isInUndo) this.#needed.add(step);
      throw new TypeError(`it needs the result of step ${quote(step)}, which this job never ran`);
    };
    const special = new Map<PropertyKey, unknown>([
      [Symbol.iterator, () => [use()].values()],
      [Symbol.toPrimitive, () => use() && ""],
      ["then", undefined],
    ]);
    const standIn: unknown = new Proxy(() => {}, {
      get: (_, key) => (special.has(key) ? special.get(key) : use()),
      apply: use,
    });
    return standIn;
  }
}
