import {
  FoldworkError,
  type Lease,
  MailboxBound,
  MailboxCleared,
  MailboxCompleted,
  MailboxRemoved,
  MailboxRequeued,
  MailboxSignalled,
  quote,
} from "@foldwork/events";
import type { Mailbox, Signal } from "@foldwork/projections";
import type { Decision } from "../../kernel/command-context.ts";
import { requireLease, type TokenOptions } from "../../kernel/lease.ts";

export function signal(
  mailbox: Mailbox | undefined,
  input: Omit<Signal, "sequence" | "at">,
): Decision {
  return [MailboxSignalled.of({ ...input, sequence: (mailbox?.sequence ?? 0) + 1 })];
}

export function bind(mailbox: Mailbox, input: TokenOptions & { execution: string }): Decision {
  leaseOf(mailbox, input);
  const { execution } = input;
  return execution === mailbox.execution
    ? []
    : [MailboxBound.of({ target: mailbox.target, execution })];
}

export function complete(mailbox: Mailbox, input: TokenOptions): Decision {
  leaseOf(mailbox, input);
  return [MailboxCompleted.of(facts(mailbox))];
}

export function requeue(mailbox: Mailbox): Decision {
  if (mailbox.parked) return [MailboxRequeued.of({ target: mailbox.target })];
  throw new FoldworkError(
    "illegal_transition",
    `${name(mailbox)} is not parked, so there is nothing to requeue`,
  );
}

export function clear(mailbox: Mailbox): Decision {
  return mailbox.pending ? [MailboxCleared.of({ ...mailbox.pending, target: mailbox.target })] : [];
}

export function remove(mailbox: Mailbox): Decision {
  const { target, pending, processing, sequence } = mailbox;
  if (!pending && !processing) return [MailboxRemoved.of({ target, from: 1, to: sequence })];
  const state = processing ? "a batch in process; complete it" : "signals waiting; clear it";
  throw new FoldworkError(
    "illegal_transition",
    `${name(mailbox)} has ${state} before you remove it`,
  );
}

/** The target and sequence range of the processing batch, or else of the pending batch. */
export function facts({ target, processing, pending }: Mailbox): {
  target: string;
  from: number;
  to: number;
} {
  const { from = 0, to = 0 } = processing ?? pending ?? {};
  return { target, from, to };
}

function leaseOf(mailbox: Mailbox, { token }: TokenOptions): Lease {
  return requireLease(name(mailbox), mailbox.lease, token);
}

export function name({ target }: Mailbox): string {
  return `the mailbox of ${quote(target)}`;
}
