// A history that appends every built-in type of event, and leaves work of each kind under way.
import { defineRecords, defineSink } from "foldwork";
import { z } from "zod";
import { spend, spent } from "../support/spending.js";

const roles = defineRecords({ name: "role", schema: z.object({ title: z.string() }) });
const agents = defineRecords({
  name: "agent",
  schema: z.object({ role: z.string() }),
  indexes: { byRole: ({ data }) => [data.role] },
  references: { role: roles },
});
export const definitions = { projections: [spend], records: [roles, agents] };
/** Telemetry lies outside the log, so only a database keeps it. */
export const report = { subject: "build", generation: 1, id: "half", payload: 50 };

const minute = 60_000;
const claim = { owner: "agent:a", leaseMs: minute };
const tokenOf = ({ lease }) => ({ token: lease.token });
const longer = (held) => ({ ...tokenOf(held), leaseMs: 2 * minute });

export async function tell(engine, clock) {
  const pass = () => clock.advance(3 * minute);
  for (const part of [items, attention, mailboxes, schedules, outbox, runs, rest])
    await part(engine, pass);
}

async function items({ items, edges }, pass) {
  const id = "design";
  await items.create({ id: "release", title: "Release", autoClose: true });
  await items.create({ id, title: 'Café "design" 🎨', parent: "release", labels: ["core"] });
  await items.create({ id: "build", title: "Build", parent: "release", blockedBy: [id] });
  await items.update(id, { priority: "high", data: { size: 3 } });
  await edges.link({ kind: "related", from: id, to: "build" });
  await edges.unlink({ kind: "related", from: id, to: "build" });
  await items.block(id, { reason: "On hold" });
  await items.unblock(id);
  await items.release(id, tokenOf(await items.renew(id, longer(await items.claim(id, claim)))));
  await items.fail(id, { ...tokenOf(await items.claim(id, claim)), reason: "Timed out" });
  pass();
  await items.claim(id, claim);
  pass();
  await items.submit(id, tokenOf(await items.claim(id, claim)));
  await items.reject(id, { reason: "Too vague" });
  await items.escalate(id, { completion: "host" });
  await items.addEvidence(id, { id: "notes", text: "Second draft" });
  await items.submit(id, tokenOf(await items.claim(id, claim)));
  await items.confirm(id, { owner: "host" });
  await items.close("build", { status: "cancelled" });
  await items.reopen("build");
  await items.claim("build", { owner: "agent:b" });
}

async function attention({ attention }, pass) {
  const { id } = await attention.bind({ id: "first", itemId: "build", target: "agent:a" });
  await attention.pause(id);
  await attention.resume(id);
  await attention.stop((await attention.reassign(id, { target: "agent:b" })).id);
  pass();
  await attention.prune();
  await attention.bind({ id: "second", itemId: "build", target: "agent:b", mode: "review" });
}

async function mailboxes({ mailboxes }, pass) {
  const box = "agent:a";
  const take = () => mailboxes.claimNext({ ...claim, retry: { maxAttempts: 2 } });
  await mailboxes.signal(box, { reason: "comment", ref: "build", payload: { line: 7 } });
  const held = await take();
  await mailboxes.renew(box, longer(held));
  await mailboxes.bind(box, { ...tokenOf(held), execution: "job-1" });
  await mailboxes.release(box, tokenOf(held));
  await mailboxes.fail(box, tokenOf(await take()));
  pass();
  await take();
  pass();
  await take();
  await mailboxes.requeue(box);
  await mailboxes.complete(box, tokenOf(await take()));
  await mailboxes.signal(box, { reason: "dropped" });
  await mailboxes.clear(box);
  await mailboxes.remove(box);
  await mailboxes.signal("agent:b", { reason: "waiting" });
}

async function schedules({ schedules }, pass) {
  const trigger = { kind: "cron", expression: "0 9 * * 1", timeZone: "Europe/Berlin" };
  const common = { trigger, horizon: { count: 1 } };
  const { id } = await schedules.create({ ...common, target: { kind: "handler", name: "mail" } });
  const take = async () => (await schedules.claim(claim))[0];
  await schedules.update(id, { name: "Report" });
  await schedules.pause(id);
  await schedules.resume(id);
  const { key } = await schedules.trigger(id);
  await schedules.release(key, tokenOf(await schedules.renew(key, longer(await take()))));
  await schedules.fail(key, tokenOf(await schedules.dispatch(key, tokenOf(await take()))));
  pass();
  const held = tokenOf(await schedules.dispatch(key, tokenOf(await take())));
  await schedules.accept(key, held);
  await schedules.complete(key, held);
  await schedules.delete(id);
  const target = { kind: "item", item: { title: "Tidy up" } };
  await schedules.create({ ...common, id: "weekly", target });
}

