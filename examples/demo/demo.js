// Imports a plan, lets three workers drain it, then throws the projections away and rebuilds them.
// Last, it rehearses a deploy that has two bugs.
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import Database from "better-sqlite3";
import { ItemClaimed, ItemClosed, ItemReleased, openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { Charged, invoice, Refunded, revenue } from "./billing.js";
import { startLive } from "./live.js";

const folder = mkdtempSync(join(tmpdir(), "foldwork-demo-"));
const path = join(folder, "work.db");
try {
  foldwork("import", "plan.jsonl");
  foldwork("ready");
  foldwork("explain", "first-light");

  console.log("\nThree workers drain the plan. This is the feed:");
  await drain();

  console.log("\nEvery projection's rows are now deleted, behind the engine's back.");
  wipeProjections();
  foldwork("list", "--all");
  foldwork("rebuild");
  foldwork("list", "--all");
  foldwork("verify");

  console.log(
    "\nA billing service has taken payments, and two of its invoices wait. Is its next version safe?",
  );
  const billing = join(folder, "billing.db");
  await bill(billing);
  run(["rehearse", "--config", "next.config.js"], billing, 1);
  if (process.argv.includes("--console")) await openConsole();
} finally {
  rmSync(folder, { recursive: true });
}

async function drain() {
  const engine = await openEngine({ store: sqlite(path) });
  const launched = new Promise((resolve) => {
    engine.feed({ types: [ItemClaimed, ItemClosed] }).subscribe(({ seq, type, data }) => {
      const who = data.auto ? "with its last child" : `by ${data.owner}`;
      console.log(`${String(seq).padStart(5)}  ${type.padEnd(14)}${data.id.padEnd(13)}${who}`);
      if (data.id === "launch") resolve();
    });
  });
  const work = async (owner) => {
    while ((await engine.items.counts()).open > 0) {
      const item = await engine.items.claimNext({ owner, leaseMs: 30_000 });
      await setTimeout(30);
      if (item) await engine.items.close(item.id, { token: item.lease.token });
    }
  };
  await Promise.all([launched, work("agent:a"), work("agent:b"), work("agent:c")]);
  await engine.close();
}

/** @param {string} file */
async function bill(file) {
  const engine = await openEngine({ store: sqlite(file), projections: [revenue] });
  await engine.append([
    Charged.of({ customer: "acme", cents: 8000 }),
    Charged.of({ customer: "globex", cents: 500 }),
    Refunded.of({ customer: "acme", cents: 1000 }),
  ]);
  await engine.jobs.enqueueMany(invoice, [{ id: "acme-1" }, { id: "globex-1" }]);
  engine.workers.jobs({ owner: "billing" }, [invoice]);
  let parked = 0;
  for await (const _ of engine.events({ types: [ItemReleased], follow: true }))
    if (++parked === 2) break;
  await engine.close();
}

async function openConsole() {
  const interrupted = once(process, "SIGINT");
  const { link, stop } = await startLive(path);
  console.log(
    `\nJobs and a workflow are now running. Open the console, and end with Ctrl-C:\n${link}`,
  );
  await interrupted;
  await stop();
}

function wipeProjections() {
  const db = new Database(path);
  const tables =
    "select name from sqlite_schema where type = 'table' and name glob 'foldwork_[0-9]*'";
  for (const name of db.prepare(tables).pluck().all()) db.exec(`delete from "${name}"`);
  db.close();
}

function foldwork(...args) {
  run(args, path, 0);
}

function run(args, file, expectedStatus) {
  console.log(`\n$ foldwork ${args.join(" ")}`);
  const cli = fileURLToPath(new URL("../../dist/cli.js", import.meta.url));
  const cwd = fileURLToPath(new URL(".", import.meta.url));
  const { status } = spawnSync(process.execPath, [cli, ...args, "--db", file], {
    cwd,
    stdio: "inherit",
  });
  if (status !== expectedStatus) throw new Error(`foldwork ${args[0]} exited with ${status}`);
}
