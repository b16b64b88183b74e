import { defineJob, FinalError, rehearse } from "foldwork";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { stores } from "../support/stores.ts";
import { workflowOn } from "../support/workflows.ts";

const undo = () => {};
const flowOf = (run, more = {}) => defineJob({ name: "flow", run, ...more });

describe.each(stores)("on $name", (store) => {
  /** The job `w`, after it has run `old` as far as it can. */
  async function waiting(old) {
    const work = await workflowOn(store);
    await work.deploy(old);
    const problemsOf = async (...jobs) =>
      (await rehearse({ store: work.site.store(), clock: work.site.clock, jobs })).problems;
    return { ...work, problemsOf };
  }

  describe("a rehearsal of workflows", () => {
    const old = async (_, { step }) => {
      await step.run("charge", () => ({ cents: 5 }), { undo });
      await step.run("mail", () => {});
      await step.waitFor("paid");
      await step.run("ship", () => {});
    };

    test("names a renamed step, and runs no step's code", async () => {
      const { problemsOf, noting, calls } = await waiting(old);
      const problems = await problemsOf(
        flowOf(async (_, { step }) => {
          await step.run("charge", noting("charge"), { undo: noting("undo") });
          await step.run("email", noting("email"));
          await step.waitFor("paid");
          calls.push("beyond");
        }),
      );
      expect(problems).toMatchObject([
        { kind: "new_step", name: "flow", step: "email", count: 1, ids: ["w"] },
      ]);
      expect(problems[0].message).toMatch(
        /1 live job of "flow@1".*"mail" is recorded.*step.patched/,
      );
      expect(calls).toEqual([]);
    });

    test("accepts the removal of the wait that a job is in, and an undo that has moved behind it", async () => {
      const { problemsOf } = await waiting(old);
      const charge = (step) => step.run("charge", () => {}, { undo });
      const withoutWait = flowOf(async (_, { step }) => {
        await charge(step);
        await step.run("mail", () => {});
        await step.run("ship", () => {});
      });
      const reordered = flowOf(async (_, { step }) => {
        await step.run("mail", () => {});
        await step.waitFor("paid");
        await charge(step);
      });
      expect(await problemsOf(withoutWait)).toEqual([]);
      expect(await problemsOf(reordered)).toEqual([]);
    });

    test("finds a missing version and an input that no longer fits, in jobs and schedules of any realm", async () => {
      const { engine, problemsOf } = await waiting(old);
      const { schedules } = engine.scope({ realm: "acme" });
      await schedules.create({
        id: "nightly",
        name: "Nightly",
        trigger: { kind: "cron", expression: "0 3 * * *" },
        target: { kind: "job", name: "flow@1", input: "x" },
      });
      const both = (kind) =>
        [["w"], ["nightly"]].map((ids) => ({ kind, name: "flow", count: 1, ids }));
      expect(await problemsOf(flowOf(old))).toEqual([]);
      expect(await problemsOf()).toMatchObject(both("no_definition"));
      expect(await problemsOf(flowOf(old, { version: 2 }))).toMatchObject(both("no_definition"));
      expect(await problemsOf(flowOf(old, { input: z.number() }))).toMatchObject(
        both("input_invalid"),
      );
    });

    test("finds a waiting signal that the job would no longer take", async () => {
      const { engine, problemsOf } = await waiting(old);
      await engine.jobs.signal("w", "coupon", "ten");
      const declaring = (more) => problemsOf(flowOf(old, { signals: { paid: z.any(), ...more } }));
      expect(await declaring({ coupon: z.string() })).toEqual([]);
      for (const more of [{}, { coupon: z.number() }])
        expect(await declaring(more)).toMatchObject([{ kind: "signal_invalid", ids: ["w"] }]);
    });

    test("never calls a job that has no steps, nor goes past a result that its job has yet to see", async () => {
      const { jobs, problemsOf, calls } = await waiting(async (_, { step }) =>
        step.item("ask", { id: "ask", title: "Ask" }),
      );
      await jobs.enqueue("flow", "plain", { id: "plain" });
      const flow = flowOf(async (input, { step }) => {
        if (input !== "plain") await step.item("ask", { id: "ask", title: "Ask" });
        calls.push(input);
      });
      expect(await problemsOf(flow)).toEqual([]);
      expect(calls).toEqual([]);
    });

    test("reports nothing for unchanged jobs that race, fail, retry, undo or were restarted", async () => {
      const flow = async (input, { step }) => {
        await step.run("charge", () => 1, { effect: "mutating" });
        await step.run("hold", () => 1, {
          undo: () => {
            throw new Error("not yet");
          },
        });
        await step.race({
          quick: (own) => own.run("quick", () => 1),
          slow: (own) => own.sleep("slow", 9000),
        });
        await step
          .run(
            "handled",
            () => {
              throw new Error("no");
            },
            { retry: { maxAttempts: 1 } },
          )
          .catch(() => {});
        if (input === "throws") throw new Error("always");
        if (input === "retries")
          await step.run("flaky", () => {
            throw new Error("later");
          });
        await Promise.all([step.waitFor("go"), step.sleep("nap", 5000)]);
      };
      const { jobs, items, deploy, problemsOf } = await waiting(flow);
      for (const id of ["throws", "retries", "cancelled", "signalled"])
        await jobs.enqueue("flow", id, { id });
      await deploy(flow);
      await items.close("cancelled", { status: "cancelled" });
      await jobs.signal("signalled", "go");
      expect(await problemsOf(flowOf(flow))).toEqual([]);
      await deploy(flow);
      expect(await problemsOf(flowOf(flow))).toEqual([]);
    });
  });

  describe("step.patched", () => {
    const before = async (_, { step }) => {
      await step.waitFor("start");
      await step.run("charge", () => {}, { effect: "mutating" });
      await step.waitFor("paid");
    };
    const after = async (_, { step }) => {
      await step.waitFor("start");
      if (step.patched("tax")) await step.run("tax", () => {});
      await step.run("charge", () => {}, { effect: "mutating" });
      await step.waitFor("paid");
      return step.patched("tax");
    };

    test("is false for a job that had passed it, and true for the others, on every pass", async () => {
      const { jobs, items, deploy, problemsOf } = await waiting(before);
      await jobs.signal("w", "start");
      await jobs.enqueue("flow", null, { id: "early" });
      await deploy(before);
      await jobs.enqueue("flow", null, { id: "new" });
      expect(await problemsOf(flowOf(after))).toEqual([]);
      for (const id of ["early", "new"]) await jobs.signal(id, "start");
      await deploy(after);
      expect(await problemsOf(flowOf(after))).toEqual([]);
      for (const id of ["w", "early", "new"]) await jobs.signal(id, "paid");
      await deploy(after);

      for (const [id, isPatched] of [
        ["w", false],
        ["early", true],
        ["new", true],
      ]) {
        expect((await items.get(id)).output, id).toBe(isPatched);
        expect(
          (await jobs.steps(id)).rows.some(({ name }) => name === "tax"),
          id,
        ).toBe(isPatched);
      }
    });

    test("holds in side-by-side branches and in a loop, and can be removed again", async () => {
      const flowWith =
        (isPatched) =>
        async (_, { step }) => {
          const branch = async (name) => {
            const answers = [];
            for (const turn of [1, 2]) {
              await step.waitFor(`${name} ${turn}`, { signalName: name });
              answers.push(isPatched(step, name));
              await step.run(`after ${name} ${turn}`, () => {});
            }
            return answers;
          };
          return Promise.all([branch("left"), branch("right")]);
        };
      const { jobs, items, deploy } = await waiting(flowWith(() => false));
      await jobs.signal("w", "left");
      await deploy(flowWith(() => false));
      await jobs.enqueue("flow", null, { id: "new" });
      await jobs.signal("new", "left");
      for (const name of ["right", "left", "right"]) {
        await jobs.signal("w", name);
        await deploy(flowWith((step, id) => step.patched(id)));
      }
      expect((await items.get("w")).output).toEqual([
        [false, false],
        [true, true],
      ]);

      for (const name of ["right", "left", "right"]) await jobs.signal("new", name);
      await deploy(flowWith(() => true));
      expect((await items.get("new")).status).toBe("completed");
    });

    test.each(["reopen", "restart"])(
      "is false before a charge that a %s has kept, and a rename of it is found",
      async (rerun) => {
        const charges = [];
        const order =
          (nameOf) =>
          async (_, { step }) => {
            await step.run("hold", () => {}, rerun === "reopen" ? { undo } : {});
            const name = nameOf(step);
            await step.run(name, () => charges.push(name), { effect: "mutating" });
            if (rerun === "reopen" && isDown) throw new FinalError("the carrier is down");
          };
        let isDown = true;
        const { items, jobs, deploy, problemsOf } = await waiting(order(() => "charge"));
        isDown = false;
        await (rerun === "reopen" ? items.reopen("w") : jobs.restart("w"));

        const patched = order((step) => (step.patched("psp") ? "charge 2" : "charge"));
        expect(await problemsOf(flowOf(patched))).toEqual([]);
        expect(await problemsOf(flowOf(order(() => "charge 2")))).toMatchObject([
          { kind: "new_step", step: "charge 2" },
        ]);
        expect(await deploy(patched)).toMatchObject({ status: "completed" });
        expect(charges).toEqual(["charge"]);
      },
    );

    test("stays true through a restart that keeps a later step", async () => {
      const { jobs, deploy } = await waiting(after);
      for (const round of [0, 1]) {
        if (round > 0) await jobs.restart("w");
        for (const name of ["start", "paid"]) await jobs.signal("w", name);
        expect(await deploy(after)).toMatchObject({ status: "completed", output: true });
      }
    });
  });
});
