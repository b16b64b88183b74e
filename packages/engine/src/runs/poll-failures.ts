import { messageOf } from "@foldwork/events";
import type { Observation } from "@foldwork/machines";
import type { Outages } from "../async/outages.ts";

/** Counts how often in a row the executor has failed to answer each question. */
export class PollFailures {
  readonly #most: number;
  readonly #counts = new Map<string, number>();

  readonly #outages: Outages;

  constructor(most: number, outages: Outages) {
    this.#outages = outages;
    this.#most = most;
  }

  /** Gives the answer. After too many failures it gives `unknown`, in place of throwing once more. */
  async ask(question: string, ask: () => Promise<Observation>): Promise<Observation> {
    try {
      const seen = await ask();
      this.#counts.delete(question);
      return seen;
    } catch (error) {
      if (this.#outages.caused(error)) throw error;
      const count = (this.#counts.get(question) ?? 0) + 1;
      this.#counts.set(question, count);
      if (count < this.#most) throw error;
      this.#counts.delete(question);
      return {
        kind: "unknown",
        reason: `asking the executor failed ${count} times in a row: ${messageOf(error)}`,
      };
    }
  }
}
