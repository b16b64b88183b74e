// What the simulations share: which seeds run, how a failure names its seed, and a store for several engines.
import { expect } from "vitest";
import { intercepted } from "../support/intercept.js";
import { range } from "../support/observe.ts";
import { storeAt } from "../support/store-at.js";

const { FOLDWORK_SEED, FOLDWORK_RUNS } = process.env;

/** `FOLDWORK_RUNS` seeds from `FOLDWORK_SEED` on. A seed that is named alone runs alone. */
export function chosenSeeds(usualCount) {
  const first = Number(FOLDWORK_SEED ?? 1);
  return range(first, first + Number(FOLDWORK_RUNS ?? (FOLDWORK_SEED ? 1 : usualCount)) - 1);
}

/**
 * Runs `simulate(seed, met)` for each chosen seed. It adds to `met` what it came across. Unless a
 * seed was named, every goal must be met, by those seeds or by up to `spare` more.
 */
export async function searchSeeds({ count, goals = [], spare = 0, met = new Set() }, simulate) {
  const run = (seed) =>
    simulate(seed, met).catch((cause) => {
      if (cause.message?.startsWith(`seed ${seed}:`)) throw cause;
      throw new Error(`seed ${seed}: ${cause.message}`, { cause });
    });
  const seeds = chosenSeeds(count);
  for (const seed of seeds) await run(seed);
  if (FOLDWORK_SEED) return;

  const unmet = () => goals.filter((goal) => !met.has(goal));
  for (let more = 1; more <= spare && unmet().length > 0; more++) await run(seeds.length + more);
  expect(unmet()).toEqual([]);
}

/** The engines take turns on one connection. That costs much less, and none waits in real time for a lock. */
export async function sharedStore(address) {
  const connection = await storeAt(address)["~open"]();
  return {
    store: intercepted({ "~open": () => connection }, () => ({ close: async () => {} })),
    remove: () => connection.close(),
  };
}
