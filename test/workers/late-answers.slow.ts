// A commit lands, and its answer comes only after the lease has run out.
import { describe, expect, test } from "vitest";
import { beforeWrite, intercepted } from "../support/intercept.js";
import { gate, record } from "../support/observe.ts";
import { dataOf, queues } from "../support/queues.ts";
import { stores } from "../support/stores.ts";
import { workersOn } from "../support/workers.ts";

const settings = { owner: "host:late", leaseMs: 1000 };

describe.each(stores)("on $name", (store) => {
  /** The host hears nothing from the store once it has committed an event of this type. */
  async function silentAfter(type) {
    const [landed, answered] = [gate(), gate()];
    let isSilent = false;
    const note = (events) => {
      isSilent ||= events.some((event) => event.type === type);
    };
    const wrap = (inner) =>
      intercepted(beforeWrite(inner, "append", note), (connection) => {
        const late =
          (name) =>
          async (...parts) => {
            const result = await connection[name](...parts);
            if (isSilent && name === "write") landed.open();
            if (isSilent) await answered.opened;
            return result;
          };
        const readInOneTrip = connection.readInOneTrip && late("readInOneTrip");
        return { write: late("write"), read: late("read"), readInOneTrip };
      });
    const { engine, host, clock } = await workersOn(store, {}, wrap);
    async function outlast(errors) {
      await landed.opened;
      clock.advance(2000);
      await expect.poll(() => errors).toMatchObject([{ code: "lease_lost" }]);
    }
    return { engine, host, outlast, answer: answered.open };
  }

  test("a schedule's handler does not start on what another has done", async () => {
    const { engine, host, outlast, answer } = await silentAfter("occurrence.dispatched");
    const { add, start, done } = queues.find(({ kind }) => kind === "schedules");
    await add(engine, "s", 2);
    const owners = [];
    const handler = ({ lease }) => void owners.push(lease.owner);
    const { worker, errors } = start(host, handler, { ...settings, graceMs: 60_000 });
    await outlast(errors);
    start(engine, handler);
    await expect.poll(() => dataOf(engine, done)).toHaveLength(1);

    answer();
    await worker.stop();

    expect(owners).toEqual(["agent:w"]);
  });

  async function lateCoordinator() {
    const { engine, host, outlast, answer } = await silentAfter("run.attempt_prepared");
    await engine.runs.start({ id: "r", steps: [{ id: "a", effect: "mutating" }] });
    const sent = [];
    const executor = {
      dispatch: ({ step }) => sent.push(step),
      observe: () => ({ kind: "succeeded" }),
    };
    const worker = host.workers.runs({ ...settings, pollMs: 10 }, executor);
    await outlast(record(worker.errors).values);
    return { engine, worker, executor, sent, answer };
  }

  test("a mutating step is not dispatched after another coordinator has given it up", async () => {
    const { engine, worker, executor, sent, answer } = await lateCoordinator();
    engine.workers.runs({ owner: "host:next", pollMs: 10 }, executor);
    await expect.poll(() => dataOf(engine, "run.repair_required")).toHaveLength(1);

    answer();
    await worker.stop();

    expect(sent).toEqual([]);
  });

  test("a mutating step is dispatched if nobody has taken its run", async () => {
    const { engine, sent, answer } = await lateCoordinator();

    answer();

    expect((await engine.runs.settled("r")).status).toBe("completed");
    expect(sent).toEqual(["a"]);
  });
});
