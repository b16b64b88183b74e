// The rules for what Beads' `bd import` accepts. They come from Issue and its validation in
// internal/types/types.go, and from the columns of its upsert, at commit 0469f29 of
// steveyegge/beads.

import { cutTitle } from "./carried.ts";
import { type Fields, isObject, printed } from "./fields.ts";

type Check = (value: unknown) => boolean;

const isText: Check = (value) => typeof value === "string";
const isName: Check = (value) => typeof value === "string" && [...value].length <= 255;
const isTime: Check = (value) =>
  typeof value === "string" &&
  /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/.test(value);
const isCount: Check = (value) => Number.isSafeInteger(value) && Number(value) >= 0;
const listOf =
  (check: Check): Check =>
  (value) =>
    Array.isArray(value) && value.every(check);

const each = (names: string, check: Check): [string, Check][] =>
  names.split(" ").map((name) => [name, check]);

const checks = new Map([
  ...each("description design acceptance_criteria notes spec_id issue_type created_by", isText),
  ...each("close_reason closed_by_session lease_granted_node external_ref source_system", isText),
  ...each("compacted_at_commit sender wisp_type storage_class await_type await_id", isText),
  ...each(
    "source_formula source_location mol_type work_type event_kind actor target payload",
    isText,
  ),
  ...each("assignee owner", isName),
  ...each("estimated_minutes compaction_level original_size timeout priority", isCount),
  ...each("is_blocked ephemeral no_history pinned is_template", (one) => typeof one === "boolean"),
  ...each("created_at updated_at closed_at started_at due_at defer_until", isTime),
  ...each("lease_expires_at heartbeat_at compacted_at", isTime),
  ...each("labels waiters", listOf(isName)),
  ...each("bonded_from", listOf(isObject)),
]);

/** The issue types that every Beads installation has. Other types must be configured. */
const usualTypes: unknown[] = ["bug", "feature", "task", "epic", "chore"];

/**
 * Whether a key of an item's `data` can be exported as a field of its line. Beads drops the fields
 * that it does not know.
 */
export function fitsBeads(key: string, value: unknown): boolean {
  if (key === "issue_type") return usualTypes.includes(value);
  if (key === "metadata")
    return isObject(value) && Object.keys(value).length > 0 && !("foldwork" in value);
  // `no_history` and `ephemeral` exclude each other in Beads, so `no_history` is never a field.
  return key !== "no_history" && (checks.get(key)?.(value) ?? false);
}

/** The fields for which `bd import` would refuse the line, and with it the whole file. */
export function refusedFields(line: Fields): string[] {
  const mistyped = Object.entries(line).flatMap(([key, value]) =>
    (value ?? undefined) === undefined || (checks.get(key)?.(value) ?? true) ? [] : key,
  );
  return cutTitle(printed(line.title)) === line.title ? mistyped : ["title", ...mistyped];
}

/** The fields that `bd import` overwrites in an existing issue. */
export const rewrittenFields = [
  ...["title", "description", "design", "acceptance_criteria", "notes", "status", "priority"],
  ...["issue_type", "assignee", "estimated_minutes", "started_at", "closed_at", "external_ref"],
  ...["close_reason", "closed_by_session", "metadata"],
];
