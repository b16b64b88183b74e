// Helpers shared by the built-in projections.
import { hash } from "node:crypto";
import type { Event, Lease, Scope } from "@foldwork/events";
import { z } from "zod";
import type { Tuple } from "../kernel/keys.ts";

/** A row's scope, and when the row was created and last updated. */
export interface Tracked extends Scope {
  readonly createdAt: string;
  readonly updatedAt: string;
}

export const untracked: Tracked = { createdAt: "", updatedAt: "", realm: "", namespace: "" };

/** Returns the `Tracked` fields of a row that this event creates. */
export function begunBy({ at, realm, namespace }: Event<unknown>): Tracked {
  return { createdAt: at, updatedAt: at, realm, namespace };
}

export const leaseExpiredReason = "its lease ran out";

export function leaseFrom({ data, seq }: Event<Omit<Lease, "token">>): Lease {
  return { owner: data.owner, token: seq, attempt: data.attempt, expiresAt: data.expiresAt };
}

export function extendLease(
  row: { lease: Lease | null },
  { data }: Event<{ expiresAt: string }>,
): void {
  row.lease &&= { ...row.lease, expiresAt: data.expiresAt };
}

/**
 * Defines an index of rows by the time at which they next need a time-driven event, such as a lease
 * expiry.
 */
export function wakeIndex<Row>(wakeAt: (row: Row) => string | null | undefined): {
  by(row: Row): [string] | undefined;
  across: "realms";
} {
  return {
    by(row) {
      const time = wakeAt(row);
      return typeof time === "string" ? [time] : undefined;
    },
    across: "realms",
  };
}

/** Hashes a tuple into one short key part, for values that could be too long for an index entry. */
export function digest(parts: Tuple): string {
  return hash("sha256", JSON.stringify(parts), "base64url").slice(0, 27);
}

export const text = z.string();
export const maybeText = text.nullable();
export const whole = z.number();
export const scopeShape = { realm: text, namespace: text };
export const trackedShape = { ...scopeShape, createdAt: text, updatedAt: text };

/**
 * Returns an object schema with a title, by which the CLI's printers and the generated reference
 * identify a row or a result.
 */
export function titled<Shape extends z.ZodRawShape>(
  title: string,
  shape: Shape,
): z.ZodObject<Shape> {
  return z.object(shape).meta({ title }) as z.ZodObject<Shape>;
}
