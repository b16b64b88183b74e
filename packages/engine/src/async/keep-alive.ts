// This file keeps a lease alive by renewing it at half its duration, and retrying a renewal that
// fails. The lease's duration is counted from just before the renewal is sent, so the holder never
// assumes a later expiry than the store recorded. The signal aborts as soon as a renewal shows that
// the lease is lost. If a renewal does not succeed, the holder gives up only when the lease has
// expired and the store has also been silent for a while. A read that finds the lease still held
// ends the silence, unless the last renewal failed with a storage error.

import { FoldworkError, hasCode } from "@foldwork/events";
import { childOf } from "./signals.ts";
import type { Time } from "./time.ts";
import { sleep } from "./time.ts";

/** How often a holder checks that it still has its lease. */
export const leaseCheckMs = 250;

/** How long the store must have been silent before a holder gives up an expired lease. */
const maxSilentMs = 2 * leaseCheckMs;
const silenceStepMs = 50;

interface Renewal {
  readonly leaseMs: number;
  /** Renews the lease. Throws `lease_lost` if another holder has it. */
  renew(): Promise<unknown>;
  /**
   * Called when a renewal fails with an error that does not end the lease. The renewal is retried.
   */
  onError?(error: unknown): void;
  /**
   * Called when the lease has expired and the store cannot confirm its holder. By default, the
   * `KeepAlive` aborts its signal.
   */
  onUnreachable?(error: FoldworkError): void;
}

/** Renews a lease each time half of its duration has passed. */
export class KeepAlive {
  readonly #time: Time;
  readonly #renewal: Renewal;
  readonly #held: AbortController;
  #silentMs = 0;
  /**
   * True if the last renewal failed with a storage error. Reads may then come from a stale copy of
   * the store.
   */
  #storeFailing = false;

  constructor(time: Time, renewal: Renewal, parent?: AbortSignal) {
    this.#time = time;
    this.#renewal = renewal;
    this.#held = childOf(parent);
    void this.#run();
  }

  /** Aborts when the lease is lost or released. */
  get signal(): AbortSignal {
    return this.#held.signal;
  }

  abort(reason: unknown): void {
    this.#held.abort(reason);
  }

  /**
   * Records that a read found the lease still held. This lets a holder carry on while its renewal
   * is only waiting for the write lock.
   */
  confirm(): void {
    if (!this.#storeFailing) this.#silentMs = 0;
  }

  async #run(): Promise<void> {
    const { signal } = this;
    const { leaseMs } = this.#renewal;
    let grantedMs = this.#time.steadyMs;
    let untilRenewalDue = this.#time.timer(leaseMs / 2);
    for (await untilRenewalDue(signal); !signal.aborted; await untilRenewalDue(signal)) {
      const renewing = childOf(signal);
      void this.#watchDeadline(grantedMs + leaseMs, renewing.signal);
      do {
        grantedMs = this.#time.steadyMs;
        untilRenewalDue = this.#time.timer(leaseMs / 2);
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

  /**
   * Gives up the lease once it has expired and the store has been silent for long enough. Silence
   * is counted in timer steps, so that a pause of this process is not blamed on the store.
   */
  async #watchDeadline(deadlineMs: number, renewing: AbortSignal): Promise<void> {
    this.#silentMs = 0;
    while (this.#silentMs < maxSilentMs || this.#time.steadyMs < deadlineMs) {
      await sleep(silenceStepMs, renewing);
      if (renewing.aborted) return;
      this.#silentMs += silenceStepMs;
    }
    const message =
      "the lease expired while the store could not be reached, so another may have it";
    const error = new FoldworkError("lease_lost", message);
    if (this.#renewal.onUnreachable) this.#renewal.onUnreachable(error);
    else this.abort(error);
  }
}
