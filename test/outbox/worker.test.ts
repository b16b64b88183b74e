import { setImmediate as turn } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { range } from "../support/observe.ts";
import { outboxOn } from "../support/outbox.ts";
import { node } from "../support/processes.ts";
import { long, sized } from "../support/sizes.ts";
import { stores } from "../support/stores.ts";

describe.each(stores)("outbox workers on $name", (store) => {
  test("two never overlap or reorder a lane, through failures", long, async () => {
    const count = sized({ quick: 30, full: 900 });
    const task = (n) => ({ payload: n, orderingKey: `lane-${n % 3}`, retry: { initialMs: 0 } });
    const plan = Object.fromEntries(range(1, count).map((n) => [`t${n}`, task(n)]));
    const { site, outbox } = await outboxOn(store, plan);
    const steps = { "lane-0": [], "lane-1": [], "lane-2": [] };
    const handler = async ({ orderingKey, payload, lease }) => {
      steps[orderingKey].push(`start ${payload}`);
      await turn();
      steps[orderingKey].push(`end ${payload}`);
      if (payload % 4 === 0 && lease.attempt === 1) throw new Error("try again");
    };
    for (const owner of ["host:a", "host:b"]) {
      (await site.open()).workers.outbox({ owner, concurrency: 2 }, handler);
    }

    await outbox.settled(Object.keys(plan));

    for (const lane of [0, 1, 2]) {
      expect(steps[`lane-${lane}`]).toEqual(
        range(1, count)
          .filter((n) => n % 3 === lane)
          .flatMap((n) => (n % 4 === 0 ? [n, n] : [n]))
          .flatMap((n) => [`start ${n}`, `end ${n}`]),
      );
    }
  });

  test("one delivers again what a killed one held, ahead of the task behind it", async () => {
    const lane = { orderingKey: "doc" };
    const { site, outbox, clock, start } = await outboxOn(store, { a: lane, b: lane });
    const doomed = node(["test/scripts/deliver.js", site.address, "outbox", clock()]);
    await expect.poll(doomed.lines).toEqual(["a"]);
    const seen = [];
    start(({ key, lease }) => seen.push([key, lease.attempt]), { concurrency: 2 }, "outbox");
    await doomed.kill();

    clock.advance(60_000);

    await outbox.settled(["a", "b"]);
    expect(seen).toEqual([
      ["a", 2],
      ["b", 1],
    ]);
  });

  test("one wakes for a retry on time, and keeps to its backend", async () => {
    const plan = { other: { target: { backend: "mail" } }, a: {} };
    const { outbox, clock, start } = await outboxOn(store, plan);
    start(({ attempts }) => attempts > 0 || JSON.parse("{"), { backend: "search" }, "outbox");
    await expect.poll(() => outbox.get("a")).toMatchObject({ status: "failed" });
    clock.advance(1000);
    await outbox.settled(["a"], { signal: AbortSignal.timeout(4000) });
    expect(await outbox.get("other")).toMatchObject({ status: "pending" });
  });

  test("one reports an unreadable row among 100 by its key, and serves the other 99", async () => {
    const plan = Object.fromEntries(range(100, 199).map((n) => [`t${n}`, {}]));
    const { site, outbox, start } = await outboxOn(store, plan, (same) => same);
    await site.sql(`update ${await site.table("outbox")} set "row" = '{' where key = '"t100"'`);
    const { errors } = start(() => {}, { concurrency: 100 }, "outbox");
    await expect.poll(outbox.summary).toMatchObject({ completed: 99 });
    expect(errors).toMatchObject([{ code: "corrupt", details: { key: "t100" } }]);
  });
});
