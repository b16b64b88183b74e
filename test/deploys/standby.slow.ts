import { defineJob, openEngine, rehearse } from "foldwork";
import { postgres } from "foldwork/postgres";
import { expect, onTestFinished, test } from "vitest";
import { createTables } from "../support/application.js";
import { programs, queryOnce, startCluster } from "../support/cluster.js";
import { skipped } from "../support/skip.ts";
import { spend, spendWith, spent, totalsOf } from "../support/spending.js";
import { postgresStore } from "../support/stores.ts";

const lacksPrograms =
  !programs && skipped("the rehearsal on a standby", "PostgreSQL is not installed");

test.skipIf(lacksPrograms)(
  "a rehearsal works under a read-only role, and on a standby",
  async () => {
    const primary = await startCluster({ fsync: "off" });
    onTestFinished(primary.remove);
    const site = await postgresStore.site(primary.url);
    const engine = await site.open({ projections: [spend] });
    await engine.append(spent("core", 60));
    await engine.jobs.enqueue("mail");
    const { totals } = await createTables(site);
    await site.sql("create role reader login password 'secret' in role pg_read_all_data");
    const standby = await startCluster({ fsync: "off" }, primary);
    onTestFinished(standby.remove);
    await expect
      .poll(() => queryOnce(standby.url, "select 1 from pg_roles where rolname = 'reader'"))
      .toHaveLength(1);

    const reduce = (row, { data }) => {
      row.cents += 2 * data.cents;
    };
    const next = spendWith({
      version: 2,
      reduce,
      table: { target: totals, row: ({ cents }, { key }) => ({ id: key, cents }) },
    });
    for (const url of [primary.url.replace(/\/\/([^@/]*@)?/, "//reader:secret@"), standby.url]) {
      const store = postgres(url, { schema: site.schema, drizzle: { casing: "snake_case" } });
      const report = await rehearse({
        store,
        projections: [next],
        jobs: [defineJob({ name: "mail", run() {} })],
      });
      expect(report).toMatchObject({
        jobs: 1,
        projections: [{ changed: 1 }],
        problems: [{ kind: "constraint", ids: ["core"] }],
      });

      const reported = [];
      const changed = spendWith({ reduce });
      await using reader = await openEngine({
        store,
        projections: [changed],
        onError: ({ message }) => reported.push(message),
      });
      expect(await totalsOf(reader, changed)).toEqual({ core: 60 });
      expect(reported).toEqual([expect.stringContaining("has rows that this code does not give")]);
    }
  },
  120_000,
);
