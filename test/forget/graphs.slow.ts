// A large graph of finished items goes in many transactions, and the store is whole between them.
import fc from "fast-check";
import { defineJob } from "foldwork";
import { describe, expect, test } from "vitest";
import { range } from "../support/observe.ts";
import { collect, stores } from "../support/stores.ts";

const size = 260;

describe.each(stores)("compacting a large graph on $name", (store) => {
  /** A chain under one parent, with random links of every kind. Some items failed, so waits are left. */
  async function finishedGraph(seed) {
    const site = await store.site();
    const engine = await site.open();
    const id = fc.nat(size - 1).map((n) => `n${n}`);
    const kind = fc.constantFrom("related", "supersedes", "blocks");
    const links = fc.sample(fc.record({ kind, from: id, to: id }), { seed, numRuns: 60 });
    await engine.transaction(async ({ items, edges }) => {
      await items.create({ id: "epic", title: "Epic" });
      await items.createMany(
        range(0, size - 1).map((n) => ({
          id: `n${n}`,
          title: "Step",
          parent: "epic",
          blockedBy: n % 20 ? [`n${n - 1}`] : [],
        })),
      );
      for (const [at, link] of links.entries())
        await edges.link(link).then(
          () => at % 3 === 0 && edges.unlink(link),
          () => {},
        );
      for (const n of range(0, size - 1))
        await items.close(`n${n}`, { status: n % 7 ? "completed" : "failed", force: true });
    });
    const finish = async () => {
      await engine.items.close("epic");
      site.clock.advance(1000);
      return new Date(site.clock());
    };
    const left = async () => Object.values(await engine.items.counts()).reduce((a, b) => a + b);
    return { site, engine, finish, left };
  }

  /** Compacts until some of the graph has gone, calls `meanwhile`, and goes on. */
  async function interrupted({ engine, left }, before, meanwhile) {
    const all = await left();
    for (let slices = 1; (await left()) === all; slices++) {
      const life = new AbortController();
      let done = 0;
      const onProgress = () => ++done === slices && life.abort();
      await expect(
        engine.compact({ before, onProgress, signal: life.signal }),
      ).rejects.toMatchObject({ code: "aborted" });
    }
    expect(await left()).toBeGreaterThan(0);
    await meanwhile();
  }

  test.each([1, 2])(
    "keeps all until the last has finished, and verifies wherever it stops, seed %i",
    async (seed) => {
      const graph = await finishedGraph(seed);
      const { site, engine, finish, left } = graph;
      site.clock.advance(1000);
      expect((await engine.compact({ before: new Date(site.clock()) })).removed.items).toBe(0);
      const before = await finish();
      expect((await engine.compact({ before, dryRun: true })).removed.items).toBe(size + 1);
      await interrupted(graph, before, async () => {
        expect((await engine.verify()).differences).toEqual([]);
        const { items, edges } = await engine.items.snapshot();
        const ids = new Set(items.map(({ id }) => id));
        expect(edges.filter(({ from, to }) => !ids.has(from) || !ids.has(to))).toEqual([]);
      });
      await engine.compact({ before });
      expect(await collect(engine.events({ types: ["item.*", "edge.*"] }))).toEqual([]);
      expect([await left(), (await engine.verify()).ok]).toEqual([0, true]);
    },
  );

  test("keeps an item that gains a link while the graph is being removed", async () => {
    const { engine, finish } = await finishedGraph(3);
    const before = await finish();
    let linking;
    const onProgress = () => {
      linking ??= engine.items.create({ id: "late", title: "Late", blockedBy: ["epic"] });
    };
    await engine.compact({ before, onProgress });
    await linking;
    expect(await engine.items.get("epic")).toMatchObject({ dependents: 1 });
    expect((await engine.verify()).differences).toEqual([]);
  });

  test("removes a workflow before its children", async () => {
    const site = await store.site();
    const engine = await site.open();
    const child = defineJob({ name: "child", run() {} });
    const fan = defineJob({
      name: "fan",
      run: (_, { step }) => Promise.all(range(1, size).map((n) => step.call(`c${n}`, child))),
    });
    const worker = engine.workers.jobs({ owner: "w", concurrency: 64 }, [fan, child]);
    await engine.jobs.result(fan, (await engine.jobs.enqueue(fan, null, { id: "fan" })).id);
    await worker.stop();
    site.clock.advance(1000);
    const [before, left] = [
      new Date(site.clock()),
      async () => (await engine.items.counts()).completed,
    ];
    await interrupted({ engine, left }, before, async () => {
      expect(await engine.items.get("fan")).toBeUndefined();
      expect((await engine.verify()).differences).toEqual([]);
    });
    await engine.compact({ before });
    expect([await left(), (await engine.verify()).ok]).toEqual([0, true]);
  });
});
