import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmdirSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { skipped } from "../support/skip.ts";
import { tempFolder } from "../support/stores.ts";
import { victims, withEngine, works } from "./works.ts";

const startVictim = await victims();

const disk = mkdtempSync(join(tmpdir(), "foldwork-disk-"));
const mounted = spawnSync("mount", ["-t", "tmpfs", "-o", "size=32m", "tmpfs", disk]).status === 0;
afterAll(() => {
  if (mounted) execFileSync("umount", [disk]);
  rmdirSync(disk);
});

const filler = join(disk, "filler");

function leaveFree(kibibytes) {
  const { bavail, bsize } = statfsSync(disk);
  writeFileSync(filler, Buffer.alloc(bavail * bsize - kibibytes * 1024));
}

function emptyDisk() {
  for (const name of readdirSync(disk)) rmSync(join(disk, name));
}

const unmountable = !mounted && skipped("a full disk", "a tmpfs cannot be mounted");

describe.skipIf(unmountable)("a full disk", () => {
  test.each(Object.keys(works))(
    "during %s is named, and costs nothing that was acknowledged",
    async (name) => {
      const { argument, prepare, check } = await works[name]();
      const address = join(disk, "work.db");
      onTestFinished(emptyDisk);
      const outcomes = [];
      for (const kibibytes of [0, 4, 16, 40, 100, 200, 400, 600, 800, 1200, 1600, 2400, 20_000]) {
        emptyDisk();
        if (name !== "first open") await withEngine(address, prepare ?? (async () => {}));
        leaveFree(kibibytes);

        const victim = startVictim(address, name, argument);

        expect(await victim.exited).toBe(0);
        expect(victim.stderr).toBe("");
        outcomes.push(victim.said("refused")[0] ?? "done");
        rmSync(filler);
        await withEngine(address, (engine) => check(engine, victim));
      }
      expect(outcomes.join(" ")).toMatch(/^(storage )+(done ?)+$/);
    },
  );

  test("under a backup leaves no part of the copy", async () => {
    const address = join(tempFolder(), "work.db");
    await withEngine(address, (await works.rebuild()).prepare);
    onTestFinished(emptyDisk);
    leaveFree(100);

    const victim = startVictim(address, "backup", join(disk, "copy.db"));

    expect(await victim.exited).toBe(0);
    expect(victim.said("refused")).toEqual(["storage"]);
    expect(readdirSync(disk)).toEqual(["filler"]);
  });
});
