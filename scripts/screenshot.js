// Draws the README's picture of the inspector: node scripts/screenshot.js
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { openEngine } from "foldwork";
import { sqlite } from "foldwork/sqlite";
import { launch } from "../test/support/browser.js";

const folder = mkdtempSync(join(tmpdir(), "foldwork-"));
const db = join(folder, "plan.db");
const command = (...args) => [process.execPath, ["dist/cli.js", ...args, "--db", db, "--json"]];
spawnSync(...command("import", "examples/demo/plan.jsonl"));

const engine = await openEngine({ store: sqlite(db) });
for (const [id, owner, done] of [
  ["survey", "agent:a", true],
  ["mirror", "agent:b", false],
  ["mount", "agent:c", true],
  ["motor", "agent:a", false],
]) {
  const { lease } = await engine.items.claim(id, { owner, leaseMs: 600_000 });
  if (done) await engine.items.close(id, { token: lease.token });
}
await engine.items.addEvidence("align", { text: "The collimator is booked.", author: "agent:c" });
await engine.schedules.create({
  id: "weather-check",
  trigger: { kind: "cron", expression: "0 18 * * *" },
  target: { kind: "item", item: { title: "Check the weather" } },
});
await engine.close();

const server = spawn(...command("serve", "--port", "0"), { env: {} });
const browser = await launch();
try {
  const { url, token } = JSON.parse((await once(createInterface(server.stdout), "line"))[0]);
  const page = await browser.newPage({ viewport: { width: 1500, height: 760 } });
  await page.goto(`${url}#token=${token}`);
  await page.click('[data-id="align"]');
  await page.getByText("The collimator is booked.", { exact: false }).last().waitFor();
  await page.locator(".reasons").waitFor();
  await page.screenshot({ path: "docs/inspector.png", animations: "disabled" });
} finally {
  await browser.close();
  server.kill();
  await once(server, "exit");
  rmSync(folder, { recursive: true });
}
