import { once } from "node:events";
import axe from "axe-core";
import { describe, expect, test } from "vitest";
import {
  act,
  consoleOn,
  fragile,
  lacksBrowser,
  proxied,
  troubled,
  useBrowser,
  views,
} from "../support/console.ts";
import { range } from "../support/observe.ts";
import { node } from "../support/processes.ts";
import { sqliteStore, stores } from "../support/stores.ts";

async function stopConsumer(engine, word) {
  const consumer = engine.consume({ name: "mailer", retry: { maxAttempts: 1 } }, () => {
    throw new Error(word);
  });
  await consumer.done.catch(() => {});
}

async function everything(word) {
  const served = await consoleOn(sqliteStore, { projections: [fragile] });
  await troubled(served.engine, word);
  await stopConsumer(served.engine, word);
  return served;
}

describe.skipIf(lacksBrowser())("the console", () => {
  const visit = useBrowser();

  test("logs each action under the token's name", async () => {
    const { engine, link } = await everything("word");
    await engine.items.create({ id: "approval", title: "Approve" });
    const { page, open, texts, says } = await visit(await link("admin"));
    const reason = { reason: "I say so" };
    for (const [name, id, label, answers, type] of [
      ["items", "approval", "Complete", {}, "item.closed"],
      ["items", "lost", "Retry", {}, "item.reopened"],
      ["items", "design", "Hold", reason, "item.blocked"],
      ["items", "design", "Unblock", {}, "item.unblocked"],
      ["items", "design", "Cancel", reason, "item.closed"],
      ["items", "accepted", "Confirm", {}, "item.confirmed"],
      ["items", "refused", "Reject", reason, "item.rejected"],
      ["items", "waits", "Signal", { payload: "1" }, "foldwork.job_signalled"],
      [
        "items",
        "unsure",
        "Repair",
        { ...reason, outcome: "succeeded", output: '"ch_1"' },
        "foldwork.job_step_recorded",
      ],
      ["runs", "doubtful", "Repair", { ...reason, outcome: "retry" }, "run.repaired"],
      ["runs", "going", "Pause", {}, "run.paused"],
      ["runs", "going", "Resume", {}, "run.resumed"],
      ["runs", "going", "Cancel", {}, "run.stopping"],
      ["schedules", "hourly", "Trigger", {}, "occurrence.planned"],
      ["schedules", "hourly", "Pause", {}, "schedule.paused"],
      ["schedules", "hourly", "Resume", {}, "schedule.resumed"],
      ["outbox", "letter", "Requeue", {}, "outbox.requeued"],
      ["mailboxes", "agent:ana", "Signal", reason, "mailbox.signalled"],
    ]) {
      const after = await engine.head();
      await open({ page: name, id });
      await act(page, label, answers);
      await texts("dialog").toEqual([]);
      const logged = [];
      for await (const event of engine.events({ after }))
        logged.push(`${event.type} by ${event.actor}`);
      expect(logged, label).toContain(`${type} by the-admin`);
    }
    await open({ page: "log", type: "mailbox.signalled" });
    await says("tbody tr:first-child", /by the-admin.*mailbox\/agent:ana/);

    await open({ page: "mailboxes", id: "agent:ana" });
    await act(page, "Signal", { ...reason, payload: "{" });
    await says("dialog [role=alert]", /not JSON/);
  }, 240_000);

  test("offers a role only what it may use, a reader nothing, and nobody anything in the past", async () => {
    const { engine, link } = await everything("word");
    async function offered(role, more = {}) {
      const { page, open } = await visit(await link(role));
      const labels = new Set();
      for (const view of [...views, { page: "items", status: "failed" }]) {
        await open({ ...view, ...more });
        for (const label of await page.locator("button.act").allTextContents()) labels.add(label);
      }
      return [...labels].sort();
    }
    expect(await offered("read")).toEqual([]);
    expect(await offered("review")).toEqual(["Comment", "Confirm", "Reject"]);
    expect(await offered("work")).toEqual(["Comment", "Link", "New item", "Signal", "Unlink"]);
    expect(await offered("admin", { at: String(await engine.head()) })).toEqual([]);
  }, 240_000);

  test("applies one action to all that match a filter, after it shows their count", async () => {
    const { engine, link } = await consoleOn(sqliteStore);
    await engine.items.createMany(
      range(1, 140).map((n) => ({ title: "Work", labels: [n % 2 ? "odd" : "even"] })),
    );
    const { page, says, texts, follow } = await visit(
      await link("admin", { page: "items", status: "open", label: "odd" }),
    );
    await page.getByRole("button", { name: "Cancel all" }).click();
    await says("dialog", /applies to 70 items/);
    expect(await engine.items.counts()).toMatchObject({ open: 140 });
    await page.locator("dialog .primary").click();
    await says("dialog", /Done for 70 items; the count beforehand was 70/);
    await page.keyboard.press("Escape");
    await texts(".none").toEqual(["Nothing matches."]);
    expect(await engine.items.counts()).toMatchObject({ open: 70, cancelled: 70 });
    await follow("cancelled");
    await act(page, "Retry all", {}, ".tools");
    await expect.poll(() => engine.items.counts()).toMatchObject({ open: 140 });
  });

  test.each(stores)(
    "works on $name behind a proxy, with one realm's token, a stopped consumer and a halted projection",
    async (store) => {
      const { engine, site, url, tokenOf } = await consoleOn(store, {}, { basePath: "/inner" });
      const acme = engine.scope({ realm: "acme" });
      await troubled(acme, "word");
      await stopConsumer(acme, "the mail server is gone");
      await engine
        .scope({ realm: "acme", namespace: "web" })
        .items.create({ id: "poison", title: "Web" });
      await engine.scope({ realm: "rival" }).items.create({ title: "Secret" });
      const owner = await site.open({ projections: [fragile] });
      await expect(owner.projection(fragile).get("poison")).rejects.toMatchObject({
        code: "projection_failed",
      });
      const outside = await proxied(url, "/inner");
      const { page, says, texts, follow, draws, open } = await visit(`${outside}#token=wrong`);
      await page
        .getByLabel("The server refused that token")
        .fill(await tokenOf("admin", { realm: "acme" }));
      await page.keyboard.press("Enter");
      await says(".problems", /consumer faulted/);
      await page.getByRole("link", { name: /consumer "mailer"/ }).click();
      await says(".panel", /stopped.*the mail server is gone/);
      await open({ page: "projections", id: "fragile" });
      await says(".panel", /halted/);
      await open({ page: "items", id: "lost" });
      await act(page, "Retry");
      await texts(".panel > .badge").toEqual(["queued"]);

      await page.click(".scope summary");
      await texts(".scope a").toEqual(["acme / default", "acme / web"]);
      await follow("acme / web");
      await draws({ poison: "ready" });
      await page.goto(`${outside}?page=items&realm=rival`);
      await says(".banner", /may not see rival/);
      await texts(".scope summary").toEqual(["acme / default"]);
      await texts(".who button").toEqual(["Sign out"]);
    },
    120_000,
  );

  test.each(["light", "dark"])(
    "has nothing serious for axe, and shows markup as text: %s",
    async (colorScheme) => {
      const markup = `</script><img src="x" onerror="document.title='ran'"><b id="bold">&amp;</b>`;
      const { link } = await everything(markup);
      const { page, open, texts } = await visit(await link("admin"), { colorScheme });
      async function check(name) {
        await page.evaluate(axe.source);
        const { violations, passes } = await page.evaluate("axe.run()");
        const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
        expect(
          serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
          name,
        ).toEqual([]);
        expect(passes.map(({ id }) => id)).toContain("color-contrast");
        expect(await page.locator("img, #bold").count()).toBe(0);
      }
      for (const view of [...views, { page: "items", id: markup, at: "9" }]) {
        await open(view);
        expect(await page.locator("main").textContent(), view.page).toContain("<img src=");
        await check(JSON.stringify(view));
      }
      await open({ page: "items", id: "unsure" });
      await page.getByRole("button", { name: "Repair" }).click();
      await texts("dialog h2").toEqual(["Repair"]);
      await check("a dialog");
      await open({ page: "items", id: "build" });
      await page.getByRole("button", { name: "Edit" }).click();
      await check("a form");
      await page.keyboard.press("Escape");
      await page.click(".scope summary");
      await texts(".scope a").toHaveLength(1);
      await check("the menu");
    },
    240_000,
  );

  test("the keyboard searches, moves in the graph, shows neighbours and steps through time", async () => {
    const { engine, link } = await consoleOn(sqliteStore);
    const address = await link("read", { page: "items" });
    await engine.items.create({ id: "design", title: "Design" });
    await engine.items.create({ id: "build", title: "Build", blockedBy: ["design"] });
    await engine.items.create({ id: "other", title: "Life of leisure" });
    const { page, draws, texts, follow } = await visit(address);
    const { keyboard } = page;
    const two = { design: "ready", build: "waiting" };
    for (const [key, drawn] of [
      ["l", { ...two, other: "ready" }],
      ["[", two],
      ["[", { design: "ready" }],
      ["]", two],
      ["l", { ...two, other: "ready" }],
    ]) {
      await keyboard.press(key);
      await draws(drawn);
    }
    await keyboard.type("/life\n");
    await draws({ other: "ready" });
    await follow("Clear");
    await page.locator('[data-id="design"]').focus();
    await keyboard.press("ArrowRight");
    await keyboard.press("Enter");
    await texts(".panel h2").toEqual(["Build"]);
    await keyboard.press("f");
    await draws(two);
  });

  test("pages back through the log", async () => {
    const { engine, link } = await consoleOn(sqliteStore);
    await engine.items.createMany(range(1, 60).map((n) => ({ id: `n${n}`, title: "Work" })));

    const { says, open, texts, follow } = await visit(await link("read"));

    await open({ page: "log", type: "item.created" });
    const streams = (from, to) =>
      range(from, to)
        .map((n) => `item/n${n}`)
        .reverse();
    await texts('td[data-column="Stream"]').toEqual(streams(11, 60));
    await follow("Next page");
    await texts('td[data-column="Stream"]').toEqual(streams(1, 10));
    await follow("item/n3");
    await says(".panel dl", /Idn3/);
  });

  test("leaves a way on from a mistyped filter or address, and closes a dialog with its view", async () => {
    const { engine, link } = await consoleOn(sqliteStore);
    await engine.items.create({ id: "epic", title: "Epic" });
    const { page, says, open, texts, follow, filter, draws } = await visit(
      await link("admin", { page: "items", status: "faild" }),
    );
    await draws({ epic: "ready" });
    await texts("button.act").toEqual(["New item"]);
    await filter("Under", "epci");
    await says(".none", /no item "epci"/);
    expect(await page.locator(":focus").getAttribute("name")).toBe("under");
    await filter("Words or an id", "Epic");
    await says(".none", /with no other filter/);
    await open({ page: "items", at: "999" });
    await follow("Open this page afresh");
    await follow("Epic");
    await page.getByRole("button", { name: "Hold" }).click();
    await texts("dialog h2").toEqual(["Hold"]);
    await page.goBack();
    await texts("dialog").toEqual([]);
  });

  test("lists a parked mailbox as needing a person, and requeues it", async () => {
    const { engine, link } = await consoleOn(sqliteStore);
    for (const target of ["agent:a", "agent:b"])
      await engine.mailboxes.signal(target, { reason: "news" });
    const { lease } = await engine.mailboxes.claim("agent:b", { owner: "b" });
    await engine.mailboxes.fail("agent:b", {
      token: lease.token,
      reason: "it crashed",
      final: true,
    });
    const { page, says, texts } = await visit(await link("admin"));
    await says(".problems tbody", /^mailbox parkedmailbox "agent:b".*it crashed/);
    await page.click(".problems a");
    await act(page, "Requeue");
    await texts(".panel > .badge").toEqual(["pending"]);
  });

  test("the demo ends, on request, with the console on jobs, a workflow and a failure", async () => {
    const demo = node(["examples/demo/demo.js", "--console"]);
    while (!/#token=\S+\n/.test(demo.stdout)) await once(demo.child.stdout, "data");
    const { says, open } = await visit(/http\S+/.exec(demo.stdout)[0]);
    await says(".problems", /a satellite crossed frame 7/);
    await open({ page: "items", id: "andromeda" });
    await says(".steps", /open the dome succeeded.*clear sky waiting/);
    demo.child.kill("SIGINT");
    await demo.exited;
    expect(demo.child.exitCode).toBe(0);
  }, 120_000);
});
