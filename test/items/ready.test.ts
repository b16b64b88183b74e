import { describe, expect, test } from "vitest";
import { allRows } from "../support/stores.ts";
import { itemStores, workOn } from "../support/work.ts";

const announced = (events) =>
  events.filter(({ type }) => type === "item.ready").map(({ data }) => data.id);

describe.each(itemStores)("ready on $name", (store) => {
  test("the order is priority, then age, then id, and claimNext follows it", async () => {
    const { items, clock, ready } = await workOn(store, {
      z: {},
      y: {},
      idle: { priority: "backlog" },
    });
    clock.advance(1);
    await items.create({ id: "a", title: "A" });
    for (const priority of ["low", "high", "critical"]) {
      await items.create({ id: priority, title: priority, priority });
    }
    const order = ["critical", "high", "y", "z", "a", "low", "idle"];

    expect(await ready()).toEqual(order);
    for (const id of order) expect((await items.claimNext({ owner: "agent:a" })).id).toBe(id);
    expect(await items.claimNext({ owner: "agent:a" })).toBeUndefined();
  });

  test.each(["notBefore", "snoozedUntil"])(
    "%s passes without anything being written",
    async (field) => {
      const { engine, items, clock, inMs, ready, lease, refused } = await workOn(store);
      await items.create({ id: "a", title: "A", [field]: inMs(100) });
      const head = await engine.head();
      clock.advance(99);
      expect(await ready()).toEqual([]);
      expect((await items.explain("a")).ready).toBe(false);
      await refused("illegal_transition", () => lease("a"));

      clock.advance(1);

      expect(await ready()).toEqual(["a"]);
      expect((await items.explain("a")).ready).toBe(true);
      expect(await engine.head()).toBe(head);
      expect((await lease("a")).attempt).toBe(1);
    },
  );

  test("a deadline gates nothing", async () => {
    const { ready } = await workOn(store, {
      early: { dueAt: "2030-01-01T00:00:00Z" },
      late: { dueAt: "2020-01-01T00:00:00Z" },
    });

    expect(await ready()).toEqual(["early", "late"]);
  });

  test("items that time made ready take their places among the others, page after page", async () => {
    const notBefore = "2026-01-01T00:00:01Z";
    const { items, clock } = await workOn(store, {
      a: { notBefore },
      b: {},
      c: { notBefore },
      d: {},
      urgent: { notBefore, priority: "high" },
    });
    clock.advance(1000);

    const rows = await allRows(items.ready, { limit: 2 });

    expect(rows.map(({ id }) => id)).toEqual(["urgent", "a", "b", "c", "d"]);
  });

  test("becoming ready is an event, which the next claim records where time was the cause", async () => {
    const { items, clock, eventsOf } = await workOn(store, {
      a: {},
      b: { blockedBy: ["a"] },
      later: { notBefore: "2026-01-01T00:00:01Z" },
    });
    const claimNext = () => items.claimNext({ owner: "agent:a", labels: ["none"] });

    expect(announced(await eventsOf(() => items.close("a")))).toEqual(["b"]);
    clock.advance(1000);
    expect(announced(await eventsOf(claimNext))).toEqual(["later"]);
    expect(await eventsOf(claimNext)).toEqual([]);
  });

  test("a clock that steps back hides an item that was already announced", async () => {
    const { items, clock, ready } = await workOn(store, {
      a: { notBefore: "2026-01-01T00:00:00Z" },
    });

    clock.advance(-1);
    expect(await ready()).toEqual([]);
    expect(await items.readyCount()).toBe(0);
    expect(await items.claimNext({ owner: "agent:a" })).toBeUndefined();

    clock.advance(1);
    expect(await ready()).toEqual(["a"]);
    expect(await items.readyCount()).toBe(1);
  });

  test("ready and claimNext filter by all of some labels and by ancestor", async () => {
    const { items, ready, refused } = await workOn(store, {
      a: { labels: ["x", "y"] },
      epic: {},
      story: { parent: "epic" },
      deep: { parent: "story", labels: ["x"] },
      near: { parent: "epic", labels: ["x", "y"] },
    });

    expect(await ready({ labels: ["y", "x"] })).toEqual(["a", "near"]);
    expect(await ready({ under: "epic" })).toEqual(["deep", "near"]);
    expect(await ready({ under: "deep" })).toEqual([]);
    expect((await items.claimNext({ owner: "agent:a", under: "epic", labels: ["y"] })).id).toBe(
      "near",
    );
    await refused("not_found", () => ready({ under: "nobody" }));
  });

  test("ready is right after a grandparent is gated and freed and its child moves", async () => {
    const { items, edges, ready } = await workOn(store, {
      blocker: {},
      grand: {},
      home: {},
      parent: { parent: "grand" },
      child: { parent: "parent" },
    });
    const gating = { kind: "blocks", from: "blocker", to: "grand" };

    await edges.link(gating);
    expect(await ready()).toEqual(["blocker", "home"]);
    await edges.unlink(gating);
    expect(await ready()).toEqual(["blocker", "child", "home"]);
    await edges.link(gating);
    await edges.link({ kind: "parent", from: "child", to: "home" });
    expect(await ready()).toEqual(["blocker"]);
    await edges.unlink({ kind: "parent", from: "child", to: "parent" });
    expect(await ready()).toEqual(["blocker", "child"]);
    await items.close("blocker");
    expect(await ready()).toEqual(["child", "parent"]);
  });

  test("a hold on a parent, or a gated parent that is finished, does not gate a child", async () => {
    const { items, ready } = await workOn(store, {
      held: {},
      gated: { blockedBy: ["held"] },
      a: { parent: "held" },
      b: { parent: "gated" },
    });

    await items.block("held");
    await items.close("gated", { status: "cancelled" });
    expect(await ready()).toEqual(["a", "b"]);

    await items.reopen("gated");
    expect(await ready()).toEqual(["a"]);
  });
});

