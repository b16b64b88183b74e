// What a job's definition checks: its signals, its items' outputs and the schedules that name it.
import { defineJob } from "foldwork";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { double, jobsOn } from "../support/jobs.ts";
import { commandThat, noted, spend, spent } from "../support/spending.js";
import { stores } from "../support/stores.ts";
import { workflowOn } from "../support/workflows.ts";

const invalid = { code: "invalid_input" };

describe.each(stores)("on $name", (store) => {
  test("declared signals are checked where they are sent and where they are awaited", async () => {
    const { jobs, run } = await jobsOn(store);
    const signals = { paid: z.string().transform(Number), go: z.null() };
    const pay = defineJob({
      name: "pay",
      signals,
      run: async (name, { step }) => [
        await step.waitFor(name),
        await step.waitFor("then", { signalName: "go" }),
      ],
    });
    const [good, misspelt] = [await jobs.enqueue(pay, "paid"), await jobs.enqueue(pay, "payed")];
    const other = await jobs.enqueue(double, 1);
    await expect(jobs.signal(pay, good.id, "payed", "5")).rejects.toThrow(
      /no signal "payed"; it declares: paid, go/,
    );
    await expect(jobs.signal(pay, good.id, "paid", 5)).rejects.toMatchObject(invalid);
    await expect(jobs.signal(pay, other.id, "paid", "5")).rejects.toMatchObject({
      code: "not_found",
    });
    await jobs.signal(pay, good.id, "paid", "5");
    await jobs.signal(pay, good.id, "go");
    run(pay);
    expect(await jobs.result(pay, good.id)).toEqual([5, null]);
    await expect(jobs.result(pay, misspelt.id)).rejects.toThrow(/no signal "payed"/);
  });

  test.each([
    ["7", { status: "completed", output: 7 }],
    [7, { status: "failed", reason: expect.stringMatching(/the item's output/) }],
  ])("step.item checks the output %j", async (output, expected) => {
    const { items, deploy } = await workflowOn(store);
    const ask = (_, { step }) =>
      step.item("ask", { id: "ask", title: "Ask" }, { schema: z.string().transform(Number) });
    await deploy(ask);
    await items.close("ask", { output });
    expect(await deploy(ask)).toMatchObject(expected);
  });

  test("a schedule takes a definition, with its version, its retry policy and its check of the input", async () => {
    const { engine } = await jobsOn(store);
    const job = defineJob({
      name: "report",
      version: 2,
      input: z.number(),
      retry: { maxAttempts: 9 },
      run() {},
    });
    const fields = (input) => ({
      trigger: { kind: "interval", everyMs: 60_000 },
      target: { kind: "job", job, input },
    });
    const { schedules } = engine;
    const target = { kind: "job", name: "report@2", options: { retry: { maxAttempts: 9 } } };
    expect(await schedules.create({ id: "s", ...fields(1) })).toMatchObject({
      target: { ...target, input: 1 },
    });
    expect(await schedules.upsert({ id: "s", ...fields(2) })).toMatchObject({
      target: { ...target, input: 2 },
    });
    expect(await schedules.update("s", fields(3))).toMatchObject({
      target: { ...target, input: 3 },
    });
    await expect(schedules.update("s", fields("x"))).rejects.toMatchObject(invalid);
  });

  test("a command enqueues a job with its events, and a step reads the job's scope", async () => {
    const engine = await (await store.site()).open({ projections: [spend] });
    const acme = engine.scope({ realm: "acme" });
    const total = defineJob({
      name: "total",
      run: (_, { step }) => step.run("read", ({ view }) => view.projection(spend).get("core")),
    });
    const refusing = commandThat(async ({ jobs, emit }) => {
      await jobs.enqueue(total);
      await emit(noted());
      throw new Error("no");
    });
    await expect(acme.execute(refusing, null)).rejects.toThrow("no");
    expect(await engine.head()).toBe(0);

    await engine.append(spent("core", 1));
    const spending = commandThat(async ({ jobs, emit }) => {
      await emit(spent("core", 5));
      return jobs.enqueue(total);
    });
    const { id } = await acme.execute(spending, null);
    engine.workers.jobs({ owner: "w", allRealms: true }, [total]);
    expect(await acme.jobs.result(total, id)).toEqual({ cents: 5 });
  });
});
