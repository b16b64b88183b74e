import {
  defaultRetry,
  type Effect,
  effectSchema,
  encodeJson,
  field,
  hasCode,
  type Json,
  type JsonInput,
  limits,
  messageOf,
  type OnFailure,
  onFailureSchema,
  type Resource,
  type RetryPolicy,
  resourceSchema,
  retrySchema,
  type Scope,
} from "@foldwork/events";
import type { Unit } from "@foldwork/projections";
import { z } from "zod";
import { repairOf, truncatedReason, truncateReason } from "../../kernel/uncertain.ts";

export const runLimits = {
  /** The maximum number of steps and members together, so one transaction can close them all. */
  size: 200_000,
  concurrency: 1000,
  resources: 100,
  receiptBytes: 64 * 1024,
  outputBytes: limits.valueBytes,
} as const;

/** A step, as `runs.start` and `runs.edit` take it. */
export interface NewStep {
  readonly id: string;
  /** A `mutating` step is never dispatched again automatically while its outcome is unknown. */
  readonly effect: Effect;
  /** The steps that must succeed first. This step's request carries their outputs. */
  readonly needs?: readonly string[];
  readonly input?: JsonInput;
  readonly retry?: Partial<RetryPolicy>;
  /**
   * How long an attempt may take. On a timeout, a `read_only` attempt fails, and a `mutating`
   * attempt needs repair.
   */
  readonly timeoutMs?: number;
  /** The resources that each attempt holds. An attempt acquires all of them or none. */
  readonly resources?: readonly Resource[];
  /** One member for each of these `items`, or for each element of the output of the step `from`. */
  readonly fanOut?: ({ readonly items: readonly JsonInput[] } | { readonly from: string }) & {
    /** The run's by default. */
    readonly concurrency?: number;
    /** The run's by default. */
    readonly onFailure?: OnFailure;
  };
}

/** What `runs.start` takes. */
export interface NewRun {
  /** A UUIDv7 by default. */
  readonly id?: string;
  readonly name?: string;
  readonly steps: readonly NewStep[];
  /** How many attempts may be in flight; 8 by default, 1,000 at most. */
  readonly concurrency?: number;
  /** No step fails more often than this, whatever its own policy allows. */
  readonly retryCap?: number;
  /** `wait_all` by default. */
  readonly onFailure?: OnFailure;
}

/** What `runs.edit` takes. */
export interface RunEdit {
  readonly expectedGraphRevision: number;
  readonly add?: readonly NewStep[];
  readonly remove?: readonly string[];
  /** Each entry replaces the needs of one step. */
  readonly rewire?: readonly { readonly id: string; readonly needs: readonly string[] }[];
}

/** What an executor is asked to do. */
export interface StepRequest extends Unit, Scope {
  /** The attempt's permanent, unique id. */
  readonly dispatchId: string;
  readonly attempt: number;
  readonly effect: Effect;
  readonly input: Json;
  /** A member's element of the array; `null` for a plain step. */
  readonly item: Json;
  /** The output of each needed step, except the step that supplies the fan-out's array. */
  readonly needs: Readonly<Record<string, Json>>;
}

const waits = ["admitted", "running", "deferred"] as const;
const others = ["retryable_failure", "failed", "paused", "cancelled", "unknown"] as const;

/** An executor's report on an attempt. */
export type Observation =
  | { readonly kind: (typeof waits)[number] }
  | { readonly kind: "succeeded"; readonly output?: JsonInput }
  | { readonly kind: (typeof others)[number]; readonly reason?: string };

export const reason = truncatedReason;

const ids = field.listOf(field.id, runLimits.size).transform((given) => [...new Set(given)]);
const concurrency = z.int().min(1).max(runLimits.concurrency);

const newStep = z.strictObject({
  id: field.id,
  effect: effectSchema,
  needs: ids.default([]),
  input: field.json.default(null),
  retry: retrySchema.default(defaultRetry),
  timeoutMs: field.durationMs.optional(),
  resources: field
    .listOf(resourceSchema.extend({ name: field.id }).strict(), runLimits.resources)
    .default([]),
  fanOut: z
    .strictObject({
      items: field.listOf(field.json, runLimits.size).optional(),
      from: field.id.optional(),
      concurrency: concurrency.optional(),
      onFailure: onFailureSchema.optional(),
    })
    .refine(({ items, from }) => (items === undefined) !== (from === undefined), {
      error: "takes either items or from",
    })
    .optional(),
});
type ValidStep = z.output<typeof newStep>;

/** Counts steps and members, except the members of fan-outs over another step's output. */
export function sizeOf(steps: readonly ValidStep[]): number {
  return steps.reduce((sum, { fanOut }) => sum + 1 + (fanOut?.items?.length ?? 0), 0);
}

export const address = z.strictObject({ id: field.id });
export const byDispatchId = z.strictObject({ dispatchId: field.id });

export const newRun = z.strictObject({
  id: field.newId,
  name: field.id.nullable().default(null).describe("its name"),
  steps: field.listOf(newStep, runLimits.size).describe("its steps"),
  concurrency: concurrency.default(8).describe("how many attempts may be in flight"),
  retryCap: z
    .int()
    .positive()
    .nullable()
    .default(null)
    .describe("no step fails more often than this"),
  onFailure: onFailureSchema.default("wait_all").describe("what a failed step does to the others"),
});

export const runEdit = address.extend({
  expectedGraphRevision: field.seq.describe("refuse unless the graph is at this revision"),
  add: field.listOf(newStep, runLimits.size).default([]).describe("steps to add"),
  remove: ids.default([]).describe("steps to remove"),
  rewire: field
    .listOf(address.extend({ needs: ids }), runLimits.size)
    .default([])
    .describe("steps with their new needs"),
});
export type GraphChange = Pick<z.output<typeof runEdit>, "add" | "remove" | "rewire">;

function bounded(value: unknown, what: string, bytes: number): Json {
  return encodeJson(value ?? null, what, { bytes, nesting: limits.nesting - 1 }).value;
}

export const checkReceipt = (receipt: unknown): Json =>
  bounded(receipt, "the receipt", runLimits.receiptBytes);

export const checkOutput = (output: unknown): Json =>
  bounded(output, "the output", runLimits.outputBytes);

/** The schema of an observation. A success whose output cannot be stored becomes a failure. */
export const observation: z.ZodType<Observation> = z
  .discriminatedUnion("kind", [
    z.strictObject({ kind: z.enum(waits) }),
    z.strictObject({ kind: z.literal("succeeded"), output: z.unknown().optional() }),
    z.strictObject({ kind: z.enum(others), reason: reason.optional() }),
  ])
  .transform((given): Observation => {
    if (given.kind !== "succeeded") return given;
    try {
      return { kind: "succeeded", output: checkOutput(given.output) };
    } catch (error) {
      if (!hasCode(error, "invalid_input", "limit_exceeded")) throw error;
      return { kind: "failed", reason: truncateReason(messageOf(error)) };
    }
  });

export const repair = repairOf(byDispatchId.shape);
