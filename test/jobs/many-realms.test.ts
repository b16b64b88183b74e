import { describe, expect, test } from "vitest";
import { range } from "../support/observe.ts";
import { stores } from "../support/stores.ts";

const wide = { owner: "w", allRealms: true, fair: true, leaseMs: 60_000 };

describe.each(stores)("claims across many realms on $name", (store) => {
  test("give each realm's plain items a turn in each round, and the most urgent first", async () => {
    const engine = await (await store.site()).open();
    const realms = ["default", ...range(1, 24).map((n) => `r${n}`)];
    for (const realm of realms)
      await engine.scope({ realm }).items.createMany(range(1, 3).map(() => ({ title: "Work" })));
    const singly = [];
    for (const _ of realms) singly.push((await engine.items.claimNext(wide)).realm);
    expect(singly.toSorted()).toEqual(realms.toSorted());

    await engine.scope({ realm: "r7" }).items.create({ title: "Urgent", priority: "critical" });
    const [first, ...others] = await engine.items.claimMany({ ...wide, limit: realms.length });
    expect(first.title).toBe("Urgent");
    expect(others.map(({ realm }) => realm).sort()).toEqual(
      realms.filter((one) => one !== "r7").sort(),
    );
    expect(await engine.items.claimMany({ ...wide, limit: 100 })).toHaveLength(realms.length + 1);
  });

  const lifts = {
    "its job finishes": ({ acme, held }) => acme.items.finish(held.id, { token: held.lease.token }),
    "its lease expires": ({ site }) => site.clock.advance(60_000),
    "the limit is raised": ({ acme }) => acme.limits.set({ job: "mail", concurrency: 2 }),
    "the limit is removed": ({ acme }) => acme.limits.remove({ job: "mail" }),
  };
  test.each(Object.keys(lifts))("take a realm's job at its limit again once %s", async (how) => {
    const site = await store.site();
    const engine = await site.open();
    const acme = engine.scope({ realm: "acme" });
    const claim = () => engine.jobs.claim({ ...wide, jobs: ["mail"] });
    await acme.limits.set({ job: "mail", concurrency: 1 });
    // The slot is held by a job of another lane.
    await acme.jobs.enqueue("mail", null, { group: "team", retry: { maxAttempts: 1 } });
    const [held] = await claim();
    const { id } = await acme.jobs.enqueue("mail");
    expect(await claim()).toEqual([]);
    await lifts[how]({ site, acme, held });
    expect(await claim()).toMatchObject([{ id }]);
    expect((await engine.verify()).differences).toEqual([]);
  });
});
