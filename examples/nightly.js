// Makes a backup item at 02:30 every night in Paris, through the night when that time does not exist
// and an outage. A real program starts `engine.workers.schedules({ owner })` in place of the ticks.
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { manualClock } from "foldwork/testing";

const clock = manualClock("2026-03-27T12:00:00Z");
const engine = await openEngine({ store: sqlite(":memory:"), clock });

// Safe at every start: a schedule that is already like this is left alone.
await engine.schedules.upsert({
  id: "nightly",
  trigger: { kind: "cron", expression: "30 2 * * *", timeZone: "Europe/Paris" },
  target: { kind: "item", item: { title: "Back up the database", idPrefix: "backup" } },
});

await tickOn("03-28");
await engine.items.close("backup-1");
// The clocks go from 02:00 to 03:00.
await tickOn("03-29");
// Nobody has closed backup-2, so this night is skipped.
await tickOn("03-30");
await engine.items.close("backup-2");
// Nothing ran for three nights. Only the last of them fires.
await tickOn("04-02");

const paris = new Intl.DateTimeFormat("sv", {
  timeZone: "Europe/Paris",
  dateStyle: "short",
  timeStyle: "short",
});
const { rows } = await engine.schedules.occurrences({ scheduleId: "nightly" });
for (const { ordinal, dueAt, phase, itemId } of rows) {
  const [receipt] = (await engine.schedules.receipts("nightly", { ordinal })).rows;
  const through = receipt?.missed ? ` to ${paris.format(new Date(receipt.missed.to))}` : "";
  const outcome = [phase, itemId, receipt?.failure].filter(Boolean).join(", ");
  console.log(`${paris.format(new Date(dueAt))}${through}: ${outcome}`);
}
await engine.close();

/** @param {string} day */
async function tickOn(day) {
  clock.set(`2026-${day}T04:00:00Z`);
  await engine.schedules.tick();
}
