import { describe, expect, test } from "vitest";
import { range } from "../support/observe.ts";
import { anItem, aSignal, at, every, job, scheduleOn } from "../support/schedules.ts";
import { stores } from "../support/stores.ts";

const held = ({ key, lease }, more = {}) => [key, { token: lease.token, ...more }];
const catchUp = (seconds) => ({ kind: "catch_up", withinMs: seconds * 1000 });

describe.each(stores)("missed times on $name", (store) => {
  const nine = 9 * 3600;

  test.each([
    ["latest", { kind: "latest" }, [nine], []],
    ["skip", { kind: "skip" }, [], [[nine, nine]]],
    ["catch_up", catchUp(300), [nine], []],
  ])("down from 08:59 to 09:05, %s runs 09:00 or records it", async (_, misfire, ran, spans) => {
    const trigger = { kind: "cron", expression: "0 9 * * *" };
    const { goTo, runDue, missed } = await scheduleOn(store, { trigger, misfire });
    goTo(nine - 60);
    expect(await runDue()).toEqual([]);
    goTo(nine + 300);
    expect(await runDue()).toEqual(ran);
    expect(await missed()).toEqual(spans);
  });

  test.each([
    ["latest", { kind: "latest" }, [4680], 4670],
    ["skip", { kind: "skip", graceMs: 10_000 }, [4670, 4680], 4660],
    ["catch_up", catchUp(30), [4650, 4660, 4670, 4680], 4640],
  ])("after 78 minutes asleep, %s applies: not 468 runs", async (_, misfire, ran, lastMissed) => {
    const fields = { misfire, overlap: "allow", horizon: { count: 3 } };
    const { engine, goTo, runDue, missed } = await scheduleOn(store, fields);
    await runDue();
    goTo(78 * 60);
    expect(await runDue()).toEqual(ran);
    expect(await missed()).toEqual([[10, lastMissed]]);
    expect(await engine.head()).toBeLessThan(40);
  });

  test.each([
    [1, 20, [20], [[0, 10]]],
    [4, 15, [10], [[0, 0]]],
  ])(
    "with %i planned and %i s asleep, each time is run, passed over or still to come, once",
    async (count, seconds, ran, spans) => {
      const { goTo, runDue, missed, phases } = await scheduleOn(store, { horizon: { count } });
      goTo(seconds);
      expect(await runDue()).toEqual(ran);
      expect(await missed()).toEqual(spans);
      expect(await phases({ phase: "pending" })).toEqual(
        range(1, count).map((n) => `${ran[0] + n * 10} pending`),
      );
    },
  );

  test("ten years of a cron in a zone are passed over as one span", async () => {
    const trigger = { kind: "cron", expression: "* * * * * *", timeZone: "Europe/Paris" };
    const { goTo, runDue, missed } = await scheduleOn(store, { trigger });
    goTo(315_360_000.5);
    expect(await runDue()).toEqual([315_360_000]);
    expect(await missed()).toEqual([[1, 315_359_999]]);
  });

  test("catch_up runs one at a time, whatever overlap says", async () => {
    const fields = { misfire: catchUp(99), overlap: "allow" };
    const { goTo, claim, finish, runDue } = await scheduleOn(store, fields);
    goTo(25);
    const batch = await claim();
    expect(batch.length).toBe(1);
    expect(await claim()).toEqual([]);
    await finish(batch[0]);
    expect(await runDue()).toEqual([10, 20]);
  });

  test("a retry is never too late", async () => {
    const fields = { trigger: { kind: "once", at: at(0) }, misfire: { kind: "skip" } };
    const { schedules, goTo, claim, runDue } = await scheduleOn(store, fields);
    await schedules.fail(...held((await claim())[0]));
    goTo(86_400);
    expect(await runDue()).toEqual([0]);
  });

  test("while paused nothing is claimed or misfired, and dispatched work may finish", async () => {
    const { schedules, goTo, claim, finish, runDue, missed, eventsOf } = await scheduleOn(store);
    const [first] = await claim({ leaseMs: 1000 });
    await schedules.dispatch(...held(first));
    await schedules.pause("s");
    goTo(45);
    expect(await eventsOf(claim)).toEqual([]);
    expect(await schedules.nextActionAt()).toBeNull();
    expect(await finish(first)).toMatchObject({ phase: "completed" });
    await schedules.resume("s");
    expect(await runDue()).toEqual([40]);
    expect(await missed()).toEqual([[10, 30]]);
  });

  test("what was claimed just before a pause is neither dispatched nor misfired", async () => {
    const { schedules, claim, runDue } = await scheduleOn(store);
    for (const target of ["ready", "missing"]) {
      const [first] = await claim();
      await schedules.pause("s");
      expect(await schedules.dispatch(...held(first, { target }))).toMatchObject({
        phase: "pending",
        attempts: 0,
      });
      await schedules.resume("s");
    }
    expect(await runDue()).toEqual([0]);
  });
});

