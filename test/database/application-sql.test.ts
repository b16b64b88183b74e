// The application's SQL works as it does without Foldwork, and looking changes no typed table.
import { SQL, StringChunk, sql } from "drizzle-orm";
import * as pg from "drizzle-orm/pg-core";
import { check, integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { openEngine } from "foldwork";
import { postgres } from "foldwork/postgres";
import { testEngine } from "foldwork/testing";
import { describe, expect, test } from "vitest";
import { openAsTool } from "../../packages/engine/src/api/engine.ts";
import { onPostgres } from "../postgres/support.ts";
import { createTables, typedSpend } from "../support/application.js";
import { spendWith, spent } from "../support/spending.js";
import { collect, postgresStore, postgresUrl, sqliteStore, stores } from "../support/stores.ts";

describe.each(stores)("on $name", (store) => {
  async function deployed() {
    const site = await store.site();
    const plain = await site.open();
    const tables = await createTables(site);
    const options = (version) => ({ projections: [typedSpend(tables, { version })] });
    const live = await site.open(options(1));
    await live.append(spent("a", 10));
    const read = (engine) => engine.db.select().from(tables.totals);
    return { site, plain, live, options, read };
  }
  const run = (engine, text) =>
    store === sqliteStore ? engine.db.all(sql.raw(text)) : engine.db.execute(sql.raw(text));

  test("an undeployed version leaves the typed table alone until its first command", async () => {
    const { site, live, options, read } = await deployed();
    const next = await site.open(options(2));

    await next.verify();
    await next.projection(options(2).projections[0]).get("a");
    await next.rebuild(["spend"], { dropOld: true });
    await next.compact({ before: new Date(site.clock() + 1), dryRun: true });
    await read(next);
    await live.append(spent("a", 5));
    expect(await read(live)).toMatchObject([{ cents: 15, note: "v1" }]);

    await next.append(spent("a", 1));
    await live.rebuild(["spend"]);
    expect(await read(live)).toMatchObject([{ cents: 16, note: "v2" }]);
  });

  test("the command's engine takes a typed table over only by promote", async () => {
    const { site, live, options, read } = await deployed();
    await using tool = await openAsTool(
      { ...options(2), store: site.store() },
      { migration: "always" },
    );

    await tool.items.create({ title: "By hand" });
    expect(await read(live)).toMatchObject([{ note: "v1" }]);
    await tool.promote("spend");
    expect(await read(live)).toMatchObject([{ note: "v2" }]);
    await expect(live.promote("spend")).rejects.toThrow("version 2 writes it");
  });

  test("engine.db waits for the process that writes a typed table, and refuses a stale one", async () => {
    const { plain, live, read } = await deployed();
    await plain.append(spent("a", 5));
    expect(await read(plain)).toMatchObject([{ cents: 15 }]);

    await live.close();
    await plain.items.create({ title: "Not folded" });
    expect(await read(plain)).toMatchObject([{ cents: 15 }]);
    await plain.append(spent("a", 5));
    await expect(read(plain)).rejects.toMatchObject({
      code: "busy",
      message: expect.stringContaining("lacks event"),
    });
    await run(plain, "select 1");
  });

  test("a comment may hold any word or a million dashes, and hides no COMMIT", async () => {
    const engine = await (await store.site()).open();
    for (const comment of [
      "-- start with the newest",
      "-".repeat(1e6),
      `/* commit ${"*".repeat(1e6)} */`,
    ])
      await run(engine, `${comment}\nselect 1`);
    const hidden = [
      "-- why\ncommit",
      "/* a */;/* b */ END",
      ...(store === sqliteStore
        ? ["/* /* */ commit"]
        : ["/* /* */ select */ commit", "prepare/**/transaction 'a'"]),
    ];
    for (const text of hidden)
      await expect(run(engine, text), text).rejects.toMatchObject({ code: "invalid_input" });
  });

  test("the store remembers the casing, also through an export, until it is told to forget", async () => {
    const dialect =
      store === sqliteStore ? { table: sqliteTable, text } : { table: pg.pgTable, text: pg.text };
    const people = dialect.table("people", { fullName: dialect.text() });
    const selected = (engine) => engine.db.select().from(people).toSQL().sql;
    const [site, other] = [await store.site(), await store.site()];
    const first = await site.open({ store: site.store({ drizzle: { casing: "snake_case" } }) });
    await (await other.open()).restore(await collect(first.export()));

    for (const one of [site, other]) expect(selected(await one.open())).toContain('"full_name"');
    await site.open({ store: site.store({ drizzle: { casing: null } }) });
    expect(selected(await site.open())).toContain('"fullName"');
  });

  // The shapes are those of drizzle-orm 1.0.0-rc.6: a column has a `codec`, and a piece of SQL is one string.
  test("what Drizzle 1 has made is refused by name", async () => {
    const site = await store.site();
    const engine = await site.open();
    const tables = await createTables(site);
    for (const table of [tables.people, tables.totals])
      Object.assign(table.id, { codec: undefined });
    const refusal = {
      code: "unsupported_version",
      message: expect.stringContaining("drizzle-orm 1"),
    };
    const piece = new SQL([Object.assign(new StringChunk(""), { value: "select 1" })]);

    await expect(site.open({ projections: [typedSpend(tables)] })).rejects.toMatchObject(refusal);
    await expect(
      engine.transaction((tx) => tx.db.insert(tables.people).values({ id: "a" })),
    ).rejects.toMatchObject(refusal);
    await expect(
      (async () => engine.db[store === sqliteStore ? "all" : "execute"](piece))(),
    ).rejects.toMatchObject(refusal);
  });
});

describe("the test kit", () => {
  const totals = sqliteTable(
    "totals",
    {
      id: text().primaryKey(),
      cents: integer().notNull(),
      note: text().default("it's"),
      touched: integer().$onUpdate(() => 99),
    },
    ({ cents }) => [check("small", sql`${cents} < ${100}`)],
  );
  const row = ({ cents }, { key }) => ({ id: key, cents, touched: 7 });

  test("creates a typed table, whose $onUpdate column keeps the value that row gave", async () => {
    await using engine = await testEngine({
      projections: [spendWith({ table: { target: totals, row } })],
    });
    await engine.append([spent("a", 1), spent("a", 2)]);

    expect(await engine.db.select().from(totals)).toEqual([
      { id: "a", cents: 3, note: "it's", touched: 7 },
    ]);
    await expect(engine.append(spent("a", 100))).rejects.toMatchObject({
      code: "projection_failed",
    });
  });

  test("runs a projection whose table is PostgreSQL's without that table", async () => {
    const projection = spendWith({
      table: { target: pg.pgTable("totals", { id: pg.text().primaryKey() }), row },
    });
    await using engine = await testEngine({ projections: [projection] });
    await engine.append(spent("a", 1));

    expect(await engine.projection(projection).get("a")).toEqual({ cents: 1 });
  });
});

onPostgres("on PostgreSQL", () => {
  const open = (query) =>
    openEngine({ store: postgres(`${postgresUrl}?${query}`) }).then((engine) => engine.close());

  test("a deferred trigger runs under the application's search_path", async () => {
    const site = await postgresStore.site();
    const app = `${site.schema}_app`;
    await site.sql(`create schema ${app}; set search_path = ${app}; create table entries (cents int);
      create function balanced() returns trigger language plpgsql as $$ begin
        if (select sum(cents) from entries) <> 0 then raise exception 'unbalanced'; end if; return null; end $$;
      create constraint trigger balanced after insert on entries deferrable initially deferred for each row execute function balanced()`);
    const engine = await site.open({
      store: postgres(`${site.address}&options=-c%20search_path%3D${app}`),
    });
    const book = (values) =>
      engine.transaction(async (tx) => {
        await tx.db.execute(sql.raw(`insert into entries values ${values}`));
        await tx.items.create({ title: "Booked" });
      });

    await book("(7), (-7)");
    await expect(book("(1)")).rejects.toThrow("unbalanced");
    expect((await engine.items.counts()).open).toBe(1);
  });

  test.each(["shema=a", "Schema=a", "shcema=a", "prepared=false", "lisen=false"])(
    "the slip %s in a URL is refused",
    async (query) => {
      await expect(open(query)).rejects.toThrow("did you mean");
    },
  );

  test("providers' parameters pass", async () => {
    const { schema } = await postgresStore.site();
    await open(
      `schema=${schema}&pgbouncer=true&connection_limit=1&channel_binding=prefer&supa=base-pooler.x&sslmode=disable`,
    );
  });

  test("Prisma's schema=public makes no store", async () => {
    await expect(open("schema=public")).rejects.toThrow(/Prisma.*take that parameter out/);
  });

  test("sslrootcert=system asks for TLS, and a server without it is a final failure", async () => {
    const error = await open("sslrootcert=system").catch((thrown) => thrown);
    expect(error.message).toContain("does not offer TLS");
    expect(error.details.unreachable).toBeUndefined();
    await expect(open("sslrootcert=/no/such.pem")).rejects.toThrow(/such\.pem.*sslrootcert/);
  });
});
