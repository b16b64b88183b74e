// Answers the routes that derive from the catalogue.

import type { View } from "@foldwork/engine";
import { type CommandOptions, type Engine, FoldworkError } from "@foldwork/engine";
import {
  callerOf,
  descriptionOf,
  internalsOf,
  type OperationDescription,
  propertyOf,
} from "@foldwork/engine/catalogue";
import { grantEnded } from "./access.ts";
import type { AuthorizedRequest, Exposed } from "./authorized-request.ts";
import type { BatchCalls } from "./batch.ts";
import { startBatch } from "./batch.ts";
import { Bodies } from "./bodies.ts";
import { FairSemaphore } from "./capacity.ts";
import { Refused, unauthorized } from "./errors.ts";
import type { Messages } from "./feed.ts";
import { PastViewCache } from "./pasts.ts";

/**
 * The maximum number of operations in one transaction, and in all running transactions together.
 */
const maxOperations = 1000;

/** The query that `GET /operations/NAME` names. */
export function queryNamed(name: string): OperationDescription {
  const operation = descriptionOf(name);
  if (operation?.kind === "query") return { ...operation, name };
  throw new FoldworkError("not_found", `there is no query ${JSON.stringify(name.slice(0, 100))}`);
}

export class Operations {
  readonly #engine: Engine;
  readonly #exposed: Exposed;
  readonly #bodies: Bodies;
  readonly #pasts = new PastViewCache();
  /** Limits the total number of operations in the transactions that are running. */
  readonly #transacting = new FairSemaphore(maxOperations);

  constructor(engine: Engine, exposed: Exposed, maxBodyBytes: number) {
    this.#engine = engine;
    this.#exposed = exposed;
    this.#bodies = new Bodies(maxBodyBytes);
  }

  /** Answers a query sent by GET. A query that finds nothing throws `not_found`. */
  async get(
    visit: AuthorizedRequest,
    { name, args, gives }: OperationDescription,
  ): Promise<unknown> {
    const { context, parameters } = visit;
    const at = parameters.number("at");
    const named = context.req.param("id");
    // A URL cannot carry the ids "." and ".." in its path, so an `id` parameter overrides the path.
    const id = named === undefined ? {} : { [args[0] ?? ""]: parameters.text("id") ?? named };
    const input = { ...parameters.rest, ...id };
    const value = await this.#call(visit, name, input, { at });
    if (value !== undefined) return value;
    const wanted = input[args.at(-1) ?? ""];
    const message = `there is no ${gives.title?.replace(/^Recorded/, "").toLowerCase() ?? "row"} ${JSON.stringify(wanted)} in this namespace`;
    throw new FoldworkError("not_found", message, { id: wanted });
  }

  async post(visit: AuthorizedRequest, name: string): Promise<unknown> {
    const at = visit.parameters.number("at");
    const maxWaitMs = visit.parameters.number("maxWaitMs");
    const options = optionsOf(visit);
    const call = (input: unknown, onWait: () => void): Promise<unknown> =>
      this.#call(visit, name, input, { at, options, maxWaitMs, onWait });
    return (await this.#bodies.read(visit.context.req.raw, visit.caller.tenant, call)) ?? null;
  }

  transaction(visit: AuthorizedRequest): Promise<unknown> {
    const options = optionsOf(visit);
    return this.#bodies.read(visit.context.req.raw, visit.caller.tenant, (body) =>
      this.#transact(visit, body, options),
    );
  }

  watch({ context, caller, scoped, parameters }: AuthorizedRequest): Promise<unknown> {
    parameters.end();
    return this.#bodies.read(context.req.raw, caller.tenant, (body) => {
      const queries = propertyOf(body, "queries");
      for (const one of [queries].flat())
        caller.reaching(this.#engine, scoped, propertyOf(one, "input"));
      return internalsOf(scoped).as(caller.identity, this.#exposed).watched(queries);
    });
  }

  changes({ context, caller, scoped, parameters }: AuthorizedRequest): Messages {
    const topics = [...new Set(parameters.list("topics"))];
    parameters.end();
    if (context.req.raw.method !== "GET")
      throw new Refused(405, "forbidden", "/changes takes only GET");
    caller.reaching(this.#engine, scoped, {
      allNamespaces: topics.some((one) => one.startsWith("+")),
    });
    const follow = internalsOf(scoped).as(caller.identity, this.#exposed).changes(topics);
    return async function* (signal) {
      for await (const change of follow(signal)) yield `data: ${JSON.stringify(change)}\n\n`;
    };
  }

