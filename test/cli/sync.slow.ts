// Two stores and one file between them, against a model that merges plain values three ways.
import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { fitsBeads } from "../../packages/cli/src/import/beads-rules.ts";
import { allRows, stores } from "../support/stores.ts";
import { syncing } from "../support/sync.ts";

const ids = ["a", "b", "c"];
const update = (field) => (engine, id, value) =>
  engine.items.update(id, { [field]: value, includeFinished: true });
const ofData = (key) => ({
  read: ({ data }) => data?.[key] ?? null,
  write: (engine, id, value) =>
    engine.items.update(id, { mergeData: { [key]: value }, includeFinished: true }),
});
const plain = (field, ...values) => ({
  values,
  read: (item) => item[field] ?? null,
  write: update(field),
});
const ofEdge = (kind) => ({
  values: [true, false],
  read: ({ id }, edges) =>
    edges.some((edge) => edge.kind === kind && edge.from === "z" && edge.to === id),
  write: (engine, to, value) => engine.edges[value ? "link" : "unlink"]({ kind, from: "z", to }),
});

/** Each has few values, so that edits often undo and meet each other. */
const fields = {
  title: plain("title", "one", "two", "語".repeat(170)),
  description: plain("description", null, "short", "long"),
  priority: plain("priority", "critical", "medium", "low"),
  group: plain("group", null, "repo:a", "repo:b"),
  assignedTo: plain("assignedTo", null, "agent:a"),
  dueAt: plain("dueAt", null, "2030-01-01T00:00:00.000Z"),
  "data.notes": { ...ofData("notes"), values: [null, "text", ["no text"]] },
  "data.team": { ...ofData("team"), values: [null, "core", { lead: "pat" }] },
  "data.metadata": { ...ofData("metadata"), values: [null, "plain", 7] },
  "labels.x": {
    values: [true, false],
    read: ({ labels }) => labels.includes("x"),
    write: (engine, id, value) => update(value ? "addLabels" : "removeLabels")(engine, id, ["x"]),
  },
  blocks: ofEdge("blocks"),
  supersedes: ofEdge("supersedes"),
  related: ofEdge("related"),
  status: {
    values: ["open", "blocked", "blocked why", "completed", "failed why", "cancelled"],
    read: ({ status, reason }) => (reason && status !== "open" ? `${status} ${reason}` : status),
    async write({ items }, id, value) {
      const [status, reason] = value.split(" ");
      const before = await items.get(id);
      if (before.closedAt) await items.reopen(id);
      if (before.status === "blocked") await items.unblock(id);
      if (status === "blocked") await items.block(id, { reason });
      else if (status !== "open") await items.close(id, { status, reason, force: true });
    },
  },
};

async function valuesIn(engine) {
  const { items, edges } = await engine.items.snapshot();
  const values = {};
  for (const item of items.filter(({ id }) => id !== "z")) {
    for (const [name, { read }] of Object.entries(fields))
      values[`${item.id} ${name}`] = read(item, edges);
    for (const { text } of await allRows((page) => engine.items.evidence(item.id, page))) {
      expect(values[`${item.id} ${text}`]).toBeUndefined();
      values[`${item.id} ${text}`] = true;
    }
  }
  return values;
}

/** As `bd import` and `bd export` leave a line: with its own fields only, and in whole seconds. */
function throughBeads(line) {
  const lists = ["id", "title", "status", "dependencies", "comments", "metadata"];
  const entries = Object.entries(line)
    .filter(([key, value]) => lists.includes(key) || fitsBeads(key, value))
    .map(([key, value]) => [key, key.endsWith("_at") ? value.replace(/\.\d+Z/, "Z") : value]);
  const comments = line.comments?.map((one) => ({ ...one, id: one.id + 1 }));
  return { ...Object.fromEntries(entries), ...(comments && { comments }) };
}

const [side, item] = [fc.nat(1), fc.constantFrom(...ids)];
const act = fc.oneof(
  {
    weight: 8,
    arbitrary: fc.record({
      side,
      item,
      field: fc.constantFrom(...Object.keys(fields)),
      pick: fc.nat(5),
    }),
  },
  fc.record({ side, item, comment: fc.constant(true) }),
  fc.record({ item, inBeads: fc.constantFrom("short", "long", "theirs") }),
  fc.record({ wait: fc.constantFrom(1, 700, 60_000) }),
  {
    weight: 5,
    arbitrary: fc.record({
      side,
      winner: fc.constantFrom("theirs", "ours"),
      isDiscarded: fc.constantFrom(false, false, false, true),
    }),
  },
);

