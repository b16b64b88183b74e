import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { postgres } from "foldwork/postgres";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { programs, queryOnce, startCluster } from "../support/cluster.js";
import { range, record } from "../support/observe.ts";
import { spend, spent, totalsOf } from "../support/spending.js";
import { postgresStore } from "../support/stores.ts";
import { failureOf, holdLog, onPostgres, ownPool, proxyTo } from "./support.ts";

const hasty = { replyTimeoutMs: 500, lockTimeoutMs: 100 };
const unreachable = { code: "storage", details: { unreachable: true } };
const silent = { ...unreachable, message: expect.stringContaining("replyTimeoutMs") };

const byUrl = (address, options) => postgres(address, options);
const byPool = (connectionString, options) =>
  postgres(
    ownPool({ connectionString }).on("error", () => {}),
    options,
  );

async function throughProxy(storeOn = byUrl) {
  const site = await postgresStore.site();
  const proxy = await proxyTo(site.address);
  const store = storeOn(proxy.address, { ...hasty, schema: site.schema });
  const engine = await site.open({ store, projections: [spend] });
  await engine.append(spent("core", 1));
  return { site, proxy, engine };
}

async function hintsFrom(store) {
  const connection = await store["~open"]();
  onTestFinished(() => connection.close());
  const hints = { count: 0 };
  onTestFinished(connection.listen(() => hints.count++));
  return hints;
}

for (const [how, storeOn] of [
  ["a URL", byUrl],
  ["a user's own pool", byPool],
]) {
  onPostgres(`silent connections of ${how}`, () => {
    test("are all replaced after one deadline, and the write goes through once", async () => {
      const { proxy, engine } = await throughProxy(storeOn);
      await Promise.all(range(1, 8).map(() => engine.head()));
      proxy.silence();

      await engine.append(spent("core", 2));

      expect(await totalsOf(engine)).toEqual({ core: 3 });
    });

    test("do not hang a rollback, or keep the log locked", async () => {
      const { site, proxy } = await throughProxy(storeOn);
      const options = { ...hasty, schema: site.schema, idleTimeoutMs: 600_000 };
      const connection = await storeOn(proxy.address, options)["~open"]();
      onTestFinished(() => connection.close());
      const refuse = async () => {
        proxy.silence();
        throw new Error("changed my mind");
      };

      await expect(connection.write(refuse)).rejects.toThrow("changed my mind");

      const other = await site.open();
      await other.append(spent("core"));
      expect(await connection.head()).toBe(2);
    });

    test("leave the outcome of a COMMIT unknown", async () => {
      const { proxy, engine } = await throughProxy(storeOn);
      proxy.cutAtCommit("after", "silence");

      const error = await failureOf(engine.append(spent("core", 2)));

      expect(error).toMatchObject({ ...silent, details: { outcomeUnknown: true } });
      expect(await totalsOf(engine)).toEqual({ core: 3 });
    });

    test("give an error when new ones are silent too, and do not hang close", async () => {
      const { proxy, engine } = await throughProxy(storeOn);
      record(engine.feed());
      proxy.silence();
      proxy.deafen();

      const error = await failureOf(engine.append(spent("core", 2)));
      await engine.close();

      expect(error).toMatchObject(silent);
      expect(error.details.outcomeUnknown).toBeUndefined();
      proxy.hangUp();
    });
  });
}

onPostgres("the deadline for an answer", () => {
  test("spares a statement that the server is still running", async () => {
    const { site, engine } = await throughProxy();
    await site.sql(`
      create function slow() returns trigger language plpgsql as $$ begin perform pg_sleep(1.5); return null; end $$;
      create trigger slow after insert on foldwork_events execute function slow()`);

    await engine.append(spent("core", 2));

    expect(await totalsOf(engine)).toEqual({ core: 3 });
  });

  test("spares a wait for the lock, even if the server takes no new connection", async () => {
    const { site, proxy } = await throughProxy();
    const store = postgres(proxy.address, { ...hasty, lockTimeoutMs: 1000 });
    const engine = await site.open({ store });
    await holdLog(await site.open());
    proxy.refuse();

    await expect(engine.append(spent("core"))).rejects.toMatchObject({ code: "busy" });
  });

  test("does not count time for which this process was frozen", async () => {
    const { proxy } = await throughProxy();
    const connection = await postgres(proxy.address, hasty)["~open"]();
    onTestFinished(() => connection.close());

    const events = await connection.read((snapshot) => {
      const answer = snapshot.events({ after: 0, through: 1, limit: 1 });
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2 * hasty.replyTimeoutMs);
      return answer;
    });

    expect(events).toMatchObject([{ seq: 1 }]);
  });

  test("spares a read that waits for the one connection of a pool", async () => {
    const site = await postgresStore.site();
    const store = postgres(ownPool({ max: 1 }), { ...hasty, schema: site.schema });
    const engine = await site.open({ store });
    const held = await holdLog(engine, (tx) => tx.append(spent("core")));
    setTimeout(held.release, 2 * hasty.replyTimeoutMs);

    expect(await engine.head()).toBe(1);
  });
});

