import { describe, expect, test } from "vitest";
import { jobsOn } from "../support/jobs.ts";
import { stores } from "../support/stores.ts";
import { holding } from "../support/workers.ts";

const epic = {
  epic: {},
  story: { parent: "epic" },
  a: { parent: "story" },
  b: { parent: "story" },
  c: { parent: "epic" },
  other: {},
};

describe.each(stores)("a cascade on $name", (store) => {
  test.each([
    ["block", () => ({}), "blocked"],
    ["update", (inMs) => ({ snoozedUntil: inMs(1000) }), "open"],
    ["close", () => ({ status: "cancelled" }), "cancelled"],
  ])(
    "of %s reaches every live descendant, and aborts its handler",
    async (method, options, status) => {
      const { items, ready, start, inMs, eventsOf } = await jobsOn(store, epic);
      const { handler, called } = holding();
      const { worker } = start(handler, { graceMs: 5000 });
      const { signal } = await called(1);
      const events = await eventsOf(() =>
        items[method]("epic", { ...options(inMs), cascade: true }),
      );
      expect(events.filter(({ type }) => type === "item.ready")).toEqual([]);
      await expect.poll(() => signal.aborted).toBe(true);
      expect(await ready()).toMatchObject(["other"]);
      expect(await items.get("a")).toMatchObject({ status, attempts: 0 });
      await worker.stop({ graceMs: 0 });
    },
  );

  test("that is lifted frees only what it held", async () => {
    const { items, ready, lease } = await jobsOn(store, { ...epic, d: { parent: "epic" } });
    await items.submit("d", { token: (await lease("d")).token });
    await items.block("a", { reason: "own" });
    await items.block("story", { cascade: true });
    await items.block("epic", { cascade: true });
    await items.block("c", { reason: "later" });
    await items.unblock("epic");
    expect(await ready()).toEqual(["other"]);
    expect((await items.get("d")).status).toBe("in_review");
    await items.unblock("story");
    expect(await ready()).toEqual(["b", "other"]);
    expect(await items.get("a")).toMatchObject({ status: "blocked", reason: "own" });
    expect(await items.get("a")).not.toHaveProperty("holds");
  });

  test("of a snooze moves with it, and leaves a descendant its own", async () => {
    const { items, inMs } = await jobsOn(store, epic);
    const snoozes = async () => [
      (await items.get("a")).snoozedUntil,
      (await items.get("b")).snoozedUntil,
    ];
    await items.update("a", { snoozedUntil: inMs(2000) });
    await items.update("epic", { snoozedUntil: inMs(3000), cascade: true });
    expect(await snoozes()).toEqual([inMs(3000), inMs(3000)]);
    await items.update("epic", { snoozedUntil: inMs(1000) });
    expect(await snoozes()).toEqual([inMs(2000), inMs(1000)]);
    await items.update("epic", { snoozedUntil: null });
    expect(await snoozes()).toEqual([inMs(2000), null]);
  });

  test("ends with the item that it came from", async () => {
    const { items, ready, refused } = await jobsOn(store, epic);
    await refused("invalid_input", () => items.close("epic", { cascade: true, force: true }));
    await items.block("epic", { cascade: true });
    await items.close("epic", { status: "cancelled" });
    expect(await ready()).toEqual(["a", "b", "c", "other"]);
  });
});
