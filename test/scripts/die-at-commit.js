// Usage: die-at-commit.js ADDRESS before|after
// Makes one item under a requestId, and is killed on that side of the commit, having told nobody.
import { openEngine } from "foldwork";
import { storeAt } from "../support/store-at.js";

const [address, side] = process.argv.slice(2);
const engine = await openEngine({ store: storeAt(address) });
const die = () => process.kill(process.pid, "SIGKILL");

await engine.transaction(async (tx) => {
  await tx.items.create({ title: "Once" }, { requestId: "once" });
  // A list sends the changed rows to the store, so there is something for it to roll back.
  await tx.items.list();
  if (side === "before") die();
});
die();
