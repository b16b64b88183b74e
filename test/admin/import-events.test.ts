import { defineEvent, defineProjection, defineSink } from "foldwork";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { range } from "../support/observe.ts";
import { failingOn, Spent, spend, spendWith, spent, totalsOf } from "../support/spending.js";
import { collect, exportBody, stores } from "../support/stores.ts";

const at = "2019-03-01T09:30:00.000Z";
const old = (cents, more = {}) => ({
  type: Spent.type,
  data: { team: "core", cents },
  at,
  ...more,
});
const many = (count) => range(1, count).map((cents) => old(cents));
const id = "legacy";

describe.each(stores)("importEvents on $name", (store) => {
  async function setUp(options = { projections: [spend] }) {
    const site = await store.site();
    const engine = await site.open(options);
    const cents = async () =>
      (await collect(engine.events({ types: [Spent] }))).map(({ data }) => data.cents);
    return { site, engine, cents };
  }

  test("keeps each event's time, actor and scope, through a redaction, a rebuild and an export", async () => {
    const Seen = defineEvent({
      type: "seen",
      formerly: ["viewed"],
      version: 2,
      schema: z.object({ who: z.string() }),
      stream: () => "seen",
      upcast: { 1: (data) => ({ who: data.name }) },
      redact: () => ({ who: "" }),
    });
    const last = defineProjection({ name: "last", version: 1, initial: () => ({ at: "" }) }).on(
      Seen,
      {
        reduce(row, event) {
          row.at = event.at;
        },
      },
    );
    const { site, engine } = await setUp({ projections: [last] });
    const source = [
      {
        type: "viewed",
        version: 1,
        data: { name: "Ada" },
        at: "2019-03-01 10:30:00+01",
        actor: "ada",
        meta: { ip: 1 },
        realm: "acme",
      },
    ];
    await engine.importEvents(source, { id });
    const acme = engine.scope({ realm: "acme" });
    expect(await collect(acme.events())).toMatchObject([
      {
        type: "seen",
        version: 2,
        data: { who: "Ada" },
        at,
        imported: true,
        actor: "ada",
        meta: { ip: 1 },
      },
    ]);
    await using before = await engine.at({ time: new Date(site.clock() - 1) });
    expect(before.seq).toBe(0);

    await acme.redact({ streams: ["seen"], reason: "asked" });
    await engine.rebuild();
    expect(await acme.projection(last).get("seen")).toEqual({ at });
    const copy = (await setUp({ projections: [last] })).engine;
    await copy.restore(engine.export());
    expect(await exportBody(copy)).toEqual(await exportBody(engine));
    expect([(await engine.verify()).ok, (await copy.verify()).ok]).toEqual([true, true]);
    const forged = (await collect(engine.export())).map((line) =>
      line.replace("2019-03-01", "2018-03-01"),
    );
    await expect((await setUp()).engine.restore(forged)).rejects.toThrow(/hash/);
  });

  test("names a bad event, goes on after it is mended, and refuses another source", async () => {
    const { engine, cents } = await setUp();
    const source = many(2500);
    await expect(engine.importEvents(source.with(1499, old("x")), { id })).rejects.toMatchObject({
      message: expect.stringMatching(/^event 1500 of the source.*cents/),
      details: { event: 1500 },
    });
    expect(await engine.importEvents(source, { id })).toEqual({ imported: 1500, skipped: 1000 });
    for (const other of [source.slice(1), source.with(7, old(0))])
      await expect(engine.importEvents(other, { id })).rejects.toMatchObject({ code: "conflict" });
    await engine.append(spent("core", 2501));
    expect(await cents()).toEqual(range(1, 2501));
  });

  test.each([
    [old(1, { type: "unknown" }), /no definition/],
    [old(1, { type: "item.created" }), /reserved/],
    [old(1, { at: "2019-03-01 09:30" }), /at:/],
    [old(1, { version: 2 }), /version 2/],
    [old(1, { realm: "foldwork.tokens" }), /foldwork\.tokens/],
    [old(1, { time: at }), /time/],
    [old(13), /cannot add 13/],
  ])("refuses %j, and adds nothing", async (bad, message) => {
    const { engine } = await setUp({ projections: [spendWith({ reduce: failingOn(13) })] });
    const error = await engine.importEvents([old(1), bad], { id }).catch((thrown) => thrown);
    expect(error.message).toMatch(/^event 2 of the source/);
    expect(error.message).toMatch(message);
    expect(await engine.head()).toBe(0);
  });

  test("two runs at once add each event once", async () => {
    const { site, engine, cents } = await setUp();
    const both = [engine, await site.open({ events: [Spent] })];
    await Promise.allSettled(both.map((one) => one.importEvents(many(2100), { id })));
    expect(await cents()).toEqual(range(1, 2100));
  });

  test("is folded, but reaches a consumer or a sink only if that asks", async () => {
    const { engine } = await setUp();
    await engine.importEvents([old(5)], { id });
    await engine.append(spent("core", 1));
    expect(await totalsOf(engine)).toEqual({ core: 6 });
    for (const [includeImported, expected] of [
      [undefined, [1]],
      [true, [5, 1]],
    ]) {
      const [name, handled, sent] = [`n-${includeImported}`, [], []];
      const options = { name, types: [Spent], includeImported };
      await engine.consume(options, ({ data }) => handled.push(data.cents)).waitFor();
      await engine.outbox
        .sink(defineSink({ ...options, tasks: ({ data }) => void sent.push(data.cents) }))
        .waitFor();
      expect([handled, sent]).toEqual([expected, expected]);
    }
  });

  test("its position outlives compaction and erasure", async () => {
    const { site, engine } = await setUp();
    const source = [old(1, { realm: "gone" })];
    await engine.importEvents(source, { id });
    await engine.eraseRealm("gone");
    site.clock.advance(1000);
    await engine.compact({ before: new Date(site.clock()) });
    expect(await engine.importEvents(source, { id })).toEqual({ imported: 0, skipped: 1 });
  });
});
