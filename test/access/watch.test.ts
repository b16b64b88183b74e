// What a page uses: `client.watch`, tokens for projections, and exposed events.
import { connect } from "foldwork/client";
import { createHandler } from "foldwork/http";
import { describe, expect, test } from "vitest";
import { withTokens } from "../support/access.ts";
import { gate, range, record } from "../support/observe.ts";
import { Noted, noted, Spent, spend, spendWith, spent, totalsOf } from "../support/spending.js";
import { collect, stores } from "../support/stores.ts";

const twin = spendWith({ name: "twin" });
const forbidden = { code: "forbidden" };

describe.each(stores)("on $name", (store) => {
  async function setUp(options = {}) {
    const server = await withTokens(
      store,
      { expose: { projections: [spend, twin], events: [Spent] }, ...options },
      { projections: [spend, twin] },
    );
    const { token } = await server.engine.tokens.add("page", { role: "read" });
    const requests = [];
    const through = (fetch) =>
      connect({
        url: server.url,
        token,
        fetch: (request) => {
          requests.push(request);
          return fetch(request);
        },
      });
    const streams = () =>
      requests.filter(({ url, signal }) => url.includes("/changes") && !signal.aborted);
    return { ...server, requests, streams, through, client: through(globalThis.fetch) };
  }

  describe("client.watch", () => {
    test("shares one connection, and runs a function again only when a result of its own has changed", async () => {
      const { engine, client, streams } = await setUp();
      const runs = range(0, 19).map(() => 0);
      const watches = runs.map((_, at) =>
        record(
          client.watch((view) => {
            runs[at]++;
            return view.projection(spend).get(`t${at}`);
          }),
        ),
      );
      const ready = record(client.watch((view) => view.items.readyCount()));
      await expect.poll(() => ready.values).toEqual([0]);
      await engine.scope({ realm: "other" }).append(spent("t1"));
      await engine.append([noted(), spent("t3", 5)]);
      await engine.items.create({ title: "One" });
      await expect
        .poll(() => [watches[3].values, ready.values])
        .toEqual([
          [undefined, { cents: 5 }],
          [0, 1],
        ]);
      expect(runs).toEqual(runs.map((_, at) => (at === 3 ? 2 : 1)));
      expect(streams()).toHaveLength(1);
    });

    test("gives every value from one snapshot, beside a busy writer", async () => {
      const { engine, client, streams } = await setUp();
      const values = [];
      const subscription = client
        .watch(async (view) => {
          const teams = await totalsOf(view);
          const newest = Object.keys(teams).at(-1) ?? "";
          return [teams[newest], (await view.projection(twin).get(newest))?.cents];
        })
        .subscribe((value) => values.push(value));
      for (const n of range(100, 300)) await engine.append([spent(`t${n - (n % 3)}`), spent("a")]);
      await engine.append(spent("z", 77));
      await expect.poll(() => values.at(-1)).toEqual([77, 77]);
      expect(values.filter(([a, b]) => a !== b)).toEqual([]);
      subscription.unsubscribe();
      expect(streams()).toEqual([]);
    });

    test("sees a change that is announced while its read is on the way", async () => {
      const { engine, through } = await setUp();
      let held;
      const client = through(async (request) => {
        const response = await fetch(request);
        if (request.url.includes("/watch")) await held?.();
        return response;
      });
      const { values } = record(client.watch((view) => totalsOf(view)));
      await expect.poll(() => values).toEqual([{}]);
      const other = record(client.watch((view) => view.projection(spend).get("late")));
      await expect.poll(() => other.values).toHaveLength(1);
      const answered = gate();
      held = async () => {
        held = undefined;
        await engine.append(spent("late"));
        await answered.opened;
      };
      await engine.append(spent("first"));
      await expect.poll(() => values.at(-1).late ?? other.values.at(-1)).toBeDefined();
      answered.open();
      await expect
        .poll(() => [values.at(-1), other.values.at(-1)])
        .toEqual([{ first: 1, late: 1 }, { cents: 1 }]);
    });

    test("follows a stream's events and every namespace, and lets its function catch a refusal", async () => {
      const { engine, client } = await setUp();
      const stream = record(
        client.watch(async (view) => (await collect(view.events({ stream: "notes" }))).length),
      );
      const wide = record(client.watch((view) => view.items.readyCount({ allNamespaces: true })));
      const caught = record(
        client.watch((view) =>
          view.items.explain("x").then(
            ({ id }) => id,
            ({ code }) => code,
          ),
        ),
      );
      const all = () => [stream, wide, caught].map(({ values }) => values.at(-1));
      await expect.poll(all).toEqual([0, 0, "not_found"]);
      await engine.scope({ namespace: "web" }).items.create({ title: "There" });
      await expect.poll(all).toEqual([0, 1, "not_found"]);
      await engine.append(noted());
      await engine.items.create({ id: "x", title: "Here" });
      await expect.poll(all).toEqual([1, 2, "x"]);
      const writing = record(client.watch((view) => view.items.create({ title: "No" })));
      await expect.poll(() => writing.error).toMatchObject(forbidden);
    });

    test("wakes when time alone changes its result", async () => {
      const { engine, site, client } = await setUp();
      await engine.items.create({ title: "Soon", notBefore: new Date(site.clock() + 100) });
      const { values } = record(client.watch((view) => view.items.readyCount()));
      await expect.poll(() => values).toEqual([0]);
      site.clock.advance(100);
      await expect.poll(() => values).toEqual([0, 1]);
    });

    test("goes on with the rows of new code after a restart, and ends when its token is revoked", async () => {
      const { site, engine, handler, through } = await setUp();
      await engine.append(spent("core"));
      let serve = handler;
      const seen = record(through((request) => serve(request)).watch((view) => totalsOf(view)));
      await expect.poll(() => seen.values).toEqual([{ core: 1 }]);
      await engine.append(spent("core"));
      await expect.poll(() => seen.values.at(-1)).toEqual({ core: 2 });
      await engine.close();
      const reduce = (row, { data }) => {
        row.cents -= data.cents;
      };
      const next = await site.open({ projections: [spendWith({ version: 2, reduce })] });
      const authorize = ({ headers }) => next.tokens.verify(headers.get("authorization").slice(7));
      serve = createHandler({ engine: next, authorize, expose: { projections: ["spend"] } });
      await expect.poll(() => seen.values.at(-1)).toEqual({ core: -2 });
      await next.tokens.revoke("page");
      await expect.poll(() => seen.error).toMatchObject(forbidden);
    });
  });

  test("a token for a projection reads that in its scope, and nothing else", async () => {
    const { engine, caller, url } = await setUp({ expose: { projections: [twin] } });
    const acme = engine.scope({ realm: "acme" });
    await acme.append(spent("core"));
    const page = await caller("limited", "read", { realm: "acme", projections: [spend] });
    const { seq, rows } = await page.projection(spend).list();
    expect(rows).toEqual([{ key: "core", row: { cents: 1 } }]);
    await acme.append(spent("web"));
    expect((await collect(acme.events({ after: seq }))).map(({ data }) => data.team)).toEqual([
      "web",
    ]);

    const refusals = await Promise.allSettled([
      page.projection(twin).list(),
      page.items.list(),
      page.request("x"),
      page.at({ seq }).projection(spend).list(),
      page.scope({ realm: "default" }).projection(spend).list(),
      page.transaction([{ name: "items.list" }]),
      page.append(spent("core")),
      collect(page.events()),
    ]);
    expect(refusals.map(({ reason }) => reason?.code)).toEqual(
      refusals.map(() => "forbidden").with(0, "not_found"),
    );
    const watching = record(page.watch((view) => view.items.list()));
    await expect.poll(() => watching.error).toMatchObject(forbidden);
    const paths = ["", "status", "summary", "metrics", "moment", "items", "openapi.json"];
    for (const path of [...paths, "changes?topics=*", "changes?topics=twin"]) {
      const response = await fetch(`${url}/${path}`, {
        headers: { authorization: `Bearer ${page.token}` },
      });
      expect(response.status, path).toBe(403);
    }
    await expect(engine.tokens.add("w", { role: "work", projections: [spend] })).rejects.toThrow(
      /must be read/,
    );
  });

  test("a stream of changes stays within its grant", async () => {
    const { caller, url } = await setUp();
    const { token } = await caller("web", "read", { realm: "acme", namespace: "web" });
    for (const query of ["topics=%2Bspend", "topics=spend&namespace=other"]) {
      const response = await fetch(`${url}/changes?${query}`, {
        headers: { authorization: `Bearer ${token}` },
      });
      expect(response.status, query).toBe(403);
    }
  });

  test("a worker appends exposed events, checked by their schema and their stream's seq", async () => {
    const { engine, caller, client } = await setUp();
    const clerk = await caller("clerk", "work");
    const { seq } = await clerk.append([spent("core"), spent("core")], {
      expectedSeq: 0,
      requestId: "once",
    });
    expect(
      await clerk.append([spent("core"), spent("core")], { expectedSeq: 0, requestId: "once" }),
    ).toEqual({ seq });
    await expect(clerk.append(spent("core"), { expectedSeq: 0 })).rejects.toMatchObject({
      code: "stale_revision",
    });
    await expect(clerk.append(spent("core", "many"))).rejects.toMatchObject({
      code: "invalid_input",
    });
    await expect(clerk.append([spent("core"), Noted.of({ value: 1 })])).rejects.toMatchObject(
      forbidden,
    );
    await expect(client.append(spent("core"))).rejects.toMatchObject(forbidden);
    await clerk.transaction([
      {
        name: "append",
        input: { events: [{ type: Spent.type, data: { team: "web", cents: 1 } }] },
      },
    ]);
    expect((await collect(engine.events({ types: [Spent] }))).map(({ actor }) => actor)).toEqual([
      "clerk",
      "clerk",
      "clerk",
    ]);
  });
});
