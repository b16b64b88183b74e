// Per-caller limits on requests and waits, so that one named caller cannot crowd out the others.

import { Refused } from "./errors.ts";

export class Quotas {
  readonly #perSecond: number;
  readonly #maxWaits: number;
  /** The number of requests in the current second, by caller. */
  readonly #requests = new Map<string, number>();
  #second = 0;
  readonly #waits = new Map<string, number>();

  constructor(perSecond: number, maxWaits: number) {
    this.#perSecond = perSecond;
    this.#maxWaits = maxWaits;
  }

  count(name: string): void {
    const second = Math.floor(performance.now() / 1000);
    if (second !== this.#second) this.#requests.clear();
    this.#second = second;
    const count = (this.#requests.get(name) ?? 0) + 1;
    this.#requests.set(name, count);
    if (count > this.#perSecond)
      throw new Refused(429, "busy", `a caller may make ${this.#perSecond} requests a second`);
  }

  /** Counts a stream or a waiting call until the signal aborts. */
  open(name: string, signal: AbortSignal): void {
    const open = this.#waits.get(name) ?? 0;
    if (open >= this.#maxWaits)
      throw new Refused(429, "busy", `a caller may have ${this.#maxWaits} streams and waits open`);
    if (signal.aborted) return;
    this.#waits.set(name, open + 1);
    signal.addEventListener("abort", () => {
      const left = (this.#waits.get(name) ?? 0) - 1;
      if (left > 0) this.#waits.set(name, left);
      else this.#waits.delete(name);
    });
  }
}
