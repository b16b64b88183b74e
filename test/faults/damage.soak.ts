import { copyFileSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { spend } from "../support/spending.js";
import { sqliteStore, tempFolder } from "../support/stores.ts";
import { capped } from "./scripts.ts";
import { expectWholeWrites, withEngine } from "./works.ts";
import { write } from "./write.js";

async function spoil(how, count) {
  const args = ["test/faults/spoil.js", tempFolder(), how, 1, count];
  const { code, stderr, lines } = await capped({ heapMb: 512, cpuSeconds: 1200 }, args);
  expect(code).toBe(0);
  expect(stderr).toBe("");
  expect(lines().length).toEqual(count);
  const tally = {};
  for (const { table = "", at: _, bit: __, length: ___, ...found } of lines()) {
    const line = `${table.replace(/_\d+_.*_(?=rows|entries|counts)/, "_")} ${JSON.stringify(found)}`;
    tally[line] = (tally[line] ?? 0) + 1;
  }
  console.log(
    Object.entries(tally)
      .sort()
      .map(([line, times]) => `${line} × ${times}`)
      .join("\n"),
  );
  expect(lines().filter(({ crash }) => crash)).toEqual([]);
  return lines();
}

const unnoticed = ({ read, verify }) => verify === "ok" && read !== "right";

test("verify misses no flipped bit that changes a read, and a projection can be mended", async () => {
  const found = await spoil("flips", 1500);

  expect(found.filter(unnoticed)).toEqual([]);
  const inProjections = found.filter(({ table, rebuild }) => /foldwork_\d/.test(table) && rebuild);
  expect(inProjections.length).toBeGreaterThan(500);
  // SQLite cannot drop a table whose page is broken, so that takes an export.
  const mended = ({ rebuild, copy }) =>
    rebuild === "mends" || (rebuild === "corrupt" && copy === "mends");
  expect(inProjections.filter((one) => !mended(one))).toEqual([]);
});

test("a file that was cut short is never opened", async () => {
  expect((await spoil("cuts", 200)).filter(({ open }) => !open)).toEqual([]);
});

test("a WAL that was cut short leaves whole transactions", async () => {
  const site = await sqliteStore.site();
  const engine = await site.open({ projections: [spend] });
  for (let count = 0; count < 20; count++) await write(engine, `item-${count}`);
  const heads = new Set();
  const lengths = fc.noBias(fc.nat(statSync(`${site.address}-wal`).size));
  for (const length of fc.sample(lengths, { seed: 1, numRuns: 50 })) {
    const path = join(tempFolder(), "work.db");
    for (const suffix of ["", "-wal"]) copyFileSync(site.address + suffix, path + suffix);
    truncateSync(`${path}-wal`, length);
    await withEngine(path, async (copy) => {
      await expectWholeWrites(copy, []);
      heads.add(await copy.head());
    });
  }
  expect(heads.size).toBeGreaterThan(5);
});
