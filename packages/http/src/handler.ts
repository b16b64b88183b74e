import type { Command, EventDefinition, Job } from "@foldwork/engine";
import { type Engine, FoldworkError } from "@foldwork/engine";
import {
  hasProperty,
  internalsOf,
  type OperationDescription,
  operations,
} from "@foldwork/engine/catalogue";
import { type Context, Hono } from "hono";
import { cors } from "hono/cors";
import { z } from "zod";
import type { RouteKind } from "./access.ts";
import { Caller, type Grant, named } from "./access.ts";
import type { AuthorizedRequest, Exposed } from "./authorized-request.ts";
import { FairLimit } from "./capacity.ts";
import { type Failure, failureOf, Refused, refusal, unauthorized } from "./errors.ts";
import { eventPage, eventStream, feedMessages, parseFeedEnd, parseFeedRequest } from "./feed.ts";
import { metrics } from "./metrics.ts";
import { openApiOf } from "./openapi.ts";
import { Operations, queryNamed } from "./operations.ts";
import { Parameters } from "./parameters.ts";
import { Quotas } from "./quotas.ts";
import { statusFor } from "./status.ts";

/** The options of `createHandler`. */
export interface HandlerOptions {
  /** The root engine. */
  readonly engine: Engine;
  /**
   * Returns what this request may see and do. A request without a grant gets 401. For a stream,
   * this is called once, when the stream opens.
   */
  authorize(request: Request): Grant | undefined | null | Promise<Grant | undefined | null>;
  /**
   * The path at which the handler is mounted, such as `/foldwork`. Omit it if your server strips
   * that prefix from the URL.
   */
  readonly basePath?: string;
  /** The origins of other sites whose pages may call the handler (CORS). None by default. */
  readonly origins?: readonly string[];
  /**
   * The maximum number of requests in progress and, separately, of open streams and waits; 1,000 of
   * each by default. Further requests get 503, unless their realm has few open.
   */
  readonly maxConnections?: number;
  /**
   * Your commands, events, jobs, outbox backends, schedule handlers and projections that callers may use.
   * None by default.
   */
  readonly expose?: Exposed;
  /** The maximum size of a request body; 4 MiB by default. */
  readonly maxBodyBytes?: number;
  /** The rate limit for each named caller; 10,000 by default. Further requests get 429. */
  readonly maxRequestsPerSecond?: number;
  /** The maximum number of open streams and waiting calls for each named caller; 500 by default. */
  readonly maxWaits?: number;
  /** An idle stream sends a comment this often; 15,000 by default. */
  readonly keepAliveMs?: number;
  /** Called with each error that gets status 500; `console.error` by default. */
  onError?(error: unknown): void;
}

const callback = <Fn>(): z.ZodCustom<Fn, Fn> =>
  z.custom<Fn>((value) => typeof value === "function", "must be a function");