async function outbox({ outbox }, pass) {
  const key = "mail";
  const target = { backend: "search", instance: "eu" };
  const take = async () => (await outbox.claim(claim))[0];
  await outbox.enqueue({ key, target, retry: { maxAttempts: 2 } });
  await outbox.release(key, tokenOf(await outbox.renew(key, longer(await take()))));
  await outbox.fail(key, tokenOf(await take()));
  pass();
  await take();
  pass();
  await take();
  await outbox.requeue({ key });
  await outbox.fail(key, { ...tokenOf(await take()), final: true });
  await outbox.discard(key, { reason: "Stale" });
  pass();
  await outbox.prune();

  const tasks = ({ data }) => ({ target, orderingKey: data.id });
  const sink = outbox.sink(defineSink({ name: "index", types: ["item.closed"], tasks }));
  await sink.waitFor();
  await sink.stop();
  const sent = await take();
  await outbox.complete(sent.key, tokenOf(sent));
  await outbox.resend("index", { after: 1 });
}

async function runs({ runs }, pass) {
  const id = "deploy";
  const effect = "mutating";
  const resources = [{ name: "site", mode: "write" }];
  const steps = [
    { id: "each", effect, fanOut: { items: ["a", "b"] } },
    { id: "ship", effect, needs: ["each"], resources },
  ];
  await runs.start({ id, steps });
  await runs.edit(id, {
    expectedGraphRevision: (await runs.get(id)).graphRevision,
    add: [{ id: "check", effect, needs: ["each"], resources }],
    rewire: [{ id: "ship", needs: ["each", "check"] }],
  });
  await runs.pause(id);
  await runs.resume(id);
  await runs.renew(id, longer(await runs.claim(id, claim)));
  pass();
  let held = tokenOf(await runs.claim(id, claim));
  const [first, second] = await runs.prepare(id, held);
  await runs.recordReceipt(first.dispatchId, "job-1", held);
  await runs.recordReceipt(second.dispatchId, "job-2", held);
  const executor = { dispatch: () => "job", observe: () => ({ kind: "running" }) };
  await runs.reconcile(id, executor, { ...held, limit: 1 });
  await runs.observe(first.dispatchId, { kind: "unknown" }, held);
  await runs.repair(
    first.dispatchId,
    { outcome: "succeeded", reason: "Checked by hand" },
    { actor: "host" },
  );
  await runs.observe(second.dispatchId, { kind: "retryable_failure" }, held);
  await runs.release(id, held);
  pass();
  held = tokenOf(await runs.claimNext(claim));
  const [again] = await runs.prepare(id, held);
  await runs.observe(again.dispatchId, { kind: "succeeded", output: 2 }, { ...held, receipt: 3 });
  await runs.prepare(id, held);

  await runs.start({ id: "rival", steps: [{ id: "ship", effect, resources }] });
  await runs.prepare("rival", tokenOf(await runs.claim("rival", claim)));
  await runs.cancel("rival");
  await runs.cancel(id, { reason: "Wrong version" });
}

async function rest(engine) {
  await engine.records(roles).put("reviewer", { title: "Reviewer" });
  const { id } = await engine.records(agents).create({ role: "reviewer" });
  await engine.records(agents).remove(id);
  await engine.records(roles).put("reviewer", { title: "Senior reviewer" });
  await engine.records(agents).create({ role: "reviewer" });
  await engine.append(spent("core", 120), { requestId: "once", actor: "host", meta: { trace: 7 } });
  await engine.scope({ realm: "acme", namespace: "web" }).items.create({ title: "Elsewhere" });
  await engine.telemetry.report(report);
}

/** What a reader sees of all that the story left. */
export async function answersOf(engine) {
  const answers = Object.entries(await readAll(engine));
  // A page's `seq` is the head, which the answers have once.
  const withoutSeq = ({ seq, ...page }) => page;
  return Object.fromEntries(
    answers.map(([name, one]) => [name, one?.rows ? withoutSeq(one) : one]),
  );
}

async function readAll(engine) {
  const { head, hash, consumers } = await engine.status();
  return {
    head,
    hash,
    consumers: consumers.map(({ name, checkpoint }) => ({ name, checkpoint })),
    snapshot: await engine.items.snapshot(),
    evidence: await engine.items.evidence("design"),
    elsewhere: await engine.scope({ realm: "acme" }).items.ready({ allNamespaces: true }),
    mailboxes: await engine.mailboxes.list(),
    schedules: await engine.schedules.list(),
    occurrences: await engine.schedules.occurrences(),
    outbox: await engine.outbox.list(),
    runs: await engine.runs.list(),
    steps: await engine.runs.steps("deploy"),
    attempts: await engine.runs.attempts("deploy"),
    agents: await engine.records(agents).list({ index: "byRole", equals: ["reviewer"] }),
    spend: await engine.projection(spend).list(),
    request: await engine.request("once"),
  };
}
