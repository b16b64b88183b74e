// For other seeds: FOLDWORK_SEED=7 FOLDWORK_RUNS=100 npm run test:slow -- test/jobs/simulation

import { defineJob } from "foldwork";
import { describe, expect, test } from "vitest";
import { searchSeeds } from "../simulation/harness.ts";
import { pause } from "../simulation/time.ts";
import { auditClaims, auditTurns } from "../support/claim-audit.ts";
import { range } from "../support/observe.ts";
import { node } from "../support/processes.ts";
import { long, sized } from "../support/sizes.ts";
import { collect, stores } from "../support/stores.ts";
import { simulateFleet, untilDone } from "./fleet.ts";

const groups = ["team:a", "team:b", "team:c"];
const retry = { maxAttempts: 50, initialMs: 0 };

function work({ engine, name, dice }, sim) {
  const run = async (_, { defer }) => {
    await pause(dice.pick(0, 20, 300));
    if (sim.calm || sim.plain) return;
    if (dice.odds(0.05)) await new Promise(() => {});
    if (dice.odds(0.1)) defer(dice.upTo(500));
    if (dice.odds(0.1)) throw new Error("simulated failure");
  };
  const jobs = ["mail", "scan"].map((job) => defineJob({ name: job, timeoutMs: 1500, run }));
  engine.workers.jobs(
    { owner: name, concurrency: dice.pick(1, 4), leaseMs: 1000, graceMs: 0 },
    jobs,
  );
}

/** Enqueues, changes limits and kills hosts. */
const storming = (targets, options) => async (sim) => {
  const { engine, dice } = sim;
  for (const _ of range(1, 40)) {
    const entries = range(0, dice.upTo(2)).map(() => ({
      group: dice.pick(...groups),
      retry,
      ...options(dice),
    }));
    await engine.jobs.enqueueMany(dice.pick("mail", "scan"), entries);
    const rate = dice.odds(0.5) ? { count: dice.pick(2, 5), perMs: 700 } : null;
    const limit = { concurrency: dice.pick(1, 2, null), rate, paused: dice.odds(0.15) };
    if (targets.length > 0 && dice.odds(0.2))
      await engine.limits.set({ ...dice.pick(...targets), ...limit });
    if (dice.odds(0.08)) dice.pick(...sim.hosts).crash("a kill");
    await pause(dice.pick(0, 10, 200));
  }
};

/** The limits stay, so a place that had leaked, or a lane left shut, would keep work from ever running. */
async function calm(sim) {
  for (const { job, group } of (await sim.engine.limits.list()).rows) {
    await sim.engine.limits.set({
      job: job ?? undefined,
      group: group ?? undefined,
      paused: false,
    });
  }
  await untilDone(sim);
}

const count = sized({ quick: 6, full: 200 });

test(
  "under faults no limit is exceeded, one job waits for each key, and all work runs",
  long,
  async () => {
    const targets = [
      { group: "team:*" },
      { group: "team:a" },
      { job: "mail" },
      { job: "scan", group: "*" },
    ];
    const options = (dice) => ({
      dedupe: dice.odds(0.3) ? { key: dice.pick("k", "l"), mode: "replace" } : undefined,
    });
    const goals = ["a kill", "item.lease_expired", "foldwork.rate_used"];
    await searchSeeds({ count, goals }, async (seed, met) => {
      const log = await simulateFleet(seed, { work, storm: storming(targets, options), calm, met });
      auditClaims(log);
      for (const { type } of log) met.add(type);
    });
  },
);

test("under faults no group is overtaken twice by another", long, async () => {
  await searchSeeds({ count }, async (seed) => {
    const storm = (sim) => storming([], () => ({}))(Object.assign(sim, { plain: true }));
    auditTurns(await simulateFleet(seed, { work, storm, calm }));
  });
});

describe.each(stores)("real processes on $name", (store) => {
  test("that are killed as they work exceed no limit, and finish every job", long, async () => {
    const site = await store.site();
    const engine = await site.open({ clock: undefined });
    await engine.limits.set({ group: "team:*", concurrency: 2 });
    await engine.limits.set({ job: "nap", concurrency: 5, rate: { count: 15, perMs: 300 } });
    await engine.jobs.enqueueMany(
      "nap",
      range(1, 150).map((at) => ({ group: groups[at % 3], retry })),
    );
    const start = () => node(["test/scripts/nap.js", site.address]);
    const fleet = [start(), start(), start()];
    const completed = async () => (await engine.items.counts()).completed;
    for (const done of [20, 50, 80, 110]) {
      await expect.poll(completed, { timeout: 30_000 }).toBeGreaterThanOrEqual(done);
      await fleet.shift().kill();
      fleet.push(start());
    }
    await expect.poll(completed, { timeout: 30_000 }).toBe(150);
    auditClaims(await collect(engine.events()));
    expect((await engine.verify()).differences).toEqual([]);
  });
});
