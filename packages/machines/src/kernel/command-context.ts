// What a built-in command works with.
import type { Event, JsonInput, NewEvent, Scope } from "@foldwork/events";
import type { RowFault, Rows } from "@foldwork/projections";

/** The events that a rule decides on. None means that nothing changes. */
export type Decision = readonly NewEvent[];

/** How far long work has come. */
export interface Progress {
  readonly done: number;
  readonly total: number;
}

/** A built-in command's context. It may emit built-in events, and follow a row into its namespace. */
export interface CommandContext {
  readonly rows: Rows;
  readonly now: string;
  emit(events: Decision): Promise<void>;
  /** The context of the same command in another scope. */
  within(scope: Scope): CommandContext;
  /** Reads this scope's events in a range of `seq`, including those that are not committed yet. */
  events(range: {
    readonly after: number;
    readonly through: number;
    readonly types?: readonly string[];
  }): AsyncIterable<Event>;
  /** Does the work whole, or takes back all that it emitted. */
  attempt<T>(work: () => Promise<T>): Promise<T>;

  /**
   * Set once events have been removed, since a caller's id may then have been used before. It goes
   * into the keys that other systems are given, which must never repeat.
   */
  readonly salt: number | undefined;
  /** Whether an event of this stream that work depends on has lost its data. */
  wasRedacted(stream: string): Promise<boolean>;

  /** The rows that a claim has passed over. */
  readonly faults: RowFault[];
}

/** What a transaction takes, and every command in its last argument. */
export interface CommandOptions {
  /** The same id with the same input returns the first result and appends nothing. */
  readonly requestId?: string;
  /** Refuse unless the log still ends at this `seq`. */
  readonly expectedHead?: number;
  readonly signal?: AbortSignal;
  /** Who did it; stamped on each event. */
  readonly actor?: string;
  /** Stamped on each event. */
  readonly meta?: JsonInput;
  /** How long your own callback or command may run; 5,000 by default. */
  readonly timeoutMs?: number;
}

/** A command that makes more things than this is bulk work. */
export const bulkSize = 1000;
