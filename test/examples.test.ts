import { readdirSync } from "node:fs";
import { stripVTControlCharacters } from "node:util";
import { expect, test } from "vitest";
import { finished, node, root } from "./support/processes.ts";

const outputs = {
  "budget.js": ["6 paid, 14 refused, 100 cents left"],
  "cycle-time.js": [
    "agent:a: 2 completed, 20 minutes on average",
    "agent:b: 1 completed, 45 minutes on average",
  ],
  "nightly.js": [
    "2026-03-28 02:30: completed, backup-1",
    "2026-03-29 03:00: completed, backup-2",
    "2026-03-30 02:30: skipped, target_busy",
    "2026-03-31 02:30 to 2026-04-01 02:30: misfired, too_late",
    "2026-04-02 02:30: completed, backup-3",
    "2026-04-03 02:30: pending",
  ],
  "open-per-label.js": ["core: 2 open", "bug: 1 open"],
  "orchestrator/orchestrator.js": [
    "agent:w1 was killed while it held parser",
    "parser is completed, confirmed by agent:ada and agent:bo",
    "printer is completed, confirmed by agent:ada and agent:bo",
    "manual is completed, confirmed by agent:ada and agent:bo",
    "attempts that reported on parser: 2",
    "decision-1, on parser: hand it on, since agent:w1 went silent",
    "decision-2, on manual: rework it, since it has no examples",
    "decision-3, on release: ship it",
    "release is completed",
    "verified: true",
  ],
  "search-index.js": [
    "parser: guide, parser",
    "1 dead letter, 1 task behind it: the index is read-only",
    "parser: guide",
    "tokenizer: parser",
    "in step after 7 tasks",
  ],
  "upgrade.js": [
    "release 1: { dollars: 12.5 }",
    "release 2: EUR { cents: 900 }",
    "release 2: USD { cents: 1300 }",
    "dropped: [ { name: 'spend', version: 1 } ]",
    "verified: true",
  ],
};

const examples = [
  ...readdirSync(`${root}examples`).filter((name) => name.endsWith(".js")),
  "orchestrator/orchestrator.js",
];

test.each(examples)("examples/%s prints what it should", async (name) => {
  const { code, stdout, stderr } = await finished(node([`examples/${name}`]));
  expect(code, stderr).toBe(0);
  expect(stripVTControlCharacters(stdout).trimEnd().split("\n")).toEqual(outputs[name]);
});
