import { defineCommand, defineEvent, defineJob, defineProjection, defineRecords } from "foldwork";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { describeOperations } from "../../packages/engine/src/api/catalogue/describe.ts";
import { posting, withTokens } from "../support/access.ts";
import { clientOf, served } from "../support/http.ts";
import { collect, sqliteStore, stores } from "../support/stores.ts";

const Noted = defineEvent({ type: "noted", schema: z.string(), stream: (text) => `note/${text}` });
const own = defineProjection({ name: "own", version: 1, initial: () => ({}) }).on(Noted, {
  reduce() {},
});
const definitions = {
  projections: [own],
  records: [defineRecords({ name: "own", schema: z.unknown() })],
};
const catalogue = describeOperations().map((one) => ({
  ...one,
  name: one.name.replace("{name}", "own"),
}));

const isLocalOnly = (name) => /^(tokens|retention)\./.test(name);

/** Written out, so that a new command is refused to these roles until someone has thought about it. */
const mayWrite = {
  read: /^$/,
  review: /^(items\.(addEvidence|comment|confirm|reject)|workers\.(heartbeat|leave))$/,
  work: new RegExp(
    `^(${[
      "items\\.(create|createMany|addEvidence|comment|claim|claimNext|claimMany|renew|release|fail|finish|submit|update|block|close|escalate)",
      "jobs\\.(enqueue|enqueueMany|claim|signal)",
      "workers\\.(heartbeat|leave)",
      "edges\\.(link|unlink)|telemetry\\.report|attention\\.act\\.\\w+",
      "runs\\.(claim|claimNext|renew|release|prepare|recordReceipt|observe)",
      "mailboxes\\.(signal|claim|claimNext|bind|renew|release|fail|complete)",
      "outbox\\.(enqueue|enqueueIfAbsent|claim|renew|release|fail|complete)",
      "schedules\\.(claim|dispatch|accept|renew|release|fail|complete)",
    ].join("|")})$`,
  ),
  admin: /./,
};

describe("every operation in the catalogue", () => {
  // Rights are checked before the input, so an input that nothing takes tells the two apart.
  const probe = { "not a field": true, id: "a", bindingId: "", target: { backend: "mail" } };

  test.each(Object.keys(mayWrite))("is open to the role %s only if that is meant", async (role) => {
    const { engine, caller } = await withTokens(
      sqliteStore,
      {
        expose: {
          projections: ["own"],
          outbox: ["mail"],
          handlers: ["report"],
          runs: ["report"],
          attention: true,
        },
      },
      definitions,
    );
    const { post } = await caller("agent:a", role);
    const head = await engine.head();
    for (const { name, kind } of catalogue) {
      const allowed =
        kind === "query"
          ? name !== "consumers.list" || role === "admin"
          : mayWrite[role].test(name);
      const expected = isLocalOnly(name)
        ? "404 not_found"
        : allowed
          ? "400 invalid_input"
          : "403 forbidden";
      expect((await post(name, probe)).outcome, name).toBe(expected);
      const inside = await post("transaction", { operations: [{ name, input: probe }] });
      expect(inside.outcome, name).toBe(role === "read" ? "403 forbidden" : expected);
    }
    expect(await engine.head()).toBe(head);
  });

  test("is closed to another realm's token, a revoked one and an expired one", async () => {
    const { site, engine, caller } = await withTokens(sqliteStore, {}, definitions);
    const other = await caller("other", "admin", { realm: "other" });
    const gone = [
      await caller("revoked", "admin"),
      await caller("expired", "admin", { expiresAt: new Date(site.clock() + 1) }),
    ];
    await engine.tokens.revoke("revoked");
    site.clock.advance(1);
    for (const { name } of catalogue) {
      expect((await other.post(`${name}?realm=default`, {})).outcome, name).toBe("403 forbidden");
      expect((await other.post(name, { allRealms: true })).outcome, name).toBe("403 forbidden");
      expect(
        (await other.post("transaction", { operations: [{ name, input: { allRealms: true } }] }))
          .outcome,
        name,
      ).toBe("403 forbidden");
      for (const { post } of gone)
        expect((await post(name, {})).outcome, name).toBe("401 unauthorized");
    }
  });

  test("that writes is closed to a grant without a role", async () => {
    const { url } = await served(
      sqliteStore,
      { authorize: () => ({ allRealms: true }) },
      definitions,
    );
    for (const { name } of catalogue.filter(({ kind }) => kind === "command")) {
      expect((await posting(url, "")(name, {})).status, name).toBe(isLocalOnly(name) ? 404 : 403);
    }
    expect((await posting(url, "")("items.list", {})).body).toEqual({ rows: [], seq: 0 });
  });
});

