import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { commandOn } from "../support/cli.ts";

import { finished, node, start } from "../support/processes.ts";
import { sized } from "../support/sizes.ts";
import { Noted, noted } from "../support/spending.js";
import { allRows, collect, sqliteStore, stores, tempFolder } from "../support/stores.ts";
import { fill, forget, titles } from "./load.js";

const kinds = ["compact", "redact", "erase"];

/** The titles of every kind are there, but for that of the one which was forgotten. */
async function expectForgotten(engine, kind) {
  const left = kinds.filter((one) => one !== kind).map((one) => `to ${one}`);
  const shown = (all) => [...new Set(all.filter((title) => title.startsWith("to ")))].sort();
  const created = await collect(engine.events({ types: ["item.created"], allRealms: true }));
  const rows = await allRows(engine.projection(titles).list, { allRealms: true });
  expect(shown(created.map(({ data }) => data.title))).toEqual(left.sort());
  expect(shown(rows.map(({ row }) => row.title))).toEqual(left);
  expect(await engine.verify()).toMatchObject({ differences: [], unchecked: [] });
}

describe.each(stores)("forgetting on $name", (store) => {
  test.each(kinds)(
    "a %s that is killed again and again leaves a store that verifies, and ends",
    async (kind) => {
      const site = await store.site();
      const filler = await site.open(forget.definitions);
      await fill(filler);
      await filler.close();
      const engine = await site.open();
      const archive = join(tempFolder(), "archive.jsonl");
      let kills = 0;
      for (let writes = 1.5; ; writes += sized({ quick: 1.5, full: 0.5 }), kills++) {
        const { code, stdout, stderr } = await finished(
          node(["test/scripts/forget.js", site.address, kind, writes, archive]),
        );
        expect(stdout).toBe("");
        expect(stderr).toBe("");
        expect((await engine.verify()).differences).toEqual([]);
        if (code === 0) break;
      }
      expect(kills).toBeGreaterThan(0);
      await expectForgotten(await site.open(forget.definitions), kind);
      if (kind === "compact")
        expect(await engine.verifyArchive(archive)).toMatchObject({
          ok: true,
          proven: (await engine.verify()).forgotten.removed,
          unproven: 0,
        });
    },
    600_000,
  );

  test("a policy whose round is killed day after day ends, with an archive that proves it", async () => {
    const site = await store.site();
    const engine = await site.open(forget.definitions);
    await fill(engine);
    await engine.close();
    const [archive, checker] = [tempFolder(), await site.open()];
    let kills = 0;
    for (let writes = 1.5; ; writes += sized({ quick: 1.5, full: 0.5 }), kills++) {
      site.clock.advance(86_400_000);
      const { code, stdout, stderr } = await finished(
        node(["test/scripts/forget.js", site.address, "policy", writes, archive, site.clock()]),
      );
      expect({ stdout, stderr }).toEqual({ stdout: "", stderr: "" });
      expect((await checker.verify()).differences).toEqual([]);
      if (code === 0) break;
    }
    expect(kills).toBeGreaterThan(2);
    await expectForgotten(await site.open(forget.definitions), "compact");
    expect(await checker.verifyArchive(archive)).toMatchObject({
      ok: true,
      proven: (await checker.verify()).forgotten.removed,
      unproven: 0,
    });
  }, 600_000);

  test.each(kinds)(
    "writers, a consumer and a rebuild go on beside a %s in another process",
    async (kind) => {
      const site = await store.site();
      const engine = await site.open(forget.definitions);
      await fill(engine);
      const seen = new Set();
      const consumer = engine.consume({ name: "notes", types: [Noted] }, ({ seq }) =>
        seen.add(seq),
      );
      await consumer.waitFor();
      let isOver = false;
      const forgetting = finished(
        node([
          "test/scripts/forget.js",
          site.address,
          kind,
          0,
          join(tempFolder(), "archive.jsonl"),
        ]),
      ).finally(() => {
        isOver = true;
      });
      const rebuilding = (async () => {
        while (!isOver)
          await engine
            .rebuild(["items", "titles"])
            .catch((error) => expect(error.details).toEqual({ takenOver: true }));
      })();
      let written = 0;
      for (; !isOver; written++) await engine.append(noted());
      expect(await forgetting).toMatchObject({ code: 0, stdout: "", stderr: "" });
      await Promise.all([rebuilding, consumer.waitFor()]);
      expect(seen.size).toEqual(400 + written);
      expect(written > 0).toBe(true);
      await expectForgotten(engine, kind);
    },
    300_000,
  );
});

