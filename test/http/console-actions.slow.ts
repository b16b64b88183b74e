// An action does what the operator saw, and is logged under the token's name.
import { defineJob } from "foldwork";
import { describe, expect, test } from "vitest";
import { act, answer, lacksBrowser, setups, troubled, useBrowser } from "../support/console.ts";
import { gate as latch, range } from "../support/observe.ts";
import { drive, step } from "../support/runs.ts";
import { spent } from "../support/spending.js";
import { collect } from "../support/stores.ts";

const hour = 3_600_000;
const buttons = ".panel > .actions button";
const alert = "dialog [role=alert]";

async function handIn({ items }, id, output) {
  const { lease } = await items.claim(id, { owner: "agent:a" });
  await items.submit(id, { token: lease.token, output });
}

describe.skipIf(lacksBrowser()).each(setups)("the console's actions on $name", ({ serve }) => {
  const visit = useBrowser();
  const loggedAfter = async (engine, after) =>
    (await collect(engine.events({ after }))).map(({ type, actor }) => `${type} by ${actor}`);

  test("create, edit, assign, link, comment on and dismiss an item, and limit a job", async () => {
    const { engine, link } = await serve();
    await engine.items.create({
      id: "epic",
      title: "Epic",
      labels: ["a,b"],
      description: "one\r\ntwo ",
    });
    await engine.items.close((await engine.items.create({ id: "lost", title: "Lost" })).id, {
      status: "failed",
    });
    await engine.jobs.enqueue("mail");
    const { page, open, texts, says } = await visit(await link("admin"));
    const epic = { page: "items", id: "epic" };
    for (const [view, label, answers, type] of [
      [epic, "Edit", { title: " Saga ", priority: "high" }, "item.updated"],
      [epic, "Assign", { owner: "agent:b" }, "item.updated"],
      [epic, "Link", { relation: "waits for", other: "lost" }, "edge.linked"],
      [epic, "Unlink", {}, "edge.unlinked"],
      [epic, "Comment", { text: "Two\nlines" }, "item.evidence_added"],
      [{ page: "items", id: "lost" }, "Dismiss", {}, "item.closed"],
      [
        { page: "jobs" },
        "Limits",
        { concurrency: "2", count: "10", seconds: "60" },
        "foldwork.limit_set",
      ],
      [{ page: "jobs" }, "Pause", {}, "foldwork.limit_set"],
      [{ page: "jobs" }, "Resume", {}, "foldwork.limit_set"],
      [
        { page: "items" },
        "New item",
        { title: "Part", labels: "x, y", parent: "epic" },
        "item.created",
      ],
    ]) {
      const after = await engine.head();
      await open(view);
      await act(page, label, answers, "main");
      await texts("dialog").toEqual([]);
      expect(await loggedAfter(engine, after), label).toContain(`${type} by the-admin`);
    }
    await says(".panel", /Part.*xy.*is part ofSaga/);
    expect(await engine.items.get("epic")).toMatchObject({
      title: "Saga",
      priority: "high",
      assignedTo: "agent:b",
      labels: ["a,b"],
      description: "one\r\ntwo ",
    });
    expect((await engine.limits.list()).rows).toMatchObject([
      { job: "mail", concurrency: 2, rate: { count: 10, perMs: 60_000 }, paused: false },
    ]);
  }, 120_000);

  test("Edit changes only what was edited", async () => {
    const { engine, link } = await serve();
    await engine.items.create({ id: "a", title: "Ship\nnow", labels: ["a,b", "z"] });
    const { page, texts } = await visit(await link("admin", { page: "items", id: "a" }));
    await act(page, "Edit", { labels: "a,b, z, new" });
    await texts("dialog").toEqual([]);
    expect(await engine.items.get("a")).toMatchObject({
      title: "Ship\nnow",
      labels: ["a,b", "new", "z"],
    });
  });

  test("a worker's token edits only what it created", async () => {
    const { engine, link } = await serve();
    await engine.items.create({ id: "theirs", title: "Theirs" });
    const { page, texts } = await visit(await link("work", { page: "items", id: "theirs" }));
    await texts(buttons).toEqual(["Link", "Comment"]);
    await act(page, "New item", { title: "Mine" }, "main");
    await texts(".panel h2").toEqual(["Mine"]);
    await act(page, "Edit", { title: "Still mine" });
    await texts(".panel h2").toEqual(["Still mine"]);
  });

  test("a running consumer is retried, skips its event and is reset, without a restart", async () => {
    const { engine, link } = await serve();
    const handled = [];
    await engine.append([spent("a", 13), spent("a", 2)]);
    const consumer = engine.consume(
      { name: "mailer", types: ["cost.spent"], retry: { initialMs: hour, maxMs: hour } },
      ({ data }) => {
        handled.push(data.cents);
        if (data.cents === 13) throw new Error("unlucky");
      },
    );
    consumer.errors.subscribe();
    const { page, texts, poll } = await visit(
      await link("admin", { page: "consumers", id: "mailer" }),
    );
    for (const [label, answers, expected] of [
      ["Retry", {}, [13, 13]],
      ["Skip the event", {}, [13, 13, 2]],
      ["Reset", { place: "after a seq", seq: "1" }, [13, 13, 2, 2]],
    ]) {
      const after = await engine.head();
      await texts(buttons).toEqual(
        label === "Reset" ? ["Reset"] : ["Retry", "Skip the event", "Reset"],
      );
      await act(page, label, answers);
      await poll(() => handled).toEqual(expected);
      await texts("dialog").toEqual([]);
      expect(await loggedAfter(engine, after)).toContain("foldwork.consumer_reset by the-admin");
    }
  });

  test("Confirm does not approve a version that was handed in meanwhile", async () => {
    const { engine, link } = await serve();
    await engine.items.create({ id: "a", title: "A", completion: { kind: "quorum", n: 1 } });
    await handIn(engine, "a", "version 1");
    const { page, says } = await visit(await link("review", { page: "items", id: "a" }));
    await page.getByRole("button", { name: "Confirm" }).click();
    await engine.items.reject("a", { reason: "no" });
    await handIn(engine, "a", "version 2");
    await says(".panel", /version 2/);
    await answer(page);
    await says(alert, /This item has changed/);
    expect(await engine.items.get("a")).toMatchObject({ status: "in_review", confirmedBy: [] });
  });

  test("a confirmation that does not meet the policy says so, and the panel says who is missing", async () => {
    const { engine, link } = await serve();
    await engine.items.create({ id: "a", title: "A", completion: { kind: "quorum", n: 2 } });
    await handIn(engine, "a", null);
    const { page, says, texts } = await visit(await link("review", { page: "items", id: "a" }));
    await act(page, "Reject", { reason: "   " });
    await says(alert, /Reason needs more than spaces/);
    await page.keyboard.press("Escape");
    await act(page, "Confirm");
    await says("dialog", /not complete.*1 of 2/);
    await says(".panel dl", /quorum: 1 of 2, by the-review. Missing: 1 more owner/);
    await texts(buttons).toEqual(["Reject", "Comment"]);
  });

  test("Cancel names the holder, and outlasts a renewal but not a new holder", async () => {
    const { engine, site, link } = await serve();
    await engine.items.create({ id: "a", title: "A" });
    const first = await engine.items.claim("a", { owner: "agent:a" });
    const { page, says, texts } = await visit(await link("admin", { page: "items", id: "a" }));
    const cancel = page.getByRole("button", { name: "Cancel", exact: true });
    await cancel.click();
    await says("dialog", /agent:a holds this item/);
    await engine.items.release("a", { token: first.lease.token });
    const { lease } = await engine.items.claim("a", { owner: "agent:b", leaseMs: hour });
    await answer(page);
    await says(alert, /has changed/);
    await page.keyboard.press("Escape");
    await says(".panel dl", /agent:b/);
    await cancel.click();
    site.clock.advance(1000);
    await engine.items.renew("a", { token: lease.token, leaseMs: hour });
    await answer(page);
    await texts(".panel > .badge").toEqual(["cancelled"]);
  });

  test("Repair preselects no outcome, and refuses an output with a retry", async () => {
    const { engine, link } = await serve();
    await troubled(engine, "word");
    const { page, says } = await visit(await link("admin", { page: "items", id: "unsure" }));
    await page.getByRole("button", { name: "Repair" }).click();
    const head = await engine.head();
    await page.getByLabel("Reason").fill("It went through");
    await page.getByLabel("Output").fill('"ch_1"');
    await page.keyboard.press("Enter");
    expect(await page.locator("dialog select:invalid").count()).toBe(1);
    await answer(page, { outcome: "retry" });
    await says(alert, /An output goes only with/);
    expect(await engine.head()).toBe(head);
  });

  test("each member of a fan-out that needs repair is named, in order", async () => {
    const { engine, link } = await serve();
    const run = await drive(
      engine.runs,
      [step("pay", { effect: "mutating", fanOut: { items: [1, 2] } })],
      { id: "r" },
    );
    await run.prepare();
    for (const member of [1, 0]) {
      await engine.runs.recordReceipt(run.idOf(`pay.${member}`), `receipt-${member}`);
      await run.say(`pay.${member}`, { kind: "unknown" });
    }
    const { page, texts, says } = await visit(await link("admin", { page: "runs", id: "r" }));
    await texts(".reasons li").toEqual(
      [0, 1].map((member) =>
        expect.stringMatching(
          `pay, member ${member}.*${run.idOf(`pay.${member}`)}.*receipt-${member}`,
        ),
      ),
    );
    await page.getByRole("button", { name: "Repair" }).last().click();
    await says("dialog", /member 1.*receipt-1/);
  });

  test("an action that is left while the network is down never runs, or says that it may have", async () => {
    const { engine, link, gate, handler } = await serve();
    await engine.items.createMany(range(1, 3).map(() => ({ title: "Work" })));
    const { page, says, texts } = await visit(
      await link("admin", { page: "items", status: "open" }),
    );
    for (const isDown of [() => true, ({ url }) => /cancelMany/.test(url)]) {
      await page.getByRole("button", { name: "Cancel all" }).click();
      await says("dialog", /applies to 3 items/);
      const refused = latch();
      gate.answer = (request) => {
        if (!isDown(request)) return handler(request);
        refused.open();
        return new Response("", { status: 502 });
      };
      await answer(page);
      await refused.opened;
      await says("dialog", /Waiting for the server/);
      await page.getByRole("button", { name: "Go back" }).click();
      if (isDown({ url: "" })) await texts("dialog").toEqual([]);
      else await says(alert, /outcome is unknown/);
      gate.answer = handler;
      // Longer than the client's longest pause between tries.
      await page.waitForTimeout(1500);
      expect(await engine.items.counts()).toMatchObject({ open: 3 });
    }
  });

  test("a bulk action takes a filter that was only typed, and states it with its scope", async () => {
    const { engine, link } = await serve();
    for (const job of ["mail", "mail", "resize"]) await engine.jobs.enqueue(job);
    const { page, says, texts } = await visit(
      await link("admin", { page: "items", status: "open" }),
    );
    await page.getByRole("searchbox", { name: "Job" }).fill("mail");
    await page.getByRole("button", { name: "Cancel all" }).click();
    await says("dialog", /open item, with job “mail”in default \/ default.*applies to 2 items/);
    await texts(".rows tbody tr").toHaveLength(2);
    await answer(page);
    await says("dialog", /Done for 2 items/);
    expect(await engine.items.counts()).toMatchObject({ open: 1, cancelled: 2 });
  });

  test("Retry all gives the true count when its first answer is lost", async () => {
    const { engine, link, gate, handler } = await serve();
    for (const id of ["a", "b"])
      await engine.items.close((await engine.items.create({ id, title: id })).id, {
        status: "failed",
      });
    const { page, says } = await visit(await link("admin", { page: "items", status: "failed" }));
    await page.getByRole("button", { name: "Retry all" }).click();
    await says("dialog", /applies to 2 items/);
    gate.answer = async (request) => {
      const answered = await handler(request);
      if (!request.url.includes("retryMany")) return answered;
      gate.answer = handler;
      await engine.items.close("a", { status: "failed" });
      return new Response("", { status: 502 });
    };
    await answer(page);
    await says("dialog", /Done for 2 items/);
    expect(await engine.items.counts()).toMatchObject({ open: 1, failed: 1 });
  });

  test("Complete, Trigger and Pause are not offered where they cannot work, or say why they did nothing", async () => {
    const { engine, link } = await serve();
    const { items, schedules, runs } = engine;
    await items.create({ id: "reviewed", title: "A", completion: "host" });
    await items.create({ id: "waiting", title: "B", blockedBy: ["reviewed"] });
    const target = { kind: "job", job: defineJob({ name: "slow", run() {} }) };
    for (const id of ["paused", "busy"])
      await schedules.create({
        id,
        target,
        overlap: "skip",
        trigger: { kind: "interval", everyMs: hour },
      });
    await schedules.pause("paused");
    await schedules.trigger("busy");
    await schedules.tick();
    await (await drive(runs, [step("a")], { id: "r" })).prepare();
    await runs.cancel("r");
    const { page, open, says } = await visit(await link("admin"));
    for (const [name, id, label] of [
      ["items", "reviewed", "Complete"],
      ["items", "waiting", "Complete"],
      ["schedules", "paused", "Trigger"],
      ["runs", "r", "Pause"],
    ]) {
      await open({ page: name, id });
      expect(await page.locator(".panel h2").count()).toBe(1);
      expect(await page.locator(buttons).allTextContents(), id).not.toContain(label);
    }
    await says(".panel > .badge", /^cancelling$/);
    await open({ page: "schedules", id: "busy" });
    await act(page, "Trigger");
    await says("dialog", /It did not fire/);
  });
});
