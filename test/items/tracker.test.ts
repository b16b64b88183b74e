import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { stores } from "../support/stores.ts";
import { idsOf, itemStores, workOn } from "../support/work.ts";

const epic = {
  gate: {},
  epic: { blockedBy: ["gate"] },
  "part-10": { parent: "epic", priority: "high" },
  "part-2": { parent: "epic" },
  leaf: { parent: "part-2", blockedBy: ["part-10"] },
  other: { priority: "low" },
};

describe.each(itemStores)("a backlog on $name", (store) => {
  test("is searched in any case and accent, by word beginnings, and in scripts without spaces", async () => {
    const { items, refused } = await workOn(store, {
      a: { title: "Crème brûlée in der Straße" },
      b: { title: "Plan", description: "データベースの移行API and Łódź" },
      c: { title: "Done" },
      d: { title: "Creme" },
    });
    await items.comment("c", "the CRÈME was re-tried");
    await items.close("d");
    const found = async (words, filter?) => idsOf(await items.search(words, filter));

    expect(await found("creme")).toEqual(["a", "d", "c"]);
    expect(await found("creme", { status: "completed" })).toEqual(["d"]);
    for (const words of ["BRUL strasse", "bru\u0302le\u0301e"])
      expect(await found(words)).toEqual(["a"]);
    for (const words of ["移行", "ベース", "api", "lodz plan"])
      expect(await found(words)).toEqual(["b"]);
    expect(await found("done tried")).toEqual(["c"]);
    for (const words of ["reme", "ヘース", "creme plan"]) expect(await found(words)).toEqual([]);
    const { next } = await items.search("creme", { limit: 1 });
    expect(await found("creme", { after: next })).toEqual(["d", "c"]);
    await refused("invalid_input", () => items.search(".*"));
    await refused("invalid_input", () => items.comment("a", " "));
  });

  test("shows an epic's tree, and is filtered for triage", async () => {
    const { items, clock, lease, ready } = await workOn(store, epic);
    const listed = async (filter) => idsOf(await items.list(filter));
    expect(await listed({ gated: true })).toEqual(["epic", "leaf", "part-10", "part-2"]);
    expect(await listed({ under: "epic", priority: "medium" })).toEqual(["leaf", "part-2"]);
    expect(await ready({ priority: "low" })).toEqual(["other"]);
    expect(await ready({ priority: "high" })).toEqual([]);

    await items.close("gate");
    await items.close("part-10");
    await lease("leaf");
    expect(await listed({ staleMs: 1000 })).toEqual([]);
    clock.advance(1000);
    expect(await listed({ staleMs: 1000 })).toEqual(["leaf"]);
    await items.comment("leaf", "Still at it");
    expect(await listed({ staleMs: 1000 })).toEqual([]);
    const { counts, nodes } = await items.tree("epic");
    expect(counts).toMatchObject({ open: 1, in_progress: 1, completed: 1 });
    expect(
      nodes.map(
        ({ id, depth, finished, descendants }) => `${depth} ${id} ${finished}/${descendants}`,
      ),
    ).toEqual(["0 epic 1/3", "1 part-2 0/1", "2 leaf 0/0", "1 part-10 0/0"]);
    expect((await items.tree("epic", { depth: 0 })).nodes).toEqual([nodes[0]]);
  });

  test("explains an item down to who holds the root, and whose confirmation it lacks", async () => {
    const { items, lease } = await workOn(store, { ...epic, gate: { completion: "host" } });
    const roots = async () => (await items.explain("leaf")).roots;
    expect(await roots()).toMatchObject([{ id: "gate", ready: true }]);
    const { token } = await lease("gate");
    expect(await roots()).toMatchObject([{ id: "gate", ready: false, owner: "agent:a" }]);
    await items.submit("gate", { token });
    expect((await roots())[0].message).toContain("needs a confirmation by a host");
    expect((await items.explain("gate")).needs).toBe("a confirmation by a host:… owner");
  });

  test("says what changed since a seq or a time", async () => {
    const { items, clock, inMs } = await workOn(store, epic);
    const { seq } = await items.changes({ since: 0 });
    clock.advance(1000);
    await items.close("gate");
    await items.block("other");
    await items.create({ id: "new", title: "New" });
    for (const since of [seq, inMs(0)]) {
      expect(await items.changes({ since, limit: 1 })).toMatchObject({
        made: { items: [{ id: "new" }] },
        finished: { items: [{ id: "gate" }] },
        stuck: { items: [{ id: "other" }] },
        ready: { count: 2, items: [{ id: "new" }] },
      });
    }
    clock.advance(1);
    await items.import([{ id: "old", title: "Old", status: "completed" }]);
    expect(await items.changes({ since: inMs(0) })).toMatchObject({
      made: { count: 1 },
      finished: { count: 0 },
    });
  });

  test("merges data, labels a finished item on request, and knows an id by its ending", async () => {
    const { items, refused } = await workOn(store, {
      "t-1": { data: { a: { b: 1, c: 2 }, d: 3 } },
      "t-11": { data: 7 },
    });
    const merged = await items.update("t-1", { mergeData: { a: { c: null, e: [4] } } });
    expect(merged.data).toEqual({ a: { b: 1, e: [4] }, d: 3 });
    await refused("invalid_input", () => items.update("t-11", { mergeData: { a: 1 } }));
    await items.close("t-1");
    await refused("illegal_transition", () => items.update("t-1", { addLabels: ["x"] }));
    await items.update("t-1", { addLabels: ["x"], includeFinished: true });
    expect(idsOf(await items.list({ labels: ["x"], status: "completed" }))).toEqual(["t-1"]);

    expect(await Promise.all(["-1", "11", "2"].map((one) => items.resolve(one)))).toEqual([
      "t-1",
      "t-11",
      undefined,
    ]);
    expect((await refused("conflict", () => items.resolve("1"))).message).toContain(
      '"t-1", "t-11"',
    );
  });
});

