import {
  FoldworkError,
  isJsonObject,
  type Json,
  quote,
  type RecordAddress,
  type RecordEnd,
  RecordLinked,
  RecordUnlinked,
  sameJson,
} from "@foldwork/events";
import { endDigest, type StoredRecord } from "@foldwork/projections";
import type { Decision } from "../../kernel/command-context.ts";
import type { Family } from "./define.ts";

export function write(
  family: Family,
  {
    id,
    parent,
    createdAt,
    updatedAt = createdAt,
  }: RecordAddress & { createdAt?: string; updatedAt?: string },
  data: Json,
  existing: StoredRecord | undefined,
): Decision {
  if (!existing) return [family.Created.of({ id, parent, data, createdAt, updatedAt })];
  if (sameJson(existing.data, data)) return [];
  requireMutable(family, existing);
  return [family.Updated.of({ id, parent, data })];
}

/** Removes a record, or throws if there is a `referrer`: a record that still refers to it. */
export function remove(
  family: Family,
  record: StoredRecord,
  referrer: RecordEnd | undefined,
): Decision {
  requireMutable(family, record);
  if (!referrer) return [family.Removed.of({ id: record.id, parent: record.parent })];
  throw new FoldworkError(
    "conflict",
    `${name(referrer.family, referrer)} refers to ${name(family.name, record)}; change or remove that first`,
    { referrer },
  );
}

/** The events that change a record's references from `before` to `after`. */
export function relink(
  from: RecordEnd,
  before: readonly RecordEnd[],
  after: readonly RecordEnd[],
): Decision {
  const byDigest = (ends: readonly RecordEnd[]): Map<string, RecordEnd> =>
    new Map(ends.map((end) => [endDigest(end), end]));
  const [old, now] = [byDigest(before), byDigest(after)];
  return [
    ...[...old].filter(([key]) => !now.has(key)).map(([, to]) => RecordUnlinked.of({ from, to })),
    ...[...now].filter(([key]) => !old.has(key)).map(([, to]) => RecordLinked.of({ from, to })),
  ];
}

export function referencedIds(data: Json, field: string): string[] {
  return valuesAt(data, field).map((id) => {
    if (typeof id === "string") return id;
    throw new FoldworkError(
      "invalid_input",
      `${field}: must hold ids of records, not ${quote(id)}`,
    );
  });
}

/**
 * Returns the values of the field with exactly this name. If there is none, treats the name as a
 * dotted path, and follows it through any arrays.
 */
function valuesAt(data: Json | undefined, field: string): Json[] {
  if (Array.isArray(data)) return data.flatMap((one) => valuesAt(one, field));
  if (!isJsonObject(data)) return [];
  if (Object.hasOwn(data, field)) return [data[field] ?? []].flat();
  const [step = "", ...rest] = field.split(".");
  return rest.length > 0 && Object.hasOwn(data, step) ? valuesAt(data[step], rest.join(".")) : [];
}

export function name(family: string, { id, parent }: RecordAddress): string {
  return `${family} ${quote(id)}${parent === null ? "" : ` of ${quote(parent)}`}`;
}

function requireMutable(family: Family, record: StoredRecord): void {
  if (!family.immutable) return;
  const message = `${name(family.name, record)} is immutable; add a new record instead`;
  throw new FoldworkError("forbidden", message, { id: record.id });
}
