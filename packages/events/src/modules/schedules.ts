import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";
import { storedJson } from "../kernel/fields.ts";
import type { Json } from "../kernel/json.ts";
import { claimFields, failureFields, type RetryPolicy, retrySchema } from "../kernel/leases.ts";
import { type Ref, refSchema } from "./items.ts";

/** When a schedule fires. */
export type Trigger<Time = string> =
  | { readonly kind: "once"; readonly at: Time }
  | {
      readonly kind: "interval";
      readonly everyMs: number;
      /** The start of the interval; the schedule's creation time by default. */
      readonly startAt?: Time;
      /** The latest time at which the schedule may fire, inclusive. */
      readonly endAt?: Time;
    }
  | { readonly kind: "cron"; readonly expression: string; readonly timeZone?: string };

/** What a schedule delivers when it fires. */
export type ScheduleTarget<
  Item = { readonly [field: string]: Json | undefined },
  Options = Item,
  Payload = Json,
> =
  | { readonly kind: "item"; readonly item: Item }
  | {
      readonly kind: "job";
      /** The job's name, followed by `@` and the version if that is above 1. */
      readonly name: string;
      readonly input?: Payload;
      /** The fields that `jobs.enqueue` takes. */
      readonly options?: Options;
    }
  | {
      readonly kind: "mailbox";
      readonly target: string;
      readonly reason: string;
      readonly ref?: string | Ref | null;
      readonly payload?: Payload;
    }
  | { readonly kind: "handler"; readonly name: string; readonly payload?: Payload };

/** The policy for due times that have already passed when a driver reaches them. */
export type Misfire =
  | { readonly kind: "latest" }
  | { readonly kind: "skip"; readonly graceMs: number }
  | { readonly kind: "catch_up"; readonly withinMs: number };

export const overlaps = ["skip", "queue", "allow"] as const;
export const missingTargets = ["misfire", "skip"] as const;

/** The fields of a schedule that its users set. */
export interface ScheduleFields {
  readonly name: string;
  readonly description: string | null;
  readonly labels: readonly string[];
  readonly trigger: Trigger;
  readonly target: ScheduleTarget;
  readonly misfire: Misfire;
  readonly overlap: (typeof overlaps)[number];
  readonly missingTarget: (typeof missingTargets)[number];
  readonly retry: RetryPolicy;
  /** How many occurrences are planned in advance, and the maximum number of days ahead. */
  readonly horizon: { readonly count: number; readonly days: number | null };
}

const time = z.string();

export const scheduleFields = z.object({
  name: z.string(),
  description: z.string().nullable(),
  labels: z.array(z.string()).readonly(),
  trigger: z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("once"), at: time }),
    z.object({
      kind: z.literal("interval"),
      everyMs: z.number(),
      startAt: time.optional(),
      endAt: time.optional(),
    }),
    z.object({ kind: z.literal("cron"), expression: z.string(), timeZone: z.string().optional() }),
  ]),
  target: z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("item"), item: z.record(z.string(), storedJson.optional()) }),
    z.object({
      kind: z.literal("job"),
      name: z.string(),
      input: storedJson.optional(),
      options: z.record(z.string(), storedJson.optional()).optional(),
    }),
    z.object({
      kind: z.literal("mailbox"),
      target: z.string(),
      reason: z.string(),
      ref: z.union([z.string(), refSchema]).nullish(),
      payload: storedJson.optional(),
    }),
    z.object({ kind: z.literal("handler"), name: z.string(), payload: storedJson.optional() }),
  ]),
  misfire: z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("latest") }),
    z.object({ kind: z.literal("skip"), graceMs: z.number() }),
    z.object({ kind: z.literal("catch_up"), withinMs: z.number() }),
  ]),
  overlap: z.enum(overlaps),
  missingTarget: z.enum(missingTargets),
  retry: retrySchema,
  horizon: z.object({ count: z.number(), days: z.number().nullable() }),
});

export const endedPhases = [
  "completed",
  "skipped",
  "misfired",
  "delivery_failed",
  "superseded",
] as const;
export const occurrencePhases = [
  "pending",
  "claimed",
  "dispatching",
  "awaiting_completion",
  ...endedPhases,
] as const;

/** The state of an occurrence, which is one firing of a schedule. */
export type OccurrencePhase = (typeof occurrencePhases)[number];

export const failureClasses = [
  "handler_failed",
  "delivery_refused",
  "lease_expired",
  "target_busy",
  "target_missing",
  "too_late",
] as const;

/** Why an occurrence, or one attempt at it, did not complete. */
export type FailureClass = (typeof failureClasses)[number];

