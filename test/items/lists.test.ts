import { describe, expect, test } from "vitest";
import { allRows, collect } from "../support/stores.ts";
import { idsOf, itemStores, typesOf, workOn } from "../support/work.ts";

describe.each(itemStores)("listing items on $name", (store) => {
  test("a list goes by updatedAt, then id, and leaves out finished items unless asked", async () => {
    const { items, clock, lease } = await workOn(store, { d: {}, c: {}, b: {}, a: {} });
    await lease("c");
    clock.advance(1);
    await items.close("b");
    clock.advance(1);
    await items.block("a");

    expect(idsOf(await items.list())).toEqual(["c", "d", "a"]);
    expect(idsOf(await items.list({ includeFinished: true }))).toEqual(["c", "d", "b", "a"]);
    expect(idsOf(await items.list({ status: ["blocked", "completed"] }))).toEqual(["b", "a"]);
    expect(await items.counts()).toEqual({
      ...{ open: 1, in_progress: 1, in_review: 0, blocked: 1 },
      ...{ completed: 1, failed: 0, cancelled: 0 },
    });
  });

  test("filters by labels, owner and deadline hold alone and together", async () => {
    const dueAt = "2026-01-01T00:00:01Z";
    const { items, clock, lease } = await workOn(store, {
      a: { labels: ["x", "y"], dueAt },
      b: { labels: ["x"], dueAt },
      c: { labels: ["x", "y"] },
      done: { dueAt },
    });
    await lease("b");
    await lease("c");
    await lease("a", { owner: "agent:b" });
    await items.close("done");
    const list = async (filter) => idsOf(await items.list(filter));
    expect(await list({ overdue: true })).toEqual([]);
    clock.advance(1001);

    expect(await list({ labels: ["x", "y"] })).toEqual(["a", "c"]);
    expect(await list({ owner: "agent:a" })).toEqual(["b", "c"]);
    expect(await list({ overdue: true, includeFinished: true })).toEqual(["a", "b"]);
    expect(await list({ owner: "agent:a", labels: ["y"] })).toEqual(["c"]);
    expect(await list({ owner: "agent:a", overdue: true })).toEqual(["b"]);
  });

  test.each(["list", "ready"])("%s has pages of 100, and no cursor on the last", async (name) => {
    const { items } = await workOn(store);
    const ids = Array.from({ length: 200 }, (_, n) => `n${1000 + n}`);
    await items.import(ids.map((id) => ({ id, title: id })));

    const first = await items[name]();
    await items.close(ids[99]);
    const second = await items[name]({ after: first.next });

    expect(idsOf(first)).toEqual(ids.slice(0, 100));
    expect(idsOf(second)).toEqual(ids.slice(100));
    expect(second.next).toBeUndefined();
  });

  test("a cursor from elsewhere, an unknown filter and a bad limit are refused", async () => {
    const { items, refused } = await workOn(store, { a: {}, b: {} });
    const { next } = await items.ready({ limit: 1 });

    for (const filter of [{ after: next }, { after: "nonsense" }, { label: "x" }, { limit: 0 }]) {
      await refused("invalid_input", () => items.list(filter));
    }
    await refused("limit_exceeded", () => items.list({ limit: 1001 }));
  });

  test("an item's history is its own events, oldest first, across pages", async () => {
    const { items, lease } = await workOn(store, { a: {}, b: {} });
    await items.close("a", { token: (await lease("a")).token });

    const events = await allRows((page) => items.history("a", page), { limit: 3 });

    expect(typesOf(events)).toEqual(["item.created", "item.ready", "item.claimed", "item.closed"]);
  });

  test("a feed carries on exactly where a snapshot was read", async () => {
    const { engine, items, eventsOf } = await workOn(store, {
      a: {},
      b: { blockedBy: ["a"] },
      c: {},
    });
    await items.close("c");

    const snapshot = await items.snapshot();
    const since = await eventsOf(() => engine.items.close("a"));

    expect(snapshot).toMatchObject({
      items: [{ id: "a", status: "open" }, { id: "b" }, { id: "c", status: "completed" }],
      edges: [{ kind: "blocks", from: "a", to: "b" }],
      ready: ["a"],
    });
    expect(await collect(engine.events({ after: snapshot.seq }))).toEqual(since);
  });
});

describe.each(itemStores)("items in scopes on $name", (store) => {
  async function scopes() {
    const work = await workOn(store, { a: { labels: ["x"] } });
    const team = work.engine.scope({ namespace: "team" });
    const abroad = work.engine.scope({ realm: "abroad" });
    await team.items.create({ id: "a", title: "Team's", priority: "high", labels: ["x"] });
    await abroad.items.create({ id: "a", title: "Abroad", priority: "critical" });
    return { ...work, team, abroad };
  }
  const titles = (rows) => rows.map(({ title }) => title);

  test("the same id names another item in each scope", async () => {
    const { items, team, abroad, ready } = await scopes();

    await team.items.close("a");

    expect(await ready()).toEqual(["a"]);
    expect(await abroad.items.get("a")).toMatchObject({ realm: "abroad", status: "open" });
    expect((await items.counts()).completed).toBe(0);
    expect(typesOf((await items.history("a")).rows)).not.toContain("item.closed");
  });

  test("allNamespaces covers the realm and stops at its border", async () => {
    const { items, abroad } = await scopes();
    const wide = { allNamespaces: true, limit: 1 };

    expect(titles(await allRows(items.ready, wide))).toEqual(["Team's", "a"]);
    expect(titles(await allRows(items.list, { ...wide, labels: ["x"] }))).toEqual(["a", "Team's"]);
    expect(titles(await allRows(abroad.items.list, wide))).toEqual(["Abroad"]);
    expect((await items.counts({ allNamespaces: true })).open).toBe(2);
  });

  test("a claim across scopes is recorded where its item lives", async () => {
    const { items, team, abroad } = await scopes();

    const near = await items.claimNext({ owner: "agent:a", allNamespaces: true });
    const far = await items.claimNext({ owner: "agent:a", allRealms: true });

    expect(await team.items.get("a")).toEqual(near);
    expect(await abroad.items.get("a")).toEqual(far);
    expect((await items.get("a")).status).toBe("open");
  });

  test("a scoped handle cannot reach another realm", async () => {
    const { abroad, refused } = await scopes();

    await refused("forbidden", () => abroad.items.ready({ allRealms: true }));
    await refused("forbidden", () => abroad.items.claimNext({ owner: "agent:a", allRealms: true }));
    await refused("forbidden", async () => abroad.scope({ realm: "default" }));
  });
});
