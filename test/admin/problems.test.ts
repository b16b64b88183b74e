// Each way that work can stop shows in `problems`, and leaves it when it is fixed.
import { defineJob, FinalError } from "foldwork";
import { connect } from "foldwork/client";
import { describe, expect, test } from "vitest";
import { withTokens } from "../support/access.ts";
import { commandOn } from "../support/cli.ts";
import { clientOf } from "../support/http.ts";
import { gate } from "../support/observe.ts";
import { drive, step } from "../support/runs.ts";
import { failingOn, Spent, spend, spendWith, spent } from "../support/spending.js";
import { stores } from "../support/stores.ts";

const hour = 3_600_000;
const idle = defineJob({ name: "idle", run() {} });
const hourly = { kind: "interval", everyMs: hour };
const refuse = () => Promise.reject(new FinalError("no"));
const owner = "host:w";

/** Each breaks something, and returns the function that mends it. */
const cases = [
  [
    "failed",
    async ({ items }) => {
      await items.close((await items.create({ id: "a", title: "A" })).id, { status: "failed" });
      return () => items.reopen("a");
    },
  ],
  [
    "failed",
    async ({ items }) => {
      await items.close((await items.create({ id: "a", title: "A" })).id, { status: "failed" });
      return () => items.cancelMany({ status: "failed" });
    },
  ],
  [
    "blocked",
    async ({ items }) => {
      await items.block((await items.create({ id: "a", title: "A" })).id, { reason: "waits" });
      return () => items.unblock("a");
    },
  ],
  [
    "unrepaired",
    async ({ jobs, workers }) => {
      const unsure = defineJob({
        name: "unsure",
        run: (_, { step }) =>
          step.run("pay", () => Promise.reject(new Error("reset")), { effect: "mutating" }),
      });
      const { id } = await jobs.enqueue(unsure);
      workers.jobs({ owner }, [unsure]);
      return () => jobs.repair(id, "pay", { outcome: "succeeded", reason: "seen" });
    },
  ],
  [
    "unrepaired",
    async ({ runs }) => {
      const run = await drive(runs, [step("a")]);
      await run.prepare();
      await run.say("a", { kind: "unknown" });
      return () => run.say("a", { kind: "succeeded", output: null });
    },
  ],
  [
    "run_paused",
    async ({ runs }) => {
      await runs.pause((await runs.start({ steps: [step("a")] })).id);
      const run = await drive(runs, [step("a")]);
      await run.prepare();
      await run.say("a", { kind: "paused", reason: "quota" });
      return () => runs.resume(run.id);
    },
  ],
  [
    "dead_letter",
    async ({ outbox, workers }) => {
      await outbox.enqueue({ key: "k", target: { backend: "mail" } });
      workers.outbox({ owner }, refuse);
      return () => outbox.discard("k");
    },
  ],
  [
    "mailbox_parked",
    async ({ mailboxes, workers }) => {
      await mailboxes.signal("agent:a", { reason: "news" });
      const worker = workers.mailboxes({ owner }, refuse);
      return () => worker.stop().then(() => mailboxes.requeue("agent:a"));
    },
  ],
  [
    "consumer_faulted",
    async (scoped) => {
      await scoped.append(spent("core"));
      await scoped.consume({ name: "c", onFailure: "stop" }, refuse).done.catch(() => {});
      return () => scoped.consumers.reset("c", { to: "head" });
    },
  ],
  [
    "consumer_abandoned",
    async (scoped, { clock }) => {
      await using consumer = scoped.consume({ name: "c" }, () => {});
      await scoped.append(spent("core"));
      await consumer.waitFor();
      await consumer.stop();
      await scoped.append(spent("core"));
      clock.advance(hour);
      return () => scoped.consumers.remove("c");
    },
  ],
  [
    "consumer_lagging",
    async (scoped, { clock }) => {
      await scoped.append(spent("core"));
      clock.advance(hour);
      const { opened, open } = gate();
      scoped.consume({ name: "c", types: [Spent] }, () => opened);
      return open;
    },
  ],
  [
    "untaken",
    async ({ jobs, workers, limits }, { clock }) => {
      await limits.set({ job: "paused", paused: true });
      await Promise.all([jobs.enqueue("paused"), jobs.enqueue(idle)]);
      workers.jobs({ owner }, [defineJob({ ...idle, version: 2 })]);
      clock.advance(hour);
      return () => workers.jobs({ owner }, [idle]);
    },
  ],
  [
    "untaken",
    async ({ items, workers }, { clock }) => {
      await items.create({ title: "A" });
      await workers.heartbeat("w", { kind: "items", owner });
      clock.advance(hour / 2);
      return () => workers.heartbeat("w", { kind: "items", owner });
    },
  ],
  [
    "untaken",
    async ({ outbox, workers }, { clock }) => {
      await outbox.enqueue({ key: "k", target: { backend: "mail" } });
      workers.outbox({ owner, backend: "other" }, () => {});
      clock.advance(hour);
      return () => workers.outbox({ owner }, () => {});
    },
  ],
  [
    "untaken",
    async ({ runs }, { clock }) => {
      const { id } = await runs.start({ steps: [step("a")] });
      clock.advance(hour);
      return () => runs.claim(id, { owner, leaseMs: hour });
    },
  ],
  [
    "untaken",
    async ({ schedules }, { clock }) => {
      await schedules.create({
        trigger: hourly,
        target: { kind: "item", item: { title: "Tidy" } },
      });
      clock.advance(2.5 * hour);
      return () => schedules.tick();
    },
  ],
  [
    "schedule_failing",
    async ({ schedules, workers }, { clock }) => {
      await schedules.create({ id: "s", trigger: hourly, target: { kind: "handler", name: "h" } });
      let handler = refuse;
      workers.schedules({ owner }, () => handler());
      clock.advance(hour);
      return () => {
        handler = async () => {};
        clock.advance(hour);
      };
    },
  ],
  [
    "clock_ahead",
    async ({ schedules }, { clock }) => {
      clock.advance(100 * hour);
      await schedules.create({ id: "s", trigger: hourly, target: { kind: "handler", name: "h" } });
      clock.advance(-100 * hour);
      return () => schedules.rewind("s");
    },
  ],
];

