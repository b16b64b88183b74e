// Servers on loopback, and clients for them.
import { once } from "node:events";
import { createServer, request } from "node:http";
import { text } from "node:stream/consumers";
import { getRequestListener } from "@hono/node-server";
import { createHandler } from "foldwork/http";
import { SmartRouter } from "hono/router/smart-router";
import { expect, onTestFinished, vi } from "vitest";
import { node, root } from "./processes.ts";
import { drive, step } from "./runs.ts";

/** Serves a fetch handler until the test ends, and gives its origin. */
export async function listen(handler) {
  const server = createServer(getRequestListener(handler, { overrideGlobalObjects: false }));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    server.closeAllConnections();
  });
  return `http://127.0.0.1:${server.address().port}`;
}

/** An engine behind the handler, which by default lets everyone see the default namespace. */
export async function served(store, options = {}, engineOptions = {}) {
  const site = await store.site();
  const engine = await site.open(engineOptions);
  const errors = [];
  const onError = (error) => errors.push(error);
  const url = await listen(createHandler({ engine, authorize: () => ({}), onError, ...options }));
  return { site, engine, errors, ...clientOf(url) };
}

/** The built `foldwork serve`, once it listens. With `token: ""` it makes its own. */
export async function serving(address, flags = [], { token = "sesame", nodeFlags = [] } = {}) {
  const args = [`${root}dist/cli.js`, "serve", "--db", address, "--json", "--port", 0, ...flags];
  const running = node([...nodeFlags, ...args], { env: { FOLDWORK_TOKEN: token } });
  await Promise.race([once(running.child.stdout, "data"), running.exited]);
  expect(running.stdout, running.stderr).not.toBe("");
  const [said] = running.lines();
  const bearer = { authorization: `Bearer ${said.token ?? token}` };
  return { running, said, bearer, ...clientOf(said.url.slice(0, -1), bearer) };
}

export function clientOf(url, always = {}) {
  /** The response, with its body unread. The path is sent as it is written. */
  const open = async (path, headers = {}, method = "GET") => {
    const given = Object.entries({ ...always, ...headers }).filter(([, value]) => value);
    const sent = request(url, { path, method, headers: Object.fromEntries(given), agent: false });
    onTestFinished(() => sent.destroy());
    const [response] = await once(sent.end(), "response");
    sent.on("error", () => {});
    return response.on("error", () => {});
  };
  const get = async (path, headers?, method?) => {
    const response = await open(path, headers, method);
    const body = await text(response);
    const json = body && response.headers["content-type"]?.includes("json");
    return {
      status: response.statusCode,
      headers: response.headers,
      body: json ? JSON.parse(body) : body,
    };
  };
  const stalled = (path, headers?) => open(path, { accept: "text/event-stream", ...headers });
  return {
    url,
    get,
    /** A stream that nobody reads yet. */
    stalled,
    subscribe: async (path, headers?) => reading(await stalled(path, headers)),
    /** The body of a request that must succeed. */
    async ok(path, headers?) {
      const { status, body } = await get(path, headers);
      expect(status, `${path}: ${JSON.stringify(body)}`).toBe(200);
      return body;
    },
    /** Such as `404 not_found`. */
    async outcome(path, headers?, method?) {
      const { status, body } = await get(path, headers, method);
      return [status, body.error?.code].join(" ").trim();
    },
  };
}

/** Gathers a stream's messages, each as an object of its fields. A comment's field is "". */
export function reading(response) {
  expect(response.statusCode).toBe(200);
  const messages = [];
  let rest = "";
  response.setEncoding("utf8").on("data", (chunk) => {
    const blocks = (rest + chunk).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const fields = block.split("\n").map((line) => /^(\w*): (.*)$/s.exec(line).slice(1));
      messages.push(Object.fromEntries(fields));
    }
  });
  const sent = () => messages.filter(({ id }) => id);
  const ids = () => sent().map(({ id }) => Number(id));
  return {
    response,
    messages,
    ids,
    events: () => sent().map(({ data }) => JSON.parse(data)),
    closed: new Promise((resolve) => response.on("close", resolve)),
    through: (seq) => expect.poll(() => ids().at(-1), { timeout: 50_000 }).toBe(seq),
  };
}

/** Those that can be read, with one query in place of the route to them all. */
export const pathsOf = (engine) =>
  routesOf(engine)
    .filter((route) => !["/transaction", "/batch", "/watch", "/changes"].includes(route))
    .map((route) => route.replace(":name", "items.list"));

/** Every path that the handler gives its router. */
export function routesOf(engine) {
  const add = vi.spyOn(SmartRouter.prototype, "add");
  createHandler({ engine, authorize: () => undefined });
  const paths = add.mock.calls.map(([, path]) => path);
  add.mockRestore();
  expect(paths).toEqual(expect.arrayContaining(["/", "/events", "/items/:id"]));
  return paths;
}

/** Something for every route to show, under this id and with this word in it. */
export async function furnish(engine, id, word) {
  const { items, outbox, schedules, runs } = engine;
  await items.create({ id: `${id}-${word}`, title: word });
  await items.create({ id, title: word, blockedBy: [`${id}-${word}`] });
  await items.addEvidence(id, { text: word, author: word });

  const target = { backend: `${id}-${word}` };
  await outbox.enqueue({ key: id, target });
  const [{ lease }] = await outbox.claim({ owner: word, ...target });
  await outbox.fail(id, { token: lease.token, reason: word, final: true });
  await outbox.enqueue({ key: `${id}-${word}`, target });

  await schedules.create({
    id,
    name: word,
    trigger: { kind: "interval", everyMs: 3_600_000 },
    target: { kind: "item", item: { title: word, idPrefix: `${id}-${word}` } },
  });
  await schedules.tick();

  const run = await drive(runs, [step(word)], { id, name: word });
  await run.prepare();
  await run.say(word, { kind: "unknown" });
}

/** Leaves an event of a SQLite store unreadable. */
export async function damageEvent(site, seq) {
  await site.sql("drop trigger foldwork_events_no_update");
  await site.sql(`update foldwork_events set data = '{' where seq = ${seq}`);
}
