// Limits, as the service behind them counts its calls.

import { setTimeout as wait } from "node:timers/promises";
import { defineJob } from "foldwork";
import { describe, expect, test } from "vitest";
import { chance } from "../runs/simulation/chance.ts";
import { withTokens } from "../support/access.ts";
import { jobsOn } from "../support/jobs.ts";
import { gate, range } from "../support/observe.ts";
import { stores } from "../support/stores.ts";
import { workflowOn } from "../support/workflows.ts";

describe.each(stores)("a limited service on $name", (store) => {
  test.each([
    ["concurrency", { concurrency: 2 }],
    ["rate", { rate: { count: 5, perMs: 60_000 } }],
  ])(
    "gets no more calls than its %s allows, through retries, waits, timeouts and cancels",
    { timeout: 30_000 },
    async (part, limit) => {
      const { site, jobs, items, limits, run, clock } = await jobsOn(store);
      const dice = chance(part);
      const [times, met] = [[], new Set()];
      let [open, mostOpen] = [0, 0];
      /** An aborted call takes a while to end. */
      async function call(id, fate, signal) {
        times.push(clock());
        mostOpen = Math.max(mostOpen, ++open);
        met.add(fate);
        if (fate === "cancel") await items.close(id, { status: "cancelled", force: true });
        if (fate === "release") await items.release(id, { force: true });
        if (fate !== "ok" && fate !== "throw") await wait(5000, null, { signal }).catch(() => {});
        await wait(15);
        open--;
        if (fate === "throw") throw new Error("429");
      }
      const fates = new Map(
        range(1, 12).map((at) => [
          `j${at}`,
          [["throw", "timeout", "cancel", "release"][at % 4], dice.pick("ok", "throw")],
        ]),
      );
      const next = (id) => fates.get(id).shift() ?? "ok";
      const retry = { initialMs: 0 };
      const timeoutOf = (id) => (fates.get(id)[0] === "timeout" ? 30 : undefined);
      const job = defineJob({
        name: "call",
        retry,
        async run(hasSteps, { step, signal, item: { id } }) {
          if (!hasSteps) return call(id, next(id), signal);
          await step.run("first", ({ signal }) => call(id, next(id), signal), {
            retry,
            timeoutMs: timeoutOf(id),
          });
          await step.sleep("wait", 1000);
          await step.run("second", ({ signal }) => call(id, next(id), signal), { retry });
        },
      });
      await limits.set({ job: "call", ...limit });
      await jobs.enqueueMany(
        job,
        [...fates.keys()].map((id, at) =>
          at % 3 ? { id, input: true } : { id, input: false, timeoutMs: timeoutOf(id) && 150 },
        ),
      );

      const hosts = [await site.open(), await site.open()];
      while ((await items.list()).rows.length > 0) {
        const workers = hosts.map(
          (host) => run(job, { concurrency: 4, graceMs: 5000 }, host).worker,
        );
        await Promise.all(workers.map((worker) => worker.untilIdle()));
        await Promise.all(workers.map((worker) => worker.stop()));
        clock.advance(20_000);
      }
      const mostInSpan = Math.max(
        ...times.map((from) => times.filter((at) => at >= from && at < from + 60_000).length),
      );
      expect(part === "rate" ? mostInSpan : mostOpen).toBe(part === "rate" ? 5 : 2);
      expect(met.size).toBe(5);
    },
  );

  test("a rate holds back no undo", async () => {
    const { deploy, items, limits, noting, calls } = await workflowOn(store);
    await limits.set({ job: "flow", rate: { count: 1, perMs: 60_000 } });
    const flow = (_, { step }) =>
      step.run("hold", () => {}, { undo: noting("undo") }).then(() => step.waitFor("go"));
    await deploy(flow);
    await items.close("w", { status: "cancelled" });
    expect((await deploy(flow)).status).toBe("cancelled");
    expect(calls).toEqual(["undo"]);
  });

  test("a step that lost a race keeps the slot after its job has completed, until it returns", async () => {
    const { start, jobs, limits, takeJobs } = await workflowOn(store);
    await limits.set({ job: "flow", concurrency: 1 });
    const slow = gate();
    start(
      (_, { step }) =>
        Promise.race([step.run("slow", () => slow.opened), step.run("quick", () => "won")]),
      { graceMs: 5000 },
    );
    expect(await jobs.result("flow", "w")).toBe("won");
    await jobs.enqueue("flow@2", null, { id: "next" });
    expect(await takeJobs({ jobs: ["flow@2"] })).toEqual([]);
    slow.open();
    await expect.poll(() => takeJobs({ jobs: ["flow@2"] })).toEqual(["next"]);
  });

  test("a slot that is kept for a worker that died frees itself, and a remote holder can free its own", async () => {
    const { engine, site, caller } = await withTokens(store);
    const agent = await caller("agent:a", "work");
    await engine.limits.set({ group: "g", concurrency: 1 });
    await engine.items.createMany([..."abc"].map((id) => ({ id, title: id, group: "g" })));
    const take = () => agent.items.claimMany({ owner: "", graceMs: 1000 });
    const [{ lease }] = await take();
    await engine.items.close("a", { status: "cancelled", force: true });
    site.clock.advance(1);
    await engine.compact({ before: new Date(site.clock()) });
    expect(await take()).toEqual([]);
    await agent.items.release("a", { token: lease.token });
    expect(await take()).toMatchObject([{ id: "b" }]);
    await engine.items.block("b", { force: true });
    site.clock.advance(3499);
    expect(await take()).toEqual([]);
    site.clock.advance(1);
    expect(await take()).toMatchObject([{ id: "c" }]);
  });
});
