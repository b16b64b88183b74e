import { describe, expect, test } from "vitest";
import { anItem, aSignal, at, every, job, scheduleOn } from "../support/schedules.ts";
import { allRows, stores } from "../support/stores.ts";
import { idsOf } from "../support/work.ts";

const cron = (expression, timeZone?) => ({ trigger: { kind: "cron", expression, timeZone } });
const badExpressions = [
  ...["", "* * * *", "* * * * * * 2027", "60 * * * *", "* 24 * * *", "* * 0 * *", "* * * 13 *"],
  ...["* * * * 8", "*/0 * * * *", "5-1 * * * *", "0 0 L/2 * *", "0 0 * * 1#6"],
  ...["mon * * * *", "0 0 * * jan", "0 0 * * 1,", "0 0 30 2 *", "@reboot", "0 0 * * mol"],
];
const mistakes = [
  ...badExpressions.map((expression) => ["trigger.expression", cron(expression)]),
  ["trigger.timeZone", cron("@daily", "Mars/Olympus")],
  ["trigger.kind", { trigger: { kind: "sometimes" } }],
  ["trigger.at", { trigger: { kind: "once", at: "2026-01-01T09:00" } }],
  ["trigger.everyMs", { trigger: every(0) }],
  ["trigger.endAt", { trigger: every(1, { startAt: at(2), endAt: at(1) }) }],
  ["misfire.kind", { misfire: { kind: "all" } }],
  ["misfire.graceMs", { misfire: { kind: "skip", graceMs: -1 } }],
  ["misfire.withinMs", { misfire: { kind: "catch_up" } }],
  ["overlap", { overlap: "replace" }],
  ["missingTarget", { missingTarget: "retry" }],
  ["retry.maxAttempts", { retry: { maxAttempts: 0 } }],
  ["horizon.count", { horizon: { count: 0 } }],
  ["target.item.title", { target: { kind: "item", item: {} } }],
  ["target.item.id", { target: { kind: "item", item: { id: "one", title: "One" } } }],
  ["target.target", { target: { ...aSignal, target: "nobody" } }],
  ["timezone", { timezone: "UTC" }],
];

