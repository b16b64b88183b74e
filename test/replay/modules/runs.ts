// The model leaves open which run is claimed and which step goes first, and checks each choice.
import { deepStrictEqual, equal } from "node:assert/strict";
import fc from "fast-check";
import { auditRuns } from "../../support/run-audit.ts";
import { allRows } from "../../support/stores.ts";
import { choice, choose, iso, refuse, sometimes, span } from "../tools.ts";
import * as rules from "./run-rules.ts";

const { isOpen, isUnknown, statusOf, statusOfStep, retry } = rules;
const { edit, endings, observe, prepare, requireSteerable } = rules;

const ids = ["r1", "r2", "r3", "r4", "r5", "r6"];
const token = fc.constantFrom("own", "own", "own", "own", "stale");
const owner = fc.constantFrom("host:a", "host:a", "host:b", "");
const shape = fc.record({
  effect: fc.constantFrom("mutating", "read_only"),
  need: sometimes(fc.nat(9), 2),
  mode: sometimes(fc.constantFrom("read", "write")),
  items: sometimes(fc.constantFrom([1], [1, 2, 3]), 4),
});

const isGoing = ({ closed }) => !closed;
const isLeased = ({ lease }) => lease !== null;
const attemptsOf = ({ runs }) => runs.flatMap(({ attempts }) => attempts);
const find = ({ runs }, id) => runs.find((run) => run.id === id);
const tokenFor = (run, which) => which && (run?.lease?.token ?? 1) + (which === "own" ? 0 : 1);

function stepFrom({ effect = "mutating", need, mode, items }, id, others) {
  const needs = need === undefined || others.length === 0 ? [] : [others[need % others.length]];
  const resources = mode ? [{ name: "db", mode }] : [];
  return { id, effect, needs, resources, retry, ...(items && { fanOut: { items } }) };
}

function rowOf(run) {
  const { id, lease, graphRevision, attempts } = run;
  const inFlight = attempts.filter(isOpen).length;
  return { id, status: statusOf(run), lease: structuredClone(lease), graphRevision, inFlight };
}

function attemptRow({ dispatchId, step, member, status, cancelRequested, receipt }) {
  return { dispatchId, step, member, status, cancelRequested, ...(receipt && { receipt }) };
}

function expire(run, now) {
  if (run.lease?.expiresAt <= iso(now)) run.lease = null;
}

function take(run, { owner, leaseMs }, now, result) {
  run.lease = { owner, token: result?.lease.token, attempt: 1, expiresAt: iso(now + leaseMs) };
}

function onRun(name, suits, args, change, { weight, more } = {}) {
  return {
    [`runs.${name}`]: {
      weight,
      args: fc.record({ id: choice, ...args }),
      input({ id: picked, token, ...rest }, world) {
        const likely = world.runs.filter(suits).map(({ id }) => id);
        const id = choose(picked, likely, ids);
        const run = find(world, id);
        return {
          id,
          ...(more?.(rest, run) ?? rest),
          ...(token && { token: tokenFor(run, token) }),
        };
      },
      run: (api, { id, ...input }, options) => api.runs[name](id, input, options),
      model(world, input, result) {
        if (input.owner === "") refuse("invalid_input");
        const run = find(world, input.id) ?? refuse("not_found");
        if (input.token && input.token !== run.lease?.token) refuse("lease_lost");
        const expected = change(run, input, world, result);
        rules.follow(run);
        return expected ?? rowOf(run);
      },
    },
  };
}

function onAttempt(name, suits, { args, weight, call, change, wrap = (row) => row }) {
  return {
    [`runs.${name}`]: {
      weight,
      args: fc.record({ attempt: choice, ...args }),
      input({ attempt: picked, token, ...rest }, world) {
        const all = attemptsOf(world);
        const { dispatchId = "typo", run } = choose(picked, all.filter(suits), all) ?? {};
        return { dispatchId, ...rest, token: tokenFor(find(world, run), token) };
      },
      run: (api, input, options) => api.runs[name](input.dispatchId, ...call(input, options)),
      model(world, input) {
        const attempt = attemptsOf(world).find(({ dispatchId }) => dispatchId === input.dispatchId);
        const run = find(world, attempt?.run) ?? refuse("not_found");
        if (input.token && input.token !== run.lease?.token) refuse("lease_lost");
        change(attempt, input, (status, again) =>
          rules.settle(run, attempt, status, again, world.now),
        );
        rules.follow(run);
        return wrap(attemptRow(attempt));
      },
    },
  };
}

