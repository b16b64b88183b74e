import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";
import { id, storedJson } from "../kernel/fields.ts";
import { claimFields, failureFields, retrySchema } from "../kernel/leases.ts";

export const priorities = ["critical", "high", "medium", "low", "backlog"] as const;
export const liveStatuses = ["open", "in_progress", "in_review", "blocked"] as const;
export const finishedStatuses = ["completed", "failed", "cancelled"] as const;
export const itemStatuses = [...liveStatuses, ...finishedStatuses] as const;
export const waitKinds = ["blocker", "parent", "child"] as const;

/** How urgent an item is, most urgent first. */
export type Priority = (typeof priorities)[number];
/** An item's status. `completed`, `failed` and `cancelled` are finished; the others are live. */
export type ItemStatus = (typeof itemStatuses)[number];
export type FinishedStatus = (typeof finishedStatuses)[number];
export type WaitKind = (typeof waitKinds)[number];

/** A pointer to something outside Foldwork, such as a commit or a ticket. */
export interface Ref {
  readonly kind: string;
  readonly id: string;
  readonly url?: string;
}

/** Who must confirm an item before it may complete. */
export type Completion =
  | { readonly kind: "self" | "host" | "principal" }
  | { readonly kind: "supervisor"; readonly key: string }
  | { readonly kind: "quorum"; readonly n: number };

export const completionSchema: z.ZodType<Completion, Completion> = z.discriminatedUnion("kind", [
  z.strictObject({ kind: z.enum(["self", "host", "principal"]) }),
  z.strictObject({ kind: z.literal("supervisor"), key: id }),
  z.strictObject({ kind: z.literal("quorum"), n: z.int().min(1).max(64) }),
]);

export const refSchema = z.object({ kind: z.string(), id: z.string(), url: z.string().optional() });

export const itemStream = (id: string): string => `item/${id}`;
const stream = ({ id }: { id: string }): string => itemStream(id);

const time = z.string();
const labels = z.array(z.string()).readonly();
const refs = z.array(refSchema).readonly();

/** The fields that `create` sets and `update` changes. */
export const itemFields = z.object({
  title: z.string(),
  description: z.string().nullable(),
  priority: z.enum(priorities),
  labels,
  notBefore: time.nullable(),
  snoozedUntil: time.nullable(),
  dueAt: time.nullable(),
  refs,
  data: storedJson,
  autoClose: z.boolean(),
  retry: retrySchema,
});

/**
 * Fields that most items do not use. Rows and events omit a field that is not set, and `null`
 * clears one.
 */
export const optionalItemFields = z.object({
  group: z.string().nullish(),
  requires: labels.nullish(),
  assignedTo: z.string().nullish(),
  input: storedJson.optional(),
  ownRetry: z.array(z.string()).nullish(),
});

/** The job and step that created an item and are waiting for it. */
export const callerSchema = z.object({ id: z.string(), step: z.string() });

/** The settings that a job is enqueued with. `update` cannot change them. */
export const jobSettings = z.object({
  jobVersion: z.number().optional(),
  anyVersion: z.literal(true).optional(),
  timeoutMs: z.number().optional(),
  scheduledFor: time.optional(),
});

/**
 * A concurrency slot that a still-running handler keeps after the lease with this `token` has
 * ended.
 */
export const slotSchema = z.object({ token: z.number(), until: time });

const output = storedJson.optional();

/** Item fields that most item events repeat, so that a listener need not look the item up. */
const facts = z.object({
  id: z.string(),
  labels,
  priority: z.enum(priorities),
  owner: z.string().nullable(),
  claimedAt: time.nullable(),
  /** The schedule that created the item, if any. */
  scheduleId: z.string().optional(),
  job: z.string().optional(),
  group: z.string().optional(),
});

/** Set when `force` overrode a lease token or the dependency graph. */
const forced = z.literal(true).optional();
/** A timestamp that overrides the event's `at`. Imports set it to preserve an item's times. */
const ownTime = time.optional();

