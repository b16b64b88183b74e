import { setTimeout as sleep } from "node:timers/promises";
import { FoldworkError } from "foldwork";
import { describe, expect, test } from "vitest";
import { beforeWrite, intercepted } from "../support/intercept.js";
import { range } from "../support/observe.ts";
import { stores } from "../support/stores.ts";
import { holding, workersOn } from "../support/workers.ts";

const completed = { status: "completed" };
const dayMs = 86_400_000;

const damage = async (site, name, key) =>
  site.sql(`update ${await site.table(name)} set "row" = '{' where key = '"${key}"'`);

describe.each(stores)("a worker on $name", (store) => {
  test("with nothing due for 40 days writes nothing and does not spin, and wakes on time", async () => {
    const calls = { read: 0, write: 0 };
    const counting = (inner) =>
      intercepted(inner, (connection) => {
        const counted =
          (name) =>
          (...parts) => {
            calls[name]++;
            return connection[name](...parts);
          };
        return { read: counted("read"), write: counted("write") };
      });
    const work = await workersOn(store, { held: {} }, counting);
    const { engine, host, clock, items, lease, start, until, inMs } = work;
    await lease("held");
    await items.create({ id: "later", title: "L", labels: ["x"], notBefore: inMs(40 * dayMs) });
    await items.create({ id: "gated", title: "G", blockedBy: ["held"], notBefore: inMs(1) });
    await items.create({ id: "unlabelled", title: "U" });
    await engine.mailboxes.signal("team:t", { reason: "for another worker" });
    await host.items.ready();
    clock.advance(1);
    const head = await engine.head();
    Object.assign(calls, { read: 0, write: 0 });

    start(() => {}, { labels: ["x"] });
    start(() => {}, { kind: "agent" }, "mailboxes");
    // Only real time can show that nothing happens.
    await sleep(400);

    expect(await engine.head()).toEqual(head);
    expect(calls.write).toBe(0);
    expect(calls.read).toBeLessThanOrEqual(4);
    const began = performance.now();
    clock.advance(40 * dayMs);
    await until("later", completed);
    expect(performance.now() - began, "sooner than its slow poll").toBeLessThan(4000);
  });

  test("reports a store that fails at the claim or the settling, and handles the item once", async () => {
    const failing = new Set([1, 2, 4]);
    let appends = 0;
    const flaky = (inner) =>
      beforeWrite(inner, "append", () => {
        if (failing.has(++appends)) throw new FoldworkError("storage", "disk on fire");
      });
    const { start, until } = await workersOn(store, { a: {} }, flaky);
    const seen = [];
    const { errors } = start(({ id }) => seen.push(id));
    await until("a", { ...completed, attempts: 0 });
    expect(seen).toEqual(["a"]);
    expect(errors.map(({ code }) => code)).toEqual(Array(3).fill("storage"));
  });

  test("reports one unreadable row among 100 by its key, once, and serves the other 99", async () => {
    const { site, host, items, start } = await workersOn(store, {}, (same) => same);
    await items.import(range(100, 199).map((n) => ({ id: `i${n}`, title: "I" })));
    await damage(site, "items", "i100");
    const { errors } = start(() => {}, { concurrency: 100 });
    await expect.poll(() => host.items.counts()).toMatchObject({ completed: 99 });
    expect(errors).toMatchObject([{ code: "corrupt", details: { key: "i100" } }]);
  });

  test("of mailboxes passes over an unreadable one", async () => {
    const { site, engine, start } = await workersOn(store, {}, (same) => same);
    await engine.mailboxes.signal("agent:a", { reason: "one" });
    await engine.mailboxes.signal("agent:b", { reason: "two" });
    await damage(site, "mailboxes", "agent:a");
    const { handler, called } = holding();
    const { errors } = start(handler, {}, "mailboxes");
    expect((await called(1)).work.target).toBe("agent:b");
    expect(errors).toMatchObject([{ code: "corrupt", details: { key: "agent:a" } }]);
  });

  test("goes on when recording what is due needs a row that is unreadable", async () => {
    const plan = { epic: {}, dying: { parent: "epic", retry: { maxAttempts: 1 } }, fine: {} };
    const work = await workersOn(store, plan, (same) => same);
    const { site, engine, clock, lease, start, until, inMs } = work;
    await lease("dying", { leaseMs: 1000 });
    await engine.attention.bind({ id: "paused", itemId: "epic", target: "agent:a" });
    await engine.attention.pause("paused", { until: inMs(1000) });
    await engine.attention.bind({ id: "occupant", itemId: "epic", target: "agent:a" });
    await damage(site, "items", "epic");
    await damage(site, "attention", "occupant");
    clock.advance(1000);

    const { errors } = start(() => {});

    await until("fine", completed);
    expect(errors.map(({ details }) => details.key).sort()).toEqual(["epic", "occupant"]);
  });

  test("notices a lost lease behind a held row that has become unreadable", async () => {
    const { site, items, start } = await workersOn(store, { a: {}, b: {} }, (same) => same);
    const { handler, called } = holding();
    const { errors } = start(handler, { concurrency: 2 });
    const { signal } = await called(2);
    await damage(site, "items", "a");
    await items.block("b", { force: true });
    await expect.poll(() => signal.reason).toMatchObject({ code: "lease_lost" });
    await expect
      .poll(() => errors.map(({ code }) => code).sort())
      .toEqual(["corrupt", "lease_lost"]);
  });
});
