import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { commandOn } from "../support/cli.ts";
import { cli, finished, root, start } from "../support/processes.ts";
import { sqliteStore } from "../support/stores.ts";

async function newStore() {
  const site = await sqliteStore.site();
  return { ...commandOn(site.address), address: site.address, engine: await site.open() };
}

test("a flag's value is its value, even if it looks like a flag", async () => {
  const { text, engine } = await newStore();
  const values = ["-Verify it", "--json", "--db", "-V", "--help", "-h", "--", "--realm=r", "add"];
  const labels = values.flatMap((value) => ["--label", value]);
  expect(await text("add", "x", "--description", "-Verify it", ...labels, "--id", "a")).toBe("a\n");
  expect(await engine.items.get("a")).toMatchObject({
    description: "-Verify it",
    labels: values.toSorted(),
  });

  await text("mailbox", "signal", "agent:a", "--reason", "--version", "--payload", "-1");
  expect((await engine.mailboxes.signals("agent:a")).rows).toMatchObject([
    { reason: "--version", payload: -1 },
  ]);
});

test("global flags work before, between and after the words of a command", async () => {
  const { address, engine } = await newStore();
  const { lines } = await cli([
    ...["--realm", "list", "--db", address, "schedule", "--json", "add", "s"],
    ...["--every", "1h", "--namespace", "-n", "--handler", "--json"],
  ]);
  expect(lines()).toMatchObject([{ target: { name: "--json" } }]);
  const { schedules } = engine.scope({ realm: "list", namespace: "-n" });
  expect(await schedules.get("s")).toMatchObject({ id: "s" });
  expect((await cli(["add", "x", "-V"])).stdout).toMatch(/^\d+\.\d+\.\d+\n$/);
});

test("an argument that starts with a dash is refused unless it follows --", async () => {
  const { run, address } = await newStore();
  expect(await run(["add", "-Verify it"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("put -- before"),
  });
  const { lines } = await cli(["add", "--db", address, "--json", "--", "-Verify it"]);
  expect(lines()).toMatchObject([{ title: "-Verify it" }]);
});

test("null in a JSON flag is null, and an empty string stays one", async () => {
  const { json, engine } = await newStore();
  await engine.items.create({ id: "a", title: "A", data: 1, completion: "host" });
  const every = ["--every", "1h"];
  const results = await Promise.all([
    json("add", "b", "--data", "null"),
    json("add", "c", "--data", '""'),
    json("update", "a", "--data", "null"),
    json("schedule", "add", "h", ...every, "--handler", "h", "--payload", "null"),
    json("schedule", "add", "i", ...every, "--item", "I", "--data", "null"),
    json("confirm", "a", "--owner", "host", "--data", "null"),
    json("mailbox", "signal", "agent:a", "--reason", "r", "--payload", "null"),
  ]);
  expect(results.flat().slice(0, 5)).toMatchObject([
    { data: null },
    { data: "" },
    { data: null },
    { target: { payload: null } },
    { target: { item: { data: null } } },
  ]);
  expect((await engine.items.evidence("a")).rows).toMatchObject([{ data: null }]);
  expect((await engine.mailboxes.signals("agent:a")).rows).toMatchObject([{ payload: null }]);
});

test("show --json gives the item with its edges and evidence", async () => {
  const { json, engine } = await newStore();
  await engine.items.import([
    { id: "a", title: "A" },
    { id: "b", title: "B", blockedBy: ["a"], parent: "c", evidence: [{ text: "Seen" }] },
    { id: "c", title: "C" },
  ]);
  expect(await json("show", "b")).toMatchObject([
    {
      ...(await engine.items.get("b")),
      edges: [
        { kind: "blocks", from: "a", to: "b" },
        { kind: "parent", from: "b", to: "c" },
      ],
      evidence: [{ text: "Seen" }],
    },
  ]);
});

test("the shell loop of the docs does each item once, and hands in one that needs review", async () => {
  const { address, engine } = await newStore();
  await engine.items.import([
    { id: "plain", title: "Plain" },
    { id: "reviewed", title: "Reviewed", completion: "principal" },
  ]);
  const cwd = dirname(address);
  writeFileSync(join(cwd, "do-work"), '#!/bin/sh\necho "$1" >> done\n', { mode: 0o755 });
  const [loop] = readFileSync(join(root, "docs/reference/cli.md"), "utf8").match(
    /^while .*?^done$/ms,
  );
  // The test must not need jq, so Node stands in for its one use here.
  const script = `foldwork() { "$NODE" "$CLI" "$@"; }
    jq() { "$NODE" -p "JSON.parse(fs.readFileSync(0))$2"; }
    ${loop}`;
  const paths = { NODE: process.execPath, CLI: join(root, "dist/cli.js"), FOLDWORK_DB: address };
  const env = { PATH: process.env.PATH, ...paths };
  expect(
    await finished(start("bash", ["--norc", "-c", script], { cwd, env, input: "" })),
  ).toMatchObject({
    code: 0,
    stderr: "",
  });
  expect(readFileSync(join(cwd, "done"), "utf8")).toBe("plain\nreviewed\n");
  expect((await engine.items.snapshot()).items).toMatchObject([
    { status: "completed" },
    { status: "in_review", attempts: 0 },
  ]);
});

test("what people type first gets the right command, and the first help is short", async () => {
  const { run, text } = commandOn((await sqliteStore.site()).address);
  for (const [typed, named] of [
    ["create Title --priority high", "foldwork add"],
    ["done a", "foldwork finish"],
    ["update a --status=closed", "close"],
    ["release a --reason tired", "foldwork comment"],
  ])
    expect(await run(typed.split(" "))).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(named),
    });
  const [first, all] = [await text("--help"), await text("help", "--all")];
  expect(first.split("\n").length).toBeLessThan(50);
  expect([first, all].map((one) => one.includes("export-realm"))).toEqual([false, true]);
  expect(await run(["add", "First"])).toMatchObject({
    stderr: expect.stringContaining("created a new store"),
  });
});
