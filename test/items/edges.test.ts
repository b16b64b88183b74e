import { describe, expect, test } from "vitest";
import { allRows } from "../support/stores.ts";
import { itemStores, workOn } from "../support/work.ts";

const four = { a: {}, b: {}, c: {}, d: {} };

/** Reads "a blocks b". */
function edge(words) {
  const [from, kind, to] = words.split(" ");
  return { kind, from, to };
}

const wordsOf = (rows) => rows.map(({ from, kind, to }) => `${from} ${kind} ${to}`);

describe.each(itemStores)("edges on $name", (store) => {
  test("an item waits for every blocker, until each completes or is unlinked", async () => {
    const { items, edges, ready } = await workOn(store, {
      a: {},
      b: {},
      c: { blockedBy: ["a", "b"] },
    });

    await items.close("a");
    await items.close("b", { status: "failed" });
    expect(await ready()).toEqual([]);

    await edges.unlink(edge("b blocks c"));
    expect(await ready()).toEqual(["c"]);
  });

  test("a child may have several parents, and each waits for it", async () => {
    const { items, ready } = await workOn(store, { a: {}, b: {}, c: { parent: ["a", "b"] } });
    expect(await ready()).toEqual(["c"]);

    await items.close("c", { status: "cancelled" });

    expect(await ready()).toEqual(["a", "b"]);
  });

  test.each(["related", "supersedes", "derived_from"])(
    "%s gates nothing and may loop",
    async (kind) => {
      const { edges, ready } = await workOn(store, { a: {}, b: {} });

      await edges.link({ kind, from: "a", to: "b" });
      await edges.link({ kind, from: "b", to: "a" });

      expect(await ready()).toEqual(["a", "b"]);
    },
  );

  test("a link that makes no sense is refused and appends nothing", async () => {
    const { engine, edges, refused } = await workOn(store, { a: {}, b: { blockedBy: ["a"] } });
    await engine.scope({ namespace: "team" }).items.create({ id: "elsewhere", title: "E" });

    await refused("invalid_input", () => edges.link(edge("a related a")));
    await refused("invalid_input", () => edges.link(edge("a likes b")));
    const twice = await refused("conflict", () => edges.link(edge("a blocks b")));
    await refused("not_found", () => edges.link(edge("nobody blocks a")));
    await refused("not_found", () => edges.link(edge("a related elsewhere")));
    const absent = await refused("not_found", () => edges.unlink(edge("b blocks a")));

    expect(twice.details).toEqual(edge("a blocks b"));
    expect(absent.details).toEqual(edge("b blocks a"));
    expect(absent.message).toBe('the blocks edge from "b" to "a" does not exist');
  });

  test("a list filters by either end and by kind, across pages", async () => {
    const { edges } = await workOn(store, four);
    const all = ["a blocks b", "a blocks c", "a related c", "b blocks c", "d parent c"];
    for (const words of all.toReversed()) await edges.link(edge(words));
    const list = async (filter) => wordsOf(await allRows(edges.list, { ...filter, limit: 1 }));

    expect(await list({})).toEqual(all);
    expect(await list({ from: "a" })).toEqual(all.slice(0, 3));
    expect(await list({ to: "c", kind: "blocks" })).toEqual(["a blocks c", "b blocks c"]);
    expect(await list({ from: "a", to: "c" })).toEqual(["a blocks c", "a related c"]);
    expect(await list({ kind: "parent" })).toEqual(["d parent c"]);
  });
});

describe.each(itemStores)("deadlocks on $name", (store) => {
  test.each([
    ["two items that block each other", ["a blocks b"], "b blocks a", "bab"],
    ["a longer cycle", ["a blocks b", "b blocks c"], "c blocks a", "cabc"],
    ["an item as its own ancestor", ["b parent a", "c parent b"], "a parent c", "cabc"],
    ["an item blocking its descendant", ["b parent a", "c parent b"], "a blocks c", "acba"],
    ["an item blocking its ancestor", ["b parent a", "c parent b"], "c blocks a", "cabc"],
    ["adopting one's blocker", ["a blocks b"], "a parent b", "bab"],
    ["being adopted by one's blocker", ["a blocks b"], "b parent a", "bab"],
    [
      "two families that wait crosswise",
      ["b parent a", "d parent c", "a blocks d"],
      "c blocks b",
      "cbadc",
    ],
  ])("%s is refused with the path", async (_, existing, closing, path) => {
    const { edges, refused } = await workOn(store, four);
    for (const words of existing) await edges.link(edge(words));

    const error = await refused("cycle", () => edges.link(edge(closing)));

    expect(error.details.path).toEqual([...path]);
    expect(error.message).toContain([...path].map((id) => `"${id}"`).join(" -> "));
  });

  test.each([
    ["a diamond", ["a blocks b", "a blocks c", "b blocks d", "c blocks d"]],
    ["siblings in order", ["b parent a", "c parent a", "b blocks c"]],
    ["a child of its own grandparent", ["b parent a", "c parent b", "c parent a"]],
    ["an outsider between two siblings", ["b parent a", "c parent a", "b blocks d", "d blocks c"]],
  ])("%s is allowed, and can be worked to the end", async (_, all) => {
    const { items, edges } = await workOn(store, four);
    for (const words of all) await edges.link(edge(words));

    for (let left = 4; left > 0; left--) {
      const { id, lease } = await items.claimNext({ owner: "agent:a" });
      await items.close(id, { token: lease.token });
    }

    expect((await items.counts()).completed).toBe(4);
  });

  test("finished items count too, and an unlinked edge does not", async () => {
    const { items, edges, refused, inMs } = await workOn(store, { a: {}, b: { blockedBy: ["a"] } });
    await items.close("a");
    await items.close("b");

    await refused("cycle", () => edges.link(edge("b blocks a")));
    await edges.unlink(edge("a blocks b"));
    expect(await edges.link(edge("b blocks a"))).toEqual({
      ...edge("b blocks a"),
      createdAt: inMs(0),
      realm: "default",
      namespace: "default",
    });
  });

  test("of two links that race to close a cycle, one wins", async () => {
    const { site, edges } = await workOn(store, { a: {}, b: {} });
    const other = await site.open();

    const outcomes = await Promise.allSettled([
      edges.link(edge("a blocks b")),
      other.edges.link(edge("b blocks a")),
    ]);

    expect(outcomes.map(({ reason }) => reason?.code ?? "linked").sort()).toEqual([
      "cycle",
      "linked",
    ]);
  });
});
