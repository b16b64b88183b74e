// The one connection on which a client hears of changes, for all its watches. It is opened for the
// first watch, opened anew when a watch reads a topic that it lacks, and closed after the last.

import { followStream } from "./feed.ts";
import type { Transport } from "./transport.ts";

interface Change {
  readonly seq: number;
  readonly topics?: readonly string[];
}

/** What a watch has read. */
export interface Reading {
  readonly seq: number;
  readonly topics: ReadonlySet<string>;
  /** The value of `resets` before the read began. */
  readonly resets: number;
}

export interface Listener {
  /** Called whenever `isStale` may have a new answer. */
  wake(): void;
  fail(error: unknown): void;
}

export class Changes {
  /** How often anything may have changed without an event, as when the server has restarted. */
  resets = 0;
  readonly #transport: Transport;
  readonly #listeners = new Map<Listener, ReadonlySet<string>>();
  /** For each topic of the connection, the last `seq` at which it may have changed. */
  #changedAt = new Map<string, number>();
  #life: AbortController | undefined;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  isStale({ seq, topics, resets }: Reading): boolean {
    return (
      resets !== this.resets || [...topics].some((one) => (this.#changedAt.get(one) ?? 0) > seq)
    );
  }

  listen(listener: Listener, topics: ReadonlySet<string>): void {
    this.#listeners.set(listener, topics);
    if ([...topics].every((one) => this.#changedAt.has(one))) return;
    const all = [...this.#listeners.values()].flatMap((some) => [...some]);
    const before = this.#changedAt;
    this.#changedAt = new Map(all.map((one) => [one, before.get(one) ?? 0]));
    this.#life?.abort();
    const life = new AbortController();
    this.#life = life;
    this.#follow(life.signal).catch((error: unknown) => {
      if (!life.signal.aborted) for (const one of [...this.#listeners.keys()]) one.fail(error);
    });
  }

  leave(listener: Listener): void {
    this.#listeners.delete(listener);
    if (this.#listeners.size > 0) return;
    this.#life?.abort();
    this.#changedAt = new Map();
  }

  async #follow(signal: AbortSignal): Promise<void> {
    const changedAt = this.#changedAt;
    const request = { path: "changes", query: { topics: [...changedAt.keys()].join() } };
    let isFirst = true;
    for await (const { seq, topics } of followStream<Change>(
      this.#transport,
      () => request,
      signal,
    )) {
      if (!topics && !isFirst) this.resets++;
      isFirst = false;
      for (const topic of topics ?? changedAt.keys()) changedAt.set(topic, seq);
      for (const listener of this.#listeners.keys()) listener.wake();
    }
  }
}
