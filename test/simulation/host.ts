// One process: an engine on a faulty store, with the workers and consumers that it was dealt.
import { defineSink, openEngine } from "foldwork";
import { definitions } from "../replay/modules.ts";
import { chance } from "../runs/simulation/chance.ts";
import { noted } from "../support/spending.js";
import { faulty } from "./faults.ts";
import { executor, handler, probe, stumble } from "./handlers.ts";
import { onHost } from "./ingredients/clocks.ts";
import { feed, watch } from "./ingredients/followers.ts";
import { picky } from "./ingredients/poison.ts";
import { workFlows } from "./ingredients/workflows.ts";
import { later } from "./time.ts";
import { witnessed } from "./witness.ts";

export const echoed = ["cost.spent", "item.created", "mailbox.signalled", "outbox.enqueued"];

const patient = { leaseMs: 2000, retry: { maxAttempts: 1000, initialMs: 20, multiplier: 1 } };

const notices = (sim, host) =>
  defineSink({
    name: "notices",
    types: ["item.closed"],
    allRealms: true,
    async tasks({ seq }) {
      await stumble(sim, host, 0.1);
      return { target: { backend: "sink" }, payload: seq, orderingKey: "closed" };
    },
  });

/** Each starts something. Workers and consumers give what has their `errors`. */
const services = {
  items: (sim, host) => host.engine.workers.items(settings(host), handler(sim, host, "item", "id")),
  mailboxes: (sim, host) =>
    host.engine.workers.mailboxes(settings(host), handler(sim, host, "mailbox", "target")),
  outbox: (sim, host) =>
    host.engine.workers.outbox(settings(host), handler(sim, host, "task", "key")),
  schedules: (sim, host) =>
    host.engine.workers.schedules(settings(host), {
      job: { run: handler(sim, host, "occurrence", "key"), probe: probe(sim, host) },
    }),
  runs: (sim, host) =>
    host.engine.workers.runs(
      { ...settings(host), concurrency: 9, pollMs: 200 },
      executor(sim, host),
    ),
  plain: (sim, host) =>
    host.engine.consume({ name: "plain", allRealms: true, ...patient }, async ({ seq, hash }) => {
      if (host.dead) throw new Error("simulated crash");
      await stumble(sim, host, 0.02);
      if (host.dead) return;
      sim.delivered.push(seq);
      sim.hashesDelivered.add(hash);
    }),
  echo: (sim, host) =>
    host.engine.consume(
      { name: "echo", allRealms: true, types: echoed, transactional: true, ...patient },
      async ({ seq }, tx) => {
        await tx.append(noted({ echo: seq }));
        await stumble(sim, host, 0.1);
      },
    ),
  sink: (sim, host) => host.engine.outbox.sink(notices(sim, host), patient),
  flows: workFlows,
  feed,
  watch,
};

function settings({ name, dice: { pick } }) {
  const drawn = { concurrency: pick(1, 3), leaseMs: pick(1000, 2000), graceMs: pick(0, 50) };
  return { owner: name, allRealms: true, ...drawn };
}

/** Opens an engine. The observer's has no `host`. */
export async function openOn(sim, store, host?) {
  const engine = await openEngine({
    ...definitions,
    projections: [...definitions.projections, ...(sim.has("poison") ? [picky] : [])],
    store: witnessed(store, sim, host),
    clock: sim.injected,
    onError: (error, { kind }) => kind !== "projection" && sim.report(error),
  });
  sim.engines.push(engine);
  return engine;
}

/** Puts a new process in a slot. When it crashes or restarts, another takes its place. */
export async function boot(sim, slot) {
  const name = `host:${sim.booted++}`;
  const host = {
    name,
    slot,
    dice: chance(sim.seed, name),
    dead: false,
    silent: 0,
    wallOffsetMs: 0,
  };
  const replace = (how) => {
    if (sim.hosts[slot] !== host) return;
    sim.met.add(how);
    sim.hosts[slot] = undefined;
    host.goneAt = sim.now();
    // After a crash, closing reaches the store no more. It only ends the engine's timers.
    sim.spawn(later(0, host.engine.close));
    sim.spawn(later(host.dice.upTo(200), () => boot(sim, slot)));
  };
  host.restart = () => replace("a restart");
  host.crash = (how) => {
    host.dead = true;
    replace(how);
  };
  await onHost(sim, host, async () => {
    host.engine = await openOn(sim, sim.plant(faulty(sim.store, sim, host)), host);
    sim.hosts[slot] = host;
    for (const service of sim.dealt[slot]) {
      const { errors, done } = services[service](sim, host) ?? {};
      errors?.subscribe(sim.report);
      // A consumer is never meant to give up here, so any end but a stop is a surprise.
      done?.catch((error) => sim.surprises.push(error));
    }
  });
}
