// Runs a workflow on the engine, while its process is killed or deployed over and an operator
// cancels, rejects and retries it. A boundary is a commit, or either side of a call to the mock
// service. The clock moves only when there is nothing to do, and by a millisecond after a kill.

import { defineJob, FinalError, RetryableError } from "foldwork";
import { intercepted } from "../../support/intercept.js";
import { gate } from "../../support/observe.ts";
import { allItems, allRows, collect } from "../../support/stores.ts";
import { Ledger } from "./ledger.ts";
import { child, flow } from "./programs.ts";

const retry = { maxAttempts: 1000, initialMs: 0 };
const never = () => new Promise(() => {});
const ifTooLate = (error) => {
  if (error.code !== "illegal_transition") throw error;
};

/**
 * `faultAt(boundary)` gives `kill`, `deploy`, `cancel` or nothing. `operator` is what is done, in
 * turn, each time that the job has ended or is in review; after that it is retried only if it was
 * cancelled, or the service was down.
 */
export async function runHistory(
  site,
  namespace,
  program,
  { faultAt, operator = [], met = new Set(), isLong = false },
) {
  const { clock, admin: root } = site;
  const admin = root.scope({ namespace });
  const { items, jobs } = admin;
  const ledger = new Ledger();
  const [began, coming, moves] = [clock(), [...program.signals], [...operator]];
  let [boundaries, deploys] = [0, 0];
  let host;

  async function boot() {
    const made = { isDead: false, died: gate(), engine: undefined, definitions: undefined };
    async function boundary() {
      const fault = made.isDead || !made.definitions ? undefined : faultAt(boundaries++);
      if (fault) met.add(fault);
      if (fault === "cancel")
        await items.close("w", { status: "cancelled", force: true }).catch(ifTooLate);
      if (fault === "deploy") deploys++;
      if (fault === "kill" || fault === "deploy") made.isDead = true;
      if (made.isDead) made.died.open();
      return made.isDead;
    }
    const store = intercepted(site.store(), (connection) => ({
      async write(...given) {
        if (await boundary()) throw new Error("the process is dead");
        return connection.write(...given);
      },
    }));
    const across =
      (call) =>
      async (...given) => {
        if (await boundary()) await never();
        const result = call(...given);
        return (await boundary()) ? never() : result;
      };
    const outside = {
      get isDown() {
        return ledger.isDown;
      },
      apply: across((key, effect) => ledger.apply(key, effect)),
      undo: across((key) => ledger.undo(key)),
      recover: ({ key }) => ledger.find(key),
    };
    const added = `added ${deploys}`;
    const define = (name, code) =>
      defineJob({
        name,
        async run(input, { step, item }) {
          // Each deploy puts a new step first, and reads its result.
          if (added !== "added 0")
            (await step.run(added, () => ({ text: "new" }))).text.toUpperCase();
          // With this many steps, a worker keeps the function while the job is parked.
          if (isLong && name === "flow")
            await Promise.all(
              Array.from({ length: 100 }, (_, at) => step.run(`padding ${at}`, () => at)),
            );
          return code(input, {
            ...{ step, outside, retry, RetryableError, FinalError, id: item.id },
            race: (all) => Promise.race(all),
            any: (all) => Promise.any(all),
            mapped: (promise, map) => promise.then(map),
            see: (value) => ledger.see(value),
          });
        },
      });
    made.engine = await site.open({ store });
    made.definitions = [define("flow", flow), define("child", child)];
    return made;
  }

  /** Gives the time at which the worker next has something to do. */
  async function work() {
    for (;;) {
      host ??= await boot();
      const options = { owner: "host:w", concurrency: 20, leaseMs: 1, graceMs: 0 };
      const worker = host.engine.scope({ namespace }).workers.jobs(options, host.definitions);
      const due = await Promise.race([worker.untilIdle(), host.died.opened]);
      await worker.stop();
      if (!host.isDead) return due && Date.parse(due);
      await host.engine.close();
      host = undefined;
      clock.advance(1);
    }
  }

  /** An operator looks in the service's books, and says what became of each mutation. */
  async function repair() {
    const { rows } = await items.list({ status: "blocked" });
    for (const { id, reason } of rows) {
      const steps = (await allRows((page) => jobs.steps(id, page))).filter(
        ({ status }) => status === "repair_required",
      );
      if (steps.length === 0) throw new Error(`${id} is blocked: ${reason}`);
      // A mutation that had happened would have been recovered.
      for (const { name } of steps)
        await jobs.repair(id, name, { outcome: "retry", reason: "it never arrived" });
      met.add("a repair");
    }
    return rows.length > 0;
  }

  /** Says whether the operator has started the job again. */
  async function operate({ status }) {
    const move =
      moves.shift() ??
      ((status === "cancelled" || (status === "failed" && mayBeOutage)) && "retry");
    if (status === "in_review") {
      await (move === "reject"
        ? items.reject("w", { reason: "again" })
        : items.confirm("w", { owner: "host:a" }));
      met.add(move === "reject" ? "a rejection" : "a confirmation");
      return true;
    }
    if (!move || (status === "completed" && move !== "restart")) return false;
    // A job that was cancelled keeps a failure that it had yet to throw.
    mayBeOutage &&= status !== "failed";
    ledger.isDown = false;
    if (move === "retry the children too") {
      for (const { id, caller } of (await items.list({ status: "failed" })).rows)
        if (caller?.id === "w") await items.reopen(id);
      await work();
    }
    await (move === "restart" ? jobs.restart("w") : items.reopen("w"));
    met.add(move === "reject" ? "retry" : move);
    return true;
  }

  const completion = operator.includes("reject") ? "host" : undefined;
  let mayBeOutage = operator.length > 0;
  ledger.isDown = mayBeOutage;
  await jobs.enqueue(
    "flow",
    { body: program.body, rounds: program.rounds },
    { id: "w", retry, completion },
  );
  for (let turns = 0; ; turns++) {
    if (turns > 1000) throw new Error("the job never comes to rest");
    while (began + coming[0]?.at <= clock()) {
      const { name, payload } = coming.shift();
      await jobs.signal("w", name, payload).catch(ifTooLate);
    }
    const head = await admin.head();
    const due = await work();
    // What a worker saw before a cancellation at its last boundary is out of date.
    if ((await repair()) || (await admin.head()) > head) continue;
    const job = await items.get("w");
    const isOver = job.status !== "open" && job.status !== "in_progress";
    if (isOver && (await operate(job))) continue;
    const next = Math.min(due ?? Infinity, isOver || !coming[0] ? Infinity : began + coming[0].at);
    if (next === Infinity) break;
    clock.set(new Date(Math.max(next, clock())));
  }
  await host?.engine.close();

  const [all, log] = [await allItems(admin), await collect(admin.events())];
  const { status, output } = all.find(({ id }) => id === "w");
  const left = ledger.audit(all, log);
  return {
    outcome: { status, output },
    effects: ledger.standing(),
    seen: [...ledger.seen].sort(),
    left,
    boundaries,
  };
}
