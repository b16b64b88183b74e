// What a role can reach, how long its leases last, and what an approval covers.
import { defineJob } from "foldwork";
import { describe, expect, test } from "vitest";
import { withTokens } from "../support/access.ts";
import { step } from "../support/runs.ts";
import { collect, stores } from "../support/stores.ts";

const forbidden = { code: "forbidden" };
const hour = 3_600_000;

/** One piece of work of each kind, and how to claim, read and release it. */
async function fill(engine) {
  await engine.items.create({ id: "a", title: "A" });
  await engine.mailboxes.signal("agent:m", { reason: "news" });
  await engine.outbox.enqueue({ key: "k", target: { backend: "mail" } });
  await engine.schedules.create({
    id: "s",
    trigger: { kind: "interval", everyMs: 9 * hour },
    target: { kind: "handler", name: "report" },
  });
  await engine.runs.start({ id: "r", steps: [step("one")] });
}
const claimAll = async (api, options = {}) => {
  const claim = { owner: "x", ...options };
  await api.items.claim("a", claim);
  await api.mailboxes.claim("agent:m", claim);
  await api.outbox.claim(claim);
  await api.schedules.claim(claim);
  await api.runs.claim("r", claim);
};
const leasesOf = async (engine) =>
  [
    await engine.items.get("a"),
    await engine.mailboxes.get("agent:m"),
    await engine.outbox.get("k"),
    (await engine.schedules.occurrences({ scheduleId: "s" })).rows.find(({ key }) => key === "s/1"),
    await engine.runs.get("r"),
  ].map(({ lease }) => lease);

