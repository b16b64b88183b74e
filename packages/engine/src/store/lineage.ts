// Notices a log that has gone backwards, as it does when a standby that lacks commits is promoted,
// or a backup is restored under a running engine. A store shows it every head that it reads or
// writes, with the hash that the log now has at the last head that was remembered.

import { FoldworkError, hasCode } from "@foldwork/events";
import { childOf } from "../async/signals.ts";

/** A place in one history of the log. */
export interface Position {
  readonly seq: number;
  readonly hash: string;
}

export class Lineage {
  /** Told after `history` has aborted and been replaced. */
  readonly onLoss = new Set<() => void>();
  #life = childOf();
  #newest: Position = { seq: 0, hash: "" };

  /** Aborts with `conflict` when events that were seen turn out to be gone. Another signal then stands for the new history. */
  get history(): AbortSignal {
    return this.#life.signal;
  }

  /** Call it before reading the head. Give its `found` that head, and the hash at its `seq` if the log has that event. */
  check(): { readonly seq: number; found(head: Position, hashAtSeq: string | undefined): void } {
    const [known, life] = [this.#newest, this.#life];
    return {
      seq: known.seq,
      found: (head, hashAtSeq = known.hash) => {
        if (life !== this.#life) return;
        if (head.seq >= known.seq && hashAtSeq === known.hash) return this.reached(head);
        [this.#newest, this.#life] = [head, childOf()];
        life.abort(historyLost(known.seq));
        for (const listener of this.onLoss) listener();
      },
    };
  }

  /** The log is known to have this event. */
  reached({ seq, hash }: Position): void {
    if (seq > this.#newest.seq) this.#newest = { seq, hash };
  }
}

export function historyLost(seq: number): FoldworkError {
  return new FoldworkError(
    "conflict",
    `the log went backwards: event ${seq} is gone or is now another, as after a failover or a restore; what was read of it may no longer be true, so read the log again from an earlier point`,
    { historyLost: true, seq },
  );
}

export function isHistoryLost(error: unknown): boolean {
  return hasCode(error, "conflict") && error.details.historyLost === true;
}
