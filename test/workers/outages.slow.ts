// What the store does to a worker or a consumer is never charged to the work.
import { FoldworkError } from "foldwork";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { intercepted } from "../support/intercept.js";
import { gate, range, record } from "../support/observe.ts";
import { dataOf, queues } from "../support/queues.ts";
import { noted } from "../support/spending.js";
import { stores } from "../support/stores.ts";
import { workOn } from "../support/work.ts";
import { holding, workersOn } from "../support/workers.ts";

const ten = range(1, 10).map((number) => `agent:${number}`);
const losses = ["*.attempt_failed", "*.lease_expired"];

/** A link to the store that can be cut. With `losesAnswers`, each commit lands and then fails. */
function link(details = { unreachable: true }) {
  const state = { cut: false, losesAnswers: false, failures: 0 };
  const fail = (more = {}) => {
    state.failures++;
    throw new FoldworkError("storage", "the link is cut", { ...details, ...more });
  };
  const wrap = (store) =>
    intercepted(store, (connection) => {
      const gated =
        (name) =>
        async (...parts) =>
          state.cut ? fail() : connection[name](...parts);
      return {
        ...{ head: gated("head"), events: gated("events"), read: gated("read") },
        readInOneTrip: connection.readInOneTrip && gated("readInOneTrip"),
        async write(...parts) {
          const result = await gated("write")(...parts);
          if (!state.losesAnswers) return result;
          state.losesAnswers = false;
          return fail({ outcomeUnknown: true });
        },
      };
    });
  const felt = (count = 3) => expect.poll(() => state.failures).toBeGreaterThanOrEqual(count);
  return Object.assign(state, { wrap, felt });
}

/** Raises a fence, and gives what lowers it. */
async function fence(engine, options = {}) {
  const [raised, over] = [gate(), gate()];
  const ended = engine.maintenance(() => {
    raised.open();
    return over.opened;
  }, options);
  await raised.opened;
  return () => {
    over.open();
    return ended;
  };
}

