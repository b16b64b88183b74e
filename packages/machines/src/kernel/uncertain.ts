// Helpers that runs and workflows share for work whose outcome is unknown.

import { type Effect, field, type Json } from "@foldwork/events";
import { z } from "zod";

/**
 * Whether work with an unknown outcome is safe to repeat. Other work needs repair: finding no trace
 * of a mutation proves nothing, since the call may still be in flight.
 */
export function mayRepeat(effect: Effect): boolean {
  return effect === "read_only";
}

/** An operator's decision about work that needs repair. */
export type Repair = { readonly reason: string } & (
  | { readonly outcome: "succeeded"; readonly output?: Json }
  | { readonly outcome: "failed" | "cancelled" | "retry" }
);

const maxReasonChars = 4096;

/**
 * Truncates a reason. A failure must be recorded however long its message is, so a long reason is
 * never rejected.
 */
export const truncateReason = (text: string): string =>
  text.slice(0, maxReasonChars).toWellFormed();
export const truncatedReason = z.string().transform(truncateReason).describe("why");

/** The input schema of a repair: the `address` fields, which identify the work, and a `Repair`. */
export function repairOf<Shape extends z.ZodRawShape>(
  address: Shape,
): z.ZodType<z.output<z.ZodObject<Shape>> & Repair> {
  const repairing = z.strictObject({
    ...address,
    reason: z.string().min(1).pipe(truncatedReason).describe("how you know"),
  });
  const outcomes: z.ZodType = z.discriminatedUnion("outcome", [
    repairing.extend({
      outcome: z.literal("succeeded").describe("what became of it"),
      output: field.value.default(null).describe("what a step that succeeded gave"),
    }),
    repairing.extend({ outcome: z.enum(["failed", "cancelled", "retry"]) }),
  ]);
  return outcomes as z.ZodType<z.output<z.ZodObject<Shape>> & Repair>;
}
