// A job finds its undos by replaying its function, and a deploy may have put a new step before
// them. A job that undoes begins no step, so the function gets a substitute for that step's result.
// Each pass that fails with its substitutes is followed by one with better ones:
//
// 1. `undefined`, which does for a function that ignores the result.
// 2. A stand-in that has every property, for a function that reads the result.
// 3. A stand-in that has none, for a function that checks the result before it goes on.
//
// If an undo uses a stand-in, the next pass runs that step, provided that it changes nothing.

import { quote } from "@foldwork/events";
import { currentStep } from "../../async/handlers.ts";

/** A function that loops on a stand-in is stopped after so many uses of it. */
const mostUses = 100_000;
/** A function that loops over new steps is stopped after so many. */
const mostSubstitutes = 10_000;

const kinds = ["undefined", "full", "empty"] as const;

export class AddedSteps {
  #kind = 0;
  /** The steps whose results an undo needs. */
  readonly #needed = new Set<string>();
  #isNewlyNeeded = false;
  /** The steps that have had a substitute in this pass. */
  #substituted: string[] = [];

  get isExhausted(): boolean {
    return this.#substituted.length >= mostSubstitutes;
  }

  /** Why the function has not come to a step that it must undo. */
  get whyMissing(): string {
    const [first] = this.#substituted;
    const cause = first && `, or does not come to it without the result of step ${quote(first)}`;
    return `the function no longer has it${cause ?? ""}`;
  }

  isNeeded(step: string): boolean {
    return this.#needed.has(step);
  }

  substituteFor(step: string): unknown {
    this.#substituted.push(step);
    return kinds[this.#kind] === "undefined" ? undefined : this.#standIn(step);
  }

  /** Whether another pass may reach an undo that this one did not. */
  mayReachMore(): boolean {
    return (
      this.#substituted.length > 0 && this.#kind + 1 < kinds.length && this.#again(this.#kind + 1)
    );
  }

  /** Whether an undo that has just run, and perhaps thrown this, should run again with better substitutes. */
  spoiled(thrown: unknown): boolean {
    if (this.#isNewlyNeeded) return this.#again(this.#kind);
    return thrown instanceof TypeError && kinds[this.#kind] === "undefined" && this.mayReachMore();
  }

  #again(kind: number): true {
    [this.#kind, this.#isNewlyNeeded, this.#substituted] = [kind, false, []];
    return true;
  }

  #standIn(step: string): unknown {
    const isEmpty = kinds[this.#kind] === "empty";
    let uses = 0;
    const use = (): unknown => {
      const isInUndo = currentStep() !== undefined;
      if (!isInUndo && ++uses < mostUses) return isEmpty ? undefined : standIn;
      this.#isNewlyNeeded ||= isInUndo && !this.#needed.has(step);
      if (isInUndo) this.#needed.add(step);
      throw new TypeError(`it needs the result of step ${quote(step)}, which this job never ran`);
    };
    const special = new Map<PropertyKey, unknown>([
      [Symbol.iterator, () => (use() ? [standIn] : []).values()],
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
