import { defineSink } from "foldwork";
import { describe, expect, test } from "vitest";
import { keysOf, outboxOn, search } from "../support/outbox.ts";
import { collect, stores } from "../support/stores.ts";

const titles = defineSink({
  name: "titles",
  types: ["item.created", "item.updated"],
  tasks: ({ data }) => ({
    target: search,
    orderingKey: data.id,
    payload: data.title ?? data.changes.title,
  }),
});

/** Runs the sink up to the head, delivers what waits, and gives those tasks. */
async function drain({ outbox }, sink = titles) {
  const consumer = outbox.sink(sink);
  await consumer.waitFor();
  await consumer.stop();
  const delivered = [];
  for (;;) {
    const [task] = await outbox.claim({ owner: "host:a", limit: 1 });
    if (!task) return delivered;
    delivered.push(await outbox.complete(task.key, { token: task.lease.token }));
  }
}

describe.each(stores)("a sink on $name", (store) => {
  async function renamed() {
    const work = await outboxOn(store);
    await work.items.create({ id: "a", title: "A" });
    for (const title of ["B", "A"]) await work.items.update("a", { title });
    const events = await collect(work.engine.events({ types: titles.types }));
    return { ...work, keys: events.map(({ seq, hash }) => `titles/${seq}/0/${hash}`) };
  }

  test("sends A, B, A as three writes, keyed by its name and each event", async () => {
    const { engine, keys } = await renamed();
    expect(await drain(engine)).toMatchObject(
      ["A", "B", "A"].map((payload, index) => ({ payload, key: keys[index], source: "titles" })),
    );
  });

  test("sends nothing again after a prune, a rebuild or a restore", async () => {
    const { engine } = await renamed();
    expect(await drain(engine)).toHaveLength(3);
    await engine.outbox.prune();
    await engine.rebuild();
    const copy = await (await store.site()).open();
    await copy.restore(await collect(engine.export()));

    expect(await drain(engine)).toEqual([]);
    expect(await drain(copy)).toEqual([]);
    await copy.items.update("a", { title: "C" });
    expect(await drain(copy)).toMatchObject([{ payload: "C" }]);
  });

  test("sends history again when told to, also while it runs, and once for one request", async () => {
    const { engine, outbox, keys, refused } = await renamed();
    await refused("not_found", () => outbox.resend("titles"));
    await drain(engine);
    const running = outbox.sink(titles);
    await running.waitFor();
    await outbox.resend("titles", { requestId: "again" });
    await running.waitFor();
    await outbox.resend("titles", { requestId: "again" });
    await running.waitFor();
    await running.stop();
    expect(keysOf(await drain(engine))).toEqual(keys.map((key) => `${key}/again-1`));

    await refused("conflict", () => outbox.resend("titles", { requestId: "again", after: 1 }));
    await outbox.resend("titles", { after: Number(keys[1].split("/")[1]) });
    expect(keysOf(await drain(engine))).toEqual([`${keys[2]}/again-2`]);
  });

  test("sends everything again when it has partitions", async () => {
    const { engine, outbox } = await renamed();
    const running = outbox.sink(titles, { partitions: 2 });
    await running.waitFor();
    const before = (await outbox.list()).rows.length;
    await outbox.resend("titles");
    await running.waitFor(await engine.head());
    await running.stop();
    expect(before).toBe(3);
    expect((await outbox.list()).rows).toHaveLength(6);
  });

  test("passes over nothing when it is told to send again from beyond where it stands", async () => {
    const { engine, outbox, items } = await renamed();
    await drain(engine);
    await items.update("a", { title: "Unsent" });
    await outbox.resend("titles", { after: await engine.head() });
    expect(await drain(engine)).toMatchObject([{ payload: "Unsent" }]);
  });

  test("can begin at the head, give several tasks, and never sees the outbox's own events", async () => {
    const { engine, items } = await renamed();
    const types = [];
    const sink = defineSink({
      name: "all",
      from: "head",
      async tasks({ type, data }, view) {
        types.push(type);
        const { title } = await view.items.get(data.id);
        return [
          { target: search, payload: title, source: undefined },
          { target: search, source: "own" },
        ];
      },
    });
    expect(await drain(engine, sink)).toEqual([]);
    await items.update("a", { title: "C" });
    const seq = await engine.head();
    expect(await drain(engine, sink)).toMatchObject([
      { key: expect.stringMatching(`^all/${seq}/0/`), payload: "C", source: "all" },
      { key: expect.stringMatching(`^all/${seq}/1/`), source: "own" },
    ]);
    expect(await drain(engine, sink)).toEqual([]);
    expect(types).toEqual(["item.updated"]);
  });

  test("across namespaces reads and enqueues in the namespace of each event", async () => {
    const { engine, items } = await outboxOn(store);
    const other = engine.scope({ namespace: "other" });
    await items.create({ id: "a", title: "Here" });
    await other.items.create({ id: "a", title: "There" });
    const sink = defineSink({
      name: "wide",
      types: ["item.created"],
      allNamespaces: true,
      tasks: async ({ data }, view) => ({
        target: search,
        payload: (await view.items.get(data.id)).title,
      }),
    });
    await engine.outbox.sink(sink).waitFor();
    expect((await engine.outbox.list({ allNamespaces: true })).rows).toMatchObject([
      { payload: "Here", namespace: "default" },
      { payload: "There", namespace: "other" },
    ]);
  });

  test("enqueues none of an event's tasks when one is bad, and stops there", async () => {
    const { outbox } = await renamed();
    const sink = { ...titles, tasks: () => [{ target: search }, { target: {} }] };
    const consumer = outbox.sink(sink, { retry: { maxAttempts: 1 } });
    await expect(consumer.done).rejects.toThrow("target.backend");
    expect((await outbox.list()).rows).toEqual([]);
    expect(() => defineSink({ ...titles, name: "a/b" })).toThrow("name");
  });
});
