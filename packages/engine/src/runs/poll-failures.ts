import { messageOf } from "@foldwork/events";
import type { Observation } from "@foldwork/machines";
import type { Outages } from "../async/outages.ts";

/**
 * The maximum number of counts kept. An attempt may end without its count being cleared, so the
 * least recently raised counts are evicted.
 */
const maxCounted = 100_000;

/** Counts the executor's consecutive failures for each `observe` or `recover` of an attempt. */
export class PollFailures {
  readonly #maxFailures: number;
  readonly #counts = new Map<string, number>();

  readonly #outages: Outages;

  constructor(maxFailures: number, outages: Outages) {
    this.#outages = outages;
    this.#maxFailures = maxFailures;
  }

  /**
   * Calls `ask` and returns its observation. Rethrows a failure, except that the failure that
   * reaches the maximum returns an `unknown` observation instead.
   */
  async ask(question: string, ask: () => Promise<Observation>): Promise<Observation> {
    try {
      const seen = await ask();
      this.#counts.delete(question);
      return seen;
    } catch (error) {
      if (this.#outages.caused(error)) throw error;
      const count = (this.#counts.get(question) ?? 0) + 1;
      this.#counts.delete(question);
      this.#counts.set(question, count);
      for (const oldest of this.#counts.keys()) {
        if (this.#counts.size <= maxCounted) break;
        this.#counts.delete(oldest);
      }
      if (count < this.#maxFailures) throw error;
      this.#counts.delete(question);
      return {
        kind: "unknown",
        reason: `asking the executor failed ${count} times in a row: ${messageOf(error)}`,
      };
    }
  }
}
