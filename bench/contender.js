// Runs one contender once, in a fresh folder, and prints its figures as JSON.
// Given "--fill" for a contender, it makes the stores that the case's rounds share.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { cases } from "./cases.js";

const [name, contender, scale, shared] = process.argv.slice(2);
const folder = mkdtempSync(join(tmpdir(), "foldwork-bench-"));
try {
  const { contenders, peers, fill } = cases[name];
  const figures = await { ...contenders, ...peers, "--fill": fill }[contender]({
    path: join(folder, "bench.db"),
    filled: (file) => join(shared, file),
    scaled: (count) => Math.max(10, Math.round(count * Number(scale))),
  });
  console.log(JSON.stringify(figures ?? {}));
} finally {
  rmSync(folder, { recursive: true, force: true });
}
