// Search against a scan that shares no code with the engine.
import { readFileSync } from "node:fs";
import fc from "fast-check";
import { defineEvent, defineProjection } from "foldwork";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { range } from "../support/observe.ts";
import { spending } from "../support/spending.js";
import { allRows, sqliteStore, stores } from "../support/stores.ts";

const Wrote = defineEvent({
  type: "note.wrote",
  schema: z.object({ id: z.string(), title: z.string(), body: z.string().nullable() }),
  stream: ({ id }) => id,
  redact: ({ id }) => ({ id, title: "", body: null }),
});
const notes = defineProjection({
  name: "notes",
  version: 1,
  initial: () => ({ title: "", body: null }),
  search: (row) => [row.title, row.body],
}).on(Wrote, {
  reduce(row, { data }) {
    Object.assign(row, { title: data.title, body: data.body });
  },
});
const wrote = (id, title, body = null) => Wrote.of({ id, title, body });

/** Each word as it is written, with its plain form. */
const spaced = {
  Café: "cafe",
  CAFETERIA: "cafeteria",
  "cafe\u0301s": "cafes",
  Straße: "strasse",
  Ελλάδα: "ελλαδα",
  Łódź: "lodz",
  NEAR: "near",
  OR: "or",
  x1: "x1",
  incomprehensibilities: "incomprehensibilities",
  incomprehensibility: "incomprehensibility",
};
const unspaced = ["北京大学图书馆", "東京タワーへ行く", "ภาษาไทยง่าย"];
const signs = [" ", '" "', "* ", " -", ":*", " & !", "'); ", "%_", "\\", " | (", "^"];

const text = fc.array(
  fc.tuple(fc.constantFrom(...Object.keys(spaced), ...unspaced), fc.constantFrom(...signs)),
  { maxLength: 4 },
);
const term = fc
  .tuple(
    fc.constantFrom(...Object.values(spaced), ...unspaced),
    fc.nat(2),
    fc.integer({ min: 1, max: 22 }),
  )
  .map(([word, from, length]) => word.slice(from, from + length) || word);
const has = (words, one) =>
  words.some(([word]) => (word in spaced ? spaced[word].startsWith(one) : word.includes(one)));

describe.each(stores)("search on $name", (store) => {
  test("finds the rows and the items that a scan does, in any script and among any signs", async () => {
    const engine = await (await store.site()).open({ projections: [notes] });
    const texts = fc.sample(fc.tuple(text, text), { seed: 1, numRuns: 60 });
    const plain = (words) => `a ${words.flat().join("")}`;
    await engine.append([
      ...spending(5000),
      ...texts.map(([title, body], at) => wrote(`n${at}`, plain(title), plain(body))),
    ]);
    await engine.items.createMany(
      texts.map(([title, body], at) => ({
        id: `n${at}`,
        title: plain(title),
        description: plain(body),
      })),
    );
    let found = 0;
    const queries = fc.array(fc.tuple(term, fc.constantFrom(...signs)), {
      minLength: 1,
      maxLength: 2,
    });
    const property = fc.asyncProperty(queries, async (terms) => {
      const expected = texts
        .flatMap((both, at) =>
          terms.every(([one]) => has([...both.flat()], one) || one === "a") ? `n${at}` : [],
        )
        .sort();
      const words = terms.flat().join("");
      const rows = await allRows((page) =>
        engine.projection(notes).search(words, { ...page, limit: 7 }),
      );
      expect(rows.map(({ key }) => key).sort()).toEqual(expected);
      expect((await engine.items.search(words)).rows.map(({ id }) => id).sort()).toEqual(expected);
      found += expected.length;
    });
    await fc.assert(property, { seed: 1, numRuns: 150 });
    expect(found).toBeGreaterThan(300);
  });

  test("puts the best match first, follows a change, and stays in its scope", async () => {
    const engine = await (await store.site()).open({ projections: [notes] });
    await engine.append([
      wrote("body", "Other", "acme"),
      wrote("prefix", "Acmeist"),
      wrote("long", "Acme and sons"),
      wrote("whole", "Acme"),
    ]);
    await engine.scope({ realm: "other" }).append(wrote("theirs", "Acme"));
    const keys = async () =>
      (await engine.projection(notes).search("acme")).rows.map(({ key }) => key);
    expect(await keys()).toEqual(["whole", "long", "prefix", "body"]);
    await engine.append(wrote("whole", "Renamed"));
    expect(await keys()).toEqual(["long", "prefix", "body"]);
    await expect(engine.projection(notes).search("* -")).rejects.toMatchObject({
      code: "invalid_input",
    });
  });

  test("the index of items gives what a scan does, before and after it has caught up", async () => {
    const site = await store.site();
    const engine = await site.open();
    const { items } = engine;
    await items.createMany(
      range(1, 30).map((n) => ({ id: `task-${n}x`, title: `Fix parser ${n}` })),
    );
    const hasIndex = async () =>
      (await site.sql("select name from foldwork_catalog where name = 'items.words'")).length > 0;
    const agrees = async (words) => {
      const scanned = await engine.transaction((tx) => tx.items.search(words));
      expect((await items.search(words)).rows).toEqual(scanned.rows);
      return scanned.rows.length;
    };
    await engine.append(spending(5000));
    expect(await hasIndex()).toBe(false);
    expect(await agrees("parser")).toBe(30);
    expect(await hasIndex()).toBe(true);

    await items.update("task-1x", { title: "Lexer" });
    await items.addEvidence("task-2x", { text: "the lexer too" });
    await items.close("task-3x");
    for (const _ of ["behind", "caught up"]) {
      expect([await agrees("parser"), await agrees("lex"), await agrees("lexer fix")]).toEqual([
        29, 2, 1,
      ]);
      expect(await items.resolve("17x")).toBe("task-17x");
      await expect(items.resolve("7x")).rejects.toMatchObject({ code: "conflict" });
      await engine.append(spending(600));
    }
    site.clock.advance(1000);
    await engine.compact({ before: new Date(site.clock()) });
    expect(await agrees("parser")).toBe(28);
    expect((await engine.verify()).differences).toEqual([]);
  });
});

test("a redacted word is left in no index of the file", async () => {
  const site = await sqliteStore.site();
  const engine = await site.open({ projections: [notes] });
  await engine.append([...spending(5000), wrote("n", "zqxsecret")]);
  await engine.items.close((await engine.items.create({ id: "i", title: "zqxsecret" })).id);
  expect((await engine.items.search("zqx")).rows).toHaveLength(1);
  await engine.redact({ streams: ["n", "item/i"], reason: "asked" });
  await engine.close();
  expect(readFileSync(site.address, "latin1")).not.toMatch(/zqxsecret/i);
});
