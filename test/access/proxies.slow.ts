// The client behaves as the engine does, also through proxies, and the server shares itself out.
import { setTimeout as sleep } from "node:timers/promises";
import { Validator } from "@seriousme/openapi-schema-validator";
import { defineCommand, defineEvent, defineJob } from "foldwork";
import { connect } from "foldwork/client";
import { createHandler } from "foldwork/http";
import { expect, test } from "vitest";
import { z } from "zod";
import { serving } from "../support/http.ts";
import { range } from "../support/observe.ts";
import { collect, sqliteStore } from "../support/stores.ts";

const url = "http://127.0.0.1";

async function served(options = {}, engineOptions = {}) {
  const site = await sqliteStore.site();
  const engine = await site.open(engineOptions);
  const authorize = ({ headers }) => ({
    name: "op",
    role: "admin",
    realm: headers.get("realm") ?? "default",
  });
  const handler = createHandler({ engine, authorize, ...options });
  return { site, engine, handler, client: connect({ url, token: "x", fetch: handler }) };
}

test("the client applies a job's policy and schema, and an event's version", async () => {
  const { engine, client } = await served();
  const charge = defineJob({ name: "charge", input: z.int(), retry: { maxAttempts: 1 }, run() {} });
  const stream = () => "s";
  await engine.append(
    defineEvent({ type: "paid", schema: z.object({ euros: z.int() }), stream }).of({ euros: 2 }),
  );
  const Paid = defineEvent({
    type: "paid",
    version: 2,
    schema: z.object({ cents: z.int() }),
    stream,
    upcast: { 1: ({ euros }) => ({ cents: 100 * euros }) },
  });

  expect((await client.jobs.enqueue(charge, 5)).retry.maxAttempts).toBe(1);
  expect(await client.jobs.enqueueMany(charge, [{ input: 6 }])).toMatchObject([
    { retry: { maxAttempts: 1 } },
  ]);
  await expect(client.jobs.enqueue(charge, "5")).rejects.toMatchObject({ code: "invalid_input" });
  expect(await collect(client.events({ types: [Paid] }))).toMatchObject([
    { version: 2, data: { cents: 200 } },
  ]);
});

test.each([408, 500, 502, 520, 522, 524])(
  "a gateway's %i is tried again under the same key",
  async (status) => {
    const { handler } = await served();
    const keys = [];
    const fetch = async (request) =>
      keys.push(request.headers.get("idempotency-key")) === 1
        ? new Response("<html>", { status })
        : handler(request);

    expect(await connect({ url, token: "x", fetch }).items.create({ title: "A" })).toMatchObject({
      title: "A",
    });
    expect(keys).toEqual([keys[0], keys[0]]);
  },
);

test.each(["10", new Date(Date.now() + 3_600_000).toUTCString()])(
  "no request is sent within a Retry-After of %s",
  async (after) => {
    let calls = 0;
    const fetch = async () => {
      calls++;
      return new Response("", { status: 429, headers: { "retry-after": after } });
    };

    await expect(connect({ url, fetch, retryMs: 3000 }).head()).rejects.toMatchObject({
      details: { transient: true },
    });
    expect(calls).toBe(1);
  },
);

test("a long wait is made of slices, which shrink to get past an impatient proxy", async () => {
  const { engine, handler } = await served({}, { clock: undefined });
  const slices = [];
  const fetch = async (request) => {
    slices.push(Number(new URL(request.url).searchParams.get("maxWaitMs")));
    const life = new AbortController();
    const cut = sleep(1000).then(() => new Response("", { status: 504 }));
    return Promise.race([handler(new Request(request, { signal: life.signal })), cut]).finally(() =>
      life.abort(),
    );
  };
  const client = connect({ url, token: "x", fetch, retryMs: 0 });
  await engine.jobs.enqueue("slow", null, { id: "j" });
  const waits = Promise.all([
    client.jobs.result("slow", "j"),
    client.items.claimNext({ waitMs: 600_000 }),
  ]);

  await expect.poll(() => slices.length).toBeGreaterThan(5);
  await engine.items.close("j", { output: "done" });
  await engine.items.create({ id: "late", title: "Late" });

  expect(await waits).toMatchObject(["done", { id: "late" }]);
  expect(Math.max(...slices)).toBe(25_000);
  await expect(
    client.jobs.result("slow", (await engine.jobs.enqueue("slow")).id, { timeoutMs: 1200 }),
  ).rejects.toThrow("after 1200 ms");
});

