// Random projections with `lookup`, `where` and `search`, against a fold over plain maps.
import fc from "fast-check";
import { defineEvent, defineProjection, ItemClosed, ItemCreated, rehearse, remove } from "foldwork";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { range } from "../support/observe.ts";
import { long, sized } from "../support/sizes.ts";
import { allRows, collect, stores } from "../support/stores.ts";

const Did = ["a", "b", "c"].map((type) =>
  defineEvent({
    type: `did.${type}`,
    schema: z.object({ id: z.string(), other: z.string(), n: z.int(), word: z.string() }),
    stream: ({ id }) => `thing/${id}`,
    redact: (data) => ({ ...data, n: 0, word: "" }),
  }),
);
const ids = ["p", "q", "r", "~s"];
const initial = () => ({ group: "", sum: 0, word: "" });

/** What compaction removes is folded too, as an event of the first type. */
const dataOf = ({ type, data }) =>
  type === ItemCreated.type ? { id: data.title, other: "p", n: 1, word: "item" } : data;

/** The one reducer, which the engine and the model both call. It may move its row in the index. */
function change(row, data, found) {
  if (data.n === 7) return remove;
  row.group = data.other;
  row.sum = (3 * row.sum + data.n + (found?.sum ?? -1)) % 1009;
  row.word = found?.word || data.word;
}

const rule = fc.record({
  by: fc.constantFrom("key", "key", "where", "none"),
  looksAt: fc.option(fc.nat(2)),
});
const plans = fc.array(
  fc.record({ background: fc.boolean(), rules: fc.array(rule, { minLength: 3, maxLength: 3 }) }),
  { minLength: 2, maxLength: 4 },
);
const typesOf = (place) => (place === 0 ? [Did[0], ItemCreated] : [Did[place]]);
const lookedUp = ({ looksAt }, place) =>
  looksAt === null || place === 0 ? undefined : looksAt % place;

function projectionsOf(plan) {
  const made = [];
  for (const [place, { background, rules }] of plan.entries()) {
    let projection = defineProjection({
      name: `p${place}`,
      version: 1,
      initial,
      background,
      followsCompaction: true,
      indexes: { byGroup: { by: (row) => [row.group], counted: true } },
      search: (row) => [row.word],
    });
    for (const [type, one] of rules.entries()) {
      if (one.by === "none") continue;
      const other = made[lookedUp(one, place)];
      projection = projection.on(typesOf(type), {
        ...(one.by === "key"
          ? { key: (event) => dataOf(event).id }
          : { where: (event) => ({ index: "byGroup", gte: dataOf(event).id }) }),
        ...(other && { lookup: { found: [other, (event) => dataOf(event).other] } }),
        reduce: (row, event, _, { found }) => change(row, dataOf(event), found),
      });
    }
    made.push(projection);
  }
  return made;
}

function model(plan, events) {
  const tables = plan.map(() => new Map());
  for (const event of events) {
    const data = dataOf(event);
    for (const [place, { rules }] of plan.entries()) {
      const one = rules.find((_, type) => typesOf(type).some(({ type }) => type === event.type));
      if (!one || one.by === "none") continue;
      const table = tables[place];
      const keys =
        one.by === "key"
          ? [data.id]
          : [...table.keys()].filter((key) => table.get(key).group >= data.id);
      const found = tables[lookedUp(one, place)]?.get(data.other);
      for (const key of keys) {
        const row = { ...(table.get(key) ?? initial()) };
        if (change(row, data, found) === remove) table.delete(key);
        else table.set(key, row);
      }
    }
  }
  return tables.map((table) => Object.fromEntries(table));
}

const did = fc.record({
  type: fc.nat(2),
  id: fc.constantFrom(...ids),
  other: fc.constantFrom(...ids),
  n: fc.nat(9),
  word: fc.constantFrom("red", "reed", "blue"),
});
const kinds = [
  "append",
  "append",
  "append",
  "unaware",
  "refused",
  "item",
  "rebuild",
  "compact",
  "redact",
];
const actions = fc.array(
  fc.record({
    kind: fc.constantFrom(...kinds),
    realm: fc.constantFrom("default", "default", "acme"),
    events: fc.array(did, { minLength: 1, maxLength: 5 }),
    place: fc.nat(3),
  }),
  { minLength: 8, maxLength: 16 },
);

