import type { Json } from "./json.ts";

/** Where a row or an event belongs. */
export interface Scope {
  readonly realm: string;
  readonly namespace: string;
}

export const defaultScope: Scope = Object.freeze({ realm: "default", namespace: "default" });

/** Where the events about more than one scope are kept. No handle can be scoped to its realm. */
export const storeScope: Scope = Object.freeze({ realm: "foldwork.store", namespace: "default" });

/** Where the tokens are kept. No handle can be scoped to its realm. */
export const tokenScope: Scope = Object.freeze({ realm: "foldwork.tokens", namespace: "default" });

export function isReservedRealm(realm: string): boolean {
  return realm === storeScope.realm || realm === tokenScope.realm;
}

/** An event as a reducer sees it. */
export interface Event<Data = Json, Type extends string = string> extends Scope {
  /** Its place in the log: from 1, without gaps, in commit order. */
  readonly seq: number;
  /** The store's clock when its transaction began. It can step back; `seq` is the only order. */
  readonly at: string;
  readonly stream: string;
  readonly type: Type;
  readonly version: number;
  readonly data: Data;
  readonly actor?: string;
  readonly meta?: Json;
}

/**
 * An event as it is read from the log. A reducer is not told where the transaction ends, because
 * an inline one runs before that is known.
 */
export interface LoggedEvent<Data = Json, Type extends string = string> extends Event<Data, Type> {
  /** The `seq` of the last event of its transaction. */
  readonly transactionEnd: number;
  /** The first 16 digits of its hash in the chain, which a feed gives. Save it with a cursor, and pass it as `afterHash`. */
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

/** Whole prefixes are reserved, so a later release can add a type without taking one of a user's. */
export function isBuiltInType(type: string): boolean {
  const dot = type.indexOf(".");
  return dot > 0 && builtInModules.has(type.slice(0, dot));
}
