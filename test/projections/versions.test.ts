import { defineEvent, defineProjection } from "foldwork";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { statusOf } from "../support/observe.ts";
import { Spent, spend, spendWith, spent, totalsOf } from "../support/spending.js";
import { collect, sqliteStore, stores } from "../support/stores.ts";

const doubled = spendWith({
  version: 2,
  reduce(row, event) {
    row.cents += 2 * event.data.cents;
  },
});

const SpentV3 = defineEvent({
  type: Spent.type,
  version: 3,
  schema: z.object({ team: z.string(), amount: z.number(), currency: z.string() }),
  stream: Spent.stream,
  upcast: {
    1: ({ team, cents }) => ({ team, amount: cents }),
    2: (data) => ({ ...data, currency: "USD" }),
  },
});
const currencies = defineProjection({
  name: "currencies",
  version: 1,
  initial: () => ({ cents: 0 }),
}).on(SpentV3, {
  key: (event) => event.data.currency,
  reduce(row, event) {
    row.cents += event.data.amount;
  },
});
const euros = SpentV3.of({ team: "core", amount: 7, currency: "EUR" });

const versionsOf = async (engine) =>
  (await engine.status()).projections.filter(({ name }) => name === "spend");

describe.each(stores)("changing code on $name", (store) => {
  async function sideBySide() {
    const site = await store.site();
    const old = await site.open({ projections: [spend] });
    await old.append(spent("core", 1));
    const next = await site.open({ projections: [doubled] });
    await next.append(spent("core", 2));
    return { site, old, next };
  }

  test("two versions of a projection run side by side, each with the other's events", async () => {
    const { old, next } = await sideBySide();
    await old.append(spent("core", 4));
    expect(await totalsOf(old)).toEqual({ core: 7 });
    expect(await totalsOf(next, doubled)).toEqual({ core: 14 });
    expect(await versionsOf(next)).toMatchObject([
      { version: 1, defined: false },
      { version: 2, defined: true },
    ]);
  });

  test("the SQL view shows the highest version, also after a rebuild, and takes no writes", async () => {
    const { site, old, next } = await sideBySide();
    const rows = [{ realm: "default", namespace: "default", key: "core", row: '{"cents":6}' }];
    expect(await site.sql("select * from spend")).toEqual(rows);
    await old.rebuild();
    await next.rebuild();
    expect(await site.sql("select * from spend")).toEqual(rows);
    await expect(site.sql("delete from spend")).rejects.toThrow(/view/);
  });

  test("an old version's tables are dropped only on request", async () => {
    const { site, next } = await sideBySide();
    const table = await site.table("spend", "rows", 1);
    const oldRows = () => site.sql(`select key from ${table}`);
    expect((await next.rebuild()).dropped).toEqual([]);
    expect(await oldRows()).toHaveLength(1);

    const { dropped } = await next.rebuild(["spend"], { dropOld: true });
    expect(dropped).toEqual([{ name: "spend", version: 1 }]);
    expect(await versionsOf(next)).toMatchObject([{ version: 2 }]);
    if (store === sqliteStore) await expect(oldRows()).rejects.toThrow(/no such table/);
    else expect(await oldRows()).toEqual([]);
  });

  test("old code whose table was dropped builds it again", async () => {
    const { old, next } = await sideBySide();
    await next.rebuild(["spend"], { dropOld: true });
    await old.append(spent("core", 4));
    expect(await totalsOf(old)).toEqual({ core: 7 });
  });

  test("dropProjection removes a projection that the engine no longer defines", async () => {
    const { site, next } = await sideBySide();
    await expect(next.dropProjection("spend")).rejects.toMatchObject({ code: "conflict" });
    const plain = await site.open();
    await plain.dropProjection("spend");
    expect(await versionsOf(plain)).toEqual([]);
    await expect(site.sql("select * from spend")).rejects.toThrow(/spend/);
    await expect(plain.dropProjection("spend")).rejects.toMatchObject({ code: "not_found" });
  });

  test("old events are lifted step by step as they are read, and stay as they were stored", async () => {
    const site = await store.site();
    await (await site.open()).append(spent("core", 5));
    const engine = await site.open({ projections: [currencies] });
    await engine.append(euros);
    expect(await totalsOf(engine, currencies)).toEqual({ EUR: 7, USD: 5 });
    const lifted = { version: 3, data: { team: "core", amount: 5, currency: "USD" } };
    expect((await collect(engine.events()))[0]).toMatchObject(lifted);
    const feedOnly = await site.open({ events: [SpentV3] });
    expect((await collect(feedOnly.events()))[0]).toMatchObject(lifted);
    expect(await site.sql("select version, data from foldwork_events where seq = 1")).toEqual([
      { version: 1, data: '{"team":"core","cents":5}' },
    ]);
  });

  test("a projection halts at a newer version of its event, and never skips it", async () => {
    const site = await store.site();
    const old = await site.open({ projections: [spend] });
    await old.append(spent("core", 5));
    await (await site.open()).append(euros);
    await old.append(spent("core", 1));
    await expect(totalsOf(old)).rejects.toMatchObject({
      code: "unsupported_version",
      details: { projection: "spend", seq: 2, version: 3 },
    });
    expect(await statusOf(old, "spend")).toMatchObject({
      checkpoint: 1,
      fault: { code: "unsupported_version" },
    });
  });

  test("a feed that names a definition gives what it can, then refuses a newer version", async () => {
    const engine = await (await store.site()).open();
    await engine.append([spent("core"), euros]);
    const events = engine.events({ types: [Spent] });
    expect((await events.next()).value).toMatchObject({ seq: 1 });
    await expect(events.next()).rejects.toMatchObject({ code: "unsupported_version" });
  });

  test("data is validated once, when it is appended, and what comes out is stored", async () => {
    let checks = 0;
    const team = z.string().transform((name) => `${name}#${++checks}`);
    const Checked = defineEvent({ ...Spent, schema: Spent.schema.extend({ team }) });
    const names = defineProjection({ name: "names", version: 1, initial: () => ({ cents: 0 }) }).on(
      Checked,
      { key: (event) => event.data.team, reduce() {} },
    );
    const engine = await (await store.site()).open({ projections: [names] });
    await engine.append(Checked.of({ team: "core", cents: 1 }));
    await engine.rebuild();
    expect(await totalsOf(engine, names)).toEqual({ "core#1": 0 });
    expect(checks).toBe(1);
  });
});
