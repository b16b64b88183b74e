import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { commandOn } from "../support/cli.ts";
import { lacksSampleData, sampleData } from "../support/shared.ts";
import { long } from "../support/sizes.ts";
import { sqliteStore, stores, tempFolder } from "../support/stores.ts";

const linesOf = (text) =>
  text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
const byId = (lines) => Object.fromEntries(lines.map((line) => [line.id, line]));

async function backlog(store) {
  const site = await store.site();
  const command = commandOn(site.address);
  const path = join(tempFolder(), "issues.jsonl");
  return {
    ...command,
    path,
    write: (lines) => writeFileSync(path, lines.map((line) => JSON.stringify(line)).join("\n")),
    head: async () => (await site.sql("select count(*) as events from foldwork_events"))[0].events,
    exported: async () => linesOf(await command.text("export", "--format", "beads")),
  };
}

const at = "2026-01-02T03:04:05.123456789-08:00";
const issue = (id, rest = {}) => ({
  id,
  title: id,
  status: "open",
  priority: 2,
  issue_type: "task",
  created_at: at,
  updated_at: at,
  ...rest,
});
const on = (issue_id, depends_on_id, type) => ({
  issue_id,
  depends_on_id,
  type,
  created_at: at,
  created_by: "kim",
});
const issues = [
  issue("bd-gate", { issue_type: "gate", labels: ["z", "a"], notes: null }),
  issue("bd-epic", {
    defer_until: "2099-01-01T00:00:00Z",
    dependencies: [on("bd-epic", "bd-kid", "blocks")],
  }),
  issue("bd-kid", {
    dependencies: [on("bd-kid", "bd-epic", "parent-child"), on("bd-kid", "gone", "blocked-by")],
  }),
  issue("bd-wait", {
    dependencies: [on("bd-wait", "bd-epic", "waits-for"), on("bd-wait", "bd-gate", "blocks")],
  }),
  issue("bd-hook", {
    status: "hooked",
    assignee: "kim",
    comments: [{ id: 4, issue_id: "bd-hook", author: "kim", text: "Seen", created_at: at }],
  }),
];

describe.each(stores)("Beads both ways, on $name", (store) => {
  test("gives each issue back as it came, and then with what changed here", async () => {
    const { text, json, write, path, exported, head } = await backlog(store);
    write(issues);
    await text("import", path);
    expect(byId(await exported())).toEqual(byId(issues));

    await text("close", "hook", "--force", "--status", "cancelled", "--reason", "moot");
    await text("comment", "wait", "Soon", "--author", "agent:a");
    await text("unlink", "gate", "wait");
    await text("add", "New", "--id", "new", "--blocked-by", "gate");
    const lines = await exported();
    expect(byId(lines)).toMatchObject({
      "bd-hook": {
        status: "closed",
        close_reason: "cancelled: moot",
        closed_at: expect.any(String),
      },
      "bd-wait": { dependencies: [{ type: "waits-for" }], comments: [{ text: "Soon" }] },
      new: {
        status: "open",
        priority: 2,
        dependencies: [{ depends_on_id: "bd-gate", type: "blocks" }],
      },
    });

    write(lines);
    expect(await json("import", path, "--update")).toMatchObject([{ conflicts: [] }]);
    expect(await json("show", "bd-hook")).toMatchObject([{ status: "cancelled" }]);
    const before = await head();
    await text("import", path, "--update");
    expect(await head()).toEqual(before);
    expect(await exported()).toEqual(lines);
  });

  test("carries an edited comment, an ended deferral, a release and a hold across", async () => {
    const { text, json, write, path, exported } = await backlog(store);
    const [, , , , hook] = issues;
    const rest = [
      issue("later", { status: "deferred", defer_until: "2099-01-01T00:00:00Z" }),
      issue("held"),
    ];
    write([hook, ...rest]);
    await text("import", path);
    const edited = { ...hook, comments: [{ ...hook.comments[0], text: "Seen twice" }] };
    write([edited]);
    await text("import", path, "--update");
    await text("release", "bd-hook", "--force");
    await text("update", "later", "--clear", "snooze");
    await text("block", "held", "--reason", "legal");
    const lines = await exported();
    expect(byId(lines)).toMatchObject({
      "bd-hook": { comments: edited.comments },
      later: { status: "open" },
    });
    expect(byId(lines)["bd-hook"]).not.toHaveProperty("assignee");

    write(lines);
    expect(await json("import", path, "--update")).toMatchObject([{ conflicts: [] }]);
    expect(await json("show", "held")).toMatchObject([{ reason: "legal" }]);
  });

  test("changes nothing in a dry run, or for a file with a bad line", async () => {
    const { text, run, write, path, head } = await backlog(store);
    write(issues);
    await text("import", path);
    const before = await head();
    const renamed = { ...issues[0], title: "Renamed" };
    write([renamed]);
    expect(await text("import", path, "--update", "--dry-run")).toMatch(/^bd-gate: title\n/);
    write([renamed, issue("bd-kid", { title: " " })]);
    expect((await run(["import", path, "--update"])).stderr).toContain("line 2: title");
    expect(await head()).toBe(before);
  });
});

