import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { range } from "../support/observe.ts";
import { finished, node } from "../support/processes.ts";
import { sized } from "../support/sizes.ts";
import { Noted, noted, Spent, spending } from "../support/spending.js";
import { collect, stores } from "../support/stores.ts";

const notesOf = async (engine) =>
  (await collect(engine.events({ types: [Noted] }))).map(({ data }) => data.value);

describe.each(stores)("consumers that fail or die on $name", (store) => {
  async function withEvents(count) {
    const site = await store.site();
    const engine = await site.open();
    await engine.append(spending(count));
    /** Each run starts after the lease of the one before has run out. */
    const run = (kind, death = "") => {
      site.clock.advance(10_000);
      const script = ["test/scripts/consume.js", site.address, kind, site.clock(), count, death];
      return finished(node(script));
    };
    return { site, engine, run };
  }

  test("what a transactional handler wrote before it threw is taken back", async () => {
    const { engine } = await withEvents(4);
    const failures = [2, 3, 3];
    const retry = { maxAttempts: 2, initialMs: 0 };
    const consumer = engine.consume(
      { name: "copier", types: [Spent], transactional: true, retry, onFailure: "skip" },
      async ({ seq }, tx) => {
        await tx.append(noted(seq));
        if (seq === failures[0]) throw new Error(`failed at ${failures.shift()}`);
      },
    );
    await consumer.waitFor(4);
    expect(await notesOf(engine)).toEqual([1, 2, 4]);
  });

  test("a transactional handler that hangs is rolled back, and frees the lock", async () => {
    const { engine } = await withEvents(1);
    const consumer = engine.consume(
      { name: "copier", transactional: true, timeoutMs: 20, retry: { maxAttempts: 1 } },
      async (_, tx) => {
        await tx.append(noted("lost"));
        await new Promise(() => {});
      },
    );
    await expect(consumer.done).rejects.toMatchObject({ code: "aborted" });
    await engine.append(noted("kept"));
    expect(await notesOf(engine)).toEqual(["kept"]);
  });

  test("a standby takes over from a killed process when its lease runs out", async () => {
    const { site, engine, run } = await withEvents(12);
    const killed = await run("plain", "handler:9");
    expect(killed.code).toBe("SIGKILL");
    const [{ checkpoint, holder }] = (await engine.consumers.list()).rows;
    expect(holder).toContain(`:${killed.child.pid}:`);
    expect(checkpoint).toBeLessThan(9);

    const seqs = [];
    const standby = engine.consume({ name: "copier" }, ({ seq }) => seqs.push(seq));
    await engine.append([]);
    expect((await engine.consumers.list()).rows).toMatchObject([{ holder }]);
    site.clock.advance(10_000);
    await standby.waitFor();
    expect(killed.lines()).toEqual(range(1, 9));
    expect(seqs).toEqual(range(checkpoint + 1, 12));
  });

  test("a transactional consumer killed at any point applies each event once", async () => {
    const { engine, run } = await withEvents(60);
    const points = fc.sample(fc.tuple(fc.nat(8), fc.nat(2)), {
      seed: 1,
      numRuns: sized({ quick: 1, full: 3 }),
    });
    for (const [delivery, write] of points) {
      for (const death of [`handler:${delivery + 1}`, `checkpoint:${write + 2}`]) {
        expect((await run("transactional", death)).code, death).toBe("SIGKILL");
        const [{ checkpoint }] = (await engine.consumers.list()).rows;
        expect(await notesOf(engine), death).toEqual(range(1, checkpoint));
      }
    }
    expect((await run("transactional")).code).toBe(0);
    expect(await notesOf(engine)).toEqual(range(1, 60));
  });
});
