// A user's events and projection, in plain JavaScript so that tests and their processes share them.
import { defineCommand, defineEvent, defineProjection } from "foldwork";
import { z } from "zod";

export const Spent = defineEvent({
  type: "cost.spent",
  schema: z.object({ team: z.string(), cents: z.number() }),
  stream: ({ team }) => `team/${team}`,
});

export const Noted = defineEvent({
  type: "note.taken",
  schema: z.object({ value: z.unknown() }),
  stream: () => "notes",
});

export const spent = (team, cents = 1) => Spent.of({ team, cents });
export const noted = (value = null) => Noted.of({ value });

/** `count` events, spread over `teams` teams. */
export const spending = (count, teams = 7) =>
  Array.from({ length: count }, (_, index) => spent(`t${index % teams}`, index + 1));

export function addCents(row, event) {
  row.cents += event.data.cents;
}

/** Cents per team. */
export function spendWith({ reduce = addCents, ...options } = {}) {
  return defineProjection({
    name: "spend",
    version: 1,
    initial: () => ({ cents: 0 }),
    indexes: { byCents: { by: (row) => [row.cents], counted: true } },
    ...options,
  }).on(Spent, { key: (event) => event.data.team, reduce });
}

export const spend = spendWith();

/** A reducer that throws on one amount. */
export const failingOn = (cents) => (row, event) => {
  if (event.data.cents === cents) throw new Error(`cannot add ${cents}`);
  addCents(row, event);
};

/** Its first event outlasts a slice, so a replay of more than a page takes several transactions. */
export function addCentsSlowly(row, event) {
  if (event.seq === 1) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 101);
  addCents(row, event);
}

/** A command that does whatever `run` does. */
export const commandThat = (run) => defineCommand({ name: "custom", input: z.unknown(), run });

/** What `spend` should hold, worked out without the engine. */
export function plainFold(events) {
  const totals = {};
  for (const { type, data } of events) {
    if (type === Spent.type) totals[data.team] = (totals[data.team] ?? 0) + data.cents;
  }
  return totals;
}

/** What it does hold, in the same shape. */
export async function totalsOf(view, projection = spend) {
  const totals = {};
  for (let after, first = true; first || after; first = false) {
    const page = await view.projection(projection).list({ after, limit: 1000 });
    for (const { key, row } of page.rows) totals[key] = row.cents;
    after = page.next;
  }
  return totals;
}