test("the command works a backlog by the endings of its ids", async () => {
  const { text, run } = await backlog(sqliteStore);
  await text("add", "Release", "--id", "t-1");
  await text("add", "Parser", "--id", "t-11", "--parent=-1");
  await text("add", "Manual", "--id", "t-12", "--parent=-1", "--blocked-by", "11");
  expect((await run(["comment", "12"], { input: "Needs a\nglossary\n" })).code).toBe(0);
  expect(await text("search", "needs", "gloss")).toContain("t-12");
  expect(await text("tree", "t-1")).toMatch(
    /^t-1 \[open, 0\/2\] Release\n {2}t-11 \[ready\] Parser/,
  );
  expect(await text("show", "12")).toContain("blocked by t-11 [open] Parser");
  expect(await text("explain", "t-1")).toContain('t-11 "Parser": it can be worked now');
  expect(await text("unblocking")).toMatch(/t-11 +2 /);
  expect(await text("changes", "--since", "1d")).toContain("3 items made");
  expect((await run(["close", "1"])).stderr).toContain('"t-1", "t-11"');
  expect(await text("--help")).toMatch(/Daily work:\n {2}init .*\n {2}add .*\n {2}ready/);
});

test("a write to a missing id does not reach an item whose id happens to end in it", async () => {
  const { text, run } = await backlog(sqliteStore);
  const uuid = "01a2d380-22e1-7000-8001-539739821234";
  for (const id of ["rebuild", "task-17", "bd-a3f8", uuid]) await text("add", "Work", "--id", id);

  expect((await run(["close", "build"])).stderr).toContain('to change "rebuild", give more');
  for (const ending of ["7", "8", "1234"])
    expect((await run(["close", ending])).stderr).toContain("give more of its id");
  expect((await run(["add", "Next", "--blocked-by", "build"])).code).toBe(1);
  expect(await text("ready-count")).toMatch(/^4\b/);

  for (const ending of ["17", "a3f8", "821234"]) await text("close", ending);
  await text("job", "enqueue", "mail", "--id", "17", "--blocked-by", "a3f8");
  expect(await text("edges", "--to", "17")).toContain("bd-a3f8");
  expect(await text("ready-count")).toMatch(/^1\b/);
  expect(await text("show", "build")).toContain("rebuild");
});

test("status keeps to the realm that it is given, and its next step names that realm", async () => {
  const { text, run } = await backlog(sqliteStore);
  await text("add", "Work", "--id", "bad", "--realm", "acme");
  await text("close", "bad", "--status", "failed", "--realm", "acme");

  for (const flags of [[], ["--realm", "acme"]])
    expect(await run(["status", "--check", ...flags])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/dismiss ID\. Give a command --realm acme\n$/),
    });
  expect(await run(["status", "--check", "--realm", "globex"])).toMatchObject({ code: 0 });
});

test("the command takes what a user of Beads types, and says what it found", async () => {
  const { text, run, write, path } = await backlog(sqliteStore);
  write([issue("bd-a"), issue("bd-b"), issue("bd-c", { status: "closed" })]);
  await text("import", path);
  const later = "2026-02-02T03:04:05Z";
  write([
    issue("bd-a", { title: "Renamed", labels: ["core"], updated_at: later }),
    issue("bd-b", { status: "tombstone" }),
  ]);

  const { stdout, stderr } = await run(["import", path, "--update", "--dry-run"]);
  expect(stdout).toMatch(/ {2}title: ".*" -> "Renamed"\n {2}labels.core: no -> yes/);
  expect(stderr).toContain('line 2: "bd-b" is deleted in the file and live here');
  write([issue("bd-d", { due_at: "soon" })]);
  expect((await run(["import", path])).stderr).toContain("line 1: due_at");
  await text("update", "bd-a", "--priority", "P0", "--snooze", "+1h");
  expect(await text("list", "--priority", "0")).toMatch(/bd-a +open, snoozed +critical/);
  expect((await run(["update", "bd-c", "--title", "x"])).stderr).toContain("--finished");
  await text("comment", "bd-b", "Seen", "twice", "--actor", "kim");
  expect(await text("show", "bd-b")).toContain("comment by kim: Seen twice");
  expect((await run(["changes", "--since", "2026-01-02"])).stderr).toContain("with its zone");
  expect((await run(["changes", "--since", "999"])).stderr).toContain("past the log's end");
});

test("an item that was made and claimed here comes back from its export without a conflict", async () => {
  const { text, json, write, path, exported } = await backlog(sqliteStore);
  await text("add", "Own", "--id", "own");
  await text("claim", "own", "--owner", "kim");
  write(await exported());
  expect(await json("import", path, "--update")).toMatchObject([{ updated: [], conflicts: [] }]);
});

describe.skipIf(lacksSampleData("Beads both ways on real graphs"))("a real graph", () => {
  test.each(["small", "mixed", "epics", "large"])(
    "%s comes back whole, and a second import appends nothing",
    long,
    async (name) => {
      const { text, json, exported, head } = await backlog(sqliteStore);
      const path = join(sampleData, `issues-${name}.jsonl`);
      await text("import", path);
      const lines = linesOf(readFileSync(path, "utf8"));
      const back = await exported();
      expect(back.length).toEqual(lines.length);
      expect(byId(back)).toEqual(byId(lines));

      const before = await head();
      expect(await json("import", path, "--update")).toMatchObject([
        { updated: [], conflicts: [] },
      ]);
      expect(await head()).toBe(before);
    },
  );
});
