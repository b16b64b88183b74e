import { describe, expect, test } from "vitest";
import { double, grouped, jobsOn } from "../support/jobs.ts";
import { range } from "../support/observe.ts";
import { allRows, stores } from "../support/stores.ts";
import { holding } from "../support/workers.ts";

describe.each(stores)("limits on $name", (store) => {
  test("a pattern limits each matching group, for every kind of claim, and explain names it", async () => {
    const plan = { ...grouped({ a: 3, b: 3 }, "repo:"), ...grouped({ c: 3 }) };
    const { items, limits, take, ready, refused, inMs } = await jobsOn(store, plan);
    await limits.set({ group: "repo:*", concurrency: 2 });
    expect(await take({ leaseMs: 1000 })).toEqual(["a1", "a2", "b1", "b2", "c1", "c2", "c3"]);
    expect(await ready()).toEqual([]);
    expect(await items.readyCount()).toBe(0);
    expect(await take()).toEqual([]);
    await refused("illegal_transition", () => items.claim("a3", { owner: "agent:a" }));
    await refused("illegal_transition", () =>
      items.import([{ title: "A", group: "repo:a", status: "in_progress" }]),
    );
    await refused("illegal_transition", () => items.update("c1", { group: "repo:a" }));
    expect((await items.explain("a3")).reasons).toMatchObject([
      {
        kind: "limit",
        cause: "concurrency",
        limit: { group: "repo:*" },
        until: inMs(1000),
        message: expect.stringContaining("repo:*"),
      },
    ]);
  });

  test.each(["finish", "release", "fail", "block", "submit", "close", "expiry"])(
    "a lease that ends by %s frees its place",
    async (how) => {
      const { items, limits, take, ready, asHolder, clock } = await jobsOn(
        store,
        grouped({ a: 2 }),
      );
      await limits.set({ group: "a", concurrency: 1 });
      await take({ leaseMs: 1000 });
      if (how === "expiry") clock.advance(1000);
      else await asHolder(how, "a1");
      expect(await ready()).toContain("a2");
      expect(await items.readyCount()).toBe((await ready()).length);
      await items.claim("a2", { owner: "agent:b" });
      expect(await take()).toEqual([]);
      expect((await items.get("a1")).lease).toBe(null);
    },
  );

  test.each([{ job: "double" }, { group: "*" }, { job: "double", group: "a" }])(
    "a rate on %o holds in every span",
    async (target) => {
      const { jobs, items, limits, takeJobs, clock, inMs } = await jobsOn(store);
      await jobs.enqueueMany(
        double,
        range(1, 9).map((input) => ({ id: `j${input}`, input, group: "a" })),
      );
      await limits.set({ ...target, rate: { count: 3, perMs: 1000 } });
      const counts = [(await takeJobs({ limit: 1 })).length];
      for (const ms of [600, 399, 1, 599, 1]) {
        clock.advance(ms);
        counts.push((await takeJobs()).length);
      }
      expect(counts).toEqual([1, 2, 0, 1, 0, 2]);
      expect((await items.explain("j9")).reasons).toMatchObject([
        { cause: "rate", until: inMs(400) },
      ]);
    },
  );

  test("another span frees a rate from a claim that a wrong clock dated ahead", async () => {
    const { jobs, limits, takeJobs, clock } = await jobsOn(store);
    for (const id of ["a", "b"]) await jobs.enqueue(double, 1, { id, group: "g" });
    await limits.set({ group: "g", rate: { count: 1, perMs: 1000 } });
    clock.advance(1e10);
    expect(await takeJobs()).toEqual(["a"]);
    clock.advance(5000 - 1e10);
    expect(await takeJobs()).toEqual([]);
    await limits.set({ group: "g", rate: { count: 1, perMs: 1001 } });
    expect(await takeJobs()).toEqual(["b"]);
  });

  test("`set` changes only the parts that it is given, and a limit with none is gone", async () => {
    const { limits, refused, eventsOf } = await jobsOn(store);
    const rate = { count: 100, perMs: 60_000 };
    await limits.set({ job: "email", rate });
    expect(await limits.set({ job: "email", paused: true })).toEqual({
      job: "email",
      group: null,
      concurrency: null,
      rate,
      paused: true,
    });
    expect(await eventsOf(() => limits.set({ job: "email", paused: true }))).toEqual([]);
    await limits.set({ job: "email", paused: null, rate: null });
    expect((await limits.list()).rows).toEqual([]);
    await refused("not_found", () => limits.remove({ job: "email" }));
    for (const [given, field] of [
      [{ concurrency: 1 }, /a job, a group/],
      [{ group: "a*b", concurrency: 1 }, /group: /],
      [{ group: "a", concurrency: 0 }, /concurrency: /],
      [{ group: "a", rate: { count: 1 } }, /rate\.perMs: /],
    ]) {
      expect((await refused("invalid_input", () => limits.set(given))).message).toMatch(field);
    }
  });

  test("held work writes nothing and wakes no worker, and runs once it may", async () => {
    const { engine, limits, start, clock, items } = await jobsOn(store, grouped({ a: 3 }));
    await limits.set({ group: "a", paused: true, rate: { count: 1, perMs: 10_000 } });
    const { handler, called, calls } = holding();
    const head = await engine.head();
    const { worker } = start(handler, { concurrency: 5 });
    expect(await worker.untilIdle()).toBeUndefined();
    expect(await engine.head()).toEqual(head);
    expect(calls).toEqual([]);
    await limits.set({ group: "a", paused: false });
    await called(1);
    clock.advance(10_000);
    await called(2);
    await limits.remove({ group: "a" });
    await called(3);
    expect(await items.counts()).toMatchObject({ in_progress: 3 });
  });

  test("an item goes only to a claim that has all its skills", async () => {
    const plan = {
      both: { requires: ["python", "gpu"] },
      gpu: { requires: ["gpu"] },
      none: {},
      rust: { requires: ["gpu", "rust"] },
    };
    const { items, take, ready, refused } = await jobsOn(store, plan);
    expect(await ready()).toEqual(["none"]);
    expect(await ready({ skills: ["gpu"] })).toEqual(["gpu", "none"]);
    expect(await items.readyCount({ skills: ["gpu", "python"] })).toBe(3);
    expect((await items.explain("both", { skills: ["gpu"] })).reasons).toMatchObject([
      { kind: "skills", missing: ["python"] },
    ]);
    await refused("illegal_transition", () => items.claim("gpu", { owner: "agent:a" }));
    expect(await take({ skills: ["python", "gpu", "go"] })).toEqual(["both", "gpu", "none"]);
    await items.update("rust", { requires: null });
    expect(await take()).toEqual(["rust"]);
  });

  test.each([1, 100])("groups take turns within a priority, %i to a claim", async (limit) => {
    const { items, take } = await jobsOn(store, {
      ...grouped({ a: 4, b: 2, c: 1 }),
      z: { group: "a", priority: "high" },
    });
    const order = [];
    while (order.length < 7)
      order.push(...(await take({ fair: true, limit: Math.min(limit, 7 - order.length) })));
    expect(order).toEqual(["z", "b1", "c1", "a1", "b2", "a2", "a3"]);
    await items.create({ id: "d1", title: "Late", group: "d" });
    expect(await take()).toEqual(["a4", "d1"]);
  });

  test("a quiet tenant's job runs second, whether tenants are groups or realms", async () => {
    const { engine, jobs, takeJobs } = await jobsOn(store);
    const flood = (group?) => range(1, 200).map((input) => ({ input, group }));
    await jobs.enqueueMany(double, flood("loud"));
    await jobs.enqueueMany("other", flood("loud"));
    await jobs.enqueue(double, 0, { id: "quiet", group: "quiet" });
    expect((await takeJobs({ jobs: ["double", "other"], limit: 2 }))[1]).toBe("quiet");

    await engine.scope({ realm: "a" }).jobs.enqueueMany("third", flood());
    await engine.scope({ realm: "b" }).jobs.enqueue("third", 0, { id: "quiet" });
    const next = async () => (await takeJobs({ jobs: ["third"], allRealms: true, limit: 1 }))[0];
    expect([await next(), await next()][1]).toBe("quiet");
  });

  test("the plain items of several scopes take turns only when asked to", async () => {
    const { engine, take } = await jobsOn(store);
    for (const realm of ["a", "b"]) {
      await engine
        .scope({ realm })
        .items.createMany(range(1, 3).map((at) => ({ id: realm + at, title: realm })));
    }
    const next = async (fair) => (await take({ allRealms: true, limit: 1, fair }))[0];
    expect(await next(true)).toBe("a1");
    expect(await next(true)).toBe("b1");
    expect(await next(true)).toBe("a2");
    expect(await next(false)).toBe("a3");
  });

  test("`ready` pages through lanes of several scopes in one order", async () => {
    const { engine } = await jobsOn(store);
    const made = [];
    for (const namespace of ["default", "b", "c"]) {
      const plan = range(1, 4).map((at) => ({
        id: `i${at}`,
        title: "A",
        group: at % 3 ? `g${at % 2}` : null,
      }));
      made.push(...(await engine.scope({ namespace }).items.createMany(plan)));
    }
    const names = (rows) => rows.map(({ id, namespace }) => `${id} ${namespace}`);
    const whole = names((await engine.items.ready({ allNamespaces: true })).rows);
    expect(whole.toSorted()).toEqual(names(made).sort());
    expect(whole.map((name) => name.slice(0, 2))).toEqual(made.map(({ id }) => id).sort());
    expect(names(await allRows(engine.items.ready, { allNamespaces: true, limit: 1 }))).toEqual(
      whole,
    );
  });
});
