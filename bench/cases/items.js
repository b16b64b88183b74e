import assert from "node:assert/strict";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { timeCalls } from "../measure.js";
import { loadPeer } from "../peers.js";
import { itemOf } from "../workload.js";

const size = 9000;

const plainjobAt =
  (synchronous) =>
  async ({ path, scaled }) =>
    (await loadPeer("plainjob")).work(path, 64, scaled(size), synchronous);

export const items = {
  title: "create, claim and close an item, 64 at a time",
  ratios: [
    { of: "foldwork", to: "plainjob", least: 2.5 },
    { of: "foldwork", to: "plainjob at NORMAL" },
  ],
  peers: { plainjob: plainjobAt("full"), "plainjob at NORMAL": plainjobAt("normal") },
  contenders: { foldwork: ({ path, scaled }) => workItems(sqlite(path), scaled(size)) },
};

export const requestIds = {
  title:
    "create, claim and close an item, 64 at a time, with a request id for each command or without",
  ratios: [{ of: "with", to: "without", least: 0.7 }],
  contenders: {
    without: ({ path, scaled }) => workItems(sqlite(path), scaled(size)),
    with({ path, scaled }) {
      let made = 1e9;
      return workItems(sqlite(path), scaled(size), 64, () => ({ requestId: `request-${made++}` }));
    },
  },
};

export async function workItems(store, count, callers = 64, optionsOf = () => undefined) {
  const engine = await openEngine({ store });
  const work = async (index) => {
    await engine.items.create(itemOf(index), optionsOf());
    const claim = { owner: "agent:a", leaseMs: 60_000, ...optionsOf() };
    const { id, lease } = await engine.items.claimNext(claim);
    await engine.items.close(id, { token: lease.token, ...optionsOf() });
  };
  const { figures, calls } = await timeCalls(callers, count, work);
  assert.equal((await engine.items.counts()).completed, calls);
  await engine.close();
  return figures;
}

/** One caller, which has `size` items in hand at once. */
export async function workInBatches(store, count, size) {
  const engine = await openEngine({ store });
  const work = async (batch) => {
    await engine.items.createMany(
      Array.from({ length: size }, (_, at) => itemOf(batch * size + at)),
    );
    const held = await engine.items.claimMany({ owner: "agent:a", leaseMs: 60_000, limit: size });
    await Promise.all(held.map(({ id, lease }) => engine.items.close(id, { token: lease.token })));
  };
  const { figures, calls } = await timeCalls(1, Math.ceil(count / size), work);
  assert.equal((await engine.items.counts()).completed, calls * size);
  await engine.close();
  return { "per second": figures["per second"] * size };
}
