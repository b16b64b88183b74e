// Extracts a part of the work graph that is small enough to draw.

import { edgeKinds, type ItemStatus, itemStatuses, type Link } from "@foldwork/events";
import {
  edges,
  type Item,
  isReadyAndUnleased,
  isUnwinding,
  items,
  laneOf,
  maybeText,
  type Rows,
  text,
  titled,
} from "@foldwork/projections";
import { z } from "zod";
import { inForce, limitsOn, restraintsOn } from "../limits/restraints.ts";

/** An item, as a graph or a tree shows it. */
export interface ItemNode {
  readonly id: string;
  readonly title: string;
  readonly status: ItemStatus;
  readonly owner: string | null;
  readonly ready: boolean;
}

export const nodeSchema = z.object({
  id: text,
  title: text,
  status: z.enum(itemStatuses),
  owner: maybeText,
  ready: z.boolean(),
});

const phases = ["queued", "needs_skills", "assigned", "paused", "limited", "undoing"] as const;

/** An item in a graph. */
interface GraphNode extends ItemNode {
  /** Set for a job that is undoing its steps, and for a ready item that not every claim can take: it is a job and so `queued`, or is held back by its skills, its assignment or a limit. */
  readonly phase?: (typeof phases)[number];
}

async function phaseOf(rows: Rows, item: Item): Promise<GraphNode["phase"]> {
  if (isUnwinding(item) && item.status !== "blocked") return "undoing";
  if (!isReadyAndUnleased(item, rows.now)) return undefined;
  const lane = laneOf(item);
  const restraints = inForce(rows, await restraintsOn(rows, lane, await limitsOn(rows, lane)));
  if (restraints.length > 0)
    return restraints.some(({ cause }) => cause === "paused") ? "paused" : "limited";
  if (item.job !== undefined) return "queued";
  if (item.assignedTo !== undefined) return "assigned";
  return item.requires?.length ? "needs_skills" : undefined;
}

export function nodeOf(item: Item, now: string): ItemNode {
  const { id, title, status, owner } = item;
  return { id, title, status, owner, ready: isReadyAndUnleased(item, now) };
}

/** Some items, and the edges among them. */
export interface Graph {
  /** The requested items that exist, followed by their neighbours, nearest first. */
  readonly nodes: readonly GraphNode[];
  readonly edges: readonly Link[];
  /** True if the graph was cut to its maximum of 200 items or 1,000 edges. */
  readonly truncated: boolean;
}

export const graphSchema: z.ZodType<Graph> = titled("Graph", {
  nodes: z.array(nodeSchema.extend({ phase: z.enum(phases).optional() })),
  edges: z.array(z.object({ kind: z.enum(edgeKinds), from: text, to: text })),
  truncated: z.boolean(),
});

export const maxNodes = 200;
const maxEdges = 1000;
const expected = 8;

export async function graphOf(rows: Rows, ids: readonly string[], depth: number): Promise<Graph> {
  const near = await within(rows, ids, depth);
  const shown = new Set(near.slice(0, maxNodes));
  const nodes: GraphNode[] = [];
  const links: Link[] = [];
  for (const id of shown) {
    const item = await rows.get(items, id);
    if (!item) continue;
    const phase = await phaseOf(rows, item);
    nodes.push({ ...nodeOf(item, rows.now), ...(phase && { phase }) });
    if (links.length > maxEdges) continue;
    for await (const { row } of rows.scan(edges, { equals: [id], expected }))
      if (shown.has(row.to)) links.push({ kind: row.kind, from: id, to: row.to });
  }
  const truncated = near.length > maxNodes || links.length > maxEdges;
  return { nodes, edges: links.slice(0, maxEdges), truncated };
}

/**
 * Returns the ids within `depth` edges, nearest first. Stops at one more than the maximum, so that
 * the caller can detect truncation.
 */
async function within(rows: Rows, ids: readonly string[], depth: number): Promise<string[]> {
  const distances = new Map(ids.map((id) => [id, 0]));
  for (const [id, distance] of distances) {
    if (distance === depth) break;
    for (const index of [undefined, "to"]) {
      for await (const { row } of rows.scan(edges, { index, equals: [id], expected })) {
        const other = row.from === id ? row.to : row.from;
        if (!distances.has(other)) distances.set(other, distance + 1);
        if (distances.size > maxNodes) return [...distances.keys()];
      }
    }
  }
  return [...distances.keys()];
}
