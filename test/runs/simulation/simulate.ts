// One seed: a few runs that share resources, their coordinators, and an operator who meddles.
import { deepStrictEqual, equal, ok } from "node:assert/strict";
import { range } from "../../support/observe.ts";
import { auditRuns } from "../../support/run-audit.ts";
import { drive, step, writes } from "../../support/runs.ts";
import { collect } from "../../support/stores.ts";
import { chance, randomRun, randomStep, resources } from "./chance.ts";
import { Service, unless } from "./service.ts";

const mostRounds = 1000;
const meddlingRounds = 12;

/** Adds to `met` the faults, events and ends that it came across. */
export async function simulate(root, clock, seed, coordinators, met) {
  const engine = root.scope({ namespace: `seed-${seed}` });
  const { runs } = engine;
  const dice = chance(seed);
  const service = new Service(seed, runs, met);
  const surprises = [];
  // An operator's word, or an executor that has forgotten, may contradict a late answer.
  const report = (error) =>
    /^simulated/.test(error?.message) ||
    ["lease_lost", "conflict"].includes(error?.code) ||
    surprises.push(error);
  for (const number of range(0, dice.upTo(2))) await runs.start(randomRun(dice, `r${number}`));

  const driver = coordinators({ engine, runs, service, dice: chance(seed, "pages"), report });
  try {
    for (let round = 0; ; round++) {
      const open = (await runs.list()).rows.filter(({ closedAt }) => closedAt === null);
      if (open.length === 0) break;
      ok(round < mostRounds, `these runs hang: ${JSON.stringify(open)}`);
      await driver.round();
      for (const run of open) {
        if (dice.odds(0.6)) await tend(runs, run, dice);
        if (round < meddlingRounds) await meddle(runs, run, dice, `added${round}`);
      }
      clock.advance(dice.pick(0, 1000, 2000));
    }
  } finally {
    await driver.stop();
  }

  deepStrictEqual(surprises, []);
  const log = await collect(engine.events());
  const audited = auditRuns(log);
  checkDispatches(service.dispatched, audited);
  for (const { id, status, inFlight, lease } of (await runs.list()).rows) {
    deepStrictEqual([status, inFlight, lease], [audited.runs.get(id).closed, 0, null]);
    met.add(status);
  }
  const probe = await drive(runs, [step("all", writes(...resources))]);
  deepStrictEqual(await probe.prepare(), ["all"], "a resource is still held");
  for (const { type } of log) met.add(type);
}

export function checkDispatches(dispatched, { attempts }) {
  const seen = new Set();
  for (const { dispatchId, effect, needs, item } of dispatched) {
    const attempt = attempts.get(dispatchId);
    equal(effect, attempt.effect);
    ok(effect === "read_only" || !seen.has(dispatchId), `${dispatchId} was dispatched twice`);
    // A read-only attempt may have been rewired before it is dispatched again.
    if (effect === "mutating") deepStrictEqual({ needs, item }, attempt.given);
    seen.add(dispatchId);
  }
}

/** Does what a run asks of its operator, and no more, so that a run that hangs stays so. */
export async function tend(runs, { id, status }, { pick }) {
  if (status === "paused") await runs.resume(id).catch(unless("illegal_transition"));
  if (status !== "repair_required") return;
  for (const { dispatchId } of (await runs.attempts(id, { needRepair: true })).rows) {
    const word = pick(
      { outcome: "retry" },
      { outcome: "succeeded", output: ["by hand"] },
      { outcome: pick("retry", "failed", "cancelled") },
    );
    await runs
      .repair(dispatchId, { ...word, reason: "looked" })
      .catch(unless("illegal_transition"));
  }
}

export async function meddle(runs, { id, graphRevision }, dice, newId) {
  const { odds, pick } = dice;
  if (odds(0.04)) await runs.pause(id).catch(unless("illegal_transition"));
  if (odds(0.03)) await runs.cancel(id).catch(unless("illegal_transition"));
  if (!odds(0.25)) return;
  const ids = (await runs.steps(id)).rows.map(({ step }) => step);
  const edit = {
    expectedGraphRevision: graphRevision,
    add: odds(0.5) ? [randomStep(dice, newId, ids)] : [],
    remove: odds(0.4) ? [pick(...ids)] : [],
    rewire: odds(0.4) ? [{ id: pick(...ids), needs: ids.filter(() => odds(0.2)) }] : [],
  };
  await runs.edit(id, edit).catch(unless("illegal_transition", "invalid_input", "cycle"));
}
