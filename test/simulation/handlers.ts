// Users' code, as the workers and consumers run it. Each attempt is noted for the audit.
import { FinalError } from "foldwork";
import { mortal } from "../runs/simulation/coordinators.ts";
import { noted } from "../support/spending.js";
import { isTransient } from "./faults.ts";
import { erratic, mistake } from "./ingredients/odd-values.ts";
import { pause } from "./time.ts";

/** Longer than every lease. No handler sleeps longer. */
export const longestWorkMs = 2500;

/** Now and then it is slow, and now and then it throws. */
export async function stumble(sim, { dice }, share) {
  if (!sim.calm && dice.odds(share)) await pause(dice.upTo(60));
  if (!sim.calm && dice.odds(share)) throw mistake(sim, dice);
}

/** Most pay no heed to their signal, so it is the engine that must turn a stale holder away. */
export function handler(sim, host, kind, idField) {
  const { odds, pick } = host.dice;
  return noting(sim, async (work, attempt, { signal, settle, accept }) => {
    const held = { thing: `${kind}/${work[idField]}`, token: work.lease.token };
    if (!sim.calm) await pause(pick(0, 10, 100, 700, sim.injected ? 0 : longestWorkMs));
    if (odds(0.3)) signal.throwIfAborted();
    await stumble(sim, host, 0.2);
    if (!sim.calm && odds(0.05)) throw new FinalError("simulated refusal");
    if (!sim.calm && accept && odds(0.2)) {
      attempt.accepted = true;
      return accept({ leaseMs: 1000 });
    }
    // It lets any failure of its own call to the engine through.
    if (odds(0.2)) await host.engine.append(noted("on the side"), { meta: {} });
    if (host.dead) return;
    attempt.done = true;
    if (odds(0.5)) return;
    await settle((tx) => tx.append(noted({ settled: held })));
    sim.settled.push(held.token);
  });
}

export const probe = (sim, host) => noting(sim, () => stumble(sim, host, 0.1).then(() => "ready"));

function noting(sim, code) {
  return async (work, context) => {
    const { signal } = context ?? {};
    const attempt = { signal };
    sim.attempts.set(work.lease.token, attempt);
    const aborted = () => Object.assign(attempt, { abortedAt: sim.now() });
    if (signal?.aborted) sim.surprises.push(new Error("a handler began after its signal aborted"));
    signal?.addEventListener("abort", aborted);
    try {
      return await code(work, attempt, context);
    } catch (thrown) {
      const blameless = (signal?.aborted && thrown === signal.reason) || isTransient(thrown);
      Object.assign(attempt, { thrown, failed: !blameless });
      throw thrown;
    } finally {
      attempt.endedAt = sim.now();
    }
  };
}

/** Each realm has an outside service of its own. */
export function executor(sim, host) {
  const died = () => host.crash("a crash at the executor");
  const executors = new Map();
  for (const [realm, { observer, service }] of sim.realms) {
    executors.set(
      realm,
      mortal({ runs: observer.runs, service }, died, () => host.dead),
    );
  }
  const methods = ["dispatch", "observe", "cancel", "recover"].map((name) => [
    name,
    (request, receipt) => {
      const answer = executors.get(request.realm)[name](request, receipt);
      const call = { dispatchId: request.dispatchId, began: performance.now() };
      const answered = () => sim.unanswered.delete(call);
      sim.unanswered.add(call);
      answer.then(answered, answered);
      return answer;
    },
  ]);
  return erratic(sim, host.dice, Object.fromEntries(methods));
}
