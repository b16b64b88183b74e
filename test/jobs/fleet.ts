// A seeded fleet: a few engines on one store, which is slow, fails and loses answers, while their
// processes crash and come back. Time is simulated, so a seed decides all that happens.

import { deepStrictEqual } from "node:assert/strict";
import { FoldworkError, openEngine } from "foldwork";
import { chance } from "../runs/simulation/chance.ts";
import { faulty } from "../simulation/faults.ts";
import { sharedStore } from "../simulation/harness.ts";
import { inSimulatedTime, later, pause } from "../simulation/time.ts";
import { collect } from "../support/stores.ts";

/**
 * `work(host, sim)` starts a host's workers. `storm(sim)` acts while there are faults, and `calm(sim)`
 * after them. Gives the log, once replay has been found equal to live.
 */
export async function simulateFleet(seed, { work, storm, calm, met = new Set() }) {
  let log;
  const play = async () => {
    const { store, remove } = await sharedStore(":memory:");
    const clock = () => Date.now();
    const dice = chance(seed, "fleet");
    const engine = await openEngine({ store, clock });
    const sim = {
      seed,
      dice,
      engine,
      met,
      hosts: [],
      calm: false,
      harshness: dice.pick(1, 3),
      listeners: new Map(),
    };
    Object.assign(sim, { release: { FoldworkError }, has: () => false });
    const pending = [];
    let booted = 0;

    async function boot(slot) {
      const name = `host:${booted++}`;
      const host = { name, dice: chance(seed, name), dead: false, silent: 0 };
      host.crash = (how) => {
        if (host.dead) return;
        host.dead = true;
        met.add(how);
        pending.push(
          later(0, () => host.engine.close()),
          later(host.dice.upTo(300), () => boot(slot)),
        );
      };
      host.engine = await openEngine({ store: faulty(store, sim, host), clock });
      sim.hosts[slot] = host;
      work(host, sim);
    }

    try {
      for (const slot of [0, 1, 2]) await boot(slot);
      await storm(sim);
      sim.calm = true;
      await calm(sim);
      log = await collect(engine.events({ allRealms: true }));
      deepStrictEqual((await engine.verify()).differences, []);
    } finally {
      sim.calm = true;
      while (pending.length > 0) await pending.pop();
      for (const host of sim.hosts) await host.engine.close();
      await engine.close();
      await remove();
    }
  };
  await inSimulatedTime(seed, play);
  return log;
}

/** Lets time pass until no item is live. `help` does what only an operator can. */
export async function untilDone({ engine }, help = async () => {}) {
  for (let round = 0; ; round++) {
    const { rows } = await engine.items.list({ limit: 1000 });
    if (rows.length === 0) return;
    if (round === 300) throw new Error(`this never finishes: ${JSON.stringify(rows.slice(0, 3))}`);
    await help(rows);
    await pause(500);
  }
}
