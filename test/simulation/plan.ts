// What a seed decides before anything runs, and the state that the simulation's parts share.
import { chance } from "../runs/simulation/chance.ts";
import { meddled } from "./attempts.ts";
import { clockOf } from "./ingredients/clocks.ts";
import { isOdd } from "./ingredients/odd-values.ts";
import { isPoisoning } from "./ingredients/poison.ts";
import { deckOf, themes } from "./operations.ts";
import { pause } from "./time.ts";

/** How likely a seed is to have each ingredient. Few have all, so that one does not drown another. */
const ingredients = {
  "store's clock": 0.6,
  "wall clocks": 0.3,
  realms: 0.3,
  maintenance: 0.35,
  stalls: 0.3,
  "a full pooler": 0.3,
  "oversized rows": 0.06,
  "odd values": 0.35,
  poison: 0.2,
};

/** These are drawn with dice of their own, so that adding one leaves a seed's other draws as they were. */
const newerIngredients = {
  workflows: 0.5,
  "remote callers": 0.5,
  forgetting: 0.3,
  rewinding: 0.3,
  moving: 0.3,
};

/** The themes and consumers whose work each worker does. */
const needs = {
  items: ["items", "schedules", "oversized rows"],
  mailboxes: ["mailboxes", "schedules"],
  outbox: ["outbox", "sink", "oversized rows"],
  schedules: ["schedules"],
  runs: ["runs"],
};

/** What a worker or a consumer may report, and what a client may be told besides. */
const mishaps = ["lease_lost", "conflict", "busy", "maintenance", "closed", "not_found"];
const refusals = ["invalid_input", "stale_revision", "illegal_transition", "cycle", "over_budget"];

/** Whether the error rightly says that an executor has not answered in so many milliseconds. */
function isOverdue({ message, details }, calls) {
  const ms = Number(/has not answered .* in (\d+) ms/.exec(message)?.[1]);
  return [...calls].some(
    ({ dispatchId, began }) =>
      dispatchId === details?.dispatchId && performance.now() - began >= ms,
  );
}

export function plan(seed, met) {
  const dice = chance(seed, "plan");
  const { odds, pick } = dice;
  const mixed = Object.keys(ingredients).filter((name) => odds(ingredients[name]));
  const newer = chance(seed, "newer");

  mixed.push(...Object.keys(newerIngredients).filter((name) => newer.odds(newerIngredients[name])));
  const has = (name) => mixed.includes(name);
  const names = Object.keys(themes);
  const chosen = [...new Set([pick(...names), pick(...names), pick("items", ...names)])];
  if (!chosen.includes("items") && chosen.includes("attention")) chosen.push("items");
  const followers = ["plain", "echo", "sink", "feed", "watch"].filter(() => odds(0.4));
  const workers = Object.keys(needs).filter((name) =>
    needs[name].some((need) => [...chosen, ...followers, ...mixed].includes(need)),
  );
  const dealt = pick([[], []], [[], []], [[], [], []]);
  for (const service of [...workers, ...followers]) {
    const sure = pick(...dealt);
    for (const hand of dealt) if (hand === sure || odds(0.5)) hand.push(service);
  }
  if (has("workflows")) for (const hand of dealt) hand.push("flows");
  const surprises = [];
  const allowing = (codes) => (error) => {
    if (isOdd(error) || codes.includes(error.code)) return;
    if (!/simulated/.test(error.message) && !meddled.test(error.message)) surprises.push(error);
  };
  const sim = {
    ...{
      seed,
      met,
      dice,
      newer,
      flows: [],
      mixed,
      has,
      chosen,
      workers,
      dealt,
      surprises,
      deck: deckOf(chosen),
    },
    ...{ harshness: pick(0.3, 1, 1, 3), calm: false, inFile: seed % 4 === 0 },
    ...clockOf(has),
    /** The realms that clients work in. */
    busyRealms: has("realms") ? ["default", "acme"] : ["default"],
    /** By name, each realm that has rows: the observer's handle on it, and its outside service. */
    realms: new Map(),
    ...{ hosts: [], engines: [], booted: 0, listeners: new Map(), pending: new Set() },
    // What clients, handlers and followers did and were told, for the audit.
    ...{ calls: [], attempts: new Map(), settled: [], delivered: [], fed: [], fences: [] },
    ...{ writes: [], writeOf: new Map(), poisonings: [], reported: [], hashesDelivered: new Set() },
    /** The calls to an executor that are in flight. Its own calls to the store can stall. */
    unanswered: new Set(),
    report(error) {
      if (!isOdd(error) && isOverdue(error, sim.unanswered)) return;
      if (!isOdd(error)) sim.reported.push(error.message);
      if (!isOdd(error) && isPoisoning(error)) sim.poisonings.push(error);
      else allowing(mishaps)(error);
    },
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
