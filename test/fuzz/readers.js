// For each of our readers: its `inputs`, and `read`, which returns if the input works.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { FoldworkError } from "foldwork";
import { createHandler } from "foldwork/http";
import { planOf, runPlan } from "../../packages/cli/src/import/plan.ts";
import { readRecords } from "../../packages/cli/src/import/records.ts";
import { spend, spending } from "../support/spending.js";
import { awkwardText, mutatedBytes, mutatedValue, textOf } from "./mutations.js";
import { remoteReaders } from "./remote-readers.js";

const time = "2026-01-05T10:00:00Z";
const target = { kind: "item", item: { title: "Tidy" } };
const jsonLines = (values) => values.map((value) => `${textOf(value)}\n`).join("");

/** Leaves at least two rows in every list. */
async function fill(engine) {
  await engine.append(spending(3), { actor: "user:ada", meta: { trace: 1 } });
  for (const id of ["a", "b"]) {
    await engine.items.create({ id, title: id, labels: ["core"] });
    await engine.items.create({ id: `after-${id}`, title: id, blockedBy: [id] });
    await engine.items.addEvidence("a", { text: id });
    await engine.outbox.enqueue({ key: id, target: { backend: id } });
    await engine.schedules.create({ id, trigger: { kind: "interval", everyMs: 60_000 }, target });
    await engine.runs.start({ id, steps: ["x", "y"].map((id) => ({ id, effect: "mutating" })) });
  }
}

async function exportOf(engine) {
  const lines = [];
  for await (const line of engine.export()) lines.push(line);
  return lines;
}

const plan = [
  { id: "a", title: "A", status: "completed", closedAt: time, evidence: [{ text: "seen" }] },
  { id: "b", title: "B", blockedBy: ["a"], parent: "c", labels: ["core"], data: { size: 3 } },
  { id: "c", title: "C", completion: "host", retry: { maxAttempts: 2 }, dueAt: time, other: 1 },
  {
    id: "d",
    title: "D",
    refs: [{ kind: "pr", id: "7" }],
    edges: [{ kind: "blocks", from: "d", to: "b" }],
  },
  {
    ...{ id: "e", title: "E", status: "in_progress", assignee: "ada", priority: 1 },
    ...{ createdAt: time, created_at: time },
    dependencies: [{ issue_id: "e", depends_on_id: "c", type: "parent-child" }],
    comments: [{ id: 1, author: "ada", text: "hello", created_at: time }],
  },
];

let imports = 0;
/** Every other one updates. */
export const importFile = async (engine, pieces) =>
  runPlan({ engine }, planOf(await readRecords(pieces)), { update: imports++ % 2 === 1 });

/** Makes the hashes right again, by docs/format.md, so that a change gets past them. */
function resealed(lines) {
  const sha256 = (text) => createHash("sha256").update(text).digest("hex");
  let hash = "0".repeat(64);
  const consumers = [];
  return lines.map((line) => {
    if (line?.consumer) {
      const { realm, namespace, name, checkpoint } = line.consumer;
      consumers.push([realm, namespace, name, checkpoint]);
    }
    if (line?.end) return { ...line, end: sha256(hash + textOf(consumers)) };
    if (!line?.hash) return line;
    const { seq, at, realm, namespace, stream, type, version, actor, transactionEnd } = line;
    const meta = "meta" in line ? textOf(line.meta) : null;
    const envelope = [
      seq,
      at,
      realm,
      namespace,
      stream,
      type,
      version,
      actor,
      meta,
      transactionEnd,
    ];
    hash = sha256(hash + textOf(envelope) + sha256(textOf(line.data ?? null)));
    return { ...line, hash };
  });
}

