import { describe, expect, test } from "vitest";
import { commandOn } from "../support/cli.ts";
import { sqliteStore, stores } from "../support/stores.ts";

const [past, soon, late] = [2020, 2998, 2999].map((year) => `${year}-01-01T00:00:00.000Z`);
const issue = (id, fields = {}, ...dependencies) => ({
  ...{ id, title: id, status: "open", priority: 2, issue_type: "task", created_at: past },
  ...fields,
  dependencies,
});
const on = (type, depends_on_id, metadata?) => ({ type, depends_on_id, metadata });
const under = (parent) => on("parent-child", parent);

async function imported(issues) {
  const site = await sqliteStore.site();
  const { run } = commandOn(site.address);
  const add = async (records) => {
    const input = records.map((record) => JSON.stringify(record)).join("\n");
    const { code, stderr, lines } = await run(["import", "-", "--json"], { input });
    expect(code, stderr).toBe(0);
    return lines()[0].warnings;
  };
  const warnings = await add(issues);
  const { items, edges } = await site.open();
  return {
    ...{ add, warnings, items },
    ready: async () => (await items.ready()).rows.map(({ id }) => id).sort(),
    edges: async () => (await edges.list()).rows.map((one) => `${one.from} ${one.kind} ${one.to}`),
  };
}

describe("importing from Beads", () => {
  test("what is not work is blocked while it is open, and still blocks", async () => {
    const types = ["gate", "molecule", "message", "merge-request", "agent", "role", "rig"];
    const flags = ["pinned", "ephemeral", "is_template"];
    const { items, ready } = await imported([
      ...types.map((issue_type) => issue(issue_type, { issue_type })),
      ...flags.map((flag) => issue(flag, { [flag]: true })),
      issue("passed", { issue_type: "gate", status: "closed" }),
      issue("timer", { issue_type: "Gate", status: "deferred", defer_until: past }),
      issue("work", { pinned: false }, on("blocks", "passed")),
      issue("after-gate", {}, on("blocks", "gate")),
      issue("after-flag", {}, on("blocks", "pinned")),
    ]);
    expect(await ready()).toEqual(["work"]);
    for (const reason of [...types, ...flags]) {
      expect(await items.get(reason)).toMatchObject({ status: "blocked", reason });
    }
  });

  test("a deferred parent snoozes all below it, also in a later import", async () => {
    const { items, ready, add } = await imported([
      issue("leaf", {}, under("child")),
      issue("child", { defer_until: past }, under("epic")),
      issue("longer", { defer_until: late }, under("epic")),
      issue("epic", { defer_until: soon }),
      issue("over", { defer_until: past }),
      issue("free", {}, under("over")),
    ]);
    await add([issue("new", {}, under("epic"))]);
    expect(await ready()).toEqual(["free"]);
    const snoozes = { leaf: soon, child: soon, longer: late, new: soon, free: null };
    for (const [id, snoozedUntil] of Object.entries(snoozes)) {
      expect(await items.get(id)).toMatchObject({ snoozedUntil });
    }
  });

  test("a blocker whose status is pinned is only related", async () => {
    const { ready, edges, add } = await imported([
      issue("a", {}, on("blocks", "pin")),
      issue("pin", { status: "pinned" }),
    ]);
    await add([{ id: "b", title: "B", blockedBy: "pin" }]);
    expect(await ready()).toEqual(["a", "b"]);
    expect(await edges()).toEqual(["a related pin", "b related pin"]);
  });

  test("waits-for waits for each child of its target, in the file or the store", async () => {
    const { items, ready, add } = await imported([
      issue("all", {}, on("waits-for", "epic", "{}")),
      issue("also", {}, on("waits-for", "epic", '{"also_blocks":true}')),
      issue("none", {}, on("waits-for", "a")),
      issue("epic"),
      issue("a", {}, under("epic")),
      issue("b", {}, under("epic")),
      issue("pin", { status: "pinned" }, under("epic")),
    ]);
    await add([issue("later", {}, on("waits-for", "epic"))]);
    await items.close("a");
    expect(await ready()).toEqual(["b", "none"]);
    await items.close("b");
    expect(await ready()).toEqual(["all", "later", "none"]);
  });

  test("waits-for with any-children waits for one child, unless one is closed", async () => {
    const any = (target) => on("waits-for", target, '{"gate":"any-children"}');
    const { items, ready, warnings } = await imported([
      issue("met", {}, any("half")),
      issue("half"),
      issue("done", { status: "closed" }, under("half")),
      issue("rest", {}, under("half")),
      issue("unmet", {}, any("epic")),
      issue("epic"),
      issue("a", { priority: 0 }, under("epic"), "b"),
      issue("b", {}, under("epic")),
    ]);
    expect(warnings).toEqual([expect.stringMatching(/"unmet" waits for any one child.* "b"/)]);
    expect(await ready()).toEqual(["b", "met", "rest"]);
    await items.close("b");
    expect(await ready()).toEqual(["a", "met", "rest", "unmet"]);
  });

  test("each type of dependency gives its edge, and one that no edge tells is kept", async () => {
    const { items, edges, warnings } = await imported([
      ...["b", "c", "d", "e", "f", "new"].map((id) => issue(id)),
      issue("a", {}, on("blocked-by", "b"), "c", { id: "d", dependency_type: "parent_child" }),
      issue("old", {}, on("supersedes", "new"), on("inspires", "e"), on("tracks", "f")),
    ]);
    expect(await edges()).toEqual([
      ...["a parent d", "b blocks a", "c blocks a"],
      ...["new supersedes old", "old related e", "old related f"],
    ]);
    expect(warnings).toEqual([expect.stringContaining('line 8: the dependency type "inspires"')]);
    expect((await items.get("old")).data.dependencies).toEqual([
      on("inspires", "e"),
      on("tracks", "f"),
    ]);
  });

  test("a missing priority is 0 only in a file that never writes 0", async () => {
    const bare = [issue("a", { priority: undefined }), issue("b", { priority: undefined })];
    const [omitted, written, unranked] = await Promise.all([
      imported([...bare, issue("c"), { id: "own", title: "Own" }]),
      imported([...bare, issue("c"), issue("gone", { priority: 0, status: "tombstone" })]),
      imported(bare),
    ]);
    expect(omitted.warnings).toEqual([expect.stringMatching(/^line 1 and 1 other: .*critical/)]);
    expect(await omitted.items.get("b")).toMatchObject({ priority: "critical" });
    expect(await omitted.items.get("own")).toMatchObject({ priority: "medium" });
    for (const { items, warnings } of [written, unranked]) {
      expect(warnings).toEqual([]);
      expect((await items.get("b")).priority).toBe("medium");
    }
  });

  test("of a time's two names, the one that fits the line wins and the other is kept", async () => {
    const both = { updated_at: soon, updatedAt: late };
    const { items, warnings } = await imported([
      issue("a", both),
      issue("b", both),
      { id: "own", title: "Own", createdAt: past, ...both },
    ]);
    expect(await items.get("a")).toMatchObject({ updatedAt: soon, data: { updatedAt: late } });
    expect(await items.get("own")).toMatchObject({ updatedAt: late, data: { updated_at: soon } });
    expect(warnings).toEqual([
      expect.stringMatching(/^line 1 and 1 other: .* updated_at was used/),
      expect.stringMatching(/^line 3: .* updatedAt was used/),
    ]);
  });

  test("a second import says how many items differ, and changes none", async () => {
    const first = [
      issue("same", { labels: ["b", "a"], comments: [{ text: "Hi" }] }, on("blocks", "nowhere")),
      ...["status", "text", "comment", "linked"].map((id) => issue(id)),
      issue("unlinked", {}, "same"),
    ];
    const { add, items } = await imported(first);
    expect(await add(first)).toEqual([]);
    const before = await items.snapshot();
    const changed = [
      first[0],
      issue("status", { status: "closed" }),
      issue("text", { description: "New" }),
      issue("comment", { comments: [{ text: "New" }] }),
      issue("linked", {}, "same"),
      issue("unlinked"),
    ];
    expect(await add(changed)).toEqual([expect.stringMatching(/^5 items differ .*"status"/)]);
    expect(await items.snapshot()).toEqual(before);
  });
});

