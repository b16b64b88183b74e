import { expect, test } from "vitest";
import { damageEvent, served } from "../support/http.ts";
import { range, seqsOf } from "../support/observe.ts";
import { noted, spending, spent } from "../support/spending.js";
import { collect, sqliteStore, stores } from "../support/stores.ts";

const streaming = { accept: "text/event-stream" };

test.for(stores)("a stream gives the history and then new events on $name", async (store) => {
  const { engine, site, subscribe } = await served(store);
  await engine.append(noted("two\n\nid: 9\r\nlines\u2028"));
  const stream = await subscribe("/events");
  await (await site.open()).append(spending(3));
  await stream.through(4);
  expect(stream.ids()).toEqual([1, 2, 3, 4]);
  expect(stream.events()).toEqual(await collect(engine.events()));
  expect(stream.response.headers).toMatchObject({
    "content-type": "text/event-stream",
    "cache-control": "no-store",
    "foldwork-store-id": (await engine.status()).storeId,
  });
});

test("a stream resumes from Last-Event-ID before `after`, and filters like the library", async () => {
  const { engine, subscribe } = await served(sqliteStore);
  await engine.append([spent("a"), noted(), spent("b"), noted(), spent("a")]);
  for (const [query, headers, ids] of [
    ["after=3", {}, [4, 5]],
    ["after=3", { "last-event-id": "1" }, [2, 3, 4, 5]],
    ["types=cost.*", {}, [1, 3, 5]],
    ["types=note.taken,cost.spent&after=3", {}, [4, 5]],
    ["types=item.*&types=cost.*&stream=team/a", {}, [1, 5]],
  ]) {
    const stream = await subscribe(`/events?${query}`, headers);
    await stream.through(5);
    expect(stream.ids(), query).toEqual(ids);
  }
});

test("pages join up, and say how far they looked when nothing matches", async () => {
  const { engine, ok } = await served(sqliteStore);
  await engine.append(spending(105));
  const first = await ok("/events");
  expect(first).toMatchObject({ next: "100", through: 100 });
  const second = await ok(`/events?after=${first.next}&limit=5`);
  expect(seqsOf([...first.rows, ...second.rows])).toEqual(range(1, 105));
  expect(second).toEqual({ rows: second.rows, through: 105, throughHash: second.rows.at(-1).hash });
  expect(await ok("/events?types=item.*")).toEqual({
    rows: [],
    through: 105,
    throughHash: second.throughHash,
  });
});

test("another store's cursor, or one past the head, is refused before a stream begins", async () => {
  const { engine, get, ok, outcome } = await served(sqliteStore);
  await engine.append(spending(2));
  const { storeId } = await engine.status();
  const other = (await (await (await sqliteStore.site()).open()).status()).storeId;
  for (const headers of [{}, streaming]) {
    expect(await get(`/events?after=1&storeId=${other}`, headers)).toMatchObject({
      status: 409,
      body: { error: { code: "conflict", details: { storeId } } },
    });
    expect(await get("/events?after=3", headers)).toMatchObject({
      status: 400,
      body: { error: { code: "invalid_input", details: { after: 3, head: 2 } } },
    });
  }
  expect(await outcome("/events", { ...streaming, "last-event-id": "3" })).toBe(
    "400 invalid_input",
  );
  expect(await ok(`/events?after=2&storeId=${storeId}`)).toMatchObject({ rows: [], through: 2 });
});

test("a stream gives what precedes a damaged event, then a failure, and ends", async () => {
  const { engine, site, errors, subscribe } = await served(sqliteStore);
  await engine.append(spending(3));
  await damageEvent(site, 2);
  const stream = await subscribe("/events");
  await stream.closed;
  expect(stream.ids()).toEqual([1]);
  expect(stream.messages.at(-1)).toEqual({
    event: "failure",
    data: JSON.stringify({ error: { code: "corrupt", message: "the store failed" } }),
  });
  expect(errors).toMatchObject([{ code: "corrupt" }]);
});

test("closing the engine ends its streams, and later requests are told to try again", async () => {
  const { engine, errors, get, subscribe } = await served(sqliteStore);
  const stream = await subscribe("/events");
  await engine.close();
  await stream.closed;
  expect(stream.response.complete).toBe(true);
  expect(await get("/events", streaming)).toMatchObject({
    status: 503,
    headers: { "retry-after": "1" },
    body: { error: { code: "closed" } },
  });
  expect(errors).toEqual([]);
});

test("CloudEvents are the same in a page and in a stream, with lawful attributes", async () => {
  const { engine, ok, subscribe } = await served(sqliteStore);
  const meta = { trace: "100% \u007f\u0085\uffff\u{1fffe}\n" };
  await engine.append(spent("a\nb", 5), { actor: "agent:a", meta });
  const [{ at }] = await collect(engine.events());
  const { rows } = await ok("/events?format=cloudevents");
  expect(rows).toEqual([
    {
      specversion: "1.0",
      id: `1-${(await engine.status()).hash.slice(0, 16)}`,
      source: `urn:uuid:${(await engine.status()).storeId}`,
      type: "cost.spent",
      subject: "team/a%0Ab",
      time: at,
      datacontenttype: "application/json",
      sequence: "0000000000000001",
      transactionend: "1",
      dataversion: 1,
      realm: "default",
      namespace: "default",
      actor: "agent:a",
      meta: expect.stringMatching(/^[ -~]+$/),
      data: { team: "a\nb", cents: 5 },
    },
  ]);
  expect(rows[0].source).toMatch(/^urn:uuid:[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/);
  expect(JSON.parse(rows[0].meta)).toEqual(meta);
  const stream = await subscribe("/events?format=cloudevents");
  await stream.through(1);
  expect(stream.events()).toEqual(rows);
});

test("an idle stream sends keep-alives, and loses no event among them", async () => {
  const { engine, subscribe } = await served(sqliteStore, { keepAliveMs: 5 });
  const stream = await subscribe("/events");
  const keepAlives = () => stream.messages.filter((message) => message[""] === "keep-alive").length;
  for (const seq of range(1, 3)) {
    await expect.poll(keepAlives).toBeGreaterThan(keepAlives() + 1);
    await engine.append(noted(seq));
  }
  await stream.through(3);
  expect(stream.ids()).toEqual([1, 2, 3]);
});

test("a page of large events ends early, and says where the next begins", async () => {
  const { engine, ok } = await served(sqliteStore);
  await engine.append(range(1, 6).map(() => noted("x".repeat(1_000_000))));
  const { rows, next } = await ok("/events");
  expect(seqsOf(rows)).toEqual(range(1, 5));
  expect(next).toBe("5");
});
