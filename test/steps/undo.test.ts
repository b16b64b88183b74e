import { FinalError } from "foldwork";
import { describe, expect, test } from "vitest";
import { gate } from "../support/observe.ts";
import { stores } from "../support/stores.ts";
import { workflowOn } from "../support/workflows.ts";

describe.each(stores)("undoing on $name", (store) => {
  /** Two steps with an undo and one without, and then the rest. */
  const holding =
    ({ noting, calls }, rest, undo = (result) => calls.push(`undo ${result}`)) =>
    async (_, { step }) => {
      await step.run("a", noting("a"), { undo, retry: { maxAttempts: 2, jitter: 0 } });
      await step.run("b", noting("b"));
      await step.transaction("c", noting("c"), { undo, retry: { maxAttempts: 2, jitter: 0 } });
      return rest(step);
    };
  const waiting = (step) => step.item("approve", { id: "approve", title: "Approve" });

  test("a job that fails is undone newest first, and reopening runs the undone steps and the failure again", async () => {
    const work = await workflowOn(store);
    const { deploy, noting, calls, items } = work;
    const failing = (step) =>
      step.run("d", noting("d", new FinalError("no"))).catch(async (error) => {
        await step.run("tell", noting("tell"));
        throw error;
      });
    expect(await deploy(holding(work, failing))).toMatchObject({
      status: "failed",
      reason: 'step "d" failed: no',
    });
    expect(calls.splice(0)).toEqual(["a", "b", "c", "d", "tell", "undo c", "undo a"]);
    await items.reopen("w");
    expect((await deploy(holding(work, (step) => step.run("d", noting("d"))))).output).toBe("d");
    expect(calls).toEqual(["a", "c", "d"]);
  });

  test.each([
    [
      "a close",
      ({ items }) => items.close("w", { status: "cancelled", reason: "changed my mind" }),
    ],
    [
      "a cascade",
      async ({ items, edges }) => {
        await items.create({ id: "epic", title: "Epic" });
        await edges.link({ kind: "parent", from: "w", to: "epic" });
        await items.block("epic", { cascade: true });
        await items.update("w", { snoozedUntil: "2100-01-01T00:00:00Z" });
        await items.close("epic", { status: "cancelled", cascade: true });
      },
    ],
  ])("%s only requests it, and the result settles afterwards", async (_, cancel) => {
    const work = await workflowOn(store);
    const { deploy, calls, items, jobs, refused } = work;
    await deploy(holding(work, waiting));
    const result = jobs
      .result("flow", "w")
      .catch(({ details }) => [details.status, ...calls.slice(3)]);
    await cancel(work);
    expect(await items.get("w")).toMatchObject({ status: "open", unwinding: {} });
    expect(await items.get("approve")).toMatchObject({ status: "cancelled" });
    await refused("illegal_transition", () => items.close("w", { force: true }));
    await deploy(holding(work, waiting));
    expect(await result).toEqual(["cancelled", "undo c", "undo a"]);
  });

  test.each(["read_only", "mutating"])(
    "a %s step that runs as its job is cancelled ends first, and is undone",
    async (effect) => {
      const { start, items, until, noting, calls } = await workflowOn(store);
      const [began, finish] = [gate(), gate()];
      const { errors } = start(async (_, { step }) => {
        await step.run("reserve", () => began.open() ?? finish.opened.then(noting("reserve")), {
          effect,
          undo: noting("undo"),
        });
        await step.run("next", noting("next"));
      });
      await began.opened;
      expect(await items.close("w", { status: "cancelled", force: true })).toMatchObject({
        status: "in_progress",
      });
      finish.open();
      await until("w", { status: "cancelled" });
      expect(calls).toEqual(["reserve", "undo"]);
      expect(errors).toEqual([]);
    },
  );

  test.each(["is cancelled", "fails in the new step"])(
    "a job that %s after a deploy added a step is still undone",
    async (how) => {
      const work = await workflowOn(store);
      const { deploy, items, noting, calls } = work;
      await deploy(holding(work, waiting));
      await (how === "is cancelled"
        ? items.close("w", { status: "cancelled" })
        : items.close("approve"));
      const newer = async (input, context) => {
        await context.step.run("new", noting("new", new FinalError("no")));
        return holding(work, waiting)(input, context);
      };
      expect((await deploy(newer)).closedAt).not.toBeNull();
      expect(calls.slice(3)).toEqual([
        ...(how === "is cancelled" ? [] : ["new"]),
        "undo c",
        "undo a",
      ]);
    },
  );

  test("a reopened job takes up the child that it gave an id", async () => {
    const work = await workflowOn(store);
    await work.deploy(holding(work, waiting));
    await work.items.close("w", { status: "cancelled" });
    await work.deploy(holding(work, waiting));
    await work.items.reopen("w");
    await work.deploy(holding(work, waiting));
    await work.items.close("approve", { output: "yes" });
    expect((await work.deploy(holding(work, waiting))).output).toBe("yes");
  });

  test("an undo that fails or is missing blocks the job, and an operator retries it or gives it up", async () => {
    const work = await workflowOn(store);
    const { deploy, calls, items, jobs, clock, journal, noting } = work;
    await deploy(holding(work, waiting));
    await items.close("w", { status: "cancelled" });
    const broken = holding(work, waiting, noting("undo", new Error("down")));
    expect(await deploy(broken)).toMatchObject({ status: "open" });
    clock.advance(1000);
    expect(await deploy(broken)).toMatchObject({
      status: "blocked",
      reason: 'the undo of step "c" needs repair: down',
    });
    await jobs.repair("w", "c", { outcome: "retry", reason: "it is up again" });
    const withoutA = (_, { step }) => step.transaction("c", () => {}, { undo: noting("undo c") });
    expect(await deploy(withoutA)).toMatchObject({
      status: "blocked",
      reason: expect.stringMatching(/"a" .*no longer has it/),
    });
    expect(
      await jobs.repair("w", "a", { outcome: "cancelled", reason: "it lapses anyway" }),
    ).toMatchObject({ status: "cancelled" });
    expect(calls.slice(3)).toEqual(["undo", "undo", "undo c"]);
    expect((await journal()).slice(0, 3)).toEqual([
      "a succeeded abandoned",
      "b succeeded",
      "c succeeded done",
    ]);
  });
});
