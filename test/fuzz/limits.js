// Every limit that the docs state on an input, with input far past it.
import { defineEvent, defineProjection, defineRecords } from "foldwork";
import { z } from "zod";
import { noted, spend, spent } from "../support/spending.js";
import { importFile } from "./readers.js";

const huge = "x".repeat(20_000_000);
const many = (value, count = 2_000_000) => Array(count).fill(value);
const wrapped = (depth, wrap) => many(0, depth).reduce(wrap, []);
const step = { id: "s", effect: "mutating" };
const target = { kind: "handler", name: "h" };
const trigger = { kind: "interval", everyMs: 1000 };
const piece = Buffer.alloc(2 ** 20, "x");

function* endless() {
  for (;;) yield piece;
}

async function attemptOf({ runs }) {
  const { id } = await runs.start({ steps: [step] });
  const { token } = (await runs.claim(id, { owner: "host:a" })).lease;
  return (await runs.prepare(id, { token }))[0].dispatchId;
}

/** Each row is `[what, act, prepare?]`. `act` gets the engine and what `prepare` gave. */
export const limits = [
  ["a line of an export", (engine) => engine.restore(endless())],
  ["an imported file", (engine) => importFile(engine, endless())],
  ["an event's data, as text", (engine) => engine.append(noted(huge))],
  ["an event's data, as a list", (engine) => engine.append(noted(many(0)))],
  [
    "an event's data, as shared parts",
    (engine) => engine.append(noted(wrapped(60, (part) => [part, part]))),
  ],
  ["an item's title", ({ items }) => items.create({ title: huge })],
  [
    "an item's refs",
    ({ items }) => items.create({ title: "t", refs: many({ kind: "k", id: "i" }) }),
  ],
  ["meta", (engine) => engine.append(noted(), { meta: huge })],
  ["nesting", (engine) => engine.append(noted(wrapped(100_000, (part) => [part])))],
  [
    "nesting in a key",
    (engine) => engine.projection(spend).get({ deep: wrapped(100_000, (part) => [part]) }),
  ],
  ["an unknown field's name", ({ items }) => items.create({ title: "t", [huge]: 1 })],
  ["an id", ({ items }) => items.create({ id: huge, title: "t" })],
  ["a requestId", (engine) => engine.append(noted(), { requestId: huge })],
  ["a namespace", (engine) => engine.scope({ namespace: huge })],
  ["a label", ({ items }) => items.create({ title: "t", labels: [huge] })],
  ["a stream", (engine) => engine.append(spent("x".repeat(500_000)))],
  ["a part of a key", (engine) => engine.projection(spend).get(huge)],
  ["a whole key", (engine) => engine.projection(spend).get(many("x"))],
  [
    "an index tuple",
    (engine) => engine.projection(spend).list({ index: "byCents", equals: many(1) }),
  ],
  ["a page", ({ items }) => items.list({ limit: 1e15 })],
  ["a cursor", ({ items }) => items.list({ after: huge })],
  ["labels on an item", ({ items }) => items.create({ title: "t", labels: many("x") })],
  ["types in a filter", (engine) => engine.events({ types: many("a.b") }).next()],
  ["events in a transaction", (engine) => engine.append(many(noted()))],
  ["items in an import", ({ items }) => items.import(many({ title: "t" }))],
  ["an event's type", () => defineEvent({ type: huge, schema: z.null(), stream: () => "s" })],
  ["a projection's name", () => defineProjection({ name: huge, version: 1, initial: () => 0 })],
  ["a family's name", () => defineRecords({ name: huge, schema: z.object({}) })],
  ["a quorum", ({ items }) => items.create({ title: "t", completion: { kind: "quorum", n: 1e9 } })],
  ["a mailbox's target", ({ mailboxes }) => mailboxes.signal(`agent:${huge}`, { reason: "r" })],
  ["a signal's reason", ({ mailboxes }) => mailboxes.signal("agent:a", { reason: huge })],
  ["a task's payload", ({ outbox }) => outbox.enqueue({ target: { backend: "b" }, payload: huge })],
  ["a schedule's id", ({ schedules }) => schedules.create({ id: huge, trigger, target })],
  [
    "a schedule's horizon",
    ({ schedules }) => schedules.create({ trigger, target, horizon: { count: 1e9 } }),
  ],
  [
    "a cron expression",
    ({ schedules }) => schedules.create({ trigger: { kind: "cron", expression: huge }, target }),
  ],
  [
    "a worker's concurrency",
    ({ workers }) => workers.outbox({ owner: "host:a", concurrency: 1e9 }, () => {}),
  ],
  ["steps of a run", ({ runs }) => runs.start({ steps: many(step) })],
  [
    "members of a step",
    ({ runs }) => runs.start({ steps: [{ ...step, fanOut: { items: many(0) } }] }),
  ],
  ["a run's concurrency", ({ runs }) => runs.start({ steps: [step], concurrency: 1e9 })],
  [
    "resources of a step",
    ({ runs }) =>
      runs.start({ steps: [{ ...step, resources: many({ name: "r", mode: "read" }) }] }),
  ],
  ["a receipt", ({ runs }, id) => runs.recordReceipt(id, huge), attemptOf],
  [
    "an output",
    ({ runs }, id) => runs.repair(id, { outcome: "succeeded", reason: "r", output: huge }),
    attemptOf,
  ],
];
