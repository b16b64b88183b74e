import { eq, sql } from "drizzle-orm";
import fc from "fast-check";
import { defineJob } from "foldwork";
import { describe, expect, test } from "vitest";
import { createTables, typedSpend } from "../support/application.js";
import { Noted, noted, Spent, spent } from "../support/spending.js";
import { collect, stores } from "../support/stores.ts";

describe.each(stores)("the application's tables on $name", (store) => {
  async function setUp() {
    const site = await store.site();
    await site.open();
    const tables = await createTables(site);
    const engine = await site.open({ projections: [typedSpend(tables)] });
    const { people } = tables;
    return {
      site,
      engine,
      ...tables,
      add: async (tx, id) => {
        await tx.db.insert(people).values({ id });
        await tx.append(noted(id));
      },
      /** The ids that were added, if rows and events agree on them. */
      async added(from = engine) {
        const ids = (await from.db.select().from(people)).map(({ id }) => id).sort();
        const notes = await collect(from.events({ stream: "notes", types: [Noted] }));
        expect(notes.map(({ data }) => data.value).sort()).toEqual(ids);
        return ids;
      },
    };
  }

  test("rows and events commit together, and a throw, a refusal or a timeout takes back both", async () => {
    const { engine, add, added } = await setUp();
    const ending = (id, end, options?) =>
      engine.transaction(async (tx) => add(tx, id).then(() => end(tx)), options);
    const outcomes = await Promise.allSettled([
      ending("kept", () => {}),
      ending("thrown", () => Promise.reject(new Error("no"))),
      ending("refused", (tx) => tx.items.close("absent")),
      ending("late", () => new Promise(() => {}), { timeoutMs: 200 }),
      ending("last", () => {}),
    ]);
    expect(outcomes.map(({ status, reason }) => reason?.code ?? status)).toEqual([
      "fulfilled",
      "rejected",
      "not_found",
      "aborted",
      "fulfilled",
    ]);
    expect(await added()).toEqual(["kept", "last"]);
  });

  test("a failed statement disturbs neither its transaction nor another caller", async () => {
    const { engine, people, add, added } = await setUp();
    const bad = (tx) => tx.db.insert(people).values({ id: "bad", age: -1 });
    const [, failed] = await Promise.allSettled([
      engine.transaction(async (tx) => {
        await add(tx, "before");
        await expect(bad(tx)).rejects.toThrow();
        await expect(tx.db.select({ no: sql`no_such_column` }).from(people)).rejects.toThrow();
        await add(tx, "after");
      }),
      engine.transaction((tx) => add(tx, "lost").then(() => bad(tx))),
      engine.items.create({ id: "other", title: "Other" }),
    ]);
    expect(failed.status).toBe("rejected");
    expect(await added()).toEqual(["after", "before"]);
    expect(await engine.items.get("other")).toBeDefined();
  });

  test("nested transactions keep exactly the parts that did not throw", async () => {
    const { engine, totals, people, add, added } = await setUp();
    const { part } = fc.letrec((tie) => ({
      part: fc.record({
        viaDrizzle: fc.boolean(),
        throws: fc.boolean(),
        steps: fc.array(
          fc.oneof({ maxDepth: 3 }, fc.constantFrom("add", "spend", "look", "fail"), tie("part")),
          { maxLength: 4 },
        ),
      }),
    }));
    let next = 0;
    let model = { ids: [], teams: [] };
    const look = async (from) => {
      expect(await added(from)).toEqual(model.ids.toSorted());
      expect((await from.db.select().from(totals)).map(({ id }) => id).sort()).toEqual(
        model.teams.toSorted(),
      );
    };
    const steps = {
      add: (tx, id) => add(tx, id).then(() => model.ids.push(id)),
      spend: (tx, id) => tx.append(spent(id)).then(() => model.teams.push(`default/${id}`)),
      fail: (tx) =>
        expect(tx.append(spent("too much", 100))).rejects.toMatchObject({
          code: "projection_failed",
        }),
      look,
    };
    const changedMind = new Error("changed my mind");
    async function run(outer, { throws, steps: all, viaDrizzle }) {
      const before = structuredClone(model);
      const body = async (tx) => {
        if (viaDrizzle)
          await expect(
            tx.db.transaction((db) =>
              db
                .insert(people)
                .values({ id: "gone" })
                .then(() => db.rollback()),
            ),
          ).rejects.toThrow("Rollback");
        for (const step of all)
          await (typeof step === "string" ? steps[step](tx, `n${next++}`) : run(tx, step));
        if (throws) throw changedMind;
      };
      await outer.transaction(body, { timeoutMs: 30_000 }).catch((error) => {
        if (error !== changedMind) throw error;
        model = before;
      });
    }
    await fc.assert(
      fc.asyncProperty(part, (one) => run(engine, one).then(() => look(engine))),
      { seed: 1, numRuns: 40, endOnFailure: true },
    );
    expect(model.ids.length).toBeGreaterThan(3);
    expect((await engine.verify()).ok).toBe(true);
  });

  test("tx.db goes dead with its tx, cannot end the transaction, and engine.db cannot write", async () => {
    const { engine, people, added } = await setUp();
    const { db } = await engine.transaction(async (tx) => {
      for (const text of ["commit", "/* done */ commit", "select 1; commit"])
        await expect(tx.db[tx.db.run ? "run" : "execute"](sql.raw(text))).rejects.toThrow();
      return { db: tx.db };
    });
    await expect(db.insert(people).values({ id: "late" })).rejects.toMatchObject({
      code: "closed",
    });
    await expect(engine.db.insert(people).values({ id: "outside" })).rejects.toThrow();
    await expect(engine.transaction(() => engine.db.select().from(people))).rejects.toThrow(
      "deadlock",
    );
    await expect(engine.db.transaction(() => engine.items.counts())).rejects.toThrow("deadlock");
    expect(await added()).toEqual([]);
  });

  test("settle, a transactional consumer and step.transaction write through tx.db", async () => {
    const { engine, add, added } = await setUp();
    const failed = new Set();
    const secondTime = async (tx, id) => {
      await add(tx, id);
      if (failed.size < failed.add(id).size) throw new Error("not yet");
    };
    const retry = { maxAttempts: 2, initialMs: 0 };
    const job = defineJob({
      name: "job",
      run: (_, { step }) => step.transaction("write", (tx) => secondTime(tx, "step"), { retry }),
    });
    engine.workers.jobs({ owner: "w" }, [job]);
    engine.workers.items({ owner: "w" }, (_, { settle }) =>
      settle((tx) => secondTime(tx, "settle")),
    );
    engine.consume({ name: "c", types: [Spent], transactional: true, retry }, (_, tx) =>
      secondTime(tx, "consumer"),
    );
    await engine.jobs.enqueue(job, null);
    await engine.items.create({ title: "Item", retry });
    await engine.append(spent("a"));
    await expect.poll(() => added()).toEqual(["consumer", "settle", "step"]);
    expect(failed.size).toBe(3);
  });

  test("tx.scope stays within the handle's rights, and a consumer can work in each event's scope", async () => {
    const { engine, totals } = await setUp();
    await engine.transaction(async (tx) => {
      for (const realm of ["b", "a"]) await tx.scope({ realm }).append(spent("team"));
      expect(
        await tx.db.select({ cents: totals.cents }).from(totals).where(eq(totals.id, "a/team")),
      ).toEqual([{ cents: 1 }]);
    });
    const a = engine.scope({ realm: "a" });
    await expect(a.transaction((tx) => tx.scope({ realm: "b" }))).rejects.toMatchObject({
      code: "forbidden",
    });
    await a.transaction((tx) => tx.scope({ namespace: "other" }).append(spent("other")));

    const options = {
      name: "c",
      types: [Spent],
      allRealms: true,
      transactional: true,
    };
    await engine.consume(options, (_, tx) => tx.append(noted())).waitFor();
    const names = (scopes) => scopes.map(({ realm, namespace }) => `${realm}/${namespace}`);
    expect(names(await collect(engine.events({ types: [Noted], allRealms: true })))).toEqual([
      "b/default",
      "a/default",
      "a/other",
    ]);
    expect(names((await engine.scopes()).rows)).toEqual(["a/default", "a/other", "b/default"]);
    expect(names((await a.scopes()).rows)).toEqual(["a/default", "a/other"]);

    const atHome = { ...options, name: "at home", inEventScope: false };
    await engine.consume(atHome, (_, tx) => tx.append(noted())).waitFor();
    expect(await collect(engine.events({ types: [Noted] }))).toHaveLength(3);
  });
});

test.each(stores.filter(({ name }) => name === "PostgreSQL"))(
  "a statement has the application's settings on $name, and a slow one is cut off with its transaction",
  async (store) => {
    const engine = await (await store.site()).open();
    const settings = sql`select current_setting('search_path') as path, current_setting('enable_seqscan') as scans, 1::int as one`;
    const theirs = [{ path: '"$user", public', scans: "on", one: 1 }];
    await engine.transaction(async (tx) => {
      expect((await tx.db.execute(settings)).rows).toEqual(theirs);
      await tx.items.create({ id: "a", title: "A" });
      expect((await tx.db.execute(settings)).rows).toEqual(theirs);
    });
    expect((await engine.db.execute(settings)).rows).toEqual(theirs);
    const slow = engine.transaction((tx) => tx.db.execute(sql`select pg_sleep(600)`), {
      timeoutMs: 100,
    });
    await expect(slow).rejects.toMatchObject({ code: "aborted" });
    expect(await engine.items.close("a")).toMatchObject({ status: "completed" });
  },
);
