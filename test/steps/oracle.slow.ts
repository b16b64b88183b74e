// For other seeds: FOLDWORK_SEED=7 FOLDWORK_RUNS=100 npm run test:slow -- test/steps/oracle

import { deepStrictEqual } from "node:assert/strict";
import { describe, expect, test } from "vitest";
import { chance } from "../runs/simulation/chance.ts";
import { chosenSeeds } from "../simulation/harness.ts";
import { range } from "../support/observe.ts";
import { long, sized } from "../support/sizes.ts";
import { stores } from "../support/stores.ts";
import { runHistory } from "./oracle/history.ts";
import { runPlainly } from "./oracle/plain.ts";
import { randomProgram } from "./oracle/programs.ts";

const moves = ["retry", "retry the children too", "restart", "reject"];

/** A program in which nothing ties, with what it does as a plain function. */
async function caseOf(seed, options?) {
  for (let draw = 0; ; draw++) {
    const program = randomProgram(chance(seed, "program", draw), options);
    const { hasTie, ...expected } = await runPlainly(program);
    if (!hasTie) return { program, expected };
  }
}

/** Gives a way to run histories, each in a namespace of its own. */
async function historiesOn(store) {
  const site = await store.site();
  const admin = await site.open();
  let count = 0;
  return {
    verify: async () => expect((await admin.verify()).differences).toEqual([]),
    /** `compared` names what must be as in the plain function. */
    async check(what, { program, expected }, options, compared = Object.keys(expected)) {
      try {
        const result = await runHistory({ ...site, admin }, `h${++count}`, program, options);
        const pick = (all) => JSON.parse(JSON.stringify(compared.map((name) => [name, all[name]])));
        deepStrictEqual(pick(result), pick(expected));
        return result;
      } catch (cause) {
        throw new Error(`${what}: ${cause.message}`, { cause });
      }
    },
  };
}

/** Some faults at random boundaries. */
function someOf(dice, ...faults) {
  const [share, chosen] = [dice.pick(0.02, 0.1), []];
  return () =>
    chosen.length < 6 && dice.odds(share)
      ? chosen[chosen.push(dice.pick(...faults)) - 1]
      : undefined;
}

describe.each(stores)("random workflows on $name", (store) => {
  const seeds = (quick, full) =>
    chosenSeeds(sized({ quick, full }) / (store.name === "SQLite" ? 1 : 4));

  test(
    "end as the plain function does, with its effects and signals, through kills and deploys",
    long,
    async () => {
      const { check, verify } = await historiesOn(store);
      const met = new Set();
      for (const seed of seeds(60, 1000)) {
        const one = await caseOf(seed);
        const faultAt =
          seed % 3 === 0
            ? () => undefined
            : someOf(chance(seed, "faults"), "kill", "kill", "deploy");
        met.add(
          (await check(`seed ${seed}`, one, { faultAt, met, isLong: seed % 4 === 1 })).outcome
            .status,
        );
      }
      await verify();
      if (!process.env.FOLDWORK_SEED)
        expect([...met]).toEqual(expect.arrayContaining(["kill", "deploy", "completed", "failed"]));
    },
  );

  test(
    "repeat no mutation and drop no undo, through cancels, rejections and retries too",
    long,
    async () => {
      const { check, verify } = await historiesOn(store);
      const met = new Set();
      for (const seed of seeds(60, 1000)) {
        const dice = chance(seed, "faults");
        // A second run meets other signals, so only a program that has none must end as the first would have.
        const timeless = seed % 2 === 0;
        const operator = range(0, dice.upTo(2)).map(() => dice.pick(...moves));
        const options = {
          faultAt: someOf(dice, "kill", "deploy", "cancel", "cancel"),
          operator,
          met,
          isLong: seed % 4 === 1,
        };
        await check(
          `seed ${seed}`,
          await caseOf(seed, { timeless }),
          options,
          timeless ? ["outcome", "effects"] : [],
        );
      }
      await verify();
      if (!process.env.FOLDWORK_SEED)
        expect([...met]).toEqual(
          expect.arrayContaining(["cancel", "a rejection", "retry", "restart"]),
        );
    },
  );

  test.each(["kill", "deploy", "cancel"])(
    "do so with a %s at each boundary in turn",
    long,
    async (fault) => {
      const { check } = await historiesOn(store);
      for (const seed of chosenSeeds(sized({ quick: 1, full: 8 }))) {
        const one = await caseOf(seed, { timeless: fault === "cancel" });
        const operator = fault === "cancel" ? ["retry", "reject"] : [];
        const { boundaries } = await check(`seed ${seed}`, one, { faultAt() {}, operator });
        expect(boundaries).toBeGreaterThan(3);
        for (const at of range(0, boundaries - 1))
          await check(`seed ${seed}, boundary ${at}`, one, {
            faultAt: (now) => now === at && fault,
            operator,
          });
      }
    },
  );
});
