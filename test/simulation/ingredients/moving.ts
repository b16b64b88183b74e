// At the end the store is exported beside a writer and restored into another, both under faults.
import { deepStrictEqual, equal, ok } from "node:assert/strict";
import { chance } from "../../runs/simulation/chance.ts";
import { collect } from "../../support/stores.ts";
import { faulty } from "../faults.ts";
import { openOn } from "../host.ts";
import { pause } from "../time.ts";

const faultyTries = 3;

/** Has a host with a faulty store try until it succeeds. `after` is told of each failure. */
async function persevere(sim, store, name, work, after = async () => {}) {
  for (let tries = 0; ; tries++) {
    const host = { name, dice: chance(sim.seed, `${name}:${tries}`), silent: 0 };
    host.crash = () => Object.assign(host, { dead: true });
    const engine = await openOn(sim, faulty(store, sim, host), host);
    sim.calm = tries >= faultyTries;
    try {
      return await work(engine);
    } catch (error) {
      if (sim.calm || !/simulated/.test(error.message)) throw error;
      sim.met.add(`${name} that is cut short`);
      await after();
    } finally {
      sim.calm = true;
      await engine.close();
    }
  }
}

export async function moveUnderFaults(sim, target) {
  const { observer } = sim;
  const writing = pause(sim.newer.upTo(20)).then(() =>
    observer.scope({ realm: "staying" }).items.create({ title: "Meanwhile" }),
  );
  const lines = await persevere(sim, sim.store, "an export", (engine) => collect(engine.export()));
  await writing;
  const { head } = JSON.parse(lines[0]);

  const copy = await openOn(sim, target);
  const isWholeOrEmpty = async () =>
    ok([0, head].includes(await copy.head()), "a restore was left half done");
  // A restore whose answer was lost has landed.
  const restore = async (engine) => (await copy.head()) === head || engine.restore(lines);
  await persevere(sim, target, "a restore", restore, isWholeOrEmpty);

  equal(await copy.head(), head);
  const logOf = async (engine) =>
    (await collect(engine.events({ allRealms: true }))).filter(({ seq }) => seq <= head);
  deepStrictEqual(await logOf(copy), await logOf(observer), "the restored log differs");
  await copy.rebuild();
  deepStrictEqual((await copy.verify()).differences, [], "the restored store does not verify");
  await copy.close();
  sim.met.add("a restore");
}
