// Two releases of a program use one store. The second changes an event's schema, from dollars to
// cents in any currency, and the reducer with it. No stored event is rewritten.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { defineEvent, defineProjection, openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { z } from "zod";

const folder = mkdtempSync(join(tmpdir(), "foldwork-upgrade-"));
const path = join(folder, "work.db");
try {
  await firstRelease();
  await secondRelease();
} finally {
  rmSync(folder, { recursive: true });
}

async function firstRelease() {
  const Spent = defineEvent({
    type: "cost.spent",
    schema: z.object({ team: z.string(), dollars: z.number() }),
    stream: (data) => `team/${data.team}`,
  });
  const spend = defineProjection({
    name: "spend",
    version: 1,
    initial: () => ({ dollars: 0 }),
  }).on(Spent, {
    key: ({ data }) => data.team,
    reduce: (row, { data }) => {
      row.dollars += data.dollars;
    },
  });

  const engine = await openEngine({ store: sqlite(path), projections: [spend] });
  await engine.append(Spent.of({ team: "core", dollars: 12.5 }));
  console.log("release 1:", await engine.projection(spend).get("core"));
  await engine.close();
}

async function secondRelease() {
  const Spent = defineEvent({
    type: "cost.spent",
    version: 2,
    schema: z.object({ team: z.string(), cents: z.int(), currency: z.string() }),
    stream: (data) => `team/${data.team}`,
    upcast: {
      /** @param {{ team: string, dollars: number }} old */
      1: (old) => ({ team: old.team, cents: Math.round(old.dollars * 100), currency: "USD" }),
    },
  });
  // The new version gets a table of its own, and fills it from the whole log.
  const spend = defineProjection({
    name: "spend",
    version: 2,
    initial: () => ({ cents: 0 }),
  }).on(Spent, {
    key: ({ data }) => [data.team, data.currency],
    reduce: (row, { data }) => {
      row.cents += data.cents;
    },
  });

  const engine = await openEngine({ store: sqlite(path), projections: [spend] });
  await engine.append([
    Spent.of({ team: "core", cents: 50, currency: "USD" }),
    Spent.of({ team: "core", cents: 900, currency: "EUR" }),
  ]);
  const { rows } = await engine.projection(spend).list({ equals: ["core"] });
  for (const { key, row } of rows) console.log("release 2:", key[1], row);

  // Once no process runs the first release, its table can go.
  const { dropped } = await engine.rebuild(["spend"], { dropOld: true });
  console.log("dropped:", dropped);
  console.log("verified:", (await engine.verify()).ok);
  await engine.close();
}
