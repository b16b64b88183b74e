// Splits an item into parts, the units that a merge compares: each plain field, each label, each
// key of `data`, and the status with its reason or owner. Changes to different parts never
// conflict.

import { hash } from "node:crypto";
import { canonicalJson, isJsonObject, type Json, quote, sameJson } from "@foldwork/events";
import { type Item, isLive, itemDefaults } from "@foldwork/projections";

/** The fields that Foldwork has and external trackers lack. */
export const ownFields = [
  "notBefore",
  "refs",
  "autoClose",
  "retry",
  "group",
  "requires",
  "assignedTo",
  "completion",
] as const;
const plainFields = [
  "title",
  "description",
  "priority",
  "snoozedUntil",
  "dueAt",
  ...ownFields,
] as const;

/** An item's parts, by name. A part that has its default value is absent. */
export type Parts = ReadonlyMap<string, Json>;
export type Digests = ReadonlyMap<string, string>;
type MergeableFields = {
  readonly [Name in
    | (typeof plainFields)[number]
    | "labels"
    | "data"
    | "status"
    | "reason"
    | "owner"]?: Item[Name] | null;
};

const defaults: MergeableFields = { ...itemDefaults, requires: [], completion: { kind: "self" } };

export function partsOf(item: MergeableFields): Parts {
  const { status = null, reason, owner, labels, data = null } = item;
  const parts = new Map<string, Json>();
  for (const name of plainFields) {
    const value: Json = JSON.parse(JSON.stringify(item[name] ?? null));
    if (value !== null && !sameJson(value, defaults[name])) parts.set(name, value);
  }
  for (const label of labels ?? []) parts.set(`labels.${label}`, true);
  if (isJsonObject(data))
    for (const [key, value = null] of Object.entries(data)) parts.set(`data.${key}`, value);
  else if (data !== null) parts.set("data", data);
  const hasReason = status === "blocked" || (status !== null && !isLive({ status }));
  const detail = status === "in_progress" ? (owner ?? "unknown") : hasReason ? reason : null;
  return parts.set("status", [status, detail ?? null]);
}

/** Rebuilds from `parts` the fields that the named parts belong to. `null` means the default. */
export function fieldsFrom(parts: Parts, names: readonly string[]): Record<string, Json> {
  const under = (prefix: string): [string, Json][] =>
    [...parts].flatMap(([name, value]) =>
      name.startsWith(prefix) ? [[name.slice(prefix.length), value]] : [],
    );
  const fields: Record<string, Json> = {};
  for (const field of new Set(names.map((name) => name.split(".")[0] ?? name))) {
    const value = parts.get(field) ?? null;
    if (field === "labels") fields.labels = under("labels.").map(([label]) => label);
    else if (field === "data" && under("data.").length > 0)
      fields.data = Object.fromEntries(under("data."));
    else if (field !== "status" || !Array.isArray(value)) fields[field] = value;
    else {
      const [status = null, detail = null] = value;
      Object.assign(fields, { status, [status === "in_progress" ? "owner" : "reason"]: detail });
    }
  }
  return fields;
}

/** Returns a copy of the map with these entries set. A value of `undefined` removes its entry. */
export function replaced<Value>(
  map: ReadonlyMap<string, Value>,
  entries: Iterable<readonly [string, Value | undefined]>,
): Map<string, Value> {
  const copy = new Map(map);
  for (const [name, value] of entries) {
    if (value === undefined) copy.delete(name);
    else copy.set(name, value);
  }
  return copy;
}

export function digestOf(value: Json): string {
  return hash("sha256", canonicalJson(value), "base64url").slice(0, 11);
}

export function digestsOf(parts: Parts): Digests {
  return new Map([...parts].map(([name, value]) => [name, digestOf(value)]));
}

export function differing(a: Digests, b: Digests): string[] {
  return [...new Set([...a.keys(), ...b.keys()])].filter((name) => a.get(name) !== b.get(name));
}

/** Returns the store's and the file's value of each named part, as display text. */
export function sidesOf(
  ours: Parts,
  theirs: Parts,
  names: readonly string[],
): { field: string; here: string; file: string }[] {
  return names
    .filter((name) => ours.has(name) || theirs.has(name))
    .map((field) => {
      const from = sharedLength(ours.get(field), theirs.get(field));
      return { field, here: shown(ours, field, from), file: shown(theirs, field, from) };
    });
}

/**
 * Returns how much of two strings' common prefix to omit, so that a short quote shows where they
 * differ.
 */
function sharedLength(a: unknown, b: unknown): number {
  if (typeof a !== "string" || typeof b !== "string") return 0;
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  return at > 60 ? at - 20 : 0;
}

function shown(parts: Parts, name: string, from: number): string {
  const value = parts.get(name);
  if (from > 0) return quote(`...${String(value).slice(from).toWellFormed()}`);
  if (name.startsWith("labels.")) return value ? "yes" : "no";
  if (name !== "status" || !Array.isArray(value))
    return value === undefined ? "unset" : quote(value);
  const [status, detail] = value;
  return detail === null ? String(status) : `${status} (${quote(detail)})`;
}