describe.each(stores)("problems on $name", (store) => {
  test.each(cases)("%s, case %#", async (kind, spoil) => {
    const site = await store.site();
    const engine = await site.open();
    const problems = async () => (await engine.status()).problems;
    const mend = await spoil(engine.scope({ realm: "acme" }), site);
    await expect.poll(problems).toMatchObject([{ kind, realm: "acme", namespace: "default" }]);
    await mend();
    await expect.poll(problems).toEqual([]);
  });

  test("a halted projection", async () => {
    const site = await store.site();
    await (await site.open()).append(spent("core", 13));
    const broken = spendWith({ reduce: failingOn(13) });
    const engine = await site.open({ projections: [broken] });
    await expect(engine.projection(broken).list()).rejects.toThrow("cannot add 13");
    expect((await engine.status()).problems).toMatchObject([
      { kind: "projection_faulted", subject: "spend" },
    ]);
    await engine.close();
    const fixed = await site.open({ projections: [spend] });
    await fixed.projection(spend).list();
    expect((await fixed.status()).problems).toEqual([]);
  });

  test("a caller and a gauge get those of their scope, and the command's check those of all", async () => {
    const { site, engine, caller, url } = await withTokens(store);
    const check = () => commandOn(site.address).run(["status", "--check"]);
    expect((await check()).code).toBe(0);
    for (const scope of [
      { realm: "acme" },
      { realm: "acme", namespace: "web" },
      { realm: "other" },
    ]) {
      const { items } = engine.scope(scope);
      await items.close((await items.create({ title: "A" })).id, {
        status: "failed",
        reason: "it broke",
      });
    }
    expect(await check()).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/other\/default.*it broke/),
    });
    for (const [count, narrowing] of [
      [3, {}],
      [2, { realm: "acme" }],
      [1, { realm: "acme", namespace: "web" }],
    ]) {
      const { token } = await caller(`caller-${count}`, "read", narrowing);
      expect((await connect({ url, token }).status()).problems).toHaveLength(count);
      const { ok } = clientOf(url, { authorization: `Bearer ${token}` });
      expect((await ok("/status")).problems).toHaveLength(count);
      expect(await ok("/metrics")).toContain(`foldwork_problems{kind="failed"} ${count}\n`);
    }
  });
});
