import { describe, expect, test, vi } from "vitest";
import { gate } from "../support/observe.ts";
import { commandThat, failingOn, spendWith, spent } from "../support/spending.js";
import { collect, stores } from "../support/stores.ts";
import { typesOf, workOn } from "../support/work.ts";

const spend = spendWith({ reduce: failingOn(-1) });
const withSpend = (store, plan = {}) => workOn(store, plan, { projections: [spend] });
const codesOf = async (promises) =>
  (await Promise.allSettled(promises)).map(({ reason }) => reason?.code ?? reason ?? "ok");
const streamsOf = async (engine) => (await collect(engine.events())).map(({ stream }) => stream);

describe.each(stores)("group commit on $name", (store) => {
  test("commands sent together run in order, each as a transaction of its own", async () => {
    const { engine, items } = await withSpend(store);

    const [, claimed] = await Promise.all([
      items.create({ id: "a", title: "A" }, { actor: "first" }),
      items.claimNext({ owner: "agent:a" }),
      engine.append([spent("x"), spent("y")], { meta: { third: true } }),
    ]);

    expect(claimed.id).toBe("a");
    const log = await collect(engine.events());
    expect(log.map(({ transactionEnd, actor, meta }) => [transactionEnd, actor ?? meta])).toEqual([
      [2, "first"],
      [2, "first"],
      [3, undefined],
      [5, { third: true }],
      [5, { third: true }],
    ]);
  });

  test("one that is refused halfway leaves no trace among its neighbours", async () => {
    const { engine, items } = await withSpend(store);
    const own = new Error("over budget");
    const regrets = commandThat(async ({ emit, view }) => {
      await emit(spent("core", 100));
      await view.projection(spend).list({ index: "byCents" });
      throw own;
    });

    const codes = await codesOf([
      engine.append(spent("core", 1)),
      engine.execute(regrets, null),
      items.create({ id: "a", title: "A", blockedBy: ["nobody"] }),
      engine.append([spent("web", 10), spent("core", -1)]),
      engine.append(spent("core", 2)),
    ]);

    expect(codes).toEqual(["ok", own, "not_found", "projection_failed", "ok"]);
    expect(codes[1]).toBe(own);
    expect(await engine.head()).toBe(2);
    expect((await engine.projection(spend).list()).rows).toEqual([
      { key: "core", row: { cents: 3 } },
    ]);
    expect((await engine.verify()).differences).toEqual([]);
  });

  test("more commands than one commit takes all land, in order", async () => {
    const { engine } = await withSpend(store);
    const seqs = Array.from({ length: 1200 }, (_, index) => index + 1);

    const results = await Promise.all(seqs.map(() => engine.append(spent("core"))));

    expect(results.map(({ seq }) => seq)).toEqual(seqs);
  });

  test("input that is changed after the call is stored as it was", async () => {
    const { items } = await withSpend(store);
    const input = { title: "A", labels: ["x"], data: { n: [1] } };

    const pending = items.create(input);
    input.labels.push("y");
    input.data.n.push(2);

    expect(await pending).toMatchObject({ labels: ["x"], data: { n: [1] } });
  });
});