/** An item was created, with status `open`. Fields at their defaults are left out. */
export const ItemCreated = defineEvent({
  type: "item.created",
  schema: itemFields.partial().extend({
    ...optionalItemFields.shape,
    ...facts.shape,
    ...jobSettings.shape,
    dedupeKey: z.string().optional(),
    salt: z.number().optional(),
    caller: callerSchema.optional(),
    title: z.string(),
    completion: completionSchema.optional(),
    createdAt: ownTime,
    updatedAt: ownTime,
  }),
  stream,
});

/** Fields of a live item changed. `labels` is the set after the change. */
export const ItemUpdated = defineEvent({
  type: "item.updated",
  schema: facts.extend({
    changes: itemFields.partial().extend(optionalItemFields.shape),
    /** Set when the update removed a job's input. */
    inputCleared: z.literal(true).optional(),
    labelsAdded: labels,
    labelsRemoved: labels,
  }),
  stream,
});

/** An item became ready. */
export const ItemReady = defineEvent({ type: "item.ready", schema: facts, stream });

/** An owner claimed an item. This event's `seq` is the lease's token. */
export const ItemClaimed = defineEvent({
  type: "item.claimed",
  schema: facts.extend({
    ...claimFields,
    graceMs: z.number().optional(),
    claimedAt: time,
    updatedAt: ownTime,
  }),
  stream,
});

/** An item's lease was extended. */
export const ItemRenewed = defineEvent({
  type: "item.renewed",
  schema: facts.extend({ expiresAt: time }),
  stream,
});

/**
 * The lease holder released an item, without using up an attempt. `retryAt` postpones the item, and
 * `parkedUntil` marks a job that is waiting.
 */
export const ItemReleased = defineEvent({
  type: "item.released",
  schema: facts.extend({ forced, retryAt: time.optional(), parkedUntil: time.nullish() }),
  stream,
});

/** An attempt failed. If `retryAt` is `null`, no attempts remain and `item.closed` follows. */
export const ItemAttemptFailed = defineEvent({
  type: "item.attempt_failed",
  schema: facts.extend({ ...failureFields, error: storedJson.optional() }),
  stream,
});

/** An item's lease expired, which used up an attempt. After the last one, `item.closed` follows. */
export const ItemLeaseExpired = defineEvent({
  type: "item.lease_expired",
  schema: facts.extend({ attempt: z.number(), expiries: z.number().optional() }),
  stream,
});

/**
 * The holder is about to end its lease while some of its code is still running, so the item keeps
 * its concurrency slot.
 */
export const ItemSlotKept = defineEvent({
  type: "foldwork.item_slot_kept",
  schema: z.object({ id: z.string() }),
  stream,
});

/** A kept concurrency slot was freed, because the handler returned or its grace period ended. */
export const ItemSlotFreed = defineEvent({
  type: "foldwork.item_slot_freed",
  schema: z.object({ id: z.string() }),
  stream,
});

/** The lease holder submitted an item for review. */
export const ItemSubmitted = defineEvent({
  type: "item.submitted",
  schema: facts.extend({ updatedAt: ownTime, output }),
  stream,
});

/** A review sent an item back to `open`. */
export const ItemRejected = defineEvent({
  type: "item.rejected",
  schema: facts.extend({ reason: z.string() }),
  stream,
});

/** An item was put on hold. */
export const ItemBlocked = defineEvent({
  type: "item.blocked",
  schema: facts.extend({ reason: z.string().nullable(), forced, updatedAt: ownTime }),
  stream,
});

/** A hold was lifted. */
export const ItemUnblocked = defineEvent({ type: "item.unblocked", schema: facts, stream });

/** An item finished. `auto` marks a parent that completed with its last child. */
export const ItemClosed = defineEvent({
  type: "item.closed",
  schema: facts.extend({
    status: z.enum(finishedStatuses),
    reason: z.string().optional(),
    forced,
    auto: z.literal(true).optional(),
    updatedAt: ownTime,
    closedAt: ownTime,
    output,
  }),
  stream,
});

