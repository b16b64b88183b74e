// An import without `update` leaves existing items unchanged. This file builds the warning that
// lists the items that differ, and has the edge helpers that the merge shares.

import { type Link, quote, sameJson } from "@foldwork/events";
import {
  edgeKey,
  edges,
  encodeKey,
  evidence,
  type Item,
  itemDefaults,
  items,
  type Rows,
} from "@foldwork/projections";
import type { CommandContext } from "../../kernel/command-context.ts";
import { sourcesOf, targetsOf } from "../edges/order.ts";
import { edgesOf } from "./commands.ts";
import type { ImportLine } from "./import-input.ts";
import type { ValidEvidence } from "./inputs.ts";

const maxNamed = 5;
const fields = Object.keys(itemDefaults) as (keyof typeof itemDefaults)[];

/** Returns one warning, or none. `addedLinks` holds the edges of the import's new items. */
export async function describeDifferences(
  { rows, now }: CommandContext,
  existing: ReadonlyMap<string, ImportLine>,
  addedLinks: readonly Link[],
): Promise<string[]> {
  if (existing.size === 0) return [];
  const stated = await statedLinks(rows, existing, addedLinks);
  const differing: string[] = [];
  for (const [id, given] of existing) {
    const item = await rows.get(items, id);
    const part =
      (item && changedField(item, given, now)) ??
      ((await haveEdgesChanged(rows, id, given, stated)) ? "edges" : undefined) ??
      ((await hasNewEvidence(rows, id, given)) ? "evidence" : undefined);
    if (part) differing.push(`${quote(id)} (${part})`);
  }
  const { length } = differing;
  if (length === 0) return [];
  const named = differing.slice(0, maxNamed).join(", ") + (length > maxNamed ? ", …" : "");
  const count = length === 1 ? "1 item differs" : `${length} items differ`;
  return [`${count} from what is already there, which was left as it is: ${named}`];
}

function changedField(item: Item, given: ImportLine, now: string): string | undefined {
  const { title, status, reason, owner, completion = { kind: "self" } } = given;
  if (status !== item.status) return "status";
  if (title !== item.title) return "title";
  if (!sameJson(completion, item.completion)) return "completion";
  for (const name of ["group", "requires", "assignedTo"] as const)
    if (!sameJson([given[name] ?? []].flat(), [item[name] ?? []].flat())) return name;
  if (status === "in_progress" && owner !== undefined && owner !== item.owner) return "owner";
  const keepsReason = status === "blocked" || item.closedAt !== null;
  if (keepsReason && reason !== undefined && reason !== item.reason) return "reason";
  // An expired snooze counts as no snooze.
  const isSnoozed = [given, item].some(({ snoozedUntil }) => snoozedUntil && snoozedUntil > now);
  return fields
    .filter((name) => name !== "snoozedUntil" || isSnoozed)
    .find((name) => !sameJson(given[name] ?? itemDefaults[name], item[name]));
}

async function haveEdgesChanged(
  rows: Rows,
  id: string,
  given: ImportLine,
  stated: ReadonlySet<string>,
): Promise<boolean> {
  for (const link of linksOf(id, given)) if (await isMissing(rows, link)) return true;
  for await (const from of sourcesOf(rows, id, "blocks")) {
    if (!stated.has(nameOf({ kind: "blocks", from, to: id }))) return true;
  }
  for await (const to of targetsOf(rows, id, "parent")) {
    if (!stated.has(nameOf({ kind: "parent", from: id, to }))) return true;
  }
  return false;
}

/** Whether the store lacks an edge, unless an import would drop it or has added it as `related`. */
async function isMissing(rows: Rows, link: Link): Promise<boolean> {
  return (
    (await isAbsent(rows, link)) && !(await rows.get(edges, edgeKey({ ...link, kind: "related" })))
  );
}

/** Whether the edge is not stored, although its ends are two different items that exist. */
export async function isAbsent(rows: Rows, link: Link): Promise<boolean> {
  const { from, to } = link;
  if (from === to || (await rows.get(edges, edgeKey(link)))) return false;
  return (await rows.get(items, from)) !== undefined && (await rows.get(items, to)) !== undefined;
}

async function hasNewEvidence(rows: Rows, id: string, given: ImportLine): Promise<boolean> {
  if (given.evidence.length === 0) return false;
  const contentOf = ({
    kind,
    author,
    text,
  }: Pick<ValidEvidence, "kind" | "author" | "text">): string =>
    JSON.stringify([kind, author, text]);
  const wanted = new Set(given.evidence.map(contentOf));
  for await (const { row } of rows.scan(evidence, { equals: [id] })) wanted.delete(contentOf(row));
  return wanted.size > 0;
}

export function linksOf(id: string, given: ImportLine): Link[] {
  return edgesOf(id, given).concat(given.edges);
}

/** Returns a string that identifies an edge, for use as a key in sets and maps. */
export function nameOf(link: Link): string {
  return encodeKey(edgeKey(link));
}

/**
 * Returns the names of the edges on every line. An edge that is not stored is also listed with the
 * kind `related`, since an import may have downgraded it.
 */
export async function statedLinks(
  rows: Rows,
  existing: Iterable<[string, ImportLine]>,
  addedLinks: readonly Link[],
): Promise<Set<string>> {
  const stated = new Set(addedLinks.map(nameOf));
  for (const link of [...existing].flatMap(([id, given]) => linksOf(id, given))) {
    stated.add(nameOf(link));
    if (!(await rows.get(edges, edgeKey(link)))) stated.add(nameOf({ ...link, kind: "related" }));
  }
  return stated;
}
