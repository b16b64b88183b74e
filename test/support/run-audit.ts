// What must hold of runs at every event of one namespace's log. It imports nothing of the engine.
import { deepStrictEqual, equal, ok } from "node:assert/strict";

/** Throws at the first event that breaks a promise. Gives the runs and attempts that it saw. */
export function auditRuns(log) {
  const world = { runs: new Map(), attempts: new Map(), open: new Set() };
  const touched = new Set();
  for (const { seq, at, type, data, transactionEnd } of log) {
    try {
      if (type === "run.started") world.runs.set(data.run, { ...data, steps: new Map() });
      if (type.startsWith("run.")) {
        const run = world.runs.get(data.run);
        const step = run.steps.get(data.step);
        const unit = step?.members[data.member] ?? step;
        const attempt = world.attempts.get(data.dispatchId);
        ok(!run.closed || type === "run.receipt_recorded", "its run has closed");
        on[type.slice("run.".length)]?.({ world, run, step, unit, attempt, data, at });
        touched.add(run);
      }
      if (seq !== transactionEnd) continue;
      for (const run of touched) checkAtRest(world, run);
      touched.clear();
    } catch (cause) {
      throw new Error(`${type} at ${seq}, ${JSON.stringify(data)}: ${cause.message}`, { cause });
    }
  }
  return world;
}

const newUnit = () => ({ end: null, tries: 0, failures: 0, retryAt: null });
const openOf = ({ open }, { run }) => [...open].filter((attempt) => attempt.run === run);
const hasSucceeded = (run, id) => run.steps.get(id).end === "succeeded";
const outputOf = (step) => (step.fanOut ? step.members.map(({ output }) => output) : step.output);

const on = {
  paused: ({ run }) => Object.assign(run, { paused: true }),
  resumed: ({ run }) => Object.assign(run, { paused: false }),
  stopping: ({ run, data }) => Object.assign(run, { stopping: data.status }),
  step_added: ({ run, data }) => run.steps.set(data.step, { ...data, ...newUnit(), members: [] }),
  step_rewired: ({ step, data }) => Object.assign(step, { needs: data.needs }),
  member_added: ({ step, data }) => step.members.push({ item: data.item, ...newUnit() }),
  retry_scheduled({ run, step, unit, data }) {
    const most = Math.min(step.retry.maxAttempts, run.retryCap ?? Number.POSITIVE_INFINITY);
    ok(unit.failures < most, "it has no attempts left");
    unit.retryAt = data.retryAt;
  },
  step_requeued({ unit, at }) {
    ok((unit.retryAt ?? at) <= at, "its retry is not due");
    unit.retryAt = null;
  },
  cancel_requested: ({ attempt }) => Object.assign(attempt, { cancelling: true }),
  repair_required: ({ attempt }) => Object.assign(attempt, { unknown: true }),

  attempt_prepared({ world, run, step, unit, attempt, data }) {
    const open = openOf(world, run);
    const siblings = open.filter((other) => other.step === data.step);
    equal(attempt, undefined, "its dispatch id is not new");
    ok(!run.paused && !run.stopping && !open.some(({ unknown }) => unknown), "its run is halted");
    ok(!step.end && !unit.end && !unit.retryAt, "its step is not pending");
    ok(!siblings.some(({ member }) => member === data.member), "it is in flight already");
    ok(
      step.needs.every((id) => hasSucceeded(run, id)),
      "a need has not succeeded",
    );
    ok(open.length < run.concurrency, "the run has no free slot");
    ok(siblings.length < (step.fanOut?.concurrency ?? 1), "the fan-out has no free slot");
    ok(
      step.members.slice(0, data.member).every(({ tries }) => tries > 0),
      "it is out of order",
    );
    for (const held of [...world.open].flatMap(({ resources }) => resources)) {
      const clash = ({ name, mode }) => name === held.name && [mode, held.mode].includes("write");
      ok(!step.resources.some(clash), `${held.name} is held`);
    }
    equal(data.attempt, ++unit.tries);
    const passed = step.needs.filter((id) => id !== step.fanOut?.from);
    const needs = Object.fromEntries(passed.map((id) => [id, outputOf(run.steps.get(id))]));
    const { effect, resources } = step;
    const prepared = { ...data, effect, resources, given: { needs, item: unit.item ?? null } };
    world.attempts.set(data.dispatchId, prepared);
    world.open.add(prepared);
  },

  attempt_settled({ world, unit, attempt, data }) {
    ok(world.open.delete(attempt), "it has settled before");
    if (data.status === "failed") unit.failures++;
    if (data.status === "succeeded") unit.output = data.output;
  },

  step_closed({ run, step, unit, data }) {
    equal(unit.end, null, "it has closed before");
    unit.end = data.status;
    if (data.status === "skipped" && unit === step && !run.stopping) {
      ok(
        step.needs.some((id) => run.steps.get(id).end && !hasSucceeded(run, id)),
        "it could run",
      );
    }
    if (data.status !== "succeeded") return;
    if (unit !== step || !step.fanOut) return ok("output" in unit, "no attempt succeeded");
    ok(
      step.members.every(({ end }) => end === "succeeded"),
      "a member has not succeeded",
    );
    const items = step.members.map(({ item }) => item);
    if (step.fanOut.from) deepStrictEqual(items, outputOf(run.steps.get(step.fanOut.from)));
  },

  closed({ world, run, data }) {
    const steps = [...run.steps.values()];
    deepStrictEqual(openOf(world, run), []);
    ok(
      steps.flatMap((step) => [step, ...step.members]).every(({ end }) => end),
      "work is left",
    );
    const whole = steps.every(({ end }) => end === "succeeded" || end === "removed");
    equal(data.status, run.stopping ?? (whole ? "completed" : "failed"));
    run.closed = data.status;
  },
};

/** What a transaction must have seen to by its end. */
function checkAtRest(world, run) {
  if (run.closed) return;
  const [open, steps] = [openOf(world, run), [...run.steps.values()]];
  const unfinished = steps.filter(({ end }) => !end);
  ok(open.length > 0 || (unfinished.length > 0 && !run.stopping), "the run should have closed");
  const fails = ({ end }) => end === "failed";
  if (run.onFailure === "fail_fast" && steps.some(fails)) ok(run.stopping, "it should be stopping");
  for (const attempt of open) {
    const { end, fanOut, members } = run.steps.get(attempt.step);
    const unwanted =
      run.stopping || end || (fanOut?.onFailure === "fail_fast" && members.some(fails));
    equal(Boolean(attempt.cancelling), Boolean(unwanted), `whether ${attempt.dispatchId} cancels`);
  }
}
