import { describe, expect, test } from "vitest";
import { range, record } from "../support/observe.ts";
import { node } from "../support/processes.ts";
import { noted, spend, spent } from "../support/spending.js";
import { stores } from "../support/stores.ts";

const idsOf = async (page) => (await page).rows.map(({ id }) => id);

describe.each(stores)("live queries on $name", (store) => {
  /** Watches one team's total, and counts the query's runs. */
  async function watching(team = "core") {
    const site = await store.site();
    const engine = await site.open({ projections: [spend] });
    const query = { runs: 0 };
    const { values } = record(
      engine.watch(async (view) => {
        const row = await view.projection(spend).get(team);
        query.runs++;
        return row?.cents ?? 0;
      }),
    );
    await expect.poll(() => values).toEqual([0]);
    return { site, engine, query, values };
  }

  test("one emits now, and again only when its answer changes", async () => {
    const { engine, query, values } = await watching();
    await engine.append(spent("web", 1));
    await expect.poll(() => query.runs).toBe(2);
    await engine.append(spent("core", 5));
    await expect.poll(() => values).toEqual([0, 5]);
  });

  test("it is not run again for other projections or other namespaces", async () => {
    const { engine, query, values } = await watching();
    await engine.append(noted());
    await engine.items.create({ title: "Unrelated" });
    await engine.scope({ namespace: "other" }).append(spent("core", 1));
    await engine.append(spent("core", 5));
    await expect.poll(() => values).toEqual([0, 5]);
    expect(query.runs).toBe(2);
  });

  test("changes that come together share a rerun", async () => {
    const { engine, query, values } = await watching();
    await Promise.all(range(1, 200).map(() => engine.append(spent("core", 1))));
    await expect.poll(() => values.at(-1)).toBe(200);
    expect(query.runs).toBeLessThan(100);
  });

  test("it follows a process that does not know its projection", async () => {
    const { site, values } = await watching("t0");
    expect(await node(["test/scripts/spend.js", site.address, 8]).exited).toBe(0);
    await expect.poll(() => values.at(-1)).toBe(1 + 8);
  });

  test("it follows other namespaces when its query reaches them", async () => {
    const engine = await (await store.site()).open();
    const seen = record(engine.watch((view) => idsOf(view.items.list({ allNamespaces: true }))));
    await expect.poll(() => seen.values).toEqual([[]]);
    await engine.scope({ namespace: "other" }).items.create({ id: "a", title: "A" });
    await expect.poll(() => seen.values).toEqual([[], ["a"]]);
  });

  test.each([
    ["an item's start", { notBefore: "2026-02-10T00:00:00Z" }, ({ items }) => items.ready()],
    ["a deadline", { dueAt: "2026-02-09T00:00:00Z" }, ({ items }) => items.list({ overdue: true })],
  ])("it emits when %s comes, with nothing written", async (_, fields, query) => {
    const site = await store.site();
    const engine = await site.open();
    await engine.items.create({ id: "a", title: "A", ...fields });
    const seen = record(engine.watch((view) => idsOf(query(view))));
    await expect.poll(() => seen.values).toEqual([[]]);
    site.clock.set("2026-02-10T00:00:00Z");
    await expect.poll(() => seen.values).toEqual([[], ["a"]]);
  });

  test("a query's error reaches the subscriber, and so does a use of the engine", async () => {
    const engine = await (await store.site()).open();
    const run = (query) => engine.watch(query).forEach(() => {});
    await expect(run((view) => view.items.explain("a"))).rejects.toMatchObject({
      code: "not_found",
    });
    await expect(run(() => engine.items.ready())).rejects.toThrow(/use its view/);
  });
});
