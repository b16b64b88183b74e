// npm run bench -- [CASE...] [--rounds N] [--scale X]
// Each round runs every contender once, each in a process of its own, so that drift hits all alike.
import { execFileSync } from "node:child_process";
import { cpus } from "node:os";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { cases } from "./cases.js";
import { percentile } from "./measure.js";
import { peersInstalled } from "./peers.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: "string", default: "5" }, scale: { type: "string", default: "1" } },
});
const unknown = positionals.find((name) => !Object.hasOwn(cases, name));
if (unknown) {
  console.error(`There is no case "${unknown}". The cases are: ${Object.keys(cases).join(", ")}.`);
  process.exit(2);
}

console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0]?.model}`);
console.log(`Medians of ${values.rounds} rounds, at scale ${values.scale}.`);
if (!peersInstalled)
  console.log("The peers are left out. To install them: npm ci --prefix bench/peers");
for (const name of positionals.length > 0 ? positionals : Object.keys(cases)) {
  const { title, peers, ratios, skip } = cases[name];
  const contenders = { ...cases[name].contenders, ...(peersInstalled && peers) };
  console.log(`\n${name}: ${title}`);
  const lacking = skip?.();
  if (lacking) {
    console.log(`  skipped: ${lacking}`);
    continue;
  }
  const rounds = Array.from({ length: Number(values.rounds) }, () =>
    Object.fromEntries(Object.keys(contenders).map((one) => [one, runOnce(name, one)])),
  );
  const median = (of) => percentile(rounds.map(of), 0.5);
  for (const one of Object.keys(contenders)) {
    const figures = Object.keys(rounds[0][one]).map(
      (unit) => `${format(median((round) => round[one][unit]))} ${unit}`,
    );
    console.log(`  ${one.padEnd(20)}${figures.join(", ")}`);
  }
  for (const { of, to, unit = "per second", least, most } of ratios) {
    if (!contenders[to]) continue;
    const each = rounds.map((round) => round[of][unit] / round[to][unit]);
    const ratio = percentile(each, 0.5);
    const met = ratio >= (least ?? 0) && ratio <= (most ?? Number.POSITIVE_INFINITY);
    const target = least ? `at least ${least}` : most && `at most ${most}`;
    const range = `${format(Math.min(...each))} to ${format(Math.max(...each))}`;
    const verdict = target ? `; target ${target}: ${met ? "met" : "MISSED"}` : "";
    console.log(`  ${of} / ${to}, ${unit}: ${format(ratio)} (${range})${verdict}`);
  }
}

function runOnce(name, contender) {
  const script = fileURLToPath(new URL("contender.js", import.meta.url));
  const stdio = ["ignore", "pipe", "inherit"];
  return JSON.parse(
    execFileSync(process.execPath, [script, name, contender, values.scale], { stdio }),
  );
}

function format(value) {
  return value.toLocaleString("en", { maximumFractionDigits: value >= 100 ? 0 : 2 });
}
