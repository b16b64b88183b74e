import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { commandOn } from "../support/cli.ts";
import { serving } from "../support/http.ts";
import { finished, node, startCli } from "../support/processes.ts";
import { sqliteStore, tempFolder } from "../support/stores.ts";

async function reaching(how) {
  const site = await sqliteStore.site();
  const engine = await site.open({ clock: undefined });
  if (how === "a file")
    return {
      items: engine.items,
      start: (...args) =>
        startCli(["--db", site.address, args[0], "--owner", "agent:a", ...args.slice(1)]),
    };
  const [{ token }] = await commandOn(site.address).json(
    "token",
    "add",
    "agent:a",
    "--role",
    "work",
  );
  const { url } = await serving(site.address);
  const env = { ...process.env, FOLDWORK_CLIENT_TOKEN: token };
  return { items: engine.items, start: (...args) => startCli(["--db", url, ...args], { env }) };
}

describe.each(["a file", "a URL"])("foldwork work on %s", (how) => {
  test("gives a program its item as JSON, and records its output or the end of its errors", async () => {
    const { items, start } = await reaching(how);
    const mark = join(tempFolder(), "mark");
    const title = `$(touch ${mark}) \`touch ${mark}\`; touch ${mark} '" | touch ${mark}`;
    await items.createMany([
      { id: "first", title },
      { id: "second", title: "B", blockedBy: ["first"] },
      { id: "bad", title: "C", retry: { maxAttempts: 1 } },
    ]);
    const program = `const { item, inputs } = JSON.parse(fs.readFileSync(0));
      if (item.id === "bad") { console.error("x".repeat(9000), "the end"); process.exitCode = 3; }
      console.log(item.id === "first" ? item.title : JSON.stringify(inputs));`;
    expect(
      (
        await finished(
          start(
            "work",
            "--until-idle",
            "--concurrency",
            "2",
            "--",
            process.execPath,
            "-e",
            program,
          ),
        )
      ).code,
    ).toBe(0);
    expect((await items.snapshot()).items).toMatchObject([
      { status: "failed", reason: expect.stringMatching(/^x{1,2000} the end$/) },
      { output: title, owner: "agent:a" },
      { output: { first: title } },
    ]);
    expect(existsSync(mark)).toBe(false);
  });

  test("names each item as it ends, and keeps a number as it was printed", async () => {
    const { items, start } = await reaching(how);
    await items.createMany([
      { id: "good", title: "A" },
      { id: "bad", title: "B", retry: { maxAttempts: 1 } },
      { id: "checked", title: "C", completion: { kind: "host" } },
    ]);
    const script = `grep -q '"bad"' && { echo no libfoo >&2; exit 1; }; echo 1.10`;

    expect(await finished(start("work", "--until-idle", "--", "sh", "-c", script))).toMatchObject({
      stdout: "checked is in review\ngood is done\n",
      stderr: "foldwork: warning: bad failed in attempt 1: no libfoo\n",
    });
    expect((await items.get("good")).output).toBe("1.10");
    expect((await items.context("bad")).text).toContain('Last reason: "no libfoo"');
  });

  test("ends the program at its timeout, when its lease is lost, and on a signal", async () => {
    const { items, start } = await reaching(how);
    const log = join(tempFolder(), "log");
    const lines = () => (existsSync(log) ? readFileSync(log, "utf8").split("\n").slice(0, -1) : []);
    const script = `trap 'echo ended >> "$0"; exit 0' TERM; echo began >> "$0"; sleep 60 & wait`;
    const working = start(
      "work",
      "--timeout",
      "3s",
      "--lease",
      "1s",
      "--grace",
      "10ms",
      "--",
      "sh",
      "-c",
      script,
      log,
    );
    await items.createMany(
      ["late", "lost", "stopped"].map((id) => ({ id, title: id, retry: { maxAttempts: 1 } })),
    );
    await expect.poll(() => lines().length).toBe(3);
    await items.close("lost", { status: "cancelled", force: true });
    await expect.poll(() => lines().length).toBe(5);
    expect(await working.kill("SIGTERM")).toBe(0);
    expect(lines().filter((line) => line === "ended")).toHaveLength(3);
    expect((await items.snapshot()).items).toMatchObject([
      { reason: expect.stringMatching(/timed out/) },
      { status: "cancelled" },
      { status: "open", attempts: 0 },
    ]);
  });

  test("stops, and costs the item nothing, if the program cannot be started", async () => {
    const { items, start } = await reaching(how);
    await items.create({ id: "a", title: "A" });
    expect(await finished(start("work", "--", "no-such-program"))).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("ENOENT"),
    });
    expect(await items.get("a")).toMatchObject({ status: "open", attempts: 0 });
  });
});

test("the command works through a URL, and its primer says what the owner holds", async () => {
  const { start } = await reaching("a URL");
  const run = (...args) => finished(start(...args));
  await run("add", "Design", "--id", "a");
  const [{ lease }] = (await run("claim", "--json")).lines();
  expect((await run("prime")).stdout).toMatch(
    new RegExp(
      `^You are agent:a[\\s\\S]*"a" "Design", claimed by agent:a with token ${lease.token}`,
    ),
  );
  expect((await run("finish", "a", "--token", lease.token)).stdout).toBe("a is completed\n");
  expect((await run("show", "a", "--at", lease.token)).stdout).toMatch(/status +open/);
  expect((await run("log", "--type", "item.closed")).stdout).toContain("by agent:a");
  expect((await run("claim")).code).toBe(3);
  expect(await run("reopen", "a")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("forbidden"),
  });
  expect((await run("verify")).stderr).toContain("needs the store itself");
});

test("workers in Python, the shell, MCP and the library drain one graph, while one is killed", async () => {
  const { code, stdout, stderr } = await finished(node(["examples/fleet/fleet.js"]));
  expect(code).toBe(0);
  expect(stderr).toBe("");
  expect(stdout.trimEnd().split("\n")).toEqual([
    "agent:doomed was killed while it held an item",
    "finished by: agent:embedded, agent:mcp, agent:python, agent:shell",
    "41 of 41 items completed, each once",
    "verified: true",
  ]);
});
