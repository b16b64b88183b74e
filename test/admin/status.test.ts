import { describe, expect, test } from "vitest";
import { spend, spending } from "../support/spending.js";
import { stores } from "../support/stores.ts";

describe.each(stores)("status on $name", (store) => {
  test("it gives the clock, head, hash and size, and where each reader stands", async () => {
    const site = await store.site();
    const engine = await site.open({ projections: [spend] });
    await engine.append(spending(2));
    const consumer = engine.scope({ realm: "acme" }).consume({ name: "audit" }, () => {});
    await consumer.waitFor();
    await consumer.stop();
    await (await site.open()).append(spending(3));

    const status = await engine.status();
    const [{ hash }] = await site.sql("select hash from foldwork_events where seq = 5");
    expect(status).toMatchObject({
      format: 3,
      now: "2026-01-01T00:00:00.000Z",
      head: 5,
      hash,
      maintenance: null,
      consumers: [{ realm: "acme", name: "audit", checkpoint: 2, lag: 3, fault: null }],
    });
    expect(status.sizeBytes).toBeGreaterThan(0);
    expect(status.projections).toContainEqual({
      name: "spend",
      version: 1,
      checkpoint: 2,
      lag: 3,
      fault: null,
      defined: true,
      rebuilding: null,
    });
  });

  test("a stored fault that is damaged is named, and the rest is still given", async () => {
    const site = await store.site();
    const engine = await site.open();
    await engine.items.create({ title: "Design" });
    await site.sql(`update foldwork_catalog set fault = '{"co' where name = 'edges'`);
    const { projections } = await engine.status();
    expect(projections.filter(({ fault }) => fault)).toMatchObject([
      { name: "edges", fault: { code: "corrupt" } },
    ]);
  });

  test("a store keeps the id that it was made with, and no other store has it", async () => {
    const [site, other] = [await store.site(), await store.site()];
    const idOf = async (where) => (await (await where.open()).status()).storeId;
    const id = await idOf(site);
    expect(await idOf(site)).toBe(id);
    expect(await idOf(other)).not.toBe(id);
  });
});
