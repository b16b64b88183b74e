import { describe, expect, test } from "vitest";
import { z } from "zod";
import { statusOf } from "../support/observe.ts";
import { failingOn, spend, spendWith, spent, totalsOf } from "../support/spending.js";
import { stores } from "../support/stores.ts";

const failing = spendWith({ reduce: failingOn(13) });
const healthy = spendWith({ name: "healthy" });

describe.each(stores)("faulty projections on $name", (store) => {
  /** The event that `failing` cannot fold is seq 3, in the middle of the second transaction. */
  async function halted() {
    const site = await store.site();
    const writer = await site.open();
    await writer.append(spent("core", 1));
    await writer.append([spent("core", 2), spent("web", 13), spent("core", 4)]);
    return { site, engine: await site.open({ projections: [failing, healthy] }) };
  }

  test("a reducer that throws inline fails its transaction and nothing else", async () => {
    const engine = await (await store.site()).open({ projections: [healthy, failing] });
    const [refused, accepted] = await Promise.allSettled([
      engine.append([spent("core", 1), spent("web", 13)]),
      engine.append(spent("core", 2)),
    ]);
    expect(refused.reason).toMatchObject({
      code: "projection_failed",
      details: { projection: "spend", key: "web" },
      cause: { message: "cannot add 13" },
    });
    expect(accepted.value).toEqual({ seq: 1 });
    expect(await totalsOf(engine, failing)).toEqual({ core: 2 });
    expect(await totalsOf(engine, healthy)).toEqual({ core: 2 });
  });

  test("one that throws in catch-up halts at the last whole transaction, and says where", async () => {
    const { site, engine } = await halted();
    await expect(engine.projection(failing).get("core")).rejects.toMatchObject({
      code: "projection_failed",
      details: { projection: "spend", key: "web", seq: 3 },
    });
    expect(await statusOf(await site.open(), "spend")).toMatchObject({
      checkpoint: 1,
      lag: 3,
      fault: { code: "projection_failed", key: "web", seq: 3 },
    });
    expect(await site.sql('select key, "row" from spend')).toEqual([
      { key: "core", row: '{"cents":1}' },
    ]);
  });

  test("everything else goes on beside a halted projection", async () => {
    const { engine } = await halted();
    await engine.append(spent("core", 8));
    await engine.items.create({ id: "a", title: "A" });
    expect(await totalsOf(engine, healthy)).toEqual({ core: 15, web: 13 });
    await expect(
      engine.transaction((tx) => tx.projection(failing).get("core")),
    ).rejects.toMatchObject({ code: "projection_failed" });
  });

  test("a fixed reducer recovers it, for the engine that halted too", async () => {
    const { site, engine } = await halted();
    await engine.append(spent("core", 8));
    const fixed = await site.open({ projections: [spend] });
    expect(await totalsOf(fixed)).toEqual({ core: 15, web: 13 });
    expect(await statusOf(fixed, "spend")).toMatchObject({ lag: 0, fault: null });
    expect(await totalsOf(engine, failing)).toEqual({ core: 15, web: 13 });
  });

  test.each([
    ["returns a row", () => ({ cents: 1 }), /returns nothing or `remove`/],
    ["is asynchronous", async () => {}, /must not be asynchronous/],
    ["stores a Date", (row) => void Object.assign(row, { when: new Date(0) }), /Date at when/],
    ["stores NaN", (row) => void Object.assign(row, { cents: Number.NaN }), /cents/],
  ])("a reducer that %s is refused", async (_, reduce, message) => {
    const engine = await (await store.site()).open({ projections: [spendWith({ reduce })] });
    await expect(engine.append(spent("core"))).rejects.toMatchObject({
      code: "projection_failed",
      message: expect.stringMatching(message),
    });
    expect(await engine.head()).toBe(0);
  });

  describe.each([
    ["is not JSON", "{oops"],
    ["fails its schema", '{"cents":"many"}'],
  ])("a row that %s", (_, text) => {
    const checked = spendWith({ schema: z.object({ cents: z.number() }) });
    async function damaged() {
      const site = await store.site();
      const engine = await site.open({ projections: [checked] });
      await engine.append([spent("a", 1), spent("b", 2), spent("c", 3)]);
      await site.sql(`update ${await site.table("spend")} set "row" = '${text}' where key = '"b"'`);
      return engine;
    }

    test("is corrupt, and named", async () => {
      const reader = (await damaged()).projection(checked);
      const named = { code: "corrupt", details: { projection: "spend", key: "b" } };
      await expect(reader.get("b")).rejects.toMatchObject(named);
      await expect(reader.list()).rejects.toMatchObject(named);
      expect(await reader.get("c")).toEqual({ cents: 3 });
    });

    test("is passed over and reported by a list with skipFaults", async () => {
      const reader = (await damaged()).projection(checked);
      for (const index of [undefined, "byCents"]) {
        expect(await reader.list({ index, skipFaults: true })).toMatchObject({
          rows: [{ key: "a" }, { key: "c" }],
          faults: [{ key: "b" }],
        });
      }
    });

    test("is mended by a rebuild", async () => {
      const engine = await damaged();
      await engine.rebuild(["spend"]);
      expect(await totalsOf(engine, checked)).toEqual({ a: 1, b: 2, c: 3 });
    });
  });
});