const words = ["lease", "least", "Please", "log"];
const text = fc.subarray(words).map((some) => some.join(" "));
const graphs = fc.array(
  fc.record({
    title: text,
    comment: text,
    status: fc.constantFrom("open", "open", "open", "open", "blocked", "completed", "cancelled"),
    blockedBy: fc.array(fc.nat(11), { maxLength: 2 }),
    parent: fc.array(fc.nat(3), { maxLength: 2 }),
  }),
  { minLength: 12, maxLength: 12 },
);

/** For each live item, the live ones that cannot end before it, with no step through an item that is left out. */
function naiveLater(live, edges) {
  const ends = (kind, end, id, other) =>
    edges
      .filter((edge) => edge.kind === kind && edge[end] === id && live.includes(edge[other]))
      .map((edge) => edge[other]);
  const withDescendants = (id) => [
    id,
    ...ends("parent", "to", id, "from").flatMap(withDescendants),
  ];
  return (id) => [
    ...ends("blocks", "from", id, "to").flatMap(withDescendants),
    ...ends("parent", "from", id, "to"),
  ];
}

test.each(stores)(
  "search, the unblocking order and the longest chain agree with naive versions on $name",
  async (store) => {
    const { engine } = await workOn(store);
    const checks = [];
    let longest = 0;
    for (const [run, graph] of fc.sample(graphs, { seed: 18, numRuns: 12 }).entries()) {
      const { items } = engine.scope({ namespace: `n${run}` });
      await items.import(
        graph.map(({ title, comment, status, blockedBy, parent }, at) => ({
          ...{ id: `${at}`, title: `x ${title}`, status, evidence: [{ text: comment }] },
          blockedBy: blockedBy.filter((other) => other < at && other > 3).map(String),
          parent: parent.filter((other) => other < at).map(String),
        })),
      );
      checks.push(async () => {
        const { items: all, edges, ready } = await items.snapshot();
        for (const query of ["leas", "ple log", "ease"]) {
          const has = ({ title, comment }) =>
            query.split(" ").every((term) =>
              `${title} ${comment}`
                .toLowerCase()
                .split(" ")
                .some((word) => word.startsWith(term)),
            );
          expect(idsOf(await items.search(query)).sort()).toEqual(
            graph.flatMap((one, at) => (has(one) ? `${at}` : [])).sort(),
          );
        }

        const live = all.filter(({ closedAt }) => closedAt === null).map(({ id }) => id);
        const later = naiveLater(live, edges);
        const allLater = (id) => later(id).flatMap((next) => [next, ...allLater(next)]);
        expect(
          (await items.unblocking()).rows.map(({ item, unblocks }) => [item.id, unblocks]),
        ).toEqual(ready.map((id) => [id, new Set(allLater(id)).size]).sort((a, b) => b[1] - a[1]));

        const below = (id) =>
          edges
            .filter(({ kind, to }) => kind === "parent" && to === id)
            .flatMap(({ from }) => [from, ...below(from)]);
        const inEpic = live.filter((id) => below("0").includes(id));
        const next = naiveLater(inEpic, edges);
        const length = (id) => 1 + Math.max(0, ...next(id).map(length));
        const chain = idsOf(await items.longestChain("0"));
        expect(chain).toHaveLength(Math.max(0, ...inEpic.map(length)));
        for (const [at, id] of chain.slice(1).entries()) expect(next(chain[at])).toContain(id);
        longest = Math.max(longest, chain.length);
      });
    }
    for (const check of checks) await check();
    await engine.rebuild();
    for (const check of checks) await check();
    expect(longest).toBeGreaterThan(2);
  },
);
