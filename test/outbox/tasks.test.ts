import { describe, expect, test } from "vitest";
import { keysOf, outboxOn, search } from "../support/outbox.ts";
import { allRows, stores } from "../support/stores.ts";

const lane = { orderingKey: "doc" };
const mail = (instance?) => ({ target: { backend: "mail", instance } });
const final = { final: true, reason: "gone" };

describe.each(stores)("the outbox on $name", (store) => {
  test("a task commits with the change that calls for it, or not at all", async () => {
    const { engine, claim } = await outboxOn(store);
    const change = (id, then) =>
      engine.transaction(async (tx) => {
        await tx.items.create({ id, title: id });
        await tx.outbox.enqueue({ key: id, target: search });
        then();
      });
    await expect(change("lost", () => JSON.parse("{"))).rejects.toThrow(SyntaxError);
    await change("kept", () => {});
    expect(await claim()).toEqual(["kept"]);
  });

  test("a known key gives the task that has it and appends nothing, until it is pruned", async () => {
    const work = await outboxOn(store, { a: { payload: 1 }, b: {}, c: {} });
    const { outbox, clock, enqueue, claim, complete, eventsOf, inMs } = work;
    await claim();
    await complete("a");
    expect(await eventsOf(() => enqueue("a", { payload: 2 }))).toEqual([]);
    expect(await enqueue("a")).toMatchObject({ payload: 1, status: "completed" });
    clock.advance(1);
    await complete("b");

    expect(await outbox.prune({ before: inMs(0) })).toEqual({ count: 1 });
    expect(await enqueue("a", { payload: 2 })).toMatchObject({ payload: 2, status: "pending" });
    expect(await outbox.prune()).toEqual({ count: 1 });
    expect(keysOf((await outbox.list()).rows)).toEqual(["c", "a"]);
  });

  test("a claim takes the oldest first, by backend and instance", async () => {
    const plan = { z: mail("eu"), y: {}, x: mail("us"), w: mail(), v: mail("eu"), u: mail("us") };
    const { claim } = await outboxOn(store, plan);
    expect(await claim({ backend: "mail", instance: "us", limit: 1 })).toEqual(["x"]);
    expect(await claim({ instance: "eu" })).toEqual(["z", "v"]);
    expect(await claim({ backend: "mail" })).toEqual(["w", "u"]);
    expect(await claim()).toEqual(["y"]);
    expect(await claim()).toEqual([]);
  });

  test("a failure backs off to its cap, and the last one makes a dead letter", async () => {
    const retry = { maxAttempts: 4, maxMs: 3000, jitter: 0 };
    const { clock, claim, fail, inMs } = await outboxOn(store, { a: { retry } });
    await claim();
    for (const delayMs of [1000, 2000, 3000]) {
      expect(await fail("a")).toMatchObject({ status: "failed", nextAttemptAt: inMs(delayMs) });
      clock.advance(delayMs - 1);
      expect(await claim()).toEqual([]);
      clock.advance(1);
      expect(await claim()).toEqual(["a"]);
    }
    expect(await fail("a", { reason: "503" })).toMatchObject({
      status: "dead_letter",
      attempts: 4,
      lastError: "503",
      nextAttemptAt: null,
    });
  });

  test("an expired lease is taken over, costs an attempt, and its token changes nothing", async () => {
    const { outbox, clock, claim, held, refused } = await outboxOn(store, { a: {} });
    await claim({ leaseMs: 1000 });
    const stale = await held("a");
    clock.advance(1000);
    expect(await claim({ leaseMs: 1000 })).toEqual(["a"]);
    for (const command of ["complete", "fail", "release"]) {
      await refused("lease_lost", () => outbox[command]("a", stale));
    }
    await refused("lease_lost", () => outbox.renew("a", { ...stale, leaseMs: 9000 }));
    clock.advance(1000);
    expect(await claim()).toEqual([]);
    expect(await outbox.get("a")).toMatchObject({ status: "dead_letter", attempts: 2 });
  });

  test("a renewal keeps a task with its holder, and a release gives it back at no cost", async () => {
    const { outbox, clock, claim, held, eventsOf } = await outboxOn(store, { a: {} });
    await claim({ leaseMs: 1000 });
    const holder = await held("a");
    await outbox.renew("a", { ...holder, leaseMs: 2000 });
    expect(await eventsOf(() => outbox.renew("a", { ...holder, leaseMs: 1 }))).toEqual([]);
    clock.advance(1999);
    expect(await claim()).toEqual([]);

    expect(await outbox.release("a", holder)).toMatchObject({ lease: null, attempts: 0 });
    expect(await claim()).toEqual(["a"]);
  });

  test("an ordering key holds back nothing for another instance or kind of its backend", async () => {
    const to = (target) => ({ ...lane, target: { ...search, ...target } });
    const plan = {
      a: to({ instance: "eu" }),
      b: to({ instance: "us" }),
      c: to({ kind: "page" }),
      d: to({ kind: "user" }),
    };
    const { claim } = await outboxOn(store, { ...plan, behind: plan.d });
    expect(await claim()).toEqual(Object.keys(plan));
  });

  test("a retry or a dead letter holds back only the tasks behind it", async () => {
    const plan = { a: lane, b: lane, c: lane, elsewhere: { ...lane, ...mail() }, free: {} };
    const { outbox, clock, claim, complete, fail } = await outboxOn(store, plan);
    expect(await claim()).toEqual(["a", "elsewhere", "free"]);
    await fail("a");
    expect(await claim()).toEqual([]);
    clock.advance(1000);
    expect(await claim()).toEqual(["a"]);
    await fail("a");
    expect(await claim()).toEqual([]);

    await outbox.requeue();
    expect(await claim()).toEqual(["a"]);
    await complete("a");
    expect(await claim()).toEqual(["b"]);
    await fail("b", final);
    expect(await outbox.discard("b", { reason: "obsolete" })).toMatchObject({
      status: "discarded",
    });
    expect(await claim()).toEqual(["c"]);
  });

  test("requeue chooses dead letters, which start again in their old places", async () => {
    const plan = { a: mail("eu"), b: mail("us"), c: { source: "crm" }, d: {}, e: {}, f: mail() };
    const { outbox, enqueue, claim, fail, refused } = await outboxOn(store, plan);
    for (const key of await claim()) await fail(key, final);
    await enqueue("newer");
    const filters = [{ key: "d" }, { source: "crm" }, { instance: "us" }, { backend: "search" }];
    for (const filter of filters) expect(await outbox.requeue(filter)).toEqual({ count: 1 });
    expect(await outbox.get("d")).toMatchObject({ status: "pending", attempts: 0 });
    await refused("illegal_transition", () => outbox.requeue({ key: "d" }));
    const { message } = await refused("illegal_transition", () => outbox.discard("d"));
    expect(message).toContain('task "d" is pending');
    await refused("not_found", () => outbox.requeue({ key: "nobody" }));
    expect(await outbox.requeue()).toEqual({ count: 2 });
    expect(await claim()).toEqual([...Object.keys(plan), "newer"]);
  });

  test("the figures count by status, by target, and dead letters by source", async () => {
    const plan = { a: { source: "crm" }, b: { source: "crm" }, c: {}, d: {}, e: {}, f: mail() };
    const { outbox, clock, enqueue, claim, complete, fail } = await outboxOn(store, plan);
    await claim();
    for (const key of ["a", "b", "c"]) await fail(key, final);
    await complete("d");
    await fail("e");
    clock.advance(500);
    await enqueue("g");
    const groups = async (list) =>
      (await allRows(list, { limit: 1 })).sort((x, y) => x.count - y.count);

    expect(await outbox.summary()).toEqual({
      ...{ pending: 1, in_progress: 1, failed: 1 },
      ...{ completed: 1, dead_letter: 3, discarded: 0 },
    });
    expect(await groups(outbox.backlog)).toMatchObject([
      { target: { backend: "mail" }, count: 1 },
      { target: search, count: 2, oldestAgeMs: 500 },
    ]);
    expect(await groups(outbox.deadLetters)).toMatchObject([
      { source: "default", target: search, count: 1 },
      { source: "crm", count: 2, lastError: "gone" },
    ]);
    const dead = { status: "dead_letter", source: "crm", limit: 1 };
    expect(keysOf(await allRows(outbox.list, dead))).toEqual(["a", "b"]);
  });

  test("keys, lanes and figures belong to a namespace", async () => {
    const { engine, outbox, claim } = await outboxOn(store, { a: lane });
    const other = engine.scope({ namespace: "other" }).outbox;
    expect(await other.enqueue({ key: "a", target: search, ...lane })).toMatchObject({
      namespace: "other",
      held: false,
    });
    expect((await outbox.backlog()).rows).toMatchObject([{ count: 1 }]);
    expect((await outbox.backlog({ allNamespaces: true })).rows).toMatchObject([{ count: 2 }]);
    expect(await claim()).toEqual(["a"]);
    expect(await claim({ allNamespaces: true })).toEqual(["a"]);
  });
});

