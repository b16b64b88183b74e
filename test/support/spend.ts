// A user's own events, projections and command.
import { defineCommand, defineEvent, defineProjection } from "foldwork";
import { z } from "zod";

export const Spent = defineEvent({
  type: "cost.spent",
  schema: z.object({ team: z.string(), cents: z.number() }),
  stream: ({ team }) => `team/${team}`,
});

export const spent = (team, cents = 1) => Spent.of({ team, cents });

export const spend = defineProjection({
  name: "spend",
  version: 1,
  initial: () => ({ cents: 0 }),
  indexes: { byCents: { by: (row) => [row.cents], counted: true, across: "realms" } },
}).on(Spent, {
  key: (event) => event.data.team,
  reduce(row, event) {
    if (event.data.cents < 0) throw new Error("no refunds");
    row.cents += event.data.cents;
  },
});

/** Takes any value at all, so that only the engine's own checks apply. */
export const Noted = defineEvent({
  type: "note.added",
  schema: z.custom(),
  stream: () => "notes",
});

/** A command that does whatever `run` does. */
export const commandThat = (run) => defineCommand({ name: "custom", input: z.unknown(), run });
