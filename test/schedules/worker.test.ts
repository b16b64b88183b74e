import { setTimeout as sleep } from "node:timers/promises";
import { FinalError, FoldworkError } from "foldwork";
import { describe, expect, test } from "vitest";
import { beforeWrite, intercepted } from "../support/intercept.js";
import { gate, range } from "../support/observe.ts";
import { node } from "../support/processes.ts";
import { anItem, aSignal, at, every, job, scheduleOn } from "../support/schedules.ts";
import { stores } from "../support/stores.ts";
import { holding } from "../support/workers.ts";

const once = { trigger: { kind: "once", at: at(0) } };

describe.each(stores)("a schedule worker on $name", (store) => {
  async function driven(fields, wrap?) {
    const work = await scheduleOn(store, fields, wrap);
    return {
      ...work,
      drive: (handlers?, options?) => work.start(handlers, options, "schedules"),
      reaches: (...phases) => expect.poll(work.phases).toEqual(phases),
    };
  }

  test("records the dispatch before it calls the handler, whose writes commit with the end", async () => {
    const { items, drive, phases, reaches } = await driven(once);
    const { handler, called } = holding();
    drive({ job: handler });
    const { work, settle, finish } = await called(1);
    expect(work.key).toBe("s/1");
    expect(await phases()).toEqual(["0 dispatching"]);
    await settle((tx) => tx.items.create({ id: "made", title: "Made" }));
    finish();
    await reaches("0 completed");
    expect(await items.get("made")).toMatchObject({ status: "open" });
  });

  test("delivers item targets while its handlers take every slot", async () => {
    const { engine, items, clock, drive } = await driven(once);
    const { handler, called } = holding();
    drive({ job: handler });
    const { finish } = await called(1);

    await engine.schedules.create({
      id: "later",
      trigger: { kind: "once", at: new Date(clock() + 1000) },
      target: { kind: "item", item: { title: "On time" } },
    });
    await sleep(400);
    clock.advance(1000);

    await expect.poll(() => items.readyCount()).toBe(1);
    finish();
  });

  test("calls the handler, and uses no attempt, when the answer to its dispatch is lost", async () => {
    let dispatched = false;
    const noting = (inner) =>
      beforeWrite(inner, "append", (events) => {
        dispatched = events.some(({ type }) => type === "occurrence.dispatched");
      });
    const losing = (inner) =>
      intercepted(noting(inner), (connection) => ({
        async write(...parts) {
          const result = await connection.write(...parts);
          if (!dispatched) return result;
          dispatched = false;
          throw new FoldworkError("storage", "no answer", { outcomeUnknown: true });
        },
      }));
    const { drive, reaches } = await driven({ ...once, retry: { maxAttempts: 1 } }, losing);
    const { errors } = drive({ job() {} });
    await reaches("0 completed");
    expect(errors).toMatchObject([{ message: "no answer" }]);
  });

  test("delivers built-in targets, and leaves the handlers that it lacks", async () => {
    const { schedules, items, drive, goTo, phases } = await driven(once);
    await schedules.create({ id: "n", trigger: every(10, { startAt: at(10) }), target: anItem });
    drive();
    drive({ other() {} });
    goTo(10);
    await expect.poll(items.counts).toMatchObject({ open: 1 });
    expect(await phases()).toEqual(["0 pending"]);
  });

  test("retries under one key, until a failure is final", async () => {
    const { drive, reaches, receipts } = await driven({ ...once, retry: { initialMs: 0 } });
    const keys = [];
    drive(({ key }) => {
      throw keys.push(key) < 2 ? new Error("later") : new FinalError("never");
    });
    await reaches("0 delivery_failed");
    expect(keys).toEqual(["s/1", "s/1"]);
    expect((await receipts()).map(({ detail }) => detail)).toEqual(["later", "never", "never"]);
  });

  test("asks the probe first, and calls the handler only for a target that is ready", async () => {
    const { drive, goTo, reaches } = await driven({});
    const states = ["busy", "missing", "ready"];
    const ran = [];
    const { errors } = drive({ job: { probe: () => states.shift(), run: (o) => ran.push(o.key) } });
    await reaches("0 skipped", "10 pending");
    goTo(10);
    await reaches("0 skipped", "10 misfired", "20 pending");
    goTo(20);
    await reaches("0 skipped", "10 misfired", "20 completed", "30 pending");
    expect(ran).toEqual(["s/3"]);
    expect(errors).toEqual([]);
  });

  test("leaves accepted work to whoever reports on it, even when it stops", async () => {
    const { drive, finish, reaches } = await driven(once);
    const accepted = gate();
    const { worker, errors } = drive(async (occurrence, { accept }) => {
      await accept({ leaseMs: 600_000 });
      accepted.open(occurrence);
    });
    const occurrence = await accepted.opened;
    await worker.stop();
    await reaches("0 awaiting_completion");
    expect((await finish(occurrence)).phase).toBe("completed");
    expect(errors).toEqual([]);
  });

  test("aborts a handler whose occurrence is superseded", async () => {
    const { schedules, drive } = await driven(once);
    const { handler, called } = holding();
    drive(handler);
    const { signal } = await called(1);
    await schedules.delete("s");
    await expect.poll(() => signal.reason).toMatchObject({ code: "lease_lost" });
  });

  test("delivers again what a killed driver held, and does not misfire it", async () => {
    const misfire = { kind: "skip", graceMs: 1000 };
    const { site, clock, drive, reaches, receipts } = await driven({ ...once, misfire });
    const doomed = node(["test/scripts/deliver.js", site.address, "schedules", clock()]);
    await expect.poll(doomed.lines).toEqual(["s/1"]);
    const keys = [];
    drive(({ key }) => keys.push(key));
    await doomed.kill();
    await reaches("0 dispatching");

    clock.advance(3_600_000);

    await reaches("0 completed");
    expect(keys).toEqual(["s/1"]);
    expect(await receipts()).toMatchObject([
      { attempt: 1, failure: "lease_expired" },
      { attempt: 2, stage: "completed" },
    ]);
  });

  test("with nothing due for 40 days writes nothing and does not spin, and wakes on time", async () => {
    let calls = 0;
    const counting = (inner) =>
      intercepted(inner, (connection) => ({
        read: (...parts) => ++calls && connection.read(...parts),
        write: (...parts) => ++calls && connection.write(...parts),
      }));
    const later = 40 * 86_400;
    const work = await driven({ trigger: { kind: "once", at: at(later) } }, counting);
    const { host, schedules, drive, goTo, reaches } = work;
    await schedules.create({ id: "paused", trigger: every(1), target: job });
    await schedules.pause("paused");
    await schedules.create({ id: "foreign", ...once, target: { ...job, name: "other" } });
    await host.schedules.list();
    calls = 0;

    drive({ job() {} });
    // Only real time can show that nothing happens.
    await sleep(300);

    expect(calls).toBeLessThanOrEqual(2);
    const began = performance.now();
    goTo(later);
    await reaches(`${later} completed`);
    expect(performance.now() - began, "sooner than its slow poll").toBeLessThan(4000);
  });

  test("spends no attempt on a store that fails at the claim, the dispatch or the end", async () => {
    let appends = 0;
    const flaky = (inner) =>
      beforeWrite(inner, "append", () => {
        if (++appends % 2 === 1) throw new FoldworkError("storage", "disk on fire");
      });
    const { drive, reaches } = await driven({ ...once, retry: { maxAttempts: 1 } }, flaky);
    const keys = [];
    const { errors } = drive(({ key }) => keys.push(key));
    await reaches("0 completed");
    expect(keys).toEqual(["s/1"]);
    expect(errors.map(({ code }) => code)).toEqual(Array(3).fill("storage"));
  });

  test.each([
    ["schedules", "job", job],
    ["schedules.agendas", "job", job],
    ["schedules", "mailbox", aSignal],
  ])("serves the other 99 when a row of %s for a %s is unreadable", async (table, _, target) => {
    const { site, schedules, drive } = await driven(null, (same) => same);
    await Promise.all(
      range(100, 199).map((n) => schedules.create({ id: `s${n}`, ...once, target })),
    );
    await site.sql(`update ${await site.table(table)} set "row" = '{' where key = '"s100"'`);
    const { errors } = drive(() => {}, { concurrency: 100 });
    const completed = async () => (await schedules.occurrences({ phase: "completed" })).rows.length;
    await expect.poll(completed, { interval: 100 }).toBe(99);
    expect(errors).toMatchObject([{ code: "corrupt", details: { key: "s100" } }]);
  });
});

test.each(stores)(
  "a receipt keeps the detail and the result of fail and complete on $name",
  async (store) => {
    const { schedules, claim, receipts } = await scheduleOn(store, {
      retry: { initialMs: 0 },
    });
    const [first] = await claim();
    const failure = { reason: "timeout", detail: "after page 3", result: { pages: 3 } };
    expect(
      (await schedules.fail(first.key, { token: first.lease.token, ...failure })).lastError,
    ).toBe("timeout");
    const [second] = await claim();
    await schedules.complete(second.key, {
      token: second.lease.token,
      detail: "all pages",
      result: [9],
    });
    expect(await receipts()).toMatchObject([
      { stage: "attempt_failed", detail: "after page 3", result: { pages: 3 } },
      { stage: "completed", detail: "all pages", result: [9] },
    ]);
  },
);
