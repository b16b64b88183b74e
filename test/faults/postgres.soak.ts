import { setTimeout } from "node:timers/promises";
import fc from "fast-check";
import { FoldworkError } from "foldwork";
import { expect, onTestFinished, test } from "vitest";
import { programs, startCluster } from "../support/cluster.js";
import { skipped } from "../support/skip.ts";
import { spend } from "../support/spending.js";
import { postgresStore } from "../support/stores.ts";
import { expectWholeWrites } from "./works.ts";
import { write } from "./write.js";

const lacksPrograms = !programs && skipped("crashes of PostgreSQL", "it is not installed");

test.skipIf(lacksPrograms)(
  "writers outlast 20 hard stops of PostgreSQL, and lose nothing",
  async () => {
    const cluster = await startCluster({ fsync: "on" });
    onTestFinished(() => cluster.remove());
    const site = await postgresStore.site(cluster.url);
    const open = () => site.open({ projections: [spend] });
    const [one, other] = [await open(), await open()];
    const [acknowledged, refused, unknown, strange] = [[], [], [], []];
    let writing = true;
    onTestFinished(() => {
      writing = false;
    });
    async function keepWriting(engine, name) {
      for (let count = 0; writing; count++) {
        const id = `${name}-${count}`;
        try {
          await write(engine, id);
          acknowledged.push(id);
        } catch (error) {
          if (!(error instanceof FoldworkError)) strange.push(error);
          else (error.details.outcomeUnknown ? unknown : refused).push(id);
          await setTimeout(20);
        }
      }
    }
    const writers = [one, other].flatMap((engine, index) =>
      ["batch", "item"].map((kind) => keepWriting(engine, `${kind}-${index}`)),
    );
    const progress = () =>
      expect.poll(() => acknowledged.length).toBeGreaterThan(acknowledged.length + 8);

    for (const delayMs of fc.sample(fc.noBias(fc.nat(200)), { seed: 1, numRuns: 20 })) {
      await progress();
      await setTimeout(delayMs);
      await cluster.stop("immediate");
      await cluster.start();
    }
    await progress();
    writing = false;
    await Promise.all(writers);

    expect(strange).toEqual([]);
    expect(refused.length).toBeGreaterThan(20);
    await expectWholeWrites(one, acknowledged);
    // Only a write whose outcome was called unknown may be there without having been acknowledged.
    for (const id of refused) expect(await one.projection(spend).get(id), id).toBeUndefined();
    console.log({
      acknowledged: acknowledged.length,
      refused: refused.length,
      unknown: unknown.length,
    });
  },
);
