// A worker process. With --stall it hangs in its first task, as a stuck agent would.
import { once } from "node:events";
import { parseArgs } from "node:util";
import { open } from "./store.js";

const { values, positionals } = parseArgs({
  options: { stall: { type: "boolean" } },
  allowPositionals: true,
});
const [path, epic, owner] = positionals;
const engine = await open(path);

// A short lease, so that the example need not wait long for the stalled worker's to run out.
const leaseMs = values.stall ? 500 : 60_000;
const worker = engine.workers.items(
  { owner, under: epic, leaseMs },
  async (item, { signal, settle }) => {
    await engine.telemetry.report({
      subject: item.id,
      generation: item.lease.attempt,
      id: "progress",
      payload: { owner, step: "started" },
    });
    if (values.stall) {
      process.send(item.id);
      await once(signal, "abort");
    }
    const revised = item.rejection !== null;
    const result = { kind: "result", author: owner, data: { revised } };
    await settle((tx) => tx.items.addEvidence(item.id, result));
  },
);
worker.errors.subscribe(console.error);

// Closing the engine lets the task in hand finish, and gives back what does not.
process.once("SIGTERM", () => engine.close());
