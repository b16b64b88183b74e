import { expect, test } from "vitest";
import { damageEvent, furnish, pathsOf, served } from "../support/http.ts";
import { noted, Spent, spendWith, spent } from "../support/spending.js";
import { sqliteStore } from "../support/stores.ts";

const ours = { realm: "acme", namespace: "web" };
const neighbour = { realm: "acme", namespace: "secret" };
const stranger = { realm: "secret", namespace: "web" };

const authorize = (request) => JSON.parse(request.headers.get("grant"));
const as = (grant) => ({ grant: JSON.stringify(grant) });

/** Without the numbers that follow the head, which all scopes share. */
const headless = (answer) =>
  JSON.stringify([answer.status, answer.body])
    .replace(/,"seq":\d+(?=\}\]$)/, "")
    .replace(/"(head|through|checkpoint|lag)":\d+|"throughHash":"\w+"/g, "")
    .replace(/(?<=^\[200,\{"seq":|foldwork_head )\d+/, "");

test("no route's answer changes with what other scopes hold, now or in the past", async () => {
  const { engine, get } = await served(sqliteStore, { authorize });
  const routes = pathsOf(engine).filter((route) => route !== "/");
  const answers = async (grant, query = "", ids = ["x", "theirs"]) => {
    const paths = routes.flatMap((route) => ids.map((id) => route.replace(":id", id)));
    const all = {};
    for (const path of new Set(paths)) all[path] = headless(await get(path + query, as(grant)));
    return all;
  };
  const now = async () => `?at=${await engine.head()}`;
  const fill = async (scope, id) => {
    await furnish(engine.scope(scope), id, "secret");
    await engine.scope(scope).schedules.trigger(id);
    await engine.scope(scope).schedules.tick();
    const consumer = engine.scope(scope).consume({ name: "secret" }, () => {});
    await consumer.waitFor();
    await consumer.stop();
  };
  const realm = { ...ours, allNamespaces: true };
  await furnish(engine.scope(ours), "x", "plain");
  const alone = await answers(ours);
  const aloneThen = await answers(ours, await now());
  const realmAlone = await answers(realm, "?allNamespaces");
  for (const route of routes) expect(alone[route.replace(":id", "x")], route).toMatch(/^\[200/);

  await fill(stranger, "x");
  await fill(stranger, "theirs");
  expect(await answers(realm, "?allNamespaces")).toEqual(realmAlone);
  await fill(neighbour, "x");
  // Theirs are read first, so that any view of the past that is kept is theirs.
  await answers(stranger, await now(), ["x"]);
  expect(await answers(ours)).toEqual(alone);
  expect(await answers(ours, await now())).toEqual(aloneThen);

  // Each route does have something else to tell the others.
  const theirs = Object.entries(await answers(stranger, "", ["x"]));
  const same = theirs.filter(([path, answer]) => answer === alone[path]);
  expect(same.map(([path]) => path)).toEqual(["/moment", "/openapi.json"]);
});

test("every route refuses a caller without a grant, and one that asks beyond it", async () => {
  const { engine, outcome } = await served(sqliteStore, { authorize });
  const realm = { ...ours, allNamespaces: true };
  for (const path of pathsOf(engine).map((route) => route.replace(":id", "x"))) {
    expect(await outcome(path), path).toBe(path === "/" ? "401" : "401 unauthorized");
    for (const [grant, query] of [
      [ours, "namespace=secret"],
      [ours, "allNamespaces"],
      [realm, "realm=secret"],
      [realm, "allRealms=true"],
    ]) {
      expect(await outcome(`${path}?${query}`, as(grant)), path + query).toBe("403 forbidden");
    }
  }
});

test("a stream carries the scopes that it asks for and no others", async () => {
  const { engine, subscribe } = await served(sqliteStore, { authorize });
  const round = async () => {
    for (const scope of [stranger, neighbour, ours]) await engine.scope(scope).append(noted());
  };
  await round();
  const streams = await Promise.all([
    subscribe("/events", as(ours)),
    subscribe("/events?allNamespaces", as({ realm: "acme", allNamespaces: true })),
    subscribe("/events?allRealms", as({ allRealms: true })),
    subscribe("/events?realm=acme&namespace=web", as({ allRealms: true })),
  ]);
  await round();
  for (const stream of streams) await stream.through(6);
  expect(streams.map((stream) => stream.ids().join(""))).toEqual(["36", "2356", "123456", "36"]);
});

test("a cursor from another scope's list opens nothing of that scope", async () => {
  const { engine, get, ok } = await served(sqliteStore, { authorize });
  for (const scope of [neighbour, stranger]) {
    for (const id of ["a", "b"]) await engine.scope(scope).items.create({ id, title: "secret" });
    for (const [query, grant] of [
      ["", scope],
      ["&allNamespaces", { ...scope, allNamespaces: true }],
    ]) {
      const { next } = await ok(`/items?limit=1${query}`, as(grant));
      const { body } = await get(`/items?after=${encodeURIComponent(next)}`, as(ours));
      expect([body.rows, body.error?.code]).toBeOneOf([
        [[], undefined],
        [undefined, "invalid_input"],
      ]);
    }
  }
});

test("only a caller who sees every realm is told what a fault says", async () => {
  const fail = () => {
    throw new Error("secret");
  };
  const projections = [spendWith({ reduce: fail })];
  const { engine, site, get, ok } = await served(sqliteStore, { authorize }, { projections });
  const writer = await site.open();
  await writer.scope(stranger).append(spent("secret"));
  await expect(engine.projection(projections[0]).get("a")).rejects.toThrow("secret");
  const options = { name: "all", types: [Spent], allRealms: true, retry: { maxAttempts: 1 } };
  await expect(writer.consume(options, fail).done).rejects.toThrow("secret");

  const faultsOf = ({ projections, consumers }) =>
    [...projections, ...consumers].flatMap(({ fault }) => fault?.message ?? []);
  const status = await ok("/status", as({}));
  expect(faultsOf(status)).toEqual(["the projection is halted", "the consumer has stopped"]);
  expect(JSON.stringify(status)).not.toContain("secret");
  expect(faultsOf(await ok("/status", as({ allRealms: true })))).toEqual([
    expect.stringContaining("secret"),
    expect.stringContaining("secret"),
  ]);

  await writer.append(noted());
  await damageEvent(site, 2);
  expect((await get("/events", as({}))).body).toEqual({
    error: { code: "corrupt", message: "the store failed" },
  });
  expect((await get("/events", as({ allRealms: true }))).body.error.details).toMatchObject({
    seq: 2,
  });
});
