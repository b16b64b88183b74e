// What release 0.3.0 adds to the story: its types of event, and work that it leaves under way.

import { defineJob } from "foldwork";
import { z } from "zod";
import { work } from "./sequel.js";

const day = 86_400_000;
const scope = { namespace: "finale" };

const endless = defineJob({
  name: "endless",
  input: z.object({ round: z.int().default(0) }),
  async run({ round }, { step }) {
    await step.run("count", () => round, { undo() {} });
    if (round === 0) await step.continueAsNew({ round: 1 });
    return [round, await step.waitFor("stop")];
  },
});

const single = defineJob({
  name: "single",
  run: (_, { step }) => step.run("hold", () => "held", { undo() {} }),
});

/** Comes before the sequel's prelude, so that the sequel compacts the job's first round. */
export async function tellOverture(engine) {
  const own = engine.scope(scope);
  await own.jobs.enqueue(endless, {}, { id: "endless" });
  await work(own, [endless, single]);
}

/** `lose` runs a task, and then takes its commits out of the store, as a failover may. */
export async function tellFinale(engine, { lose }) {
  const own = engine.scope(scope);
  const { items, jobs } = own;
  const claim = () => items.claim("reviewed", { owner: "agent:a" });
  await items.create({ id: "reviewed", title: "Draft", completion: { kind: "quorum", n: 2 } });
  await lose(claim);
  await items.submit("reviewed", { token: (await claim()).lease.token });
  await items.confirm("reviewed", { owner: "agent:b" });
  await items.update("reviewed", { title: "Final" });
  await items.import([], { otherLines: [{ id: "memory:1", line: { text: "kept" } }] });

  const dedupe = { key: "one", mode: "replace" };
  await jobs.enqueue(single, undefined, { id: "single", dedupe });
  await jobs.enqueue(single, undefined, { dedupe, timeoutMs: day });
  await jobs.enqueue("endless", { round: "no number" }, { id: "unfit" });
  await work(own, [endless, single]);
  await jobs.restart("single");
  await work(own, [endless, single]);
  await keepSlot(own);

  const old = { type: "cost.spent", data: { team: "old", cents: 1 }, at: "2019-03-01T09:30:00Z" };
  await engine.importEvents([old], { id: "legacy" });
  const [{ name }] = (await engine.consumers.list()).rows;
  await engine.consumers.reset(name, { to: "head", actor: "user:ada" });
  await engine.retention.set({ requests: 36_500 * day });
}

/** A step goes on for a moment after its job has returned, and so keeps the job's slot. */
async function keepSlot(own) {
  const slow = defineJob({
    name: "slow",
    async run(_, { step }) {
      const outlive = ({ signal }) =>
        new Promise((resolve) => signal.addEventListener("abort", () => setTimeout(resolve, 200)));
      void step.run("linger", outlive);
      await step.run("other", () => {});
    },
  });
  await own.limits.set({ job: "slow", concurrency: 1 });
  await own.jobs.enqueue(slow);
  await work(own, [slow]);
}

export async function finaleAnswersOf(engine) {
  const { items, jobs } = engine.scope(scope);
  return {
    items: await items.list({ includeFinished: true }),
    steps: await jobs.steps("endless"),
    retention: await engine.retention.get(),
  };
}

/** The job whose first round was compacted goes on from its second. Gives its result. */
export async function finishFinale(engine) {
  const own = engine.scope(scope);
  await own.jobs.signal("endless", "stop", "now");
  await work(own, [endless, single]);
  return own.jobs.result(endless, "endless");
}
