import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { timeReading } from "../measure.js";
import { loadPeer } from "../peers.js";
import { openRaw } from "../raw.js";
import { fillLog } from "../workload.js";

const size = 300_000;

export const catchUp = {
  title: "a feed catches up with the log",
  ratios: [
    { of: "foldwork", to: "raw", least: 0.6 },
    { of: "foldwork", to: "emmett" },
  ],
  peers: {
    emmett: async ({ path, scaled }) =>
      (await loadPeer("emmett-sqlite")).catchUp(path, scaled(size / 3)),
  },
  contenders: {
    foldwork: onEngine(
      (engine, see) =>
        new Promise((onCaughtUp, error) =>
          engine.feed({ onCaughtUp }).subscribe({ next: see, error }),
        ),
    ),
    raw: onRaw(() => {}),
  },
};

export const consumer = {
  title: "a durable consumer catches up; raw saves a checkpoint for every 1,000 events",
  ratios: [
    { of: "foldwork", to: "raw" },
    { of: "foldwork", to: "emmett", least: 20 },
  ],
  peers: {
    emmett: async ({ path, scaled }) =>
      (await loadPeer("emmett-sqlite")).consume(path, scaled(20_000)),
  },
  contenders: {
    foldwork: onEngine((engine, see) => engine.consume({ name: "bench" }, see).waitFor()),
    raw: onRaw((db, seq) => db.pragma(`user_version = ${seq}`)),
  },
};

function onEngine(read) {
  return async ({ path, scaled }) => {
    await fillLog(path, scaled(size));
    const engine = await openEngine({ store: sqlite(path) });
    const figures = await timeReading(scaled(size), (see) => read(engine, see));
    await engine.close();
    return figures;
  };
}

function onRaw(afterPage) {
  return ({ path, scaled }) => {
    const filler = openRaw(path);
    filler.fill(scaled(size));
    filler.db.close();
    const raw = openRaw(path);
    return timeReading(scaled(size), (see) => {
      for (
        let page = raw.eventsAfter(0);
        page.length > 0;
        page = raw.eventsAfter(page.at(-1).seq)
      ) {
        for (const event of page) see(event);
        afterPage(raw.db, page.at(-1).seq);
      }
    });
  };
}