describe.each(stores)("a sync between two stores on $name", (store) => {
  test("ends with both the same, and with every edit kept or reported", {
    timeout: 300_000,
  }, async () => {
    const sites = [await store.site(), await store.site()];
    const { clock } = sites[0];
    const roots = [await sites[0].open(), await sites[1].open({ clock })];
    const outcomes = new Set();
    let round = 0;

    async function run(acts, isFromBeads) {
      const engines = roots.map((root) => syncing(root.scope({ namespace: `n${round}` })));
      round++;
      const at = new Date(clock()).toISOString();
      const made = [...ids, "z"].map((id) => ({ id, title: "one" }));
      if (isFromBeads)
        await engines[0].load(
          made.map((one) => ({
            ...one,
            status: "open",
            priority: 2,
            created_at: at,
            updated_at: at,
          })),
        );
      else await engines[0].items.createMany(made);
      let file = await engines[0].save();
      await engines[1].load(file);
      const model = { file: await valuesIn(engines[0]) };
      const sides = engines.map((engine) => ({
        engine,
        values: { ...model.file },
        shared: model.file,
      }));

      async function sync({ side, winner = "ours", isDiscarded = false }) {
        const own = sides[side];
        const { conflicts } = await own.engine.load(file);
        const reported = new Map(
          conflicts.flatMap(({ id, fields, outcome }) =>
            fields.map((field) => [`${id} ${field}`, outcome]),
          ),
        );
        for (const [key, theirs] of Object.entries(model.file)) {
          const differsFrom = (value) => !isDeepStrictEqual(theirs, value);
          if (!differsFrom(own.shared[key]) || !differsFrom(own.values[key])) continue;
          const isBoth = !isDeepStrictEqual(own.values[key], own.shared[key]);
          const outcome = reported.get(key);
          expect(outcome !== undefined, key).toBe(isBoth);
          reported.delete(key);
          outcomes.add(outcome);
          if (outcome !== "left" || winner === "theirs") own.values[key] = theirs;
        }
        expect([...reported]).toEqual([]);
        if (conflicts.some(({ outcome }) => outcome === "left")) {
          // Until it is resolved, an export keeps the file's side, and the conflict stays.
          const again = await own.engine.load(await own.engine.save());
          const left = (all) => all.filter(({ outcome }) => outcome === "left");
          expect(left(again.conflicts)).toEqual(left(conflicts));
          await own.engine.load(isDiscarded ? file : await own.engine.save(), { resolve: winner });
        }
        expect(await valuesIn(own.engine)).toEqual(own.values);
        const saved = await own.engine.save();
        if (!isDiscarded) [file, model.file] = [saved, { ...own.values }];
        own.shared = model.file;
      }

      for (const [index, one] of acts.entries()) {
        const own = sides[one.side];
        if (one.wait) clock.advance(one.wait);
        else if (one.winner) await sync(one);
        else if (one.comment) {
          await own.engine.items.comment(one.item, `note ${index}`, { author: "pat" });
          own.values[`${one.item} note ${index}`] = true;
        } else if (one.inBeads) {
          const edited = ({ updated_at, ...line }) => ({
            ...line,
            description: one.inBeads,
            updated_at: new Date(Math.max(clock(), Date.parse(updated_at)) + 1000).toISOString(),
          });
          file = file.map((line) => throughBeads(line.id === one.item ? edited(line) : line));
          model.file = { ...model.file, [`${one.item} description`]: one.inBeads };
        } else {
          const { values, write } = fields[one.field];
          const [key, value] = [`${one.item} ${one.field}`, values[one.pick % values.length]];
          if (isDeepStrictEqual(own.values[key], value)) continue;
          await write(own.engine, one.item, value);
          own.values[key] = value;
        }
      }
      for (const side of [0, 1, 0]) await sync({ side });
      expect(sides[0].values).toEqual(sides[1].values);
      const settled = file;
      for (const side of [1, 0]) await sync({ side });
      expect(file).toEqual(settled);
    }

    const numRuns = Number(process.env.FOLDWORK_RUNS ?? (store.name === "SQLite" ? 60 : 8));
    await fc.assert(
      fc.asyncProperty(fc.array(act, { maxLength: 60, size: "max" }), fc.boolean(), run),
      { seed: 1, numRuns },
    );
    expect(outcomes).toContain("left");
    for (const root of roots) expect((await root.verify()).ok).toBe(true);
  });
});