describe.each(stores)("an occurrence on $name", (store) => {
  test("goes through its phases under one key, with a receipt for each outcome", async () => {
    const fields = { trigger: every(99), retry: { jitter: 0 }, target: { ...job, payload: [1] } };
    const { schedules, goTo, claim, finish, receipts } = await scheduleOn(store, fields);
    const [first] = await claim({ leaseMs: 500 });
    expect(first).toMatchObject({ key: "s/1", phase: "claimed", handler: "job", payload: [1] });
    expect(await schedules.fail(...held(first, { reason: "no route" }))).toMatchObject({
      phase: "pending",
      retryAt: at(1),
    });
    expect(await claim()).toEqual([]);
    expect(await schedules.nextActionAt()).toEqual(at(1));
    goTo(1);
    const [second] = await claim({ leaseMs: 500 });
    expect(await schedules.dispatch(...held(second))).toMatchObject({ phase: "dispatching" });
    expect(await schedules.accept(...held(second, { leaseMs: 9000 }))).toMatchObject({
      key: "s/1",
      phase: "awaiting_completion",
      lease: { expiresAt: at(10) },
    });
    await finish(second);

    expect(await receipts()).toMatchObject([
      { stage: "attempt_failed", attempt: 1, failure: "handler_failed", detail: "no route" },
      { stage: "awaiting_completion", attempt: 2, at: at(1) },
      { stage: "completed", attempt: 2, ordinal: 1, failure: null },
    ]);
  });

  test("that is accepted again or renewed for less keeps its lease, and appends nothing", async () => {
    const { schedules, claim, eventsOf } = await scheduleOn(store);
    const [first] = await claim({ leaseMs: 500 });
    expect((await schedules.accept(...held(first))).lease).toEqual(first.lease);
    expect(await eventsOf(() => schedules.accept(...held(first)))).toEqual([]);
    expect(await eventsOf(() => schedules.renew(...held(first, { leaseMs: 1 })))).toEqual([]);
  });

  test("that finds its target busy on a retry waits, and is not skipped", async () => {
    const { schedules, goTo, claim } = await scheduleOn(store, { overlap: "skip" });
    await claim({ leaseMs: 1000 });
    goTo(1);
    const [again] = await claim();
    expect(await schedules.dispatch(...held(again, { target: "busy" }))).toMatchObject({
      phase: "pending",
      retryAt: at(2),
    });
  });

  test("whose lease runs out is tried again at once, until its attempts are used up", async () => {
    const fields = { trigger: every(99), retry: { maxAttempts: 2 } };
    const { schedules, goTo, claim, receipts, refused } = await scheduleOn(store, fields);
    const [stale] = await claim({ leaseMs: 1000 });
    goTo(1);
    expect(await claim({ leaseMs: 1000 })).toMatchObject([{ key: "s/1", lease: { attempt: 2 } }]);
    for (const command of ["dispatch", "accept", "release", "complete", "fail"]) {
      await refused("lease_lost", () => schedules[command](...held(stale)));
    }
    const error = await refused("lease_lost", () =>
      schedules.renew(...held(stale, { leaseMs: 5000 })),
    );
    expect(error.message).toContain('occurrence "s/1"');
    goTo(2);
    expect(await claim()).toEqual([]);
    expect((await receipts()).at(-1)).toMatchObject({
      stage: "delivery_failed",
      failure: "lease_expired",
      attempt: 2,
    });
  });

  test.each([
    ["skip", ["0 completed", "10 skipped", "20 pending"], 0],
    ["queue", ["0 completed", "10 claimed", "20 pending"], 0],
    ["allow", ["0 completed", "10 claimed", "20 pending"], 1],
  ])("that meets one in flight follows overlap %s", async (overlap, expected, beside) => {
    const { goTo, claim, finish, phases } = await scheduleOn(store, { overlap });
    const [first] = await claim();
    goTo(10);
    expect(await claim()).toHaveLength(beside);
    await finish(first);
    await claim();
    expect(await phases()).toEqual(expected);
  });

  test.each([
    [{ overlap: "skip" }, "busy", { phase: "skipped" }],
    [{ overlap: "queue" }, "busy", { phase: "pending", retryAt: at(1), attempts: 0 }],
    [{ overlap: "allow" }, "busy", { phase: "dispatching" }],
    [{}, "missing", { phase: "misfired" }],
    [{ missingTarget: "skip" }, "missing", { phase: "skipped" }],
  ])("under %j whose target is %s becomes %j", async (fields, target, expected) => {
    const { schedules, claim } = await scheduleOn(store, fields);
    const [first] = await claim();
    expect(await schedules.dispatch(...held(first, { target }))).toMatchObject(expected);
  });

  test("is claimed oldest first, and only by those who have its handler", async () => {
    const { schedules, claim } = await scheduleOn(store, null);
    const due = { a: [-1, "x"], b: [-3, "y"], c: [-2, "x"], d: [-4, "z"], e: [1, "x"] };
    for (const [id, [seconds, name]] of Object.entries(due)) {
      const trigger = { kind: "once", at: at(seconds) };
      await schedules.create({ id, trigger, target: { ...job, name } });
    }
    const keys = async (options) => (await claim(options)).map(({ key }) => key);
    expect(await keys({ handlers: ["x", "y"], limit: 2 })).toEqual(["b/1", "c/1"]);
    expect(await keys({ handlers: [] })).toEqual([]);
    expect(await keys({})).toEqual(["d/1", "a/1"]);
  });

  test("that is triggered runs now, under the overlap policy, and moves no planned time", async () => {
    const trigger = every(10, { startAt: at(10) });
    const { schedules, claim, phases } = await scheduleOn(store, { trigger });
    expect(await schedules.trigger("s")).toMatchObject({ manual: true, dueAt: at(0) });
    await claim();
    expect(await schedules.trigger("s")).toMatchObject({ phase: "skipped" });
    expect(await phases()).toEqual(["10 pending", "0 claimed", "0 skipped"]);
  });

  test("is neither triggered nor started beyond 1,000 live ones of its schedule", async () => {
    const fields = { trigger: every(10, { startAt: at(10) }), overlap: "allow" };
    const { schedules, goTo, claim, finish, refused } = await scheduleOn(store, fields);
    await Promise.all(range(1, 999).map(() => schedules.trigger("s")));
    await refused("limit_exceeded", () => schedules.trigger("s"));
    goTo(10);
    const batch = await claim({ limit: 1000 });
    goTo(20);
    expect(batch.length).toBe(1000);
    expect(await claim()).toEqual([]);
    await finish(batch[0]);
    expect(await claim()).toMatchObject([{ dueAt: at(20) }]);
  });

  test("that is triggered goes behind one that is due at the same time", async () => {
    const { schedules, claim } = await scheduleOn(store, { overlap: "queue" });
    await schedules.trigger("s");
    expect(await claim()).toMatchObject([{ key: "s/1", manual: false }]);
  });
});

