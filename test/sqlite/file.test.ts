import fs, {
  copyFileSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { dirname, join } from "node:path";
import Database from "better-sqlite3";
import { sqlite } from "foldwork/sqlite";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { intercepted } from "../support/intercept.js";
import { node } from "../support/processes.ts";
import { spend, spending, spent, totalsOf } from "../support/spending.js";
import { sqliteStore, tempFolder } from "../support/stores.ts";

const modeOf = (path) => (statSync(path).mode & 0o777).toString(8);

/** The bytes of every file beside the store. */
function filesOf({ address }) {
  const folder = dirname(address);
  return readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), "hex")]);
}

/** Stands in for a function of a module or a class until the test ends. */
function replace(owner, name, implementation) {
  const spy = vi.spyOn(owner, name).mockImplementation(implementation);
  syncBuiltinESMExports();
  onTestFinished(() => {
    spy.mockRestore();
    syncBuiltinESMExports();
  });
}

const failWith = (code) => () => {
  throw Object.assign(new Error(code), { code });
};

describe("a SQLite store's file", () => {
  test("a new file, its WAL and a folder made for it are private to their owner", async () => {
    const path = join(tempFolder(), "new", "work.db");
    const engine = await (await sqliteStore.site()).open({ store: sqlite(path) });
    await engine.append(spent("core"));
    expect([dirname(path), path, `${path}-wal`].map(modeOf)).toEqual(["700", "600", "600"]);
  });

  test("create: false refuses a missing file and makes none, but opens one that is there", async () => {
    const site = await sqliteStore.site();
    const existing = () => site.open({ store: site.store({ create: false }) });
    await expect(existing()).rejects.toMatchObject({ code: "not_found" });
    expect(filesOf(site)).toEqual([]);
    await (await site.open()).append(spent("core"));
    expect(await (await existing()).head()).toBe(1);
  });

  test.each([
    [
      "another program's database",
      (site) => site.sql("create table pets (name)"),
      /not a Foldwork/,
    ],
    ["a text file", (site) => writeFileSync(site.address, "dear diary\n".repeat(99)), /not a Fold/],
    [
      "a store in a newer format",
      async (site) => {
        await (await site.open()).close();
        await site.sql("update foldwork_store set format = 99");
      },
      /format 99.*upgrade/,
    ],
  ])("%s is refused with the cause, and not touched", async (_, make, cause) => {
    const site = await sqliteStore.site();
    await make(site);
    const before = filesOf(site);
    await expect(site.open()).rejects.toThrow(cause);
    expect(filesOf(site)).toEqual(before);
  });

  test.each([
    ["moved", (path) => renameSync(path, `${path}.old`)],
    ["deleted", (path) => rmSync(path)],
    [
      "replaced",
      (path) => {
        copyFileSync(path, `${path}.new`);
        renameSync(`${path}.new`, path);
      },
    ],
  ])("a store whose file was %s refuses to write", async (_, change) => {
    const site = await sqliteStore.site();
    const engine = await site.open();
    await engine.append(spent("core"));
    change(site.address);
    await expect(engine.append(spent("core"))).rejects.toMatchObject({
      code: "storage",
      message: expect.stringMatching(/moved, replaced or deleted/),
    });
  });
});

describe("a failure of SQLite", () => {
  test.each([
    ["SQLITE_FULL", "storage", true],
    ["SQLITE_NOMEM", "storage", true],
    ["SQLITE_IOERR_SHMSIZE", "storage", true],
    ["SQLITE_CANTOPEN", "storage", true],
    ["SQLITE_READONLY_RECOVERY", "storage", true],
    ["SQLITE_READONLY", "storage", undefined],
    ["SQLITE_ERROR", "storage", undefined],
    ["SQLITE_CORRUPT_INDEX", "corrupt", undefined],
    ["SQLITE_IOERR_CORRUPTFS", "corrupt", undefined],
  ])("%s is %s, and transient is %s", async (cause, code, transient) => {
    const engine = await (await sqliteStore.site()).open();
    replace(Database.prototype, "prepare", failWith(cause));
    const error = await engine.head().catch((error) => error);
    expect(error.code).toEqual(code);
    expect(error.details.transient).toEqual(transient);
  });
});

test("commits ask macOS to flush the drive's cache", async () => {
  const { pragma } = Database.prototype;
  const clients = [];
  replace(Database.prototype, "pragma", function (...args) {
    clients.push(this);
    return pragma.apply(this, args);
  });
  await (await sqliteStore.site()).open();
  expect(clients.find((client) => !client.readonly).pragma("fullfsync", { simple: true })).toBe(1);
});

describe("backup", () => {
  test("it works without hard links, and syncs the folder once the copy has its name", async () => {
    const site = await sqliteStore.site();
    const engine = await site.open();
    await engine.append(spent("core"));
    const folder = tempFolder();
    const synced = [];
    replace(fs, "linkSync", failWith("EPERM"));
    replace(fs, "fsyncSync", (descriptor) => {
      if (fs.fstatSync(descriptor).ino === statSync(folder).ino) synced.push(readdirSync(folder));
    });
    await engine.backup(join(folder, "copy.db"));
    expect(synced).toEqual([["copy.db"]]);
    expect(await (await site.open({ store: sqlite(join(folder, "copy.db")) })).head()).toBe(1);
  });

  test("it refuses a name that another database's WAL still has", async () => {
    const engine = await (await sqliteStore.site()).open();
    const path = join(tempFolder(), "copy.db");
    writeFileSync(`${path}-wal`, "left over");
    await expect(engine.backup(path)).rejects.toMatchObject({ code: "conflict" });
  });

  test("a copy made beside a writing process is sound, private and stands alone", async () => {
    const site = await sqliteStore.site();
    const engine = await site.open({ projections: [spend] });
    await engine.append(spending(3000));
    node(["test/scripts/spend.js", site.address, 100_000, "inline"]);
    await expect.poll(() => engine.head()).toBeGreaterThan(3000);
    const path = join(tempFolder(), "copy.db");
    await engine.backup(path);
    expect(readdirSync(dirname(path))).toEqual(["copy.db"]);
    expect(modeOf(path)).toBe("600");

    const copy = await site.open({ store: sqlite(path), projections: [spend] });
    const { differences, seq } = await copy.verify();
    expect(differences).toEqual([]);
    expect(seq).toBeGreaterThan(3000);
    expect(await totalsOf(copy)).toEqual(await totalsOf(await engine.at({ seq })));
  });

  test("a store in memory can be backed up", async () => {
    const site = await sqliteStore.site();
    const engine = await site.open({ store: sqlite(":memory:") });
    await engine.append(spent("core"));
    await engine.backup(site.address);
    expect(await (await site.open()).head()).toBe(1);
  });

  test("it never overwrites a file", async () => {
    const engine = await (await sqliteStore.site()).open();
    const path = join(tempFolder(), "copy.db");
    writeFileSync(path, "precious");
    await expect(engine.backup(path)).rejects.toMatchObject({ code: "conflict" });
    expect(readFileSync(path, "utf8")).toBe("precious");
  });
});

test("maintenance that deletes the file does not wait for it to come back", async () => {
  const { address, store, open } = await sqliteStore.site();
  let writes = 0;
  const counted = intercepted(store(), (connection) => ({
    write(...parts) {
      writes++;
      return connection.write(...parts);
    },
  }));
  const engine = await open({ store: counted });

  await engine.maintenance(() => {
    rmSync(address);
    writes = 0;
  });

  expect(writes).toBe(1);
});
