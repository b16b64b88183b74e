import type { Graph } from "@foldwork/engine";

export type Node = Graph["nodes"][number];

/**
 * Returns an item's status, with `open` split into "ready" and "waiting" by whether the item can be
 * claimed.
 */
export function stateOf({ status, ready }: Node): string {
  if (ready) return "ready";
  return status === "open" ? "waiting" : status;
}
