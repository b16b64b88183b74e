// A lone engine decides from its cache, and commits under a guard. Each test makes that assumption wrong.
import { defineCommand, defineProjection, ItemCreated } from "foldwork";
import { postgres } from "foldwork/postgres";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { auditClaims } from "../support/claim-audit.ts";
import { intercepted } from "../support/intercept.js";
import { gate, range } from "../support/observe.ts";
import { storeAt } from "../support/store-at.js";
import { collect, postgresStore } from "../support/stores.ts";
import { holdLog, onPostgres, ownPool, proxyTo } from "./support.ts";

/** An engine whose next command will be guarded. `writes` says how each later write went. */
async function lone(site, { store = site.store(), ...options } = {}) {
  const writes = [];
  const watched = intercepted(store, (connection) => ({
    async write(use, ...rest) {
      let how = "locked";
      const run = (transaction) => {
        if (transaction.isOptimistic) how = "guarded";
        return use(transaction);
      };
      return connection.write(run, ...rest).then(
        (result) => writes.push(how) && result,
        (error) => writes.push(`${how}, failed`) && Promise.reject(error),
      );
    },
  }));
  const engine = await site.open({ store: watched, ...options });
  const created = [];
  for (const _ of range(1, 4)) created.push(await engine.items.create({ title: "Warm" }));
  const warmedUp = writes.splice(0);
  return { engine, writes, warmedUp, id: created[0].id };
}

const runAgain = ["guarded, failed", "locked"];

