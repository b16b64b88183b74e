// Round trips do not depend on the machine, so they are counted here and not timed.

import { defineEvent, defineJob, defineProjection } from "foldwork";
import pg from "pg";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { range } from "../support/observe.ts";
import { postgresStore } from "../support/stores.ts";
import { onPostgres } from "./support.ts";

/** A trip begins with a statement that is sent while its connection awaits no answer. */
async function tripsOf(work) {
  const { query } = pg.Client.prototype;
  const unanswered = new Map();
  let trips = 0;
  const spy = vi.spyOn(pg.Client.prototype, "query").mockImplementation(function (...parts) {
    const add = (by) => unanswered.set(this, (unanswered.get(this) ?? 0) + by);
    if (!unanswered.get(this)) trips++;
    add(1);
    return query.apply(this, parts).finally(() => add(-1));
  });
  await work().finally(() => spy.mockRestore());
  return trips;
}

const Noted = defineEvent({
  type: "note.made",
  schema: z.object({ id: z.string() }),
  stream: ({ id }) => id,
});
const notes = defineProjection({ name: "notes", version: 1, initial: () => ({ count: 0 }) }).on(
  Noted,
  {
    reduce: (row) => void row.count++,
  },
);
const job = defineJob({ name: "mail", run() {} });
const owner = "agent:a";

/** Two engines on a store that has rows on both sides of every key that the tests use. */
async function twoEngines() {
  const site = await postgresStore.site();
  const [engine, other] = [
    await site.open({ projections: [notes] }),
    await site.open({ projections: [notes] }),
  ];
  await other.items.createMany([..."abcdefxyz"].map((id) => ({ id, title: id })));
  await other.items.create({ id: "zz", title: "Last", blockedBy: ["z"] });
  await other.jobs.enqueueMany(job, [{}, {}, {}]);
  await other.append([Noted.of({ id: "a" }), Noted.of({ id: "z" })]);
  await engine.items.claimNext({ owner, leaseMs: 60_000 });
  return { site, engine, other };
}

onPostgres("round trips", () => {
  const commands = {
    create: ({ items }, options) => items.create({ title: "New", ...options }),
    "create with an id": ({ items }, options) =>
      items.create({ id: "m-7", title: "New", ...options }),
    update: ({ items }, options) => items.update("x", { title: "Other", ...options }),
    claim: ({ items }, options) => items.claim("y", { owner, ...options }),
    claimNext: ({ items }, options) => items.claimNext({ owner, leaseMs: 60_000, ...options }),
    close: ({ items }, options) => items.close("x", options),
    signal: ({ mailboxes }, options) => mailboxes.signal(owner, { reason: "review", ...options }),
    append: (engine, options) => engine.append(Noted.of({ id: "m" }), options),
  };
  for (const [name, command] of Object.entries(commands)) {
    test(`${name} takes at most two with its rows not cached`, async () => {
      const { engine } = await twoEngines();
      expect(await tripsOf(() => command(engine))).toBeLessThanOrEqual(2);
    });

    test(`${name} takes two with a requestId, after another process wrote`, async () => {
      const { engine, other } = await twoEngines();
      await other.items.claimNext({ owner: "agent:b", leaseMs: 60_000 });
      expect(await tripsOf(() => command(engine, { requestId: "once" }))).toBe(2);
    });
  }

  test("a lone engine's built-in commands take one each, and so does a refusal", async () => {
    const { items, jobs, mailboxes, append } = await (await postgresStore.site()).open({
      projections: [notes],
    });
    async function round() {
      let held;
      const commands = [
        () => items.create({ title: "New" }),
        async () => {
          held = await items.claimNext({ owner, leaseMs: 60_000 });
        },
        () =>
          expect(items.renew(held.id, { token: 1, leaseMs: 1000 })).rejects.toMatchObject({
            code: "lease_lost",
          }),
        () => items.close(held.id, { token: held.lease.token }),
        () => jobs.enqueue(job),
        () => mailboxes.signal(owner, { reason: "review" }),
        () => append(Noted.of({ id: "m" })),
      ];
      const trips = [];
      for (const command of commands) trips.push(await tripsOf(command));
      return trips;
    }
    await round();
    await round();
    expect(await round()).toEqual([1, 1, 1, 1, 1, 1, 1]);
  });

  test("a wrong assumption costs at most two more, and none is made while another process writes", async () => {
    const { engine, other } = await twoEngines();
    const create = (on) => on.items.create({ title: "New" });
    for (const _ of range(1, 5)) await create(engine);
    const trips = [];
    for (const _ of range(1, 4)) {
      await create(other);
      trips.push(await tripsOf(() => create(engine)));
    }
    expect(trips[0]).toBeLessThanOrEqual(4);
    expect(trips.slice(1)).toEqual([2, 2, 2]);
  });

  test("an engine's first create, with three blockers, takes at most four", async () => {
    const engine = await (await twoEngines()).site.open();
    const create = () => engine.items.create({ title: "New", blockedBy: ["b", "c", "x"] });
    expect(await tripsOf(create)).toBeLessThanOrEqual(4);
  });

  test("a get takes one, and sees what another process wrote", async () => {
    const { engine, other } = await twoEngines();
    await other.items.update("x", { title: "Changed" });
    const gets = [
      async () => expect((await engine.items.get("x")).title).toBe("Changed"),
      async () => expect(await engine.items.get("w")).toBeUndefined(),
      async () => expect(await engine.projection(notes).get("a")).toEqual({ count: 1 }),
    ];
    for (const get of gets) expect(await tripsOf(get)).toBe(1);
  });

  test("a get of a large row gives all of it", async () => {
    const { engine, other } = await twoEngines();
    const data = "é".repeat(100_000);
    await other.items.update("x", { data });
    expect((await engine.items.get("x")).data).toBe(data);
    expect((await engine.items.close("x")).data).toBe(data);
  });

  const thousand = range(1, 1000);

  test("closing a blocker of 1,000 items takes at most 30", async () => {
    const { engine, other } = await twoEngines();
    await other.items.createMany(thousand.map(() => ({ title: "Waits", blockedBy: ["x"] })));
    const before = await engine.items.readyCount();
    expect(await tripsOf(() => engine.items.close("x"))).toBeLessThanOrEqual(30);
    expect(await engine.items.readyCount()).toBe(before + 999);
  });

  test("ticking 1,000 schedules takes at most 30, the second time too", async () => {
    const { site, engine, other } = await twoEngines();
    const trigger = { kind: "interval", everyMs: 60_000 };
    const target = { kind: "item", item: { title: "Due" } };
    await Promise.all(
      thousand.map((at) =>
        other.schedules.create({ id: `s${at}`, trigger, target, overlap: "allow" }),
      ),
    );
    for (const one of [engine, other]) {
      const tick = async () =>
        expect(await one.schedules.tick()).toMatchObject({ delivered: 1000 });
      expect(await tripsOf(tick)).toBeLessThanOrEqual(30);
      site.clock.advance(60_000);
    }
  });

  test("importing a chain of 1,000 between the items of another takes at most 30", async () => {
    const { engine, other } = await twoEngines();
    const chain = (end) =>
      thousand.map((at) => ({
        id: `n${at}${end}`,
        title: "Link",
        blockedBy: at > 1 ? [`n${at - 1}${end}`] : [],
      }));
    await other.items.import(chain("a"));
    const add = async () => expect((await engine.items.import(chain("b"))).edges).toBe(999);
    expect(await tripsOf(add)).toBeLessThanOrEqual(30);
  });
});
