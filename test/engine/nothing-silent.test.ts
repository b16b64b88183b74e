// Input is used or refused, and work that fails is reported without being asked for.
import { defineCommand, defineEvent, defineJob, defineProjection, FinalError } from "foldwork";
import { connect } from "foldwork/client";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { allOperations } from "../../packages/engine/src/access/registry.ts";
import { createTables, typedSpend } from "../support/application.js";
import { range, record } from "../support/observe.ts";
import { Spent, spent } from "../support/spending.js";
import { collect, sqliteStore, stores } from "../support/stores.ts";

const invalid = (text) => ({ code: "invalid_input", message: expect.stringContaining(text) });

/** The paths of the schemas within one that pass the test. */
function find(schema, test, path, seen = new Set()) {
  if (!schema?._zod || seen.has(schema)) return [];
  const { def } = schema._zod;
  const within = (part, more = "") => find(part, test, path + more, new Set([...seen, schema]));
  return [
    ...(test(schema._zod) ? [path] : []),
    ...["innerType", "in", "out", "element", "valueType"].flatMap((key) => within(def[key])),
    ...(def.options ?? []).flatMap((part) => within(part)),
    ...Object.entries(def.shape ?? {}).flatMap(([name, part]) => within(part, `.${name}`)),
  ];
}

describe("in the catalogue", () => {
  test("every list is bounded, and stops at its first errors", () => {
    const isPlain = ({ def, traits }) => def.type === "array" && !traits.has("List");
    expect(find(z.object({ list: z.array(z.int()).optional() }), isPlain, "")).toEqual([".list"]);
    expect(allOperations().flatMap(({ name, input }) => find(input, isPlain, name))).toEqual([]);
  });

  test("no object drops a field that it does not know", () => {
    const drops = ({ def }) => def.type === "object" && def.catchall === undefined;
    expect(find(z.object({}), drops, "top")).toEqual(["top"]);
    expect(allOperations().flatMap(({ name, input }) => find(input, drops, name))).toEqual([]);
  });
});

describe("what would be ignored is refused", () => {
  const trigger = { kind: "interval", everyMs: 1000 };

  test.each(["actor", "meta"])("%s in an input, with where it goes", async (key) => {
    const engine = await (await sqliteStore.site()).open();
    await engine.items.create({ id: "a", title: "A" });
    const stamp = { [key]: "user:ceo" };
    const calls = [
      () => engine.items.create({ title: "B", ...stamp }),
      () => engine.items.update("a", stamp),
      () => engine.items.confirm("a", { owner: "host", ...stamp }, {}),
      () => engine.edges.link({ kind: "related", from: "a", to: "a", ...stamp }),
      () => engine.outbox.enqueue({ target: { backend: "b" }, ...stamp }),
      () => engine.mailboxes.signal("agent:a", { reason: "r", ...stamp }),
      () => engine.schedules.create({ trigger, target: { kind: "handler", name: "h" }, ...stamp }),
      () => engine.runs.start({ steps: [], ...stamp }),
      () => engine.limits.set({ group: "g", concurrency: 1, ...stamp }),
      () => engine.transaction((tx) => tx.items.create({ title: "B", ...stamp })),
      () => engine.append({ ...spent("core"), ...stamp }),
    ];
    const head = await engine.head();

    for (const call of calls)
      await expect(call(), String(call)).rejects.toMatchObject(invalid("pass it in the options"));
    expect(await engine.head()).toBe(head);
    await engine.items.update("a", { title: "C" }, stamp);
    expect((await collect(engine.events())).at(-1)).toMatchObject(stamp);
  });

  test("a field or an option that nothing reads", async () => {
    const engine = await (await sqliteStore.site()).open();
    const schema = z.object({});
    const calls = {
      '"at"': () => engine.append([{ ...spent("core"), at: "2021-01-01T00:00:00Z" }]),
      timeoutMs: () => engine.items.create({ title: "A" }, { timeoutMs: 5 }),
      '"signal"': () => engine.items.get("a", { signal: AbortSignal.abort() }),
      '"allRealms"': () => engine.items.list({}, { allRealms: true }),
      transactional: () => engine.consume({ name: "c", timeoutMs: 5 }, () => {}),
      '"upcasts"': () => defineEvent({ type: "t", schema, stream: () => "s", upcasts: {} }),
      '"role"': () => defineCommand({ name: "c", input: schema, role: "work", run() {} }),
    };

    for (const [text, call] of Object.entries(calls))
      await expect((async () => call())(), text).rejects.toMatchObject(invalid(text));
    expect(await Promise.all(["a"].map(engine.items.get))).toEqual([undefined]);
  });
});

