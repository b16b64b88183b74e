import { describe, expect, test } from "vitest";
import { drive, noting, runsOn, step, succeeded, writes } from "../support/runs.ts";
import { sized } from "../support/sizes.ts";
import { stores } from "../support/stores.ts";

// A row is an attempt's status and a column an observation. A cell is the status that follows:
// `=` for the same with no event, `!` for a conflict, and `x/y` where a read-only attempt differs.
const unasked = table(`
                  admitted running deferred succeeded retryable_failure failed paused cancelled unknown
  prepared        admitted running =        succeeded failed            failed paused cancelled repair_required
  admitted        =        running =        succeeded failed            failed paused cancelled repair_required
  running         admitted =       =        succeeded failed            failed paused cancelled repair_required
  repair_required =        =       =        succeeded failed            failed paused cancelled =
  succeeded       =        =       =        =         !                 !      !      !         =
  failed          =        =       =        !         =                 =      !      !         =
  paused          =        =       =        !         !                 !      =      !         =
  cancelled       =        =       =        !         !                 !      !      =         =
`);

// Here the run was cancelled first. That makes the first three rows `cancelling`.
const asked = table(`
                  admitted running deferred succeeded retryable_failure failed paused cancelled unknown
  prepared        =        =       =        succeeded failed            failed paused cancelled repair_required/cancelled
  admitted        =        =       =        succeeded failed            failed paused cancelled repair_required/cancelled
  running         =        =       =        succeeded failed            failed paused cancelled repair_required/cancelled
  repair_required =        =       =        succeeded failed            failed paused cancelled =/cancelled
  succeeded       =        =       =        =         !                 !      !      !         =
  failed          =        =       =        !         =                 =      !      !         =
  paused          =        =       =        !         !                 !      =      !         =
  cancelled       =        =       =        !         !                 !      !      =         =
`);

// What an observation that settles an attempt makes of its step, a step that needs it, and the run.
const sequels = {
  succeeded: { unasked: "succeeded pending running", asked: "succeeded skipped cancelled" },
  retryable_failure: { unasked: "retrying pending running", asked: "failed skipped cancelled" },
  failed: { unasked: "failed skipped failed", asked: "failed skipped cancelled" },
  paused: { unasked: "pending pending paused", asked: "cancelled skipped cancelled" },
  cancelled: { unasked: "failed skipped failed", asked: "cancelled skipped cancelled" },
  unknown: { asked: "cancelled skipped cancelled" },
};

function table(text) {
  const [kinds, ...rows] = text
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/ +/));
  return rows.flatMap(([status, ...cells]) =>
    kinds.map((kind, column) => ({ status, kind, cell: cells[column] })),
  );
}

const ends = ["succeeded", "failed", "paused", "cancelled"];

async function reach(runs, status, effect, cancelled) {
  const run = await drive(runs, [step("a", { effect }), step("b", { needs: ["a"] })]);
  await run.prepare();
  if (status !== "prepared") await runs.recordReceipt(run.idOf("a"), "receipt");
  if (status === "running") await run.say("a", { kind: "running" });
  if (status === "repair_required") await run.say("a", { kind: "unknown" });
  if (cancelled) await runs.cancel(run.id);
  if (ends.includes(status)) await run.say("a", { kind: status });
  return run;
}

