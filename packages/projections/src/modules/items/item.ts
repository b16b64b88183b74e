// An item's row, and what can be told from that row alone.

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
  /** Why it was last blocked, rejected, failed or closed; `null` once it has moved on. */
  readonly reason: string | null;
  readonly priority: Priority;
  /** A set, sorted. */
  readonly labels: readonly string[];
  readonly notBefore: string | null;
  readonly snoozedUntil: string | null;
  /** A deadline. It gates nothing. */
  readonly dueAt: string | null;
  readonly refs: readonly Ref[];
  readonly data: Json;
  readonly completion: Completion;
  /** The owners who confirmed it since it was last rejected or reopened. */
  readonly confirmedBy: readonly string[];
  /** The reason of its last rejection, and how many it has had. */
  readonly rejection: { readonly reason: string; readonly count: number } | null;
  /** Every owner who has ever claimed it. None of them counts toward a quorum. */
  readonly claimedBy: readonly string[];
  /** How many active or paused bindings point at it. */
  readonly bindings: number;
  /** The schedule that made it. */
  readonly scheduleId: string | null;
  /** Whether it completes by itself with its last child. */
  readonly autoClose: boolean;
  readonly retry: RetryPolicy;
  /** Attempts used up, by failures and by leases that ran out. */
  readonly attempts: number;
  /** When the delay after its last failure ends. */
  readonly retryAt: string | null;
  readonly lease: Lease | null;
  /** Who holds it, or held it when it was submitted or closed. */
  readonly owner: string | null;
  readonly claimedAt: string | null;
  /** How many incomplete blockers, gated parents and live children it has. */
  readonly waitingOn: {
    readonly blockers: number;
    readonly parents: number;
    readonly children: number;
  };
  /** How many items it blocks or is a child of. */
  readonly dependents: number;
  /** When `item.ready` was recorded, for as long as that holds. Time alone can make it ready earlier. */
  readonly readySince: string | null;
  /** Counts changes made to the item itself, from 1. */
  readonly revision: number;
  readonly createdAt: string;
  readonly updatedAt: string;
  readonly closedAt: string | null;
  /** Whose it is, for limits and fairness. Like each field below, it is absent unless it is set. */
  readonly group?: string;
  /** The skills that a claim must have. A set, sorted. */
  readonly requires?: readonly string[];
  /** The only owner whose claim gets it. */
  readonly assignedTo?: string;
  /** Who handed it in, while a hold keeps it from its review. */
  readonly submitted?: Pick<Item, "owner" | "claimedAt">;
  /** What it gave when it was closed or handed in. */
  readonly output?: Json;
  /** What blocks or snoozes it, while a cascade is among them. */
  readonly holds?: readonly ItemHold[];
  /** The name of its job. */
  readonly job?: string;
  /** Absent for version 1. */
  readonly jobVersion?: number;
  /** The job was enqueued by a bare name, and no worker has chosen its version yet. */
  readonly anyVersion?: true;
  /** The `seq` at which a worker found that none of its versions accepts the input. */
  readonly declined?: number;
  readonly input?: Json;
  /** What the input's schema filled in at the first attempt, which every later one gets too. */
  readonly defaults?: Json;
  /** How long one claim of this job may take. */
  readonly timeoutMs?: number;
  /** When the occurrence that made it was due. */
  readonly scheduledFor?: string;
  /** How many of a job's `attempts` ended with a lease that ran out. */
  readonly expiries?: number;
  /** The name, message and JSON fields of what a step's child last threw. */
  readonly error?: Json;
  /** The lease with this token has ended while its handler ran, and limits count it until this time at most. */
  readonly slot?: { readonly token: number; readonly until: string };
  readonly dedupeKey?: string;
  /** Keeps the keys of a job's steps apart from those of a forgotten job that had the same id. */
  readonly salt?: number;
  /** Set once a job has used a step. */
  readonly journal?: Journal;
  /** Set from when a job parks until its next claim. It waits until this time at most, or with `null` for ever. */
  readonly parkedUntil?: string | null;
  /** The status that a job will get, once its steps have been undone. With `open` it runs again. */
  readonly unwinding?: {
    readonly status: "failed" | "cancelled" | "open";
    readonly reason?: string;
    /** An operator has aborted the steps that were running, so they are undone without running again. */
    readonly aborted?: true;
    readonly rerun?: Rerun;
    readonly seq: number;
  };
  /** The job, and its step, that made this item and waits for it. */
  readonly caller?: { readonly id: string; readonly step: string };
}

/** The steps that a job is to run again, beside the failures that ended it. */
export interface Rerun {
  /** Those that began at this `seq` or later. */
  readonly from?: number;
  /** The mutating steps with no undo that an operator has named. The others are kept. */
  readonly repeat?: readonly string[];
}

/** A job's journal in figures. */
export interface Journal {
  /** It rises when steps that took effect are dropped, so that they run again under new keys. */
  readonly round: number;
  readonly steps: number;
  /** The size of their outputs. */
  readonly bytes: number;
  /** The steps that must be undone, or whose outcome must be known, before the job can fail. */
  readonly owed: number;
  /** Those of them that are running. */
  readonly running: number;
  /** The last event that recorded a step. */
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

export function isGated(item: Item): boolean {
  return isLive(item) && item.waitingOn.blockers + item.waitingOn.parents > 0;
}

export function isWaiting({ waitingOn }: Item): boolean {
  return waitingOn.blockers + waitingOn.parents + waitingOn.children > 0;
}

/** The latest of the times that hold it back; the empty string, before every time, if none does. */
export function heldUntil({
  notBefore,
  snoozedUntil,
  retryAt,
  parkedUntil = null,
  unwinding,
  slot,
}: Item): string {
  const own = later(retryAt ?? "", parkedUntil);
  // An undo must not overtake the code of its step.
  return unwinding ? later(own, slot?.until ?? null) : later(later(own, notBefore), snoozedUntil);
}

export function hasSteps({ journal }: Pick<Item, "journal">): boolean {
  return journal !== undefined && journal.steps > 0;
}

/** The time from which it is ready if nothing is written meanwhile, or `undefined` for never. */
export function readyFrom(item: Item): string | undefined {
  const { status, lease } = item;
  if (status !== "open" && status !== "in_progress") return undefined;
  // Neither the graph nor a snooze keeps a job from undoing its steps.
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

/** Ready, and not only because its lease has run out. */
export function isOnOffer(item: Item, now: string): boolean {
  return !item.lease && isReady(item, now);
}

/** When time alone gives it something to record: its lease's expiry, or its becoming ready. */
export function wakeAt(item: Item): string | undefined {
  if (item.lease) return item.lease.expiresAt ?? undefined;
  return item.readySince === null ? readyFrom(item) : undefined;
}

/** Its place among ready items. The id, as the row's key, breaks ties. */
export function readyOrder({ priority, createdAt }: Item): [rank: number, createdAt: string] {
  return [priorities.indexOf(priority), createdAt];
}

function later(time: string, other: string | null): string {
  return other !== null && other > time ? other : time;
}