describe.each(stores)("a transaction on $name", (store) => {
  test("sees its own writes, which nobody else does until it commits", async () => {
    const { site, engine, items } = await withSpend(store, { a: {} });
    const other = await site.open();
    const [written, checked] = [gate(), gate()];

    const pending = engine.transaction(async (tx) => {
      await tx.items.close("a");
      const seen = await tx.items.counts();
      written.open();
      await checked.opened;
      return seen;
    });
    await written.opened;
    const outside = [await items.get("a"), await other.items.get("a")];
    checked.open();

    expect(outside).toMatchObject([{ status: "open" }, { status: "open" }]);
    expect((await pending).completed).toBe(1);
    expect((await other.items.get("a")).status).toBe("completed");
  });

  test("that throws runs once, writes nothing and passes its error on", async () => {
    const { engine, ready } = await withSpend(store, { a: {} });
    const own = new Error("no");
    const callback = vi.fn(async (tx) => {
      await tx.items.close("a");
      await tx.append(spent("core"));
      await tx.items.ready();
      throw own;
    });

    await expect(engine.transaction(callback)).rejects.toBe(own);

    expect(callback).toHaveBeenCalledOnce();
    expect(await engine.head()).toBe(2);
    expect(await ready()).toEqual(["a"]);
    expect(await engine.projection(spend).get("core")).toBeUndefined();
  });

  test("stays usable after a refusal that it catches, and keeps none of that command", async () => {
    const { engine, ready } = await withSpend(store);

    const codes = await engine.transaction((tx) =>
      codesOf([
        tx.items.create({ id: "a", title: "A" }),
        tx.items.create({ id: "b", title: "B", parent: ["a", "nobody"] }),
        tx.append([spent("core"), spent("core", -1)]),
        tx.append(spent("web")),
      ]),
    );

    expect(codes).toEqual(["ok", "not_found", "projection_failed", "ok"]);
    expect(await streamsOf(engine)).toEqual(["item/a", "item/a", "team/web"]);
    expect(await ready()).toEqual(["a"]);
  });

  test("stamps one time on its events, and its actor unless a command names another", async () => {
    const { engine, clock, inMs } = await withSpend(store);
    const at = inMs(0);

    await engine.transaction(
      async (tx) => {
        await tx.append(spent("core"));
        clock.advance(1000);
        await tx.append(spent("core"), { actor: "inner" });
      },
      { actor: "outer", meta: { trace: 1 } },
    );

    expect(await collect(engine.events())).toMatchObject([
      { at, actor: "outer", meta: { trace: 1 }, transactionEnd: 2 },
      { at, actor: "inner", meta: { trace: 1 }, transactionEnd: 2 },
    ]);
  });

  test("belongs to the scope that began it", async () => {
    const { engine } = await withSpend(store);
    const team = engine.scope({ realm: "acme", namespace: "team" });

    await team.transaction((tx) => tx.append(spent("core", 7)));

    expect(await collect(team.events())).toMatchObject([{ realm: "acme", namespace: "team" }]);
    expect(await team.projection(spend).get("core")).toEqual({ cents: 7 });
    expect(await engine.projection(spend).get("core")).toBeUndefined();
    await expect(
      team.transaction((tx) => tx.items.ready({ allRealms: true })),
    ).rejects.toMatchObject({ code: "forbidden" });
  });

  test("has a tx that is dead once it has ended", async () => {
    const { engine, refused } = await withSpend(store);

    const { tx } = await engine.transaction((tx) => ({ tx }));

    await refused("closed", () => tx.append(spent("core")));
    await refused("closed", () => tx.items.ready());
  });

  test.each([
    ["a command", (engine) => engine.append(spent("core"))],
    ["a query", (engine) => engine.items.ready()],
    ["another transaction", (engine) => engine.scope({ namespace: "team" }).transaction(() => {})],
    ["close", (engine) => engine.close()],
  ])("says to use tx when the engine is asked for %s inside it", async (_, misuse) => {
    const { engine, refused } = await withSpend(store);

    const error = await refused("invalid_input", () => engine.transaction(() => misuse(engine)));

    expect(error.message).toContain("use tx");
  });

  test("says to use its context when a command uses the engine or the tx around it", async () => {
    const { engine, refused } = await withSpend(store);
    const appendsTo = (handle) => commandThat(() => handle.append(spent("core")));

    const errors = [
      await refused("invalid_input", () => engine.execute(appendsTo(engine), null)),
      await refused("invalid_input", () =>
        engine.transaction((tx) => tx.execute(appendsTo(tx), null)),
      ),
    ];

    for (const { message } of errors) expect(message).toContain("use its context");
  });

  test("gives busy while another engine holds the lock, and works once that is free", async () => {
    const { site, engine } = await withSpend(store, { a: {} });
    const impatient = await site.open({ store: site.store({ lockTimeoutMs: 20 }) });
    const [locked, done] = [gate(), gate()];
    const holding = engine.transaction(() => {
      locked.open();
      return done.opened;
    });
    await locked.opened;

    const codes = await codesOf([impatient.items.close("a"), impatient.items.get("a")]);
    const patient = (await site.open()).append(spent("core"));
    done.open();
    await holding;

    expect(codes).toEqual(["busy", "ok"]);
    expect(await patient).toEqual({ seq: 3 });
    expect((await impatient.items.close("a")).status).toBe("completed");
  });
});

