// What one owner leaves for the next.
import { describe, expect, test } from "vitest";
import { stores } from "../support/stores.ts";

describe.each(stores)("handing work over on $name", (store) => {
  const opened = async () => {
    const site = await store.site();
    return { clock: site.clock, ...(await site.open()) };
  };

  test("a worker that waits takes an item when it is assigned to it, in any namespace", async () => {
    const engine = await (await store.site()).open();
    const team = engine.scope({ namespace: "team" });
    await team.items.create({ id: "x", title: "X", assignedTo: "agent:b", requires: ["go"] });
    const claim = { owner: "agent:a", skills: ["go"], allNamespaces: true };
    expect(await engine.items.claimNext(claim)).toBeUndefined();
    await expect(team.items.claim("x", { owner: "agent:a", skills: ["go"] })).rejects.toThrow(
      'it is assigned to "agent:b"',
    );
    const waiting = engine.items.claimNext({ ...claim, waitMs: 10_000 });
    await team.items.update("x", { assignedTo: "agent:a" });
    expect((await waiting).id).toBe("x");
  });

  test("the context tells of each setback, and of a result that came too early", async () => {
    const { items, edges, clock } = await opened();
    await items.create({ id: "x", title: "X", completion: "host" });
    const claim = async (owner) => {
      clock.advance(3_600_000);
      return { token: (await items.claim("x", { owner, leaseMs: 1000 })).lease.token };
    };
    await items.fail("x", { ...(await claim("agent:a")), reason: "no disk" });
    await claim("agent:b");
    await items.finish("x", { ...(await claim("agent:c")), output: { branch: "fix" } });
    await items.reject("x", { reason: "add a test" });
    const held = await claim("agent:d");
    await items.create({ id: "bug", title: "Bug" });
    await edges.link({ kind: "blocks", from: "bug", to: "x" });
    await items.finish("x", { ...held, output: "all done" });

    const { setbacks, text } = await items.context("x");
    expect(setbacks).toEqual([
      { kind: "failed", owner: "agent:a", reason: "no disk" },
      { kind: "expired", owner: "agent:b", reason: null },
      { kind: "rejected", owner: "agent:c", reason: "add a test", output: { branch: "fix" } },
    ]);
    expect(text).toContain('Evidence "output" by "agent:d": "all done"');
  });

  test("a hold leaves an item in review, and its rejection still reaches who handed it in", async () => {
    const { items, mailboxes } = await opened();
    await items.create({ id: "x", title: "X", completion: "host" });
    const { lease } = await items.claim("x", { owner: "agent:a" });
    await items.finish("x", { token: lease.token, output: 1 });
    await items.block("x", { reason: "freeze" });
    expect(await items.unblock("x")).toMatchObject({
      status: "in_review",
      owner: "agent:a",
      output: 1,
    });
    await items.reject("x", { reason: "no" });
    expect((await mailboxes.signals("agent:a")).rows).toMatchObject([
      { reason: "rejected", ref: "x" },
    ]);
  });

  test("a renewal does not keep an item from being stale", async () => {
    const { items, clock } = await opened();
    await items.create({ id: "x", title: "X" });
    const { lease } = await items.claim("x", { owner: "agent:a", leaseMs: 60_000 });
    clock.advance(50_000);
    await items.renew("x", { token: lease.token, leaseMs: 60_000 });
    expect((await items.list({ staleMs: 40_000 })).rows).toHaveLength(1);
  });
});
