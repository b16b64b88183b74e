// npm run bench -- [CASE...] [--all] [--rounds N] [--scale X] [--chart FILE]
// Each round runs every contender once, each in a process of its own, so that drift hits all alike.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { cases } from "./cases.js";
import { chartOf } from "./chart.js";
import { peersInstalled, peerVersions } from "./peers.js";
import { describe, summarize } from "./report.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    all: { type: "boolean" },
    rounds: { type: "string" },
    scale: { type: "string", default: "1" },
    chart: { type: "string" },
  },
});
const known = Object.keys(cases);
const unknown = positionals.find((name) => !known.includes(name));
if (unknown) {
  console.error(`There is no case "${unknown}". The cases are: ${known.join(", ")}.`);
  process.exit(2);
}
const usual = known.filter((name) => values.all || !cases[name].long);

console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0]?.model}`);
console.log(
  `At scale ${values.scale}. Each figure is a median, with the range of a ratio after it.`,
);
console.log(
  peersInstalled
    ? `Peers: ${peerVersions().join(", ")}`
    : "The peers are left out. To install them: npm ci --prefix bench/peers",
);
const results = {};
for (const name of positionals.length > 0 ? positionals : usual) {
  console.log(`\n${name}: ${cases[name].title}`);
  const lacking = cases[name].skip?.();
  if (lacking) {
    console.log(`  skipped: ${lacking}`);
    continue;
  }
  results[name] = summarize(runRounds(name), cases[name].ratios);
  console.log(describe(results[name]));
}
if (values.chart) writeFileSync(values.chart, chartOf(results));

function runRounds(name) {
  const { contenders, peers, fill, rounds = 5 } = cases[name];
  const names = Object.keys({ ...contenders, ...(peersInstalled && peers) });
  const shared = mkdtempSync(join(tmpdir(), "foldwork-bench-"));
  const script = fileURLToPath(new URL("contender.js", import.meta.url));
  const stdio = ["ignore", "pipe", "inherit"];
  const run = (one) =>
    JSON.parse(
      execFileSync(process.execPath, [script, name, one, values.scale, shared], { stdio }),
    );
  try {
    if (fill) run("--fill");
    return Array.from({ length: Number(values.rounds ?? rounds) }, () =>
      Object.fromEntries(names.map((one) => [one, run(one)])),
    );
  } finally {
    rmSync(shared, { recursive: true, force: true });
  }
}
