// Runs a consumer up to seq THROUGH, on a clock stopped at NOW, and prints each event it is handed.
// A transactional one also takes a note of each. DEATH is `handler:N` or `checkpoint:N`: it is
// killed in its Nth delivery, or just before its Nth write of the checkpoint.
import { writeSync } from "node:fs";
import { openEngine } from "foldwork";
import { beforeWrite } from "../support/intercept.js";
import { noted, Spent } from "../support/spending.js";
import { storeAt } from "../support/store-at.js";

const [address, kind, now, through, death] = process.argv.slice(2);
const calls = { handler: 0, checkpoint: 0 };
function pass(place) {
  if (`${place}:${++calls[place]}` === death) process.kill(process.pid, "SIGKILL");
}

const store = beforeWrite(storeAt(address), "putConsumer", () => pass("checkpoint"));
const engine = await openEngine({ store, clock: () => Number(now) });
const transactional = kind === "transactional";
const consumer = engine.consume(
  { name: "copier", types: [Spent], transactional },
  async (event, tx) => {
    if (transactional) await tx.append(noted(event.seq));
    writeSync(1, `${event.seq}\n`);
    pass("handler");
    // Slow enough that the checkpoint is written every few events.
    await new Promise((resolve) => setTimeout(resolve, 12));
  },
);
await consumer.waitFor(Number(through));
await engine.close();
