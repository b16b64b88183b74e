// One process: an engine on a faulty store, with the workers and consumers that it was dealt.
import { defineSink, FinalError, openEngine } from "foldwork";
import { definitions } from "../replay/modules.ts";
import { chance } from "../runs/simulation/chance.ts";
import { mortal } from "../runs/simulation/coordinators.ts";
import { noted } from "../support/spending.js";
import { faulty } from "./faults.ts";
import { later, pause } from "./time.ts";

export const echoed = ["cost.spent", "item.created", "mailbox.signalled", "outbox.enqueued"];

const patient = { leaseMs: 2000, retry: { maxAttempts: 1000, initialMs: 20, multiplier: 1 } };

const notices = defineSink({
  name: "notices",
  types: ["item.closed"],
  tasks: ({ seq }) => ({ target: { backend: "sink" }, payload: seq, orderingKey: "closed" }),
});

/** Each starts something that has `errors`. */
export const services = {
  items: (sim, host) => host.engine.workers.items(settings(host), handler(sim, host, "item", "id")),
  mailboxes: (sim, host) =>
    host.engine.workers.mailboxes(settings(host), handler(sim, host, "mailbox", "target")),
  outbox: (sim, host) =>
    host.engine.workers.outbox(settings(host), handler(sim, host, "task", "key")),
  schedules: (sim, host) =>
    host.engine.workers.schedules(settings(host), handler(sim, host, "occurrence", "key")),
  runs(sim, host) {
    const died = () => host.crash("a crash at the executor");
    const world = { runs: sim.observer.runs, service: sim.service };
    const executor = mortal(world, died, () => host.dead);
    return host.engine.workers.runs({ ...settings(host), concurrency: 9, pollMs: 200 }, executor);
  },
  plain: (sim, host) =>
    host.engine.consume({ name: "plain", ...patient }, async ({ seq }) => {
      if (host.dead) throw new Error("simulated crash");
      await stumble(sim, host, 0.02);
      if (!host.dead) sim.delivered.push(seq);
    }),
  echo: (sim, host) =>
    host.engine.consume(
      { name: "echo", types: echoed, transactional: true, ...patient },
      async ({ seq }, tx) => {
        await tx.append(noted({ echo: seq }));
        await stumble(sim, host, 0.1);
      },
    ),
  sink: (_, host) => host.engine.outbox.sink(notices, patient),
};

function settings({ name, dice: { pick } }) {
  return { owner: name, concurrency: pick(1, 3), leaseMs: pick(1000, 2000), graceMs: pick(0, 50) };
}

async function stumble(sim, { dice }, share) {
  if (!sim.calm && dice.odds(share)) await pause(dice.upTo(60));
  if (!sim.calm && dice.odds(share)) throw new Error("simulated failure of a handler");
}

/** It pays no heed to its signal, so it is the engine that must turn a stale holder away. */
function handler(sim, host, kind, idField) {
  const { odds, pick } = host.dice;
  return async (work, { settle, accept }) => {
    const held = { thing: `${kind}/${work[idField]}`, token: work.lease.token };
    if (!sim.calm) await pause(pick(0, 10, 100, 700));
    await stumble(sim, host, 0.2);
    if (!sim.calm && odds(0.05)) throw new FinalError("simulated refusal");
    if (!sim.calm && accept && odds(0.2)) return accept({ leaseMs: 1000 });
    if (host.dead) return;
    sim.handled.add(held.token);
    if (odds(0.5)) return;
    await settle((tx) => tx.append(noted({ settled: held })));
    sim.settled.push(held.token);
  };
}

/** Puts a new process in a slot. When it crashes or restarts, another takes its place. */
export async function boot(sim, slot) {
  const name = `host:${sim.booted++}`;
  const host = { name, dice: chance(sim.seed, name), dead: false };
  const replace = (how) => {
    if (sim.hosts[slot] !== host) return;
    sim.met.add(how);
    sim.hosts[slot] = undefined;
    // After a crash, closing reaches the store no more. It only ends the engine's timers.
    sim.spawn(later(0, host.engine.close));
    sim.spawn(later(host.dice.upTo(200), () => boot(sim, slot)));
  };
  host.restart = () => replace("a restart");
  host.crash = (how) => {
    host.dead = true;
    replace(how);
  };
  const store = faulty(sim.store, sim, host);
  host.engine = await openEngine({ store, clock: sim.clock, ...definitions });
  sim.engines.push(host.engine);
  sim.hosts[slot] = host;
  for (const service of sim.dealt[slot]) {
    const { errors, done } = services[service](sim, host);
    errors.subscribe(sim.report);
    // A consumer is never meant to give up here, so any end but a stop is a surprise.
    done?.catch((error) => sim.surprises.push(error));
  }
}
