// What the fields of one line mean in the Beads issue tracker.
import type { Edge, EdgeKind } from "@foldwork/engine";
import { z } from "zod";
import { type Fields, id, isObject, Unreadable, type Warn, wordOf } from "./fields.ts";

export type Link = Pick<Edge, "kind" | "from" | "to">;

/** A `waits-for` dependency. The edges that it becomes depend on the file's other lines. */
export interface Wait {
  readonly waiter: string;
  readonly target: string;
  readonly forAny: boolean;
}

interface Dependencies {
  readonly edges: Link[];
  readonly waits: Wait[];
  /** The entries whose type has no matching kind of edge. They are kept in the item's `data`. */
  readonly kept: Fields[];
}

/** The issue types that Beads does not offer as work. */
const heldTypes = ["gate", "molecule", "message", "merge-request", "agent", "role", "rig"];
const heldFlags = ["pinned", "ephemeral", "is_template"];

/**
 * The key of `data` that keeps the Beads status of an issue that was imported as blocked because of
 * `heldTypes` or `heldFlags`.
 */
export const heldStatus = "beads_status";

const beadsNames = [
  ...["created_at", "updated_at", "closed_at"],
  ...["issue_type", "close_reason", "created_by", "content_hash"],
];
const ownNames = [
  ...["createdAt", "updatedAt", "closedAt"],
  ...["blockedBy", "idPrefix", "autoClose", "completion", "revision"],
];

/** The dependency types that map exactly to a kind of edge. */
const edgeKinds = new Map<string, EdgeKind>([
  ["blocks", "blocks"],
  ["blocked-by", "blocks"],
  ["parent-child", "parent"],
  ["discovered-from", "derived_from"],
  ["supersedes", "supersedes"],
  ["related", "related"],
]);
const otherTypes = new Set([
  ...["conditional-blocks", "waits-for", "relates-to", "replies-to", "duplicates", "tracks"],
  ...["until", "caused-by", "validates", "delegated-from"],
  ...["authored-by", "assigned-to", "approved-by", "attests"],
]);

export const dependency = z.preprocess(
  (given) => {
    if (!isObject(given)) return { depends_on_id: given };
    // `bd show --json` prints the other issue itself, with the type among its fields.
    const isIssue = "dependency_type" in given && !("depends_on_id" in given);
    return isIssue ? { depends_on_id: given.id, type: given.dependency_type } : given;
  },
  z.looseObject({ issue_id: id.nullish(), depends_on_id: id, type: z.string().nullish() }),
);

/** Whether the line has more fields that are typical of Beads than of Foldwork. */
export function isInBeadsShape(given: Fields): boolean {
  const count = (names: readonly string[]): number => names.filter((name) => name in given).length;
  return count(beadsNames) + Number(typeof given.priority === "number") > count(ownNames);
}

/** Why Beads would not offer this issue although it is open. */
export function holdOf(given: Fields): string | undefined {
  const type = typeOf(given.issue_type);
  if (heldTypes.includes(type)) return type;
  // A dump of Beads' database has 1 for true.
  return heldFlags.find((flag) => /^(true|1)$/i.test(scalarOf(given[flag])));
}

export function readDependencies(
  entries: readonly z.output<typeof dependency>[],
  own: string | undefined,
  warn: Warn,
): Dependencies {
  const { edges, waits, kept }: Dependencies = { edges: [], waits: [], kept: [] };
  for (const entry of entries) {
    const [waiter, target] = [entry.issue_id || own, entry.depends_on_id];
    if (waiter === undefined) throw new Unreadable("an item with dependencies needs an id");
    const type = typeOf(entry.type) || "blocks";
    if (!edgeKinds.has(type)) kept.push(entry);
    if (!edgeKinds.has(type) && !otherTypes.has(type)) {
      const name = JSON.stringify(entry.type);
      warn(`the dependency type ${name} is not known; it was added as related and kept under data`);
    }

    const metadata = type === "waits-for" ? metadataOf(entry.metadata) : {};
    if (type === "waits-for") {
      waits.push({ waiter, target, forAny: typeOf(metadata.gate) === "any-children" });
    }
    const alsoBlocks = type === "conditional-blocks" || metadata.also_blocks === true;
    const kind = edgeKinds.get(type) ?? (alsoBlocks ? "blocks" : "related");
    // Beads stores these two kinds in reverse: on the blocked issue, and on the superseded one.
    const reversed = kind === "blocks" || kind === "supersedes";
    edges.push(reversed ? { kind, from: target, to: waiter } : { kind, from: waiter, to: target });
  }
  return { edges, waits, kept };
}

/**
 * Parses a dependency's metadata, which Beads writes as JSON inside a string. A `waits-for` without
 * metadata waits for every child.
 */
function metadataOf(given: unknown): Fields {
  try {
    const value: unknown = typeof given === "string" ? JSON.parse(given) : given;
    return isObject(value) ? value : {};
  } catch {
    return { gate: given };
  }
}

function typeOf(given: unknown): string {
  return wordOf(given).replace(/[ _]/g, "-");
}

function scalarOf(value: unknown): string {
  return typeof value === "object" ? "" : String(value);
}