const schedule = z.object({ id: z.string() });
const ofSchedule = ({ id }: { id: string }): string => `schedule/${id}`;
/** The trigger's first time that has no occurrence yet, or `null` if no times remain. */
const unplanned = time.nullable();

/** A schedule was created, or a deleted schedule was recreated. */
export const ScheduleCreated = defineEvent({
  type: "schedule.created",
  schema: scheduleFields.extend({ ...schedule.shape, unplanned }),
  stream: ofSchedule,
});

/** Fields of a schedule changed. `unplanned` is set when its occurrences were superseded. */
export const ScheduleUpdated = defineEvent({
  type: "schedule.updated",
  schema: schedule.extend({ changes: scheduleFields.partial(), unplanned: unplanned.optional() }),
  stream: ofSchedule,
});

/** A schedule was paused. None of its occurrences is claimed or misfired until it is resumed. */
export const SchedulePaused = defineEvent({
  type: "schedule.paused",
  schema: schedule,
  stream: ofSchedule,
});

/** A paused schedule is active again. */
export const ScheduleResumed = defineEvent({
  type: "schedule.resumed",
  schema: schedule,
  stream: ofSchedule,
});

/** A schedule was deleted, and no longer fires. Its occurrences and receipts are kept. */
export const ScheduleDeleted = defineEvent({
  type: "schedule.deleted",
  schema: schedule,
  stream: ofSchedule,
});

/**
 * A schedule was recreated while items of the deleted schedule were still live. The `overlap`
 * policy ignores those items.
 */
export const ScheduleItemsDisowned = defineEvent({
  type: "foldwork.schedule_items_disowned",
  schema: schedule,
  stream: ofSchedule,
});

/**
 * A schedule that was ahead of the clock was rewound. With `refire`, times that already fired may
 * fire again.
 */
export const ScheduleRewound = defineEvent({
  type: "foldwork.schedule_rewound",
  schema: schedule.extend({ refire: z.boolean() }),
  stream: ofSchedule,
});

const occurrence = z.object({ scheduleId: z.string(), ordinal: z.number() });
const stream = ({ scheduleId }: { scheduleId: string }): string => ofSchedule({ id: scheduleId });

/** An occurrence was planned for one of the trigger's times or, with `manual`, on request. */
export const OccurrencePlanned = defineEvent({
  type: "occurrence.planned",
  schema: occurrence.extend({ revision: z.number(), dueAt: time, manual: z.boolean(), unplanned }),
  stream,
});

/** An owner claimed an occurrence. This event's `seq` is the lease's token. */
export const OccurrenceClaimed = defineEvent({
  type: "occurrence.claimed",
  schema: occurrence.extend(claimFields),
  stream,
});

/** An occurrence's lease was extended. */
export const OccurrenceRenewed = defineEvent({
  type: "occurrence.renewed",
  schema: occurrence.extend({ expiresAt: time }),
  stream,
});

/** The lease holder is about to call the handler. */
export const OccurrenceDispatched = defineEvent({
  type: "occurrence.dispatched",
  schema: occurrence,
  stream,
});

/** The target accepted the work, and will report the outcome later. */
export const OccurrenceAccepted = defineEvent({
  type: "occurrence.accepted",
  schema: occurrence.extend({ attempt: z.number() }),
  stream,
});

/**
 * The lease holder released an occurrence, without using up an attempt. A `retryAt` means that the
 * target was busy.
 */
export const OccurrenceReleased = defineEvent({
  type: "occurrence.released",
  schema: occurrence.extend({ retryAt: time.nullable() }),
  stream,
});

/** The fields that a lease holder reports, which are copied to the receipt. */
const report = { detail: z.string().optional(), result: storedJson.optional() };

/** An attempt failed, or its lease expired. Without a `retryAt`, `occurrence.closed` follows. */
export const OccurrenceAttemptFailed = defineEvent({
  type: "occurrence.attempt_failed",
  schema: occurrence.extend({ ...failureFields, failure: z.enum(failureClasses), ...report }),
  stream,
});

/** An occurrence ended. `missed` is the range of due times that were skipped along with it. */
export const OccurrenceClosed = defineEvent({
  type: "occurrence.closed",
  schema: occurrence.extend({
    phase: z.enum(endedPhases),
    attempt: z.number(),
    failure: z.enum(failureClasses).optional(),
    reason: z.string().nullish(),
    ...report,
    itemId: z.string().optional(),
    missed: z.object({ from: time, to: time }).optional(),
    unplanned: unplanned.optional(),
  }),
  stream,
});
