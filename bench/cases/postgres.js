import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { openEngine } from "foldwork";
import { postgres } from "foldwork/postgres";
import { programs, startCluster } from "../../test/support/cluster.js";
import { inParallel, rate, warmUpOf } from "../measure.js";
import { loadPeer } from "../peers.js";
import { openRawPostgres } from "../raw-postgres.js";
import { dataOf } from "../workload.js";
import { appendTo } from "./append.js";
import { workInBatches, workItems } from "./items.js";

export const skip = () => (programs ? undefined : "PostgreSQL's programs are not installed");

export function postgresAppend(callers, size, least) {
  return {
    title: `on PostgreSQL, append with one inline projection, ${callers} at a time`,
    skip,
    ratios: [
      { of: "foldwork", to: "raw" },
      { of: "foldwork", to: "emmett", least },
    ],
    peers: {
      emmett: onCluster(Math.min(size, 6000), async (url, count) =>
        (await loadPeer("emmett-postgres")).append(url, callers, count),
      ),
    },
    contenders: {
      foldwork: onCluster(size, (url, count) => appendTo(postgres(url), callers, count)),
      raw: onCluster(size, (url, count) => appendRaw(url, callers, count)),
    },
  };
}

export function postgresItems(callers, size, least, delayMs = 0) {
  const on = (measure) => onCluster(size, measure, delayMs);
  const batches = callers > 1;
  return {
    title: `on PostgreSQL${delayMs ? ` ${delayMs} ms away` : ""}, create, claim and close an item, ${callers} at a time`,
    skip,
    ratios: [
      { of: "foldwork", to: "pg-boss", least },
      { of: "foldwork in batches", to: "pg-boss in batches", least: 0.5 },
    ],
    peers: {
      "pg-boss": on(async (url, count) =>
        (await loadPeer("pg-boss")).oneByOne(url, callers, count),
      ),
      ...(batches && {
        "pg-boss in batches": on(async (url, count) =>
          (await loadPeer("pg-boss")).inBatches(url, callers, count),
        ),
      }),
    },
    contenders: {
      foldwork: on((url, count) => workItems(postgres(url), count, callers)),
      ...(batches && {
        "foldwork in batches": on((url, count) => workInBatches(postgres(url), count, callers)),
      }),
    },
  };
}

/** Four engines with one caller each, in these schemas. */
const tenantsIn = (schemas) =>
  onCluster(
    120,
    async (url, count) => {
      const engines = [];
      for (const schema of schemas)
        engines.push(await openEngine({ store: postgres(url, { schema }) }));
      const scoped = engines.map((engine, at) => engine.scope({ realm: `tenant-${at}` }));
      const cycles = (calls) =>
        Promise.all(
          scoped.map(({ items }) =>
            inParallel(1, 0, calls, async () => {
              await items.create({ title: "Work" });
              const { id, lease } = await items.claimNext({ owner: "bench", leaseMs: 60_000 });
              await items.close(id, { token: lease.token });
            }),
          ),
        );
      await cycles(warmUpOf(count));
      const figures = await rate(count * schemas.length, () => cycles(count));
      for (const { items } of scoped)
        assert.equal((await items.counts()).completed, count + warmUpOf(count));
      await Promise.all(engines.map((engine) => engine.close()));
      return figures;
    },
    2,
  );

export const postgresSchemas = {
  title: "on PostgreSQL 2 ms away, four tenants with one caller each, in four schemas or in one",
  skip,
  ratios: [{ of: "four", to: "one" }],
  contenders: { one: tenantsIn(["a", "a", "a", "a"]), four: tenantsIn(["a", "b", "c", "d"]) },
};

/** Each run has a new server on loopback, which waits for the disk at every commit. */
export function onCluster(size, measure, delayMs = 0) {
  return async ({ scaled }) => {
    const cluster = await startCluster({ fsync: "on", synchronous_commit: "on" });
    // The server is not in our process group, so Ctrl-C would leave it running.
    process.once("SIGINT", () => cluster.remove().finally(() => process.exit(130)));
    const relay = delayMs && fork(new URL("../delay.js", import.meta.url), [cluster.port, delayMs]);
    try {
      const [port] = relay ? await once(relay, "message") : [cluster.port];
      return await measure(Object.assign(new URL(cluster.url), { port }).href, scaled(size));
    } finally {
      if (relay) relay.kill();
      await cluster.remove();
    }
  };
}

async function appendRaw(url, perCommit, count) {
  const raw = await openRawPostgres(url);
  const write = async (from, to) => {
    for (let next = from; next < to; next += perCommit) {
      const length = Math.min(perCommit, to - next);
      await raw.commit(Array.from({ length }, (_, at) => dataOf(next + at)));
    }
  };
  const warm = warmUpOf(count);
  await write(0, warm);
  const figures = await rate(count, () => write(warm, warm + count));
  assert.equal(await raw.count(), warm + count);
  await raw.close();
  return figures;
}
