import { field } from "@foldwork/events";
import { mailboxes, mailboxSchema } from "@foldwork/projections";
import { z } from "zod";
import { operation } from "../../kernel/operation.ts";
import { address, loadMailbox, transition } from "./queue.ts";
import * as rules from "./rules.ts";

export const newSignal = address.extend({
  reason: field.id.describe("why it should wake"),
  ref: z.union([field.id, field.ref]).nullable().default(null).describe("what it is about"),
  payload: field.ownJson,
});

export const signal = operation({
  name: "mailboxes.signal",
  kind: "command",
  right: "work",
  summary: "Send a target a signal to wake",
  args: ["target"],
  hasInputArgument: true,
  input: newSignal,
  output: mailboxSchema,
  cli: { examples: ["agent:a --reason review --ref parser"] },
  reads: ({ target }) => [[mailboxes, target]],
  async run(ctx, input) {
    await ctx.emit(rules.signal(await ctx.rows.get(mailboxes, input.target), input));
    return loadMailbox(ctx.rows, input.target);
  },
});

export const requeue = transition(
  "requeue",
  "admin",
  "Reset a parked mailbox's attempts",
  {},
  rules.requeue,
);

export const clear = transition("clear", "admin", "Drop the pending signals", {}, rules.clear);

export const remove = transition(
  "remove",
  "admin",
  "Drop an idle mailbox and its signals",
  {},
  rules.remove,
);
