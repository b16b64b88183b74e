import type {
  Appended,
  CommandOptions,
  Json,
  LoggedEvent,
  Role,
  Scope,
  ScopedEngine,
  Status,
  View,
  Worker,
} from "@foldwork/engine";
import { descriptionOf, type OperationDescription } from "@foldwork/engine/catalogue";
import type { CallByName } from "@foldwork/events";
import {
  FoldworkError,
  internals,
  propertiesOf,
  propertyOf,
  refuseUnknownKeys,
  toJson,
} from "@foldwork/events";
import { Observable } from "rxjs";
import { Changes } from "./changes.ts";
import { type RemoteFeedOptions, readEvents } from "./feed.ts";
import { type Modules, modulesOver } from "./modules.ts";
import { newRequestId } from "./request-id.ts";
import type { Outgoing } from "./transport.ts";
import { type ClientOptions, Transport } from "./transport.ts";
import { claimWithin, resultWithin } from "./waiting.ts";
import { watch } from "./watch.ts";
import { type RemoteHandler, RemoteWorker, type RemoteWorkerOptions } from "./worker.ts";

export type { ClientOptions };

/**
 * A client for a remote engine. The token's name is the owner, author and actor of all its
 * commands.
 */
export interface Client extends Modules, Pick<ScopedEngine, "events" | "feed" | "watch"> {
  /** Appends events that the server exposes. */
  append: ScopedEngine["append"];
  /** Returns a client with the same options in another scope. */
  scope(scope: Partial<Scope>): Client;
  /** Returns this client's name, role and scope, as the server sees them. */
  caller(): Promise<
    Scope & {
      readonly name: string | null;
      readonly role: Role;
      readonly sees: "store" | "realm" | "namespace";
    }
  >;
  /** The store's status, with the problems and consumers that this client may see. */
  status(): Promise<
    Pick<Status, "storeId" | "now" | "head" | "projections" | "consumers" | "problems">
  >;
  /** The log's last `seq`. */
  head(): Promise<number>;
  /** The queries as of a `seq`. */
  at(moment: { readonly seq: number }): View & { readonly seq: number };
  /** Runs these operations atomically, and returns their results. */
  transaction(
    operations: readonly { readonly name: string; readonly input?: unknown }[],
    options?: CommandOptions,
  ): Promise<readonly Json[]>;
  readonly workers: Modules["workers"] & {
    /**
     * Claims items and renews their leases. If the handler returns, the item is finished. If it
     * throws, the attempt fails.
     */
    items(options: RemoteWorkerOptions, handler: RemoteHandler): Worker;
  };
}

const anySize = { bytes: Number.POSITIVE_INFINITY, nesting: 256, dates: true };

/**
 * Creates a client for a server. The client needs only `fetch`, and makes no request until it is
 * used.
 */
