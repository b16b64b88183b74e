// Usage: traced.js ADDRESS front|back
// `front` takes a request over HTTP and delivers tasks; `back` consumes and runs jobs. Each prints
// its spans, and its metrics once its input ends.
import { once } from "node:events";
import { serve } from "@hono/node-server";
import { metrics, trace } from "@opentelemetry/api";
import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import { NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { defineJob, openEngine } from "foldwork";
import { connect } from "foldwork/client";
import { createHandler } from "foldwork/http";
import { storeAt } from "../support/store-at.js";

const [address, role] = process.argv.slice(2);
const print = (value) => console.log(JSON.stringify(value));
const exporter = {
  export(spans, done) {
    for (const span of spans) {
      const { name, kind, attributes, events, status, parentSpanContext, links } = span;
      const { traceId, spanId } = span.spanContext();
      const linked = links.map(({ context }) => context.spanId);
      print({
        name,
        role,
        kind,
        traceId,
        spanId,
        parent: parentSpanContext?.spanId,
        linked,
        attributes,
        events,
        status,
      });
    }
    done({ code: 0 });
  },
  async shutdown() {},
};
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
const reader = new (class extends MetricReader {})();
metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
const tracer = trace.getTracer("test");
const inSpan = (name, code) =>
  tracer.startActiveSpan(name, (span) => code().finally(() => span.end()));

/** The first try of the step "pack" fails on purpose. */
const onError = (error) => error.message === "a secret" || console.error(error);
const engine = await openEngine({ store: storeAt(address), tracing: true, onError });
const retry = { maxAttempts: 2, initialMs: 0 };
const ship = defineJob({
  name: "ship",
  async run(payload, { step }) {
    await step.run("pack", ({ attempt }) => attempt > 1 || Promise.reject(new Error(payload)), {
      retry,
    });
    await step.sleep("rest", 50);
    await step.transaction("tell", (tx) =>
      tx.outbox.enqueue({ target: { backend: "mail" }, payload }),
    );
  },
});

if (role === "back") {
  // Nothing that these handle belongs to the span in which they start.
  await inSpan("start-up", async () => {
    engine.workers.jobs({ owner: "back" }, [ship]);
    engine.consume(
      { name: "orders", stream: "item/order", types: ["item.created"], transactional: true },
      (event, tx) => tx.jobs.enqueue(ship, event.data.title, { meta: { own: true } }),
    );
  });
} else {
  engine.workers.outbox({ owner: "front" }, () => inSpan("send", async () => {}));
  const handler = createHandler({ engine, authorize: () => ({ name: "shop", role: "admin" }) });
  const server = serve({ fetch: handler, hostname: "127.0.0.1", port: 0 });
  await once(server, "listening");
  const client = connect({ url: `http://127.0.0.1:${server.address().port}`, tracing: true });
  await inSpan("request", () => client.items.create({ id: "order", title: "a secret" }));
  client.workers.items({}, () => {});
}

await once(process.stdin.resume(), "end");
const { resourceMetrics } = await reader.collect();
for (const { descriptor, dataPoints } of resourceMetrics.scopeMetrics.flatMap(
  (scope) => scope.metrics,
))
  for (const { attributes, value } of dataPoints)
    print({
      metric: descriptor.name,
      of: attributes["messaging.destination.name"],
      count: value.count,
    });
process.exit(0);
