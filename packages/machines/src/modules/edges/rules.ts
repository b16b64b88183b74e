import { EdgeLinked, EdgeUnlinked, FoldworkError, type Link, quote } from "@foldwork/events";
import type { Edge } from "@foldwork/projections";
import type { Decision } from "../../kernel/command-context.ts";

export function link(edge: Link, existing: Edge | undefined): Decision {
  if (edge.from === edge.to) {
    throw new FoldworkError("invalid_input", `item ${quote(edge.from)} cannot be linked to itself`);
  }
  if (existing)
    throw new FoldworkError("conflict", `${describe(edge)} already exists`, { ...edge });
  return [EdgeLinked.of(edge)];
}

export function unlink(edge: Link, existing: Edge | undefined): Decision {
  if (!existing)
    throw new FoldworkError("not_found", `${describe(edge)} does not exist`, { ...edge });
  return [EdgeUnlinked.of(edge)];
}

export function deadlock(edge: Link, path: readonly string[]): FoldworkError {
  const shown = path.map(quote);
  if (shown.length > 12) shown.splice(6, shown.length - 11, `(${shown.length - 11} more)`);
  return new FoldworkError(
    "cycle",
    `${describe(edge)} would deadlock: ${shown.join(" -> ")}; unlink one of these first`,
    { ...edge, path },
  );
}

export function describe({ kind, from, to }: Link): string {
  return `the ${kind} edge from ${quote(from)} to ${quote(to)}`;
}