describe.each(stores)("the read fence on $name", (store) => {
  test("opens when every task is completed, in any process, and not for a failed one", async () => {
    const { site, outbox, clock, claim, complete, fail } = await outboxOn(store, { a: {}, b: {} });
    const reader = await site.open();
    let open = false;
    const fence = reader.outbox.settled(["a", "b"]).then(() => {
      open = true;
    });
    await claim();
    await complete("a");
    await fail("b");
    await reader.outbox.settled(["a"]);
    clock.advance(1000);
    await claim();
    expect(open).toBe(false);
    await complete("b");
    await outbox.prune();
    await fence;
    expect(open).toBe(true);
  });

  test("rejects for a dead letter, a discarded task and an unknown key", async () => {
    const { outbox, claim, fail } = await outboxOn(store, { a: {}, b: {} });
    const outcome = (...keys) => outbox.settled(keys).catch((error) => error);
    const waiting = outcome("a", "b");
    await claim();
    await fail("b", final);
    expect(await waiting).toMatchObject({ code: "conflict", details: { status: "dead_letter" } });
    await outbox.discard("b");
    expect(await outcome("b")).toMatchObject({ details: { key: "b", status: "discarded" } });
    expect(await outcome("nobody")).toMatchObject({ code: "not_found" });
  });

  test("ends with its signal or its engine, and refuses to wait inside a transaction", async () => {
    const { engine, outbox } = await outboxOn(store, { a: {} });
    const controller = new AbortController();
    const aborted = outbox.settled(["a"], { signal: controller.signal }).catch((error) => error);
    const closed = outbox.settled(["a"]).catch((error) => error);
    await expect(engine.transaction(() => outbox.settled(["a"]))).rejects.toThrow("tx");
    controller.abort();
    expect(await aborted).toMatchObject({ code: "aborted" });
    await engine.close();
    expect(await closed).toMatchObject({ code: "closed" });
  });
});

test.each(stores)("requeue and prune reach across scopes on $name", async (store) => {
  const engine = await (await store.site()).open();
  const scopes = [{}, { realm: "a" }, { realm: "a", namespace: "web" }].map((one) =>
    engine.scope(one),
  );
  for (const { outbox } of scopes) {
    for (const key of ["dead", "done"]) await outbox.enqueue({ key, target: { backend: "mail" } });
    const [dead, done] = await outbox.claim({ owner: "w", limit: 2 });
    await outbox.fail("dead", { token: dead.lease.token, final: true });
    await outbox.complete("done", { token: done.lease.token });
  }
  await expect(scopes[1].outbox.prune({ allRealms: true })).rejects.toMatchObject({
    code: "forbidden",
  });
  await expect(engine.outbox.requeue({ key: "dead", allRealms: true })).rejects.toThrow(
    "one namespace",
  );
  expect(await scopes[1].outbox.requeue({ allNamespaces: true })).toEqual({ count: 2 });
  expect(await engine.outbox.prune({ allRealms: true })).toEqual({ count: 3 });
  expect(await engine.outbox.summary({ allRealms: true })).toMatchObject({
    pending: 2,
    dead_letter: 1,
    completed: 0,
  });
});
