import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";
import { storedJson } from "../kernel/fields.ts";
import { claimFields, failureFields, retrySchema } from "../kernel/leases.ts";
import { refSchema } from "./items.ts";

const stream = ({ target }: { target: string }): string => `mailbox/${target}`;

const mailbox = z.object({ target: z.string() });
/** The range of signal sequence numbers that an event covers, inclusive. */
const range = mailbox.extend({ from: z.number(), to: z.number() });

export const signalBatchSchema = z.object({
  from: z.int(),
  to: z.int(),
  count: z.int(),
  reasons: z.array(z.string()).readonly(),
  refs: z.array(z.union([z.string(), refSchema])).readonly(),
  truncated: z.boolean(),
  firstAt: z.string(),
  lastAt: z.string(),
});

/** A mailbox received a signal, which is a reason to wake its target. */
export const MailboxSignalled = defineEvent({
  type: "mailbox.signalled",
  schema: mailbox.extend({
    sequence: z.number(),
    reason: z.string(),
    ref: z.union([z.string(), refSchema]).nullable(),
    payload: storedJson,
  }),
  stream,
});

/**
 * An owner claimed the pending batch, which became the processing batch. This event's `seq` is the
 * lease's token.
 */
export const MailboxClaimed = defineEvent({
  type: "mailbox.claimed",
  schema: range.extend({ ...claimFields, retry: retrySchema }),
  stream,
});

/** A mailbox's lease was extended. */
export const MailboxRenewed = defineEvent({
  type: "mailbox.renewed",
  schema: mailbox.extend({ expiresAt: z.string() }),
  stream,
});

/** The lease holder named the execution that handles the batch. */
export const MailboxBound = defineEvent({
  type: "mailbox.bound",
  schema: mailbox.extend({ execution: z.string() }),
  stream,
});

/** The processing batch was handled. */
export const MailboxCompleted = defineEvent({ type: "mailbox.completed", schema: range, stream });

/**
 * The processing batch was released to the front of the pending batch, without using up an attempt.
 */
export const MailboxReleased = defineEvent({ type: "mailbox.released", schema: range, stream });

/**
 * An attempt failed, and its batch is pending again. After the last attempt, `mailbox.parked`
 * follows.
 */
export const MailboxAttemptFailed = defineEvent({
  type: "mailbox.attempt_failed",
  schema: range.extend(failureFields),
  stream,
});

/**
 * A lease expired, and its batch is pending again. After the last attempt, `mailbox.parked`
 * follows.
 */
export const MailboxLeaseExpired = defineEvent({
  type: "mailbox.lease_expired",
  schema: range.extend({ attempt: z.number() }),
  stream,
});

/** A mailbox's retry delay has passed. */
export const MailboxReady = defineEvent({ type: "mailbox.ready", schema: mailbox, stream });

/** A mailbox used up its attempts, and cannot be claimed until it is requeued. */
export const MailboxParked = defineEvent({ type: "mailbox.parked", schema: mailbox, stream });

/** A parked mailbox was requeued, with its attempt count reset. */
export const MailboxRequeued = defineEvent({ type: "mailbox.requeued", schema: mailbox, stream });

/** The pending batch was dropped, with its signals. */
export const MailboxCleared = defineEvent({ type: "mailbox.cleared", schema: range, stream });

/** An idle mailbox was dropped, with its signals. */
export const MailboxRemoved = defineEvent({ type: "mailbox.removed", schema: range, stream });
