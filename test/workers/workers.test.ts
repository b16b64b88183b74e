import { FinalError } from "foldwork";
import { describe, expect, test } from "vitest";
import { range } from "../support/observe.ts";
import { collect, stores } from "../support/stores.ts";
import { typesOf } from "../support/work.ts";
import { holding, workersOn } from "../support/workers.ts";

const completed = { status: "completed" };

describe.each(stores)("a worker on $name", (store) => {
  test("completes ready items in order, and submits those that need confirming", async () => {
    const { items, start, until } = await workersOn(store, {
      a: { priority: "low" },
      b: { completion: "host" },
      c: { blockedBy: ["a"], priority: "critical" },
    });
    const seen = [];
    const { errors } = start(({ id }) => seen.push(id));
    await until("c", completed);
    expect(seen).toEqual(["b", "a", "c"]);
    expect(errors).toEqual([]);
    expect(await items.get("b")).toMatchObject({ status: "in_review", lease: null });
  });

  test("holds no more than its concurrency, and fills a slot as it comes free", async () => {
    const { items, start } = await workersOn(store, { a: {}, b: {}, c: {}, d: {} });
    const { calls, handler, called } = holding();
    start(handler, { concurrency: 2 });
    (await called(2)).finish();
    await called(3);
    expect(calls.map(({ work }) => work.id)).toEqual(["a", "b", "c"]);
    expect(await items.counts()).toMatchObject({ open: 1, in_progress: 2, completed: 1 });
  });

  test("shares the work with one in another engine, and each item is handled once", async () => {
    const { site, items, start } = await workersOn(store);
    const ids = range(10, 29).map(String);
    const seen = [];
    const handler = ({ id }) => seen.push(id);
    start(handler, { concurrency: 3 });
    (await site.open()).workers.items({ owner: "agent:x", concurrency: 3 }, handler);
    await items.import(ids.map((id) => ({ id, title: id })));
    await expect.poll(() => items.counts()).toMatchObject({ completed: 20 });
    expect(seen.sort()).toEqual(ids);
  });

  test("takes only what its filter names, and settles each in its own namespace", async () => {
    const { engine, items, start } = await workersOn(store, { plain: {} });
    const elsewhere = engine.scope({ namespace: "other" }).items;
    await elsewhere.create({ id: "a", title: "A", labels: ["x"] });
    start((_, { settle }) => settle((tx) => tx.items.create({ id: "made", title: "M" })), {
      labels: ["x"],
      allNamespaces: true,
    });
    await expect.poll(() => elsewhere.get("a")).toMatchObject(completed);
    expect((await elsewhere.get("made")).status).toBe("open");
    expect((await items.list()).rows).toMatchObject([{ id: "plain", status: "open" }]);
  });

  test("fails an item whose handler throws by its retry policy, or at once if that is final", async () => {
    const retry = { maxAttempts: 2, jitter: 0 };
    const { clock, start, until, inMs } = await workersOn(store, { a: { retry }, b: {} });
    const { errors } = start(({ id }) => {
      throw id === "a" ? new Error("flaky") : new FinalError("x".repeat(2_000_000));
    });
    await until("b", { status: "failed", attempts: 1 });
    await until("a", { status: "open", reason: "flaky", retryAt: inMs(1000) });
    clock.advance(1000);
    await until("a", { status: "failed", attempts: 2 });
    expect(errors.map(({ name }) => name)).toEqual(["Error", "FinalError", "Error"]);
  });

  test("commits the writes of settle with the item, or neither", async () => {
    const { engine, items, start, until } = await workersOn(store, { a: {}, b: {} });
    const results = [];
    start(async ({ id }, { settle }) => {
      const write = async (tx) => {
        await tx.mailboxes.signal(`agent:${id}`, { reason: "done" });
        if (id === "a") throw new Error("changed my mind");
        return "result";
      };
      results.push(await settle(write));
    });
    await until("b", completed);
    await expect.poll(() => results).toEqual(["result"]);
    expect(await items.get("a")).toMatchObject({ status: "open", attempts: 1 });
    const events = await collect(engine.events({ types: ["mailbox.*", "item.closed"] }));
    expect(events.map(({ data }) => data.target ?? data.id)).toEqual(["agent:b", "b"]);
    expect(events[0].transactionEnd).toBe(events[1].transactionEnd);
  });

  test("gives settle an actor, meta and a time limit, but no requestId", async () => {
    const { engine, start, until } = await workersOn(store, { a: {} });
    const stamp = { actor: "agent:x", meta: { trace: 7 } };
    const refusals = [];
    start(async (_, { settle }) => {
      const note = (error) => refusals.push(error.message);
      await settle(undefined, { requestId: "once" }).catch(note);
      await settle(() => new Promise(() => {}), { timeoutMs: 1 }).catch(note);
      await settle(undefined, stamp);
    });
    await until("a", completed);
    expect(refusals).toEqual([
      expect.stringMatching(/requestId/),
      expect.stringMatching(/than 1 ms/),
    ]);
    expect(await collect(engine.events({ types: ["item.closed"] }))).toMatchObject([stamp]);
  });

  test("leaves an item as the callback of settle left it", async () => {
    const { items, start, until } = await workersOn(store, { a: {} });
    const { worker, errors } = start(({ id, lease: { token } }, { settle }) =>
      settle((tx) => tx.items.block(id, { token })),
    );
    await until("a", { status: "blocked" });
    await worker.stop({ graceMs: 5000 });
    expect((await items.get("a")).status).toBe("blocked");
    expect(errors).toEqual([]);
  });

  test("gives back an item that got children, and takes it again when they are done", async () => {
    const { items, start, until } = await workersOn(store, { epic: {} });
    const seen = [];
    start(async ({ id }) => {
      if (seen.push(id) === 1) await items.create({ id: "part", title: "Part", parent: id });
    });
    await until("epic", { ...completed, attempts: 0 });
    expect(seen).toEqual(["epic", "part", "epic"]);
  });

  test("renews at half the lease, for as long as the handler runs", async () => {
    const { clock, items, start, until, inMs } = await workersOn(store, { a: {} });
    const { handler, called } = holding();
    start(handler);
    const { work, signal, finish } = await called(1);
    expect(work.lease.expiresAt).toBe(inMs(60_000));
    for (const _ of range(1, 3)) {
      clock.advance(30_000);
      await until("a", { lease: { token: work.lease.token, expiresAt: inMs(60_000) } });
    }
    finish();
    await until("a", completed);
    const types = typesOf((await items.history("a")).rows);
    expect(types.filter((type) => type === "item.renewed")).toHaveLength(3);
    expect(signal.aborted).toBe(false);
  });

  test("still renews when the time came during a settle that then failed", async () => {
    const { clock, start, until, inMs } = await workersOn(store, { a: {} });
    const { handler, called } = holding();
    start(handler, { leaseMs: 2000 });
    const settling = (await called(1)).settle(async (tx) => {
      clock.advance(1000);
      await new Promise(setImmediate);
      await tx.items.close("missing");
    });
    await expect(settling).rejects.toMatchObject({ code: "not_found" });
    await until("a", { lease: { expiresAt: inMs(2000) } });
  });

  test("aborts a handler whose lease was taken, and keeps nothing that it does afterwards", async () => {
    const { engine, items, start } = await workersOn(store, { a: {} });
    const { handler, called } = holding();
    const { worker, errors } = start(handler);
    const { signal, settle, finish } = await called(1);
    await engine.transaction(async (tx) => {
      await tx.items.release("a", { force: true });
      await tx.items.claim("a", { owner: "agent:other" });
    });
    const head = await engine.head();

    await expect.poll(() => signal.reason).toMatchObject({ code: "lease_lost" });

    const late = settle((tx) => tx.items.create({ title: "Late" }));
    await expect(late).rejects.toMatchObject({ code: "lease_lost" });
    finish();
    await worker.stop({ graceMs: 5000 });
    expect(errors).toMatchObject([{ code: "lease_lost" }]);
    expect(await engine.head()).toEqual(head);
    expect((await items.get("a")).owner).toBe("agent:other");
  });

  test("takes over from a holder that died, and records a pause that ran out", async () => {
    const { engine, clock, lease, start, until, inMs } = await workersOn(store, { a: {}, b: {} });
    await lease("a", { leaseMs: 1000 });
    await lease("b");
    await engine.attention.bind({ id: "own", itemId: "b", target: "agent:a" });
    await engine.attention.pause("own", { until: inMs(2000) });
    start(() => {});
    clock.advance(1000);
    await until("a", { ...completed, attempts: 1 });
    clock.advance(1000);
    await expect
      .poll(() => collect(engine.events({ types: ["attention.resumed"] })))
      .toHaveLength(1);
  });

  test("that is stopped waits for its handlers, and claims no more", async () => {
    const { items, start } = await workersOn(store, { a: {}, b: {} });
    const { handler, called } = holding();
    const { worker } = start(handler);
    const { finish } = await called(1);
    const stopped = worker.stop({ graceMs: 60_000 });
    finish();
    await stopped;
    expect((await items.get("a")).status).toBe("completed");
    expect(await items.get("b")).toMatchObject({ status: "open", revision: 1 });
  });

  test("aborts and releases what outlasts the grace time, also when the engine closes", async () => {
    const { site, engine, items, start } = await workersOn(store, { a: {} });
    const { handler, called } = holding();
    const released = { status: "open", lease: null, attempts: 0 };
    const { worker } = start(handler);
    const first = await called(1);
    await worker.stop({ graceMs: 10 });
    expect(await items.get("a")).toMatchObject(released);

    start(handler);
    const second = await called(2);
    await engine.close();

    expect(first.signal.reason.code).toBe("closed");
    expect(second.signal.reason.code).toBe("closed");
    expect(await (await site.open()).items.get("a")).toMatchObject(released);
  });

  test("ends a long grace time early when it is stopped again with a short one", async () => {
    const { items, start } = await workersOn(store, { a: {} });
    const { handler, called } = holding();
    const { worker } = start(handler);
    await called(1);
    await Promise.all([worker.stop({ graceMs: 3_600_000 }), worker.stop({ graceMs: 0 })]);
    expect((await items.get("a")).status).toBe("open");
  });

  test("of mailboxes wakes a target once for each batch, and never twice at a time", async () => {
    const { engine, start } = await workersOn(store);
    const { mailboxes } = engine;
    const signal = (target, reason) => mailboxes.signal(target, { reason });
    await Promise.all([signal("team:t", "other"), signal("agent:a", "one")]);
    const { calls, handler, called } = holding();
    start(handler, { kind: "agent", concurrency: 4 }, "mailboxes");
    const first = await called(1);
    await Promise.all([signal("agent:a", "two"), signal("agent:a", "three")]);
    await signal("agent:b", "four");
    await called(2);
    first.finish();
    (await called(3)).finish();

    await expect.poll(() => mailboxes.get("agent:a")).toMatchObject({ processing: null });
    const batches = calls.map(({ work }) => work.processing.reasons);
    expect(batches).toEqual([["one"], ["four"], ["two", "three"]]);
  });

  test("of mailboxes tries a batch again by its own policy, and then parks it", async () => {
    const { engine, clock, start, inMs } = await workersOn(store);
    const mailbox = () => engine.mailboxes.get("agent:a");
    const retry = { maxAttempts: 2, jitter: 0 };
    start(() => Promise.reject(new Error("asleep")), { retry }, "mailboxes");
    await engine.mailboxes.signal("agent:a", { reason: "one" });
    await expect.poll(mailbox).toMatchObject({ retryAt: inMs(1000), lastError: "asleep" });
    clock.advance(1000);
    await expect.poll(mailbox).toMatchObject({ parked: true, attempts: 2, pending: { count: 1 } });
  });

  test("is refused at once for a mistyped option or a missing handler", async () => {
    const { start } = await workersOn(store);
    const invalid = expect.objectContaining({ code: "invalid_input" });
    for (const options of [{ concurency: 2 }, { concurrency: 0 }, { owner: undefined }]) {
      expect(() => start(() => {}, options)).toThrow(invalid);
    }
    expect(() => start(undefined)).toThrow(invalid);
  });
});
