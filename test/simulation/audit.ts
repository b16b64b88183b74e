// What must hold of the whole log, given what clients and handlers were told. No engine code here.
import { deepStrictEqual, equal, ok } from "node:assert/strict";
import { logHasNoGaps } from "../replay/laws.ts";
import * as graph from "../replay/modules/graph.ts";
import { checkDispatches } from "../runs/simulation/simulate.ts";
import { auditRuns } from "../support/run-audit.ts";
import { auditAttempt } from "./attempts.ts";
import { echoed } from "./host.ts";
import { auditFences } from "./ingredients/maintenance.ts";

/** Commands that cannot succeed without an event. With a `requestId`, none can. */
const alwaysWrites =
  /^(append|execute|transaction|edges\.|.*\.(create|createGoal|start|signal|release|fail|complete|submit|reopen|remove|trigger)$)/;

export function auditLog(log, sim) {
  logHasNoGaps({ log });
  auditCalls(log, sim);
  auditConsumers(log, sim);
  auditCauses(log);
  if (!sim.injected) auditFences(log, sim);
  for (const [name, { service }] of sim.realms) {
    const own = log.filter(({ realm }) => realm === name);
    atEachEvent(own, leases(sim));
    atEachEvent(own, workGraph());
    auditFirings(own);
    checkDispatches(service.dispatched, auditRuns(own));
  }
}

/** What holds of a log that has lost some of what its clients and handlers were told. */
export function auditAfterLoss(log, sim) {
  logHasNoGaps({ log });
  // The plain consumer was also given the lost events, so only that it has missed none is checked.
  auditConsumers(log, {
    ...sim,
    delivered: seqsOf(log).filter((seq) => sim.hashesDelivered.has(log[seq - 1].hash)),
  });
  for (const name of sim.realms.keys())
    atEachEvent(
      log.filter(({ realm }) => realm === name),
      workGraph(),
    );
}

const ofType = (log, ...types) => log.filter(({ type }) => types.includes(type));
const seqsOf = (events) => events.map(({ seq }) => seq);
const notes = (log, key) => ofType(log, "note.taken").flatMap(({ data }) => data.value[key] ?? []);

function atEachEvent(log, check) {
  for (const event of log) {
    try {
      check(event);
    } catch (cause) {
      throw new Error(`${cause.message}: ${JSON.stringify(event).slice(0, 1000)}`, { cause });
    }
  }
}

/** What a handler settles leads to its own claim, whichever process ran it and beside whatever others. */
function auditCauses(log) {
  atEachEvent(log, ({ seq, type, cause = 0, data }) => {
    ok(cause < seq, "its cause comes after it");
    if (type === "outbox.enqueued" && data.target.backend === "sink") equal(cause, data.payload);
    if (type !== "note.taken") return;
    if (data.value?.settled) equal(cause, data.value.settled.token);
    if (data.value?.echo) equal(cause, data.value.echo);
    if (data.value === "on the side")
      ok(log[cause - 1]?.type.endsWith(".claimed"), "no claim caused it");
  });
}

function auditCalls(log, { calls, settled, met }) {
  const tokens = notes(log, "settled").map(({ token }) => token);
  for (const token of settled) ok(tokens.includes(token), `what settled ${token} was lost`);
  for (const [number, { name, requestId, oversized, tries }] of calls.entries()) {
    const what = `call ${number}, ${name}, [${tries.map(({ is, code }) => code ?? is)}],`;
    const own = log.filter(({ meta }) => meta?.call === number);
    const [first, last] = [own[0], own.at(-1)];
    const answers = tries.filter(({ is }) => is === "acknowledged");
    if (!first) {
      ok(answers.length === 0 || !(requestId || alwaysWrites.test(name)), `${what} was lost`);
      continue;
    }
    equal(first.transactionEnd, last.seq, `${what} is not one whole transaction`);
    const landed = tries[first.meta.try].is;
    ok(landed !== "refused", `${what} was refused, and is in the log`);
    if (name === "transaction") {
      const marks = ofType(own, "note.taken").map(({ data }) => data.value);
      deepStrictEqual(marks, ["begins", "ends"], `${what} is there in part`);
    }
    if (!requestId) continue;
    ok(answers.length > 0, `${what} landed, and its repeat was refused`);
    // A result that fits no event is not in the log as it is.
    const result = oversized ? answers[0].value : last.data.result;
    for (const { value } of answers) deepStrictEqual(value, result, `${what} changed its answer`);
    if (oversized && JSON.stringify(result ?? null).length > 2 ** 20)
      met.add("an oversized result");
    if (landed === "unknown") met.add("a retry finds its first try");
  }
}

const finishes = /^(item\.submitted|mailbox\.completed|outbox\.completed)$/;
const endsLease =
  /\.(released|attempt_failed|lease_expired|submitted|blocked|closed|completed|dead_lettered)$/;

