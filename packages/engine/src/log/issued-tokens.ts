// A lease's token is the `seq` of its claim. If the log loses its newest events, as after a
// failover or a restore, another claim may get the same `seq`. To detect that, the engine remembers
// the hashes of the claims that it committed.

import type { Awaitable } from "@foldwork/events";
import { FoldworkError, isBuiltInType } from "@foldwork/events";
import type { Lineage } from "../store/lineage.ts";
import type { Log, StoredEvent } from "../store/port.ts";

/**
 * The number of recent claims that are always remembered. No failover is expected to lose more of
 * one engine's claims.
 */
const maxTrackedClaims = 100_000;

export const isClaim = (type: string): boolean => type.endsWith(".claimed") && isBuiltInType(type);

/** Returns a hash's first 48 bits as a number, which tells events apart and takes little memory. */
const fingerprintOf = (hash: string): number => Number.parseInt(hash.slice(0, 12), 16);

export class IssuedTokens {
  readonly #lineage: Lineage;
  /** The remembered tokens, in log order. */
  readonly #tokens: number[] = [];
  readonly #fingerprints: number[] = [];
  readonly #lost = new Set<number>();
  /**
   * The log history that is known to contain the remembered tokens. It aborts if events are lost.
   */
  #history: AbortSignal;

  constructor(lineage: Lineage) {
    this.#lineage = lineage;
    this.#history = lineage.history;
  }

  committed(events: readonly StoredEvent[]): void {
    for (const { type, seq, hash } of events) {
      if (!isClaim(type)) continue;
      this.#tokens.push(seq);
      this.#fingerprints.push(fingerprintOf(hash));
    }
    if (this.#tokens.length < 2 * maxTrackedClaims) return;
    this.#tokens.splice(0, maxTrackedClaims);
    this.#fingerprints.splice(0, maxTrackedClaims);
  }

  /**
   * If the log has lost events since the last refresh, finds the tokens that were lost with them.
   */
  refresh(log: Log): Awaitable<void> {
    return this.#history.aborted ? this.#findLost(log) : undefined;
  }

  isLost(token: number): boolean {
    return this.#lost.has(token);
  }

  requireNotLost(token: unknown): void {
    if (typeof token !== "number" || !this.isLost(token)) return;
    throw new FoldworkError(
      "lease_lost",
      `token ${token} was issued on history that the store has lost, as after a failover or a restore; claim the work again`,
      { token, historyLost: true },
    );
  }

  /**
   * Finds the lost tokens by binary search. A hash covers all earlier events, so every surviving
   * token comes before every lost one.
   */
  async #findLost(log: Log): Promise<void> {
    const { history } = this.#lineage;
    const isInLog = async (place: number): Promise<boolean> => {
      const seq = this.#tokens[place] ?? 0;
      const [next] = await log.events({
        after: seq - 1,
        through: Number.MAX_SAFE_INTEGER,
        limit: 1,
        hashes: true,
      });
      // A later event in its place means that the claim was compacted.
      return (
        next !== undefined &&
        (next.seq > seq || fingerprintOf(next.hash) === this.#fingerprints[place])
      );
    };
    let [low, high] = [0, this.#tokens.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (await isInLog(middle)) low = middle + 1;
      else high = middle;
    }
    if (!this.#history.aborted) return;
    for (const token of this.#tokens.splice(low)) this.#lost.add(token);
    this.#fingerprints.length = low;
    this.#history = history;
  }
}
