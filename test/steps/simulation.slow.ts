// For other seeds: FOLDWORK_SEED=7 FOLDWORK_RUNS=100 npm run test:slow -- test/steps/simulation

import { equal, ok } from "node:assert/strict";
import { defineEvent, defineJob, FinalError } from "foldwork";
import { expect, test } from "vitest";
import { z } from "zod";
import { simulateFleet, untilDone } from "../jobs/fleet.ts";
import { searchSeeds } from "../simulation/harness.ts";
import { pause } from "../simulation/time.ts";
import { auditClaims } from "../support/claim-audit.ts";
import { range } from "../support/observe.ts";
import { long, sized } from "../support/sizes.ts";
import { allRows } from "../support/stores.ts";
import { checkTraces, couldGive, fails, nodesOf, perform, randomProgram } from "./programs.ts";

const Written = defineEvent({ type: "written", schema: z.string(), stream: () => "written" });
const forever = () => new Promise(() => {});
const overtaken = (error) => {
  if (error.code !== "illegal_transition") throw error;
};

async function simulate(seed, met) {
  /** By key, each effect that has happened outside. */
  const effects = new Map();
  const undone = new Set();
  const flows = new Map();

  function work(host, sim) {
    const { engine, name, dice } = host;
    /** At each boundary its process may die, or be cut off and live on. */
    async function boundary() {
      if (!sim.calm && dice.odds(0.03)) host.crash("a kill inside a step");
      if (!sim.calm && dice.odds(0.02)) {
        host.cutOff = pause(2500);
        met.add("a stale worker");
        await host.cutOff;
      }
      if (host.dead) await forever();
    }
    const outsideOf = (id) => ({
      async effect(key, node) {
        await boundary();
        effects.set(key, { id, node, times: (effects.get(key)?.times ?? 0) + 1 });
        await boundary();
        return node.name;
      },
      recover: ({ key }) => effects.get(key)?.node.name,
      undo: (key) => boundary().then(() => undone.add(key)),
      write: (tx, step) => tx.append(Written.of(`${id} ${step}`)).then(() => step),
    });
    const flow = defineJob({
      name: "flow",
      run(program, { step, item: { id } }) {
        const trace = [];
        flows.get(id).traces.push(trace);
        return perform(program, { step, trace, outside: outsideOf(id) });
      },
    });
    const child = defineJob({
      name: "child",
      async run(node, { step }) {
        await step.sleep("nap", node.ms);
        if (node.final) throw new FinalError("the child is refused");
        return node.name;
      },
    });
    engine.workers.jobs({ owner: name, concurrency: 3, leaseMs: 1000, graceMs: 0 }, [flow, child]);
  }

  /** Does what people do. An operator knows what happened outside, once no stale worker can still act. */
  async function help({ engine: { items, jobs }, calm }, live) {
    for (const { id, status, job, title } of live) {
      if (!job) await items.close(id, { output: title }).catch(overtaken);
      if (status !== "blocked" || !calm) continue;
      await pause(3000);
      for (const step of await allRows((page) => jobs.steps(id, page))) {
        ok(
          step.undo !== "repair_required",
          `the undo of ${step.name} needs repair: ${step.reason}`,
        );
        if (step.status !== "repair_required") continue;
        const happened = [...effects.values()].some(
          (one) => one.id === id && one.node.name === step.name,
        );
        const word = happened ? { outcome: "succeeded", output: step.name } : { outcome: "retry" };
        await jobs.repair(id, step.name, { ...word, reason: "looked" });
        met.add(`a repair as ${word.outcome}`);
      }
    }
  }

  async function storm(sim) {
    const { engine, dice } = sim;
    await engine.limits.set({ job: "flow", concurrency: 4, rate: { count: 3, perMs: 500 } });
    const acts = range(1, 6).map(async (number) => {
      const [id, program] = [`flow-${number}`, randomProgram(dice)];
      flows.set(id, { program, traces: [] });
      await engine.jobs.enqueue("flow", program, { id, retry: { maxAttempts: 30, initialMs: 0 } });
      const signals = nodesOf(program).filter(({ kind }) => kind === "waitFor");
      const send = async ({ name }) => {
        await pause(dice.pick(0, 60, 500, 3000, 6000));
        for (const _ of range(0, dice.upTo(1)))
          await engine.jobs.signal(id, name, name).catch(overtaken);
      };
      const cancel = () =>
        engine.items.close(id, { status: "cancelled", force: true }).catch(overtaken);
      await Promise.all([
        ...signals.map(send),
        dice.odds(0.25) && pause(dice.upTo(5000)).then(cancel),
      ]);
    });
    for (const _ of range(1, 16)) {
      await help(sim, (await engine.items.list()).rows);
      await pause(500);
    }
    await Promise.all(acts);
  }

  async function calm(sim) {
    await untilDone(sim, (live) => help(sim, live));
    for (const [id, flow] of flows) flow.job = await sim.engine.items.get(id);
  }

  const log = await simulateFleet(seed, { work, storm, calm, met });
  auditClaims(log);
  for (const { program, traces, job } of flows.values()) {
    met.add(job.status);
    checkTraces(traces);
    const outcome = job.status === "failed" ? fails : job.output;
    ok(
      job.status === "cancelled" || couldGive(program, outcome),
      `${job.id} ended as ${JSON.stringify(job.output ?? job.reason)}`,
    );
  }
  for (const [key, { id, node, times }] of effects) {
    if (node.kind === "mutating")
      equal(times, 1, `${node.name} of ${id} took effect ${times} times`);
    equal(
      undone.has(key),
      node.undo && flows.get(id).job.status !== "completed",
      `the undo of ${node.name} of ${id}`,
    );
    if (undone.has(key)) met.add("an undo");
  }
  const written = log.filter(Written.is).map(({ data }) => data);
  const recorded = log.filter(
    ({ data }) => data.step?.kind === "transaction" && data.step.status === "succeeded",
  );
  expect(written).toEqual(recorded.map(({ data }) => `${data.id} ${data.step.name}`));
  equal(new Set(written).size, written.length, "a transaction committed twice");
}

test(
  "random workflows under faults end as an uninterrupted run could, with each effect and undo done",
  long,
  async () => {
    const goals = [
      "a kill inside a step",
      "a stale worker",
      "a repair as retry",
      "an undo",
      "completed",
      "failed",
      "cancelled",
    ];
    await searchSeeds({ count: sized({ quick: 15, full: 500 }), goals }, simulate);
  },
);