describe.each(stores)("on $name", (store) => {
  test("onError gets each error that has no subscriber, with its source", async () => {
    const reported = [];
    const fail = (message) => () => {
      throw new FinalError(message);
    };
    const late = defineProjection({
      name: "late",
      version: 1,
      background: true,
      initial: () => ({}),
    }).on(Spent, { reduce: fail("reducer") });
    const engine = await (await store.site()).open({
      projections: [late],
      onError: ({ message }, source) => reported.push({ message, ...source }),
    });
    engine.workers.jobs({ owner: "w" }, [defineJob({ name: "j", run: fail("job") })]);
    engine.workers.schedules({ owner: "w" }, { h: fail("schedule") });
    engine.consume({ name: "plain", types: [Spent] }, fail("consumer"));
    engine.consume({ name: "split", types: [Spent], partitions: 2 }, fail("partition"));
    const heard = record(engine.consume({ name: "heard", types: [Spent] }, fail("heard")).errors);

    await engine.jobs.enqueue("j", null, { id: "a" });
    await engine.schedules.create({
      trigger: { kind: "interval", everyMs: 1000 },
      target: { kind: "handler", name: "h" },
    });
    await engine.append(spent("core"));

    await expect
      .poll(() => reported.toSorted((a, b) => a.name.localeCompare(b.name)))
      .toMatchObject([
        { kind: "worker", name: "jobs", subject: 'item "a"', message: "job" },
        { kind: "projection", name: "late", message: expect.stringContaining("reducer") },
        { kind: "consumer", name: "plain", message: "consumer" },
        { kind: "worker", name: "schedules", message: "schedule" },
        { kind: "consumer", name: "split", message: "partition" },
      ]);
    await expect.poll(() => heard.values).toMatchObject([{ message: "heard" }]);
  });

  test("a consumer outlasts a long outage by default, and shows its fault meanwhile", async () => {
    const site = await store.site();
    const engine = await site.open();
    let tries = 0;
    const consumer = engine.consume({ name: "mail" }, () => {
      if (++tries <= 8) throw new Error("the mail server is down");
    });
    const faultOf = async () => (await engine.consumers.list()).rows[0]?.fault;
    await engine.append(spent("core"));
    await expect.poll(faultOf).toMatchObject({ seq: 1, message: "the mail server is down" });

    await expect
      .poll(() => {
        site.clock.advance(4000);
        return tries;
      })
      .toBe(9);
    await consumer.waitFor(1);
    expect(await faultOf()).toBeNull();
  });

  test("an export names the application's tables that it leaves out", async () => {
    const site = await store.site();
    await site.open();
    const tables = await createTables(site);
    const engine = await site.open({ projections: [typedSpend(tables)] });
    await engine.append(spent("core"));

    const { omittedTables } = JSON.parse((await collect(engine.export()))[0]);

    expect(omittedTables).toContain(`${tables.prefix}people`);
    expect(omittedTables).not.toContain(`${tables.prefix}totals`);
  });
});

test("a schedule whose target is refused is reported", async () => {
  const errors = [];
  const engine = await (await sqliteStore.site()).open({
    onError: ({ message }) => errors.push(message),
  });
  await engine.schedules.create({
    id: "s",
    trigger: { kind: "interval", everyMs: 1e9 },
    target: { kind: "item", item: { title: "T", parent: "gone" } },
  });

  engine.workers.schedules({ owner: "w" });

  await expect.poll(() => errors).toEqual([expect.stringMatching(/"s" could not deliver.*"gone"/)]);
});

test("a misspelt key of a reducer, or of a client's worker, is refused", () => {
  const projection = defineProjection({ name: "p", version: 1, initial: () => ({}) });
  const client = connect({
    url: "http://127.0.0.1",
    fetch: () => Promise.reject(new Error("unused")),
  });

  expect(() => projection.on(Spent, { kye: () => "k", reduce() {} })).toThrow('"kye"');
  expect(() => client.workers.items({ timeoutMS: 5 }, () => {})).toThrow('"timeoutMS"');
});

test("by default errors are printed as plain text, and a flood of them is not", async () => {
  const printed = vi.spyOn(console, "error").mockImplementation(() => {});
  onTestFinished(() => printed.mockRestore());
  const engine = await (await sqliteStore.site()).open({ onError: undefined });
  await engine.items.createMany(range(1, 100).map((n) => ({ title: `\u001b[2J${n}` })));

  engine.workers.items({ owner: "w", concurrency: 10 }, ({ title }) => {
    throw new FinalError(title);
  });
  await expect.poll(async () => (await engine.items.counts()).failed).toBe(100);

  const lines = printed.mock.calls.flat();
  expect(lines).toHaveLength(11);
  expect(lines[0]).toMatch(/^foldwork: worker "items", item ".+": +\[2J1$/);
  expect(lines[10]).toContain("pass onError");
});
