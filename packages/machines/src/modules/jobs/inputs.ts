import { field, parseKind, partialRetrySchema } from "@foldwork/events";
import { z } from "zod";
import type { JobSettings } from "../items/inputs.ts";
import { type NewItem, newItem } from "../items/inputs.ts";

/** The options of `jobs.enqueue`, which are mostly an item's fields. */
export interface JobOptions extends Omit<NewItem, "title" | "autoClose"> {
  /** The job's name by default. */
  readonly title?: string;
  /** How long one claim of this job may take. Overrides the definition's and worker's timeouts. */
  readonly timeoutMs?: number;
  /**
   * While a live job with this name has the key, no duplicate is created. A job that is being
   * cancelled does not count.
   */
  readonly dedupe?: {
    readonly key: string;
    /**
     * With `replace`, a waiting job starts over with the new input and options, and a running job
     * gets a successor.
     */
    readonly mode?: "keep" | "replace";
    /**
     * With `replace`, caps `notBefore` and `snoozedUntil` at this long after the waiting job was
     * first enqueued.
     */
    readonly maxWaitMs?: number;
  };
}

/** A name, or a name and a version as in `checkout@2`. */
export const jobKind = z
  .string()
  .regex(
    /^[\w.:/-]{1,128}(@[1-9]\d{0,5})?$/,
    "must be at most 128 letters, digits and the signs _ . : / -, and then perhaps @ and a version",
  );

export function kindOf(kind: string): { job: string } & JobSettings {
  const { name: job, version } = parseKind(kind);
  if (version === undefined) return { job, anyVersion: true };
  return { job, jobVersion: version === 1 ? undefined : version };
}

const { autoClose, title, ...itemFields } = newItem.shape;

export const newJob = z
  .strictObject({
    input: field.value.optional().describe("what its handler gets"),
    ...itemFields,
    title: title.optional(),
    retry: partialRetrySchema.nullish().describe("its retry policy; the rest is its definition's"),
    timeoutMs: field.durationMs.optional().describe("how long one claim of it may take"),
    dedupe: z
      .strictObject({
        key: field.id.describe("make none while a live job has this key"),
        mode: z
          .enum(["keep", "replace"])
          .default("keep")
          .describe("whether that job takes the new input and options"),
        maxWaitMs: field.durationMs.optional().describe("how long replacing may put that job off"),
      })
      .refine(({ mode, maxWaitMs }) => mode === "replace" || maxWaitMs === undefined, {
        error: 'is only for mode: "replace"',
        path: ["maxWaitMs"],
      })
      .optional()
      .describe("a key that only one waiting job may have, and a mode"),
  })
  .refine(
    ({ id, idPrefix }) => id === undefined || idPrefix === undefined,
    "give id or idPrefix, not both",
  );

export type ValidJob = z.output<typeof newJob>;
