// Callers over HTTP, against `foldwork serve` in a process of its own.

import assert from "node:assert/strict";
import { setMaxListeners } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { openEngine } from "foldwork";
import { connect } from "foldwork/client";
import { sqlite } from "foldwork/sqlite";
import { timeCalls } from "../measure.js";
import { serve } from "../serve.js";

async function withServer(path, work) {
  const engine = await openEngine({ store: sqlite(path) });
  const { token } = await engine.tokens.add("bench", { role: "work" });
  await engine.close();
  const server = await serve(path);
  return work(connect({ url: server.url, token }), server).finally(server.stop);
}

async function cycles({ items }, callers, count) {
  const { figures, calls } = await timeCalls(callers, count, async () => {
    await items.create({ title: "Work" });
    const { id, lease } = await items.claimNext({ owner: "bench", leaseMs: 60_000 });
    await items.finish(id, { token: lease.token });
  });
  assert.equal((await items.counts()).completed, calls);
  return figures;
}

export const remoteCycle = (callers, size, least) => ({
  title: `create, claim and finish an item through the client, ${callers} at a time`,
  ratios: [{ of: "remote", to: "embedded", least }],
  contenders: {
    remote: ({ path, scaled }) =>
      withServer(path, (client) => cycles(client, callers, scaled(size))),
    async embedded({ path, scaled }) {
      const engine = await openEngine({ store: sqlite(path) });
      return cycles(engine, callers, scaled(size)).finally(engine.close);
    },
  },
});

const unit = "% of a core";

/** In milliseconds. */
const cpuOf = ({ pid }) =>
  Number(readFileSync(`/proc/${pid}/schedstat`, "utf8").split(" ")[0]) / 1e6;

const idleWith =
  (claimers) =>
  ({ path, scaled }) =>
    withServer(path, async (client, server) => {
      const leaving = new AbortController();
      setMaxListeners(0, leaving.signal);
      const wait = () => client.items.claimNext({ waitMs: 600_000, signal: leaving.signal });
      const waits = Promise.allSettled(Array.from({ length: claimers }, wait));
      await setTimeout(scaled(15_000));
      const [began, idleMs] = [cpuOf(server), scaled(20_000)];
      await setTimeout(idleMs);
      const share = ((cpuOf(server) - began) / idleMs) * 100;
      leaving.abort();
      for (const { reason } of await waits) assert.equal(reason.code, "aborted");
      return { [unit]: share };
    });

export const waitingClaimers = {
  title: "the main thread of an idle server, with 500 waiting claimers and with one",
  long: true,
  rounds: 1,
  skip: () => (process.platform === "linux" ? undefined : "it reads /proc"),
  ratios: [{ of: "many", to: "one", unit }],
  contenders: { one: idleWith(1), many: idleWith(500) },
};
