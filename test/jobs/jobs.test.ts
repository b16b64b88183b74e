import { defineJob, FinalError } from "foldwork";
import { testEngine } from "foldwork/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { intercepted } from "../support/intercept.js";
import { double, jobsOn } from "../support/jobs.ts";
import { gate, range } from "../support/observe.ts";
import { collect, stores } from "../support/stores.ts";
import { idsOf, typesOf } from "../support/work.ts";

describe.each(stores)("jobs on $name", (store) => {
  test("a job is an item whose handler's result comes back", async () => {
    const { jobs, items, run } = await jobsOn(store);
    const job = await jobs.enqueue(double, 2, { group: "team:core", priority: "high" });
    expect(job).toMatchObject({ title: "double", job: "double", input: 2, group: "team:core" });
    const [byName] = await jobs.enqueueMany("double", [{ input: 5 }]);
    const results = Promise.all([jobs.result(double, job.id), jobs.result("double@1", byName.id)]);
    run(double);
    expect(await results).toEqual([4, 10]);
    expect(await items.get(job.id)).toMatchObject({ status: "completed", output: 4 });
    for (const name of [double, "double", "double@2"])
      expect(await jobs.result(name, job.id)).toBe(4);
  });

  test("a job that is enqueued by name has its definition's retry policy, unless it has its own", async () => {
    const { jobs, items, run } = await jobsOn(store);
    const once = defineJob({
      name: "once",
      retry: { maxAttempts: 1 },
      run: () => Promise.reject(new Error("no")),
    });
    const usual = { retry: { maxAttempts: 5 } };
    await jobs.enqueue("once", undefined, { id: "bare" });
    await jobs.enqueue("once@1", undefined, { id: "versioned" });
    await jobs.enqueue("once", undefined, { id: "own", ...usual });
    await jobs.enqueue(once, undefined, { id: "overridden", ...usual });
    await jobs.enqueue("once", undefined, { id: "partial", retry: { initialMs: 10 } });
    await jobs.enqueue("once", undefined, {
      id: "mixed",
      retry: { initialMs: 9000, maxAttempts: 5 },
    });
    await jobs.enqueue("once", undefined, { id: "updated" });
    await items.update("updated", usual);
    await jobs.enqueue("once", undefined, { id: "reset", ...usual });
    await items.update("reset", { retry: null });
    const dedupe = { key: "k", mode: "replace" };
    await jobs.enqueue("once", undefined, { id: "replaced", dedupe, ...usual });
    await jobs.enqueue("once", undefined, { dedupe });

    run(once);

    const outcomes = async () => {
      const { rows } = await items.list({ includeFinished: true });
      return Object.fromEntries(
        rows.map(({ id, status, attempts }) => [id, `${status} ${attempts}`]),
      );
    };
    await expect.poll(outcomes).toEqual({
      bare: "failed 1",
      versioned: "failed 1",
      reset: "failed 1",
      partial: "failed 1",
      mixed: "open 1",
      replaced: "failed 1",
      own: "open 1",
      overridden: "open 1",
      updated: "open 1",
    });
  });

  test("only a claim that names a job takes it, and that claim takes nothing else", async () => {
    const { jobs, items, take, takeJobs, ready, refused } = await jobsOn(store, { plain: {} });
    await jobs.enqueue(double, 1, { id: "job" });
    await jobs.enqueue("other", 1, { id: "other" });
    await jobs.enqueue("double@2", 1, { id: "newer" });
    expect(await ready()).toEqual(["plain"]);
    expect(await items.readyCount()).toBe(1);
    expect((await items.snapshot()).ready).toEqual(["plain"]);
    await refused("illegal_transition", () => items.claim("job", { owner: "agent:a" }));
    expect(await takeJobs()).toEqual(["job"]);
    expect(await take()).toEqual(["plain"]);
    expect(idsOf(await items.list({ job: "double" }))).toEqual(["job", "newer"]);
    expect(await items.counts()).toMatchObject({ open: 2, in_progress: 2 });
  });

  test("bad input names its field, and appends nothing", async () => {
    const { jobs, items, refused, lease } = await jobsOn(store, { a: {} });
    const resize = defineJob({ name: "resize", input: z.object({ url: z.string() }), run() {} });
    const message = async (code, action) => (await refused(code, action)).message;
    expect(await message("invalid_input", () => jobs.enqueue(resize, { url: 1 }))).toMatch(
      /"resize": url: /,
    );
    const many = () => jobs.enqueueMany(resize, [{ input: { url: "a" } }, { input: {} }]);
    expect(await message("invalid_input", many)).toMatch(/^entry 1: .*url: /);
    const orphan = () => jobs.enqueueMany("resize", [{}, { parent: "gone" }]);
    expect(await message("not_found", orphan)).toMatch(/^entry 1: .*"gone"/);
    expect(await message("limit_exceeded", () => jobs.enqueue("resize", "x".repeat(1e6)))).toMatch(
      /input: /,
    );
    expect(
      await message("invalid_input", () => jobs.enqueue(double, 1, { autoClose: true })),
    ).toMatch(/autoClose/);
    expect(await message("invalid_input", () => jobs.enqueue("a b"))).toMatch(/job: /);
    const { token } = await lease("a");
    expect(
      await message("limit_exceeded", () => items.finish("a", { token, output: "x".repeat(1e6) })),
    ).toMatch(/output: /);
    expect(await items.finish("a", { token, output: "x" })).toMatchObject({ output: "x" });
  });

  test("input or output that does not fit fails the job for good, with the cause", async () => {
    const { jobs, items, run } = await jobsOn(store);
    const large = defineJob({ name: "large", run: () => ({ text: "x".repeat(2e6) }) });
    const checked = defineJob({
      name: "checked",
      output: z.object({ size: z.number() }),
      run: () => ({ size: "big" }),
    });
    const dated = defineJob({ name: "dated", run: () => ({ at: 1n }) });
    run([double, large, checked, dated]);
    for (const [name, input, cause] of [
      ["double@1", "two", /input of job "double": .*number/],
      ["large", undefined, /output of job "large": .*1,?000,?000/],
      ["checked", undefined, /output of job "checked": size: /],
      ["dated", undefined, /output of job "dated" holds a bigint at at/],
    ]) {
      const { id } = await jobs.enqueue(name, input);
      await expect(jobs.result(name, id)).rejects.toMatchObject({
        code: "job_failed",
        message: expect.stringMatching(cause),
      });
      expect(await items.get(id)).toMatchObject({ status: "failed", attempts: 1 });
    }
  });

  test("a job is enqueued with its transaction, or not at all", async () => {
    const { engine, items } = await jobsOn(store);
    const failing = engine.transaction(async (tx) => {
      await tx.jobs.enqueue(double, 1);
      throw new Error("no");
    });
    await expect(failing).rejects.toThrow("no");
    expect(await engine.head()).toBe(0);
    expect((await items.list()).rows).toEqual([]);
    await engine.transaction((tx) => tx.jobs.enqueue(double, 1, { id: "a" }));
    expect(idsOf(await items.list())).toEqual(["a"]);
  });

  test("`result` throws the reason, and ends with its signal, its timeout or the engine", async () => {
    const { site, jobs, items, run } = await jobsOn(store, { plain: {} });
    const other = await site.open();
    await jobs.enqueueMany(double, [
      { id: "a", input: 1 },
      { id: "b", input: 1 },
    ]);
    const cancelled = other.jobs.result(double, "a").catch((error) => error);
    await items.close("a", { status: "cancelled", reason: "not needed" });
    expect(await cancelled).toMatchObject({
      code: "job_failed",
      details: { status: "cancelled", reason: "not needed" },
    });
    await expect(jobs.result(double, "plain")).rejects.toMatchObject({ code: "not_found" });
    await expect(jobs.result(double, "b", { timeoutMs: 20 })).rejects.toMatchObject({
      code: "aborted",
    });
    await expect(
      jobs.result(double, "b", { signal: AbortSignal.timeout(20) }),
    ).rejects.toMatchObject({ code: "aborted" });
    const waiting = other.jobs.result(double, "b").catch((error) => error);
    await other.close();
    expect(await waiting).toMatchObject({ code: "closed" });

    const nested = defineJob({
      name: "nested",
      retry: { maxAttempts: 1 },
      run: () => jobs.result(double, "b"),
    });
    run(nested);
    await expect(jobs.result(nested, (await jobs.enqueue(nested)).id)).rejects.toThrow(
      /use step\.call/,
    );
  });

  test("a commit reads no more beside many waiters than beside one", async () => {
    const { site, jobs, items } = await jobsOn(store);
    let reads = 0;
    const counting = intercepted(site.store(), (connection) => ({
      read: (...given) => {
        reads++;
        return connection.read(...given);
      },
      readInOneTrip:
        connection.readInOneTrip &&
        ((asked) => {
          reads++;
          return connection.readInOneTrip(asked);
        }),
    }));
    const waiter = await site.open({ store: counting });
    const made = await jobs.enqueueMany(
      double,
      range(1, 200).map((input) => ({ input })),
    );
    const results = made.map(({ id }) => waiter.jobs.result(double, id).catch(() => {}));
    await expect.poll(() => reads).toBeGreaterThanOrEqual(200);
    await waiter.items.get("settled");
    reads = 0;
    await items.close(made[0].id, { output: 2 });
    expect(await results[0]).toBe(2);
    expect(reads).toBeLessThan(5);
  });

  test("a timeout aborts the signal, uses an attempt and frees the slot of a handler that never returns", async () => {
    const { jobs, run, clock, until } = await jobsOn(store);
    const started = gate();
    const hangs = defineJob({
      name: "hangs",
      timeoutMs: 20_000,
      run: (_, { signal }) => new Promise(() => started.open(signal)),
    });
    await jobs.enqueue(hangs, undefined, { id: "hangs", priority: "high" });
    await jobs.enqueue(double, 1, { id: "next" });
    run([hangs, double]);
    const signal = await started.opened;
    clock.advance(20_000);
    expect(await jobs.result(double, "next")).toBe(2);
    expect(signal.reason).toMatchObject({ code: "aborted", details: { timeoutMs: 20_000 } });
    await until("hangs", {
      status: "open",
      attempts: 1,
      reason: expect.stringMatching(/timed out after 20000 ms/),
    });
  });

  test("a handler that returns when it times out has still failed", async () => {
    const { start, until } = await jobsOn(store, { a: {} });
    start((_, { signal }) => new Promise((resolve) => signal.addEventListener("abort", resolve)), {
      timeoutMs: 20,
    });
    await until("a", { status: "open", attempts: 1 });
  });

  test("mailbox, outbox and schedule workers take a timeout too", async () => {
    const { engine, start, inMs } = await jobsOn(store);
    await engine.mailboxes.signal("agent:a", { reason: "news" });
    await engine.outbox.enqueue({ target: { backend: "mail" } });
    await engine.schedules.create({
      trigger: { kind: "once", at: inMs(0) },
      target: { kind: "handler", name: "a" },
    });
    for (const kind of ["mailboxes", "outbox", "schedules"])
      start(() => new Promise(() => {}), { timeoutMs: 20 }, kind);
    const failures = async () =>
      typesOf(await collect(engine.events({ types: ["*.attempt_failed"] }))).sort();
    await expect
      .poll(failures)
      .toEqual(["mailbox", "occurrence", "outbox"].map((one) => `${one}.attempt_failed`));
  });

  test("a job that is put off uses no attempt, even if its handler catches that", async () => {
    const { jobs, run, clock, until, inMs } = await jobsOn(store);
    let calls = 0;
    const polite = defineJob({
      name: "polite",
      retry: { maxAttempts: 1 },
      run(_, { defer, item }) {
        if (++calls === 1) defer(30_000);
        try {
          return calls === 2 ? defer(30_000) : item.lease.attempt;
        } catch {
          return "caught";
        }
      },
    });
    await jobs.enqueue(polite, undefined, { id: "a" });
    const { errors } = run(polite);
    for (const _ of [1, 2]) {
      await until("a", { status: "open", attempts: 0, retryAt: inMs(30_000) });
      clock.advance(30_000);
    }
    expect(await jobs.result(polite, "a")).toBe(1);
    expect(errors).toEqual([]);
  });

  test("a dedupe key gives the live job, until that has finished", async () => {
    const { jobs, items, takeJobs, asHolder, refused } = await jobsOn(store);
    const enqueue = async (id, name = double) =>
      (await jobs.enqueue(name, 1, { id, dedupe: { key: "k" } })).id;
    expect(await enqueue("a")).toBe("a");
    expect(await enqueue("b")).toBe("a");
    expect(await enqueue("c", "other")).toBe("c");
    await takeJobs();
    expect(await enqueue("d")).toBe("a");
    await asHolder("finish", "a");
    expect(await enqueue("e")).toBe("e");
    await refused("conflict", () => items.reopen("a"));
  });

  test("with `replace`, a waiting job takes the new input and time, and a running one gets one successor", async () => {
    const { jobs, items, takeJobs, asHolder, inMs } = await jobsOn(store);
    const replace = (id, input, options?) =>
      jobs.enqueue(double, input, { id, dedupe: { key: "k", mode: "replace" }, ...options });
    await replace("a", 1);
    expect(await replace("b", 2, { notBefore: inMs(1000) })).toMatchObject({
      id: "a",
      input: 2,
      notBefore: inMs(1000),
    });
    expect(await takeJobs()).toEqual([]);
    await replace("b", 3);
    expect(await takeJobs()).toEqual(["a"]);
    await replace("b", 4);
    expect(await replace("c", 5)).toMatchObject({ id: "b", input: 5 });
    expect(await takeJobs()).toEqual([]);
    await asHolder("fail", "a");
    expect(await items.get("a")).toMatchObject({
      status: "cancelled",
      input: 3,
      reason: 'item "b" replaced it',
    });
    expect(await takeJobs()).toEqual(["b"]);
  });

  test("many are retried or cancelled by filter, and a dry run only counts", async () => {
    const { engine, jobs, items, takeJobs, eventsOf } = await jobsOn(store, { plain: {} });
    await jobs.enqueueMany(
      double,
      range(1, 620).map((input) => ({ input, group: input > 10 ? "loud" : "quiet" })),
    );
    await takeJobs({ limit: 2 });
    expect(
      await eventsOf(async () =>
        expect(await items.cancelMany({ job: "double", dryRun: true })).toEqual({ count: 620 }),
      ),
    ).toEqual([]);
    for (const empty of [undefined, { group: undefined }, { labels: [], allRealms: true }])
      await expect(items.cancelMany(empty)).rejects.toThrow("it needs a job, group");
    const events = await eventsOf(async () =>
      expect(await items.cancelMany({ group: "loud", reason: "flood" })).toEqual({ count: 610 }),
    );
    expect(new Set(events.map(({ transactionEnd }) => transactionEnd)).size).toBe(2);
    expect(await items.retryMany({ job: "double" })).toEqual({ count: 0 });
    expect(await items.retryMany({ job: "double", status: "cancelled" })).toEqual({ count: 610 });
    expect(await items.counts()).toMatchObject({ open: 620, in_progress: 1, cancelled: 0 });
    expect((await engine.verify()).differences).toEqual([]);
  });

  test("a schedule enqueues a job, and by default skips a time while the last is live", async () => {
    const { engine, items, clock } = await jobsOn(store);
    const target = {
      kind: "job",
      name: "double",
      input: 4,
      options: { idPrefix: "tick", group: "a" },
    };
    await engine.schedules.create({
      id: "s",
      trigger: { kind: "interval", everyMs: 1000 },
      target,
    });
    await engine.schedules.tick();
    clock.advance(1000);
    expect(await engine.schedules.tick()).toMatchObject({ skipped: 1 });
    expect((await items.list()).rows).toMatchObject([
      { id: "tick-1", job: "double", input: 4, group: "a", scheduleId: "s" },
    ]);
  });
});

test("the test engine runs every due job to rest, and moves its clock through what falls due", async () => {
  const engine = await testEngine();
  onTestFinished(() => engine.close());
  const calls = [];
  const flaky = defineJob({
    name: "flaky",
    retry: { initialMs: 60_000, jitter: 0 },
    async run(_, { item }) {
      calls.push((engine.clock() - began) / 60_000);
      if (item.lease.attempt < 3) throw new Error("not yet");
      await engine.jobs.enqueue(double, 1, { id: "follower" });
      throw new FinalError("never");
    },
  });
  const began = engine.clock();
  await engine.jobs.enqueue(flaky);
  await expect(engine.runJobs([flaky], { forMS: 1 })).rejects.toThrow("forMS");
  await expect(engine.runJobs(["flaky"])).rejects.toThrow("must come from defineJob");
  await engine.runJobs([flaky, double]);
  expect(calls).toEqual([0]);
  expect(engine.clock()).toEqual(began);
  await engine.runJobs([flaky, double], { forMs: 3_600_000 });
  expect(calls).toEqual([0, 1, 3]);
  expect(engine.clock()).toEqual(began + 3_600_000);
  expect(await engine.items.get("follower")).toMatchObject({ output: 2 });
});
