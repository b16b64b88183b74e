import fc from "fast-check";
import { expect, test } from "vitest";
import { histories, told } from "../replay/history.ts";
import { definitions } from "../replay/modules.ts";
import { readRows, runHistory } from "../replay/run.ts";
import { long, sized } from "../support/sizes.ts";
import { exportBody, postgresStore, sqliteStore } from "../support/stores.ts";
import { onPostgres } from "./support.ts";

const seed = Number(process.env.FOLDWORK_SEED ?? 1);
const drawn = fc
  .sample(histories, { seed: seed + 1, numRuns: 200 })
  .filter(({ steps }) => steps.length > 30)
  .slice(0, sized({ quick: 1, full: 50 }));
const cases = [...drawn, ...sized({ quick: [], full: told })];

/** Without the first line, which names the store. Each event's line has its hash. */

async function copyInto(store, engine, { clock }) {
  const copy = await (await store.site()).open({ ...definitions, clock });
  await copy.restore(engine.export());
  return copy;
}

onPostgres("SQLite and PostgreSQL", () => {
  test.each(cases.map((history, index) => [index, history]))(
    "give the same verdicts, events and rows for history %i, and keep them there and back",
    long,
    async (_, history) => {
      const site = await sqliteStore.site();
      const live = await runHistory(site, history);
      expect(live.log).not.toEqual([]);

      expect(await runHistory(await postgresStore.site(), history)).toEqual(live);

      const original = await site.open(definitions);
      const there = await copyInto(postgresStore, original, site);
      const back = await copyInto(sqliteStore, there, site);
      for (const copy of [there, back]) {
        expect(await exportBody(copy)).toEqual(await exportBody(original));
        expect(await readRows(copy)).toEqual(live.rows);
      }
    },
  );
});
