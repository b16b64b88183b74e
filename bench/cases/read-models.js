// Search, a large `where`, idle remote watches and an import of history.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { defineEvent, defineProjection, openEngine } from "foldwork";
import { connect } from "foldwork/client";
import { createHandler } from "foldwork/http";
import { sqlite } from "foldwork/sqlite";
import { z } from "zod";
import { inParallel, peakMemory, percentile, rate } from "../measure.js";
import { dataOf, itemOf, Moved } from "../workload.js";

const [Issued, Renamed] = ["issued", "renamed"].map((type) =>
  defineEvent({
    type,
    schema: z.object({ id: z.string(), name: z.string() }),
    stream: ({ id }) => id,
  }),
);
function setName(row, { data }) {
  row.name = data.name;
}
const invoicesWith = (options) =>
  defineProjection({
    name: "invoices",
    version: 1,
    initial: () => ({ account: "a", name: "", memo: "m".repeat(400) }),
    indexes: { byAccount: (row) => [row.account] },
    ...options,
  })
    .on(Issued, { reduce: setName })
    .on(Renamed, {
      where: ({ data }) => ({ index: "byAccount", equals: [data.id] }),
      reduce: setName,
    });
const [plain, searched] = [invoicesWith({}), invoicesWith({ search: (row) => [row.name] })];

async function fillInvoices(path, projection, count) {
  const engine = await openEngine({ store: sqlite(path), projections: [projection] });
  for (let from = 0; from < count; from += 1000)
    await engine.append(
      Array.from({ length: 1000 }, (_, at) =>
        Issued.of({ id: `i${from + at}`, name: `Acme number${from + at}x` }),
      ),
    );
  return engine;
}

const searching =
  (count) =>
  async ({ path, scaled }) => {
    const engine = await fillInvoices(path, searched, scaled(count));
    const times = [];
    for (let at = 0; at < 200; at++) {
      const began = performance.now();
      assert.equal((await engine.projection(searched).search(`acme number${at}x`)).rows.length, 1);
      times.push(performance.now() - began);
    }
    await engine.close();
    return { ms: percentile(times, 0.5) };
  };

export const search = {
  title: "search a projection of 100,000 rows, or a tenth",
  long: true,
  ratios: [{ of: "all", to: "tenth", unit: "ms", most: 2 }],
  contenders: { tenth: searching(10_000), all: searching(100_000) },
};

export const where = {
  title: "one event that changes 100,000 rows",
  long: true,
  ratios: [{ of: "foldwork", unit: "MB at most", most: 300 }],
  async fill({ filled, scaled }) {
    await (await fillInvoices(filled("where.db"), plain, scaled(100_000))).close();
  },
  contenders: {
    async foldwork({ filled, scaled }) {
      const engine = await openEngine({ store: sqlite(filled("where.db")), projections: [plain] });
      const name = `Acme ${Date.now()}`;
      const figures = await rate(scaled(100_000), () =>
        engine.append(Renamed.of({ id: "a", name })),
      );
      assert.equal((await engine.projection(plain).get("i999")).name, name);
      await engine.close();
      return { ...figures, ...peakMemory() };
    },
  },
};

const cpu = "ms of CPU a write";

/** Each watch has a client and a connection of its own. They run in this process, so their CPU counts too. */
const besideWatches =
  (count, realmOf) =>
  async ({ path, scaled }) => {
    const engine = await openEngine({ store: sqlite(path), projections: [plain] });
    const fetch = createHandler({
      engine,
      authorize: () => ({ allRealms: true }),
      maxConnections: 2000,
      expose: { projections: [plain] },
    });
    const write = (writes) =>
      inParallel(1, 0, writes, (index) => engine.items.create(itemOf(index)));
    await write(1);
    let values = 0;
    const watches = Array.from({ length: count }, (_, at) =>
      connect({ url: "http://bench.invalid", realm: realmOf(at), fetch })
        .watch((view) => view.projection(plain).list())
        .subscribe(() => values++),
    );
    await setTimeout(3000);
    await write(scaled(3000));
    const began = process.cpuUsage();
    await write(scaled(10_000));
    const { user, system } = process.cpuUsage(began);
    assert.equal(values, count);
    for (const watch of watches) watch.unsubscribe();
    await engine.close();
    return { [cpu]: (user + system) / 1000 / scaled(10_000) };
  };

export const remoteWatches = {
  title: "a write beside 1,000 idle remote watches",
  long: true,
  ratios: ["same realm", "other realms"].map((of) => ({ of, to: "none", unit: cpu, most: 1.5 })),
  contenders: {
    none: besideWatches(0),
    "same realm": besideWatches(1000, () => "default"),
    "other realms": besideWatches(1000, (at) => `idle-${at}`),
  },
};

const filling =
  (count, write) =>
  async ({ path, scaled }) => {
    const engine = await openEngine({ store: sqlite(path), events: [Moved] });
    const figures = await rate(scaled(count), () => write(engine, scaled(count)));
    assert.ok((await engine.head()) >= scaled(count));
    await engine.close();
    return { ...figures, ...peakMemory() };
  };

function importing(engine, count) {
  async function* source() {
    for (let index = 0; index < count; index++)
      yield { type: Moved.type, data: dataOf(index), at: "2019-03-01T09:30:00Z" };
  }
  return engine.importEvents(source(), { id: "bench" });
}

async function appending(engine, count) {
  for (let from = 0; from < count; from += 1000)
    await engine.append(Array.from({ length: 1000 }, (_, at) => Moved.of(dataOf(from + at))));
}

export const importEvents = {
  title: "import 1,000,000 events, or a tenth, or append them 1,000 at a time",
  long: true,
  ratios: [
    { of: "all", to: "append" },
    { of: "all", to: "tenth", unit: "MB at most", most: 1.3 },
  ],
  contenders: {
    tenth: filling(100_000, importing),
    all: filling(1_000_000, importing),
    append: filling(1_000_000, appending),
  },
};
