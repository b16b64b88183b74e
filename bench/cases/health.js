// What an operator's questions cost as the jobs grow.
import assert from "node:assert/strict";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { percentile } from "../measure.js";

const names = 10;

/** Of ten names. Half of the jobs have failed, and half wait. */
const asking =
  (count) =>
  async ({ path, scaled }) => {
    const engine = await openEngine({ store: sqlite(path) });
    const each = scaled(count) / names;
    for (let name = 0; name < names; name++) {
      const jobs = await engine.jobs.enqueueMany(
        `job-${name}`,
        Array.from({ length: each }, () => ({})),
      );
      await Promise.all(
        jobs.slice(each / 2).map(({ id }) => engine.items.close(id, { status: "failed" })),
      );
    }
    assert.equal((await engine.jobs.summary()).rows[0].failed, each / 2);
    const figures = {};
    for (const [name, ask] of Object.entries({
      summary: () => engine.jobs.summary(),
      status: () => engine.status(),
    })) {
      const times = [];
      while (times.length < 50) {
        const began = performance.now();
        await ask();
        times.push(performance.now() - began);
      }
      figures[`ms for ${name}`] = percentile(times, 0.5);
    }
    await engine.close();
    return figures;
  };

export const health = {
  title: "jobs.summary and status beside 100,000 jobs, or a tenth",
  long: true,
  ratios: ["summary", "status"].map((name) => ({
    of: "all",
    to: "tenth",
    unit: `ms for ${name}`,
    most: 1.3,
  })),
  contenders: { tenth: asking(10_000), all: asking(100_000) },
};