describe.each(stores)("built-in targets on $name", (store) => {
  test("an item is made in the transaction that completes its occurrence, by one of two drivers", async () => {
    const { site, schedules, eventsOf } = await scheduleOn(store, { target: anItem });
    const other = (await site.open()).schedules;
    const events = await eventsOf(() => Promise.all([schedules.tick(), other.tick()]));
    const made = events.filter(({ type }) => type === "item.created");
    expect(made).toMatchObject([{ data: { title: "Report", scheduleId: "s" } }]);
    expect(events.filter(({ type }) => type === "occurrence.closed")).toMatchObject([
      {
        transactionEnd: made[0].transactionEnd,
        data: { phase: "completed", itemId: made[0].data.id },
      },
    ]);
  });

  test("times are skipped while the item is live, however it ends or comes back", async () => {
    const item = { title: "Report", idPrefix: "r", retry: { maxAttempts: 1 } };
    const work = await scheduleOn(store, { target: { kind: "item", item } });
    const { schedules, items, clock, lease } = work;
    const next = async () => {
      const { delivered, skipped } = await schedules.tick();
      clock.advance(10_000);
      return ["made".repeat(delivered), "skipped".repeat(skipped)].join("");
    };
    expect(await next()).toBe("made");
    expect(await next()).toBe("skipped");
    await items.close("r-1");
    expect(await next()).toBe("made");
    await items.fail("r-2", { token: (await lease("r-2")).token });
    await items.reopen("r-1");
    expect(await next()).toBe("skipped");
    await items.close("r-1", { status: "cancelled" });
    expect(await next()).toBe("made");
  });

  test("an item that is reopened while a handler runs lets no time start beside them", async () => {
    const { schedules, items, goTo, claim } = await scheduleOn(store, { target: anItem });
    await schedules.tick();
    const [{ id }] = (await items.list()).rows;
    await items.close(id);
    await schedules.update("s", { target: job });
    goTo(10);
    expect(await claim()).toHaveLength(1);
    await items.reopen(id);
    goTo(20);
    expect(await claim()).toEqual([]);
  });

  test("a mailbox gets one signal for each time", async () => {
    const fields = { target: { ...aSignal, ref: "doc:1", payload: 7 }, misfire: catchUp(99) };
    const { engine, schedules, goTo } = await scheduleOn(store, fields);
    goTo(20);
    expect(await schedules.tick()).toMatchObject({ delivered: 3, more: false });
    expect((await engine.mailboxes.signals("agent:a")).rows).toMatchObject(
      range(1, 3).map((sequence) => ({ sequence, reason: "time", payload: 7 })),
    );
  });

  test("a tick stops at its bound and says so, and the next goes on from there", async () => {
    const fields = { trigger: every(1), target: aSignal, misfire: catchUp(9999) };
    const { engine, schedules, goTo } = await scheduleOn(store, fields);
    goTo(2509);
    expect(await schedules.tick()).toMatchObject({ planned: 2500, delivered: 2500, more: true });
    expect(await schedules.tick()).toMatchObject({ delivered: 10, more: false });
    expect(await engine.mailboxes.get("agent:a")).toMatchObject({ sequence: 2510 });
  });

  test("a missing parent is a missing target, and any other refusal a failed attempt", async () => {
    const target = { kind: "item", item: { title: "Report", parent: "epic", blockedBy: ["gate"] } };
    const { schedules, items, edges, goTo, receipts } = await scheduleOn(store, { target });
    expect(await schedules.tick()).toMatchObject({ misfired: 1 });
    await items.create({ id: "epic", title: "Epic" });
    await items.create({ id: "gate", title: "Gate", blockedBy: ["epic"] });
    goTo(10);
    expect(await schedules.tick()).toMatchObject({ failed: 1 });
    await edges.unlink({ kind: "blocks", from: "epic", to: "gate" });
    goTo(12);
    expect(await schedules.tick()).toMatchObject({ delivered: 1 });
    expect(await receipts()).toMatchObject([
      { stage: "misfired", failure: "target_missing", detail: expect.stringMatching(/epic|gate/) },
      { stage: "attempt_failed", failure: "delivery_refused" },
      { stage: "completed", attempt: 2 },
    ]);
    expect((await items.list()).rows).toHaveLength(3);
  });

  test("a tick keeps to its namespace, unless told otherwise", async () => {
    const { engine, schedules, definition } = await scheduleOn(store, null);
    const far = engine.scope({ realm: "far", namespace: "away" });
    await far.schedules.create({ ...definition, target: anItem });
    expect(await schedules.tick({ allNamespaces: true })).toMatchObject({ delivered: 0 });
    expect(await schedules.tick({ allRealms: true })).toMatchObject({ delivered: 1 });
    expect((await far.items.counts()).open).toBe(1);
    expect((await engine.items.counts()).open).toBe(0);
  });
});
