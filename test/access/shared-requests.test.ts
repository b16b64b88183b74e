import { defineCommand } from "foldwork";
import { connect } from "foldwork/client";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { withTokens } from "../support/access.ts";
import { gate, range } from "../support/observe.ts";
import { collect, stores } from "../support/stores.ts";

const codesOf = async (calls) =>
  (await Promise.allSettled(calls)).map(({ reason }) => reason?.code ?? "ok");

describe.each(stores)("calls that share a request on $name", (store) => {
  /** `through` stands between the client and the handler. `paths` has the route of each request. */
  async function setUp({ through = (request, handler) => handler(request), ...options } = {}) {
    const { engine, handler, caller } = await withTokens(store, options);
    const paths = [];
    const fetch = (request) => {
      paths.push(new URL(request.url).pathname);
      return through(request, handler);
    };
    const clientOf = async (name, role, retryMs = 0) =>
      connect({ url: "http://localhost", token: (await caller(name, role)).token, fetch, retryMs });
    return { engine, paths, clientOf };
  }

  test("succeed or fail alone, each with its own right, request id and options", async () => {
    const { engine, paths, clientOf } = await setUp();
    const { items, limits } = await clientOf("agent:a", "work");
    const calls = [
      items.create({ id: "a", title: "A" }, { requestId: "first", meta: { by: "test" } }),
      items.create({ id: "a", title: "Again" }),
      limits.set({ job: "mail", concurrency: 1 }),
      items.create({ title: "" }),
      items.create({ title: "Late" }, { expectedHead: 0 }),
      items.create({ id: "a", title: "A" }, { requestId: "first" }),
      items.get("none"),
    ];
    expect(await codesOf(calls)).toEqual([
      "ok",
      "conflict",
      "forbidden",
      "invalid_input",
      "stale_revision",
      "ok",
      "ok",
    ]);
    expect(paths).toEqual(["/batch"]);
    expect(await calls[5]).toEqual(await calls[0]);
    expect(await calls[6]).toBeUndefined();
    expect(await collect(engine.events({ types: ["item.created"] }))).toMatchObject([
      { actor: "agent:a", meta: { by: "test" } },
    ]);
  });

  test("are those of one token and one scope only", async () => {
    const { engine, paths, clientOf } = await setUp();
    const [a, b] = [await clientOf("agent:a", "work"), await clientOf("agent:b", "work")];
    const callers = [a, b, a.scope({ namespace: "other" })];
    await Promise.all([...callers, ...callers].map(({ items }) => items.create({ title: "A" })));
    expect(paths).toEqual(["/batch", "/batch", "/batch"]);
    const created = await collect(engine.events({ types: ["item.created"], allNamespaces: true }));
    expect(created.map(({ actor, namespace }) => `${actor} ${namespace}`).sort()).toEqual(
      ["agent:a default", "agent:a other", "agent:b default"].flatMap((one) => [one, one]),
    );
  });

  test("are not delayed by a slow call or a long wait, and end with their own signals", async () => {
    const slow = gate();
    const input = z.null().refine(() => slow.opened.then(() => true));
    const expose = {
      commands: [defineCommand({ name: "slow", input, right: "work", run: () => "done" })],
    };
    const { paths, clientOf } = await setUp({ expose });
    const client = await clientOf("agent:a", "work");
    const [leaving, early] = [new AbortController(), new AbortController()];
    const waiting = client.items.claimNext({
      labels: ["none"],
      waitMs: 20_000,
      signal: leaving.signal,
    });
    const left = client.execute("slow", null, { signal: leaving.signal });
    const kept = client.execute("slow", null);
    const unsent = client.items.create({ id: "unsent", title: "B" }, { signal: early.signal });
    const creating = client.items.create({ title: "A" });
    early.abort();
    expect(await codesOf([unsent, creating])).toEqual(["aborted", "ok"]);
    expect(paths.toSorted()).toEqual(["/batch", "/operations/items.claimNext"]);
    leaving.abort();
    expect(await codesOf([waiting, left])).toEqual(["aborted", "aborted"]);
    await expect(left).rejects.toMatchObject({ details: { outcomeUnknown: true } });
    slow.open();
    expect(await kept).toBe("done");
    expect(await client.items.get("unsent")).toBeUndefined();
  });

  test("each take effect once when the answer is cut short", async () => {
    let cuts = 2;
    async function through(request, handler) {
      const response = await handler(request);
      return cuts-- > 0 ? new Response((await response.text()).slice(0, 900)) : response;
    }
    const { engine, clientOf } = await setUp({ through });
    const { items } = await clientOf("agent:a", "work", 10_000);
    const created = await Promise.all(range(1, 20).map((n) => items.create({ title: `T${n}` })));
    expect(created.map(({ title }) => title)).toEqual(range(1, 20).map((n) => `T${n}`));
    expect((await engine.items.counts()).open).toBe(20);
  });

  test("go one by one where the batch is refused", async () => {
    const through = (request, handler) =>
      request.url.endsWith("/batch") ? new Response("no", { status: 404 }) : handler(request);
    const { paths, clientOf } = await setUp({ through });
    const { items } = await clientOf("agent:a", "work");
    expect(await codesOf([items.create({ title: "A" }), items.counts()])).toEqual(["ok", "ok"]);
    expect(paths).toHaveLength(3);
  });

  test("each count against the caller's rate, and all fail once its token is revoked", async () => {
    const { engine, clientOf } = await setUp({ maxRequestsPerSecond: 10 });
    const { items } = await clientOf("agent:a", "work");
    const codes = await codesOf(range(1, 40).map(() => items.counts()));
    // The count may have begun again, at a new second.
    expect(codes.filter((code) => code === "ok").length).toBeLessThanOrEqual(20);
    expect(new Set(codes)).toEqual(new Set(["ok", "busy"]));
    await engine.tokens.revoke("agent:a");
    expect(await codesOf([items.counts(), items.counts()])).toEqual(["forbidden", "forbidden"]);
  });

  test("may not wait, be too many, or share a request id", async () => {
    const { caller, handler } = await withTokens(store);
    const { token } = await caller("agent:a", "work");
    const post = (calls, more?) =>
      handler(
        new Request("http://localhost/batch", {
          method: "POST",
          headers: { authorization: `Bearer ${token}`, ...more },
          body: JSON.stringify({ calls }),
        }),
      );
    expect((await post(Array(101).fill({ name: "items.counts" }))).status).toBe(400);
    expect((await post([{ name: "items.counts" }], { "idempotency-key": "k" })).status).toBe(400);
    const waiting = await post([{ name: "items.claimNext", input: { waitMs: 1000 } }]);
    expect(await waiting.json()).toMatchObject({
      index: 0,
      status: 400,
      error: { code: "invalid_input" },
    });
  });
});
