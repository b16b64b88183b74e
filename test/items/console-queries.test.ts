// The queries that draw a part of the graph, the flow of work and the newest first.

import { defineJob } from "foldwork";
import { describe, expect, test } from "vitest";
import { commandOn } from "../support/cli.ts";
import { served } from "../support/http.ts";
import { range } from "../support/observe.ts";
import { sqliteStore, stores } from "../support/stores.ts";

const minute = 60_000;
const idsOf = (rows) => rows.map(({ id }) => id);

describe.each(stores)("on $name", (store) => {
  test("a graph has the named items, those near them and only the edges among them", async () => {
    const { items } = await (await store.site()).open();
    for (const n of range(1, 5))
      await items.create({ id: `n${n}`, title: "Step", blockedBy: n > 1 ? [`n${n - 1}`] : [] });
    expect(await items.around(["n1", "n2", "n4", "none"])).toMatchObject({
      nodes: [{ id: "n1", ready: true }, { id: "n2", ready: false }, { id: "n4" }],
      edges: [{ kind: "blocks", from: "n1", to: "n2" }],
      truncated: false,
    });
    expect(idsOf((await items.around(["n2"], { depth: 2 })).nodes)).toEqual([
      "n2",
      "n3",
      "n1",
      "n4",
    ]);

    await items.createMany(range(1, 200).map(() => ({ title: "Part", parent: "n5" })));
    const { nodes, truncated } = await items.around(["n5"], { depth: 1 });
    expect(nodes.length).toBe(200);
    expect(truncated).toBe(true);
  });

  test("activity counts what finished in each interval, and how long it had waited", async () => {
    const { engine, site } = await served(store);
    const { items } = engine;
    await items.createMany(["a", "b", "c"].map((id) => ({ id, title: id })));
    for (const [id, status] of [
      ["a", "completed"],
      ["b", "failed"],
      ["c", "completed"],
    ]) {
      site.clock.advance(2 * minute);
      const { lease } = await items.claim(id, { owner: "w" });
      await items.close(id, { token: lease.token, status });
    }
    const { intervals } = await items.activity({ windowMs: 30 * minute });
    const none = [0, 0, null];
    expect(
      intervals.map(({ completed, failed, waitedMs }) => [completed, failed, waitedMs]),
    ).toEqual([
      ...Array(25).fill(none),
      ...[[1, 0, 2 * minute], none, [0, 1, null], none, [1, 0, 6 * minute]],
    ]);
  });

  test("activity names each kind of ready work of which none is being taken", async () => {
    const { engine, site } = await served(store);
    const { items, jobs } = engine;
    const { now: since } = await engine.status();
    const untaken = async () => (await items.activity()).untaken;
    await items.create({ title: "Grouped", group: "g" });
    for (const name of ["busy", "busy", "forgotten"])
      await jobs.enqueue(defineJob({ name, run() {} }), null);
    expect(await untaken()).toEqual([]);
    site.clock.advance(6 * minute);
    await jobs.claim({ owner: "w", jobs: ["busy"], limit: 1 });
    expect(await untaken()).toEqual([
      { job: null, since },
      { job: "forgotten", since },
    ]);
  });

  test("a list runs backwards across its pages, with and without an ancestor", async () => {
    const { engine, site } = await served(store);
    const { items } = engine;
    await items.create({ id: "top", title: "Top" });
    for (const n of range(1, 5)) {
      site.clock.advance(1);
      await items.create({ id: `n${n}`, title: "Part", parent: "top", labels: ["part"] });
      if (n % 2) await items.block(`n${n}`);
    }
    for (const filter of [{ labels: ["part"] }, { under: "top" }]) {
      const { rows, next: after } = await items.list({ ...filter, order: "desc", limit: 3 });
      const rest = await items.list({ ...filter, order: "desc", after });
      expect(idsOf([...rows, ...rest.rows])).toEqual(["n5", "n4", "n3", "n2", "n1"]);
      await expect(items.list({ ...filter, after })).rejects.toMatchObject({
        code: "invalid_input",
      });
    }
  });

  test("the feed gives the last events of a scope up to a seq, and a moment its seq and time", async () => {
    const { engine, site, ok, outcome } = await served(store);
    const heads = [];
    for (const n of range(1, 4)) {
      await engine.items.create({ id: `n${n}`, title: "Here" });
      heads.push({ seq: await engine.head(), now: (await engine.status()).now });
      site.clock.advance(minute);
      await engine.scope({ realm: "other" }).items.create({ title: "Elsewhere" });
    }
    const ids = async (query) =>
      (await ok(`/events?types=item.created&${query}`)).rows.map(({ data }) => data.id);
    expect(await ids("last=2")).toEqual(["n3", "n4"]);
    expect(await ids(`last=2&through=${heads[2].seq}`)).toEqual(["n2", "n3"]);
    expect(await ids(`last=9&through=${heads[1].seq}`)).toEqual(["n1", "n2"]);
    expect(await outcome("/events?last=0")).toBe("400 invalid_input");
    expect(await ok(`/moment?at=${heads[1].seq + 1}`)).toEqual(heads[1]);
    expect((await ok("/moment")).seq).toBe(await engine.head());
  });
});

test("the command prints some items' neighbours, and the activity", async () => {
  const { text } = commandOn((await sqliteStore.site()).address);
  await text("add", "First", "--id", "a");
  await text("add", "Second", "--id", "b", "--blocked-by", "a");
  expect(await text("around", "b", "--depth", "1")).toMatch(
    /^b \[open] Second\na \[ready] First\n {2}a blocks b/,
  );
  await text("close", "a");
  expect(await text("activity")).toMatch(/1 completed, 0 failed\n1 item completed or failed since/);
});
