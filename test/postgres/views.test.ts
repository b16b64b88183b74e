import { defineProjection } from "foldwork";
import { postgres } from "foldwork/postgres";
import { expect, test } from "vitest";
import { range } from "../support/observe.ts";
import { Noted, noted, spend, spending, spent } from "../support/spending.js";
import { postgresStore } from "../support/stores.ts";
import { onPostgres, proxyTo } from "./support.ts";

const notes = defineProjection({ name: "notes", version: 1, initial: () => ({}) }).on(Noted, {
  key: ({ data }) => data.value.key,
  reduce: (row, { data }) => void Object.assign(row, data.value.row),
});

/** Leaves the view `spend` and the index as format 1 has them, with its last migration to come. */
const asReleased = `drop index foldwork_rows_key;
  alter table foldwork_events drop occurred_at cascade, drop cause cascade;
  alter table foldwork_consumers drop checksum;
  alter table foldwork_store drop fence_since; update foldwork_store set format = 1, migrations = 4;
  create or replace view spend as select realm, namespace, case when strpos(key, chr(92) || 'u0000') > 0 then key else key::json #>> '{}' end as key, "row"::json as "row"
  from foldwork_rows where table_id = (select id from foldwork_catalog where name = 'spend' and not shadow order by version desc limit 1) offset 0`;

async function withSpending(teams = 2000) {
  const site = await postgresStore.site();
  const open = (options?) => site.open({ projections: [spend], ...options });
  const engine = await open();
  await engine.append(spending(teams, teams));
  return { site, open, engine };
}

/** How many rows of `foldwork_rows` are read to find one team. */
async function rowsRead(site) {
  const [{ "QUERY PLAN": text }] = await site.sql(
    "explain (analyze, format json) select * from spend where realm = 'default' and namespace = 'default' and key = 't5'",
  );
  const flat = (step) => [step, ...(step.Plans ?? []).flatMap(flat)];
  return flat(JSON.parse(text)[0].Plan)
    .filter((step) => step["Relation Name"] === "foldwork_rows")
    .reduce((sum, step) => sum + step["Actual Rows"] + (step["Rows Removed by Filter"] ?? 0), 0);
}

/** Keeps a transaction open that has run `text`, and returns what ends it. */
onPostgres("a projection's view on PostgreSQL", () => {
  test("exists before the first write, in a new store and for a new projection", async () => {
    const site = await postgresStore.site();
    await site.open();
    expect(await site.sql("table items union all table telemetry")).toEqual([]);

    const engine = await site.open({ projections: [spend] });

    expect(await site.sql("table spend")).toEqual([]);
    await engine.append(spent("core"));
    expect(await site.sql("select key from spend")).toEqual([{ key: "core" }]);
  });

  test("shows a NUL or half a pair as U+FFFD, and all other text as it is", async () => {
    const site = await postgresStore.site();
    const engine = await site.open({ projections: [notes] });
    const texts = [
      "a\0\0b",
      "\ud83d",
      "\ude00\ud83d",
      "😀",
      "\\u0000",
      "\\\0",
      "\\\\ud83d\0",
      "\x01",
    ];
    await engine.append(texts.map((text, at) => noted({ key: `${at}`, row: { text, [text]: 1 } })));

    const shown = await site.sql(
      `select row ->> 'text' as text, row::jsonb ->> 'text' as same from notes order by key`,
    );

    const expected = texts.map((text) => text.toWellFormed().replaceAll("\0", "\ufffd"));
    expect(shown).toEqual(expected.map((text) => ({ text, same: text })));
  });

  test("finds a row by any key, however long", async () => {
    const site = await postgresStore.site();
    const engine = await site.open({ projections: [notes] });
    const long = range(1, 4).map(() => "\x03".repeat(250));
    const keys = ["plain", "\\u0000", 'q"', "a\0", ["a", 1], long];
    const shown = [...keys.slice(0, 3), ...keys.slice(3).map((key) => JSON.stringify(key))];
    await engine.append(keys.map((key, at) => noted({ key, row: { at } })));

    for (const [at, key] of shown.entries())
      expect(await site.sql(`select row from notes where key = '${key}'`)).toEqual([
        { row: `{"at":${at}}` },
      ]);
    expect(await site.sql("select from notes")).toHaveLength(keys.length);
  });

  test("is read by realm, namespace and key through an index, with statistics or without", async () => {
    const { site } = await withSpending();
    expect(await rowsRead(site)).toBe(1);
    await site.sql("analyze foldwork_rows");
    expect(await rowsRead(site)).toBe(1);
  });
});

onPostgres("something of the user's with a projection's name", () => {
  test.each([
    ["view", "create view spend as select realm, namespace, key, row::json from foldwork_rows"],
    ["table", "create table spend (id int)"],
    ["materialized view", "create materialized view spend as select 1"],
    ["type", "create type spend as enum ('a')"],
  ])("is left as it is, and named: a %s", async (kind, create) => {
    const site = await postgresStore.site();
    const without = await site.open();
    const state = () =>
      site.sql(
        "select oid, xmin::text, (select xmin::text from pg_rewrite where ev_class = typrelid) as rule from pg_type where oid = 'spend'::regtype",
      );
    const clash = { code: "conflict", message: expect.stringContaining(`your ${kind} "spend"`) };
    await site.sql(create);
    const first = await state();
    const engine = await site.open({ projections: [spend] });

    await expect(engine.append(spent("core"))).rejects.toMatchObject(clash);
    expect(await state()).toEqual(first);

    await site.sql(`drop ${kind} spend`);
    await engine.append(spent("core"));
    await site.sql(`drop view spend; ${create}`);
    const second = await state();
    await expect(engine.rebuild(["spend"])).rejects.toMatchObject(clash);
    await without.dropProjection("spend");
    expect(await state()).toEqual(second);
  });

  test("a view that depends on a projection's stops dropProjection", async () => {
    const { site } = await withSpending(1);
    await site.sql("create view mine as select key from spend");

    await expect((await site.open()).dropProjection("spend")).rejects.toMatchObject({
      code: "conflict",
    });

    expect(await site.sql("table mine")).toEqual([{ key: "t0" }]);
  });
});

onPostgres("the views of a store in format 1", () => {
  test("are brought up to date on opening, with their options and the views that depend on them", async () => {
    const { site } = await withSpending();
    await site.sql(
      `${asReleased}; alter view spend set (security_barrier); create view mine as select key from spend where key = 't5'`,
    );
    expect(await rowsRead(site)).toBe(2000);

    await site.open();

    expect(await rowsRead(site)).toBe(1);
    expect(await site.sql("table mine")).toEqual([{ key: "t5" }]);
    expect(await site.sql("select reloptions from pg_class where oid = 'spend'::regclass")).toEqual(
      [{ reloptions: ["security_barrier=true"] }],
    );
  });
});

onPostgres("a missing view", () => {
  test("is left missing by a role that may not write", async () => {
    const { site, open } = await withSpending(1);
    const proxy = await proxyTo(site.address);
    await open({ store: postgres(proxy.address) });
    await site.sql("drop view items");

    const reader = await open({
      store: postgres(`${proxy.address}&options=-c%20role%3Dpg_read_all_data`),
    });

    expect(await reader.projection(spend).get("t0")).toEqual({ cents: 1 });
    expect(proxy.sent()).not.toMatch(/create (or|view|index| )|for update/);
  });
});
