import assert from "node:assert/strict";
import { closeSync, copyFileSync, fsyncSync, openSync } from "node:fs";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { produce } from "immer";
import { peakMemory, rate } from "../measure.js";
import { openRaw } from "../raw.js";
import { fillLog, foldedMoves, initial, reduce, tasks } from "../workload.js";

const million = 1_000_000;

export const rebuild = {
  title: "rebuild 1,000,000 events into 200,000 rows; raw reads, folds and writes a row for each",
  ratios: [
    { of: "foldwork", to: "raw", least: 2 },
    { of: "foldwork", unit: "MB at most", most: 300 },
  ],
  async fill({ filled, scaled }) {
    await fillLog(filled("log.db"), scaled(million));
    const raw = openRaw(filled("raw.db"));
    raw.fill(scaled(million));
    raw.db.close();
  },
  contenders: {
    foldwork: ({ path, filled, scaled }) =>
      rebuildAt(copy(filled("log.db"), path), scaled(million)),
    raw: ({ path, filled, scaled }) => rebuildRaw(copy(filled("raw.db"), path), scaled(million)),
  },
};

export const longLogs = {
  title: "rebuild and verify 10,000,000 events, or a tenth",
  long: true,
  rounds: 1,
  ratios: [
    ...["rebuild", "verify"].flatMap((work) =>
      ["per second", "MB at most"].map((unit) => ({
        of: `${work} all`,
        to: `${work} tenth`,
        unit,
      })),
    ),
    { of: "rebuild all", unit: "MB at most", most: 300 },
  ],
  async fill({ filled, scaled }) {
    await fillLog(filled("tenth.db"), scaled(million));
    await fillLog(filled("all.db"), scaled(10 * million));
  },
  contenders: {
    "rebuild tenth": ({ filled, scaled }) => rebuildAt(filled("tenth.db"), scaled(million)),
    "rebuild all": ({ filled, scaled }) => rebuildAt(filled("all.db"), scaled(10 * million)),
    "verify tenth": ({ filled, scaled }) => verifyAt(filled("tenth.db"), scaled(million)),
    "verify all": ({ filled, scaled }) => verifyAt(filled("all.db"), scaled(10 * million)),
  },
};

/** Waits for the disk, or the timed commits would pay for the copy. */
function copy(from, to) {
  copyFileSync(from, to);
  const file = openSync(to, "r+");
  fsyncSync(file);
  closeSync(file);
  return to;
}

async function rebuildAt(path, count) {
  const engine = await openEngine({ store: sqlite(path), projections: [tasks] });
  const figures = { ...(await rate(count, () => engine.rebuild(["tasks"]))), ...peakMemory() };
  assert.equal(await foldedMoves(engine), count);
  await engine.close();
  return figures;
}

async function verifyAt(path, count) {
  const engine = await openEngine({ store: sqlite(path), projections: [tasks] });
  const figures = await rate(count, async () => assert.ok((await engine.verify()).ok));
  assert.equal(await engine.head(), count);
  await engine.close();
  return { ...figures, ...peakMemory() };
}

async function rebuildRaw(path, count) {
  const raw = openRaw(path);
  const read = raw.db.prepare("select row from tasks where id = ?").pluck();
  const fold = (event) => {
    const text = read.get(event.stream);
    const row = produce(text ? JSON.parse(text) : initial(), (draft) => reduce(draft, event));
    raw.upsert(event.stream, row);
  };
  const figures = await rate(count, () => {
    for (let page = raw.eventsAfter(0); page.length > 0; page = raw.eventsAfter(page.at(-1).seq))
      raw.commit(() => page.forEach(fold));
  });
  assert.equal(raw.db.prepare("select sum(row ->> 'moves') from tasks").pluck().get(), count);
  return { ...figures, ...peakMemory() };
}
