import { describe, expect, test } from "vitest";
import { createTables, tablesAt, typedPeople, typedSpend } from "../support/application.js";
import { noted, spendWith, spent } from "../support/spending.js";
import { stores } from "../support/stores.ts";

describe.each(stores)("a typed table on $name", (store) => {
  async function setUp(options?) {
    const site = await store.site();
    const plain = await site.open();
    const tables = await createTables(site, options);
    const name = `${tables.prefix}totals`;
    const open = (...versions) =>
      site.open({ projections: versions.map((version) => typedSpend(tables, { version })) });
    const contents = async () =>
      (await site.sql(`select * from ${name} order by id`)).map((row) =>
        Object.values(row).join(" "),
      );
    return { site, plain, tables, name, open, contents };
  }

  test("a violated constraint fails only the command that caused it", async () => {
    const { open, contents } = await setUp();
    const engine = await open(1);
    const [, refused] = await Promise.allSettled([
      engine.append(spent("a", 60)),
      engine.append([spent("b"), spent("a", 60)]),
      engine.append(spent("c")),
    ]);
    expect(refused.reason).toMatchObject({
      code: "projection_failed",
      details: { projection: "spend", key: "a" },
    });
    expect(await contents()).toEqual(["default/a 60 v1", "default/c 1 v1"]);
    expect(await engine.head()).toBe(2);
  });

  test("a restore has filled it by the time that it returns", async () => {
    const source = await (await store.site()).open();
    await source.append(spent("a"));
    const { open, contents } = await setUp();
    const engine = await open(1);
    await engine.restore(source.export());
    await engine.close();
    expect(await contents()).toEqual(["default/a 1 v1"]);
  });

  test("a running engine catches it up with a process that lacks its definition", async () => {
    const { plain, open, contents } = await setUp();
    await open(1);
    await plain.append(spent("a"));
    await expect.poll(contents).toEqual(["default/a 1 v1"]);
  });

  test("of two versions side by side the higher writes it, and the lower again once that is dropped", async () => {
    const { plain, open, contents } = await setUp();
    const [old, next] = [await open(1), await open(2)];
    await old.append(spent("a"));
    await next.append(spent("a"));
    await old.append(spent("b"));
    await expect.poll(contents).toEqual(["default/a 2 v2", "default/b 1 v2"]);
    expect((await old.verify()).ok).toBe(true);
    expect((await next.verify()).ok).toBe(true);

    await Promise.all([old.close(), next.close()]);
    await plain.dropProjection("spend");
    await open(1);
    await expect.poll(contents).toEqual(["default/a 2 v1", "default/b 1 v1"]);
  });

  test("verify names what was changed by hand, and rebuild puts it right", async () => {
    const { site, name, open, contents } = await setUp();
    const engine = await open(1);
    await engine.append([spent("a"), spent("b"), spent("c")]);
    const before = await contents();
    await site.sql(`update ${name} set cents = 7 where id = 'default/a'`);
    await site.sql(`delete from ${name} where id = 'default/b'`);
    await site.sql(`insert into ${name} values ('stray', 1, null)`);
    const { ok, differences } = await engine.verify();
    expect(ok).toBe(false);
    expect(differences.length).toBe(3);
    await engine.rebuild(["spend"]);
    expect(await contents()).toEqual(before);
    expect((await engine.verify()).ok).toBe(true);
  });

  test("readers see it whole throughout a rebuild", async () => {
    const { open, contents } = await setUp();
    const engine = await open(1);
    await engine.append(Array.from({ length: 500 }, (_, index) => spent(`t${index}`)));
    const sizes = new Set();
    let rebuilt = false;
    const rebuilding = engine.rebuild(["spend"]).finally(() => {
      rebuilt = true;
    });
    while (!rebuilt) {
      sizes.add((await contents()).length);
      await new Promise(setImmediate);
    }
    await rebuilding;
    expect([...sizes]).toEqual([500]);
  });

  test("while it is missing, only the commands that reach it are refused", async () => {
    const { site, open, contents } = await setUp({ totals: false });
    const engine = await open(1);
    await expect(engine.append(spent("a"))).rejects.toThrow(/could not write its table .*totals/);
    await engine.append(noted());
    await createTables(site);
    await engine.append(spent("a"));
    expect(await contents()).toEqual(["default/a 1 v1"]);
  });

  test("a table that a migration created again is filled at the next engine's first command", async () => {
    const { site, name, open, contents } = await setUp();
    const old = await open(1);
    await old.append([spent("a"), spent("b")]);
    await site.sql(`drop table ${name}`);
    await createTables(site);
    await old.append(spent("c"));
    await (await open(1)).append(noted());
    expect(await contents()).toEqual(["default/a 1 v1", "default/b 1 v1", "default/c 1 v1"]);
  });

  test("a running engine refills a table that it has found missing, or short of a row", async () => {
    const { site, name, open, contents } = await setUp();
    const engine = await open(1);
    await engine.append([spent("a"), spent("b")]);
    await site.sql(`drop table ${name}`);
    await expect(engine.append(spent("c"))).rejects.toThrow("could not write its table");
    await createTables(site);
    await engine.append(noted());
    expect(await contents()).toEqual(["default/a 1 v1", "default/b 1 v1"]);

    await site.sql(`delete from ${name}`);
    await engine.append(spent("a"));
    await engine.append(noted());
    expect(await contents()).toEqual(["default/a 2 v1", "default/b 1 v1"]);
  });

  test("rows that a foreign key's cascade deleted stay out, and halt nothing", async () => {
    const { site, tables, name, open, contents } = await setUp({ totals: false });
    const people = `${tables.prefix}people`;
    await site.sql(
      `create table ${name} (id text primary key references ${people} on delete cascade, cents integer, note text)`,
    );
    await site.sql(`insert into ${people} (id) values ('default/a'), ('default/b'), ('default/c')`);
    const old = await open(1);
    await old.append([spent("a"), spent("b"), spent("c")]);
    await old.close();
    await site.sql(`delete from ${people} where id = 'default/a'`);
    await site.sql(`delete from ${name} where id = 'default/b'`);

    const errors = [];
    const onError = ({ message }) => errors.push(message);
    const engine = await site.open({ projections: [typedSpend(tables)], onError });
    await engine.append(spent("c"));
    await expect(engine.append(spent("a"))).rejects.toThrow(/foreign key/i);
    await engine.append(spent("c"));
    expect(await contents()).toEqual(["default/b 1 v1", "default/c 3 v1"]);
    expect(await engine.db.select().from(tables.totals)).toHaveLength(2);
    expect(errors).toEqual([expect.stringMatching(/totals.*foreign key/i)]);
    expect((await engine.verify()).differences).toHaveLength(1);
  });

  test("a table that was created again, and refuses its rows, is not read as current", async () => {
    const { site, tables, name, open } = await setUp();
    await (await open(1)).append(spent("a"));
    await site.sql(`drop table ${name}`);
    await site.sql(
      `create table ${name} (id text primary key, cents integer check (cents > 5), note text)`,
    );
    const engine = await open(1);
    await engine.append(noted());
    await expect(engine.db.select().from(tables.totals)).rejects.toMatchObject({
      code: "projection_failed",
    });
  });

  test.each([
    [1, 2],
    [2, 1],
  ])(
    "a table at version %i is filled before one at %i that references it",
    async (first, second) => {
      const { site, plain, tables, name, contents } = await setUp({ totals: false });
      const people = `${tables.prefix}people`;
      await site.sql(
        `create table ${name} (id text primary key references ${people}, cents integer, note text)`,
      );
      await plain.append(spent("a"));

      const errors = [];
      const engine = await site.open({
        projections: [
          typedPeople(tables, { version: first }),
          typedSpend(tables, { version: second }),
        ],
        onError: (error) => errors.push(error),
      });
      await engine.append(noted());
      expect(await contents()).toEqual([`default/a 1 v${second}`]);

      await site.sql(`delete from ${name}`);
      await site.sql(`delete from ${people}`);
      await engine.rebuild(["people", "spend"]);
      expect(await contents()).toEqual([`default/a 1 v${second}`]);
      expect(errors).toEqual([]);
    },
  );

  test("a deferred constraint is refused by name, and fails no other command", async () => {
    const { site, tables, name, open, contents } = await setUp({ totals: false });
    const create = (mode) =>
      site.sql(
        `create table ${name} (id text primary key references ${tables.prefix}people ${mode}, cents integer, note text)`,
      );
    await create("deferrable initially deferred");
    const engine = await open(1);
    const [refused, other] = await Promise.allSettled([
      engine.append(spent("a")),
      engine.append(noted()),
    ]);
    expect(refused.reason.message).toContain("has a deferred constraint");
    expect(other.status).toBe("fulfilled");

    await site.sql(`drop table ${name}`);
    await create("deferrable initially immediate /* not: deferrable initially deferred */");
    await site.sql(`insert into ${tables.prefix}people (id) values ('default/a')`);
    await engine.append(spent("a"));
    expect(await contents()).toEqual(["default/a 1 v1"]);
  });

  test("rows that Foldwork did not write are kept until a rebuild is asked for", async () => {
    const { site, name, open, contents } = await setUp();
    await site.sql(`insert into ${name} values ('mine', 1, 'by hand')`);
    const engine = await open(1);
    await engine.append(spent("a"));
    const { fault } = (await engine.status()).projections.find((one) => one.name === "spend");
    expect(fault.message).toContain("rows that Foldwork did not write");
    expect(await contents()).toEqual(["mine 1 by hand"]);
    await engine.rebuild(["spend"]);
    expect(await contents()).toEqual(["default/a 1 v1"]);
  });

  test("an upgrade past a unique index deletes no row that stays, and so nothing that refers to one", async () => {
    const { site, tables, name, open, contents } = await setUp();
    await site.sql(`create unique index by_cents on ${name} (cents)`);
    await site.sql(
      `create table ${tables.prefix}notes (id text references ${name} on delete cascade)`,
    );
    await (await open(1)).append([spent("a", 1), spent("b", 2), spent("c", 3)]);
    await site.sql(`insert into ${tables.prefix}notes values ('default/a')`);
    const reduce = (row, { data }) => void Object.assign(row, { cents: data.cents + 1 });
    await (await site.open({ projections: [typedSpend(tables, { version: 2, reduce })] })).promote(
      "spend",
    );
    await expect.poll(contents).toEqual(["default/a 2 v2", "default/b 3 v2", "default/c 4 v2"]);
    expect(await site.sql(`select * from ${tables.prefix}notes`)).toHaveLength(1);
  });

  test("when it has halted, neither engine.db nor verify passes it for current", async () => {
    const { plain, tables, open } = await setUp();
    const engine = await open(1);
    await engine.append(spent("a", 60));
    await plain.append(spent("a", 60));
    await expect(engine.db.select().from(tables.totals)).rejects.toMatchObject({
      code: "projection_failed",
    });
    expect(await engine.db.select().from(tables.people)).toEqual([]);
    expect((await engine.verify()).ok).toBe(false);
  });

  test("a row that was deleted by hand comes back at its next change", async () => {
    const { site, name, open, contents } = await setUp();
    const engine = await open(1);
    await engine.append(spent("a"));
    await site.sql(`delete from ${name}`);
    await engine.append(spent("a"));
    expect(await contents()).toEqual(["default/a 2 v1"]);
  });

  test("a table of the other dialect, or one that two projections write, is refused on opening", async () => {
    const { site, tables } = await setUp();
    const foreign = tablesAt(tables.prefix ? "work.db" : "?schema=other");
    await expect(site.open({ projections: [typedSpend(foreign)] })).rejects.toThrow(
      "this store's dialect",
    );
    const rival = spendWith({
      name: "rival",
      table: { target: tables.totals, row: () => undefined },
    });
    await expect(site.open({ projections: [typedSpend(tables), rival] })).rejects.toThrow(
      "both write",
    );
  });
});
