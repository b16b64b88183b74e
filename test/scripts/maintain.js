// Holds the maintenance fence, on a clock stopped at NOW, until it is killed.
import { openEngine } from "foldwork";
import { storeAt } from "../support/store-at.js";

const [address, now] = process.argv.slice(2);
const engine = await openEngine({ store: storeAt(address), clock: () => Number(now) });
await engine.maintenance(() => {
  console.log('"fenced"');
  return new Promise(() => {});
});
