import { describe, expect, test } from "vitest";
import { beforeWrite } from "../support/intercept.js";
import { statusOf } from "../support/observe.ts";
import { addCentsSlowly, failingOn, spending, spendWith, spent } from "../support/spending.js";
import { stores } from "../support/stores.ts";

const later = spendWith({ background: true });

describe.each(stores)("background projections on $name", (store) => {
  test("one folds after the commit, with nobody reading it", async () => {
    const site = await store.site();
    const engine = await site.open({ projections: [later] });
    await engine.append(spending(3));
    await expect.poll(() => engine.projection(later).lag()).toBe(0);
    await (await site.open()).append(spending(2));
    await expect.poll(() => statusOf(engine, "spend")).toMatchObject({ checkpoint: 5, lag: 0 });
  });

  test("lag counts the events that a table has yet to fold", async () => {
    const site = await store.site();
    const inline = spendWith();
    const engine = await site.open({ projections: [inline] });
    await engine.append(spent("core"));
    await (await site.open()).append(spending(4));
    expect(await engine.projection(inline).lag()).toBe(4);
    await engine.projection(inline).waitFor(5);
    expect(await engine.projection(inline).lag()).toBe(0);
  });

  test("a read, inside a transaction or outside, never sees the lag", async () => {
    const engine = await (await store.site()).open({ projections: [later] });
    await engine.append(spent("core", 1));
    expect(await engine.projection(later).get("core")).toEqual({ cents: 1 });
    await engine.append(spent("core", 2));
    const seen = await engine.transaction(async (tx) => {
      await tx.append(spent("core", 4));
      const first = await tx.projection(later).get("core");
      await tx.append(spent("core", 8));
      return [first, await tx.projection(later).get("core")];
    });
    expect(seen).toEqual([{ cents: 7 }, { cents: 15 }]);
    expect(await engine.projection(later).get("core")).toEqual({ cents: 15 });
  });

  test("what a transaction folded into one is taken back with the transaction", async () => {
    const engine = await (await store.site()).open({ projections: [later] });
    await engine.append(spent("core", 1));
    const refused = engine.transaction(async (tx) => {
      await tx.append(spent("core", 2));
      await tx.projection(later).get("core");
      throw new Error("changed my mind");
    });
    await expect(refused).rejects.toThrow("changed my mind");
    await engine.append(spent("core", 4));
    expect(await engine.projection(later).get("core")).toEqual({ cents: 5 });
    expect((await engine.verify()).differences).toEqual([]);
  });

  test("waitFor a seq that does not exist yet resolves once another engine writes it", async () => {
    const site = await store.site();
    const engine = await site.open({ projections: [later] });
    const reached = engine
      .projection(later)
      .waitFor(2)
      .then(() => statusOf(engine, "spend"));
    const other = await site.open();
    await other.append(spent("core"));
    await other.append(spent("core"));
    expect(await reached).toMatchObject({ checkpoint: 2 });
  });

  test("waitFor gives up when its signal aborts", async () => {
    const engine = await (await store.site()).open({ projections: [later] });
    const stop = new AbortController();
    const waiting = engine.projection(later).waitFor(1, { signal: stop.signal });
    stop.abort();
    await expect(waiting).rejects.toMatchObject({ code: "aborted" });
  });

  test("a reducer that throws in the background fails no append", async () => {
    const failing = spendWith({ background: true, reduce: failingOn(13) });
    const engine = await (await store.site()).open({ projections: [failing] });
    expect(await engine.append(spent("core", 13))).toEqual({ seq: 1 });
    await expect
      .poll(() => statusOf(engine, "spend"))
      .toMatchObject({ checkpoint: 0, fault: { code: "projection_failed", seq: 1 } });
  });

  test("one that is far behind is caught up in slices before a transaction reads it", async () => {
    const site = await store.site();
    const writer = await site.open();
    for (let batch = 0; batch < 3; batch++) await writer.append(spending(1000, 1));
    const slow = spendWith({ background: true, reduce: addCentsSlowly });
    // Where its table stands as each transaction begins.
    const checkpoints = [];
    const note = ({ state }) =>
      checkpoints.push(state.catalog.find(({ name }) => name === "spend")?.checkpoint);
    const engine = await site.open({
      store: beforeWrite(site.store(), "commit", note),
      projections: [slow],
    });
    const row = await engine.transaction((tx) => tx.projection(slow).get("t0"));
    expect(row).toEqual({ cents: 3 * 500_500 });
    expect(checkpoints.slice(0, 3)).toEqual([undefined, 0, 1000]);
  });
});
