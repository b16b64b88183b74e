// Runs that wait: for their executor, for a resource, or for a check of a pushed output.
import { describe, expect, test } from "vitest";
import { range } from "../support/observe.ts";
import { noting, reads, runsOn, step, succeeded, writes } from "../support/runs.ts";
import { stores } from "../support/stores.ts";

describe.each(stores)("on $name", (store) => {
  test.each(["running", "deferred"])(
    "runs that are %s block no others, and write nothing",
    async (kind) => {
      const { engine, runs, worker, clock } = await runsOn(store);
      let answer = { kind };
      const executor = noting({ observe: () => answer });
      await Promise.all(range(1, 101).map(() => runs.start({ steps: [step("a")] })));
      const isLeft = ({ lease, waitsForExecutor }) => waitsForExecutor && !lease;
      const left = async () => (await runs.list({ limit: 200 })).rows.filter(isLeft).length;

      const { errors } = worker(executor, { pollMs: 50 });
      await executor.called("dispatch", 101);
      await expect
        .poll(() => left().finally(() => clock.advance(1000)), { interval: 50 })
        .toBe(101);

      const [head, asked] = [await engine.head(), executor.calls.observe.length];
      clock.advance(600_000);
      await expect.poll(() => executor.calls.observe.length).toBeGreaterThan(asked + 202);
      expect(await engine.head()).toBe(head);

      answer = succeeded();
      await expect.poll(() => runs.summary()).toMatchObject({ completed: 101 });
      expect(errors).toEqual([]);
    },
  );

  test.each([
    ["good", "completed"],
    ["bad", "failed"],
  ])("a pushed output that is %s passes through validate", async (output, status) => {
    const { runs, worker, until } = await runsOn(store);
    const executor = noting({
      validate(_, given) {
        if (given === "bad") throw new Error("it is bad");
      },
    });
    worker(executor);
    await runs.start({ id: "r", steps: [step("a")] });
    const { dispatchId } = await executor.called("observe", 1);

    await runs.observe(dispatchId, succeeded(output));

    await until("r", { status });
    expect(executor.calls.validate).toHaveLength(1);
  });

  test("an observe that always throws ends in a repair that names the cause", async () => {
    const { runs, worker, until } = await runsOn(store);
    const executor = noting({ observe: () => Promise.reject(new Error("no route")) });
    await runs.start({ id: "r", steps: [step("a")] });

    worker(executor, { pollMs: 5, maxPollFailures: 3 });

    await until("r", { status: "repair_required" });
    expect(executor.calls.observe).toHaveLength(3);
    expect((await runs.attempts("r")).rows).toMatchObject([
      { reason: expect.stringContaining("no route") },
    ]);
  });

  test("a run that keeps writing does not starve one that waits to", async () => {
    const { runs, drive } = await runsOn(store);
    const busy = await drive([
      step("a", { ...writes("db"), fanOut: { items: [1, 2, 3], concurrency: 1 } }),
    ]);
    const other = await drive([step("a", writes("db"))]);
    expect(await busy.prepare()).toEqual(["a.0"]);
    expect(await other.prepare()).toEqual([]);

    await busy.say("a.0", succeeded());
    expect(await busy.prepare()).toEqual([]);
    for (const { id, token } of [busy, other]) await runs.release(id, { token });

    expect(await runs.claimNext({ owner: "host:b" })).toMatchObject({ id: other.id });
  });

  test("a reader does not get ahead of a writer that waits, unless that is paused", async () => {
    const { runs, drive } = await runsOn(store);
    const [first, writer, second, third] = [
      await drive([step("a", reads("db"))]),
      await drive([step("a", writes("db"))]),
      await drive([step("a", reads("db"))]),
      await drive([step("a", reads("db"))]),
    ];
    expect(await first.prepare()).toEqual(["a"]);
    expect(await writer.prepare()).toEqual([]);
    expect(await second.prepare()).toEqual([]);

    await runs.pause(writer.id);
    expect(await second.prepare()).toEqual(["a"]);
    await runs.resume(writer.id);
    for (const reader of [first, second]) await reader.say("a", succeeded());

    expect(await third.prepare()).toEqual([]);
    expect(await writer.prepare()).toEqual(["a"]);
  });
});
