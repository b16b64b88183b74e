// An operator's likely slips, each of which must be named, and must not pass for a success.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { sqlite } from "foldwork/sqlite";
import { expect, test } from "vitest";
import { commandOn } from "../support/cli.ts";
import { postgresStore, postgresUrl, sqliteStore, tempFolder } from "../support/stores.ts";

test("a server's address is not taken for a file's name", async () => {
  const cwd = tempFolder();
  const { code, stderr } = await commandOn("localhost:7410").run(["add", "A"], { cwd });

  expect(code).toBe(1);
  expect(readdirSync(cwd)).toEqual([]);
  expect(stderr).toContain("begins with http://");
  expect(() => sqlite("postgres://ada:secret@db/work")).toThrow(/^(?!.*secret).*is a URL/);
});

test("restore says what it was given in place of an export", async () => {
  const { address, open } = await sqliteStore.site();
  const { text } = commandOn(address);
  const [backup, archive, copy] = ["b.db", "a.jsonl", "c.db"].map((name) =>
    join(tempFolder(), name),
  );
  await text("add", "A", "--id", "a");
  await text("close", "a");
  await text("backup", backup);
  await text("compact", "--before", "+1h", "--archive", archive, "--yes");
  const refusalOf = async (file) => (await commandOn(copy).run(["restore", file])).stderr;

  expect(await refusalOf(backup)).toContain("a backup is itself a store");
  expect(await refusalOf(archive)).toContain("the archive of a compaction");
  const empty = await open({ store: sqlite(":memory:") });
  await expect(empty.restore("work.jsonl")).rejects.toThrow("it is a file's name");
});

test("exporting a realm that has no events is warned of", async () => {
  const { run, text } = commandOn((await sqliteStore.site()).address);
  await text("add", "A", "--realm", "acme", "--namespace", "web");

  expect((await run(["export-realm", "acmee"])).stderr).toContain("realm acmee has no events");
  expect((await run(["export-realm", "acme"])).stderr).toBe("");
});

test.skipIf(!postgresUrl)(
  "on PostgreSQL, redact and scrub say that the old bytes stay",
  async () => {
    const { run, text, json } = commandOn((await postgresStore.site()).address);
    await text("add", "Secret", "--id", "a");

    expect((await run(["redact", "item/a", "--yes"])).stderr).toContain("VACUUM FULL");
    expect(await text("scrub")).toContain("VACUUM FULL");
    expect(await json("scrub")).toEqual([{ scrubbed: false }]);
  },
);
