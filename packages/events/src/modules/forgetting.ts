// Events for "forgetting": redaction, compaction and erasure. Some record what was removed. The
// `Restated` events are snapshots of state that must survive the removal of its history.

import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";
import { storedJson } from "../kernel/fields.ts";
import { leaseSchema, retrySchema } from "../kernel/leases.ts";
import { itemStream, slotSchema } from "./items.ts";
import { laneHeadSchema } from "./limits.ts";
import { signalBatchSchema } from "./mailboxes.ts";
import { journalSchema } from "./steps.ts";

export const forgettingStream = "forgetting";
const stream = (): string => forgettingStream;
const text = z.string();
const texts = z.array(text).readonly();
const time = z.string();

/**
 * A redaction, a compaction or an erasure began. The event records the request, and contains none
 * of the removed data.
 */
export const Forgot = defineEvent({
  type: "foldwork.forgot",
  schema: z.object({
    kind: z.enum(["redaction", "compaction", "erasure"]),
    reason: text.optional(),
    realm: text.optional(),
    namespace: text.optional(),
    streams: texts.optional(),
    seqs: z.array(z.number()).readonly().optional(),
    before: time.optional(),
    only: texts.optional(),
  }),
  stream,
});

/** A pending redaction, which is waiting for the work that it cancelled to end. */
export const waitingRedaction = z.object({
  realm: text,
  namespace: text,
  streams: texts,
  seqs: z.array(z.number()).readonly(),
  /** The streams of the cancelled work that the redaction is waiting for. */
  live: texts,
  reason: text.optional(),
  actor: text.optional(),
  scrub: z.boolean(),
});

export const sealFields = z.object({
  /** A digest of all the log's stubs, the placeholders for removed and redacted events. */
  digest: text,
  /** How many redactions, compactions and erasures there have been. */
  count: z.number(),
  /** The highest `seq` that a compaction has removed. */
  compactedThrough: z.number(),
  /** The `seq` of the seal of the last compaction. */
  compactedAt: z.number(),
  /** The highest `seq` that an erasure has removed. */
  erasedThrough: z.number(),
  /** The realms whose erasure has begun and not ended. */
  erasing: texts,
  waiting: z.array(waitingRedaction).readonly().optional(),
  /**
   * How far events had been removed under store format 2, which did not record their scopes. Absent
   * from a seal written in that format.
   */
  unrecorded: z
    .object({ compactedThrough: z.number(), compactedAt: z.number(), erasedThrough: z.number() })
    .optional(),
});

/**
 * A transaction of a redaction, a compaction or an erasure ended. If the transaction began an
 * erasure, `realm` is the realm being erased.
 */
export const LogSealed = defineEvent({
  type: "foldwork.log_sealed",
  schema: sealFields.extend({ realm: text.optional() }),
  stream,
});

/**
 * A filler event that uses up a `seq`. The number was a lease's token in history that the store
 * lost, so no other claim may get it.
 */
export const TokenWithheld = defineEvent({
  type: "foldwork.token_withheld",
  schema: z.object({}),
  stream: () => "withheld",
});

/** A snapshot of the highest number used in an item id with this prefix. */
export const NumbersRestated = defineEvent({
  type: "foldwork.numbers_restated",
  schema: z.object({ prefix: text, last: z.number() }),
  stream: ({ prefix }) => `numbers/${prefix}`,
});

/**
 * A snapshot of the lanes of one group and set of skills: each lane's first item, and when the
 * lanes last had their turn.
 */
export const LanesRestated = defineEvent({
  type: "foldwork.lanes_restated",
  schema: z.object({
    group: text.nullable(),
    requires: texts,
    ofJobs: z.boolean(),
    turn: z.number(),
    heads: z.array(laneHeadSchema.extend({ job: text.nullable() })).readonly(),
  }),
  stream: () => "lanes",
});

/** A snapshot of a job's state, which replaces the compacted events of its earlier rounds. */
export const JobRestated = defineEvent({
  type: "foldwork.job_restated",
  schema: z.object({
    id: text,
    status: z.enum(["open", "in_progress", "in_review", "blocked"]),
    reason: text.nullable(),
    lease: leaseSchema.nullable(),
    owner: text.nullable(),
    claimedAt: time.nullable(),
    claimedBy: texts,
    attempts: z.number(),
    retryAt: time.nullable(),
    readySince: time.nullable(),
    parkedUntil: time.nullish(),
    jobVersion: z.number().optional(),
    anyVersion: z.literal(true).optional(),
    declined: z.number().optional(),
    defaults: storedJson.optional(),
    error: storedJson.optional(),
    expiries: z.number().optional(),
    slot: slotSchema.optional(),
    journal: journalSchema.extend({ seq: z.number() }),
    revision: z.number(),
    updatedAt: time,
  }),
  stream: ({ id }) => itemStream(id),
});

/** A snapshot of a mailbox's state, which replaces the compacted events of its handled signals. */
export const MailboxRestated = defineEvent({
  type: "foldwork.mailbox_restated",
  schema: z.object({
    target: text,
    sequence: z.number(),
    pending: signalBatchSchema.nullable(),
    processing: signalBatchSchema.nullable(),
    execution: text.nullable(),
    lease: leaseSchema.nullable(),
    retry: retrySchema,
    attempts: z.number(),
    retryAt: time.nullable(),
    lastError: text.nullable(),
    parked: z.boolean(),
    createdAt: time,
    updatedAt: time,
  }),
  stream: ({ target }) => `mailbox/${target}`,
});

/**
 * A snapshot of a schedule's progress, which replaces the compacted events of its ended occurrences
 * or finished items.
 */
export const ScheduleRestated = defineEvent({
  type: "foldwork.schedule_restated",
  schema: z.object({
    id: text,
    /** The last ordinal assigned to an occurrence. */
    ordinal: z.number(),
    unplanned: time.nullable(),
    /** The latest due time that fired or was skipped. */
    through: time.nullable(),
    plannedAt: time,
    firedAhead: time.optional(),
    /** The latest times of `once` triggers that fired, and whose occurrences were compacted. */
    firedOnce: texts.optional(),
    liveItems: z.number(),
    ownItems: texts.optional(),
  }),
  stream: ({ id }) => `schedule/${id}`,
});
