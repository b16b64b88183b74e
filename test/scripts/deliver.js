// Runs a worker of this KIND on a clock stopped at NOW. It prints the key of its work, and hangs.
import { openEngine } from "foldwork";
import { storeAt } from "../support/store-at.js";

const [address, kind, now] = process.argv.slice(2);
const engine = await openEngine({ store: storeAt(address), clock: () => Number(now) });
engine.workers[kind]({ owner: "host:doomed", leaseMs: 60_000 }, ({ key }) => {
  console.log(JSON.stringify(key));
  return new Promise(() => {});
});
