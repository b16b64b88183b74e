import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { statusOf } from "../support/observe.ts";
import { node } from "../support/processes.ts";
import {
  addCentsSlowly,
  failingOn,
  noted,
  plainFold,
  spend,
  spending,
  spendWith,
  spent,
  totalsOf,
} from "../support/spending.js";
import { collect, stores } from "../support/stores.ts";

const slow = spendWith({ reduce: addCentsSlowly });

describe.each(stores)("rebuild on $name", (store) => {
  async function longLog() {
    const site = await store.site();
    const engine = await site.open({ projections: [slow] });
    for (let batch = 0; batch < 3; batch++) await engine.append(spending(500));
    return { site, engine, totals: await totalsOf(engine) };
  }

  test.each([
    ["no events", [], {}],
    ["one event", [spent("core", 5)], { core: 5 }],
    ["only unrelated events", [noted(), noted()], {}],
  ])("it ends on a log with %s", async (_, events, totals) => {
    const engine = await (await store.site()).open({ projections: [spend] });
    await engine.append(events);
    const report = await engine.rebuild();
    expect(report.seq).toBe(events.length);
    expect(report.rebuilt).toContainEqual({ name: "spend", version: 1 });
    expect(await totalsOf(engine)).toEqual(totals);
  });

  test("it replaces only the named tables, reports progress and appends nothing", async () => {
    const { site, engine } = await longLog();
    const tables = async () => [await site.table("items"), await site.table("spend")];
    const before = await tables();
    const progress = [];
    const report = await engine.rebuild(["spend"], { onProgress: (one) => progress.push(one) });
    expect(report).toEqual({ seq: 1500, rebuilt: [{ name: "spend", version: 1 }], dropped: [] });
    expect((await tables()).map((name, at) => name === before[at])).toEqual([true, false]);
    expect(progress.length).toBeGreaterThan(1);
    expect(progress.at(-1)).toEqual({ done: 1500, total: 1500 });
    await expect(engine.rebuild(["spent"])).rejects.toThrow(/Known are: .*spend/);
  });

  test("reads and writes are served before it ends, and the new table has those writes", async () => {
    const { engine, totals } = await longLog();
    const rebuilding = engine.rebuild(["spend"]);
    const [{ seq }, read] = await Promise.all([engine.append(spent("new", 3)), totalsOf(engine)]);
    expect(read).toMatchObject(totals);
    expect((await rebuilding).seq).toBe(seq);
    expect(await totalsOf(engine)).toEqual({ ...totals, new: 3 });
  });

  test("an aborted rebuild leaves the old tables and no shadow", async () => {
    const { site, engine, totals } = await longLog();
    const catalog = await site.sql("select * from foldwork_catalog order by id");
    const stop = new AbortController();
    await expect(
      engine.rebuild(undefined, { signal: stop.signal, onProgress: () => stop.abort() }),
    ).rejects.toMatchObject({ code: "aborted" });
    expect(await site.sql("select * from foldwork_catalog order by id")).toEqual(catalog);
    expect(await totalsOf(engine)).toEqual(totals);
  });

  test("a reducer that throws during a rebuild keeps its old table", async () => {
    const site = await store.site();
    await (await site.open({ projections: [spend] })).append([spent("a", 1), spent("b", 13)]);
    const engine = await site.open({ projections: [spendWith({ reduce: failingOn(13) })] });
    await expect(engine.rebuild()).rejects.toMatchObject({
      code: "projection_failed",
      details: { projection: "spend", key: "b", seq: 2 },
    });
    expect(await totalsOf(engine)).toEqual({ a: 1, b: 13 });
    expect(await statusOf(engine, "spend")).toMatchObject({ fault: null, rebuilding: null });
  });

  test("of two rebuilds at once, one takes over", async () => {
    const { engine, totals } = await longLog();
    // Each checks the chain first, so on PostgreSQL either may be the later to begin.
    const outcomes = await Promise.allSettled([engine.rebuild(), engine.rebuild()]);
    expect(outcomes.map(({ status, reason }) => reason?.code ?? status).sort()).toEqual([
      "conflict",
      "fulfilled",
    ]);
    expect(await totalsOf(engine)).toEqual(totals);
  });

  test("beside writers it ends equal to a plain fold", async () => {
    const event = fc.tuple(fc.constantFrom("t0", "t1", "new"), fc.integer({ min: -9, max: 9 }));
    const writes = fc.array(fc.array(event, { minLength: 1, maxLength: 4 }), { minLength: 3 });
    const { site, engine } = await longLog();
    const writers = [engine, await site.open({ projections: [spend] }), await site.open()];
    const property = fc.asyncProperty(fc.tuple(writes, writes, writes), async (plans) => {
      const writing = plans.map(async (plan, at) => {
        for (const events of plan) await writers[at].append(events.map((one) => spent(...one)));
      });
      await Promise.all([engine.rebuild(["spend"]), ...writing]);
      const expected = plainFold(await collect(engine.events()));
      expect(await totalsOf(engine)).toEqual(expected);
      expect(await totalsOf(writers[1])).toEqual(expected);
    });
    await fc.assert(property, { seed: 1, numRuns: 6, endOnFailure: true });
    expect((await writers[1].verify()).differences).toEqual([]);
  });

  test("other processes write through rebuilds and verifies without a failure", async () => {
    const site = await store.site();
    const engine = await site.open({ projections: [spend] });
    const writers = ["inline", "unaware"].map((mode) =>
      node(["test/scripts/spend.js", site.address, 250, mode]),
    );
    await expect.poll(() => engine.head()).toBeGreaterThan(0);
    do {
      await engine.rebuild(["spend"]);
      expect((await engine.verify()).differences).toEqual([]);
    } while (writers.some(({ child }) => child.exitCode === null));
    expect(await Promise.all(writers.map(({ exited }) => exited))).toEqual([0, 0]);
    expect(await totalsOf(engine)).toEqual(plainFold(await collect(engine.events())));
  });
});
