// The board of orders, each with its customer's name. The server and the page share this file.
import { defineEvent, defineProjection } from "foldwork/define";
import { z } from "zod";
import { evolve, LineAdded, newOrder, OrderMoved } from "./order.js";

export const CustomerNamed = defineEvent({
  type: "customer.named",
  schema: z.object({ id: z.string(), name: z.string() }),
  stream: ({ id }) => `customer/${id}`,
});

const key = ({ data }) => data.id;

const names = defineProjection({ name: "names", version: 1, initial: () => ({ name: "" }) }).on(
  CustomerNamed,
  {
    key,
    reduce(row, { data }) {
      row.name = data.name;
    },
  },
);

export const board = defineProjection({
  name: "board",
  version: 1,
  initial: () => ({ ...newOrder(), name: "" }),
  indexes: { byCustomer: (row) => [row.customer] },
  search: (row) => [row.name, row.status],
})
  .on(LineAdded, {
    key,
    lookup: { customer: [names, ({ data }) => data.customer] },
    reduce(row, event, _, { customer }) {
      evolve(row, event);
      row.name = customer?.name ?? "";
    },
  })
  .on(OrderMoved, { key, reduce: evolve })
  .on(CustomerNamed, {
    where: ({ data }) => ({ index: "byCustomer", equals: [data.id] }),
    reduce(row, { data }) {
      row.name = data.name;
    },
  });
