// Requests to one server, which are made again while that is safe and may help.

import {
  backOff,
  type ErrorSource,
  retry,
  sleep,
  Tracing,
  unlessAborted,
  withTimeout,
} from "@foldwork/engine/portable";
import {
  causesOf,
  type ErrorCode,
  FoldworkError,
  messageOf,
  parseFrozen,
  propertiesOf,
  propertyOf,
  refuseUnknownKeys,
  throwIfAborted,
} from "@foldwork/events";
import { Slices } from "./waiting.ts";

/** What `connect` takes. */
export interface ClientOptions {
  /** Where `foldwork serve` or your handler is. */
  readonly url: string;
  /** The secret that `foldwork token add` printed. */
  readonly token?: string;
  /** Those of the token by default. */
  readonly realm?: string;
  readonly namespace?: string;
  /** How long a call is tried again while the server is busy or out of reach; 30,000 by default. */
  readonly retryMs?: number;
  /** Sends the active OpenTelemetry context with each call, and gives a worker's handlers spans. It needs `@opentelemetry/api`. */
  readonly tracing?: boolean;
  /** Gets each error of a worker whose `errors` has no subscriber. By default they are printed. */
  onError?(error: unknown, source: ErrorSource): void;
  /** In place of the global one. */
  fetch?(request: Request): Promise<Response>;
}

export interface Outgoing {
  readonly path: string;
  readonly query?: Readonly<Record<string, unknown>>;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: string;
  readonly signal?: AbortSignal;
  /** How long the call may wait. One request waits for a slice of that. */
  readonly waitMs?: number;
  readonly retryMs?: number;
}

/** A request with no answer after so long is given up, and made again. */
const silenceMs = 60_000;
const noAnswer = new Error("it did not answer");
/** `isOurs` says that Foldwork gave the answer, and not a proxy. */
function isTransient(status: number, isOurs: boolean, hasDetails: boolean): boolean {
  // Foldwork's own 408 has details if it was the call that ran out of time, and not its body.
  if (status === 408) return !hasDetails;
  if (status === 500) return !isOurs;
  return [429, 502, 503, 504].includes(status) || (status >= 520 && status <= 530);
}

/** `Retry-After` is in seconds, or a date. */
function retryAfterMs({ headers }: Response): number | undefined {
  const text = headers.get("retry-after")?.trim() ?? "";
  const ms = /^\d+$/.test(text) ? 1000 * Number(text) : Date.parse(text) - Date.now();
  return ms > 0 ? ms : undefined;
}

/** Waits before a request that failed so many times is made again, and for as long as the server asked. */
export async function beforeRetry(
  { details }: Pick<FoldworkError, "details">,
  failures: number,
  signal: AbortSignal = new AbortController().signal,
): Promise<void> {
  await Promise.all([
    backOff(failures, signal, 1000),
    sleep(Number(details.retryAfterMs ?? 0), signal),
  ]);
}
/** In Node, a request that was collected as garbage no longer hands its signal on to `fetch`. */
const keptAlive = new WeakMap<AbortSignal, Request>();
/** The transient errors that callers were given, and the server of each. */
const outages = new WeakMap<object, string>();

export class Transport {
  readonly options: ClientOptions;
  readonly #base: URL;
  readonly #slices = new Slices();

  constructor(options: ClientOptions) {
    const { url, token = "" } = options ?? {};
    // Neither is quoted, since either may hold a secret.
    if (!/^https?:\/\/[^@/]+(\/|$)/i.test(url) || !URL.canParse(url)) {
      throw new FoldworkError(
        "invalid_input",
        "connect: url: must be an http or https URL, without a password",
      );
    }
    if (!/^[!-~]*$/.test(token))
      throw new FoldworkError("invalid_input", "connect: token: must be ASCII without spaces");
    refuseUnknownKeys(
      options,
      ["url", "token", "realm", "namespace", "retryMs", "tracing", "onError", "fetch"],
      "connect",
    );
    this.options = options;
    this.#base = new URL(url);
    this.#base.pathname = this.#base.pathname.replace(/\/?$/, "/");
  }

