// The record of what was forgotten, and the events that restate whatever outlives its past.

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

/** A redaction, a compaction or an erasure began. It says what was asked for, and holds none of it. */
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

/** A redaction that waits for the work that it cancelled to end. */
export const waitingRedaction = z.object({
  realm: text,
  namespace: text,
  streams: texts,
  seqs: z.array(z.number()).readonly(),
  /** The streams of that work. */
  live: texts,
  reason: text.optional(),
  actor: text.optional(),
  scrub: z.boolean(),
});

export const sealFields = z.object({
  /** Commits to every stub that the log now has. */
  digest: text,
  /** How many redactions, compactions and erasures there have been. */
  count: z.number(),
  /** The highest `seq` that a compaction has removed, and that of the last seal of one. */
  compactedThrough: z.number(),
  compactedAt: z.number(),
  /** The highest `seq` that an erasure has removed. */
  erasedThrough: z.number(),
  /** The realms whose erasure has begun and not ended. */
  erasing: texts,
  waiting: z.array(waitingRedaction).readonly().optional(),
  /** How far format 2 had removed events, without recording whose they were. A seal of that format lacks this. */
  unrecorded: z
    .object({ compactedThrough: z.number(), compactedAt: z.number(), erasedThrough: z.number() })
    .optional(),
});

/** One transaction of forgetting ended. If it began an erasure, `realm` names the realm. */
export const LogSealed = defineEvent({
  type: "foldwork.log_sealed",
  schema: sealFields.extend({ realm: text.optional() }),
  stream,
});

/** This `seq` was a lease's token on history that the store lost, so it was not given to another claim. */
export const TokenWithheld = defineEvent({
  type: "foldwork.token_withheld",
  schema: z.object({}),
  stream: () => "withheld",
});

/** The highest number that an item's id has had after this prefix. */
export const NumbersRestated = defineEvent({
  type: "foldwork.numbers_restated",
  schema: z.object({ prefix: text, last: z.number() }),
  stream: ({ prefix }) => `numbers/${prefix}`,
});

/** The first item of each lane of one group and set of skills, and when they last had their turn. */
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

/** How a job stands, now that its past rounds are gone. */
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

/** How a mailbox stands, now that its handled signals are gone. */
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

/** How far a schedule has come, now that its ended occurrences or its finished items are gone. */
export const ScheduleRestated = defineEvent({
  type: "foldwork.schedule_restated",
  schema: z.object({
    id: text,
    /** The last one that was given. */
    ordinal: z.number(),
    unplanned: time.nullable(),
    /** The latest time that fired or was passed over. */
    through: time.nullable(),
    plannedAt: time,
    firedAhead: time.optional(),
    /** The latest times of `once` triggers that fired, and whose occurrences are gone. */
    firedOnce: texts.optional(),
    liveItems: z.number(),
    ownItems: texts.optional(),
  }),
  stream: ({ id }) => `schedule/${id}`,
});
