// What a workflow's function sees of signals, races and errors.

import { setTimeout as wait } from "node:timers/promises";
import { defineJob, FinalError } from "foldwork";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { gate, range } from "../support/observe.ts";
import { stores } from "../support/stores.ts";
import { workflowOn } from "../support/workflows.ts";

const hour = 3_600_000;

describe.each(stores)("races on $name", (store) => {
  const nap = (step) => step.sleep("nap", hour);
  test.each([
    ["a sleep", (lost, step) => Promise.race([lost, nap(step)])],
    ["a sleep, in Promise.any", (lost, step) => Promise.any([lost, nap(step)])],
    [
      "a sleep, with both mapped",
      (lost, step) => Promise.race([lost.then(String), nap(step).then(String)]),
    ],
    [
      "an async function",
      (lost, step) => Promise.race([lost, (async () => void (await nap(step)))()]),
    ],
    [
      "a failure in Promise.all",
      (lost, step) => Promise.all([lost, nap(step).then(() => Promise.reject(1))]).catch(() => {}),
    ],
    [
      "a branch of step.race",
      (lost, step) => step.race({ lost: async () => void (await lost), nap }),
    ],
  ])("a wait that lost to %s leaves the signal for the next", async (_, race) => {
    const { deploy, jobs, clock } = await workflowOn(store);
    const flow = async (_, { step }) => {
      await race(step.waitFor("lost", { signalName: "note" }), step);
      await step.sleep("pause", hour);
      return step.waitFor("next", { signalName: "note", timeoutMs: 0 });
    };
    await deploy(flow);
    clock.advance(hour);
    await deploy(flow);
    await jobs.signal("w", "note", "hello");
    await deploy(flow);
    clock.advance(hour);
    expect((await deploy(flow)).output).toBe("hello");
  });

  test.each([
    ["awaited", (lost) => lost],
    ["raced", (lost, step) => Promise.race([lost, step.run("quick", () => "too late")])],
    ["gathered", async (lost) => (await Promise.all([lost]))[0]],
  ])("a loser that is %s again gets the signal that came meanwhile", async (_, again) => {
    const { deploy, jobs, clock } = await workflowOn(store);
    const flow = async (_, { step }) => {
      const cancel = step.waitFor("cancel");
      await Promise.race([cancel, step.run("first", () => {})]);
      await nap(step);
      return again(cancel, step);
    };
    await deploy(flow);
    await jobs.signal("w", "cancel", "stop");
    clock.advance(hour);
    expect((await deploy(flow)).output).toBe("stop");
  });

  test("a late worker gives signals, timers and children in the order in which they happened", async () => {
    const { deploy, jobs, items, clock } = await workflowOn(store);
    const flow = async (_, { step }) => {
      const [deadline, approval] = [
        nap(step).then(() => "deadline"),
        step.item("approve", { id: "approve", title: "A" }),
      ];
      const open = new Map([
        ["deadline", deadline],
        ["yes", approval],
      ]);
      const seen = [];
      for (const turn of range(1, 6)) {
        const waits = ["add", "pay"].map((signalName) =>
          step.waitFor(`${signalName} ${turn}`, { signalName }),
        );
        seen.push(await Promise.race([...waits, ...open.values()]));
        open.delete(seen.at(-1));
      }
      return seen;
    };
    await deploy(flow);
    await jobs.signal("w", "pay", 1);
    await jobs.signal("w", "add", 2);
    await items.close("approve", { output: "yes" });
    await jobs.signal("w", "add", 3);
    clock.advance(hour);
    await jobs.signal("w", "pay", 4);
    expect((await deploy(flow)).output).toEqual([1, 2, "yes", 3, "deadline", 4]);
  });

  test("a loop that renews only the wait that won gets a backlog of signals in order", async () => {
    const { deploy, jobs } = await workflowOn(store);
    const sent = ["on", "off", "off", "on"];
    for (const name of sent) await jobs.signal("w", name, name);
    const flow = async (_, { step }) => {
      const waits = { on: step.waitFor("on"), off: step.waitFor("off") };
      const seen = [];
      for (const turn of sent.keys()) {
        const signalName = await Promise.race(Object.values(waits));
        waits[signalName] = step.waitFor(`wait ${turn}`, { signalName });
        seen.push(await step.run(`apply ${turn}`, () => signalName));
      }
      return seen;
    };
    expect((await deploy(flow)).output).toEqual(sent);
  });

  test("a wait that is awaited only later has taken the signal that came in time", async () => {
    const { deploy, jobs, clock } = await workflowOn(store);
    const flow = async (_, { step }) => {
      const both = [step.waitFor("approval"), nap(step)];
      await step.sleep("busy", 2 * hour);
      return Promise.race(both);
    };
    await deploy(flow);
    await jobs.signal("w", "approval", "yes");
    clock.advance(2 * hour);
    expect((await deploy(flow)).output).toBe("yes");
  });

  test("a waiting step follows the deployed signalName", async () => {
    const { deploy, jobs } = await workflowOn(store);
    const flowOf =
      (signalName) =>
      (_, { step }) =>
        step.waitFor("wait", { signalName });
    await deploy(flowOf("paid"));
    await jobs.signal("w", "paid", "old");
    await jobs.signal("w", "settled", "new");
    expect((await deploy(flowOf("settled"))).output).toBe("new");
  });

  test("step.race stops, cancels and undoes its losers, whose running step is aborted first", async () => {
    const { start, jobs, items, noting, calls, journal } = await workflowOn(store);
    const began = gate();
    const slow = async ({ signal }) => {
      began.open();
      await wait(hour, null, { signal }).catch(() => wait(20));
      calls.push("returned");
    };
    const undo = (name) => (result) => calls.push(`undo ${name}: ${result}`);
    const flow = (_, { step }) =>
      step.race({
        async work(step) {
          await step.run("hold", noting("hold"), { undo: undo("hold") });
          await Promise.all([
            step.item("ask", { id: "ask", title: "Ask" }),
            step.run("slow", slow, { undo: undo("slow") }),
          ]).finally(noting("finally"));
        },
        stop: (step) => step.waitFor("stop"),
      });
    start(flow, { graceMs: 5000 });
    await began.opened;
    await jobs.signal("w", "stop", "now");
    expect(await jobs.result("flow", "w")).toEqual({ name: "stop", value: "now" });
    expect(calls).toEqual(["hold", "returned", "undo slow: undefined", "undo hold: hold"]);
    expect((await items.get("ask")).status).toBe("cancelled");
    expect((await journal()).sort()).toEqual([
      "ask cancelled",
      "hold succeeded done",
      "slow cancelled done",
      "stop succeeded",
    ]);
  });

  test("a job does not complete until a loser's undo is done, or an operator has given it up", async () => {
    const { deploy, jobs, clock, noting } = await workflowOn(store);
    const options = {
      undo: noting("undo", new Error("down")),
      retry: { maxAttempts: 2, jitter: 0 },
    };
    const flow = (_, { step }) =>
      step.race({
        slow: (step) => step.run("hold", () => {}, options).then(() => step.waitFor("never")),
        nap,
      });
    await deploy(flow);
    clock.advance(hour);
    expect((await deploy(flow)).status).toBe("open");
    clock.advance(1000);
    expect((await deploy(flow)).reason).toBe('the undo of step "hold" needs repair: down');
    await jobs.repair("w", "hold", { outcome: "cancelled", reason: "it lapses anyway" });
    expect((await deploy(flow)).output).toEqual({ name: "nap" });
  });

  test.each([
    ['step "work" began', (step) => step.run("work", () => {})],
    ["its function ended", () => "done"],
  ])("a job fails if %s after it had parked", async (what, afterwards) => {
    const { start, until } = await workflowOn(store);
    const read = gate();
    const { errors } = start((_, { step }) =>
      Promise.race([step.waitFor("cancel"), read.opened.then(() => afterwards(step))]),
    );
    await until("w", { parkedUntil: null });
    read.open();
    await until("w", {
      status: "failed",
      reason: expect.stringMatching(`^${what} .* plain await`),
    });
    await expect.poll(() => errors.length).toBe(1);
  });

  test("a StepError has the original's name and fields on every pass, also through a child", async () => {
    const { deploy, clock, calls } = await workflowOn(store);
    const declined = () => {
      const fields = {
        name: "CardError",
        code: "declined",
        detail: { cents: 900 },
        socket: new Set(),
      };
      throw Object.assign(
        new FinalError("refused", { cause: new DOMException("late", "TimeoutError") }),
        fields,
      );
    };
    const child = defineJob({ name: "child", run: (_, { step }) => step.run("charge", declined) });
    const flow = async (_, { step }) => {
      const note = ({ cause }) =>
        calls.push([
          cause.name,
          cause.message,
          cause.code,
          cause.detail,
          cause.socket,
          cause.cause.name,
        ]);
      await step.run("own", declined).catch(note);
      await step.call("child's", child).catch(note);
      await nap(step);
    };
    await deploy(flow, child);
    clock.advance(hour);
    await deploy(flow, child);
    expect(calls).toEqual(
      Array(5).fill([
        "CardError",
        "refused",
        "declined",
        { cents: 900 },
        undefined,
        "TimeoutError",
      ]),
    );
  });

  test.each([
    [{ unpaid: [1, new Set()] }, "an instance of Set at unpaid[1]"],
    [new Map(), "an instance of Map,"],
    [{ mean: Number.NaN }, "NaN at mean"],
    [{ at: new Date(Number.NaN) }, "an invalid Date at at"],
  ])("a result that JSON would empty is refused: %o", async (result, words) => {
    const { deploy, items } = await workflowOn(store);
    expect((await deploy((_, { step }) => step.run("a", () => result))).reason).toContain(
      `step "a" holds ${words}`,
    );
    await items.reopen("w");
    expect((await deploy(() => result)).reason).toContain(`job "flow" holds ${words}`);
  });

  test("what the input's schema fills in is the same in every attempt and pass of a round", async () => {
    const { run, jobs } = await workflowOn(store);
    let made = 0;
    const seen = [];
    const book = defineJob({
      name: "book",
      retry: { initialMs: 0 },
      input: z.object({
        round: z.number(),
        lines: z.array(z.object({ ref: z.number().default(() => ++made) })),
        at: z.date().default(() => new Date(++made)),
      }),
      async run(input, { step }) {
        if (seen.push(input) === 1) throw new Error("once");
        await step.sleep("nap", 0);
        if (input.round === 1) await step.continueAsNew({ round: 2, lines: [{}] });
      },
    });
    const { id } = await jobs.enqueue(book, { round: 1, lines: [{}] });
    run(book);
    await jobs.result(book, id);
    const [first, second] = [1, 2].map((round) => seen.filter((input) => input.round === round));
    expect(first.length).toBeGreaterThan(1);
    expect(first).toEqual(first.map(() => ({ ...first[0], at: expect.any(Date) })));
    expect(new Set(first.map(({ at }) => Number(at))).size).toBe(1);
    expect(second[0].lines).not.toEqual(first[0].lines);
  });
});
