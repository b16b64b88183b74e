import { describe, expect, test, vi } from "vitest";
import { commandThat, spent } from "../support/spending.js";
import { stores } from "../support/stores.ts";
import { typesOf, workOn } from "../support/work.ts";

const once = { requestId: "once" };

describe.each(stores)("requestId on $name", (store) => {
  test("a repeat gives the first result and appends nothing, after a restart and a rebuild", async () => {
    const { site, engine, items } = await workOn(store);
    const dueAt = new Date("2026-02-01T00:00:00Z");
    const first = await items.create({ title: "A", data: { p: 1, q: 2 }, dueAt }, once);
    await items.close(first.id);
    const head = await engine.head();
    await engine.close();
    const again = await site.open();
    await again.rebuild();

    const second = await again.items.create({ dueAt, data: { q: 2, p: 1 }, title: "A", ...once });

    expect(second).toEqual(first);
    expect(await again.head()).toBe(head);
  });

  test("two copies in one commit, and one from another engine, run once", async () => {
    const { site, engine } = await workOn(store);
    const other = await site.open();

    const results = await Promise.all(
      [engine, engine, other].map((one) => one.append(spent("core"), once)),
    );

    expect(results).toEqual([{ seq: 1 }, { seq: 1 }, { seq: 1 }]);
    expect(await engine.head()).toBe(2);
  });

  test("other input or another command under the same id is a conflict", async () => {
    const { engine, items, refused } = await workOn(store, { a: {}, b: {} });
    await items.block("a", once);

    await refused("conflict", () => items.block("b", once));
    await refused("conflict", () => items.close("a", once));
    await refused("conflict", () => engine.transaction(() => {}, once));
  });

  test("a callback's id alone counts, and its result can be looked up", async () => {
    const { engine, inMs } = await workOn(store);
    const second = vi.fn();
    await engine.transaction(() => ({ answer: 42 }), once);

    expect(await engine.transaction(second, once)).toEqual({ answer: 42 });
    expect(second).not.toHaveBeenCalled();
    expect(await engine.request("once")).toMatchObject({
      result: { answer: 42 },
      seq: 1,
      at: inMs(0),
    });
  });

  test("a no-op is recorded, so its repeat stays one", async () => {
    const { items, eventsOf } = await workOn(store);
    const claimNext = () => items.claimNext({ owner: "agent:a", ...once });

    expect(typesOf(await eventsOf(claimNext))).toEqual(["request.recorded"]);
    await items.create({ title: "A" });
    expect(await claimNext()).toBeUndefined();
  });

  test("options count in an argument of their own, too", async () => {
    const { items, eventsOf } = await workOn(store);
    await items.import(["a", "b"].map((id) => ({ id, title: id })));
    const claimNext = () => items.claimNext({ owner: "agent:a" }, once);
    const close = (options) => items.close("b", { reason: "done" }, options);

    expect((await claimNext()).id).toBe("a");
    expect((await claimNext()).id).toBe("a");
    await expect(close({ expectedRevision: 9 })).rejects.toMatchObject({ code: "stale_revision" });
    expect(await eventsOf(() => close({ actor: "user:ada" }))).toMatchObject([
      { actor: "user:ada" },
    ]);
  });

  test("a failure is not recorded, so its id can be tried again", async () => {
    const { engine, items, refused } = await workOn(store);
    await refused("not_found", () => items.close("a", once));
    expect(await engine.request("once")).toBeUndefined();

    await items.create({ id: "a", title: "A" });

    expect((await items.close("a", once)).status).toBe("completed");
  });

  test("an id that a transaction and a command inside it both use is a conflict", async () => {
    const { engine, refused } = await workOn(store);

    const error = await refused("conflict", () =>
      engine.transaction((tx) => tx.append(spent("core"), once), once),
    );

    expect(error.details.requestId).toBe("once");
  });

  test("each namespace has its own ids", async () => {
    const { engine } = await workOn(store);
    await engine.append(spent("core"), once);

    expect(await engine.scope({ namespace: "team" }).append(spent("core"), once)).toEqual({
      seq: 3,
    });
  });

  test("a result that JSON cannot hold fails the whole command", async () => {
    const { engine, refused } = await workOn(store);
    const dated = commandThat(({ emit }) => emit(spent("core")).then(() => ({ on: new Date(0) })));

    const error = await refused("invalid_input", () => engine.execute(dated, null, once));

    expect(error.details.path).toEqual(["on"]);
  });

  test("it is checked before expectedHead, which the first try has made stale", async () => {
    const { engine } = await workOn(store);
    const append = () => engine.append(spent("core"), { ...once, expectedHead: 0 });

    expect(await append()).toEqual({ seq: 1 });
    expect(await append()).toEqual({ seq: 1 });
  });
});

describe.each(stores)("expectedHead and expectedSeq on $name", (store) => {
  test("expectedHead refuses once the log has moved, in any scope", async () => {
    const { engine, items, refused } = await workOn(store);
    const callback = vi.fn();
    await engine.scope({ realm: "abroad" }).append(spent("core"), { expectedHead: 0 });

    const error = await refused("stale_revision", () =>
      items.create({ title: "A", expectedHead: 0 }),
    );
    await refused("stale_revision", () => engine.transaction(callback, { expectedHead: 2 }));

    expect(error.details).toEqual({ expected: 0, actual: 1 });
    expect(callback).not.toHaveBeenCalled();
  });

  test.each(["expectedHead", "expectedSeq"])(
    "of two in one commit with the same %s, the first wins",
    async (key) => {
      const { engine } = await workOn(store);

      const outcomes = await Promise.allSettled(
        [1, 2].map((cents) => engine.append(spent("core", cents), { [key]: 0 })),
      );

      expect(outcomes).toMatchObject([
        { value: { seq: 1 } },
        { reason: { code: "stale_revision" } },
      ]);
    },
  );

  test("expectedSeq looks at one stream of one namespace", async () => {
    const { engine, refused } = await workOn(store);
    await engine.append([spent("core"), spent("web")]);
    await engine.scope({ namespace: "team" }).append(spent("core"), { expectedSeq: 0 });

    const error = await refused("stale_revision", () =>
      engine.append(spent("core"), { expectedSeq: 3 }),
    );
    await refused("invalid_input", () =>
      engine.append([spent("core"), spent("web")], { expectedSeq: 1 }),
    );

    expect(error.details).toEqual({ expected: 3, actual: 1 });
    expect(await engine.append(spent("core"), { expectedSeq: 1 })).toEqual({ seq: 4 });
  });
});
