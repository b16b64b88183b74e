// A store that is compacted under a steady load must stay the size that it had the first time.

import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { defineJob, openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { peakMemory, percentile } from "../measure.js";

const periods = 10;
const startMs = Date.parse("2027-01-01T00:00:00Z");

/** Notes how long each transaction of a compaction holds the lock. */
function timed(store, holds) {
  return {
    async "~open"(views) {
      const connection = await store["~open"](views);
      const write = connection.write.bind(connection);
      connection.write = async (use, long) => {
        let began;
        const result = await write((transaction) => {
          began = performance.now();
          return use(transaction);
        }, long);
        if (holds.isTiming) holds.ms.push(performance.now() - began);
        return result;
      };
      return connection;
    },
  };
}

/** Sets a policy, and waits until a worker's process has brought the finished items down to `left`. Returns how long that took. */
async function untilRetained(engine, holds, policy, left) {
  const began = performance.now();
  const worker = engine.workers.jobs({ owner: "idle" }, [defineJob({ name: "idle", run() {} })]);
  holds.isTiming = true;
  await engine.retention.set(policy);
  while ((await engine.items.counts()).completed > left) await setTimeout(50);
  holds.isTiming = false;
  const tookMs = performance.now() - began;
  // Otherwise the next period's jobs would be removed while nothing is timed.
  await engine.retention.set({});
  await worker.stop();
  return tookMs;
}

async function steadyLoad({ path, scaled }) {
  const holds = { isTiming: false, ms: [] };
  let nowMs = startMs;
  const engine = await openEngine({ store: timed(sqlite(path), holds), clock: () => nowMs });
  const perPeriod = scaled(1_000_000 / periods);
  const sizes = [];
  let compactingMs = 0;
  for (let period = 0; period < periods; period++) {
    nowMs += 3_600_000;
    for (let done = 0; done < perPeriod; done += 250) {
      const limit = Math.min(250, perPeriod - done);
      await engine.jobs.enqueueMany(
        "mail",
        Array.from({ length: limit }, (_, at) => ({ input: { to: `user-${done + at}` } })),
      );
      const claimed = await engine.jobs.claim({ owner: "bench", jobs: ["mail"], limit });
      await Promise.all(
        claimed.map(({ id, lease }) => engine.items.finish(id, { token: lease.token })),
      );
    }
    if (period === 0) continue;
    compactingMs += await untilRetained(engine, holds, { jobs: 1_800_000 }, perPeriod);
    sizes.push((await engine.status()).sizeBytes);
  }
  const removed = perPeriod * (periods - 1);
  assert.equal((await engine.items.counts()).completed, perPeriod);
  await engine.close();
  return {
    "MB at the first compaction": sizes[0] / 1e6,
    "times that at the last": sizes.at(-1) / sizes[0],
    "ms of the longest lock": percentile(holds.ms, 1),
    "ms of the median lock": percentile(holds.ms, 0.5),
    "jobs removed a second": removed / (compactingMs / 1000),
    ...peakMemory(),
  };
}

/** Chains of twenty under one parent, all finished. */
async function fillGraph({ filled, scaled }) {
  const engine = await openEngine({ store: sqlite(filled("graph.db")), clock: () => startMs });
  const ids = Array.from({ length: scaled(10_000) }, (_, n) => `n${n}`);
  await engine.items.create({ id: "epic", title: "Epic" });
  await Promise.all(
    ids.map((id, n) =>
      engine.items.create({ id, title: id, parent: "epic", blockedBy: n % 20 ? [ids[n - 1]] : [] }),
    ),
  );
  await Promise.all([...ids, "epic"].map((id) => engine.items.close(id)));
  await engine.close();
}

async function linkedItems({ path, filled }) {
  copyFileSync(filled("graph.db"), path);
  const holds = { isTiming: false, ms: [] };
  const store = timed(sqlite(path), holds);
  const engine = await openEngine({ store, clock: () => startMs + 3_600_000 });
  const ms = await untilRetained(engine, holds, { items: 60_000 }, 0);
  const figures = {
    "ms of the longest lock": percentile(holds.ms, 1),
    "seconds in all": ms / 1000,
    ...peakMemory(),
  };
  assert.ok((await engine.verify()).ok);
  await engine.close();
  return figures;
}

export const retentionGraph = {
  title: "10,000 linked items that a policy removes",
  long: true,
  rounds: 1,
  ratios: [],
  fill: fillGraph,
  contenders: { foldwork: linkedItems },
};

export const retention = {
  title: "a million jobs through a store that keeps the last tenth",
  long: true,
  rounds: 1,
  ratios: [],
  contenders: { foldwork: steadyLoad },
};
