// Coordinates a release. Kill it at any moment, and run it again on the same folder.
// --crash-at kills it at the worst one: that step has begun, and the log has no receipt for it.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { processExecutor } from "./executor.js";

const { values, positionals } = parseArgs({
  options: { postgres: { type: "string" }, "crash-at": { type: "string" } },
  allowPositionals: true,
});
const [folder] = positionals;
if (!folder) {
  console.error("usage: node pipeline.js FOLDER [--postgres URL] [--crash-at STEP]");
  process.exit(2);
}

const processes = processExecutor(resolve(folder, "attempts"));
const store = values.postgres
  ? (await import("foldwork/postgres")).postgres(values.postgres)
  : sqlite(resolve(folder, "work.db"));
const engine = await openEngine({ store });

const ledger = resolve(folder, "ledger.txt");
const script = fileURLToPath(new URL("steps.js", import.meta.url));
const input = { command: [process.execPath, script, ledger] };
if (!(await engine.runs.get("release"))) {
  await engine.runs.start({
    id: "release",
    steps: [
      { id: "plan", effect: "read_only", input },
      { id: "build", effect: "mutating", input, fanOut: { from: "plan" } },
      {
        id: "publish",
        effect: "mutating",
        input,
        needs: ["build"],
        resources: [{ name: "registry", mode: "write" }],
      },
    ],
  });
}

// A short lease, so that the next coordinator need not wait long for a dead one's.
const worker = engine.workers.runs(
  { owner: `pid:${process.pid}`, leaseMs: 500, pollMs: 50 },
  {
    ...processes,
    async dispatch(request) {
      const receipt = await processes.dispatch(request);
      if (request.step === values["crash-at"]) process.kill(process.pid, "SIGKILL");
      return receipt;
    },
  },
);
worker.errors.subscribe(console.error);

const { status } = await engine.runs.settled("release");
await engine.close();
console.log(`release is ${status}`);
if (status === "completed") process.stdout.write(readFileSync(ledger));
else process.exitCode = 1;
