// Two ways to drive runs. Each has a `round` that lets some work happen, and a `stop`.
import { setTimeout as delay } from "node:timers/promises";
import { gate } from "../../support/observe.ts";
import { unless } from "./service.ts";

const leaseMs = 2000;
const never = () => new Promise(() => {});

/** The executor of one coordinator. Once that has died, none of its calls arrives or returns. */
export function mortal({ runs, service }, died, killed = () => false) {
  let dead = false;
  const executor = service.executor(async ({ run }, blow) => {
    if (blow === "dies") {
      dead = true;
      died();
      return never();
    }
    const { lease } = await runs.get(run);
    if (lease) await runs.release(run, { token: lease.token }).catch(unless("lease_lost"));
  });
  const guarded = Object.entries(executor).map(([name, method]) => [
    name,
    async (...parts) => {
      if (dead || killed()) return never();
      const answer = await method(...parts);
      return dead || killed() ? never() : answer;
    },
  ]);
  return Object.fromEntries(guarded);
}

/** Through `claimNext`, `reconcile` and `prepare`. One that dies leaves its lease to run out. */
export function byHand(world) {
  const { runs, dice, report } = world;
  async function turn({ id, lease: { token } }, executor) {
    const { errors } = await runs.reconcile(id, executor, { token, limit: dice.pick(1, 2, 100) });
    for (const { error } of errors) report(error);
    for (const request of await runs.prepare(id, { token })) {
      await executor
        .dispatch(request)
        .then((receipt) => runs.recordReceipt(request.dispatchId, receipt, { token }), report);
    }
    await runs.release(id, { token });
  }
  return {
    async round() {
      const claimed = [];
      const claim = () => runs.claimNext({ owner: "host:a", leaseMs });
      for (let run = await claim(); run; run = await claim()) claimed.push(run);
      for (const run of claimed) {
        const death = gate();
        await Promise.race([turn(run, mortal(world, death.open)).catch(report), death.opened]);
      }
    },
    stop() {},
  };
}

/** Two workers that compete. One that dies is stopped with no grace, and another takes its place. */
export function byWorkers(world) {
  const workers = [];
  let stopped = false;
  function spawn() {
    const options = { owner: `host:${workers.length}`, pollMs: 2, pageSize: 2, graceMs: 0 };
    let replaced = false;
    const executor = mortal(world, () => {
      if (replaced || stopped) return;
      replaced = true;
      void worker.stop();
      spawn();
    });
    const worker = world.engine.workers.runs(options, executor);
    worker.errors.subscribe(world.report);
    workers.push(worker);
  }
  spawn();
  spawn();
  return {
    round: () => delay(5),
    stop() {
      stopped = true;
      return Promise.all(workers.map((worker) => worker.stop()));
    },
  };
}
