import { FinalError } from "foldwork";
import { describe, expect, test } from "vitest";
import { gate, range, record } from "../support/observe.ts";
import { noted, Spent, spending, spent } from "../support/spending.js";
import { stores } from "../support/stores.ts";

/** Starts a consumer that notes the `seq` of each event. */
function listen(engine, options = {}) {
  const seqs = [];
  const consumer = engine.consume({ name: "audit", ...options }, ({ seq }) => seqs.push(seq));
  return { seqs, consumer };
}

const rowOf = async (engine) => (await engine.consumers.list()).rows[0];

describe.each(stores)("consumers on $name", (store) => {
  async function withEvents(count) {
    const site = await store.site();
    const engine = await site.open();
    await engine.append(spending(count));
    return { site, engine };
  }

  test("one gets matching events in order, and resumes from its stored checkpoint", async () => {
    const { site, engine } = await withEvents(2);
    const first = listen(engine, { types: [Spent] });
    await engine.append([noted(), spent("core"), noted()]);
    await first.consumer.waitFor();
    await engine.close();

    const next = await site.open();
    await next.append(spent("core"));
    expect(await rowOf(next)).toMatchObject({ name: "audit", checkpoint: 5, lag: 1, holder: null });
    const second = listen(next, { types: [Spent] });
    await second.consumer.waitFor();
    expect(first.seqs).toEqual([1, 2, 4]);
    expect(second.seqs).toEqual([6]);
  });

  test('from "head" passes over history, the first time only', async () => {
    const { engine } = await withEvents(2);
    const first = listen(engine, { from: "head" });
    await engine.append(spent("core"));
    await first.consumer.waitFor();
    await first.consumer.stop();
    await engine.append(spent("core"));
    const second = listen(engine, { from: "head" });
    await second.consumer.waitFor();
    expect(first.seqs).toEqual([3]);
    expect(second.seqs).toEqual([4]);
  });

  test("each namespace has its own consumer of a name", async () => {
    const { engine } = await withEvents(1);
    const other = engine.scope({ namespace: "other" });
    await other.append(spent("core"));
    const both = [listen(engine), listen(other)];
    await Promise.all(both.map(({ consumer }) => consumer.waitFor()));
    expect(both.map(({ seqs }) => seqs)).toEqual([[1], [2]]);
    expect((await other.consumers.list()).rows).toMatchObject([{ namespace: "other" }]);
  });

  test("a second runner of a name stands by until the first stops", async () => {
    const { site, engine } = await withEvents(1);
    const first = listen(engine);
    await first.consumer.waitFor();
    const second = listen(await site.open());
    await engine.append(spent("core"));
    await second.consumer.waitFor();
    await first.consumer.stop();
    await engine.append(spent("core"));
    await second.consumer.waitFor();
    expect(first.seqs).toEqual([1, 2]);
    expect(second.seqs).toEqual([3]);
  });

  test("a runner that was taken over has its signal aborted, and moves no checkpoint", async () => {
    const { site, engine } = await withEvents(3);
    const [entered, aborted] = [gate(), gate()];
    const frozen = site.clock();
    const sleeper = await site.open({ clock: () => frozen });
    const stale = sleeper.consume({ name: "audit" }, (_, { signal }) => {
      signal.addEventListener("abort", () => aborted.open(signal.reason));
      entered.open();
      return aborted.opened;
    });
    await entered.opened;
    site.clock.advance(10_000);
    const { seqs, consumer } = listen(engine);
    await consumer.waitFor();
    expect(await aborted.opened).toMatchObject({ code: "lease_lost" });
    await stale.stop();
    expect(seqs).toEqual([1, 2, 3]);
    expect(await rowOf(engine)).toMatchObject({ checkpoint: 3, holder: expect.any(String) });
  });

  test("a runner keeps its name for as long as it lives", async () => {
    const { site, engine } = await withEvents(1);
    await listen(engine).consumer.waitFor();
    const { holder } = await rowOf(engine);
    for (const _ of range(1, 3)) {
      site.clock.advance(6000);
      await expect
        .poll(() => site.sql("select expires_at from foldwork_consumers"))
        .toEqual([{ expires_at: new Date(site.clock() + 10_000).toISOString() }]);
    }
    expect(await rowOf(engine)).toMatchObject({ holder });
  });

  test("stop lets the handler finish its event, and saves the checkpoint", async () => {
    const { engine } = await withEvents(3);
    const [entered, finish] = [gate(), gate()];
    const consumer = engine.consume({ name: "audit" }, () => {
      entered.open();
      return finish.opened;
    });
    await entered.opened;
    const stopped = consumer.stop();
    finish.open();
    await stopped;
    expect(await rowOf(engine)).toMatchObject({ checkpoint: 1, holder: null, fault: null });
  });

  test.each([false, true])(
    "a handler can make its event the last (transactional: %s)",
    async (transactional) => {
      const { engine } = await withEvents(3);
      const consumer = engine.consume({ name: "audit", transactional }, ({ seq }) => {
        if (seq === 2) void consumer.stop();
      });
      await consumer.done;
      expect(await rowOf(engine)).toMatchObject({ checkpoint: 2, holder: null, fault: null });
    },
  );

  test("a failed event is tried again after a growing delay, ahead of later ones", async () => {
    const { site, engine } = await withEvents(3);
    const start = site.clock();
    const tries = [];
    const retry = { initialMs: 1000, jitter: 0 };
    const consumer = engine.consume({ name: "audit", retry }, ({ seq }, { attempt }) => {
      tries.push(`${seq}.${attempt} at ${site.clock() - start}`);
      if (seq === 2 && attempt < 3) throw new Error("not yet");
    });
    const errors = record(consumer.errors);
    for (const [failures, delayMs] of [
      [1, 1000],
      [2, 2000],
    ]) {
      await expect.poll(() => errors.values).toHaveLength(failures);
      site.clock.advance(delayMs - 1);
      await engine.append([]);
      site.clock.advance(1);
    }
    await consumer.waitFor();
    expect(tries).toEqual(["1.1 at 0", "2.1 at 0", "2.2 at 1000", "2.3 at 3000", "3.1 at 3000"]);
  });

  describe("when an event's attempts are used up", () => {
    const poison = new Error("poison");
    const retry = { maxAttempts: 2, initialMs: 0 };
    function choke(engine, onFailure) {
      const seqs = [];
      const consumer = engine.consume({ name: "audit", retry, onFailure }, ({ seq }) => {
        seqs.push(seq);
        if (seq % 2 === 0) throw poison;
      });
      return { seqs, consumer };
    }

    test("it stops with the error, and starting it again resumes at that event", async () => {
      const { engine } = await withEvents(4);
      const { seqs, consumer } = choke(engine, "stop");
      await expect(consumer.waitFor()).rejects.toBe(poison);
      await expect(consumer.done).rejects.toBe(poison);
      expect(seqs).toEqual([1, 2, 2]);
      expect((await engine.status()).consumers).toMatchObject([
        { checkpoint: 1, lag: 3, holder: null, fault: { message: "poison", seq: 2 } },
      ]);
      const fixed = listen(engine);
      await fixed.consumer.waitFor();
      expect(fixed.seqs).toEqual([2, 3, 4]);
      expect(await rowOf(engine)).toMatchObject({ fault: null });
    });

    test("a FinalError uses them up at once, and leaving its block stops the consumer", async () => {
      const { engine } = await withEvents(2);
      const seqs = [];
      {
        await using consumer = engine.consume(
          { name: "audit", retry, onFailure: "skip" },
          ({ seq }) => {
            seqs.push(seq);
            throw new FinalError("never");
          },
        );
        await consumer.waitFor();
      }
      expect(seqs).toEqual([1, 2]);
      expect(await rowOf(engine)).toMatchObject({ checkpoint: 2, holder: null });
    });

    test("it skips the event if told to", async () => {
      const { engine } = await withEvents(4);
      const { seqs, consumer } = choke(engine, "skip");
      await consumer.waitFor();
      expect(seqs).toEqual([1, 2, 2, 3, 4, 4]);
    });
  });

  test("reset moves a stopped consumer's checkpoint, but not past the head", async () => {
    const { engine } = await withEvents(3);
    await listen(engine).consumer.stop();
    const { reset } = engine.consumers;
    expect(await reset("audit", { to: "head" })).toMatchObject({ checkpoint: 3 });
    await expect(reset("audit", { to: 4 })).rejects.toMatchObject({ code: "invalid_input" });
    await expect(reset("nobody")).rejects.toMatchObject({ code: "not_found" });
    await reset("audit", { to: 1 });
    const { seqs, consumer } = listen(engine);
    await consumer.waitFor();
    expect(seqs).toEqual([2, 3]);
  });

  test("an idle consumer that is reset from elsewhere starts over by itself", async () => {
    const { site, engine } = await withEvents(2);
    const { seqs, consumer } = listen(engine);
    await consumer.waitFor();
    await (await site.open()).consumers.reset("audit");
    await expect.poll(() => seqs).toEqual([1, 2, 1, 2]);
  });

  test("an idle consumer that is removed stops with not_found, and is forgotten", async () => {
    const { engine } = await withEvents(2);
    const { consumer } = listen(engine);
    await consumer.waitFor();
    await engine.consumers.remove("audit");
    await expect(consumer.done).rejects.toMatchObject({ code: "not_found" });
    expect(await engine.consumers.list()).toEqual({ rows: [] });
  });

  test("a consumer waits out maintenance, and then carries on", async () => {
    const { site, engine } = await withEvents(1);
    const { seqs, consumer } = listen(await site.open());
    await consumer.waitFor();
    const errors = record(consumer.errors);
    await engine.maintenance(async () => {
      await engine.append(spent("core"));
      await expect.poll(() => errors.values[0]).toMatchObject({ code: "maintenance" });
    });
    await consumer.waitFor();
    expect([...new Set(seqs)]).toEqual([1, 2]);
    expect(await rowOf(engine)).toMatchObject({ fault: null });
  });

  test("waitFor refuses what is not a seq, rather than wait for ever", async () => {
    const { engine } = await withEvents(1);
    await expect(listen(engine).consumer.waitFor({ seq: 1 })).rejects.toMatchObject({
      code: "invalid_input",
    });
  });
});
