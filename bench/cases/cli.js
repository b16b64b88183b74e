import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { percentile, rate } from "../measure.js";

const cli = fileURLToPath(new URL("../../dist/cli.js", import.meta.url));
// Node reads the certificates that this names at every start, which would flatter each ratio.
const env = { ...process.env, NODE_EXTRA_CA_CERTS: undefined };
const node = (...words) => execFileSync(process.execPath, words, { env, encoding: "utf8" });

const commands = {
  "--help": [["--help"], /Usage/],
  "ready --json": [["ready", "--json"], /"title":"First"/],
  ready: [["ready"], /First/],
  add: [["add", "Next", "--json"], /"title":"Next"/],
};

export const startUp = {
  title: "one run of the command, from start to exit",
  ratios: Object.keys(commands).map((of) => ({ of, to: "node", unit: "ms", most: 5 })),
  contenders: {
    node: ({ scaled }) => medianRun(scaled(15), ["--eval", ""], /^$/),
    ...Object.fromEntries(
      Object.entries(commands).map(([name, [words, output]]) => [
        name,
        ({ path, scaled }) => {
          node(cli, "add", "First", "--db", path);
          return medianRun(scaled(15), [cli, ...words, "--db", path], output);
        },
      ]),
    ),
  },
};

function medianRun(count, words, output) {
  const times = Array.from({ length: count }, () => {
    const began = performance.now();
    assert.match(node(...words), output);
    return performance.now() - began;
  });
  return { ms: percentile(times, 0.5) };
}

export const importing = {
  title: "import a plan of 57,220 items, or a tenth, with the command",
  long: true,
  ratios: [{ of: "all", to: "tenth", least: 0.5 }],
  contenders: { tenth: importOf(5722), all: importOf(57_220) },
};

/** Epics of nine children, each of which waits for the one before. The first half is finished. */
function lineOf(index, count) {
  const place = index % 10;
  return JSON.stringify({
    id: `task-${index}`,
    title: `Task ${index}`,
    description: "d".repeat(400),
    labels: [`area-${index % 17}`],
    status: index - place < count / 2 ? "completed" : "open",
    parent: place > 0 ? `task-${index - place}` : undefined,
    blockedBy: place > 1 ? [`task-${index - 1}`] : [],
  });
}

function importOf(size) {
  return ({ path, scaled }) => {
    const count = scaled(size);
    const plan = `${path}.jsonl`;
    writeFileSync(plan, Array.from({ length: count }, (_, at) => lineOf(at, count)).join("\n"));
    return rate(count, () => {
      const { items, warnings } = JSON.parse(node(cli, "import", plan, "--json", "--db", path));
      assert.deepEqual({ items, warnings }, { items: count, warnings: [] });
    });
  };
}
