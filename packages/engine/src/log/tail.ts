import { type LoggedEvent, LogSealed, limits } from "@foldwork/events";
import type { Connection, EventFilter, StoredEvent } from "../store/port.ts";
import { decode } from "./codec.ts";
import { matcher } from "./filter.ts";
import { readPage } from "./read.ts";

/** Hints make feeds prompt. This poll makes them sure. */
const pollMs = 250;
/** A follower that keeps a checkpoint is told this often how far the log has gone without a match. */
const passedOverMs = 1000;
const keptAtMost = { events: 2 * limits.page, bytes: limits.readBytes };

/** What a follower waits for. */
export interface Interest extends EventFilter {
  /** Set if it wants to learn, now and then, that the log has gone beyond this without a match. */
  readonly toldThrough?: number;
}

/** Where a wait ended. No event up to `from` was a match. */
export interface News {
  readonly from: number;
  readonly head: number;
}

interface Waiter {
  readonly beyond: number;
  readonly toldThrough: number;
  matches(event: StoredEvent): boolean;
  wake(from: number): void;
}

interface Kept {
  readonly stored: StoredEvent;
  decoded?: LoggedEvent;
}

/** Follows the end of the log while anyone waits there. It reads once for all, and wakes only those concerned. */
export class Tail {
  readonly #connection: Connection;
  #followers = 0;
  #stop: (() => void) | undefined;
  /** The last events, which run without a gap up to `#head`. */
  #kept: Kept[] = [];
  #keptBytes = 0;
  #head = 0;
  /** By the scope that each is confined to. */
  readonly #waiting = new Map<string, Set<Waiter>>();
  #toldAtMs = 0;
  #hurried = 0;
  #reading = false;
  #hinted = false;
  /** Told of each commit by this engine, whether or not anyone follows. */
  readonly onCommit = new Set<() => void>();

  constructor(connection: Connection) {
    this.#connection = connection;
    connection.lineage.onLoss.add(() => {
      [this.#head, this.#kept, this.#keptBytes] = [0, [], 0];
      this.#hint();
    });
  }

  /** Keeps it following until the signal aborts. */
  follow(signal: AbortSignal): void {
    if (signal.aborted) return;
    if (this.#followers++ === 0) this.#start();
    signal.addEventListener("abort", () => {
      if (--this.#followers === 0) this.#stop?.();
    });
  }

  /** While the work runs, followers learn of their progress at once. */
  async hurrying<T>(work: () => Promise<T>): Promise<T> {
    this.#hurried++;
    this.#tellProgress();
    return work().finally(() => this.#hurried--);
  }

  /** Given the events that this engine has committed, it need not read them back. */
  committed(events?: readonly StoredEvent[]): void {
    for (const listener of this.onCommit) listener();
    const last = events?.at(-1);
    if (this.#followers === 0 || (events && !last)) return;
    if (last && events?.[0]?.seq === this.#head + 1) this.#moveTo(last.seq, events);
    else this.#hint();
  }

  /** For a follower: resolves once there may be a match after `seq`, or sooner if the signal aborts. */
  beyond(seq: number, signal: AbortSignal, interest: Interest = {}): Promise<News> {
    const news = (from: number): News => ({
      from: Math.max(seq, from),
      head: Math.max(seq, this.#head),
    });
    const { toldThrough = Number.POSITIVE_INFINITY } = interest;
    const isOwed = this.#hurried > 0 && seq > toldThrough;
    if (this.#head > seq || isOwed || signal.aborted) return Promise.resolve(news(seq));
    const scope = scopeKey(interest);
    const waiters = this.#waiting.get(scope) ?? new Set();
    return new Promise((resolve) => {
      const giveUp = (): void => wake(seq);
      const wake = (from: number): void => {
        waiters.delete(waiter);
        if (waiters.size === 0) this.#waiting.delete(scope);
        signal.removeEventListener("abort", giveUp);
        resolve(news(from));
      };
      const waiter = { beyond: seq, toldThrough, matches: matcher(interest), wake };
      this.#waiting.set(scope, waiters.add(waiter));
      signal.addEventListener("abort", giveUp);
    });
  }

  /** The matches after `seq`, if they are at hand. Those kept from before `head` may hold what was forgotten since. */
  since(
    seq: number,
    head: number,
    matches: (event: StoredEvent) => boolean,
  ): { events: LoggedEvent[]; through: number } | undefined {
    const first = this.#kept.length - (this.#head - seq);
    if (first < 0 || seq >= this.#head || head > this.#head) return undefined;
    const page = this.#kept.slice(first, first + limits.page);
    const events: LoggedEvent[] = [];
    try {
      for (const one of page) {
        if (!matches(one.stored)) continue;
        one.decoded ??= decode(one.stored);
        events.push(one.decoded);
      }
    } catch {
      // The follower reads for itself, and meets the damage in its place.
      return undefined;
    }
    return { events, through: seq + page.length };
  }

  #start(): void {
    const poll = setInterval(() => {
      this.#hint();
      if (performance.now() - this.#toldAtMs >= passedOverMs) this.#tellProgress();
    }, pollMs);
    const unlisten = this.#connection.listen(this.#hint);
    this.#stop = () => {
      clearInterval(poll);
      unlisten();
      [this.#kept, this.#keptBytes] = [[], 0];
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
      // If the store cannot be reached, the poll tries again.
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

  /** None when there are many or the read fails. Each follower then reads, and fails, for itself. */
  async #fetch(after: number, through: number): Promise<readonly StoredEvent[]> {
    if (through - after > limits.page || this.#waiting.size === 0) return [];
    return readPage(this.#connection, { after, through, hashes: true }).then(
      ({ events }) => events,
      () => [],
    );
  }

  /** Unless the events are all that came, and none tells of forgetting, it wakes everyone. */
  #moveTo(head: number, events: readonly StoredEvent[]): void {
    const before = this.#head;
    this.#head = head;
    const isPlain =
      events.length === head - before && events.every(({ type }) => type !== LogSealed.type);
    if (isPlain) this.#keep(events);
    else [this.#kept, this.#keptBytes] = [[], 0];
    for (const scope of isPlain ? scopesOf(events) : [...this.#waiting.keys()]) {
      for (const { beyond, matches, wake } of this.#waiting.get(scope) ?? []) {
        if (head > beyond && (!isPlain || events.some(matches))) wake(before);
      }
    }
    if (this.#hurried > 0) this.#tellProgress();
  }

  #keep(events: readonly StoredEvent[]): void {
    const kept = this.#kept;
    for (const stored of events) {
      kept.push({ stored });
      this.#keptBytes += stored.data.length;
    }
    let dropped = 0;
    while (kept.length - dropped > keptAtMost.events || this.#keptBytes > keptAtMost.bytes)
      this.#keptBytes -= kept[dropped++]?.stored.data.length ?? 0;
    kept.splice(0, dropped);
  }

  #tellProgress(): void {
    this.#toldAtMs = performance.now();
    for (const waiters of [...this.#waiting.values()]) {
      for (const { toldThrough, wake } of waiters) if (this.#head > toldThrough) wake(this.#head);
    }
  }
}

const scopeKey = ({ realm, namespace }: EventFilter): string =>
  realm === undefined ? "" : `${realm}\0${namespace ?? ""}`;

/** The keys of all who could match one of these events. */
function scopesOf(events: readonly StoredEvent[]): Set<string> {
  const keys = new Set([""]);
  for (const event of events) keys.add(scopeKey(event)).add(scopeKey({ realm: event.realm }));
  return keys;
}