export function connect(options: ClientOptions): Client {
  const transport = new Transport(options);
  const call = callOver(transport);
  const changes = new Changes(transport);
  const caller = async (): Promise<Awaited<ReturnType<Client["caller"]>> & { head: number }> =>
    transport.json({ path: "caller" });
  const feed = (reading: RemoteFeedOptions = {}): Observable<LoggedEvent> =>
    new Observable((subscriber) => {
      const life = new AbortController();
      const follow = async (): Promise<void> => {
        for await (const event of readEvents(transport, {
          ...reading,
          follow: true,
          signal: life.signal,
        }))
          subscriber.next(event);
      };
      follow().catch((error: unknown) => life.signal.aborted || subscriber.error(error));
      return () => life.abort();
    });

  const modules = modulesOver(call);
  return {
    ...modules,
    ...{ [internals]: { call } },
    scope: (scope) => connect({ ...options, ...scope }),
    caller: () => caller().then(({ head, ...who }) => who),
    status: () => transport.json({ path: "status" }),
    head: () => caller().then(({ head }) => head),
    at({ seq }) {
      if (seq === undefined)
        throw new FoldworkError(
          "invalid_input",
          "over HTTP, the past is read at a seq and not at a time",
        );
      const past = callOver(transport, seq);
      const through = seq;
      async function* events(reading: RemoteFeedOptions): AsyncGenerator<unknown, void> {
        for await (const event of readEvents(transport, { ...reading, follow: false })) {
          if (event.transactionEnd > through) return;
          yield event;
        }
      }
      return Object.assign(modulesOver(past), {
        [internals]: { call: past },
        seq,
        events: events as View["events"],
      });
    },
    // The filter passes only the event types that it names, which the compiler cannot infer.
    events: ((reading: RemoteFeedOptions = {}) =>
      readEvents(transport, reading)) as Client["events"],
    feed: feed as Client["feed"],
    watch: (query) => watch(transport, changes, query),
    async append(given, { expectedSeq, ...own } = {}) {
      const events = [given].flat().map((event) => {
        if (!event?.definition)
          throw new FoldworkError(
            "invalid_input",
            "expected an event made with YourEvent.of(data)",
          );
        return { type: event.definition.type, version: event.definition.version, data: event.data };
      });
      return (await call("append", { events, expectedSeq }, own)) as Appended;
    },
    transaction: async (operations, own) =>
      (await post(transport, "transaction", { operations }, own, {
        needsKey: true,
      })) as readonly Json[],
    workers: {
      ...modules.workers,
      items: (own, handler) =>
        new RemoteWorker(
          (more) => modulesOver(callOver(new Transport({ ...options, ...more }))),
          own,
          handler,
          transport,
        ),
    },
  };
}

function callOver(transport: Transport, at?: number): CallByName {
  return async (name, input, options) => {
    const known = descriptionOf(name);
    // A command that is safe to repeat gets no request id, which would cost an extra event.
    const needsKey = known?.kind !== "query" && !known?.repeatable;
    // A callback cannot be sent.
    const hasCallback = known && typeof propertyOf(input, "onProgress") === "function";
    const sent = hasCallback ? { ...propertiesOf(input), onProgress: undefined } : input;
    const path = `operations/${encodeURIComponent(name)}`;
    const result = await post(transport, path, sent, options, {
      name,
      needsKey,
      at,
      waits: known?.waits,
    });
    return result === null && known?.gives.optional ? undefined : result;
  };
}

function post(
  transport: Transport,
  path: string,
  input: unknown,
  options: CommandOptions | undefined,
  {
    name,
    needsKey,
    at,
    waits,
  }: { name?: string; needsKey: boolean; at?: number; waits?: OperationDescription["waits"] },
): Promise<unknown> {
  refuseUnknownKeys(
    options ?? {},
    ["requestId", "expectedHead", "meta", "signal", "actor"],
    "a call over HTTP",
  );
  const {
    requestId = needsKey ? newRequestId() : undefined,
    expectedHead,
    meta,
    signal,
  } = options ?? {};
  if (requestId !== undefined && !/^[!-~]([ -~]*[!-~])?$/.test(requestId)) {
    throw new FoldworkError("invalid_input", "requestId: over HTTP it must be printable ASCII");
  }
  const waitMs = Number(propertyOf(input, "waitMs") ?? 0);
  const timeoutMs = Number(propertyOf(input, "timeoutMs") ?? Number.POSITIVE_INFINITY);
  const body = JSON.stringify(toJson(input === undefined ? {} : input, "the input", anySize));
  // A wait, a query on the past and a call with a trace each need a request of their own.
  const mayShare =
    name !== undefined &&
    at === undefined &&
    waits !== "timeoutMs" &&
    !waitMs &&
    !transport.options.tracing;
  const outgoing: Outgoing = {
    shared: mayShare
      ? `${JSON.stringify({ name, requestId, expectedHead, meta }).slice(0, -1)},"input":${body}}`
      : undefined,
    path,
    query: { at, expectedHead, meta: meta === undefined ? undefined : JSON.stringify(meta) },
    headers: requestId === undefined ? {} : { "idempotency-key": requestId },
    body,
    signal,
  };
  const slice = (leftMs: number): Promise<unknown> =>
    transport.json({ ...outgoing, waitMs: leftMs });
  if (waits === "timeoutMs") return resultWithin(timeoutMs, slice);
  return waitMs > 0 ? claimWithin(waitMs, slice) : transport.json(outgoing);
}