test.each(stores)(
  "on $name, an epic that waits for its descendant keeps its children",
  async (store) => {
    const { items, edges } = await (await store.site()).open();
    const { warnings } = await items.import([
      { id: "first", title: "First" },
      { id: "epic", title: "Epic", blockedBy: ["first", "leaf", "outside"] },
      { id: "child", title: "Child", parent: "epic" },
      { id: "leaf", title: "Leaf", parent: "child" },
      { id: "outside", title: "Outside", blockedBy: ["leaf"] },
    ]);
    expect(warnings).toEqual([
      expect.stringContaining('the blocks edge from "leaf" to "epic" would deadlock'),
      expect.stringContaining('the blocks edge from "outside" to "epic" would deadlock'),
    ]);
    expect((await edges.list({ kind: "parent" })).rows).toHaveLength(2);
    expect((await items.ready()).rows).toMatchObject([{ id: "first" }]);
  },
);

test("an object with a field named toString, in any place, is kept or refused by its line", async () => {
  const odd = { toString: 1 };
  const variantsOf = (value) => [
    odd,
    ...(typeof value === "object"
      ? Object.keys(value).flatMap((key) =>
          variantsOf(value[key]).map((part) =>
            Object.assign(structuredClone(value), { [key]: part }),
          ),
        )
      : []),
  ];
  const comments = [{ id: 1, author: "pat", text: "Seen", created_at: past }];
  const records = [
    issue("a", { comments, labels: ["x"], assignee: "pat", updated_at: past }, on("tracks", "b")),
    { id: "b", title: "b", blockedBy: ["a"], parent: "c", state: "draft" },
    { number: 1, title: "t", state: "CLOSED", closedAt: past, comments: [{ id: "c", body: "b" }] },
    { id: "gone", status: "tombstone" },
    { _type: "memory", key: "k" },
  ];
  for (const record of records.flatMap(variantsOf)) {
    const { run } = commandOn((await sqliteStore.site()).address);
    const input = JSON.stringify(record);
    const { code, stderr } = await run(["import", "-"], { input });
    if (code === 0) expect((await run(["export", "--format", "beads"])).code, input).toBe(0);
    else expect(stderr, input).toContain("invalid_input: line 1");
  }
}, 120_000);
