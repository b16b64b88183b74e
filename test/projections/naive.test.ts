// Lists, counts and groups against a filter and a sort that share no code with the engine.
import fc from "fast-check";
import { defineCommand, defineEvent, defineProjection, remove } from "foldwork";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { allRows, stores } from "../support/stores.ts";

const Placed = defineEvent({
  type: "thing.placed",
  schema: z.object({ id: z.string(), tuples: z.array(z.array(z.unknown())).nullable() }),
  stream: () => "things",
});
const each = (row) => row.tuples;
const things = defineProjection({
  name: "things",
  version: 1,
  initial: () => ({ tuples: [] }),
  indexes: { plain: { each }, counted: { each, counted: true, across: "realms" } },
}).on(Placed, {
  key: (event) => event.data.id,
  reduce(row, { data }) {
    if (data.tuples === null) return remove;
    row.tuples = data.tuples;
  },
});

const texts = ["", "a", "a\0", "a\x01", "a!", "ab", "B", "~", "10", "9", "é", "\uFFFD", "😀", "%"];
const numbers = [-1e300, -256, -1.5, -1, 0, 5e-324, 1, 2, 10, 256, 2 ** 53];
const part = fc.oneof(
  fc.constantFrom(null, 1, "a"),
  fc.constantFrom(false, true, ...numbers, ...texts),
);
const change = fc.record({
  id: fc.constantFrom(...texts),
  tuples: fc.option(fc.array(fc.tuple(part, part), { maxLength: 4 }), { freq: 6 }),
});
const query = fc.record(
  {
    equals: fc.array(part, { maxLength: 1 }),
    order: fc.constantFrom("asc", "desc"),
    limit: fc.integer({ min: 1, max: 9 }),
    bounds: fc.dictionary(fc.constantFrom("gt", "gte", "lt", "lte"), part, { maxKeys: 2 }),
  },
  { noNullPrototype: true },
);

const rank = (value) => ["object", "boolean", "number", "string"].indexOf(typeof value);
function compare(a, b) {
  if (rank(a) !== rank(b)) return rank(a) - rank(b);
  return typeof a === "string" ? Buffer.compare(Buffer.from(a), Buffer.from(b)) : a - b;
}
const holds = { gt: (n) => n > 0, gte: (n) => n >= 0, lt: (n) => n < 0, lte: (n) => n <= 0 };

/** The matching entries as `[first, second, id]`, in order. */
function select(rows, { equals, bounds, order }) {
  const entries = [...rows]
    .flatMap(([id, tuples]) => [...new Set(tuples.map((one) => JSON.stringify([...one, id])))])
    .map((text) => JSON.parse(text))
    .filter((entry) => equals.every((value, at) => entry[at] === value))
    .filter((entry) =>
      Object.entries(bounds).every(([op, to]) => holds[op](compare(entry[equals.length], to))),
    )
    .sort((a, b) => compare(a[0], b[0]) || compare(a[1], b[1]) || compare(a[2], b[2]));
  return order === "desc" ? entries.reverse() : entries;
}

