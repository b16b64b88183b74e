import { describe, expect, test } from "vitest";
import { beforeWrite } from "../support/intercept.js";
import { statusOf } from "../support/observe.ts";
import { finished, node } from "../support/processes.ts";
import { noted, plainFold, spend, spending, spent, totalsOf } from "../support/spending.js";
import { collect, stores } from "../support/stores.ts";

/** The stored rows, read without catching them up. */
async function storedTotals(site) {
  const rows = await site.sql('select key, "row" from spend');
  return Object.fromEntries(rows.map(({ key, row }) => [key, JSON.parse(row).cents]));
}

describe.each(stores)("projections under strain on $name", (store) => {
  const dieBefore = (site, ...point) =>
    node(["test/scripts/die-before.js", site.address, ...point]).exited;

  test("a kill between rows and their checkpoint leaves the fold up to the checkpoint", async () => {
    const site = await store.site();
    const writer = await site.open();
    for (let batch = 0; batch < 4; batch++) await writer.append(spending(700));
    expect(await dieBefore(site, "read", "commit", 3)).toBe("SIGKILL");

    const events = await collect(writer.events());
    const { checkpoint } = await statusOf(writer, "spend");
    expect(checkpoint).toBe(700);
    expect(await storedTotals(site)).toEqual(plainFold(events.slice(0, checkpoint)));
    expect(await totalsOf(await site.open({ projections: [spend] }))).toEqual(plainFold(events));
  });

  test("a throw between rows and their checkpoint leaves the fold up to the checkpoint", async () => {
    const site = await store.site();
    const failOnce = ["disk on fire"];
    const engine = await site.open({
      projections: [spend],
      store: beforeWrite(site.store(), "commit", ({ state }) => {
        if (state.head === 1 && failOnce.length > 0) throw new Error(failOnce.pop());
      }),
    });
    await engine.append(spent("core", 1));
    await expect(engine.append(spent("core", 2))).rejects.toThrow("disk on fire");
    expect(await storedTotals(site)).toEqual({ core: 1 });
    await engine.append(spent("core", 4));
    expect(await totalsOf(engine)).toEqual({ core: 5 });
  });

  test.each([
    ["while it replays", "commit", 3],
    ["in the middle of the swap", "promoteTable", 1],
  ])("a rebuild killed %s leaves the old tables whole", async (_, method, nth) => {
    const site = await store.site();
    const engine = await site.open({ projections: [spend] });
    for (let batch = 0; batch < 4; batch++) await engine.append(spending(700));
    const before = { table: await site.table("spend"), totals: await totalsOf(engine) };
    expect(await dieBefore(site, "rebuild", method, nth)).toBe("SIGKILL");

    expect({ table: await site.table("spend"), totals: await storedTotals(site) }).toEqual(before);
    expect(await statusOf(engine, "spend")).toMatchObject({ lag: 0, rebuilding: 250 });
    expect((await engine.verify()).differences).toEqual([]);
    await engine.rebuild(["spend"]);
    expect(await statusOf(engine, "spend")).toMatchObject({ rebuilding: null });
    expect(await totalsOf(engine)).toEqual(before.totals);
  });

  test("a log of 120 MB rebuilds, and replays into the past, in a smaller heap", async () => {
    const site = await store.site();
    const engine = await site.open();
    const batch = Array(200).fill(noted("x".repeat(40_000)));
    for (let count = 0; count < 15; count++) await engine.append(batch);
    // The PostgreSQL driver holds each statement twice more on its way out.
    const heapMb = store.name === "SQLite" ? 64 : 100;
    const script = [
      `--max-old-space-size=${heapMb}`,
      "test/scripts/rebuild-notes.js",
      site.address,
    ];
    expect(await finished(node(script))).toMatchObject({ code: 0, stdout: "3000 3000\n" });
  });
});
