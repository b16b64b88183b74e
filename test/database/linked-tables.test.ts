import { describe, expect, test } from "vitest";
import {
  drop,
  dropEverywhere,
  hideEverywhere,
  levels,
  linkedTables,
  put,
} from "../support/linked-tables.js";
import { noted } from "../support/spending.js";
import { stores } from "../support/stores.ts";

const move = [put("customers", "c2"), put("orders", "o", "c2"), drop("customers", "c1")];
const moved = [["c2"], ["o c2"], ["l o"]];

describe.each(stores)("typed tables that foreign keys link, on $name", (store) => {
  async function setUp(onDelete = "no action") {
    const site = await store.site();
    const plain = await site.open();
    const linked = await linkedTables(site, onDelete);
    const errors = [];
    const open = (options = {}) =>
      site.open({
        projections: levels.map((level) => linked.projection(level, options[level])),
        onError: ({ message }) => errors.push(message),
      });
    const first = await open();
    await first.append([put("customers", "c1"), put("orders", "o", "c1"), put("lines", "l", "o")]);
    return { ...linked, site, plain, first, open, errors };
  }

  describe.each(["no action", "cascade"])("with on delete %s", (onDelete) => {
    test.each([1, 2])("catch up with a move, the first at version %i", async (version) => {
      const { plain, first, open, contents, errors } = await setUp(onDelete);
      await first.close();
      await plain.append(move);
      await (await open({ customers: { version } })).append(noted());
      expect(await contents()).toEqual(moved);
      expect(errors).toEqual([]);
    });

    test.each(levels)("take an old process's writes while a new one writes %s", async (level) => {
      const { first, open, tables, contents, errors } = await setUp(onDelete);
      const next = await open({ [level]: { version: 2 } });
      await next.append(noted());
      await first.append([...move, put("orders", "p", "c2"), put("lines", "m", "p")]);
      await first.append([drop("lines", "m"), drop("orders", "p")]);
      expect(await next.db.select().from(tables.lines)).toHaveLength(1);
      expect(await contents()).toEqual(moved);
      expect(errors).toEqual([]);
    });
  });

  test("refuse a command that breaks a key, and halt on such an event from elsewhere", async () => {
    const { plain, first, tables } = await setUp();
    const stray = put("orders", "p", "nobody");
    await expect(first.append(stray)).rejects.toThrow(/foreign key/i);
    await plain.append(stray);
    await expect(first.db.select().from(tables.orders)).rejects.toThrow(/foreign key/i);
  });

  test("lose no row to a deletion that a lagging table makes late", async () => {
    const { first, open, tables, contents, errors } = await setUp("cascade");
    const next = await open({ customers: { version: 2 } });
    await next.promote("customers");
    await first.append([
      drop("lines", "l"),
      drop("orders", "o"),
      drop("customers", "c1"),
      put("customers", "c1"),
      put("orders", "o", "c1"),
      put("lines", "l", "o"),
    ]);
    await next.db.select().from(tables.customers);
    expect(await contents()).toEqual([["c1"], ["o c1"], ["l o"]]);
    expect(errors).toEqual([]);
  });

  test.each(levels)("are all right after a rebuild of %s alone, while they lag", async (level) => {
    const { plain, first, contents, errors } = await setUp();
    await plain.append(move);
    await first.rebuild([level]);
    expect(await contents()).toEqual(moved);
    expect(errors).toEqual([]);
  });

  test("are not read as current while one waits for another", async () => {
    const { first, open, tables } = await setUp();
    const next = await open({ customers: { version: 2 } });
    await next.promote("customers");
    await next.close();
    await first.append(move);
    await expect(first.db.transaction((db) => db.select().from(tables.orders))).rejects.toThrow(
      /has yet to be corrected.*version 2 of projection "customers"/,
    );
  });

  test("are redacted while one waits for another", async () => {
    const { first, open, contents } = await setUp();
    const next = await open({ customers: { version: 2 } });
    await next.promote("customers");
    await next.close();
    await first.append([put("customers", "c2"), put("orders", "p", "c2")]);
    const { staleTables = [] } = await first.redact({ streams: ["orders/o"], reason: "asked" });
    expect((await contents())[1]).toContain("o c1 redacted");
    expect(staleTables).toEqual([]);
  });

  test.each([
    ["removes", "first", dropEverywhere],
    ["removes", "plain", dropEverywhere],
    ["hides", "first", hideEverywhere],
    ["hides", "plain", hideEverywhere],
  ])(
    "take one event that %s a row and its children, from the %s engine",
    async (_, by, eventFor) => {
      const { tables, contents, errors, ...engines } = await setUp();
      const family = (id) => [put("customers", id), put("orders", id, id), put("lines", id, id)];
      await engines.first.append([...family("a"), ...family("b"), put("lines", "other", "b")]);
      await expect(engines.first.append(eventFor("b"))).rejects.toThrow(/foreign key/i);
      await engines[by].append(eventFor("a"));
      await engines.first.db.select().from(tables.lines);
      expect(await contents()).toEqual([
        ["b", "c1"],
        ["b b", "o c1"],
        ["b b", "l o", "other b"],
      ]);
      expect(errors).toEqual([]);
    },
  );

  test("are all refilled once a write finds that they were created again", async () => {
    const { site, prefix, first, create, contents } = await setUp();
    for (const level of levels.toReversed()) await site.sql(`drop table ${prefix}${level}`);
    await create();
    const change = put("orders", "o", "c1", "paid");
    await expect(first.append(change)).rejects.toThrow(/foreign key/i);
    await first.append(change);
    expect(await contents()).toEqual([["c1"], ["o c1 paid"], ["l o"]]);
  });

  test.each([
    ["cascade", ["p c2 redacted"]],
    ["set null", ["o", "p c2 redacted"]],
  ])("can be redacted after the application's on delete %s", async (onDelete, orders) => {
    const site = await store.site();
    await site.open();
    const { prefix, projection, contents } = await linkedTables(site, onDelete);
    await site.sql(`insert into ${prefix}customers (id) values ('c1'), ('c2')`);
    const engine = await site.open({ projections: [projection("orders")] });
    await engine.append([put("orders", "o", "c1"), put("orders", "p", "c2", "secret")]);
    await site.sql(`delete from ${prefix}customers where id = 'c1'`);

    await engine.redact({ streams: ["orders/p"], reason: "asked" });

    expect((await contents())[1]).toEqual(orders);
    await engine.append(put("orders", "q", "c2"));
    expect((await contents())[1]).toEqual([...orders, "q c2"]);
  });
});
