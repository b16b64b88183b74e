// Commits events at uneven gaps, and prints when each commit returned.
import { setTimeout } from "node:timers/promises";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { openRaw } from "../raw.js";
import { dataOf, Moved } from "../workload.js";

const [kind, path, count] = process.argv.slice(2);
const raw = kind === "raw" ? openRaw(path) : undefined;
const engine = raw ? undefined : await openEngine({ store: sqlite(path) });
const committedMs = [];
for (let index = 0; index < Number(count); index++) {
  await (raw ? raw.insert(dataOf(index)) : engine.append(Moved.of(dataOf(index))));
  committedMs.push(Number(process.hrtime.bigint()) / 1e6);
  await setTimeout(3 + (index % 11));
}
await engine?.close();
console.log(JSON.stringify(committedMs));
