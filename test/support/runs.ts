// Shorthands for the suites on runs.
import { expect } from "vitest";
import { record } from "./observe.ts";
import { allRows } from "./stores.ts";
import { workOn } from "./work.ts";

export const step = (id, fields = {}) => ({ id, effect: "mutating", ...fields });
export const writes = (...names) => ({ resources: names.map((name) => ({ name, mode: "write" })) });
export const reads = (...names) => ({ resources: names.map((name) => ({ name, mode: "read" })) });
export const succeeded = (output = null) => ({ kind: "succeeded", output });

/** `a` for a step, and `a.0` for a member of its fan-out. */
export const labelOf = ({ step, member }) => (member === null ? step : `${step}.${member}`);

/** As `workOn`, with what a test needs to coordinate runs by hand or through a worker. */
export async function runsOn(store) {
  const work = await workOn(store);
  const { runs } = work.engine;
  return {
    ...work,
    runs,
    drive: (steps, settings?) => drive(runs, steps, settings),
    /** It polls only on a claim unless told otherwise, so whatever else it does it was woken for. */
    worker(executor, options = {}, host = work.engine) {
      const settings = { owner: "host:w", graceMs: 0, pollMs: 3_600_000, ...options };
      const worker = host.workers.runs(settings, executor);
      return { worker, errors: record(worker.errors).values };
    },
    /** Waits until the run has these fields. */
    until: (id, fields) => expect.poll(() => runs.get(id)).toMatchObject(fields),
  };
}

/** Starts a run and claims it. Attempts go by their labels, and each label means its latest. */
export async function drive(runs, steps, settings = {}) {
  const { id } = await runs.start({ steps, ...settings });
  const { token } = (await runs.claim(id, { owner: "host:a", leaseMs: 60_000 })).lease;
  const requests = {};
  const idOf = (label) => requests[label].dispatchId;
  return {
    id,
    token,
    requests,
    idOf,
    get: () => runs.get(id),
    attempt: (label) => runs.attempt(idOf(label)),
    say: (label, observation) => runs.observe(idOf(label), observation),
    reconcile: (executor, limit?) => runs.reconcile(id, executor, { token, limit }),
    /** Gives the labels of what it prepared. */
    async prepare() {
      const prepared = await runs.prepare(id, { token });
      for (const request of prepared) requests[labelOf(request)] = request;
      return prepared.map(labelOf);
    },
    async statuses() {
      const steps = await allRows((page) => runs.steps(id, page));
      return Object.fromEntries(steps.map(({ step, status }) => [step, status]));
    },
  };
}

/** An executor that notes its calls. Unless `methods` say otherwise, its work never ends. */
export function noting(methods = {}) {
  const all = { dispatch: () => "receipt", observe: () => ({ kind: "running" }), ...methods };
  const calls = { dispatch: [], observe: [], cancel: [], recover: [], validate: [] };
  const noted = Object.entries(all).map(([name, method]) => [
    name,
    (request, ...rest) => {
      calls[name].push(request);
      return method(request, ...rest);
    },
  ]);
  return {
    ...Object.fromEntries(noted),
    calls,
    /** Waits until the method has been called so many times, and gives the last request. */
    async called(name, times) {
      await expect.poll(() => calls[name].length).toBe(times);
      return calls[name].at(-1);
    },
  };
}
