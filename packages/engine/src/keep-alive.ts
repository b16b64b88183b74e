import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { hasCode } from "@foldwork/events";
import { childOf } from "./signals.ts";
import { sleep, type Time } from "./time.ts";

export interface Renewal {
  readonly leaseMs: number;
  /** Throws `lease_lost` when another holds the lease. */
  renew(): Promise<unknown>;
  /** Told of any other failure. The renewal is tried again. */
  onError?(error: unknown): void;
}

/** Renews a lease at each half of its length. The result aborts when it is lost; abort it to let go. */
export function keepAlive(
  time: Time,
  { leaseMs, renew, onError }: Renewal,
  parent?: AbortSignal,
): AbortController {
  const held = childOf(parent);
  const { signal } = held;
  void (async () => {
    for (let dueMs = time.roughMs + leaseMs / 2; ; ) {
      await time.until(dueMs, signal);
      if (signal.aborted) return;
      try {
        const beganMs = time.roughMs;
        await renew();
        dueMs = beganMs + leaseMs / 2;
      } catch (error) {
        if (hasCode(error, "lease_lost", "not_found", "closed")) return held.abort(error);
        onError?.(error);
        await sleep(Math.min(leaseMs / 10, 1000), signal);
      }
    }
  })();
  return held;
}

/** Tells an operator which process it is, and is never the same twice. */
export function newHolder(): string {
  return `${hostname()}:${process.pid}:${randomUUID().slice(0, 8)}`;
}
