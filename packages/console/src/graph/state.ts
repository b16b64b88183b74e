import type { Graph } from "@foldwork/engine";

export type Node = Graph["nodes"][number];

/** An item's status, with `open` told apart by whether it can be claimed. */
export function stateOf({ status, ready }: Node): string {
  if (ready) return "ready";
  return status === "open" ? "waiting" : status;
}
