// Once the faults stop, an operator does what only a person can. Workers must do all the rest.
import { ok } from "node:assert/strict";
import * as graph from "../replay/modules/graph.ts";
import { isLive as isPending } from "../replay/modules/schedule-rules.ts";
import { iso } from "../replay/tools.ts";
import { unless } from "../runs/simulation/service.ts";
import { tend } from "../runs/simulation/simulate.ts";
import { allRows } from "../support/stores.ts";
import { isPoisoned } from "./ingredients/poison.ts";
import { flowsLeft } from "./ingredients/workflows.ts";
import { look } from "./world.ts";

const mostRounds = 150;

const overtaken = unless("illegal_transition", "lease_lost", "stale_revision");

export async function finishAllWork(sim) {
  const calmAt = iso(sim.now());
  for (let round = 0; ; round++) {
    const head = await sim.observer.head();
    const left = await consumersLeft(sim);
    if (sim.has("workflows")) left.push(...(await flowsLeft(sim)));
    for (const realm of sim.realms.values()) {
      for (const chore of chores) left.push(...(await chore(realm, { ...sim, calmAt })));
    }
    if (left.every(isPoisoned) && head === (await sim.observer.head())) return;
    ok(round < mostRounds, `this work never finishes: ${JSON.stringify(left).slice(0, 3000)}`);
    await sim.letPass(1000 * Math.min(2 ** round, 16));
  }
}

/** Each gives what is not finished yet in one realm. */
const chores = [
  async function itemsLeft(realm, sim) {
    const { items } = realm.observer;
    const world = await look(sim, realm);
    const live = graph.allItems(world).filter(graph.isLive);
    for (const item of live) {
      const { id, status, lease, revision: expectedRevision } = item;
      const cancel = { status: "cancelled", force: true, expectedRevision };
      if (status === "in_review" || graph.stranders(world, item).length > 0) {
        await items.close(id, cancel).catch(overtaken);
      } else if (status === "blocked") await items.unblock(id).catch(overtaken);
      else if (lease?.expiresAt === null) await items.release(id, { token: lease.token });
      // No worker has the name that an item is assigned to.
      else if (item.assignedTo) await items.update(id, { assignedTo: null }).catch(overtaken);
    }
    return live;
  },

  async function mailboxesLeft({ observer: { mailboxes } }, { dealt }) {
    const rows = await allRows(mailboxes.list);
    // A rejection signals its item's owner, whether or not any worker reads mailboxes.
    if (!dealt.flat().includes("mailboxes"))
      for (const { target, pending } of rows) if (pending) await mailboxes.clear(target);
    for (const { target, parked } of rows) if (parked) await mailboxes.requeue(target);
    return rows.filter(({ pending, processing }) => pending || processing);
  },

  async function outboxLeft({ observer: { outbox } }) {
    const rows = await allRows(outbox.list);
    if (rows.some(({ status }) => status === "dead_letter")) await outbox.requeue({});
    return rows.filter(({ settledAt }) => settledAt === null);
  },

  /** A schedule would go on for ever, so it is deleted once it has dealt with all that was due. */
  async function schedulesLeft({ observer: { schedules } }, { calmAt }) {
    const rows = (await allRows(schedules.list)).filter((row) => !isPoisoned(row));
    for (const { id, phase, nextDueAt } of rows) {
      const occurrences = await allRows(schedules.occurrences, { scheduleId: id, to: calmAt });
      const behind = (nextDueAt !== null && nextDueAt <= calmAt) || occurrences.some(isPending);
      if (phase === "paused") await schedules.resume(id);
      else if (!behind) await schedules.delete(id);
    }
    return rows;
  },

  async function runsLeft({ observer: { runs } }, { dice }) {
    const open = (await allRows(runs.list)).filter(({ closedAt }) => closedAt === null);
    for (const run of open) await tend(runs, run, dice);
    return open;
  },
];

async function consumersLeft({ observer, dealt }) {
  const wanted = new Set(dealt.flat().filter((name) => /plain|echo|sink/.test(name)));
  const { rows } = await observer.consumers.list();
  return rows.length < wanted.size ? [...wanted] : rows.filter(({ lag }) => lag > 0);
}
