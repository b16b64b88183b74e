// One job does not fail its neighbours, in real processes.

import { setTimeout as wait } from "node:timers/promises";
import { defineJob } from "foldwork";
import { describe, expect, test } from "vitest";
import { range } from "../support/observe.ts";
import { node } from "../support/processes.ts";
import { long } from "../support/sizes.ts";
import { allItems, collect, stores } from "../support/stores.ts";

/** Each start is an hour later, so that the leases of the last have run out. */
const start = (site, hours) =>
  node(["--max-old-space-size=96", "test/scripts/convert.js", site.address, hours]);

describe.each(stores)("on $name", (store) => {
  test.each([
    ["exit", 5],
    ["memory", 5],
    ["block", 5],
    ["exit", 2],
  ])("a job with the fault %s and %i attempts fails alone", long, async (fault, maxAttempts) => {
    const site = await store.site();
    const engine = await site.open({ clock: Date.now });
    const entries = (name) =>
      range(1, 6).map((at) => ({
        id: name + at,
        input: name + at === "convert3" ? { fault } : {},
        retry: { maxAttempts },
      }));
    for (const name of ["convert", "other"]) await engine.jobs.enqueueMany(name, entries(name));

    await engine.items.create({ title: "Plain", retry: { maxAttempts: maxAttempts > 2 ? 3 : 2 } });

    let code;
    for (let hours = 0; code !== 0 && hours < 10; hours++) {
      const worker = start(site, hours);
      // A supervisor kills a process that no longer answers.
      worker.child.stdout.on("data", () => worker.stdout.includes("blocked") && worker.kill());
      code = await worker.exited;
    }
    const unfinished = (await allItems(engine)).filter(({ status }) => status !== "completed");
    expect(code).toBe(0);
    expect(unfinished).toMatchObject([{ id: "convert3", status: "failed", attempts: maxAttempts }]);
  });

  test(
    "after an ordinary kill, a full worker's jobs are claimed in one commit and run side by side",
    long,
    async () => {
      const site = await store.site();
      const engine = await site.open({ clock: Date.now });
      await engine.jobs.enqueueMany(
        "convert",
        range(1, 32).map(() => ({ input: { together: 32 } })),
      );
      const first = start(site, 0);
      first.child.stdout.on("data", () => first.stdout.includes('"running":32') && first.kill());
      await first.exited;
      const after = await engine.head();

      expect(await start(site, 1).exited).toBe(0);
      const claims = await collect(engine.events({ after, types: ["item.claimed"] }));
      expect(claims.length).toBe(32);
      expect(new Set(claims.map(({ transactionEnd }) => transactionEnd)).size).toBe(1);
    },
  );

  test(
    "a handler that blocks the event loop for two leases costs no work of its engine an attempt",
    long,
    async () => {
      const engine = await (await store.site()).open({ clock: undefined });
      const began = [];
      const handle = async (id) => {
        began.push(id);
        await wait(300);
        if (id === "j3") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2000);
        else await wait(3000);
      };
      const job = defineJob({ name: "j", run: (_, { item }) => handle(item.id) });
      await engine.jobs.enqueueMany(
        job,
        range(1, 6).map((at) => ({ id: `j${at}` })),
      );
      await engine.items.create({ id: "plain", title: "Plain" });
      const options = { owner: "host:1", concurrency: 8, leaseMs: 1000 };
      engine.workers.jobs(options, [job]);
      engine.workers.items(options, ({ id }) => handle(id));
      await expect
        .poll(async () => (await engine.items.counts()).completed, { timeout: 30_000 })
        .toBe(7);
      expect(began.length).toBe(7);
      expect(await collect(engine.events({ types: ["item.lease_expired"] }))).toEqual([]);
    },
  );
});
