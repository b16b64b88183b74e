import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { stores } from "../support/stores.ts";
import { victims, withEngine, works } from "./works.ts";

/** A round lands 20 kills, so the five works take 1,000 on the two stores. */
const killsInRound = 20;
const seedsOn = { SQLite: [1, 2, 3, 4, 5, 6, 7, 8], PostgreSQL: [9, 10] };

const startVictim = await victims();
const tally = {};
afterAll(() => console.table(tally));

describe.each(stores)("SIGKILL on $name", (store) => {
  describe.each(Object.keys(works))("during %s", (name) => {
    test.each(seedsOn[store.name])("loses nothing and leaves no half (seed %i)", async (seed) => {
      const { argument, prepare, check } = await works[name]();
      const row = `${name} on ${store.name}`;
      tally[row] ??= { midWork: 0, ofThemClosing: 0, tooLate: 0 };
      // The first victim is spared, to learn how long the work takes. One that outruns its kill tells again.
      let workMs: number | undefined;
      let landed = 0;
      for (const thousandths of fc.sample(fc.noBias(fc.nat(999)), { seed, numRuns: 200 })) {
        const { address } = await store.site();
        if (prepare) await withEngine(address, prepare);
        const victim = startVictim(address, name, argument);
        if (workMs !== undefined) {
          await Promise.race([once(victim.child.stdout, "data"), victim.exited]);
          await Promise.race([setTimeout((workMs * thousandths) / 1000), victim.exited]);
          victim.kill();
        }
        const ending = await victim.exited;
        expect(victim.stderr).toBe("");
        expect(victim.said("message")).toEqual([]);

        await withEngine(address, (engine) => check(engine, victim));

        const [tookMs] = victim.said("tookMs");
        if (tookMs !== undefined) {
          if (workMs !== undefined) tally[row].tooLate++;
          workMs = tookMs;
          continue;
        }
        expect(ending).toBe("SIGKILL");
        tally[row].midWork++;
        tally[row].ofThemClosing += victim.said("resolved").length;
        if (++landed === killsInRound) break;
      }
      expect(landed).toBe(killsInRound);
    });
  });
});
