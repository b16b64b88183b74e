// Reads one record, in Foldwork's format, in the Beads issue tracker's format, or in a mix of both.

import type { Priority } from "@foldwork/engine";
import { z } from "zod";
import { priorities, statuses } from "../words.ts";
import {
  dependency,
  heldStatus,
  holdOf,
  isInBeadsShape,
  readDependencies,
  type Wait,
} from "./beads.ts";
import { carriedBy, carriedStatus, unpacked } from "./carried.ts";
import { commentId, withoutText } from "./comments.ts";
import {
  type Fields,
  id,
  instantOf,
  isObject,
  printed,
  textOf,
  Unreadable,
  type Warn,
  wordOf,
} from "./fields.ts";
import { fromGitHub, isFromGitHub } from "./github.ts";
import type { Placed } from "./records.ts";

/** What `items.import` takes, before the library has checked it. */
export interface Draft {
  id?: string;
  status?: string;
  reason?: unknown;
  priority?: Priority;
  group?: unknown;
  createdAt?: unknown;
  updatedAt?: unknown;
  snoozedUntil?: unknown;
  data?: unknown;
  blockedBy?: string[];
  parent?: string[];
  edges?: unknown[];
}

/** A parsed item, with the facts about its record that the cross-line rules need. */
export interface Line {
  /** The record's position in the file, such as "line 7". */
  readonly place: string;
  readonly item: Draft;
  readonly isBeads: boolean;
  /** Whether the item's snooze came from a `defer_until`, which applies to its children too. */
  readonly isDeferred: boolean;
  readonly waits?: readonly Wait[];
  /** What an export needs in order to reproduce the original Beads line. */
  readonly origin?: Fields;
  /** The record as it appears in the file. */
  readonly record: Fields;
}

/**
 * The maximum depth of a record: well above what the engine accepts, and well below what would
 * overflow the stack before the engine checks it.
 */
const maxNesting = 200;

/** The fields that are passed on unchanged, for the engine to validate. */
const ownFields = [
  ...["idPrefix", "title", "description", "labels", "refs", "autoClose", "retry", "reason"],
  ...["completion", "group", "requires", "assignedTo", "evidence", "edges"],
];
/** Foldwork's time fields, each mapped to its name in Beads. */
const times = {
  createdAt: "created_at",
  updatedAt: "updated_at",
  closedAt: "closed_at",
  dueAt: "due_at",
  snoozedUntil: "defer_until",
  notBefore: "notBefore",
};
const translated = [
  ...["_type", "id", "status", "priority", "blockedBy", "parent", "data"],
  ...["dependencies", "comments"],
  ...Object.entries(times).flat(),
];
/**
 * The fields that `--json` prints for an item, but that derive from its history and so cannot be
 * imported.
 */
const derived = [
  ...["attempts", "retryAt", "lease", "owner", "claimedAt", "waitingOn", "readySince"],
  ...["confirmedBy", "rejection", "claimedBy", "bindings", "dependents", "scheduleId"],
  ...["revision", "realm", "namespace", "submitted"],
];
export const known = new Set([...ownFields, ...translated]);
/**
 * The variants of a key, for detecting typos. Two keys share a variant if they differ only in case
 * and separators, or are long and differ by one typo.
 */
function spellingsOf(key: string): string[] {
  const word = key.toLowerCase().replace(/[\s_-]/g, "");
  const letters = word.length < 5 || word.length > 20 ? [] : [...word];
  return [word, ...letters.map((_, at) => letters.toSpliced(at, 1).join(""))];
}

const lookalikes = new Map([...known].flatMap((key) => spellingsOf(key).map((one) => [one, key])));

const ids = z.union(
  [id.transform((one) => (one === "" ? [] : [one])), z.array(id)],
  "must be an id or a list of ids",
);
const comment = z.looseObject({
  id: id.nullish(),
  author: z.string().nullish(),
  text: z.string().nullish(),
});
const shape = z.object({
  id: id.optional(),
  title: z.string({ error: ({ input }) => (input === undefined ? "is missing" : undefined) }),
  status: z.string().optional(),
  blockedBy: ids.optional(),
  parent: ids.optional(),
  dependencies: z.array(dependency).default([]),
  comments: z.array(comment).default([]),
  evidence: z.array(z.unknown()).default([]),
  edges: z.array(z.unknown()).default([]),
});

export function isTombstone({ status }: Fields): boolean {
  return ["tombstone", "deleted"].includes(wordOf(status));
}

/** What Beads calls one of an item's fields. */
export function nameInBeads(field: string): string {
  return Object.entries(times).find(([own]) => own === field)?.[1] ?? field;
}

