// The commands that claim a mailbox's wake-up, and the commands of a lease holder.
import {
  defaultRetry,
  field,
  MailboxAttemptFailed,
  MailboxClaimed,
  MailboxLeaseExpired,
  MailboxParked,
  MailboxReady,
  MailboxReleased,
  MailboxRenewed,
  retrySchema,
} from "@foldwork/events";
import {
  claimedMailboxSchema,
  hasWakeUp,
  type Mailbox,
  mailboxes,
  mailboxSchema,
  mailboxWakeAt,
  type Rows,
  reachOf,
} from "@foldwork/projections";
import { z } from "zod";
import { found } from "../../kernel/checks.ts";
import { defineQueue } from "../../kernel/define-queue.ts";
import { claimInput, tokenInput } from "../../kernel/lease.ts";
import { operation } from "../../kernel/operation.ts";
import * as rules from "./rules.ts";

const retry = retrySchema.default(defaultRetry).describe("how a batch is tried again");
const filter = z.strictObject({
  ...field.reach,
  kind: field.id.optional().describe("only targets of this kind, such as agent"),
  retry,
});

export const address = z.strictObject({ target: field.target });

export async function loadMailbox(rows: Rows, target: string): Promise<Mailbox> {
  return found(await rows.get(mailboxes, target), "mailbox of", target);
}

const queue = defineQueue({
  module: "mailboxes",
  projection: mailboxes,
  key: "target",
  address,
  output: mailboxSchema,
  claimed: claimedMailboxSchema,
  load: (ctx, { target }) => loadMailbox(ctx.rows, target),
  describe: rules.name,
  filter,
  ready: (rows, input, { expected, faults }) =>
    rows.scan(mailboxes, {
      index: "ready",
      equals: [input.kind ?? null],
      reach: reachOf(rows, input),
      expected,
      faults,
    }),
  wakeAt: mailboxWakeAt,
  events: {
    claimed: MailboxClaimed,
    renewed: MailboxRenewed,
    released: MailboxReleased,
    failed: MailboxAttemptFailed,
    expired: MailboxLeaseExpired,
    ready: MailboxReady,
  },
  facts: rules.facts,
  exhausted: (mailbox) => MailboxParked.of(mailbox),
  // If the change removed the mailbox, return its last state.
  after: async (ctx, before) => (await ctx.rows.get(mailboxes, before.target)) ?? before,
  complete: (ctx, held): Promise<Mailbox> => complete.run(ctx, held),
});

export const { transition, renew, release, fail, adapter: mailboxQueue } = queue;

export const claim = operation({
  name: "mailboxes.claim",
  kind: "command",
  right: "work",
  claims: true,
  summary: "Take a target's wake-up",
  args: ["target"],
  input: address.extend({ ...claimInput, retry }),
  output: claimedMailboxSchema.optional(),
  cli: { examples: ["agent:a --owner host:1 --lease 10m"] },
  async run(ctx, input) {
    const stored = await ctx.rows.get(mailboxes, input.target);
    const mailbox = stored && (await queue.catchUp(ctx, stored));
    return mailbox && hasWakeUp(mailbox) ? queue.claim(ctx, mailbox, input) : undefined;
  },
});

export const claimNext = operation({
  name: "mailboxes.claimNext",
  kind: "command",
  right: "work",
  claims: true,
  summary: "Take the wake-up that has waited longest",
  input: filter.extend(claimInput),
  output: claimedMailboxSchema.optional(),
  cli: { words: "mailbox claim" },
  run: async (ctx, input) => (await queue.claimMany(ctx, input, 1))[0],
});

export const complete = transition(
  "complete",
  "work",
  "Drop the batch that was handled",
  tokenInput,
  rules.complete,
);

export const bind = transition(
  "bind",
  "work",
  "Note which execution handles the batch",
  { ...tokenInput, execution: field.id.describe("what handles it") },
  rules.bind,
);
