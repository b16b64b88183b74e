// Runs one history on a real store, beside the model.
import { deepStrictEqual } from "node:assert";
import { expect } from "vitest";
import { collect } from "../support/stores.ts";
import { namespaces } from "./history.ts";
import { emptyWorld, judge, judgeCall } from "./model.ts";
import { commands, definitions, modules } from "./modules.ts";
import { fixRandomIds, refuse } from "./tools.ts";

/**
 * Checks every step against the model, and leaves the store closed. What it returns depends on the
 * history alone, so two stores must give the same.
 */
export async function runHistory(site, { steps, probes }) {
  const run = {
    site,
    engine: await site.open(definitions),
    worlds: Object.fromEntries(namespaces.map((namespace) => [namespace, emptyWorld()])),
    requests: [],
    verdicts: [],
  };
  const log = [];
  const moments = [];
  const restoreRandomIds = fixRandomIds();
  try {
    for (const [index, step] of steps.entries()) {
      const { namespace = "default" } = step;
      const api = run.engine.scope({ namespace });
      const verdicts = (await perform[step.kind](run, step, api)) ?? [];
      const appended = await collect(run.engine.events({ after: log.length, allRealms: true }));
      if (!verdicts.includes("accepted")) deepStrictEqual(appended, []);
      log.push(...appended);
      await check(run.engine.scope({ namespace }), worldOf(run, namespace));

      const due = probes.filter((probe) => probe % steps.length <= index).length;
      if (appended.length > 0 && moments.length < due) {
        moments.push({ seq: log.length, rows: await readRows(run.engine) });
      }
    }
    for (const namespace of namespaces) {
      await check(run.engine.scope({ namespace }), worldOf(run, namespace));
    }
    const { hash } = await run.engine.status();
    return { verdicts: run.verdicts, log, hash, moments, rows: await readRows(run.engine) };
  } finally {
    restoreRandomIds();
    await run.engine.close();
  }
}

/** Every module's rows in every namespace, as they are now or as they were at a `seq`. */
export async function readRows(engine, seq = undefined) {
  const rows = {};
  for (const namespace of namespaces) {
    const scoped = engine.scope({ namespace });
    const view = seq === undefined ? scoped : await scoped.at({ seq });
    rows[namespace] = {};
    for (const { name, read } of modules) rows[namespace][name] = await read(view);
    if (view !== scoped) await view.close();
  }
  return rows;
}

async function check(view, world) {
  for (const module of modules) await module.check(view, world);
}

/** Each kind of step. Those that may write return a verdict for each transaction. */
const perform = {
  command: (run, { call }, api) => perform.together(run, { calls: [call] }, api),

  together(run, { calls }, api) {
    const world = worldOf(run, api.namespace);
    const concrete = calls.map((call) => resolve(call, world));
    for (const call of concrete) {
      if (call.options.requestId) run.requests.push({ call, namespace: api.namespace });
    }
    return send(run, world, api, concrete);
  },

  repeat(run, { index }) {
    const { call, namespace } = run.requests[index % run.requests.length] ?? {};
    return call && send(run, worldOf(run, namespace), run.engine.scope({ namespace }), [call]);
  },

  async transaction(run, { calls, requestId, ending }, api) {
    const world = worldOf(run, api.namespace);
    const draft = structuredClone(world);
    let thrown;
    const callback = async (tx) => {
      for (const call of calls) {
        const concrete = resolve(call, draft);
        const outcome = await outcomeOf(commands[call.name].run(tx, concrete.input, call.options));
        note(run, call.name, judgeCall(draft, concrete, outcome), outcome);
        if (ending === "stops at a refusal") thrown = outcome.error;
        if (thrown) throw thrown;
      }
      if (ending === "looks first") await check(tx, draft);
      if (ending !== "throws") return calls.length;
      thrown = Object.assign(new Error("changed my mind"), { code: "own" });
      throw thrown;
    };
    const options = { requestId, timeoutMs: 60_000 };
    const outcome = await outcomeOf(api.transaction(callback, options));
    if (outcome.error !== thrown) throw outcome.error ?? new Error("a throw did not fail it");
    const verdict = judge(world, { name: "transaction", options }, outcome, () => {
      if (thrown) refuse(thrown.code);
      Object.assign(world, draft);
      return calls.length;
    });
    return [note(run, "transaction", verdict, outcome)];
  },

  clock(run, { ms }) {
    run.site.clock.advance(ms);
  },

  async restart(run) {
    await run.engine.close();
    run.engine = await run.site.open(definitions);
  },
};

/** Sends the calls at once, so that they share a commit, and judges them in that order. */
async function send(run, world, api, calls) {
  const head = await api.head();
  const outcomes = await Promise.all(
    calls.map(({ name, input, options }) => outcomeOf(commands[name].run(api, input, options))),
  );
  const verdicts = calls.map((call, index) =>
    note(run, call.name, judgeCall(world, call, outcomes[index]), outcomes[index]),
  );
  const appended = await collect(api.events({ after: head }));
  const transactions = new Set(appended.map((event) => event.transactionEnd));
  expect(transactions.size).toBeLessThanOrEqual(verdicts.filter((v) => v === "accepted").length);
  return verdicts;
}

function resolve({ name, args, options }, world) {
  const { input = (same) => same } = commands[name];
  return { name, input: input(args, world), options };
}

function worldOf({ worlds, site }, namespace) {
  return Object.assign(worlds[namespace], { now: site.clock() });
}

function outcomeOf(promise) {
  return promise.then(
    (value) => ({ value }),
    (error) => ({ error, refused: error.code }),
  );
}

function note(run, name, verdict, { refused }) {
  run.verdicts.push({ name, verdict, code: refused });
  return verdict;
}
