// In each queue, one row on whose events a user's inline projection throws. It must delay no other.
import { deepStrictEqual, ok } from "node:assert/strict";
import * as foldwork from "foldwork";
import { iso } from "../../replay/tools.ts";
import { collect } from "../../support/stores.ts";
import { pause } from "../time.ts";

export const poisonedRealm = "poisoned";

const poison = "agent:poison";
const planter = { owner: "host:planter", leaseMs: 1000 };
const fatal = /\.(ready|claimed|renewed|lease_expired|attempt_failed)$/;

export const picky = foldwork
  .defineProjection({ name: "picky", version: 1, initial: () => ({}) })
  .on(
    Object.values(foldwork).filter((one) => "upcast" in Object(one) && fatal.test(one.type)),
    {
      key: ({ stream, actor }) =>
        stream.endsWith(poison) && actor !== planter.owner ? stream : undefined,
      reduce() {
        throw new Error("a poisoned row");
      },
    },
  );

export const isPoisoning = (error) => /a poisoned row/.test(error.message);

export const isPoisoned = ({ id, key, target }) => [id, key, target].includes(poison);

/** How to add a piece of work (due later, if the module has such a time), and how to claim it. */
const queues = {
  items: {
    add: ({ items }, id, now, laterMs) =>
      items.create({ id, title: id, notBefore: laterMs ? iso(now + laterMs) : undefined }),
    claim: ({ items }) => items.claim(poison, planter),
  },
  mailboxes: {
    add: ({ mailboxes }, id) => mailboxes.signal(id, { reason: "mail" }),
    claim: ({ mailboxes }) => mailboxes.claim(poison, planter),
  },
  outbox: {
    add: ({ outbox }, key) => outbox.enqueue({ key, target: { backend: "mail" } }),
    claim: ({ outbox }) => outbox.claim(planter),
  },
  schedules: {
    add: ({ schedules }, id, now, laterMs) =>
      schedules.create({
        id,
        trigger: { kind: "once", at: iso(now + laterMs) },
        target: { kind: "handler", name: "job" },
      }),
    claim: ({ schedules }) => schedules.claim(planter),
  },
  runs: {
    add: ({ runs }, id) => runs.start({ id, steps: [{ id: "only", effect: "read_only" }] }),
    claim: ({ runs }) => runs.claim(poison, planter),
  },
};

/** Before any worker starts. The row waits for its claim, or is held under a lease that will run out. */
export async function plantPoison(sim) {
  const { observer } = sim.realms.get(poisonedRealm);
  for (const name of sim.workers) {
    const held = sim.dice.odds(0.4);
    const plant = async (tx) => {
      await queues[name].add(tx, poison, sim.now(), held ? 0 : sim.dice.pick(0, 500));
      if (held) await queues[name].claim(tx);
    };
    await observer.transaction(plant, { actor: planter.owner });
  }
}

/** New work, beside the poisoned rows and in another realm, is claimed within so long. */
export async function checkNoDelay(sim, withinMs) {
  const after = await sim.observer.head();
  const id = `agent:healthy-${after}`;
  const reportedBefore = sim.reported.length;
  for (const realm of [poisonedRealm, "default"]) {
    const { observer } = sim.realms.get(realm);
    for (const name of sim.workers) await queues[name].add(observer, id, sim.now(), 0);
  }
  // The observer's commits send no hints, and waiting for a poll would use up most of the time.
  for (const hint of sim.listeners.keys()) hint();
  const wanted = 2 * sim.workers.length;
  for (let waited = 0, claimed = 0; claimed < wanted; waited += 100) {
    const told = sim.reported.slice(reportedBefore).join("; ") || "nothing";
    ok(
      waited < withinMs,
      `a poisoned row delays others: ${claimed} of ${wanted} were claimed, and hosts reported ${told}`,
    );
    await pause(100);
    const claims = await collect(
      sim.observer.events({ allRealms: true, after, types: ["*.claimed"] }),
    );
    const own = claims.filter(({ stream }) => stream.endsWith(id));
    claimed = new Set(own.map(({ realm, stream }) => `${realm}/${stream}`)).size;
  }
}

/** Workers have reported the rows, and a tick passes over them too. */
export async function checkPoisonIsReported(sim) {
  ok(sim.poisonings.length > 0 || sim.workers.length === 0, "no worker reported a poisoned row");
  const { more } = await sim.observer.schedules.tick({ allRealms: true });
  deepStrictEqual(more, false, "a tick never gets past a poisoned row");
  sim.met.add("a poisoned row is passed over");
}