function triggers() {
  const number = fc.oneof(fc.integer({ min: 1, max: 7 }), fc.nat(61)).map(String);
  const word = fc.oneof(number, number, number, fc.constantFrom("feb", "mon", "sun", "dec", "xyz"));
  const element = fc
    .tuple(
      fc.constantFrom("*", "*", "*", "A", "A", "A-B", "*/B", "A-B/B", "A,B", "A/B"),
      word,
      word,
    )
    .map(([form, a, b]) => form.replace("A", a).replaceAll("B", b));
  const expression = fc.oneof(
    fc.array(element, { minLength: 5, maxLength: 6 }).map((fields) => fields.join(" ")),
    fc.constantFrom("0 0 29 2 *", "0 0 31 2,4 *", "* * * 29 2 */7", "30 2 * 3 0", "@yearly"),
    mutatedBytes("*/15 9-17 1,15 jan-jun mon-fri").map(String),
  );
  const zones = [
    "Europe/Paris",
    "Pacific/Apia",
    "Australia/Lord_Howe",
    "Africa/Monrovia",
    "+05:30",
  ];
  const timeZone = fc.constantFrom("UTC", "utc", "Etc/GMT+12", "-00:30", "Mars/Olympus", ...zones);
  return fc.oneof(
    fc.record({ kind: fc.constant("cron"), expression, timeZone }),
    fc.oneof(
      mutatedValue({ kind: "cron", expression: "0 9 * * 1", timeZone: "Europe/Paris" }),
      mutatedValue({ kind: "once", at: time }),
      mutatedValue({
        kind: "interval",
        everyMs: 1000,
        startAt: time,
        endAt: "2036-01-01T00:00:00Z",
      }),
    ),
  );
}

const routes = [
  ...["/events?after=1&types=item.*&limit=2", "/events?stream=item/a&format=cloudevents"],
  ...["/status", "/metrics", "/summary?allNamespaces=true", "/snapshot", "/ready?labels=core"],
  ...[
    "/items?status=open,blocked&limit=1",
    "/items?includeFinished&at=5",
    "/items/a?realm=default",
  ],
  ...["/items/a/explain", "/items/a/history?limit=1", "/items/a/evidence", "/edges?from=a"],
  ...["/schedules", "/schedules/a", "/schedules/a/receipts", "/occurrences", "/outbox?backend=a"],
  ...["/outbox/a", "/backlog", "/dead-letters", "/runs", "/runs/a", "/runs/a/steps"],
  ...["/runs/a/attempts", "/runs/a/history"],
];
const parameters =
  `after limit at id realm namespace allRealms allNamespaces types stream status phase
  labels parent owner kind from to step ordinal scheduleId backend instance overdue skipFaults storeId
  order priority`.split(/\s+/);

