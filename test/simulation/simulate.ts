// One seed: a few engines on one store, a storm of operations and faults, a calm, and the checks.
import { deepStrictEqual, equal } from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { records } from "../replay/modules/records.ts";
import { spending } from "../replay/modules/spending.ts";
import { modules } from "../replay/modules.ts";
import { Service } from "../runs/simulation/service.ts";
import { intercepted } from "../support/intercept.js";
import { storeAt } from "../support/store-at.js";
import { collect } from "../support/stores.ts";
import { auditLog, foldOwnData } from "./audit.ts";
import { longestWorkMs } from "./handlers.ts";
import { sharedStore } from "./harness.ts";
import { boot, openOn } from "./host.ts";
import { divideWallClocks } from "./ingredients/clocks.ts";
import { withoutCron } from "./ingredients/cron.ts";
import { checkFollowers } from "./ingredients/followers.ts";
import { forgetUnderFaults } from "./ingredients/forgetting.ts";
import { outwaitFence } from "./ingredients/maintenance.ts";
import { moveUnderFaults } from "./ingredients/moving.ts";
import { isOdd } from "./ingredients/odd-values.ts";
import { oversizedRealm } from "./ingredients/oversized.ts";
import {
  checkNoDelay,
  checkPoisonIsReported,
  plantPoison,
  poisonedRealm,
} from "./ingredients/poison.ts";
import { rewindUnderEngines } from "./ingredients/rewinding.ts";
import { auditFlows, limitFlows, startFlow } from "./ingredients/workflows.ts";
import { operate } from "./operations.ts";
import { finishAllWork } from "./operator.ts";
import { plan } from "./plan.ts";
import { inSimulatedTime, pause, startMs } from "./time.ts";
import { checkCounts, look } from "./world.ts";

/** Gives the log, and adds to `met` the faults and the types of event that it came across. `plant` puts a fault in each host's store. */
export async function simulate(
  seed,
  { met = new Set(), plant = (store) => store, url = undefined } = {},
) {
  const sim = Object.assign(plan(seed, met), { url, plant });
  const unhandled = (cause) =>
    sim.surprises.push(new Error(`the process would exit: ${describe(cause)}`));
  process.on("unhandledRejection", unhandled);
  try {
    const timers = await inSimulatedTime(seed, () => play(sim));
    equal(timers, 0, "a closed engine left a timer behind");
    if (sim.surprises.length > 0) throw sim.surprises[0];
    return sim.log;
  } catch (error) {
    const [cause] = [...sim.surprises, error];

    const again = `FOLDWORK_SEED=${seed} npm run soak -- test/simulation -t ${url ? "PostgreSQL" : "SQLite"}`;
    throw new Error(
      `seed ${seed}: ${describe(cause)}\nIts ingredients: ${sim.mixed.join(", ")}\nTo repeat it: ${again}`,
      isOdd(cause) ? {} : { cause },
    );
  } finally {
    process.off("unhandledRejection", unhandled);
  }
}

const describe = (error) => (isOdd(error) ? "a value that users' code threw" : error.message);

async function play(sim) {
  const { store, remove } = await storeOf(sim);
  const joinWallClocks = divideWallClocks();
  let target;
  try {
    sim.store = store;
    await begin(sim);
    await storm(sim);
    await calm(sim);
    if (sim.surprises.length > 0) return;
    await finish(sim);
    sim.log = await collect(sim.observer.events({ allRealms: true }));
    await checkFollowers(sim, sim.log);
    for (const { engine } of sim.hosts) await engine.close();
    await checkAtRest(sim, sim.log);
    // The poisoned projection folds built-in events, and would rightly be refused or halt in what follows.
    if (sim.has("poison")) return;
    if (sim.has("rewinding"))
      await rewindUnderEngines(sim, { storm, settle: () => calm(sim).then(() => finish(sim)) });
    if (sim.surprises.length > 0) return;
    if (sim.has("forgetting")) await forgetUnderFaults(sim);
    if (sim.has("moving")) {
      target = await storeOf({ ...sim, seed: `${sim.seed}_copy` });
      await moveUnderFaults(sim, target.store);
    }
  } finally {
    await calm(sim);
    for (const engine of sim.engines)
      await engine.close().catch((error) => sim.surprises.push(error));
    await pause(longestWorkMs + 200);
    joinWallClocks();
    await remove();
    await target?.remove();
  }
}

async function begin(sim) {
  // The one engine that meets no faults. The operator and the checks use it.
  sim.observer = await openOn(sim, sim.store);
  const names = [...sim.busyRealms];
  if (sim.has("oversized rows")) names.push(oversizedRealm);
  if (sim.has("poison")) names.push(poisonedRealm);
  for (const realm of names) {
    const observer = sim.observer.scope({ realm });
    const service = new Service(`${sim.seed}/${realm}`, observer.runs, sim.met);
    service.strikeOdds = 0.02;
    sim.realms.set(realm, { observer, service });
  }
  if (sim.has("poison")) await plantPoison(sim);
  if (sim.has("workflows")) await limitFlows(sim);
  for (const slot of sim.dealt.keys()) await boot(sim, slot);
}

