// Finds what tracing needs to know about claimed work: the event that caused it, and how long it
// waited.

import {
  ItemCreated,
  MailboxSignalled,
  OutboxEnqueued,
  parseFrozen,
  RunStarted,
} from "@foldwork/events";
import type { Held } from "@foldwork/machines";
import type { Message } from "../async/tracing.ts";
import { findLast, only } from "../log/read.ts";
import type { Log, StoredEvent } from "../store/port.ts";

const causes = [ItemCreated, MailboxSignalled, OutboxEnqueued, RunStarted].map(({ type }) => type);

/** Claimed work, with the optional fields that only some queues' rows have. */
interface Described extends Held {
  readonly job?: string;
  readonly notBefore?: string | null;
  /** Set for a schedule's occurrence, which has no causing event. Its wait counts from `dueAt`. */
  readonly scheduleId?: string;
  readonly dueAt?: string | null;
}

export async function asMessage(log: Log, queue: string, work: Described): Promise<Message> {
  const { realm, namespace, lease, job = queue, notBefore, scheduleId, dueAt } = work;
  const message = {
    realm,
    namespace,
    destination: job,
    id: String(lease.token),
    meta: undefined,
    waitedMs: undefined,
  };
  // A lease's token is the `seq` of its claim.
  const [claim] = await log.events(only(lease.token));
  if (!claim) return message;
  const { stream, type, at } = claim;
  const since = (...times: (string | null | undefined)[]): number =>
    Date.parse(at) - Math.max(...times.map((time) => (time ? Date.parse(time) : 0)));
  if (scheduleId)
    return { ...message, id: stream, waitedMs: lease.attempt === 1 ? since(dueAt) : undefined };

  const last = (types: string[]): Promise<StoredEvent | undefined> =>
    findLast(log, { realm, namespace, stream, types }, claim.seq - 1);
  const latest = await last([...causes, type]);
  const isFirstClaim = latest?.type !== type;
  const cause = isFirstClaim ? latest : await last(causes);
  return {
    ...message,
    id: stream,
    meta: cause?.meta ? parseFrozen(cause.meta) : undefined,
    waitedMs: cause && isFirstClaim ? since(cause.at, notBefore) : undefined,
  };
}
