// Installs the package as users do, from a tarball and from a git URL, and works a plan with each.
// It needs the npm registry and takes minutes, so CI runs it and `npm test` does not.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const root = resolve(".");
const folder = mkdtempSync(join(tmpdir(), "foldwork-package-"));
const run = (cwd, program, ...args) =>
  execFileSync(program, args, { cwd, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });

const program = `
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { manualClock } from "foldwork/testing";

const engine = await openEngine({ store: sqlite("foldwork.db"), clock: manualClock() });
const item = await engine.items.claimNext({ owner: "agent:a" });
if (item) console.log((await engine.items.close(item.id, { token: item.lease.token })).status);
await engine.close();
`;

try {
  run(root, "npm", "pack", "--silent", "--pack-destination", folder);
  const sources = { tarball: join(folder, readdirSync(folder)[0]), git: `git+file://${root}` };
  for (const [name, source] of Object.entries(sources)) {
    const project = join(folder, name);
    mkdirSync(project);
    writeFileSync(join(project, "package.json"), '{ "type": "module" }');
    writeFileSync(join(project, "main.ts"), program);
    run(project, "npm", "install", "--no-audit", "--no-fund", source, "@types/node@20");
    const foldwork = (...args) => run(project, "node_modules/.bin/foldwork", ...args);

    assert.match(foldwork("import", join(root, "examples/demo/plan.jsonl")), /^Imported 12 items/);
    const strict = ["--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"];
    run(project, join(root, "node_modules/.bin/tsc"), ...strict, "main.ts");
    assert.equal(run(project, process.execPath, "main.js"), "completed\n");
    assert.match(foldwork("rebuild"), /^Rebuilt/);
    assert.match(foldwork("verify"), /^Verified/);
    console.log(`The package works when installed from its ${name === "git" ? "git URL" : name}.`);
  }
} finally {
  rmSync(folder, { recursive: true, force: true });
}