/** Parses one record. Returns `undefined` for a record that is not an issue, or is a tombstone. */
export function readLine({ place, value: record }: Placed<unknown>, warn: Warn): Line | undefined {
  if (!isObject(record)) throw new Unreadable("it is not a JSON object");
  if (isDeeperThan(maxNesting, record)) throw new Unreadable("it is nested too deep");
  if (record.foldwork === "export")
    throw new Unreadable("this file is the export of a store; use foldwork restore");
  const set = Object.fromEntries(Object.entries(record).filter(([, value]) => value !== null));
  if (set._type !== undefined && wordOf(set._type) !== "issue") return undefined;
  if (isTombstone(set) || "_schema" in set) return undefined;
  const carried = carriedBy(set);
  const isGitHub = isFromGitHub(set);
  const given = isGitHub ? fromGitHub(set) : carried ? unpacked(set, carried) : set;

  const { data: line, error } = shape.safeParse(given);
  if (error) {
    const causes = error.issues.map((issue) => `${z.core.toDotPath(issue.path)}: ${issue.message}`);
    throw new Unreadable(causes.slice(0, 3).join("; "));
  }
  const isBeads = !isGitHub && (carried !== undefined || isInBeadsShape(given));
  const { chosen, displaced } = timesOf(given, isBeads, warn);
  const { edges, waits, kept } = readDependencies(line.dependencies, line.id, warn);
  const { hold, ...statusFields } =
    carriedStatus(set, carried) ?? plainStatusOf(isGitHub ? given : set, warn);
  const own = isPrinted(given) ? withoutStoredFields(line) : line;
  const extra = setOnly({
    ...displaced,
    dependencies: orNothing(kept),
    [heldStatus]: hold && (wordOf(given.status) || "open"),
  });
  const item = setOnly({
    ...statusFields,
    ...Object.fromEntries(ownFields.filter((key) => key in given).map((key) => [key, given[key]])),
    ...(hold !== undefined && { reason: hold }),
    ...chosen,
    id: line.id,
    blockedBy: line.blockedBy,
    parent: line.parent,
    priority: priorityOf(given.priority),
    versions: carried?.versions,
    data: withKeys(dataOf(given, extra, warn), carried?.data),
    edges: orNothing([...own.edges, ...edges]),
    evidence: orNothing([...own.evidence, ...distinct(line.comments.map(evidenceOf))]),
  });
  const isDeferred = "defer_until" in given && !("defer_until" in displaced);
  const origin = isBeads ? originOf(record, given) : undefined;
  return { place, item, isBeads, isDeferred, waits: orNothing(waits), origin, record };
}

/**
 * Merges the carried keys into `data`. A field of the line is newer than a carried key, and wins.
 */
function withKeys(data: unknown, carried: Fields | undefined): unknown {
  if (!carried) return data;
  return { ...carried, ...setOnly(isObject(data) ? data : { data }) };
}

/** Renames comments with duplicate ids, since two stores may have used the same number. */
function distinct(notes: readonly Fields[]): Fields[] {
  const ids = new Set<unknown>();
  return notes.map((note, index) =>
    ids.size < ids.add(note.id).size ? note : { ...note, id: commentId(undefined, index) },
  );
}

/** The record without the fields that its item stores verbatim. An export combines the two. */
function originOf(record: Fields, read: Fields): Fields {
  const isKept = ([key, value]: [string, unknown]): boolean =>
    value !== null &&
    value === read[key] &&
    (!known.has(key) ||
      (["description", "id"].includes(key) && typeof value !== "number") ||
      (key === "title" && printed(value).trim() === value));
  const origin = Object.fromEntries(Object.entries(record).filter((entry) => !isKept(entry)));
  const { metadata, comments } = record;
  if (isObject(metadata) && "metadata" in origin) origin.metadata = { foldwork: metadata.foldwork };
  if (Array.isArray(comments)) origin.comments = comments.map(withoutText);
  return origin;
}

/**
 * The status that a line's own fields give, ignoring any carried status. `hold` is why an open
 * issue is not offered as work.
 */
export function plainStatusOf(given: Fields, warn: Warn): Fields {
  const isSnoozed = [given.defer_until, given.snoozedUntil].some(
    (one) => timeOf(one) !== undefined,
  );
  const statusFields = statusOf(given, isSnoozed, warn);
  const hold = statusFields.status === "open" ? holdOf(given) : undefined;
  return hold ? { status: "blocked", reason: hold, hold } : statusFields;
}

