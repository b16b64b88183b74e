// After the log has been audited whole, the hosts run again, and the store goes back to an earlier
// state under them. Runs and workflows sit this out, since their outside services cannot go back.
import { deepStrictEqual, ok } from "node:assert/strict";
import { savePoint } from "../../support/rewind.js";
import { collect } from "../../support/stores.ts";
import { auditAfterLoss } from "../audit.ts";
import { boot } from "../host.ts";
import { checkFollowers } from "./followers.ts";

/** `storm` runs operations under faults, and `settle` ends the faults and all work. */
export async function rewindUnderEngines(sim, { storm, settle }) {
  const { observer } = sim;
  sim.deck = sim.deck.filter(({ name }) => !name.startsWith("runs."));
  if (sim.deck.length === 0) return;
  sim.mixed.splice(0, sim.mixed.length, ...sim.mixed.filter((name) => name !== "workflows"));
  sim.dealt = sim.dealt.map((hand) => hand.filter((name) => name !== "runs" && name !== "flows"));
  Object.assign(sim, { calm: false, mayLoseHistory: true });
  for (const slot of sim.dealt.keys()) await boot(sim, slot);
  const connection = await sim.store["~open"]();
  try {
    await storm(sim, 10);
    const putBack = await savePoint(connection);
    const kept = await observer.head();
    await storm(sim, 20);
    if ((await observer.head()) > kept) sim.met.add("a log that goes backwards");
    await putBack();
  } finally {
    await connection.close();
  }
  await storm(sim, 20);
  await settle(sim);
  if (sim.surprises.length > 0) return;

  const log = await collect(observer.events({ allRealms: true }));
  await checkFollowers(sim, log);
  for (const { engine } of sim.hosts) await engine.close();
  ok(log.length >= sim.log.length, "more was lost than the store went back");
  deepStrictEqual(
    (await observer.verify()).differences,
    [],
    "rows contradict the log that is left",
  );
  auditAfterLoss(log, sim);
}
