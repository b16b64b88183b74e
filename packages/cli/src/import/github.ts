// Turns an issue of `gh issue list --json` into a record in Foldwork's shape.

import { type Fields, isObject, printed, Unreadable, wordOf } from "./fields.ts";

const states = ["open", "closed"];

export function isFromGitHub(given: Fields): boolean {
  if ("status" in given || "revision" in given || "issue_type" in given) return false;
  const hasObjects = (list: unknown): boolean => Array.isArray(list) && isObject(list[0]);
  const isNumbered = Number.isInteger(given.number);
  return (
    /^(OPEN|CLOSED)$/.test(printed(given.state)) ||
    /^I_kw/.test(printed(given.id)) ||
    (isNumbered && (!("id" in given) || "state" in given || "body" in given)) ||
    (isNumbered && hasObjects(given.labels))
  );
}

/** Converts a GitHub issue. Unrecognized fields are left in place, and so end up under `data`. */
export function fromGitHub(issue: Fields): Fields {
  const { body, state, stateReason, closed, closedAt, labels, comments, ...rest } = issue;
  const word = wordOf(state);
  if (state !== undefined && !states.includes(word))
    throw new Unreadable(`state: ${JSON.stringify(state).slice(0, 60)} is not OPEN or CLOSED`);
  // Go writes the year 1 for a time that is not set.
  const endedAt = printed(closedAt).startsWith("0001-") ? undefined : closedAt;
  const isClosed = word ? word === "closed" : (closed ?? endedAt !== undefined) === true;
  const why = wordOf(stateReason ?? rest.state_reason).replace("_", " ");
  const isDropped = isClosed && ["not planned", "duplicate"].includes(why);
  const fields = {
    id: issue.number,
    description: body || undefined,
    ...rest,
    status: isDropped ? "cancelled" : isClosed ? "completed" : "open",
    reason: isDropped ? why : undefined,
    closedAt: isClosed ? endedAt : undefined,
    labels: Array.isArray(labels) ? labels.map((one) => (isObject(one) ? one.name : one)) : labels,
    comments: Array.isArray(comments) ? comments.map(commentOf) : undefined,
  };
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));
}

function commentOf(given: unknown): unknown {
  if (!isObject(given)) return given;
  const { id, author, body, createdAt, url } = given;
  return {
    id,
    author: isObject(author) ? author.login : author,
    text: body,
    created_at: createdAt,
    ...(url ? { url } : {}),
  };
}