/** Each is given a way to open a new store. `engine` is where a refusal must write nothing. */
export const readers = {
  async import(open) {
    const engine = await open();
    let count = 0;
    return {
      engine,
      inputs: fc.oneof(
        mutatedValue(plan).map((values) => Buffer.from(jsonLines(values))),
        mutatedValue(plan).map((values) => Buffer.from(textOf(values))),
        mutatedBytes(jsonLines(plan)),
      ),
      read: (bytes) => importFile(engine.scope({ namespace: `n${count++}` }), [bytes]),
    };
  },

  async restore(open) {
    const source = await open();
    await source.append(spending(2), { actor: "user:ada", meta: { trace: 1 } });
    await source.items.create({ id: "a", title: "A" });
    const consumer = source.consume({ name: "audit" }, () => {});
    await consumer.waitFor();
    await consumer.stop();
    const lines = await exportOf(source);
    const values = lines.map((line) => JSON.parse(line));
    await source.close();
    const reader = {
      engine: await open(),
      inputs: fc.oneof(
        fc.record({ bytes: mutatedBytes(lines.join("")) }),
        fc.record({ bytes: mutatedValue(values).map((all) => Buffer.from(jsonLines(all))) }),
        mutatedValue(values).map((all) => ({
          bytes: Buffer.from(jsonLines(resealed(all))),
          forged: true,
        })),
      ),
      async read({ bytes, forged }) {
        const filled = reader.engine;
        await filled.restore([bytes]);
        reader.engine = await open();
        try {
          // An export checks the chain again, as the store gives it back.
          const again = await exportOf(filled).catch(assert.ifError);
          if (!forged) assert.deepEqual(again.slice(1), lines.slice(1));
          await filled.status();
          await filled.items.list();
        } finally {
          await filled.close();
        }
      },
    };
    return reader;
  },

  async archive(open) {
    const engine = await open();
    const folder = mkdtempSync(join(tmpdir(), "foldwork-"));
    process.once("exit", () => rmSync(folder, { recursive: true }));
    const path = join(folder, "archive.jsonl");
    await engine.items.close((await engine.items.create({ title: "Old", data: [1] })).id);
    await engine.compact({ before: "2100-01-01T00:00:00Z", archive: path });
    const text = readFileSync(path, "utf8");
    const values = text
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    return {
      engine,
      inputs: fc.oneof(
        mutatedBytes(text),
        mutatedValue(values).map((all) => Buffer.from(jsonLines(all))),
      ),
      async read(bytes) {
        writeFileSync(path, bytes);
        const { proven, missing } = await engine.verifyArchive(path);
        assert.equal(proven + missing, values.length - 1);
      },
    };
  },

  ...remoteReaders,

  async cursors(open) {
    const engine = await open();
    await fill(engine);
    const { items, edges, outbox, schedules, runs } = engine;
    const totals = engine.projection(spend);
    const lists = [
      ...[items.list, items.ready, edges.list, outbox.list, outbox.backlog, runs.list],
      ...[schedules.list, schedules.occurrences, totals.list],
      (page) => items.history("a", page),
      (page) => items.evidence("a", page),
      (page) => runs.steps("a", page),
      (page) => items.list({ ...page, allNamespaces: true }),
      (page) => totals.list({ ...page, index: "byCents", order: "desc" }),
      (page) => totals.groups({ ...page, index: "byCents" }),
    ];
    const cursors = [];
    for (const list of lists) cursors.push((await list({ limit: 1 })).next);
    const inputs = cursors.map((cursor, list) => {
      const within = mutatedBytes(Buffer.from(cursor, "base64url"));
      const after = fc.oneof(
        { weight: 4, arbitrary: within.map((bytes) => bytes.toString("base64url")) },
        mutatedBytes(cursor).map(String),
        fc.constantFrom(...cursors),
      );
      return after.map((after) => ({ list, after }));
    });
    return {
      engine,
      inputs: fc.oneof(...inputs),
      async read({ list, after }) {
        // Wherever a cursor points, what follows it is a tail of the list.
        const { rows } = await lists[list]({ after });
        const all = (await lists[list]({})).rows;
        assert.deepEqual(rows, all.slice(all.length - rows.length));
      },
    };
  },

  async triggers(open) {
    const engine = await open();
    return {
      engine,
      inputs: triggers().map(textOf),
      async read(text) {
        const trigger = JSON.parse(text);
        const { id } = await engine.schedules.create({ trigger, target, horizon: { count: 3 } });
        await engine.schedules.tick().catch(assert.ifError);
        await engine.schedules.delete(id).catch(assert.ifError);
      },
    };
  },

  async http(open) {
    const engine = await open();
    await fill(engine);
    const handler = createHandler({ engine, authorize: () => ({ allRealms: true }) });
    const escaped = awkwardText.map((text) => encodeURIComponent(text.toWellFormed()));
    const value = fc.oneof(escaped, fc.constantFrom("a", "1", "open", "%", "%ff", "%ed%a0%80"));
    const name = fc.oneof({ weight: 9, arbitrary: fc.constantFrom(...parameters) }, escaped);
    const route = fc.constantFrom(...routes);
    return {
      engine,
      inputs: fc.oneof(
        fc
          .tuple(route, name, value)
          .map(([path, name, value]) => `${path}${path.includes("?") ? "&" : "?"}${name}=${value}`),
        fc
          .tuple(route, value)
          .map(([path, value]) => path.replace(/(?<=[/=])(a|\d|default)\b/, value)),
        route.chain((path) => mutatedBytes(path.slice(1))).map((bytes) => `/${bytes}`),
      ),
      async read(path) {
        // The request goes straight to the handler, so the host is never looked up.
        const response = await handler(new Request(`http://localhost${path}`));
        const body = await response.text();
        if (response.ok) return;
        assert(response.status >= 400 && response.status < 500, `${response.status}: ${body}`);
        const { code, message } = JSON.parse(body).error;
        throw new FoldworkError(code, message);
      },
    };
  },
};
