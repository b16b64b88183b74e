// OpenTelemetry. Its API is loaded only when tracing is switched on, and nothing here needs Node.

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

/** Something that a handler is about to be given. */
export interface Message extends Scope {
  /** The kind of work, a job's name or a consumer's. Metrics are kept by it, so it is never an id. */
  readonly destination: string;
  readonly id: string;
  /** That of the event which caused it. */
  readonly meta: Json | undefined;
  /** Left out when this is not its first try. */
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
    // A bundler lets an import be missing only inside a `try`.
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

  /** That of the active span, if there is one. Baggage may hold anything, so it is left out. */
  current(): TraceContext | undefined {
    const { propagation, context } = this.#api;
    const carrier: Record<string, string> = {};
    propagation.inject(propagation.deleteBaggage(context.active()), carrier);
    return Object.keys(carrier).length > 0 ? carrier : undefined;
  }

  /** The same, inside a handler. A worker's other writes run in the context of whoever started it. */
  inHandler(): TraceContext | undefined {
    return this.#api.context.active().getValue(handling) ? this.current() : undefined;
  }

  /** A server that is instrumented itself has a span already, and that one stays the parent. */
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

  /** The span is a child of the message's cause, and links to it. It owes nothing to whoever started the worker. */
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
    // A meter that is taken before the SDK starts stays mute, so none is kept.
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

/** An error's message may quote a payload, so a span gets only its kind. */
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