const on = (day) => `2025-03-0${day}T10:00:00Z`;
const issue = (id, more = {}) => ({
  id,
  title: id,
  status: "open",
  priority: 0,
  issue_type: "task",
  created_at: on(1),
  updated_at: on(1),
  ...more,
});

describe.each(stores)("a sync on $name", (store) => {
  async function twoStores() {
    const site = await store.site();
    const engine = await site.open({ clock: undefined });
    return ["a", "b"].map((namespace) => syncing(engine.scope({ namespace })));
  }

  test("gives back tombstones, memories, a header, odd data and renumbered comments", async () => {
    const [a] = await twoStores();
    const note = (id, text) => ({ id, author: "pat", text, created_at: on(1) });
    const header = { _schema: "beads-jsonl/1" };
    const odd = issue("x-3", { data: { size: 1 }, metadata: {}, team: "core", assignee: null });
    const memory = { _type: "memory", key: "style", value: "tabs" };
    await a.load([
      issue("x-1", { comments: [note(5, "one"), note(5, "two")] }),
      issue("x-2"),
      { ...memory, key: "gone" },
    ]);
    const file = [
      header,
      issue("x-1", { comments: [note(4, "one"), note(5, "two")] }),
      issue("x-2", { status: "tombstone", updated_at: on(2) }),
      odd,
      issue("x-4", { status: "tombstone", updated_at: on(2) }),
      memory,
    ];
    const byKey = (lines) => new Set(lines);
    for (const _ of [1, 2]) {
      await a.load(file);
      expect(byKey(await a.save())).toEqual(byKey(file));
    }
    expect((await a.save())[0]).toEqual(header);

    expect(await a.load([issue("x-4")], {})).toMatchObject({ items: 0, skipped: 1 });
    await a.items.create({ id: "x-4", title: "Made again" });
    expect((await a.save()).filter(({ id }) => id === "x-4")).toMatchObject([
      { title: "Made again" },
    ]);
  });

  test("carries a failure until Beads closes the issue anew, and never loosens a policy", async () => {
    const [a, b] = await twoStores();
    await a.items.create({
      id: "x",
      title: "X",
      completion: { kind: "quorum", n: 2 },
      requires: ["gpu"],
      notBefore: on(9),
    });
    await a.items.close("x", { status: "failed", reason: "no go" });
    const [line] = await a.save();
    await b.load([throughBeads(line)]);
    const { status, reason, completion, requires, notBefore } = await a.items.get("x");
    expect(await b.items.get("x")).toMatchObject({
      status,
      reason,
      completion,
      requires,
      notBefore,
      data: null,
    });

    const later = new Date(Date.now() + 9000).toISOString();
    const metadata = { foldwork: { ...line.metadata.foldwork, completion: undefined } };
    const { conflicts } = await b.load([
      { ...line, closed_at: later, updated_at: later, metadata },
    ]);
    expect(conflicts).toMatchObject([
      { fields: ["completion"], outcome: "kept" },
      { fields: ["status"], outcome: "left", reason: "it needs a confirmation" },
    ]);
    expect((await b.save())[0].metadata.foldwork.completion).toEqual(completion);
  });

  test("keeps two items with one id apart, and reads the newer of two lines", async () => {
    const [a, b] = await twoStores();
    await a.load([issue("bug-1", { title: "Ours" })]);
    await b.load([issue("bug-1", { title: "Theirs", created_at: on(2), updated_at: on(2) })]);
    const file = await b.save();
    for (const _ of [1, 2]) {
      expect((await a.load(file)).conflicts).toMatchObject([{ outcome: "left", fields: ["id"] }]);
      expect(await a.save()).toEqual(file);
    }
    await a.load([{ ...file[0], id: "bug-2" }]);
    expect((await a.save()).map(({ title }) => title)).toEqual(["Ours", "Theirs"]);

    await a.load([issue("y", { title: "New", updated_at: on(3) }), issue("y", { title: "Old" })]);
    expect((await a.items.get("y")).title).toBe("New");
  });

  test("reports a conflict that it resolved, also when another id is repeated", async () => {
    const [a] = await twoStores();
    await a.load([issue("x"), issue("y")]);
    await a.items.update("x", { title: "Ours" });
    const file = [
      issue("x", { title: "Theirs", updated_at: on(2) }),
      issue("y"),
      issue("y", { priority: 3, updated_at: on(2) }),
    ];
    const { conflicts } = await a.load(file, { update: true, resolve: "ours" });
    expect(conflicts).toMatchObject([{ id: "x", outcome: "kept" }]);
  });

  test("merges both lines that a union merge leaves, and takes an edge once its loop is gone", async () => {
    const [a, b] = await twoStores();
    for (const one of [a, b]) await one.load([issue("x"), issue("y")]);
    await a.items.update("x", { title: "Ours" });
    const edited = issue("x", {
      priority: 3,
      updated_at: on(2),
      comments: [{ id: 1, text: "Theirs" }],
    });
    const file = [...(await a.save()), edited];
    for (const one of [a, b, a, b]) {
      expect((await one.load(file)).conflicts).toEqual([]);
      expect((await one.save())[0]).toMatchObject({
        title: "Ours",
        priority: 3,
        comments: [{ text: "Theirs" }],
      });
    }

    await a.edges.link({ kind: "blocks", from: "x", to: "y" });
    await b.edges.link({ kind: "blocks", from: "y", to: "x" });
    const theirs = await a.save();
    for (const _ of [1, 2])
      expect((await b.load(theirs)).warnings.join()).toContain("would deadlock");
    await b.edges.unlink({ kind: "blocks", from: "y", to: "x" });
    await b.load(theirs);
    expect((await b.items.snapshot()).edges).toMatchObject([
      { kind: "blocks", from: "x", to: "y" },
    ]);
  });

  test("names the changes that bd import would pass over or refuse", async () => {
    const [a] = await twoStores();
    const dependencies = [{ issue_id: "x", depends_on_id: "y", type: "blocks" }];
    await a.load([issue("x", { labels: ["old"], dependencies }), issue("y", { notes: 7 })]);
    await a.items.update("x", { labels: [], dueAt: on(5) });
    await a.edges.unlink({ kind: "blocks", from: "y", to: "x" });
    await a.save();
    const named = a.warnings.map((one) =>
      one.replace(/bd import (does not apply|would)| to an issue.*/g, ""),
    );
    expect(named.sort()).toEqual([
      "x:  a changed due_at",
      "x:  a removed dependency",
      "x:  a removed label",
      "y:  refuse its notes",
    ]);
  });

  test("reads GitHub's issues, and a plan's groups", async () => {
    const [a] = await twoStores();
    const comments = [{ id: "IC_1", author: { login: "pat" }, body: "Seen", createdAt: on(2) }];
    await a.load([
      {
        number: 1,
        title: "Open",
        body: "Text",
        state: "OPEN",
        closedAt: "0001-01-01T00:00:00Z",
        labels: [{ name: "bug" }],
        comments,
      },
      {
        number: 2,
        title: "Done",
        body: "",
        state: "CLOSED",
        stateReason: "COMPLETED",
        closedAt: on(3),
      },
      { number: 3, title: "Dropped", state: "CLOSED", stateReason: "NOT_PLANNED" },
      { id: "leaf", title: "Leaf", parent: "part" },
      { id: "part", title: "Part", parent: "epic" },
      { id: "epic", title: "Epic", group: "repo:a", requires: ["gpu"] },
    ]);
    expect((await a.items.snapshot()).items).toMatchObject([
      { id: "1", status: "open", description: "Text", labels: ["bug"] },
      { id: "2", status: "completed", description: null, closedAt: "2025-03-03T10:00:00.000Z" },
      { id: "3", status: "cancelled", reason: "not planned" },
      { id: "epic", group: "repo:a", requires: ["gpu"] },
      { id: "leaf", group: "repo:a" },
      { id: "part", group: "repo:a" },
    ]);
    expect((await a.items.evidence("1")).rows).toMatchObject([{ author: "pat", text: "Seen" }]);
  });
});
