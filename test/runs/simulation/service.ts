// The outside world: a service that outlives coordinators, and delays, fails, forgets and repeats.
import { FinalError } from "foldwork";
import { chance } from "./chance.ts";

const ends = [
  ...Array(14).fill("succeeded"),
  ...Array(3).fill("retryable_failure"),
  ...["failed", "paused", "cancelled"],
];

export class Service {
  /** Every request that a coordinator tried to dispatch, whether or not it arrived. */
  dispatched = [];
  /** How often a coordinator is struck at a boundary. */
  strikeOdds = 0.1;
  #jobs = new Map();
  #dice = new Map();
  #seed;
  #runs;
  #met;

  constructor(seed, runs, met) {
    this.#seed = seed;
    this.#runs = runs;
    this.#met = met;
  }

  /** `strike` is called with a request and a boundary, and may never return. */
  executor(strike) {
    const boundary = async (request, name) => {
      if (!this.#diceOf(request).odds(this.strikeOdds)) return;
      const blow = this.#diceOf(request).pick("dies", "loses its lease");
      this.#met.add(`${blow} ${name}`);
      await strike(request, blow);
    };
    return {
      dispatch: async (request) => {
        this.dispatched.push(request);
        await boundary(request, "before dispatch");
        const receipt = await this.#take(request);
        await boundary(request, "after dispatch");
        return receipt;
      },
      observe: async (request) => {
        await boundary(request, "after the receipt");
        const observation = await this.#answer(request);
        await boundary(request, "before settling");
        return observation;
      },
      cancel: (request) => {
        const job = this.#jobs.get(request.dispatchId);
        if (job?.polls > 0 && this.#diceOf(request).odds(0.5)) job.end = { kind: "cancelled" };
      },
      recover: (request) =>
        this.#diceOf(request).odds(0.7) ? this.#jobs.get(request.dispatchId)?.receipt : undefined,
    };
  }

  async #take(request) {
    const { dispatchId } = request;
    const { odds, upTo, pick } = this.#diceOf(request);
    if (!this.#jobs.has(dispatchId)) {
      if (odds(0.02)) throw new FinalError("simulated refusal");
      const kind = pick(...ends);
      const output = [dispatchId, 2, 3].slice(0, pick(0, 1, 2, 2, 3));
      const end = kind === "succeeded" ? { kind, output } : { kind };
      this.#jobs.set(dispatchId, { receipt: { job: dispatchId }, polls: upTo(2), end });
    }
    const { receipt } = this.#jobs.get(dispatchId);
    if (odds(0.1)) await this.#runs.recordReceipt(dispatchId, receipt);
    if (odds(0.05)) throw new Error("simulated timeout");
    return receipt;
  }

  async #answer(request) {
    const { dispatchId } = request;
    const { odds, pick } = this.#diceOf(request);
    if (odds(0.05)) throw new Error("simulated timeout");
    if (odds(0.03)) this.#jobs.delete(dispatchId);
    const job = this.#jobs.get(dispatchId);
    if (!job) return { kind: "unknown" };
    if (job.polls-- > 0) return { kind: pick("admitted", "running", "deferred") };
    if (odds(0.2)) {
      this.#met.add("answers twice");
      await this.#runs.observe(dispatchId, job.end).catch(unless("conflict"));
    }
    return job.end;
  }

  #diceOf({ dispatchId }) {
    if (!this.#dice.has(dispatchId)) this.#dice.set(dispatchId, chance(this.#seed, dispatchId));
    return this.#dice.get(dispatchId);
  }
}

/** For `catch`: lets these refusals pass, and nothing else. */
export const unless =
  (...codes) =>
  (error) => {
    if (!codes.includes(error?.code)) throw error;
  };
