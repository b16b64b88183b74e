import { expect, test } from "vitest";
import { finished, node } from "../support/processes.ts";
import { collect, stores } from "../support/stores.ts";

test.each(stores)(
  "one trace links a request, a consumer, a job's steps and a delivery across two processes on $name",
  async (store) => {
    const site = await store.site();
    const engine = await site.open({ clock: undefined });
    const processes = ["front", "back"].map((role) =>
      node(["test/scripts/traced.js", site.address, role]),
    );
    const lines = () => processes.flatMap((one) => one.lines());
    const named = (name) => lines().filter((line) => line.name === name);
    const ended = () =>
      ["process outbox", "process items", "process ship"].map((name) => named(name).length);
    const state = () => [processes.map(({ stderr }) => stderr).join(""), Math.min(...ended()) > 0];
    await expect.poll(state, { timeout: 30_000 }).toEqual(["", true]);
    await expect.poll(async () => (await engine.items.counts()).completed).toBe(2);
    for (const one of processes) one.child.stdin.end();
    await Promise.all(processes.map(finished));

    const spans = lines().filter(({ spanId }) => spanId);
    const lineage = (span) =>
      span
        ? [
            ...lineage(spans.find(({ spanId }) => spanId === span.parent)),
            `${span.role}: ${span.name}`,
          ]
        : [];
    const request = ["front: request", "front: items.create"];
    expect(lineage(named("send")[0])).toEqual([
      ...request,
      ...[
        "back: process orders",
        "back: process ship",
        "back: step tell",
        "front: process outbox",
        "front: send",
      ],
    ]);
    expect(lineage(named("process items")[0])).toEqual([...request, "front: process items"]);
    const [{ traceId }] = named("request");
    expect(named("step pack").map((span) => [span.traceId, span.attributes["error.type"]])).toEqual(
      [
        [traceId, "Error"],
        [traceId, undefined],
      ],
    );
    for (const span of spans.filter(({ name }) => name.startsWith("process")))
      expect(span.linked).toEqual([span.parent]);
    expect(JSON.stringify(lines())).not.toContain("secret");

    const [, job] = await collect(engine.events({ types: ["item.created"] }));
    expect(job.meta).toEqual({
      own: true,
      traceparent: `00-${traceId}-${named("process orders")[0].spanId}-01`,
    });
    expect(JSON.stringify(await collect(engine.events()))).not.toContain(
      named("start-up")[0].traceId,
    );
    for (const of of ["orders", "ship", "outbox"]) {
      expect(lines()).toContainEqual({ metric: "foldwork.wait.duration", of, count: 1 });
      expect(lines()).toContainEqual(
        expect.objectContaining({ metric: "messaging.process.duration", of }),
      );
    }
  },
);

test("with tracing off, OpenTelemetry is not loaded and nothing is stored", async () => {
  const program = (tracing) => `
    import { createRequire } from "node:module";
    import { openEngine } from "foldwork";
    import { sqlite } from "foldwork/sqlite";
    const engine = await openEngine({ store: sqlite(":memory:"), tracing: ${tracing} });
    await engine.items.create({ title: "One" });
    const loaded = Object.keys(createRequire(import.meta.url).cache).some((path) => path.includes("opentelemetry"));
    console.log(JSON.stringify({ loaded, meta: (await engine.events().next()).value.meta }));
    await engine.close();`;
  const run = async (tracing) =>
    (await finished(node(["--input-type=module", "-e", program(tracing)]))).lines();
  // With no SDK there is no context to store either.
  expect(await run(false)).toEqual([{ loaded: false }]);
  expect(await run(true)).toEqual([{ loaded: true }]);
});
