import { chmodSync, chownSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { tempFolder } from "../support/stores.ts";
import { expectWholeWrites, victims, withEngine } from "./works.ts";

const startVictim = await victims();

/** No mode holds root back, so its victims become this user. */
const user = process.getuid?.() === 0 ? [65_534] : [];

describe("a store that may not be written", () => {
  test.each([
    ["a read-only file", 0o400, 0o700, /read-only.*-wal and -shm/],
    ["a read-only folder", 0o600, 0o500, /read-only.*its folder/],
    ["a read-only file in a read-only folder", 0o400, 0o500, /read-only.*its folder/],
    ["an unreadable file", 0o000, 0o700, /unable to open/],
    ["a closed folder", 0o600, 0o000, /permission denied/],
  ])(
    "as %s refuses a write, and takes one once that is put right",
    async (_, fileMode, folderMode, cause) => {
      const folder = tempFolder();
      const address = join(folder, "work.db");
      for (const id of user) chownSync(folder, id, id);
      const write = async () => {
        const victim = startVictim(address, "writes", 1, ...user);
        expect(await victim.exited).toBe(0);
        expect(victim.stderr).toBe("");
        return victim;
      };
      const first = await write();
      chmodSync(address, fileMode);
      chmodSync(folder, folderMode);

      const refused = await write();

      chmodSync(folder, 0o700);
      for (const name of readdirSync(folder)) chmodSync(join(folder, name), 0o600);
      expect(refused.said("refused")).toEqual(["storage"]);
      expect(refused.said("acknowledged")).toEqual([]);
      expect(refused.said("message")[0]).toMatch(cause);
      const last = await write();
      expect(last.said("message")).toEqual([]);
      const acknowledged = [first, last].flatMap(({ said }) => said("acknowledged"));
      expect(acknowledged).toHaveLength(8);
      await withEngine(address, (engine) => expectWholeWrites(engine, acknowledged));
    },
  );
});
