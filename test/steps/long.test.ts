import { defineJob, FinalError } from "foldwork";
import { describe, expect, test } from "vitest";
import { range } from "../support/observe.ts";
import { stores } from "../support/stores.ts";

describe.each(stores)("a long workflow on $name", (store) => {
  /** A job with 100 finished steps, which has then been woken once and waits again. */
  async function waiting(rest) {
    const site = await store.site();
    const engine = await site.open();
    const seen = { starts: 0 };
    const define = () =>
      defineJob({
        name: "long",
        async run(_, context) {
          seen.starts++;
          const { step } = context;
          const outputs = await Promise.all(
            range(1, 100).map((n) => step.run(`s${n}`, () => `secret ${n}`)),
          );
          await step.waitFor("first");
          return rest(context, outputs);
        },
      });
    const job = define();
    const work = async (on = engine, code = job) => {
      const worker = on.workers.jobs({ owner: "w" }, [code]);
      await worker.untilIdle();
      await worker.stop();
    };
    const signal = async (name, ...where) => {
      await engine.jobs.signal("a", name, name);
      await work(...where);
    };
    await engine.jobs.enqueue(job, undefined, { id: "a" });
    await work();
    await signal("first");
    expect(seen.starts).toBe(2);
    return { site, engine, job, define, seen, work, signal };
  }

  const twoWaits = async ({ step }) => [await step.waitFor("x"), await step.waitFor("y")];

  test("goes on at each wake without a replay", async () => {
    const { site, engine, seen, signal, work } = await waiting(async (context) => {
      await context.step.sleep("nap", 1000);
      return twoWaits(context);
    });
    site.clock.advance(1000);
    await work();
    await signal("x");
    await signal("y");
    expect(await engine.items.get("a")).toMatchObject({ status: "completed", output: ["x", "y"] });
    expect(seen.starts).toBe(2);
  });

  test("takes up what another process did with it meanwhile", async () => {
    const { site, engine, seen, signal } = await waiting(twoWaits);
    await signal("x", await site.open());
    await signal("y");
    expect((await engine.items.get("a")).output).toEqual(["x", "y"]);
    expect(seen.starts).toBe(3);
  });

  test("is replayed by other code, and after its job was changed", async () => {
    const { engine, define, seen, signal } = await waiting(async (context) => {
      await twoWaits(context);
      return context.item.title;
    });
    const deployed = define();
    await signal("x", engine, deployed);
    expect(seen.starts).toBe(3);
    await engine.items.update("a", { title: "Changed" });
    await signal("y", engine, deployed);
    expect(seen.starts).toBe(4);
    expect((await engine.items.get("a")).output).toBe("Changed");
  });

  test("is replayed after anything was forgotten", async () => {
    const { engine, seen, signal } = await waiting(twoWaits);
    await engine.scope({ realm: "gone" }).items.create({ title: "Gone" });
    await engine.eraseRealm("gone");
    await signal("x");
    expect(seen.starts).toBe(3);
  });

  test("sees the lease and the signal of its current claim", async () => {
    let during;
    const { engine, job } = await waiting(async ({ step, item, signal }) => {
      await step.waitFor("x");
      during = { token: item.lease.token, signal };
      await new Promise((resolve) => signal.addEventListener("abort", resolve));
    });
    await engine.jobs.signal("a", "x");
    engine.workers.jobs({ owner: "w" }, [job]);
    await expect.poll(() => during).toBeDefined();
    expect(during.token).toBe((await engine.items.get("a")).lease.token);
    expect(during.signal.aborted).toBe(false);
    await engine.items.close("a", { status: "cancelled", force: true });
    await expect.poll(() => during.signal.aborted).toBe(true);
  });

  test("is replayed if it has read its lease outside a step", async () => {
    const { engine, seen, signal } = await waiting(async ({ step, item }) => {
      const { token } = item.lease;
      await step.waitFor("x");
      await step.run("renew", () => engine.items.renew("a", { token, leaseMs: 90_000 }));
    });
    await signal("x");
    expect((await engine.items.get("a")).status).toBe("completed");
    expect(seen.starts).toBe(3);
  });

  test("undoes the steps of earlier claims when it fails", async () => {
    const undone = [];
    const { engine, signal } = await waiting(async ({ step }) => {
      await step.run("book", () => "room", { undo: (booked) => void undone.push(booked) });
      await step.waitFor("x");
      throw new FinalError("no");
    });

    await signal("x");
    expect((await engine.items.get("a")).status).toBe("failed");
    expect(undone).toEqual(["room"]);
  });

  test("may not wait for a job's result in a later claim either", async () => {
    const { engine, signal } = await waiting(async ({ step }) => {
      await step.waitFor("x");
      return engine.jobs.result("long", "a").catch((error) => error.code);
    });
    await signal("x");
    expect((await engine.items.get("a")).output).toBe("invalid_input");
  });
});
