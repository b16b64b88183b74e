import { describe, expect, test } from "vitest";
import { answersOf, definitions, tell } from "../release/story.js";
import { createTables, typedPeople, typedSpend } from "../support/application.js";
import { beforeWrite } from "../support/intercept.js";
import { noted, spend, spent } from "../support/spending.js";
import { collect, stores } from "../support/stores.ts";

describe.each(stores)("a tenant on $name", (store) => {
  test("is not called erased while a typed table keeps its row", async () => {
    const site = await store.site();
    await site.open();
    const { prefix, ...tables } = await createTables(site);
    const engine = await site.open({ projections: [typedSpend(tables)] });
    for (const realm of ["gone", "kept"]) await engine.scope({ realm }).append(spent("a"));
    await site.sql(`create table ${prefix}uses (id text references ${prefix}totals (id))`);
    await site.sql(`insert into ${prefix}uses values ('gone/a')`);

    for (let tries = 0; tries < 2; tries++)
      await expect(engine.eraseRealm("gone")).rejects.toThrow(/foreign key.*run this again/is);
    await site.sql(`delete from ${prefix}uses`);
    await engine.eraseRealm("gone");

    expect(await site.sql(`select id from ${prefix}totals`)).toEqual([{ id: "kept/a" }]);
    expect((await engine.verify()).ok).toBe(true);
  });

  test("is erased from two typed tables, of which one references the other", async () => {
    const site = await store.site();
    await site.open();
    const { prefix, ...tables } = await createTables(site, { totals: false });
    await site.sql(
      `create table ${prefix}totals (id text primary key references ${prefix}people, cents integer, note text)`,
    );
    const engine = await site.open({ projections: [typedPeople(tables), typedSpend(tables)] });
    for (const realm of ["gone", "kept"]) await engine.scope({ realm }).append(spent("a"));

    await engine.eraseRealm("gone");

    for (const table of ["people", "totals"])
      expect(await site.sql(`select id from ${prefix}${table}`)).toEqual([{ id: "kept/a" }]);
    expect((await engine.verify()).ok).toBe(true);
  });

  test("can take its events along, and its erasure changes no other", async () => {
    const site = await store.site();
    const engine = await site.open(definitions);
    await tell(engine, site.clock);
    const [leaving, web] = [
      engine.scope({ realm: "gone" }),
      engine.scope({ realm: "gone", namespace: "web" }),
    ];
    const past = await engine.head();
    for (const scope of [leaving, web]) {
      await scope.items.create({ title: "Theirs", idPrefix: "t" });
      await scope.append(spent("core"));
      await scope.telemetry.report({ subject: "t-1", generation: 1, id: "a", payload: "Theirs" });
      await engine.append(noted());
    }
    await web.consume({ name: "theirs" }, () => {}).waitFor();
    const { head, hash, consumers, ...before } = await answersOf(engine);
    const others = await collect(engine.events());
    await engine.transaction((tx) => tx.scope({ realm: "gone" }).items.get("t-1"), {
      requestId: "across",
    });

    const lines = (await collect(leaving.export())).map((line) => JSON.parse(line));
    expect(lines.map((line) => ({ ...line, hash: line.hash.slice(0, 16) }))).toEqual(
      await collect(leaving.events({ allNamespaces: true })),
    );
    const expected = { events: lines.length, consumers: 1, dropped: [] };
    expect(await engine.eraseRealm("gone", { dryRun: true })).toEqual(expected);
    expect(await engine.eraseRealm("gone", { reason: "left" })).toEqual(expected);

    expect(await answersOf(engine)).toMatchObject({
      ...before,
      snapshot: { ...before.snapshot, seq: expect.any(Number) },
      consumers: consumers.filter(({ name }) => name !== "theirs"),
    });
    expect((await collect(engine.events({ after: 1 }))).slice(0, others.length - 1)).toEqual(
      others.slice(1),
    );
    expect((await engine.at({ seq: past })).seq).toBe(past);
    expect((await collect(engine.export())).join()).not.toContain("Theirs");
    expect((await web.projection(spend).list()).rows).toEqual([]);
    expect((await web.telemetry.list("t-1")).rows).toEqual([]);
    expect((await engine.scopes()).rows.map(({ realm }) => realm)).toEqual(["acme", "default"]);
    expect(await engine.verify()).toMatchObject({ differences: [], unchecked: [] });
    for (const refused of [
      leaving.events({ after: past }),
      engine.events({ after: past, allRealms: true }),
    ])
      await expect(collect(refused)).rejects.toMatchObject({ code: "conflict" });
    expect((await leaving.items.create({ title: "Again", idPrefix: "t" })).id).toBe("t-1");
  });

  test("whose erasure was cut short can write nothing and holds up no claim, until a second run ends it", async () => {
    const site = await store.site();
    const engine = await site.open();
    const leaving = engine.scope({ realm: "gone" });
    await leaving.items.createMany(
      Array.from({ length: 400 }, () => ({ title: "Theirs", priority: "high" })),
    );
    await engine.items.create({ id: "ours", title: "Ours" });
    let slices = 0;
    const failing = beforeWrite(site.store(), "rewrite", () => {
      if (++slices === 3) throw new Error("cut short");
    });
    await expect((await site.open({ store: failing })).eraseRealm("gone")).rejects.toThrow(
      "cut short",
    );

    expect((await engine.verify()).ok).toBe(true);
    expect((await engine.status()).forgotten.erasing).toEqual(["gone"]);
    await expect(leaving.append(noted())).rejects.toThrow("being erased");
    expect(await collect(leaving.events())).toEqual([]);
    expect((await engine.items.claimNext({ owner: "w", allRealms: true })).id).toBe("ours");
    await engine.eraseRealm("gone");
    expect(await engine.verify()).toMatchObject({
      ok: true,
      unchecked: [],
      forgotten: { removed: 800 },
    });
  });

  test("in the default realm goes without the store's tokens and its record of forgettings", async () => {
    const engine = await (await store.site()).open();
    const { token: secret } = await engine.tokens.add("agent:a", { role: "read" });
    await engine.items.create({ title: "Gone" });
    await engine.eraseRealm("default");
    expect((await engine.items.list()).rows).toEqual([]);
    expect((await engine.verify()).ok).toBe(true);
    expect(await engine.tokens.verify(secret)).toMatchObject({ name: "agent:a" });
  });
});
