import { describe, expect, test } from "vitest";
import { jobsOn } from "../support/jobs.ts";
import { stores } from "../support/stores.ts";

describe.each(stores)("on $name", (store) => {
  test("a batch is made whole or not at all, and claimed in one transaction", async () => {
    const { items, take, refused, eventsOf } = await jobsOn(store);
    const plan = [
      { id: "a", title: "A" },
      { id: "b", title: "B", parent: "a" },
      { id: "c", title: "C" },
    ];
    expect(
      (await refused("conflict", () => items.createMany([...plan, plan[0]]))).details.index,
    ).toBe(3);
    expect(await items.createMany(plan)).toMatchObject([
      { waitingOn: { children: 1 } },
      { id: "b" },
      { id: "c" },
    ]);
    const [first, second] = await eventsOf(async () => expect(await take()).toEqual(["b", "c"]));
    expect(first.transactionEnd).toBe(second.seq);
  });

  test("an item keeps its output through review, and passes it to what waited for it", async () => {
    const plan = {
      blocker: { completion: "host" },
      item: { blockedBy: ["blocker"] },
      child: { parent: "item" },
      silent: { parent: "item" },
    };
    const { items, lease } = await jobsOn(store, plan);
    await items.finish("blocker", { token: (await lease("blocker")).token, output: "draft" });
    expect(await items.reject("blocker", { reason: "no" })).not.toHaveProperty("output");
    await items.finish("blocker", { token: (await lease("blocker")).token, output: { url: "a" } });
    expect(await items.inputs("item")).toEqual({});
    await items.confirm("blocker", { owner: "host:a" });
    await items.close("child", { output: null });
    await items.close("silent");
    expect(await items.inputs("item")).toEqual({ blocker: { url: "a" }, child: null });
  });

  test("a claim waits for work from a write or from time, and writes nothing meanwhile", async () => {
    const { site, engine, items, clock, inMs } = await jobsOn(store);
    const other = await site.open();
    const claim = (options?) =>
      other.items.claimNext({ owner: "agent:a", waitMs: 60_000, ...options });
    expect(await claim({ waitMs: 20, requestId: "r" })).toBeUndefined();
    expect(await engine.head()).toBe(0);
    const waiting = [claim({ requestId: "r" }), claim()];
    await items.create({ id: "now", title: "Now" });
    await items.create({ id: "later", title: "Later", notBefore: inMs(1000) });
    expect((await Promise.race(waiting)).id).toBe("now");
    clock.advance(1000);
    const [first, second] = await Promise.all(waiting);
    expect([first.id, second.id].sort()).toEqual(["later", "now"]);
    expect(await claim({ requestId: "r" })).toEqual(first);

    await expect(claim({ signal: AbortSignal.timeout(20) })).rejects.toMatchObject({
      code: "aborted",
    });
    const inside = engine.transaction((tx) => tx.items.claimNext({ owner: "agent:a", waitMs: 1 }));
    await expect(inside).rejects.toThrow(/waitMs/);
    const last = claim().catch((error) => error);
    await other.close();
    expect(await last).toMatchObject({ code: "closed" });
  });
});
