// A store with much to forget, and the ways to forget it. Tests and their processes share them.
import { setTimeout } from "node:timers/promises";
import { defineProjection, ItemCreated } from "foldwork";
import { noted } from "../support/spending.js";

const count = 400;
const idsOf = (prefix) => Array.from({ length: count }, (_, index) => `${prefix}-${index + 1}`);

export const titles = defineProjection({
  name: "titles",
  version: 1,
  followsCompaction: true,
  initial: () => ({ title: "" }),
}).on(ItemCreated, { reduce: (row, { data }) => void Object.assign(row, { title: data.title }) });

export async function fill(engine) {
  const gone = engine.scope({ realm: "gone" });
  const add = async (id, index) => {
    await engine.items.create({ id, title: "to compact" });
    await engine.items.create({ id: `live-${index + 1}`, title: "to redact" });
    await gone.items.create({ id, title: "to erase" });
    await engine.append(noted(index));
    await engine.items.close(id);
  };
  await Promise.all(idsOf("done").map(add));
}

export const forget = {
  definitions: { projections: [titles] },
  compact: (engine, archive) => engine.compact({ before: "2100-01-01T00:00:00Z", archive }),
  redact: (engine) => engine.redact({ streams: idsOf("item/live") }),
  erase: (engine) => engine.eraseRealm("gone"),
  async policy(engine, archive) {
    engine.workers.mailboxes({ owner: "w" }, () => {});
    await engine.retention.set({ items: 3_600_000, archive });
    const isDone = async () =>
      (await engine.items.counts()).completed === 0 &&
      (await engine.status()).forgotten.stale.length === 0;
    while (!(await isDone())) await setTimeout(50);
  },
};
