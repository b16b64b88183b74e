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
/** Most leases end within this time, and until then a lease has neither a loop nor a signal. */
const youngMs = 50;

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
  /** Called once, when the lease is lost or released. */
  onEnd?(reason: unknown): void;
}

/** Renews a lease each time half of its duration has passed. */
export class KeepAlive {
  readonly #time: Time;
  readonly #renewal: Renewal;
  readonly #start: ReturnType<typeof setTimeout> | undefined;
  #held: AbortController | undefined;
  #end: { readonly reason: unknown } | undefined;
  #silentMs = 0;
  /**
   * True if the last renewal failed with a storage error. Reads may then come from a stale copy of
   * the store.
   */
  #storeFailing = false;

  constructor(time: Time, renewal: Renewal, parent?: AbortSignal) {
    this.#time = time;
    this.#renewal = renewal;
    const [grantedMs, untilRenewalDue] = [time.steadyMs, time.timer(renewal.leaseMs / 2)];
    const run = (): void => void this.#run(grantedMs, untilRenewalDue);
    if (parent) {
      this.#held = childOf(parent);
      this.#held.signal.addEventListener("abort", () => this.abort(this.signal.reason));
    }
    // An injected clock may move at any moment.
    if (time.isInjected) run();
    else this.#start = setTimeout(run, Math.min(youngMs, renewal.leaseMs / 2));
  }

  /** Whether the lease has been lost or released. */
  get hasEnded(): boolean {
    return this.#end !== undefined;
  }

  /** Aborts when the lease is lost or released. */
  get signal(): AbortSignal {
    this.#held ??= childOf();
    if (this.#end) this.#held.abort(this.#end.reason);
    return this.#held.signal;
  }

  abort(reason: unknown): void {
    if (this.#end) return;
    this.#end = { reason };
    clearTimeout(this.#start);
    this.#renewal.onEnd?.(reason);
    this.#held?.abort(reason);
  }

  /**
   * Records that a read found the lease still held. This lets a holder carry on while its renewal
   * is only waiting for the write lock.
   */
  confirm(): void {
    if (!this.#storeFailing) this.#silentMs = 0;
  }

  async #run(grantedMs: number, untilRenewalDue: ReturnType<Time["timer"]>): Promise<void> {
    const { signal } = this;
    const { leaseMs } = this.#renewal;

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
