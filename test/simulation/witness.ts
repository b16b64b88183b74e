// Stands at the Store port of every engine. It keeps the store's clock, and notes each write.
import { intercepted } from "../support/intercept.js";

/** The observer has no `host`. */
export function witnessed(store, sim, host?) {
  const timed = (session) => ({ ...session, state: { ...session.state, nowMs: sim.now() } });

  async function write(connection, use, ...rest) {
    const noted = { host, began: sim.now(), ended: Number.POSITIVE_INFINITY };
    sim.writes.push(noted);
    const watched = (transaction) => {
      const { fence } = transaction.state;
      noted.fenced = fence !== null && Date.parse(fence.expiresAt) > sim.now();
      const append = (events) => {
        // What is rolled back is overwritten here by the write that does commit under that seq.
        for (const { seq } of events) sim.writeOf.set(seq, noted);
        return transaction.append(events);
      };
      return use({ ...timed(transaction), append });
    };
    try {
      return await connection.write(watched, ...rest);
    } catch (error) {
      noted.failed = error.code !== "maintenance";
      throw error;
    } finally {
      noted.ended = sim.now();
    }
  }

  return intercepted(store, (connection) => ({
    readInOneTrip:
      connection.readInOneTrip && ((asked) => connection.readInOneTrip(asked).then(timed)),
    read: (use, ...rest) => connection.read((snapshot) => use(timed(snapshot)), ...rest),
    write: (...parts) => write(connection, ...parts),
  }));
}
