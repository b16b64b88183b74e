import { expect, test } from "vitest";
import { range } from "../support/observe.ts";
import { node } from "../support/processes.ts";
import { long, sized } from "../support/sizes.ts";
import { collect, postgresStore } from "../support/stores.ts";
import { onPostgres } from "./support.ts";

onPostgres("four processes on PostgreSQL", () => {
  test("drain one graph, and claim each item once and after its blockers", long, async () => {
    const site = await postgresStore.site();
    const engine = await site.open({ clock: undefined });
    const plan = range(1, sized({ quick: 48, full: 2000 })).map((number) => ({
      id: `task-${number}`,
      title: "Task",
      blockedBy: [number - 8, number - 11].filter((one) => one > 0).map((one) => `task-${one}`),
    }));
    await engine.items.import(plan);
    const workers = range(1, 4).map(() =>
      node(["test/postgres/drain.js", site.address, plan.length]),
    );
    const spoken = ({ stdout, stderr }) => stdout + stderr !== "";
    await expect.poll(() => workers.every(spoken), { timeout: 45_000 }).toBe(true);

    for (const { child } of workers) child.stdin.end();
    for (const worker of workers) {
      expect(await worker.exited).toBe(0);
      expect(worker.stderr).toBe("");
    }

    const ids = plan.map(({ id }) => id).sort();
    const claims = await collect(engine.events({ types: ["item.claimed"] }));
    const closes = await collect(engine.events({ types: ["item.closed"] }));
    const seqOf = (events, id) => events.find(({ data }) => data.id === id).seq;
    expect(workers.flatMap((worker) => worker.lines().slice(1)).sort()).toEqual(ids);
    expect(claims.map(({ data }) => data.id).sort()).toEqual(ids);
    expect(
      plan.filter(({ id, blockedBy }) =>
        blockedBy.some((blocker) => seqOf(closes, blocker) > seqOf(claims, id)),
      ),
    ).toEqual([]);
    expect(workers.filter((worker) => worker.lines().length > 1).length).toBeGreaterThan(1);
    expect((await engine.verify()).differences).toEqual([]);
  });
});
