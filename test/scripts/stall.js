// Stalls a consumer on its first event until standard input ends, and then lets it reach the head.
import { once } from "node:events";
import { openEngine } from "foldwork";
import { storeAt } from "../support/store-at.js";

const engine = await openEngine({ store: storeAt(process.argv[2]), clock: () => 0 });
const resumed = once(process.stdin.resume(), "end");
let inOrder = 0;
const consumer = engine.consume({ name: "slow" }, ({ seq }) => {
  if (seq === inOrder + 1) inOrder++;
  if (seq > 1) return;
  console.log('"stalled"');
  return resumed;
});
await resumed;
await consumer.waitFor();
console.log(inOrder);
await engine.close();
