// A real standby that lacks the last commits is promoted, and nobody restarts the engine.
import { openEngine } from "foldwork";
import { postgres } from "foldwork/postgres";
import { expect, onTestFinished, test } from "vitest";
import { programs, queryOnce, startCluster } from "../support/cluster.js";
import { record } from "../support/observe.ts";
import { skipped } from "../support/skip.ts";

const lacksPrograms = !programs && skipped("the failover", "PostgreSQL is not installed");

test.skipIf(lacksPrograms)(
  "an engine notices the promotion of a standby that lacks its commits",
  async () => {
    const primary = await startCluster({ fsync: "off" });
    onTestFinished(primary.remove);
    const open = async (url) => {
      const engine = await openEngine({ store: postgres(url) });
      onTestFinished(() => engine.close());
      return engine;
    };
    const engine = await open(primary.url);
    const standby = await startCluster({ fsync: "off" }, primary);
    onTestFinished(standby.remove);
    await engine.items.create({ id: "pay", title: "Pay" });
    const head = await engine.head();
    await expect
      .poll(() => queryOnce(standby.url, "select max(seq) from foldwork.foldwork_events"))
      .toEqual([{ max: head }]);

    await standby.stop();
    const mine = await engine.items.claim("pay", { owner: "a" });
    await engine.items.create({ id: "gone", title: "Gone" });
    const feed = record(engine.feed({ types: ["item.created"] }));
    await expect.poll(() => feed.values.length).toBe(2);
    await primary.stop("immediate");
    await standby.start();
    await standby.promote();
    const other = await open(standby.url);
    const theirs = await other.items.claim("pay", { owner: "b" });
    await other.items.createMany(["x", "y"].map((id) => ({ id, title: id })));
    await other.close();
    await standby.stop();
    await standby.startInPlaceOf(primary);

    expect(theirs.lease.token).toBe(mine.lease.token);
    await expect
      .poll(() => feed.error)
      .toMatchObject({ code: "conflict", details: { historyLost: true } });
    await expect(engine.items.finish("pay", { token: mine.lease.token })).rejects.toMatchObject({
      code: "lease_lost",
    });
    await engine.items.create({ id: "gone", title: "Made again" });
    expect((await engine.items.get("pay")).lease.owner).toBe("b");
    expect((await engine.verify()).differences).toEqual([]);
  },
  120_000,
);
