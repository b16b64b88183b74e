// What release 0.2.0 adds to the story: its types of event, and a workflow that is under way.

import { defineJob, defineProjection, FinalError, OutboxReady } from "foldwork";
import { definitions } from "./story.js";

const hour = 3_600_000;
const scope = { namespace: "sequel" };
const claim = { owner: "agent:a", leaseMs: hour };
const tokenOf = ({ lease }) => ({ token: lease.token });

const order = defineJob({
  name: "order",
  async run(_, { step }) {
    await step.run("reserve", () => "held", { undo() {} });
    if (await step.waitFor("paid")) return "shipped";
    throw new FinalError("it was not paid");
  },
});

/** Runs these jobs until none is ready. */
export async function work(own, jobs) {
  const worker = own.workers.jobs({ owner: "host:1" }, jobs);
  await worker.untilIdle();
  await worker.stop();
}

/** Comes before the story. Gives the time before which the sequel compacts, so that the story stays whole. */
export async function tellPrelude(engine, clock) {
  const own = engine.scope(scope);
  const { items, jobs, mailboxes, schedules } = own;
  await items.close((await items.create({ title: "Old", idPrefix: "old" })).id);
  await items.close((await jobs.enqueue(order)).id, { status: "cancelled" });
  await jobs.enqueue(order, undefined, { id: "waiting" });
  await mailboxes.signal("agent:c", { reason: "old" });
  await mailboxes.complete("agent:c", tokenOf(await mailboxes.claimNext(claim)));
  const trigger = { kind: "once", at: new Date(clock()) };
  await schedules.create({ id: "once", trigger, target: { kind: "item", item: { title: "Due" } } });
  await schedules.tick();
  clock.advance(hour);
  return new Date(clock());
}

/** `open` gives another engine on the store, with these projections. */
export async function tellSequel(engine, { clock, open, before }) {
  const own = engine.scope(scope);
  for (const { name } of (await engine.consumers.list()).rows)
    await engine.consumers.reset(name, { to: "head" });
  await engine.compact({ before });
  await workflows(own);
  await backlog(own);
  await timetable(own, clock);
  await pushedOutput(own);
  await stalledTask(open);
  await engine.dropProjection("picky");
  await own.records(definitions.records[0]).reserveId();
  await engine.tokens.add("agent:a", { role: "work" });
  await engine.tokens.revoke("agent:a");
  await own.redact({ streams: ["item/secret"], reason: "asked for" });
  await own.transaction(() => "a".repeat(2 ** 20), { requestId: "large" });
}

async function workflows(own) {
  const { items, jobs, limits } = own;
  await limits.set({ job: "order", rate: { count: 10, perMs: hour } });
  await limits.set({ group: "team:*", concurrency: 1 });
  await limits.remove({ group: "team:*" });
  const { id } = await jobs.enqueue(order);
  await work(own, [order]);
  await jobs.signal(id, "early", 1);
  await jobs.signal(id, "paid", false);
  await work(own, [order]);
  await items.reopen(id);
}

async function backlog({ items }) {
  await items.import([
    { id: "epic", title: "Epic", origin: { line: 1 } },
    { id: "secret", title: "A secret", parent: "epic" },
  ]);
  await items.block("epic", { cascade: true });
}

async function timetable({ schedules }, clock) {
  const target = { kind: "item", item: { title: "Hourly" } };
  const hourly = { id: "hourly", trigger: { kind: "interval", everyMs: hour }, target };
  await schedules.create(hourly);
  await schedules.tick();
  await schedules.delete("hourly");
  await schedules.create(hourly);
  const now = new Date(clock());
  clock.advance(5 * hour);
  await schedules.tick();
  clock.set(now);
  await schedules.rewind("hourly");
}

async function pushedOutput({ runs, workers }) {
  const { id } = await runs.start({ steps: [{ id: "build", effect: "mutating" }] });
  let dispatched;
  const dispatching = new Promise((resolve) => {
    dispatched = resolve;
  });
  const executor = {
    dispatch: () => "job",
    observe({ dispatchId }) {
      dispatched(dispatchId);
      return { kind: "running" };
    },
    validate() {},
  };
  const worker = workers.runs({ owner: "host:1" }, executor);
  await runs.observe(await dispatching, { kind: "succeeded", output: 1 });
  await runs.settled(id);
  await worker.stop();
}

/** A projection that refuses the second task's turn stalls it. */
async function stalledTask(open) {
  const picky = defineProjection({ name: "picky", version: 1, initial: () => ({}) }).on(
    OutboxReady,
    {
      reduce(_, { data }) {
        if (data.key === "second") throw new Error("not this one");
      },
    },
  );
  const engine = await open([picky]);
  const { outbox } = engine.scope(scope);
  for (const key of ["first", "second"])
    await outbox.enqueue({ key, target: { backend: "mail" }, orderingKey: "ada" });
  await outbox.complete("first", tokenOf((await outbox.claim(claim))[0]));
  await engine.close();
}

export async function sequelAnswersOf(engine) {
  const { items, jobs, limits, schedules, outbox, runs } = engine.scope(scope);
  return {
    items: await items.list({ includeFinished: true }),
    steps: await jobs.steps("waiting"),
    origin: await items.origin("epic"),
    limits: await limits.list(),
    schedules: await schedules.list(),
    outbox: await outbox.list(),
    runs: await runs.list(),
    tokens: await engine.tokens.list(),
  };
}

/** The workflow that was waiting goes on from its journal. Gives its result. */
export async function finishSequel(engine) {
  const own = engine.scope(scope);
  await own.jobs.signal("waiting", "paid", true);
  await work(own, [order]);
  return own.jobs.result(order, "waiting");
}
