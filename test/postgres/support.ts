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

/** The protocol's message for an error that ends the connection. */
function fatal(state) {
  const fields = Buffer.from(`SFATAL\0C${state}\0Msaid by the proxy\0\0`);
  const head = Buffer.from("E\0\0\0\0");
  head.writeInt32BE(fields.length + 4, 1);
  return Buffer.concat([head, fields]);
}

/** Stands on loopback between a client and the server at `address`, to break their connection. */
export async function proxyTo(address) {
  const target = new URL(address);
  const sockets = new Set();
  const silent = new Set();
  const state = { cut: undefined, stalled: false, refusing: false, deaf: false, sent: "" };
  const listener = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
    sockets.add(client.on("error", () => {}));
    if (state.deaf) return;
    if (state.refusing === true) return client.destroy();
    if (state.refusing) return client.once("data", () => client.end(fatal(state.refusing)));
    const server = connect({ host: target.hostname, port: +target.port || 5432, noDelay: true });
    let cutHere;
    sockets.add(server.on("error", () => {}));
    for (const event of ["end", "close"])
      client.on(event, () => silent.has(client) || server.end());
    server.on("close", () => silent.has(client) || client.destroy());
    client.on("data", (bytes) => {
      if (silent.has(client)) return;
      state.sent += bytes.toString("latin1");
      const cut = bytes.includes(state.cut?.at ?? commit) ? state.cut : undefined;
      if (cut) [cutHere, state.cut] = [cut, undefined];
      if (cut?.side === "before") server.end(bytes.subarray(0, bytes.indexOf(commit)));
      else if (server.writable) server.write(bytes);
    });
    server.on("data", (bytes) => {
      if (silent.has(client)) return;
      if (state.stalled) server.pause();
      else if (!cutHere) client.write(bytes);
      else if (!bytes.includes(cutHere.at ? "SELECT 1\0" : "COMMIT\0")) return;
      else if (!cutHere.answer) server.destroy();
      else if (cutHere.answer === "silence") silent.add(client);
      else client.end(fatal(cutHere.answer));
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
    /** Once: "before" loses the next COMMIT, and "after" loses the answer to it, or gives "silence" or a SQLSTATE in its place. */
    cutAtCommit: (side, answer?) => Object.assign(state, { cut: { side, answer } }),
    /** Once: loses the answer to the next guarded statement. It needs `prepare=false`, to see its text. */
    cutAfterGuard: () => Object.assign(state, { cut: { at: "foldwork_guard(" } }),
    /** The connections that are open now pass nothing more, not even their end. */
    silence() {
      for (const socket of sockets) silent.add(socket);
    },
    /** New connections are accepted and never answered. */
    deafen: (deaf = true) => Object.assign(state, { deaf }),
    /** All that clients have sent. */
    sent: () => state.sent,
    /** Stops reading what the server sends, as a frozen client does. */
    stall: () => Object.assign(state, { stalled: true }),
    /** New connections are closed, or answered with a SQLSTATE as a pooler does. */
    refuse: (refusing = true) => Object.assign(state, { refusing }),
  };
}