describe.each(stores)("callers on $name", (store) => {
  const forbidden = { code: "forbidden" };

  test("cannot end each other's leases, whatever token they show", async () => {
    const { engine, caller } = await withTokens(store, { expose: { outbox: ["mail"] } });
    const [a, b, admin] = [
      await caller("agent:a", "work"),
      await caller("agent:b", "work"),
      await caller("root", "admin"),
    ];
    await a.items.createMany([
      { id: "held", title: "A" },
      { id: "free", title: "B" },
    ]);
    await a.mailboxes.signal("agent:a", { reason: "news" });
    await admin.outbox.enqueue({ key: "task", target: { backend: "mail" } });
    const { token } = (await a.items.claim("held", { owner: "agent:b" })).lease;
    const mailbox = await a.mailboxes.claim("agent:a", {});
    const [task] = await a.outbox.claim({});
    for (const thief of [b, admin]) {
      for (const method of ["finish", "fail", "release", "submit", "block", "close"]) {
        await expect(thief.items[method]("held", { token }), method).rejects.toMatchObject(
          forbidden,
        );
      }
      await expect(
        thief.mailboxes.complete("agent:a", { token: mailbox.lease.token }),
      ).rejects.toMatchObject(forbidden);
      await expect(
        thief.outbox.complete("task", { token: task.lease.token }),
      ).rejects.toMatchObject(forbidden);
    }
    for (const id of ["held", "free"]) {
      await expect(b.items.update(id, { title: "Mine" })).rejects.toMatchObject(forbidden);
      await expect(b.items.close(id, { status: "cancelled" })).rejects.toMatchObject(forbidden);
    }
    await expect(a.items.block("held", { token, cascade: true })).rejects.toMatchObject(forbidden);
    await expect(a.items.close("held", { force: true })).rejects.toMatchObject(forbidden);
    expect(await a.items.update("held", { title: "Mine" })).toMatchObject({
      title: "Mine",
      owner: "agent:a",
    });
    await admin.items.release("held", { force: true });
    await expect(a.items.close("held", { token })).rejects.toMatchObject({ code: "lease_lost" });
    expect((await engine.items.get("held")).status).toBe("open");
  });

  test("act under their own names, whatever they say", async () => {
    const { engine, caller } = await withTokens(store);
    const reviewer = await caller("agent:r", "review");
    await engine.items.create({ id: "a", title: "A", completion: "principal" });
    const after = await engine.head();
    expect(
      await reviewer.items.confirm("a", { owner: "principal:ada" }, { actor: "principal:ada" }),
    ).toMatchObject({ confirmedBy: ["agent:r"] });
    expect(
      await reviewer.items.addEvidence("a", { text: "fine", author: "principal:ada" }),
    ).toMatchObject({ author: "agent:r" });
    expect(new Set((await collect(engine.events({ after }))).map(({ actor }) => actor))).toEqual(
      new Set(["agent:r"]),
    );
    expect(
      (await reviewer.post("items.confirm", { id: "a", actor: "principal:ada" })).outcome,
    ).toBe("400 invalid_input");
  });

  test("each have their own request ids, and a claim that finds nothing records none", async () => {
    const { engine, caller } = await withTokens(store, { expose: { outbox: ["mail"] } });
    const [a, b] = [await caller("agent:a", "work"), await caller("agent:b", "work")];
    const head = await engine.head();
    expect(await a.items.claimNext({ requestId: "r" })).toBeUndefined();
    expect(await a.outbox.claim({})).toEqual([]);
    expect(await engine.head()).toEqual(head);
    const first = await a.items.create({ title: "A", requestId: "r" });
    expect(await a.items.create({ title: "A", requestId: "r" })).toEqual(first);
    expect(await b.request("r")).toBeUndefined();
    expect((await b.items.create({ title: "A", requestId: "r" })).id).not.toBe(first.id);
    await expect(a.items.create({ title: "B", requestId: "r" })).rejects.toMatchObject({
      code: "conflict",
    });
  });

  test("send several operations as one transaction", async () => {
    const { engine, caller } = await withTokens(store);
    const { transaction } = await caller("agent:a", "work");
    const create = (id) => ({ name: "items.create", input: { id, title: id } });
    await expect(transaction([create("a"), create("a")])).rejects.toMatchObject({
      code: "conflict",
      details: { index: 1 },
    });
    const calls = [
      create("a"),
      { name: "items.claimNext" },
      { name: "items.get", input: { id: "b" } },
    ];
    const results = await transaction(calls, { requestId: "t" });
    expect(results).toMatchObject([{ id: "a" }, { owner: "agent:a" }, null]);
    expect(await transaction(calls, { requestId: "t" })).toEqual(results);
    await expect(transaction([create("b")], { requestId: "t" })).rejects.toMatchObject({
      code: "conflict",
    });
    expect(await engine.items.counts()).toMatchObject({ in_progress: 1, open: 0 });
  });

  test("lose their streams and waits when their token is revoked, and the log never has its secret", async () => {
    const { site, engine, caller, url } = await withTokens(store);
    const a = await caller("agent:a", "work");
    const stream = await clientOf(url, { authorization: `Bearer ${a.token}` }).subscribe("/events");
    const waiting = a.post("items.claimNext", { waitMs: 60_000 });
    await a.items.readyCount();
    await (await site.open()).tokens.revoke("agent:a");
    await stream.closed;
    expect((await waiting).outcome).toBe("401 unauthorized");
    expect((await collect(engine.export())).join("")).not.toContain(a.token);
    expect((await engine.verify()).differences).toEqual([]);
  });
});

