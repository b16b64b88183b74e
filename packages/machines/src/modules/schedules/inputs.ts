// What the schedule commands take: the types that users see, and the schemas that check them.

import type { JobType, Json, JsonInput } from "@foldwork/events";
import {
  defaultRetry,
  exceeds,
  field,
  messageOf,
  missingTargets,
  overLimit,
  overlaps,
  type RetryPolicy,
  retrySchema,
  type ScheduleFields,
  type ScheduleTarget,
  type Trigger,
  toJson,
} from "@foldwork/events";
import { z } from "zod";
import { type NewItem, newItem } from "../items/inputs.ts";
import type { JobOptions } from "../jobs/inputs.ts";
import { jobKind, newJob } from "../jobs/inputs.ts";
import { newSignal } from "../mailboxes/commands.ts";
import { cronTimes, isTimeZone } from "./cron.ts";
import { readCron } from "./cron-syntax.ts";

type NewTarget = ScheduleTarget<Omit<NewItem, "id">, Omit<JobOptions, "id">, JsonInput>;

/** A target that names its job by the definition, which checks the input and gives the retry policy. */
export type JobTarget<Input> = {
  readonly kind: "job";
  readonly job: JobType<Input>;
  readonly options?: Omit<JobOptions, "id">;
} & NoInfer<undefined extends Input ? { readonly input?: Input } : { readonly input: Input }>;

/** These fields, with a `JobTarget`. */
export type Targeting<Fields, Input> = Omit<Fields, "target"> & {
  readonly target: JobTarget<Input>;
};

/** What `schedules.update` takes. */
export interface SchedulePatch {
  /** The id by default. */
  readonly name?: string;
  readonly description?: string | null;
  readonly labels?: readonly string[];
  readonly trigger?: Trigger<Date | string>;
  readonly target?: NewTarget;
  /** Which missed times fire; `latest` by default. `graceMs` is 30,000 by default. */
  readonly misfire?:
    | { readonly kind: "latest" }
    | { readonly kind: "skip"; readonly graceMs?: number }
    | { readonly kind: "catch_up"; readonly withinMs: number };
  /** What to do while an earlier occurrence is in flight; `skip` by default. */
  readonly overlap?: ScheduleFields["overlap"];
  /** What to do when the target is gone; `misfire` by default. */
  readonly missingTarget?: ScheduleFields["missingTarget"];
  readonly retry?: Partial<RetryPolicy>;
  /** How many occurrences are kept pending (1 by default, 100 at most), and how far ahead. */
  readonly horizon?: { readonly count?: number; readonly days?: number | null };
}

/** What `schedules.create` and `upsert` take. */
export interface NewSchedule extends SchedulePatch {
  /** A UUIDv7 by default. */
  readonly id?: string;
  readonly trigger: Trigger<Date | string>;
  readonly target: NewTarget;
}

/**
 * The maximum size of a schedule's id. An occurrence's key adds an ordinal to the id, and must
 * still be a valid id.
 */
const idBytes = 200;
export const id = field.id.refine((text) => !exceeds(text, idBytes), {
  error: `is over ${idBytes} bytes`,
  params: overLimit,
});

/** The calendar repeats, so an expression with no time after this instant has none at all. */
const anyInstantMs = 0;

const expression = z
  .string()
  .refine((text) => text.length <= 1000, { error: "is too long", params: overLimit, abort: true })
  .superRefine((text, context) => {
    try {
      if (cronTimes(text, "UTC")(anyInstantMs) === undefined) context.addIssue("can never fire");
    } catch (error) {
      context.addIssue(`is not cron: ${messageOf(error).replace("CronPattern: ", "")}`);
    }
  });

const zoneAdvice = "must be an IANA time zone, such as Europe/Paris";

