import { defineProjection } from "foldwork";
import { describe, expect, test } from "vitest";
import { Noted, noted } from "../support/spending.js";
import { collect, stores } from "../support/stores.ts";

const keeper = (name, reduce) =>
  defineProjection({ name, version: 1, initial: () => ({ kept: [] }) }).on(Noted, { reduce });
const copies = keeper("copies", (row, event) => void row.kept.push({ ...event }));

describe.each(stores)("live and replayed folds on $name", (store) => {
  test("a reducer that copies the whole event gives the same text live and rebuilt", async () => {
    const engine = await (await store.site()).open({ projections: [copies] });
    await engine.append([noted({ b: -0, 2: undefined, 1: "\0" }), noted(1e21)]);
    await engine.append(noted(JSON.parse('{"__proto__":{"x":1}}')), {
      actor: "agent:a",
      meta: { trace: [1] },
    });
    await engine.append(noted(), { meta: null });
    const live = await engine.projection(copies).get("notes");
    const logged = await collect(engine.events());
    expect(live.kept).toEqual(logged.map(({ transactionEnd: _, hash: __, ...event }) => event));
    await engine.rebuild();
    expect(JSON.stringify(await engine.projection(copies).get("notes"))).toBe(JSON.stringify(live));
  });

  test("a reducer that keeps a piece of data and changes it later touches no other", async () => {
    const changer = keeper("changer", (row, event) => {
      for (const earlier of row.kept) earlier.list.push(event.seq);
      row.kept.push(event.data.value);
    });
    const engine = await (await store.site()).open({ projections: [changer, copies] });
    await engine.append([noted({ list: [] }), noted({ list: [] })]);
    await engine.append(noted({ list: [] }));
    expect(await engine.projection(changer).get("notes")).toEqual({
      kept: [{ list: [2, 3] }, { list: [3] }, { list: [] }],
    });
    const { kept } = await engine.projection(copies).get("notes");
    expect(kept.map(({ data }) => data.value.list)).toEqual([[], [], []]);
    expect((await engine.verify()).differences).toEqual([]);
  });

  test("a reducer cannot change the event that it is given", async () => {
    const vandal = keeper("vandal", (_, event) => void event.data.value.list.push(1));
    const engine = await (await store.site()).open({ projections: [vandal] });
    await expect(engine.append(noted({ list: [] }))).rejects.toMatchObject({
      code: "projection_failed",
    });
  });
});
