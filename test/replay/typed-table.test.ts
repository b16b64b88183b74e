import fc from "fast-check";
import { remove } from "foldwork";
import { expect, test } from "vitest";
import { createTables, typedSpend } from "../support/application.js";
import { sized } from "../support/sizes.ts";
import { spent } from "../support/spending.js";
import { stores } from "../support/stores.ts";

const expense = fc.record({
  realm: fc.constantFrom("a", "b"),
  team: fc.constantFrom("core", "web"),
  cents: fc.constantFrom(-1, -1, 1, 1, 60),
});
const step = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({
      kind: fc.constantFrom("together", "whole", "thrown", "elsewhere"),
      expenses: fc.array(expense, { maxLength: 4 }),
    }),
  },
  fc.record({ kind: fc.constantFrom("rebuild", "upgrade", "restart") }),
);

function reduce(row, { data }) {
  row.cents += data.cents;
  if (row.cents === 0) return remove;
}

/** The totals after an expense, or `undefined` if the table's constraint refuses it. */
function after(totals, { realm, team, cents }) {
  const id = `${realm}/${team}`;
  const sum = (totals?.[id] ?? 0) + cents;
  return totals && sum < 100 ? { ...totals, [id]: sum } : undefined;
}

test.each(stores)(
  "a typed table always equals its projection's rows on $name",
  async (store) => {
    const property = fc.asyncProperty(
      fc.array(step, { minLength: 6, maxLength: 14 }),
      fc.boolean(),
      async (steps, background) => {
        const site = await store.site();
        const unaware = await site.open();
        const tables = await createTables(site);
        let [version, model] = [1, {}];
        const projection = () => typedSpend(tables, { version, reduce, background });
        const open = () => site.open({ projections: [projection()] });
        let engine = await open();
        const append = (on, { realm, team, cents }) =>
          on.scope({ realm }).append(spent(team, cents));
        // Where no command folds the event, nothing can refuse it, so only those that fit are sent.
        const fitting = (expenses) => {
          let totals = model;
          return expenses.filter((one) => {
            const next = after(totals, one);
            totals = next ?? totals;
            return next;
          });
        };
        const each = async (on, expenses) => {
          await Promise.allSettled(expenses.map((one) => append(on, one)));
          model = fitting(expenses).reduce(after, model);
        };
        const restart = async () => {
          await engine.close();
          engine = await open();
        };
        const perform = {
          together: (expenses) => each(engine, expenses),
          elsewhere: (expenses) => each(unaware, fitting(expenses)),
          async whole(expenses, end = () => {}) {
            const kept = await engine
              .transaction(async (tx) => {
                for (const one of expenses) await append(tx, one);
                await tx.projection(projection()).count();
                await end();
              })
              .then(
                () => true,
                () => false,
              );
            if (kept) model = expenses.reduce(after, model);
          },
          thrown: (expenses) => perform.whole(expenses, () => Promise.reject(new Error("no"))),
          rebuild: () => engine.rebuild(["spend"]),
          upgrade: () => restart(version++).then(() => engine.append([])),
          restart,
        };
        for (const { kind, expenses = [] } of steps) {
          await perform[kind](background ? fitting(expenses) : expenses);
          const expected = Object.entries(model)
            .filter(([, cents]) => cents !== 0)
            .sort();
          const typed = await engine.db.select().from(tables.totals).orderBy(tables.totals.id);
          expect(typed).toEqual(
            expected.map(([id, cents]) => ({ id, cents, note: `v${version}` })),
          );
          const { rows } = await engine.projection(projection()).list({ allRealms: true });
          expect(rows.map(({ realm, key, row }) => [`${realm}/${key}`, row.cents])).toEqual(
            expected,
          );
        }
        expect((await engine.verify()).differences).toEqual([]);
        await Promise.all([engine.close(), unaware.close()]);
      },
    );
    await fc.assert(property, {
      seed: 1,
      numRuns: sized({ quick: 10, full: 200 }),
      includeErrorInReport: true,
    });
  },
  sized({ quick: 120_000, full: 1_800_000 }),
);
