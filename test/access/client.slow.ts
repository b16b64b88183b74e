import { once } from "node:events";
import { createServer } from "node:http";
import { setImmediate } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { FoldworkError } from "foldwork";
import { connect } from "foldwork/client";
import { describe, expect, onTestFinished, test } from "vitest";
import { withTokens } from "../support/access.ts";
import { gate, range, record } from "../support/observe.ts";
import { collect, sqliteStore, stores } from "../support/stores.ts";
import { holding } from "../support/workers.ts";

test("a call ends with its signal, although fetch ignores that", async () => {
  const leaving = new AbortController();
  const fetch = () => new Promise(() => leaving.abort());
  const { items } = connect({ url: "http://localhost", fetch });
  await expect(items.claimNext({ signal: leaving.signal })).rejects.toMatchObject({
    code: "aborted",
  });
});

describe.each(stores)("the client on $name", (store) => {
  test("makes each write once, although its first answer is dropped", async () => {
    const { engine, caller, handler } = await withTokens(store);
    const { token } = await caller("agent:a", "work");
    let requests = 0;
    const fetch = async (request) => {
      const response = await handler(request);
      if (++requests % 2 === 1) throw new TypeError("fetch failed");
      return response;
    };
    const { items } = connect({ url: "http://localhost", token, fetch });
    await items.create({ title: "A" });
    const { id, lease } = await items.claimNext({ leaseMs: 1000 });
    await items.addEvidence(id, { text: "done" });
    expect(await items.finish(id, { token: lease.token })).toMatchObject({ status: "completed" });
    const types = (await collect(engine.events({ types: ["item.*"] }))).map(({ type }) =>
      type.slice(5),
    );
    expect(types).toEqual(["created", "ready", "claimed", "evidence_added", "closed"]);
    expect(requests).toBe(8);
  });

  test("has a worker that renews, finishes, fails, notices a lost lease and gives work back", async () => {
    const { engine, caller } = await withTokens(store, {}, { clock: undefined });
    const client = await caller("agent:a", "work");
    const { handler, called } = holding();
    const worker = client.workers.items(
      { leaseMs: 1000, graceMs: 0, allRealms: true },
      (item, context) => {
        if (item.id === "bad") throw new Error("no");
        return handler(item, { signal: context.signal, settle: context.finish });
      },
    );
    onTestFinished(() => worker.stop());
    const errors = record(worker.errors).values;
    const { items } = engine.scope({ realm: "acme" });
    await items.createMany(
      ["bad", "good", "taken", "unfinished"].map((id) => ({
        id,
        title: id,
        retry: { maxAttempts: 1 },
      })),
    );

    const good = await called(1);
    await expect.poll(async () => (await items.get("good")).revision).toBeGreaterThan(2);
    await good.settle("result");
    good.finish();
    const taken = await called(2);
    await items.close("taken", { status: "cancelled", force: true });
    await expect.poll(() => taken.signal.aborted).toBe(true);
    taken.finish();
    await called(3);
    await worker.stop();
    expect((await items.snapshot()).items).toMatchObject([
      { status: "failed", reason: "no" },
      { status: "completed", output: "result", owner: "agent:a" },
      { status: "cancelled" },
      { status: "open", attempts: 0 },
    ]);
    expect(errors.map(({ code, message }) => code ?? message)).toEqual(["no", "lease_lost"]);
  });
});

test("the client throws the library's error, reads the past and other scopes, and follows the feed", async () => {
  const { engine, caller } = await withTokens(sqliteStore);
  const client = await caller("agent:a", "admin");
  await expect(client.items.close("a")).rejects.toBeInstanceOf(FoldworkError);
  await client.items.create({ id: "a", title: "A", dueAt: new Date(0) }, { meta: { trace: 1 } });
  const seq = await client.head();
  await client.items.close("a");
  expect(await client.at({ seq }).items.get("a")).toMatchObject({ status: "open" });
  expect(await client.scope({ realm: "b" }).items.get("a")).toBeUndefined();

  const heard = record(client.feed({ types: ["item.created"] })).values;
  await engine.items.createMany(range(1, 1200).map((at) => ({ title: `data: ${at}\n\n` })));
  await expect.poll(() => heard.length).toBe(1201);
  expect(heard).toEqual(await collect(engine.events({ types: ["item.created"] })));
  expect(await collect(client.events({ types: ["item.created"] }))).toEqual(heard);
  expect(() => connect({ url: "http://ada:secret@localhost" })).toThrow(/without a password/);
});

test("a call that waits is ended by its signal, also after a garbage collection", async () => {
  const silent = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void silent.close().closeAllConnections());
  await once(silent, "listening");
  const leaving = new AbortController();
  const { items } = connect({ url: `http://127.0.0.1:${silent.address().port}` });
  const waiting = items.claimNext({ waitMs: 600_000, signal: leaving.signal });
  await once(silent, "request");

  setFlagsFromString("--expose-gc");
  for (const _ of range(1, 3)) await setImmediate(runInNewContext("gc")());
  leaving.abort();

  await expect(waiting).rejects.toMatchObject({ code: "aborted" });
}, 5000);

test("no token is made that has already expired", async () => {
  const { engine } = await withTokens(sqliteStore);
  const adding = engine.tokens.add("old", { role: "read", expiresAt: "2001-01-01T00:00:00Z" });
  await expect(adding).rejects.toThrow("expiresAt: must be in the future");
});

test("a handler pays for another server's outage, and not for its own server's", async () => {
  const { engine, caller, url } = await withTokens(sqliteStore);
  const client = await caller("agent:a", "work");
  const fetch = () => Promise.reject(new TypeError("fetch failed"));
  await engine.items.create({ id: "a", title: "A", retry: { maxAttempts: 1 } });
  const urls = [url, url, "http://elsewhere.invalid"];
  const worker = client.workers.items({ graceMs: 0 }, () =>
    connect({ url: urls.shift(), fetch, retryMs: 0 }).items.counts(),
  );
  onTestFinished(() => worker.stop());

  await expect
    .poll(() => engine.items.get("a"))
    .toMatchObject({ status: "failed", reason: expect.stringContaining("elsewhere") });
});

test("a worker stops although its server never answers", async () => {
  const asked = gate();
  const fetch = () => new Promise(asked.open);
  const worker = connect({ url: "http://localhost", fetch }).workers.items({}, () => {});
  await asked.opened;
  await expect(worker.stop()).resolves.toBeUndefined();
}, 30_000);
