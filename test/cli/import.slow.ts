import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { commandOn } from "../support/cli.ts";
import { finished, node, startCli } from "../support/processes.ts";
import { lacksSampleData, sampleData } from "../support/shared.ts";
import { long, sized } from "../support/sizes.ts";
import { sqliteStore } from "../support/stores.ts";

const lines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join("");

async function importing(input, ...flags) {
  const site = await sqliteStore.site();
  const command = commandOn(site.address);
  const result = await command.run(["import", "-", "--json", ...flags], { input });
  return { ...site, ...command, result, report: result.lines()[0] };
}

describe("import", () => {
  test("reads a Beads export, and keeps what it has no place for", async () => {
    const depends = (depends_on_id, type) => ({ issue_id: "work", depends_on_id, type });
    const { report, open } = await importing(
      lines([
        {
          id: "work",
          title: "Work",
          status: "hooked",
          priority: "P1",
          assignee: "agent:a",
          issue_type: "task",
          created_at: "2025-03-01T10:00:00.123456789+09:00",
          dependencies: [
            depends("done", "blocks"),
            depends("epic", "parent-child"),
            depends("later", "discovered-from"),
            depends("pin", "tracks"),
            depends("gone", "blocks"),
          ],
          comments: [
            { id: 7, author: "agent:b", text: "Seen", created_at: "2025-03-02T00:00:00Z" },
          ],
        },
        {
          id: "done",
          title: "Done",
          status: "closed",
          priority: 0,
          closed_at: "2025-01-01t00:00:00z",
        },
        { id: "epic", title: "Epic", blockedBy: ["done"], priority: "LOW" },
        { id: "later", title: "Later", status: "deferred", defer_until: "2999-01-01T00:00:00Z" },
        { id: "pin", title: "Pin", status: "Pinned" },
        { id: "gone", title: "Gone", status: "tombstone" },
        { _type: "memory", text: "not an issue" },
      ]),
    );
    expect(report).toMatchObject({
      items: 5,
      edges: 5,
      existing: 0,
      skipped: 2,
      warnings: [expect.stringContaining('no item "gone"')],
    });
    const engine = await open();
    const { items, edges } = await engine.items.snapshot();
    expect(items).toMatchObject([
      {
        id: "done",
        status: "completed",
        priority: "critical",
        closedAt: "2025-01-01T00:00:00.000Z",
      },
      { id: "epic", status: "open", priority: "low" },
      { id: "later", status: "open", snoozedUntil: "2999-01-01T00:00:00.000Z" },
      { id: "pin", status: "blocked", reason: "pinned" },
      {
        id: "work",
        status: "in_progress",
        priority: "high",
        createdAt: "2025-03-01T01:00:00.123Z",
        lease: { owner: "agent:a", expiresAt: null },
        data: { issue_type: "task" },
      },
    ]);
    expect(edges.map(({ from, kind, to }) => `${from} ${kind} ${to}`)).toEqual([
      "done blocks epic",
      "done blocks work",
      "work derived_from later",
      "work parent epic",
      "work related pin",
    ]);
    expect((await engine.items.evidence("work")).rows).toMatchObject([
      { text: "Seen", author: "agent:b", createdAt: "2025-03-02T00:00:00.000Z" },
    ]);
  });

  const plan = [
    { id: "b", title: "B", blockedBy: ["a"], priority: "high" },
    { id: "a", title: "A", status: "completed" },
  ];
  test.each([
    [
      "a byte-order mark, CRLF and blank lines",
      `\ufeff\r\n${lines(plan).replaceAll("\n", "\r\n\r\n")}`,
    ],
    ["an indented array", JSON.stringify(plan, null, 2)],
    ["other letter cases", lines(plan).replace("high", "High").replace("completed", " COMPLETED")],
    [
      "nulls, and one blocker without a list",
      lines([{ ...plan[0], blockedBy: "a", dueAt: null, status: null }, plan[1]]),
    ],
  ])("a file with %s gives the same plan", async (_, input) => {
    const { report, open } = await importing(input);
    expect(report).toMatchObject({ items: 2, edges: 1, warnings: [] });
    expect((await (await open()).items.ready()).rows).toMatchObject([
      { id: "b", priority: "high", data: null },
    ]);
  });

  test.each([
    ['{"id":"c","title":', /line 3: it is not JSON/],
    ['{"id":"c","name":"C"}', /line 3: title: is missing/],
    ['{"foldwork":"export","format":1,"head":0}', /line 3: .* use foldwork restore/],
    ['{"id":"c","title":" "}', /line 3: title: must not be empty/],
    ['{"id":"c","title":"C","priority":7}', /line 3: priority: 7 is not 0 to 4/],
    [
      '{"id":"c","title":"C","created_at":"01/02/2025"}',
      /line 3: created_at: must be .* with an offset/,
    ],
    [`{"title":"C","priority":${"[".repeat(20_000)}${"]".repeat(20_000)}}`, /line 3: .* too deep/],
    ['{"title":"C","notBefore":{"toString":1}}', /line 3: notBefore: must be/],
    ['{"id":"a","title":"Other"}', /line 3: the id "a" is also on line 2/],
    [
      JSON.stringify({ id: "c", title: "C", description: "x".repeat(1_100_000) }),
      /limit_exceeded: line 3/,
    ],
  ])("a bad line is named and nothing is written (%#)", async (line, cause) => {
    const { result, address } = await importing(lines(plan) + line);
    expect(result).toMatchObject({ code: 1, stdout: "", stderr: expect.stringMatching(cause) });
    expect(existsSync(address)).toBe(false);
  });

  async function inHeap(megabytes, records) {
    const { address } = await sqliteStore.site();
    const args = [
      `--max-old-space-size=${megabytes}`,
      "dist/cli.js",
      "import",
      "-",
      "--db",
      address,
    ];
    return finished(node(args, { input: lines(records) }));
  }

  test("a file that is too large for the heap is refused with the remedy", async () => {
    const records = Array(500).fill({ title: "A", description: "x".repeat(100_000) });
    expect(await inHeap(64, records)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/limit_exceeded: .* over \d+ MiB.*--max-old-space-size/),
    });
  });

  test("a plan of 50,000 items fits in a heap of 256 MB", long, async () => {
    const records = Array.from({ length: 50_000 }, (_, n) => ({ id: `n${n}`, title: `Item ${n}` }));
    expect((await inHeap(256, records)).stdout).toContain("Imported 50,000 items");
  });

  test("an offset may lack its colon", async () => {
    const { open } = await importing('{"id":"a","title":"A","dueAt":"2026-01-05T10:00:00-0330"}');
    expect((await (await open()).items.get("a")).dueAt).toBe("2026-01-05T13:30:00.000Z");
  });

  test("an empty file is warned of", async () => {
    const { report } = await importing("\n");
    expect(report).toMatchObject({ items: 0, warnings: ["the file holds no items"] });
  });

  test("a dry run reports without writing, and a second import adds nothing", async () => {
    const { report, address, run } = await importing(lines(plan), "--dry-run");
    expect(report).toMatchObject({ items: 2, edges: 1 });
    expect(existsSync(address)).toBe(false);
    const again = async (records, ...flags) =>
      (await run(["import", "-", "--json", ...flags], { input: lines(records) })).lines()[0];
    expect(await again([plan[1]])).toMatchObject({ items: 1 });
    expect(await again(plan, "--dry-run")).toMatchObject({ items: 1, existing: 1 });
    expect(await again(plan)).toMatchObject({ items: 1, edges: 1, existing: 1 });
    expect(await again(plan)).toMatchObject({ items: 0, edges: 0, existing: 2 });
  });

  test("a deadlock, a misspelt field and an unknown status are each warned of", async () => {
    const { report } = await importing(
      lines([
        { id: "a", title: "A", blockedBy: ["b"], not_before: "2026-01-01T00:00:00Z" },
        { id: "b", title: "B", blockedBy: ["a"], status: "done" },
        { id: "c", title: "C", prority: "high", lables: ["x"], created_by: "ada" },
      ]),
    );
    expect(report.warnings).toEqual([
      expect.stringMatching(/^line 1: .*did you mean notBefore/),
      expect.stringMatching(/^line 2: the status "done"/),
      expect.stringMatching(/^line 3: .*did you mean priority/),
      expect.stringMatching(/^line 3: .*did you mean labels/),
      expect.stringContaining("would deadlock, and was added as related"),
    ]);
  });

  test("what list --json prints can be imported", async () => {
    const first = await importing(
      lines([{ id: "a", title: "A", status: "in_progress", owner: "agent:a", data: { n: 1 } }]),
    );
    const printed = await first.text("list", "--json");
    expect(await (await importing(printed)).text("list", "--json")).toBe(printed);
  });

  test("what show --json prints can be imported, with its edges and evidence", async () => {
    const first = await importing(lines([{ ...plan[0], evidence: [{ text: "Seen" }] }, plan[1]]));
    await first.text("confirm", "b", "--owner", "host");
    const shown = [...(await first.json("show", "a")), ...(await first.json("show", "b"))];
    expect(await (await importing(lines(shown))).json("show", "b")).toMatchObject([
      { data: null, edges: [{ from: "a" }], evidence: [{ text: "Seen" }] },
    ]);
  });
});