describe.each(stores)("on $name", (store) => {
  test("the role work changes no job that is not exposed, by any command or field", async () => {
    const { engine, caller } = await withTokens(store, { expose: { jobs: ["open"] } });
    const agent = await caller("agent:a", "work");
    await agent.items.create({ id: "mine", title: "Mine" });
    const tries = (id) => ({
      signal: () => agent.jobs.signal(id, "approved", true),
      comment: () => agent.items.comment(id, "hello"),
      block: () => agent.edges.link({ kind: "blocks", from: "mine", to: id }),
      "give a child": () => agent.items.create({ title: "Child", parent: id }),
      "give a job as a child": () => agent.jobs.enqueue("open", null, { parent: id }),
      "give a child in a batch": () =>
        agent.transaction([
          { name: "items.createMany", input: { items: [{ title: "C", parent: [id] }] } },
        ]),
      supersede: () => agent.edges.link({ kind: "supersedes", from: "mine", to: id }),
      "give a parent": async () =>
        agent.edges.link({
          kind: "parent",
          from: id,
          to: (await engine.items.create({ title: "P" })).id,
        }),
    });
    for (const job of ["closed", "open"]) await engine.jobs.enqueue(job, null, { id: job });

    for (const [what, call] of Object.entries(tries("closed")))
      await expect(call(), what).rejects.toMatchObject(forbidden);
    expect((await engine.items.history("closed")).rows.map(({ type }) => type)).toEqual([
      "item.created",
      "item.ready",
    ]);
    for (const call of Object.values(tries("open"))) await call();
    expect(await agent.items.create({ title: "Waits", blockedBy: ["closed"] })).toMatchObject({
      status: "open",
    });
  });

  test("the role work claims tasks and occurrences only for what is exposed", async () => {
    const { engine, caller } = await withTokens(store, {
      expose: { outbox: ["mail"], handlers: ["other"] },
    });
    const agent = await caller("agent:a", "work");
    await engine.outbox.enqueue({ key: "charge", target: { backend: "bank" } });
    await fill(engine);

    await expect(agent.outbox.claim({ backend: "bank" })).rejects.toMatchObject(forbidden);
    await expect(agent.schedules.claim({ handlers: ["report"] })).rejects.toMatchObject(forbidden);
    expect(await agent.schedules.claim({})).toEqual([]);
    expect(await agent.outbox.claim({})).toMatchObject([{ key: "k" }]);
  });

  test("a token that is revoked loses its leases of every kind, and others keep theirs", async () => {
    const { engine, caller } = await withTokens(store);
    const [acme, other] = [engine.scope({ realm: "acme" }), engine.scope({ realm: "other" })];
    for (const scope of [acme, other]) await fill(scope);
    await claimAll((await caller("gone", "admin")).scope({ realm: "acme" }));
    await claimAll(await caller("stays", "admin", { realm: "other" }));

    await engine.tokens.revoke("gone");

    expect(await leasesOf(acme)).toEqual(Array(5).fill(null));
    expect(await leasesOf(other)).toMatchObject(Array(5).fill({ owner: "stays" }));
    expect((await acme.items.get("a")).attempts).toBe(0);
  });

  test("no lease outlasts the token that took or renewed it", async () => {
    const { engine, site, caller } = await withTokens(store);
    await fill(engine);
    const expiresAt = new Date(site.clock() + hour).toISOString();
    const brief = await caller("brief", "admin", { expiresAt });

    await claimAll(brief);
    await brief.items.renew("a", {
      token: (await engine.items.get("a")).lease.token,
      leaseMs: 99 * hour,
    });

    expect(await leasesOf(engine)).toMatchObject(Array(5).fill({ expiresAt }));
  });

  test("an admin frees a lease of any kind, and the role work cannot", async () => {
    const { engine, caller } = await withTokens(store);
    await fill(engine);
    await claimAll(engine);
    const [admin, agent] = [await caller("op", "admin"), await caller("agent:a", "work")];

    for (const [module, id] of Object.entries({
      items: "a",
      mailboxes: "agent:m",
      outbox: "k",
      schedules: "s/1",
      runs: "r",
    })) {
      await expect(agent[module].release(id, { force: true }), module).rejects.toMatchObject(
        forbidden,
      );
      await admin[module].release(id, { force: true });
    }

    expect(await leasesOf(engine)).toEqual(Array(5).fill(null));
  });

  test.each([
    [{ title: "Pay Eve" }, "in_review"],
    [{ description: "to Eve" }, "in_review"],
    [{ mergeData: { cents: 9999 } }, "in_review"],
    [{ refs: [{ kind: "account", id: "eve" }] }, "in_review"],
    [{ priority: "high" }, "completed"],
  ])("after the change %j, a confirmed item ends as %s", async (patch, status) => {
    const { items } = await (await store.site()).open();
    await items.create({
      id: "pay",
      title: "Pay Bob",
      data: { cents: 10 },
      completion: "principal",
    });
    await items.confirm("pay", { owner: "principal:ada" });
    const { token } = (await items.claim("pay", { owner: "agent:a" })).lease;

    const { confirmedBy } = await items.update("pay", patch);

    expect(confirmedBy).toEqual(status === "completed" ? ["principal:ada"] : []);
    expect((await items.finish("pay", { token })).status).toBe(status);
  });

  test("a job whose input is replaced loses its confirmations", async () => {
    const { items, jobs } = await (await store.site()).open();
    const pay = defineJob({ name: "pay", run() {} });
    const options = { completion: "host", dedupe: { key: "k", mode: "replace" } };
    const { id } = await jobs.enqueue(pay, 10, options);
    await items.confirm(id, { owner: "host" });

    expect(await jobs.enqueue(pay, 9999, options)).toMatchObject({ id, confirmedBy: [] });
  });

  test("work can neither hold a job up through its ancestors nor report on it, unless it is exposed", async () => {
    const { engine, caller } = await withTokens(store);
    const client = await caller("agent:a", "work");
    await engine.items.createMany([
      { id: "top", title: "T" },
      { id: "mid", title: "M", parent: "top" },
    ]);
    await engine.jobs.enqueue("charge", 1, { id: "job", parent: "mid" });
    await client.items.create({ id: "never", title: "N" });

    for (const edge of [
      { kind: "blocks", from: "never", to: "top" },
      { kind: "parent", from: "top", to: "never" },
    ])
      await expect(client.edges.link(edge)).rejects.toMatchObject(forbidden);
    const report = { generation: 1, id: "p", payload: 1 };
    await expect(client.telemetry.report({ ...report, subject: "job" })).rejects.toMatchObject(
      forbidden,
    );
    expect(await client.telemetry.report({ ...report, subject: "top" })).toEqual({ stored: true });
    expect((await engine.items.explain("job")).ready).toBe(true);
  });

  test("a consumer of all realms is not the realm default's to reset or to erase", async () => {
    const engine = await (await store.site()).open();
    await engine.items.create({ title: "A" });
    const consumer = engine.consume({ name: "billing", allRealms: true }, () => {});
    await consumer.waitFor();
    await consumer.stop();
    const { consumers } = engine.scope({ realm: "default" });

    await expect(consumers.reset("billing", { to: "head" })).rejects.toMatchObject(forbidden);
    await expect(consumers.remove("billing")).rejects.toMatchObject(forbidden);
    expect((await engine.eraseRealm("default")).consumers).toBe(0);
    expect((await engine.consumers.list()).rows).toMatchObject([{ name: "billing" }]);
  });

  test("a token that was revoked after the point of an export holds nothing in the restored store", async () => {
    const { engine, caller } = await withTokens(store);
    const client = await caller("agent:a", "work");
    await engine.items.create({ id: "a", title: "A" });
    await client.items.claim("a", {});
    const seq = await engine.head();
    await engine.tokens.revoke("agent:a");
    const copy = await (await store.site()).open();

    await copy.restore(await collect(engine.export({ at: { seq } })));

    expect(await copy.items.get("a")).toMatchObject({ status: "open", lease: null });
  });

  test("a job's replacement brings its policy along", async () => {
    const { jobs } = await (await store.site()).open();
    const dedupe = { key: "k", mode: "replace" };
    await jobs.enqueue("refund", 5, { dedupe });

    const replaced = await jobs.enqueue("refund", 5000, { dedupe, completion: "principal" });

    expect(replaced).toMatchObject({ input: 5000, completion: { kind: "principal" } });
    await expect(
      jobs.enqueue("refund", 6000, { dedupe, completion: "host" }),
    ).rejects.toMatchObject({ code: "illegal_transition" });
  });

  test("rewording a completed item voids its confirmations too", async () => {
    const { items } = await (await store.site()).open();
    await items.create({ id: "a", title: "Pay 5", completion: "host" });
    await items.confirm("a", { owner: "host" });
    await items.close("a");

    const changed = await items.update("a", { title: "Pay 5000", includeFinished: true });

    expect(changed).toMatchObject({ status: "completed", confirmedBy: [] });
  });

  test("erasing a realm revokes its tokens, and an export of the past keeps later revocations", async () => {
    const engine = await (await store.site()).open();
    const secrets = [];
    for (const [name, realm] of [
      ["a", "acme"],
      ["b", "other"],
      ["c", "other"],
    ])
      secrets.push((await engine.tokens.add(name, { role: "read", realm })).token);
    const namesOn = async (one) =>
      (await Promise.all(secrets.map(one.tokens.verify))).map((grant) => grant?.name);
    const seq = await engine.head();
    await engine.tokens.revoke("b");
    const copy = await (await store.site()).open();

    await copy.restore(await collect(engine.export({ at: { seq } })));
    await engine.eraseRealm("acme");

    expect(await namesOn(copy)).toEqual(["a", undefined, "c"]);
    expect((await copy.verify()).ok).toBe(true);
    expect(await namesOn(engine)).toEqual([undefined, undefined, "c"]);
  });
});
