import { type LoggedEvent, LogSealed, limits } from "@foldwork/events";
import type { Connection, EventFilter, StoredEvent } from "../store/port.ts";
import { decode } from "./codec.ts";
import { matcher } from "./filter.ts";
import { readPage } from "./read.ts";

/** The interval for polling the head. The store's change hints are faster, but can be lost. */
const pollMs = 250;
/**
 * How often a follower that keeps a checkpoint is told how far the log has advanced without a
 * match.
 */
const progressIntervalMs = 1000;
const maxBuffered = { events: 2 * limits.page, bytes: limits.readBytes };

/** The events that a follower is waiting for. */
interface WaitFilter extends EventFilter {
  /**
   * The `seq` that the follower last reported as progress. If set, the follower is also woken
   * periodically once the log has passed this `seq`, even without a match.
   */
  readonly reportedThrough?: number;
}

/**
 * The result of a wait. No event between the follower's position and `from`, inclusive, matched.
 */
interface WaitResult {
  readonly from: number;
  readonly head: number;
}

interface Waiter {
  readonly beyond: number;
  readonly toldThrough: number;
  wake(from: number): void;
}

/** The followers that have the same filter, so that a commit is matched once for all of them. */
interface Group {
  readonly waiters: Set<Waiter>;
  matches(event: StoredEvent): boolean;
}

interface BufferedEvent {
  readonly stored: StoredEvent;
  decoded?: LoggedEvent;
}

/**
 * Watches the end of the log while there are followers. It reads new events once for all of them,
 * and wakes only the followers whose filters match.
 */
export class Tail {
  readonly #connection: Connection;
  #followers = 0;
  #stop: (() => void) | undefined;
  /** A buffer of the most recent events, which is contiguous and ends at `#head`. */
  #buffer: BufferedEvent[] = [];
  #bufferBytes = 0;
  #head = 0;
  /** The waiting followers, by the `scopeKey` of their filters and then by the rest. */
  readonly #waiting = new Map<string, Map<string, Group>>();
  #progressAtMs = 0;
  #urgentCalls = 0;
  #reading = false;
  #hinted = false;
  /** Listeners that are called after each commit by this engine, even if there are no followers. */
  readonly onCommit = new Set<() => void>();