describe.each(stores)("time limits and signals on $name", (store) => {
  test("a callback that overstays is rolled back, and cannot write when it wakes", async () => {
    const { engine, refused } = await withSpend(store);
    const late = gate();
    const woken = gate();
    const overstays = async (tx) => {
      await tx.append(spent("early")).catch(() => {});
      await late.opened;
      woken.open(await codesOf([tx.append(spent("late"))]));
    };

    const error = await refused("aborted", () => engine.transaction(overstays, { timeoutMs: 20 }));
    await engine.transaction(async (tx) => {
      await tx.append(spent("next"));
      late.open();
      await woken.opened;
    });

    expect(error.message).toContain("timeoutMs");
    expect(await woken.opened).toEqual(["aborted"]);
    expect(await streamsOf(engine)).toEqual(["team/next"]);
  });

  test("a callback that never lets a timer run is stopped all the same", async () => {
    const { engine, refused } = await withSpend(store);
    const spins = async (tx) => {
      for (;;) await tx.items.get("a");
    };

    const error = await refused("aborted", () => engine.transaction(spins, { timeoutMs: 20 }));

    expect(error.details).toEqual({ timeoutMs: 20 });
  });

  test("a command that overstays fails alone, beside others or inside a transaction", async () => {
    const { engine } = await withSpend(store);
    const hangs = commandThat(({ emit }) => emit(spent("hung")).then(() => gate().opened));
    const three = (handle) =>
      codesOf([
        handle.append(spent("a")),
        handle.execute(hangs, null, { timeoutMs: 20 }),
        handle.append(spent("b")),
      ]);

    expect(await three(engine)).toEqual(["ok", "aborted", "ok"]);
    expect(await engine.transaction(three)).toEqual(["ok", "aborted", "ok"]);
    expect(await streamsOf(engine)).toEqual(["team/a", "team/b", "team/a", "team/b"]);
  });

  test("a signal that is already aborted stops a command, with its reason as the cause", async () => {
    const { items, refused } = await withSpend(store);
    const signal = AbortSignal.abort("enough");

    const error = await refused("aborted", () => items.create({ title: "A", signal }));

    expect(error.cause).toBe("enough");
  });

  test("a signal withdraws a waiting command, and rolls back a running callback", async () => {
    const { engine } = await withSpend(store);
    const [running, waiting] = [new AbortController(), new AbortController()];
    const written = gate();
    const first = engine.transaction(
      (tx) =>
        tx
          .append(spent("first"))
          .then(written.open)
          .then(() => gate().opened),
      { signal: running.signal },
    );
    await written.opened;
    const second = engine.append(spent("second"), { signal: waiting.signal });

    waiting.abort();
    await expect(second).rejects.toMatchObject({ code: "aborted" });
    running.abort();
    await expect(first).rejects.toMatchObject({ code: "aborted", cause: running.signal.reason });

    await engine.append(spent("third"));
    expect(await streamsOf(engine)).toEqual(["team/third"]);
  });

  test("closing finishes the commands already made and refuses later ones", async () => {
    const { site, engine } = await withSpend(store);

    const codes = await codesOf([engine.append(spent("core")), engine.close()]);

    expect(codes).toEqual(["ok", "ok"]);
    await expect(engine.append(spent("web"))).rejects.toMatchObject({ code: "closed" });
    expect(typesOf(await collect((await site.open()).events()))).toEqual(["cost.spent"]);
  });
});
