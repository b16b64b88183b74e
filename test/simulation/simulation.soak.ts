// To choose the seeds: FOLDWORK_SEED=5001 FOLDWORK_RUNS=5000 npm run soak -- test/simulation -t SQLite

import { expect, test } from "vitest";
import { queryOnce } from "../support/cluster.js";
import { postgresUrl } from "../support/stores.ts";
import { chosenSeeds } from "./harness.ts";
import { simulate } from "./simulate.ts";

for (const [name, usualCount, url] of [
  ["SQLite", 20_000],
  ["PostgreSQL", 1000, postgresUrl],
]) {
  const seeds = chosenSeeds(usualCount);
  const options = { timeout: 60_000 + seeds.length * 60_000, skip: name === "PostgreSQL" && !url };

  test(
    `the whole engine keeps its promises through ${seeds.length} seeds on ${name}`,
    options,
    async () => {
      const failed = [];
      for (const [done, seed] of seeds.entries()) {
        await simulate(seed, { url }).catch((error) => {
          failed.push(seed);
          console.error(error.message);
        });
        if (url) await queryOnce(url, `drop schema if exists seed_${seed} cascade`);
        if (done % 20 === 19) console.log(`${done + 1} seeds run, ${failed.length} failed`);
      }
      expect(failed, `the seeds that failed: ${failed.join(" ")}`).toEqual([]);
    },
  );
}