describe.each(stores)("on $name", (store) => {
  describe.each(queues)("handlers of $kind with one attempt", ({ add, start, done }) => {
    async function tenRunning(end, wrap = undefined) {
      const { engine, host } = await workersOn(store, {}, wrap);
      for (const id of ten) await add(engine, id);
      const [go, calls] = [gate(), []];
      const handler = async (work, context) => {
        calls.push(work);
        await go.opened;
        await end(context, host);
      };
      const { errors } = start(host, handler, { concurrency: 10 });
      await expect.poll(() => calls.length).toBe(10);
      async function expectDone() {
        await expect.poll(() => dataOf(engine, done)).toHaveLength(10);
        expect(await dataOf(engine, ...losses)).toEqual([]);
      }
      return { engine, go, calls, errors, expectDone };
    }
    const settling = ({ settle }) => settle((tx) => tx.append(noted()));

    test("that settle during maintenance run once and complete", async () => {
      const { engine, go, calls, errors, expectDone } = await tenRunning(settling);
      const lower = await fence(engine);

      go.open();
      await expect.poll(() => errors.length).toBeGreaterThanOrEqual(10);
      await lower();

      await expectDone();
      expect(calls.length).toBe(10);
      expect((await dataOf(engine, "note.taken")).length).toBe(10);
    });

    test("that return while the link is cut, or whose answer is lost, run once and complete", async () => {
      const line = link();
      const { engine, go, calls, expectDone } = await tenRunning(settling, line.wrap);

      line.cut = true;
      go.open();
      await line.felt();
      Object.assign(line, { cut: false, losesAnswers: true });

      await expectDone();
      expect(calls.length).toBe(10);
      expect((await dataOf(engine, "note.taken")).length).toBe(10);
    });

    test("that pass on the refusal of a call of their own lose no attempt", async () => {
      const { engine, go, errors, expectDone } = await tenRunning((_, host) =>
        host.append(noted()),
      );
      const lower = await fence(engine);

      go.open();
      await expect.poll(() => errors.length).toBeGreaterThanOrEqual(10);
      await lower();

      await expectDone();
    });
  });

  test.each([
    ["has returned", "completed", (call) => call.finish()],
    ["is still running", "open", () => {}],
  ])("a stop during a short fence costs a handler that %s no attempt", async (_, status, end) => {
    const { engine, start, items } = await workersOn(store, { a: {} }, (same) => same);
    const { handler, called } = holding();
    const { worker, errors } = start(handler);
    const call = await called(1);
    const lower = await fence(engine);
    end(call);
    if (status === "completed") await expect.poll(() => errors).not.toEqual([]);

    const [before, stopped] = [errors.length, worker.stop()];
    await expect.poll(() => errors.length).toBeGreaterThan(before);
    await lower();
    await stopped;

    expect(await items.get("a")).toMatchObject({ status, attempts: 0, lease: null });
  });

  test("an outage that validate passes on, even inside an AggregateError, fails nothing", async () => {
    const line = link();
    const { engine, host } = await workersOn(store, {}, line.wrap);
    const validate = async () => {
      line.cut = line.failures === 0;
      await Promise.any([host.items.get("a")]).finally(() => Object.assign(line, { cut: false }));
    };
    await engine.runs.start({ id: "r", steps: [{ id: "a", effect: "mutating" }] });

    const executor = { dispatch: () => 1, observe: () => ({ kind: "succeeded" }), validate };
    host.workers.runs({ owner: "host:w", pollMs: 10 }, executor);

    expect((await engine.runs.settled("r")).status).toBe("completed");
    expect(line.failures > 0).toBe(true);
  });

  test("a fence comes down although the link is cut as its callback ends", async () => {
    const line = link();
    const { engine, host } = await workersOn(store, {}, line.wrap);

    const maintained = host.maintenance(() => Object.assign(line, { cut: true }).cut);
    await line.felt(2);
    line.cut = false;
    await maintained;

    expect((await engine.status()).maintenance).toBeNull();
  });

  test("the handlers of two consumers may await each other's stop", async () => {
    const { engine } = await workOn(store, { a: {} });
    const [arrived, both] = [new Set(), gate()];

    const consumers = ["a", "b"].map((name) =>
      engine.consume({ name }, async () => {
        if (arrived.add(name).size === 2) both.open();
        await both.opened;
        await Promise.all(consumers.map((one) => one.stop()));
      }),
    );

    expect(await Promise.all(consumers.map(({ done }) => done))).toHaveLength(2);
  });

  test("a dispatch that awaits its worker's stop still has its receipt stored", async () => {
    const { engine } = await workOn(store);
    await engine.runs.start({ id: "r", steps: [{ id: "a", effect: "mutating" }] });

    const worker = engine.workers.runs(
      { owner: "host:w", graceMs: 60_000 },
      { dispatch: () => worker.stop().then(() => "receipt"), observe: () => ({ kind: "running" }) },
    );

    await expect
      .poll(async () => (await engine.runs.attempts("r")).rows)
      .toMatchObject([{ receipt: "receipt" }]);
  });

  test("another store's outage is the handler's own failure", async () => {
    const { start, until } = await workersOn(store, { a: { retry: { maxAttempts: 1 } } });

    start(() => Promise.reject(new FoldworkError("busy", "elsewhere")));

    await until("a", { status: "failed", reason: "elsewhere" });
  });

  test("a claim whose answer is lost is worked on, under its own lease", async () => {
    const line = link();
    const { engine, items, start, until } = await workersOn(store, {}, line.wrap);
    start(() => {});
    await items.create({ id: "warm", title: "Warm" });
    await until("warm", { status: "completed" });

    await items.create({ id: "a", title: "A" });
    line.losesAnswers = true;

    await until("a", { status: "completed", attempts: 0 });
    expect(await dataOf(engine, "item.claimed")).toHaveLength(2);
  });

  test.each([
    ["is lowered", (_, lower) => lower()],
    ["is ended by an operator", (engine) => engine.endMaintenance()],
  ])("leases get back the time of a fence that %s", async (_, end) => {
    const {
      engine,
      items,
      outbox = engine.outbox,
      clock,
      lease,
      inMs,
    } = await workOn(store, { a: {} });
    const { token } = await lease("a", { leaseMs: 10_000 });
    await outbox.enqueue({ key: "t", target: { backend: "mail" } });
    await outbox.claim({ owner: "host:a", leaseMs: 10_000 });
    clock.advance(4000);
    const lower = await fence(engine, { leaseMs: 3_600_000 });

    clock.advance(60_000);
    await end(engine, lower);

    expect(await items.claimNext({ owner: "agent:b" })).toBeUndefined();
    expect(await outbox.claim({ owner: "host:b" })).toEqual([]);
    expect((await items.get("a")).lease).toMatchObject({ token, expiresAt: inMs(6000) });
    await lower();
  });

  test("an occurrence of a paused schedule gets back the time of a fence too", async () => {
    const { engine, clock, inMs } = await workOn(store);
    const { schedules } = engine.scope({ realm: "acme" });
    const trigger = { kind: "interval", everyMs: 3_600_000 };
    await schedules.create({ id: "s", trigger, target: { kind: "handler", name: "job" } });
    const [{ key, lease }] = await schedules.claim({ owner: "host:a", leaseMs: 10_000 });
    await schedules.dispatch(key, { token: lease.token });
    await schedules.pause("s");
    const lower = await fence(engine, { leaseMs: 3_600_000 });

    clock.advance(60_000);
    await lower();

    const { rows } = await schedules.occurrences({ phase: "dispatching" });
    expect(rows).toMatchObject([{ lease: { token: lease.token, expiresAt: inMs(10_000) } }]);
  });

  test("a handler that is cut off past its lease is aborted by its own deadline", async () => {
    const line = link();
    const { start, clock, items } = await workersOn(store, { a: {} }, line.wrap);
    const { handler, called } = holding();
    start(handler, { leaseMs: 1000 });
    const { signal, finish } = await called(1);

    line.cut = true;
    clock.advance(1000);
    await items.claimNext({ owner: "agent:b" });

    await expect.poll(() => signal.reason?.code).toBe("lease_lost");
    line.cut = false;
    finish();
  });

  test("feeds, watches and consumers wait out a full pooler", async () => {
    const line = link({ transient: true });
    const { engine, host, items } = await workersOn(store, { a: {} }, line.wrap);
    const types = ["item.created"];
    const [fed, watched, consumed] = [
      record(host.feed({ types })),
      record(host.watch((view) => view.items.readyCount())),
      [],
    ];
    const consumer = host.consume({ name: "c", types, retry: { maxAttempts: 1 } }, ({ seq }) =>
      consumed.push(seq),
    );
    await consumer.waitFor();

    line.cut = true;
    await items.create({ title: "B" });
    await line.felt(6);
    line.cut = false;

    await expect
      .poll(() => [fed.values.length, watched.values.at(-1), consumed.length])
      .toEqual([2, 2, 2]);
    expect((await engine.consumers.list()).rows).toMatchObject([{ fault: null }]);
  });

  test("closing the engine while maintenance waits for the lock leaves no fence", async () => {
    const { site, engine } = await workOn(store);
    const other = await site.open();
    const [held, over] = [gate(), gate()];
    const holder = engine.transaction(() => {
      held.open();
      return over.opened;
    });
    await held.opened;

    const maintained = other.maintenance(() => "ran").catch(({ code }) => code);
    const closed = other.close();
    over.open();
    await Promise.all([holder, closed]);

    expect(await maintained).toBe("closed");
    expect((await engine.status()).maintenance).toBe(null);
  });

  test.each([
    ["its worker's stop", ({ worker }) => worker.stop({ graceMs: 60_000 })],
    ["the engine's close", ({ host }) => host.close()],
  ])("a handler that awaits %s ends, and its work is completed", async (_, stop) => {
    const { start, until, host } = await workersOn(store, { a: {} }, (same) => same);

    const { worker } = start(() => stop({ worker, host }), { graceMs: 60_000 });

    await until("a", { status: "completed" });
    await worker.stop();
  });

  test("a consumer's handler may await its stop", async () => {
    const { engine } = await workOn(store, { a: {} });

    const consumer = engine.consume({ name: "c" }, () => consumer.stop());

    await consumer.done;
    expect((await engine.consumers.list()).rows).toMatchObject([{ checkpoint: 1, holder: null }]);
  });
});

describe.each(stores.filter(({ name }) => name === "PostgreSQL"))("on $name", (store) => {
  test.each([3_600_000, -3_600_000])(
    "renewal goes on when the host's clock steps by %d ms",
    async (stepMs) => {
      const { engine, items } = await workOn(store, { a: {} }, { clock: undefined });
      const { handler, called } = holding();
      queues[0].start(engine, handler, { leaseMs: 600 });
      const { signal, finish } = await called(1);
      const { now } = Date;
      const stepped = vi.spyOn(Date, "now").mockImplementation(() => now() + stepMs);
      onTestFinished(() => stepped.mockRestore());
      const renewals = async () => (await dataOf(engine, "item.renewed")).length;

      await expect.poll(renewals).toBeGreaterThan((await renewals()) + 2);

      expect(signal.aborted).toBe(false);
      expect((await items.get("a")).attempts).toBe(0);
      finish();
    },
  );
});
