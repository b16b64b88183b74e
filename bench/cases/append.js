import assert from "node:assert/strict";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { inParallel, rate } from "../measure.js";
import { openRaw } from "../raw.js";
import { dataOf, foldedMoves, initial, Moved, reduce, tasks } from "../workload.js";

/** Each contender first does a third as many again, untimed, so that its code is warm. */
export const warmUpOf = (count) => Math.ceil(count / 3);

export function append(callers, size, least) {
  return {
    title: `append with one inline projection, ${callers} at a time`,
    ratios: [{ of: "foldwork", to: "raw", least }],
    contenders: {
      foldwork: ({ path, scaled }) => appendTo(sqlite(path), callers, scaled(size)),
      async raw({ path, scaled }) {
        const raw = openRaw(path);
        const write = (from, to) => {
          for (let next = from; next < to; ) {
            raw.commit(() => {
              for (const end = Math.min(to, next + callers); next < end; next++) {
                const [data, row] = [dataOf(next), initial()];
                reduce(row, { data });
                raw.insert(data);
                raw.upsert(data.id, row);
              }
            });
          }
        };
        const [count, warm] = [scaled(size), warmUpOf(scaled(size))];
        write(0, warm);
        const figures = await rate(count, () => write(warm, warm + count));
        assert.equal(raw.db.prepare("select count(*) from events").pluck().get(), warm + count);
        return figures;
      },
    },
  };
}

export async function appendTo(store, callers, count) {
  const engine = await openEngine({ store, projections: [tasks] });
  const write = (from, to) =>
    inParallel(callers, from, to, (index) => engine.append(Moved.of(dataOf(index))));
  const warm = warmUpOf(count);
  await write(0, warm);
  const figures = await rate(count, () => write(warm, warm + count));
  assert.equal(await foldedMoves(engine), warm + count);
  await engine.close();
  return figures;
}
