import assert from "node:assert/strict";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { inParallel, rate } from "../measure.js";
import { warmUpOf } from "./append.js";

export const items = {
  title: "create, claim and close an item, 64 at a time",
  ratios: [],
  contenders: { foldwork: ({ path, scaled }) => workItems(sqlite(path), scaled(9000)) },
};

export async function workItems(store, count, callers = 64) {
  const engine = await openEngine({ store });
  const work = async (index) => {
    await engine.items.create({ title: `Task ${index}`, data: { index } });
    const { id, lease } = await engine.items.claimNext({ owner: "agent:a", leaseMs: 60_000 });
    await engine.items.close(id, { token: lease.token });
  };
  const warm = warmUpOf(count);
  await inParallel(callers, 0, warm, work);
  const figures = await rate(count, () => inParallel(callers, warm, warm + count, work));
  assert.equal((await engine.items.counts()).completed, warm + count);
  await engine.close();
  return figures;
}
