// The list of workers, the summary of jobs, and a job's progress.
import { defineJob, FinalError } from "foldwork";
import { connect } from "foldwork/client";
import { describe, expect, test } from "vitest";
import { withTokens } from "../support/access.ts";
import { gate, range } from "../support/observe.ts";
import { collect, stores } from "../support/stores.ts";

describe.each(stores)("on $name", (store) => {
  test("other processes see a worker, also a remote one, with what it holds, until it stops or dies", async () => {
    const { site, engine, caller } = await withTokens(store);
    const [host, remote] = [await site.open(), await caller("agent:r", "work")];
    const tenant = await caller("tenant", "work", { realm: "acme" });
    const { opened, open } = gate();
    const job = defineJob({ name: "job", run: () => opened });
    await Promise.all([
      engine.jobs.enqueue(job, null, { id: "j" }),
      engine.items.create({ id: "i", title: "I" }),
    ]);
    const workers = [
      host.workers.jobs({ owner: "host:w", leaseMs: 1e7 }, [job]),
      remote.workers.items({ skills: ["go"], leaseMs: 1e7 }, () => opened),
    ];
    const list = async (asker = engine) => (await asker.workers.list()).rows;
    await expect.poll(async () => (await engine.items.counts()).in_progress).toBe(2);
    const head = await engine.head();
    await expect.poll(list).toMatchObject([
      { owner: "agent:r", kind: "items", takes: { skills: ["go"] }, holds: ["i"], alive: true },
      {
        owner: "host:w",
        kind: "jobs",
        takes: { jobs: ["job@1"] },
        holds: ["j"],
        alive: true,
        host: expect.any(String),
      },
    ]);
    expect(await engine.head()).toBe(head);
    expect(await list(tenant)).toEqual([]);
    await expect(
      tenant.workers.heartbeat("x", { kind: "items", owner: "", allRealms: true }),
    ).rejects.toMatchObject({ code: "forbidden" });
    open();
    for (const worker of workers) await worker.stop();
    expect(await list()).toEqual([]);

    await tenant.workers.heartbeat("x", { kind: "items", owner: "somebody else" });
    site.clock.advance(60_000);
    expect(await list(tenant)).toMatchObject([{ owner: "tenant", alive: false }]);
    await engine.eraseRealm("acme");
    expect((await engine.workers.list({ allRealms: true })).rows).toEqual([]);
  });

  test("a worker that was dropped as dead is back with its next heartbeat, and its job was not stranded", async () => {
    const site = await store.site();
    const { jobs, workers } = await site.open();
    const beat = () => workers.heartbeat("w", { kind: "jobs", owner: "host:w" });
    await jobs.enqueue("mail", null, { id: "j" });
    await jobs.claim({ owner: "host:w", jobs: ["mail"], leaseMs: 60_000 });
    await beat();
    site.clock.advance(2 * 3_600_000);
    expect((await workers.list()).rows).toEqual([]);
    expect(await jobs.claim({ owner: "host:x", jobs: ["mail"] })).toMatchObject([{ id: "j" }]);
    await beat();
    expect((await workers.list()).rows).toMatchObject([
      { owner: "host:w", alive: true, holds: [] },
    ]);
  });

  test("jobs.summary counts each name's jobs, and explain says when nobody can take one", async () => {
    const site = await store.site();
    const engine = await site.open();
    const { jobs, items, limits } = engine;
    const { opened, open } = gate();
    const flow = defineJob({
      name: "flow",
      run: (how, { step }) =>
        how === "park"
          ? step.waitFor("go")
          : how === "fail"
            ? Promise.reject(new FinalError("no"))
            : opened,
    });
    for (const how of ["park", "park", "fail", "hold"]) {
      await jobs.enqueue(flow, how);
      site.clock.advance(1);
    }
    await limits.set({ job: "flow", concurrency: 1 });
    engine.workers.jobs({ owner: "w" }, [flow]);
    await expect
      .poll(async () => (await jobs.summary()).rows)
      .toMatchObject([{ waiting: 0, running: 1, parked: 2, failed: 1 }]);
    const waitingSince = new Date(site.clock()).toISOString();
    await jobs.enqueue(flow, "hold");
    const web = engine.scope({ namespace: "web" });
    const { id } = await web.jobs.enqueue(flow, "hold");
    site.clock.advance(1000);
    await jobs.enqueue(flow, "hold", { priority: "critical" });
    expect((await jobs.summary({ allNamespaces: true })).rows).toMatchObject([
      {
        namespace: "default",
        job: "flow",
        waiting: 2,
        waitingSince,
        workers: 1,
        limits: [{ concurrency: 1 }],
      },
      {
        namespace: "web",
        job: "flow",
        waiting: 1,
        running: 0,
        waitingSince,
        workers: 0,
        limits: [],
      },
    ]);
    expect(await web.items.explain(id)).toMatchObject({ ready: true, unattended: true });
    await web.workers.heartbeat("own", { kind: "jobs", owner: "me", jobs: ["flow"] });
    expect(await web.items.explain(id)).not.toHaveProperty("unattended");
    expect(
      await items.explain((await items.create({ title: "For a person" })).id),
    ).not.toHaveProperty("unattended");
    open();
  });

  test("jobs.follow gives each report once and in order, across replays and lost connections", async () => {
    const { engine, url, caller } = await withTokens(store);
    const talk = defineJob({
      name: "talk",
      async run(_, { step, progress }) {
        progress(0);
        await step.run("stream", () => void range(1, 450).map(progress));
        progress(451);
        await step.waitFor("go");
        for (const n of range(452, 500)) progress(n);
      },
    });
    const { id } = await engine.jobs.enqueue(talk);
    let requests = 0;
    const flaky = async (request) => {
      const response = await fetch(request);
      if (++requests % 3 === 0) throw new TypeError("the connection was lost");
      return response;
    };
    const client = connect({ url, token: (await caller("reader", "read")).token, fetch: flaky });
    engine.workers.jobs({ owner: "w" }, [talk]);
    const seen = [];
    for await (const report of client.jobs.follow(id)) {
      seen.push(report);
      if (report.value === 451) {
        await expect.poll(async () => (await engine.items.get(id)).lease).toBeNull();
        await engine.jobs.signal(id, "go");
      }
    }
    expect(seen.map(({ value }) => value)).toEqual(range(0, 500));
    expect(await collect(engine.jobs.follow(id, { after: seen[497].cursor }))).toEqual(
      seen.slice(498),
    );
    await expect(collect(engine.jobs.follow("none"))).rejects.toMatchObject({ code: "not_found" });
    const waiting = await engine.jobs.enqueue("never");
    await expect(
      collect(engine.jobs.follow(waiting.id, { signal: AbortSignal.timeout(30) })),
    ).rejects.toMatchObject({ code: "aborted" });
  });
});
