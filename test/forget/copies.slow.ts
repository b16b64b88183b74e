// Redaction follows the engine's own copies, spares what holds none, and lets no work go on without its data.
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { defineJob, defineSink, FinalError } from "foldwork";
import { describe, expect, onTestFinished, test } from "vitest";
import { siteOf } from "../release/fixtures.ts";
import { definitions } from "../release/story.js";
import { finished, node } from "../support/processes.ts";
import { step } from "../support/runs.ts";
import { collect, sqliteStore, stores, tempFolder } from "../support/stores.ts";

const secret = "ada@example.com";
const later = { before: "2100-01-01T00:00:00Z" };
const logOf = async (engine) => (await collect(engine.export())).join("");

async function work(engine, ...jobs) {
  const worker = engine.workers.jobs({ owner: "w" }, jobs);
  await worker.untilIdle();
  await worker.stop();
}

async function expectGone(engine) {
  expect(await logOf(engine)).not.toContain(secret);
  expect((await engine.verify()).differences).toEqual([]);
}

describe.each(stores)("on $name", (store) => {
  const open = async (options?) => (await store.site()).open(options);

  test.each(["grandparent", "parent", "child"])(
    "redacting the %s reaches the copies in the others",
    async (id) => {
      const engine = await open();
      const calling = (name, next) =>
        defineJob({
          name,
          run: (input, { step }) => step.call("c", next, input, { id: next.name }),
        });
      const child = defineJob({ name: "child", run: (input) => input });
      const parent = calling("parent", child);
      const grandparent = calling("grandparent", parent);
      await engine.jobs.enqueue(grandparent, { to: secret }, { id: "grandparent" });
      await engine.jobs.enqueue(child, "unrelated", { id: "other" });
      await work(engine, grandparent, parent, child);
      const { events, copies } = await engine.redact({ streams: [`item/${id}`], dryRun: true });

      expect(await engine.redact({ streams: [`item/${id}`] })).toMatchObject({ events, copies });

      await expectGone(engine);
      expect(await engine.items.get("other")).toMatchObject({
        input: "unrelated",
        output: "unrelated",
      });
    },
  );

  test("redacting a schedule reaches the items and the signals that it made", async () => {
    const engine = await open();
    const trigger = { kind: "interval", everyMs: 1000 };
    await engine.schedules.create({
      id: "i",
      trigger,
      target: { kind: "item", item: { title: secret } },
    });
    await engine.schedules.create({
      id: "m",
      trigger,
      target: { kind: "mailbox", target: "agent:a", reason: "due", payload: { to: secret } },
    });
    await engine.mailboxes.signal("agent:a", { reason: "unrelated" });
    await engine.schedules.tick();

    await engine.redact({ streams: ["schedule/i", "schedule/m"], cancelLive: true });

    await expectGone(engine);
    expect(await logOf(engine)).toContain("unrelated");
  });

  test("meta goes from every event that its command stamped, and an archive still proves them", async () => {
    const engine = await open();
    await engine.items.createMany(
      [
        { id: "a", title: "A" },
        { id: "b", title: "Kept" },
      ],
      { meta: { from: secret }, requestId: "r" },
    );
    await engine.redact({ streams: ["item/a"] });
    await expectGone(engine);
    expect((await engine.items.get("b")).title).toBe("Kept");

    const archive = join(tempFolder(), "old.jsonl");
    await engine.items.close("a");
    await engine.compact({ ...later, archive });
    expect(await engine.verifyArchive(archive)).toMatchObject({ ok: true, missing: 0 });
    expect(statSync(archive).mode & 0o777).toBe(0o600);
  });

  test("a stub vouches for an event of format 2 that has lost its meta", async () => {
    const site = await siteOf(store, "0.2.0");
    const engine = await site.open(definitions);
    const stamped = (await collect(engine.events({ allRealms: true }))).filter(
      ({ meta, stream }) => meta && stream.startsWith("request/"),
    );
    const [{ seq, stream, realm, namespace, meta }] = stamped;
    const scoped = engine.scope({ realm, namespace });

    for (const selection of [{ seqs: [seq] }, { streams: [stream] }])
      await scoped.redact({ ...selection, cancelLive: true });

    expect(await logOf(engine)).not.toContain(`"meta":${JSON.stringify(meta)}`);
    expect((await engine.verify()).differences).toEqual([]);
    const copy = await open();
    await copy.restore(await collect(engine.export()));
    await site.sql(
      `drop trigger foldwork_events_${site.schema ? "append_only on foldwork_events" : "no_update"}`,
    );
    await site.sql(`update foldwork_events set actor = 'forged' where seq = ${seq}`);
    expect((await engine.verify()).differences).toMatchObject([{ kind: "log", seq }]);

    const archive = join(tempFolder(), "old.jsonl");
    for (const { name } of (await copy.consumers.list()).rows) await copy.consumers.remove(name);
    await copy.compact({ ...later, archive, only: ["requests"] });
    expect(readFileSync(archive, "utf8")).toContain('"original":"vouched:');
    expect((await copy.verifyArchive(archive)).problems).toEqual([]);
    writeFileSync(
      archive,
      readFileSync(archive, "utf8").replace(
        /("original":"vouched:.*?"data":)/,
        '$1{"forged":true},"was":',
      ),
    );
    expect((await copy.verifyArchive(archive)).problems).not.toEqual([]);
    expect((await copy.verify()).differences).toEqual([]);
  });

  test("a short value in a result is a copy only if its transaction read the thing", async () => {
    const engine = await open();
    const data = { currency: "EUR", quantity: 1, name: "Ada" };
    for (const id of ["ada", "bob"]) await engine.items.create({ id, title: id, data });
    const reading = (id, requestId = id) =>
      engine.transaction(async (tx) => (await tx.items.get(id)).data, { requestId });
    const listing = () =>
      engine.transaction(async (tx) => (await tx.items.list()).rows[0].data.name, {
        requestId: "all",
      });
    await Promise.all([reading("ada"), reading("bob"), listing()]);
    expect(await engine.request("bob")).not.toHaveProperty("sources");

    await engine.redact({ streams: ["item/ada"] });

    expect(await reading("bob")).toEqual(data);
    await expect(reading("ada")).rejects.toMatchObject({ code: "conflict" });
    await expect(listing()).rejects.toMatchObject({ code: "conflict" });
  });

  test("work that waits for its redaction is neither reopened nor compacted", async () => {
    const site = await store.site();
    const engine = await site.open();
    const [pay, slow] = ["pay", "slow"].map((name) =>
      defineJob({
        name,
        async run(input, { step }) {
          await step.run("hold", () => input, { undo() {} });
          await step.waitFor("never");
        },
      }),
    );
    for (const job of [pay, slow]) await engine.jobs.enqueue(job, secret, { id: job.name });
    await work(engine, pay, slow);
    const controller = new AbortController();
    const streams = ["item/pay", "item/slow"];
    const redaction = engine.redact({ streams, cancelLive: true, signal: controller.signal });
    await expect.poll(async () => (await engine.status()).forgotten?.waiting).toHaveLength(2);
    controller.abort();
    await redaction.catch(() => {});
    await work(engine, pay);

    await expect(engine.items.reopen("pay")).rejects.toThrow("was cancelled to be redacted");
    expect((await engine.compact(later)).removed.jobs).toBe(0);

    await work(engine, slow);
    await expect
      .poll(() => logOf(engine).catch(() => secret), { timeout: 10_000 })
      .not.toContain(secret);
  });

  test("a request of the root engine does not run again after an erasure", async () => {
    const engine = await open();
    const bill = () =>
      engine.transaction((tx) => tx.scope({ realm: "acme" }).items.create({ title: secret }), {
        requestId: "bill",
      });
    await bill();

    await engine.eraseRealm("acme");

    await expect(bill()).rejects.toMatchObject({ code: "conflict" });
    await expectGone(engine);
  });

  test("a request's result is redacted only if it holds the data", async () => {
    const engine = await open();
    const calls = {
      own: () =>
        engine.items.create(
          { id: "a", title: secret, data: { cents: 4200 } },
          { requestId: "own" },
        ),
      text: () =>
        engine.transaction(async (tx) => `Dear ${(await tx.items.get("a")).title}`, {
          requestId: "text",
        }),
      number: () =>
        engine.transaction(async (tx) => ({ total: (await tx.items.get("a")).data.cents }), {
          requestId: "number",
        }),
      given: () => engine.transaction(() => secret, { requestId: "given" }),
      across: () =>
        engine.items.claimNext({ owner: "w", allRealms: true }, { requestId: "across" }),
      other: () => engine.items.create({ id: "b", title: "Other" }, { requestId: "other" }),
      plain: () => engine.transaction(() => "fine", { requestId: "plain" }),
    };
    for (const call of Object.values(calls)) await call();

    await engine.redact({ streams: ["item/a"] });

    const outcomes = {};
    for (const [name, call] of Object.entries(calls))
      outcomes[name] = await call().then(
        () => "replayed",
        ({ code }) => code,
      );
    expect(outcomes).toEqual({
      own: "conflict",
      text: "conflict",
      number: "conflict",
      given: "conflict",
      across: "conflict",
      other: "replayed",
      plain: "replayed",
    });
    await expectGone(engine);
  });

  test("unfinished work is refused, and with cancelLive it is cancelled", async () => {
    const engine = await open();
    await engine.jobs.enqueue("mail", secret, { id: "j" });
    await engine.runs.start({ id: "r", steps: [{ ...step("a"), input: secret }] });
    const [target, orderingKey] = [{ backend: "mail" }, "lane"];
    await engine.outbox.enqueue({ key: "k", target, orderingKey, payload: secret });
    await engine.outbox.enqueue({ key: "next", target, orderingKey });
    await engine.outbox.claim({ owner: "w" });
    await engine.schedules.create({
      id: "s",
      trigger: { kind: "interval", everyMs: 1000 },
      target: { kind: "handler", name: "h", payload: secret },
    });
    const streams = ["item/j", "run/r", "task/k", "schedule/s"];
    const head = await engine.head();

    for (const stream of streams)
      await expect(engine.redact({ streams: [stream] })).rejects.toMatchObject({
        code: "illegal_transition",
        details: { live: [stream] },
      });
    expect(await engine.head()).toBe(head);
    expect((await engine.redact({ streams, cancelLive: true })).live).toEqual(streams);

    await expectGone(engine);
    expect(await engine.outbox.claim({ owner: "w" })).toMatchObject([{ key: "next" }]);
    await expect(engine.items.reopen("j")).rejects.toThrow("would run without its data");
    expect((await engine.status()).forgotten.waiting).toBeUndefined();
  });

  test("an event whose sink's task is not delivered yet is refused too", async () => {
    const engine = await open();
    await engine.items.create({ id: "a", title: secret });
    const sink = defineSink({
      name: "s",
      types: ["item.created"],
      tasks: ({ data }) => ({ target: { backend: "b" }, payload: data.title }),
    });
    await engine.outbox.sink(sink).waitFor();

    await expect(engine.redact({ streams: ["item/a"] })).rejects.toThrow(/"task\/s\/1\/0/);
  });

  test("a password in a failure's reason can be redacted while the job goes on", async () => {
    const engine = await open();
    await engine.jobs.enqueue("mail", "kept", { id: "j" });
    const [{ lease }] = await engine.jobs.claim({ owner: "w", jobs: ["mail"] });
    await engine.items.fail("j", { token: lease.token, reason: secret });

    await engine.redact({ seqs: [await engine.head({ types: ["item.attempt_failed"] })] });

    await expectGone(engine);
    expect(await engine.items.get("j")).toMatchObject({ status: "open", input: "kept" });
  });

  test("a cancelled workflow is redacted once its undos have run, by whichever engine is there then", async () => {
    const site = await store.site();
    const first = await site.open();
    const refunded = [];
    const order = defineJob({
      name: "order",
      async run(to, { step }) {
        await step.run("charge", () => ({ to, cents: 900 }), {
          undo: (charge) => void refunded.push(charge),
        });
        await step.waitFor("shipped");
        throw new FinalError("it is never shipped");
      },
    });
    await first.jobs.enqueue(order, secret, { id: "o" });
    await first.items.create({ id: "plain", title: secret });
    await work(first, order);

    const report = await first.redact({ streams: ["item/o", "item/plain"], cancelLive: true });
    expect(report).toMatchObject({ live: ["item/o"], waiting: ["item/o"] });
    expect((await first.items.get("plain")).title).toBe("[redacted]");
    await first.close();
    const second = await site.open();
    await work(second, order);

    expect(refunded).toEqual([{ to: secret, cents: 900 }]);
    await expect.poll(async () => (await second.status()).forgotten.waiting).toBeUndefined();
    await expectGone(second);
  });
});

test("a long reader leaves the scrub pending, and it is done when the reader has gone", async () => {
  const site = await sqliteStore.site();
  const engine = await site.open({ store: site.store({ lockTimeoutMs: 100 }) });
  await engine.items.create({ id: "a", title: secret });
  const reader = new Database(site.address);
  onTestFinished(() => void reader.close());
  reader.exec("begin; select count(*) from foldwork_events");

  expect(await engine.redact({ streams: ["item/a"] })).toMatchObject({
    events: 1,
    scrubPending: true,
  });
  expect((await engine.status()).forgotten.scrubPending).toBe(true);
  await expect(engine.scrub()).rejects.toMatchObject({ code: "busy" });
  reader.exec("rollback");

  await expect.poll(async () => (await engine.status()).forgotten.scrubPending).toBeUndefined();
  const program =
    "for (const end of ['', '-wal']) process.stdout.write(require('fs').readFileSync(process.argv[1] + end, 'latin1'))";
  expect((await finished(node(["-e", program, site.address]))).stdout).not.toContain(secret);
});
