// Retrying, rejecting and restarting a workflow repeats no mutation and drops no undo.

import { setTimeout as wait } from "node:timers/promises";
import { defineJob, FinalError, jobPhase, RetryableError } from "foldwork";
import { describe, expect, test } from "vitest";
import { gate } from "../support/observe.ts";
import { stores } from "../support/stores.ts";
import { workflowOn } from "../support/workflows.ts";

const mutating = { effect: "mutating" };

describe.each(stores)("running again on $name", (store) => {
  test("a rejection undoes the steps first, a completed child's too, and keeps a mutation that has no undo", async () => {
    const { deploy, items, jobs, noting, calls } = await workflowOn(store, { completion: "host" });
    const pay = defineJob({
      name: "pay",
      async run(_, { step }) {
        await step.run("charge", noting("charge"), { ...mutating, undo: noting("refund") });
        await step.run("report", noting("report"), mutating);
      },
    });
    const flow = async (_, { step }) => {
      await step.run("hold", noting("hold"), { undo: noting("free") });
      await step.call("pay", pay);
      return step.run("mail", noting("mail"), mutating);
    };
    await deploy(flow, pay);
    calls.length = 0;
    expect(jobPhase(await items.reject("w", { reason: "again" }))).toBe("rewinding");
    expect(await deploy(flow, pay)).toMatchObject({ status: "in_review", output: "mail" });
    expect(calls.toSorted()).toEqual(["charge", "free", "hold", "refund"]);
    expect(calls.indexOf("free") < calls.indexOf("hold") && calls.at(-1)).toBe("charge");

    await items.confirm("w", { owner: "host:a" });
    for (const named of [{ from: "mail" }, { from: "mail", repeat: [] }, { repeat: ["mail"] }]) {
      calls.length = 0;
      await jobs.restart("w", named);
      await deploy(flow, pay);
      await items.confirm("w", { owner: "host:a" });
      expect(calls.filter((name) => name === "mail" || name === "report")).toEqual(["mail"]);
    }
  });

  test("a job that is cancelled while it rewinds undoes the rest too, and ends", async () => {
    const { deploy, items, jobs, noting, calls } = await workflowOn(store);
    const flow = async (_, { step }) => {
      for (const name of "ab") await step.run(name, () => {}, { undo: noting(`undo ${name}`) });
    };
    await deploy(flow);
    await jobs.restart("w", { from: "b" });
    expect(jobPhase(await items.close("w", { status: "cancelled" }))).toBe("undoing");
    expect((await deploy(flow)).status).toBe("cancelled");
    expect(calls).toEqual(["undo b", "undo a"]);
  });

  test.each(["the parent", "the child, and then the parent"])(
    "retrying %s charges once",
    async (who) => {
      const { deploy, items, noting, calls } = await workflowOn(store);
      let isDown = true;
      const pay = defineJob({
        name: "pay",
        async run(_, { step }) {
          await step.run("charge", noting("charge"), mutating);
          return step.run("receipt", () =>
            noting("receipt", isDown ? new FinalError("down") : "sent")(),
          );
        },
      });
      const flow = (_, { step }) => step.call("pay", pay);
      await deploy(flow, pay);
      isDown = false;
      if (who !== "the parent") {
        await items.reopen((await items.list({ job: "pay", status: "failed" })).rows[0].id);
        await deploy(flow, pay);
      }
      await items.reopen("w");
      expect((await deploy(flow, pay)).output).toBe("sent");
      expect(calls).toEqual(["charge", "receipt", "receipt"]);
    },
  );

  test("a child that has continued as new goes on in its last round", async () => {
    const { deploy, items, jobs, noting, calls } = await workflowOn(store);
    let isDown = true;
    const pages = defineJob({
      name: "pages",
      async run(page, { step }) {
        await step.run("pay", noting(page), mutating);
        return page < 2
          ? step.continueAsNew(page + 1)
          : step.run("report", () => (isDown ? Promise.reject(new FinalError("down")) : page));
      },
    });
    const flow = (_, { step }) => step.call("pages", pages, 0);
    await deploy(flow, pages);
    isDown = false;
    for (const again of [items.reopen, jobs.restart]) {
      await again("w");
      expect((await deploy(flow, pages)).output).toBe(2);
      expect(calls).toEqual([0, 1, 2]);
    }
  });

  test("a step that a second close aborts is undone, and does not run again", async () => {
    const { start, items, until, calls } = await workflowOn(store);
    const hangs = ({ signal }) => calls.push("hold") && wait(60_000, null, { signal });
    start((_, { step }) =>
      step.run("hold", hangs, { undo: (result) => calls.push(`undo ${result}`) }),
    );
    await expect.poll(() => calls).toEqual(["hold"]);
    for (const _ of [1, 2]) await items.close("w", { status: "cancelled", force: true });
    await until("w", { status: "cancelled" });
    expect(calls).toEqual(["hold", "undo undefined"]);
  });

  const firstReason = (results) => results.find(({ reason }) => reason)?.reason;
  test.each([
    ["Promise.any", (all) => Promise.any(all.slice(0, 2)).then(() => Promise.all(all))],
    [
      "the first of allSettled",
      async (all) =>
        Promise.allSettled(all).then(
          (results) => firstReason(results) && Promise.reject(firstReason(results)),
        ),
    ],
    [
      "an error of the function's own",
      async (all) =>
        firstReason(await Promise.allSettled(all)) && Promise.reject(new FinalError("some failed")),
    ],
  ])(
    "one retry runs every failure behind %s again, and none that the function went on from",
    async (_, join) => {
      const { deploy, items, noting, calls } = await workflowOn(store);
      let isDown = true;
      const flaky = (name) => () => noting(name, isDown ? new FinalError("down") : name)();
      const flow = async (_, { step }) => {
        await step.run("card", flaky("card")).catch(() => step.run("invoice", noting("invoice")));
        const slow = step.run("c", () => wait(20)).then(() => step.run("d", () => {}));
        await join([step.run("a", flaky("a")), step.run("b", flaky("b")), slow]);
      };
      expect((await deploy(flow)).status).toBe("failed");
      [isDown, calls.length] = [false, 0];
      await items.reopen("w");
      expect((await deploy(flow)).status).toBe("completed");
      expect(calls).toEqual(["a", "b"]);
    },
  );

  test("a child with a fixed id runs afresh in each round, once it has undone the last", async () => {
    const { deploy, noting, calls, clock } = await workflowOn(store);
    const child = defineJob({
      name: "child",
      async run(page, { step }) {
        await step.run("open", noting(`open ${page}`), {
          ...mutating,
          undo: noting(`close ${page}`),
        });
        await step.sleep("read", page === "input" ? 2000 : 0);
        return page;
      },
    });
    const flow = async (page, { step }) => {
      const got = await Promise.race([
        step.call("fetch", child, page, { id: "fetcher" }),
        step.sleep("late", 1000),
      ]);
      return page === "last" ? got : step.continueAsNew(page === "input" ? "next" : "last");
    };
    await deploy(flow, child);
    clock.advance(1000);
    expect((await deploy(flow, child)).output).toBe("last");
    expect(calls).toEqual(["open input", "close input", "open next", "open last"]);
  });

  test("a step that timed out is undone once its code has returned, with no result", async () => {
    const { start, until, calls } = await workflowOn(store);
    const code = () => wait(100).then(() => calls.push("returned"));
    const undo = (result) => calls.push(`undo ${result}`);
    start(
      (_, { step }) => step.run("hold", code, { timeoutMs: 10, retry: { maxAttempts: 1 }, undo }),
      { graceMs: 5000 },
    );
    await until("w", { status: "failed" });
    expect(calls).toEqual(["returned", "undo undefined"]);
  });

  test.each([
    [new Error("reset"), ["undo"]],
    [new RetryableError("busy"), []],
  ])(
    "a step that threw %s and is cancelled between tries gets the undos %j",
    async (error, undos) => {
      const { deploy, items, noting, calls } = await workflowOn(store);
      const flow = (_, { step }) =>
        step.run("hold", noting("hold", error), { undo: noting("undo") });
      await deploy(flow);
      await items.close("w", { status: "cancelled" });
      expect((await deploy(flow)).status).toBe("cancelled");
      expect(calls.slice(1)).toEqual(undos);
    },
  );

  test("an undo waits for the code that a cancellation aborted", async () => {
    const { start, items, until, noting, calls } = await workflowOn(store);
    const [began, aborted, finish] = [gate(), gate(), gate()];
    const slow = ({ signal }) =>
      began.open(signal.addEventListener("abort", aborted.open)) ??
      finish.opened.then(noting("returned"));
    const flow = async (_, { step }) => {
      await step.run("hold", () => {}, { undo: noting("undo") });
      await step.run("use", slow);
    };
    start(flow, { graceMs: 5000, concurrency: 2 });
    await began.opened;
    await items.close("w", { status: "cancelled", force: true });
    await aborted.opened;
    expect((await items.explain("w")).reasons).toMatchObject([
      { message: expect.stringContaining("its handler to return") },
    ]);
    finish.open();
    await until("w", { status: "cancelled" });
    expect(calls).toEqual(["returned", "undo"]);
  });

  test.each([
    ["ignores", () => {}, "undo", []],
    ["reads", ({ regions: [first] }) => void first.name.toUpperCase(), "undo", []],
    ["checks", ({ isFraud }) => isFraud && JSON.parse("refused"), "undo", []],
    ["needs in its undo", (found) => () => found.regions[0].name, "undo eu", ["look up"]],
  ])(
    "a step that a deploy added, and whose result the function %s, stops no undo",
    async (_, use, undone, ran) => {
      const { deploy, items, noting, calls } = await workflowOn(store);
      const rest = async (step, region = undefined) => {
        await step.run("hold", () => {}, {
          undo: () => calls.push(typeof region === "function" ? `undo ${region()}` : "undo"),
        });
        await step.waitFor("paid");
        await step.run("ship", noting("ship"));
      };
      await deploy((_, { step }) => rest(step));
      await items.close("w", { status: "cancelled" });
      const newer = async (_, { step }) => {
        await step.run("welcome", noting("welcome"));
        await rest(
          step,
          use(await step.run("look up", noting("look up", { regions: [{ name: "eu" }] }))),
        );
      };
      expect((await deploy(newer)).status).toBe("cancelled");
      expect(calls).toEqual([...ran, undone]);
    },
  );
});