/** A cron trigger. A `CRON_TZ=` prefix becomes the `timeZone`, and the rest is normalized. */
const cron = z
  .strictObject({
    kind: z.literal("cron"),
    expression,
    timeZone: field.id.refine(isTimeZone, zoneAdvice).optional(),
  })
  .transform((given, context) => {
    const { expression, timeZone = given.timeZone ?? "UTC" } = readCron(given.expression);
    const refuse = (message: string): void =>
      context.addIssue({ code: "custom", path: ["expression"], message });
    if (!isTimeZone(timeZone)) refuse(`its CRON_TZ ${zoneAdvice}`);
    else if (timeZone !== (given.timeZone ?? timeZone)) {
      refuse(`its CRON_TZ is ${timeZone}, but timeZone is ${given.timeZone}; give only one`);
    }
    return { kind: given.kind, expression, timeZone };
  });

export const trigger = z.discriminatedUnion("kind", [
  z.strictObject({ kind: z.literal("once"), at: field.time }),
  z
    .strictObject({
      kind: z.literal("interval"),
      everyMs: field.durationMs,
      startAt: field.time.optional(),
      endAt: field.time.optional(),
    })
    .refine(({ startAt, endAt }) => !startAt || !endAt || startAt <= endAt, {
      error: "is before startAt",
      path: ["endAt"],
    }),
  cron,
]);

/** The schema of the item or job that each firing creates. A fixed `id` is refused. */
const template = (fields: z.ZodType<{ id?: string }>): z.ZodType<Record<string, Json>> =>
  fields
    .refine(({ id }) => id === undefined, {
      error: "each firing makes a new item; give an idPrefix instead",
      path: ["id"],
    })
    .transform((item) => toJson(item, "the item") as Record<string, Json>);

const target = z.discriminatedUnion("kind", [
  z.strictObject({ kind: z.literal("item"), item: template(newItem) }),
  z.strictObject({
    kind: z.literal("job"),
    name: jobKind,
    input: field.value.optional(),
    options: template(newJob).optional(),
  }),
  newSignal.extend({ kind: z.literal("mailbox") }),
  z.strictObject({ kind: z.literal("handler"), name: field.id, payload: field.json.default(null) }),
]);

export const patch = z
  .strictObject({
    name: z.string().trim().min(1, "must not be empty").describe("its name"),
    description: z.string().nullable().describe("its description"),
    labels: field.labels.describe("its labels"),
    trigger: trigger.describe("when it fires"),
    target: target.describe("what it delivers"),
    misfire: z
      .discriminatedUnion("kind", [
        z.strictObject({ kind: z.literal("latest") }),
        z.strictObject({ kind: z.literal("skip"), graceMs: z.int().nonnegative().default(30_000) }),
        z.strictObject({ kind: z.literal("catch_up"), withinMs: field.durationMs }),
      ])
      .describe("which missed times fire"),
    overlap: z.enum(overlaps).describe("what a time does while the last is in flight"),
    missingTarget: z.enum(missingTargets).describe("what a time does when the target is gone"),
    retry: retrySchema.describe("how a failed delivery is tried again"),
    horizon: z
      .strictObject({
        count: z.int().min(1).max(100).default(1),
        days: z.int().min(1).max(36_500).nullable().default(null),
      })
      .describe("how many occurrences are planned, and how many days ahead"),
  })
  .partial();

export const newSchedule = patch.extend({ id: id.optional(), trigger, target });

export function withDefaults(
  id: string,
  { id: _, ...given }: z.output<typeof newSchedule>,
): ScheduleFields {
  return {
    name: id,
    description: null,
    labels: [],
    misfire: { kind: "latest" },
    overlap: "skip",
    missingTarget: "misfire",
    retry: defaultRetry,
    horizon: { count: 1, days: null },
    ...given,
  };
}

export const address = z.strictObject({ id: field.id, expectedRevision: field.expectedRevision });

export const occurrence = z.strictObject({
  key: field.id.regex(/^.+\/\d{1,15}$/s, "must be an occurrence's key, such as nightly/7"),
});
