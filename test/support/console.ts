// A browser on the console, and a store with something wrong in every module.
import { defineJob, defineProjection, FinalError, ItemCreated } from "foldwork";
import { createHandler } from "foldwork/http";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { chromiumPath, launch } from "./browser.js";
import { listen } from "./http.ts";
import { drive, step } from "./runs.ts";
import { skipped } from "./skip.ts";
import { sqliteStore, stores } from "./stores.ts";

export const lacksBrowser = () => !chromiumPath && skipped("the console", "there is no Chromium");

/** Gives `visit`. Its test fails if the page throws, breaks its content policy, loads the snapshot or asks another origin for anything. */
export function useBrowser() {
  let browser;
  beforeAll(async () => {
    browser = await launch();
  });
  afterAll(() => browser?.close());
  return async function visit(url, options = {}) {
    const viewport = { width: 1500, height: 800 };
    const page = await browser.newPage({ viewport, timezoneId: "Europe/Berlin", ...options });
    page.setDefaultTimeout(30_000);
    const troubles = [];
    page.on("pageerror", (error) => troubles.push(error.message));
    page.on(
      "console",
      (said) => /security policy/i.test(said.text()) && troubles.push(said.text()),
    );
    page.on("request", (request) => {
      const { origin, pathname } = new URL(request.url());
      if (origin !== new URL(url).origin || /snapshot/.test(pathname)) troubles.push(request.url());
    });
    onTestFinished(async () => {
      await page.close();
      expect(troubles).toEqual([]);
    });
    await page.goto(url);
    const poll = (read) => expect.poll(read, { timeout: 30_000 });
    const states = () =>
      page.$$eval(".node", (nodes) =>
        Object.fromEntries(nodes.map((node) => [node.dataset.id, node.classList[1]])),
      );
    const settled = () => page.locator('main[aria-busy="false"]').waitFor();
    return {
      page,
      poll,
      settled,
      draws: (expected) => poll(states).toEqual(expected),
      texts: (selector) => poll(() => page.locator(selector).allTextContents()),
      says: (selector, text) =>
        poll(async () => (await page.locator(selector).allTextContents()).join(" ")).toMatch(text),
      follow: (name, within = "body") =>
        page.locator(within).getByRole("link", { name, exact: true }).first().click(),
      async open(address) {
        await page.goto(`${url.split(/[?#]/)[0]}?${new URLSearchParams(address)}`);
        await settled();
      },
      async filter(label, text) {
        await page.getByRole("searchbox", { name: label }).fill(text);
        await page.keyboard.press("Enter");
      },
    };
  };
}

/** The handler behind the store's own tokens. `link` makes one, and gives the console's address with it. */
export async function consoleOn(store, engineOptions = {}, handlerOptions = {}) {
  const site = await store.site();
  const engine = await site.open(engineOptions);
  const authorize = ({ headers }) =>
    engine.tokens.verify(headers.get("authorization")?.slice(7) ?? "none");
  const handler = createHandler({ engine, authorize, ...handlerOptions });
  // A test may put something else in the handler's place.
  const gate = { answer: handler };
  const url = await listen((request) => gate.answer(request));
  const tokenOf = async (role, scope = {}) =>
    (await engine.tokens.add(`the-${role}`, { role, ...scope })).token;
  const link = async (role, address = {}) =>
    `${url}/?${new URLSearchParams(address)}#token=${await tokenOf(role)}`;
  return { site, engine, handler, gate, url, tokenOf, link };
}

/** Opens an action's dialog, fills it in and confirms it. */
export async function act(page, label, answers = {}, within = ".panel") {
  await page.locator(within).getByRole("button", { name: label, exact: true }).first().click();
  await answer(page, answers);
}

export async function answer(page, answers = {}) {
  for (const [name, text] of Object.entries(answers)) {
    const field = page.locator(`dialog [name="${name}"]`);
    const isChoice = await field.evaluate(({ tagName }) => tagName === "SELECT");
    await (isChoice ? field.selectOption(text) : field.fill(text));
  }
  await page.locator("dialog .primary").click();
}

