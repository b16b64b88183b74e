// A step must cost what its own edges cost, however large its run is.
import assert from "node:assert/strict";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";

const size = 10_000;
const unit = "ms per step";
const cpuUnit = "ms of CPU per step";
const effect = "mutating";
const numbers = (count) => Array.from({ length: count }, (_, at) => at);

export const runsChain = bySize("a chain of 10,000 steps", (count) =>
  numbers(count).map((at) => ({ id: `s${at}`, effect, needs: at > 0 ? [`s${at - 1}`] : [] })),
);

export const runsWide = bySize("10,000 steps between one root and one join", (count) => {
  const middle = numbers(count).map((at) => ({ id: `s${at}`, effect, needs: ["root"] }));
  const join = { id: "join", effect, needs: middle.map(({ id }) => id) };
  return [{ id: "root", effect }, ...middle, join];
});

export const runsFanOut = bySize("a fan-out of 10,000 and a step that reads it", (count) => [
  { id: "each", effect, fanOut: { items: numbers(count) } },
  { id: "join", effect, needs: ["each"] },
]);

function bySize(what, stepsOf) {
  const contender =
    (count) =>
    async ({ path, scaled }) => {
      const engine = await openEngine({ store: sqlite(path) });
      // The same for both, or the small run alone would pay for cold code and flatter the ratio.
      await drive(engine, stepsOf(scaled(size / 10)));
      const figures = await drive(engine, stepsOf(scaled(count)));
      await engine.close();
      return figures;
    };
  return {
    title: `start and finish ${what}, or a tenth, with an executor that answers at once`,
    long: true,
    ratios: [unit, cpuUnit].map((unit) => ({ of: "all", to: "tenth", unit, most: 2 })),
    contenders: { tenth: contender(size / 10), all: contender(size) },
  };
}

async function drive(engine, steps) {
  let dispatched = 0;
  const executor = {
    dispatch: () => ++dispatched,
    observe: (_, receipt) => ({ kind: "succeeded", output: receipt }),
  };
  const worker = engine.workers.runs({ owner: "bench" }, executor);
  const cpuBefore = process.cpuUsage();
  const began = performance.now();
  const { id } = await engine.runs.start({ steps });
  const { status } = await engine.runs.settled(id);
  const ms = performance.now() - began;
  const { user, system } = process.cpuUsage(cpuBefore);
  await worker.stop();
  assert.equal(status, "completed");
  assert.equal(
    dispatched,
    steps.reduce((sum, { fanOut }) => sum + (fanOut?.items.length ?? 1), 0),
  );
  return { [unit]: ms / dispatched, [cpuUnit]: (user + system) / 1000 / dispatched };
}
