// What the suites that only PostgreSQL needs have in common.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import pg from "pg";
import { describe, onTestFinished } from "vitest";
import { gate } from "../support/observe.ts";
import { postgresUrl } from "../support/stores.ts";

/** Skipped where there is no server. The global set-up has said why. */
export const onPostgres = describe.skipIf(!postgresUrl);

export const failureOf = (promise) =>
  promise.then(
    (value) => ({ accepted: value }),
    (error) => error,
  );

/** A user's own pool, which ends with the test. */
export function ownPool(options = {}) {
  const pool = new pg.Pool({ connectionString: postgresUrl, ...options });
  onTestFinished(() => pool.end());
  return pool;
}

/** Starts a transaction that does `work`, and then holds the log until `release` is called. */
export async function holdLog(engine, work = async (_tx) => {}) {
  const [held, released] = [gate(), gate()];
  onTestFinished(() => released.open());
  const hold = async (tx) => {
    await work(tx);
    held.open();
    await released.opened;
  };
  const outcome = failureOf(engine.transaction(hold, { timeoutMs: 60_000 }));
  await Promise.race([held.opened, outcome]);
  return { release: released.open, outcome };
}

/** The protocol's message for the query "commit". */
const commit = Buffer.from("Q\0\0\0\x0bcommit\0");

/** Stands on loopback between a client and the server at `address`, to break their connection. */
export async function proxyTo(address) {
  const target = new URL(address);
  const sockets = new Set();
  const state = { cut: undefined, stalled: false, refusing: false };
  const listener = createServer({ noDelay: true }, (client) => {
    if (state.refusing) return client.destroy();
    const server = connect({ host: target.hostname, port: +target.port || 5432, noDelay: true });
    let muted = false;
    for (const socket of [client, server]) sockets.add(socket.on("error", () => {}));
    client.on("close", () => server.end());
    server.on("close", () => client.destroy());
    client.on("data", (bytes) => {
      const cut = bytes.includes(commit) ? state.cut : undefined;
      if (cut) state.cut = undefined;
      muted ||= cut !== undefined;
      if (cut === "before") server.end(bytes.subarray(0, bytes.indexOf(commit)));
      else if (server.writable) server.write(bytes);
    });
    server.on("data", (bytes) => {
      if (state.stalled) server.pause();
      else if (!muted) client.write(bytes);
      else if (bytes.includes("COMMIT\0")) server.destroy();
    });
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  const hangUp = () => {
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => {
    hangUp();
    listener.close();
  });
  return {
    address: Object.assign(new URL(address), { host: `127.0.0.1:${listener.address().port}` }).href,
    hangUp,
    /** Once: "before" loses the next COMMIT, and "after" loses the answer to it. */
    cutAtCommit: (side) => Object.assign(state, { cut: side }),
    /** Stops reading what the server sends, as a frozen client does. */
    stall: () => Object.assign(state, { stalled: true }),
    refuse: (refusing = true) => Object.assign(state, { refusing }),
  };
}