const optionsSchema = z.strictObject({
  engine: z.custom<Engine>((engine) => hasProperty(engine, "status"), "must be the root engine"),
  authorize: callback<HandlerOptions["authorize"]>(),
  basePath: z
    .string()
    .regex(/^(\/[\w.~-]+)*\/?$/, "must be a path such as /foldwork")
    .default(""),
  origins: z
    .array(z.string().regex(/^https?:\/\/[^/*\s]+$/, "must be such as https://example.com"))
    .default([]),
  maxConnections: z.int().positive().default(1000),
  expose: z
    .strictObject({
      commands: z
        .array(z.custom<Command>((one) => hasProperty(one, "run"), "must be made by defineCommand"))
        .optional(),
      jobs: z
        .array(
          z.union([
            z.string(),
            z.custom<Job>(
              (one) => hasProperty(one, "version"),
              "must be a name, or made by defineJob",
            ),
          ]),
        )
        .optional(),
      outbox: z.array(z.string()).optional(),
      runs: z.array(z.string()).optional(),
      attention: z.boolean().optional(),
      handlers: z.array(z.string()).optional(),
      projections: z.array(named).optional(),
      events: z
        .array(
          z.custom<EventDefinition>((one) => hasProperty(one, "of"), "must be made by defineEvent"),
        )
        .optional(),
    })
    .default({}),
  maxBodyBytes: z
    .int()
    .positive()
    .default(4 * 1024 * 1024),
  maxRequestsPerSecond: z.int().positive().default(10_000),
  maxWaits: z.int().positive().default(500),
  keepAliveMs: z.int().min(1).max(3_600_000).default(15_000),
  onError: callback<(error: unknown) => void>().optional(),
});

interface Extras {
  /** Opens the route to the grants that are limited to its kind. The engine checks each query. */
  readonly kind?: RouteKind;
  /** The response for a caller without a grant. */
  refused?(): Response;
  /** The query that the route answers, whose fields say how its parameters are read. */
  query?(context: Context): OperationDescription;
}

/** A fetch handler for the operations, the feed, the metrics and the console. */
export function createHandler(options: HandlerOptions): (request: Request) => Promise<Response> {
  const { data, error } = optionsSchema.safeParse(options);
  if (error) throw new FoldworkError("invalid_input", `createHandler: ${z.prettifyError(error)}`);
  const { engine, authorize, origins, maxConnections, keepAliveMs, onError = console.error } = data;
  const operating = new Operations(engine, data.expose, data.maxBodyBytes);
  const quotas = new Quotas(data.maxRequestsPerSecond, data.maxWaits);
  const basePath = data.basePath.replace(/\/$/, "");
  let openApi: string | undefined;
  const [calls, streams] = [new FairLimit(maxConnections), new FairLimit(maxConnections)];
  /** The number of requests that are waiting for `authorize`. */
  let unauthorised = 0;
  const full = (what: string): Refused =>
    new Refused(503, "busy", `the server has ${maxConnections} ${what}; try again`);
  const grantOf = async (request: Request): Promise<Grant | undefined | null> => {
    if (unauthorised >= 2 * maxConnections) throw full("connections");
    unauthorised++;
    try {
      return await authorize(request);
    } finally {
      unauthorised--;
    }
  };
  /** Counts a call against the server's limit and its caller's rate. Returns the function that ends it. */
  const admitCall = ({ tenant, identity: { name } }: Caller): (() => void) => {
    if (name !== undefined) quotas.count(`${tenant}\0${name}`);
    const endCall = calls.take(tenant);
    if (!endCall) throw full("connections");
    return endCall;
  };

  const failed = (error: unknown, caller?: Caller): Failure => {
    const failure = failureOf(error, caller?.seesAll ?? false);
    // Ignore a failure of `onError`: there is nowhere to report it, and the caller needs a
    // response.
    if (failure.status === 500) (async () => onError(error))().catch(() => {});
    return failure;
  };
  /**
   * Counts a stream or a wait until it ends. Streams and waits have their own limit, so that they
   * cannot crowd out ordinary calls.
   */
  const hold = (request: Request, caller: Caller): AbortController => {
    const life = new AbortController();
    const { name } = caller.identity;
    if (name !== undefined) quotas.open(`${caller.tenant}\0${name}`, life.signal);
    const release = streams.take(caller.tenant);
    if (!release) {
      life.abort();
      throw full("streams and waits open");
    }
    life.signal.addEventListener("abort", release);
    request.signal.addEventListener("abort", () => life.abort());
    if (request.signal.aborted) life.abort();
    else caller.watch(life);
    return life;
  };
  // Authorizes a request and applies the limits. Each route is wrapped in this, instead of using
  // middleware, so that no quirk of path matching can bypass it.
  const guarded =
    (
      answer: (visit: AuthorizedRequest) => Promise<Response>,
      { refused = () => refusal(unauthorized.failure), query, kind }: Extras = {},
    ) =>
    async (context: Context): Promise<Response> => {
      const request = context.req.raw;
      let endCall: (() => void) | undefined;
      let caller: Caller | undefined;
      try {
        const grant = await grantOf(request);
        if (!grant) return refused();
        const known = new Caller(grant);
        caller = known;
        endCall = admitCall(known);
        known.requireRoute(kind);
        const parameters = new Parameters(new URL(request.url), query?.(context).fields);
        const scoped = known.enter(engine, parameters);
        const visit = {
          context,
          caller,
          scoped,
          parameters,
          hold() {
            const life = hold(request, known);
            endCall?.();
            endCall = undefined;
            return life;
          },
          countCall() {
            const end = endCall ?? admitCall(known);
            endCall = undefined;
            return end;
          },
        };
        return await internalsOf(engine).traced(request.headers, () => answer(visit));
      } catch (error) {
        return refusal(failed(error, caller));
      } finally {
        endCall?.();
      }
    };

  const app = new Hono({ strict: false }).basePath(basePath);
  if (origins.length > 0) {
    const allowHeaders = [
      "authorization",
      "last-event-id",
      "cache-control",
      "content-type",
      "idempotency-key",
      "traceparent",
      "tracestate",
    ];
    const exposeHeaders = ["foldwork-store-id", "retry-after"];
    app.use(cors({ origin: origins, allowMethods: ["GET", "POST"], allowHeaders, exposeHeaders }));
  }
  app.get("/", async (context) => {
    const { html, policy } = await import("@foldwork/console");
    const headers = {
      "content-type": "text/html; charset=utf-8",
      "content-security-policy": policy,
    };
    // A browser cannot send a token when it follows a link. The console's page holds no data, so it
    // is safe to serve as the body of the 401.
    const asking = (): Response =>
      new Response(html, { status: 401, headers: { ...headers, "www-authenticate": "Bearer" } });
    return guarded(async () => new Response(html, { headers }), { refused: asking })(context);
  });
  app.get(
    "/events",
    guarded(
      async ({ context, caller, scoped, parameters, hold }) => {
        const { method, headers } = context.req.raw;
        const streaming =
          method === "GET" && /text\/event-stream/i.test(headers.get("accept") ?? "");
        const ending = streaming ? {} : parseFeedEnd(parameters);
        const limit = streaming ? undefined : (parameters.number("limit") ?? ending.last);
        const { storeId } = internalsOf(engine);
        const reading = await parseFeedRequest(
          scoped,
          storeId,
          parameters,
          headers.get("last-event-id"),
          (event) => caller.follows(event),
          ending,
        );
        const describe = (error: unknown): object => ({ error: failed(error, caller).error });
        const response = streaming
          ? eventStream(feedMessages(reading), { keepAliveMs, describe, life: hold() })
          : await eventPage(reading, limit);
        response.headers.set("foldwork-store-id", storeId);
        return response;
      },
      { kind: "feed" },
    ),
  );
  app.get(
    "/status",
    guarded(async ({ caller, scoped: { realm, namespace }, parameters }) => {
      parameters.end();
      return Response.json({ ...(await statusFor(engine, caller)), realm, namespace });
    }),
  );
  app.get(
    "/metrics",
    guarded(async ({ caller, scoped, parameters }) =>
      metrics(scoped, await statusFor(engine, caller), parameters.rest),
    ),
  );
  const answering = (
    read: (visit: AuthorizedRequest) => Promise<unknown>,
    extras?: Extras,
  ): ReturnType<typeof guarded> =>
    guarded(async (visit) => Response.json(await read(visit)), extras);

  function addQuery(path: string, query: (context: Context) => OperationDescription): void {
    app.get(
      path,
      answering((visit) => operating.get(visit, query(visit.context)), { query, kind: "queries" }),
    );
  }

  app.get(
    "/summary",
    answering((visit) => operating.summary(visit)),
  );
  app.get(
    "/moment",
    answering((visit) => operating.moment(visit)),
  );
  for (const operation of operations)
    if (operation.route) addQuery(operation.route, () => operation);
  addQuery("/operations/:name", ({ req }) => queryNamed(req.param("name") ?? ""));
  app.post(
    "/operations/:name",
    answering((visit) => operating.post(visit, visit.context.req.param("name") ?? ""), {
      kind: "queries",
    }),
  );
  app.post(
    "/batch",
    guarded((visit) => operating.batch(visit, (error) => failed(error, visit.caller)), {
      kind: "queries",
    }),
  );
  app.post(
    "/watch",
    answering((visit) => operating.watch(visit), { kind: "queries" }),
  );
  app.get(
    "/changes",
    guarded(
      async (visit) => {
        const messages = operating.changes(visit);
        const describe = (error: unknown): object => ({ error: failed(error, visit.caller).error });
        return eventStream(messages, { keepAliveMs, describe, life: visit.hold() });
      },
      { kind: "queries" },
    ),
  );
  app.post(
    "/transaction",
    answering((visit) => operating.transaction(visit)),
  );
  app.get(
    "/caller",
    answering(
      async ({ caller, scoped: { realm, namespace, head }, parameters }) => {
        parameters.end();
        const { name = null, role = "read" } = caller.identity;
        return { name, role, realm, namespace, sees: caller.extent, head: await head() };
      },
      { kind: "queries" },
    ),
  );
  app.get(
    "/openapi.json",
    guarded(async ({ parameters }) => {
      parameters.end();
      openApi ??= JSON.stringify(openApiOf(engine, data.expose, basePath));
      return new Response(openApi, { headers: { "content-type": "application/json" } });
    }),
  );

  app.notFound(
    guarded(async ({ context: { req } }) => {
      if (req.method === "GET" || req.method === "HEAD") {
        throw new FoldworkError("not_found", "there is no such route");
      }
      const error = {
        code: "forbidden",
        message:
          "only /operations/NAME, /transaction, /batch and /watch take POST; use GET, or check the server's URL",
      };
      return refusal({ status: 405, error }, { allow: "GET, HEAD" });
    }),
  );
  app.onError((error) => refusal(failed(error)));

  return async (request) => {
    const response = await app.fetch(request);
    response.headers.set("cache-control", "no-store");
    response.headers.set("x-content-type-options", "nosniff");
    return response;
  };
}
