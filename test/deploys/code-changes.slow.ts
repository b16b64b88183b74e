import { defineProjection } from "foldwork";
import { describe, expect, test } from "vitest";
import { createTables, typedSpend } from "../support/application.js";
import { record } from "../support/observe.ts";
import {
  failingOn,
  Noted,
  noted,
  spend,
  spending,
  spendWith,
  spent,
  totalsOf,
} from "../support/spending.js";
import { stores } from "../support/stores.ts";

const doubled = spendWith({
  reduce: (row, { data }) => {
    row.cents += 2 * data.cents;
  },
});
const reworded = spendWith({
  reduce: (r, e) => {
    r.cents = e.data.cents + r.cents;
  },
});
const soon = { timeout: 20_000, interval: 50 };

describe.each(stores)("a reducer that changes under the same version, on $name", (store) => {
  async function foldedBy(first, events = [spent("core")]) {
    const site = await store.site();
    const reported = [];
    const open = (projection) =>
      site.open({ projections: [projection], onError: ({ message }) => reported.push(message) });
    const old = await open(first);
    await old.append(events);
    return { site, old, open, reported, table: () => site.table("spend") };
  }

  test("is checked again before its next use when older code has rebuilt the table", async () => {
    const { old, open } = await foldedBy(spend);
    await old.scope({ realm: "gone" }).append(spent("web"));
    const engine = await open(doubled);
    expect(await totalsOf(engine, doubled)).toEqual({ core: 2 });
    await old.eraseRealm("gone", { reason: "asked" });
    expect(await totalsOf(engine, doubled)).toEqual({ core: 2 });
  });

  test.each([
    ["a query", async (engine) => expect(await totalsOf(engine, doubled)).toEqual({ core: 2 })],
    [
      "a get",
      async (engine) => expect(await engine.projection(doubled).get("core")).toEqual({ cents: 2 }),
    ],
    [
      "a transaction",
      async (engine) =>
        expect(await engine.transaction((tx) => totalsOf(tx, doubled))).toEqual({ core: 2 }),
    ],
    ["an append", (engine) => engine.append(spent("web"))],
  ])("is rebuilt and reported before %s", async (_, use) => {
    const { old, open, reported } = await foldedBy(spend);
    await old.close();
    const engine = await open(doubled);
    await use(engine);
    expect((await engine.verify()).differences).toEqual([]);
    expect(reported).toEqual([
      expect.stringMatching(/"spend" version 1 was rebuilt.*"cents" differed at key "core"/),
    ]);
  });

  test("changes nothing by opening or verifying", async () => {
    const { old, open, table } = await foldedBy(spend);
    const before = await table();
    expect((await (await open(doubled)).verify()).ok).toBe(false);
    expect(await table()).toBe(before);
    expect(await totalsOf(old)).toEqual({ core: 1 });
  });

  test("keeps its table, and says nothing, if the rows are the same", async () => {
    const { old, open, reported, table } = await foldedBy(spend);
    const before = await table();
    await old.close();
    for (const projection of [reworded, spend, reworded]) {
      const engine = await open(projection);
      await engine.append(spent("core"));
      await engine.close();
    }
    expect(await table()).toBe(before);
    expect(reported).toEqual([]);
  });

  test("is rebuilt again by a rollback", async () => {
    const { old, open } = await foldedBy(spend);
    await old.close();
    for (const [projection, core] of [
      [doubled, 2],
      [spend, 1],
      [doubled, 2],
    ]) {
      const engine = await open(projection);
      expect(await totalsOf(engine, projection)).toEqual({ core });
      await engine.close();
    }
  });

  test("has its new index and its new event before they are used", async () => {
    const { old, open } = await foldedBy(spend, [spent("core", 5), noted()]);
    const indexed = spendWith({ indexes: { negated: (row) => [-row.cents] } });
    const engine = await open(indexed);
    expect(await engine.projection(indexed).count({ index: "negated", equals: [-5] })).toBe(1);
    await expect(old.projection(spend).count({ index: "byCents" })).rejects.toThrow(
      "other events or indexes",
    );
    expect(await totalsOf(old)).toEqual({ core: 5 });

    const wider = spend.on(Noted, { key: () => "notes", reduce: (row) => void row.cents++ });
    expect(await totalsOf(await open(wider), wider)).toEqual({ core: 5, notes: 1 });
  });

  test("ends as the newer code's fold in a rolling deploy, although the rows were equal at first", async () => {
    const capped = spendWith({
      reduce: (row, { data }) => {
        row.cents += Math.min(10, data.cents);
      },
    });
    const { old, open, reported } = await foldedBy(spend);
    const next = await open(capped);
    const watched = record(next.watch((view) => totalsOf(view, capped)));
    await expect.poll(() => watched.values).toEqual([{ core: 1 }]);
    const restarted = await open(spend);
    await restarted.append(spent("core", 50));
    await old.append(spent("core", 70));

    await expect.poll(() => watched.values.at(-1), soon).toEqual({ core: 21 });
    expect(await totalsOf(restarted)).toEqual({ core: 21 });
    expect(await totalsOf(await open(spend))).toEqual({ core: 21 });
    expect(reported).toEqual([expect.stringContaining("was rebuilt")]);
  });

  test("goes back to the code that stays, when a canary has gone", async () => {
    const { old, open } = await foldedBy(spend);
    const canary = await open(doubled);
    expect(await totalsOf(canary, doubled)).toEqual({ core: 2 });
    await canary.close();
    await expect.poll(() => totalsOf(old), soon).toEqual({ core: 1 });
  }, 30_000);

  test("keeps serving a long log, and swaps the table in afterwards", async () => {
    const { old, open } = await foldedBy(spend, [...spending(10_001), spent("core")]);
    await old.close();
    const engine = await open(doubled);
    const core = () => engine.projection(doubled).get("core");
    expect(await core()).toEqual({ cents: 1 });
    await expect.poll(core, soon).toEqual({ cents: 2 });
  }, 30_000);

  test("keeps the table and says why, if the new code cannot fold the log", async () => {
    const { old, open, reported } = await foldedBy(spend);
    await old.close();
    const failing = spendWith({ reduce: failingOn(1) });
    expect(await totalsOf(await open(failing), failing)).toEqual({ core: 1 });
    expect(reported).toEqual([expect.stringMatching(/could not be checked.*cannot add 1/)]);

    const reshaped = spendWith({ reduce: failingOn(1), indexes: {} });
    const engine = await open(reshaped);
    await expect(totalsOf(engine, reshaped)).rejects.toThrow(/could not be rebuilt.*cannot add 1/);
    expect(await engine.items.create({ title: "Goes on" })).toMatchObject({ status: "open" });
  });

  test("rewrites its typed table before a statement reads it", async () => {
    const site = await store.site();
    await site.open();
    const tables = await createTables(site);
    const old = await site.open({ projections: [typedSpend(tables)] });
    await old.append(spent("core"));
    await old.close();
    const row = ({ cents }, { key }) => ({ id: key, cents });
    const engine = await site.open({
      projections: [spendWith({ table: { target: tables.totals, row } })],
    });
    expect(await engine.db.select().from(tables.totals)).toEqual([
      { id: "core", cents: 1, note: null },
    ]);
  });

  test("is checked once in a table that has no fingerprint, as earlier releases left it", async () => {
    const { site, old, open } = await foldedBy(spend);
    await old.close();
    await site.sql("delete from foldwork_facts where name = 'fingerprints'");
    expect(await totalsOf(await open(doubled), doubled)).toEqual({ core: 2 });
  });

  test("a dropped projection's name can be used afresh", async () => {
    const { site, old, open, reported } = await foldedBy(spend);
    await old.close();
    await (await site.open()).dropProjection("spend");
    const other = defineProjection({ name: "spend", version: 1, initial: () => ({ cents: 0 }) }).on(
      Noted,
      { reduce() {} },
    );
    expect(await totalsOf(await open(other), other)).toEqual({});
    expect(reported).toEqual([]);
  });
});
