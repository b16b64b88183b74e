// OpenTelemetry support. The API package is loaded only when tracing is on. This file must not need
// Node.

import {
  type Awaitable,
  FoldworkError,
  isFoldworkError,
  isJsonObject,
  type Json,
  type Scope,
} from "@foldwork/events";
import type * as OpenTelemetry from "@opentelemetry/api";

/** A trace's context, as it travels in an event's `meta` and in HTTP headers. */
export type TraceContext = Readonly<Record<string, string>>;

/** The work or event that is about to be passed to a handler. */
export interface Message extends Scope {
  /**
   * The kind of work, or a job's or consumer's name. Metrics are grouped by this, so it is never an
   * id.
   */
  readonly destination: string;
  readonly id: string;
  /** The `meta` of the event that caused the message. */
  readonly meta: Json | undefined;
  /** How long the message waited to be handled. Undefined on a retry. */
  readonly waitedMs: number | undefined;
}

const handling = Symbol("in a handler of Foldwork's");
const system = { "messaging.system": "foldwork" };
const seconds = {
  unit: "s",
  advice: {
    explicitBucketBoundaries: [
      0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60, 600, 3600,
    ],
  },
};

export class Tracing {
  readonly #api: typeof OpenTelemetry;
  readonly #tracer: OpenTelemetry.Tracer;

  private constructor(api: typeof OpenTelemetry) {
    this.#api = api;
    this.#tracer = api.trace.getTracer("foldwork");
  }

  static async load(): Promise<Tracing> {
    // Bundlers tolerate a missing module only if it is imported inside a `try`.
    try {
      return new Tracing(await import("@opentelemetry/api"));
    } catch (cause) {
      throw new FoldworkError(
        "invalid_input",
        "tracing needs the package @opentelemetry/api; install it",
        {},
        { cause },
      );
    }
  }

  /**
   * Returns the active span's context, if there is one. Baggage may hold anything, so it is left
   * out.
   */
  current(): TraceContext | undefined {
    const { propagation, context } = this.#api;
    const carrier: Record<string, string> = {};
    propagation.inject(propagation.deleteBaggage(context.active()), carrier);
    return Object.keys(carrier).length > 0 ? carrier : undefined;
  }

  /**
   * Like `current`, but returns `undefined` outside a handler. A worker's other writes run in the
   * context of whoever started the worker, and do not belong to that trace.
   */
  inHandler(): TraceContext | undefined {
    return this.#api.context.active().getValue(handling) ? this.current() : undefined;
  }

  /**
   * Runs the code in the trace that the headers name. If the server is instrumented and already has
   * an active span, that span stays the parent.
   */
  continuing<T>(headers: Headers, code: () => T): T {
    const { trace, context } = this.#api;
    return trace.getActiveSpan()
      ? code()
      : context.with(this.#from(Object.fromEntries(headers)), code);
  }

  command<T>(name: string, scope: Scope, run: () => Awaitable<T>): Promise<T> {
    const attributes = {
      ...system,
      ...attributesOf(scope),
      "messaging.operation.name": name,
      "messaging.operation.type": "send",
    };
    return this.#span(name, { kind: this.#api.SpanKind.PRODUCER, attributes }, run);
  }

  step<T>(name: string, run: () => Awaitable<T>): Promise<T> {
    return this.#span(`step ${name}`, {}, run);
  }

  /**
   * Runs a handler in a span, and records its metrics. The span is a child of the span that caused
   * the message, and links to it. The context of whoever started the worker is ignored.
   */
  async process<T>(message: Message, handle: () => Awaitable<T>): Promise<T> {
    const { trace, metrics, SpanKind } = this.#api;
    const { destination, id, meta, waitedMs } = message;
    const parent = this.#from(meta);
    const context = trace.getSpanContext(parent);
    const common: OpenTelemetry.Attributes = {
      ...system,
      "messaging.operation.name": "process",
      "messaging.operation.type": "process",
      "messaging.destination.name": destination,
    };
    const options = {
      kind: SpanKind.CONSUMER,
      links: context ? [{ context }] : [],
      attributes: { ...common, ...attributesOf(message), "messaging.message.id": id },
    };
    // A meter obtained before the SDK starts never records anything, so do not cache one.
    const record = (name: string, ms: number): void =>
      metrics
        .getMeter("foldwork")
        .createHistogram(name, seconds)
        .record(Math.max(0, ms) / 1000, { ...common });
    if (waitedMs !== undefined) record("foldwork.wait.duration", waitedMs);
    const began = performance.now();
    try {
      return await this.#span(
        `process ${destination}`,
        options,
        handle,
        parent.setValue(handling, true),
      );
    } catch (error) {
      common["error.type"] = typeOf(error);
      throw error;
    } finally {
      record("messaging.process.duration", performance.now() - began);
    }
  }

  #from(carrier: Json | undefined): OpenTelemetry.Context {
    const { propagation, ROOT_CONTEXT } = this.#api;
    const texts = Object.entries(isJsonObject(carrier) ? carrier : {}).filter(
      ([, value]) => typeof value === "string",
    );
    return propagation.extract(ROOT_CONTEXT, Object.fromEntries(texts));
  }

  #span<T>(
    name: string,
    options: OpenTelemetry.SpanOptions,
    code: () => Awaitable<T>,
    parent = this.#api.context.active(),
  ): Promise<T> {
    return this.#tracer.startActiveSpan(name, options, parent, async (span) => {
      try {
        return await code();
      } catch (error) {
        span.setAttribute("error.type", typeOf(error));
        span.setStatus({ code: this.#api.SpanStatusCode.ERROR });
        throw error;
      } finally {
        span.end();
      }
    });
  }
}

function attributesOf({ realm, namespace }: Scope): OpenTelemetry.Attributes {
  return { "foldwork.realm": realm, "foldwork.namespace": namespace };
}

/**
 * Returns an error's code or name, for a span. The message is left out, since it may quote a
 * payload.
 */
function typeOf(error: unknown): string {
  try {
    return isFoldworkError(error)
      ? error.code
      : error instanceof Error
        ? String(error.name)
        : "_OTHER";
  } catch {
    return "_OTHER";
  }
}
