// Runs one contender once, in a fresh folder, and prints its figures as JSON.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { cases } from "./cases.js";

const [name, contender, scale] = process.argv.slice(2);
const folder = mkdtempSync(join(tmpdir(), "foldwork-bench-"));
try {
  const scaled = (count) => Math.max(10, Math.round(count * Number(scale)));
  const path = join(folder, "bench.db");
  const { contenders, peers } = cases[name];
  console.log(JSON.stringify(await { ...contenders, ...peers }[contender]({ path, scaled })));
} finally {
  rmSync(folder, { recursive: true, force: true });
}
