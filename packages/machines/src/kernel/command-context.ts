// The context and options of built-in commands.
import type { Event, JsonInput, NewEvent, Scope } from "@foldwork/events";
import type { RowFault, Rows } from "@foldwork/projections";

/** The events that a rule decides on. An empty list means that nothing changes. */
export type Decision = readonly NewEvent[];

/** The progress of a long-running operation. */
export interface Progress {
  readonly done: number;
  readonly total: number;
}

/**
 * The context of a built-in command. Unlike a custom command, a built-in command may emit built-in
 * events and act in another namespace.
 */
export interface CommandContext {
  readonly rows: Rows;
  readonly now: string;
  emit(events: Decision): Promise<void>;
  /** The context of the same command in another scope. */
  within(scope: Scope): CommandContext;
  /** The context of the same command, whose events name this `seq` as their cause. */
  causedBy(seq: number): CommandContext;
  /** Reads this scope's events in a range of `seq`, including those that are not committed yet. */
  events(range: {
    readonly after: number;
    readonly through: number;
    readonly types?: readonly string[];
  }): AsyncIterable<Event>;
  /** Runs `work` atomically: if it throws, every event that it emitted is rolled back. */
  attempt<T>(work: () => Promise<T>): Promise<T>;

  /**
   * A value mixed into the keys that external systems receive, which must never repeat. Defined
   * only once events have been removed, since a caller's id may then have been used before.
   */
  readonly salt: number | undefined;
  /**
   * When the log's first event was appended. It tells unrelated stores apart and, unlike the
   * store's id, is the same in a backup.
   */
  logBeganAt(): Promise<string>;
  /** Whether an event that work depends on has been redacted in this stream. */
  wasRedacted(stream: string): Promise<boolean>;

  /** The faults of the rows that this command has skipped. */
  readonly faults: RowFault[];
}

/** The options of a transaction, which every command also takes in its last argument. */
export interface CommandOptions {
  /**
   * An idempotency key. A repeat with the same id and input returns the first result and appends
   * nothing.
   */
  readonly requestId?: string;
  /** Refuse unless the log still ends at this `seq`. */
  readonly expectedHead?: number;
  readonly signal?: AbortSignal;
  /** Who is acting. Stored on each event. */
  readonly actor?: string;
  /** Your own metadata, stored on each event. */
  readonly meta?: JsonInput;
  /** How long your own callback or command may run; 5,000 by default. */
  readonly timeoutMs?: number;
}

/** A command that creates more things than this counts as bulk work. */
export const bulkSize = 1000;
