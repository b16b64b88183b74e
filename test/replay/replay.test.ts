import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { sized } from "../support/sizes.ts";
import { stores } from "../support/stores.ts";
import { histories, historiesOf, told } from "./history.ts";
import { checkLaws } from "./laws.ts";
import { commands, landmarks, modules } from "./modules.ts";
import { runHistory } from "./run.ts";

// For a longer search: FOLDWORK_SEED=7 FOLDWORK_RUNS=500 npx vitest run test/replay
const seed = Number(process.env.FOLDWORK_SEED ?? 1);
const numRuns = Number(process.env.FOLDWORK_RUNS ?? sized({ quick: 6, full: 100 }));
// Which goals a seed reaches changes with every module, so more histories are drawn until all are.
const spareRuns = 100;
const timeoutMs = 120_000 + (numRuns + spareRuns) * 5000;

const goals = [
  ...[...Object.keys(commands), "transaction"].flatMap((name) => [
    `${name} accepted`,
    `${name} refused`,
  ]),
  ...["repeated", "reused", "transaction repeated"],
  ...["invalid_input", "not_found", "conflict", "stale_revision"],
  ...["illegal_transition", "cycle", "lease_lost"],
  ...Object.keys(landmarks),
];

function reachedBy({ verdicts, log }) {
  return [
    ...verdicts.flatMap(({ name, verdict, code }) => [`${name} ${verdict}`, verdict, code]),
    ...Object.keys(landmarks).filter((name) => log.some(landmarks[name])),
  ];
}

describe.each(stores)("random histories on $name", (store) => {
  test(
    "follow the model, and replay, feeds, the past and a restore all agree with what was live",
    async () => {
      const unmet = new Set(goals);
      const property = fc.asyncProperty(histories, async (history) => {
        const site = await store.site();
        const live = await runHistory(site, history);
        await checkLaws(site, await store.site(), history, live);
        for (const goal of reachedBy(live)) unmet.delete(goal);
      });
      // The limit ends a long shrink in time for its smallest history to be shown.
      const search = (seed, numRuns, examples = []) =>
        fc.assert(property, {
          seed,
          numRuns: numRuns + examples.length,
          examples,
          includeErrorInReport: true,
          interruptAfterTimeLimit: 60_000 + numRuns * 5000,
          markInterruptAsFailure: true,
        });
      await search(
        seed,
        numRuns,
        told.map((history) => [history]),
      );
      for (let spare = 1; spare <= spareRuns && unmet.size > 0; spare++) {
        await search(seed * 1000 + spare, 1);
      }

      expect([...unmet]).toEqual([]);
    },
    timeoutMs,
  );

  // Among all commands, chance seldom takes one schedule or one lane far.
  test.each(["outbox", "schedules"])(
    "of %s alone follow the model and every law",
    async (name) => {
      const drawn = historiesOf(modules.find((module) => module.name === name).commands);
      const property = fc.asyncProperty(drawn, async (history) => {
        const site = await store.site();
        await checkLaws(site, await store.site(), history, await runHistory(site, history));
      });
      await fc.assert(property, {
        seed,
        numRuns: Math.ceil(numRuns / 3),
        includeErrorInReport: true,
        interruptAfterTimeLimit: 60_000 + numRuns * 5000,
        markInterruptAsFailure: true,
      });
    },
    timeoutMs,
  );

  test("give the same events, hashes and rows each time they are run", async () => {
    const [history] = fc
      .sample(histories, { seed, numRuns: 20 })
      .filter((h) => h.steps.length > 20);

    const first = await runHistory(await store.site(), history);

    expect(first.log.length).toBeGreaterThan(0);
    expect(await runHistory(await store.site(), history)).toEqual(first);
  });
});