  /** `Answer` is what the server's route promises. Nothing here checks it. */
  json<Answer = unknown>(outgoing: Outgoing): Promise<Answer> {
    return this.#json(outgoing) as Promise<Answer>;
  }

  #json(outgoing: Outgoing): Promise<unknown> {
    const { signal, retryMs = this.options.retryMs ?? 30_000 } = outgoing;
    let [began, waitMs] = [0, 0];
    let failingSince: number | undefined;
    const attempt = (): Promise<unknown> => {
      began = performance.now();
      waitMs = Math.min(outgoing.waitMs ?? 0, this.#slices.ms);
      const query = { ...outgoing.query, maxWaitMs: waitMs || undefined };
      const timeout = { ms: silenceMs + waitMs, reason: noAnswer, signals: [signal] };
      return withTimeout(timeout, async (life) => {
        const text = this.open({ ...outgoing, query, signal: life }).then((one) => one.text());
        // An aborted `fetch` does not always settle.
        return parseFrozen(await unlessAborted(text, life));
      });
    };
    return retry(attempt, (cause, failures) => {
      throwIfAborted(signal);
      const failure = this.asOurs(cause);
      if (!failure.details.transient) throw failure;
      const now = performance.now();
      if (!this.#slices.wasCut(waitMs, now - began)) {
        failingSince ??= now;
        if (now - failingSince + Number(failure.details.retryAfterMs ?? 0) >= retryMs) {
          outages.set(failure, this.#base.href);
          throw failure;
        }
      }
      return beforeRetry(failure, failures, signal);
    });
  }

  /** Whether a handler only passed on an outage of this server. Another server's is the handler's own failure. */
  caused(thrown: unknown): boolean {
    return causesOf(thrown).some((error) => outages.get(error as object) === this.#base.href);
  }

  /** One try. It throws the server's refusal. */
  async open({ path, query, headers, body, signal }: Outgoing): Promise<Response> {
    const {
      token,
      realm,
      namespace,
      fetch = (request) => globalThis.fetch(request),
    } = this.options;
    const url = new URL(path, this.#base);
    for (const [name, value] of Object.entries({ realm, namespace, ...query })) {
      for (const one of [value ?? []].flat()) url.searchParams.append(name, String(one));
    }
    const own = {
      ...(this.options.tracing && (await Tracing.load()).current()),
      ...headers,
      ...(token && { authorization: `Bearer ${token}` }),
      ...(body && { "content-type": "application/json" }),
    };
    const method = body ? "POST" : "GET";
    const request = new Request(url, { method, headers: own, body, signal, redirect: "manual" });
    if (signal) keptAlive.set(signal, request);
    const response = await fetch(request);
    if (response.ok) return response;

    const { status } = response;
    const error = propertiesOf(propertyOf(await response.json().catch(() => {}), "error"));
    const isOurs = typeof error.code === "string" && typeof error.message === "string";
    const code =
      status === 401
        ? "forbidden"
        : !isOurs || error.code === "internal"
          ? "storage"
          : (error.code as ErrorCode);
    const details = {
      ...propertiesOf(error.details),
      ...(isTransient(status, isOurs, isOurs && error.details !== undefined) && {
        transient: true,
        retryAfterMs: retryAfterMs(response),
      }),
      ...(status === 401 && { unauthorized: true }),
    };
    throw new FoldworkError(
      code,
      typeof error.message === "string"
        ? error.message
        : `${this.#base.origin} answered ${status}, and not as Foldwork does`,
      details,
    );
  }

  /** Whatever is not the server's own refusal means that it may or may not have heard. */
  asOurs(cause: unknown): FoldworkError {
    if (cause instanceof FoldworkError) return cause;
    const details = { transient: true, unreachable: true, outcomeUnknown: true };
    return new FoldworkError(
      "storage",
      `${this.#base.origin} cannot be reached: ${messageOf(cause)}`,
      details,
      { cause },
    );
  }
}
