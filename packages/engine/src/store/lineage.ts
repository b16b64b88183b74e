// Detects a log that has gone backwards, as happens when a standby that lacks commits is promoted,
// or a backup is restored under a running engine. The store reports every head that it reads or
// writes. With each read it also reports the log's current hash at the newest head seen so far.

import { FoldworkError, hasCode } from "@foldwork/events";
import { childOf } from "../async/signals.ts";

/** A position in the log. The hash tells apart histories that have the same `seq`. */
interface Position {
  readonly seq: number;
  readonly hash: string;
}

export class Lineage {
  /** Listeners that are called after `history` has aborted and been replaced. */
  readonly onLoss = new Set<() => void>();
  #controller = childOf();
  #newest: Position = { seq: 0, hash: "" };

  /**
   * A signal that aborts with `conflict` when events that were seen turn out to be gone. This
   * getter then returns a new signal, for the new history.
   */
  get history(): AbortSignal {
    return this.#controller.signal;
  }

  /**
   * Starts a check, and must be called before the head is read. Then call `found` with that head,
   * and with the log's hash at the returned `seq` if the log has that event.
   */
  check(): { readonly seq: number; found(head: Position, hashAtSeq: string | undefined): void } {
    const [known, controller] = [this.#newest, this.#controller];
    return {
      seq: known.seq,
      found: (head, hashAtSeq = known.hash) => {
        if (controller !== this.#controller) return;
        if (head.seq >= known.seq && hashAtSeq === known.hash) return this.reached(head);
        [this.#newest, this.#controller] = [head, childOf()];
        controller.abort(historyLost(known.seq));
        for (const listener of this.onLoss) listener();
      },
    };
  }

  /** Records that the log contains this event. */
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