describe.each(stores)("indexes on $name", (store) => {
  test("list, count and groups give what filtering and sorting the rows gives", async () => {
    const engine = await (await store.site()).open({ projections: [things] });
    const history = fc.array(fc.array(change, { minLength: 1 }), { minLength: 2, maxLength: 5 });
    let runs = 0;
    const property = fc.asyncProperty(history, fc.array(query), async (batches, queries) => {
      const scoped = engine.scope({ namespace: `run${runs++}` });
      const rows = new Map();
      for (const batch of batches) {
        await scoped.append(batch.map(Placed.of));
        for (const { id, tuples } of batch) tuples ? rows.set(id, tuples) : rows.delete(id);
      }
      const reader = scoped.projection(things);
      const keys = (await allRows(reader.list, { limit: 3 })).map(({ key }) => key);
      expect(keys).toEqual([...rows.keys()].sort(compare));
      expect(await reader.count()).toBe(rows.size);

      for (const { bounds, equals, ...page } of queries) {
        const entries = select(rows, { bounds, equals, ...page });
        for (const index of ["plain", "counted"]) {
          const listed = await allRows(reader.list, { index, equals, ...bounds, ...page });
          expect(listed.map(({ key }) => key)).toEqual(entries.map(([, , id]) => id));
          expect(await reader.count({ index, equals, ...bounds })).toBe(entries.length);
        }
        const counts = new Map();
        for (const { [equals.length]: key } of entries) counts.set(key, (counts.get(key) ?? 0) + 1);
        expect(
          await allRows(reader.groups, { index: "counted", equals, ...bounds, ...page }),
        ).toEqual([...counts].map(([key, count]) => ({ key, count })));
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 30 });
    expect((await engine.verify()).differences).toEqual([]);
  });

  test("a range that is read again and again follows writes, and writes that are taken back", async () => {
    const engine = await (await store.site()).open({ projections: [things] });
    const step = fc.record({ changes: fc.array(change, { maxLength: 4 }), keep: fc.boolean() });
    const steps = fc.array(step, { minLength: 10, maxLength: 20 });
    let runs = 0;
    const property = fc.asyncProperty(steps, fc.tuple(query, query), async (all, queries) => {
      const scoped = engine.scope({ namespace: `run${runs++}` });
      let rows = new Map();
      const place = defineCommand({
        name: "place",
        input: z.any(),
        async run({ view, emit }, { changes, keep }) {
          const after = new Map(rows);
          await emit(changes.map(Placed.of));
          for (const { id, tuples } of changes) tuples ? after.set(id, tuples) : after.delete(id);
          for (const { bounds, equals, limit } of queries) {
            const filter = { index: "plain", equals, ...bounds, limit };
            const page = await view.projection(things).list(filter);
            const entries = select(after, { bounds, equals, order: "asc" }).slice(0, limit);
            expect(page.rows).toEqual(
              entries.map(([, , key]) =>
                expect.objectContaining({ key, row: { tuples: after.get(key) } }),
              ),
            );
          }
          if (!keep) throw new RangeError("taken back");
          rows = after;
        },
      });
      const results = await Promise.allSettled(all.map((one) => scoped.execute(place, one)));
      for (const { reason } of results) if (reason && !(reason instanceof RangeError)) throw reason;
    });
    await fc.assert(property, { seed: 1, numRuns: 30 });
    expect((await engine.verify()).differences).toEqual([]);
  });

  test("a query across scopes takes in the default namespace and the others alike", async () => {
    const scopes = [{}, { namespace: "n" }, { realm: "r" }, { realm: "r", namespace: "n" }];
    const engine = await (await store.site()).open({ projections: [things] });
    const placed = fc.sample(fc.array(change, { minLength: 6 }), { seed: 2, numRuns: 4 });
    const held = [];
    for (const [at, scope] of scopes.entries()) {
      await engine.scope(scope).append(placed[at].map(Placed.of));
      held.push(new Map(placed[at].map(({ id, tuples }) => [id, tuples ?? []])));
    }
    const reaches = [
      [engine, { allNamespaces: true }, held.slice(0, 2)],
      [engine.scope(scopes[3]), { allNamespaces: true }, held.slice(2)],
      [engine, { allRealms: true }, held],
    ];
    for (const { bounds, equals, ...page } of fc.sample(query, { seed: 3, numRuns: 15 })) {
      for (const [handle, reach, maps] of reaches) {
        const entries = select(
          maps.flatMap((map) => [...map]),
          { bounds, equals, ...page },
        );
        const filter = { index: "counted", equals, ...bounds, ...reach };
        const reader = handle.projection(things);
        const listed = await allRows(reader.list, { ...filter, ...page });
        expect(listed.map(({ key }) => key)).toEqual(entries.map(([, , id]) => id));
        expect(await reader.count(filter)).toBe(entries.length);
        const counts = new Map();
        for (const { [equals.length]: key } of entries) counts.set(key, (counts.get(key) ?? 0) + 1);
        expect(await allRows(reader.groups, { ...filter, ...page })).toEqual(
          [...counts].map(([key, count]) => ({ key, count })),
        );
      }
    }
  });
});