test("the user's commands, jobs and projections are reachable once they are exposed", async () => {
  const note = (name, right?) =>
    defineCommand({
      name,
      right,
      input: z.string(),
      run: ({ emit }, text) => emit(Noted.of(text)).then(() => text),
    });
  const mail = defineJob({
    name: "mail",
    input: z.object({ to: z.string() }),
    retry: { maxAttempts: 2 },
    run() {},
  });
  const expose = { commands: [note("open", "work"), note("guarded")], jobs: [mail] };
  const { caller } = await withTokens(sqliteStore, { expose }, definitions);
  const [a, admin] = [await caller("agent:a", "work"), await caller("root", "admin")];
  expect(await a.execute("open", "hi")).toBe("hi");
  expect(await admin.execute("guarded", "ho")).toBe("ho");
  expect(await a.jobs.enqueue(mail, { to: "b" })).toMatchObject({ retry: { maxAttempts: 2 } });
  for (const [name, input, outcome] of [
    ["commands.guarded", '"hi"', "403 forbidden"],
    ["commands.other", '"hi"', "404 not_found"],
    ["jobs.enqueue", { job: "mail", input: {} }, "400 invalid_input"],
    ["jobs.enqueue", { job: "refund" }, "403 forbidden"],
    ["jobs.claim", { jobs: ["refund"] }, "403 forbidden"],
    ["projections.own.count", {}, "404 not_found"],
  ]) {
    expect((await a.post(name, input)).outcome, name).toBe(outcome);
  }
  expect(await admin.projection(own).count()).toBe(2);
});

test("a grant that is narrowed to streams or types gets those events, and no other route", async () => {
  const { engine, ok, outcome } = await served(sqliteStore, {
    authorize: () => ({ streams: ["item/a*"], types: ["*.created"] }),
  });
  for (const id of ["a1", "b", "a2"]) await engine.items.create({ id, title: id });
  expect((await ok("/events")).rows.map(({ type, data }) => `${type} ${data.id}`)).toEqual([
    "item.created a1",
    "item.created a2",
  ]);
  expect((await ok("/events?stream=item/b")).rows).toEqual([]);
  for (const path of ["/", "/items/a1", "/status", "/metrics", "/openapi.json"])
    expect(await outcome(path), path).toBe("403 forbidden");
});
