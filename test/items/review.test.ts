import { describe, expect, test } from "vitest";
import { range } from "../support/observe.ts";
import { itemStores, typesOf, workOn } from "../support/work.ts";

const quorum = (n) => ({ kind: "quorum", n });
const supervisor = { kind: "supervisor", key: "agent:lead" };

describe.each(itemStores)("review on $name", (store) => {
  async function reviewing(plan) {
    const work = await workOn(store, plan);
    return {
      ...work,
      submit: async (id, owner = "agent:a") =>
        work.items.submit(id, { token: (await work.lease(id, { owner })).token }),
      /** The item's status after each of these owners has confirmed it. */
      async confirm(id, ...owners) {
        const statuses = [];
        for (const owner of owners) statuses.push((await work.items.confirm(id, { owner })).status);
        return statuses;
      },
    };
  }

  test("each policy is met by the owner that it names, and by no look-alike", async () => {
    const { items, submit, confirm } = await reviewing();
    const cases = [
      ["host", ["hostile:a", "principal:host"], "host"],
      ["host", ["agent:host"], "host:main"],
      ["principal", ["host", "principal", "principals:a"], "principal:ada"],
      [supervisor, ["host", "agent:lead2", "agent:Lead"], "agent:lead"],
      [quorum(3), ["agent:b", "agent:b", "host"], "agent:c"],
    ];
    for (const [completion, others, decider] of cases) {
      const { id } = await items.create({ title: "A", completion });
      await submit(id);
      expect(await confirm(id, ...others, decider)).toEqual([
        ...others.map(() => "in_review"),
        "completed",
      ]);
    }
  });

  test("an unmet policy bars completing, even by force, but not failing or cancelling", async () => {
    const plan = { a: { completion: "host" }, b: { completion: quorum(2) } };
    const { items, lease, refused } = await reviewing(plan);
    const { token } = await lease("a");
    const error = await refused("illegal_transition", () => items.close("a", { token }));
    const forced = await refused("illegal_transition", () => items.close("b", { force: true }));

    expect(error.message).toContain("needs a confirmation by a host:");
    expect(forced.message).toContain("needs 2 confirmations");
    expect(forced.details).toEqual({ id: "b", completion: quorum(2) });
    expect((await items.close("a", { token, status: "failed" })).status).toBe("failed");
    expect((await items.close("b", { status: "cancelled" })).status).toBe("cancelled");
  });

  test("whoever holds or held the claim does not count toward the quorum, whenever it confirmed", async () => {
    const { items, lease, submit, confirm, refused } = await reviewing({
      a: { completion: quorum(2) },
    });
    await confirm("a", "agent:early");
    for (const owner of ["agent:early", "agent:former"]) {
      await items.release("a", { token: (await lease("a", { owner })).token });
    }
    await submit("a", "agent:last");

    expect(await confirm("a", "agent:former", "agent:last", "agent:x")).not.toContain("completed");
    await refused("illegal_transition", () => items.close("a"));
    expect(await confirm("a", "agent:y")).toEqual(["completed"]);
  });

  test("a confirmation is stamped evidence, given once, and addEvidence cannot forge one", async () => {
    const { items, eventsOf, refused, inMs } = await reviewing({ a: { completion: "host" } });
    const forged = { kind: "confirmation", author: "host" };
    await refused("forbidden", () => items.addEvidence("a", forged));
    await items.addEvidence("a", { kind: "Confirmation", author: "host" });
    await refused("illegal_transition", () => items.close("a"));

    const item = await items.confirm("a", { owner: "host", text: "looks right" });

    expect(item).toMatchObject({ status: "open", confirmedBy: ["host"], revision: 2 });
    expect((await items.evidence("a")).rows.at(-1)).toMatchObject({
      ...forged,
      text: "looks right",
      createdAt: inMs(0),
    });
    expect(await eventsOf(() => items.confirm("a", { owner: "host" }))).toEqual([]);
    expect((await items.close("a")).status).toBe("completed");
    await refused("illegal_transition", () => items.confirm("a", { owner: "agent:late" }));
  });

  test("an item takes 1,000 confirmations, and after that only their repeats", async () => {
    const { items, confirm, refused } = await reviewing({ a: {} });
    await Promise.all(range(1, 1000).map((n) => items.confirm("a", { owner: `a:${n}` })));

    await refused("limit_exceeded", () => confirm("a", "agent:late"));
    expect(await confirm("a", "a:1")).toEqual(["open"]);
  });

  test("the deciding confirmation completes the item and frees what waits, in one transaction", async () => {
    const { ready, submit, confirm, eventsOf } = await reviewing({
      a: { completion: "host" },
      b: { blockedBy: ["a"] },
    });
    await submit("a");
    const events = await eventsOf(() => confirm("a", "host"));
    expect(typesOf(events).slice(0, 2)).toEqual(["item.confirmed", "item.closed"]);
    expect(new Set(events.map((event) => event.transactionEnd)).size).toBe(1);
    expect(await ready()).toEqual(["b"]);
  });

  test("the deciding confirmation leaves a gated item in review", async () => {
    const { items, edges, submit, confirm } = await reviewing({ a: { completion: "host" }, b: {} });
    await submit("a");
    await edges.link({ kind: "blocks", from: "b", to: "a" });
    expect(await confirm("a", "host")).toEqual(["in_review"]);
    await items.close("b");
    expect((await items.close("a")).status).toBe("completed");
  });

  test("rejecting and reopening each discard the confirmations, and keep the evidence", async () => {
    const { items, submit, confirm, refused } = await reviewing({ a: { completion: quorum(2) } });
    await submit("a");
    await confirm("a", "agent:x");
    expect(await items.reject("a", { reason: "no tests" })).toMatchObject({
      status: "open",
      reason: "no tests",
      confirmedBy: [],
    });
    await submit("a");
    expect(await confirm("a", "agent:y", "agent:x")).toEqual(["in_review", "completed"]);

    expect((await items.reopen("a")).confirmedBy).toEqual([]);

    await refused("illegal_transition", () => items.close("a"));
    expect((await items.evidence("a")).rows).toHaveLength(3);
  });

  test("escalating only tightens, and nothing else changes a policy", async () => {
    const { items, refused, eventsOf } = await reviewing({ a: {}, b: {}, c: {} });
    const escalate = (id, completion) => () => items.escalate(id, { completion });
    await escalate("a", "host")();
    await escalate("b", quorum(2))();
    expect((await escalate("b", quorum(64))()).completion).toEqual(quorum(64));
    expect(await eventsOf(escalate("a", "host"))).toEqual([]);

    for (const other of ["self", "principal", supervisor, quorum(2)]) {
      await refused("illegal_transition", escalate("a", other));
      await refused("illegal_transition", escalate("b", other));
    }
    for (const bad of [quorum(0), quorum(65), "quorum", { kind: "supervisor" }]) {
      await refused("invalid_input", escalate("c", bad));
    }
    await refused("invalid_input", () => items.update("a", { completion: "self" }));
    await items.close("c");
    await refused("illegal_transition", escalate("c", "host"));
  });

  test("a parent closes by itself only if its policy is met", async () => {
    const guarded = { autoClose: true, completion: "host" };
    const { items, confirm } = await reviewing({
      unconfirmed: guarded,
      confirmed: guarded,
      child: { parent: ["unconfirmed", "confirmed"] },
    });
    await confirm("confirmed", "host");
    await items.close("child");
    expect((await items.get("unconfirmed")).status).toBe("open");
    expect((await items.get("confirmed")).status).toBe("completed");
  });

  test("finishing completes work confirmed in advance, and rework that needs no confirmation", async () => {
    const { items, submit, confirm, lease } = await reviewing({ a: { completion: "host" }, b: {} });
    await confirm("a", "host");
    await submit("b");
    await items.reject("b", { reason: "no tests" });

    for (const id of ["a", "b"]) {
      expect((await items.finish(id, { token: (await lease(id)).token })).status).toBe("completed");
    }
  });

  test("a confirmation that comes after a rejection is refused, and the rework goes to review", async () => {
    const { items, submit, confirm, lease } = await reviewing({ a: { completion: "host" } });
    await submit("a");
    await items.reject("a", { reason: "no tests" });
    await expect(confirm("a", "host")).rejects.toMatchObject({ code: "illegal_transition" });
    const { token } = await lease("a");
    await expect(confirm("a", "host")).rejects.toThrow("no new work has been handed in");
    expect((await items.get("a")).rejection).toEqual({ reason: "no tests", count: 1 });
    expect((await items.finish("a", { token })).status).toBe("in_review");
  });
});
