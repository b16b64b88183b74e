import { defineEvent, defineProjection, remove } from "foldwork";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { Spent, spend, spent } from "../support/spending.js";
import { stores } from "../support/stores.ts";

const Tagged = defineEvent({
  type: "page.tagged",
  schema: z.object({ id: z.string(), tags: z.array(z.string()) }),
  stream: ({ id }) => `page/${id}`,
});
const tagged = (id, ...tags) => Tagged.of({ id, tags });
const pages = defineProjection({
  name: "pages",
  version: 1,
  initial: () => ({ tags: [] }),
  indexes: {
    tag: { each: (row) => row.tags.map((tag) => [tag]), counted: true, across: "realms" },
    size: { by: (row) => [row.tags.length], across: "namespaces" },
    first: (row) => (row.tags.length > 1 ? [row.tags[0]] : undefined),
  },
}).on(Tagged, {
  key: (event) => event.data.id,
  reduce(row, event) {
    row.tags = event.data.tags;
    if (row.tags.length === 0) return remove;
  },
});

const keysOf = async (page) => (await page).rows.map(({ key }) => key);

describe.each(stores)("queries on $name", (store) => {
  const open = async (...projections) => (await store.site()).open({ projections });
  const counter = (handler) =>
    defineProjection({ name: "counter", version: 1, initial: () => ({ n: 0 }) }).on(Spent, {
      reduce: (row) => void row.n++,
      ...handler,
    });

  test("a row's key is its event's stream by default", async () => {
    const byStream = counter({});
    const engine = await open(byStream);
    await engine.append([spent("core"), spent("core")]);
    expect(await engine.projection(byStream).list()).toEqual({
      rows: [{ key: "team/core", row: { n: 2 } }],
      seq: 2,
    });
  });

  test("an event whose key is undefined is skipped", async () => {
    const large = counter({ key: ({ data }) => (data.cents > 9 ? data.team : undefined) });
    const engine = await open(large);
    await engine.append([spent("small", 9), spent("large", 10)]);
    expect(await keysOf(engine.projection(large).list())).toEqual(["large"]);
  });

  test("an event with several keys reaches each row once, and tuples list by prefix", async () => {
    const both = counter({
      keys: ({ data }) => [["all"], ["team", data.team], ["team", data.team]],
    });
    const engine = await open(both);
    await engine.append([spent("web"), spent("core")]);
    expect(await engine.projection(both).get(["all"])).toEqual({ n: 2 });
    expect((await engine.projection(both).list({ equals: ["team"] })).rows).toEqual([
      { key: ["team", "core"], row: { n: 1 } },
      { key: ["team", "web"], row: { n: 1 } },
    ]);
  });

  test("a row removed after being mutated leaves no entry and no count", async () => {
    const engine = await open(pages);
    await engine.append(tagged("a", "x", "y"));
    await engine.append(tagged("a"));
    const reader = engine.projection(pages);
    expect(await reader.get("a")).toBeUndefined();
    expect(await reader.list({ index: "tag" })).toEqual({ rows: [], seq: 2 });
    expect(await reader.groups({ index: "tag" })).toEqual({ rows: [], seq: 2 });
  });

  test("an `each` index lists a row under every tuple, and follows its changes", async () => {
    const engine = await open(pages);
    await engine.append([tagged("a", "x", "y", "y"), tagged("b", "y")]);
    await engine.append(tagged("a", "y", "z", "z"));
    const reader = engine.projection(pages);
    expect(await keysOf(reader.list({ index: "tag", equals: ["y"] }))).toEqual(["a", "b"]);
    expect((await reader.groups({ index: "tag" })).rows).toEqual([
      { key: "y", count: 2 },
      { key: "z", count: 1 },
    ]);
  });

  test("an index that gives undefined leaves the row out", async () => {
    const engine = await open(pages);
    await engine.append([tagged("a", "x"), tagged("b", "x", "y")]);
    expect(await keysOf(engine.projection(pages).list({ index: "first" }))).toEqual(["b"]);
  });

  test("an index reaches across scopes as far as it is declared to, and no further", async () => {
    const engine = await open(pages);
    const acme = engine.scope({ realm: "acme" });
    await engine.append(tagged("a", "x"));
    await engine.scope({ namespace: "other" }).append(tagged("a", "x"));
    await acme.append(tagged("a", "x"));
    const reader = engine.projection(pages);
    const query = { index: "tag", equals: ["x"] };

    expect(await reader.count(query)).toBe(1);
    expect(await reader.count({ ...query, allNamespaces: true })).toBe(2);
    expect(await reader.count({ ...query, allRealms: true })).toBe(3);
    expect((await acme.projection(pages).list({ ...query, allNamespaces: true })).rows).toEqual([
      { key: "a", row: { tags: ["x"] }, realm: "acme", namespace: "default" },
    ]);
    await expect(acme.projection(pages).list({ ...query, allRealms: true })).rejects.toMatchObject({
      code: "forbidden",
    });
    await expect(reader.list({ index: "size", allRealms: true })).rejects.toThrow(/"realms"/);
    await expect(reader.list({ index: "first", allNamespaces: true })).rejects.toThrow(/across/);
  });

  test("a transaction's lists and counts hold its own writes", async () => {
    const engine = await open(pages);
    await engine.append(tagged("a", "x"));
    const inside = await engine.transaction(async (tx) => {
      await tx.append([tagged("a", "y"), tagged("b", "y")]);
      return tx.projection(pages).groups({ index: "tag" });
    });
    expect(inside.rows).toEqual([{ key: "y", count: 2 }]);
  });

  test("rows are frozen all the way down", async () => {
    const engine = await open(pages);
    await engine.append(tagged("a", "x"));
    const row = await engine.projection(pages).get("a");
    expect(() => row.tags.push("y")).toThrow(TypeError);
  });

  test("a query that cannot be served is refused with the way out", async () => {
    const engine = await open(pages);
    await engine.append([tagged("a", "x"), tagged("b", "x")]);
    const reader = engine.projection(pages);
    const { next } = await reader.list({ index: "tag", limit: 1 });
    await expect(reader.list({ index: "tags" })).rejects.toThrow(/it has: tag, size, first/);
    await expect(reader.groups({ index: "size" })).rejects.toThrow(/counted: true/);
    await expect(reader.list({ index: "size", after: next })).rejects.toThrow(/same list/);
    await expect(reader.list({ limit: 1001 })).rejects.toMatchObject({ code: "limit_exceeded" });
    await expect(engine.projection(spend).get("a")).rejects.toThrow(/pass it to openEngine/);
  });
});
