// Feeds and watches. They must outlast every failure that passes, and miss nothing.
import { deepStrictEqual, equal } from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import { isTransient } from "../faults.ts";
import { pause } from "../time.ts";

/** Subscribes, and does so again after a failure of the disk, as a user would have to. */
function follow(sim, host, what, observable, next, startOver?) {
  const error = (failure) => {
    if (host.goneAt !== undefined) return;
    const isLoss = startOver && sim.mayLoseHistory && failure.details?.historyLost;
    if (isLoss) startOver();
    if (isLoss || (failure.code === "storage" && !isTransient(failure))) {
      return follow(sim, host, what, observable, next, startOver);
    }
    sim.surprises.push(new Error(`${what} ended: ${failure.message}`, { cause: failure }));
  };
  observable().subscribe({ next, error });
}

/** The next process in the slot goes on from the last event that this one was given. */
export function feed(sim, host) {
  sim.fed[host.slot] ??= [];
  const fed = sim.fed[host.slot];
  const observable = () =>
    host.engine.feed({ allRealms: true, after: fed.at(-1)?.seq ?? 0, afterHash: fed.at(-1)?.hash });
  const next = (event) => host.goneAt === undefined && fed.push(event);
  follow(sim, host, "a feed", observable, next, () => fed.splice(0));
}

const query = async ({ items, outbox, mailboxes }) => ({
  counts: await items.counts(),
  ready: await items.readyCount(),
  tasks: await outbox.summary(),
  mailboxes: (await mailboxes.list()).rows,
});

export function watch(sim, host) {
  const next = (answer) => Object.assign(host, { answer });
  follow(sim, host, "a watch", () => host.engine.watch(query), next);
}

/** Once nothing is written any more, every feed has given the log and every watch the last answer. */
export async function checkFollowers(sim, log) {
  const answer = await query(sim.observer);
  const watchers = sim.hosts.filter(({ slot }) => sim.dealt[slot].includes("watch"));
  const isLate = () =>
    sim.fed.some((fed) => fed.length < log.length) ||
    watchers.some((host) => !isDeepStrictEqual(host.answer, answer));
  // A host may still be cut off since the storm.
  if (isLate()) await Promise.all(sim.hosts.map(({ cutOff }) => cutOff));
  // A watch rests for up to a second between two answers.
  for (let waited = 0; isLate() && waited < 1500; waited += 100) await pause(100);

  for (const host of watchers) deepStrictEqual(host.answer, answer, "a watch has a stale answer");
  for (const fed of sim.fed.filter(Boolean)) {
    equal(fed.length, log.length, `a feed gave ${fed.length} of ${log.length} events`);
    deepStrictEqual(fed, log, "a feed differs from the log");
  }
}
