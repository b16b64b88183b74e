// A budget that cannot be overspent. The command reads the balance and emits under one write lock,
// so no other spender, in this process or another, can come between the two.
import { defineCommand, defineEvent, defineProjection, openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { z } from "zod";

const amount = z.object({ team: z.string(), cents: z.int().positive() });
const Granted = defineEvent({
  type: "budget.granted",
  schema: amount,
  stream: (data) => `budget/${data.team}`,
});
const Spent = defineEvent({ type: "budget.spent", schema: amount, stream: Granted.stream });

const balances = defineProjection({
  name: "balances",
  version: 1,
  initial: () => ({ cents: 0 }),
}).on([Granted, Spent], {
  key: ({ data }) => data.team,
  reduce: (row, { type, data }) => {
    row.cents += type === Granted.type ? data.cents : -data.cents;
  },
});

class OverBudget extends Error {}

// The rule lives here, so all spending must go through this command: `append` would not check it.
const spend = defineCommand({
  name: "spend",
  input: amount,
  async run({ view, emit }, { team, cents }) {
    const left = (await view.projection(balances).get(team))?.cents ?? 0;
    if (cents > left) throw new OverBudget(`${team} has only ${left} cents left`);
    await emit(Spent.of({ team, cents }));
  },
});

const engine = await openEngine({ store: sqlite(":memory:"), projections: [balances] });
await engine.append(Granted.of({ team: "core", cents: 1000 }));

const outcomes = await Promise.allSettled(
  Array.from({ length: 20 }, () => engine.execute(spend, { team: "core", cents: 150 })),
);
const paid = outcomes.filter(({ status }) => status === "fulfilled");
const refused = outcomes.filter((one) => "reason" in one && one.reason instanceof OverBudget);
const balance = await engine.projection(balances).get("core");
console.log(`${paid.length} paid, ${refused.length} refused, ${balance?.cents} cents left`);
await engine.close();
