import { readFileSync } from "node:fs";
import { createHandler } from "foldwork/http";
import { Hono } from "hono";
import { expect, test } from "vitest";
import { clientOf, furnish, listen, pathsOf, routesOf, served } from "../support/http.ts";
import { gate, range } from "../support/observe.ts";
import { root } from "../support/processes.ts";
import { sqliteStore } from "../support/stores.ts";

test("each route gives what the library's query gives", async () => {
  const { engine, ok } = await served(sqliteStore);
  await furnish(engine, "x", "word");
  const { items, edges, schedules, outbox, runs } = engine;
  const expected = {
    "/snapshot": items.snapshot(),
    "/ready?limit=1": items.ready({ limit: 1 }),
    "/items?status=open,blocked&overdue=false": items.list({ status: ["open", "blocked"] }),
    "/items?labels=a,b&includeFinished": items.list({ labels: ["a,b"], includeFinished: true }),
    "/items/x": items.get("x"),
    "/items/x/explain": items.explain("x"),
    "/items/x/history": items.history("x"),
    "/items/x/evidence": items.evidence("x"),
    "/edges?to=x&kind=blocks": edges.list({ to: "x", kind: "blocks" }),
    "/schedules?phase=active": schedules.list({ phase: "active" }),
    "/schedules/x": schedules.get("x"),
    "/schedules/x/receipts?ordinal=1": schedules.receipts("x", { ordinal: 1 }),
    "/occurrences?phase=pending": schedules.occurrences({ phase: "pending" }),
    "/outbox?status=dead_letter": outbox.list({ status: "dead_letter" }),
    "/outbox/x": outbox.get("x"),
    "/backlog": outbox.backlog(),
    "/dead-letters": outbox.deadLetters(),
    "/runs?status=repair_required": runs.list({ status: "repair_required" }),
    "/runs/x": runs.get("x"),
    "/runs/x/steps?status=pending": runs.steps("x", { status: "pending" }),
    "/runs/x/attempts?needRepair": runs.attempts("x", { needRepair: true }),
    "/runs/x/history": runs.history("x"),
  };
  for (const [path, value] of Object.entries(expected)) {
    expect(await ok(path), path).toEqual(await value);
  }
  expect(await ok("/summary")).toMatchObject({ ready: 2, outbox: { dead_letter: 1 } });
  expect(await ok("/status")).toMatchObject({ head: await engine.head(), realm: "default" });
});

test("the manual lists every route", async () => {
  const page = readFileSync(`${root}docs/reference/http.md`, "utf8");
  const routes = routesOf(await (await sqliteStore.site()).open());
  expect(
    routes.filter(
      (route) => !page.includes(`\`${route.replace(":id", "ID").replace(":name", "NAME")}\``),
    ),
  ).toEqual([]);
});

test("`at` reads any number of moments of the past", async () => {
  const { engine, ok } = await served(sqliteStore);
  const heads = [0];
  for (const number of range(1, 6)) {
    await engine.items.create({ title: `Item ${number}` });
    heads.push(await engine.head());
  }
  const counts = [];
  for (const at of [...heads, heads[1]]) counts.push((await ok(`/summary?at=${at}`)).ready);
  expect(counts).toEqual([0, 1, 2, 3, 4, 5, 6, 1]);
});

test("an item can be reached whatever its id", async () => {
  const { engine, ok } = await served(sqliteStore);
  const odd = ["a/b", "a/explain", "a/", "100%", "%2F", "%25", "a?b#c", "a+b", "é🙂", "__proto__"];
  for (const id of [...odd, ".", ".."]) {
    await engine.items.create({ id, title: "Odd" });
    expect((await ok(`/items/-/explain?id=${encodeURIComponent(id)}`)).id).toBe(id);
  }
  for (const id of odd) expect((await ok(`/items/${encodeURIComponent(id)}`)).id).toBe(id);
});