describe.each(stores)("defining a schedule on $name", (store) => {
  test("a bad expression, zone or policy is refused with its field named", async () => {
    const { schedules, definition, refused } = await scheduleOn(store);
    for (const [field, fields] of mistakes) {
      for (const attempt of [
        () => schedules.create({ ...definition, id: "new", ...fields }),
        () => schedules.update("s", fields),
      ]) {
        const { message } = await refused("invalid_input", attempt);
        expect(message, JSON.stringify(fields)).toContain(field);
      }
    }
  });

  test("registering it again just after it fired appends nothing and fires nothing", async () => {
    const work = await scheduleOn(store, null);
    const { site, engine, schedules, goTo, eventsOf } = work;
    const item = { title: "Report", labels: ["b", "a"], dueAt: new Date(at(99)) };
    const nightly = { id: "s", ...cron("0 9 * * *"), labels: ["y", "x"], overlap: "allow" };
    const definition = { ...nightly, target: { kind: "item", item } };
    await schedules.upsert(definition);
    goTo(9 * 3600);
    expect(await schedules.tick()).toMatchObject({ delivered: 1 });

    const restarted = (await site.open()).schedules;
    const again = () => restarted.upsert(definition).then(() => restarted.tick());
    expect(await eventsOf(again)).toEqual([]);
    await schedules.pause("s");
    expect(await restarted.upsert({ ...definition, name: "New" })).toMatchObject({
      name: "New",
      phase: "paused",
    });
    expect((await engine.items.counts()).open).toBe(1);
  });

  test("a field that is undefined counts as absent", async () => {
    const { schedules, definition, eventsOf } = await scheduleOn(store, null);
    const blank = { name: undefined, misfire: undefined, retry: undefined, horizon: undefined };
    const given = { ...definition, ...blank, trigger: every(10, { endAt: undefined }) };
    expect(await schedules.create(given)).toMatchObject({ name: "s", misfire: { kind: "latest" } });
    expect(await eventsOf(() => schedules.upsert(given))).toEqual([]);
    expect(await eventsOf(() => schedules.update("s", blank))).toEqual([]);
  });

  test("upsert puts back the default of a field that is left out", async () => {
    const { schedules, definition } = await scheduleOn(store, { overlap: "allow" });
    const { overlap, ...rest } = definition;
    expect(await schedules.upsert(rest)).toMatchObject({ overlap: "skip", revision: 2 });
  });

  test("a new trigger, target or policy takes the lease, and repeats no time", async () => {
    const { schedules, claim, finish, goTo, refused, phases, runDue } = await scheduleOn(store);
    const patches = [
      { trigger: every(5) },
      { target: { ...job, payload: 1 } },
      { misfire: { kind: "skip", graceMs: 0 } },
      { overlap: "queue" },
      { missingTarget: "skip" },
      { retry: { maxAttempts: 1 } },
    ];
    for (const [index, patch] of patches.entries()) {
      goTo(index * 5);
      const [held] = await claim();
      expect(held).toMatchObject({ dueAt: at(index * 5), revision: index + 1 });
      await schedules.update("s", patch);
      await refused("lease_lost", () => finish(held));
      expect(await runDue()).toEqual([]);
    }
    expect(await phases({ phase: "pending" })).toEqual(["30 pending"]);
  });

  test("a new name, labels or horizon supersedes nothing", async () => {
    const { schedules, claim, finish, phases } = await scheduleOn(store);
    const [held] = await claim();
    await schedules.update("s", { name: "N", labels: ["x"], horizon: { count: 2 } });
    await finish(held);
    expect(await phases()).toEqual(["0 completed", "10 pending", "20 pending"]);
  });

  test("a time that is due survives a new policy, and is on the record after a new trigger", async () => {
    const { schedules, goTo, runDue, missed } = await scheduleOn(store);
    await schedules.update("s", { overlap: "queue" });
    expect(await runDue()).toEqual([0]);
    goTo(35);
    await schedules.update("s", { trigger: every(20) });
    goTo(65);
    await schedules.delete("s");
    expect(await missed()).toEqual([
      [10, 30],
      [40, 60],
    ]);
  });

  test("a new trigger begins now, and a time due at that very moment is on the record", async () => {
    const { schedules, goTo, runDue, missed } = await scheduleOn(store);
    await runDue();
    goTo(8);
    expect(await schedules.update("s", { trigger: every(3) })).toMatchObject({ nextDueAt: at(9) });
    goTo(9);
    expect(await schedules.update("s", { trigger: every(4) })).toMatchObject({ nextDueAt: at(12) });
    expect(await missed()).toEqual([[9, 9]]);
  });

  test("pausing, resuming or deleting twice is the same as once", async () => {
    const { schedules, eventsOf } = await scheduleOn(store);
    for (const [action, phase] of Object.entries({
      pause: "paused",
      resume: "active",
      delete: "deleted",
    })) {
      expect(await schedules[action]("s")).toMatchObject({ phase });
      expect(await eventsOf(() => schedules[action]("s"))).toEqual([]);
    }
  });

  test("a single time fires once, however often it is deleted and made again", async () => {
    const once = { trigger: { kind: "once", at: at(-60) } };
    const { schedules, definition, runDue } = await scheduleOn(store, once);
    expect(await runDue()).toEqual([-60]);
    await schedules.delete("s");
    expect(await schedules.upsert(definition)).toMatchObject({ phase: "active", nextDueAt: null });
    await schedules.update("s", { trigger: { kind: "once", at: at(-90) } });
    expect(await runDue()).toEqual([-90]);
    expect(await schedules.nextActionAt()).toBe(null);
    expect(await runDue()).toEqual([]);
  });

  test("no time fires twice when the clock steps back and the trigger is replaced", async () => {
    const { schedules, goTo, runDue } = await scheduleOn(store);
    goTo(20);
    expect(await runDue()).toEqual([20]);
    goTo(5);
    await schedules.update("s", cron("*/10 * * * * *"));
    goTo(20);
    expect(await runDue()).toEqual([]);
    goTo(30);
    expect(await runDue()).toEqual([30]);
  });

  test("a new trigger repeats no time when an earlier one was the last to end", async () => {
    const { schedules, goTo, claim, finish } = await scheduleOn(store, { overlap: "allow" });
    const [slow] = await claim();
    goTo(10);
    await finish((await claim())[0]);
    await finish(slow);
    expect(await schedules.update("s", { trigger: every(5) })).toMatchObject({ nextDueAt: at(15) });
  });

  test("a new trigger brings back no time that was passed over", async () => {
    const { schedules, goTo, runDue } = await scheduleOn(store, {
      misfire: { kind: "skip", graceMs: 0 },
    });
    goTo(25);
    expect(await runDue()).toEqual([]);
    goTo(5);
    expect(await schedules.update("s", { trigger: every(5) })).toMatchObject({ nextDueAt: at(25) });
  });

  test("a new trigger counts a time that was skipped, but not one that was triggered by hand", async () => {
    const { schedules, goTo, claim } = await scheduleOn(store);
    await claim();
    goTo(10);
    await claim();
    expect(await schedules.update("s", { trigger: every(5) })).toMatchObject({ nextDueAt: at(15) });
    goTo(12);
    await schedules.trigger("s");
    expect(await claim()).toMatchObject([{ manual: true }]);
    expect(await schedules.update("s", { trigger: every(4) })).toMatchObject({ nextDueAt: at(12) });
  });

  test("the horizon is kept full, no further ahead than its days", async () => {
    const day = 86_400;
    const fields = { trigger: every(day), horizon: { count: 3, days: 1 } };
    const { schedules, goTo, runDue, phases } = await scheduleOn(store, fields);
    expect(await phases()).toEqual(["0 pending", `${day} pending`]);
    await runDue();
    goTo(day);
    await runDue();
    expect(await phases({ phase: "pending" })).toEqual([`${2 * day} pending`]);
    await schedules.update("s", { horizon: { count: 3 } });
    expect(await phases({ phase: "pending" })).toEqual([2, 3, 4].map((n) => `${n * day} pending`));
  });

  test("what cannot be done is refused, and leaves no trace", async () => {
    const { schedules, definition, refused } = await scheduleOn(store);
    await refused("conflict", () => schedules.create(definition));
    await refused("stale_revision", () => schedules.pause("s", { expectedRevision: 7 }));
    await refused("not_found", () => schedules.update("other", { name: "N" }));
    await refused("not_found", () => schedules.receipts("other"));
    await refused("not_found", () => schedules.complete("s/99", { token: 1 }));
    await refused("invalid_input", () => schedules.complete("s", { token: 1 }));
    await refused("limit_exceeded", () => schedules.create({ ...definition, id: "x".repeat(201) }));
    await schedules.pause("s");
    const { message } = await refused("illegal_transition", () => schedules.trigger("s"));
    expect(message).toContain('schedule "s" is paused');
    await schedules.delete("s");
    await refused("illegal_transition", () => schedules.resume("s"));
    await refused("illegal_transition", () => schedules.update("s", { name: "N" }));
  });

  test("lists go by phase, label and due range, a page at a time, within their namespace", async () => {
    const { engine, schedules, definition } = await scheduleOn(store, { horizon: { count: 4 } });
    await schedules.create({ id: "a/b", trigger: every(1, { startAt: at(15) }), target: anItem });
    await schedules.create({ ...definition, id: "gone" });
    await schedules.delete("gone");
    await schedules.update("a/b", { labels: ["x"] });
    await schedules.pause("a/b");
    await engine.scope({ namespace: "other" }).schedules.create({ ...definition, id: "far" });

    expect(idsOf({ rows: await allRows(schedules.list, { limit: 1 }) })).toEqual(["a/b", "s"]);
    expect(idsOf(await schedules.list({ labels: ["x"] }))).toEqual(["a/b"]);
    expect(idsOf(await schedules.list({ phase: "deleted" }))).toEqual(["gone"]);
    expect(idsOf(await schedules.list({ allNamespaces: true }))).toContain("far");
    const filter = { phase: "pending", from: at(10), to: at(20), limit: 1 };
    const keys = async (more) =>
      (await allRows(schedules.occurrences, { ...filter, ...more })).map(({ key }) => key);
    expect(await keys({})).toEqual(["s/2", "a/b/1", "s/3"]);
    expect(await keys({ scheduleId: "far", allNamespaces: true })).toEqual(["far/2", "far/3"]);
  });
});
