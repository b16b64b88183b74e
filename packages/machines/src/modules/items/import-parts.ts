// An item as the parts that two sides can change without getting in each other's way.

import { hash } from "node:crypto";
import { canonicalJson, isJsonObject, type Json, quote, sameJson } from "@foldwork/events";
import { type Item, isLive, itemDefaults } from "@foldwork/projections";

/** The fields that other trackers lack. */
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

/** By name. A part that has its default is absent. */
export type Parts = ReadonlyMap<string, Json>;
export type Digests = ReadonlyMap<string, string>;
export type Whole = {
  readonly [Name in
    | (typeof plainFields)[number]
    | "labels"
    | "data"
    | "status"
    | "reason"
    | "owner"]?: Item[Name] | null;
};

const usual: Whole = { ...itemDefaults, requires: [], completion: { kind: "self" } };

export function partsOf(item: Whole): Parts {
  const { status = null, reason, owner, labels, data = null } = item;
  const parts = new Map<string, Json>();
  for (const name of plainFields) {
    const value: Json = JSON.parse(JSON.stringify(item[name] ?? null));
    if (value !== null && !sameJson(value, usual[name])) parts.set(name, value);
  }
  for (const label of labels ?? []) parts.set(`labels.${label}`, true);
  if (isJsonObject(data))
    for (const [key, value = null] of Object.entries(data)) parts.set(`data.${key}`, value);
  else if (data !== null) parts.set("data", data);
  const hasReason = status === "blocked" || (status !== null && !isLive({ status }));
  const detail = status === "in_progress" ? (owner ?? "unknown") : hasReason ? reason : null;
  return parts.set("status", [status, detail ?? null]);
}

/** The fields that these parts belong to, with the values that `parts` gives them. `null` is a default. */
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

/** A copy in which these entries are set, or with `undefined` removed. */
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

/** Both sides of each of these parts, as text for people. */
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

/** How much of two texts can be left out, so that a short quote shows where they differ. */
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
