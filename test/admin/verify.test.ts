import { describe, expect, test } from "vitest";
import { intercepted } from "../support/intercept.js";
import { addCents, failingOn, spend, spendWith, spent } from "../support/spending.js";
import { collect, sqliteStore, stores } from "../support/stores.ts";

async function filled(store) {
  const site = await store.site();
  const engine = await site.open({ projections: [spend] });
  await engine.append(spent("a", 1));
  await engine.append([spent("b", 2), spent("c", 13)]);
  return { site, engine };
}

describe.each(stores)("verify on $name", (store) => {
  test("a sound store is ok, and a lagging projection is left where it was", async () => {
    const { site, engine } = await filled(store);
    await (await site.open()).append(spent("a", 4));
    const before = await engine.status();
    expect(await engine.verify()).toEqual({ ok: true, seq: 4, differences: [], unchecked: [] });
    expect(await engine.status()).toEqual(before);
  });

  test("a reducer changed without a new version is named by projection, key and field", async () => {
    const { site } = await filled(store);
    const changed = spendWith({
      reduce(row, event) {
        addCents(row, event);
        if (event.data.team === "b") row.cents *= 10;
      },
    });
    const engine = await site.open({ projections: [changed] });
    const { ok, differences } = await engine.verify();
    expect(ok).toBe(false);
    expect(differences.filter(({ kind }) => kind === "row")).toMatchObject([
      { projection: "spend", key: "b", field: "cents", expected: 20, actual: 2 },
    ]);
    await engine.rebuild(["spend"]);
    expect((await engine.verify()).ok).toBe(true);
  });

  test.each([
    ["a missing row", "rows", `delete from $ where key = '"b"'`, { kind: "row", key: "b" }],
    ["an unreadable row", "rows", `update $ set "row" = '{'`, { kind: "row", key: "a" }],
    ["a missing index entry", "entries", "delete from $", { kind: "index", key: "a" }],
    ["a wrong count", "counts", "update $ set count = 9", { kind: "count", actual: 9 }],
  ])("it finds %s, which a rebuild mends", async (_, part, damage, difference) => {
    const { site, engine } = await filled(store);
    await site.sql(damage.replace("$", await site.table("spend", part)));
    const { differences } = await engine.verify();
    expect(differences[0]).toMatchObject({ projection: "spend", ...difference });
    await engine.rebuild();
    expect((await engine.verify()).differences).toEqual([]);
  });

  test("a reducer that now throws is a difference, and the other tables are still checked", async () => {
    const { site } = await filled(store);
    const other = spendWith({ name: "other" });
    await (await site.open({ projections: [other] })).projection(other).waitFor(3);
    await site.sql(`delete from ${await site.table("other")} where key = '"a"'`);
    const engine = await site.open({ projections: [spendWith({ reduce: failingOn(13) }), other] });
    expect((await engine.verify()).differences).toMatchObject([
      { kind: "table", projection: "spend", seq: 3 },
      { kind: "row", projection: "other", key: "a" },
    ]);
  });

  test("it names the projections that it has no definition for", async () => {
    const { site } = await filled(store);
    expect(await (await site.open()).verify()).toMatchObject({
      ok: true,
      unchecked: [{ name: "spend", version: 1 }],
    });
  });

  test("commits made while it runs are no difference, and progress never goes back", async () => {
    const { site, engine: writer } = await filled(store);
    const busy = intercepted(site.store(), (connection) => ({
      readInOneTrip: async () => undefined,
      read: (use, long) =>
        connection.read(async (snapshot) => {
          await writer.append(spent("a", 1));
          return use(snapshot);
        }, long),
    }));
    const engine = await site.open({ store: busy, projections: [spend] });
    const shares = [];
    const report = await engine.verify({ onProgress: (at) => shares.push(at.done / at.total) });
    expect(report).toMatchObject({ differences: [], seq: 4 });
    expect(await writer.head()).toBe(5);
    expect(shares).toEqual(shares.toSorted((a, b) => a - b));
    expect(shares.at(-1)).toBe(1);
  });

  test("it stops when its signal aborts", async () => {
    const { engine } = await filled(store);
    const stop = new AbortController();
    await expect(
      engine.verify({ signal: stop.signal, onProgress: () => stop.abort() }),
    ).rejects.toMatchObject({ code: "aborted" });
  });
});

describe("a SQLite log that was changed behind the engine", () => {
  async function tampered(change) {
    const { site, engine } = await filled(sqliteStore);
    await site.sql("drop trigger foldwork_events_no_update");
    await site.sql("drop trigger foldwork_events_no_delete");
    await site.sql(change);
    return engine;
  }

  test.each([
    ["edited data", `update foldwork_events set data = replace(data, '2', '7') where seq = 2`, 2],
    ["data that is not JSON", "update foldwork_events set data = '{' where seq = 2", 2],
    ["an edited envelope", "update foldwork_events set actor = 'someone' where seq = 2", 2],
    ["a gap", "delete from foldwork_events where seq = 2", 3],
    ["half a transaction", "delete from foldwork_events where seq = 3", 2],
  ])("verify names the seq of %s", async (_, change, seq) => {
    const { ok, differences } = await (await tampered(change)).verify();
    expect(ok).toBe(false);
    expect(differences.filter(({ kind }) => kind === "log")).toMatchObject([{ seq }]);
  });

  test("verify notices whole transactions lost from the end, by the rows that they left", async () => {
    const engine = await tampered("delete from foldwork_events where seq > 1");
    const { differences } = await engine.verify();
    expect(differences.filter(({ kind }) => kind === "row")).toMatchObject([
      { projection: "spend", key: "b" },
      { projection: "spend", key: "c" },
    ]);
  });

  test("a table whose checkpoint is past the end of the log is not read, and verify says why", async () => {
    const engine = await tampered(
      "update foldwork_catalog set checkpoint = 9 where name = 'spend'",
    );
    await expect(engine.projection(spend).get("a")).rejects.toMatchObject({ code: "corrupt" });
    expect((await engine.verify()).differences[0].message).toMatch(/the log ends at 3/);
  });

  test.each([
    ["a broken chain", "update foldwork_events set actor = 'someone' where seq = 2"],
    ["half a transaction", "delete from foldwork_events where seq = 3"],
  ])("export refuses %s, rather than write a file that cannot be restored", async (_, change) => {
    await expect(collect((await tampered(change)).export())).rejects.toMatchObject({
      code: "corrupt",
      details: { seq: 2 },
    });
  });
});
