// The mean time from claim to completion, for each owner. The reducer takes both times from the
// event, so a replay next year gives the same rows.
import { defineProjection, ItemClosed, openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { manualClock } from "foldwork/testing";

const cycleTime = defineProjection({
  name: "cycleTime",
  version: 1,
  initial: () => ({ completed: 0, totalMs: 0 }),
}).on(ItemClosed, {
  key: ({ data }) => (data.status === "completed" && data.owner ? data.owner : undefined),
  reduce: (row, { at, data }) => {
    row.completed += 1;
    row.totalMs += Date.parse(at) - Date.parse(data.claimedAt ?? at);
  },
});

const minuteMs = 60_000;
const clock = manualClock();
const engine = await openEngine({ store: sqlite(":memory:"), projections: [cycleTime], clock });

for (const { owner, minutes, cancelled } of [
  { owner: "agent:a", minutes: 10 },
  { owner: "agent:b", minutes: 45 },
  { owner: "agent:a", minutes: 30 },
  { owner: "agent:b", minutes: 500, cancelled: true },
]) {
  const { id } = await engine.items.create({ title: "Some work" });
  const { lease } = await engine.items.claim(id, { owner });
  clock.advance(minutes * minuteMs);
  const status = cancelled ? "cancelled" : "completed";
  await engine.items.close(id, { token: lease.token, status });
}

for (const { key, row } of (await engine.projection(cycleTime).list()).rows) {
  const minutes = row.totalMs / row.completed / minuteMs;
  console.log(`${key}: ${row.completed} completed, ${minutes} minutes on average`);
}
await engine.close();
