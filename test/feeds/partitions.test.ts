import { defineEvent } from "foldwork";
import { describe, expect, test } from "vitest";
import { range, record } from "../support/observe.ts";
import { Spent, spending, spent } from "../support/spending.js";
import { collect, stores } from "../support/stores.ts";

const sorted = (seqs) => seqs.toSorted((a, b) => a - b);

describe.each(stores)("a partitioned consumer on $name", (store) => {
  async function setUp(count = 0) {
    const site = await store.site();
    const engine = await site.open();
    await engine.append(spending(count, 20));
    const seqs = [];
    const start = (options, handle = () => {}) =>
      engine.consume(
        { name: "c", types: [Spent], retry: { maxAttempts: 1 }, ...options },
        async (event) => {
          await handle(event);
          seqs.push(event.seq);
        },
      );
    return { site, engine, seqs, start, rows: async () => (await engine.consumers.list()).rows };
  }

  test("partitions move as members come and go, and each shows its lag", async () => {
    const { engine, seqs, start, rows } = await setUp(40);
    const by = { first: 0, second: 0 };
    const first = start({ partitions: 4 }, () => by.first++);
    await first.waitFor();
    expect((await rows()).map(({ name, lag }) => [name, lag])).toEqual(
      range(0, 3).map((index) => [`c#${index}/4`, 0]),
    );

    const second = start({ partitions: 4 }, () => by.second++);
    await expect
      .poll(() => engine.append(spending(20, 20)).then(() => by.second))
      .toBeGreaterThan(0);
    await first.stop();
    await engine.append(spending(20, 20));
    await second.waitFor();
    expect(sorted(seqs)).toEqual(range(1, await engine.head()));
  });

  test("a partition that gives up stops no other, and goes on after a reset", async () => {
    const { engine, seqs, start, rows } = await setUp(40);
    const consumer = start({ partitions: 4 }, ({ seq }) => {
      if (seq === 1) throw new Error("poison");
    });
    await expect(consumer.waitFor()).rejects.toThrow("poison");
    await expect
      .poll(async () => sorted((await rows()).map(({ lag }) => lag)))
      .toEqual([0, 0, 0, 40]);
    const stuck = (await rows()).find(({ fault }) => fault);
    await engine.consumers.reset(stuck.name, { to: 1 });
    await consumer.waitFor();
    expect(sorted(seqs)).toEqual(range(2, 40));
  });

  test("a change in their number repeats and misses nothing, however uneven they were", async () => {
    const { engine, seqs, start, rows } = await setUp(20);
    const plain = start({});
    await plain.waitFor();
    await plain.stop();
    await engine.append(spending(40, 20));
    const uneven = start({ partitions: 3 }, ({ seq }) => {
      if (seq === 25) throw new Error("stuck");
    });
    await expect.poll(async () => (await rows()).filter(({ lag }) => lag === 0).length).toBe(2);

    await start({ partitions: 2 }).waitFor();
    expect(sorted(seqs)).toEqual(range(1, 60));
    await expect
      .poll(async () => (await rows()).map(({ name }) => name))
      .toEqual(["c#0/2", "c#1/2"]);
    await expect(start({}).done).rejects.toThrow("partitions: 1");
    await uneven.stop();
  });

  /** Leaves three partitions by team, of which one is stuck at the first event. */
  async function leaveUneven(options = {}) {
    const parts = await setUp(60);
    const old = parts.start({ partitions: 3, ...options }, ({ seq }) => {
      if (seq === 1) throw new Error("stuck");
    });
    const lags = async () => sorted((await parts.rows()).map(({ lag }) => lag));
    await expect.poll(lags).toEqual([0, 0, 60]);
    return { ...parts, old };
  }
  const bySeq = ({ seq }) => String(seq);

  test("a new key waits for the processes with the old one, and then misses nothing", async () => {
    const { seqs, start, old } = await leaveUneven();
    const next = start({ partitions: 3, key: bySeq });
    const { values } = record(next.errors);
    await expect.poll(() => values[0]?.message).toContain("has a new key");
    expect(seqs).not.toContain(1);
    await old.stop();
    await next.waitFor();
    expect(sorted([...new Set(seqs)])).toEqual(range(1, 60));
  });

  test("a new key that would repeat a transactional consumer's writes is refused, with the way out", async () => {
    const once = { transactional: true };
    const { seqs, start, old } = await leaveUneven(once);
    await old.stop();
    await expect(start({ partitions: 3, key: bySeq, ...once }).done).rejects.toThrow(
      "first run the old key with partitions: 1 until it has passed 60",
    );
    for (const options of [{ partitions: 1 }, { partitions: 3, key: bySeq }]) {
      const consumer = start({ ...options, ...once });
      await consumer.waitFor();
      await consumer.stop();
    }
    expect(sorted(seqs)).toEqual(range(1, 60));
  });

  test("a new key is noticed after a move to another store", async () => {
    const { engine, old } = await leaveUneven({ transactional: true });
    await old.stop();
    const copy = await (await store.site()).open();
    await copy.restore(engine.export());
    const options = { name: "c", types: [Spent], partitions: 3, key: bySeq, transactional: true };
    await expect(copy.consume(options, () => {}).done).rejects.toThrow("has a new key");
  });

  test("neither other text nor a redaction makes a key new", async () => {
    const { site, seqs, start, old } = await leaveUneven({ key: ({ data }) => data.team });
    await old.stop();
    const { type, schema } = Spent;
    const redact = () => ({ team: "gone", cents: 0 });
    const eraser = await site.open({
      events: [defineEvent({ type, schema, stream: () => "", redact })],
    });
    const handled = (await collect(eraser.events())).find(({ seq }) => seq === seqs.at(-1));
    await eraser.redact({ streams: [handled.stream], reason: "asked for" });
    await start({ partitions: 3, key: (event) => `${event.data.team}` }).waitFor();
    expect(new Set(seqs).size).toBe(seqs.length);
  });

  test("reset and remove reach every partition", async () => {
    const { engine, seqs, start, rows } = await setUp(10);
    const consumer = start({ partitions: 2, from: "head" });
    await consumer.waitFor();
    expect(seqs).toEqual([]);
    await engine.consumers.reset("c");
    await consumer.waitFor();
    expect(sorted(seqs)).toEqual(range(1, 10));
    await expect(engine.consumers.remove("c#0/2")).rejects.toMatchObject({ code: "conflict" });
    await engine.consumers.remove("c");
    await expect(consumer.done).rejects.toMatchObject({ code: "not_found" });
    expect(await rows()).toEqual([]);
  });

  test("a key that is no string fails its event, and a handler may await its consumer's stop", async () => {
    const { engine, start } = await setUp();
    await engine.append(spent("a"));
    await expect(start({ partitions: 2, key: ({ data }) => data.cents }).waitFor()).rejects.toThrow(
      "must be a string",
    );
    // Its rejection, left unhandled, would fail the whole run.
    const key = () => Promise.reject(new Error("no team"));
    await expect(start({ name: "late", partitions: 2, key }).waitFor()).rejects.toThrow(
      "must be a string",
    );
    const consumer = start({ name: "stops", partitions: 2 }, () => consumer.stop());
    await consumer.done;
    expect(() => start({ key: () => "" })).toThrow("needs partitions");
    expect(() => start({ partitions: 65 })).toThrow("partitions");
  });
});
