// Reads one record, in Foldwork's shape, in that of the Beads issue tracker, or in a mix of both.
import type { EdgeKind } from "@foldwork/engine";
import { z } from "zod";
import { priorities, statuses } from "../words.ts";

/** A record that cannot be read. */
export class Unreadable extends Error {}

type Fields = Record<string, unknown>;

/** Well past what the library takes, and well short of what would overflow the stack on the way there. */
const mostNesting = 200;

/** Passed on as they are, for the library to check. */
const ownFields = [
  ...["idPrefix", "title", "description", "labels", "refs", "autoClose", "retry", "reason"],
  ...["completion", "evidence", "edges"],
];
/** Each of our times, with its name in Beads. */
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
/** What `--json` prints of an item that only its history can give it. */
const derived = [
  ...["attempts", "retryAt", "lease", "owner", "claimedAt", "waitingOn", "readySince"],
  ...["confirmedBy", "rejection", "claimedBy", "bindings", "dependents", "scheduleId"],
  ...["revision", "realm", "namespace"],
];
const known = new Set([...ownFields, ...translated]);
const loosely = (key: string): string => key.toLowerCase().replace(/[\s_-]/g, "");
const lookalikes = new Map([...known].map((key) => [loosely(key), key]));

const edgeKinds = new Map<string, EdgeKind>([
  ["blocks", "blocks"],
  ["conditional-blocks", "blocks"],
  ["parent-child", "parent"],
  ["discovered-from", "derived_from"],
  ["supersedes", "supersedes"],
]);

const id = z.union([z.string(), z.int().transform(String)], "must be a string or a whole number");
const ids = z.union(
  [id.transform((one) => (one === "" ? [] : [one])), z.array(id)],
  "must be an id or a list of ids",
);
const dependency = z.object({
  issue_id: id.nullish(),
  depends_on_id: id,
  type: z.string().nullish(),
});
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

/** What `items.import` takes, or `undefined` for a record that is not a live issue. */
export function readItem(record: unknown, warn: (message: string) => void): Fields | undefined {
  if (!isObject(record)) throw new Unreadable("it is not a JSON object");
  if (isDeeperThan(mostNesting, record)) throw new Unreadable("it is nested too deep");
  if (record.foldwork === "export")
    throw new Unreadable("this file is the export of a store; use foldwork restore");
  const given = Object.fromEntries(Object.entries(record).filter(([, value]) => value !== null));
  if (given._type !== undefined && wordOf(given._type) !== "issue") return undefined;
  if (["tombstone", "deleted"].includes(wordOf(given.status))) return undefined;

  const { data: line, error } = shape.safeParse(given);
  if (error) {
    const causes = error.issues.map((issue) => `${z.core.toDotPath(issue.path)}: ${issue.message}`);
    throw new Unreadable(causes.slice(0, 3).join("; "));
  }
  const ownTimes = timesOf(given);
  return {
    ...standingOf(given, ownTimes.snoozedUntil !== undefined, warn),
    ...Object.fromEntries(ownFields.filter((key) => key in given).map((key) => [key, given[key]])),
    ...ownTimes,
    id: line.id,
    blockedBy: line.blockedBy,
    parent: line.parent,
    priority: priorityOf(given.priority),
    data: dataOf(given, warn),
    edges: [...line.edges, ...line.dependencies.map((one) => edgeOf(one, line.id))],
    evidence: [...line.evidence, ...line.comments.map(evidenceOf)],
  };
}

function standingOf(given: Fields, snoozed: boolean, warn: (message: string) => void): Fields {
  const word = wordOf(given.status);
  const name = word.replace(/[ -]/, "_");
  if (word === "" || (word === "deferred" && snoozed)) return { status: "open" };
  if (word === "closed") return { status: "completed", reason: textOf(given.close_reason) };
  if (name === "in_progress" || word === "hooked") {
    // In Beads, `owner` is who answers for an issue, not who works on it.
    const own = "created_at" in given ? undefined : textOf(given.owner);
    return { status: "in_progress", owner: textOf(given.assignee) ?? own };
  }
  if (word !== "blocked" && statuses.some((status) => status === name)) return { status: name };
  if (!["blocked", "deferred", "pinned"].includes(word)) {
    warn(`the status ${JSON.stringify(word)} is not known, and was read as blocked`);
  }
  return { status: "blocked", reason: word };
}

function priorityOf(given: unknown): string | undefined {
  const word = typeof given === "number" ? String(given) : wordOf(given);
  const rank = /^p?([0-4])$/.exec(word)?.[1];
  const priority = rank ? priorities[Number(rank)] : priorities.find((name) => name === word);
  if (priority || given === undefined || given === "") return priority;
  const choices = `0 to 4, P0 to P4, or one of ${priorities.join(", ")}`;
  throw new Unreadable(`priority: ${JSON.stringify(given).slice(0, 60)} is not ${choices}`);
}

function timesOf(given: Fields): Fields {
  const entries = Object.entries(times).map(([own, beads]) => {
    const [ours, theirs] = [timeOf(given[own]), timeOf(given[beads])];
    if (ours && theirs && instantOf(ours) !== instantOf(theirs)) {
      if (own !== beads) throw new Unreadable(`${own} and ${beads} differ; keep one`);
    }
    return [own, ours ?? theirs];
  });
  return Object.fromEntries(entries);
}

function instantOf(time: unknown): number {
  return typeof time === "string" ? Date.parse(time) : Number.NaN;
}

/** RFC 3339 also allows lower case, and a space before the time. `strftime` writes `+0100`. */
function timeOf(given: unknown): unknown {
  if (typeof given !== "string") return given ?? undefined;
  const text = given.trim().toUpperCase().replace(" ", "T");
  return text.replace(/([+-]\d\d)(\d\d)$/, "$1:$2") || undefined;
}

/** Fields that Foldwork has no place for go under `data`, beside what is there if they can. */
function dataOf(given: Fields, warn: (message: string) => void): unknown {
  const printed = "revision" in given && "waitingOn" in given;
  const others = Object.entries(given).filter(
    ([key]) => !known.has(key) && !(printed && derived.includes(key)),
  );
  for (const [key] of others) {
    const meant = lookalikes.get(loosely(key));
    if (meant && meant !== "_type")
      warn(`${JSON.stringify(key)} was kept under data; did you mean ${meant}?`);
  }
  const { data } = given;
  if (others.length === 0) return data;
  const fits = isObject(data) && others.every(([key]) => !Object.hasOwn(data, key));
  return { ...Object.fromEntries(others), ...(fits ? data : { data }) };
}

function edgeOf(given: z.output<typeof dependency>, own: string | undefined): Fields {
  const [waiting, other] = [given.issue_id || own, given.depends_on_id];
  if (waiting === undefined) throw new Unreadable("an item with dependencies needs an id");
  const kind = edgeKinds.get(wordOf(given.type) || "blocks") ?? "related";
  return kind === "blocks"
    ? { kind, from: other, to: waiting }
    : { kind, from: waiting, to: other };
}

function evidenceOf(given: z.output<typeof comment>, index: number): Fields {
  const { id, author, text, created_at, issue_id: _, ...others } = given;
  return {
    id: id ? `comment-${id}` : `comment-at-${index + 1}`,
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

function wordOf(value: unknown): string {
  return typeof value === "string" ? value.trim().toLowerCase() : "";
}

function textOf(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}

function isObject(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
