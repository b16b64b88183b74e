// One row that cannot be changed or read stops no other.
import { defineProjection, ItemReady } from "foldwork";
import { describe, expect, test } from "vitest";
import { range } from "../support/observe.ts";
import { keysOf, outboxOn } from "../support/outbox.ts";
import { queues } from "../support/queues.ts";
import { stores } from "../support/stores.ts";
import { workOn } from "../support/work.ts";

const picky = defineProjection({ name: "picky", version: 1, initial: () => ({}) }).on(ItemReady, {
  key: ({ data }) => (data.id === "poison" ? data.id : undefined),
  reduce() {
    throw new Error("a poisoned row");
  },
});

describe.each(stores)("on $name", (store) => {
  test("an item on which a projection throws is reported once and passed over", async () => {
    const { engine, items, clock, inMs } = await workOn(store, {}, { projections: [picky] });
    await items.create({ id: "poison", title: "P", priority: "critical", notBefore: inMs(1000) });
    const others = engine.scope({ realm: "acme" }).items;
    for (const number of range(1, 20)) await others.create({ title: `${number}` });
    await items.create({ id: "beside", title: "B" });
    clock.advance(1000);

    const { errors } = queues[0].start(engine, () => {}, { allRealms: true });

    await expect.poll(() => items.counts({ allRealms: true })).toMatchObject({ completed: 21 });
    expect(errors).toMatchObject([
      { code: "projection_failed", message: expect.stringContaining("a poisoned row") },
    ]);
  });

  test("a blocker completes although a projection throws on its dependent", async () => {
    const plan = { first: {}, poison: { blockedBy: ["first"] }, next: { blockedBy: ["first"] } };
    const { items } = await workOn(store, plan, { projections: [picky] });

    await items.close("first");

    expect(await items.claimNext({ owner: "agent:a" })).toMatchObject({ id: "next" });
  });

  test("work that is done is held, not repeated, when its dependent cannot be read", async () => {
    const { site, engine } = await workOn(store, { a: {}, b: { blockedBy: ["a"] } });
    await site.sql(`update ${await site.table("items")} set "row" = '{' where "key" = '"b"'`);
    const [host, calls] = [await site.open(), []];

    queues[0].start(host, ({ id }) => calls.push(id));

    const held = {
      status: "blocked",
      attempts: 0,
      reason: expect.stringContaining("its work is done"),
    };
    await expect.poll(() => host.items.get("a")).toMatchObject(held);
    await engine.rebuild();
    await engine.items.close("a");
    await expect.poll(() => calls).toEqual(["a", "b"]);
  });

  test("a task completes ahead of an unreadable one, which goes on once it is mended", async () => {
    const lane = { orderingKey: "lane" };
    const { site, engine, claim, held } = await outboxOn(store, { a: lane, b: lane, c: lane });
    await claim();
    const token = await held("a");
    await site.sql(`update ${await site.table("outbox")} set "row" = '{' where "key" = '"b"'`);
    const { outbox } = await site.open();

    expect(await outbox.complete("a", token)).toMatchObject({ status: "completed" });
    expect(await outbox.claim({ owner: "host:a" })).toEqual([]);

    await engine.rebuild();
    expect(keysOf(await outbox.claim({ owner: "host:a" }))).toEqual(["b"]);
  });

  test("a requestId never makes a valid claim fail, and its repeat gives the same", async () => {
    const { engine, items, refused } = await workOn(store, { big: { data: "x".repeat(600_000) } });
    await items.update("big", { description: "😀\0".repeat(60_000) });
    const task = { target: { backend: "mail" }, payload: "y".repeat(11_000) };
    await Promise.all(range(1, 100).map(() => engine.outbox.enqueue(task)));
    const calls = [
      () => items.claimNext({ owner: "agent:a", requestId: "item" }),
      () => engine.outbox.claim({ owner: "host:a", requestId: "tasks" }),
    ];

    const [item, tasks] = [await calls[0](), await calls[1]()];
    const head = await engine.head();

    expect(item.id).toBe("big");
    expect(tasks.length).toBe(100);
    expect(await calls[0]()).toEqual(item);
    expect(await calls[1]()).toEqual(tasks);
    expect((await engine.request("tasks")).result).toEqual(tasks);
    expect(await engine.head()).toBe(head);
    await refused("conflict", () => items.claimNext({ owner: "agent:b", requestId: "item" }));
  });
});
