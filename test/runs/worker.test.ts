import { setTimeout as delay } from "node:timers/promises";
import { FinalError } from "foldwork";
import { describe, expect, test } from "vitest";
import { intercepted } from "../support/intercept.js";
import { gate, range } from "../support/observe.ts";
import { labelOf, noting, reads, runsOn, step, succeeded, writes } from "../support/runs.ts";
import { stores } from "../support/stores.ts";

const never = () => new Promise(() => {});
const chain = [step("a"), step("b", { needs: ["a"] })];

describe.each(stores)("the worker for runs on $name", (store) => {
  test("a result pushed from another engine starts the next step without a poll", async () => {
    const { runs, worker, site } = await runsOn(store);
    const [executor, other] = [noting(), await site.open()];
    const { errors } = worker(executor);
    await runs.start({ id: "r", steps: chain });

    await other.runs.observe((await executor.called("observe", 1)).dispatchId, succeeded("A"));
    const b = await executor.called("observe", 2);
    await other.runs.observe(b.dispatchId, succeeded());

    expect(b.needs).toEqual({ a: "A" });
    expect((await runs.settled("r")).status).toBe("completed");
    expect(errors).toEqual([]);
  });

  test("with names, it neither takes nor asks about other runs", async () => {
    const { runs, worker, until } = await runsOn(store);
    const [builds, others] = [noting(), noting({ observe: () => succeeded() })];
    const building = worker(builds, { names: ["build"], pollMs: 5, concurrency: 1 }).worker;
    for (const name of ["build", "deploy", undefined])
      await runs.start({ id: name ?? "nameless", name, steps: [step("a")] });
    await until("build", { waitsForExecutor: true });
    await building.stop();
    worker(others, { names: ["deploy"], pollMs: 5 });
    await runs.settled("deploy");
    await delay(50);

    const runsOf = ({ calls }) => [
      ...new Set([...calls.dispatch, ...calls.observe].map(({ run }) => run)),
    ];
    expect(runsOf(builds)).toEqual(["build"]);
    expect(runsOf(others)).toEqual(["deploy"]);
  });

  test("a claim by names takes the oldest of them all", async () => {
    const { runs } = await runsOn(store);
    for (const name of ["z", "other", "a"])
      await runs.start({ id: name, name, steps: [step("a")] });
    const next = async () => (await runs.claimNext({ owner: "host:a", names: ["a", "z"] }))?.id;
    expect(await next()).toBe("z");
    expect(await next()).toBe("a");
    expect(await next()).toBeUndefined();
  });

  test("a repair says why the dispatch gave no receipt", async () => {
    const { runs, worker } = await runsOn(store);
    worker(noting({ dispatch: () => Promise.reject(new Error("reset")) }), { pollMs: 5 });
    await runs.start({ id: "r", steps: [step("a", { effect: "mutating" })] });

    expect((await runs.settled("r")).status).toBe("repair_required");
    expect((await runs.attempts("r")).rows[0].reason).toMatch(/^its dispatch failed \(reset\)/);
  });

  test("a run that waits for its retry has no coordinator, and is taken up on time", async () => {
    const { runs, worker, until, clock, inMs } = await runsOn(store);
    const observe = ({ attempt }) => (attempt === 1 ? { kind: "retryable_failure" } : succeeded());
    worker(noting({ observe }));
    await runs.start({ id: "r", steps: [step("a", { retry: { jitter: 0 } })] });

    await until("r", { status: "running", lease: null, wakeAt: inMs(1000) });
    clock.advance(1000);

    expect((await runs.settled("r")).status).toBe("completed");
  });

  test("a call that never returns holds up neither its run nor the worker, once a result is pushed", async () => {
    const { runs, worker, clock } = await runsOn(store);
    const executor = noting({ observe: never });
    worker(executor, { concurrency: 1 });
    await runs.start({ id: "r", steps: [step("a")] });
    const push = async (times, observation) =>
      runs.observe((await executor.called("observe", times)).dispatchId, observation);

    await push(1, { kind: "retryable_failure" });
    await expect.poll(async () => (await runs.get("r")).lease).toBeNull();
    clock.advance(2000);
    await push(2, succeeded());
    await runs.start({ id: "next", steps: [step("a")] });

    expect((await executor.called("dispatch", 3)).run).toBe("next");
  });

  test.each(["the coordinator", "the poller"])(
    "a poll by %s that hangs is reported, and does not keep a cancellation out",
    async (caller) => {
      const { runs, worker } = await runsOn(store);
      let hasHung = false;
      const executor = noting({
        cancel() {},
        async observe() {
          if (executor.calls.cancel.length > 0) return { kind: "cancelled" };
          if (hasHung || (caller === "the poller" && (await runs.get("r")).lease))
            return { kind: "running" };
          hasHung = true;
          return never();
        },
      });
      const { errors } = worker(executor, { leaseMs: 300, pollMs: 10, concurrency: 1 });
      await runs.start({ id: "r", steps: [step("a")] });
      await expect
        .poll(() => errors[0]?.message)
        .toContain('has not answered about step "a" of run "r"');
      await runs.cancel("r");
      expect((await runs.settled("r")).status).toBe("cancelled");
    },
  );

  test("a cancel that always hangs does not keep observe out", async () => {
    const { runs, worker } = await runsOn(store);
    const executor = noting({
      cancel: never,
      observe: () => ({ kind: executor.calls.cancel.length > 0 ? "cancelled" : "running" }),
    });
    worker(executor, { leaseMs: 100, pollMs: 10 });
    await runs.start({ id: "r", steps: [step("a")] });
    await expect.poll(() => executor.calls.observe.length).toBeGreaterThan(0);
    await runs.cancel("r");
    expect((await runs.settled("r")).status).toBe("cancelled");
  });

  test("a recover that is always overdue dispatches nothing, and ends in a repair", async () => {
    const { runs, worker } = await runsOn(store);
    const earlier = [];
    const executor = noting({
      dispatch: () => Promise.reject(new Error("reset")),
      recover() {
        earlier.at(-1)?.open(undefined);
        earlier.push(gate());
        return earlier.at(-1).opened;
      },
    });
    worker(executor, { leaseMs: 100, pollMs: 10, maxPollFailures: 3 });
    await runs.start({ id: "r", steps: [step("a", { effect: "read_only" })] });
    expect((await runs.settled("r")).status).toBe("repair_required");
    expect(executor.calls.dispatch).toHaveLength(1);
  });

  test("an overdue answer is still used", async () => {
    const { runs, worker } = await runsOn(store);
    const late = gate();
    const executor = noting({
      observe: () => (executor.calls.observe.length === 1 ? late.opened : never()),
    });
    const { errors } = worker(executor, { leaseMs: 100, pollMs: 10 });
    await runs.start({ id: "r", steps: [step("a")] });
    await expect.poll(() => errors.length).toBeGreaterThan(0);
    late.open(succeeded());
    expect((await runs.settled("r")).status).toBe("completed");
  });

  test("an answer that comes after its run has closed is no error", async () => {
    const { runs, worker } = await runsOn(store);
    const late = gate();
    const executor = noting({ dispatch: ({ run }) => (run === "r" ? late.opened : 1) });
    const { errors } = worker(executor, { concurrency: 1 });
    await runs.start({ id: "r", steps: [step("a")] });
    await runs.observe((await executor.called("dispatch", 1)).dispatchId, succeeded());
    await runs.start({ id: "next", steps: [step("a")] });
    await executor.called("observe", 1);

    late.open("receipt");
    await runs.cancel("next");
    await executor.called("observe", 2);

    expect(errors).toEqual([]);
  });

  test("a graceful stop waits for a dispatch in flight, so the next worker has its receipt", async () => {
    const { runs, worker } = await runsOn(store);
    const slow = gate();
    const first = noting({ dispatch: () => slow.opened });
    const running = worker(first, { graceMs: 60_000 }).worker;
    await runs.start({ id: "r", steps: chain });
    await first.called("dispatch", 1);

    const stopped = running.stop();
    await runs.pause("r");
    await runs.resume("r");
    slow.open("kept");
    await stopped;
    const second = noting({ observe: (_, receipt) => succeeded(receipt) });
    worker(second);

    expect((await runs.settled("r")).status).toBe("completed");
    expect(second.calls.dispatch).toMatchObject([{ step: "b", needs: { a: "kept" } }]);
  });

  test("a worker takes over when a lease runs out, and repeats no mutation", async () => {
    const { runs, drive, worker, clock, refused } = await runsOn(store);
    const run = await drive([step("sent"), step("unsure")]);
    await run.prepare();
    await runs.recordReceipt(run.idOf("sent"), 1);
    const executor = noting({ observe: () => succeeded() });
    worker(executor);

    clock.advance(60_000);

    await expect.poll(run.statuses).toEqual({ sent: "succeeded", unsure: "running" });
    expect((await runs.settled(run.id)).status).toBe("repair_required");
    expect(executor.calls.dispatch).toEqual([]);
    const { token } = run;
    await expect.poll(async () => (await run.get()).lease).toBeNull();
    await refused("lease_lost", () => runs.recordReceipt(run.idOf("unsure"), 1, { token }));
    await runs.repair(run.idOf("unsure"), { outcome: "retry", reason: "it never arrived" });
    expect((await runs.settled(run.id)).status).toBe("completed");
    expect(executor.calls.dispatch).toMatchObject([{ step: "unsure", attempt: 2 }]);
  });

  test("a slow dispatch is not taken for lost, however often the run is polled", async () => {
    const { runs, worker } = await runsOn(store);
    const slow = gate();
    const executor = noting({
      dispatch: ({ step }) => (step === "slow" ? slow.opened : 1),
      observe() {
        if (executor.calls.observe.length < 5) return { kind: "running" };
        slow.open(1);
        return succeeded();
      },
    });
    worker(executor, { pollMs: 1 });

    await runs.start({ id: "r", steps: [step("slow"), step("polled")] });

    expect((await runs.settled("r")).status).toBe("completed");
    expect(executor.calls.dispatch).toHaveLength(2);
  });

  test.each([
    ["mutating", new Error("down"), "repair_required", 1],
    ["mutating", new FinalError("no"), "failed", 1],
    ["read_only", new Error("down"), "failed", 2],
  ])("a %s dispatch that throws %s leaves its run %s", async (effect, error, status, calls) => {
    const { runs, worker } = await runsOn(store);
    const executor = noting({ dispatch: () => Promise.reject(error) });
    const { errors } = worker(executor, { pollMs: 1 });

    await runs.start({ id: "r", steps: [step("a", { effect })], retryCap: 1 });

    expect((await runs.settled("r")).status).toBe(status);
    expect(executor.calls.dispatch).toHaveLength(calls);
    expect(errors).toContain(error);
  });

  test("a dispatch that surely did not start needs no repair, though the graph changed meanwhile", async () => {
    const { runs, worker } = await runsOn(store);
    const dispatch = async () => {
      await runs.edit("r", { expectedGraphRevision: 1, add: [chain[1]] });
      throw new FinalError("no");
    };
    worker(noting({ dispatch }));

    await runs.start({ id: "r", steps: [chain[0]] });

    expect((await runs.settled("r")).status).toBe("failed");
  });

  test("a cancellation reaches the executor at once, and the run ends only on its word", async () => {
    const { runs, worker } = await runsOn(store);
    const executor = noting({ cancel: () => {} });
    worker(executor);
    await runs.start({ id: "r", steps: chain });
    const { dispatchId } = await executor.called("observe", 1);
    await expect.poll(() => runs.attempt(dispatchId)).toMatchObject({ status: "running" });

    await runs.cancel("r");

    await executor.called("cancel", 1);
    expect((await runs.get("r")).status).toBe("running");
    await runs.observe(dispatchId, succeeded());
    expect((await runs.settled("r")).status).toBe("cancelled");
    expect(executor.calls.dispatch).toHaveLength(1);
  });

  test("a cancellation that comes while the executor is being asked does not wait for a poll", async () => {
    const { runs, worker } = await runsOn(store);
    const slow = gate();
    const executor = noting({
      observe: ({ step }) => (step === "slow" ? slow.opened : { kind: "running" }),
      cancel: () => {},
    });
    worker(executor);
    await runs.start({ id: "r", steps: [step("slow"), step("quick")] });
    await executor.called("observe", 2);

    await runs.cancel("r");
    await executor.called("cancel", 1);
    slow.open({ kind: "running" });

    await expect.poll(() => executor.calls.cancel.map(labelOf)).toContain("slow");
  });

  test("attempts that never end do not keep the others from being asked about", async () => {
    const { runs, worker } = await runsOn(store);
    const executor = noting();
    worker(executor, { pollMs: 1, pageSize: 2 });

    await runs.start({ id: "r", steps: [step("each", { fanOut: { items: range(0, 6) } })] });

    const asked = (member) => executor.calls.observe.filter((one) => one.member === member).length;
    await expect.poll(() => Math.min(...range(0, 6).map(asked))).toBeGreaterThan(2);
  });

  test("runs that wait for each other's resources all finish, one holder at a time", async () => {
    const { engine, worker } = await runsOn(store);
    const { runs } = engine.scope({ namespace: "other" });
    const steps = [step("ab", writes("a", "b")), step("ba", writes("b", "a"))];
    const ids = ["r1", "r2", "r3", "r4"];
    for (const id of ids) await runs.start({ id, steps });
    const executor = noting();
    worker(executor, { allNamespaces: true, concurrency: 2 });

    for (const count of range(1, 8)) {
      await runs.observe((await executor.called("dispatch", count)).dispatchId, succeeded());
    }

    expect(await runs.summary()).toMatchObject({ completed: 4 });
  });

  test("a resource that comes free wakes every reader, with a coordinator or without", async () => {
    const { runs, drive, worker, until } = await runsOn(store);
    const holder = await drive([step("write", writes("db"))]);
    await holder.prepare();
    const executor = noting();
    worker(executor);
    await runs.start({ id: "busy", steps: [step("slow"), step("x", reads("db"))] });
    await executor.called("observe", 1);
    for (const id of ["y", "z"]) {
      await runs.start({ id, steps: [step(id, reads("db"))] });
      await until(id, { lease: null, waitsFor: reads("db").resources });
    }

    await holder.say("write", succeeded());

    await executor.called("dispatch", 4);
    expect(executor.calls.dispatch.map(labelOf).sort()).toEqual(["slow", "x", "y", "z"]);
  });

  test("runs that are blocked, paused, retrying or in need of repair cost no transactions", async () => {
    const { runs, site, worker, until } = await runsOn(store);
    let transactions = 0;
    const counting = intercepted(site.store(), (connection) => ({
      write(...parts) {
        transactions++;
        return connection.write(...parts);
      },
    }));
    const observe = ({ run }) => ({ kind: run });
    worker(noting({ observe }), { pollMs: 1 }, await site.open({ store: counting }));
    for (const id of ["paused", "retryable_failure", "unknown", "running"]) {
      await runs.start({ id, steps: [step("a", writes("db"))] });
      await until(id, { lease: null, readySeq: null });
    }

    const before = transactions;
    await delay(100);

    // The worker may still look once for more to claim.
    expect(transactions - before).toBeLessThan(2);
  });

  test("settled ends with a pause, a signal or the engine, and refuses an unknown run", async () => {
    const { runs, engine } = await runsOn(store);
    await runs.start({ id: "r", steps: chain });
    const paused = runs.settled("r");
    await runs.pause("r", { reason: "lunch" });
    expect(await paused).toMatchObject({ status: "paused", pause: { reason: "lunch" } });
    await runs.resume("r");
    const controller = new AbortController();
    const codeOf = (...parts) => runs.settled(...parts).catch(({ code }) => code);
    const [aborted, closed] = [codeOf("r", { signal: controller.signal }), codeOf("r")];

    expect(await codeOf("typo")).toBe("not_found");
    controller.abort();
    expect(await aborted).toBe("aborted");
    await engine.close();
    expect(await closed).toBe("closed");
  });
});
