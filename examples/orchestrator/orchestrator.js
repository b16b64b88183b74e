// A planner makes an epic, worker processes drain it, reviewers vote, and a leader keeps the decisions.
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ItemLeaseExpired, ItemReady, ItemRejected, ItemSubmitted } from "foldwork";
import { filter, firstValueFrom } from "rxjs";
import { decisions, open } from "./store.js";

const epic = "release";
const leader = "agent:leader";
const folder = mkdtempSync(join(tmpdir(), "foldwork-orchestrator-"));
const path = join(folder, "work.db");
const engine = await open(path);
const processes = [];

try {
  const binding = await plan();
  await wakeLeaderOnNews();
  lead(binding);
  review("agent:ada", () => undefined);
  review("agent:bo", (item, result) =>
    item.id === "manual" && !result.revised ? "it has no examples" : undefined,
  );

  const stalled = startWorker("agent:w1", "--stall");
  const [held] = await once(stalled, "message");
  stalled.kill("SIGKILL");
  console.log(`agent:w1 was killed while it held ${held}`);
  startWorker("agent:w2");
  startWorker("agent:w3");

  const closedAt = engine.watch(async (view) => (await view.items.get(epic)).closedAt);
  await firstValueFrom(closedAt.pipe(filter(Boolean)));
  await report();
} finally {
  await Promise.all(processes.map((stop) => stop()));
  await engine.close();
  rmSync(folder, { recursive: true });
}

/** The epic, the leader's binding and the tasks are there together or not at all. */
function plan() {
  return engine.transaction(async (tx) => {
    const { binding } = await tx.attention.createGoal({
      item: { id: epic, title: "Release the formatter" },
      target: leader,
      mode: "coordinate",
      authority: "close_if_policy_allows",
    });
    const task = (fields) =>
      tx.items.create({ ...fields, parent: epic, completion: { kind: "quorum", n: 2 } });
    await task({ id: "parser", title: "Write the parser", priority: "high" });
    await task({ id: "printer", title: "Write the printer" });
    await task({ id: "manual", title: "Write the manual", blockedBy: ["parser", "printer"] });
    return binding;
  });
}

/** The signal commits with the consumer's checkpoint, so each event signals exactly once. */
async function wakeLeaderOnNews() {
  const types = [ItemLeaseExpired, ItemRejected, ItemReady];
  // From the head, because the epic was also ready for a moment before it had children.
  const options = { name: "news", types, from: "head", transactional: true };
  const consumer = engine.consume(options, async ({ type, data }, tx) => {
    if (type === ItemReady.type && data.id !== epic) return;
    await tx.mailboxes.signal(leader, { reason: type, ref: data.id, payload: data });
  });
  await consumer.waitFor();
}

/** One wake-up covers every signal that came meanwhile. Its decisions commit with its completion. */
function lead(binding) {
  const wording = {
    [ItemLeaseExpired.type]: ({ owner }) => `hand it on, since ${owner} went silent`,
    [ItemRejected.type]: ({ reason }) => `rework it, since ${reason}`,
    [ItemReady.type]: () => "ship it",
  };
  const worker = engine.workers.mailboxes({ owner: leader }, ({ target, processing }, { settle }) =>
    settle(async (tx) => {
      const { rows } = await tx.mailboxes.signals(target, {
        from: processing.from,
        to: processing.to,
      });
      for (const { reason, ref, payload } of rows) {
        await tx
          .records(decisions)
          .create({ about: ref, text: wording[reason](payload) }, { parent: epic });
      }
      if (processing.refs.includes(epic)) await tx.attention.act(binding.id).close();
    }),
  );
  worker.errors.subscribe(console.error);
}

function review(owner, objectionTo) {
  const options = { name: `review/${owner}`, types: [ItemSubmitted], transactional: true };
  engine.consume(options, async ({ data: { id } }, tx) => {
    const item = await tx.items.get(id);
    // The other reviewer may have sent it back already.
    if (item.status !== "in_review") return;
    const { rows } = await tx.items.evidence(id);
    const reason = objectionTo(item, rows.findLast(({ kind }) => kind === "result").data);
    await (reason ? tx.items.reject(id, { reason }) : tx.items.confirm(id, { owner }));
  });
}

function startWorker(owner, ...flags) {
  const child = fork(new URL("worker.js", import.meta.url), [path, epic, owner, ...flags]);
  const exited = once(child, "exit");
  processes.push(() => {
    child.kill();
    return exited;
  });
  return child;
}

async function report() {
  for (const id of ["parser", "printer", "manual"]) {
    const { status, confirmedBy } = await engine.items.get(id);
    console.log(`${id} is ${status}, confirmed by ${confirmedBy.toSorted().join(" and ")}`);
  }
  console.log(`attempts that reported on parser: ${await engine.telemetry.count("parser")}`);
  for (const { id, data } of (await engine.records(decisions).list({ parent: epic })).rows) {
    console.log(`${id}, on ${data.about}: ${data.text}`);
  }
  console.log(`${epic} is ${(await engine.items.get(epic)).status}`);
  console.log(`verified: ${(await engine.verify()).ok}`);
}
