import { expect, onTestFinished, test, vi } from "vitest";
import { gate, range, record, seqsOf } from "../support/observe.ts";
import { node } from "../support/processes.ts";
import { noted, spent } from "../support/spending.js";
import { storeAt } from "../support/store-at.js";
import { collect, postgresStore } from "../support/stores.ts";
import { failureOf, holdLog, onPostgres, proxyTo } from "./support.ts";

const teamsOf = async (engine) => (await collect(engine.events())).map(({ data }) => data.team);
const patient = (site) => site.open({ store: site.store({ lockTimeoutMs: 30_000 }) });

onPostgres("the lock on a PostgreSQL log", () => {
  test("a write that waits too long gives busy, while reads and opens go on", async () => {
    const site = await postgresStore.site();
    const held = await holdLog(await site.open(), (tx) => tx.append(spent("first")));
    const engine = await site.open({ store: site.store({ lockTimeoutMs: 20 }) });

    await expect(engine.append(spent("refused"))).rejects.toMatchObject({ code: "busy" });

    expect(await teamsOf(engine)).toEqual([]);
    held.release();
    await held.outcome;
    await engine.append(spent("second"));
    expect(await teamsOf(engine)).toEqual(["first", "second"]);
  });

  test("a frozen process loses the log, and learns that it wrote nothing when it wakes", async () => {
    const site = await postgresStore.site();
    const engine = await patient(site);
    const frozen = node(["test/postgres/freeze.js", site.address]);
    await expect.poll(() => frozen.lines()).toEqual(["holding"]);

    await engine.append(spent("other"));

    expect(await frozen.kill("SIGCONT")).toBe(0);
    expect(frozen.lines()).toEqual(["holding", "refused"]);
    expect(await teamsOf(engine)).toEqual(["other", "awake"]);
  });

  test("a transaction that sits idle too long is told why it was rolled back", async () => {
    const site = await postgresStore.site();
    const engine = await patient(site);
    const idler = await site.open({ store: site.store({ idleTimeoutMs: 500 }) });
    const held = await holdLog(idler, (tx) => tx.append(spent("idle")));

    await engine.append(spent("other"));

    held.release();
    expect(await held.outcome).toMatchObject({
      code: "aborted",
      message: expect.stringContaining("idleTimeoutMs"),
    });
    expect(await teamsOf(engine)).toEqual(["other"]);
  });

  // The server is then busy sending, not idle, and only Linux can time that out.
  test.runIf(process.platform === "linux")(
    "a client that stops reading a long answer loses the log",
    async () => {
      const site = await postgresStore.site();
      const engine = await patient(site);
      await engine.append(range(1, 12).map(() => noted("x".repeat(1_000_000))));
      const proxy = await proxyTo(site.address);
      const connection = await storeAt(proxy.address, { idleTimeoutMs: 500 })["~open"]();
      const held = gate();
      const outcome = failureOf(
        connection.write((transaction) => {
          proxy.stall();
          held.open();
          return transaction.events({ after: 0, through: 12, limit: 12, large: true });
        }),
      );
      await held.opened;

      await engine.append(spent("other"));

      proxy.hangUp();
      expect(await outcome).toMatchObject({ code: "storage" });
      await connection.close();
      expect(await engine.head()).toBe(13);
    },
  );

  test("long snapshots do not hold up short ones", async () => {
    const connection = await (await postgresStore.site()).store()["~open"]();
    const done = gate();
    onTestFinished(async () => {
      done.open();
      await connection.close();
    });
    for (const _ of range(1, 12)) void connection.read(() => done.opened, "long");
    const heads = [];

    void connection.head().then((head) => heads.push(head));

    await expect.poll(() => heads).toEqual([0]);
  });

  test("writers on many connections leave no gap, and a subscriber sees their commit order", async () => {
    const site = await postgresStore.site();
    const seen = record((await site.open()).feed());
    const write = async () => {
      const engine = await patient(site);
      for (const _ of range(1, 10)) {
        await engine.append(spent("kept"));
        await failureOf(
          engine.transaction(async (tx) => {
            await tx.append(spent("undone"));
            throw new Error("changed my mind");
          }),
        );
      }
      return engine;
    };

    const [engine] = await Promise.all(range(1, 4).map(write));

    await expect.poll(() => seqsOf(seen.values)).toEqual(range(1, 40));
    expect(await engine.verify()).toMatchObject({ ok: true, seq: 40 });
  });
});

onPostgres("the time on PostgreSQL", () => {
  test("is the database's, read once the lock is held", async () => {
    const site = await postgresStore.site();
    const serverTime = async () => (await site.sql("select now()"))[0].now.getTime();
    const engine = await site.open({ clock: undefined });
    const held = await holdLog(await site.open());
    const appended = engine.append(spent("core"));
    const waiters = `select from pg_stat_activity where wait_event_type = 'Lock' and query like '%${site.schema}%'`;
    await expect.poll(() => site.sql(waiters)).toHaveLength(1);
    const before = await serverTime();
    vi.setSystemTime("2001-01-01T00:00:00Z");
    onTestFinished(() => vi.useRealTimers());

    held.release();
    await appended;

    const [{ at }] = await collect(engine.events());
    expect(Date.parse(at)).toBeGreaterThanOrEqual(before);
    expect(Date.parse(at)).toBeLessThanOrEqual(await serverTime());
  });
});
