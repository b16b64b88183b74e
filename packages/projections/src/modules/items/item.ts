// The type of an item's row, and functions that need only that row.

import type { ItemHold } from "@foldwork/events";
import {
  type Completion,
  callerSchema,
  completionSchema,
  field,
  holdsSchema,
  type ItemStatus,
  itemFields,
  itemStatuses,
  type Json,
  jobSettings,
  journalSchema,
  type Lease,
  leaseSchema,
  type Priority,
  priorities,
  type Ref,
  type RetryPolicy,
  type Scope,
  slotSchema,
  unwindingSchema,
} from "@foldwork/events";
import { z } from "zod";
import { maybeText, text, titled, trackedShape } from "../shared.ts";

/** A piece of work. */
export interface Item extends Scope {
  readonly id: string;
  readonly title: string;
  readonly description: string | null;
  readonly status: ItemStatus;
  /** Why the item was last blocked, rejected, failed or closed; `null` once it has moved on. */
  readonly reason: string | null;
  readonly priority: Priority;
  /** The item's labels, deduplicated and sorted. */
  readonly labels: readonly string[];
  readonly notBefore: string | null;
  readonly snoozedUntil: string | null;
  /** The item's deadline, which does not affect when it is ready. */
  readonly dueAt: string | null;
  readonly refs: readonly Ref[];
  readonly data: Json;
  readonly completion: Completion;
  /**
   * The owners who confirmed the item since it was last rejected or reopened, or its content
   * changed.
   */
  readonly confirmedBy: readonly string[];
  /** The reason for the item's last rejection, and the total number of rejections. */
  readonly rejection: { readonly reason: string; readonly count: number } | null;
  /** Every owner who has ever claimed the item. None of them counts toward a quorum. */
  readonly claimedBy: readonly string[];
  /** The number of active or paused bindings to the item. */
  readonly bindings: number;
  /** The schedule that created the item. */
  readonly scheduleId: string | null;
  /** Whether the item completes automatically with its last child. */
  readonly autoClose: boolean;
  readonly retry: RetryPolicy;
  /** The number of attempts used up by failures and expired leases. */
  readonly attempts: number;
  /** When the retry delay after the last failure ends. */
  readonly retryAt: string | null;
  readonly lease: Lease | null;
  /** The owner who holds the item, or who held it when it was submitted or closed. */
  readonly owner: string | null;
  readonly claimedAt: string | null;
  /** How many incomplete blockers, gated parents and live children the item has. */
  readonly waitingOn: {
    readonly blockers: number;
    readonly parents: number;
    readonly children: number;
  };
  /** How many items this item blocks or is a child of. */
  readonly dependents: number;
  /**
   * When `item.ready` was recorded; `null` once the item stops being ready. The passing of time can
   * make an item ready before the event is recorded.
   */
  readonly readySince: string | null;
  /** Counts changes made to the item itself, from 1. */
  readonly revision: number;
  readonly createdAt: string;
  readonly updatedAt: string;
  readonly closedAt: string | null;
  /** The item's group, for limits and fairness. Absent unless it is set. */
  readonly group?: string;
  /** The skills that a claim must have, deduplicated and sorted. */
  readonly requires?: readonly string[];
  /** The only owner who can claim the item. */
  readonly assignedTo?: string;
  /** Who submitted the item for review. Set while a block interrupts the review. */
  readonly submitted?: Pick<Item, "owner" | "claimedAt">;
  /** The output that the item was closed or submitted with. */
  readonly output?: Json;
  /** All the blocks and snoozes on the item. Set while at least one came from a cascade. */
  readonly holds?: readonly ItemHold[];
  /** The job's name, if the item is a job. */
  readonly job?: string;
  /** The job's version. Absent for version 1. */
  readonly jobVersion?: number;
  /** Set if the job was enqueued by name alone, and no worker has chosen its version yet. */
  readonly anyVersion?: true;
  /** The `seq` at which a worker found that none of its versions accepts the input. */
  readonly declined?: number;
  readonly input?: Json;
  /**
   * The defaults that the input's schema filled in at the first attempt. Later attempts reuse them.
   */
  readonly defaults?: Json;
  /** The settings of `retry` that the job was given at their defaults, so that its definition's do not apply. */
  readonly ownRetry?: readonly string[];
  /** How long one claim of this job may take. */
  readonly timeoutMs?: number;
  /** The due time of the schedule occurrence that created the item. */
  readonly scheduledFor?: string;
  /** How many of a job's `attempts` ended with an expired lease. */
  readonly expiries?: number;
  /**
   * The name, message and JSON fields of the last error thrown by this job, if it is a step's
   * child.
   */
  readonly error?: Json;
  /**
   * A concurrency slot kept for a handler that was still running when the lease with this `token`
   * ended. Limits count the slot until `until` at the latest.
   */
  readonly slot?: { readonly token: number; readonly until: string };
  readonly dedupeKey?: string;
  /**
   * Distinguishes the keys of this job's steps from those of a compacted or erased job with the
   * same id.
   */
  readonly salt?: number;
  /** The totals of the job's recorded steps. Set once the job has used a step. */
  readonly journal?: Journal;
  /**
   * The latest time that a parked job wakes, or `null` for no time limit. Set from when the job
   * parks until its next claim.
   */
  readonly parkedUntil?: string | null;
  /**
   * Set while a job undoes its steps, with the `status` that it gets afterwards. With `open`, the
   * job runs again.
   */
  readonly unwinding?: {
    readonly status: "failed" | "cancelled" | "open";
    readonly reason?: string;
    /**
     * Set if an operator aborted the running steps, which are then undone without running again.
     */
    readonly aborted?: true;
    readonly rerun?: Rerun;
    readonly seq: number;
  };
  /** The job and step that created this item and are waiting for it. */
  readonly caller?: { readonly id: string; readonly step: string };
}