test("a bad request gets the library's code, and is no failure of the server", async () => {
  const { engine, errors, outcome } = await served(sqliteStore);
  await furnish(engine, "x", "word");
  const refusals = {
    "400 invalid_input": [
      "/items/%00",
      ...["after=-1", "after=1.5", "after=", "after=1&after=2", "limit=0", "format=xml"]
        .concat("types=a%20b", "stream=%00", "follow=true", "at=1", "allNamespaces=maybe")
        .map((query) => `/events?${query}`),
      ...["status=nope", "limit=x", "after=junk", "at=999", "at=2026-01-01", "owner=%00"]
        .concat("__proto__=1", "id=x", "signal=1")
        .map((query) => `/items?${query}`),
      ...pathsOf(engine)
        .filter((route) => route !== "/")
        .map((route) => `${route.replace(":id", "x")}?typo=1`),
    ],
    "400 limit_exceeded": ["/events?limit=1001", "/items?limit=1001", `/items/${"y".repeat(300)}`],
    "404 not_found": ["/nope", "/items/y", "/items/y/explain", "/runs/y", "/outbox/y"].concat(
      "/schedules/y",
      "/items/%E0%A4%A",
    ),
  };
  for (const [expected, paths] of Object.entries(refusals)) {
    for (const path of paths) expect.soft(await outcome(path), path).toBe(expected);
  }
  expect(await outcome("/items/x", {}, "DELETE")).toBe("405 forbidden");
  expect(await outcome("/events", { accept: "text/event-stream" }, "HEAD")).toBe("200");
  expect(await outcome("/items?access_token=t")).toBe("200");
  expect(errors).toEqual([]);
});

