// The retention policy, and forgetting a person.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { defineEvent, defineJob, defineProjection, Forgot, ItemClosed, openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { describe, expect, test } from "vitest";
import { z } from "zod";

import { createTables } from "../support/application.js";
import { commandOn } from "../support/cli.ts";
import { noted } from "../support/spending.js";
import { collect, exportBody, sqliteStore, stores, tempFolder } from "../support/stores.ts";

const day = 86_400_000;
const idle = defineJob({ name: "idle", run() {} });

describe.each(stores)("a retention policy on $name", (store) => {
  test("removes nothing until it is set, and then each kind at its age, once among several processes", async () => {
    const site = await store.site();
    const engines = [await site.open(), await site.open(), await site.open()];
    const [engine] = engines;
    for (const one of engines) one.workers.jobs({ owner: "w" }, [idle]);
    const old = await engine.jobs.enqueue(idle, null, { requestId: "r" });
    await engine.jobs.result(idle, old.id);
    await engine.items.close((await engine.items.create({ id: "item", title: "Kept" })).id);
    await engine.telemetry.report({ subject: "item", generation: 1, id: "a", payload: 1 });
    site.clock.advance(10 * day);
    expect(await engine.retention.get()).toEqual({});

    const policy = {
      jobs: 7 * day,
      requests: 30 * day,
      telemetry: day,
      archive: join(tempFolder(), "archives"),
    };
    await Promise.all(engines.map((one) => one.retention.set(policy)));
    await expect.poll(() => engine.telemetry.count("item")).toBe(0);
    await expect.poll(() => engine.items.get(old.id)).toBeUndefined();
    expect([await engine.items.get("item"), await engine.request("r")]).not.toContain(undefined);
    expect(await collect(engine.events({ types: [Forgot], allRealms: true }))).toHaveLength(1);
    expect(readdirSync(policy.archive)).toEqual([(await engine.status()).storeId]);
    expect(await engine.verifyArchive(policy.archive)).toMatchObject({ ok: true, missing: 0 });

    site.clock.advance(30 * day);
    await expect.poll(() => engine.request("r")).toBeUndefined();
    expect((await engine.status()).problems).toEqual([]);
    expect((await engine.verify()).ok).toBe(true);
  });

  test("what holds it back is a problem, until that is mended", async () => {
    const site = await store.site();
    const counts = defineProjection({ name: "counts", version: 1, initial: () => ({}) }).on(
      ItemClosed,
      { reduce() {} },
    );
    const writer = await site.open({ projections: [counts] });
    await writer.items.close((await writer.items.create({ id: "old", title: "Old" })).id);
    await writer.close();
    site.clock.advance(2 * day);
    const { json, text } = commandOn(site.address);
    expect(await text("retention", "set", "--items", "36h")).toContain("36h");
    expect(await json("retention", "set", "--items", "1d")).toEqual([{ items: day }]);

    const engine = await site.open();
    engine.workers.jobs({ owner: "w" }, [idle]);
    const problems = async () => (await engine.status()).problems;
    await expect
      .poll(problems)
      .toMatchObject([{ kind: "retention_held", message: expect.stringContaining('"counts"') }]);
    await engine.dropProjection("counts");
    await engine.retention.set({ items: day });
    await expect.poll(problems).toEqual([]);
    expect(await engine.items.get("old")).toBeUndefined();
  });
});

test.each([
  ["an empty file", ""],
  ["half a line", '{"foldwork":"archive"}\n{"seq":1,"at":"20'],
])("%s that an earlier day's round left in the archive fails no later proof", async (_, text) => {
  const site = await sqliteStore.site();
  const [engine, archive] = [await site.open(), tempFolder()];
  await engine.items.close((await engine.items.create({ id: "old", title: "Old" })).id);
  const folder = join(archive, (await engine.status()).storeId);
  mkdirSync(folder);
  writeFileSync(join(folder, "2026-01-02.jsonl"), text);
  site.clock.advance(2 * day);

  engine.workers.jobs({ owner: "w" }, [idle]);
  await engine.retention.set({ items: day, archive });

  await expect.poll(() => engine.items.get("old")).toBeUndefined();
  expect(readdirSync(folder)).toHaveLength(2);
  expect(await engine.verifyArchive(archive)).toMatchObject({ ok: true, missing: 0 });
});

