// However `foldwork work` ends, no program outlives its lease and no result is lost.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ItemAttemptFailed, ItemReleased } from "foldwork";
import { expect, test } from "vitest";
import { commandOn } from "../support/cli.ts";
import { serving } from "../support/http.ts";
import { startCli } from "../support/processes.ts";
import { sqliteStore, tempFolder } from "../support/stores.ts";

const isAlive = (pid) =>
  existsSync(`/proc/${pid}/stat`) && !/\) Z/.test(readFileSync(`/proc/${pid}/stat`, "utf8"));

/** The program of "slow" ignores SIGTERM, and has a child in a session of its own. That of "quick" ends once `go` exists. */
async function working(...flags) {
  const site = await sqliteStore.site();
  const engine = await site.open({ clock: undefined });
  await engine.items.createMany([
    { id: "quick", title: "Q" },
    { id: "slow", title: "S" },
  ]);
  const folder = tempFolder();
  const script = `
    if grep -q '"id":"slow"' /dev/stdin; then
      trap '' TERM
      setsid sleep 60 &
      echo $$ $! > pids.new; mv pids.new pids; wait
    else
      until test -e go; do sleep 0.05; done
      echo first; echo busy > /dev/stderr; echo second > /dev/stdout
    fi`;
  const words = [
    "work",
    "--db",
    site.address,
    "--owner",
    "a",
    "--concurrency",
    2,
    ...flags,
    "--",
    "sh",
    "-c",
    script,
  ];
  const worker = startCli(words, { cwd: folder });
  await expect.poll(() => existsSync(join(folder, "pids")), { timeout: 10_000 }).toBe(true);
  const pids = readFileSync(join(folder, "pids"), "utf8").trim().split(" ");
  /** Resolves, as the lease of "slow" ends, with those of its processes that are still there. */
  async function survivors() {
    const types = [ItemReleased, ItemAttemptFailed];
    for await (const _ of engine.events({ types, stream: "item/slow", follow: true })) break;
    return pids.filter(isAlive);
  }
  const go = () => writeFileSync(join(folder, "go"), "");
  return { engine, worker, survivors, go };
}

const onLinux = test.skipIf(!existsSync("/proc/self"));

onLinux.each([["SIGINT", "SIGINT"], ["SIGTERM"], ["SIGHUP"], ["SIGQUIT"], ["a closed output"]])(
  "after %s",
  async (...causes) => {
    const { engine, worker, survivors, go } = await working("--grace", "1500ms");
    for (const cause of causes) {
      if (cause.startsWith("SIG")) worker.child.kill(cause);
      else for (const stream of [worker.child.stdout, worker.child.stderr]) stream.destroy();
      await sleep(50);
    }
    go();
    expect(await survivors()).toEqual([]);
    expect(await worker.exited).toBe(0);
    expect((await engine.items.snapshot()).items).toMatchObject([
      { status: "completed", output: "first\nsecond" },
      { status: "open", attempts: 0 },
    ]);
  },
);

onLinux("a later signal ends the grace time, and a timeout ends the program first", async () => {
  const hurried = await working("--grace", "1h");
  hurried.worker.child.kill("SIGINT");
  await sleep(1300);
  hurried.worker.child.kill("SIGINT");
  expect(await hurried.survivors()).toEqual([]);
  expect(await hurried.worker.exited).toBe(0);

  const { engine, survivors } = await working("--timeout", "1s");
  expect(await survivors()).toEqual([]);
  expect((await engine.items.context("slow")).setbacks[0].reason).toContain("timed out");
});

onLinux("a result that comes when its item has gained a blocker is kept", async () => {
  const { engine, worker, go } = await working("--grace", "0s");
  await engine.edges.link({ kind: "blocks", from: "slow", to: "quick" });
  go();
  await expect
    .poll(async () => (await engine.items.evidence("quick")).rows, { timeout: 10_000 })
    .toMatchObject([{ kind: "output", text: "first\nsecond" }]);
  expect(await worker.kill("SIGTERM")).toBe(0);
});

test("serve and work drive schedules, and serve --read-only writes nothing", async () => {
  const site = await sqliteStore.site();
  const engine = await site.open({ clock: undefined });
  const due = (id) =>
    engine.schedules.create({
      id,
      trigger: { kind: "once", at: new Date() },
      target: { kind: "item", item: { title: id } },
    });
  await due("first");
  const { token } = await engine.tokens.add("root", { role: "admin" });
  const head = await engine.head();
  const { url, running } = await serving(site.address, ["--read-only"]);
  const headers = { authorization: `Bearer ${token}` };
  const { status } = await fetch(`${url}/operations/items.create`, {
    method: "POST",
    headers,
    body: '{"title":"T"}',
  });
  await running.kill("SIGTERM");
  expect(status).toBe(403);
  expect(await engine.head()).toEqual(head);

  await startCli(["work", "--db", site.address, "--owner", "a", "--until-idle", "--", "true"])
    .exited;
  expect(await engine.items.counts()).toMatchObject({ completed: 1 });
  await serving(site.address);
  await due("second");
  await expect.poll(() => engine.items.counts(), { timeout: 10_000 }).toMatchObject({ open: 1 });
});

test("a claim and a program are told how the last attempt ended", async () => {
  const site = await sqliteStore.site();
  const { items } = await site.open({ clock: undefined });
  const { text } = commandOn(site.address);
  await items.create({ id: "x", title: "X", retry: { initialMs: 1 } });
  await text("claim", "--owner", "a");
  await text("fail", "x", "--owner", "a", "--reason", "no disk");
  expect(await text("claim", "--owner", "b")).toContain('by "a" failed, reason: "no disk"');
  await text("release", "x", "--owner", "b");
  await startCli(["work", "--db", site.address, "--owner", "c", "--until-idle", "--", "cat"])
    .exited;
  expect((await items.get("x")).output.setbacks).toEqual([
    { kind: "failed", owner: "a", reason: "no disk" },
  ]);
});
