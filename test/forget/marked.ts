// A history with a marker in every free field of every built-in event.
import { defineJob, defineSink } from "foldwork";
import { z } from "zod";
import { drive, step } from "../support/runs.ts";

export const marker = "hunter2";
const text = `it is ${marker}`;
const json = { secret: marker };
const refs = [{ kind: marker, id: marker, url: marker }];
const fields = { title: text, description: text, refs, data: json };
const owner = { owner: "agent:a" };
const tokenOf = ({ lease }) => ({ token: lease.token });
const failing = (held) => ({ ...tokenOf(held), reason: text });
const retry = { initialMs: 0 };

export async function plant(engine, clock) {
  const { items, jobs, mailboxes, outbox, schedules, runs } = engine;

  // The restatement of a job has what its schema filled in, and the error of a step's child.
  const endless = defineJob({
    name: "endless",
    input: z.object({ round: z.number(), note: z.string().default(text) }),
    run: ({ round }, { step }) =>
      round === 1 ? step.continueAsNew({ round: 2 }) : Promise.reject(new Error(text)),
  });
  const caller = defineJob({
    name: "caller",
    run: (_, { step }) =>
      step.call("child", endless, { round: 1 }, { retry: { initialMs: 60_000 } }),
  });
  const picky = defineJob({ name: "picky", input: z.string().refine(() => false, text), run() {} });
  await jobs.enqueue(caller);
  await jobs.enqueue("picky", "any");
  const first = engine.workers.jobs(owner, [caller, endless, picky]);
  await first.untilIdle();
  await first.stop();

  // The restatement of a mailbox has its pending reasons.
  const take = () => mailboxes.claimNext({ ...owner, retry });
  await mailboxes.signal("agent:a", { reason: "plain" });
  await mailboxes.complete("agent:a", tokenOf(await take()));
  clock.advance(1000);
  const signal = (ref) => mailboxes.signal("agent:a", { reason: text, ref, payload: json });
  await Promise.all([signal(text), signal(refs[0])]);
  await mailboxes.fail("agent:a", failing(await take()));
  await take();
  await Promise.all([signal(text), signal(refs[0])]);
  await engine.compact({ before: new Date(clock()) });

  await items.create({ id: "a", ...fields, retry, completion: "host" }, { requestId: "small" });
  await items.update("a", {
    title: `${text}!`,
    description: `${text}!`,
    refs: [...refs, ...refs],
    data: [json],
  });
  await items.block("a", { reason: text });
  await items.unblock("a");
  await items.fail("a", failing(await items.claim("a", owner)));
  await items.finish("a", { ...tokenOf(await items.claim("a", owner)), output: json });
  await items.reject("a", { reason: text });
  await items.addEvidence("a", { text, refs, data: json });
  await items.finish("a", { ...tokenOf(await items.claim("a", owner)), output: json });
  await items.confirm("a", { owner: "host", text, refs, data: json });
  await items.import([{ id: "b", title: text, origin: json }], {
    otherLines: [{ id: "b", line: json }],
  });
  await items.update("b", { description: "ours" });
  await items.import([{ id: "b", title: text, description: text, origin: json }], { update: true });
  await items.close("b", { reason: text, output: json });
  await engine.transaction(() => Array.from({ length: 150_000 }, () => marker), {
    requestId: "large",
  });
  await engine.telemetry.report({ subject: "a", generation: 1, id: "half", payload: json });

  const failure = () => Promise.reject(new Error(text));
  const job = defineJob({
    name: "job",
    async run(_, { step }) {
      await step.run("one", () => json, { undo: failure, retry: { maxAttempts: 1 } });
      await step.waitFor("go");
      await step.run("two", failure, { retry: { maxAttempts: 1 } });
    },
  });
  await jobs.enqueue(job, json, { id: "job", dedupe: { key: "k", mode: "replace" } });
  await jobs.enqueue(job, [json], { dedupe: { key: "k", mode: "replace" } });
  await jobs.signal("job", "go", json);
  await jobs.signal("job", "spare", json);
  const worker = engine.workers.jobs(owner, [job]);
  await worker.untilIdle();
  await jobs.repair("job", "one", { outcome: "cancelled", reason: text });
  await worker.untilIdle();
  await worker.stop();

  await outbox.enqueue({ key: "task", target: { backend: "mail" }, payload: json });
  await outbox.fail("task", { ...failing((await outbox.claim(owner))[0]), final: true });
  await outbox.discard("task", { reason: text });
  const sink = outbox.sink(
    defineSink({
      name: "copy",
      types: ["item.created"],
      tasks: ({ data }) => ({ target: { backend: "search" }, payload: data }),
    }),
  );
  await sink.waitFor();
  await sink.stop();

  const trigger = { kind: "once", at: "2099-01-01T00:00:00Z" };
  const targets = [
    { kind: "item", item: fields },
    { kind: "job", name: "job", input: json, options: fields },
    ...[text, refs[0]].map((ref) => ({
      kind: "mailbox",
      target: "agent:b",
      reason: text,
      ref,
      payload: json,
    })),
    { kind: "handler", name: "handler", payload: json },
  ];
  for (const [index, target] of targets.entries())
    await schedules.create({ id: `s${index}`, name: text, description: text, trigger, target });
  await schedules.create({ id: "s", trigger, target: { kind: "handler", name: "other" }, retry });
  for (const target of targets)
    await schedules.update("s", { name: `${text}!`, description: text, target });
  const report = { detail: text, result: json };
  for (const end of ["complete", "fail"]) {
    const { key } = await schedules.trigger("s");
    const [held] = await schedules.claim(owner);
    await schedules[end](
      key,
      end === "fail"
        ? { ...failing(held), ...report, final: true }
        : { ...tokenOf(held), ...report },
    );
  }

  const steps = [
    step("each", { input: json, fanOut: { items: [json, json, json] }, retry: { maxAttempts: 1 } }),
  ];
  const run = await drive(runs, steps, { id: "run" });
  await run.prepare();
  await runs.recordReceipt(run.idOf("each.0"), json);
  await run.say("each.0", { kind: "succeeded", output: json });
  await run.say("each.1", { kind: "unknown", reason: text });
  await runs.repair(run.idOf("each.1"), { outcome: "failed", reason: text });
  await runs.pause("run", { reason: text });
  await runs.cancel("run", { reason: text });
  await runs.observe(run.idOf("each.2"), { kind: "cancelled" });

  const executor = {
    dispatch: () => "receipt",
    observe: () => ({ kind: "running" }),
    validate: () => {},
  };
  await runs.start({ id: "pushed", steps: [step("one")] });
  const coordinator = engine.workers.runs({ ...owner, graceMs: 0 }, executor);
  for await (const { data } of engine.events({
    stream: "run/pushed",
    types: ["run.receipt_recorded"],
    follow: true,
  })) {
    await coordinator.stop();
    await runs.observe(data.dispatchId, { kind: "succeeded", output: json });
    await runs.cancel("pushed");
    const closer = engine.workers.runs(owner, executor);
    await closer.untilIdle();
    await closer.stop();
    break;
  }
}
