// The order that edges impose on items. Each item has two milestones: a start, and then an end.
// `A blocks B` puts end(A) before start(B). `C parent P` puts start(P) before start(C), and end(C)
// before end(P). A deadlock is a cycle in this order.
import type { EdgeKind, Link } from "@foldwork/events";
import { edges, type Rows } from "@foldwork/projections";

/** An item's start or end, encoded as the letter `s` or `e` followed by the item's id. */
export type Milestone = string;
type Arc = readonly [before: Milestone, after: Milestone];

export const start = (id: string): Milestone => `s${id}`;
export const end = (id: string): Milestone => `e${id}`;
export const itemOf = (milestone: Milestone): string => milestone.slice(1);

export function arcsOf({ kind, from, to }: Link): Arc[] {
  if (kind === "blocks") return [[end(from), start(to)]];
  if (kind !== "parent") return [];
  return [
    [start(to), start(from)],
    [end(from), end(to)],
  ];
}

export async function* milestonesAfter(
  rows: Rows,
  milestone: Milestone,
): AsyncGenerator<Milestone, void> {
  const id = itemOf(milestone);
  if (milestone === start(id)) {
    yield end(id);
    for await (const child of sourcesOf(rows, id, "parent")) yield start(child);
  } else {
    for await (const blocked of targetsOf(rows, id, "blocks")) yield start(blocked);
    for await (const parent of targetsOf(rows, id, "parent")) yield end(parent);
  }
}

export async function* milestonesBefore(
  rows: Rows,
  milestone: Milestone,
): AsyncGenerator<Milestone, void> {
  const id = itemOf(milestone);
  if (milestone === end(id)) {
    yield start(id);
    for await (const child of sourcesOf(rows, id, "parent")) yield end(child);
  } else {
    for await (const blocker of sourcesOf(rows, id, "blocks")) yield end(blocker);
    for await (const parent of targetsOf(rows, id, "parent")) yield start(parent);
  }
}

/**
 * The size of a scan's first page. Searches often stop after a neighbour or two, so it is small.
 */
const expected = 8;

export async function* targetsOf(
  rows: Rows,
  from: string,
  kind: EdgeKind,
): AsyncGenerator<string, void> {
  for await (const { row } of rows.scan(edges, { equals: [from, kind], expected })) yield row.to;
}

export async function* sourcesOf(
  rows: Rows,
  to: string,
  kind: EdgeKind,
): AsyncGenerator<string, void> {
  const scan = { index: "to", equals: [to, kind], expected };
  for await (const { row } of rows.scan(edges, scan)) yield row.from;
}
