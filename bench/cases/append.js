import assert from "node:assert/strict";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { rate, timeCalls, warmUpOf } from "../measure.js";
import { loadPeer } from "../peers.js";
import { openRaw } from "../raw.js";
import { dataOf, firstRowOf, foldedMoves, Moved, tasks } from "../workload.js";

/** `least` has the target against each other contender. */
export function append(callers, size, least) {
  return {
    title: `append with one inline projection, ${callers} at a time`,
    ratios: Object.entries(least).map(([to, least]) => ({ of: "foldwork", to, least })),
    peers: {
      emmett: async ({ path, scaled }) =>
        (await loadPeer("emmett-sqlite")).append(path, callers, scaled(3000)),
    },
    contenders: {
      foldwork: ({ path, scaled }) => appendTo(sqlite(path), callers, scaled(size)),
      async raw({ path, scaled }) {
        const raw = openRaw(path);
        const write = (from, to) => {
          for (let next = from; next < to; ) {
            raw.commit(() => {
              for (const end = Math.min(to, next + callers); next < end; next++) {
                const data = dataOf(next);
                raw.insert(data);
                raw.upsert(data.id, firstRowOf(data));
              }
            });
          }
        };
        const [count, warm] = [scaled(size), warmUpOf(scaled(size))];
        write(0, warm);
        const figures = await rate(count, () => write(warm, warm + count));
        assert.equal(raw.db.prepare("select count(*) from events").pluck().get(), warm + count);
        const newest = raw.db.prepare("select max(position) from tasks").pluck().get();
        assert.equal(newest, warm + count - 1);
        return figures;
      },
    },
  };
}

export async function appendTo(store, callers, count) {
  const engine = await openEngine({ store, projections: [tasks] });
  const { figures, calls } = await timeCalls(callers, count, (index) =>
    engine.append(Moved.of(dataOf(index))),
  );
  assert.equal(await foldedMoves(engine), calls);
  await engine.close();
  return figures;
}
