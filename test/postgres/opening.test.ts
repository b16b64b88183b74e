import { randomUUID } from "node:crypto";
import { postgres } from "foldwork/postgres";
import pg from "pg";
import { expect, onTestFinished, test, vi } from "vitest";
import { queryOnce } from "../support/cluster.js";
import { range } from "../support/observe.ts";
import { spend, spending, spent, totalsOf } from "../support/spending.js";
import { postgresStore, postgresUrl } from "../support/stores.ts";
import { holdLog, onPostgres, ownPool } from "./support.ts";

const tablesOf = async ({ sql, schema }) =>
  (await sql(`select tablename from pg_tables where schemaname = '${schema}'`)).map(
    ({ tablename }) => tablename,
  );

onPostgres("opening a PostgreSQL store", () => {
  test("first opens at the same moment all get the one store", async () => {
    const site = await postgresStore.site();

    const engines = await Promise.all(range(1, 8).map(() => site.open()));

    const ids = await Promise.all(engines.map(async (one) => (await one.status()).storeId));
    const stored = await site.sql("select id from foldwork_store");
    expect([...new Set(ids)]).toEqual(stored.map(({ id }) => id));
  });

  test("opens at the same moment apply a missing migration once", async () => {
    const site = await postgresStore.site();
    await (await site.open()).append(spent("core"));
    await site.sql(
      "drop function foldwork_append_only cascade; drop table foldwork_facts, foldwork_stubs; alter table foldwork_store drop fence_since; alter table foldwork_consumers drop checksum; alter table foldwork_events drop occurred_at cascade, drop cause cascade; update foldwork_store set migrations = 1",
    );

    const engines = await Promise.all(range(1, 4).map(() => site.open()));

    expect(await Promise.all(engines.map((engine) => engine.head()))).toEqual([1, 1, 1, 1]);
    await expect(site.sql("truncate foldwork_events")).rejects.toThrow(/append-only/);
  });

  test("a schema with another program's tables is refused untouched, and an empty one is used", async () => {
    const site = await postgresStore.site();
    await site.sql(`create schema ${site.schema}; create table invoices (id int)`);

    await expect(site.open()).rejects.toMatchObject({
      code: "invalid_input",
      message: expect.stringContaining("not a Foldwork store"),
    });

    expect(await tablesOf(site)).toEqual(["invoices"]);
    await site.sql("drop table invoices");
    expect(await (await site.open()).head()).toBe(0);
  });

  test("create: false refuses a missing store, and makes nothing", async () => {
    const site = await postgresStore.site();
    await expect(site.open({ store: site.store({ create: false }) })).rejects.toMatchObject({
      code: "not_found",
    });
    expect(await site.sql(`select from pg_namespace where nspname = '${site.schema}'`)).toEqual([]);
  });

  test("a schema's name is taken as it is written, and wins over the URL's", async () => {
    const site = await postgresStore.site();
    const schema = `Team-${randomUUID()}`;
    onTestFinished(() => queryOnce(postgresUrl, `drop schema "${schema}" cascade`));
    const engine = await site.open({ store: site.store({ schema }), projections: [spend] });

    await engine.append(spent("core", 5));

    expect(await site.sql(`select key, "row" from "${schema}".spend`)).toEqual([
      { key: "core", row: '{"cents":5}' },
    ]);
    expect(await tablesOf(site)).toEqual([]);
  });

  test.each([
    { schema: 'a"b' },
    { schema: "x".repeat(64) },
    { schema: "pg_mine" },
    { idleTimeoutMs: 0 },
    { shema: "typo" },
  ])("%j is refused", (options) => {
    expect(() => postgres(postgresUrl, options)).toThrow(
      expect.objectContaining({ code: "invalid_input" }),
    );
  });

  test.each([
    ["", true],
    ["&prepare=false", false],
  ])("with %j after the URL, that statements are named is %s", async (parameter, named) => {
    const site = await postgresStore.site();
    const engine = await site.open({ store: postgres(site.address + parameter) });
    const query = vi.spyOn(pg.Client.prototype, "query");
    onTestFinished(() => query.mockRestore());

    await engine.append(spent("core"));

    expect(query.mock.calls.some(([{ name }]) => name !== undefined)).toBe(named);
  });

  test("two schemas are two logs, each with its own lock", async () => {
    const [one, other] = [await postgresStore.site(), await postgresStore.site()];
    await holdLog(await one.open(), (tx) => tx.append(spending(3)));
    const engine = await other.open();

    await engine.append(spent("core"));

    expect(await engine.head()).toBe(1);
  });
});

onPostgres("a user's own pool", () => {
  async function workThrough(pool, options = {}) {
    const site = await postgresStore.site();
    const store = postgres(pool, { schema: site.schema, ...options });
    const engine = await site.open({ store, projections: [spend] });
    const consumer = engine.consume({ name: "audit" }, () => {});
    await Promise.all([engine.append(spent("core", 2)), engine.append(spent("web", 3))]);
    await expect(engine.items.close("missing")).rejects.toMatchObject({ code: "not_found" });
    await consumer.waitFor();
    await engine.rebuild(["spend"]);
    expect(await totalsOf(engine)).toEqual({ core: 2, web: 3 });
    expect(await engine.verify()).toMatchObject({ ok: true, seq: 2 });
    await engine.close();
  }
  const rowsOf = async (pool, text) => (await pool.query(text)).rows;
  const prepared = "select name from pg_prepared_statements";

  test("serves with one connection, and is left open with its settings as they were", async () => {
    const pool = ownPool({ max: 1 });
    const session = "select pg_backend_pid(), name, setting from pg_settings";
    const before = await rowsOf(pool, session);

    await workThrough(pool);

    expect(await rowsOf(pool, session)).toEqual(expect.arrayContaining(before));
    expect(await rowsOf(pool, prepared)).not.toEqual([]);
  });

  test("holds no prepared statement under prepare: false", async () => {
    const pool = ownPool({ max: 1 });
    await workThrough(pool, { prepare: false });
    expect(await rowsOf(pool, prepared)).toEqual([]);
  });

  test("that loses prepared statements, as a pooler may, is told of prepare: false", async () => {
    const pool = ownPool({ max: 1 });
    const site = await postgresStore.site();
    const engine = await site.open({ store: postgres(pool, { schema: site.schema }) });
    await engine.head();
    await pool.query("deallocate all");

    await expect(engine.head()).rejects.toThrow(/prepare: false/);
  });

  test("keeps two stores apart on one connection, whatever its parsers and defaults", async () => {
    const pool = ownPool({
      max: 1,
      types: { getTypeParser: () => () => "garbled" },
      options: "-c default_transaction_isolation=serializable -c timezone=Asia/Tokyo",
    });
    const open = async () => {
      const site = await postgresStore.site();
      return site.open({ store: postgres(pool, { schema: site.schema }), projections: [spend] });
    };
    const [one, other] = [await open(), await open()];

    for (const cents of range(1, 3)) {
      await one.append(spent("core", cents));
      await other.append(spent("web", cents * 10));
    }

    expect(await totalsOf(one)).toEqual({ core: 6 });
    expect(await totalsOf(other)).toEqual({ web: 60 });
  });
});
