// Endless workflows, and schedules that name items, in a store that compacts beside a twin that never does.
import fc from "fast-check";
import { defineJob } from "foldwork";
import { expect, test } from "vitest";
import { sized } from "../support/sizes.ts";
import { collect, sqliteStore, stores } from "../support/stores.ts";

const hour = 3_600_000;

const action = fc.oneof(
  { weight: 4, arbitrary: fc.record({ wait: fc.constantFrom(hour / 2, hour, 3 * hour) }) },
  { weight: 3, arbitrary: fc.record({ signal: fc.nat(99) }) },
  { weight: 2, arbitrary: fc.record({ compactAgo: fc.constantFrom(-1, hour, 2 * hour) }) },
);

/** Gives what the workflow and the schedule have done, which is the same whatever is compacted. */
async function start(site) {
  const engine = await site.open();
  const effects = [];
  let failures = 0;
  const child = defineJob({ name: "child", run: (n) => 2 * n });
  const bill = defineJob({ name: "bill", run: () => void effects.push("billed") });
  const loop = defineJob({
    name: "loop",
    retry: { initialMs: 0, jitter: 0 },
    async run(n, { step }) {
      if (n % 5 === 4 && failures++ % 2 === 0) throw new Error("a passing failure");
      const doubled = await step.call("c", child, n, n % 3 === 0 ? { id: "fixed" } : {});
      const heard = await step.waitFor("news", { timeoutMs: hour }).catch(() => "nothing");
      await step.run("note", () => void effects.push([n, typeof doubled, heard ?? "nothing"]));
      return step.continueAsNew(n % 4 === 3 && heard === 0 ? n : n + 1);
    },
  });
  await engine.items.createMany([
    { id: "setup", title: "Set up" },
    { id: "epic", title: "Epic" },
  ]);
  await engine.items.close("setup");
  const options = { blockedBy: ["setup"] };
  await engine.schedules.create({
    id: "s",
    trigger: { kind: "interval", everyMs: 2 * hour },
    target: { kind: "job", name: "bill", options },
  });
  await engine.jobs.enqueue(loop, 0, { id: "loop" });
  async function settle() {
    await engine.schedules.tick();
    const worker = engine.workers.jobs({ owner: "w" }, [loop, child, bill]);
    await worker.untilIdle();
    await worker.stop();
  }
  const seen = async () => {
    const { status, input, attempts, claimedBy, parkedUntil } = await engine.items.get("loop");
    return {
      status,
      input,
      attempts,
      claimedBy,
      parkedUntil,
      billed: effects.filter((one) => one === "billed").length,
      rounds: effects.filter(Array.isArray),
    };
  };
  return { site, engine, settle, seen };
}

test.each(stores)(
  "on $name, past rounds and their children go, and the work goes on as in the twin",
  async (store) => {
    const property = fc.asyncProperty(
      fc.array(action, { minLength: 25, maxLength: 40 }),
      async (actions) => {
        const [ours, twin] = [
          await start(await store.site()),
          await start(await sqliteStore.site()),
        ];
        for (const { wait = 0, signal, compactAgo } of [
          ...actions,
          { wait: hour },
          { compactAgo: -1 },
        ]) {
          for (const { site, engine, settle } of [ours, twin]) {
            site.clock.advance(wait);
            // Two at once, so that one outlasts its round.
            if (signal !== undefined)
              for (const payload of [signal, 0]) await engine.jobs.signal("loop", "news", payload);
            if (signal === undefined || signal % 2) await settle();
          }
          if (compactAgo !== undefined) {
            const before = new Date(ours.site.clock() - compactAgo);
            const row = await ours.engine.items.get("loop");
            await ours.engine.compact({ before });
            expect(await ours.engine.items.get("loop")).toEqual(row);
            expect((await ours.engine.verify()).differences).toEqual([]);
          }
          expect(await ours.seen()).toEqual(await twin.seen());
        }

        const left = await collect(ours.engine.events({ stream: "item/loop" }));
        expect(left.length).toBeLessThan(25);
        expect(
          (await ours.engine.items.list({ job: "child", includeFinished: true })).rows.length,
        ).toBeLessThanOrEqual(2);
        expect((await twin.seen()).rounds.length).toBeGreaterThan(5);
        await Promise.all([ours.engine.close(), twin.engine.close()]);
      },
    );
    await fc.assert(property, {
      seed: Number(process.env.FOLDWORK_SEED ?? 1),
      numRuns: sized({ quick: 3, full: 50 }),
      endOnFailure: true,
      includeErrorInReport: true,
    });
  },
  600_000,
);
