// Stands at the Store port of one engine, where the seed decides what is slow and what fails.
import { FoldworkError } from "foldwork";
import { intercepted } from "../support/intercept.js";
import { isOdd } from "./ingredients/odd-values.ts";
import { stall } from "./ingredients/stalls.ts";
import { pause } from "./time.ts";

const immediate = ["table", "setCheckpoint"];

/** Whether it is a failure of the store that passes by itself, and so is not the caller's to bear. */
export const isTransient = (error) =>
  !isOdd(error) &&
  (["busy", "maintenance"].includes(error.code) ||
    Boolean(error.details?.unreachable || error.details?.transient));

export function faulty(store, sim, host) {
  const { odds, pick, upTo } = host.dice;
  const strikes = (share) => !sim.calm && !host.dead && odds(share * sim.harshness);
  const failure = (what, details = {}, code = "storage") =>
    new FoldworkError(code, `simulated ${what}`, details);
  const isSilent = () => host.silent > 0 && !sim.calm && odds(0.3);

  /** Comes before every call. A stall under the lock would stop every host, and so is left out. */
  async function hazard(locked = false) {
    if (!locked && isSilent()) {
      await stall(sim, host);
      throw failure("silence", { unreachable: true });
    }
    // Most calls go straight through, at the cost of one draw.
    const eventful = odds(0.1);
    if (eventful) await pause(strikes(0.02) ? 120 : upTo(3));
    if (eventful && strikes(0.004)) host.crash(host.writing ? "a crash in a write" : "a crash");
    if (host.dead) throw failure("crash");
    if (!eventful || !strikes(0.04)) return;
    sim.met.add("a storage error");
    if (sim.has("a full pooler") && odds(0.5)) throw failure("full pooler", { transient: true });
    throw pick(failure("disk error"), failure("outage", { unreachable: true }));
  }

  /** A process that is cut off begins nothing, but holds no lock meanwhile. */
  async function enter() {
    await host.cutOff;
    await hazard();
  }

  /** The same methods, each behind `gate`. As the port says, none overtakes an `apply`. */
  function behind(target, gate, applying = new Set()) {
    const methods = { ...target };
    for (const [name, method] of Object.entries(target)) {
      if (typeof method !== "function" || immediate.includes(name)) continue;
      methods[name] = (...parts) => {
        const turn = applying.size > 0 ? Promise.allSettled(applying).then(gate) : gate();
        const result = turn.then(() => method(...parts));
        if (name === "apply") {
          const done = () => applying.delete(result);
          applying.add(result);
          result.then(done, done);
        }
        return result;
      };
    }
    if (target.table) methods.table = (entry) => behind(target.table(entry), gate, applying);
    return methods;
  }

  async function write(connection, use, ...rest) {
    await enter();
    if (strikes(0.005)) throw failure("lock timeout", {}, "busy");
    let isGuarded;
    const writing = connection.write(
      async (transaction) => {
        // As the port says: after one failure every call fails, and so does the commit.
        let failed;
        const gate = async () => {
          await hazard(true).catch((error) => {
            failed ??= error;
          });
          if (failed) throw failed;
        };
        host.writing = true;
        isGuarded = transaction.isOptimistic;
        try {
          const value = await use(behind(transaction, gate));
          await gate();
          return value;
        } finally {
          host.writing = false;
        }
      },
      ...rest,
    );
    const result = await writing.catch((error) => {
      if (error?.details?.wrongAssumption) sim.met.add("a guard that fails");
      throw error;
    });
    if (isGuarded) sim.met.add("a guarded commit");
    for (const [hint, listener] of sim.listeners) {
      if (listener === host) continue;
      if (strikes(0.3)) sim.met.add("a lost hint");
      else setTimeout(() => sim.listeners.has(hint) && hint(), upTo(5));
    }
    if (odds(0.1)) await pause(upTo(3));
    if (strikes(0.004)) host.crash("a crash after a commit");
    if (isSilent()) await stall(sim, host);
    else if (!host.dead && !strikes(0.03)) return result;
    sim.met.add("a commit that lands and reports failure");
    throw failure("lost answer", { unreachable: true, outcomeUnknown: true });
  }

  return intercepted(store, (connection) => ({
    head: () => enter().then(() => connection.head()),
    events: (query) => enter().then(() => connection.events(query)),
    readInOneTrip:
      connection.readInOneTrip && ((asked) => enter().then(() => connection.readInOneTrip(asked))),
    read: (use, ...rest) =>
      enter().then(() => connection.read((snapshot) => use(behind(snapshot, hazard)), ...rest)),
    write: (...parts) => write(connection, ...parts),
    listen(hint) {
      sim.listeners.set(hint, host);
      return () => sim.listeners.delete(hint);
    },
  }));
}
