// The books of the mock service, and what must hold of them after any history.

import { deepStrictEqual, equal, ok } from "node:assert/strict";

export class Ledger {
  isDown = false;
  /** The payloads of the signals that the function has got. */
  seen = new Set();
  /** By key, each effect that has happened. */
  #effects = new Map();
  #faults = [];

  /** The service ignores a repeated key, except of a mutation. */
  apply(key, effect) {
    const { label, mutating, undo } = effect;
    const earlier = this.#effects.get(key);
    const stands = [...this.#effects].some(
      ([other, one]) => one.label === label && !one.isUndone && (mutating || other !== key),
    );
    if (earlier?.isUndone) this.#faults.push(`${label} happened under a key that was undone`);
    if (stands && (mutating || undo))
      this.#faults.push(`${label} happened again before it was undone`);
    this.#effects.set(key, { ...effect, isUndone: false });
    return label;
  }

  undo(key) {
    const effect = this.#effects.get(key);
    if (effect) effect.isUndone = true;
  }

  find(key) {
    const effect = this.#effects.get(key);
    return effect?.isUndone ? undefined : effect?.label;
  }

  see(value) {
    if (typeof value === "string" && value.startsWith("signal ")) this.seen.add(value);
  }

  standing() {
    return [
      ...new Set(
        [...this.#effects.values()].flatMap(({ label, isUndone }) => (isUndone ? [] : label)),
      ),
    ].sort();
  }

  /** Gives the signals that are still waiting. */
  audit(jobs, log) {
    deepStrictEqual(this.#faults, []);
    for (const { label, job, round, undo, isUndone } of this.#effects.values()) {
      const { status, input } = jobs.find(({ id }) => id === job);
      const hasFailed =
        (status === "failed" || status === "cancelled") && round === (input.round ?? 1);
      ok(!undo || isUndone || !hasFailed, `${label} stands, although ${job} is ${status}`);
    }

    const takes = log.filter(({ data }) => data.took);
    const taken = new Set(takes.map(({ data }) => data.took));
    equal(taken.size, takes.length, "a signal was taken twice");
    // A job that is cancelled just as it takes a signal has no use for it any more.
    const wasCancelled = log.some(({ data }) => data.id === "w" && data.status === "cancelled");
    const left = [];
    for (const { seq, data } of log.filter(({ type }) => type === "foldwork.job_signalled")) {
      if (!taken.has(seq)) left.push(data.payload);
      if (!wasCancelled || !taken.has(seq))
        equal(this.seen.has(data.payload), taken.has(seq), `whether ${data.payload} was seen`);
    }
    return left.sort();
  }
}
