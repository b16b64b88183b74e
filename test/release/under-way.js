// Workflows in each phase in which release 0.2.0 could leave one. That release ran `leaveUnderWay`
// on a manual clock, and its export is fixtures/0.2.0/under-way.jsonl.

import { defineJob, FinalError } from "foldwork";

export const hour = 3_600_000;

/** `calls` gets each effect and undo, as `ID STEP`. */
export function definitionsOf(calls, { isDown }) {
  const effect = (step, id, name, options) =>
    step.run(name, () => void calls.push(`${id} ${name}`), options);
  const pay = defineJob({
    name: "pay",
    async run(id, { step }) {
      await effect(step, id, "charge", { effect: "mutating" });
      await step.run("receipt", () => {
        if (isDown && id === "failed") throw new FinalError("the mail is down");
      });
    },
  });
  const order = defineJob({
    name: "order",
    async run(_, { step, item: { id } }) {
      await effect(step, id, "reserve", { undo: () => void calls.push(`${id} free`) });
      const got = await Promise.race([step.waitFor("paid"), step.sleep("remind", hour)]);
      await step.call("pay", pay, id);
      return got ?? step.waitFor("paid late", { signalName: "paid" });
    },
  });
  return [order, pay];
}

export async function leaveUnderWay(engine, clock) {
  const { items, jobs, limits } = engine;
  const definitions = definitionsOf([], { isDown: true });
  const start = async (...ids) => {
    for (const id of ids)
      await jobs.enqueue("order", null, { id, group: id === "woken" ? "a" : "b" });
    await engine.runJobs(definitions);
  };
  await start("reminded");
  clock.advance(hour);
  await start("failed", "waiting", "woken", "held", "undoing");
  await jobs.signal("failed", "paid", "failed");
  await engine.runJobs(definitions);
  await limits.set({ group: "b", paused: true });
  for (const id of ["woken", "held"]) await jobs.signal(id, "paid", id);
  await items.close("undoing", { status: "cancelled" });
  await jobs.enqueue("order", null, { id: "queued" });
}
