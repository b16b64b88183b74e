import { defineProjection, replace } from "foldwork";
import { describe, expect, test } from "vitest";
import { commandThat, noted, Spent, spending, spent } from "../support/spending.js";
import { collect, stores } from "../support/stores.ts";

const centsIn = async (view, options?) =>
  (await collect(view.events({ stream: "team/t0", ...options }))).map(({ data }) => data.cents);

describe.each(stores)("reading a stream on $name", (store) => {
  test("a command and a transaction see what they have emitted, and only their scope", async () => {
    const engine = await (await store.site()).open();
    await engine.append([spent("t0", 1), noted()]);
    await engine.scope({ realm: "other" }).append(spent("t0", 9));
    const command = commandThat(async ({ view, emit }) => {
      await emit(spent("t0", 2));
      return centsIn(view);
    });
    expect(await engine.execute(command, null)).toEqual([1, 2]);
    await engine.transaction(async (tx) => {
      await tx.append(spent("t0", 3));
      expect(await centsIn(tx, { after: 1, types: [Spent] })).toEqual([2, 3]);
      expect(await centsIn(tx, { types: ["note.*"] })).toEqual([]);
      await expect(centsIn(tx, { stream: undefined })).rejects.toThrow("stream");
    });
  });

  test("a loop over a long stream may append to it, and still ends", async () => {
    const engine = await (await store.site()).open();
    await engine.append(spending(300, 1));
    await engine.transaction(async (tx) => {
      for await (const { data } of tx.events({ stream: "team/t0" }))
        await tx.append(spent("t0", -data.cents));
    });
    const cents = await centsIn(engine);
    expect(cents.length).toBe(600);
    expect(cents.reduce((a, b) => a + b)).toBe(0);
  });

  test("the past shows it as it was, and a watch follows it", async () => {
    const engine = await (await store.site()).open();
    await engine.append(spent("t0", 1));
    const answers = [];
    engine.watch(centsIn).subscribe((cents) => answers.push(cents));
    await expect.poll(() => answers).toEqual([[1]]);
    await engine.append(spent("t0", 2));
    await expect.poll(() => answers).toEqual([[1], [1, 2]]);
    expect(await centsIn(await engine.at({ seq: 1 }))).toEqual([1]);
  });

  test("a reducer replaces its row only by saying so", async () => {
    const base = (name) =>
      defineProjection({ name, version: 1, initial: () => ({ kind: "new", n: 0, tags: ["a"] }) });
    const replaced = base("replaced").on(Spent, {
      reduce: (row) => replace({ kind: "spent", tags: row.tags }),
    });
    const counted = base("counted").on(Spent, { reduce: (row) => row.n++ });
    const engine = await (await store.site()).open({ projections: [replaced, counted] });
    await engine.append([spent("a"), spent("a")]);
    expect(await engine.projection(replaced).get("team/a")).toEqual({ kind: "spent", tags: ["a"] });
    expect(await engine.projection(counted).get("team/a")).toMatchObject({ n: 2 });
    expect((await engine.verify()).ok).toBe(true);
  });
});
