// What must hold of any store after any history, whatever its modules.
import { deepStrictEqual, equal } from "node:assert/strict";
import { collect } from "../support/stores.ts";
import { definitions, modules } from "./modules.ts";
import { readRows } from "./run.ts";

/** `live` is what `runHistory` returned for this site; `spare` is an empty one. */
export async function checkLaws(site, spare, { probes }, live) {
  spare.clock.set(new Date(site.clock()));
  const engine = await site.open(definitions);
  const copy = await spare.open(definitions);
  try {
    logHasNoGaps(live);
    modulesPassTheirAudits(live);
    await feedsGiveTheRest(engine, live, probes);
    await pastIsWhatWasLive(engine, live);
    await replayEqualsLive(engine, live);
    await restoreEqualsOriginal(engine, copy, live);
  } finally {
    await engine.close();
    await copy.close();
  }
}

export function logHasNoGaps({ log }) {
  deepStrictEqual(
    log.map(({ seq }) => seq),
    log.map((_, index) => index + 1),
  );
  for (const { seq, at, transactionEnd } of log) {
    const last = log[transactionEnd - 1];
    deepStrictEqual([last.transactionEnd, last.at, last.seq >= seq], [transactionEnd, at, true]);
  }
}

function modulesPassTheirAudits({ log, rows }) {
  for (const [namespace, byModule] of Object.entries(rows)) {
    const events = log.filter((event) => event.namespace === namespace);
    for (const { name, audit } of modules) audit(events, byModule[name]);
  }
}

async function feedsGiveTheRest(engine, { log }, probes) {
  const head = log.length;
  const cursors = [0, Math.max(0, head - 1), head, ...probes.map((probe) => probe % (head + 1))];
  for (const after of cursors) {
    const rest = log.slice(after);
    deepStrictEqual(await collect(engine.events({ after, allRealms: true })), rest);
    deepStrictEqual(
      await untilCaughtUp(engine, { after }),
      rest.filter(({ namespace }) => namespace === "default"),
    );
  }
}

function untilCaughtUp(engine, options) {
  return new Promise((resolve, reject) => {
    const events = [];
    const onCaughtUp = () => {
      subscription.unsubscribe();
      resolve(events);
    };
    const subscription = engine
      .feed({ ...options, onCaughtUp })
      .subscribe({ next: (event) => events.push(event), error: reject });
  });
}

async function pastIsWhatWasLive(engine, { log, moments }) {
  for (const [index, { seq, rows }] of moments.entries()) {
    // A point inside the next transaction shows nothing of that transaction.
    const lastInside = (log[seq]?.transactionEnd ?? seq + 1) - 1;
    deepStrictEqual(await readRows(engine, index % 2 ? lastInside : seq), rows);
  }
}

async function replayEqualsLive(engine, { rows }) {
  const { ok, differences, unchecked } = await engine.verify();
  deepStrictEqual({ ok, differences, unchecked }, { ok: true, differences: [], unchecked: [] });
  await engine.rebuild();
  deepStrictEqual(await readRows(engine), rows);
}

async function restoreEqualsOriginal(engine, copy, { log, hash, rows }) {
  const lines = await collect(engine.export());
  await copy.restore(lines);
  equal((await copy.status()).hash, hash);
  // The first line names the store; each of the others has its event's hash.
  deepStrictEqual((await collect(copy.export())).slice(1), lines.slice(1));
  deepStrictEqual(await collect(copy.events({ allRealms: true })), log);
  deepStrictEqual(await readRows(copy), rows);
}
