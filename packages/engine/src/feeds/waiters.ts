import type { EventDefinition, Scope } from "@foldwork/events";
import { defaultScope, throwIfAborted } from "@foldwork/events";
import { rowId } from "@foldwork/projections";
import type { Deferred } from "../async/defer.ts";
import { defer } from "../async/defer.ts";
import { untilReachable } from "../async/outages.ts";
import { childOf, unlessAborted } from "../async/signals.ts";
import { withTimeout } from "../async/timeout.ts";
import { feedPages } from "../read/feed-pages.ts";
import type { Runtime } from "../runtime.ts";
import { isHistoryLost } from "../store/lineage.ts";

// Lets many callers each wait for an event in one stream. The callers share one feed, so the cost
// of a commit does not grow with their number.

type Types = readonly EventDefinition[];

/** The limits that end a wait early. Closing the engine also ends it. */
interface WaitLimits {
  readonly signal: AbortSignal | undefined;
  readonly deadline?: { readonly ms: number; readonly error: Error };
}

const shared = new WeakMap<Runtime, Map<Types, Waiters>>();

export class Waiters {
  readonly #runtime: Runtime;
  readonly #types: Types;
  readonly #waiting = new Map<string, Set<Deferred<void>>>();
  #following: { readonly life: AbortController; readonly started: Deferred<void> } | undefined;

  private constructor(runtime: Runtime, types: Types) {
    this.#runtime = runtime;
    this.#types = types;
  }

  /**
   * Returns the engine's `Waiters` for these event types. Callers share one instance only if they
   * pass the same array object.
   */
  static on(runtime: Runtime, types: Types): Waiters {
    const byTypes = shared.get(runtime) ?? new Map<Types, Waiters>();
    const waiters = byTypes.get(types) ?? new Waiters(runtime, types);
    shared.set(runtime, byTypes.set(types, waiters));
    return waiters;
  }

  /**
   * Calls `read` at once and after each matching event in the stream, until it returns a value or
   * throws.
   */
  async wait<T>(
    scope: Scope,
    stream: string,
    read: () => Promise<T | undefined>,
    { signal, deadline }: WaitLimits,
  ): Promise<T> {
    const { closing, time } = this.#runtime;
    const timeout = { ms: deadline?.ms, reason: deadline?.error, time, signals: [closing, signal] };
    try {
      return await withTimeout(timeout, (life) =>
        this.#readUntilFound(rowId(scope, stream), read, life),
      );
    } catch (error) {
      throwIfAborted(signal);
      throw error;
    }
  }

  async #readUntilFound<T>(
    key: string,
    read: () => Promise<T | undefined>,
    signal: AbortSignal,
  ): Promise<T> {
    for (;;) {
      const closed = defer<void>();
      closed.promise.catch(() => {});
      const waiters = this.#waiting.get(key) ?? new Set();
      this.#waiting.set(key, waiters.add(closed));
      try {
        // Start the feed before the read, so that no event is missed between the two.
        await unlessAborted(this.#follow(), signal);
        const value = await untilReachable(read, signal);
        if (value !== undefined) return value;
        await unlessAborted(closed.promise, signal);
      } finally {
        waiters.delete(closed);
        if (waiters.size === 0) this.#waiting.delete(key);
        if (this.#waiting.size === 0) this.#stop();
      }
    }
  }

  #follow(): Promise<void> {
    if (this.#following) return this.#following.started.promise;
    const following = { life: childOf(), started: defer<void>() };
    this.#following = following;
    this.#read(following.life.signal, following.started).catch((error: unknown) => {
      if (following.life.signal.aborted) return;
      this.#stop();
      // If the log went backwards, wake every waiter. Each reads again, which starts a new feed.
      const notify = (one: Deferred<void>): void =>
        isHistoryLost(error) ? one.resolve() : one.reject(error);
      notify(following.started);
      for (const waiters of this.#waiting.values()) for (const one of waiters) notify(one);
    });
    return following.started.promise;
  }

  #stop(): void {
    this.#following?.life.abort(null);
    this.#following = undefined;
  }

  async #read(signal: AbortSignal, started: Deferred<void>): Promise<void> {
    const runtime = this.#runtime;
    const after = await untilReachable(() => runtime.connection.head(), signal);
    started.resolve();
    const types = this.#types;
    const subscription = { after, head: after, types, allRealms: true, follow: true, signal };
    for await (const { events, forgot } of feedPages(
      runtime,
      { scope: defaultScope, root: true },
      subscription,
    )) {
      // A compaction or redaction may have removed the awaited event or row, so wake every waiter.
      if (forgot) for (const all of this.#waiting.values()) for (const one of all) one.resolve();
      for (const event of events) {
        for (const one of this.#waiting.get(rowId(event, event.stream)) ?? []) one.resolve();
      }
    }
  }
}
