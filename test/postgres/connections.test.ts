import { expect, onTestFinished, test } from "vitest";
import { programs, startCluster } from "../support/cluster.js";
import { range, record, seqsOf } from "../support/observe.ts";
import { skipped } from "../support/skip.ts";
import { noted, Spent, spend, spending, spent, totalsOf } from "../support/spending.js";
import { storeAt } from "../support/store-at.js";
import { collect, postgresStore, postgresUrl } from "../support/stores.ts";
import { onPostgres, proxyTo } from "./support.ts";

const unreachable = { code: "storage", details: { unreachable: true } };

async function throughProxy() {
  const site = await postgresStore.site();
  const proxy = await proxyTo(site.address);
  const engine = await site.open({ store: storeAt(proxy.address), projections: [spend] });
  await engine.append(spent("core", 1));
  return { site, proxy, engine };
}

/** A transactional consumer that takes a note of each spending's `seq`. */
function copier(engine) {
  const consumer = engine.consume(
    { name: "copier", types: [Spent], transactional: true },
    (event, tx) => tx.append(noted(event.seq)),
  );
  const copied = async () => {
    await consumer.waitFor();
    return (await collect(engine.events({ stream: "notes" }))).map(({ data }) => data.value);
  };
  return { copied, errors: record(consumer.errors).values };
}

onPostgres("a lost connection to PostgreSQL", () => {
  test.each([
    ["before", 1],
    ["after", 3],
  ])(
    "just %s COMMIT leaves the outcome unknown, and a retry with the requestId leaves one copy",
    async (side, survived) => {
      const { proxy, engine } = await throughProxy();
      const append = () => engine.append(spent("core", 2), { requestId: "once" });
      proxy.cutAtCommit(side);

      await expect(append()).rejects.toMatchObject({
        code: "storage",
        message: expect.stringMatching(/outcome is unknown.*requestId/),
        details: { outcomeUnknown: true },
      });

      expect(await totalsOf(engine)).toEqual({ core: survived });
      await append();
      expect(await totalsOf(engine)).toEqual({ core: 3 });
      expect((await engine.verify()).differences).toEqual([]);
    },
  );

  test("before the write began is not called unknown", async () => {
    const { proxy, engine } = await throughProxy();
    proxy.refuse();
    proxy.hangUp();

    const error = await engine.append(spent("core", 2)).catch((thrown) => thrown);

    expect(error).toMatchObject(unreachable);
    expect(error.details.outcomeUnknown).toBeUndefined();
  });

  test.each(["before", "after"])(
    "just %s a transactional consumer's COMMIT still handles each event once",
    async (side) => {
      const { site, proxy, engine } = await throughProxy();
      const { copied, errors } = copier(engine);
      await copied();
      const other = await site.open();
      proxy.cutAtCommit(side);

      await other.append(spending(2));

      await expect.poll(() => errors).toMatchObject([{ details: { outcomeUnknown: true } }]);
      expect(await copied()).toEqual([1, 3, 4]);
    },
  );

  test("is made again for hints, which tell of another engine's commits", async () => {
    const { site, proxy } = await throughProxy();
    const other = await site.open();
    const connection = await storeAt(proxy.address)["~open"]();
    onTestFinished(() => connection.close());
    let hints = 0;
    onTestFinished(connection.listen(() => hints++));
    // Each new connection gives one, for what it may have missed.
    await expect.poll(() => hints).toBe(1);

    proxy.hangUp();
    await expect.poll(() => hints).toBe(2);
    await other.append(spent("core"));

    await expect.poll(() => hints).toBeGreaterThan(2);
  });
});

const lacksPrograms =
  postgresUrl && !programs && skipped("restarts of PostgreSQL", "its programs are not installed");

onPostgres("a server that restarts", () => {
  test.skipIf(lacksPrograms)("costs a subscriber and a consumer no event", async () => {
    // Left to these settings, the crash would lose commits that it had acknowledged.
    const lax = { fsync: "off", synchronous_commit: "off", wal_writer_delay: "10s" };
    const cluster = await startCluster(lax);
    onTestFinished(() => cluster.remove());
    const site = await postgresStore.site(cluster.url);
    const [reader, writer] = [await site.open(), await site.open()];
    const seen = record(reader.feed({ types: [Spent] }));
    const { copied } = copier(reader);

    for (const mode of ["fast", "immediate"]) {
      for (const event of spending(5)) await writer.append(event);
      await cluster.stop(mode);
      await expect(writer.append(spent("lost"))).rejects.toMatchObject(unreachable);
      await cluster.start();
    }
    await writer.append(spending(5));

    const all = await collect(writer.events({ types: [Spent] }));
    expect(all.map(({ data }) => data.cents)).toEqual(range(1, 3).flatMap(() => range(1, 5)));
    await expect.poll(() => seen.values).toEqual(all);
    expect(await copied()).toEqual(seqsOf(all));
    expect((await writer.verify()).differences).toEqual([]);
  });
});
