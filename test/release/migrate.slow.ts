// The move to this release's format, by real processes.
import Database from "better-sqlite3";
import { describe, expect, onTestFinished, test } from "vitest";
import { commandOn } from "../support/cli.ts";
import { range } from "../support/observe.ts";
import { finished, node } from "../support/processes.ts";
import { postgresStore, sqliteStore, stores } from "../support/stores.ts";
import { expectWhole, formatOf, olderReleases, siteOf } from "./fixtures.ts";
import { definitions } from "./story.js";

const storedFormat = async (site) =>
  (await site.sql("select format from foldwork_store"))[0].format;

describe.each(stores)("on $name", (store) => {
  test.each(olderReleases)("migrate moves a store of %s, and says so", async (release) => {
    const site = await siteOf(store, release);
    const { json, text } = commandOn(site.address);
    expect(await json("migrate")).toEqual([{ from: formatOf[release], to: 3 }]);
    expect(await text("migrate")).toContain("in format 3 already");
    await expectWhole(release, site, await site.open(definitions));
  });

  test.each(olderReleases)("several processes open a store of %s at once", async (release) => {
    const site = await siteOf(store, release);
    const { run } = commandOn(site.address);
    const results = await Promise.all(range(1, 4).map(() => run(["migrate"])));
    expect(results.map(({ code, stderr }) => `${code} ${stderr}`)).toEqual(Array(4).fill("0 "));
    await expectWhole(release, site, await site.open(definitions));
  });

  test.each(olderReleases)(
    "a migration from %s survives a kill at each statement",
    async (release) => {
      const site = await siteOf(store, release);
      let kills = 0;
      for (let at = 1; ; at = Math.ceil(at * 1.3)) {
        const { code, stderr } = await finished(
          node(["test/release/die-migrating.js", site.address, at]),
        );
        if (code === 0) break;
        expect(code, stderr).toBe("SIGKILL");
        kills++;
      }
      expect(kills).toBeGreaterThan(5);
      await expectWhole(release, site, await site.open(definitions));
    },
  );
});

describe.skipIf(!stores.includes(sqliteStore))("another command on a SQLite file", () => {
  test("migrates one that nobody else has open, also when several start at once", async () => {
    const site = await siteOf(sqliteStore, "0.2.0");
    const { json } = commandOn(site.address);
    const statuses = await Promise.all(range(1, 3).map(() => json("status")));
    expect(statuses.map(([{ format }]) => format)).toEqual([3, 3, 3]);
  });

  test("leaves one alone that an idle process has open, and names migrate", async () => {
    const site = await siteOf(sqliteStore, "0.2.0");
    const fleet = new Database(site.address);
    onTestFinished(() => void fleet.close());
    const tables = fleet.prepare("select sql from sqlite_schema").all();
    const { code, stderr } = await commandOn(site.address).run(["status"]);
    expect(code).not.toBe(0);
    expect(stderr).toMatch(/another process has it open.*foldwork migrate/);
    expect(await storedFormat(site)).toBe(2);
    expect(fleet.prepare("select sql from sqlite_schema").all()).toEqual(tables);
  });
});

test.skipIf(!stores.includes(postgresStore))(
  "another command never migrates PostgreSQL",
  async () => {
    const site = await siteOf(postgresStore, "0.2.0");
    const { code, stderr } = await commandOn(site.address).run(["status"]);
    expect(code).not.toBe(0);
    expect(stderr).toContain("foldwork migrate");
    expect(await storedFormat(site)).toBe(2);
  },
);
