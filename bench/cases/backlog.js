// What the queries of daily work cost as a backlog grows.
import assert from "node:assert/strict";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";

import { percentile } from "../measure.js";

const sizes = { tenth: 10_000, all: 100_000 };
const epicSize = 20;
const idOf = (index) => `item-${index}-x`;

/** Epics of 20, in which each child waits for the one before. Nine epics in ten are finished. */
function itemAt(index) {
  const place = index % epicSize;
  return {
    id: idOf(index),
    title: `Task number${index}x`,
    status: Math.floor(index / epicSize) % 10 === 0 ? "open" : "completed",
    parent: place === 0 ? [] : [idOf(index - place)],
    blockedBy: place === 2 || place === 3 ? [idOf(index - 1)] : [],
  };
}

/** Each with how many rows it must give. */
const calls = {
  search: [(items) => items.search("number7x"), 1],
  ending: [async (items) => ({ rows: [await items.resolve("m-7-x")] }), 1],
  tree: [async (items) => ({ rows: (await items.tree(idOf(0))).nodes }), epicSize],
  under: [(items) => items.list({ under: idOf(0) }), epicSize - 1],
  chain: [(items) => items.longestChain(idOf(0)), 3],
  gated: [(items) => items.list({ gated: true, limit: 2 }), 2],
  priority: [(items) => items.list({ priority: "critical" }), 0],
  stale: [(items) => items.list({ staleMs: 1 }), 0],
  unblocking: [(items) => items.unblocking({ limit: 2 }), 2],
  changes: [
    async (items, head) => ({ rows: (await items.changes({ since: head - 50 })).stuck.items }),
    0,
  ],
};

const targets = { search: 2, ending: 2 };

export const backlog = {
  title: "the queries of daily work beside 100,000 items, or a tenth",
  long: true,
  rounds: 1,
  ratios: Object.keys(calls).map((call) => ({
    of: "all",
    to: "tenth",
    unit: `ms for ${call}`,
    most: targets[call],
  })),
  async fill({ filled, scaled }) {
    for (const [name, size] of Object.entries(sizes)) {
      const engine = await openEngine({ store: sqlite(filled(name)) });
      for (let from = 0; from < scaled(size); from += 1000)
        await engine.items.import(Array.from({ length: 1000 }, (_, at) => itemAt(from + at)));
      await engine.close();
    }
  },
  contenders: Object.fromEntries(
    Object.keys(sizes).map((name) => [name, ({ filled }) => measure(filled(name))]),
  ),
};

/** After one call of each, the median of up to 21 more is taken. */
async function measure(path) {
  const engine = await openEngine({ store: sqlite(path) });
  const [figures, head] = [{}, await engine.head()];
  for (const [name, [call, count]] of Object.entries(calls)) {
    assert.equal((await call(engine.items, head)).rows.length, count, name);
    const times = [];
    for (const end = performance.now() + 200; times.length < 21 && performance.now() < end; ) {
      const began = performance.now();
      await call(engine.items, head);
      times.push(performance.now() - began);
    }
    figures[`ms for ${name}`] = percentile(times, 0.5);
  }
  await engine.close();
  return figures;
}
