// The console tells the truth, has no dead ends, and can be read.

import { once } from "node:events";
import { defineJob, FinalError } from "foldwork";
import { describe, expect, test } from "vitest";
import { lacksBrowser, setups, useBrowser } from "../support/console.ts";
import { gate, range } from "../support/observe.ts";
import { node } from "../support/processes.ts";
import { spent } from "../support/spending.js";
import { sqliteStore } from "../support/stores.ts";

const items = { page: "items" };
const phone = { viewport: { width: 390, height: 700 }, hasTouch: true };

async function fail(scoped, id, reason) {
  await scoped.items.close((await scoped.items.create({ id, title: id })).id, {
    status: "failed",
    reason,
  });
}

describe.skipIf(lacksBrowser()).each(setups)("the console's pages on $name", ({ serve }) => {
  const visit = useBrowser();

  test("show each job name's backlog, the workers with what they hold, and progress as it comes", async () => {
    const { engine, link } = await serve();
    const [second, end] = [gate(), gate()];
    const write = defineJob({
      name: "write",
      async run(_, { progress }) {
        await progress("<b>first</b>");
        await second.opened;
        await progress({ done: 2 });
        await end.opened;
      },
    });
    await engine.jobs.enqueue(write, null, { id: "essay" });
    await engine.jobs.enqueueMany("mail", [{}, {}, {}]);
    engine.workers.jobs({ owner: "host:a" }, [write]);
    const { texts, says, follow } = await visit(await link("read", { page: "jobs" }));
    await texts('td[data-column="Waiting"]').toEqual(["3", "0"]);
    await texts('td[data-column="Running"]').toEqual(["0", "1"]);
    await texts('td[data-column="Workers"]').toEqual(["0", "1"]);
    await says(".workers tbody", /host:a.*write@1.*essay.*live/);
    await follow("essay");
    await texts(".reports li").toEqual(["<b>first</b>"]);
    second.open();
    await texts(".reports li").toEqual(["<b>first</b>", '{"done":2}']);
    end.open();
    await texts(".panel > .badge").toEqual(["completed"]);
    const past = await visit(
      await link("review", { ...items, id: "essay", at: await engine.head() }),
    );
    await past.texts(".panel h2").toEqual(["write"]);
    await texts(".reports li").toHaveLength(2);
    await engine.redact({ streams: ["item/essay"] });
    await texts(".reports li").toEqual([]);
    await past.texts(".panel h2").not.toEqual(["write"]);
  });

  test("follow the store through a watch, beside a writer that never pauses", async () => {
    const { engine, link, gate: door, handler } = await serve();
    await engine.items.create({ id: "first", title: "First" });
    const paths = [];
    door.answer = (request) => {
      paths.push(new URL(request.url).pathname.split("/").at(-1));
      return handler(request);
    };
    const { page, draws, poll } = await visit(await link("read", items));
    await draws({ first: "ready" });
    await poll(() => paths).toContain("changes");
    await page.waitForTimeout(500);
    paths.length = 0;
    await page.waitForTimeout(2500);
    expect(new Set(paths)).toEqual(new Set(["moment"]));

    let isWriting = true;
    const writing = (async () => {
      while (isWriting)
        await engine.items.create({ title: "More" }).then(() => new Promise(setImmediate));
    })();
    const total = async () =>
      Number((await page.locator(".chip.all b").textContent()).replace(/,/g, ""));
    try {
      for (const _ of range(1, 3)) await poll(total).toBeGreaterThan(await total());
    } finally {
      isWriting = false;
      await writing;
    }
  });

  test("keep one stream open as the operator moves about, and none in a hidden tab", async () => {
    const { engine, link, gate: door, handler } = await serve();
    await engine.items.create({ id: "a", title: "A" });
    const streams = [];
    door.answer = (request) => {
      if (request.url.includes("/changes")) streams.push(request);
      return handler(request);
    };
    const open = () => streams.filter(({ signal }) => !signal.aborted).length;
    const { page, follow, settled, poll, draws } = await visit(await link("read", items));
    for (const name of ["runs", "outbox", "mailboxes", "schedules", "runs", "outbox", "items"]) {
      const before = streams.length;
      await follow(name, "nav");
      await settled();
      await poll(() => streams.length).toBeGreaterThan(before);
    }
    await poll(open).toBe(1);
    const setHidden = (hidden) =>
      page.evaluate((value) => {
        Object.defineProperty(document, "hidden", { value, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
      }, hidden);
    await setHidden(true);
    await poll(open).toBe(0);
    await engine.items.close("a");
    await setHidden(false);
    await draws({ a: "completed" });
  });

  test("open any event's causes, and hold it still", async () => {
    const { engine, link } = await serve();
    const consumer = engine.consume(
      { name: "c", types: ["cost.spent"], transactional: true },
      (_, tx) => tx.items.create({ id: "invoice", title: "Invoice" }),
    );
    await engine.append(spent("core"), { actor: "user:ada" });
    await consumer.waitFor();
    const { page, texts, follow, says } = await visit(
      await link("read", { ...items, id: "invoice" }),
    );
    await follow("Its events");
    await follow("item.created");
    await texts(".causes .type").toEqual(["cost.spent", "item.created"]);
    await says(".causes", /by user:ada/);
    const rows = await page.locator(".list tbody tr").count();
    await engine.items.comment("invoice", "Later");
    await says(".seq", new RegExp(`seq ${await engine.head()}`));
    await page.waitForTimeout(2500);
    expect(await page.locator(".list tbody tr").count()).toBe(rows);
  });

  test("find events by a bare id, a pattern and a list with spaces", async () => {
    const { engine, link } = await serve();
    for (const id of ["a", "b", "c d"]) await engine.items.create({ id, title: id });
    await engine.append(spent("core"));
    const { texts, filter } = await visit(
      await link("read", { page: "log", type: "item.created, cost.*" }),
    );
    for (const [typed, streams] of [
      ["a", ["item/a"]],
      ["item/*", ["item/c d", "item/b", "item/a"]],
      ["item/a, team/core b", ["team/core", "item/b", "item/a"]],
      ["c d", ["item/c d"]],
    ]) {
      await filter("Id or stream", typed);
      await texts('td[data-column="Stream"]').toEqual(streams);
    }
  });

  test("list the problems of every realm, newest first, and mark and find those realms", async () => {
    const { engine, site, link } = await serve();
    await engine.items.create({ title: "Fine" });
    await fail(engine.scope({ realm: "acme" }), "old", "long ".repeat(720));
    site.clock.advance(120_000);
    await fail(engine.scope({ realm: "zenith" }), "new", "it broke");
    const { page, texts, says } = await visit(await link("read"));
    await texts(".problems tbody tr").toEqual([
      expect.stringMatching(/it broke.*zenith \/ default.*just now/),
      expect.stringMatching(/acme \/ default.*2 min ago/),
    ]);
    expect((await page.locator(".problems").boundingBox()).height).toBeLessThan(200);
    await page.click(".scope summary");
    await texts(".scope li").toEqual([
      "acme / default1 problem",
      "zenith / default1 problem",
      "default / default",
    ]);
    await page.keyboard.type("zen");
    await texts(".scope a").toEqual(["zenith / default"]);
    await page.keyboard.press("Escape");
    await page.locator(".problems a").last().click();
    await texts(".scope summary").toEqual(["acme / default"]);
    await says(".panel dl", /Show all/);
    expect((await page.locator(".panel dl").boundingBox()).height).toBeLessThan(300);
    await page.locator(".panel").getByRole("button", { name: "Show all" }).click();
    await says(".panel dl", /(long ){719}/);
  });

  test("call an item ready only if the ready list has it", async () => {
    const { engine, link } = await serve();
    await engine.items.createMany([
      { id: "plain", title: "A" },
      { id: "skilled", title: "B", requires: ["rust"] },
      { id: "theirs", title: "C", assignedTo: "agent:b" },
    ]);
    await engine.limits.set({ job: "mail", paused: true });
    for (const job of ["mail", "resize"]) await engine.jobs.enqueue(job, null, { id: job });
    const { draws, follow } = await visit(await link("read", items));
    await draws({
      plain: "ready",
      skilled: "needs_skills",
      theirs: "assigned",
      mail: "paused",
      resize: "queued",
    });
    await follow("ready 1");
    await draws({ plain: "ready" });
  });

  test("show no fault where there is none, one status for a blocker, its holder, and a schedule's name", async () => {
    const { engine, link } = await serve();
    const { outbox, schedules } = engine;
    await engine.items.createMany([
      { id: "done", title: "Done" },
      { id: "free", title: "Free" },
      { id: "held", title: "Held" },
      { id: "last", title: "Last", blockedBy: ["free", "held"] },
    ]);
    await engine.items.close("done", { reason: "shipped" });
    await engine.items.claim("held", { owner: "agent:a" });
    await outbox.enqueue({ key: "k", target: { backend: "mail" }, retry: { initialMs: 0 } });
    const token = async () => ({ token: (await outbox.claim({ owner: "w" }))[0].lease.token });
    await outbox.fail("k", { ...(await token()), reason: "timed out" });
    await outbox.complete("k", await token());
    const target = { kind: "handler", name: "h" };
    await schedules.create({
      id: "s",
      name: "Nightly",
      target,
      trigger: { kind: "interval", everyMs: 1e9 },
    });

    const { open, texts, says } = await visit(await link("read", { ...items, id: "done" }));
    await texts(".panel .note").toEqual(["shipped"]);
    await texts(".error").toEqual([]);
    await open({ ...items, id: "last" });
    await texts(".reasons .badge").toEqual(["ready", "in progress"]);
    await texts(".links .badge").toEqual(["ready", "in progress"]);
    await says(".reasons", /held by agent:a/);
    await open({ page: "outbox", id: "k" });
    await says("main", /^(?!.*timed out).*completed/);
    for (const page of ["schedules", "overview"]) {
      await open({ page });
      await texts('td[data-column="Schedule"] a').toEqual(["Nightly"]);
    }
  });

  test("drop a workflow and its child from the problems once it is retried", async () => {
    const { engine, link } = await serve();
    const child = defineJob({ name: "child", run: () => Promise.reject(new FinalError("no")) });
    const flow = defineJob({ name: "flow", run: (_, { step }) => step.call("call", child) });
    await engine.jobs.enqueue(flow, null, { id: "flow" });
    const worker = engine.workers.jobs({ owner: "w" }, [flow, child]);
    const { texts } = await visit(await link("read"));
    await texts(".problems tbody tr").toEqual([expect.stringContaining('job "flow"')]);
    await worker.stop();
    await engine.items.reopen("flow");
    await texts(".overview > .none").toEqual(["Nothing does."]);
  });

  test("open a fault's event in its own realm", async () => {
    const { engine, link } = await serve();
    await engine.scope({ realm: "acme" }).append(spent("core"));
    const options = { name: "all", allRealms: true, types: ["cost.spent"], onFailure: "stop" };
    await engine.consume(options, () => Promise.reject(new FinalError("no"))).done.catch(() => {});
    const { texts, follow } = await visit(await link("admin", { page: "consumers", id: "all" }));
    await follow("seq 1");
    await texts(".panel h2").toEqual(["cost.spent"]);
    await texts(".scope summary").toEqual(["acme / default"]);
  });

  test("list the other matches of a word that is also an id", async () => {
    const { engine, link } = await serve();
    await engine.items.createMany([
      { id: "deploy", title: "Ship it" },
      { id: "b", title: "Deploy the fix" },
    ]);
    const { texts } = await visit(await link("read", { ...items, q: "deploy" }));
    await texts(".rows td:first-child > a").toEqual(["Ship it", "Deploy the fix"]);
  });

  test("open a realm's token on a namespace that has work, and ask for a token with the focus in its field", async () => {
    const { engine, url, tokenOf } = await serve();
    await engine.scope({ realm: "acme", namespace: "web" }).items.create({ id: "a", title: "A" });
    const { page, says, draws } = await visit(`${url}/?page=items`);
    await says("form", /foldwork token add/);
    await page.keyboard.type(`${await tokenOf("read", { realm: "acme" })}\n`);
    await draws({ a: "ready" });
  });

  test("close one thing with each Escape, and skip to the graph", async () => {
    const { engine, link } = await serve();
    await engine.items.create({ id: "a", title: "A" });
    const { page, texts } = await visit(await link("admin", { ...items, id: "a" }));
    for (const [opener, opened] of [
      ['button:text-is("Hold")', "dialog"],
      [".scope summary", ".scope input"],
    ]) {
      await page.click(opener);
      await texts(opened).toHaveLength(1);
      await page.keyboard.press("Escape");
      await texts(opened).toEqual([]);
      expect(page.url()).toContain("id=a");
    }
    await page.keyboard.press("Escape");
    await texts(".panel").toEqual([]);
    await page.getByRole("slider").focus();
    await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
    await texts(".node:focus .title").toEqual(["A"]);
  });

  test("open the graph at a readable size on what matters, and keep current items in view", async () => {
    const { engine, site, link } = await serve();
    const chain = range(10, 49).map((n) => ({
      id: `n${n}`,
      title: "Step",
      blockedBy: n > 10 ? [`n${n - 1}`] : [],
    }));
    await engine.items.createMany(chain);
    await engine.items.block("n40");
    const { page, poll } = await visit(await link("read", { ...items, status: "unfinished" }));
    const inView = () =>
      page.$$eval(".node", (nodes) => {
        const frame = document.querySelector(".frame").getBoundingClientRect();
        const isIn = ({ x, y }) =>
          x >= frame.left && x < frame.right && y >= frame.top && y < frame.bottom;
        return nodes
          .filter((node) => isIn(node.getBoundingClientRect()))
          .map(({ dataset }) => dataset.id);
      });
    await poll(inView).toContain("n40");
    const sizeOf = (text) =>
      Number.parseFloat(getComputedStyle(text).fontSize) * text.currentCSSZoom;
    expect(await page.locator(".about").first().evaluate(sizeOf)).toBeGreaterThanOrEqual(12);
    await page.locator(".frame").hover();
    await page.mouse.wheel(-300, 0);
    for (const round of ["a", "b"]) {
      site.clock.advance(1000);
      await engine.items.createMany(
        range(1, 50).map((n) => ({ id: `${round}${n}`, title: "New" })),
      );
      await poll(inView).toContainEqual(expect.stringMatching(`^${round}`));
    }
  });

  test("fit a phone: a low header, no sideways scroll, and a tap's result in view", async () => {
    const { engine, link } = await serve();
    await engine.items.createMany(
      range(1, 40).map((n) => ({ id: `n${n}`, title: "Work", labels: ["x"] })),
    );
    await engine.jobs.enqueue("mail");
    await fail(engine, "lost", "it broke");
    const { page, open, texts } = await visit(await link("admin"), phone);
    for (const name of ["overview", "jobs", "log", "items"]) {
      await open({ page: name });
      expect((await page.locator("header").boundingBox()).height).toBeLessThan(700 / 7);
      const isWider = (all) => all.some((one) => one.scrollWidth > one.clientWidth);
      expect(await page.$$eval("body, main, .list", isWider), name).toBe(false);
    }
    await page.getByRole("link", { name: "Work" }).nth(30).tap();
    expect((await page.locator(".panel h2").boundingBox()).y).toBeLessThan(200);
    await page.locator(".panel .label").tap();
    await texts(".panel").toEqual([]);
  });
});

test("the link that serve prints outlives a restart, until --new-link", async () => {
  const site = await sqliteStore.site();
  await site.open();
  const printed = async (...flags) => {
    const running = node([
      "dist/cli.js",
      "serve",
      "--db",
      site.address,
      "--port",
      "0",
      "--json",
      ...flags,
    ]);
    while (!running.stdout.includes("\n")) await once(running.child.stdout, "data");
    running.child.kill();
    await running.exited;
    return JSON.parse(running.stdout).token;
  };
  const first = await printed();
  expect(await printed()).toBe(first);
  expect(await printed("--realm", "acme")).not.toBe(first);
  const renewed = await printed("--new-link");
  expect([renewed === first, await printed()]).toEqual([false, renewed]);
});