/** A finished item is `open` again, with its attempt count reset. */
export const ItemReopened = defineEvent({ type: "item.reopened", schema: facts, stream });

/** A block or a snooze on an item. `by` is the item that caused it, which may be the same item. */
export interface ItemHold {
  readonly by: string;
  /** The end of a snooze; `null` for a block. */
  readonly until: string | null;
}

export const holdsSchema = z.array(z.object({ by: z.string(), until: time.nullable() })).readonly();

/**
 * A cascading block or snooze was applied to an item, or lifted from it. `holds` is the complete
 * list after the change.
 */
export const ItemHoldsChanged = defineEvent({
  type: "foldwork.item_holds_changed",
  schema: z.object({ id: z.string(), holds: holdsSchema }),
  stream,
});

const wait = z.object({ id: z.string(), on: z.string(), as: z.enum(waitKinds) });

/** An item began to wait `on` another: an incomplete blocker, a gated parent or a live child. */
export const ItemWaitStarted = defineEvent({ type: "item.wait_started", schema: wait, stream });

/** An item no longer waits `on` another. */
export const ItemWaitEnded = defineEvent({ type: "item.wait_ended", schema: wait, stream });

export const evidenceFields = z.object({
  id: z.string(),
  kind: z.string(),
  text: z.string().nullable(),
  author: z.string().nullable(),
  refs,
  data: storedJson,
});

/** Evidence was added to an item. */
export const ItemEvidenceAdded = defineEvent({
  type: "item.evidence_added",
  schema: z.object({ id: z.string(), evidence: evidenceFields, createdAt: ownTime }),
  stream,
});

/** An owner confirmed an item. The evidence's `author` is that owner. */
export const ItemConfirmed = defineEvent({
  type: "item.confirmed",
  schema: facts.extend({ evidence: evidenceFields.extend({ author: z.string() }) }),
  stream,
});

/** An item's completion policy was tightened. */
export const ItemEscalated = defineEvent({
  type: "item.escalated",
  schema: facts.extend({ completion: completionSchema }),
  stream,
});

export const importStream = (id: string): string => `imports/${id}`;

/**
 * An item was imported. The event records the file's version of the item, which a later import uses
 * as the base of a three-way merge.
 */
export const ItemImported = defineEvent({
  type: "foldwork.item_imported",
  schema: z.object({
    id: z.string(),
    /** The item's revision after the import. */
    revision: z.number(),
    /** The item's `updatedAt` according to the file. */
    updatedAt: time.nullable(),
    /** A digest of each field, label and key of `data`, as the file had it. */
    parts: z.array(z.tuple([z.string(), z.string()])),
    edges: z.array(z.tuple([z.string(), z.string(), z.string()])),
    origin: storedJson,

    createdAt: time.optional(),
    /**
     * For each store that changed the item, the last of its events that the file's line reflects.
     */
    versions: z.array(z.tuple([z.string(), z.string()])).optional(),
    /**
     * The parts in conflict. Each has its name, its digest when both sides last agreed, and the
     * file's value unless that is the default.
     */
    conflicts: z
      .array(z.object({ name: z.string(), ancestor: z.string().nullable(), file: output }))
      .optional(),
  }),
  stream: ({ id }) => importStream(id),
});

/**
 * An imported file had a line that creates no item, and the line is kept for later exports. A
 * `line` of `null` discards the kept line.
 */
export const LineKept = defineEvent({
  type: "foldwork.line_kept",
  schema: z.object({ id: z.string(), line: storedJson }),
  stream: ({ id }) => importStream(id),
});

/** An item's content changed, so its earlier confirmations no longer count. */
export const ItemConfirmationsVoided = defineEvent({
  type: "foldwork.item_confirmations_voided",
  schema: z.object({ id: z.string() }),
  stream: ({ id }) => itemStream(id),
});
