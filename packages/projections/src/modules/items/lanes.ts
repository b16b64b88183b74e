// A lane is a queue of the ready items that match the same claims and the same limits. This
// projection stores each lane's first item (its head), so a claim finds the next lane without
// scanning the others.

import { LaneMoved, LanesRestated, laneHeadSchema, parseKind } from "@foldwork/events";
import { original } from "immer";
import { z } from "zod";
import { defineProjection, remove, replace } from "../../kernel/define.ts";
import type { Tuple } from "../../kernel/keys.ts";
import { digest, maybeText, text, wakeIndex, whole } from "../shared.ts";
import type { Item } from "./item.ts";
import { isUnwinding } from "./phase.ts";

export interface Lane {
  /**
   * The job's name, with suffixes: `@N` for a version above 1 or `@*` for any version, and then the
   * `undoing` suffix if it applies. `null` for items that are not jobs.
   */
  readonly job: string | null;
  readonly group: string | null;
  /** The skills that the lane's items require, preceded by their `assignment` if they have one. */
  readonly requires: readonly string[];
}

const assignmentPrefix = "\u0001for ";

/** Returns the pseudo-skill that comes first in `requires` for a lane assigned to this owner. */
export const assignment = (owner: string): string => assignmentPrefix + owner;

/** Returns the owner that a lane's items are assigned to, and the skills that they require. */
export function demandsOf({ requires }: Lane): { assignedTo?: string; skills: readonly string[] } {
  const [first, ...skills] = requires;
  return first?.startsWith(assignmentPrefix)
    ? { assignedTo: first.slice(assignmentPrefix.length), skills }
    : { skills: requires };
}

/**
 * The lane of items with no job, group, skills or assignment. Its items are in the `ready` index,
 * so this lane has no head.
 */
export const plainLane: Lane = { job: null, group: null, requires: [] };

/** A value for "no time limit" that sorts after every ISO time. */
export const never = "never";

/**
 * The lane-name suffix for jobs that are undoing their steps. Such jobs have their own lane,
 * because rate limits do not apply to them.
 */
export const undoing = "!";

/** A lane-name suffix found only in logs of format 2, for jobs that were undoing or had parked. */
export const formerlyResumed = "+";

function laneName(job: string, version: number | "*" = 1): string {
  return version === 1 ? job : `${job}@${version}`;
}

/**
 * Returns the names of the lanes that a claim of these jobs reads. A job name without a version
 * means version 1.
 */
export function laneNames(kinds: readonly string[]): string[] {
  const names = kinds.map(parseKind).flatMap(({ name, version }) => {
    const own = laneName(name, version);
    return [own, own + undoing, laneName(name, "*")];
  });
  return [...new Set(names)];
}

export function laneOf(item: Item): Lane {
  const { job, jobVersion, anyVersion, group, assignedTo } = item;
  const requires =
    assignedTo === undefined ? item.requires : [assignment(assignedTo), ...(item.requires ?? [])];
  if (job === undefined && group === undefined && requires === undefined) return plainLane;
  return {
    job:
      job === undefined
        ? null
        : laneName(job, anyVersion ? "*" : jobVersion) + (isUnwinding(item) ? undoing : ""),
    group: group ?? null,
    requires: requires ?? [],
  };
}

const skillsKey = (requires: readonly string[]): string => (requires[0] ? digest(requires) : "");

/** Returns the prefix of a lane's entries in the `lane` and `laneLabel` indexes of items. */
export function lanePrefix({ job, group, requires }: Lane): Tuple {
  return [job, group, skillsKey(requires)];
}

/**
 * Returns the key of a lane's row. Lanes that differ only in their job share a row, and so share
 * their turns.
 */
export function lanesKey({
  job,
  group,
  requires,
}: Lane): readonly [string | null, string, boolean] {
  return [group, skillsKey(requires), job !== null];
}

const headSchema = laneHeadSchema.extend({ job: maybeText });
const schema = z.object({
  group: maybeText,
  requires: z.array(text).readonly(),
  /** The `seq` at which these lanes last moved to the back of the round-robin order. */
  turn: whole,
  heads: z.array(headSchema),
});

export type LaneHead = z.output<typeof headSchema>;
export type Lanes = z.output<typeof schema>;

/**
 * Defines an index of the lane heads that no limit holds, sorted by job, skills and then `order`.
 */
function openHeads(order: (head: LaneHead, row: Lanes) => Tuple): {
  each(row: Lanes): Tuple[];
  across: "realms";
} {
  return {
    each: (row) =>
      row.heads
        .filter(({ heldUntil }) => heldUntil === null)
        .map((head) => [
          head.job,
          row.requires[0] ?? null,
          skillsKey(row.requires),
          ...order(head, row),
        ]),
    across: "realms",
  };
}

const epoch = new Date(0).toISOString();

/**
 * Returns the earliest time that a hold on one of a row's lanes expires. A lane of format 2 is due
 * immediately, so that the next claim rewrites it.
 */
export function lanesWakeAt({
  heads,
}: {
  readonly heads: readonly LaneHead[];
}): string | undefined {
  if (heads.some(({ job }) => job?.endsWith(formerlyResumed))) return epoch;
  return heads.flatMap(({ heldUntil }) => (heldUntil === never ? [] : (heldUntil ?? []))).sort()[0];
}

export const lanes = defineProjection({
  name: "items.lanes",
  version: 2,
  schema,
  initial: (): Lanes => ({ group: null, requires: [], turn: 0, heads: [] }),
  indexes: {
    oldest: openHeads(({ rank, createdAt, id }) => [rank, createdAt, id]),
    fair: openHeads(({ rank }, { turn }) => [rank, turn]),
    wake: wakeIndex(lanesWakeAt),
    /** The plain lanes, which have no heads, by their last turn. */
    plainTurn: {
      by: ({ heads, turn }) => (heads.length === 0 ? [turn] : undefined),
      across: "realms",
    },
  },
})
  .on(LaneMoved, {
    key: ({ data }) => lanesKey(data),
    reduce: (row, { data: { job, group, requires, head, turn }, seq }) => {
      // A new or returning group joins the back of the order, so it cannot starve the others.
      if (turn || row.turn === 0) row.turn = seq;
      // Reading the draft's own list would make a proxy for each head.
      const others = (original(row.heads) ?? []).filter((other) => other.job !== job);
      const heads = head ? [...others, { job, ...head }] : others;
      Object.assign(row, { group, requires, heads });
      const isPlain = job === null && group === null && requires.length === 0;
      return heads.length === 0 && !isPlain ? remove : undefined;
    },
  })
  .on(LanesRestated, {
    key: ({ data }) => lanesKey({ ...data, job: data.ofJobs ? "" : null }),
    reduce: (_, { data: { ofJobs, ...row } }) => replace(row),
  });
