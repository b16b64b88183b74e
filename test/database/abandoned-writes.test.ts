// A command is given up between two statements on its typed tables, while the commit that it
// shares with another command stays open.
import { setImmediate } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { intercepted } from "../support/intercept.js";
import { drop, dropEverywhere, levels, linkedTables, put } from "../support/linked-tables.js";
import { gate } from "../support/observe.ts";
import { commandThat } from "../support/spending.js";
import { stores } from "../support/stores.ts";

const family = [put("customers", "x"), put("orders", "x", "x"), put("lines", "x", "x")];

describe.each(stores)("an abandoned command on $name", (store) => {
  /** Gives the tables' rows, or nothing if the event takes fewer statements than that. */
  async function abandonAt(statement, event, { prepare, meanwhile = [] }) {
    const site = await store.site();
    await site.open();
    const { projection, contents, prefix } = await linkedTables(site, "no action");
    const controller = new AbortController();
    const [mayAnswer, answered] = [gate(), gate()];
    let left = Number.POSITIVE_INFINITY;
    const delaying = (transaction) => async (use) => {
      const isLast = --left === 0;
      try {
        return await transaction.withClient(use);
      } finally {
        if (isLast) {
          controller.abort();
          await mayAnswer.opened;
          answered.open();
        }
      }
    };
    const engine = await site.open({
      projections: levels.map((level) => projection(level)),
      store: intercepted(site.store(), (connection) => ({
        write: (use, ...rest) =>
          connection.write((one) => use({ ...one, withClient: delaying(one) }), ...rest),
      })),
    });
    await engine.append(family);
    await prepare?.(site, prefix);

    const execute = (run, options = {}) => engine.execute(commandThat(run), {}, options);
    const work = async ({ emit }) => {
      left = statement;
      await emit(event);
      left = Number.POSITIVE_INFINITY;
    };
    const [first, second] = await Promise.allSettled([
      execute(work, { signal: controller.signal }),
      execute(async ({ emit }) => {
        for (const one of meanwhile) await emit(one);
        mayAnswer.open();
        if (controller.signal.aborted) await answered.opened;
        await setImmediate();
        await emit(put("customers", "y"));
      }),
    ]);
    expect(second.status).toBe("fulfilled");
    return first.status === "rejected" ? contents() : undefined;
  }

  test("deletes no row that waited for its children", async () => {
    const meanwhile = [drop("lines", "x"), drop("orders", "x")];
    let statement = 1;
    for (; ; statement++) {
      const rows = await abandonAt(statement, dropEverywhere("x"), { meanwhile });
      if (!rows) break;
      expect(rows, `after statement ${statement}`).toEqual([["x", "y"], [], []]);
    }
    expect(statement).toBeGreaterThan(5);
  });

  test("writes nothing while it waits behind another's statement", async () => {
    const site = await store.site();
    await site.open();
    const { projection, contents } = await linkedTables(site, "no action");
    let atStatement: (() => void) | undefined;
    const hooked = (transaction) => (use) => {
      const answer = transaction.withClient(use);
      atStatement?.();
      return answer;
    };
    const engine = await site.open({
      projections: [projection("customers")],
      store: intercepted(site.store(), (connection) => ({
        write: (use, ...rest) =>
          connection.write((one) => use({ ...one, withClient: hooked(one) }), ...rest),
      })),
    });
    await engine.append(put("customers", "first"));

    const add = (id) => {
      const controller = new AbortController();
      const run = ({ emit }) => {
        atStatement = id === "kept" ? undefined : () => controller.abort();
        return emit(put("customers", id));
      };
      return engine.execute(commandThat(run), {}, { signal: controller.signal }).then(
        () => id,
        ({ code }) => code,
      );
    };
    const outcomes = await Promise.all(["a", "b", "c", "kept"].map(add));
    expect(outcomes).toEqual(["aborted", "aborted", "aborted", "kept"]);
    expect((await contents())[0]).toEqual(["first", "kept"]);
  });

  test("does not insert a row that its update did not find", async () => {
    const prepare = (site, prefix) => site.sql(`delete from ${prefix}lines`);
    const rows = await abandonAt(1, put("lines", "x", "x", "abandoned"), { prepare });
    expect(rows?.flat().join()).not.toContain("abandoned");
  });
});
