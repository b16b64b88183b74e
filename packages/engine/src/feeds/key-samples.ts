// A partition's checkpoint speaks only for the events that the consumer's `key` gives to it, so
// under another key, uneven checkpoints would miss events. A function cannot be stored, and its text
// changes with a bundler. So a consumer stores a short hash of the keys of its latest events, and a
// process tries its own `key` on those events before it joins.

import type { LoggedEvent, Scope } from "@foldwork/events";
import { digest } from "@foldwork/projections";
import { isStoreFailure } from "../async/outages.ts";
import { sha256 } from "../log/chain.ts";
import { only } from "../log/read.ts";
import { feedPages } from "../read/feed-pages.ts";
import type { FeedFilter } from "../read/filter.ts";
import { parseFact } from "../store/facts.ts";
import type { Transaction } from "../store/port.ts";
import type { Host } from "../write/host.ts";

const maxSamples = 32;
const maxSearched = 10_000;

type Sample = readonly [seq: number, eventHash: string, keyHash: string];

export const keySamplesPrefix = "keys:";

/** The name of the fact that holds a consumer's samples. */
export function keySamplesFact({ realm, namespace }: Scope, name: string): string {
  return `${keySamplesPrefix}${digest([realm, namespace, name])}`;
}

/** Too short to tell anything about a key that holds personal data. */
const hashOf = (key: string): string => sha256(key).slice(0, 3);

export class KeySamples {
  readonly fact: string;
  readonly #host: Host;
  readonly #filter: FeedFilter;
  readonly #keyOf: (event: LoggedEvent) => string;
  /** By `seq`, oldest first. */
  readonly #latest = new Map<number, { readonly eventHash: string; readonly key: string }>();
  #savedCount = 0;

  constructor(
    host: Host,
    filter: FeedFilter & { readonly name: string },
    keyOf: (event: LoggedEvent) => string,
  ) {
    this.fact = keySamplesFact(host.access.scope, filter.name);
    this.#host = host;
    this.#filter = filter;
    this.#keyOf = keyOf;
  }

  /** Returns an event's key, or `undefined` if `key` fails on it, and keeps it as a sample. */
  take(event: LoggedEvent): string | undefined {
    try {
      const key = this.#keyOf(event);
      this.#latest.set(event.seq, { eventHash: event.hash ?? "", key });
      const [oldest = 0] = this.#latest.keys();
      if (this.#latest.size > maxSamples) this.#latest.delete(oldest);
      return key;
    } catch {
      return undefined;
    }
  }

  /** True while there are more samples than were last saved. */
  get hasGrown(): boolean {
    return this.#latest.size > this.#savedCount;
  }

  save(transaction: Transaction): Promise<void> {
    const samples = [...this.#latest].map(
      ([seq, { eventHash, key }]): Sample => [seq, eventHash, hashOf(key)],
    );
    this.#savedCount = samples.length;
    return transaction.setFact(this.fact, JSON.stringify(samples));
  }

  /** Whether this process gives another key to any of the events in the stored samples. */
  async differFrom(stored = "[]"): Promise<boolean> {
    const samples: Sample[] = parseFact(stored);
    let differs = false;
    for (const [seq, eventHash, keyHash] of samples) {
      const isRedacted = (await this.#host.runtime.connection.stubs(only(seq))).length > 0;
      const [event] = isRedacted ? [] : await this.#read(seq - 1, seq);
      const key = event?.hash === eventHash ? this.take(event) : undefined;
      differs ||= key !== undefined && hashOf(key) !== keyHash;
    }
    return differs;
  }

  /** If there are no samples yet, takes some from the events that are next in line. */
  async fillFrom(after: number): Promise<void> {
    if (this.#latest.size > 0) return;
    for (const event of (await this.#read(after, after + maxSearched)).slice(0, maxSamples))
      this.take(event);
  }

  /** Returns a page of events as the consumer gets them. One that is unreadable is left to the consumer to report. */
  async #read(after: number, head: number): Promise<readonly LoggedEvent[]> {
    const { runtime, access } = this.#host;
    try {
      for await (const { events } of feedPages(runtime, access, { ...this.#filter, after, head }))
        return events;
    } catch (error) {
      if (isStoreFailure(error)) throw error;
    }
    return [];
  }
}
