// What an operator tried in the page of 0.1.0, with the right result of each.
import { describe, expect, test } from "vitest";
import { consoleOn, lacksBrowser, useBrowser } from "../support/console.ts";
import { serving } from "../support/http.ts";
import { range } from "../support/observe.ts";
import { drive, step } from "../support/runs.ts";
import { sqliteStore } from "../support/stores.ts";

const titles = ".rows td:first-child > a";
const items = { page: "items" };
const hour = 3_600_000;

async function planned() {
  const served = await consoleOn(sqliteStore);
  await served.engine.items.create({ id: "design", title: "Design" });
  await served.engine.items.create({ id: "build", title: "Build", blockedBy: ["design"] });
  return served;
}

async function large() {
  const served = await consoleOn(sqliteStore);
  const named = (n) => ({ id: `named-${n}`, title: `Task ${n}`, labels: [`label-${n}`] });
  await served.engine.items.createMany(range(1, 365).map(named));
  await served.engine.items.update("named-300", { title: "Polish the mirror" });
  await served.engine.items.close("named-300");
  return served;
}

describe.skipIf(lacksBrowser())("the console", () => {
  const visit = useBrowser();

  test("lists a failed run, with its step and the reason", async () => {
    const { engine, link } = await consoleOn(sqliteStore);
    const run = await drive(engine.runs, [step("upload")], { id: "r", name: "Release" });
    await run.prepare();
    await run.say("upload", { kind: "failed", reason: "the disk is full" });
    const { follow, says } = await visit(await link("read"));
    await follow("Failed runs 1");
    await follow("Release");
    await says(".panel .reasons", /upload failed the disk is full/);
  });

  test("gives an item and a moment an address, which survives a reload and Back", async () => {
    const { engine, link } = await planned();
    const before = await engine.head();
    await engine.items.close("design");
    const { page, draws, texts } = await visit(await link("read", items));
    await page.click('[data-id="build"]');
    await texts(".panel h2").toEqual(["Build"]);
    await page.getByRole("slider").fill(String(before));
    await draws({ design: "ready", build: "waiting" });
    expect(new URL(page.url()).search).toBe(`?page=items&id=build&at=${before}`);
    await page.reload();
    await draws({ design: "ready", build: "waiting" });
    await texts(".panel h2").toEqual(["Build"]);
    await page.goBack();
    await draws({ design: "completed", build: "ready" });
    await page.goBack();
    await texts(".panel").toEqual([]);
  });

  test("filters by a label exactly, and shows the labels", async () => {
    const { filter, texts } = await visit(await (await large()).link("read", items));
    await filter("Label", "label-1");
    await texts(titles).toEqual(["Task 1"]);
    await texts(".rows .label").toEqual(["label-1"]);
  });

  test("finds a finished item by its words, and opens an id exactly", async () => {
    const { filter, texts } = await visit(await (await large()).link("read", items));
    await filter("Words or an id", "mirror");
    await texts(titles).toEqual(["Polish the mirror"]);
    await filter("Words or an id", "named-10");
    await texts(".panel h2").toEqual(["Task 10"]);
  });

  test("says that nothing matches, and not that nothing can be claimed", async () => {
    const { texts } = await visit(
      await (await planned()).link("read", { ...items, status: "ready", q: "zebra" }),
    );
    await texts(".none").toEqual(["Nothing matches."]);
  });

  test("labels the data that it shows while a move in time is slow or fails, and tries again", async () => {
    const { engine, link, gate, handler } = await planned();
    const before = await engine.head();
    await engine.items.close("design");
    const { page, draws, texts, says } = await visit(await link("read", items), {
      viewport: { width: 390, height: 500 },
    });
    const [present, past] = [
      { design: "completed", build: "ready" },
      { design: "ready", build: "waiting" },
    ];
    await draws(present);

    let answer;
    const slow = new Promise((resolve) => {
      answer = resolve;
    });
    gate.answer = (request) =>
      request.url.includes("at=") ? slow.then(() => handler(request)) : handler(request);
    await page.getByRole("slider").fill(String(before));
    await says(".time", /Loading seq/);
    await texts(".moment").toEqual(["Live"]);
    await draws(present);
    answer();
    await draws(past);
    await says(".moment", /^The past, read-only: \d+ \w+ 2026, [\d:]+ CES?T, /);
    await page.locator(".foot").scrollIntoViewIfNeeded();
    expect((await page.locator(".moment").boundingBox()).y).toBeGreaterThan(0);

    gate.answer = () => new Response("", { status: 502 });
    await page.getByRole("link", { name: "Back to live" }).click();
    await says(".moment", /^Disconnected. The past/);
    await draws(past);
    gate.answer = handler;
    await draws(present);
    await texts(".moment").toEqual(["Live"]);
  });

  test("shows a frozen server as disconnected, and follows another process's work once it thaws", async () => {
    const site = await sqliteStore.site();
    const engine = await site.open({ clock: undefined });
    const { url, running } = await serving(site.address);
    const { page, texts, says, draws } = await visit(`${url}/?page=items#token=sesame`);
    await texts(".moment").toEqual(["Live"]);
    expect(page.url()).toBe(`${url}/?page=items`);
    running.child.kill("SIGSTOP");
    await says(".moment", /^Disconnected: as of/).finally(() => running.child.kill("SIGCONT"));
    await engine.items.create({ id: "later", title: "Later" });
    await draws({ later: "ready" });
    await texts(".moment").toEqual(["Live"]);
  });

  test("gives each active schedule one next firing, and marks one that is overdue", async () => {
    const { engine, site, link } = await consoleOn(sqliteStore);
    const target = { kind: "item", item: { title: "Work" } };
    for (const [id, hours, count] of [
      ["often", 1, 10],
      ["paused", 2, 1],
      ["seldom", 48, 1],
    ])
      await engine.schedules.create({
        id,
        target,
        trigger: { kind: "interval", everyMs: hours * hour },
        horizon: { count },
      });
    await engine.schedules.tick();
    await engine.schedules.pause("paused");
    site.clock.advance(3 * hour);
    const { texts } = await visit(await link("read"));
    await texts(".firings tbody tr").toEqual([
      expect.stringMatching(/^often.*2 h ago\) overdue$/),
      expect.stringMatching(/^seldom.*\(in 1.9 d\) $/),
    ]);
  });

  test("shows whole errors, and a way to the rest of every list", async () => {
    const { engine, link } = await large();
    const reason = `${"the receiver said no, ".repeat(20)}and hung up`;
    for (const n of range(1, 8)) {
      await engine.outbox.enqueue({ key: `k${n}`, target: { backend: "mail" } });
      const [{ lease }] = await engine.outbox.claim({ owner: "a" });
      await engine.outbox.fail(`k${n}`, { token: lease.token, reason, final: true });
    }
    const { page, follow, texts, open, settled } = await visit(await link("read"));
    await open({ page: "outbox" });
    await texts("td .error").toEqual(Array(8).fill(reason));
    expect(
      await page.$$eval("td .error", (all) => all.some((one) => one.scrollWidth > one.clientWidth)),
    ).toBe(false);

    async function all(selector, within) {
      const seen = new Set();
      for (;;) {
        for (const text of await page.locator(selector).allTextContents()) seen.add(text);
        if ((await page.locator(within).getByText("Next page").count()) === 0) return seen.size;
        const first = await page.locator(selector).first().textContent();
        await follow("Next page", within);
        await texts(selector).not.toContain(first);
        await settled();
      }
    }
    await open({ ...items, status: "ready" });
    expect(await all(titles, ".rows")).toBe(364);
    await engine.items.createMany(
      range(1, 250).map((n) => ({ title: `Child ${n}`, parent: "named-1" })),
    );
    await open({ ...items, id: "named-1" });
    expect(await all('.links td[data-column="Item"]', ".links")).toBe(250);
  });

  test("keeps a moved graph where it is as items change, and starts the next graph afresh", async () => {
    const { engine, link } = await consoleOn(sqliteStore);
    for (const n of range(10, 45))
      await engine.items.create({
        id: `n${n}`,
        title: `Step ${n}`,
        labels: [`l${n % 2}`],
        blockedBy: n % 6 === 4 ? [] : [`n${n - 1}`],
      });
    const { page, poll, texts, filter } = await visit(
      await link("read", { ...items, status: "unfinished", id: "n11" }),
    );
    const places = () =>
      page.$$eval(".node", (nodes) =>
        Object.fromEntries(
          nodes.map((node) => [node.dataset.id, node.getBoundingClientRect().toJSON()]),
        ),
      );
    await texts(".node").toHaveLength(36);
    for (const _ of range(1, 5)) await page.getByRole("button", { name: "Zoom in" }).click();
    await page.$eval(".frame", (frame) => frame.scrollTo(400, 150));
    const { n10, ...before } = await places();

    await engine.items.close("n10");
    await engine.items.create({ id: "a-new", title: "New", blockedBy: ["n20"] });
    await poll(places).toHaveProperty("a-new");
    expect(await places()).toEqual({ ...before, "a-new": expect.anything() });
    await filter("Label", "l1");
    await texts(".node").toHaveLength(18);
    expect((await places()).n11.width).toBeLessThan(before.n11.width / 1.5);
  });

  test("moves the focus and the view to a panel, and back as it closes", async () => {
    const { link, tokenOf, url } = await large();
    const { page, texts, poll } = await visit(await link("read", items));
    await page.locator(titles).nth(30).focus();
    const title = await page.locator(":focus").textContent();
    await page.keyboard.press("Enter");
    await texts(".panel:focus h2").toEqual([title]);
    await page.keyboard.press("Escape");
    await texts(":focus").toEqual([title]);

    const phone = await visit(`${url}/?page=items#token=${await tokenOf("work")}`, {
      viewport: { width: 390, height: 700 },
      hasTouch: true,
    });
    const isInView = (selector) =>
      phone.page
        .locator(selector)
        .evaluate(
          (one) =>
            one.getBoundingClientRect().top > 0 && one.getBoundingClientRect().top < innerHeight,
        );
    await phone.page.locator(".node").first().tap();
    await poll(() => isInView(".panel h2")).toBe(true);
    await phone.page.getByRole("link", { name: "Close" }).tap();
    await poll(() => isInView(".node:focus")).toBe(true);
  });

  test("links the ids in reasons, names one time zone, and says that a lease has expired", async () => {
    const { engine, site, link } = await planned();
    await engine.items.claim("design", { owner: "agent:a", leaseMs: 60_000 });
    await engine.items.update("build", {
      notBefore: new Date(Date.parse((await engine.status()).now) + 5 * hour),
    });
    site.clock.advance(hour);
    const { page, follow, says } = await visit(await link("read", { ...items, id: "build" }));
    await says(".reasons", /\d\d:\d\d:\d\d CES?T/);
    expect(await page.locator(".panel").innerText()).not.toMatch(/\d\d:\d\d:\d\d(?! CES?T)/);
    await follow("design", ".reasons");
    await says(".panel dl", /agent:a, attempt 1, expired .*59 min ago/);
  });

  test("takes a token whether or not its link is percent-encoded", async () => {
    const site = await sqliteStore.site();
    await site.open();
    const token = "a+b/c=&d%";
    const { url } = await serving(site.address, [], { token });
    for (const written of [encodeURIComponent(token), token])
      await (await visit(`${url}/#token=${written}`)).texts(".moment").toEqual(["Live"]);
  });
});
