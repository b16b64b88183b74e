import { describe, expect, test } from "vitest";
import { itemStores, typesOf, workOn } from "../support/work.ts";

describe.each(itemStores)("leases on $name", (store) => {
  test("a lease's token is the seq of its claim event", async () => {
    const { items, lease, inMs, eventsOf } = await workOn(store, { a: {} });

    const [claimed] = await eventsOf(() => lease("a", { leaseMs: 500 }));

    expect(claimed.type).toBe("item.claimed");
    expect((await items.get("a")).lease).toEqual({
      owner: "agent:a",
      token: claimed.seq,
      attempt: 1,
      expiresAt: inMs(500),
    });
  });

  test("without leaseMs a lease never runs out, even after a renewal", async () => {
    const { items, lease, clock, ready } = await workOn(store, { a: {} });
    const { token } = await lease("a");

    await items.renew("a", { token, leaseMs: 1 });
    clock.set("9999-01-01T00:00:00Z");

    expect(await ready()).toEqual([]);
    expect((await items.get("a")).lease.expiresAt).toBeNull();
  });

  test("not even its own owner can claim a held item again", async () => {
    const { lease, refused } = await workOn(store, { a: {} });
    await lease("a", { leaseMs: 500 });

    const error = await refused("illegal_transition", () => lease("a"));

    expect(error.message).toContain("claimed by agent:a until 2026-01-01T00:00:00.500Z");
  });

  test("a renewal counts from now and never shortens the lease", async () => {
    const { items, lease, clock, inMs, eventsOf } = await workOn(store, { a: {} });
    const held = await lease("a", { leaseMs: 500 });
    clock.advance(100);

    expect(await eventsOf(() => items.renew("a", { token: held.token, leaseMs: 400 }))).toEqual([]);
    expect((await items.renew("a", { token: held.token, leaseMs: 10 })).lease).toEqual(held);
    expect((await items.renew("a", { token: held.token, leaseMs: 500 })).lease).toEqual({
      ...held,
      expiresAt: inMs(500),
    });
  });

  test.each(["release", "block", "close"])("%s needs the token, or force", async (name) => {
    const { items, lease, refused, eventsOf } = await workOn(store, { a: {} });
    const held = await lease("a");
    const token = held.token + 1;

    const none = await refused("lease_lost", () => items[name]("a", {}));
    const wrong = await refused("lease_lost", () => items[name]("a", { token }));
    const [event] = await eventsOf(() => items[name]("a", { force: true }));

    expect(none.message).toContain("with no expiry; pass its token, or force");
    expect(none.details).toEqual({ id: "a", lease: held });
    expect(wrong.details).toEqual({ token, lease: held });
    expect(event.data.forced).toBe(true);
    expect((await items.get("a")).lease).toBeNull();
  });

  test("a lease that has run out can be renewed or settled until its expiry is recorded", async () => {
    const { items, lease, clock, ready } = await workOn(store, { a: {}, b: {} });
    const a = await lease("a", { leaseMs: 500 });
    const b = await lease("b", { leaseMs: 500 });
    clock.advance(499);
    expect(await ready()).toEqual([]);
    clock.advance(1);
    expect(await ready()).toEqual(["a", "b"]);

    await items.renew("a", { token: a.token, leaseMs: 500 });

    expect(await items.close("b", { token: b.token })).toMatchObject({ attempts: 0 });
    expect(await ready()).toEqual([]);
  });

  test("a holder whose lease was taken over can do nothing with its token", async () => {
    const { site, items, lease, clock, refused } = await workOn(store, { a: {} });
    const { token } = await lease("a", { leaseMs: 500 });
    clock.advance(500);
    const other = await site.open();

    const taken = await other.items.claimNext({ owner: "agent:a" });

    expect(taken).toMatchObject({ attempts: 1, lease: { attempt: 2 } });
    expect(taken.lease.token).toBeGreaterThan(token);
    await refused("lease_lost", () => items.renew("a", { token, leaseMs: 500 }));
    for (const name of ["release", "fail", "submit", "block", "close"]) {
      await refused("lease_lost", () => items[name]("a", { token }));
    }
    await other.items.close("a", { token: taken.lease.token });
    await refused("lease_lost", () => items.close("a", { token }));
  });

  test("a release costs no attempt", async () => {
    const { items, lease } = await workOn(store, { a: { retry: { maxAttempts: 1 } } });

    await items.release("a", { token: (await lease("a")).token });

    expect((await lease("a")).attempt).toBe(1);
    expect((await items.get("a")).claimedBy).toEqual(["agent:a"]);
  });

  test("the longest lease ends at the last time that can be stored", async () => {
    const { lease } = await workOn(store, { a: {} });

    const { expiresAt } = await lease("a", { leaseMs: Number.MAX_SAFE_INTEGER });

    expect(expiresAt).toBe("9999-12-31T23:59:59.999Z");
  });
});

describe.each(itemStores)("retries on $name", (store) => {
  const retry = { maxAttempts: 4, initialMs: 100, multiplier: 3, maxMs: 500, jitter: 0 };

  test("each failure waits longer, up to the cap, and the last one fails the item", async () => {
    const { items, lease, clock, ready, refused } = await workOn(store, { a: { retry } });
    const fail = async () => items.fail("a", { token: (await lease("a")).token, reason: "boom" });

    for (const delayMs of [100, 300, 500]) {
      expect((await fail()).status).toBe("open");
      clock.advance(delayMs - 1);
      expect(await ready()).toEqual([]);
      await refused("illegal_transition", () => lease("a"));
      clock.advance(1);
      expect(await ready()).toEqual(["a"]);
    }

    expect(await fail()).toMatchObject({ status: "failed", attempts: 4, reason: "boom" });
  });

  test("the delay that was drawn is stored in the event", async () => {
    const { items, lease, clock, eventsOf } = await workOn(store, { a: {} });
    const { token } = await lease("a");

    const [{ data }] = await eventsOf(() => items.fail("a", { token }));

    expect((await items.get("a")).retryAt).toBe(data.retryAt);
    expect(Math.abs(Date.parse(data.retryAt) - clock() - 1000)).toBeLessThanOrEqual(200);
  });

  test("a final failure is not tried again, and reopening gives every attempt back", async () => {
    const { items, lease } = await workOn(store, { a: { retry } });
    const { token } = await lease("a");

    expect((await items.fail("a", { token, final: true })).status).toBe("failed");
    await items.reopen("a");
    expect((await lease("a")).attempt).toBe(1);
  });

  test("work that keeps killing its worker fails too, with no delay between tries", async () => {
    const { items, clock, ready, eventsOf } = await workOn(store, { a: { retry } });
    const claimNext = () => items.claimNext({ owner: "agent:a", leaseMs: 10 });
    for (const attempt of [1, 2, 3, 4]) {
      expect((await claimNext()).lease.attempt).toBe(attempt);
      clock.advance(10);
    }
    expect(await ready()).toEqual([]);
    expect((await items.explain("a")).reasons).toMatchObject([{ kind: "attempts_used" }]);

    expect(typesOf(await eventsOf(claimNext))).toEqual(["item.lease_expired", "item.closed"]);
    expect(await items.get("a")).toMatchObject({ status: "failed", attempts: 4 });
  });
});
