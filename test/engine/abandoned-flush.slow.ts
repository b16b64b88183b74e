// A transaction is given up while its rows are on their way to the store.
import { describe, expect, test } from "vitest";
import { intercepted } from "../support/intercept.js";
import { range } from "../support/observe.ts";
import { allItems, stores } from "../support/stores.ts";

describe.each(stores)("on $name", (store) => {
  test("an aborted transaction leaves none of its rows, however many bytes they have", async () => {
    const site = await store.site();
    const controller = new AbortController();
    const abortsInFlush = (transaction) => (entry) => {
      const table = transaction.table(entry);
      const apply = (changes) => {
        if (changes.putRows.length > 100) controller.abort();
        return table.apply(changes);
      };
      return { ...table, apply };
    };
    const engine = await site.open({
      store: intercepted(site.store(), (connection) => ({
        write: (use, ...rest) =>
          connection.write((one) => use({ ...one, table: abortsInFlush(one) }), ...rest),
      })),
    });
    await engine.items.create({ id: "kept", title: "Kept" });

    const work = async (tx) => {
      for (const n of range(1, 300))
        await tx.items.create({ title: `Item ${n}`, data: "x".repeat(40_000) });
      await tx.items.counts();
    };
    const given = engine.transaction(work, { signal: controller.signal, timeoutMs: 60_000 });
    await expect(given).rejects.toMatchObject({ code: "aborted" });
    await engine.items.create({ id: "later", title: "Later" });

    const other = await site.open();
    expect((await allItems(other)).map(({ id }) => id)).toEqual(["kept", "later"]);
    expect(await other.items.counts()).toMatchObject({ open: 2 });
    expect((await other.verify()).differences).toEqual([]);
  });
});
