// An order service for several tenants, in one database with its own tables.
// Usage: node examples/orders/service.js [FILE | postgres://…], with an empty database
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { and, count, eq, sum } from "drizzle-orm";
import { defineJob, defineProjection, openEngine } from "foldwork";
import { board, CustomerNamed } from "./board.js";
import { addLine, evolve, LineAdded, loadOrder, newOrder, OrderMoved, place } from "./order.js";

const address = process.argv[2] ?? join(mkdtempSync(join(tmpdir(), "orders-")), "shop.db");
const dialect = address.startsWith("postgres") ? "postgres" : "sqlite";
const { customers, orders, storeIn } = await import(`./${dialect}/database.js`);

const orderList = defineProjection({
  name: "orders",
  version: 1,
  initial: newOrder,
  table: { target: orders, row: (order, { realm }) => ({ ...order, tenant: realm }) },
}).on([LineAdded, OrderMoved], { reduce: evolve });

/** Stands in for a payment service, which takes an idempotency key. */
const charge = async (cents, key) => (cents <= 10_000 ? { receipt: key } : null);

const checkout = defineJob({
  name: "checkout",
  async run(id, { step }) {
    const { cents } = await step.transaction("load", (tx) => loadOrder(tx, id));
    const payment = await step.run("charge", ({ key }) => charge(cents, key), {
      effect: "mutating",
    });
    const status = payment ? "paid" : "declined";
    await step.transaction("record", (tx) => tx.append(OrderMoved.of({ id, status })));
    return status;
  },
});

const engine = await openEngine({ store: await storeIn(address), projections: [orderList, board] });
engine.workers.jobs({ owner: "service", allRealms: true }, [checkout]);

/** The customer, the order and its checkout commit together, or none of them does. */
async function buy(tenant, name, id, prices) {
  const shop = engine.scope({ realm: tenant });
  const customer = name.toLowerCase();
  const job = await shop.transaction(async (tx) => {
    await tx.db.insert(customers).values({ tenant, id: customer, name }).onConflictDoNothing();
    await tx.append(CustomerNamed.of({ id: customer, name }));
    for (const cents of prices) await tx.execute(addLine, { id, customer, cents });
    await tx.execute(place, { id });
    return tx.jobs.enqueue(checkout, id);
  });
  return shop.jobs.result(checkout, job.id);
}

for (const purchase of [
  ["acme", "Ada", "1", [700, 50]],
  ["acme", "Ada", "2", [250]],
  ["acme", "Bo", "3", [20_000]],
  ["bolt", "Cy", "1", [900]],
  ["bolt", "Di", "1", [100]],
]) {
  const outcome = await buy(...purchase).catch((error) => error.message);
  console.log(`${purchase[0]}, ${purchase[1]}: ${outcome}`);
}

const paid = and(
  eq(orders.tenant, customers.tenant),
  eq(orders.customer, customers.id),
  eq(orders.status, "paid"),
);
const report = await engine.db
  .select({
    tenant: customers.tenant,
    name: customers.name,
    orders: count(orders.id),
    cents: sum(orders.cents),
  })
  .from(customers)
  .leftJoin(orders, paid)
  .groupBy(customers.tenant, customers.name)
  .orderBy(customers.tenant, customers.name);
for (const row of report)
  console.log(`${row.tenant}: ${row.name} paid ${row.cents ?? 0} for ${row.orders}`);

const acme = engine.scope({ realm: "acme" });
await acme.append(CustomerNamed.of({ id: "ada", name: "Ada Müller" }));
const found = await acme.projection(board).search("muller paid");
console.log(`found: ${found.rows.map(({ key }) => key).join(", ")}`);

console.log(`verified: ${(await engine.verify()).ok}`);
await engine.close();
