// The typed client, and the few routes that are not operations.
import { type Client, connect } from "@foldwork/client";
import { Transport } from "@foldwork/client/parts";
import type { FoldworkError, LoggedEvent, Page, Scope } from "@foldwork/engine";
import type { CallerStatus } from "@foldwork/http/status";
import type { Address } from "./address.ts";
import { base, token } from "./token.ts";

export type Standing = CallerStatus & Scope;

export interface Moment {
  readonly seq: number;
  readonly now: string;
}

export interface Server {
  readonly client: Client;
  status(): Promise<Standing>;
  moment(at: number): Promise<Moment>;
  events(query: Readonly<Record<string, unknown>>): Promise<Page<LoggedEvent>>;
}

/** Reads that a signal calls off are tried once, since the page asks again by itself. */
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

/** Only an error that came from the server, or from the way to it, has them. */
export function detailsOf(error: unknown): FoldworkError["details"] | undefined {
  return error instanceof Error && "details" in error
    ? (error as FoldworkError).details
    : undefined;
}

/** Whether the server said no, so that asking again will not help. */
export function isRefusal(error: unknown): error is Error {
  const details = detailsOf(error);
  return details !== undefined && !details.transient && !details.unauthorized;
}