describe.each(stores)("observations on $name", (store) => {
  test.each([
    ["mutating", "unasked"],
    ["mutating", "asked"],
    ["read_only", "unasked"],
    ["read_only", "asked"],
  ])("each moves a %s attempt of each status as the table says, %s to cancel", async (...mode) => {
    const [effect, cancellation] = mode;
    const { runs } = await runsOn(store);

    const check = async ({ status, kind, cell }) => {
      const pair = `${kind} when ${status}`;
      const expected = cell.split("/").at(effect === "mutating" ? 0 : -1);
      const run = await reach(runs, status, effect, cancellation === "asked");
      const before = await run.attempt("a");
      const stays = cancellation === "unasked" || [...ends, "repair_required"].includes(status);
      expect(before.status, pair).toBe(stays ? status : "cancelling");
      const history = await runs.history(run.id);

      const result = await run.say("a", { kind }).catch((error) => error);

      if (expected === "=" || expected === "!") {
        const same = { outcome: "unchanged", attempt: before };
        expect(result, pair).toMatchObject(expected === "=" ? same : { code: "conflict" });
        expect((await runs.history(run.id)).rows, pair).toEqual(history.rows);
        return;
      }
      expect(result, pair).toMatchObject({ outcome: "recorded", attempt: { status: expected } });
      const [{ a, b }, after] = [await run.statuses(), await run.get()];
      expect(after.inFlight, pair).toBe(ends.includes(expected) ? 0 : 1);
      if (ends.includes(expected)) {
        expect(`${a} ${b} ${after.status}`, pair).toBe(sequels[kind][cancellation]);
      } else {
        const going = expected === "repair_required" ? expected : "running";
        expect(a, pair).toBe("running");
        expect(after.status, pair).toEqual(going);
      }
    };

    const matters = ({ kind }) =>
      effect === "mutating" || sized({ quick: kind === "unknown", full: true });
    await Promise.all({ asked, unasked }[cancellation].filter(matters).map(check));
  });

  test("a receipt is stored once, also after the end, and another is a conflict", async () => {
    const { runs, drive, refused, eventsOf } = await runsOn(store);
    const run = await drive([step("a"), step("b")]);
    await run.prepare();
    const record = (receipt) => () => runs.recordReceipt(run.idOf("a"), receipt);

    expect(await record({ pid: 1, host: "x" })()).toMatchObject({
      status: "admitted",
      repaired: false,
    });
    await run.say("a", succeeded(1));

    expect(await eventsOf(record({ host: "x", pid: 1 }))).toEqual([]);
    await refused("conflict", record({ pid: 2 }));
    expect(await refused("conflict", () => run.say("a", succeeded(2)))).toMatchObject({
      message: `attempt 1 of step "a" (${run.idOf("a")}) has settled as succeeded with another output`,
      details: { dispatchId: run.idOf("a"), status: "succeeded" },
    });
    await runs.cancel(run.id);
    expect(await runs.recordReceipt(run.idOf("b"), 7)).toMatchObject({
      status: "cancelling",
      receipt: 7,
    });
  });

  test("after a crash an attempt is recovered, dispatched again if read-only, or needs repair", async () => {
    const { runs, drive } = await runsOn(store);
    const run = await drive([step("found"), step("read", { effect: "read_only" }), step("write")]);
    await run.prepare();
    const executor = noting({ recover: ({ step }) => (step === "found" ? "kept" : undefined) });

    expect(await run.reconcile(executor)).toEqual({
      outcomes: {
        running: expect.arrayContaining([run.idOf("found"), run.idOf("read")]),
        repair_required: [run.idOf("write")],
      },
      errors: [],
    });

    expect(executor.calls.dispatch).toEqual([run.requests.read]);
    const found = (await runs.history(run.id)).rows.filter(
      ({ data }) => data.dispatchId === run.idOf("found"),
    );
    expect(found[1]).toMatchObject({ data: { receipt: "kept" }, transactionEnd: found[2].seq });
  });

  test("one call that throws does not spoil its page, and a refused output is a failure", async () => {
    const { runs, drive } = await runsOn(store);
    const run = await drive(["throws", "vague", "fine", "refused", "huge"].map((id) => step(id)));
    for (const label of await run.prepare()) await runs.recordReceipt(run.idOf(label), null);
    const answers = { vague: { kind: "done" }, huge: succeeded("x".repeat(1_000_001)) };

    const { errors } = await run.reconcile(
      noting({
        observe: ({ step }) =>
          step === "throws" ? Promise.reject(new Error("down")) : (answers[step] ?? succeeded()),
        validate: ({ step }) => (step === "refused" ? Promise.reject(new Error("no")) : undefined),
      }),
    );

    expect(errors.map(({ dispatchId }) => dispatchId).sort()).toEqual(
      [run.idOf("throws"), run.idOf("vague")].sort(),
    );
    expect(await run.statuses()).toEqual({
      ...{ throws: "running", vague: "running", fine: "succeeded" },
      ...{ refused: "failed", huge: "failed" },
    });
  });

  test("an answer is discarded if the graph changed meanwhile, and refused if the lease did", async () => {
    const { runs, drive, clock } = await runsOn(store);
    const run = await drive([step("a")]);
    await run.prepare();
    await runs.recordReceipt(run.idOf("a"), null);
    const slow = (meanwhile) => noting({ observe: () => meanwhile().then(() => succeeded()) });
    const edit = () => runs.edit(run.id, { expectedGraphRevision: 1, add: [step("b")] });

    expect((await run.reconcile(slow(edit))).outcomes).toEqual({ discarded: [run.idOf("a")] });
    clock.advance(60_000);
    await expect(
      run.reconcile(slow(() => runs.claim(run.id, { owner: "host:b" }))),
    ).rejects.toMatchObject({ code: "lease_lost" });

    expect((await run.attempt("a")).status).toBe("admitted");
  });

  test("pages go round all attempts by dispatch id, with a cursor that survives a restart", async () => {
    const { runs, drive, site, engine } = await runsOn(store);
    const run = await drive([..."abcde"].map((id) => step(id)));
    const ids = (await run.prepare()).map(run.idOf).sort();
    for (const id of ids) await runs.recordReceipt(id, null);
    await engine.close();

    const pages = [];
    for (let round = 0; round < 4; round++) {
      const reopened = await site.open();
      const executor = noting();
      await reopened.runs.reconcile(run.id, executor, { token: run.token, limit: 2 });
      pages.push(executor.calls.observe.map(({ dispatchId }) => ids.indexOf(dispatchId)).sort());
      await reopened.close();
    }

    expect(pages.join(" ")).toBe("0,1 2,3 0,4 1,2");
  });

  test("the output of a repair reaches the step that needs it", async () => {
    const { runs, drive } = await runsOn(store);
    const run = await drive([step("a"), step("b", { needs: ["a"] })]);
    await run.prepare();
    await run.say("a", { kind: "unknown" });

    await runs.repair(run.idOf("a"), { outcome: "succeeded", output: 7, reason: "looked" });

    await run.prepare();
    expect(run.requests.b.needs).toEqual({ a: 7 });
  });

  test.each([
    ["succeeded", "succeeded", ["b", "c"]],
    ["failed", "failed", ["c"]],
    ["cancelled", "failed", ["c"]],
    ["retry", "pending", ["a", "c"]],
  ])("a repair as %s frees the resource and lets the run go on", async (outcome, status, next) => {
    const { runs, drive } = await runsOn(store);
    const once = { ...writes("db"), retry: { maxAttempts: 1 } };
    const run = await drive([step("a", once), step("b", { needs: ["a"] })]);
    await run.prepare();
    await run.say("a", { kind: "unknown" });
    await runs.edit(run.id, { expectedGraphRevision: 1, add: [step("c")] });
    const other = await drive([step("x", writes("db"))]);
    expect(await run.prepare()).toEqual([]);
    expect(await other.prepare()).toEqual([]);

    await runs.repair(run.idOf("a"), { outcome, reason: "looked" });

    expect(await run.attempt("a")).toMatchObject({ repaired: true, reason: "looked" });
    expect((await run.statuses()).a).toBe(status);
    expect(await other.prepare()).toEqual(["x"]);
    await other.say("x", succeeded());
    expect(await run.prepare()).toEqual(next);
  });
});