onPostgres("a pooler's XX000", () => {
  test("is not taken for damage, and a feed waits it out", async () => {
    const { site, proxy, engine } = await throughProxy();
    proxy.refuse("XX000");
    proxy.hangUp();
    const seen = record(engine.feed());

    await expect
      .poll(() => failureOf(engine.head()))
      .toMatchObject({ code: "storage", details: { unreachable: true, cause: "XX000" } });

    await (await site.open()).append(spent("core"));
    proxy.refuse(false);
    await expect.poll(() => seen.values).toHaveLength(2);
  });

  test("in answer to COMMIT leaves the outcome unknown", async () => {
    const { proxy, engine } = await throughProxy();
    proxy.cutAtCommit("after", "XX000");

    await expect(engine.append(spent("core", 2))).rejects.toMatchObject({
      code: "storage",
      details: { outcomeUnknown: true, cause: "XX000" },
    });

    expect(await totalsOf(engine)).toEqual({ core: 3 });
  });
});

onPostgres("a server's own limits", () => {
  test("a statement_timeout below lockTimeoutMs gives busy", async () => {
    const site = await postgresStore.site();
    await holdLog(await site.open());
    const engine = await site.open({ store: postgres(`${site.address}&statement_timeout=300`) });

    await expect(engine.append(spent("core"))).rejects.toMatchObject({ code: "busy" });
  });

  test("connections that have become read-only are dropped, and the write takes a new one", async () => {
    const site = await postgresStore.site();
    const pool = ownPool();
    const engine = await site.open({ store: postgres(pool, { schema: site.schema }) });
    for (const client of await Promise.all(range(1, 4).map(() => pool.connect()))) {
      await client.query("set default_transaction_read_only = on");
      client.release();
    }

    await engine.append(spent("core"));

    expect(await engine.head()).toBe(1);
    expect(pool.totalCount).toBe(1);
  });

  test("a pool that was ended is not waited for", async () => {
    const site = await postgresStore.site();
    const pool = new pg.Pool({ connectionString: site.address });
    const engine = await site.open({ store: postgres(pool, { schema: site.schema }) });
    await pool.end();

    const { code, details, message } = await failureOf(engine.head());

    expect(code).toBe("storage");
    expect(details).toEqual({});
    expect(message).toContain("Pool was ended");
  });
});

onPostgres("LISTEN", () => {
  test("moves to a new connection when its own goes silent", async () => {
    const { proxy } = await throughProxy();
    const hints = await hintsFrom(postgres(proxy.address, hasty));
    await expect.poll(() => hints.count).toBe(1);

    proxy.silence();

    await expect.poll(() => hints.count).toBe(2);
  });

  test.each([
    ["", { listen: false }],
    ["&listen=false", {}],
  ])("is off with %j after the URL and %j, and feeds still follow", async (parameter, options) => {
    const { site, proxy, engine } = await throughProxy();
    const follower = await site.open({ store: postgres(proxy.address + parameter, options) });
    const seen = record(follower.feed());
    await expect.poll(() => seen.values).toHaveLength(1);

    await engine.append(spent("core"));

    await expect.poll(() => seen.values).toHaveLength(2);
    expect(proxy.sent()).not.toMatch(/listen|pg_is_in_recovery/);
  });

  test.skipIf(!programs)(
    "waits until a standby is promoted, and the store opens there",
    async () => {
      const cluster = await startCluster({ fsync: "off" });
      onTestFinished(() => cluster.remove());
      const site = await postgresStore.site(cluster.url);
      await (await site.open()).append(spent("core"));
      const [{ data_directory }] = await queryOnce(cluster.url, "show data_directory");
      await cluster.stop();
      writeFileSync(join(data_directory, "standby.signal"), "");
      await cluster.start();
      const proxy = await proxyTo(site.address);

      const engine = await site.open({ projections: [spend] });
      const hints = await hintsFrom(postgres(proxy.address, hasty));
      await expect.poll(() => proxy.sent()).toMatch(/(pg_is_in_recovery.*){2}/s);

      expect(await engine.head()).toBe(1);
      expect(readFileSync(join(data_directory, "log"), "utf8")).not.toContain("ERROR");
      await expect(engine.append(spent("core"))).rejects.toMatchObject({
        code: "storage",
        details: { cause: "25006", transient: true },
      });
      await site.sql("select pg_promote()");
      await expect.poll(() => hints.count).toBe(1);
    },
  );
});
