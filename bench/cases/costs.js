// What a store and a busy engine cost their host.
import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { openRaw } from "../raw.js";
import { fillLog } from "../workload.js";
import { appendTo } from "./append.js";
import { workItems } from "./items.js";

const perEvent = (path, count) => ({ "bytes per event": statSync(path).size / count });

export const disk = {
  title: "the size of a store: a log of 255-byte events, and items with their rows and indexes",
  rounds: 1,
  ratios: [{ of: "foldwork", to: "raw", unit: "bytes per event" }],
  contenders: {
    async foldwork({ path, scaled }) {
      await fillLog(path, scaled(100_000));
      return perEvent(path, scaled(100_000));
    },
    raw({ path, scaled }) {
      const raw = openRaw(path);
      raw.fill(scaled(100_000));
      raw.db.close();
      return perEvent(path, scaled(100_000));
    },
    async items({ path, scaled }) {
      await workItems(sqlite(path), scaled(9000));
      const engine = await openEngine({ store: sqlite(path) });
      const [head, { completed }] = [await engine.head(), await engine.items.counts()];
      await engine.close();
      return { ...perEvent(path, head), "bytes per item": statSync(path).size / completed };
    },
  },
};

export const eventLoop = {
  title: "how late a timer fires while 64 callers write",
  ratios: [],
  contenders: {
    append: delayDuring(({ path, scaled }) => appendTo(sqlite(path), 64, scaled(30_000))),
    items: delayDuring(({ path, scaled }) => workItems(sqlite(path), scaled(6000))),
  },
};

function delayDuring(work) {
  return async (site) => {
    const delays = monitorEventLoopDelay({ resolution: 1 });
    delays.enable();
    await work(site);
    delays.disable();
    assert.ok(delays.count > 0);
    return { "ms at p50": delays.percentile(50) / 1e6, "ms at p99": delays.percentile(99) / 1e6 };
  };
}
