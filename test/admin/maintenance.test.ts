import { describe, expect, test } from "vitest";
import { gate } from "../support/observe.ts";
import { node } from "../support/processes.ts";
import { spend, spent, totalsOf } from "../support/spending.js";
import { stores } from "../support/stores.ts";

const fenced = { code: "maintenance" };

/** Raises the fence, and returns what lowers it. */
async function raise(engine) {
  const [entered, leave] = [gate(), gate()];
  const done = engine.maintenance(({ signal }) => {
    entered.open(signal);
    return leave.opened;
  });
  const signal = await entered.opened;
  return { signal, lower: () => Promise.all([leave.open(), done]) };
}

describe.each(stores)("maintenance on $name", (store) => {
  test("the callback may write and rebuild, and its result comes back", async () => {
    const engine = await (await store.site()).open({ projections: [spend] });
    const result = await engine.maintenance(async () => {
      await engine.transaction((tx) => tx.append(spent("core", 1)));
      await engine.rebuild();
      return engine.append(spent("core", 2));
    });
    expect(result).toEqual({ seq: 2 });
  });

  test("commands that were made before it commit first, even if the last of them is called off", async () => {
    const engine = await (await store.site()).open();
    const caller = new AbortController();
    const first = engine.items.create({ id: "a", title: "A" });
    const last = engine.items.create({ title: "B" }, { signal: caller.signal });
    const seen = engine.maintenance(() => engine.items.get("a"));
    caller.abort();
    await expect(last).rejects.toMatchObject({ code: "aborted" });
    expect(await seen).toEqual(await first);
  });

  test("every write from outside the callback is refused, on any engine, until it ends", async () => {
    const site = await store.site();
    const [engine, other] = [await site.open(), await site.open()];
    const fence = await raise(engine);
    for (const outsider of [engine, other]) {
      await expect(outsider.append(spent("core"))).rejects.toMatchObject(fenced);
      await expect(outsider.items.create({ title: "A" })).rejects.toMatchObject(fenced);
      await expect(outsider.transaction(() => {})).rejects.toMatchObject(fenced);
      await expect(outsider.rebuild()).rejects.toMatchObject(fenced);
      await expect(outsider.maintenance(() => {})).rejects.toMatchObject(fenced);
    }
    await fence.lower();
    expect(await other.append(spent("core"))).toEqual({ seq: 1 });
  });

  test("reads go on, and may catch a projection up", async () => {
    const site = await store.site();
    const engine = await site.open();
    await engine.append(spent("core", 5));
    const fence = await raise(engine);
    expect(await totalsOf(await site.open({ projections: [spend] }))).toEqual({ core: 5 });
    await fence.lower();
  });

  test("a command made before it began is not refused", async () => {
    const engine = await (await store.site()).open();
    const earlier = engine.append(spent("core"));
    expect(await engine.maintenance(() => engine.head())).toBe(1);
    await earlier;
  });

  test("the fence falls when the callback throws", async () => {
    const engine = await (await store.site()).open();
    await expect(engine.maintenance(() => Promise.reject(new Error("no")))).rejects.toThrow("no");
    expect(await engine.append(spent("core"))).toEqual({ seq: 1 });
  });

  test("the fence falls when its engine is closed", async () => {
    const site = await store.site();
    const engine = await site.open();
    const fence = await raise(engine);
    await engine.close();
    expect(fence.signal.reason).toMatchObject({ code: "closed" });
    expect(await (await site.open()).append(spent("core"))).toEqual({ seq: 1 });
    await fence.lower();
  });

  test("a living holder renews the fence", async () => {
    const site = await store.site();
    const other = await site.open();
    const fence = await raise(await site.open());
    site.clock.advance(6000);
    await expect
      .poll(async () => (await other.status()).maintenance)
      .toMatchObject({ expiresAt: "2026-01-01T00:00:16.000Z" });
    site.clock.advance(6000);
    await expect(other.append(spent("core"))).rejects.toMatchObject(fenced);
    await fence.lower();
  });

  test("the fence of a killed process lapses", async () => {
    const site = await store.site();
    const engine = await site.open();
    const holder = node(["test/scripts/maintain.js", site.address, site.clock()]);
    await expect.poll(holder.lines).toEqual(["fenced"]);
    await holder.kill();
    await expect(engine.append(spent("core"))).rejects.toThrow(`:${holder.child.pid}:`);
    site.clock.advance(10_000);
    expect(await engine.append(spent("core"))).toEqual({ seq: 1 });
    expect((await engine.status()).maintenance).toBeNull();
  });

  test("a holder whose fence lapsed and was taken can neither write nor lower it", async () => {
    const site = await store.site();
    const frozen = site.clock();
    const [sleeper, other] = [await site.open({ clock: () => frozen }), await site.open()];
    const [entered, wake] = [gate(), gate()];
    const late = sleeper.maintenance(async () => {
      entered.open();
      await wake.opened;
      await sleeper.append(spent("core"));
    });
    await entered.opened;
    site.clock.advance(10_000);
    const fence = await raise(other);
    wake.open();
    await expect(late).rejects.toMatchObject({ code: "lease_lost" });
    await expect(other.append(spent("core"))).rejects.toMatchObject(fenced);
    await fence.lower();
  });
});
