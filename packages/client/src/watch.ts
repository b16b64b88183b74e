// Runs a watch over HTTP. The function's queries are remembered with their outcomes, all from one
// snapshot. After a change the server runs them again together, and the function runs again only if an
// outcome differs. A new query that finds the log further on brings all of them up to date, and the
// function starts over if it has seen an outcome that no longer holds.

import type { LoggedEvent, View } from "@foldwork/engine";
import { sleep } from "@foldwork/engine/portable";
import {
  type Awaitable,
  FoldworkError,
  internals,
  propertiesOf,
  sameJson,
  toJson,
} from "@foldwork/events";
import { Observable } from "rxjs";
import type { Changes, Listener, Reading } from "./changes.ts";
import { type RemoteFeedOptions, readEvents } from "./feed.ts";
import { modulesOver } from "./modules.ts";
import type { Transport } from "./transport.ts";

interface Outcome {
  readonly result?: unknown;
  readonly error?: Pick<FoldworkError, "code" | "message" | "details">;
}

/** The response body of `POST /watch`. */
interface Answer {
  readonly seq: number;
  readonly outcomes: readonly Outcome[];
  readonly topics: readonly string[];
  readonly changesInMs?: number;
}

const anySize = { bytes: Number.POSITIVE_INFINITY, nesting: 256, dates: true };

export function watch<T>(
  transport: Transport,
  changes: Changes,
  query: (view: View) => Awaitable<T>,
): Observable<T> {
  return new Observable((subscriber) => {
    const life = new AbortController();
    const { signal } = life;
    const snapshot = new Snapshot(transport, changes, signal);
    const listener: Listener = { wake() {}, fail: (error) => subscriber.error(error) };

    async function untilStale(): Promise<void> {
      changes.listen(listener, snapshot.topics);
      while (
        !changes.isStale(snapshot) &&
        performance.now() < snapshot.staleAtMs &&
        !signal.aborted
      ) {
        let timer: ReturnType<typeof setTimeout> | undefined;
        await new Promise<void>((resolve) => {
          listener.wake = resolve;
          const ms = snapshot.staleAtMs - performance.now();
          if (Number.isFinite(ms)) timer = setTimeout(resolve, Math.min(ms, 2 ** 30));
        });
        clearTimeout(timer);
      }
    }

    async function run(): Promise<void> {
      let last: { value: T } | undefined;
      while (!signal.aborted) {
        const value = await snapshot.run(query);
        if (!last || !isSame(last.value, value)) subscriber.next(value);
        last = { value };
        for (let hasChanged = false; !hasChanged && !signal.aborted; ) {
          await untilStale();
          // As in the engine, a slow query pauses for as long as it took.
          await sleep(Math.min(snapshot.tookMs, 1000), signal);
          hasChanged = await snapshot.refresh();
        }
      }
    }

    run().catch((error: unknown) => signal.aborted || subscriber.error(error));
    return () => {
      life.abort();
      listener.wake();
      changes.leave(listener);
    };
  });
}

/** A value that is not JSON, such as a Map, always counts as new. */
function isSame(a: unknown, b: unknown): boolean {
  try {
    return sameJson(toJson([a], "a value", anySize), toJson([b], "a value", anySize));
  } catch {
    return a === b;
  }
}

