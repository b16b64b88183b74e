// A rehearsal: against `verify`, at ten times the log, and on waiting workflows.
import assert from "node:assert/strict";
import { defineJob, defineProjection, openEngine, rehearse } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { peakMemory, rate } from "../measure.js";
import { fillLog, initial, Moved, reduce, tasks } from "../workload.js";

/** Every row changes. */
const changed = defineProjection({
  name: "tasks",
  version: 2,
  initial,
  indexes: tasks.options.indexes,
}).on(Moved, {
  reduce(row, event) {
    reduce(row, event);
    row.moves += 1;
  },
});

async function fillFolded(path, count) {
  await fillLog(path, count);
  const engine = await openEngine({ store: sqlite(path), projections: [tasks] });
  await engine.projection(tasks).waitFor(count);
  await engine.close();
}

const rehearsing =
  (file, events, projection) =>
  async ({ filled, scaled }) => {
    const figures = await rate(scaled(events), async () => {
      const report = await rehearse({ store: sqlite(filled(file)), projections: [projection] });
      assert.equal(report.seq, scaled(events));
      assert.equal(report.projections.length, projection === tasks ? 0 : 1);
    });
    return { ...figures, ...peakMemory() };
  };

export const rehearsal = {
  title: "rehearse 1,000,000 events, or a tenth",
  long: true,
  ratios: [
    { of: "all", to: "verify", least: 1 },
    { of: "all changed", to: "verify", least: 1 },
    { of: "all", to: "tenth", unit: "MB at most", most: 1.3 },
  ],
  async fill({ filled, scaled }) {
    await fillFolded(filled("tenth.db"), scaled(100_000));
    await fillFolded(filled("all.db"), scaled(1_000_000));
  },
  contenders: {
    tenth: rehearsing("tenth.db", 100_000, tasks),
    all: rehearsing("all.db", 1_000_000, tasks),
    "all changed": rehearsing("all.db", 1_000_000, changed),
    async verify({ filled, scaled }) {
      const engine = await openEngine({ store: sqlite(filled("all.db")), projections: [tasks] });
      const figures = await rate(scaled(1_000_000), async () =>
        assert.ok((await engine.verify()).ok),
      );
      await engine.close();
      return { ...figures, ...peakMemory() };
    },
  },
};

const flowWith = (name) =>
  defineJob({
    name: "flow",
    async run(_, { step }) {
      for (const one of ["reserve", "charge", name]) await step.run(one, () => 1);
      await step.waitFor("paid");
    },
  });

export const rehearsalOfWorkflows = {
  title: "rehearse a renamed step on 10,000 waiting workflows",
  long: true,
  ratios: [{ of: "foldwork", unit: "seconds", most: 10 }],
  async fill({ filled, scaled }) {
    const engine = await openEngine({ store: sqlite(filled("waiting.db")) });
    await engine.jobs.enqueueMany(
      "flow@1",
      Array.from({ length: scaled(10_000) }, () => ({})),
    );
    engine.workers.jobs({ owner: "bench", concurrency: 256 }, [flowWith("mail")]);
    let parked = 0;
    for await (const _ of engine.events({ types: ["item.released"], follow: true }))
      if (++parked === scaled(10_000)) break;
    await engine.close();
  },
  contenders: {
    async foldwork({ filled, scaled }) {
      const began = performance.now();
      const { problems } = await rehearse({
        store: sqlite(filled("waiting.db")),
        jobs: [flowWith("email")],
      });
      assert.equal(problems[0].count, scaled(10_000));
      return { seconds: (performance.now() - began) / 1000 };
    },
  },
};