/** Serves a console as a proxy does: at /ops/work, passing streams on as they come. */
export async function proxied(url, basePath) {
  const proxy = await listen(async (request) => {
    const { pathname, search } = new URL(request.url);
    const { method, headers } = request;
    const body = method === "POST" ? await request.text() : undefined;
    const target = url + pathname.replace("/ops/work", basePath) + search;
    const answered = await fetch(target, { method, headers, body }).catch(
      () => new Response(null, { status: 502 }),
    );
    return new Response(answered.body, answered);
  });
  return `${proxy}/ops/work`;
}

/** A console on each store. That on PostgreSQL is also behind a proxy, under a base path. */
export const setups = stores.map((store) => ({
  name: store === sqliteStore ? store.name : `${store.name}, behind a proxy`,
  async serve(engineOptions = {}) {
    if (store === sqliteStore) return consoleOn(store, engineOptions);
    const served = await consoleOn(store, engineOptions, { basePath: "/inner" });
    const url = await proxied(served.url, "/inner");
    return {
      ...served,
      url,
      link: async (...given) => (await served.link(...given)).replace(served.url, url),
    };
  },
}));

/** It halts at the item `poison`. */
export const fragile = defineProjection({
  name: "fragile",
  version: 1,
  initial: () => ({ title: "" }),
}).on(ItemCreated, {
  key: ({ data }) => data.id,
  reduce(row, { data }) {
    if (data.id === "poison") throw new Error("it cannot be folded");
    row.title = data.title;
  },
});

/** Every free text is `word`. */
export async function troubled(engine, word) {
  const { items, jobs, outbox, schedules, runs, mailboxes, limits, workers } = engine;
  const text = { title: word, description: word, labels: [word], data: { word } };
  await items.create({ id: "design", ...text });
  await items.create({ id: "build", ...text, blockedBy: ["design"] });
  await items.create({ id: word, ...text, blockedBy: ["build"] });
  await items.addEvidence("build", { text: word, author: word });
  for (const id of ["accepted", "refused"]) {
    await items.create({ id, title: word, completion: { kind: "quorum", n: 1 } });
    const { lease } = await items.claim(id, { owner: word });
    await items.submit(id, { token: lease.token, output: word });
  }

  const flow = defineJob({
    name: "flow",
    async run({ fails }, { step }) {
      await step.run(word, () => word);
      if (fails === "surely") throw new FinalError(word);
      if (fails)
        await step.run("charge", () => Promise.reject(new Error(word)), { effect: "mutating" });
      await step.waitFor("go");
    },
  });
  for (const [id, fails] of [
    ["lost", "surely"],
    ["unsure", "perhaps"],
    ["waits", false],
  ])
    await jobs.enqueue(flow, { fails }, { id, title: word });
  const worker = workers.jobs({ owner: "host" }, [flow]);
  await expect
    .poll(async () => [
      (await items.counts()).blocked,
      (await jobs.steps("waits")).rows.length,
      (await items.counts()).failed,
    ])
    .toEqual([1, 2, 1]);
  await worker.stop();
  await limits.set({ group: word, concurrency: 2 });

  await outbox.enqueue({ key: "letter", target: { backend: word }, payload: word });
  const [{ lease }] = await outbox.claim({ owner: word });
  await outbox.fail("letter", { token: lease.token, reason: word, final: true });
  await mailboxes.signal("agent:ana", { reason: word, payload: word });
  await schedules.create({
    id: "hourly",
    name: word,
    trigger: { kind: "interval", everyMs: 3_600_000, startAt: "2026-02-01T00:00:00Z" },
    target: { kind: "item", item: { title: word } },
  });
  for (const [id, kind] of [
    ["broken", "failed"],
    ["doubtful", "unknown"],
    ["going", "running"],
  ]) {
    const run = await drive(runs, [step("deploy", { effect: "mutating" })], { id, name: word });
    await run.prepare();
    await run.say("deploy", kind === "running" ? { kind } : { kind, reason: word });
  }
}

/** Each page, and each kind of panel. */
export const views = [
  { page: "overview" },
  { page: "jobs" },
  ...Object.entries({
    items: ["build", "unsure", "accepted"],
    runs: ["broken", "doubtful"],
    schedules: ["hourly"],
    outbox: ["letter"],
    mailboxes: ["agent:ana"],
    consumers: ["mailer"],
    projections: ["fragile"],
  }).flatMap(([page, ids]) => ids.map((id) => ({ page, id }))),
  { page: "log", id: "1" },
];