/** Selects the steps that a job runs again, in addition to the failed steps that ended it. */
export interface Rerun {
  /** Rerun the steps that began at this `seq` or later. */
  readonly from?: number;
  /**
   * The mutating steps without an undo that an operator chose to repeat. Other such steps keep
   * their results.
   */
  readonly repeat?: readonly string[];
}

/** The totals of a job's journal, which is the list of its recorded steps. */
export interface Journal {
  /** Increases when steps that took effect are dropped, so that they run again under new keys. */
  readonly round: number;
  readonly steps: number;
  /** The total size of the steps' outputs. */
  readonly bytes: number;
  /** How many steps must be undone, or have their outcome determined, before the job can fail. */
  readonly owed: number;
  /** How many of the `owed` steps are running. */
  readonly running: number;
  /** The `seq` of the last event that recorded a step. */
  readonly seq: number;
}

/** An item under a lease. */
export interface ClaimedItem extends Item {
  readonly lease: Lease;
}

const shape = {
  ...itemFields.shape,
  ...trackedShape,
  id: text,
  status: z.enum(itemStatuses),
  reason: maybeText,
  completion: completionSchema,
  confirmedBy: z.array(text),
  rejection: z.object({ reason: text, count: z.number() }).nullable(),
  claimedBy: z.array(text),
  bindings: z.number(),
  scheduleId: maybeText,
  attempts: z.number(),
  retryAt: maybeText,
  lease: leaseSchema.nullable(),
  owner: maybeText,
  claimedAt: maybeText,
  waitingOn: z.object({ blockers: z.number(), parents: z.number(), children: z.number() }),
  dependents: z.number(),
  readySince: maybeText,
  revision: z.number(),
  closedAt: maybeText,
  group: text.optional(),
  requires: z.array(text).optional(),
  assignedTo: text.optional(),
  submitted: z.object({ owner: maybeText, claimedAt: maybeText }).optional(),
  output: field.storedJson.optional(),
  holds: holdsSchema.optional(),
  job: text.optional(),
  ...jobSettings.shape,
  declined: z.number().optional(),
  ownRetry: z.array(z.string()).optional(),
  defaults: field.storedJson.optional(),
  expiries: z.number().optional(),
  error: field.storedJson.optional(),
  slot: slotSchema.optional(),
  input: field.storedJson.optional(),
  dedupeKey: text.optional(),
  salt: z.number().optional(),
  journal: journalSchema.extend({ seq: z.number() }).optional(),
  parkedUntil: maybeText.optional(),
  unwinding: unwindingSchema.extend({ seq: z.number() }).optional(),
  caller: callerSchema.optional(),
};

export const itemSchema: z.ZodType<Item> = titled("Item", shape);
export const claimedItemSchema: z.ZodType<ClaimedItem> = titled("Item", {
  ...shape,
  lease: leaseSchema,
});

export function isLive({ status }: Pick<Item, "status">): boolean {
  return status !== "completed" && status !== "failed" && status !== "cancelled";
}

/** Whether a live item is waiting on a blocker, or on a parent that is itself gated. */
export function isGated(item: Item): boolean {
  return isLive(item) && item.waitingOn.blockers + item.waitingOn.parents > 0;
}

export function isWaiting({ waitingOn }: Item): boolean {
  return waitingOn.blockers + waitingOn.parents + waitingOn.children > 0;
}

/**
 * Returns the latest of the times that delay an item. If there are none, returns the empty string,
 * which sorts before every time.
 */
export function heldUntil({
  notBefore,
  snoozedUntil,
  retryAt,
  parkedUntil = null,
  unwinding,
  slot,
}: Item): string {
  const own = later(retryAt ?? "", parkedUntil);
  // An undo must not start while its step's code may still be running.
  return unwinding ? later(own, slot?.until ?? null) : later(later(own, notBefore), snoozedUntil);
}

export function hasSteps({ journal }: Pick<Item, "journal">): boolean {
  return journal !== undefined && journal.steps > 0;
}

/**
 * Returns the time from which an item is ready if nothing else is written, or `undefined` for
 * never.
 */
export function readyFrom(item: Item): string | undefined {
  const { status, lease } = item;
  if (status !== "open" && status !== "in_progress") return undefined;
  // Neither dependencies nor a snooze can stop a job from undoing its steps.
  if ((isWaiting(item) && !item.unwinding) || item.parkedUntil === null) return undefined;
  const until = heldUntil(item);
  if (!lease) return until;
  if (lease.expiresAt === null || lease.attempt >= item.retry.maxAttempts) return undefined;
  return later(until, lease.expiresAt);
}

export function isReady(item: Item, now: string): boolean {
  const from = readyFrom(item);
  return from !== undefined && from <= now;
}

/** Whether an item is ready and has no lease, not even an expired one. */
export function isReadyAndUnleased(item: Item, now: string): boolean {
  return !item.lease && isReady(item, now);
}

/**
 * Returns when an item next needs a time-driven event: when its lease expires, or when it becomes
 * ready.
 */
export function wakeAt(item: Item): string | undefined {
  if (item.lease) return item.lease.expiresAt ?? undefined;
  return item.readySince === null ? readyFrom(item) : undefined;
}

/** Returns an item's sort key among ready items. The id, as the row's key, breaks ties. */
export function readyOrder({ priority, createdAt }: Item): [rank: number, createdAt: string] {
  return [priorities.indexOf(priority), createdAt];
}

function later(time: string, other: string | null): string {
  return other !== null && other > time ? other : time;
}