  /** Answers several independent calls. Their body counts against the limits until the last has ended. */
  batch(visit: AuthorizedRequest, failureOf: BatchCalls["failureOf"]): Promise<Response> {
    visit.parameters.end();
    if (visit.context.req.header("idempotency-key") !== undefined)
      throw new FoldworkError(
        "invalid_input",
        "a batch takes no Idempotency-Key; give each call a requestId",
      );
    const run: BatchCalls["run"] = async (name, input, options) => {
      if (isWaiting(name, input))
        throw new FoldworkError("invalid_input", `${name} waits, so it needs a request of its own`);
      const endCall = visit.countCall();
      return this.#call(visit, name, input, { options }).finally(endCall);
    };
    return new Promise((resolve, reject) => {
      const start = (body: unknown): Promise<unknown> => {
        const { response, ended } = startBatch(body, { run, failureOf });
        resolve(response);
        return ended;
      };
      this.#bodies.read(visit.context.req.raw, visit.caller.tenant, start).catch(reject);
    });
  }

  async #transact(
    { caller, scoped }: AuthorizedRequest,
    body: unknown,
    options: CommandOptions,
  ): Promise<unknown> {
    const { operations } = (body ?? {}) as { operations?: ({ input?: unknown } | null)[] };
    if (!Array.isArray(operations) || Object.keys(body ?? {}).length > 1) {
      throw new FoldworkError(
        "invalid_input",
        'the body must be { "operations": [{ "name", "input" }, …] }',
      );
    }
    for (const one of operations) caller.reaching(this.#engine, scoped, one?.input);
    const release = await this.#transacting.take(
      caller.tenant,
      Math.min(operations.length, maxOperations),
    );
    return internalsOf(scoped)
      .as(caller.identity, this.#exposed)
      .transaction(operations, options)
      .finally(release);
  }

  async summary({ context, scoped, parameters }: AuthorizedRequest): Promise<object> {
    const at = parameters.number("at");
    const reach = parameters.rest;
    const read = async (view: View): Promise<object> => ({
      items: await view.items.counts(reach),
      ready: await view.items.readyCount(reach),
      outbox: await view.outbox.summary(reach),
      runs: await view.runs.summary(reach),
    });
    return at === undefined
      ? read(scoped)
      : this.#pasts.use(scoped, at, context.req.raw.signal, read);
  }

  /** The `seq` and the clock that a query with the same `at` sees. */
  async moment({
    context,
    scoped,
    parameters,
  }: AuthorizedRequest): Promise<{ seq: number; now: string }> {
    const at = parameters.number("at");
    parameters.end();
    if (at !== undefined)
      return this.#pasts.use(scoped, at, context.req.raw.signal, async ({ seq, now }) => ({
        seq,
        now,
      }));
    return internalsOf(scoped).moment();
  }

  async #call(
    visit: AuthorizedRequest,
    name: string,
    input: unknown,
    {
      at,
      options,
      maxWaitMs,
      onWait,
    }: { at?: number; options?: CommandOptions; maxWaitMs?: number; onWait?(): void },
  ): Promise<unknown> {
    const { caller, context } = visit;
    const scoped = caller.reaching(this.#engine, visit.scoped, input);
    const outside = internalsOf(scoped).as(caller.identity, this.#exposed);
    if (at !== undefined) {
      const admitted = await outside.inputForPast(name, input);
      return this.#pasts.use(scoped, at, context.req.raw.signal, (past) =>
        callerOf(past)(name, admitted),
      );
    }
    if (!isWaiting(name, input)) return outside.call(name, input, options);

    const life = visit.hold();
    // A call that is still waiting after 100 ms has a valid body, and such a body is small. So stop
    // counting it against the limits on bodies.
    const leaving = setTimeout(() => onWait?.(), 100);
    try {
      return await outside.call(name, input, { ...options, signal: life.signal }, maxWaitMs);
    } catch (error) {
      throw life.signal.reason === grantEnded ? unauthorized : error;
    } finally {
      clearTimeout(leaving);
      life.abort();
    }
  }
}

function isWaiting(name: string, input: unknown): boolean {
  const waits = descriptionOf(name)?.waits;
  return waits === "timeoutMs" || (waits !== undefined && Boolean(propertyOf(input, waits)));
}

function optionsOf({ context, parameters }: AuthorizedRequest): CommandOptions {
  const options = {
    requestId: context.req.header("idempotency-key"),
    expectedHead: parameters.number("expectedHead"),
    meta: parameters.json("meta"),
  };
  parameters.end();
  return options;
}
