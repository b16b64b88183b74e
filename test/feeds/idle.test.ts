// Subscribers that a write does not concern do nothing for it.

import { describe, expect, onTestFinished, test } from "vitest";
import { intercepted } from "../support/intercept.js";
import { range } from "../support/observe.ts";
import { stores } from "../support/stores.ts";

const writes = 200;

/** An engine, and how often it has called the store to read or to write. */
async function counting(store) {
  const site = await store.site();
  const calls = { read: 0, events: 0, write: 0 };
  const counted = (connection) =>
    Object.fromEntries(
      Object.keys(calls).map((name) => [
        name,
        (...parts) => {
          calls[name]++;
          return connection[name](...parts);
        },
      ]),
    );
  const engine = await site.open({ store: intercepted(site.store(), counted) });
  await engine.items.create({ title: "First" });
  async function duringWrites() {
    const before = { ...calls };
    for (const _ of range(1, writes)) await engine.items.create({ title: "Busy" });
    return {
      reads: calls.read + calls.events - before.read - before.events,
      commits: calls.write - before.write,
    };
  }
  return { engine, duringWrites };
}

describe.each(stores)("idle subscribers on $name", (store) => {
  test("watches and workers of other scopes read nothing for a write", async () => {
    const { engine, duringWrites } = await counting(store);
    const answers = [];
    for (const scope of [{ realm: "other" }, { namespace: "other" }].map(engine.scope)) {
      const watching = scope
        .watch((view) => view.items.counts())
        .subscribe(({ open }) => answers.push(open));
      onTestFinished(() => watching.unsubscribe());
      await scope.workers.items({ owner: "idle" }, () => {}).untilIdle();
    }
    await expect.poll(() => answers).toEqual([0, 0]);

    expect((await duringWrites()).reads).toBeLessThan(writes / 10);
    expect(answers).toEqual([0, 0]);
    await engine
      .scope({ realm: "other" })
      .items.create({ title: "Theirs", notBefore: "2999-01-01T00:00:00Z" });
    await expect.poll(() => answers).toEqual([0, 0, 1]);
  });

  test("a consumer that matches nothing commits next to nothing, and still reaches the head", async () => {
    const { engine, duringWrites } = await counting(store);
    const seen = [];
    const consumer = engine.consume(
      { name: "closings", types: ["item.closed"] },
      ({ seq }) => void seen.push(seq),
    );
    await consumer.waitFor();

    expect((await duringWrites()).commits - writes).toBeLessThan(writes / 10);
    const head = await engine.head();
    await expect.poll(async () => (await engine.consumers.list()).rows[0].checkpoint).toBe(head);
    await engine.items.close((await engine.items.create({ title: "Last" })).id);
    await consumer.waitFor();
    expect(seen).toEqual([await engine.head()]);
  });

  test("a worker claims in the commit that ends its last work, and holds no more than it may", async () => {
    const site = await store.site();
    let commits = 0;
    const counted = (connection) => ({
      write: (...parts) => {
        commits++;
        return connection.write(...parts);
      },
    });
    const engine = await site.open({ store: intercepted(site.store(), counted) });
    await engine.items.createMany(range(1, 50).map(() => ({ title: "Work" })));
    commits = 0;
    await engine.workers.items({ owner: "w", concurrency: 1 }, () => {}).untilIdle();

    expect(commits).toBeLessThan(60);
    const types = [];
    for await (const { type } of engine.events({ types: ["item.claimed", "item.closed"] }))
      types.push(type);
    expect(types).toEqual(range(1, 50).flatMap(() => ["item.claimed", "item.closed"]));
  });
});