test("a backup that applies its store's policy leaves that store's archives alone", async () => {
  const site = await sqliteStore.site();
  const [engine, folder] = [await site.open(), tempFolder()];
  const archive = join(folder, "archives");
  await engine.retention.set({ items: day, archive });
  await engine.backup(join(folder, "copy.db"));
  await using copy = await openEngine({
    store: sqlite(join(folder, "copy.db")),
    clock: site.clock,
  });
  for (const [id, one] of Object.entries({ engine, copy }))
    await one.items.close((await one.items.create({ id, title: id })).id);
  site.clock.advance(2 * day);

  for (const [id, one] of Object.entries({ engine, copy })) {
    one.workers.jobs({ owner: "w" }, [idle]);
    await one.retention.set({ items: day, archive });
    await expect.poll(() => one.items.get(id)).toBeUndefined();
  }
  for (const one of [engine, copy])
    expect(await one.verifyArchive(archive)).toMatchObject({ ok: true, missing: 0 });
});

describe.each(stores)("forget on $name", (store) => {
  const marker = (account) => `zq-${account}-marker`;
  const fields = {
    type: "billed",
    schema: z.object({ account: z.string(), name: z.string() }),
    stream: () => "bills",
  };
  const Billed = defineEvent({
    ...fields,
    subject: ({ account }) => account,
    redact: ({ account }) => ({ account, name: "" }),
  });
  const Ticked = defineEvent({
    type: "ticked",
    schema: z.object({}),
    stream: () => "ticks",
    redact: "keep",
  });
  const names = defineProjection({
    name: "names",
    version: 1,
    initial: () => ({ name: "" }),
    search: ({ name }) => [name],
  }).on(Billed, {
    key: ({ data }) => data.account,
    reduce(row, { data }) {
      row.name = data.name;
    },
  });
  const child = defineJob({ name: "child", run: (name) => name });
  const bill = defineJob({
    name: "bill",
    input: fields.schema,
    subject: ({ account }) => account,
    async run({ name }, { step, progress }) {
      await step.run("look", () => progress(name).then(() => name));
      return step.call("send", child, name);
    },
  });

  test("leaves no marker of its subject, and changes nobody else's", async () => {
    const site = await store.site();
    const engine = await site.open({ projections: [names], events: [Ticked], jobs: [bill, child] });
    const scopes = [engine, engine.scope({ namespace: "web" }), engine.scope({ realm: "other" })];
    const worker = engine.workers.jobs({ owner: "w", allRealms: true }, [bill, child]);
    for (const scoped of scopes) {
      for (const account of scoped.realm === "other" ? ["ada"] : ["ada", "bo"]) {
        const data = { account, name: marker(scoped.realm === "other" ? "namesake" : account) };
        await scoped.append([defineEvent(fields).of(data), Ticked.of({})]);
        await scoped.jobs.result(
          bill,
          (await scoped.jobs.enqueue(bill, data, { id: account, requestId: account })).id,
        );
      }
    }
    await worker.stop();
    await engine.append(noted());
    const others = async () =>
      (await exportBody(engine)).filter((line) => /zq-(bo|namesake)/.test(line));
    const [before, head] = [await others(), await engine.head()];

    const planned = await engine.forget({ subject: "ada", dryRun: true });
    expect(await engine.head()).toBe(head);
    expect(planned.unreached).toMatchObject([{ kind: "event", name: "note.taken", count: 1 }]);
    expect(await engine.forget({ subject: "ada", reason: "asked" })).toEqual(planned);
    expect(await engine.forget({ subject: "ada" })).toMatchObject({
      events: 0,
      copies: 0,
      unreached: planned.unreached,
    });

    expect((await exportBody(engine)).join()).not.toContain(marker("ada"));
    expect(await others()).toEqual(before);
    const reported = async (id) =>
      (await collect(engine.jobs.follow(id))).map(({ value }) => value);
    expect([await reported("ada"), await reported("bo")]).toEqual([[], [marker("bo")]]);
    expect((await engine.projection(names).search("zq")).rows.map(({ key }) => key)).toEqual([
      "bo",
    ]);
    expect((await engine.verify()).ok).toBe(true);
    await engine.close();
    if (store === sqliteStore)
      expect(readFileSync(site.address, "latin1")).not.toContain(marker("ada"));
  });

  test("reaches a typed table, a task that a job made, and the request of a job that was compacted", async () => {
    const site = await store.site();
    await (await site.open()).close();
    const { totals, prefix } = await createTables(site);
    const row = ({ name }, { key }) => ({ id: key, cents: 0, note: name });
    const typed = defineProjection({
      name: "typed",
      version: 1,
      initial: () => ({ name: "" }),
      table: { target: totals, row },
    }).on(Billed, {
      key: ({ data }) => data.account,
      reduce: (held, { data }) => void Object.assign(held, { name: data.name }),
    });
    const mail = defineJob({
      ...bill,
      run: ({ name }, { step }) =>
        step.transaction(
          "queue",
          async (tx) =>
            void (await tx.outbox.enqueue({ target: { backend: "mail" }, payload: { name } })),
        ),
    });
    const engine = await site.open({ projections: [typed], jobs: [bill] });
    const [ada, bo] = ["ada", "bo"].map((account) => ({ account, name: marker(account) }));
    await engine.append([Billed.of(ada), Billed.of(bo)]);
    await engine.items.close((await engine.jobs.enqueue(bill, ada, { requestId: "old" })).id);
    site.clock.advance(day);
    await engine.compact({ before: new Date(site.clock()), only: ["jobs"] });
    const worker = engine.workers.jobs({ owner: "w" }, [mail]);
    for (const input of [ada, bo])
      await engine.jobs.result(mail, (await engine.jobs.enqueue(mail, input)).id);
    await worker.stop();
    await engine.jobs.enqueue("bill", { customer: "an older shape" });

    const report = await engine.forget({ subject: "ada", cancelLive: true });
    expect(report.unreached).toMatchObject([{ kind: "job", name: "bill", count: 1 }]);
    expect((await exportBody(engine)).join()).not.toContain(marker("ada"));
    expect((await engine.outbox.list({ status: "pending" })).rows).toMatchObject([
      { payload: { name: marker("bo") } },
    ]);
    expect(await site.sql(`select note from ${prefix}totals order by id`)).toEqual([
      { note: "" },
      { note: marker("bo") },
    ]);
    await engine.close();
    if (store === sqliteStore)
      expect(readFileSync(site.address, "latin1")).not.toContain(marker("ada"));
  });

  test("reports an event of an older shape, and a plain item that the subject's job created", async () => {
    const site = await store.site();
    const Old = defineEvent({ ...fields, schema: z.object({ customer: z.string() }) });
    await (await site.open()).append(Old.of({ customer: "ada" }));
    const engine = await site.open({ events: [Billed], jobs: [bill] });
    const call = defineJob({
      ...bill,
      run: ({ account, name }, { step }) =>
        step.transaction(
          "ask",
          async (tx) => void (await tx.items.create({ id: account, title: name })),
        ),
    });
    engine.workers.jobs({ owner: "w" }, [call]);
    for (const account of ["ada", "bo"])
      await engine.jobs.result(
        call,
        (await engine.jobs.enqueue(call, { account, name: marker(account) })).id,
      );

    const event = { kind: "event", name: "billed", count: 1 };
    const { unreached } = await engine.forget({ subject: "ada" });
    expect(unreached).toMatchObject([event, { kind: "item", name: "item/ada" }]);
    await engine.redact({ streams: ["item/ada"] });
    expect((await engine.forget({ subject: "ada" })).unreached).toMatchObject([event]);
  });

  test("a typed table whose projection is retired is a problem until it is handed back", async () => {
    const site = await store.site();
    await (await site.open()).close();
    const { totals } = await createTables(site);
    const row = (_, { key }) => ({ id: key, cents: 0, note: "" });
    const typed = defineProjection({
      name: "typed",
      version: 1,
      initial: () => ({}),
      table: { target: totals, row },
    }).on(Billed, { key: ({ data }) => data.account, reduce() {} });
    const old = await site.open({ projections: [typed] });
    await old.append(Billed.of({ account: "ada", name: marker("ada") }));
    await old.close();

    const engine = await site.open({ events: [Billed] });
    const { staleTables } = await engine.forget({ subject: "ada" });
    expect((await engine.status()).problems).toMatchObject([
      { kind: "stale_table", subject: staleTables[0] },
    ]);
    expect(await engine.dropProjection(staleTables[0])).toEqual({ tables: staleTables });
    expect((await engine.status()).problems).toEqual([]);

    const back = await site.open({ projections: [typed] });
    expect((await back.verify()).unchecked).toEqual([{ name: "typed", version: 1 }]);
    await back.rebuild(["typed"]);
    expect(await back.verify()).toMatchObject({ ok: true, unchecked: [] });
  });

  test("refuses live work and a schedule for its subject before it changes anything, or cancels them", async () => {
    const engine = await (await store.site()).open({ events: [Billed], jobs: [bill] });
    const input = { account: "ada", name: marker("ada") };
    await engine.append(Billed.of(input));
    const web = engine.scope({ namespace: "web" });
    await web.jobs.enqueue(bill, { account: "bo", name: "" }, { id: "j", dedupe: { key: "k" } });
    await web.jobs.enqueue(bill, input, { dedupe: { key: "k", mode: "replace" } });
    await web.schedules.create({
      id: "s",
      trigger: { kind: "interval", everyMs: day },
      target: { kind: "job", job: bill, input },
    });
    const head = await engine.head();
    await expect(engine.forget({ subject: "ada" })).rejects.toMatchObject({
      details: { live: ["item/j", "schedule/s"] },
    });
    expect(await engine.head()).toBe(head);
    await engine.forget({ subject: "ada", cancelLive: true });
    expect((await exportBody(engine)).join()).not.toContain(marker("ada"));
  });
});