function editFrom({ kind, at, shape, stale }, run) {
  const steps = run?.steps.map(({ id }) => id) ?? ["s0"];
  const id = steps[at % steps.length];
  const change = {
    add: stepFrom(shape, `s${steps.length}`, steps),
    remove: id,
    rewire: { id, needs: stepFrom(shape, id, steps).needs },
  };
  return {
    expectedGraphRevision: (run?.graphRevision ?? 1) + (stale ?? 0),
    [kind]: [change[kind]],
  };
}

const first = { id: { index: 0 }, attempt: { index: 0 } };
const run = (name, args = {}) => [`runs.${name}`, { id: first.id, ...args }];
const attempt = (name, args) => [`runs.${name}`, { attempt: first.attempt, ...args }];
const [claim, own] = [{ owner: "host:a", leaseMs: 1000 }, { token: "own" }];
const shapes = [{ mode: "write" }, { mode: "write", items: [1, 2] }, { need: 1 }];
const start = ["runs.start", { id: "r1", shapes, concurrency: 2, onFailure: "wait_all" }];
const everyCommand = [
  ...[run("claim", claim), run("renew", { ...own, leaseMs: 2000 }), run("prepare", own)],
  ...[attempt("recordReceipt", { receipt: 1 }), attempt("observe", { kind: "unknown" })],
  ...[attempt("repair", { outcome: "retry" }), run("pause"), run("resume"), run("prepare", own)],
  ...[run("edit", { kind: "rewire", at: 2, shape: { need: 0 } }), run("release", own)],
];