class Snapshot implements Reading {
  seq = -1;
  resets = 0;
  topics = new Set<string>();
  staleAtMs = Number.POSITIVE_INFINITY;
  tookMs = 0;
  readonly #transport: Transport;
  readonly #changes: Changes;
  readonly #signal: AbortSignal;
  /** By the text of each query. */
  #outcomes = new Map<string, Outcome | undefined>();
  /** The queries whose outcomes the function has been given. */
  #used = new Set<string>();
  #readsLog = false;
  #isOutdated = false;
  /** The queries that wait for the next request, and that request. */
  #next: { wanted: Set<string>; done: Promise<void> } | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(transport: Transport, changes: Changes, signal: AbortSignal) {
    this.#transport = transport;
    this.#changes = changes;
    this.#signal = signal;
  }

  async run<T>(query: (view: View) => Awaitable<T>): Promise<T> {
    const call = (name: string, input: unknown): Promise<unknown> => this.#call(name, input);
    const events = (reading: RemoteFeedOptions): AsyncGenerator<LoggedEvent, void> =>
      this.#events(reading);
    // The filter passes only the event types that it names, which the compiler cannot infer.
    const view = Object.assign(modulesOver(call), {
      [internals]: { call },
      events: events as View["events"],
    });
    for (;;) {
      [this.#used, this.#readsLog, this.#isOutdated] = [new Set(), false, false];
      try {
        const value = await query(view);
        if (!this.#isOutdated) return value;
      } catch (error) {
        if (!this.#isOutdated) throw error;
      }
    }
  }

  /** Reads again what the function has used, and returns whether any of it differs. */
  async refresh(): Promise<boolean> {
    await this.#last;
    await this.#replace([...this.#used]);
    return this.#isOutdated;
  }

  async #call(name: string, input: unknown): Promise<unknown> {
    const text = JSON.stringify({ name, input: toJson(input ?? {}, "the input", anySize) });
    while (!this.#outcomes.has(text)) await this.#fetch(text);
    this.#used.add(text);
    const { result, error } = this.#outcomes.get(text) ?? {};
    if (error) throw new FoldworkError(error.code, error.message, error.details);
    return result;
  }

  async *#events(reading: RemoteFeedOptions): AsyncGenerator<LoggedEvent, void> {
    if (this.seq < 0) await this.#fetch();
    const { seq } = this;
    this.#readsLog = true;
    this.topics.add("*");
    for await (const event of readEvents(this.#transport, { ...reading, signal: this.#signal })) {
      if (event.seq > seq) return;
      yield event;
    }
  }

  /** Queries that are made together share a request. One request runs at a time. */
  #fetch(text?: string): Promise<void> {
    if (!this.#next) {
      const wanted = new Set<string>();
      const done = this.#last.then(() => {
        this.#next = undefined;
        return this.#add([...wanted].filter((one) => !this.#outcomes.has(one)));
      });
      [this.#next, this.#last] = [{ wanted, done }, done.catch(() => {})];
    }
    if (text !== undefined) this.#next.wanted.add(text);
    return this.#next.done;
  }

  async #add(texts: readonly string[]): Promise<void> {
    if (this.seq < 0) return this.#replace(texts);
    const answer = await this.#ask(texts);
    if (answer.seq === this.seq) this.#keep(texts, answer);
    else await this.#replace([...new Set([...this.#outcomes.keys(), ...texts])]);
  }

  async #replace(texts: readonly string[]): Promise<void> {
    const { resets } = this.#changes;
    const answer = await this.#ask(texts);
    const before = this.#outcomes;
    [this.#outcomes, this.topics, this.staleAtMs] = [
      new Map(),
      new Set(this.#readsLog ? ["*"] : []),
      Number.POSITIVE_INFINITY,
    ];
    [this.seq, this.resets] = [answer.seq, resets];
    this.#keep(texts, answer);
    for (const [text, outcome] of this.#outcomes) {
      // A page that differs only in its `seq` stays as it was: a feed from there still has no gap.
      if (before.has(text) && isSame(withoutSeq(before.get(text)), withoutSeq(outcome)))
        this.#outcomes.set(text, before.get(text));
    }
    this.#isOutdated ||=
      this.#readsLog ||
      [...this.#used].some((text) => this.#outcomes.get(text) !== before.get(text));
  }

  #keep(texts: readonly string[], { outcomes, topics, changesInMs }: Answer): void {
    for (const [place, text] of texts.entries()) this.#outcomes.set(text, outcomes[place]);
    for (const topic of topics) this.topics.add(topic);
    if (changesInMs !== undefined)
      this.staleAtMs = Math.min(this.staleAtMs, performance.now() + changesInMs);
  }

  async #ask(texts: readonly string[]): Promise<Answer> {
    const began = performance.now();
    const body = `{"queries":[${texts}]}`;
    const retryMs = Number.POSITIVE_INFINITY;
    const answer = await this.#transport.json<Answer>({
      path: "watch",
      body,
      signal: this.#signal,
      retryMs,
    });
    this.tookMs = performance.now() - began;
    return answer;
  }
}

function withoutSeq(outcome: Outcome | undefined): unknown {
  const { seq, ...page } = propertiesOf(outcome?.result);
  return Array.isArray(page.rows) ? page : outcome;
}
