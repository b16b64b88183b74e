import { existsSync } from "node:fs";
import { join } from "node:path";
import { rehearse, remove } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { createTables, tablesAt, typedSpend } from "../support/application.js";
import { addCents, failingOn, spend, spending, spendWith, spent } from "../support/spending.js";
import { exportBody, stores, tempFolder } from "../support/stores.ts";

describe.each(stores)("a rehearsal of projections on $name", (store) => {
  async function live(events, projection = spend) {
    const site = await store.site();
    const engine = await site.open({ projections: [projection] });
    await engine.append(events);
    return { site, engine, of: (...projections) => rehearse({ store: site.store(), projections }) };
  }

  test("finds rows that their projection's schema refuses", async () => {
    const { of } = await live([spent("small"), spent("large", 9)]);
    const strict = spendWith({ schema: z.object({ cents: z.int().max(5) }) });
    expect((await of(strict)).problems).toMatchObject([
      { kind: "constraint", name: "spend", ids: ["large"] },
    ]);
  });

  test("counts and samples the rows that would change, whatever the version", async () => {
    const { engine, of } = await live([
      spent("same"),
      spent("more", 5),
      spent("gone", 9),
      spent("twice", 5),
      spent("twice", 1),
    ]);
    await engine.scope({ realm: "acme" }).append(spent("more", 5));
    const reduce = (row, { data }) => {
      row.cents += data.cents === 5 ? 6 : data.cents;
      return data.cents === 9 ? remove : undefined;
    };
    for (const version of [1, 2]) {
      const report = await of(spendWith({ version, reduce }));
      expect(report).toMatchObject({
        ok: true,
        problems: [],
        projections: [{ name: "spend", added: 0, removed: 1, changed: 3 }],
      });
      const home = { realm: "default", namespace: "default" };
      expect(report.projections[0].samples).toEqual([
        { ...home, key: "more", field: "cents", before: 5, after: 6, seq: 2 },
        { ...home, key: "twice", field: "cents", before: 6, after: 7 },
        { ...home, realm: "acme", key: "more", field: "cents", before: 5, after: 6, seq: 6 },
        { ...home, key: "gone", before: { cents: 9 }, seq: 3 },
      ]);
    }
    expect((await of(spendWith({ name: "fresh" }))).projections).toMatchObject([
      { name: "fresh", added: 5 },
    ]);
    expect(await of(spend)).toMatchObject({ ok: true, projections: [], problems: [] });
  });

  test("compares with the table in use, and not with one that was built ahead", async () => {
    const { site, of } = await live([spent("core")]);
    const next = spendWith({
      version: 2,
      reduce: (row) => {
        row.cents = 7;
      },
    });
    const engine = await site.open({ projections: [next] });
    await engine.rebuild(["spend"]);
    expect((await of(next)).projections).toMatchObject([{ changed: 1 }]);
    await engine.append(spent("core"));
    expect((await of(next)).projections).toEqual([]);
  });

  test("counts every event on which a reducer throws, also past a table that lags", async () => {
    const { site, of } = await live([spent("a", 3), spent("b")]);
    await (await site.open()).append(spent("c", 3));
    const { ok, problems } = await of(spendWith({ reduce: failingOn(3) }));
    expect(ok).toBe(false);
    expect(problems).toMatchObject([
      { kind: "reducer_throws", name: "spend", count: 2, ids: [1, 3] },
    ]);
    expect(problems[0].message).toMatch(/cannot add 3.*2 events/);
  });

  test("leaves the store as it was, and reports nothing beside a live writer", async () => {
    const { site, engine, of } = await live(spending(2000));
    const contents = async () => [
      await exportBody(engine),
      await site.sql("select * from foldwork_catalog order by id"),
      await site.sql("select * from foldwork_facts order by name"),
    ];
    const before = await contents();
    await of(spendWith({ version: 2, background: true }), spendWith({ name: "fresh" }));
    expect(await contents()).toEqual(before);

    let isRehearsing = true;
    const writing = (async () => {
      while (isRehearsing) await engine.append(spent("t1"));
    })();
    const report = await of(spend).finally(() => {
      isRehearsing = false;
    });
    await writing;
    expect(report.seq).toBeGreaterThan(2000);
    expect(report).toMatchObject({ projections: [], problems: [] });
  });

  test("shows progress, and stops at its signal", async () => {
    const { site } = await live(spending(1000));
    const done = [];
    await rehearse({
      store: site.store(),
      projections: [spend],
      onProgress: (step) => done.push(step.done / step.total),
    });
    expect(done).toEqual(done.toSorted((a, b) => a - b));
    expect(done.at(-1)).toBe(1);
    const stop = new AbortController();
    const stopped = rehearse({
      store: site.store(),
      projections: [spend],
      signal: stop.signal,
      onProgress: () => stop.abort(),
    });
    await expect(stopped).rejects.toMatchObject({ code: "aborted" });
  });

  test("finds a typed table that is missing", async () => {
    const { site, of } = await live([spent("core")]);
    const { problems } = await of(typedSpend(tablesAt(site.address), { version: 2 }));
    expect(problems).toMatchObject([
      { kind: "constraint", message: expect.stringContaining("run your migration") },
    ]);
  });

  test.each([
    ["a check", ({ cents }, { key }) => ({ id: key, cents: 60 * cents }), /check/i],
    [
      "a column that may not be null",
      ({ cents }, { key }) => ({ id: key, cents: cents === 2 ? null : 1 }),
      /null/i,
    ],
    ["the primary key", () => ({ id: "one", cents: 1 }), /unique/i],
    ["a unique index", (_, { key }) => ({ id: key, cents: 1, note: "ann" }), /unique/i],
    [
      "a foreign key",
      ({ cents }, { key }) => ({ id: key, cents, note: cents === 2 ? "bob" : "ann" }),
      /foreign key/,
    ],
    [
      "its own function",
      ({ cents }, { key }) => ({ id: cents === 2 ? null : key, cents }),
      /primary key/,
    ],
  ])("finds a row that would fail %s, as the deploy then does", async (_, row, reason) => {
    const { site, engine, of } = await live([spent("a", 1), spent("b", 2)]);
    const { totals, prefix } = await createTables(site, { totals: false });
    await site.sql(
      `create table ${prefix}totals (id text primary key, cents integer not null check (cents < 100), note text unique references ${prefix}people)`,
    );
    await site.sql(`insert into ${prefix}people values ('ann', 1)`);
    await engine.close();
    const fine = spendWith({
      version: 2,
      table: { target: totals, row: ({ cents }, { key }) => ({ id: key, cents }) },
    });
    expect((await of(fine)).problems).toEqual([]);

    const next = spendWith({ version: 2, reduce: addCents, table: { target: totals, row } });
    expect((await of(next)).problems).toMatchObject([
      {
        kind: "constraint",
        name: "spend",
        count: 1,
        ids: ["b"],
        message: expect.stringMatching(reason),
      },
    ]);
    expect(await site.sql(`select * from ${prefix}totals`)).toEqual([]);
    await expect((await site.open({ projections: [next] })).promote("spend")).rejects.toMatchObject(
      { code: "projection_failed" },
    );
  });
});

test("a rehearsal creates no store", async () => {
  const path = join(tempFolder(), "typo.db");
  await expect(rehearse({ store: sqlite(path) })).rejects.toMatchObject({ code: "not_found" });
  expect(existsSync(path)).toBe(false);
});
