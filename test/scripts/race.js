// Usage: race.js ADDRESS create COUNT, or race.js ADDRESS claim
// Prints "waiting", and opens the store only when stdin ends, so that many can start at once.
import { text } from "node:stream/consumers";
import { openEngine } from "foldwork";
import { storeAt } from "../support/store-at.js";

const [address, job, count] = process.argv.slice(2);
const print = (value) => console.log(JSON.stringify(value));

print("waiting");
await text(process.stdin);
const engine = await openEngine({ store: storeAt(address) });

if (job === "create") {
  for (let made = 0; made < Number(count); made++) {
    print((await engine.items.create({ title: "Raced", idPrefix: "task" })).id);
  }
} else {
  const claimNext = () => engine.items.claimNext({ owner: "agent:same" });
  for (let item = await claimNext(); item; item = await claimNext()) {
    await engine.items.close(item.id, { token: item.lease.token });
    print(item.id);
  }
}
await engine.close();
