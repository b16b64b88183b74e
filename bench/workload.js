// Events of about 255 bytes, folded into rows of about 522 under three indexes that all move.
import { defineEvent, defineProjection, openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { z } from "zod";

const states = ["queued", "running", "paused", "checking", "waiting", "done", "failed"];
const note = "n".repeat(183);
const summary = "s".repeat(256);

/** About five events to a row, and recent rows recur. */
export function dataOf(index) {
  const back = (Math.imul(index, 0x9e3779b1) >>> 0) % 1000;
  const row = 1000 + Math.floor(index / 5) - (index % 5 === 0 ? 0 : back);
  const id = `task-${String(row).padStart(8, "0")}`;
  return { id, state: states[index % 7], owner: `agent:${index % 61}`, index, note };
}

export const itemOf = (index) => ({ title: `Task ${index}`, data: { index } });

export const initial = () => ({ state: "", owner: "", index: 0, moves: 0, note: "", summary });

export function reduce(row, { data }) {
  row.state = data.state;
  row.owner = data.owner;
  row.index = data.index;
  row.note = data.note;
  row.moves += 1;
}

export function firstRowOf(data) {
  const row = initial();
  reduce(row, { data });
  return row;
}

export const Moved = defineEvent({
  type: "task.moved",
  schema: z.object({
    id: z.string(),
    state: z.string(),
    owner: z.string(),
    index: z.number(),
    note: z.string(),
  }),
  stream: ({ id }) => id,
});

export const tasks = defineProjection({
  name: "tasks",
  version: 1,
  initial,
  indexes: {
    state: (row) => [row.state],
    owner: (row) => [row.owner],
    index: (row) => [row.index],
  },
}).on(Moved, { reduce });

/** A log of `count` events and no rows. */
export async function fillLog(path, count) {
  const engine = await openEngine({ store: sqlite(path) });
  for (let from = 0; from < count; from += 1000) {
    const length = Math.min(1000, count - from);
    await engine.append(Array.from({ length }, (_, at) => Moved.of(dataOf(from + at))));
  }
  await engine.close();
}

/** How many events the rows have folded between them. */
export async function foldedMoves(engine) {
  let moves = 0;
  let after;
  do {
    const page = await engine.projection(tasks).list({ limit: 1000, after });
    for (const { row } of page.rows) moves += row.moves;
    after = page.next;
  } while (after);
  return moves;
}
