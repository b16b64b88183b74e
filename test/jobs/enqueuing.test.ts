// Duplicates, versions and the options of one job.

import { defineJob } from "foldwork";
import { testEngine } from "foldwork/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { withTokens } from "../support/access.ts";
import { double, jobsOn } from "../support/jobs.ts";
import { stores } from "../support/stores.ts";
import { workflowOn } from "../support/workflows.ts";

const replacing = { key: "k", mode: "replace" };
const versionOf = (version, input) =>
  defineJob({ name: "report", version, input, run: () => version });

describe.each(stores)("enqueuing on $name", (store) => {
  test("a job that is being cancelled absorbs no duplicate, which starts when its undos are done", async () => {
    const { deploy, jobs, items, noting, calls } = await workflowOn(store, {
      dedupe: { key: "k" },
    });
    const flow = (input, { step }) =>
      step.run("stage", noting(input), { undo: noting("undo") }).then(() => step.waitFor("go"));
    await deploy(flow);
    await items.close("w", { status: "cancelled" });
    const ids = [];
    for (const input of ["second", "third"])
      ids.push((await jobs.enqueue("flow", input, { id: input, dedupe: { key: "k" } })).id);
    await deploy(flow);
    expect(ids).toEqual(["second", "second"]);
    expect(calls).toEqual(["input", "undo", "second"]);
  });

  test("replacing starts afresh with the new options and version", async () => {
    const { jobs, takeJobs, asHolder } = await jobsOn(store);
    await jobs.enqueue(double, 1, {
      id: "a",
      dedupe: replacing,
      priority: "low",
      labels: ["old"],
      timeoutMs: 5,
    });
    await takeJobs();
    await asHolder("fail", "a", { reason: "broken" });
    const job = await jobs.enqueue("double@2", 2, {
      dedupe: replacing,
      group: "b",
      retry: { maxAttempts: 9 },
    });
    expect(job).toMatchObject({
      id: "a",
      input: 2,
      attempts: 0,
      retryAt: null,
      reason: null,
      priority: "medium",
      labels: [],
      group: "b",
    });
    expect(job.timeoutMs).toBeUndefined();
    expect(job.retry.maxAttempts).toBe(9);
    expect(await takeJobs()).toEqual([]);
    expect(await takeJobs({ jobs: ["double@2"] })).toEqual(["a"]);
  });

  test("replacing keeps the job's edges, and adds the new ones", async () => {
    const { jobs } = await jobsOn(store, { epic: {}, first: {}, second: {} });
    await jobs.enqueue(double, 1, { dedupe: replacing, parent: "epic", blockedBy: ["first"] });
    const job = await jobs.enqueue(double, 2, {
      dedupe: replacing,
      parent: "epic",
      blockedBy: ["second"],
    });
    expect(job).toMatchObject({ input: 2, dependents: 1, waitingOn: { blockers: 2 } });
  });

  test.each(["notBefore", "snoozedUntil"])(
    "steady replacing puts a job's %s off by maxWaitMs at most",
    async (time) => {
      const { jobs, takeJobs, clock, inMs, refused } = await jobsOn(store);
      const taken = [];
      for (const input of [1, 2, 3, 4]) {
        await jobs.enqueue(double, input, {
          id: `a${input}`,
          [time]: inMs(2000),
          dedupe: { ...replacing, maxWaitMs: 3000 },
        });
        clock.advance(1000);
        taken.push(await takeJobs());
      }
      expect(taken).toEqual([[], [], ["a1"], []]);
      await refused("invalid_input", () =>
        jobs.enqueue(double, 1, { dedupe: { key: "k", maxWaitMs: 1 } }),
      );
    },
  );

  test("timeoutMs on enqueue is that job's timeout, also through the client", async () => {
    const { engine, caller } = await withTokens(store, { expose: { jobs: ["slow"] } });
    const slow = defineJob({
      name: "slow",
      timeoutMs: 60_000,
      retry: { maxAttempts: 1 },
      run: () => new Promise(() => {}),
    });
    engine.workers.jobs({ owner: "host:1", graceMs: 0 }, [slow]);
    for (const { jobs } of [engine, await caller("agent:a", "work")]) {
      const { id } = await jobs.enqueue(slow, undefined, { timeoutMs: 20 });
      await expect(engine.jobs.result(slow, id)).rejects.toThrow("timed out after 20 ms");
    }
  });

  test("a bare name runs under the lowest version that accepts its input, or is reported and waits for one", async () => {
    const { jobs, items, run, until, engine } = await jobsOn(store);
    const [two, three, four] = [
      versionOf(2, z.number()),
      versionOf(3, z.number().or(z.string())),
      versionOf(4, z.any()),
    ];
    await jobs.enqueueMany(
      "report",
      [1, "text", true].map((input) => ({ id: typeof input, input })),
    );
    await jobs.enqueue("report@1", 1, { id: "pinned" });
    const { worker, errors } = run([three, two]);
    await worker.untilIdle();
    expect(await items.get("number")).toMatchObject({ output: 2, jobVersion: 2 });
    expect(await items.get("string")).toMatchObject({ output: 3, jobVersion: 3 });
    expect(await items.get("boolean")).toMatchObject({ status: "open", attempts: 0 });
    expect(errors).toMatchObject([
      { message: expect.stringMatching(/"boolean"\) waits.*version 2: .*version 3: /) },
    ]);
    expect((await items.explain("boolean")).reasons[0].message).toMatch(/no version/);

    run(four);
    await until("boolean", { output: 4, jobVersion: 4 });
    expect((await items.get("pinned")).status).toBe("open");
    expect(errors.length).toBe(1);
    expect((await engine.verify()).differences).toEqual([]);
  });

  test("a job that no version accepts gives way to a duplicate, and to its schedule's next target", async () => {
    const { jobs, run, until, engine, clock, items } = await jobsOn(store);
    const throwing = versionOf(
      1,
      z
        .any()
        .transform((input) => (input === 1 ? input.missing.part : input))
        .pipe(z.never()),
    );
    const schedule = (input) => ({
      id: "s",
      trigger: { kind: "interval", everyMs: 1000 },
      target: { kind: "job", name: "report", input, options: { idPrefix: "due" } },
    });
    await engine.schedules.upsert(schedule("typo"));
    await engine.schedules.tick();
    await jobs.enqueue("report", "typo", { id: "a", dedupe: { key: "k" } });
    await run([throwing, versionOf(2, z.number())]).worker.untilIdle();

    await jobs.enqueue("report", 1, { dedupe: { key: "k" } });
    await until("a", { output: 2 });
    await engine.schedules.upsert(schedule(1));
    clock.advance(1000);
    await engine.schedules.tick();
    await until("due-2", { output: 2 });
    expect((await items.get("due-1")).status).toBe("cancelled");
  });

  test("a caller's bare name reaches only the versions that are exposed", async () => {
    const { caller } = await withTokens(store, {
      expose: { jobs: [versionOf(2, z.number()), versionOf(3, z.string()), "mail@2"] },
    });
    const { jobs } = await caller("agent:a", "work");
    const made = [
      await jobs.enqueue("report", 1),
      await jobs.enqueue("report", "text"),
      await jobs.enqueue("mail"),
    ];
    expect(made.map(({ jobVersion }) => jobVersion)).toEqual([2, 3, 2]);
    await expect(jobs.enqueue("report", true)).rejects.toMatchObject({ code: "invalid_input" });
    await expect(jobs.enqueue("report@1", 1)).rejects.toMatchObject({ code: "forbidden" });
  });
});

test("runJobs runs every occurrence that is due, and each job sees its own time", async () => {
  const engine = await testEngine();
  onTestFinished(() => engine.close());
  const times = [];
  const monthly = defineJob({
    name: "monthly",
    version: 2,
    run: (_, { item }) => times.push(item.scheduledFor),
  });
  await engine.schedules.create({
    trigger: { kind: "cron", expression: "0 0 28 * *" },
    target: { kind: "job", name: "monthly" },
    misfire: { kind: "catch_up", withinMs: 365 * 86_400_000 },
  });
  engine.clock.set("2026-03-03T00:00:00Z");
  await engine.runJobs([monthly]);
  expect(times).toEqual(["2026-01-28T00:00:00.000Z", "2026-02-28T00:00:00.000Z"]);
});
