import Database from "better-sqlite3";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { beforeWrite } from "../support/intercept.js";
import { noted, spend, spent, totalsOf } from "../support/spending.js";
import { sqliteStore, stores } from "../support/stores.ts";

const statusesOf = async (promises) =>
  (await Promise.allSettled(promises)).map(({ status }) => status);

describe.each(stores)("a write that fails on $name", (store) => {
  test("fails every command of its commit, and the next commit goes through", async () => {
    const site = await store.site();
    const failures = [];
    const engine = await site.open({
      projections: [spend],
      store: beforeWrite(site.store(), "append", () => {
        if (failures.length > 0) throw failures.pop();
      }),
    });
    await engine.append(spent("a", 1));
    // A commit also ends after a time, which a busy machine must not reach between the two.
    const now = vi.spyOn(performance, "now").mockReturnValue(performance.now());
    onTestFinished(() => now.mockRestore());
    failures.push(new Error("disk on fire"));

    const together = [engine.append(spent("a", 2)), engine.append(spent("b", 4))];

    expect(await statusesOf(together)).toEqual(["rejected", "rejected"]);
    now.mockRestore();
    await engine.append(spent("a", 8));
    expect(await totalsOf(engine)).toEqual({ a: 9 });
    expect(await engine.verify()).toMatchObject({ ok: true, seq: 2 });
  });
});

describe("a SQLite store's writing connection", () => {
  /** These settings belong to one connection, so they can only be reached on the engine's own. */
  async function withWriter() {
    const pragma = vi.spyOn(Database.prototype, "pragma");
    onTestFinished(() => pragma.mockRestore());
    const engine = await (await sqliteStore.site()).open({ projections: [spend] });
    await engine.append(spent("a", 1));
    const [writer] = pragma.mock.contexts;
    return {
      engine,
      pragma: (text) => (writer as Database.Database).pragma(text, { simple: true }),
    };
  }

  test("waits for the disk at every commit", async () => {
    const { pragma } = await withWriter();
    const full = 2;
    expect(pragma("journal_mode")).toBe("wal");
    expect(pragma("synchronous")).toEqual(full);
  });

  test("keeps nothing of a transaction that fills the disk, and writes again once there is room", async () => {
    const { engine, pragma } = await withWriter();
    pragma(`max_page_count = ${Number(pragma("page_count")) + 10}`);

    const filling = engine.transaction(async (tx) => {
      await tx.append(spent("a", 2));
      await tx.append(noted("x".repeat(500_000)));
      await tx.append(spent("b", 4));
    });

    await expect(filling).rejects.toMatchObject({
      code: "storage",
      details: { cause: "SQLITE_FULL" },
    });
    pragma("max_page_count = 1000000");
    await engine.append(spent("a", 8));
    expect(await totalsOf(engine)).toEqual({ a: 9 });
    expect(await engine.verify()).toMatchObject({ ok: true, seq: 2 });
  });
});
