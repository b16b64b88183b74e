// A claim must not slow down with rows that it can never take.
import assert from "node:assert/strict";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { manualClock } from "foldwork/testing";
import { inParallel, percentile } from "../measure.js";

const batch = 100;
const everyMs = 60_000;
const claim = { owner: "bench", leaseMs: everyMs, limit: batch };
const [warmUp, timed] = [10, 31];
const [ofOccurrences, ofTasks] = ["ms for occurrences", "ms for tasks"];

export const claimsFinished = {
  title: `claim ${batch} beside 1,000,000 finished occurrences and as many tasks, or a tenth`,
  long: true,
  rounds: 1,
  ratios: [ofOccurrences, ofTasks].map((unit) => ({ of: "all", to: "tenth", unit, most: 2 })),
  contenders: bySize(1_000_000, async (site, count) => {
    const rounds = Math.ceil(count / batch);
    for (let round = 0; round < rounds; round++) {
      await workOccurrences(site);
      await workTasks(site);
    }
    assert.equal((await site.engine.outbox.summary()).completed, rounds * batch);
    return {
      [ofOccurrences]: await medianOf(() => workOccurrences(site)),
      [ofTasks]: await medianOf(() => workTasks(site)),
    };
  }),
};

export const claimsPaused = {
  title: `claim ${batch} beside 100,000 paused and overdue schedules, or a tenth`,
  long: true,
  rounds: 1,
  ratios: [{ of: "all", to: "tenth", unit: ofOccurrences, most: 2 }],
  contenders: bySize(100_000, async (site, count) => {
    await inParallel(batch, 0, count, async (index) => {
      const { id } = await site.engine.schedules.create(scheduleOf(`paused-${index}`));
      await site.engine.schedules.pause(id);
    });
    return { [ofOccurrences]: await medianOf(() => workOccurrences(site)) };
  }),
};

function bySize(size, measure) {
  const contender =
    (count) =>
    async ({ path, scaled }) => {
      const clock = manualClock();
      const engine = await openEngine({ store: sqlite(path), clock });
      await inParallel(batch, 0, batch, (at) => engine.schedules.create(scheduleOf(`live-${at}`)));
      const figures = await measure({ engine, clock }, scaled(count));
      await engine.close();
      return figures;
    };
  return { tenth: contender(size / 10), all: contender(size) };
}

function scheduleOf(id) {
  return { id, trigger: { kind: "interval", everyMs }, target: { kind: "handler", name: "work" } };
}

async function workOccurrences({ engine, clock }) {
  const ms = await claimAndComplete(engine.schedules);
  clock.advance(everyMs);
  return ms;
}

async function workTasks({ engine }) {
  const task = (at) => ({ target: { backend: "search" }, orderingKey: `row-${at}` });
  await inParallel(batch, 0, batch, (at) => engine.outbox.enqueue(task(at)));
  return claimAndComplete(engine.outbox);
}

/** Gives the time of the claim alone. */
async function claimAndComplete(queue) {
  const began = performance.now();
  const claimed = await queue.claim(claim);
  const ms = performance.now() - began;
  assert.equal(claimed.length, batch);
  await Promise.all(claimed.map(({ key, lease }) => queue.complete(key, { token: lease.token })));
  return ms;
}

async function medianOf(work) {
  const times = [];
  while (times.length < warmUp + timed) times.push(await work());
  return percentile(times.slice(warmUp), 0.5);
}
