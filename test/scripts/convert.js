// Usage: convert.js ADDRESS HOURS. Runs jobs in two workers, so many hours ahead, until none is live.
// It prints each job as it starts, with how many are running.
import { writeSync } from "node:fs";
import { setTimeout as wait } from "node:timers/promises";
import { defineJob, openEngine } from "foldwork";
import { storeAt } from "../support/store-at.js";

const [address, hours] = process.argv.slice(2);
const engine = await openEngine({
  store: storeAt(address),
  clock: () => Date.now() + hours * 3_600_000,
});
const hoard = [];
const faults = {
  exit: () => process.exit(134),
  memory() {
    for (;;) hoard.push(Array(100_000).fill(hoard.length));
  },
  block() {
    writeSync(1, '"blocked"\n');
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  },
};
let running = 0;
async function run({ fault, together = 0 }, { item }) {
  writeSync(1, `${JSON.stringify({ id: item.id, running: ++running })}\n`);
  while (running < together) await wait(10);
  await wait(fault ? 100 : 200);
  faults[fault]?.();
  if (!together) running--;
}
for (const name of ["convert", "other"])
  engine.workers.jobs({ owner: `host:${process.pid}`, concurrency: 32 }, [
    defineJob({ name, run }),
  ]);
engine.workers.items({ owner: `host:${process.pid}` }, (item) => run({}, { item }));
while ((await engine.items.list()).rows.length > 0) await wait(50);
await engine.close();