  constructor(connection: Connection) {
    this.#connection = connection;
    connection.lineage.onLoss.add(() => {
      [this.#head, this.#buffer, this.#bufferBytes] = [0, [], 0];
      this.#hint();
    });
  }

  /** Registers a follower, which keeps the tail running until the signal aborts. */
  follow(signal: AbortSignal): void {
    if (signal.aborted) return;
    if (this.#followers++ === 0) this.#start();
    signal.addEventListener("abort", () => {
      if (--this.#followers === 0) this.#stop?.();
    });
  }

  /**
   * Runs `work`, during which followers are told of progress immediately instead of periodically.
   */
  async withImmediateProgress<T>(work: () => Promise<T>): Promise<T> {
    this.#urgentCalls++;
    this.#reportProgress();
    return work().finally(() => this.#urgentCalls--);
  }

  /**
   * Called after this engine commits. Passing the events saves reading them back from the store.
   */
  committed(events?: readonly StoredEvent[]): void {
    for (const listener of this.onCommit) listener();
    const last = events?.at(-1);
    if (this.#followers === 0 || (events && !last)) return;
    if (last && events?.[0]?.seq === this.#head + 1) this.#moveTo(last.seq, events);
    else this.#hint();
  }

  /**
   * Resolves once there may be a matching event after `seq`, or when the signal aborts. The caller
   * must have called `follow`.
   */
  beyond(seq: number, signal: AbortSignal, filter: WaitFilter = {}): Promise<WaitResult> {
    const resultFrom = (from: number): WaitResult => ({
      from: Math.max(seq, from),
      head: Math.max(seq, this.#head),
    });
    const { reportedThrough: toldThrough = Number.POSITIVE_INFINITY } = filter;
    const isProgressDue = this.#urgentCalls > 0 && seq > toldThrough;
    if (this.#head > seq || isProgressDue || signal.aborted)
      return Promise.resolve(resultFrom(seq));
    const scope = scopeKey(filter);
    const rest = JSON.stringify([filter.stream, filter.withForgetting, filter.types]);
    const groups = this.#waiting.get(scope) ?? new Map<string, Group>();
    const group = groups.get(rest) ?? { waiters: new Set(), matches: matcher(filter) };
    this.#waiting.set(scope, groups.set(rest, group));
    return new Promise((resolve) => {
      const onAbort = (): void => wake(seq);
      const wake = (from: number): void => {
        if (!group.waiters.delete(waiter)) return;
        if (group.waiters.size === 0) groups.delete(rest);
        if (groups.size === 0) this.#waiting.delete(scope);
        signal.removeEventListener("abort", onAbort);
        resolve(resultFrom(from));
      };
      const waiter = { beyond: seq, toldThrough, wake };
      group.waiters.add(waiter);
      signal.addEventListener("abort", onAbort);
    });
  }

  /**
   * Returns the buffered matches after `seq`, or `undefined` if the caller must read the store. A
   * buffer that has not reached `head` is not used, since it may hold data that has since been
   * forgotten.
   */
  since(
    seq: number,
    head: number,
    matches: (event: StoredEvent) => boolean,
  ): { events: LoggedEvent[]; through: number } | undefined {
    const first = this.#buffer.length - (this.#head - seq);
    if (first < 0 || seq >= this.#head || head > this.#head) return undefined;
    const page = this.#buffer.slice(first, first + limits.page);
    const events: LoggedEvent[] = [];
    try {
      for (const one of page) {
        if (!matches(one.stored)) continue;
        one.decoded ??= decode(one.stored);
        events.push(one.decoded);
      }
    } catch {
      // An event is damaged. The follower then reads the store, and fails at that event.
      return undefined;
    }
    return { events, through: seq + page.length };
  }

  #start(): void {
    const poll = setInterval(() => {
      this.#hint();
      if (performance.now() - this.#progressAtMs >= progressIntervalMs) this.#reportProgress();
    }, pollMs);
    const unlisten = this.#connection.listen(this.#hint);
    this.#stop = () => {
      clearInterval(poll);
      unlisten();
      [this.#buffer, this.#bufferBytes] = [[], 0];
    };
    this.#hint();
  }

  readonly #hint = (): void => {
    this.#hinted = true;
    if (!this.#reading && this.#followers > 0) void this.#read();
  };

  async #read(): Promise<void> {
    this.#reading = true;
    while (this.#hinted && this.#followers > 0) {
      this.#hinted = false;
      // If the store cannot be reached, the next poll retries.
      const head = await this.#connection.head().catch(() => 0);
      const after = this.#head;
      if (head <= after) continue;
      const { history } = this.#connection.lineage;
      const events = await this.#fetch(after, head);
      if (this.#head === after && !history.aborted)
        this.#moveTo(events.at(-1)?.seq ?? head, events);
      this.#hinted ||= this.#head < head;
    }
    this.#reading = false;
  }

  /**
   * Reads the new events. Returns none if there are too many, nobody is waiting, or the read fails.
   * Each follower then reads the store itself, and handles its own errors.
   */
  async #fetch(after: number, through: number): Promise<readonly StoredEvent[]> {
    if (through - after > limits.page || this.#waiting.size === 0) return [];
    return readPage(this.#connection, { after, through, hashes: true }).then(
      ({ events }) => events,
      () => [],
    );
  }

  /**
   * Advances the head, and wakes the matching followers. If `events` is incomplete or contains a
   * seal, it clears the buffer and wakes every follower that is behind `head`.
   */
  #moveTo(head: number, events: readonly StoredEvent[]): void {
    const before = this.#head;
    this.#head = head;
    const canBuffer =
      events.length === head - before && events.every(({ type }) => type !== LogSealed.type);
    if (canBuffer) this.#addToBuffer(events);
    else [this.#buffer, this.#bufferBytes] = [[], 0];
    for (const scope of canBuffer ? scopesOf(events) : [...this.#waiting.keys()]) {
      for (const { waiters, matches } of this.#waiting.get(scope)?.values() ?? []) {
        if (canBuffer && !events.some(matches)) continue;
        for (const { beyond, wake } of waiters) if (head > beyond) wake(before);
      }
    }
    if (this.#urgentCalls > 0) this.#reportProgress();
  }

  #addToBuffer(events: readonly StoredEvent[]): void {
    const buffer = this.#buffer;
    for (const stored of events) {
      buffer.push({ stored });
      this.#bufferBytes += stored.data.length;
    }
    let dropped = 0;
    while (buffer.length - dropped > maxBuffered.events || this.#bufferBytes > maxBuffered.bytes)
      this.#bufferBytes -= buffer[dropped++]?.stored.data.length ?? 0;
    buffer.splice(0, dropped);
  }

  #reportProgress(): void {
    this.#progressAtMs = performance.now();
    for (const { waiters } of [...this.#waiting.values()].flatMap((groups) => [
      ...groups.values(),
    ])) {
      for (const { toldThrough, wake } of waiters) if (this.#head > toldThrough) wake(this.#head);
    }
  }
}

const scopeKey = ({ realm, namespace }: EventFilter): string =>
  realm === undefined ? "" : `${realm}\0${namespace ?? ""}`;

/** Returns the `scopeKey` of every filter that could match one of these events. */
function scopesOf(events: readonly StoredEvent[]): Set<string> {
  const keys = new Set([""]);
  for (const event of events) keys.add(scopeKey(event)).add(scopeKey({ realm: event.realm }));
  return keys;
}
