// The store goes back to an earlier state while engines run on it.
import { join } from "node:path";
import { defineSink, openEngine } from "foldwork";
import { connect } from "foldwork/client";
import { createHandler } from "foldwork/http";
import { sqlite } from "foldwork/sqlite";
import { describe, expect, onTestFinished, test } from "vitest";
import { intercepted } from "../support/intercept.js";
import { gate, record } from "../support/observe.ts";
import { savePoint } from "../support/rewind.js";
import { collect, sqliteStore, stores, tempFolder } from "../support/stores.ts";

const lost = { code: "conflict", details: { historyLost: true } };

describe.each(stores)("a log that goes backwards on $name", (store) => {
  /** `failOver` loses all that follows the item "base", and has another process write before `engine` looks again. */
  async function setUp() {
    const site = await store.site();
    const connection = await site.store()["~open"]();
    onTestFinished(() => connection.close());
    const engine = await site.open();
    await engine.items.create({ id: "base", title: "Base" });
    const putBack = await savePoint(connection);
    async function failOver(write = async (_other) => {}) {
      await putBack();
      const other = await site.open();
      return { other, written: await write(other) };
    }
    return { engine, failOver };
  }
  const create = (engine, ...ids) => engine.items.createMany(ids.map((id) => ({ id, title: id })));

  test.each([[[]], [["x"]], [["x", "y", "z"]]])(
    "leaves no row from the lost history, with %j written since",
    async (ids) => {
      const { engine, failOver } = await setUp();
      await create(engine, "gone");
      await failOver((other) => create(other, ...ids));

      await expect(engine.items.close("gone")).rejects.toMatchObject({ code: "not_found" });
      await create(engine, "gone");
      expect((await engine.verify()).differences).toEqual([]);
    },
  );

  test("refuses a cursor whose check was overtaken by the loss", async () => {
    const site = await store.site();
    const connection = await site.store()["~open"]();
    onTestFinished(() => connection.close());
    const [checked, answer] = [gate(), gate()];
    let isHeld = false;
    const slow = intercepted(site.store(), (real) => ({
      async events(range) {
        const events = await real.events(range);
        if (!isHeld) return events;
        isHeld = false;
        checked.open();
        await answer.opened;
        return events;
      },
    }));
    const engine = await site.open({ store: slow });
    const putBack = await savePoint(connection);
    await create(engine, "gone");
    const { seq, hash } = (await collect(engine.events())).at(-1);

    isHeld = true;
    const reading = collect(engine.events({ after: seq, afterHash: hash }));
    await checked.opened;
    await putBack();
    await create(engine, "x", "y", "z");
    answer.open();

    await expect(reading).rejects.toMatchObject(lost);
  });

  test("ends a feed with conflict, and a live query shows what is left", async () => {
    const { engine, failOver } = await setUp();
    const feed = record(engine.feed({ types: ["item.created"] }));
    const open = record(engine.watch(async (view) => (await view.items.counts()).open));
    await create(engine, "gone", "gone too");
    await expect.poll(() => open.values.at(-1)).toBe(3);
    await expect.poll(() => feed.values.length).toBe(3);

    await failOver();

    await expect.poll(() => feed.error).toMatchObject(lost);
    await expect.poll(() => open.values.at(-1)).toBe(1);
    expect(open.error).toBeUndefined();
  });

  test("refuses a lost token, though another's claim has its number, and keeps an older one", async () => {
    const site = await store.site();
    const [engine, connection] = [await site.open(), await site.store()["~open"]()];
    onTestFinished(() => connection.close());
    await create(engine, "kept", "pay");
    const kept = await engine.items.claim("kept", { owner: "a" });
    const putBack = await savePoint(connection);
    const mine = await engine.items.claim("pay", { owner: "a" });
    await putBack();
    const theirs = await (await site.open()).items.claim("pay", { owner: "b" });
    expect(theirs.lease.token).toBe(mine.lease.token);

    await expect(engine.items.finish("pay", { token: mine.lease.token })).rejects.toMatchObject({
      code: "lease_lost",
    });
    expect(await engine.items.finish("kept", { token: kept.lease.token })).toMatchObject({
      status: "completed",
    });
  });

  test("gives no new claim the number of a lost token", async () => {
    const { engine, failOver } = await setUp();
    const first = await engine.items.claim("base", { owner: "a" });
    await failOver();

    const second = await engine.items.claim("base", { owner: "b" });

    expect(second.lease.token).toBeGreaterThan(first.lease.token);
    await expect(engine.items.finish("base", { token: first.lease.token })).rejects.toMatchObject({
      code: "lease_lost",
    });
    expect(await engine.items.finish("base", { token: second.lease.token })).toMatchObject({
      status: "completed",
    });
  });

  test("aborts a worker's handler whose claim was lost, and the other's claim stands", async () => {
    const { engine, failOver } = await setUp();
    const [started, aborted] = [gate(), gate()];
    engine.workers.items({ owner: "a", graceMs: 0 }, (_, { signal }) => {
      started.open();
      signal.addEventListener("abort", aborted.open);
      return aborted.opened;
    });
    await started.opened;
    const { other } = await failOver((one) =>
      one.items.claim("base", { owner: "b" }).catch(() => {}),
    );

    await aborted.opened;
    expect((await other.verify()).differences).toEqual([]);
  });

  test("has a consumer go on from its stored checkpoint, and miss no event of the new history", async () => {
    const site = await store.site();
    const [engine, connection] = [await site.open(), await site.store()["~open"]()];
    onTestFinished(() => connection.close());
    const seen = [];
    const consumer = engine.consume(
      { name: "c", types: ["item.created"] },
      ({ data }) => void seen.push(data.id),
    );
    await create(engine, "base");
    await consumer.waitFor();
    const putBack = await savePoint(connection);
    await create(engine, "gone", "gone too");
    await consumer.waitFor();

    await putBack();
    await create(await site.open(), "x", "y", "z");

    await expect.poll(() => seen).toEqual(["base", "gone", "gone too", "x", "y", "z"]);
  });

  test("refuses a saved cursor by its hash, in a new process and through the client", async () => {
    const { engine, failOver } = await setUp();
    const [base] = await collect(engine.events());
    await create(engine, "gone");
    const { seq: after, hash: afterHash } = (await collect(engine.events())).at(-1);
    const { other } = await failOver((one) => create(one, "x", "y"));
    const client = connect({
      url: "http://127.0.0.1",
      fetch: createHandler({ engine: other, authorize: () => ({}) }),
    });

    for (const reader of [other, client]) {
      await expect(collect(reader.events({ after, afterHash }))).rejects.toMatchObject(lost);
      expect(await collect(reader.events({ after: base.seq, afterHash: base.hash }))).toHaveLength(
        5,
      );
    }
  });

  test("gives a sink's task for another event at the same seq another key", async () => {
    const { engine, failOver } = await setUp();
    const sink = defineSink({
      name: "s",
      types: ["item.updated"],
      tasks: () => ({ target: { backend: "b" } }),
    });
    const keyAfter = async (title) => {
      await engine.items.update("base", { title });
      await using consumer = engine.outbox.sink(sink);
      await consumer.waitFor();
      return (await engine.outbox.list()).rows[0].key;
    };
    const first = await keyAfter("One");
    await failOver();
    const second = await keyAfter("Two");

    expect(second.split("/").slice(0, 3)).toEqual(first.split("/").slice(0, 3));
    expect(second).not.toBe(first);
  });
});

test("a backup has an id of its own, and the same hash", async () => {
  const engine = await (await sqliteStore.site()).open();
  await engine.items.create({ title: "Kept" });
  const path = join(tempFolder(), "copy.db");
  await engine.backup(path);
  await using copy = await openEngine({ store: sqlite(path) });

  const [ours, theirs] = [await engine.status(), await copy.status()];
  expect(theirs.hash).toBe(ours.hash);
  expect(theirs.storeId).not.toBe(ours.storeId);
});
