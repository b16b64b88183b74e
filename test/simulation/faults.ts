// Stands at the Store port of one engine, where the seed decides what is slow and what fails.
import { FoldworkError } from "foldwork";
import { intercepted } from "../support/intercept.js";
import { pause } from "./time.ts";

const immediate = ["table", "setCheckpoint"];

const failure = (what, details = {}, code = "storage") =>
  new FoldworkError(code, `simulated ${what}`, details);

export function faulty(store, sim, host) {
  const { odds, pick, upTo } = host.dice;
  const strikes = (share) => !sim.calm && !host.dead && odds(share * sim.harshness);

  /** Comes before every call. */
  async function hazard() {
    // Most calls go straight through, at the cost of one draw.
    const eventful = odds(0.1);
    if (eventful) await pause(strikes(0.02) ? 120 : upTo(3));
    if (eventful && strikes(0.004)) host.crash(host.writing ? "a crash in a write" : "a crash");
    if (host.dead) throw failure("crash");
    if (!eventful || !strikes(0.04)) return;
    sim.met.add("a storage error");
    throw pick(failure("disk error"), failure("outage", { unreachable: true }));
  }

  /** A process that is cut off begins nothing, but holds no lock meanwhile. */
  async function enter() {
    await host.cutOff;
    await hazard();
  }

  /** The same methods, each behind `gate`. */
  function behind(target, gate) {
    const methods = { ...target };
    for (const [name, method] of Object.entries(target)) {
      if (typeof method !== "function" || immediate.includes(name)) continue;
      methods[name] = (...parts) => gate().then(() => method(...parts));
    }
    if (target.table) methods.table = (entry) => behind(target.table(entry), gate);
    return methods;
  }

  async function write(connection, use, long) {
    await enter();
    if (strikes(0.005)) throw failure("lock timeout", {}, "busy");
    const result = await connection.write(async (transaction) => {
      // As the port says: after one failure every call fails, and so does the commit.
      let failed;
      const gate = async () => {
        await hazard().catch((error) => {
          failed ??= error;
        });
        if (failed) throw failed;
      };
      host.writing = true;
      try {
        const value = await use(behind(transaction, gate));
        await gate();
        return value;
      } finally {
        host.writing = false;
      }
    }, long);
    for (const [hint, listener] of sim.listeners) {
      if (listener === host) continue;
      if (strikes(0.3)) sim.met.add("a lost hint");
      else setTimeout(() => sim.listeners.has(hint) && hint(), upTo(5));
    }
    if (odds(0.1)) await pause(upTo(3));
    if (strikes(0.004)) host.crash("a crash after a commit");
    if (!host.dead && !strikes(0.03)) return result;
    sim.met.add("a commit that lands and reports failure");
    throw failure("lost answer", { unreachable: true, outcomeUnknown: true });
  }

  return intercepted(store, (connection) => ({
    head: () => enter().then(() => connection.head()),
    events: (query) => enter().then(() => connection.events(query)),
    read: (use, long) =>
      enter().then(() => connection.read((snapshot) => use(behind(snapshot, hazard)), long)),
    write: (use, long) => write(connection, use, long),
    listen(hint) {
      sim.listeners.set(hint, host);
      return () => sim.listeners.delete(hint);
    },
  }));
}