async function storm(sim, operations = 60 + sim.dice.upTo(40)) {
  const { pick } = sim.dice;
  let world;
  for (let done = 0; done < operations && sim.surprises.length === 0; done++) {
    if (done % 5 === 0) {
      const realm = pick(...sim.busyRealms);
      world = { ...(await look(sim, sim.realms.get(realm))), realm };
    }
    sim.spawn(operate(sim, world));
    if (sim.has("workflows") && sim.newer.odds(0.06)) sim.spawn(startFlow(sim));
    // Where no clock jumps, leases and schedules need the time to pass.
    await pause(pick(0, 0, 5, 20, sim.injected ? 60 : 300));
  }
}

async function calm(sim) {
  sim.calm = true;
  for (const { service } of sim.realms.values()) service.strikeOdds = 0;
  for (let waited = 1; sim.pending.size > 0; waited++) {
    await pause(100);
    // A client may be waiting for the fence of a holder that died.
    if (waited % 10 === 0) sim.injected?.advance(1000);
  }
}

async function finish(sim) {
  if (sim.has("maintenance")) await outwaitFence(sim);
  if (sim.has("poison")) {
    // At first a worker may still be busy, or backing off from the storm. Later it has no excuse.
    await checkNoDelay(sim, 10_000);
    await finishAllWork(sim);
    await checkNoDelay(sim, 300);
    // The clock may have jumped back to before the poisoned rows were planted.
    await sim.letPass(1000 + Math.max(0, startMs - sim.now()));
    await checkPoisonIsReported(sim);
  }
  await finishAllWork(sim);
  // A handler that lost its lease may still be running, and write something of its own.
  while ([...sim.attempts.values()].some((attempt) => !("endedAt" in attempt))) await pause(100);
}

async function checkAtRest(sim, log) {
  const { observer } = sim;
  for (const { type } of log) sim.met.add(type);
  auditLog(log, sim);
  if (sim.has("workflows")) await auditFlows(sim, log);
  for (const { seq } of log.filter(({ cause }) => cause).slice(-40)) {
    const { events, end } = await observer.why(seq);
    const first = events.at(-1);
    if (end !== "limit")
      deepStrictEqual(
        [end, first.type.endsWith(".claimed")],
        ["start", false],
        `why ${seq} ends at ${first.seq}`,
      );
  }
  // All work has ended, so only its failures still need a person.
  const { problems } = await observer.status();
  if (!sim.has("poison"))
    deepStrictEqual(
      problems.filter(({ kind }) => kind !== "failed"),
      [],
    );
  const realms = [];
  for (const [name, realm] of sim.realms) {
    const own = log.filter((event) => event.realm === name);
    realms.push({ ...realm, rows: await checkRealm(realm.observer, own) });
  }

  const { ok, differences, unchecked } = await observer.verify();
  deepStrictEqual({ ok, differences, unchecked }, { ok: true, differences: [], unchecked: [] });
  await observer.rebuild();
  for (const realm of realms) deepStrictEqual(await rowsOf(realm.observer), realm.rows);
  deepStrictEqual(await collect(observer.events({ allRealms: true, after: log.length })), []);
}

/** Gives the rows that it checked. */
async function checkRealm(observer, log) {
  const rows = await rowsOf(observer);
  const plain = log.map(withoutCron);
  for (const { name, audit } of modules) audit(plain, rows[name]);
  checkCounts(await observer.outbox.summary(), rows.outbox);
  const folded = foldOwnData(log);
  for (const { check } of [records, spending]) await check(observer, folded);
  return rows;
}

async function rowsOf(observer) {
  const rows = {};
  for (const { name, read } of modules) rows[name] = await read(observer);
  return rows;
}

function storeOf({ url, inFile, seed }) {
  if (!url) return inFile ? storeInFile() : sharedStore(":memory:");
  return contendedStore(`${url}?listen=false&schema=seed_${seed}`);
}

/**
 * Each engine has its own connections, and so its own idea of the state that its guarded commits
 * assume. Writes take turns, since simulated time stands still while one waits on the server.
 */
function contendedStore(address) {
  let last = Promise.resolve();
  const inTurn = (connection) => ({
    write(...given) {
      const writing = last.then(() => connection.write(...given));
      last = writing.catch(() => {});
      return writing;
    },
  });
  return { store: intercepted(storeAt(address), inTurn), remove() {} };
}

/** Each engine has its own connections, so they wait for SQLite's lock and read beside a writer. */
function storeInFile() {
  const folder = mkdtempSync(join(tmpdir(), "foldwork-"));
  return {
    store: intercepted(storeAt(join(folder, "work.db")), () => ({ listen: () => () => {} })),
    remove: () => rmSync(folder, { recursive: true }),
  };
}