test("a command's own references resolve in the OpenAPI document", async () => {
  const tree = z.object({
    name: z.string(),
    get children() {
      return z.array(tree);
    },
  });
  const inputs = {
    tree,
    json: z.object({ value: z.json() }),
    "odd name": z.object({ to: z.object({}).meta({ id: "A b" }) }),
  };
  const commands = Object.entries(inputs).map(([name, input]) =>
    defineCommand({ name, input, run: () => null }),
  );
  const { handler } = await served({ expose: { commands } });
  const document = await (await handler(new Request(`${url}/openapi.json`))).json();
  const refs = [...JSON.stringify(document).matchAll(/"\$ref":"#(.*?)"/g)].map(([, ref]) => ref);

  expect(refs).toContain("/components/schemas/commands.tree");
  const target = (ref) =>
    ref
      .split("/")
      .slice(1)
      .reduce((at, key) => at?.[key], document);
  expect(refs.filter((ref) => ref === "" || target(ref) === undefined)).toEqual([]);
  expect(await new Validator().validate(document)).toEqual({ valid: true });
});

test("one realm's streams keep out neither a call nor another realm's stream", async () => {
  const { handler } = await served({ maxConnections: 20 });
  const ask = (realm, path, accept = "*/*") =>
    handler(new Request(url + path, { headers: { realm, accept } }));
  const follow = (realm) => ask(realm, "/events", "text/event-stream");
  const streams = [];
  for (const _ of range(1, 30)) streams.push(await follow("greedy"));

  expect(streams.filter(({ ok }) => ok)).toHaveLength(20);
  expect((await ask("greedy", "/caller")).status).toBe(200);
  streams.push(await follow("modest"));
  expect(streams.at(-1).status).toBe(200);
  for (const { body } of streams) await body.cancel();
});

test("a transaction of queries takes no lock, and one whose results are too large writes nothing", async () => {
  const { site, engine, client } = await served();
  await engine.items.create({ id: "big", title: "Big", data: "x".repeat(900_000) });
  const get = { name: "items.get", input: { id: "big" } };

  const other = await site.open();
  await other.transaction(async () =>
    expect(await client.transaction([get])).toMatchObject([{ id: "big" }]),
  );
  const calls = [
    { name: "items.create", input: { id: "new", title: "New" } },
    ...Array(30).fill(get),
  ];
  await expect(client.transaction(calls)).rejects.toMatchObject({ code: "limit_exceeded" });
  expect(await engine.items.get("new")).toBeUndefined();
});

test("a transaction that runs past its time is cut off whole", async () => {
  const nap = defineCommand({ name: "nap", input: z.unknown(), run: () => sleep(700) });
  const { engine, client } = await served({ expose: { commands: [nap] } });
  const calls = [
    { name: "items.create", input: { title: "New" } },
    ...Array(20).fill({ name: "commands.nap" }),
  ];

  await expect(client.transaction(calls)).rejects.toThrow("take at most 2000 ms");
  expect(await engine.head()).toBe(0);
});

test("--cors lets a page call /mcp", async () => {
  const { site } = await served();
  const origin = "http://localhost:6274";
  const { url: own } = await serving(site.address, ["--cors", origin]);
  const preflight = (from) =>
    fetch(new URL("mcp", own), {
      method: "OPTIONS",
      headers: {
        origin: from,
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization,mcp-protocol-version",
      },
    });

  const { headers } = await preflight(origin);

  expect(headers.get("access-control-allow-origin")).toBe(origin);
  expect(headers.get("access-control-allow-headers")).toContain("mcp-protocol-version");
  expect((await preflight("http://localhost:1")).status).toBe(403);
});
