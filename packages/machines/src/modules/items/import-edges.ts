// Decides which edges an imported line adds to a stored item, and which it removes.

import { EdgeUnlinked, itemStream, type Link } from "@foldwork/events";
import { edgeKey, edges, type Item, type Rows } from "@foldwork/projections";
import { first } from "../../kernel/due.ts";
import { isLiveDeadlock } from "../edges/deadlock.ts";
import { describe } from "../edges/rules.ts";
import { isAbsent, linksOf, nameOf } from "./import-differences.ts";
import type { Base, Content } from "./import-history.ts";
import type { ImportLine, MergeOptions } from "./import-input.ts";

/**
 * Merges the line's edges against the ancestor, `common`. An edge that an earlier import added as
 * `related`, to avoid a deadlock, gets its real kind back once that is safe.
 */
export async function edgeChanges(
  rows: Rows,
  { id }: Item,
  given: ImportLine,
  common: Content,
  base: Base,
  { stated, overwrite }: MergeOptions,
): Promise<{ link: Link[]; unlink: Link[]; warnings: string[] }> {
  const warnings: string[] = [];
  const [link, unlink]: [Link[], Link[]] = [[], []];
  for (const edge of linksOf(id, given)) {
    if (!(await isAbsent(rows, edge))) continue;
    const downgraded: Link = { ...edge, kind: "related" };
    if (
      common.edges.has(nameOf(edge)) &&
      (await rows.get(edges, edgeKey(downgraded))) &&
      !(await wasUnlinked(rows, edge))
    ) {
      if (await isLiveDeadlock(rows, edge))
        warnings.push(
          `${describe(edge)} would deadlock, and is here as related; unlink an edge of the loop`,
        );
      else {
        link.push(edge);
        unlink.push(downgraded);
      }
      continue;
    }
    // A missing edge that both sides once had was unlinked in this store, so it stays unlinked. An
    // edge to an item that was created after the base could not be added then, so it is added.
    const other = itemStream(edge.from === id ? edge.to : edge.from);
    const madeAt = (await first(rows.source.stream(rows.scope, other, 0)))?.seq ?? 0;
    const wasShared =
      common.edges.has(nameOf(edge)) && (common !== base || madeAt <= base.transactionEnd);
    if (overwrite || !wasShared) link.push(edge);
  }
  for (const [name, edge] of common.edges)
    if (!stated.has(name) && (await rows.get(edges, edgeKey(edge)))) unlink.push(edge);
  return { link, unlink, warnings };
}

async function wasUnlinked(rows: Rows, edge: Link): Promise<boolean> {
  const stream = itemStream(edge.kind === "blocks" ? edge.to : edge.from);
  for await (const event of rows.source.stream(rows.scope, stream, 0))
    if (EdgeUnlinked.is(event) && nameOf(event.data) === nameOf(edge)) return true;
  return false;
}
