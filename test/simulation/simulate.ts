// One seed: a few engines on one store, a storm of operations and faults, a calm, and the checks.
import { deepStrictEqual, equal } from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { manualClock } from "foldwork/testing";
import { records } from "../replay/modules/records.ts";
import { spending } from "../replay/modules/spending.ts";
import { definitions, modules } from "../replay/modules.ts";
import { chance } from "../runs/simulation/chance.ts";
import { Service } from "../runs/simulation/service.ts";
import { intercepted } from "../support/intercept.js";
import { collect } from "../support/stores.ts";
import { auditLog, foldOwnData } from "./audit.ts";
import { boot } from "./host.ts";
import { deckOf, operate, themes } from "./operations.ts";
import { finishAllWork } from "./operator.ts";
import { inSimulatedTime, pause } from "./time.ts";
import { checkCounts, look } from "./world.ts";

/** What a worker or a consumer may report, and what a client may be told besides. */
const mishaps = ["lease_lost", "conflict", "busy", "closed", "not_found"];
const refusals = ["invalid_input", "stale_revision", "illegal_transition", "cycle", "over_budget"];
/** Clients use any token that they see, so one may accept an occurrence that a worker has claimed. */
const foreseen = /^simulated|is awaiting_completion; to dispatch it/;

/** Gives the log, and adds to `met` the faults and the types of event that it came across. */
export async function simulate(seed, met = new Set()) {
  const sim = plan(seed, met);
  const unhandled = (error) => sim.surprises.push(error);
  process.on("unhandledRejection", unhandled);
  try {
    const timers = await inSimulatedTime(seed, () => play(sim));
    equal(timers, 0, "a closed engine left a timer behind");
    if (sim.surprises.length > 0) throw sim.surprises[0];
    return sim.log;
  } catch (error) {
    const cause = sim.surprises[0] ?? error;
    const again = `FOLDWORK_SEED=${seed} npx vitest run test/simulation -t chosen`;
    throw new Error(`seed ${seed}: ${cause?.message}\nTo repeat it: ${again}`, { cause });
  } finally {
    process.off("unhandledRejection", unhandled);
  }
}

function plan(seed, met) {
  const dice = chance(seed, "plan");
  const { odds, pick } = dice;
  const names = Object.keys(themes);
  const chosen = [...new Set([pick(...names), pick(...names), pick("items", ...names)])];
  if (!chosen.includes("items") && chosen.includes("attention")) chosen.push("items");
  const consumers = ["plain", "echo", "sink"].filter(() => odds(0.5));
  const needs = {
    items: ["items", "schedules"],
    mailboxes: ["mailboxes", "schedules"],
    outbox: ["outbox", "sink"],
    schedules: ["schedules"],
    runs: ["runs"],
  };
  const workers = Object.keys(needs).filter((name) =>
    needs[name].some((need) => [...chosen, ...consumers].includes(need)),
  );
  const dealt = pick([[], []], [[], []], [[], [], []]);
  for (const service of [...workers, ...consumers]) {
    const sure = pick(...dealt);
    for (const hand of dealt) if (hand === sure || odds(0.5)) hand.push(service);
  }
  const surprises = [];
  const allowing = (codes) => (error) => {
    if (!foreseen.test(error?.message) && !codes.includes(error?.code)) surprises.push(error);
  };
  const sim = {
    ...{ seed, met, dice, chosen, dealt, surprises, deck: deckOf(chosen), clock: manualClock() },
    ...{ harshness: pick(0.3, 1, 1, 3), calm: false, inFile: seed % 4 === 0 },
    ...{ hosts: [], engines: [], booted: 0, listeners: new Map(), pending: new Set() },
    // What clients and handlers were told, for the audit.
    ...{ calls: [], handled: new Set(), settled: [], delivered: [] },
    report: allowing(mishaps),
    refused: allowing([...mishaps, ...refusals]),
    /** Lets a task run beside the script. */
    spawn(task) {
      const done = task.catch((error) => surprises.push(error));
      sim.pending.add(done);
      void done.then(() => sim.pending.delete(done));
    },
    async anyHost() {
      for (; ; await pause(20)) {
        const host = pick(...sim.hosts);
        if (host) return host;
      }
    },
  };
  return sim;
}

async function play(sim) {
  const { store, remove } = await (sim.inFile ? storeInFile() : storeInMemory());
  try {
    sim.store = store;
    // The one engine that meets no faults. The operator and the checks use it.
    sim.observer = await openEngine({ store, clock: sim.clock, ...definitions });
    sim.engines.push(sim.observer);
    sim.service = new Service(sim.seed, sim.observer.runs, sim.met);
    sim.service.strikeOdds = 0.02;
    for (const slot of sim.dealt.keys()) await boot(sim, slot);
    await storm(sim);
    await calm(sim);
    await finishAllWork(sim);
    for (const { engine } of sim.hosts) await engine.close();
    await checkAtRest(sim);
  } finally {
    await calm(sim);
    for (const engine of sim.engines) await engine.close();
    // Longer than any handler sleeps.
    await pause(1000);
    await remove();
  }
}

async function storm(sim) {
  const { pick, upTo } = sim.dice;
  let world;
  for (let done = 0, count = 60 + upTo(40); done < count; done++) {
    if (done % 5 === 0) world = await look(sim);
    sim.spawn(operate(sim, world));
    await pause(pick(0, 0, 5, 20, 60));
  }
}

async function calm(sim) {
  sim.calm = true;
  if (sim.service) sim.service.strikeOdds = 0;
  while (sim.pending.size > 0) await Promise.all(sim.pending);
}

async function checkAtRest(sim) {
  const { observer } = sim;
  const log = await collect(observer.events());
  sim.log = log;
  for (const { type } of log) sim.met.add(type);
  const read = async () => {
    const rows = {};
    for (const { name, read } of modules) rows[name] = await read(observer);
    return rows;
  };
  const rows = await read();
  auditLog(log, sim);
  for (const { name, audit } of modules) audit(log, rows[name]);
  checkCounts(await observer.outbox.summary(), rows.outbox);
  const folded = foldOwnData(log);
  for (const { check } of [records, spending]) await check(observer, folded);

  const { ok, differences, unchecked } = await observer.verify();
  deepStrictEqual({ ok, differences, unchecked }, { ok: true, differences: [], unchecked: [] });
  await observer.rebuild();
  deepStrictEqual(await read(), rows);
  equal(await observer.head(), log.length);
}

/** Each engine has its own connections, so they wait for SQLite's lock and read beside a writer. */
function storeInFile() {
  const folder = mkdtempSync(join(tmpdir(), "foldwork-"));
  return {
    store: intercepted(sqlite(join(folder, "work.db")), () => ({ listen: () => () => {} })),
    remove: () => rmSync(folder, { recursive: true }),
  };
}

/** The engines take turns on one connection, which costs much less. */
async function storeInMemory() {
  const connection = await sqlite(":memory:")["~open"]();
  return {
    store: intercepted({ "~open": () => connection }, () => ({ close: async () => {} })),
    remove: () => connection.close(),
  };
}
