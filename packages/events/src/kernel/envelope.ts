import type { Json } from "./json.ts";

/** The realm and namespace that a row or an event belongs to. */
export interface Scope {
  readonly realm: string;
  readonly namespace: string;
}

export const defaultScope: Scope = Object.freeze({ realm: "default", namespace: "default" });

/** The scope of events that concern several scopes. No handle can be scoped to its realm. */
export const storeScope: Scope = Object.freeze({ realm: "foldwork.store", namespace: "default" });

/** The scope that holds access tokens. No handle can be scoped to its realm. */
export const tokenScope: Scope = Object.freeze({ realm: "foldwork.tokens", namespace: "default" });

export function isReservedRealm(realm: string): boolean {
  return realm === storeScope.realm || realm === tokenScope.realm;
}

/** An event as a reducer sees it. */
export interface Event<Data = Json, Type extends string = string> extends Scope {
  /** The event's position in the log: from 1, without gaps, in commit order. */
  readonly seq: number;
  /**
   * The store's clock when the event's transaction began. The clock can step back, so order events
   * by `seq`. An imported event has its own time.
   */
  readonly at: string;
  readonly stream: string;
  readonly type: Type;
  readonly version: number;
  readonly data: Data;
  readonly actor?: string;
  readonly meta?: Json;
  /** The `seq` of the event that led to this one, if a consumer, a worker or a schedule wrote it. */
  readonly cause?: number;
  /** Set on an event that `importEvents` added. */
  readonly imported?: true;
}

/**
 * An event as it is read from the log. Reducers do not get `transactionEnd`, because an inline
 * reducer runs before the transaction's end is known.
 */
export interface LoggedEvent<Data = Json, Type extends string = string> extends Event<Data, Type> {
  /** The `seq` of the last event in this event's transaction. */
  readonly transactionEnd: number;
  /**
   * The first 16 digits of the event's hash in the hash chain, set by feeds. Save it with a cursor,
   * and pass it as `afterHash`.
   */
  readonly hash?: string;
}

const builtInModules = new Set([
  "attention",
  "edge",
  "foldwork",
  "item",
  "mailbox",
  "occurrence",
  "outbox",
  "record",
  "request",
  "run",
  "schedule",
]);

/**
 * Whether an event type is reserved for Foldwork. Whole prefixes are reserved, so that a later
 * release can add a type without colliding with a user's.
 */
export function isBuiltInType(type: string): boolean {
  const dot = type.indexOf(".");
  return dot > 0 && builtInModules.has(type.slice(0, dot));
}
