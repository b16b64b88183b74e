import { FoldworkError, hasCode } from "@foldwork/events";
import { childOf } from "./signals.ts";
import type { Time } from "./time.ts";
import { sleep } from "./time.ts";

/** How often a holder reads whether its lease is still its own. */
export const leaseCheckMs = 250;

/** A holder whose lease has run out gives up after so long without word from the store. */
const mostSilentMs = 2 * leaseCheckMs;
const silenceStepMs = 50;

export interface Renewal {
  readonly leaseMs: number;
  /** Throws `lease_lost` when another holds the lease. */
  renew(): Promise<unknown>;
  /** Told of any other failure. The renewal is tried again. */
  onError?(error: unknown): void;
  /** Told when the lease has run out and the store cannot say whose it is. By default it is let go. */
  onCutOff?(error: FoldworkError): void;
}

/** Renews a lease at each half of its length. */
export class KeepAlive {
  readonly #time: Time;
  readonly #renewal: Renewal;
  readonly #held: AbortController;
  #silentMs = 0;
  /** The last renewal failed in the store, so what it lets us read may be a stale copy. */
  #storeFailing = false;

  constructor(time: Time, renewal: Renewal, parent?: AbortSignal) {
    this.#time = time;
    this.#renewal = renewal;
    this.#held = childOf(parent);
    void this.#run();
  }

  /** Aborts when the lease is lost or let go. */
  get signal(): AbortSignal {
    return this.#held.signal;
  }

  abort(reason: unknown): void {
    this.#held.abort(reason);
  }

  /** A read has shown that nobody took the lease. So a holder that only waits for a lock carries on. */
  confirm(): void {
    if (!this.#storeFailing) this.#silentMs = 0;
  }

  async #run(): Promise<void> {
    const { signal } = this;
    const { leaseMs } = this.#renewal;
    let grantedMs = this.#time.steadyMs;
    let halfOver = this.#time.timer(leaseMs / 2);
    for (await halfOver(signal); !signal.aborted; await halfOver(signal)) {
      const renewing = childOf(signal);
      void this.#watchDeadline(grantedMs + leaseMs, renewing.signal);
      do {
        grantedMs = this.#time.steadyMs;
        halfOver = this.#time.timer(leaseMs / 2);
      } while (!signal.aborted && !(await this.#tryRenewal()));
      renewing.abort(null);
    }
  }

  async #tryRenewal(): Promise<boolean> {
    const { leaseMs, renew, onError } = this.#renewal;
    try {
      await renew();
      this.#storeFailing = false;
      return true;
    } catch (error) {
      this.#storeFailing = hasCode(error, "storage");
      if (hasCode(error, "lease_lost", "not_found", "closed")) this.abort(error);
      else onError?.(error);
      await sleep(Math.min(leaseMs / 10, 1000), this.signal);
      return false;
    }
  }

  /** Silence is counted in steps, so time in which this process stood still is not held against the store. */
  async #watchDeadline(deadlineMs: number, renewing: AbortSignal): Promise<void> {
    this.#silentMs = 0;
    while (this.#silentMs < mostSilentMs || this.#time.steadyMs < deadlineMs) {
      await sleep(silenceStepMs, renewing);
      if (renewing.aborted) return;
      this.#silentMs += silenceStepMs;
    }
    const message =
      "the lease ran out while the store could not be reached, so another may have it";
    const error = new FoldworkError("lease_lost", message);
    if (this.#renewal.onCutOff) this.#renewal.onCutOff(error);
    else this.abort(error);
  }
}
