// Compiled, never run: joins, and what a job's definition types.
import type { Engine, JobContext, Steps } from "foldwork";
import type { Client } from "foldwork/client";
import { defineCommand, defineEvent, defineJob, defineProjection } from "foldwork/define";
import { z } from "zod";

declare const engine: Engine;
declare const client: Client;

const Named = defineEvent({
  type: "named",
  schema: z.object({ id: z.string() }),
  stream: ({ id }) => id,
});
const accounts = defineProjection({
  name: "accounts",
  version: 1,
  initial: () => ({ name: "" }),
}).on(Named, { reduce() {} });
const invoices = defineProjection({
  name: "invoices",
  version: 1,
  initial: () => ({ account: "" }),
  indexes: { byAccount: (row) => [row.account] },
});
invoices.on(Named, {
  where: ({ data }) => ({ index: "byAccount", equals: [data.id] }),
  lookup: { account: [accounts, ({ data }) => data.id] },
  reduce(row, _event, _key, found) {
    row.account = found.account?.name ?? "";
    // @ts-expect-error: there may be no such row
    found.account.name;
    // @ts-expect-error: the row is frozen
    if (found.account) found.account.name = "";
    // @ts-expect-error: no such lookup
    found.other;
  },
});
// @ts-expect-error: no such index
invoices.on(Named, { where: () => ({ index: "byAcount" }), reduce() {} });
client
  .watch((view) => view.projection(accounts).list())
  .subscribe(({ rows, seq }) => [rows[0]?.row.name, seq] satisfies [string | undefined, number]);

const helper = (step: Steps) => step.sleep("rest", 1);
const withContext = ({ item }: JobContext) => item.id;
const pay = defineJob({
  name: "pay",
  input: z.object({ id: z.string() }),
  signals: { paid: z.object({ cents: z.number() }), go: z.null() },
  async run(_, context) {
    const { step } = context;
    await helper(step);
    withContext(context);
    (await step.waitFor("paid")).cents satisfies number;
    (await step.waitFor("again", { signalName: "paid" })).cents satisfies number;
    // @ts-expect-error: it may time out
    (await step.waitFor("paid", { timeoutMs: 1 })).cents;
    // @ts-expect-error: no such signal
    await step.waitFor("payed");
    // @ts-expect-error: no such signal
    await step.waitFor("paid", { signalName: "payed" });
    await step.race({
      first: async (inner) => (await inner.waitFor("paid")).cents satisfies number,
    });

    (await step.item("ask", { title: "Ask" }, { schema: z.boolean() })) satisfies boolean;
    // @ts-expect-error: without a schema it is any JSON
    (await step.item("ask", { title: "Ask" })) satisfies boolean;
    (await step.run("read", ({ view }) => view.projection(accounts).get("a"))) satisfies
      | { name: string }
      | undefined;
    // @ts-expect-error: a view only reads
    await step.run("write", ({ view }) => view.items.create({ title: "No" }));
  },
});
engine.workers.jobs({ owner: "w" }, [pay]);
engine.jobs.result(pay, "id");

engine.jobs.signal(pay, "id", "paid", { cents: 5 });
client.jobs.signal(pay, "id", "go");
// @ts-expect-error: no such signal
engine.jobs.signal(pay, "id", "payed", { cents: 5 });
// @ts-expect-error: the wrong payload
engine.jobs.signal(pay, "id", "paid", 5);
// @ts-expect-error: it needs a payload
engine.jobs.signal(pay, "id", "paid");

const trigger = { kind: "interval", everyMs: 1000 } as const;
engine.schedules.create({ trigger, target: { kind: "job", job: pay, input: { id: "a" } } });
engine.schedules.update("s", { target: { kind: "job", job: pay, input: { id: "a" } } });
// @ts-expect-error: the wrong input
engine.schedules.create({ trigger, target: { kind: "job", job: pay, input: { id: 1 } } });
// @ts-expect-error: it needs an input
engine.schedules.upsert({ id: "s", trigger, target: { kind: "job", job: pay } });

defineCommand({
  name: "start",
  input: z.object({}),
  async run({ jobs }) {
    await jobs.enqueue(pay, { id: "a" });
    // @ts-expect-error: the wrong input
    await jobs.enqueue(pay, { id: 1 });
  },
});