// A limit on the size of files stands in for a full disk, which takes the right to mount one.
test.each(kinds)(
  "a %s that cannot write leaves a store that verifies, and a second run ends it",
  async (kind) => {
    const site = await sqliteStore.site();
    const filler = await site.open(forget.definitions);
    await fill(filler);
    await filler.close();
    const outcomes = [];
    for (const blocks of [100, 800, 2400]) {
      const script = [
        "test/scripts/forget.js",
        site.address,
        kind,
        0,
        join(tempFolder(), "archive.jsonl"),
      ];
      const { stdout } = await finished(
        start("sh", [
          "-c",
          `trap "" XFSZ; ulimit -f ${blocks}; exec "$@"`,
          "sh",
          process.execPath,
          ...script,
        ]),
      );
      outcomes.push(stdout.trim());
      const engine = await site.open();
      expect((await engine.verify()).differences).toEqual([]);
      await engine.close();
    }
    expect(outcomes).toContain('"storage"');
    const engine = await site.open(forget.definitions);
    await forget[kind](engine);
    await expectForgotten(engine, kind);
  },
  180_000,
);

test("the command forgets one person, and names what it could not look into", async () => {
  const { run, text } = commandOn((await sqliteStore.site()).address);
  const config = join(tempFolder(), "config.mjs");
  writeFileSync(
    config,
    'export default { jobs: [{ name: "bill", version: 1, subject: ({ account }) => account, run() {} }] };',
  );
  for (const account of ["ada", "bob"]) {
    const input = JSON.stringify({ account, email: `${account}@example.com` });
    await text("job", "enqueue", "bill", "--id", `job-${account[0]}`, "--input", input);
  }
  await text("job", "enqueue", "mail", "--input", "{}");
  const forget = ["forget", "ada", "--config", config];

  expect((await run(["forget", "ada", "--yes"])).stderr).toContain("needs --config");
  expect((await run([...forget, "--yes"])).stderr).toContain("illegal_transition");
  expect(await run([...forget, "--cancel-live"])).toMatchObject({ code: 1 });
  expect(await text("export")).toContain("ada@example.com");

  expect(await run([...forget, "--cancel-live", "--yes"])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("Not looked into: 1 job of mail"),
  });
  const log = await text("export");
  expect(log).not.toContain("ada@example.com");
  expect(log).toContain("bob@example.com");
});

test("the command shows what would go, and changes nothing without --yes", async () => {
  const { address } = await sqliteStore.site();
  const { run, text, json } = commandOn(address);
  await text("add", "Secret", "--id", "a");
  await text("add", "Done", "--id", "b");
  await text("close", "b");
  await text("add", "Theirs", "--realm", "gone");
  expect(await text("export-realm", "gone")).toContain("Theirs");
  expect(await text("export", "--at", "2")).not.toContain("Done");
  const archive = join(tempFolder(), "archive.jsonl");
  for (const [args, would, did] of [
    [["redact", "item/a"], "Would redact 1 event", "Redacted 1 event"],
    [
      ["compact", "--before", "+1h", "--only", "items,jobs", "--archive", archive],
      "Would remove 3 events: 1 item.",
      "Removed 3 events",
    ],
    [["erase-realm", "gone"], "Would erase 2 events", "Erased 2 events"],
  ]) {
    expect(await run(args)).toMatchObject({ code: 1, stderr: expect.stringContaining(would) });
    expect(await text(...args, "--dry-run")).toContain(would);
    expect(await text(...args, "--yes", "--reason", "asked")).toContain(did);
    if (args[0] === "compact")
      expect(await json("verify-archive", archive)).toMatchObject([{ ok: true }]);
  }
  expect((await run(["compact", "--before", "+1h", "--realm", "gone", "--yes"])).code).toBe(2);
  expect(await text("verify")).toContain("5 events removed");
  expect(await run(["verify-archive", archive])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("do not prove 2 removed events"),
  });
  writeFileSync(archive, readFileSync(archive, "utf8").replace(/.*\n$/, ""));
  expect(await run(["verify-archive", archive])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("2 events could not be proven"),
  });
  expect((await run(["log", "--after", "1"])).stderr).toContain("have been removed");
  expect(await text("log", "--after", "1", "--accept-gaps")).toContain("foldwork.forgot");
}, 180_000);
