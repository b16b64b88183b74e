// Usage: victim.js ADDRESS WORK ARGUMENT [USER]
// Does one piece of work while a test does its worst. Each line is written before the next step.
import { createReadStream, readFileSync, writeSync } from "node:fs";
import { FoldworkError, openEngine } from "foldwork";
import { spend } from "../support/spending.js";
import { storeAt } from "../support/store-at.js";
import { write } from "./write.js";

const [address, work, argument, user] = process.argv.slice(2);
const say = (line) => writeSync(1, `${JSON.stringify(line)}\n`);

async function writeAndTell(engine, id) {
  await write(engine, id);
  say({ acknowledged: id });
}

const works = {
  "first open": (engine) => writeAndTell(engine, "item-first"),
  async writes(engine) {
    const writers = ["batch-a", "batch-b", "item-a", "item-b"].map(async (name) => {
      for (let count = 0; count < Number(argument); count++)
        await writeAndTell(engine, `${name}-${process.pid}-${count}`);
    });
    await Promise.allSettled(writers);
    await Promise.all(writers);
  },
  import: (engine) => engine.items.import(JSON.parse(readFileSync(argument, "utf8"))),
  rebuild: (engine) => engine.rebuild(),
  restore: (engine) => engine.restore(createReadStream(argument)),
  backup: (engine) => engine.backup(argument),
};

// The driver is loaded on first use, from a folder that the other user may not be let into.
if (user) {
  await (await storeAt(":memory:")["~open"]()).close();
  process.setgid(Number(user));
  process.setuid(Number(user));
}

const open = () => openEngine({ store: storeAt(address), projections: [spend] });
let engine;
try {
  if (work !== "first open") engine = await open();
  say({ begun: true });
  const begunMs = performance.now();
  engine ??= await open();
  await works[work](engine);
  say({ resolved: true });
  // Closing folds the WAL into the file, which is work too.
  await engine.close();
  say({ tookMs: performance.now() - begunMs });
} catch (error) {
  if (!(error instanceof FoldworkError)) throw error;
  say({ refused: error.code, message: error.message });
  await engine?.close();
}