describe.skipIf(lacksSampleData("importing real graphs"))("real graphs", () => {
  const graphs = ["small", "mixed", "epics", "large"];

  test.each(graphs)("the %s one offers the items that can be worked", async (size) => {
    const name = `issues-${size}.jsonl`;
    const expected = JSON.parse(readFileSync(join(sampleData, "issues-expected.json"), "utf8"))[
      name
    ];
    const { report, json } = await importing(readFileSync(join(sampleData, name)));
    expect(report).toMatchObject({ items: expected.items, skipped: expected.skipped });
    expect((await json("ready")).map(({ id }) => id).sort()).toEqual(expected.workable);
  });

  test.each(sized({ quick: ["mixed"], full: graphs }))(
    "the %s one can be worked, followed, rebuilt and verified",
    async (size) => {
      const file = readFileSync(join(sampleData, `issues-${size}.jsonl`));
      const { json, address } = await importing(file);
      const follower = startCli(["log", "--follow", "--json", "--db", address]);
      const [{ id, lease }] = await json("claim", "--owner", "agent:a");
      await json("close", id, "--token", lease.token);
      const followed = () =>
        follower.lines().filter(({ seq, data }) => seq >= lease.token && data.id === id);
      await expect
        .poll(followed)
        .toMatchObject([{ type: "item.claimed" }, { type: "item.closed" }]);

      await json("rebuild");
      expect(await json("verify")).toMatchObject([{ ok: true }]);
    },
  );
});
