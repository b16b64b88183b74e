import { describe, expect, test } from "vitest";
import { node } from "../support/processes.ts";
import { collect, stores } from "../support/stores.ts";
import { idsOf } from "../support/work.ts";

/** Lets eight processes go at the same moment, and gives the ids that they print. */
async function race(site, ...args) {
  const racers = Array.from({ length: 8 }, () =>
    node(["test/scripts/race.js", site.address, ...args]),
  );
  const spoken = ({ stdout, stderr }) => stdout + stderr !== "";
  await expect.poll(() => racers.every(spoken), { timeout: 45_000 }).toBe(true);
  for (const { child } of racers) child.stdin.end();

  for (const racer of racers) {
    expect(await racer.exited).toBe(0);
    expect(racer.stderr).toBe("");
  }
  return racers.flatMap((racer) => racer.lines().slice(1)).sort();
}

const tasks = (count) => Array.from({ length: count }, (_, index) => `task-${index + 1}`).sort();

describe.each(stores)("many processes on $name", (store) => {
  test("eight that create, migrate and write one new store at once meet no lock error", async () => {
    const site = await store.site();

    expect(await race(site, "create", 5)).toEqual(tasks(40));

    const engine = await site.open();
    expect(idsOf(await engine.items.list()).sort()).toEqual(tasks(40));
    expect((await engine.verify()).differences).toEqual([]);
  });

  test("eight that claim under one owner's name win each item once", async () => {
    const site = await store.site();
    const engine = await site.open();
    await engine.items.import(tasks(60).map((id) => ({ id, title: id })));

    expect(await race(site, "claim")).toEqual(tasks(60));

    const claims = await collect(engine.events({ types: ["item.claimed"] }));
    expect(claims.map(({ data }) => data.id).sort()).toEqual(tasks(60));
    expect((await engine.items.counts()).completed).toBe(60);
    expect((await engine.verify()).differences).toEqual([]);
  });

  test.each([
    ["before", 0],
    ["after", 1],
  ])(
    "a caller killed just %s its commit retries with its requestId, for one copy",
    async (side, survivors) => {
      const site = await store.site();
      expect(await node(["test/scripts/die-at-commit.js", site.address, side]).exited).toBe(
        "SIGKILL",
      );
      const engine = await site.open();
      expect((await engine.items.counts()).open).toBe(survivors);

      const item = await engine.items.create({ title: "Once" }, { requestId: "once" });

      expect((await engine.items.list()).rows).toEqual([item]);
      expect((await engine.verify()).differences).toEqual([]);
    },
  );
});
