import {
  defaultRetry,
  type Event,
  type EventOf,
  field,
  type Json,
  type Lease,
  leaseSchema,
  MailboxAttemptFailed,
  MailboxBound,
  MailboxClaimed,
  MailboxCleared,
  MailboxCompleted,
  MailboxLeaseExpired,
  MailboxParked,
  MailboxReady,
  MailboxReleased,
  MailboxRemoved,
  MailboxRenewed,
  MailboxRequeued,
  MailboxRestated,
  MailboxSignalled,
  type Ref,
  type RetryPolicy,
  refSchema,
  retrySchema,
  sameJson,
  signalBatchSchema,
} from "@foldwork/events";
import { z } from "zod";
import { defineProjection, type Mutable, remove, replace } from "../kernel/define.ts";
import {
  begunBy,
  extendLease,
  leaseFrom,
  maybeText,
  type Tracked,
  text,
  titled,
  trackedShape,
  untracked,
  wakeIndex,
  whole,
} from "./shared.ts";

/** A run of consecutive signals that are delivered as one wake-up. */
export interface SignalBatch {
  /** The sequence number of the batch's first signal. `to` is that of its last. */
  readonly from: number;
  readonly to: number;
  readonly count: number;
  /** The first 64 distinct reasons, in the order that they were first seen. */
  readonly reasons: readonly string[];
  readonly refs: readonly (string | Ref)[];
  /** Whether more reasons or refs were seen than are kept. */
  readonly truncated: boolean;
  readonly firstAt: string;
  readonly lastAt: string;
}

/** A mailbox, which coalesces many signals for a target into one wake-up. */
export interface Mailbox extends Tracked {
  readonly target: string;
  /** The sequence number of the mailbox's last signal. */
  readonly sequence: number;
  readonly pending: SignalBatch | null;
  readonly processing: SignalBatch | null;
  /** The execution that handles the processing batch, as named by the lease holder. */
  readonly execution: string | null;
  readonly lease: Lease | null;
  /** The retry policy of the last claim. */
  readonly retry: RetryPolicy;
  /** The number of attempts used up since a batch was last completed. */
  readonly attempts: number;
  readonly retryAt: string | null;
  readonly lastError: string | null;
  /**
   * True once the attempts are used up. A parked mailbox accepts signals, but cannot be claimed
   * until it is requeued.
   */
  readonly parked: boolean;
}

/** A mailbox whose batch is being processed. */
export interface ClaimedMailbox extends Mailbox {
  readonly processing: SignalBatch;
  readonly lease: Lease;
}

/** One reason to wake a target. */
export interface Signal {
  readonly target: string;
  readonly sequence: number;
  readonly reason: string;
  readonly ref: string | Ref | null;
  readonly payload: Json;
  readonly at: string;
}

const ref = z.union([text, refSchema]);
const shape = {
  target: text,
  sequence: whole,
  pending: signalBatchSchema.nullable(),
  processing: signalBatchSchema.nullable(),
  execution: maybeText,
  lease: leaseSchema.nullable(),
  retry: retrySchema,
  attempts: whole,
  retryAt: maybeText,
  lastError: maybeText,
  parked: z.boolean(),
  ...trackedShape,
};

export const mailboxSchema: z.ZodType<Mailbox> = titled("Mailbox", shape);
export const claimedMailboxSchema: z.ZodType<ClaimedMailbox> = titled("Mailbox", {
  ...shape,
  processing: signalBatchSchema,
  lease: leaseSchema,
});
export const signalSchema: z.ZodType<Signal> = titled("Signal", {
  target: text,
  sequence: whole,
  reason: text,
  ref: ref.nullable(),
  payload: field.storedJson,
  at: text,
});

const maxDistinct = 64;

const blank: Mutable<Mailbox> = {
  target: "",
  sequence: 0,
  pending: null,
  processing: null,
  execution: null,
  lease: null,
  retry: defaultRetry,
  attempts: 0,
  retryAt: null,
  lastError: null,
  parked: false,
  ...untracked,
};

const key = (event: Event<{ target: string }>): string => event.data.target;

export function hasWakeUp({ pending, processing, parked, retryAt }: Mailbox): boolean {
  return pending !== null && processing === null && !parked && retryAt === null;
}

export function mailboxWakeAt({ lease, retryAt }: Mailbox): string | null {
  return lease ? lease.expiresAt : retryAt;
}

export function kindOf(target: string): string {
  return target.slice(0, target.indexOf(":"));
}

function batchOf({ data, at }: EventOf<typeof MailboxSignalled>): SignalBatch {
  return {
    from: data.sequence,
    to: data.sequence,
    count: 1,
    reasons: [data.reason],
    refs: data.ref === null ? [] : [data.ref],
    truncated: false,
    firstAt: at,
    lastAt: at,
  };
}

