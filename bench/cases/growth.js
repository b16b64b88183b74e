// The common calls must not slow down with items that are finished, gated or snoozed.
import assert from "node:assert/strict";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { percentile } from "../measure.js";

const sizes = { tenth: 100_000, all: 1_000_000 };
const calls = ["get", "ready", "claimNext", "link", "close", "open"];
const unitOf = (call) => `ms for ${call}`;
const idOf = (index) => `item-${index}`;

export const growth = {
  title: "calls beside 1,000,000 items, or a tenth: 70% finished, 15% gated, 10% snoozed",
  long: true,
  ratios: calls.map((call) => ({ of: "all", to: "tenth", unit: unitOf(call), most: 2 })),
  async fill({ filled, scaled }) {
    for (const [name, size] of Object.entries(sizes)) await fill(filled(name), scaled(size));
  },
  contenders: Object.fromEntries(
    Object.entries(sizes).map(([name, size]) => [
      name,
      ({ filled, scaled }) => measure(filled(name), scaled(size), scaled(200)),
    ]),
  ),
};

/** Those that are not ready have the higher priority, so a scan in order would meet them first. */
function itemAt(index) {
  const item = { id: idOf(index), title: `Task ${index}`, priority: "high" };
  const place = index % 20;
  if (place === 0) return { ...item, priority: "low" };
  if (place < 3) return { ...item, snoozedUntil: "2100-01-01T00:00:00Z" };
  if (place < 6) return { ...item, blockedBy: [idOf(index - place + 1)] };
  return { ...item, status: "completed" };
}

async function fill(path, count) {
  const engine = await openEngine({ store: sqlite(path) });
  for (let from = 0; from < count; from += 2000) {
    const length = Math.min(2000, count - from);
    await engine.items.import(Array.from({ length }, (_, at) => itemAt(from + at)));
  }
  await engine.close();
}

async function measure(path, count, repeats) {
  const times = Object.fromEntries(calls.map((call) => [call, []]));
  const timed = async (call, work) => {
    const began = performance.now();
    const result = await work();
    times[call].push(performance.now() - began);
    return result;
  };
  const engine = await openEngine({ store: sqlite(path) });
  const { items, edges } = engine;
  const head = await engine.head();
  for (let repeat = 0; repeat < repeats; repeat++) {
    const far = ((head + repeat) * 7919) % count;
    assert.equal((await timed("get", () => items.get(idOf(far)))).id, idOf(far));
    // One comes for the one that goes, so every round finds as many ready.
    await items.create({ title: "New", priority: "low" });
    const { rows } = await timed("ready", () => items.ready({ limit: 10 }));
    const { id, lease } = await timed("claimNext", () => items.claimNext({ owner: "bench" }));
    assert.equal(id, rows[0].id);
    const gated = idOf(far - (far % 20) + 3);
    await timed("link", () => edges.link({ kind: "blocks", from: id, to: gated }));
    const closed = await timed("close", () => items.close(id, { token: lease.token }));
    assert.equal(closed.status, "completed");
  }
  await engine.close();
  for (let repeat = 0; repeat < repeats / 4; repeat++) {
    const opened = await timed("open", async () => {
      const fresh = await openEngine({ store: sqlite(path) });
      assert.ok(await fresh.items.get(idOf(0)));
      return fresh;
    });
    await opened.close();
  }
  return Object.fromEntries(calls.map((call) => [unitOf(call), percentile(times[call], 0.5)]));
}
