import { describe, expect, test } from "vitest";
import { range } from "../support/observe.ts";
import { spending } from "../support/spending.js";
import { collect, stores } from "../support/stores.ts";

const refusal = { code: "corrupt", message: expect.stringMatching(/"audit.*damaged.*reset/) };

describe.each(stores)("a consumer whose checkpoint is damaged, on $name", (store) => {
  /** The consumer has handled three of eight events, and its row says seven. */
  async function setUp(options = {}) {
    const site = await store.site();
    const engine = await site.open({ onError: () => {} });
    const seqs = [];
    const start = () => engine.consume({ name: "audit", ...options }, ({ seq }) => seqs.push(seq));
    const damage = () => site.sql("update foldwork_consumers set checkpoint = checkpoint | 4");
    await engine.append(spending(3));
    const running = start();
    await running.waitFor();
    return { site, engine, seqs, start, running, damage };
  }

  async function damaged(options = {}) {
    const made = await setUp(options);
    await made.running.stop();
    await made.engine.append(spending(5));
    await made.damage();
    return made;
  }

  test.each([{}, { transactional: true }, { partitions: 2 }])(
    "skips nothing, and goes on after a reset, with %j",
    async (options) => {
      const { engine, seqs, start } = await damaged(options);
      await expect(start().done).rejects.toMatchObject(refusal);
      expect(seqs).toHaveLength(3);

      await engine.consumers.reset("audit", { to: 3 });
      await start().waitFor();
      expect(seqs.sort()).toEqual(range(1, 8));
      expect((await engine.verify()).ok).toBe(true);
    },
  );

  test("stops if it is running", async () => {
    const { running, damage } = await setUp();
    await damage();
    await expect(running.done).rejects.toMatchObject(refusal);
  });

  test("is named by verify, status and the list, and is not exported", async () => {
    const { engine } = await damaged();
    expect((await engine.verify()).differences).toEqual([
      { kind: "consumer", realm: "default", namespace: "default", message: refusal.message },
    ]);
    expect((await engine.status()).problems).toMatchObject([{ kind: "consumer_damaged" }]);
    expect((await engine.consumers.list()).rows).toMatchObject([{ checkpoint: 0, fault: refusal }]);
    await expect(collect(engine.export())).rejects.toMatchObject(refusal);
  });

  test("holds back a compaction, leaves other consumers alone, and can be removed", async () => {
    const { engine } = await damaged();
    const other = engine.consume({ name: "other" }, () => {});
    await other.waitFor();
    const { heldBy } = await engine.compact({ before: new Date("2100-01-01"), dryRun: true });
    expect(heldBy).toMatchObject([{ name: "audit", checkpoint: 0 }]);

    await engine.consumers.remove("audit");
    expect((await engine.verify()).ok).toBe(true);
  });
});