describe.each(stores)("joins on $name", (store) => {
  test(
    "give the rows of a plain fold, whatever happens to the log and the tables",
    long,
    async () => {
      const property = fc.asyncProperty(plans, actions, async (plan, history) => {
        const site = await store.site();
        const projections = projectionsOf(plan);
        const [engine, unaware] = [
          await site.open({ projections, events: Did }),
          await site.open(),
        ];
        for (const { kind, realm, events: given, place } of history) {
          const scoped = engine.scope({ realm });
          const events = given.map(({ type, ...data }) => Did[type].of(data));
          if (kind === "append") await scoped.append(events);
          if (kind === "unaware") await unaware.scope({ realm }).append(events);
          if (kind === "refused")
            await scoped.transaction(async (tx) => {
              await tx
                .transaction((inner) => inner.append(events).then(() => Promise.reject("no")))
                .catch(() => {});
              await tx.append(events[0]);
            });
          if (kind === "item")
            await scoped.items.close((await scoped.items.create({ title: given[0].id })).id);
          if (kind === "rebuild") await engine.rebuild([`p${place % plan.length}`]);
          if (kind === "redact") {
            await scoped.append(events[0]);
            await scoped.redact({ streams: [`thing/${given[0].id}`], reason: "asked" });
          }
          if (kind === "compact") {
            site.clock.advance(1000);
            await engine.compact({ before: new Date(site.clock()) });
          }

          const expected = model(plan, await collect(scoped.events()));
          for (const [at, projection] of projections.entries()) {
            const reader = scoped.projection(projection);
            const rows = await allRows(reader.list);
            expect(Object.fromEntries(rows.map(({ key, row }) => [key, row]))).toEqual(
              expected[at],
            );
            expect((await reader.search("re")).rows.map(({ key }) => key).sort()).toEqual(
              rows
                .filter(({ row }) => row.word.startsWith("re"))
                .map(({ key }) => key)
                .sort(),
            );
          }
        }
        expect((await engine.verify()).differences).toEqual([]);
        expect(await rehearse({ store: site.store(), projections, events: Did })).toMatchObject({
          ok: true,
          projections: [],
        });
        await using past = await engine.at({ seq: await engine.head() });
        const last = projections.at(-1);
        expect((await past.projection(last).list()).rows).toEqual(
          (await engine.projection(last).list()).rows,
        );
        await Promise.all([engine.close(), unaware.close()]);
      });
      await fc.assert(property, {
        seed: Number(process.env.FOLDWORK_SEED ?? 1),
        numRuns: sized({ quick: 8, full: 100 }),
      });
    },
  );

  const [A, B] = Did;
  const of = (Type, id, n = 1, other = "g") => Type.of({ id, other, n, word: "" });
  const base = (name, options = {}) =>
    defineProjection({
      name,
      version: 1,
      initial,
      indexes: { bySum: (row) => [row.sum] },
      ...options,
    });
  const setSum = {
    key: ({ data }) => data.id,
    reduce(row, { data }) {
      row.sum = data.n;
    },
  };
  const reading = (other, options?) =>
    base("reader", options).on(B, {
      key: ({ data }) => data.id,
      lookup: { found: [other, ({ data }) => data.other] },
      reduce(row, _event, _key, { found }) {
        row.sum = found?.sum ?? -1;
      },
    });

  test.each([false, true])(
    "a where reaches each of thousands of rows once (background: %s)",
    async (background) => {
      const moving = base("moving", { background })
        .on(A, setSum)
        .on(B, {
          where: () => ({ index: "bySum", gte: 1 }),
          reduce(row) {
            row.sum += 1;
          },
        });
      const engine = await (await store.site()).open({ projections: [moving] });
      await engine.append(range(1, 3000).map((n) => of(A, `k${n}`)));
      await engine.append(of(B, "all"));
      expect(await engine.projection(moving).count({ index: "bySum", equals: [2] })).toBe(3000);
      expect((await engine.verify()).differences).toEqual([]);
    },
  );

  test("a change in the code that is looked up rebuilds the reader, and the copy stays out of its view", async () => {
    const site = await store.site();
    const old = await site.open({ projections: [reading(base("source").on(A, setSum))] });
    await old.append([of(A, "g", 5), of(B, "x")]);
    await old.close();
    const doubling = base("source").on(A, {
      key: setSum.key,
      reduce(row, { data }) {
        row.sum = 2 * data.n;
      },
    });
    const reader = reading(doubling);
    const engine = await site.open({ projections: [reader] });
    expect((await engine.projection(reader).list()).rows).toMatchObject([
      { key: "x", row: { sum: 10 } },
    ]);
    expect(await site.sql("select key from reader")).toEqual([{ key: "x" }]);
  });

  test("a cycle of lookups is refused at open", async () => {
    const cycle = reading(base("reader").on(A, setSum));
    await expect((await store.site()).open({ projections: [cycle] })).rejects.toThrow(/cycle/);
  });

  test("the events of what is looked up hold a compaction back", async () => {
    const closed = base("closed").on(ItemClosed, { key: ({ data }) => data.id, reduce() {} });
    const site = await store.site();
    const engine = await site.open({ projections: [reading(closed)] });
    await engine.items.close((await engine.items.create({ title: "Old" })).id);
    site.clock.advance(1000);
    await expect(engine.compact({ before: new Date(site.clock()) })).rejects.toThrow(/"reader"/);
  });
});
