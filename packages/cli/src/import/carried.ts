// Values that Beads has no field for are carried in a line's `metadata.foldwork`, which `bd`
// preserves unchanged.

import { z } from "zod";
import { statuses } from "../words.ts";
import { type Fields, instantOf, isObject, textOf, Unreadable } from "./fields.ts";

/** The fields of an item that are carried under their own names. */
export const carriedFields = [
  ...["completion", "group", "requires", "assignedTo"],
  ...["notBefore", "refs", "retry", "autoClose"],
] as const;

const keys = z.record(z.string(), z.unknown());

const schema = z.looseObject({
  /** A version vector: for each store, the latest of its changes that the line includes. */
  versions: z.record(z.string(), z.string()).optional(),
  status: z.enum(statuses).optional(),
  reason: z.string().optional(),
  /** The line's own status and `closed_at` when `status` was written. */
  exportedAs: z.string().optional(),
  closedAt: z.string().optional(),
  /** A title that is too long for Beads. */
  title: z.string().optional(),
  /** The keys of `data` that Beads would drop or refuse. */
  data: keys.optional(),
  /** The item's `data`, if that is not an object. */
  value: z.unknown().optional(),
  /** The fields of the line that the export filled in, and that are not keys of `data`. */
  filled: keys.optional(),
});
export type Carried = z.output<typeof schema>;

export function carriedBy({ metadata }: Fields): Carried | undefined {
  if (!isObject(metadata) || !isObject(metadata.foldwork)) return undefined;
  const { data, error } = schema.safeParse(metadata.foldwork);
  if (data) return data;
  const [issue] = error.issues;
  throw new Unreadable(
    `metadata.foldwork.${z.core.toDotPath(issue?.path ?? [])}: ${issue?.message}`,
  );
}

const titleBytes = 500;

/** Truncates a title to the length that Beads accepts. */
export function cutTitle(title: string): string {
  if (Buffer.byteLength(title) <= titleBytes) return title;
  const { read } = new TextEncoder().encodeInto(title, new Uint8Array(titleBytes - 3));
  return `${title.slice(0, read)}…`;
}

/** The `close_reason` to show in Beads. It names the status too, unless that is `completed`. */
export function closeReason(status: string, reason?: string | null): string | undefined {
  return [status !== "completed" && status, reason].filter(Boolean).join(": ") || undefined;
}

/**
 * The carried status and reason, or `undefined` if the line's own status has changed since the
 * export. Times are compared to within a second, since Beads keeps whole seconds.
 */
export function carriedStatus(line: Fields, carried: Carried | undefined): Fields | undefined {
  if (!carried?.status || (carried.exportedAs ?? "closed") !== line.status) return undefined;
  const { status, reason, closedAt } = carried;
  if (line.status !== "closed") return { status, reason };
  if (!(Math.abs(instantOf(line.closed_at) - instantOf(closedAt)) < 1000)) return undefined;
  const given = textOf(line.close_reason);
  return { status, reason: given === closeReason(status, reason) ? reason : given };
}

/**
 * Returns the line with its carried values restored as ordinary fields, and without the fields that
 * the export filled in. The carried status and `data` keys are left to the caller.
 */
export function unpacked(line: Fields, carried: Carried): Fields {
  const { foldwork: _, ...metadata } = isObject(line.metadata) ? line.metadata : {};
  const { title, filled = {}, value } = carried;
  const fields = {
    ...line,
    ...Object.fromEntries(carriedFields.map((name) => [name, carried[name] ?? line[name]])),
    title: title !== undefined && cutTitle(title) === line.title ? title : line.title,
    metadata: Object.keys(metadata).length > 0 ? metadata : undefined,
    data: line.data ?? value,
  };
  return Object.fromEntries(
    Object.entries(fields).filter(([key, one]) => (one ?? filled[key]) !== filled[key]),
  );
}
