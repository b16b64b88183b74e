// What a connection expects the store's state to be, which lets a write begin without asking the
// server. A wrong expectation is harmless, since the commit is guarded. It only costs the write a
// second try, so this file's job is to expect nothing when the guard would probably fail.

/** The store's state at one moment, but for the clock. */
export interface KnownState {
  readonly head: number;
  readonly hash: string;
  /** The result of the SQL function `foldwork_state`: the format, the fence, the catalog and the facts. */
  readonly text: string;
}

/**
 * A state is expected for this long. A connection that has been idle for longer may be dead, and
 * only a locked write finds that out before anything can have committed.
 */
const freshMs = 2000;

/** The least and the most locked writes that must meet no other process's write before the next guarded one. */
const quietWrites = { min: 2, max: 256 };

export class Expectation {
  #known: KnownState | undefined;
  #knownAtMs = 0;
  /** The head after this connection's last write. */
  #lastHead: number | undefined;
  #lockedWritesLeft = 0;
  /** What `#lockedWritesLeft` is set to. It doubles with each guard that fails. */
  #penalty = quietWrites.min;
  /** The server's clock minus `performance.now()` is at least this. The quickest reply gives the best bound. */
  #offset = { ms: Number.NEGATIVE_INFINITY, takenAtMs: 0 };

  /** The state to assume, if any. `newestSeen` is the highest `seq` that any read has met. */
  state(newestSeen: number): KnownState | undefined {
    const isFresh = performance.now() - this.#knownAtMs < freshMs;
    const isLikely = isFresh && this.#lockedWritesLeft === 0 && this.#known?.head === newestSeen;
    return isLikely ? this.#known : undefined;
  }

  /**
   * Estimates the server's clock. This machine's own is used while it lies within a millisecond of
   * the bound, so that on one machine an event is never stamped before the call that made it.
   */
  nowMs(): number {
    const atLeast = performance.now() + this.#offset.ms;
    return Math.floor(Math.max(atLeast, Math.min(Date.now(), atLeast + 1)));
  }

  /** Records a reading of the server's clock that has just arrived. */
  sawClock(serverMs: number): void {
    const takenAtMs = performance.now();
    const ms = serverMs - takenAtMs;
    if (ms > this.#offset.ms || takenAtMs - this.#offset.takenAtMs > freshMs)
      this.#offset = { ms, takenAtMs };
  }

  /** Called as a write begins, with the head that it found or assumed. Until it commits, nothing is expected. */
  began(head: number, how: "locked" | "guarded"): void {
    this.#known = undefined;
    if (how === "guarded") this.#penalty = Math.max(quietWrites.min, this.#penalty - 1);
    else if (head !== (this.#lastHead ?? head)) this.#lockedWritesLeft = this.#penalty;
    else if (this.#lockedWritesLeft > 0) this.#lockedWritesLeft--;
  }

  /** `state` is `undefined` if the write changed more than the log and the rows. */
  committed(head: number, state: KnownState | undefined): void {
    this.#lastHead = head;
    this.#known = state;
    this.#knownAtMs = performance.now();
  }

  guardFailed(): void {
    this.#penalty = Math.min(quietWrites.max, 2 * (this.#penalty + 1));
    this.#lockedWritesLeft = this.#penalty;
    this.#offset = { ms: Number.NEGATIVE_INFINITY, takenAtMs: 0 };
  }
}
