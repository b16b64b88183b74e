import { defineEvent, defineJob, FinalError, RetryableError } from "foldwork";
import { manualClock } from "foldwork/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { double } from "../support/jobs.ts";
import { gate, range } from "../support/observe.ts";
import { collect, stores } from "../support/stores.ts";
import { workflowOn } from "../support/workflows.ts";

const hour = 3_600_000;
const Noted = defineEvent({ type: "noted", schema: z.string(), stream: () => "notes" });

describe.each(stores)("steps on $name", (store) => {
  test("a step on record gives its JSON back at once, and waiting runs no catch or finally", async () => {
    const { deploy, noting, calls, clock, engine, items, inMs } = await workflowOn(store);
    const flow = async (_, { step }) => {
      const date = await step.run("date", noting("date", new Date(0)));
      calls.push(date);
      await step.sleep("nap", hour).catch(noting("catch")).finally(noting("finally"));
      return date;
    };
    expect(await deploy(flow)).toMatchObject({
      status: "open",
      lease: null,
      parkedUntil: inMs(hour),
      snoozedUntil: null,
    });
    expect((await items.explain("w")).reasons).toMatchObject([
      { kind: "parked", steps: ["nap"], until: inMs(hour) },
    ]);
    const head = await engine.head();
    clock.advance(hour - 1);
    await deploy(flow);
    expect(await engine.head()).toBe(head);
    clock.advance(1);
    const text = "1970-01-01T00:00:00.000Z";
    expect(await deploy(flow)).toMatchObject({ output: text });
    expect(calls).toMatchObject(["date", text, text, "finally"]);
    const records = await collect(engine.events({ types: ["foldwork.job_step_recorded"] }));
    expect(records.filter(({ data }) => data.step.name === "date")).toHaveLength(1);
  });

  test("a job's timeout does not count the time that it waits for the store, and then still ends it", async () => {
    const { start, site, clock, until, journal } = await workflowOn(store, {
      retry: { maxAttempts: 1 },
    });
    const [begun, charged] = [gate(), gate()];
    const charge = () => {
      begun.open();
      return charged.opened;
    };
    const flow = async (_, { step }) => {
      await step.run("charge", charge, { effect: "mutating" });
      await step.run("next", () => {});
      await new Promise(() => {});
    };
    const { errors } = start(flow, { timeoutMs: 20_000, leaseMs: hour });
    await begun.opened;
    await (await site.open()).maintenance(
      async () => {
        charged.open();
        await expect.poll(() => errors[0]?.code).toBe("maintenance");
        clock.advance(30_000);
      },
      { leaseMs: hour },
    );

    await expect.poll(journal).toEqual(["charge succeeded", "next succeeded"]);
    clock.advance(60_000);
    await until("w", { status: "failed", reason: expect.stringContaining("timed out") });
  });

  test("a worker's errors have all that steps, recover and undo throw, as it was thrown", async () => {
    const { start, noting, until, jobs } = await workflowOn(store);
    const thrown = ["retried", "mutating", "recover", "undo"].map((name) => new TypeError(name));
    const [retried, mutating, recover, undo] = thrown.map((error) => noting("", error));
    const retry = { maxAttempts: 2, initialMs: 0 };
    const { errors } = start(async (_, { step }) => {
      await step.run("a", ({ attempt }) => attempt > 1 || retried(), { retry, undo });
      await step.run("b", mutating, { effect: "mutating", recover });
    });
    await until("w", { status: "blocked" });
    expect(errors).toEqual(thrown.slice(0, 3));

    await jobs.repair("w", "b", { outcome: "failed", reason: "it had no effect" });
    await expect.poll(() => errors).toContain(thrown[3]);
  });

  test("a step's retries keep its key and use no attempt of the job, and its last failure is thrown", async () => {
    const { deploy, clock } = await workflowOn(store, { retry: { maxAttempts: 1 } });
    const keys = [];
    const retry = { maxAttempts: 3, initialMs: 1000, multiplier: 1, jitter: 0 };
    const failing =
      (times) =>
      ({ key, attempt }) => {
        keys.push(key);
        if (attempt <= times) throw new Error(`try ${attempt}`);
      };
    const flow = async (_, { step }) => {
      for (const name of "abc") await step.run(name, failing(2), { retry });
      return step
        .run("d", failing(9), { retry })
        .catch((error) => [error.name, error.step, error.message]);
    };
    for (const _ of range(1, 8)) {
      expect(await deploy(flow)).toMatchObject({ status: "open", attempts: 0 });
      clock.advance(1000);
    }
    expect((await deploy(flow)).output).toEqual(["StepError", "d", 'step "d" failed: try 3']);
    expect(keys.length).toBe(12);
    expect(new Set(keys).size).toBe(4);
  });

  test("a step that ends gives the job its attempts back", async () => {
    const { deploy } = await workflowOn(store, { retry: { maxAttempts: 2, initialMs: 0 } });
    let passes = 0;
    const flow = async (_, { step }) => {
      for (const day of range(1, ++passes)) await step.run(`day ${day}`, () => day);
      if (passes < 5) throw new Error("a crash a day");
    };
    expect(await deploy(flow)).toMatchObject({ status: "completed" });
  });

  test("a step times out, and can be put off without using a try", async () => {
    const { deploy, clock, journal } = await workflowOn(store);
    let tries = 0;
    const flow = async (_, { step, defer }) => {
      const retry = { maxAttempts: 1 };
      await step.run("polite", () => ++tries > 1 || defer(1000), { retry });
      await step.run("hangs", () => new Promise(() => {}), { retry, timeoutMs: 10 });
    };
    await deploy(flow);
    expect(await journal()).toEqual(["polite retrying"]);
    clock.advance(1000);
    expect(await deploy(flow)).toMatchObject({
      status: "failed",
      reason: expect.stringMatching(/"hangs" timed out after 10 ms/),
    });
  });

  test.each([
    ["a throw", () => Promise.reject(new Error("reset"))],
    ["a timeout", () => new Promise(() => {})],
  ])("after %s a mutating step is not repeated, but recovered or repaired", async (_, charge) => {
    const { deploy, jobs, items, journal, refused } = await workflowOn(store);
    let [starts, found] = [0, undefined];
    const options = { effect: "mutating", timeoutMs: 10, recover: () => found };
    const flow = async (_, { step }) => [
      await step.run("a", () => ++starts && charge(), options),
      await step.run("b", () => ++starts && charge(), { ...options, recover: undefined }),
    ];
    expect(await deploy(flow)).toMatchObject({
      status: "blocked",
      reason: expect.stringMatching(/"a" needs repair: .*no trace/),
    });
    found = "found";
    await items.unblock("w");
    await deploy(flow);
    expect(await journal()).toEqual(["a succeeded", "b repair_required"]);
    expect(starts).toBe(2);
    await refused("illegal_transition", () =>
      jobs.repair("w", "a", { outcome: "retry", reason: "why not" }),
    );
    await jobs.repair("w", "b", { outcome: "retry", reason: "it never arrived" });
    await deploy(flow);
    await jobs.repair("w", "b", {
      outcome: "succeeded",
      output: "by hand",
      reason: "it is in the ledger",
    });
    expect((await deploy(flow)).output).toEqual(["found", "by hand"]);
    expect(starts).toBe(3);
  });

  test("a mutating step that says it had no effect is tried again, or fails", async () => {
    const { deploy } = await workflowOn(store);
    const refuse = ({ attempt }) =>
      Promise.reject(attempt < 3 ? new RetryableError("busy") : new FinalError("declined"));
    const job = await deploy((_, { step }) =>
      step.run("a", refuse, { effect: "mutating", retry: { initialMs: 0 } }),
    );
    expect(job).toMatchObject({ status: "failed", reason: 'step "a" failed: declined' });
  });

  test("a stale worker records nothing, and even a job's last attempt asks what became of a mutation", async () => {
    const { deploy, clock, journal, site, run } = await workflowOn(store, {
      retry: { maxAttempts: 1 },
    });
    const [began, finish] = [gate(), gate()];
    const flow = (_, { step }) =>
      step.run("a", () => began.open() ?? finish.opened, { effect: "mutating" });
    const frozen = await site.open({ clock: manualClock() });
    const { worker } = run(
      defineJob({ name: "flow", run: flow }),
      { leaseMs: 1000, graceMs: 5000 },
      frozen,
    );
    await began.opened;
    clock.advance(1000);
    expect(await deploy(flow)).toMatchObject({
      status: "blocked",
      unwinding: { status: "failed" },
    });
    finish.open("late");
    await worker.stop();
    expect(await journal()).toEqual(["a repair_required"]);
  });

  test("a transaction's writes commit with its record, or not at all", async () => {
    const { deploy, engine } = await workflowOn(store);
    let tries = 0;
    const write = async (tx) => {
      await tx.append(Noted.of(`try ${++tries}`));
      if (tries === 1) throw new Error("no");
      return tries;
    };
    expect(
      (await deploy((_, { step }) => step.transaction("a", write, { retry: { initialMs: 0 } })))
        .output,
    ).toBe(2);
    const [note, record] = (
      await collect(engine.events({ types: [Noted, "foldwork.job_step_recorded"] }))
    ).slice(1);
    expect(note.data).toBe("try 2");
    expect(note.transactionEnd).toEqual(record.seq);
  });

  test("signals are kept, taken once and in order, and lose to a timeout that has passed", async () => {
    const { deploy, jobs, clock, refused } = await workflowOn(store);
    const flow = async (_, { step }) => {
      const seen = [];
      for (const at of range(1, 5))
        seen.push(
          (await step.waitFor(`wait ${at}`, { signalName: "paid", timeoutMs: hour })) ?? "none",
        );
      return seen;
    };
    for (const early of [1, 2]) await jobs.signal("w", "paid", early);
    await deploy(flow);
    await jobs.signal("w", "paid", 3);
    await deploy(flow);
    clock.advance(hour);
    await jobs.signal("w", "paid", 4);
    expect((await deploy(flow)).output).toEqual([1, 2, 3, "none", 4]);
    await refused("illegal_transition", () => jobs.signal("w", "paid", 5));
  });

  test("a signal that does not fit its schema is thrown into the function, and reopening waits anew", async () => {
    const { deploy, jobs, items } = await workflowOn(store);
    await jobs.signal("w", "paid", { cents: "9" });
    const flow = (_, { step }) => step.waitFor("paid", { schema: z.object({ cents: z.number() }) });
    expect(await deploy(flow)).toMatchObject({
      status: "failed",
      reason: expect.stringMatching(/"paid": cents: /),
    });
    await items.reopen("w");
    await jobs.signal("w", "paid", { cents: 9 });
    expect((await deploy(flow)).output).toEqual({ cents: 9 });
  });

  test("a wait that lost a race does not take the signal of a later one", async () => {
    const { deploy, jobs, clock } = await workflowOn(store);
    const flow = async (_, { step }) => {
      for (const round of range(1, 3)) {
        if (
          await Promise.race([
            step.waitFor(`ok ${round}`, { signalName: "ok" }),
            step.sleep(`remind ${round}`, hour),
          ])
        )
          return round;
      }
    };
    await deploy(flow);
    clock.advance(hour);
    await deploy(flow);
    await jobs.signal("w", "ok", true);
    expect((await deploy(flow)).output).toBe(2);
  });

  test("a retry uses the rate, although the job has steps", async () => {
    const { deploy, limits } = await workflowOn(store, { retry: { initialMs: 0 } });
    await limits.set({ job: "flow", rate: { count: 1, perMs: hour } });
    let passes = 0;
    await deploy((_, { step }) =>
      step.run("a", () => {}).then(() => Promise.reject(new Error(`pass ${++passes}`))),
    );
    expect(passes).toBe(1);
  });

  test("retrying many runs a failed child once, through its job", async () => {
    const { deploy, items } = await workflowOn(store, { group: "a" });
    let tries = 0;
    const ship = defineJob({
      name: "ship",
      run: () => (++tries === 1 ? Promise.reject(new FinalError("no")) : tries),
    });
    const flow = (_, { step }) => step.call("ship", ship);
    await deploy(flow, ship);
    expect(await items.retryMany({ group: "a" })).toEqual({ count: 1 });
    expect((await deploy(flow, ship)).output).toBe(2);
    expect(tries).toBe(2);
  });

  test.each([
    [/do not nest/, (step) => step.transaction("a", () => step.run("b", () => {}))],
    [/do not nest/, (step) => step.run("a", () => step.sleep("b", hour))],
    [/parent or blocker/, (step) => step.item("a", { title: "A", parent: "w" })],
    [/recover: /, (step) => step.run("a", () => {}, { recover() {} })],
    [/"a": .*expected string/, (step) => step.call("a", undefined)],
  ])("a mistake in the function fails the job at once with %s", async (cause, mistake) => {
    const { deploy } = await workflowOn(store);
    expect(await deploy((_, { step }) => mistake(step))).toMatchObject({
      status: "failed",
      reason: expect.stringMatching(cause),
    });
  });

  test("continuing as new with no input leaves none", async () => {
    const { deploy } = await workflowOn(store);
    expect(
      await deploy((input, { step }) => (input ? step.continueAsNew() : "done")),
    ).toMatchObject({ output: "done" });
  });

  test("a race has the same winner on replay", async () => {
    const { deploy, jobs, calls } = await workflowOn(store);
    const flow = async (_, { step }) => {
      calls.push(await Promise.race([step.waitFor("first"), step.waitFor("second")]));
      await step.waitFor("end");
    };
    await deploy(flow);
    await jobs.signal("w", "second", "second");
    await deploy(flow);
    for (const name of ["first", "end"]) await jobs.signal("w", name, name);
    await deploy(flow);
    expect(calls).toEqual(["second", "second"]);
  });

  test("a job does not park while a step runs, and timers and signals fire meanwhile", async () => {
    const { start, jobs, clock, noting, calls, journal } = await workflowOn(store);
    const slow = gate();
    start((_, { step }) =>
      Promise.all([
        step.run("slow", () => noting("slow")() && slow.opened),
        step.sleep("nap", 1000).then(noting("woke")),
        step.waitFor("news").then(noting("heard")),
      ]),
    );
    await expect.poll(journal).toHaveLength(2);
    clock.advance(1000);
    await expect.poll(() => calls).toEqual(["slow", "woke"]);
    await jobs.signal("w", "news");
    await expect.poll(() => calls).toEqual(["slow", "woke", "heard"]);
    slow.open("done");
    expect(await jobs.result("flow", "w")).toEqual(["done", "woke", "heard"]);
  });

  test("a child does not hold its job back, gives its output, and is cancelled if the job returns first", async () => {
    const { deploy, items, edges, clock, ready, limits } = await workflowOn(store, {
      group: "team:a",
    });
    await limits.set({ group: "team:a", concurrency: 1 });

    const flow = async (_, { step }) => {
      const doubled = await step.call("double", double, 4);
      const approval = await step.item("approve", { id: "approve", title: "Approve" });
      const late = await Promise.race([
        step.item("ignored", { id: "ignored", title: "Ignored" }),
        step.sleep("remind", hour),
      ]);
      return [doubled, approval, late ?? "reminded"];
    };
    await deploy(flow, double);
    expect(await ready()).toMatchObject(["approve"]);
    expect((await edges.list({ from: "approve" })).rows).toMatchObject([
      { to: "w", kind: "derived_from" },
    ]);
    await items.close("approve", { output: "yes" });
    await deploy(flow);
    clock.advance(hour);
    expect((await deploy(flow)).output).toEqual([8, "yes", "reminded"]);
    expect(await items.get("ignored")).toMatchObject({ status: "cancelled", group: "team:a" });
  });

  test("a name that is used twice fails the job, whatever the function catches", async () => {
    const { deploy } = await workflowOn(store);
    const flow = async (_, { step }) => {
      for (const _ of [1, 2]) await step.run("a", () => {}).catch(() => {});
    };
    expect(await deploy(flow)).toMatchObject({
      status: "failed",
      reason: expect.stringMatching(/"a" was used twice/),
    });
  });

  test("a deploy may add, remove and reorder steps while a job waits", async () => {
    const { deploy, jobs, noting, calls } = await workflowOn(store);
    const flowOf =
      (before, after) =>
      async (_, { step }) => {
        const results = [];
        for (const name of before) results.push(await step.run(name, noting(name)));
        await step.waitFor("go");
        for (const name of after) results.push(await step.run(name, noting(name)));
        return results.join("");
      };
    await deploy(flowOf("abc", "d"));
    await jobs.signal("w", "go");
    expect((await deploy(flowOf("cxa", "yd"))).output).toBe("cxayd");
    expect(calls.join("")).toBe("abcxyd");
  });

  test("a job with a journal counts as running, so its input is frozen", async () => {
    const { deploy, jobs, items } = await workflowOn(store, { dedupe: { key: "k" } });
    const flow = (input, { step }) => step.waitFor("go").then(() => input);
    await deploy(flow);
    const { id } = await jobs.enqueue("flow", "newer", { dedupe: { key: "k", mode: "replace" } });
    await jobs.signal(id, "go");
    await deploy(flow);
    expect(await items.get(id)).toMatchObject({ status: "open" });
    await jobs.signal("w", "go");
    expect((await deploy(flow)).output).toBe("input");
    expect((await items.get(id)).output).toBe("newer");
  });

  test("a rejection starts a new journal, and a restart runs again from a step", async () => {
    const { deploy, jobs, items, noting, calls } = await workflowOn(store, { completion: "host" });
    const keys = [];
    const flow = async (_, { step }) => {
      for (const name of "abc") await step.run(name, ({ key }) => keys.push(key) && noting(name)());
    };
    await deploy(flow);
    await items.reject("w", { reason: "again" });
    await deploy(flow);
    await items.confirm("w", { owner: "host:a" });
    await jobs.restart("w", { from: "b" });
    await deploy(flow);
    expect(calls.join("")).toBe("abcabcbc");
    expect(new Set(keys).size).toBe(8);
  });

  test("a journal that is full fails the job, and continuing as new empties it", async () => {
    const { deploy, jobs, journal } = await workflowOn(store);
    const filling = async (_, { step }) => {
      for (const at of range(1, 20)) await step.run(`part ${at}`, () => "x".repeat(990_000));
    };
    expect(await deploy(filling)).toMatchObject({
      status: "failed",
      reason: expect.stringMatching(/continueAsNew/),
    });
    await jobs.restart("w");
    const looping = async (input, { step }) => {
      const longer = await step.run("grow", () => `${input}!`);
      return longer.length < 8 ? step.continueAsNew(longer) : longer;
    };
    expect((await deploy(looping)).output).toBe("input!!!");
    expect(await journal()).toEqual(["grow succeeded"]);
  });
});
