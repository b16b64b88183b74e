// A small billing service as it runs today. next.config.js changes it.
import { defineEvent, defineJob, defineProjection } from "foldwork";
import { z } from "zod";

const amount = z.object({ customer: z.string(), cents: z.int() });
export const Charged = defineEvent({
  type: "billing.charged",
  schema: amount,
  stream: (data) => data.customer,
});
export const Refunded = defineEvent({
  type: "billing.refunded",
  schema: amount,
  stream: (data) => data.customer,
});

export const revenue = defineProjection({
  name: "revenue",
  version: 1,
  initial: () => ({ cents: 0 }),
})
  .on(Charged, {
    reduce(row, { data }) {
      row.cents += data.cents;
    },
  })
  .on(Refunded, {
    reduce(row, { data }) {
      row.cents -= data.cents;
    },
  });

export const invoice = defineJob({
  name: "invoice",
  async run(_, { step }) {
    await step.run("email", () => "sent");
    await step.waitFor("paid");
  },
});
