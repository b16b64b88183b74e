// The typed client, and the few routes that are not operations.
import { type Client, connect } from "@foldwork/client";
import { Transport } from "@foldwork/client/parts";
import type { FoldworkError, LoggedEvent, Page, Scope } from "@foldwork/engine";
import { callerOf } from "@foldwork/engine/catalogue";
import type { Address } from "./address.ts";
import { base, token } from "./token.ts";

export type Caller = Awaited<ReturnType<Client["caller"]>>;
export type Status = Awaited<ReturnType<Client["status"]>>;

export interface Moment {
  readonly seq: number;
  readonly now: string;
}

export interface Server {
  readonly client: Client;
  moment(at?: string): Promise<Moment>;
  events(
    query: Readonly<Record<string, unknown>>,
  ): Promise<Page<LoggedEvent> & { readonly after?: number }>;
  /** The scopes that have events, as far as the caller may see. */
  scopes(caller: Caller): Promise<Scope[]>;
}

/** Connects to the server in the address's scope. No request is sent once `signal` has aborted, and none is retried unless `retryMs` is given. */
export function serverOf({ realm, namespace }: Address, signal?: AbortSignal, retryMs = 0): Server {
  const options = {
    url: base,
    token: token(),
    realm,
    namespace,
    retryMs,
    fetch: (request: Request) =>
      fetch(request, { signal: AbortSignal.any([request.signal, signal ?? request.signal]) }),
  };
  const [transport, client] = [new Transport(options), connect(options)];
  return {
    client,
    moment: (at) => transport.json({ path: "moment", query: { at } }),
    events: (query) => transport.json({ path: "events", query }),
    async scopes(caller) {
      const { rows } = (await callerOf(client)("scopes.list", reachOf(caller))) as Page<Scope>;
      return rows.filter((scope) => !scope.realm.startsWith("foldwork."));
    },
  };
}

/** The options with which a query covers all that the caller may see. */
export function reachOf({ sees }: Caller): { allRealms?: true; allNamespaces?: true } {
  return sees === "store" ? { allRealms: true } : sees === "realm" ? { allNamespaces: true } : {};
}

export function isSameScope(one: Partial<Scope>, other: Scope): boolean {
  return one.realm === other.realm && one.namespace === other.namespace;
}

/** Narrows an error to one of the server or the transport. */
export function foldworkErrorOf(error: unknown): FoldworkError | undefined {
  return error instanceof Error && "details" in error ? (error as FoldworkError) : undefined;
}

/** Whether the server rejected the request, so that retrying will not help. */
export function isRefusal(error: unknown): error is Error {
  const details = foldworkErrorOf(error)?.details;
  return details !== undefined && !details.transient && !details.unauthorized;
}
