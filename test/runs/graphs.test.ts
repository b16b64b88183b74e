import { describe, expect, test } from "vitest";
import { range } from "../support/observe.ts";
import { drive, reads, runsOn, step, succeeded, writes } from "../support/runs.ts";
import { stores } from "../support/stores.ts";

const failed = { kind: "failed", reason: "broke" };
const needing = (id, ...needs) => step(id, { needs });

describe.each(stores)("the graphs of runs on $name", (store) => {
  test("a step starts once all it needs has succeeded, and is given their outputs", async () => {
    const { drive } = await runsOn(store);
    const run = await drive([step("c", { needs: ["a", "b"], input: 3 }), step("a"), step("b")]);

    expect(await run.prepare()).toEqual(["a", "b"]);
    await run.say("a", succeeded(1));
    expect(await run.prepare()).toEqual([]);
    await run.say("b", succeeded(2));
    expect(await run.prepare()).toEqual(["c"]);
    await run.say("c", succeeded());

    expect(run.requests.c).toMatchObject({ input: 3, needs: { a: 1, b: 2 }, attempt: 1 });
    expect(await run.get()).toMatchObject({ status: "completed", reason: null, lease: null });
  });

  test("a retry waits for its time under a new dispatch id, until the run's cap", async () => {
    const { drive, clock } = await runsOn(store);
    const run = await drive([step("a", { retry: { jitter: 0 } })], { retryCap: 2 });
    await run.prepare();
    const first = run.idOf("a");

    await run.say("a", { kind: "retryable_failure" });
    clock.advance(999);
    expect(await run.prepare()).toEqual([]);
    clock.advance(1);
    expect(await run.prepare()).toEqual(["a"]);
    await run.say("a", { kind: "retryable_failure", reason: "again" });

    expect(run.idOf("a")).not.toBe(first);
    expect(await run.get()).toMatchObject({ status: "failed", reason: 'step "a" failed: again' });
  });

  test("an attempt that pauses its run uses up no retry", async () => {
    const { runs, drive } = await runsOn(store);
    const run = await drive([step("a", { retry: { maxAttempts: 2 } })]);
    await run.prepare();
    await run.say("a", { kind: "paused" });
    await runs.resume(run.id);
    await run.prepare();

    await run.say("a", { kind: "retryable_failure" });

    expect(await runs.step(run.id, "a")).toMatchObject({ status: "retrying", failures: 1 });
  });

  test("steps that fail together are tried again at different times", async () => {
    const { runs, drive } = await runsOn(store);
    const run = await drive([step("a"), step("b")]);

    for (const label of await run.prepare()) await run.say(label, { kind: "retryable_failure" });

    const [a, b] = (await runs.steps(run.id)).rows;
    expect(a.retryAt).not.toBe(b.retryAt);
  });

  test("wait_all lets independent steps finish, and fail_fast cancels them", async () => {
    const { drive } = await runsOn(store);
    const steps = [step("a"), step("b"), needing("c", "a"), needing("d", "b")];
    const [patient, fast] = [await drive(steps), await drive(steps, { onFailure: "fail_fast" })];

    for (const run of [patient, fast]) {
      await run.prepare();
      await run.say("a", failed);
    }

    expect((await fast.attempt("b")).status).toBe("cancelling");
    expect((await fast.get()).status).toBe("running");
    for (const run of [patient, fast]) await run.say("b", succeeded());
    expect(await patient.prepare()).toEqual(["d"]);
    await patient.say("d", succeeded());
    const both = { a: "failed", b: "succeeded", c: "skipped" };
    expect(await patient.statuses()).toEqual({ ...both, d: "succeeded" });
    expect(await fast.statuses()).toEqual({ ...both, d: "skipped" });
    expect((await patient.get()).status).toBe("failed");
    expect((await fast.get()).status).toBe("failed");
  });

  test("a fan-out starts in order up to its concurrency, and its output keeps that order", async () => {
    const { runs, drive } = await runsOn(store);
    const fanOut = { from: "list", concurrency: 2 };
    const run = await drive([step("list"), step("each", { fanOut }), needing("sum", "each")]);
    await run.prepare();
    await run.say("list", succeeded(["x", "y", "z"]));

    expect(await run.prepare()).toEqual(["each.0", "each.1"]);
    await run.say("each.1", succeeded("Y"));
    expect(await run.prepare()).toEqual(["each.2"]);
    expect(await runs.step(run.id, "each")).toMatchObject({
      status: "running",
      fanOut: { total: 3, pending: 0, inFlight: 2, succeeded: 1 },
    });
    await run.say("each.2", succeeded("Z"));
    expect(await run.prepare()).toEqual([]);
    await run.say("each.0", succeeded("X"));
    await run.prepare();

    expect(run.requests["each.2"].item).toBe("z");
    expect(run.requests["each.2"].needs).toEqual({});
    expect(run.requests.sum.needs).toEqual({ each: ["X", "Y", "Z"] });
    expect(await runs.output(run.id, "each")).toEqual(["X", "Y", "Z"]);
    expect((await run.get()).members).toBe(3);
  });

  test.each([
    [[], "completed"],
    ["no array", "failed"],
  ])("a fan-out over %j leaves its run %s at once", async (output, status) => {
    const { drive } = await runsOn(store);
    const run = await drive([step("list"), step("each", { fanOut: { from: "list" } })]);
    await run.prepare();

    await run.say("list", succeeded(output));

    expect((await run.get()).status).toBe(status);
  });

  test("a fan-out that fails fast cancels its own members and no other step", async () => {
    const { runs, drive } = await runsOn(store);
    const fanOut = { items: [1, 2, 3], concurrency: 2, onFailure: "fail_fast" };
    const run = await drive([step("each", { fanOut }), step("other")]);
    await run.prepare();

    await run.say("each.0", failed);
    expect((await run.attempt("each.1")).status).toBe("cancelling");
    expect(await run.prepare()).toEqual([]);
    expect((await runs.step(run.id, "each")).fanOut).toMatchObject({ pending: 0, inFlight: 1 });
    await run.say("each.1", { kind: "cancelled" });

    const { rows } = await runs.members(run.id, "each");
    expect(rows.map(({ status }) => status)).toEqual(["failed", "cancelled", "skipped"]);
    expect(rows.map(({ seq }) => seq - rows[0].seq)).toEqual([0, 1, 2]);
    expect(await run.statuses()).toEqual({ each: "failed", other: "running" });
    expect((await run.attempt("other")).status).toBe("prepared");
  });

  test("a step removed in flight is cancelled, keeps its resource till then, and fails nothing", async () => {
    const { runs, drive } = await runsOn(store);
    const run = await drive([step("a", writes("db")), needing("b", "a")]);
    await run.prepare();

    await runs.edit(run.id, {
      expectedGraphRevision: 1,
      remove: ["a"],
      add: [step("c", writes("db"))],
      rewire: [{ id: "b", needs: [] }],
    });

    expect(await run.prepare()).toEqual(["b"]);
    expect((await run.attempt("a")).status).toBe("cancelling");
    await run.say("a", failed);
    expect(await run.prepare()).toEqual(["c"]);
    for (const label of ["b", "c"]) await run.say(label, succeeded());
    expect(await run.get()).toMatchObject({ status: "completed", graphRevision: 2 });
  });

  test("a rewired step waits for its new needs, and is given their outputs", async () => {
    const { runs, drive } = await runsOn(store);
    const run = await drive([step("a"), step("b"), needing("c", "a")]);
    await run.prepare();

    await runs.edit(run.id, { expectedGraphRevision: 1, rewire: [{ id: "c", needs: ["b"] }] });

    await run.say("a", succeeded(1));
    expect(await run.prepare()).toEqual([]);
    await run.say("b", succeeded(2));
    await run.prepare();
    expect(run.requests.c.needs).toEqual({ b: 2 });
  });

  test("readers share a resource, a step takes all of its own or none, and namespaces are apart", async () => {
    const { runs, engine } = await runsOn(store);
    const readers = await drive(runs, [step("a", reads("db")), step("b", reads("db"))]);
    const run = await drive(runs, [step("both", writes("log", "db")), step("log", reads("log"))]);
    const apart = await drive(engine.scope({ namespace: "b" }).runs, [step("x", writes("db"))]);

    expect(await readers.prepare()).toEqual(["a", "b"]);
    expect(await apart.prepare()).toEqual(["x"]);
    expect(await run.prepare()).toEqual(["log"]);
    await run.say("log", succeeded());
    await readers.say("a", succeeded());
    expect(await run.prepare()).toEqual([]);
    await readers.say("b", succeeded());
    expect(await run.prepare()).toEqual(["both"]);
  });

  test("a step that names a resource twice does not stand in its own way", async () => {
    const { drive, engine } = await runsOn(store);
    const resources = [...writes("db", "db").resources, ...reads("db").resources];
    const run = await drive([step("a", { resources }), step("b", reads("db"))]);

    expect(await run.prepare()).toEqual(["a"]);
    await run.say("a", succeeded());

    expect(await run.prepare()).toEqual(["b"]);
    expect((await engine.verify()).ok).toBe(true);
  });

  test("a run that waits for very many resources goes on when any one comes free", async () => {
    const { runs, drive, clock } = await runsOn(store);
    const steps = range(1, 101).map((number) => step(`s${number}`, writes(`s${number}`)));
    const [holder, run] = [await drive(steps, { concurrency: 101 }), await drive(steps)];
    await holder.prepare();
    await run.prepare();
    const { waitsFor } = await runs.release(run.id, { token: run.token });
    const unlisted = steps.find(({ id }) => !waitsFor.some(({ name }) => name === id));

    await holder.say(unlisted.id, succeeded());
    clock.advance(5000);

    expect(await runs.claimNext({ owner: "host:b" })).toMatchObject({ id: run.id });
  });

  test("the longest names are carried through a whole run", async () => {
    const { engine, clock } = await runsOn(store);
    const long = (letter) => letter.repeat(256);
    const { runs } = engine.scope({ realm: long("r"), namespace: long("n") });
    const each = step(long("b"), { fanOut: { from: long("a") }, ...writes(long("w")) });
    const run = await drive(runs, [step(long("a")), each], { id: long("i") });
    const finishNext = async (observation) => run.say((await run.prepare())[0], observation);

    await finishNext(succeeded([1, 2]));
    await finishNext({ kind: "retryable_failure" });
    clock.advance(2000);
    await finishNext(succeeded());
    await finishNext(succeeded());

    expect((await run.get()).status).toBe("completed");
    expect((await runs.history(run.id)).rows.at(-1).type).toBe("run.closed");
  });

  test("a bad graph is refused with the cause, and changes nothing", async () => {
    const { runs, refused } = await runsOn(store);
    const start = (code, ...steps) => refused(code, () => runs.start({ id: "r", steps }));

    const cycle = await start("cycle", needing("a", "b"), needing("b", "c"), needing("c", "b"));
    const unknown = await start("invalid_input", step("a"), needing("b", "a", "typo"));
    await start("cycle", step("a", { fanOut: { from: "a" } }));
    await start("invalid_input", step("a"), step("a"));
    await start("invalid_input", { id: "a" });
    await start("invalid_input", step("a", { need: [] }));
    await start("invalid_input", step("a", { fanOut: {} }));
    await start("limit_exceeded", step("a"), step("b", { input: "x".repeat(2 ** 20) }));

    expect(cycle.details.path).toEqual(["b", "c", "b"]);
    expect(unknown.message).toContain('step "b" needs "typo"');
    expect(await runs.get("r")).toBeUndefined();
  });

  test("a bad edit, receipt, token or repair is refused with the cause, and changes nothing", async () => {
    const { runs, drive, refused } = await runsOn(store);
    const run = await drive([step("done"), step("a"), needing("b", "a"), needing("c", "b")]);
    await run.prepare();
    await run.say("done", succeeded());
    const edit = (code, change) =>
      refused(code, () => runs.edit(run.id, { expectedGraphRevision: 1, ...change }));
    const [a, huge, token] = [run.idOf("a"), "x".repeat(64 * 1024), run.token + 1];
    const repair = (outcome) => () => runs.repair(a, { outcome, reason: "looked" });

    await edit("stale_revision", { expectedGraphRevision: 2, add: [step("d")] });
    await edit("cycle", { rewire: [{ id: "b", needs: ["c"] }] });
    await edit("conflict", { add: [step("a")] });
    await edit("invalid_input", { add: [step("d")], remove: ["b"] });
    await edit("illegal_transition", { remove: ["done"] });
    await edit("illegal_transition", { add: [step("d")], rewire: [{ id: "a", needs: ["d"] }] });
    await edit("not_found", { remove: ["typo"] });
    const oversized = await refused("limit_exceeded", () => runs.recordReceipt(a, huge));
    await refused("limit_exceeded", () => runs.observe(a, succeeded(), { receipt: huge }));
    await refused("not_found", () => runs.observe("typo", succeeded()));
    await refused("lease_lost", () => runs.recordReceipt(a, 1, { token }));
    await refused("lease_lost", () => runs.observe(a, succeeded(), { token }));
    await refused("lease_lost", () => runs.prepare(run.id, { token }));
    await refused("conflict", () => runs.start({ id: run.id, steps: [] }));
    await refused("illegal_transition", repair("failed"));
    await run.say("a", { kind: "unknown" });
    await runs.cancel(run.id);
    await refused("illegal_transition", repair("retry"));
    await refused("illegal_transition", () => runs.pause(run.id));
    await edit("illegal_transition", { add: [step("d")] });

    expect(oversized.message).toMatch(/receipt.*65,?536/);
    expect(await run.attempt("a")).not.toHaveProperty("receipt");
  });
});
