// An order, as an aggregate: its events, the fold of them, and the rules that its commands keep.
import { defineCommand, defineEvent } from "foldwork/define";
import { z } from "zod";

const ofOrder = z.object({ id: z.string() });
const stream = ({ id }) => `order/${id}`;

export const LineAdded = defineEvent({
  type: "order.line_added",
  schema: ofOrder.extend({ customer: z.string(), cents: z.int().positive() }),
  stream,
});
export const OrderMoved = defineEvent({
  type: "order.moved",
  schema: ofOrder.extend({ status: z.enum(["placed", "paid", "declined"]) }),
  stream,
});

export const newOrder = () => ({ id: "", customer: "", status: "draft", cents: 0 });

export function evolve(order, event) {
  Object.assign(order, event.data, { cents: order.cents + (event.data.cents ?? 0) });
}

export async function loadOrder(view, id) {
  const order = newOrder();
  for await (const event of view.events({ stream: stream({ id }) })) evolve(order, event);
  return order;
}

export const addLine = defineCommand({
  name: "addLine",
  input: LineAdded.schema,
  async run({ view, emit }, line) {
    const { status } = await loadOrder(view, line.id);
    if (status !== "draft") throw new Error(`order ${line.id} is ${status} already`);
    await emit(LineAdded.of(line));
  },
});

export const place = defineCommand({
  name: "place",
  input: ofOrder,
  async run({ view, emit }, { id }) {
    const { status, cents } = await loadOrder(view, id);
    if (status !== "draft" || cents === 0) throw new Error(`order ${id} cannot be placed`);
    await emit(OrderMoved.of({ id, status: "placed" }));
  },
});