/** Follows the leases of all five kinds. A token is the `seq` of its claim. */
function leases(sim) {
  const live = new Map();
  let [checked, unblocked] = [];
  return (event) => {
    const { seq, at, type, stream, data, meta, transactionEnd } = event;
    const key = `occurrence/${data.scheduleId}/${data.ordinal}`;
    const thing = type.startsWith("occurrence.") ? key : stream;
    const lease = live.get(thing);

    // A client names the token that it passed in its `meta`, and a handler in what it settles.
    const passed = transactionEnd !== checked && type !== "request.recorded" && meta?.held;
    const held = passed || (type === "note.taken" && data.value.settled);
    checked = transactionEnd;
    if (held) equal(live.get(held.thing)?.token, held.token, "it acts under a lost lease");

    if (type.endsWith(".claimed")) {
      equal(lease, undefined, "it has a lease already");
      const { expiresAt } = data;
      const leaseMs = Date.parse(expiresAt) - Date.parse(at);
      const byWorker = !meta && sim.writeOf.get(seq).host !== undefined;
      live.set(thing, { token: seq, expiresAt, leaseMs, byWorker, transactionEnd });
    }
    if (type.endsWith(".renewed")) {
      ok(lease.expiresAt === null || lease.expiresAt <= data.expiresAt, "its lease got shorter");
      lease.expiresAt = data.expiresAt;
    }
    if (type.endsWith(".lease_expired") || data.failure === "lease_expired") {
      ok(!lease || lease.expiresAt <= at, "its lease had not run out");
    }
    const completed = type.endsWith(".closed") && (data.status ?? data.phase) === "completed";
    const byHandler = finishes.test(type) || (completed && lease && !type.startsWith("run."));
    // An item or a signal on a schedule is delivered by the transaction that claims it.
    const atOnce = lease?.transactionEnd === transactionEnd;
    // Unblocking an item that was in review hands it in again.
    if (type === "item.unblocked") unblocked = seq;
    if (byHandler && !meta && !atOnce && unblocked !== seq - 1)
      ok(sim.attempts.get(lease?.token)?.done, "its holder had not done the work");
    if (!endsLease.test(type)) return;
    if (lease?.byWorker) auditAttempt(sim, lease, event);
    live.delete(thing);
  };
}

/** Folds items and edges afresh, to see that none was handed out while it had to wait. */
function workGraph() {
  const world = { items: new Map(), edges: [] };
  const isOther = (edge) => (other) => ["kind", "from", "to"].some((f) => edge[f] !== other[f]);
  return ({ type, data }) => {
    const { id, status = "open" } = data;
    if (/^item\.(created|closed|reopened)$/.test(type)) world.items.set(id, { id, status });
    if (type === "edge.linked") world.edges.push(data);
    if (type === "edge.unlinked") world.edges = world.edges.filter(isOther(data));
    if (type !== "item.claimed") return;
    const item = world.items.get(id);
    ok(graph.isLive(item) && graph.mayComplete(world, item), "it was not ready");
  };
}

function auditConsumers(log, { delivered, dealt }) {
  const ran = (name) => dealt.flat().includes(name);
  let reached = 0;
  for (const seq of delivered) {
    ok(seq <= reached + 1, `the plain consumer went from ${reached} to ${seq}`);
    reached = Math.max(reached, seq);
  }
  if (ran("plain")) equal(reached, log.length, "the plain consumer missed the end of the log");
  const exactlyOnce = (name, seqs, ...types) => {
    const expected = ran(name) ? seqsOf(ofType(log, ...types)) : [];
    deepStrictEqual(seqs, expected, `the consumer ${name} handled [${seqs}], not [${expected}]`);
  };
  exactlyOnce("echo", notes(log, "echo"), ...echoed);
  const sunk = ofType(log, "outbox.enqueued").filter(({ data }) => data.source === "notices");
  const payloads = sunk.map(({ data }) => data.payload);
  exactlyOnce("sink", payloads, "item.closed");
}

/** An occurrence ends once, and an item that a schedule made belongs to exactly one. */
function auditFirings(log) {
  const closed = ofType(log, "occurrence.closed").map(({ data }) => data);
  const keys = closed.map(({ scheduleId, ordinal }) => `${scheduleId}/${ordinal}`);
  deepStrictEqual(keys, [...new Set(keys)]);
  deepStrictEqual(
    ofType(log, "item.created").flatMap(({ data }) => (data.scheduleId ? data.id : [])),
    closed.flatMap(({ itemId }) => itemId ?? []),
  );
}

/** The records and the spending that the log adds up to, in the shape of the replay suite's model. */
export function foldOwnData(log) {
  const rows = new Map();
  const used = [];
  const spending = {};
  for (const { type, stream, data } of log) {
    if (type === "cost.spent") spending[data.team] = (spending[data.team] ?? 0) + data.cents;
    if (!type.startsWith("record.note.")) continue;
    const known = rows.get(stream);
    equal(!known, type.endsWith("created"), `${type} of ${stream}`);
    used.push(data);
    if (type.endsWith("removed")) rows.delete(stream);
    else rows.set(stream, { ...data, revision: (known?.revision ?? 0) + 1 });
  }
  return { spending, records: { rows: [...rows.values()], used } };
}
