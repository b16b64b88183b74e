// A user's own event, command and projections.
import { deepStrictEqual } from "node:assert";
import fc from "fast-check";
import { defineCommand, defineEvent, defineProjection, remove } from "foldwork";
import { z } from "zod";
import { compare, refuse } from "../tools.ts";

const budgetCents = 2;

const Spent = defineEvent({
  type: "cost.spent",
  schema: z.object({ team: z.string(), cents: z.int() }),
  stream: ({ team }) => `team/${team}`,
});

const totals = (name, background) =>
  defineProjection({
    name,
    version: 1,
    background,
    initial: () => ({ cents: 0, last: null }),
    indexes: { byCents: { by: (row) => [row.cents], counted: true } },
  }).on(Spent, {
    key: (event) => event.data.team,
    reduce(row, event) {
      row.cents += event.data.cents;
      // The whole envelope, so that any field in which live and replay differ shows.
      row.last = event;
      if (row.cents === 0) return remove;
    },
  });

const spend = totals("spend", false);
const spendLater = totals("spend_later", true);

/** It emits before it checks, so a refusal has something to take back. */
const spendWithinBudget = defineCommand({
  name: "spendWithinBudget",
  input: Spent.schema,
  async run({ view, emit }, input) {
    await emit(Spent.of(input));
    const cents = (await view.projection(spendLater).get(input.team))?.cents ?? 0;
    if (cents > budgetCents) throw Object.assign(new Error("over budget"), { code: "over_budget" });
    return cents;
  },
});

const expense = fc.record({
  team: fc.constantFrom("core", "web"),
  cents: fc.constantFrom(-2, -1, -1, 1, 1, 2, 3, 0.5),
});

function record({ spending }, { team, cents }) {
  if (!Number.isInteger(cents)) refuse("invalid_input");
  spending[team] = (spending[team] ?? 0) + cents;
  return spending[team];
}

async function read(view) {
  return {
    inline: (await view.projection(spend).list({ index: "byCents" })).rows,
    background: (await view.projection(spendLater).list({ index: "byCents" })).rows,
    count: await view.projection(spend).count({ index: "byCents" }),
  };
}

export const spending = {
  name: "spending",
  initial: () => ({}),
  projections: [spend, spendLater],

  commands: {
    append: {
      weight: 2,
      args: fc.array(expense, { minLength: 1, maxLength: 3 }),
      run: (api, expenses, options) => api.append(expenses.map(Spent.of), options),
      model(world, expenses) {
        for (const one of expenses) record(world, one);
        return {};
      },
    },
    execute: {
      weight: 2,
      args: expense,
      run: (api, input, options) => api.execute(spendWithinBudget, input, options),
      model(world, input) {
        const cents = record(world, input);
        return cents > budgetCents ? refuse("over_budget") : cents;
      },
    },
  },

  read,

  async check(view, world) {
    const { inline, background, count } = await read(view);
    const expected = Object.entries(world.spending)
      .filter(([, cents]) => cents !== 0)
      .sort((a, b) => a[1] - b[1] || compare(a[0], b[0]));
    deepStrictEqual(
      inline.map(({ key, row }) => [key, row.cents]),
      expected,
    );
    deepStrictEqual([background, count], [inline, expected.length]);
  },
};
