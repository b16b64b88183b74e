import { writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { describe, expect, test } from "vitest";
import { tempFolder } from "../support/stores.ts";
import { examine, examineCopy, flipped, makeStore } from "./damage.js";

let made: ReturnType<typeof makeStore> | undefined;

async function copyWith(spoil) {
  const folder = tempFolder();
  made ??= makeStore(join(folder, "sound.db"));
  const { truth, ...store } = await made;
  const path = join(folder, "work.db");
  writeFileSync(path, spoil(store));
  return [path, truth] as const;
}

/** Flips a bit of this text's last byte all over such a table, since its free space has old copies. */
const flip =
  (table, text) =>
  ({ bytes, pages }) =>
    pages
      .filter(({ name }) => table.test(name))
      .flatMap(({ start, end }) =>
        [...bytes.toString("latin1", start, end).matchAll(text)].map(
          (match) => start + match.index + match[0].length - 1,
        ),
      )
      .reduce((copy, at) => flipped(copy, at), bytes);

describe("a flipped bit in a SQLite store", () => {
  test.each([
    ["an event's JSON", flip(/_events$/, /"cents":60}/g), "corrupt", "log", "corrupt"],
    ["an event's value", flip(/_events$/, /"cents":60/g), "wrong", "log", "corrupt"],
    ["a row's JSON", flip(/_items_rows$/, /"Task alpha"/g), "corrupt", "row", "mends"],
    ["a row's value", flip(/_items_rows$/, /Task alpha/g), "wrong", "row", "mends"],
    ["a count's key", flip(/_items_counts$/, /"open"/g), "corrupt", "count", "mends"],
    ["an index entry", flip(/_spend_entries$/, /byCents/g), "wrong", "index", "mends"],
  ])("in %s is found by verify", async (_, spoil, read, verify, rebuild) => {
    expect(await examine(...(await copyWith(spoil)))).toEqual({ read, verify, rebuild });
  });

  test("in the index of streams is found by verify, and an export leaves it behind", async () => {
    const damaged = await copyWith(flip(/_events_stream$/, /alpha/g));
    expect(await examine(...damaged)).toMatchObject({ read: "wrong", verify: "log" });
    expect(await examineCopy(...damaged)).toBe("mends");
  });

  test("in the index of consumers is found by verify, and an export leaves it behind", async () => {
    const damaged = await copyWith(flip(/autoindex_foldwork_consumers/, /audit/g));
    expect(await examine(...damaged)).toMatchObject({ read: "right", verify: "log" });
    expect(await examineCopy(...damaged)).toBe("mends");
  });

  test("that leaves an event without data is named", async () => {
    const [path, truth] = await copyWith(({ bytes }) => bytes);
    const db = new Database(path).unsafeMode();
    db.exec(`drop trigger foldwork_events_no_update; pragma writable_schema = on;
      update sqlite_schema set sql = replace(sql, 'NOT NULL', '') where name = 'foldwork_events';
      pragma writable_schema = reset; update foldwork_events set data = null where seq = 9`);
    db.close();
    expect(await examine(path, truth)).toMatchObject({ read: "corrupt", verify: "log" });
  });

  test.each([/"shape/g, /"rows":/g, /byCents/g])(
    "in the fingerprints, at %s, costs only a check",
    async (text) => {
      const damaged = await copyWith(flip(/^foldwork_facts$/, text));
      expect(await examine(...damaged)).toEqual({ read: "right", verify: "ok" });
    },
  );

  test("another fact that is no JSON is named as damage", async () => {
    const [path, truth] = await copyWith(({ bytes }) => bytes);
    new Database(path).exec("insert into foldwork_facts values ('forgetting', '{')").close();
    expect(Object.values(await examine(path, truth))).toContain("corrupt");
  });

  test("in a consumer's name is found by verify", async () => {
    const damaged = await copyWith(flip(/^foldwork_consumers$/, /audit/g));
    expect(await examine(...damaged)).toMatchObject({ verify: "log" });
  });
});

test.each([3000, 40_960])("a SQLite store cut short by %i bytes is refused", async (lost) => {
  const damaged = await copyWith(({ bytes }) => bytes.subarray(0, -lost));
  expect(await examine(...damaged)).toEqual({ open: "corrupt" });
});