test("the metrics are in Prometheus's format, with each series once", async () => {
  const { engine, site, get } = await served(sqliteStore, {
    authorize: () => ({ allRealms: true }),
  });
  const other = engine.scope({ namespace: "other" });
  const target = { backend: 'a"b\\c', instance: "eu" };
  await other.outbox.enqueue({ target });
  site.clock.advance(1000);
  await engine.outbox.enqueue({ target });
  await furnish(engine, "x", "word");
  const consumer = engine.consume({ name: "mail" }, () => {});
  await consumer.waitFor();
  await consumer.stop();
  await other.outbox.enqueue({ target });
  site.clock.advance(1500);

  const scrape = async (path) => {
    const { headers, body } = await get(path);
    expect(headers["content-type"]).toBe("text/plain; version=0.0.4; charset=utf-8");
    const label = /[a-z_]+="(?:[^"\\\n]|\\["\\n])*"/.source;
    const sample = `\\1(?:\\{${label}(?:,${label})*\\})? [\\d.]+\n`;
    const family = `# HELP (foldwork_[a-z_]+) .+\n# TYPE \\1 gauge\n(?:${sample})*`;
    expect(body.replace(new RegExp(family, "g"), "")).toBe("");
    // Prometheus gives these two to every series that it scrapes.
    expect(body).not.toMatch(/[{,](instance|job)=/);
    const lines = body.match(/^\w.*/gm);
    expect(new Set(lines.map((line) => line.replace(/ \S+$/, ""))).size).toBe(lines.length);
    return lines;
  };
  const labels = '{backend="a\\"b\\\\c",target_instance="eu"}';
  expect(await scrape("/metrics")).toEqual(
    expect.arrayContaining([
      `foldwork_head ${await engine.head()}`,
      expect.stringMatching(/^foldwork_projection_lag_events\{projection="\S+",version="\d+"\} 0$/),
      'foldwork_consumer_lag_events{consumer="mail",realm="default",namespace="default"} 1',
      "foldwork_ready_items 2",
      'foldwork_items{status="open"} 3',
      `foldwork_outbox_backlog_tasks${labels} 1`,
      `foldwork_outbox_backlog_age_seconds${labels} 1.5`,
      "foldwork_outbox_dead_letters 1",
      'foldwork_runs{status="repair_required"} 1',
    ]),
  );
  expect(await scrape("/metrics?allNamespaces")).toEqual(
    expect.arrayContaining([
      `foldwork_outbox_backlog_tasks${labels} 3`,
      `foldwork_outbox_backlog_age_seconds${labels} 2.5`,
    ]),
  );
});

test("the handler mounts under a path, whether or not the server strips it", async () => {
  const engine = await (await sqliteStore.site()).open();
  await engine.items.create({ id: "a/b", title: "A" });
  const options = { engine, authorize: () => ({}) };
  for (const handler of [
    createHandler({ ...options, basePath: "/ops/work" }),
    createHandler({ ...options, basePath: "/ops/work/" }),
    new Hono().mount("/ops/work", createHandler(options)).fetch,
  ]) {
    const { ok, outcome, subscribe } = clientOf(await listen(handler));
    expect(await ok("/ops/work")).toContain("<title>Foldwork</title>");
    expect(await ok("/ops/work/")).toContain("<title>Foldwork</title>");
    expect(await ok("/ops/work/items/a%2Fb")).toMatchObject({ title: "A" });
    await (await subscribe("/ops/work/events")).through(await engine.head());
    expect(await outcome("/items")).toMatch(/^404/);
  }
});

test("connections are capped, and a slot comes back however its request ends", async () => {
  const answer = gate();
  const authorize = async ({ headers }) => {
    if (headers.has("slow")) await answer.opened;
    return headers.has("unknown") ? undefined : {};
  };
  const { get, outcome, subscribe } = await served(sqliteStore, { authorize, maxConnections: 2 });
  for (const _ of range(1, 3)) {
    expect(await outcome("/status", { unknown: "1" })).toBe("401 unauthorized");
    expect(await outcome("/events?after=9", { accept: "text/event-stream" })).toMatch(/^400/);
    expect(await outcome("/events", { accept: "text/event-stream" }, "HEAD")).toBe("200");
  }
  const stream = { accept: "text/event-stream" };
  const first = await subscribe("/events");
  await subscribe("/events");
  expect(await get("/events", stream)).toMatchObject({
    status: 503,
    headers: { "retry-after": "1" },
    body: { error: { code: "busy" } },
  });
  expect(await outcome("/status")).toBe("200");
  first.response.destroy();
  await expect.poll(async () => (await subscribe("/events")).response.statusCode).toBe(200);
  expect(await outcome("/events", stream)).toBe("503 busy");

  // Those whose caller is not known yet are bounded too.
  const slow = range(1, 4).map(() => outcome("/status", { slow: "1" }));
  slow.push(outcome("/status", { slow: "1" }));
  expect(await Promise.race(slow)).toBe("503 busy");
  answer.open();
  await Promise.all(slow);
  expect(await outcome("/status")).toBe("200");
});

test("an `authorize` that throws, or returns no grant that is understood, opens nothing", async () => {
  const answers = [() => true, () => ({ relm: "acme" }), () => Promise.reject(new Error("down"))];
  const { errors, get } = await served(sqliteStore, { authorize: () => answers.shift()() });
  for (const _ of range(1, 3)) {
    expect(await get("/items")).toMatchObject({
      status: 500,
      body: { error: { code: "internal", message: "the server failed" } },
    });
  }
  expect(errors.map(String)).toEqual(
    ["must return a grant", "relm", "down"].map((words) => expect.stringContaining(words)),
  );
});

test("createHandler refuses options that it cannot honour", async () => {
  const engine = await (await sqliteStore.site()).open();
  for (const [name, value] of [
    ["authorize", undefined],
    ["engine", engine.scope({ realm: "acme" })],
    ["basePath", "work"],
    ["origins", ["*"]],
    ["maxConnections", 0],
    ["cors", true],
  ]) {
    expect(() => createHandler({ engine, authorize: () => ({}), [name]: value })).toThrow(name);
  }
});
