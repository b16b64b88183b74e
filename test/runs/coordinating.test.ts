import { describe, expect, test } from "vitest";
import { drive, reads, runsOn, step, succeeded, writes } from "../support/runs.ts";
import { collect, stores } from "../support/stores.ts";
import { typesOf } from "../support/work.ts";

const owner = "host:b";

describe.each(stores)("coordinating a run on $name", (store) => {
  test("no more attempts are in flight than its concurrency", async () => {
    const { drive } = await runsOn(store);
    const run = await drive(
      [..."abcd"].map((id) => step(id)),
      { concurrency: 2 },
    );

    expect(await run.prepare()).toEqual(["a", "b"]);
    expect(await run.prepare()).toEqual([]);
    await run.say("a", succeeded());
    expect(await run.prepare()).toEqual(["c"]);
  });

  test("a run of the same id has the same dispatch ids only with the same steps, on a log that began alike", async () => {
    const idFor = async (input, laterMs = 0) => {
      const { drive, clock } = await runsOn(store);
      clock.advance(laterMs);
      const run = await drive([{ ...step("a"), input }], { id: "r" });
      await run.prepare();
      return run.idOf("a");
    };

    const first = await idFor(1);

    expect(first).toMatch(/^[0-9a-f]{32}$/);
    expect(await idFor(1)).toBe(first);
    expect(await idFor(2)).not.toBe(first);
    expect(await idFor(1, 1)).not.toBe(first);
  });

  test("a run that was lost with a log's end gets its dispatch ids again", async () => {
    const [lost, restored] = [await runsOn(store), await runsOn(store)];
    await lost.engine.items.create({ title: "In the backup" });
    await restored.engine.restore(await collect(lost.engine.export()));
    restored.clock.advance(60_000);
    const ids = [];

    for (const { drive } of [lost, restored]) {
      const run = await drive([step("a")], { id: "r" });
      await run.prepare();
      ids.push(run.idOf("a"));
    }

    expect(ids[1]).toBe(ids[0]);
  });

  test("a held run cannot be claimed until its lease, as renewed, has run out", async () => {
    const { runs, drive, clock, refused, eventsOf } = await runsOn(store);
    const { id, token } = await drive([step("a")]);
    const { lease } = await runs.renew(id, { token, leaseMs: 90_000 });
    expect(await eventsOf(() => runs.renew(id, { token, leaseMs: 1 }))).toEqual([]);
    clock.advance(89_999);

    const error = await refused("illegal_transition", () => runs.claim(id, { owner }));

    expect(error.details).toEqual({ lease });
    clock.advance(1);
    expect((await runs.claim(id, { owner })).lease.owner).toBe(owner);
  });

  test("the run that has had work the longest is claimed first", async () => {
    const { runs } = await runsOn(store);
    for (const id of ["z", "a"]) await runs.start({ id, steps: [step("a")] });
    expect((await runs.get("a")).waitsFor).toEqual([]);

    expect((await runs.claimNext({ owner })).id).toBe("z");
  });

  test("a run that waits for a retry can be claimed by name, and is not announced early", async () => {
    const { runs, drive, eventsOf } = await runsOn(store);
    const run = await drive([step("a")]);
    await run.prepare();
    await run.say("a", { kind: "retryable_failure" });
    await runs.release(run.id, { token: run.token });

    expect(typesOf(await eventsOf(() => runs.claim(run.id, { owner })))).toEqual(["run.claimed"]);
  });

  test("a run whose resource is free is not kept behind one that waits for another", async () => {
    const { runs } = await runsOn(store);
    const holder = await drive(runs, [step("x", writes("x")), step("y", writes("y"))]);
    await holder.prepare();
    for (const id of ["x", "y"]) {
      const run = await drive(runs, [step("a", reads(id))], { id });
      await run.prepare();
      await runs.release(id, { token: run.token });
    }

    await holder.say("y", succeeded());

    expect(await runs.claimNext({ owner })).toMatchObject({ id: "y", waitsFor: [] });
  });

  test("neither a pause nor a resume hides a needed repair, and twice is the same as once", async () => {
    const { runs, drive, eventsOf } = await runsOn(store);
    const run = await drive([step("a")]);
    await run.prepare();
    await run.say("a", { kind: "unknown" });

    for (const action of ["pause", "resume"]) {
      expect((await runs[action](run.id)).status).toBe("repair_required");
      expect(await eventsOf(() => runs[action](run.id))).toEqual([]);
    }
  });

  test("a run stays open until a removed step's attempt settles, and then takes no command", async () => {
    const { runs, drive, refused } = await runsOn(store);
    const run = await drive([step("a")], { id: "r" });
    await run.prepare();

    const edited = await runs.edit("r", { expectedGraphRevision: 1, remove: ["a"] });
    await run.say("a", { kind: "cancelled" });

    expect(edited.status).toBe("running");
    expect((await run.get()).status).toBe("completed");
    await refused("illegal_transition", () => runs.pause("r"));
    await refused("illegal_transition", () => runs.resume("r"));
    const { message } = await refused("illegal_transition", () => runs.claim("r", { owner }));
    expect(message).toContain('run "r" is completed');
  });

  test("a step that waits for its retry has not finished, so it can be removed or skipped", async () => {
    const { runs, drive } = await runsOn(store);
    const run = await drive([step("a"), step("b")]);
    for (const label of await run.prepare()) await run.say(label, { kind: "retryable_failure" });

    await runs.edit(run.id, { expectedGraphRevision: 1, remove: ["b"] });

    expect((await runs.cancel(run.id)).status).toBe("cancelled");
    expect(await run.statuses()).toEqual({ a: "skipped", b: "removed" });
  });

  test.each([
    ["failed", 'step "a" failed'],
    ["cancelled", 'step "a" failed: it was cancelled'],
  ])("an attempt that is %s without a word gives its run a reason", async (kind, reason) => {
    const { drive } = await runsOn(store);
    const run = await drive([step("a")]);
    await run.prepare();

    await run.say("a", { kind });

    expect(await run.get()).toMatchObject({ status: "failed", reason });
  });
});
