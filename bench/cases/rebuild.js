import assert from "node:assert/strict";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { produce } from "immer";
import { rate } from "../measure.js";
import { openRaw } from "../raw.js";
import { fillLog, foldedMoves, initial, reduce, tasks } from "../workload.js";

const size = 1_000_000;
/** Of the whole process, filling the log included. */
const peak = () => ({ "MB at most": (process.resourceUsage().maxRSS * 1024) / 1e6 });

export const rebuild = {
  title: "rebuild 1,000,000 events into 200,000 rows; raw reads, folds and writes a row for each",
  ratios: [{ of: "foldwork", to: "raw", least: 2 }],
  contenders: {
    async foldwork({ path, scaled }) {
      await fillLog(path, scaled(size));
      const engine = await openEngine({ store: sqlite(path), projections: [tasks] });
      const figures = { ...(await rate(scaled(size), () => engine.rebuild(["tasks"]))), ...peak() };
      assert.equal(await foldedMoves(engine), scaled(size));
      await engine.close();
      return figures;
    },
    async raw({ path, scaled }) {
      const raw = openRaw(path);
      raw.fill(scaled(size));
      const read = raw.db.prepare("select row from tasks where id = ?").pluck();
      const fold = (event) => {
        const text = read.get(event.stream);
        raw.upsert(
          event.stream,
          produce(text ? JSON.parse(text) : initial(), (row) => reduce(row, event)),
        );
      };
      const figures = await rate(scaled(size), () => {
        for (
          let page = raw.eventsAfter(0);
          page.length > 0;
          page = raw.eventsAfter(page.at(-1).seq)
        ) {
          raw.commit(() => page.forEach(fold));
        }
      });
      assert.equal(
        raw.db.prepare("select sum(row ->> 'moves') from tasks").pluck().get(),
        scaled(size),
      );
      return { ...figures, ...peak() };
    },
  },
};
