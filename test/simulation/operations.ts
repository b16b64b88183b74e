// What clients ask for: the commands of the replay suite, aimed by rows that may be out of date.
import { deepStrictEqual } from "node:assert/strict";
import fc from "fast-check";
import { modules } from "../replay/modules.ts";
import { randomRun } from "../runs/simulation/chance.ts";
import { unless } from "../runs/simulation/service.ts";
import { meddle } from "../runs/simulation/simulate.ts";
import { noted } from "../support/spending.js";
import { disturbTime, onHost, stepWallClock } from "./ingredients/clocks.ts";
import { upsertCron } from "./ingredients/cron.ts";
import { maintain } from "./ingredients/maintenance.ts";
import { oversizedCalls, oversizedRealm } from "./ingredients/oversized.ts";
import { goSilent, impatiently } from "./ingredients/stalls.ts";
import { pause } from "./time.ts";

/** A seed takes some of these only, so that its commands keep meeting each other. */
export const themes = {
  items: ["items", "edges", "evidence", "imports", "review"],
  attention: ["attention"],
  mailboxes: ["mailboxes"],
  outbox: ["outbox"],
  schedules: ["schedules"],
  runs: [],
  records: ["records", "spending"],
};

/** What the replay suite's generators lack, or cannot make without its model. */
const extras = {
  schedules: {
    "schedules.upsert of cron": upsertCron,
    "schedules.upsert of items": {
      weight: 2,
      draw: ({ pick }) => ({
        id: "items",
        trigger: {
          kind: "interval",
          everyMs: pick(2000, 5000),
          startAt: "2025-12-31T23:59:00.500Z",
        },
        target: { kind: "item", item: { title: "On time", idPrefix: "timed" } },
        overlap: pick("skip", "queue", "allow"),
      }),
      run: (api, input, options) => api.schedules.upsert(input, options),
    },
  },
  runs: {
    "runs.start": {
      weight: 3,
      draw: (dice) => randomRun(dice, `r${dice.upTo(1)}`),
      run: (api, input, options) => api.runs.start(input, options),
    },
  },
};

/** Each command, as many times as its weight. */
export function deckOf(chosen) {
  const tables = chosen.flatMap((theme) => [
    ...modules.filter(({ name }) => themes[theme].includes(name)).map(({ commands }) => commands),
    extras[theme] ?? {},
  ]);
  return tables
    .flatMap(Object.entries)

    .flatMap(([name, command]) => Array(command.weight ?? 1).fill({ name, ...command }));
}

function draw({ dice, deck }, world) {
  const { name, args, draw, input = (same) => same, run } = dice.pick(...deck);
  const sampling = { seed: dice.upTo(2 ** 30), numRuns: 1, unbiased: true };
  const given = draw ? draw(dice) : input(fc.sample(args, sampling)[0], world);
  return { name, input: given, run: (api, options) => run(api, given, options) };
}

const leased = { items: "item", mailboxes: "mailbox", outbox: "task", schedules: "occurrence" };

function command(sim, world) {
  const { name, input, run } = draw(sim, world);
  const { token, force, id, target, key } = input;
  const thing = `${leased[name.split(".")[0]]}/${key ?? id ?? target}`;
  return send(sim, {
    name,
    run,
    realm: world.realm,
    held: token && !force ? { thing, token } : null,
  });
}

/** Its marks are at both ends, so that half of one would show. */
function transaction(sim, world) {
  const calls = [draw(sim, world), draw(sim, world), draw(sim, world)];
  const [waitMs, throws] = [sim.dice.pick(0, 20), sim.dice.odds(0.2)];
  const callback = async (tx) => {
    await tx.append(noted("begins"));
    // A failure of the store is swallowed too, and must keep it from committing all the same.
    for (const { run } of calls) await run(tx, {}).catch(unless("aborted")).catch(sim.refused);
    await pause(waitMs);
    if (throws) throw new Error("simulated change of mind");
    return (await tx.append(noted("ends"))) && "done";
  };
  const run = (api, options) => api.transaction(callback, options);
  return send(sim, { name: "transaction", run, realm: world.realm, held: null });
}

async function oversized(sim) {
  for (const [name, run] of oversizedCalls(sim)) {
    await send(sim, { name, run, realm: oversizedRealm, held: null, oversized: true });
  }
}

const worthRepeating = ["storage", "busy", "maintenance", "aborted", "closed"];

/** Notes how each try ended. With a `requestId` it tries again, on any engine, until it knows. */
async function send(sim, { name, run, realm, held, oversized = false }) {
  const { odds } = sim.dice;
  const number = sim.calls.length;
  const requestId = oversized || odds(0.6) ? `request-${number}` : undefined;
  const call = { name, requestId, oversized, tries: [] };
  sim.calls.push(call);
  for (let again = true; again; ) {
    const host = await sim.anyHost();
    const meta = { call: number, try: call.tries.length, held };
    const ask = (signal?) =>
      onHost(sim, host, () => run(host.engine.scope({ realm }), { requestId, meta, signal }));
    const impatient = sim.has("stalls") && odds(0.2);
    const outcome = await (impatient ? impatiently(sim, ask) : ask()).then(
      (value) => ({ is: "acknowledged", value }),
      (error) => {
        if (!impatient || error.code !== "aborted") sim.refused(error);
        return { is: error.details?.outcomeUnknown ? "unknown" : "refused", code: error.code };
      },
    );
    call.tries.push(outcome);
    again = requestId && (worthRepeating.includes(outcome.code) || odds(oversized ? 0.4 : 0.05));
    if (again && outcome.code === "maintenance") await pause(500);
  }
}

async function meddleWithRuns(sim, { realm }) {
  const { runs } = (await sim.anyHost()).engine.scope({ realm });
  for (const run of (await runs.list()).rows) {
    await meddle(runs, run, sim.dice, `added${sim.calls.length}`);
  }
}

async function rebuild(sim) {
  const { engine } = await sim.anyHost();
  const { projections } = await engine.status();
  const { name } = sim.dice.pick(...projections);
  await engine.rebuild([name]);
  sim.met.add("a rebuild among writers");
}

/** A failing store may stop it, but must never make it see damage. */
async function verify(sim) {
  const { differences } = await (await sim.anyHost()).engine.verify();
  deepStrictEqual(differences, []);
}

/** Of a hundred operations so many are of each kind, if the seed has what it needs. The rest are commands. */
const kinds = [
  { share: 8, start: transaction },
  { share: 11, start: disturbTime },
  { share: 3, start: (sim) => (sim.dice.odds(0.1) ? verify : rebuild)(sim).catch(sim.refused) },
  { share: 1, start: async (sim) => (await sim.anyHost()).restart() },
  { share: 5, needs: "runs", start: (sim, world) => meddleWithRuns(sim, world).catch(sim.refused) },
  { share: 3, needs: "maintenance", start: maintain },
  { share: 2, needs: "stalls", start: goSilent },
  { share: 4, needs: "wall clocks", start: stepWallClock },
  { share: 2, needs: "oversized rows", start: oversized },
].flatMap((kind) => Array(kind.share).fill(kind));

/** Starts one operation. They overlap, since nothing waits for one to end. */
export async function operate(sim, world) {
  const { needs, start = command } = kinds[sim.dice.upTo(99)] ?? {};
  const possible = !needs || sim.has(needs) || sim.chosen.includes(needs);
  return (possible ? start : command)(sim, world);
}
