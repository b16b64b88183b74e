import { expect, test } from "vitest";
import { commandOn } from "../support/cli.ts";
import { sqliteStore } from "../support/stores.ts";

test("a job is enqueued, limited, claimed and answered from the command line", async () => {
  const { run, text, json } = commandOn((await sqliteStore.site()).address);
  await text("limit", "set", "--job", "mail", "--count", "5", "--per", "1m", "--paused");
  expect(
    await text("job", "enqueue", "mail", "--input", '{"to":"a"}', "--id", "j", "--dedupe-key", "k"),
  ).toBe("j\n");
  expect(await text("explain", "j")).toContain('held by the limit on job "mail"');
  expect(
    (await run(["job", "claim", "--owner", "a", "--job", "mail", "--wait", "50ms"])).code,
  ).toBe(3);
  expect(await json("limit", "set", "--job", "mail", "--no-paused")).toMatchObject([
    { rate: { count: 5, perMs: 60_000 }, paused: false },
  ]);
  const [{ input, lease }] = await json("job", "claim", "--owner", "a", "--job", "mail");
  await text("finish", "j", "--token", lease.token, "--output", JSON.stringify(input));
  expect(await text("job", "result", "mail", "j")).toBe('{"to":"a"}\n');
});

test("without --cascade, the command says how many descendants are left", async () => {
  const site = await sqliteStore.site();
  const { items } = await site.open();
  await items.createMany([
    { id: "epic", title: "A" },
    { id: "b", title: "B", parent: "epic" },
    { title: "C", parent: "b" },
  ]);
  const { run, text } = commandOn(site.address);
  expect((await run(["block", "epic"])).stderr).toMatch(/2 live descendants are left/);
  expect(await run(["block", "epic", "--cascade"])).toMatchObject({ code: 0, stderr: "" });
  expect(await text("cancel-many", "--under", "epic", "--dry-run")).toBe(
    "2 items would be cancelled\n",
  );
});
