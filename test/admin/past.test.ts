import { describe, expect, test } from "vitest";
import { spend, spendWith, spent, totalsOf } from "../support/spending.js";
import { stores } from "../support/stores.ts";

describe.each(stores)("time travel on $name", (store) => {
  /** Transactions end at seq 1, 3 and 4, on the hour at 0:00, 1:00 and 2:00. */
  async function history() {
    const site = await store.site();
    const engine = await site.open({ projections: [spend] });
    for (const amounts of [[1], [2, 4], [8]]) {
      await engine.append(amounts.map((cents) => spent("core", cents)));
      site.clock.advance(3_600_000);
    }
    return { site, engine };
  }

  test.each([
    [{ seq: 0 }, 0, {}],
    [{ seq: 2 }, 1, { core: 1 }],
    [{ seq: 3 }, 3, { core: 7 }],
    [{ time: "2025-01-01T00:00:00Z" }, 0, {}],
    [{ time: "2026-01-01T00:59:59.999Z" }, 1, { core: 1 }],
    [{ time: "2026-01-01T03:00:00+02:00" }, 3, { core: 7 }],
    [{ time: new Date("2030-01-01") }, 4, { core: 15 }],
  ])("at(%j) is the last whole transaction by then", async (moment, seq, totals) => {
    const past = await (await history()).engine.at(moment);
    expect(past.seq).toEqual(seq);
    expect(await totalsOf(past)).toEqual(totals);
  });

  test("queries run on that moment's clock", async () => {
    const site = await store.site();
    const engine = await site.open();
    await engine.items.create({ id: "a", title: "A", notBefore: "2026-01-02T00:00:00Z" });
    site.clock.set("2026-02-01T00:00:00Z");
    const readyAt = async (moment) => (await (await engine.at(moment)).items.ready()).rows.length;
    expect(await readyAt({ seq: 1 })).toBe(0);
    expect(await readyAt({ time: "2026-01-02T00:00:00Z" })).toBe(1);
  });

  test("indexes, counts and histories stop there too, whatever is written later", async () => {
    const { engine } = await history();
    await engine.items.create({ id: "a", title: "A" });
    const then = await engine.items.history("a");
    const past = await engine.at({ seq: await engine.head() });
    await engine.items.close("a");
    await engine.append(spent("web", 15));
    expect(await past.items.history("a")).toEqual(then);
    expect(await past.items.counts()).toMatchObject({ open: 1, completed: 0 });
    expect(await past.projection(spend).count({ index: "byCents", equals: [15] })).toBe(1);
  });

  test("a projection written today answers for the past, and stores nothing", async () => {
    const { site } = await history();
    const recent = spendWith({ name: "recent" });
    const engine = await site.open({ projections: [recent] });
    expect(await totalsOf(await engine.at({ seq: 3 }), recent)).toEqual({ core: 7 });
    expect(await site.sql("select id from foldwork_catalog where name = 'recent'")).toEqual([]);
  });

  test("a view keeps to its scope, has no commands, and is dead once closed", async () => {
    const { engine } = await history();
    const past = await engine.scope({ realm: "acme" }).at({ seq: 4 });
    expect(await totalsOf(past)).toEqual({});
    expect(past.append).toBeUndefined();
    expect(past.items.create).toBeUndefined();
    await past.close();
    await expect(totalsOf(past)).rejects.toMatchObject({ code: "closed" });
  });

  test.each([{}, { seq: 5 }, { seq: -1 }, { seq: 1, time: new Date(0) }, { time: "noon" }])(
    "at(%j) is refused",
    async (moment) => {
      const { engine } = await history();
      await expect(engine.at(moment)).rejects.toMatchObject({ code: "invalid_input" });
    },
  );
});
