// Prints "ready", and when stdin ends works items until none is left, printing the id of each.
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { openEngine } from "foldwork";
import { postgres } from "foldwork/postgres";

const [address, total] = process.argv.slice(2);
const engine = await openEngine({ store: postgres(address, { lockTimeoutMs: 30_000 }) });
console.log('"ready"');
await text(process.stdin);
while ((await engine.items.counts()).completed < Number(total)) {
  const item = await engine.items.claimNext({ owner: `agent:${process.pid}`, leaseMs: 600_000 });
  await setTimeout(5);
  if (!item) continue;
  await engine.items.close(item.id, { token: item.lease.token });
  console.log(JSON.stringify(item.id));
}
await engine.close();
