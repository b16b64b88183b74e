// Reads the store through public queries, and holds what must be true of its rows at any moment.
import { deepStrictEqual, equal, ok } from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import * as graph from "../replay/modules/graph.ts";
import { records } from "../replay/modules/records.ts";
import { allRows } from "../support/stores.ts";

/** The rows of one realm, in the shape that the replay suite's generators take. */
export async function look({ now, chosen }, { observer }) {
  const before = now();
  const { seq, items, edges, attention, ready } = await observer.items.snapshot();
  const [counts, readyCount] = [await observer.items.counts(), await observer.items.readyCount()];
  const still = seq === (await observer.head());
  const rowsOf = (theme, list) => (chosen.includes(theme) ? allRows(list) : []);
  const occurrences = await rowsOf("schedules", observer.schedules.occurrences);
  const schedules = await rowsOf("schedules", observer.schedules.list);
  const mailboxes = await rowsOf("mailboxes", observer.mailboxes.list);
  const runsOf = (id) =>
    occurrences
      .filter(({ scheduleId, startedAt }) => scheduleId === id && startedAt)
      .map(({ key, lease }) => ({ key, lease, token: lease?.token ?? 2 }));
  const signalsOf = ({ pending }) => (pending ? [{ state: "pending" }] : []);
  const world = {
    now: now(),
    items: new Map(items.map((item) => [item.id, item])),
    edges,
    attention,
    mailboxes: new Map(mailboxes.map((box) => [box.target, { ...box, signals: signalsOf(box) }])),
    outbox: await rowsOf("outbox", observer.outbox.list),
    schedules: new Map(schedules.map((row) => [row.id, { ...row, runs: runsOf(row.id) }])),
    records: { rows: chosen.includes("records") ? await records.read(observer) : [] },
  };

  const readyAt = (now) => graph.readyItems({ ...world, now }).map(({ id }) => id);
  const expected = readyAt(before);
  // The store's clock runs on while it is read, so an item may fall due in between.
  if (isDeepStrictEqual(expected, readyAt(world.now))) {
    deepStrictEqual(ready, expected, `at ${seq}, ready is [${ready}], not [${expected}]`);
    if (still) equal(readyCount, expected.length, `at ${seq}, ${readyCount} are counted as ready`);
  }
  ok(!graph.deadlocksAmongLive(world, edges), `at ${seq} live items are in a cycle`);
  if (still) checkCounts(counts, items);
  const current = attention.filter(({ status }) => ["active", "paused"].includes(status));
  for (const { id, itemId } of current) {
    ok(graph.isLive(world.items.get(itemId)), `at ${seq}, binding ${id} outlives its item`);
  }
  const taken = current.filter(({ status }) => status === "active").map(({ target }) => target);
  equal(new Set(taken).size, taken.length, `at ${seq} a target has two active bindings`);
  return world;
}

export function checkCounts(counts, rows) {
  for (const status of new Set([...Object.keys(counts), ...rows.map((row) => row.status)])) {
    const { length } = rows.filter((row) => row.status === status);
    equal(counts[status], length, `the count of ${status} is ${counts[status]}, not ${length}`);
  }
}
