import { hash } from "node:crypto";
import fs, { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { beforeWrite, intercepted } from "../support/intercept.js";
import { root } from "../support/processes.ts";
import { collect, stores, tempFolder } from "../support/stores.ts";

const later = { before: "2100-01-01T00:00:00Z" };
const header = '{"foldwork":"archive"}\n';
const sound = { ok: true, unproven: 0, missing: 0, problems: [] };

const linesIn = (path) => readFileSync(path, "utf8").split(/(?<=\n)/);
const edit = (path, change) => writeFileSync(path, change(readFileSync(path, "utf8")));

/** What a forger would write: the line with other data, passed off as a redaction's. */
function asIfRedacted(line) {
  const event = JSON.parse(line);
  const original = `${event.version}:${hash("sha256", JSON.stringify(event.data))}`;
  return `${JSON.stringify({ ...event, original, data: { ...event.data, title: "Forged" } })}\n`;
}

describe.each(stores)("an archive on $name", (store) => {
  async function setUp() {
    const site = await store.site();
    const engine = await site.open();
    const archive = join(tempFolder(), "archive.jsonl");
    return {
      site,
      engine,
      archive,
      finished: async (fields?) =>
        engine.items.close((await engine.items.create({ title: "Done", ...fields })).id),
      async compact(more?) {
        const report = await engine.compact({ ...later, archive, ...more });
        expect((await engine.verify()).differences).toEqual([]);
        return report;
      },
      /** Archives what has finished, and fails before its removal commits. */
      async interrupt(more?) {
        const failing = await site.open({
          store: beforeWrite(site.store(), "rewrite", () => {
            throw new Error("cut off");
          }),
        });
        await expect(failing.compact({ ...later, archive, ...more })).rejects.toThrow("cut off");
      },
    };
  }

  test("has what was removed, and is checked against the stubs", async () => {
    const { engine, archive, finished, compact } = await setUp();
    const [second, other] = ["2.jsonl", "other.txt"].map((name) => join(tempFolder(), name));
    await finished({ id: "secret" });
    await engine.redact({ streams: ["item/secret"] });
    await finished({ title: "Kept" });
    writeFileSync(other, "mine\n");
    await expect(compact({ archive: other })).rejects.toThrow("not an archive");
    const { events } = await compact();
    expect(await engine.verifyArchive(archive)).toEqual({ ...sound, proven: events, kept: 0 });

    writeFileSync(second, `${header}{"seq":9,"cut`);
    await finished();
    const more = await compact({ archive: second });
    expect(await engine.verifyArchive([second, archive])).toMatchObject({
      ok: true,
      proven: events + more.events,
    });
    edit(archive, (text) => text.replace("Kept", "Lost"));
    expect((await engine.verifyArchive([archive, second])).problems).toEqual([
      expect.stringContaining("does not match its hash"),
    ]);
  });

  test("is sound after a compaction that archived events and did not remove them", async () => {
    const { engine, archive, finished, compact, interrupt } = await setUp();
    await finished();
    const { events } = await compact();
    await finished({ id: "secret" });
    await engine.redact({ streams: ["item/secret"] });
    await finished({ id: "plain" });
    const written = linesIn(archive).length;

    await interrupt();
    const kept = linesIn(archive).length - written;
    expect(kept).toBeGreaterThan(0);
    expect(await engine.verifyArchive(archive)).toMatchObject({ ...sound, proven: events, kept });

    await engine.redact({ streams: ["item/plain"] });
    expect(await engine.verifyArchive(archive)).toMatchObject({ ...sound, kept });
    await compact();
    expect(await engine.verifyArchive(archive)).toMatchObject({ ...sound, kept: 0 });
  });

  test("of another store is not passed for events that this store still has", async () => {
    const [ours, theirs] = [await setUp(), await setUp()];
    await theirs.finished({ title: "Theirs" });
    const { events } = await theirs.compact();
    expect(await ours.engine.verifyArchive(theirs.archive)).toMatchObject({
      ok: false,
      unproven: events,
      problems: [expect.stringContaining("past this store's last event")],
    });

    await ours.finished({ title: "Ours" });
    const report = await ours.engine.verifyArchive(theirs.archive);
    expect(report).toMatchObject({ ok: false, kept: 0, unproven: events });
    expect(report.problems).toContain("event 1 is not the one that this store has");
  });

  test.each(["before", "after"])(
    "is sound while a compaction adds to it, just %s the check's snapshot",
    async (when) => {
      const { site, archive, finished, compact } = await setUp();
      await finished();
      await compact();
      await finished();
      const more = () => finished().then(() => compact());
      const checker = await site.open({
        store: intercepted(site.store(), (connection) => ({
          async read(use, long) {
            if (long && when === "before") await more();
            return connection.read(async (snapshot) => {
              if (long && when === "after") await more();
              return use(snapshot);
            }, long);
          },
        })),
      });

      expect(await checker.verifyArchive(archive)).toMatchObject(sound);
    },
  );

  test("may end at any byte of an event that was not removed, but not of one that was", async () => {
    const { engine, archive, finished, compact, interrupt } = await setUp();
    await finished({ title: "Café" });
    await interrupt();
    const bytes = readFileSync(archive);
    const cuts = [header.length + 3, bytes.indexOf("é"), bytes.indexOf("é") + 1, bytes.length - 2];
    const copy = join(tempFolder(), "copy.jsonl");
    const check = (length) => {
      writeFileSync(copy, bytes.subarray(0, length));
      return engine.verifyArchive(copy);
    };
    for (const length of cuts) expect(await check(length)).toMatchObject(sound);

    await compact();
    for (const length of cuts)
      expect(await check(length)).toMatchObject({
        ok: false,
        problems: [expect.stringContaining("is cut short")],
      });
  });

  test("that a round has only just created fails no check of the policy's folder", async () => {
    const { engine, finished, compact } = await setUp();
    const folder = tempFolder();
    const own = join(folder, (await engine.status()).storeId);
    mkdirSync(own);
    await finished();
    await compact({ archive: join(own, "2026-01-01.jsonl") });
    writeFileSync(join(own, "2026-01-02.jsonl"), "");
    expect(await engine.verifyArchive(folder)).toMatchObject(sound);

    writeFileSync(join(own, "2026-01-01.jsonl"), "");
    expect((await engine.verifyArchive(folder)).ok).toBe(false);
  });

  test("of a store's policy is checked against a copy of that store by its own folder", async () => {
    const { engine, finished, compact } = await setUp();
    const folder = tempFolder();
    const own = join(folder, (await engine.status()).storeId);
    mkdirSync(own);
    await finished();
    const { events } = await compact({ archive: join(own, "2026-01-01.jsonl") });
    const copy = await (await store.site()).open();
    await copy.restore(await collect(engine.export()));

    await expect(copy.verifyArchive(folder)).rejects.toThrow("pass its original's folder");
    expect(await copy.verifyArchive(own)).toMatchObject({ ...sound, proven: events });
  });

  test("proves all its events, whatever else is removed among them, before or after", async () => {
    const removals = [
      ({ compact }) => compact({ only: ["items"] }),
      ({ engine }) => engine.compact({ ...later, only: ["requests"] }),
      ({ engine }) => engine.eraseRealm("gone"),
    ];
    for (const first of removals.keys()) {
      const made = await setUp();
      const { engine, archive } = made;
      for (const id of ["a", "b", "c"]) {
        await engine.items.create({ id, title: id }, { requestId: id });
        await engine.scope({ realm: "gone" }).items.create({ title: "Theirs" });
        await engine.items.close(id);
        await engine.scope({ realm: "gone" }).items.create({ title: "Theirs" });
      }
      await engine.redact({ streams: ["item/b"] });

      for (const remove of [...removals.slice(first), ...removals.slice(0, first)])
        await remove(made);

      const { differences, forgotten } = await engine.verify();
      const proven = linesIn(archive).length - 1;
      expect(differences).toEqual([]);
      expect(forgotten.removed).toBeGreaterThan(proven);
      expect(await engine.verifyArchive(archive)).toMatchObject({
        ...sound,
        proven,
        missing: forgotten.removed - proven,
      });
    }
  });

  test("leaves no more gaps than compacting without one does", async () => {
    const gapsWith = async (options) => {
      const { engine, finished, compact } = await setUp();
      await engine.items.create({ id: "slow", title: "Slow" });
      await finished();
      await compact(options);
      await engine.items.close("slow");
      await compact(options);
      await finished();
      await compact(options);
      return (await engine.verify()).forgotten.gaps;
    };
    expect(await gapsWith({})).toBe(await gapsWith({ archive: undefined }));
  });

  test.each([
    ["without the last line break", (text) => text.trimEnd()],
    ["with a byte order mark and CRLF", (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`],
    ["with megabytes of zeros from a power cut", (text) => text + "\0".repeat(5 * 1024 * 1024)],
  ])("is added to, and keeps every event, when it was saved %s", async (_, save) => {
    const { engine, archive, finished, compact } = await setUp();
    await finished();
    await compact();
    edit(archive, save);
    await finished();
    await compact();
    expect(await engine.verifyArchive(archive)).toMatchObject(sound);
  });

  test("keeps what one compaction adds while another opens it", async () => {
    const { site, engine, archive, finished, compact } = await setUp();
    await finished();
    await compact();
    await finished();
    const { open } = fs.promises;
    const slow = vi.spyOn(fs.promises, "open").mockImplementationOnce(async (...args) => {
      const file = await open(...args);
      const { read } = file;
      vi.spyOn(file, "read").mockImplementationOnce(async (...parts) => {
        await compact();
        return read.apply(file, parts);
      });
      return file;
    });
    syncBuiltinESMExports();
    onTestFinished(() => {
      slow.mockRestore();
      syncBuiltinESMExports();
    });

    await (await site.open()).compact({ ...later, archive });

    expect(slow).toHaveBeenCalled();
    expect(await engine.verifyArchive(archive)).toMatchObject(sound);
  });

  test("keeps an event that is added after another process has left half a line", async () => {
    const { site, engine, archive, finished } = await setUp();
    await finished();
    let isCut = false;
    const writer = await site.open({
      store: intercepted(site.store(), (connection) => ({
        write(...args) {
          if (!isCut && existsSync(archive)) {
            edit(archive, (text) => `${text || header}{"seq":1,"at":"20`);
            isCut = true;
          }
          return connection.write(...args);
        },
      })),
    });
    await writer.compact({ ...later, archive });
    expect(isCut).toBe(true);
    expect(await engine.verifyArchive(archive)).toMatchObject(sound);
  });

  describe.each(["compact", "interrupt"])("after %s, is refused with", (how) => {
    async function archived() {
      const made = await setUp();
      await made.finished({ id: "secret", priority: "high" });
      await made.engine.redact({ streams: ["item/secret"] });
      await made.finished({ title: "Genuine" });
      await made[how]();
      expect((await made.engine.verifyArchive(made.archive)).ok).toBe(true);
      const lines = linesIn(made.archive);
      return {
        genuine: lines.find((line) => line.includes("Genuine")),
        redacted: lines.find((line) => line.includes('"original"')),
        async problemsWith(line, replacement) {
          expect(replacement).not.toBe(line);
          writeFileSync(made.archive, lines.join("").replace(line, replacement));
          const { ok, problems } = await made.engine.verifyArchive(made.archive);
          expect(ok).toBe(false);
          return problems.join("\n");
        },
      };
    }

    test("a change to what a redaction left", async () => {
      const { redacted, problemsWith } = await archived();
      const changed = redacted.replace('"high"', '"low"');
      expect(await problemsWith(redacted, changed)).toContain("event 1 ");
      expect(await problemsWith(redacted, changed + redacted)).toContain("event 1 ");
    });

    test("a change that is passed off as a redaction, even beside the genuine event", async () => {
      const { genuine, problemsWith } = await archived();
      const forged = asIfRedacted(genuine);
      for (const replacement of [forged, forged + genuine, genuine + forged])
        expect(await problemsWith(genuine, replacement)).toContain(
          `event ${JSON.parse(genuine).seq} `,
        );
    });
  });

  test("is refused with another store's event ahead of its own", async () => {
    const [ours, theirs] = [await setUp(), await setUp()];
    for (const [title, one] of Object.entries({ ours, theirs })) {
      await one.finished({ title });
      await one.compact();
    }
    expect((await ours.engine.verifyArchive([theirs.archive, ours.archive])).problems).toContain(
      "event 1 is in the archives twice, and the copies differ",
    );
  });

  test("of format 2 still proves its redacted events, and so does a later one", async () => {
    const { engine, archive, finished, compact } = await setUp();
    const [log, old] = ["export", "archive"].map(
      (name) => `${root}test/forget/format-2/${name}.jsonl`,
    );
    await engine.restore(linesIn(log));
    expect(readFileSync(old, "utf8")).toContain('"original"');
    expect(await engine.verifyArchive(old)).toMatchObject(sound);

    await finished({ id: "new" });
    await engine.redact({ streams: ["item/new"] });
    await compact();
    const copy = await (await store.site()).open();
    await copy.restore(await collect(engine.export()));
    expect(await copy.verifyArchive([old, archive])).toMatchObject(sound);
  });
});