describe.each(itemStores)("explain on $name", (store) => {
  test("it gives every reason, with the items and times behind them", async () => {
    const { items, edges, lease, inMs } = await workOn(store, {
      a: { retry: { jitter: 0 } },
      blocker: {},
      parent: { blockedBy: ["blocker"] },
    });
    await items.fail("a", { token: (await lease("a")).token });
    await items.update("a", { notBefore: inMs(10), snoozedUntil: inMs(20) });
    await items.block("a");
    await edges.link({ kind: "blocks", from: "blocker", to: "a" });
    await edges.link({ kind: "parent", from: "a", to: "parent" });
    await items.create({ id: "child", title: "Child", parent: "a" });

    expect(await items.explain("a")).toMatchObject({
      ready: false,
      stranded: false,
      reasons: [
        { kind: "status", status: "blocked" },
        { kind: "blocker", id: "blocker", status: "open" },
        { kind: "live_child", id: "child" },
        { kind: "gated_parent", id: "parent" },
        { kind: "not_before", until: inMs(10) },
        { kind: "snoozed", until: inMs(20) },
        { kind: "retry_delay", until: inMs(1000) },
      ],
    });
  });

  test("it names who holds a claimed item, and refuses an unknown one", async () => {
    const { items, lease, inMs, refused } = await workOn(store, { a: {} });
    await lease("a", { leaseMs: 10 });

    expect((await items.explain("a")).reasons).toMatchObject([
      { kind: "claimed", owner: "agent:a", until: inMs(10) },
    ]);
    await refused("not_found", () => items.explain("nobody"));
  });

  test.each(["failed", "cancelled"])(
    "a %s blocker strands all that is downstream, until it completes",
    async (status) => {
      const { items, ready } = await workOn(store, {
        a: {},
        b: { blockedBy: ["a"] },
        c: { blockedBy: ["b"] },
        d: { parent: "c" },
      });

      await items.close("a", { status });

      expect(await ready()).toEqual([]);
      for (const id of ["b", "c", "d"]) {
        expect(await items.explain(id)).toMatchObject({ stranded: true, strandedBy: ["a"] });
      }
      await items.reopen("a");
      expect(await items.explain("d")).toMatchObject({ ready: false, stranded: false });
      await items.close("a");
      expect(await ready()).toEqual(["b"]);
    },
  );
});
