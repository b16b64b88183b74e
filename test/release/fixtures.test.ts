// What a release stored opens, whole, in every later one.
import * as foldwork from "foldwork";
import { describe, expect, test } from "vitest";
import { beforeWrite } from "../support/intercept.js";
import { stores } from "../support/stores.ts";
import { eventsOf, expectWhole, linesOf, olderReleases, releases, siteOf } from "./fixtures.ts";
import { work } from "./sequel.js";
import { definitions, report } from "./story.js";
import { definitionsOf, hour } from "./under-way.js";

/** The next release's fixture must hold these. */
const unreleased = [];

test("the fixtures hold every released type of event", () => {
  const held = new Set(releases.flatMap(eventsOf).map(({ type }) => type));
  const types = Object.values(foldwork).flatMap((one) => ("upcast" in Object(one) ? one.type : []));
  expect(types.length).toBeGreaterThan(90);
  expect(types.filter((type) => !held.has(type)).sort()).toEqual(unreleased);
});

describe.each(stores)("on $name", (store) => {
  test.each(releases)("the export of release %s restores, and work goes on", async (release) => {
    const site = await store.site();
    const engine = await site.open(definitions);
    await engine.restore(linesOf(release));
    await expectWhole(release, site, engine);
  });

  test.each(releases)("the database of release %s opens, and work goes on", async (release) => {
    const site = await siteOf(store, release);
    const engine = await site.open(definitions);
    await expectWhole(release, site, engine);
    expect((await engine.telemetry.list(report.subject)).rows).toMatchObject([report]);
  });

  test.each(olderReleases)(
    "a migration from %s that fails at its end is finished by the next open",
    async (release) => {
      const site = await siteOf(store, release);
      const failing = beforeWrite(site.store(), "setFormat", () => {
        throw new foldwork.FoldworkError("storage", "the disk is full");
      });
      await expect(site.open({ store: failing })).rejects.toThrow(
        /could not be moved from format . to 3: the disk is full/,
      );
      await expectWhole(release, site, await site.open(definitions));
    },
  );

  test.each(releases)("damage to a checkpoint that release %s stored is found", async (release) => {
    const site = await siteOf(store, release);
    const engine = await site.open(definitions);
    await site.sql("update foldwork_consumers set checkpoint = checkpoint + 1");
    expect((await engine.verify()).differences[0]).toMatchObject({ kind: "consumer" });
  });

  test("the migration leaves the SQL views full, and no table of an older reducer", async () => {
    const site = await siteOf(store, "0.1.0");
    const { projections } = await (await site.open()).status();
    expect(await site.sql("select key from items where key = 'build'")).toEqual([{ key: "build" }]);
    expect(projections.filter(({ name }) => name === "items")).toMatchObject([
      { version: 3, lag: 0 },
    ]);
  });

  test("the workflows that release 0.2.0 left under way go on", async () => {
    const site = await store.site();
    site.clock.advance(hour);
    const engine = await site.open();
    const { items, jobs, limits } = engine;
    await engine.restore(linesOf("0.2.0", "under-way.jsonl"));
    const calls = [];
    const definitions = definitionsOf(calls, { isDown: false });

    await work(
      engine,
      definitions.map((job) => ({ ...job, version: 2 })),
    );
    expect(calls).toEqual([]);
    await work(engine, definitions);
    expect(calls.splice(0).sort()).toEqual(["queued reserve", "woken charge"]);

    await limits.remove({ group: "b" });
    await items.reopen("failed");
    for (const id of ["waiting", "reminded", "queued"]) await jobs.signal(id, "paid", id);
    await work(engine, definitions);
    expect(calls.sort()).toEqual([
      "failed reserve",
      "held charge",
      "queued charge",
      "undoing free",
      "waiting charge",
    ]);
    const { rows } = await items.list({ job: "order", includeFinished: true });
    expect(rows.filter(({ id, output }) => output !== id)).toMatchObject([
      { id: "undoing", status: "cancelled" },
    ]);
    expect((await engine.verify()).differences).toEqual([]);
  });

  test("a fence that format 2 left standing keeps its holder and its time", async () => {
    const site = await siteOf(store, "0.2.0");
    const since = new Date(site.clock() + 3_600_000).toISOString();
    await site.sql(
      `update foldwork_store set fence_holder = 'host:1:ab since ${since}', fence_expires_at = '2999-01-01T00:00:00.000Z'`,
    );
    const engine = await site.open(definitions);
    await expect(engine.items.create({ title: "t" })).rejects.toMatchObject({
      message: expect.stringContaining(`it began at ${since}`),
      details: { holder: "host:1:ab" },
    });
  });

  test("a store of format 1 can be compacted, once its projections are known", async () => {
    const site = await siteOf(store, "0.1.0");
    site.clock.advance(1000);
    const engine = await site.open();
    for (const { name } of (await engine.consumers.list()).rows)
      await engine.consumers.remove(name);
    const compact = () => engine.compact({ before: new Date(site.clock()) });
    // The PostgreSQL fixture was restored from the export, and has no table of this projection.
    if (!site.schema) {
      await expect(compact()).rejects.toThrow('"spend"');
      await engine.dropProjection("spend");
    }
    expect((await compact()).removed).toMatchObject({ runs: 1, tasks: 2, signals: 2 });
    expect((await engine.verify()).differences).toEqual([]);
  });
});
