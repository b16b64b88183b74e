// A job finds its `undo` callbacks by replaying its function, and a deploy may have added a step
// before them. A job that is undoing starts no new step, so the function gets a substitute for the
// added step's result. If a pass fails with one kind of substitute, the next pass tries the next:
//
// 1. `undefined`, which is enough for a function that ignores the result.
// 2. A proxy that has every property, for a function that reads the result.
// 3. A proxy that has no properties, for a function that checks the result before it continues.
//
// If an undo uses a proxy, the next pass really runs that step, provided that the step is not
// mutating and has no undo.

import { quote } from "@foldwork/events";
import { currentStep } from "../../async/handlers.ts";

/** The maximum number of uses of one proxy, which stops a function that loops on the proxy. */
const maxUses = 100_000;
/**
 * The maximum number of substitutes in a pass, which stops a function that loops over new steps.
 */
const maxSubstitutes = 10_000;

const kinds = ["undefined", "full", "empty"] as const;

export class AddedSteps {
  #kind = 0;
  /** The steps whose results an undo needs. */
  readonly #needed = new Set<string>();
  #isNewlyNeeded = false;
  /** The steps that have had a substitute in this pass. */
  #substituted: string[] = [];

  get isExhausted(): boolean {
    return this.#substituted.length >= maxSubstitutes;
  }

  /** The reason to record when the function has not reached a step that must be undone. */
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

  /**
   * Whether another pass may reach an undo that this pass did not. If so, switches to the next kind
   * of substitute.
   */
  mayReachMore(): boolean {
    return (
      this.#substituted.length > 0 && this.#kind + 1 < kinds.length && this.#again(this.#kind + 1)
    );
  }

  /**
   * Whether a substitute may have broken the undo that has just run, so that the undo should run
   * again in a new pass. If so, prepares that pass. `thrown` is the undo's error, if any.
   */
  shouldRerun(thrown: unknown): boolean {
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
      if (!isInUndo && ++uses < maxUses) return isEmpty ? undefined : standIn;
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