function mergeBatches(first: SignalBatch | null, second: SignalBatch | null): SignalBatch | null {
  if (!first || !second) return first ?? second;
  const reasons = [...new Set([...first.reasons, ...second.reasons])];
  const seen = [...first.refs];
  const refs = seen.concat(second.refs.filter((ref) => !seen.some((old) => sameJson(old, ref))));
  return {
    from: first.from,
    to: second.to,
    count: first.count + second.count,
    reasons: reasons.slice(0, maxDistinct),
    refs: refs.slice(0, maxDistinct),
    truncated:
      first.truncated || second.truncated || Math.max(reasons.length, refs.length) > maxDistinct,
    firstAt: first.firstAt,
    lastAt: second.lastAt,
  };
}

function endLease(mailbox: Mutable<Mailbox>, { at }: Event<unknown>): void {
  mailbox.processing = null;
  mailbox.execution = null;
  mailbox.lease = null;
  mailbox.updatedAt = at;
}

function putBack(mailbox: Mutable<Mailbox>, event: Event<unknown>): void {
  mailbox.pending = mergeBatches(mailbox.processing, mailbox.pending);
  endLease(mailbox, event);
}

const fresh = { attempts: 0, retryAt: null, lastError: null };

export const mailboxes = defineProjection({
  name: "mailboxes",
  version: 2,
  schema: mailboxSchema,
  initial: () => blank,
  indexes: {
    ready: {
      // Two entries: one for claims of any kind of target, and one for claims of this kind.
      each: (box) =>
        box.pending && hasWakeUp(box)
          ? [
              [null, box.pending.firstAt],
              [kindOf(box.target), box.pending.firstAt],
            ]
          : [],
      across: "realms",
    },
    waiting: {
      by: (box) => (box.pending ? [box.pending.firstAt] : undefined),
      across: "namespaces",
    },
    wake: wakeIndex(mailboxWakeAt),
    parked: { by: (box) => (box.parked ? [box.updatedAt] : undefined), across: "realms" },
  },
})
  .on(MailboxSignalled, {
    key,
    reduce: (mailbox, event) => {
      if (mailbox.sequence === 0) Object.assign(mailbox, begunBy(event), { target: key(event) });
      mailbox.sequence = event.data.sequence;
      mailbox.pending = mergeBatches(mailbox.pending, batchOf(event));
      mailbox.updatedAt = event.at;
    },
  })
  .on(MailboxClaimed, {
    key,
    reduce: (mailbox, event) => {
      mailbox.processing = mailbox.pending;
      mailbox.pending = null;
      mailbox.lease = leaseFrom(event);
      mailbox.retry = event.data.retry;
      mailbox.updatedAt = event.at;
    },
  })
  .on(MailboxRenewed, { key, reduce: extendLease })
  .on(MailboxBound, {
    key,
    reduce: (mailbox, event) => {
      mailbox.execution = event.data.execution;
    },
  })
  .on(MailboxCompleted, {
    key,
    reduce: (mailbox, event) => {
      Object.assign(mailbox, fresh);
      endLease(mailbox, event);
    },
  })
  .on(MailboxReleased, { key, reduce: putBack })
  .on(MailboxAttemptFailed, {
    key,
    reduce: (mailbox, event) => {
      mailbox.attempts = event.data.attempt;
      mailbox.retryAt = event.data.retryAt;
      mailbox.lastError = event.data.reason;
      putBack(mailbox, event);
    },
  })
  .on(MailboxLeaseExpired, {
    key,
    reduce: (mailbox, event) => {
      mailbox.attempts = event.data.attempt;
      mailbox.lastError = "its lease ran out";
      putBack(mailbox, event);
    },
  })
  .on(MailboxReady, {
    key,
    reduce: (mailbox) => {
      mailbox.retryAt = null;
    },
  })
  .on(MailboxParked, {
    key,
    reduce: (mailbox) => {
      mailbox.parked = true;
    },
  })
  .on(MailboxRequeued, {
    key,
    reduce: (mailbox, event) => {
      Object.assign(mailbox, fresh, { parked: false, updatedAt: event.at });
    },
  })
  .on(MailboxCleared, {
    key,
    reduce: (mailbox, event) => {
      if (!mailbox.processing && !mailbox.parked) Object.assign(mailbox, fresh);
      mailbox.pending = null;
      mailbox.updatedAt = event.at;
    },
  })
  .on(MailboxRestated, {
    key,
    reduce: (_, { data, realm, namespace }) => replace({ ...data, realm, namespace }),
  })
  .on(MailboxRemoved, { key, reduce: () => remove });

const blankSignal: Signal = {
  target: "",
  sequence: 0,
  reason: "",
  ref: null,
  payload: null,
  at: "",
};

export const signals = defineProjection({
  name: "mailboxes.signals",
  version: 1,
  schema: signalSchema,
  initial: () => blankSignal,
})
  .on(MailboxSignalled, {
    key: ({ data }) => [data.target, data.sequence],
    "~new": true,
    reduce: (signal, { data, at }) => {
      Object.assign(signal, data, { at });
    },
  })
  .on([MailboxCleared, MailboxRemoved], {
    keys: ({ data: { target, from, to } }) =>
      Array.from({ length: to - from + 1 }, (_, index) => [target, from + index] as const),
    reduce: () => remove,
  });
