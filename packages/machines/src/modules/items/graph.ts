// Extracts a part of the work graph that is small enough to draw.

import { edgeKinds, type ItemStatus, itemStatuses, type Link } from "@foldwork/events";
import {
  edges,
  type Item,
  isReadyAndUnleased,
  items,
  maybeText,
  type Rows,
  text,
  titled,
} from "@foldwork/projections";
import { z } from "zod";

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

export function nodeOf(item: Item, now: string): ItemNode {
  const { id, title, status, owner } = item;
  return { id, title, status, owner, ready: isReadyAndUnleased(item, now) };
}

/** Some items, and the edges among them. */
export interface Graph {
  /** The requested items that exist, followed by their neighbours, nearest first. */
  readonly nodes: readonly ItemNode[];
  readonly edges: readonly Link[];
  /** True if the graph was cut to its maximum of 200 items or 1,000 edges. */
  readonly truncated: boolean;
}

export const graphSchema: z.ZodType<Graph> = titled("Graph", {
  nodes: z.array(nodeSchema),
  edges: z.array(z.object({ kind: z.enum(edgeKinds), from: text, to: text })),
  truncated: z.boolean(),
});

export const maxNodes = 200;
const maxEdges = 1000;
const expected = 8;

export async function graphOf(rows: Rows, ids: readonly string[], depth: number): Promise<Graph> {
  const near = await within(rows, ids, depth);
  const shown = new Set(near.slice(0, maxNodes));
  const nodes: ItemNode[] = [];
  const links: Link[] = [];
  for (const id of shown) {
    const item = await rows.get(items, id);
    if (!item) continue;
    nodes.push(nodeOf(item, rows.now));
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
