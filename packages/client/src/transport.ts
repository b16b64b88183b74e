// Sends requests to one server, and retries them when that is safe and may help.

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
import type { CallOutcome } from "./shared-requests.ts";
import { shareRequest } from "./shared-requests.ts";
import { Slices } from "./waiting.ts";

/** The options of `connect`. */
export interface ClientOptions {
  /** The URL of `foldwork serve`, or of your own handler. */
  readonly url: string;
  /** The secret that `foldwork token add` printed. */
  readonly token?: string;
  /** The realm to work in. Both `realm` and `namespace` default to the token's. */
  readonly realm?: string;
  readonly namespace?: string;
  /** How long a call is retried while the server is busy or unreachable; 30,000 by default. */
  readonly retryMs?: number;
  /**
   * Sends the active OpenTelemetry context with each call, and creates spans for a worker's
   * handlers. Requires `@opentelemetry/api`.
   */
  readonly tracing?: boolean;
  /**
   * Called with each error of a worker whose `errors` has no subscriber. By default such errors are
   * printed.
   */
  onError?(error: unknown, source: ErrorSource): void;
  /** Replaces the global `fetch`. */
  fetch?(request: Request): Promise<Response>;
}

export interface Outgoing {
  readonly path: string;
  readonly query?: Readonly<Record<string, unknown>>;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: string;
  readonly signal?: AbortSignal;
  /** How long the call may wait in total. Each request waits for one slice of that time. */
  readonly waitMs?: number;
  readonly retryMs?: number;
  /** For a call that may share a request with others: its entry in a batch, in JSON. */
  readonly shared?: string;
}

/** A request that gets no response for this long, beyond its wait, is aborted and retried. */
const silenceMs = 60_000;
/** A call in a batch has no `Retry-After` of its own. This is the one that it would have had alone. */
const sharedRetryAfterMs = (status: number): number | undefined =>
  status === 429 || status === 503 ? 1000 : undefined;
const noAnswer = new Error("it did not answer");
/** Whether a status is worth a retry. `isOurs` is true if Foldwork responded, and not a proxy. */
function isTransient(status: number, isOurs: boolean, hasDetails: boolean): boolean {
  // Foldwork's 408 has details if the call itself timed out, and none if the body was slow to
  // arrive.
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

/**
 * Waits before a retry: a backoff that grows with `failures`, and at least the server's
 * `Retry-After`.
 */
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
/**
 * Keeps each request reachable for as long as its signal is. In Node, a request that has been
 * garbage collected no longer forwards an abort to `fetch`.
 */
const keptAlive = new WeakMap<AbortSignal, Request>();
/** The transient errors that were thrown to callers, each with the URL of its server. */
const outages = new WeakMap<object, string>();

export class Transport {
  readonly options: ClientOptions;
  readonly #base: URL;
  readonly #slices = new Slices();
  /** Equal for the transports whose calls may share a request. */
  #shareKey: string | undefined;

  constructor(options: ClientOptions) {
    const { url, token = "" } = options ?? {};
    // The errors quote neither the URL nor the token, since either may hold a secret.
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

  /** Sends a request, with retries, and parses the response. The `Answer` type is not checked. */
  json<Answer = unknown>(outgoing: Outgoing): Promise<Answer> {
    return this.#json(outgoing) as Promise<Answer>;
  }

  async #json(outgoing: Outgoing): Promise<unknown> {
    const { signal, retryMs = this.options.retryMs ?? 30_000 } = outgoing;
    throwIfAborted(signal);
    let [began, waitMs] = [0, 0];
    let failingSince: number | undefined;
    const attempt = (): Promise<unknown> => {
      began = performance.now();
      waitMs = Math.min(outgoing.waitMs ?? 0, this.#slices.ms);

      const timeout = { ms: silenceMs + waitMs, reason: noAnswer, signals: [signal] };
      return withTimeout(timeout, async (life) => {
        const outcome =
          outgoing.shared && (await unlessAborted(this.#share(outgoing.shared, life), life));
        if (outcome && outcome.status === 200) return outcome.result;
        if (outcome)
          throw this.#refusal(outcome.status, outcome.error, sharedRetryAfterMs(outcome.status));
        const query = { maxWaitMs: waitMs || undefined, ...outgoing.query };
        const text = this.open({ ...outgoing, query, signal: life }).then((one) => one.text());
        // An aborted `fetch` does not always settle.
        return parseFrozen(await unlessAborted(text, life));
      });
    };
    return retry(attempt, (cause, failures) => {
      if (signal?.aborted && outgoing.headers?.["idempotency-key"] !== undefined) {
        const message =
          "the signal was aborted before the server answered, so the outcome is unknown; try again with the same requestId";
        throw new FoldworkError(
          "aborted",
          message,
          { outcomeUnknown: true },
          { cause: signal.reason },
        );
      }
      throwIfAborted(signal);
      const failure = this.toFoldworkError(cause);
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

  /**
   * Whether a handler only rethrew an outage of this server. An outage of another server counts as
   * the handler's own failure.
   */
  caused(thrown: unknown): boolean {
    return causesOf(thrown).some((error) => outages.get(error as object) === this.#base.href);
  }

  /** Sends a request once, without retrying. Throws a `FoldworkError` for an error response. */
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

    const error = propertyOf(await response.json().catch(() => {}), "error");
    throw this.#refusal(response.status, error, retryAfterMs(response));
  }

  #share(text: string, signal: AbortSignal): Promise<CallOutcome | undefined> {
    const { token, realm, namespace, fetch } = this.options;
    this.#shareKey ??= JSON.stringify([this.#base.href, token, realm, namespace]);
    return shareRequest({ key: this.#shareKey, fetch }, { text, signal }, (body, request) =>
      this.open({ path: "batch", body, signal: request }),
    );
  }

  /** The error for a status other than 200. `given` is the `error` of its body. */
  #refusal(status: number, given: unknown, retryAfterMs: number | undefined): FoldworkError {
    const error = propertiesOf(given);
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
        retryAfterMs,
      }),
      ...(status === 401 && { unauthorized: true }),
    };
    return new FoldworkError(
      code,
      typeof error.message === "string"
        ? error.message
        : `${this.#base.origin} answered ${status}, and not as Foldwork does`,
      details,
    );
  }

  /**
   * Converts a thrown value to a `FoldworkError`. Anything but an error response means that the
   * server may or may not have received the request.
   */
  toFoldworkError(cause: unknown): FoldworkError {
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
