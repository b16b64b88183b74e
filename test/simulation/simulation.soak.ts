// To choose the seeds: FOLDWORK_SEED=5001 FOLDWORK_RUNS=5000 npm run soak -- test/simulation
import { expect, test } from "vitest";
import { chosenSeeds } from "./seeds.ts";
import { simulate } from "./simulate.ts";

const seeds = chosenSeeds(10_000);
const timeout = 60_000 + seeds.length * 10_000;

test(`the whole engine keeps its promises through ${seeds.length} seeds`, { timeout }, async () => {
  const failed = [];
  for (const [done, seed] of seeds.entries()) {
    await simulate(seed).catch((error) => {
      failed.push(seed);
      console.error(error.message);
    });
    if (done % 100 === 99) console.log(`${done + 1} seeds run, ${failed.length} failed`);
  }
  expect(failed, `the seeds that failed: ${failed.join(" ")}`).toEqual([]);
});
