// A cache of views of the past. Each view costs a replay, so the last few are kept for later
// requests.
import { once } from "node:events";
import { FoldworkError, type Past, type ScopedEngine } from "@foldwork/engine";

const maxCached = 4;
const ttlMs = 60_000;

interface CacheEntry {
  readonly realm: string;
  readonly past: Promise<Past>;
  readonly expiry: NodeJS.Timeout;
  readers: number;
}

export class PastViewCache {
  /** The cached views, least recently used first. */
  readonly #entries = new Map<string, CacheEntry>();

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
    const entry = this.#entries.get(key) ?? this.#open(key, engine, seq);
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    entry.readers++;
    let [opened, isStale] = [false, false];
    const answer = entry.past.then((past) => {
      opened = true;
      return read(past);
    });
    const left = signal.aborted || once(signal, "abort");
    try {
      await Promise.race([answer, left]);
      if (signal.aborted) throw new FoldworkError("closed", "the caller has gone away");
      return await answer;
    } catch (error) {
      isStale = error instanceof FoldworkError && error.details.historyLost === true;
      throw error;
    } finally {
      entry.readers--;
      entry.expiry.refresh();
      if (!opened || signal.aborted || isStale) this.#drop(key);
    }
  }

  #open(key: string, engine: ScopedEngine, seq: number): CacheEntry {
    for (const old of this.#entries.keys()) if (this.#entries.size >= maxCached) this.#drop(old);
    // A realm with no cached view may use a reserve beyond the limit.
    const hasOne = [...this.#entries.values()].some(({ realm }) => realm === engine.realm);
    if (this.#entries.size >= (hasOne ? 1 : 2) * maxCached) {
      throw new FoldworkError("busy", `${maxCached} moments of the past are being read; try again`);
    }
    const expiry = setTimeout(() => this.#drop(key), ttlMs).unref();
    return { realm: engine.realm, past: engine.at({ seq }), expiry, readers: 0 };
  }

  #drop(key: string): boolean {
    const entry = this.#entries.get(key);
    if (!entry || entry.readers > 0) return false;
    this.#entries.delete(key);
    clearTimeout(entry.expiry);
    // If the view failed to open, its readers already have the error.
    entry.past.then((past) => past.close()).catch(() => {});
    return true;
  }
}
