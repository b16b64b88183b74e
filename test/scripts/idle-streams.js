// Run with --expose-gc and a store's address. Prints how the heap grows over 20,000 keep-alives.
import { openEngine } from "foldwork";
import { createHandler } from "foldwork/http";
import { storeAt } from "../support/store-at.js";

const engine = await openEngine({ store: storeAt(process.argv[2]) });
const handler = createHandler({ engine, authorize: () => ({}), keepAliveMs: 1 });
const headers = { accept: "text/event-stream" };
const readers = [];
while (readers.length < 100) {
  const { body } = await handler(new Request("http://localhost/events", { headers }));
  readers.push(body.getReader());
}

async function heapAfter(rounds) {
  for (let round = 0; round < rounds; round++) {
    await Promise.all(readers.map((reader) => reader.read()));
  }
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

const before = await heapAfter(20);
console.log(JSON.stringify({ grownBytes: (await heapAfter(200)) - before }));
await engine.close();
