import { z } from "zod";
import { defineEvent } from "../kernel/define.ts";
import { itemStream } from "./items.ts";

export const edgeKinds = ["blocks", "parent", "related", "supersedes", "derived_from"] as const;

/** What an edge means. Only `blocks` and `parent` affect whether an item is ready. */
export type EdgeKind = (typeof edgeKinds)[number];

/**
 * Identifies an edge. With `blocks`, `from` must complete first; with `parent`, `from` is the
 * child.
 */
export interface Link {
  readonly kind: EdgeKind;
  readonly from: string;
  readonly to: string;
}

export const linkSchema = z.object({ kind: z.enum(edgeKinds), from: z.string(), to: z.string() });

/** An edge's events go in the stream of the dependent item: `to` for `blocks`, otherwise `from`. */
const stream = ({ kind, from, to }: Link): string => itemStream(kind === "blocks" ? to : from);

/** Two items were linked. */
export const EdgeLinked = defineEvent({ type: "edge.linked", schema: linkSchema, stream });

/** An edge was removed. */
export const EdgeUnlinked = defineEvent({ type: "edge.unlinked", schema: linkSchema, stream });
