import { describe, expect, test } from "vitest";
// For a longer search: FOLDWORK_SEED=7 FOLDWORK_RUNS=500 npm run test:slow -- test/runs/simulation
// A seed fixes the graphs and the faults. Even seeds use workers, whose timing varies all the same.
import { searchSeeds } from "../simulation/harness.ts";
import { long, sized } from "../support/sizes.ts";
import { stores } from "../support/stores.ts";
import { byHand, byWorkers } from "./simulation/coordinators.ts";
import { simulate } from "./simulation/simulate.ts";

const boundaries = ["before dispatch", "after dispatch", "after the receipt", "before settling"];
const goals = [
  ...boundaries.flatMap((boundary) => [`dies ${boundary}`, `loses its lease ${boundary}`]),
  ...["answers twice", "completed", "failed", "cancelled"],
  ...["paused", "edited", "repaired", "cancel_requested", "cursor_moved"].map((is) => `run.${is}`),
  ...["member_added", "retry_scheduled", "step_blocked", "step_rewired"].map((is) => `run.${is}`),
];

describe.each(stores)("random runs under faults on $name", (store) => {
  test("all end, keep every promise, and replay as they ran", long, async () => {
    const site = await store.site();
    const engine = await site.open();
    await searchSeeds({ count: sized({ quick: 10, full: 500 }), goals, spare: 100 }, (seed, met) =>
      simulate(engine, site.clock, seed, seed % 2 ? byHand : byWorkers, met),
    );
    expect(await engine.verify()).toMatchObject({ ok: true, differences: [] });
  });
});
