// What a caller may do to its own work, and what its binding lets it do.
import { once } from "node:events";
import { describe, expect, test } from "vitest";
import { withTokens } from "../support/access.ts";
import { step } from "../support/runs.ts";
import { stores } from "../support/stores.ts";

const forbidden = { code: "forbidden" };

describe.each(stores)("over HTTP on $name", (store) => {
  test("a worker changes and unlinks what it holds or made, and nothing else", async () => {
    const { engine, caller } = await withTokens(store);
    const [a, b] = [await caller("agent:a", "work"), await caller("agent:b", "work")];
    await engine.items.create({ id: "gate", title: "Gate" });
    await engine.items.create({ id: "ship", title: "Ship", blockedBy: ["gate"] });
    await a.items.create({ id: "mine", title: "Mine", blockedBy: ["gate"] });
    await a.items.claim("gate", {});

    expect((await a.items.update("mine", { title: "Better" })).title).toBe("Better");
    await expect(b.items.update("mine", { title: "No" })).rejects.toMatchObject(forbidden);
    const edge = (from, to) => ({ kind: "blocks", from, to });
    await expect(a.edges.unlink(edge("gate", "ship"))).rejects.toMatchObject(forbidden);
    await a.edges.unlink(edge("gate", "mine"));
    await a.edges.link(edge("mine", "ship"));
    await expect(b.edges.unlink(edge("mine", "ship"))).rejects.toMatchObject(forbidden);
    await a.edges.unlink(edge("mine", "ship"));
    await b.items.claim("mine", {});
    await expect(a.items.update("mine", { title: "Mine again" })).rejects.toMatchObject(forbidden);
  });

  test("an observer's claims pass over its item, and it changes nothing of it", async () => {
    const { engine, caller } = await withTokens(store);
    const a = await caller("agent:a", "work");
    await engine.items.createMany([
      { id: "watched", title: "Watched", priority: "high" },
      { id: "other", title: "Other", assignedTo: "agent:a" },
    ]);
    await engine.attention.bind({ target: "agent:a", itemId: "watched", mode: "observe" });
    const { head } = await engine.status();
    for (const refused of [
      () => a.items.claim("watched", {}),
      () => a.items.comment("watched", "hello"),
      () => a.items.update("watched", { title: "Mine" }),
      () => a.items.create({ title: "Part", parent: "watched" }),
      () => a.edges.link({ kind: "blocks", from: "other", to: "watched" }),
      () => a.transaction([{ name: "items.claim", input: { id: "watched" } }]),
    ])
      await expect(refused()).rejects.toMatchObject(forbidden);
    expect((await engine.status()).head).toBe(head);
    expect((await a.items.ready()).rows.map(({ id }) => id)).toEqual(["other"]);
    expect((await a.items.claimNext({})).id).toBe("other");
    expect(await a.items.claimNext({ waitMs: 50 })).toBeUndefined();
  });

  test.each([
    ["close_if_policy_allows", "completed"],
    ["request_closure", "in_review"],
  ])(
    "a pursuer with the authority %s claims, and its finish gives %s",
    async (authority, status) => {
      const { engine, caller } = await withTokens(store);
      const a = await caller("agent:a", "work");
      await engine.items.create({ id: "x", title: "X" });
      await engine.attention.bind({ target: "agent:a", itemId: "x", mode: "pursue", authority });
      const { lease } = await a.items.claim("x", {});
      const closing = a.items.update("x", { autoClose: true }).then(
        () => "completed",
        () => "in_review",
      );
      expect(await closing).toBe(status);
      expect((await a.items.finish("x", { token: lease.token })).status).toBe(status);
    },
  );

  test("runs, a backend and a binding are closed to a worker until they are exposed", async () => {
    const expose = { runs: ["report"], outbox: ["mail"], attention: true };
    for (const isOpen of [false, true]) {
      const { engine, caller } = await withTokens(store, isOpen ? { expose } : {});
      const [a, b] = [await caller("agent:a", "work"), await caller("agent:b", "work")];
      await engine.items.create({ id: "x", title: "X" });
      const { id } = await engine.attention.bind({
        target: "agent:a",
        itemId: "x",
        mode: "review",
      });
      for (const name of ["report", "payroll"])
        await engine.runs.start({ id: name, name, steps: [step("one")] });
      const { lease } = await engine.runs.claim("payroll", { owner: "host" });
      const [{ dispatchId }] = await engine.runs.prepare("payroll", { token: lease.token });

      const outcomes = await Promise.all(
        [
          a.runs.claim("report", {}),
          a.outbox.enqueue({ target: { backend: "mail" } }),
          a.attention.act(id).addEvidence({ text: "seen" }),
          a.runs.claim("payroll", {}),
          a.runs.observe(dispatchId, { kind: "succeeded" }),
          a.runs.cancel("report"),
          a.outbox.enqueue({ target: { backend: "bank" } }),
          b.attention.act(id).addEvidence({ text: "seen" }),
        ].map((call) =>
          call.then(
            () => "done",
            ({ code }) => code,
          ),
        ),
      );
      expect(outcomes).toEqual([
        ...Array(3).fill(isOpen ? "done" : "forbidden"),
        ...Array(5).fill("forbidden"),
      ]);
    }
  });

  test("a worker whose token is revoked stops its handler", async () => {
    const { engine, caller } = await withTokens(store);
    const a = await caller("agent:a", "work");
    await engine.items.create({ id: "x", title: "X" });
    const reasons = [];
    const worker = a.workers.items({ leaseMs: 600_000 }, async (_, { signal }) => {
      await engine.tokens.revoke("agent:a");
      await once(signal, "abort");
      reasons.push(signal.reason.code);
    });
    worker.errors.subscribe(() => {});
    await expect.poll(() => reasons, { timeout: 10_000 }).toEqual(["lease_lost"]);
    await worker.stop();
  });

  test("a caller counts unfinished tasks, and waits for them", async () => {
    const { engine, caller } = await withTokens(store);
    const reader = await caller("reader", "read");
    for (const key of ["a", "b"]) await engine.outbox.enqueue({ key, target: { backend: "mail" } });
    expect(await reader.outbox.unfinished(["a", "b", "b", "unknown"])).toBe(2);
    await expect(reader.outbox.settled(["a"], { timeoutMs: 30 })).rejects.toMatchObject({
      code: "aborted",
    });
    const waiting = reader.outbox.settled(["a", "b"]);
    for (const { key, lease } of await engine.outbox.claim({ owner: "host", limit: 2 }))
      await engine.outbox.complete(key, { token: lease.token });
    await waiting;
    expect(await reader.outbox.unfinished(["a", "b"])).toBe(0);
  });
});
