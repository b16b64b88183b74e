import fc from "fast-check";
import { defineJob } from "foldwork";
import { expect, onTestFinished, test } from "vitest";
import { modules } from "../../packages/machines/src/index.ts";
import { histories, told } from "../replay/history.ts";
import { runHistory } from "../replay/run.ts";
import { furnish } from "../support/http.ts";
import { drive, step, succeeded } from "../support/runs.ts";
import { sqliteStore } from "../support/stores.ts";

/** Calls what the random histories do not. */
async function callTheRest() {
  const engine = await (await sqliteStore.site()).open();
  const { items, attention, mailboxes, schedules, outbox, runs } = engine;
  await furnish(engine, "a", "word");
  await mailboxes.signal("agent:a", { reason: "news", requestId: "a" });
  const run = await drive(runs, [step("one")], { id: "b" });
  await run.prepare();
  await run.say("one", succeeded({ count: 1 }));
  await Promise.all([
    mailboxes.get("agent:a"),
    engine.scopes(),
    items.inputs("a"),
    items.context("a"),
    ...[items.search("word"), items.resolve("a"), items.tree("a"), items.unblocking()],
    ...[items.longestChain("a"), items.changes({ since: 0 })],
    ...[items.around(["a"], { depth: 1 }), items.activity()],
    items.import([{ id: "z", title: "Z", origin: {} }]).then(() => items.origin("z")),
    ...[items, schedules, outbox, runs].map((module) => module.get("a")),
    ...[
      items.readyCount(),
      outbox.backlog(),
      outbox.deadLetters(),
      outbox.summary(),
      runs.summary(),
    ],
    ...[run.attempt("one"), runs.history("b"), runs.output("b", "one"), runs.step("b", "one")],
    ...[
      schedules.nextActionAt(),
      schedules.preview("a"),
      schedules.rewind("a"),
      engine.request("a"),
    ],
  ]);

  const { jobs } = engine;
  const unsure = () => Promise.reject(new Error("reset"));
  const flow = defineJob({
    name: "flow",
    run: (_, { step }) => step.run("a", unsure, { effect: "mutating" }),
  });
  await jobs.enqueue(flow, undefined, { id: "flow" });
  const worker = engine.workers.jobs({ owner: "host:w" }, [flow]);
  await worker.untilIdle();
  await worker.stop();
  await jobs.signal("flow", "news");
  await jobs.repair("flow", "a", { outcome: "succeeded", reason: "seen" });
  await jobs.steps("flow");
  await jobs.summary();
  await items.close("flow");
  await jobs.restart("flow");

  await items.version("a");
  await engine.mailboxes.claimNext({ owner: "host" });
  await engine.outbox.unfinished(["none"]);
  await engine.runs.start({ id: "open", steps: [{ id: "one", effect: "read_only" }] });
  const { lease: held } = await engine.runs.claim("open", { owner: "host" });
  await engine.runs.prepare("open", { token: held.token });
  await engine.runs.unsettled("open");

  const uses = [
    ["pursue", (act) => act.context()],
    ["pursue", (act) => act.addEvidence({ text: "seen" })],
    ["pursue", (act) => act.update({ priority: "high" })],
    ["pursue", (act) => act.escalate({ completion: "host" })],
    ["pursue", (act, _, token) => act.release({ token })],
    ["pursue", (act, _, token) => act.block({ token })],
    ["pursue", (act, _, token) => act.close({ token })],
    ["pursue", (act, _, token) => act.renew({ token, leaseMs: 1 })],
    ["pursue", (act, _, token) => act.finish({ token })],
    ["pursue", (act) => act.requestClosure(), "request_closure"],
    ["coordinate", (act) => act.createChild({ title: "Part" })],
    ["coordinate", (act, id) => act.link({ kind: "related", from: id, to: "a" })],
    ["coordinate", (act) => act.reassign({ target: "agent:other" })],
    [
      "pursue",
      (_, id) => Promise.all([attention.get(id), attention.context(id), attention.tick()]),
    ],
  ];
  for (const [mode, use, authority = "close_if_policy_allows"] of uses) {
    const { id } = await items.create({ title: "Bound" });
    const { lease } = await items.claim(id, { owner: `agent:${id}` });
    await attention.bind({ id, itemId: id, target: lease.owner, mode, authority });
    await use(attention.act(id), id, lease.token);
  }
}

test("what the operations give in random histories is what their output schemas say", async () => {
  const operations = Object.values(modules).flatMap(Object.values);
  const seen = new Set();
  const misfits = new Map();
  for (const operation of operations) {
    const { name, run, output } = operation;
    onTestFinished(() => Object.assign(operation, { run }));
    operation.run = async (...given) => {
      const result = await run(...given);
      seen.add(name);
      try {
        // Parsing drops the fields that a schema does not have.
        expect(output.parse(result)).toEqual(result);
      } catch (error) {
        misfits.set(
          name,
          error.actual ? JSON.stringify([error.actual, error.expected]) : error.message,
        );
      }
      return result;
    };
  }
  const property = fc.asyncProperty(histories, async (history) => {
    await runHistory(await sqliteStore.site(), history);
    expect(Object.fromEntries(misfits)).toEqual({});
  });
  const examples = told.map((history) => [history]);
  await fc.assert(property, {
    seed: 1,
    numRuns: examples.length + 10,
    examples,
    endOnFailure: true,
  });
  await callTheRest();
  expect(Object.fromEntries(misfits)).toEqual({});
  expect(operations.map(({ name }) => name).filter((name) => !seen.has(name))).toEqual([]);
});
