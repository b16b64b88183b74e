import { describe, expect, test } from "vitest";
import { range, record } from "../support/observe.ts";
import { long, sized } from "../support/sizes.ts";
import { allRows, exportBody, stores } from "../support/stores.ts";
import { idsOf, typesOf, workOn } from "../support/work.ts";

describe.each(stores)("telemetry on $name", (store) => {
  async function reporting(bounds?) {
    const work = await workOn(store, { a: {} }, { telemetry: bounds });
    const { telemetry } = work.engine;
    return {
      ...work,
      telemetry,
      report: (id, more?) =>
        telemetry.report({ subject: "a", generation: 1, id, payload: null, ...more }),
      listed: async (options?) =>
        idsOf({ rows: await allRows((page) => telemetry.list("a", page), options) }),
    };
  }

  test("a report replaces its row, unless its sequence is older", async () => {
    const { telemetry, report, inMs } = await reporting();
    const send = async (sequence, payload) => (await report("step", { sequence, payload })).stored;
    expect(await Promise.all([send(2, "two"), send(1, "one")])).toEqual([true, false]);
    expect(await send(undefined, "plain")).toBe(true);
    expect(await send(1, "one")).toBe(false);
    expect(await send(10, "ten")).toBe(true);
    expect(await send(9, "nine")).toBe(false);
    await report("step", { generation: 2, sequence: 1, payload: "anew" });
    expect((await telemetry.list("a")).rows).toMatchObject([
      { generation: 1, id: "step", sequence: 10, payload: "ten", at: inMs(0) },
      { generation: 2, id: "step", sequence: 1, payload: "anew" },
    ]);
  });

  test("the newest rows of each generation and subject stay, and other subjects are untouched", async () => {
    const { engine, telemetry, report, listed } = await reporting({
      perGeneration: 3,
      perSubject: 4,
    });
    const elsewhere = engine.scope({ namespace: "other" }).telemetry;
    await elsewhere.report({ subject: "a", generation: 1, id: "oldest", payload: 1 });
    await report("oldest", { subject: "b" });
    for (const id of ["p", "q", "r", "p", "s"]) await report(id);
    expect(await listed()).toEqual(["r", "p", "s"]);

    await Promise.all(["t", "u"].map((id) => report(id, { generation: 2 })));

    expect(await listed({ limit: 3, order: "desc" })).toEqual(["u", "t", "s", "p"]);
    expect(await listed({ generation: 1 })).toEqual(["p", "s"]);
    const counts = [telemetry.count("a"), telemetry.count("b"), elsewhere.count("a")];
    expect(await Promise.all(counts)).toEqual([4, 1, 1]);
  });

  test("reports wake no feed, are in no export, and outlast a verify, a rebuild and a restart", async () => {
    const { site, engine, items, report } = await reporting();
    const exported = await exportBody(engine);
    const feed = record(engine.feed({ after: await engine.head() }));
    await report("step");
    expect(await exportBody(engine)).toEqual(exported);
    expect(await engine.verify()).toMatchObject({ ok: true, unchecked: [] });
    await engine.rebuild(undefined, { dropOld: true });
    await items.block("a");
    await expect.poll(() => typesOf(feed.values)).toEqual(["item.blocked"]);

    const last = report("last");
    await engine.close();

    expect(await last).toEqual({ stored: true });
    expect(await (await site.open()).telemetry.count("a")).toBe(2);
  });

  test("a bad report is refused alone, and the longest ids fit", async () => {
    const { telemetry, report, listed } = await reporting();
    const longest = { subject: "s".repeat(256), generation: "g".repeat(256) };
    const payload = { done: 1 };
    const outcomes = Promise.allSettled([
      report("big", { payload: "x".repeat(1024 * 1024) }),
      report("odd", { payload: Number.NaN }),
      report("typo", { sequnce: 1 }),
      report("\u0001".repeat(256), longest),
      report("i".repeat(256), longest),
      report("good", { payload }),
    ]);
    payload.done = 2;
    expect((await outcomes).map(({ reason }) => reason?.code)).toEqual([
      ...["limit_exceeded", "invalid_input", "invalid_input", "limit_exceeded"],
      ...[undefined, undefined],
    ]);
    expect(await listed()).toEqual(["good"]);
    expect((await telemetry.list("a")).rows[0].payload).toEqual({ done: 1 });
  });

  test(
    "a flood of reports leaves the head where it was and the table in bounds",
    long,
    async () => {
      const { total, perSubject } = sized({
        quick: { total: 1000, perSubject: 500 },
        full: { total: 100_000, perSubject: undefined },
      });
      const { site, engine, telemetry, report } = await reporting({ perSubject });
      const head = await engine.head();

      for (const generation of range(1, total / 250)) {
        await Promise.all(
          range(1, 250).map((n) => report(`step-${n}`, { generation, payload: n })),
        );
      }

      const most = perSubject ?? 50_000;
      const [{ n }] = await site.sql(`select count(*) as n from ${await site.table("telemetry")}`);
      expect(Number(n)).toEqual(most);
      expect(await telemetry.count("a")).toEqual(most);
      const { rows } = await telemetry.list("a", { generation: total / 250, limit: 1000 });
      expect(rows.map(({ payload }) => payload)).toEqual(range(51, 250));
      expect(await engine.head()).toBe(head);
    },
  );
});
