import { defineJob, defineProjection, defineRecords, ItemClosed } from "foldwork";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { answersOf, definitions, tell } from "../release/story.js";
import { drive, step, succeeded } from "../support/runs.ts";
import { noted } from "../support/spending.js";
import { allItems, collect, stores } from "../support/stores.ts";

const later = { before: "2100-01-01T00:00:00Z" };
const conflict = { code: "conflict" };
const closings = (options?) =>
  defineProjection({ name: "closings", version: 1, initial: () => ({ count: 0 }), ...options }).on(
    ItemClosed,
    {
      key: () => "all",
      reduce: (row) => void row.count++,
    },
  );

describe.each(stores)("compaction on $name", (store) => {
  async function setUp(options?) {
    const site = await store.site();
    const engine = await site.open(options);
    const { items } = engine;
    return {
      site,
      engine,
      items,
      finished: async (fields?) =>
        (await items.close((await items.create({ title: "Done", ...fields })).id)).id,
      ids: async () => (await allItems(engine)).map(({ id }) => id).sort(),
      /** Compacts, and checks that the store is still what its log gives. */
      async compact(more?) {
        const report = await engine.compact({ ...later, ...more });
        expect((await engine.verify()).differences).toEqual([]);
        return report;
      },
    };
  }

  test("what finished before the time goes, and the log says who asked and why", async () => {
    const { site, engine, items, finished, ids, compact } = await setUp();
    await finished({ id: "old" });
    await items.create({ id: "live", title: "Live" });
    await engine.append(noted());
    await engine.telemetry.report({ subject: "old", generation: 1, id: "a", payload: 1 });
    site.clock.advance(1000);
    await finished({ id: "new" });

    const before = new Date(site.clock());
    expect(await compact({ before, actor: "user:ada", reason: "tidy" })).toMatchObject({
      events: 3,
      removed: { items: 1 },
    });
    expect(await ids()).toEqual(["live", "new"]);
    expect((await engine.telemetry.list("old")).rows).toEqual([]);
    expect(await collect(engine.events({ types: ["note.*", "foldwork.forgot"] }))).toMatchObject([
      { type: "note.taken" },
      { actor: "user:ada", data: { kind: "compaction", reason: "tidy" } },
    ]);
    const head = await engine.head();
    expect((await compact({ before })).events).toBe(0);
    expect(await engine.head()).toEqual(head);
    expect(await engine.status()).toMatchObject({ forgotten: { count: 1 } });
  });

  test("a history with every type of event keeps its live work", async () => {
    const { site, engine, compact } = await setUp(definitions);
    await tell(engine, site.clock);
    await engine.consumers.remove("sink:index");
    const { snapshot, mailboxes, schedules, agents, spend } = await answersOf(engine);
    expect((await compact()).removed).toEqual({
      items: 0,
      jobs: 0,
      runs: 1,
      tasks: 2,
      requests: 1,
      bindings: 2,
      signals: 3,
      occurrences: 2,
    });
    expect(await answersOf(engine)).toMatchObject({
      snapshot: { items: snapshot.items },
      mailboxes,
      schedules,
      agents,
      spend,
    });
  });

  test("items that were ever joined go together, once all are finished", async () => {
    const { engine, items, finished, ids, compact } = await setUp();
    await items.create({ id: "parent", title: "Parent", autoClose: true });
    await items.create({ id: "child", title: "Child", parent: "parent" });
    await items.close("child", { status: "failed" });
    await items.create({
      id: "blocked",
      title: "Blocked",
      blockedBy: [await finished({ id: "blocker" })],
    });
    await engine.edges.unlink({ kind: "blocks", from: "blocker", to: "blocked" });
    expect((await compact()).events).toBe(0);
    await items.close("blocked");
    await compact();
    expect(await ids()).toEqual(["child", "parent"]);
  });

  test("no number, signal or time is given twice", async () => {
    const { site, engine, finished, compact } = await setUp();
    const { mailboxes, schedules } = engine;
    await finished({ idPrefix: "t" });
    await schedules.create({
      id: "s",
      trigger: { kind: "once", at: new Date(site.clock()) },
      target: { kind: "mailbox", target: "agent:a", reason: "time" },
    });
    await schedules.tick();
    await mailboxes.complete("agent:a", {
      token: (await mailboxes.claimNext({ owner: "w" })).lease.token,
    });
    expect((await compact()).removed).toMatchObject({ items: 1, signals: 1, occurrences: 1 });
    await engine.rebuild();
    expect(await finished({ idPrefix: "t" })).toBe("t-2");
    expect(await schedules.tick()).toMatchObject({ planned: 0, delivered: 0 });
    expect((await schedules.trigger("s")).ordinal).toBe(2);
    await mailboxes.signal("agent:a", { reason: "more" });
    expect((await mailboxes.get("agent:a")).pending.from).toBe(2);
  });

  test("a time that has fired does not fire again when a schedule is given it anew, or rewound", async () => {
    const { site, engine, compact } = await setUp();
    const { schedules } = engine;
    const [start, target] = [site.clock(), { kind: "mailbox", target: "agent:a", reason: "time" }];
    const once = { id: "once", trigger: { kind: "once", at: new Date(start) }, target };
    await schedules.upsert(once);
    await schedules.create({
      id: "hourly",
      trigger: { kind: "cron", expression: "0 * * * *" },
      target,
    });
    const tickAnHourOn = () => {
      site.clock.advance(3_600_000);
      return schedules.tick();
    };
    expect((await tickAnHourOn()).delivered).toBe(2);
    site.clock.set(new Date(start));
    await schedules.delete("once");
    await compact();
    await schedules.upsert(once);
    await schedules.rewind("hourly");
    expect((await tickAnHourOn()).delivered).toBe(0);
  });

  test("an item stays while it has a record, and telemetry while something has its subject", async () => {
    const note = defineRecords({ name: "note", schema: z.unknown(), belongsTo: "item" });
    const { engine, items, finished, ids, compact } = await setUp({ records: [note] });
    await engine.records(note).put("n", 1, { parent: await finished({ id: "noted" }) });
    await items.create({ id: "same", title: "Live" });
    await engine.runs.cancel((await engine.runs.start({ id: "same", steps: [step("a")] })).id);
    await engine.telemetry.report({ subject: "same", generation: 1, id: "a", payload: 1 });
    expect((await compact()).removed).toMatchObject({ items: 0, runs: 1 });
    expect((await engine.telemetry.list("same")).rows).toHaveLength(1);
    await engine.records(note).remove("n", { parent: "noted" });
    await compact();
    expect(await ids()).toEqual(["same"]);
  });

  test("an id is free again, but its dispatch ids and step keys are new", async () => {
    const { engine, compact } = await setUp();
    const child = defineJob({
      name: "child",
      run: (_, { step }) => step.run("key", ({ key }) => key),
    });
    const job = defineJob({
      name: "job",
      run: async (_, { step }) => [
        await step.run("key", ({ key }) => key),
        await step.call("call", child, null),
      ],
    });
    engine.workers.jobs({ owner: "w" }, [job, child]);
    const keys = [];
    for (let life = 0; life < 3; life++) {
      const run = await drive(engine.runs, [step("a")], { id: "same" });
      await run.prepare();
      await run.say("a", succeeded());
      await engine.jobs.enqueue(job, null, { id: "same" });
      keys.push(run.idOf("a"), ...(await engine.jobs.result(job, "same")));
      expect((await compact()).removed).toMatchObject({ runs: 1, jobs: 2 });
    }
    expect(new Set(keys).size).toBe(9);
  });

  test("under a steady load of jobs, the log does not grow", async () => {
    const { site, engine, compact } = await setUp();
    await engine.limits.set({ job: "job", rate: { count: 1000, perMs: 10 } });
    const job = defineJob({ name: "job", run: () => {} });
    engine.workers.jobs({ owner: "w", concurrency: 10 }, [job]);
    const sizes = [];
    for (let round = 0; round < 4; round++) {
      await engine.jobs.enqueueMany(
        job,
        Array.from({ length: 40 }, (_, index) => ({
          input: null,
          group: `g${round}-${index % 3}`,
        })),
      );
      await expect.poll(async () => (await engine.items.counts()).completed).toBe(40);
      site.clock.advance(1000);
      await compact({ only: ["jobs"] });
      sizes.push(
        (await collect(engine.events())).filter(({ stream }) => stream !== "forgetting").length,
      );
    }
    expect(sizes).toEqual([1, 1, 1, 1]);
    // Each compaction's own record parts two gaps.
    expect((await engine.verify()).forgotten.gaps).toBeLessThan(20);
  });

  test("nothing goes that a consumer has yet to pass, and the report names it", async () => {
    const { engine, finished, ids, compact } = await setUp();
    await finished({ id: "seen" });
    const consumer = engine.consume({ name: "slow" }, () => {});
    await consumer.waitFor();
    await consumer.stop();
    await finished({ id: "unseen" });
    expect((await compact()).heldBy).toMatchObject([{ name: "slow", checkpoint: 3 }]);
    expect(await ids()).toEqual(["unseen"]);
    await expect(engine.consumers.reset("slow", { to: 1 })).rejects.toMatchObject(conflict);
  });

  test("a projection that would change is refused by name, and one that follows is folded again by its owner", async () => {
    const { site, engine, finished, compact } = await setUp();
    const owner = await site.open({ projections: [closings()] });
    await finished();
    await owner.append(noted());
    await expect(engine.compact(later)).rejects.toThrow(/"closings".*item\.closed/);
    await compact({ only: ["tasks"] });
    await site.sql("delete from foldwork_facts where name like 'folding:%'");
    await expect(engine.compact({ ...later, only: ["tasks"] })).rejects.toThrow(
      /"closings".*not recorded/,
    );

    const follower = await site.open({ projections: [closings({ followsCompaction: true })] });
    await follower.append(noted());
    expect(await follower.projection(closings()).get("all")).toEqual({ count: 1 });
    expect((await compact()).stale).toEqual(["closings"]);
    await expect.poll(() => follower.projection(closings()).get("all")).toBeUndefined();
    expect(await follower.verify()).toMatchObject({ ok: true, unchecked: [] });
  });

  test("a cursor that has missed events is refused, and the past lacks only what was removed", async () => {
    const { engine, items, finished, compact } = await setUp();
    await items.create({ id: "live", title: "Live" });
    await finished();
    const past = await engine.at({ seq: await engine.head() });
    const counts = [];
    engine
      .watch((view) => view.items.counts())
      .subscribe(({ completed }) => counts.push(completed));
    await expect.poll(() => counts).toEqual([1]);
    await compact();

    const seqs = async (options) =>
      (await collect(engine.events({ types: ["item.*"], ...options }))).map(({ seq }) => seq);
    expect(await seqs({})).toEqual([1, 2]);
    expect(await seqs({ after: 1, acceptGaps: true })).toEqual([2]);
    expect(await seqs({ after: 5 })).toEqual([]);
    await expect(seqs({ after: 1 })).rejects.toMatchObject({
      ...conflict,
      details: { horizon: 5 },
    });
    expect((await past.items.counts()).completed).toBe(0);
    expect(await (await engine.at({ seq: 2 })).items.get("live")).toMatchObject({ status: "open" });
    await expect(collect(engine.export({ at: { seq: 2 } }))).rejects.toMatchObject(conflict);
    expect(await (await engine.at({ seq: await engine.head() })).items.get("live")).toBeDefined();
    await expect.poll(() => counts).toEqual([1, 0]);
  });

  test("an export up to a point restores the store as it was", async () => {
    const { engine, items, finished, compact } = await setUp();
    await finished();
    await compact();
    await items.create({ id: "a", title: "A" });
    const seq = await engine.head();
    await engine
      .consume({ name: "c" }, () => {})
      .waitFor(await items.close("a").then(() => seq + 1));
    const copy = await (await store.site()).open();
    await copy.restore(engine.export({ at: { seq } }));
    expect((await copy.items.get("a")).status).toBe("open");
    expect((await copy.consumers.list()).rows[0].checkpoint).toEqual(seq);
    await copy.consumers.remove("c");
    await copy.items.close("a");
    expect((await copy.compact(later)).removed.items).toBe(1);
    expect((await copy.verify()).ok).toBe(true);
  });

  test("a rebuild or a verify that it overtakes begins again, and an export says so", async () => {
    const { site, engine, items, ids } = await setUp();
    const fill = async () => {
      await engine.transaction(
        async (tx) => {
          for (const { id } of await tx.items.createMany(
            Array.from({ length: 100 }, () => ({ title: "Done" })),
          ))
            await tx.items.close(id);
        },
        { timeoutMs: 60_000 },
      );
    };
    const other = await site.open();
    await items.create({ id: "live", title: "Live" });
    await fill();
    const lines = engine.export();
    await lines.next();
    const [, report] = await Promise.all([engine.rebuild(), engine.verify(), other.compact(later)]);
    await expect(collect(lines)).rejects.toMatchObject(conflict);
    expect(report.differences).toEqual([]);
    expect(await ids()).toEqual(["live"]);
    expect((await engine.verify()).differences).toEqual([]);
  });
});
