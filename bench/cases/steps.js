// Workflows: how fast steps are recorded, and what sleeping jobs cost.

import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { defineJob, openEngine } from "foldwork";
import { postgres } from "foldwork/postgres";
import { sqlite } from "foldwork/sqlite";
import { timeCalls } from "../measure.js";
import { loadPeer } from "../peers.js";
import { onCluster, skip } from "./postgres.js";

const steps = 10;

const counting = defineJob({
  name: "counting",
  async run(_, { step }) {
    let sum = 0;
    for (let at = 0; at < steps; at++) sum += await step.run(`step ${at}`, () => 1);
    return sum;
  },
});

/** Each caller starts a job and awaits its result. */
async function timeSteps(callers, count, runOne) {
  const { figures } = await timeCalls(callers, count, async () =>
    assert.equal(await runOne(), steps),
  );
  return { "per second": figures["per second"] * steps };
}

export const postgresSteps = (callers, size, least) => ({
  title: `on PostgreSQL, the steps of ten-step jobs, ${callers} at a time`,
  skip,
  ratios: [{ of: "foldwork", to: "dbos", least }],
  peers: {
    dbos: onCluster(size, async (url, count) =>
      (await loadPeer("dbos")).withWorkflow(url, steps, (runOne) =>
        timeSteps(callers, count, runOne),
      ),
    ),
  },
  contenders: {
    foldwork: onCluster(size, async (url, count) => {
      const { jobs, workers, close } = await openEngine({ store: postgres(url) });
      workers.jobs({ owner: "bench", concurrency: callers }, [counting]);
      const runOne = async () => jobs.result(counting, (await jobs.enqueue(counting)).id);
      return timeSteps(callers, count, runOne).finally(close);
    }),
  },
});

const chain = Array.from({ length: steps }, (_, at) => ({
  id: `s${at}`,
  effect: "read_only",
  needs: at > 0 ? [`s${at - 1}`] : [],
}));

export const postgresRuns = {
  ...postgresSteps(64, 450, 1),
  title: "on PostgreSQL, the steps of ten-step runs, 64 at a time",
  contenders: {
    foldwork: onCluster(450, async (url, count) => {
      const { runs, workers, close } = await openEngine({ store: postgres(url) });
      const done = new Map();
      const executor = {
        dispatch: ({ run }) => done.set(run, (done.get(run) ?? 0) + 1).size,
        observe: () => ({ kind: "succeeded", output: 1 }),
      };
      workers.runs({ owner: "bench", concurrency: 64 }, executor);
      const runOne = async () => {
        const { id, status } = await runs.settled((await runs.start({ steps: chain })).id);
        assert.equal(status, "completed");
        return done.get(id);
      };
      return timeSteps(64, count, runOne).finally(close);
    }),
  },
};

const sleeper = defineJob({
  name: "sleeper",
  run: (_, { step }) => step.sleep("a week", 604_800_000),
});
const unit = "% of a core";

const idleBeside =
  (size) =>
  async ({ path, scaled }) => {
    const filling = await openEngine({ store: sqlite(path) });
    await filling.jobs.enqueueMany(sleeper, Array(size && scaled(size)).fill({}));
    await filling.workers.jobs({ owner: "bench", concurrency: 500 }, [sleeper]).untilIdle();
    await filling.close();

    const engine = await openEngine({ store: sqlite(path) });
    const head = await engine.head();
    await engine.workers.jobs({ owner: "bench" }, [sleeper]).untilIdle();
    // The garbage of filling is collected meanwhile.
    await setTimeout(scaled(15_000));
    const [began, idleMs] = [process.cpuUsage(), scaled(20_000)];
    await setTimeout(idleMs);
    const { user, system } = process.cpuUsage(began);
    assert.equal(await engine.head(), head);
    await engine.close();
    return { [unit]: (user + system) / 10 / idleMs };
  };

export const sleepers = {
  title: "an idle worker beside 100,000 sleeping jobs",
  long: true,
  rounds: 1,
  ratios: [{ of: "sleeping", to: "none", unit, most: 2 }],
  contenders: { none: idleBeside(0), sleeping: idleBeside(100_000) },
};
