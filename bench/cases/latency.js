import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { percentile } from "../measure.js";
import { openRaw } from "../raw.js";

export const latency = {
  title: "from a commit to a subscriber in another process; raw polls every millisecond",
  ratios: [
    { of: "foldwork", to: "raw", unit: "ms at p99", most: 3 },
    { of: "foldwork", unit: "% of a core when idle", most: 1 },
  ],
  contenders: {
    foldwork: listening("foldwork", async (path, see) => {
      const engine = await openEngine({ store: sqlite(path) });
      engine.feed().subscribe(see);
      return () => engine.close();
    }),
    raw: listening("raw", (path, see) => {
      const raw = openRaw(path);
      let after = 0;
      const poll = setInterval(() => {
        for (const event of raw.eventsAfter(after)) {
          see(event);
          after = event.seq;
        }
      }, 1);
      return () => clearInterval(poll);
    }),
  },
};

/** Both processes read the machine's one monotonic clock. */
function listening(kind, subscribe) {
  return async ({ path, scaled }) => {
    const count = scaled(600);
    const seenMs = [];
    const stop = await subscribe(path, () => seenMs.push(Number(process.hrtime.bigint()) / 1e6));
    const writer = fileURLToPath(new URL("latency-writer.js", import.meta.url));
    const { stdout } = await promisify(execFile)(process.execPath, [writer, kind, path, count]);
    await setTimeout(600);
    assert.equal(seenMs.length, count);
    const delays = JSON.parse(stdout).map((ms, index) => Math.max(0.001, seenMs[index] - ms));

    const [idleMs, before] = [scaled(4000), process.cpuUsage()];
    await setTimeout(idleMs);
    const { user, system } = process.cpuUsage(before);
    await stop();
    return {
      "ms at p50": percentile(delays, 0.5),
      "ms at p99": percentile(delays, 0.99),
      "% of a core when idle": (user + system) / 10 / idleMs,
    };
  };
}