onPostgres("a guarded commit", () => {
  test("is not made on a row that another process has changed", async () => {
    const site = await postgresStore.site();
    const { engine, writes, id } = await lone(site);
    await (await site.open()).items.claim(id, { owner: "other" });
    await expect(engine.items.claim(id, { owner: "own" })).rejects.toMatchObject({
      code: "illegal_transition",
    });
    expect(writes).toEqual(runAgain);
  });

  test("refuses nothing on the word of the cache alone", async () => {
    const site = await postgresStore.site();
    const { engine, writes, id } = await lone(site);
    await engine.items.close(id);
    await (await site.open()).items.reopen(id);
    expect(await engine.items.claim(id, { owner: "own" })).toMatchObject({ owner: "own" });
    expect(writes).toEqual(["guarded", ...runAgain]);
  });

  test("is stopped by a fence, which moves no head", async () => {
    const site = await postgresStore.site();
    const { engine, writes } = await lone(site);
    const [raised, done] = [gate(), gate()];
    const fenced = (await site.open()).maintenance(() => raised.open() ?? done.opened);
    await raised.opened;
    await expect(engine.items.create({ title: "A" })).rejects.toMatchObject({
      code: "maintenance",
    });
    done.open();
    await fenced;
    expect(writes).toEqual(runAgain);
  });

  test("writes to no table that a rebuild has replaced, and leaves behind one that it does not know", async () => {
    const site = await postgresStore.site();
    const count = defineProjection({ name: "count", version: 1, initial: () => ({ n: 0 }) }).on(
      ItemCreated,
      { key: () => "all", reduce: (row) => void row.n++ },
    );
    const { engine, writes } = await lone(site);
    const other = await site.open({ projections: [count] });
    await other.rebuild();
    await engine.items.create({ title: "A" });
    expect(writes).toEqual(runAgain);
    expect(await other.projection(count).get("all")).toEqual({ n: 5 });
    expect((await other.verify()).differences).toEqual([]);
  });

  test("does not wait for the lock, but takes its turn behind it", async () => {
    const site = await postgresStore.site();
    const { engine, writes } = await lone(site);
    const { release } = await holdLog(await site.open());
    const creating = engine.items.create({ title: "A" });
    await expect.poll(() => writes).toEqual(["guarded, failed"]);
    release();
    await creating;
    expect(writes).toEqual(runAgain);
  });

  test.each([60_000, -1000])(
    "takes no time from a machine whose clocks step by %i ms",
    async (ms) => {
      const site = await postgresStore.site();
      const { engine, writes } = await lone(site, { clock: undefined });
      const [wall, steady] = [Date.now.bind(Date), performance.now.bind(performance)];
      vi.spyOn(Date, "now").mockImplementation(() => wall() + ms);
      vi.spyOn(performance, "now").mockImplementation(() => steady() + Math.min(ms, 1000));
      onTestFinished(() => vi.restoreAllMocks());
      const before = wall();
      const { createdAt } = await engine.items.create({ title: "A" });
      expect(Date.parse(createdAt)).toBeGreaterThanOrEqual(before);
      expect(Date.parse(createdAt)).toBeLessThanOrEqual(wall());
      expect(writes).toEqual(runAgain);
    },
  );

  test("whose answer is lost has an unknown outcome, and is not made twice", async () => {
    const site = await postgresStore.site();
    const proxy = await proxyTo(site.address);
    const { engine, writes, id } = await lone(site, {
      store: storeAt(proxy.address, { prepare: false }),
    });
    proxy.cutAfterGuard();
    await expect(engine.items.update(id, { title: "Once" })).rejects.toMatchObject({
      details: { outcomeUnknown: true },
    });
    expect(writes).toEqual(["guarded, failed"]);
    expect(await collect(engine.events({ types: ["item.updated"] }))).toHaveLength(1);
    expect(await engine.items.close(id)).toMatchObject({ title: "Once" });
  });

  test("never runs code of the user's, which runs once under the lock", async () => {
    const site = await postgresStore.site();
    const { engine, writes } = await lone(site);
    await (await site.open()).items.create({ title: "Other" });
    const run = vi.fn();
    await engine.execute(defineCommand({ name: "own", input: z.null(), run }), null);
    expect(run).toHaveBeenCalledOnce();
    expect(writes).toEqual(["locked"]);
  });

  test("is left to the lock where transactions are serializable by default", async () => {
    const site = await postgresStore.site();
    const pool = ownPool({ options: "-c default_transaction_isolation=serializable" });
    const schema = new URL(site.address).searchParams.get("schema");
    const { engine, warmedUp } = await lone(site, { store: postgres(pool, { schema }) });
    expect(warmedUp).toContain("guarded, failed");
    expect(warmedUp).not.toContain("guarded");
    expect((await engine.items.counts()).open).toBe(4);
  });

  test("gives each item to one worker, among processes of one name at one time", async () => {
    const site = await postgresStore.site();
    const engines = [];
    for (const _ of range(1, 3)) engines.push(await site.open());
    const handled = [];
    for (const engine of engines)
      engine.workers.items({ owner: "same" }, ({ id }) => void handled.push(id));
    const ids = [];
    for (const round of range(1, 60)) {
      const engine = engines[Math.floor(round / 8) % 3];
      ids.push((await engine.items.create({ title: "Work" })).id);
      await expect.poll(async () => (await engine.items.counts()).completed).toBe(round);
    }
    expect(handled).toEqual(ids);
    auditClaims(await collect(engines[0].events()));
    expect((await engines[0].verify()).differences).toEqual([]);
  });

  test("that was discarded is not taken for another process's identical claim", async () => {
    const site = await postgresStore.site();
    const other = await site.open();
    let rival;
    const racing = intercepted(site.store(), (connection) => ({
      write: (use, ...rest) =>
        connection.write(
          async (transaction) => {
            if (transaction.isOptimistic && rival) await rival();
            return use(transaction);
          },
          ...rest,
        ),
    }));
    const { engine, writes } = await lone(site, { store: racing });
    const claim = { owner: "same", leaseMs: 60_000, graceMs: 5000, limit: 1 };
    const handled = [];
    async function work() {
      const worker = engine.workers.items({ owner: "same" }, ({ id }) => void handled.push(id));
      await worker.untilIdle();
      await worker.stop();
    }
    // This fills the caches, so that the next claim reads nothing before it commits.
    await work();
    for (const _ of range(1, 3)) await engine.items.create({ title: "Work" });
    handled.length = 0;
    let taken;
    rival = async () => {
      rival = undefined;
      [taken] = await other.items.claimMany(claim);
    };
    await work();
    expect(writes).toContain("guarded, failed");

    expect(handled).toHaveLength(2);
    expect(handled).not.toContain(taken.id);
  });
});
