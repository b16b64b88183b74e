// A lane is the ready items that the same claims and the same limits apply to. This projection
// knows each lane's first item, so a claim finds the next lane without looking at the others.

import { LaneMoved, LanesRestated, laneHeadSchema, parseKind } from "@foldwork/events";
import { z } from "zod";
import { defineProjection, remove, replace } from "../../kernel/define.ts";
import type { Tuple } from "../../kernel/keys.ts";
import { digest, maybeText, text, wakeIndex, whole } from "../shared.ts";
import type { Item } from "./item.ts";
import { isUnwinding } from "./phase.ts";

export interface Lane {
  /** The job's name. After it come `@` and a version above 1 or `*` for any, and perhaps `undoing`. */
  readonly job: string | null;
  readonly group: string | null;
  /** Its items' skills, after the `assignment` if they have one. */
  readonly requires: readonly string[];
}

const assignmentMark = "\u0001for ";

/** Stands first among the skills of a lane whose items are assigned to this owner. */
export const assignment = (owner: string): string => assignmentMark + owner;

/** The owner for whom a lane's items are, and the skills that they need. */
export function demandsOf({ requires }: Lane): { assignedTo?: string; skills: readonly string[] } {
  const [first, ...skills] = requires;
  return first?.startsWith(assignmentMark)
    ? { assignedTo: first.slice(assignmentMark.length), skills }
    : { skills: requires };
}

/** The lane of items with no job, group, skills or assignment. Those items are in the `ready` index, so the lane has no head. */
export const plainLane: Lane = { job: null, group: null, requires: [] };

/** Sorts after every time. */
export const never = "never";

/** A job that undoes its steps is in a lane of its own, since no rate holds it. */
export const undoing = "!";

/** Ends the name of a lane in a log of format 2. It held the jobs that undid, and those that had parked. */
export const formerlyResumed = "+";

function laneName(job: string, version: number | "*" = 1): string {
  return version === 1 ? job : `${job}@${version}`;
}

/** The lanes that a claim of these jobs takes from. A name without a version stands for version 1. */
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

/** What a lane's entries in the indexes of items start with. */
export function lanePrefix({ job, group, requires }: Lane): Tuple {
  return [job, group, skillsKey(requires)];
}

/** The lanes that differ only in their job share a row, and so share their turns. */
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
  /** The `seq` at which it last went to the back of the line. */
  turn: whole,
  heads: z.array(headSchema),
});

export type LaneHead = z.output<typeof headSchema>;
export type Lanes = z.output<typeof schema>;

/** Each head that no limit holds, under its job and its skills, and then in this order. */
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

const longAgo = new Date(0).toISOString();

/** When time alone lets one of its lanes go. A lane of format 2 is due at once, so that the next claim restates it. */
export function lanesWakeAt({
  heads,
}: {
  readonly heads: readonly LaneHead[];
}): string | undefined {
  if (heads.some(({ job }) => job?.endsWith(formerlyResumed))) return longAgo;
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
  },
})
  .on(LaneMoved, {
    key: ({ data }) => lanesKey(data),
    reduce: (row, { data: { job, group, requires, head, turn }, seq }) => {
      // A group that comes, or comes back, joins the end of the line, so it cannot starve the others.
      if (turn || row.turn === 0) row.turn = seq;
      const others = row.heads.filter((other) => other.job !== job);
      Object.assign(row, { group, requires, heads: head ? [...others, { job, ...head }] : others });
      const isPlain = job === null && group === null && requires.length === 0;
      return row.heads.length === 0 && !isPlain ? remove : undefined;
    },
  })
  .on(LanesRestated, {
    key: ({ data }) => lanesKey({ ...data, job: data.ofJobs ? "" : null }),
    reduce: (_, { data: { ofJobs, ...row } }) => replace(row),
  });
