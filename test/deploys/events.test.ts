import { defineEvent, defineProjection, rehearse } from "foldwork";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { collect, stores } from "../support/stores.ts";

const paidWith = (shape, more = {}) =>
  defineEvent({
    type: "invoice.paid",
    schema: z.object({ id: z.string(), ...shape }),
    stream: ({ id }) => id,
    ...more,
  });
const counting = (event, version = 1) =>
  defineProjection({ name: "paid", version, initial: () => ({ count: 0 }) }).on(event, {
    reduce: (row) => void row.count++,
  });

describe.each(stores)("changed events on $name", (store) => {
  async function stored(event, ...data) {
    const site = await store.site();
    const engine = await site.open({ events: [event] });
    await engine.append(data.map((one) => event.of({ id: "a", ...one })));
    return { site, engine };
  }

  test.each([
    ["a new field", { currency: z.string() }, "currency is missing"],
    ["a new field with a default", { currency: z.string().default("USD") }, "currency is missing"],
    ["another type", { cents: z.string() }, "cents must be of type string"],
    ["fewer choices", { way: z.enum(["cash"]) }, 'way must be one of ["cash"]'],
    ["a bound", { cents: z.int().positive() }, "cents must be above 0"],
    [
      "a field in a list",
      { lines: z.array(z.object({ sku: z.string(), tax: z.int() })) },
      "lines[0].tax is missing",
    ],
    [
      "a field of a union",
      {
        by: z.discriminatedUnion("kind", [
          z.object({ kind: z.literal("bank") }),
          z.object({ kind: z.literal("user"), name: z.string() }),
        ]),
      },
      "by.name is missing",
    ],
  ])(
    "%s without a new version halts a catch-up, and fails verify and a rehearsal",
    async (_, shape, named) => {
      const Old = paidWith({ cents: z.int(), way: z.string(), lines: z.json(), by: z.json() });
      const data = { cents: 0, way: "card", lines: [{ sku: "x" }], by: { kind: "user" } };
      const { site } = await stored(Old, data, data);
      const paid = counting(paidWith(shape));
      const { problems } = await rehearse({ store: site.store(), projections: [paid] });
      expect(problems).toMatchObject([
        { kind: "event_invalid", name: "invoice.paid", count: 2, ids: [1, 2] },
      ]);

      const engine = await site.open({ projections: [paid] });
      await expect(engine.projection(paid).get("a")).rejects.toThrow(named);
      expect((await engine.verify()).differences).toMatchObject([
        { kind: "event", seq: 1, message: expect.stringContaining(named) },
      ]);
    },
  );

  test("a schema whose output is not a valid input causes no false alarm, and its code is not run", async () => {
    let calls = 0;
    const Paid = paidWith({
      cents: z.string().transform(Number),
      flag: z.stringbool(),
      name: z.string().min(3).trim(),
      note: z.string().min(1).default(""),
      gone: z.string().transform(() => undefined),
      once: z.string().refine(async () => ++calls > 0),
      at: z.date().transform((date) => date.toISOString()),
    });
    const { site } = await stored(Paid, {
      cents: "5",
      flag: "yes",
      name: " a ",
      gone: "x",
      once: "x",
      at: new Date(0),
    });
    const callsAtAppend = calls;
    const paid = counting(Paid);
    const engine = await site.open({ projections: [paid] });
    expect(await engine.projection(paid).get("a")).toEqual({ count: 1 });
    expect((await engine.verify()).differences).toEqual([]);
    expect(calls).toBe(callsAtAppend);
  });

  test("a dropped field, and what redaction leaves, need not fit", async () => {
    const redact = ({ id }) => ({ id });
    const Old = paidWith({ email: z.string(), extra: z.int() }, { redact });
    const { site, engine } = await stored(
      Old,
      { email: "a@b.c", extra: 1 },
      { email: "a@b.c", extra: 1 },
    );
    await engine.redact({ seqs: [1] });
    const paid = counting(paidWith({ email: z.string() }, { redact }));
    const next = await site.open({ projections: [paid] });
    expect(await next.projection(paid).get("a")).toEqual({ count: 2 });
    expect((await next.verify()).differences).toEqual([]);
  });

  test("an upcast that gives the wrong shape, or throws, is found", async () => {
    const { site } = await stored(paidWith({ dollars: z.int() }), { dollars: 1 });
    for (const [upcast, said] of [
      [(old) => old, "cents is missing; fix its upcast"],
      [(old) => old.a.b, "the upcast of"],
    ]) {
      const events = [paidWith({ cents: z.int() }, { version: 2, upcast: { 1: upcast } })];
      const { problems } = await rehearse({ store: site.store(), events });
      expect(problems).toMatchObject([
        { kind: "event_invalid", message: expect.stringContaining(said) },
      ]);
    }
  });

  test("formerly renames a type for every reader", async () => {
    const { site } = await stored(paidWith({ dollars: z.int() }), { dollars: 1 });
    const Settled = paidWith(
      { cents: z.int() },
      {
        type: "bill.settled",
        formerly: ["invoice.paid"],
        version: 2,
        upcast: { 1: ({ id, dollars }) => ({ id, cents: 100 * dollars }) },
        redact: ({ id }) => ({ id, cents: 0 }),
      },
    );
    const paid = counting(Settled);
    const engine = await site.open({ projections: [paid] });
    expect(await engine.head({ types: ["bill.*"] })).toBe(1);
    await engine.append(Settled.of({ id: "a", cents: 7 }));
    const both = [100, 7].map((cents) => ({ type: "bill.settled", version: 2, data: { cents } }));

    expect(await engine.projection(paid).get("a")).toEqual({ count: 2 });
    for (const types of [undefined, [Settled], ["bill.settled"], ["bill.*"], ["invoice.paid"]])
      expect(await collect(engine.events({ types }))).toMatchObject(both);
    expect(
      await engine.transaction((tx) => collect(tx.events({ stream: "a", types: [Settled] }))),
    ).toMatchObject(both);
    expect(await collect((await site.open()).events({ types: [Settled] }))).toMatchObject(both);
    const seen = [];
    const consumer = engine.consume(
      { name: "mail", types: ["bill.settled"] },
      (event) => void seen.push(event),
    );
    await consumer.waitFor();
    expect(seen).toMatchObject(both);
    await engine.redact({ streams: ["a"] });
    expect(
      (await collect(engine.events({ types: [Settled] }))).map(({ data }) => data.cents),
    ).toEqual([0, 0]);
    expect((await engine.verify()).differences).toEqual([]);
  });

  test("a former name must be the user's own, and belong to one type", async () => {
    for (const formerly of [["item.created"], ["invoice.paid"], "old.name"])
      expect(() => paidWith({}, { formerly })).toThrow("formerly must list");
    const events = ["a.x", "a.y"].map((type) => paidWith({}, { type, formerly: ["a.old"] }));
    await expect((await store.site()).open({ events })).rejects.toThrow("were both formerly");
  });
});
