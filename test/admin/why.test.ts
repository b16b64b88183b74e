import { defineJob, defineSink } from "foldwork";
import { describe, expect, test } from "vitest";
import { withTokens } from "../support/access.ts";
import { commandOn } from "../support/cli.ts";
import { range } from "../support/observe.ts";
import { Noted, noted, Spent, spent } from "../support/spending.js";
import { collect, exportBody, stores } from "../support/stores.ts";

describe.each(stores)("why, on $name", (store) => {
  async function setUp() {
    const site = await store.site();
    const engine = await site.open();
    const all = (...types) => collect(engine.events({ types, allRealms: true }));
    const typesTo = async ({ seq }) => (await engine.why(seq)).events.map(({ type }) => type);
    return { site, engine, all, typesTo };
  }

  test("leads from a delivery through a sink, a workflow and a consumer to the request", async () => {
    const { site, engine, all } = await setUp();
    const other = await site.open();
    const mail = defineJob({
      name: "mail",
      run: (_, { step }) => step.transaction("note", (tx) => tx.append(noted())),
    });
    const bill = defineJob({ name: "bill", run: (_, { step }) => step.call("send", mail) });
    engine.consume({ name: "billing", types: [Spent] }, () => engine.jobs.enqueue(bill));
    engine.outbox.sink(
      defineSink({ name: "out", types: [Noted], tasks: () => ({ target: { backend: "smtp" } }) }),
    );
    other.workers.jobs({ owner: "host:w" }, [bill, mail]);
    other.workers.outbox({ owner: "host:o" }, () => {});
    await engine.append(spent("core"), { actor: "user:ada" });
    await expect.poll(() => all("outbox.completed")).toHaveLength(1);

    const [{ seq }] = await all("outbox.completed");
    const { events, end } = await engine.why(seq);
    expect(end).toBe("start");
    expect(events.map(({ type, actor }) => `${type} ${actor ?? ""}`.trim())).toEqual([
      "outbox.completed host:o",
      "outbox.claimed host:o",
      "outbox.enqueued",
      "note.taken host:w",
      "item.claimed host:w",
      "item.created host:w",
      "item.claimed host:w",
      "item.created",
      "cost.spent user:ada",
    ]);
    expect(events.map(({ cause }) => cause)).toEqual([
      ...events.slice(1).map(({ seq }) => seq),
      undefined,
    ]);
    const printed = await commandOn(site.address).text("why", String(seq));
    expect(printed).toMatch(
      /^ +1 .* user:ada wrote cost.spent.*host:w claimed job bill.*in step "send".*outbox.completed/s,
    );

    await expect.poll(() => all("item.closed")).toHaveLength(2);
    await Promise.all([other.close(), engine.close()]);
    const [source, copy] = [await site.open(), (await setUp()).engine];
    await copy.restore(source.export());
    expect(await exportBody(copy)).toEqual(await exportBody(source));
    expect((await copy.verify()).ok).toBe(true);
    const forged = (await collect(source.export())).map((line) =>
      line.replace('"cause":1,', '"cause":2,'),
    );
    await expect((await setUp()).engine.restore(forged)).rejects.toThrow(/hash/);
  });

  test("a claim leads to its blocker's close, a signal or its schedule, and a retry to the first attempt", async () => {
    const { site, engine, all, typesTo } = await setUp();
    const { items, jobs, schedules } = engine;
    const lastClaim = async () => typesTo((await all("item.claimed")).at(-1));
    await items.create({ id: "a", title: "A" });
    await items.create({ id: "b", title: "B", blockedBy: ["a"] });
    await items.close("a");
    const { lease } = await items.claim("b", { owner: "me" });
    expect(await lastClaim()).toEqual(["item.claimed", "item.closed"]);
    await items.fail("b", { token: lease.token, reason: "no" });
    site.clock.advance(3_600_000);
    await items.claim("b", { owner: "me" });
    expect(await lastClaim()).toEqual([
      "item.claimed",
      "item.attempt_failed",
      "item.claimed",
      "item.closed",
    ]);

    const flow = defineJob({ name: "flow", run: (_, { step }) => step.waitFor("go") });
    await schedules.create({
      trigger: { kind: "once", at: new Date(site.clock() + 1) },
      target: { kind: "job", job: flow },
    });
    site.clock.advance(1);
    await schedules.tick();
    const worker = engine.workers.jobs({ owner: "w" }, [flow]);
    await worker.untilIdle();
    expect(await lastClaim()).toEqual([
      "item.claimed",
      "item.created",
      "occurrence.claimed",
      "schedule.created",
    ]);
    const { id } = (await all("item.created")).at(-1).data;
    await jobs.signal(id, "go");
    await jobs.result(flow, id);
    expect(await lastClaim()).toEqual(["item.claimed", "foldwork.job_signalled"]);
  });

  test("concurrent handlers keep their own causes, and give none to another store", async () => {
    const { engine, all } = await setUp();
    const elsewhere = await setUp();
    const job = defineJob({
      name: "job",
      async run(_, { item }) {
        for (const target of [elsewhere.engine, engine, engine])
          await target.append(noted(item.lease.token));
      },
    });
    engine.consume({ name: "echo", types: [Spent], partitions: 4 }, ({ seq }) =>
      engine.append(noted(seq)),
    );
    engine.workers.jobs({ owner: "w", concurrency: 8 }, [job]);
    await Promise.all(
      range(1, 20).flatMap((n) => [engine.jobs.enqueue(job), engine.append(spent(`t${n}`))]),
    );
    await expect.poll(() => all(Noted)).toHaveLength(60);
    expect((await all(Noted)).filter(({ cause, data }) => cause !== data.value)).toEqual([]);
    expect((await elsewhere.all(Noted)).filter(({ cause, actor }) => cause ?? actor)).toEqual([]);
  });

  test("stops at the edge of its caller's scope, and at a removed event", async () => {
    const { site, engine, caller } = await withTokens(store);
    const [acme, web] = [
      engine.scope({ realm: "acme" }),
      engine.scope({ realm: "acme", namespace: "web" }),
    ];
    const across = engine.consume({ name: "across", types: ["item.created"] }, () =>
      web.append(noted()),
    );
    const within = web.consume({ name: "within", types: [Noted] }, () =>
      acme.append(spent("core")),
    );
    await engine.items.close((await engine.items.create({ title: "Secret" })).id);
    for (const consumer of [across, within]) await consumer.waitFor();
    const [{ seq }] = await collect(acme.events({ types: [Spent] }));
    const shapeOf = async (asking) => {
      const { events, end } = await asking;
      return [events.length, end];
    };
    const tenant = await caller("tenant", "read", { realm: "acme" });
    const narrow = await caller("narrow", "read", { realm: "acme", namespace: "default" });
    expect(await shapeOf(engine.why(seq))).toEqual([3, "start"]);
    expect(await shapeOf(tenant.why(seq, { allNamespaces: true }))).toEqual([2, "scope"]);
    expect(await shapeOf(narrow.why(seq))).toEqual([1, "scope"]);
    await expect(narrow.why(seq, { allNamespaces: true })).rejects.toMatchObject({
      code: "forbidden",
    });
    await expect(tenant.why(1)).rejects.toMatchObject({ code: "not_found" });

    for (const consumer of [across, within]) await consumer.stop();
    await Promise.all([engine.consumers.remove("across"), web.consumers.remove("within")]);
    site.clock.advance(1000);
    await engine.compact({ before: new Date(site.clock()) });
    expect(await shapeOf(engine.why(seq))).toEqual([2, "removed"]);
  });
});