function statusOf(given: Fields, snoozed: boolean, warn: Warn): Fields {
  const word = wordOf(given.status);
  const name = word.replace(/^in[ -]?(?=progress|review)/, "in_");
  if (word === "" || (word === "deferred" && snoozed)) return { status: "open" };
  if (word === "closed") return { status: "completed", reason: textOf(given.close_reason) };
  if (name === "in_progress" || word === "hooked") {
    // In Beads, `owner` is who is responsible for an issue, not who works on it.
    const own = "created_at" in given ? undefined : textOf(given.owner);
    return { status: "in_progress", owner: textOf(given.assignee) ?? own };
  }
  if (word !== "blocked" && statuses.some((status) => status === name)) return { status: name };
  if (!["blocked", "deferred", "pinned", "draft"].includes(word)) {
    warn(`the status ${JSON.stringify(word)} is not known, and was read as blocked`);
  }
  return { status: "blocked", reason: word };
}

function priorityOf(given: unknown): Priority | undefined {
  const word = typeof given === "number" ? String(given) : wordOf(given);
  const rank = /^p?([0-4])$/.exec(word)?.[1];
  const priority = rank ? priorities[Number(rank)] : priorities.find((name) => name === word);
  if (priority || given === undefined || given === "") return priority;
  const choices = `0 to 4, P0 to P4, or one of ${priorities.join(", ")}`;
  throw new Unreadable(`priority: ${JSON.stringify(given).slice(0, 60)} is not ${choices}`);
}

/**
 * Reads the time fields. If a line has different values under a field's Foldwork and Beads names,
 * the name that fits the line's format is chosen, and the other value is displaced.
 */
function timesOf(
  given: Fields,
  isBeads: boolean,
  warn: Warn,
): Record<"chosen" | "displaced", Fields> {
  const [chosen, displaced]: [Fields, Fields] = [{}, {}];
  for (const [own, beads] of Object.entries(times)) {
    const [fitting, other] = isBeads ? [beads, own] : [own, beads];
    const [time, rival] = [timeOf(given[fitting]), timeOf(given[other])];
    chosen[own] = time ?? rival;
    if (!time || !rival || time === rival || instantOf(time) === instantOf(rival)) continue;
    displaced[other] = given[other];
    warn(`${own} and ${beads} differ; ${fitting} was used, and ${other} was kept under data`);
  }
  return { chosen, displaced };
}

/**
 * Normalizes a timestamp. RFC 3339 also allows lower case and a space before the time, and
 * `strftime` writes `+0100`.
 */
function timeOf(given: unknown): unknown {
  if (typeof given !== "string") return given ?? undefined;
  const text = given.trim().toUpperCase().replace(" ", "T");
  return text.replace(/([+-]\d\d)(\d\d)$/, "$1:$2") || undefined;
}

/**
 * Builds an item's `data`. Unknown fields are merged into the record's own `data`. If that is not
 * an object, or the keys clash, the record's `data` is nested under the key `data`.
 */
function dataOf(given: Fields, extra: Fields, warn: Warn): unknown {
  const printed = isPrinted(given);
  const others = Object.entries(given).filter(
    ([key]) => !known.has(key) && !(printed && derived.includes(key)),
  );
  for (const [key] of others) {
    const meant = spellingsOf(key)
      .map((one) => lookalikes.get(one))
      .find(Boolean);
    if (meant && meant !== "_type")
      warn(`${JSON.stringify(key)} was kept under data; did you mean ${meant}?`);
  }
  others.push(...Object.entries(extra));
  const { data } = given;
  if (others.length === 0) return data;
  const fits = isObject(data) && others.every(([key]) => !Object.hasOwn(data, key));
  return { ...Object.fromEntries(others), ...(fits ? data : { data }) };
}

/** Whether the record is an item as `--json` prints it. */
function isPrinted(given: Fields): boolean {
  return "revision" in given && "waitingOn" in given;
}

/**
 * Strips the store's own fields from the edges and evidence that `show --json` prints.
 * Confirmations are dropped, since only `confirm` may create one.
 */
function withoutStoredFields(line: Record<"edges" | "evidence", unknown[]>): typeof line {
  return {
    edges: line.edges.filter(isObject).map(({ kind, from, to }) => ({ kind, from, to })),
    evidence: line.evidence
      .filter(isObject)
      .filter(({ kind }) => kind !== "confirmation")
      .map(({ itemId, seq, ...given }) => setOnly(given)),
  };
}

function evidenceOf(given: z.output<typeof comment>, index: number): Fields {
  const { id, author, text, created_at, issue_id: _, ...others } = given;
  return {
    id: commentId(id, index),
    kind: "comment",
    author: author || undefined,
    text,
    createdAt: timeOf(created_at),
    data: Object.keys(others).length > 0 ? others : undefined,
  };
}

function isDeeperThan(levels: number, value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  return levels === 0 || Object.values(value).some((part) => isDeeperThan(levels - 1, part));
}

/** Drops the `undefined` fields, which saves memory when a file has many items. */
function setOnly(fields: Fields): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));
}

function orNothing<Entry>(list: Entry[]): Entry[] | undefined {
  return list.length > 0 ? list : undefined;
}
