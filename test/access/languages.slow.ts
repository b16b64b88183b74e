// What a service in another language can do with a token of the role `work`.
import { expect, test } from "vitest";
import { serving } from "../support/http.ts";
import { root, start } from "../support/processes.ts";
import { sqliteStore } from "../support/stores.ts";

test.each([
  ["read_only", "completed"],
  ["mutating", "repair_required"],
])("the Python executor is killed in a %s step, and its run is then %s", async (effect, status) => {
  const site = await sqliteStore.site();
  const engine = await site.open({ clock: undefined });
  const steps = [
    { id: "fetch", effect: "mutating", input: { seconds: 0 } },
    { id: "sum", effect, needs: ["fetch"], input: { seconds: 1.5 } },
  ];
  await engine.runs.start({ id: "hidden", name: "payroll", steps });
  await engine.runs.start({ id: "r", name: "report", steps });
  const { token } = await engine.tokens.add("host:python", { role: "work" });
  const { url } = await serving(site.address, ["--expose-run", "report"]);
  const env = { PATH: process.env.PATH, FOLDWORK_CLIENT_TOKEN: token, LEASE_MS: "1000" };
  const executor = () =>
    start("python3", ["-B", `${root}examples/fleet/executor.py`, url], { env });

  const first = executor();
  await expect.poll(() => first.stdout + first.stderr, { timeout: 10_000 }).toMatch(/^sum /m);
  await first.kill();
  const second = executor();
  expect((await engine.runs.settled("r")).status).toBe(status);
  const again = effect === "read_only" ? first.stdout.replace(/^fetch .*\n/, "") : "";
  expect(second.stdout).toEqual(again);
  expect(second.stderr).toBe("");
  if (again) expect(await engine.runs.output("r", "sum")).toEqual(["sum", ["fetch"]]);
  expect((await engine.runs.attempts("hidden")).rows).toEqual([]);
});
