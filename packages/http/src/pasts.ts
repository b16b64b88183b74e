// A cache of views of the past. Each view costs a replay, so the last few are kept for later
// requests.
import { once } from "node:events";
import { FoldworkError, type Past, type ScopedEngine } from "@foldwork/engine";

const mostKept = 4;
const keptMs = 60_000;

interface Kept {
  readonly realm: string;
  readonly past: Promise<Past>;
  readonly expiry: NodeJS.Timeout;
  readers: number;
}

export class Pasts {
  /** The cached views, least recently used first. */
  readonly #kept = new Map<string, Kept>();

  /**
   * Calls `read` with the view at `seq`. A replay is cancelled once no request is waiting for it.
   */
  async use<T>(
    engine: ScopedEngine,
    seq: number,
    signal: AbortSignal,
    read: (past: Past) => Promise<T>,
  ): Promise<T> {
    // The root engine sees more than a scoped engine in the same scope, so the key tells them
    // apart.
    const key = JSON.stringify(["status" in engine, engine.realm, engine.namespace, seq]);
    const kept = this.#kept.get(key) ?? this.#open(key, engine, seq);
    this.#kept.delete(key);
    this.#kept.set(key, kept);
    kept.readers++;
    let [opened, isSpoiled] = [false, false];
    const answer = kept.past.then((past) => {
      opened = true;
      return read(past);
    });
    const left = signal.aborted || once(signal, "abort");
    try {
      await Promise.race([answer, left]);
      if (signal.aborted) throw new FoldworkError("closed", "the caller has gone away");
      return await answer;
    } catch (error) {
      isSpoiled = error instanceof FoldworkError && error.details.historyLost === true;
      throw error;
    } finally {
      kept.readers--;
      kept.expiry.refresh();
      if (!opened || signal.aborted || isSpoiled) this.#drop(key);
    }
  }

  #open(key: string, engine: ScopedEngine, seq: number): Kept {
    for (const old of this.#kept.keys()) if (this.#kept.size >= mostKept) this.#drop(old);
    // A realm with no cached view may use a reserve beyond the limit.
    const hasOne = [...this.#kept.values()].some(({ realm }) => realm === engine.realm);
    if (this.#kept.size >= (hasOne ? 1 : 2) * mostKept) {
      throw new FoldworkError("busy", `${mostKept} moments of the past are being read; try again`);
    }
    const expiry = setTimeout(() => this.#drop(key), keptMs).unref();
    return { realm: engine.realm, past: engine.at({ seq }), expiry, readers: 0 };
  }

  #drop(key: string): boolean {
    const kept = this.#kept.get(key);
    if (!kept || kept.readers > 0) return false;
    this.#kept.delete(key);
    clearTimeout(kept.expiry);
    // If the view failed to open, its readers already have the error.
    kept.past.then((past) => past.close()).catch(() => {});
    return true;
  }
}
