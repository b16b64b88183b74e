// The typed client, and the few routes that are not operations.
import { type Client, connect } from "@foldwork/client";
import { Transport } from "@foldwork/client/parts";
import type { FoldworkError, LoggedEvent, Page, Scope } from "@foldwork/engine";
import type { CallerStatus } from "@foldwork/http/status";
import type { Address } from "./address.ts";
import { base, token } from "./token.ts";

export type ScopedStatus = CallerStatus & Scope;

export interface Moment {
  readonly seq: number;
  readonly now: string;
}

export interface Server {
  readonly client: Client;
  status(): Promise<ScopedStatus>;
  moment(at: number): Promise<Moment>;
  events(query: Readonly<Record<string, unknown>>): Promise<Page<LoggedEvent>>;
}

/**
 * Connects to the server in the address's scope. With a `signal`, requests can be cancelled and are
 * not retried, since the page's polling retries them.
 */
export function serverOf({ realm, namespace }: Address, signal?: AbortSignal): Server {
  const options = {
    url: base,
    token: token(),
    realm,
    namespace,
    ...(signal && { retryMs: 0, fetch: (request: Request) => fetch(request, { signal }) }),
  };
  const transport = new Transport(options);
  const get = <T>(path: string, query = {}): Promise<T> => transport.json<T>({ path, query });
  return {
    client: connect(options),
    status: () => get("status"),
    moment: (at) => get("moment", { at }),
    events: (query) => get("events", query),
  };
}

/** Returns an error's `details`, which only errors from the server or the transport have. */
export function detailsOf(error: unknown): FoldworkError["details"] | undefined {
  return error instanceof Error && "details" in error
    ? (error as FoldworkError).details
    : undefined;
}

/** Whether the server rejected the request, so that retrying will not help. */
export function isRefusal(error: unknown): error is Error {
  const details = detailsOf(error);
  return details !== undefined && !details.transient && !details.unauthorized;
}
