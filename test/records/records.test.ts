import { defineRecords } from "foldwork";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { range } from "../support/observe.ts";
import { allRows, collect, stores } from "../support/stores.ts";
import { idsOf, typesOf, workOn } from "../support/work.ts";

const text = z.strictObject({ text: z.string(), rank: z.int().default(0) });
const decision = defineRecords({
  name: "decision",
  schema: text,
  indexes: { byRank: ({ data }) => [data.rank] },
});
const round = defineRecords({
  name: "review-round",
  idPrefix: "round",
  schema: text,
  belongsTo: "item",
  immutable: true,
});
const plan = defineRecords({
  name: "plan",
  schema: z.object({ basis: z.string().nullable(), also: z.array(z.string()).default([]) }),
  references: { basis: decision, also: decision },
});

const some = { text: "Use SQLite" };

describe.each(stores)("records on $name", (store) => {
  async function keeping(items = {}) {
    const work = await workOn(store, items, { records: [decision, round, plan] });
    const [decisions, rounds, plans] = [decision, round, plan].map(work.engine.records);
    return { ...work, decisions, rounds, plans };
  }

  test("numbers count by family and parent, pass the caller's, and are never given again", async () => {
    const { engine, decisions, plans, refused } = await keeping();
    const next = async (options?) => (await decisions.create(some, options)).id;
    expect(await decisions.peekId()).toBe("decision-1");
    expect(await next()).toBe("decision-1");
    await next({ id: "decision-7" });
    await decisions.put("decision-3", some);
    await refused("conflict", () => next({ id: "decision-7" }));
    await decisions.remove("decision-7");
    await engine.rebuild(["records.decision", "records.decision.numbers"]);

    expect(await next()).toBe("decision-8");
    expect(await next({ parent: "project" })).toBe("decision-1");
    expect(await plans.peekId()).toBe("plan-1");
    await next({ id: `decision-${"9".repeat(15)}` });
    await refused("limit_exceeded", next);
  });

  test("two engines that create at once never get the same id, and lists put 2 before 10", async () => {
    const { site, decisions } = await keeping();
    const both = [decisions, (await site.open({ records: [decision] })).records(decision)];
    const made = await Promise.all(range(1, 12).map((n) => both[n % 2].create(some)));
    const ids = range(1, 12).map((n) => `decision-${n}`);
    expect(idsOf({ rows: made }).sort()).toEqual(ids.toSorted());
    expect(idsOf({ rows: await allRows(decisions.list, { limit: 5 }) })).toEqual(ids);
  });

  test("a write that changes nothing appends nothing, and says so", async () => {
    const { decisions, eventsOf } = await keeping();
    const { record, created } = await decisions.createIfAbsent("a", some);
    expect(created).toBe(true);
    expect(record.data).toEqual({ ...some, rank: 0 });

    const events = await eventsOf(async () => {
      const again = await decisions.createIfAbsent("a", { text: "Other" });
      expect(again).toEqual({ record, created: false });
      expect(await decisions.put("a", { rank: 0, ...some })).toEqual(record);
      expect(await decisions.patch("a", { rank: 0 })).toEqual({ record, unchanged: true });
    });

    expect(events).toEqual([]);
    expect(await decisions.patch("a", { rank: 2, text: undefined })).toMatchObject({
      record: { data: { ...some, rank: 2 }, revision: 2 },
      unchanged: false,
    });
    expect((await decisions.put("a", { text: "New" })).data).toEqual({ text: "New", rank: 0 });
  });

  test("every write checks its schema and its expected revision, where 0 means absent", async () => {
    const { engine, decisions, refused } = await keeping();
    await decisions.put("a", some, { expectedRevision: 0 });
    const writes = [
      (data, options?) => decisions.create(data, { id: "a", ...options }),
      (data, options?) => decisions.createIfAbsent("a", data, options),
      (data, options?) => decisions.put("a", data, options),
      (data, options?) => decisions.patch("a", data, options),
    ];
    for (const write of writes) {
      await refused("invalid_input", () => write({ text: 1 }));
      await refused("stale_revision", () => write(some, { expectedRevision: 0 }));
    }
    await refused("stale_revision", () => decisions.remove("a", { expectedRevision: 2 }));
    await refused("stale_revision", () => decisions.put("b", some, { expectedRevision: 1 }));
    await refused("not_found", () => decisions.patch("b", some));
    await refused("not_found", () => decisions.remove("b"));
    await refused("invalid_input", () => decisions.put("a", some, { expectedRevison: 1 }));
    const unchecked = decision.Updated.of({ id: "a", parent: null, data: { text: 1 } });
    await refused("forbidden", () => engine.append(unchecked));
  });

  test("lists and counts go by parent or by an index", async () => {
    const { decisions } = await keeping();
    await decisions.put("a", { ...some, rank: 2 });
    await decisions.put("b", { ...some, rank: 3 }, { parent: "p" });
    await decisions.put("a", { ...some, rank: 1 }, { parent: "p" });
    const ranks = async (filter) =>
      (await decisions.list(filter)).rows.map(({ data }) => data.rank);
    expect(await ranks({ parent: "p" })).toEqual([1, 3]);
    expect(await ranks({ parent: null })).toEqual([2]);
    expect(await ranks({ index: "byRank", gte: 2, order: "desc" })).toEqual([3, 2]);
    expect(await decisions.count()).toBe(3);
    expect(await decisions.count({ parent: "p" })).toBe(2);
    expect(await decisions.count({ index: "byRank", lt: 2 })).toBe(1);
  });

  test("a record has its own history, which outlives it, and its family has a feed", async () => {
    const { engine, decisions, plans } = await keeping();
    await decisions.put("p/a", some);
    await decisions.put("a", some, { parent: "p" });
    await plans.create({ basis: null });
    await decisions.patch("p/a", { rank: 1 });
    await decisions.remove("p/a");
    expect(await decisions.get("p/a")).toBeUndefined();
    expect(typesOf((await decisions.history("p/a")).rows)).toEqual(
      ["created", "updated", "removed"].map((verb) => `record.decision.${verb}`),
    );
    expect(await collect(engine.events({ types: ["record.decision.*"] }))).toHaveLength(4);
  });

  test("one that belongs to an item needs that item, and an immutable one stays as it is", async () => {
    const { rounds, refused } = await keeping({ task: {} });
    const of = { parent: "task" };
    await refused("invalid_input", () => rounds.create(some));
    await refused("not_found", () => rounds.create(some, { parent: "missing" }));
    const record = await rounds.create(some, of);

    await refused("forbidden", () => rounds.put("round-1", { text: "Other" }, of));
    await refused("forbidden", () => rounds.patch("round-1", { rank: 1 }, of));
    const { message } = await refused("forbidden", () => rounds.remove("round-1", of));
    expect(message).toContain('review-round "round-1" of "task" is immutable');
    expect(await rounds.put("round-1", some, of)).toEqual(record);
  });

  test("a reference needs its record, which then cannot be removed by any program", async () => {
    const { site, decisions, plans, refused, eventsOf } = await keeping();
    await decisions.put("a", some);
    await decisions.put("b", some);
    await refused("not_found", () => plans.create({ basis: "missing" }));
    await refused("not_found", () => plans.create({ basis: "a", also: ["b", "missing"] }));
    const { id } = await plans.create({ basis: "a", also: ["a", "b"] });
    await refused("not_found", () => plans.patch(id, { basis: "missing" }));
    const unaware = (await site.open({ records: [decision] })).records(decision);

    const error = await refused("conflict", () => unaware.remove("b"));

    expect(error.message).toContain('plan "plan-1" refers to decision "b"');
    expect(error.details).toEqual({ referrer: { family: "plan", parent: null, id } });
    expect(await eventsOf(() => plans.patch(id, { also: [] }))).toMatchObject([
      { type: "record.plan.updated" },
      { data: { to: { id: "b" } } },
    ]);
    await unaware.remove("b");
    await refused("conflict", () => decisions.remove("a"));
    await plans.remove(id);
    await decisions.remove("a");
    expect(await decisions.count()).toBe(0);
  });

  test("a field of references may be absent, and holds nothing but ids", async () => {
    const schema = z.object({ basis: z.unknown().optional() }).nullable();
    const note = defineRecords({ name: "note", schema, references: { basis: decision } });
    const { engine, refused } = await workOn(store, {}, { records: [decision, note] });
    const notes = engine.records(note);
    for (const data of [{}, null]) expect((await notes.create(data)).data).toEqual(data);
    const { message } = await refused("invalid_input", () => notes.create({ basis: [7] }));
    expect(message).toContain("basis: must hold ids of records");
  });

  test("a reference with a dotted path is enforced, also through lists", async () => {
    const schema = z.object({ b: z.unknown() });
    const note = defineRecords({ name: "note", schema, references: { "b.basis": decision } });
    const { engine, refused } = await workOn(store, {}, { records: [decision, note] });
    const { id } = await engine.records(decision).create(some);

    await refused("not_found", () => engine.records(note).create({ b: { basis: "none" } }));
    await engine.records(note).create({ b: [{ basis: id }] });

    await refused("conflict", () => engine.records(decision).remove(id));
    const indexed = { name: "note", schema, references: { "b[0].basis": decision } };
    expect(() => defineRecords(indexed)).toThrow("no index or wildcard");
  });

  test("a new version upcasts the records of the old one, and carries on its numbers", async () => {
    const { site, decisions } = await keeping();
    await decisions.create(some);
    await decisions.patch("decision-1", { text: "Use both" });
    const newer = defineRecords({
      name: "decision",
      version: 2,
      schema: z.object({ title: z.string() }),
      upcast: { 1: (old) => ({ title: old.text }) },
    });
    const engine = await site.open({ records: [newer] });
    await engine.records(newer).create({ title: "Next" });
    expect((await engine.records(newer).list()).rows).toMatchObject([
      { id: "decision-1", data: { title: "Use both" }, revision: 2 },
      { id: "decision-2", data: { title: "Next" } },
    ]);
    expect(await engine.verify()).toMatchObject({ ok: true });
  });

  test("a family that the engine was not opened with is refused, with the way out", async () => {
    const { engine, refused } = await workOn(store);
    const error = await refused("invalid_input", () => engine.records(decision).create(some));
    expect(error.message).toMatch(/decision.*openEngine/);
  });
});
