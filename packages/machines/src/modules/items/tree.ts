import { type ItemStatus, itemStatuses } from "@foldwork/events";
import { isLive, type Rows, titled, whole } from "@foldwork/projections";
import { z } from "zod";
import { countsOf } from "../../kernel/query.ts";
import { sourcesOf } from "../edges/order.ts";
import { loadItem } from "./change.ts";
import { type ItemNode, nodeOf, nodeSchema } from "./graph.ts";

/** An item and its descendants. A descendant with two parents is listed and counted once. */
export interface Tree {
  /** The number of descendants in each status, at any depth. */
  readonly counts: Readonly<Record<ItemStatus, number>>;
  /** The items in depth-first order: the root first, and each item before its children. */
  readonly nodes: readonly (ItemNode & {
    readonly depth: number;
    readonly descendants: number;
    /** How many of the node's descendants are finished. */
    readonly finished: number;
  })[];
}

const node = nodeSchema.extend({ depth: whole, descendants: whole, finished: whole });
export const treeSchema: z.ZodType<Tree> = titled("Tree", {
  counts: countsOf(itemStatuses),
  nodes: z.array(node),
});

type Node = z.output<typeof node>;

export async function treeOf(rows: Rows, top: string, maxDepth: number): Promise<Tree> {
  const counts = {
    open: 0,
    in_progress: 0,
    in_review: 0,
    blocked: 0,
    completed: 0,
    failed: 0,
    cancelled: 0,
  };
  const parentOf = new Map<Node, Node | undefined>();
  const seen = new Set([top]);
  const stack: [id: string, parent?: Node][] = [[top]];
  for (let next = stack.pop(); next; next = stack.pop()) {
    const [id, parent] = next;
    const item = await loadItem(rows, { id });
    const depth = parent ? parent.depth + 1 : 0;
    const own = { ...nodeOf(item, rows.now), depth, descendants: 0, finished: 0 };
    parentOf.set(own, parent);
    if (parent) counts[item.status]++;
    const children: string[] = [];
    for await (const child of sourcesOf(rows, id, "parent"))
      if (seen.size < seen.add(child).size) children.push(child);
    for (const child of children.sort(byNumber).reverse()) stack.push([child, own]);
  }
  for (const [own, parent] of [...parentOf].reverse()) {
    if (!parent) continue;
    parent.descendants += own.descendants + 1;
    parent.finished += own.finished + Number(!isLive(own));
  }
  return { counts, nodes: [...parentOf.keys()].filter(({ depth }) => depth <= maxDepth) };
}

/** Compares ids in natural order, so that task-2 sorts before task-10. */
const byNumber = (a: string, b: string): number => (padded(a) < padded(b) ? -1 : 1);
const padded = (id: string): string => id.replace(/\d+/g, (digits) => digits.padStart(20, "0"));
