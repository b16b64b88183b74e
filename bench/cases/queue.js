// Filling a queue 500 jobs at a time, and draining it with a worker.

import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import { defineJob, openEngine } from "foldwork";
import { postgres } from "foldwork/postgres";
import { sqlite } from "foldwork/sqlite";
import { openFloor } from "../floor.js";
import { rate, warmUpOf } from "../measure.js";
import { loadPeer } from "../peers.js";
import { concurrency, openQueue } from "../queues.js";
import { itemOf } from "../workload.js";
import { onCluster, skip } from "./postgres.js";

const [enqueued, drained] = ["enqueued a second", "drained a second"];
const kinds = {
  items: {},
  jobs: { typed: true },
  "items in a realm": { realm: "acme" },
  "jobs in a realm": { typed: true, realm: "acme" },
};

async function fill(queue, count) {
  for (let from = 0; from < count; from += 500) {
    const length = Math.min(500, count - from);
    await queue.enqueue(Array.from({ length }, (_, at) => itemOf(from + at)));
  }
}

/** A drain ends when the last job is on record as done. */
function drain(queue, count) {
  const seen = new Set();
  let end;
  const handled = new Promise((resolve) => {
    end = resolve;
  });
  return queue.drain(({ index }) => {
    if (seen.add(index).size === count) end();
  }, handled);
}

async function timeQueue(opening, count) {
  const queue = await opening;
  const warm = warmUpOf(count);
  await fill(queue, warm);
  await drain(queue, warm);
  const filling = await rate(count, () => fill(queue, count));
  const draining = await rate(count, () => drain(queue, count));
  assert.equal(await queue.completed(), warm + count);
  await queue.close();
  return { [enqueued]: filling["per second"], [drained]: draining["per second"] };
}

const eachKind = (make, names = Object.keys(kinds)) =>
  Object.fromEntries(names.map((name) => [name, make(kinds[name])]));
const against = (to, unit, least, names = Object.keys(kinds)) =>
  names.map((of) => ({ of, to, unit, least }));

export const queue = {
  title: `enqueue 500 at a time, and drain at concurrency ${concurrency}`,
  ratios: [
    ...against("floor", enqueued, 0.55, ["items"]),
    ...against("floor", enqueued, 0.5, ["jobs"]),
    ...against("floor", drained, 0.4, ["items"]),
    ...against("floor", drained, 0.33, ["jobs"]),
    ...against("items", drained, undefined, ["items in a realm"]),
    ...against("jobs", drained, 0.9, ["jobs in a realm"]),
  ],
  contenders: {
    floor: ({ path, scaled }) => timeQueue(openFloor(path), scaled(12_000)),
    ...eachKind(
      (kind) =>
        ({ path, scaled }) =>
          timeQueue(openQueue(sqlite(path), kind), scaled(12_000)),
    ),
  },
};

export function postgresQueue(delayMs = 0, names = Object.keys(kinds)) {
  const on = (open) => onCluster(6000, (url, count) => timeQueue(open(url), count), delayMs);
  const peer = (name, options) => on(async (url) => (await loadPeer(name)).open(url, options));
  const targets = [
    ["bullmq", enqueued],
    ["graphile", enqueued, 0.2],
    ["bullmq", drained],
    ["graphile", drained, 1.8],
    ["graphile batching", drained],
  ];
  return {
    title: `on PostgreSQL${delayMs ? ` ${delayMs} ms away` : ""}, ${queue.title}`,
    skip,
    ratios: targets.flatMap(([to, unit, least]) =>
      against(to, unit, delayMs ? undefined : least, names),
    ),
    peers: {
      bullmq: peer("bullmq", { concurrency }),
      graphile: peer("graphile", { concurrency }),
      "graphile batching": peer("graphile", { concurrency, batching: true }),
    },
    contenders: eachKind((kind) => on((url) => openQueue(postgres(url), kind)), names),
  };
}

const drainedBy = (processes) =>
  onCluster(12_000, async (url, count) => {
    const queue = await openQueue(postgres(url));
    const script = new URL("queue-worker.js", import.meta.url);
    const children = Array.from({ length: processes }, () => fork(script, [url]));
    await Promise.all(children.map((child) => once(child, "message")));
    const until = async (total) => {
      for (const child of children) child.send("start");
      while ((await queue.completed()) < total) await setTimeout(25);
    };
    // Each process has as much to warm up on as one alone.
    const warm = warmUpOf(count) * processes;
    await fill(queue, warm);
    await until(warm);
    await Promise.all(children.map((child) => child.send("stop") && once(child, "message")));
    await fill(queue, count);
    const figures = await rate(count, () => until(warm + count));
    await Promise.all(children.map((child) => child.kill() && once(child, "exit")));
    await queue.close();
    return figures;
  });

export const postgresProcesses = {
  title: "on PostgreSQL, drain one store with four processes, or with one",
  skip,
  ratios: [{ of: "four", to: "one", least: 0.78 }],
  contenders: { one: drainedBy(1), four: drainedBy(4) },
};

/** Jobs of `busy` names, for a worker that knows `known` names. */
const withNames =
  (known, busy) =>
  async ({ path, scaled }) => {
    const engine = await openEngine({ store: sqlite(path) });
    const jobs = Array.from({ length: known }, (_, at) =>
      defineJob({ name: `job-${at}`, run() {} }),
    );
    const each = Math.ceil(scaled(6000) / busy);
    for (const job of jobs.slice(0, busy)) await engine.jobs.enqueueMany(job, Array(each).fill({}));
    const figures = await rate(each * busy, () =>
      engine.workers.jobs({ owner: "bench", concurrency }, jobs).untilIdle(),
    );
    assert.equal((await engine.items.counts()).completed, each * busy);
    await engine.close();
    return figures;
  };

export const jobNames = {
  title: "drain with a worker that knows 1,000 job names, or ten",
  long: true,
  ratios: ["ten busy", "all busy"].map((of) => ({ of, to: "ten names", least: 0.9 })),
  contenders: {
    "ten names": withNames(10, 10),
    "ten busy": withNames(1000, 10),
    "all busy": withNames(1000, 1000),
  },
};
