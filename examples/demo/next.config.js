// A tidy-up of billing.js with two bugs: a refund is added, and a step is renamed.
import { defineJob, defineProjection } from "foldwork";
import { Charged, Refunded } from "./billing.js";

const revenue = defineProjection({ name: "revenue", version: 1, initial: () => ({ cents: 0 }) }).on(
  [Charged, Refunded],
  {
    reduce(row, { data }) {
      row.cents += data.cents;
    },
  },
);

const invoice = defineJob({
  name: "invoice",
  async run(_, { step }) {
    await step.run("send email", () => "sent");
    await step.waitFor("paid");
  },
});

export default { projections: [revenue], jobs: [invoice] };
