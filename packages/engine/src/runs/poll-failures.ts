import { messageOf } from "@foldwork/events";
import type { Observation } from "@foldwork/machines";
import type { Outages } from "../async/outages.ts";

/** An attempt may end while its count stands, so the counts that were raised longest ago are dropped. */
const maxCounted = 100_000;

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
      this.#counts.delete(question);
      this.#counts.set(question, count);
      for (const oldest of this.#counts.keys()) {
        if (this.#counts.size <= maxCounted) break;
        this.#counts.delete(oldest);
      }
      if (count < this.#most) throw error;
      this.#counts.delete(question);
      return {
        kind: "unknown",
        reason: `asking the executor failed ${count} times in a row: ${messageOf(error)}`,
      };
    }
  }
}