export const runs = {
  name: "runs",
  initial: () => [],

  commands: {
    "runs.start": {
      weight: 2,
      args: fc.record({
        id: fc.constantFrom(...ids),
        shapes: fc.array(shape, { minLength: 1, maxLength: 4 }),
        concurrency: fc.constantFrom(1, 2, 8),
        onFailure: fc.constantFrom("wait_all", "fail_fast"),
      }),
      input({ shapes, ...settings }) {
        const names = shapes.map((_, at) => `s${at}`);
        const steps = shapes.map((one, at) => stepFrom(one, names[at], names.slice(0, at)));
        return { ...settings, steps };
      },
      run: (api, input, options) => api.runs.start(input, options),
      model(world, { steps, ...settings }) {
        if (find(world, settings.id)) refuse("conflict");
        const blank = { lease: null, graphRevision: 1, attempts: [] };
        world.runs.push({ ...settings, ...blank, steps: steps.map(rules.newStep) });
        return rowOf(world.runs.at(-1));
      },
    },
    "runs.claimNext": {
      args: fc.record({ owner, leaseMs: span }),
      run: (api, input, options) => api.runs.claimNext(input, options),
      model(world, input, result) {
        if (input.owner === "") refuse("invalid_input");
        for (const run of world.runs) expire(run, world.now);
        const free = world.runs.filter((run) => isGoing(run) && !isLeased(run));
        const hasWork = (run) =>
          rules.mustStart(world, run).length > 0 ||
          run.attempts.some((one) => isOpen(one) && !isUnknown(one));
        const run = free.find(({ id }) => id === result?.id) ?? free.find(hasWork);
        if (run) take(run, input, world.now, result);
        return run && rowOf(run);
      },
    },
    ...onRun("claim", isGoing, { owner, leaseMs: span }, (run, input, { now }, result) => {
      expire(run, now);
      if (run.closed || run.lease) refuse("illegal_transition");
      take(run, input, now, result);
    }),
    ...onRun("renew", isLeased, { token, leaseMs: span }, ({ lease }, { leaseMs }, { now }) => {
      lease.expiresAt = iso(Math.max(Date.parse(lease.expiresAt), now + leaseMs));
    }),
    ...onRun("release", isLeased, { token }, (run) => {
      run.lease = null;
    }),
    ...onRun("prepare", isLeased, { token }, prepare, { weight: 4 }),
    ...onRun("pause", isGoing, {}, (run) => {
      requireSteerable(run);
      run.paused = true;
    }),
    ...onRun(
      "resume",
      ({ paused }) => paused,
      {},
      (run) => {
        if (run.closed) refuse("illegal_transition");
        run.paused = false;
      },
    ),
    ...onRun(
      "cancel",
      ({ attempts }) => attempts.length > 1,
      {},
      (run) => {
        if (run.closed && run.closed !== "cancelled") refuse("illegal_transition");
        rules.stop(run, "cancelled");
      },
    ),
    ...onRun(
      "edit",
      isGoing,
      {
        kind: fc.constantFrom("add", "remove", "rewire"),
        at: fc.nat(9),
        shape,
        stale: sometimes(fc.constant(1), 8),
      },
      edit,
      { more: editFrom },
    ),
    ...onAttempt("recordReceipt", isOpen, {
      args: { receipt: fc.constantFrom(1, 2), token: sometimes(token) },
      call: ({ receipt, token }, options) => [receipt, { token, ...options }],
      change(attempt, { receipt }) {
        if ((attempt.receipt ?? receipt) !== receipt) refuse("conflict");
        if (attempt.status === "prepared") attempt.status = "admitted";
        attempt.receipt = receipt;
      },
    }),
    ...onAttempt("observe", isOpen, {
      weight: 4,
      args: {
        kind: fc.constantFrom(...Object.keys(endings), "succeeded", "running", "unknown"),
        token: sometimes(token),
      },
      call: ({ kind, token }, options) => [{ kind }, { token, ...options }],
      change: observe,
      wrap: (attempt) => ({ attempt }),
    }),
    ...onAttempt("repair", isUnknown, {
      args: { outcome: fc.constantFrom("succeeded", "failed", "cancelled", "retry") },
      call: ({ outcome }, options) => [{ outcome, reason: "looked" }, options],
      change(attempt, { outcome }, settle) {
        const again = outcome === "retry";
        if (!isUnknown(attempt) || (again && attempt.cancelRequested)) refuse("illegal_transition");
        settle(...(again ? ["failed", "now"] : [outcome]));
      },
    }),
  },

  landmarks: {
    "a step waits for a resource": ({ type }) => type === "run.step_blocked",
    "a step is retried": ({ type }) => type === "run.retry_scheduled",
    "a run's lease runs out": ({ type }) => type === "run.lease_expired",
    "a run closes": ({ type }) => type === "run.closed",
  },

  stories: [
    [
      ...[...everyCommand, run("cancel"), ["runs.claimNext", { ...claim, owner: "" }]],
      ...[start, start, ...everyCommand, ["runs.claimNext", claim]],
      ...[attempt("observe", { kind: "retryable_failure" }), 1000, ["runs.claimNext", claim]],
      ...[run("prepare", own), run("cancel"), attempt("observe", { kind: "succeeded" })],
    ],
  ],

  async read(view) {
    const all = [];
    for (const run of await allRows(view.runs.list)) {
      const list = (name, ...of) => allRows((page) => view.runs[name](run.id, ...of, page));
      const [steps, attempts, members] = [await list("steps"), await list("attempts"), []];
      for (const { step, fanOut } of steps) if (fanOut) members.push(await list("members", step));
      all.push({ run, steps, members, attempts });
    }
    return all;
  },

  async check(view, world) {
    const rows = await allRows(view.runs.list);
    deepStrictEqual(
      rows,
      world.runs.map((run, index) => ({ ...rows[index], ...rowOf(run) })),
    );
    for (const { id, steps, attempts } of world.runs) {
      deepStrictEqual(
        (await view.runs.steps(id)).rows.map(({ step, status, needs }) => [step, status, needs]),
        steps.map((step) => [step.id, statusOfStep(step), step.needs]),
      );
      const stored =
        attempts.length > 0 ? await allRows((page) => view.runs.attempts(id, page)) : [];
      deepStrictEqual(new Set(stored.map(attemptRow)), new Set(attempts.map(attemptRow)));
    }
  },

  audit(log, rows) {
    equal(auditRuns(log).runs.size, rows.length);
  },
};
