// pg-boss through `fetch`, so that no polling interval holds it back, with its upkeep turned off.
import assert from "node:assert/strict";
import PgBoss from "pg-boss";
import { timeCalls } from "../measure.js";
import { itemOf } from "../workload.js";

const name = "task";

export function oneByOne(url, callers, count) {
  return withBoss(url, async (boss) => {
    const { figures, calls } = await timeCalls(callers, count, async (index) => {
      await boss.send(name, itemOf(index));
      let jobs = [];
      // A fetch can come back empty while others hold the rows that it saw.
      while (jobs.length === 0) jobs = await boss.fetch(name);
      await boss.complete(name, jobs[0].id);
    });
    return { figures, jobs: calls };
  });
}

/** One caller, which has `batchSize` jobs in hand at once. */
export function inBatches(url, batchSize, count) {
  return withBoss(url, async (boss) => {
    const { figures, calls } = await timeCalls(1, Math.ceil(count / batchSize), async (batch) => {
      const jobOf = (_, at) => ({ name, data: itemOf(batch * batchSize + at) });
      await boss.insert(Array.from({ length: batchSize }, jobOf));
      const ids = (await boss.fetch(name, { batchSize })).map(({ id }) => id);
      await boss.complete(name, ids);
    });
    const perSecond = figures["per second"] * batchSize;
    return { figures: { "per second": perSecond }, jobs: calls * batchSize };
  });
}

async function withBoss(connectionString, work) {
  const boss = new PgBoss({
    connectionString,
    supervise: false,
    schedule: false,
    max: 10,
  });
  await boss.start();
  await boss.createQueue(name);
  const { figures, jobs } = await work(boss);
  const { rows } = await boss
    .getDb()
    .executeSql("select state, count(*)::int from pgboss.job group by 1");
  assert.deepEqual(rows, [{ state: "completed", count: jobs }]);
  await boss.stop({ graceful: false });
  return figures;
}
