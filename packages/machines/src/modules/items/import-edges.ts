import { EdgeUnlinked, itemStream, type Link } from "@foldwork/events";
import { edgeKey, edges, type Item, type Rows } from "@foldwork/projections";
import { first } from "../../kernel/due.ts";
import { isLiveDeadlock } from "../edges/deadlock.ts";
import { describe } from "../edges/rules.ts";
import { isAbsent, linksOf, nameOf } from "./import-differences.ts";
import type { Base, Content } from "./import-history.ts";
import type { Given, MergeOptions } from "./import-input.ts";

export async function edgeChanges(
  rows: Rows,
  { id }: Item,
  given: Given,
  common: Content,
  base: Base,
  { stated, overwrite }: MergeOptions,
): Promise<{ link: Link[]; unlink: Link[]; warnings: string[] }> {
  const warnings: string[] = [];
  const [link, unlink]: [Link[], Link[]] = [[], []];
  for (const edge of linksOf(id, given)) {
    if (!(await isAbsent(rows, edge))) continue;
    const standIn: Link = { ...edge, kind: "related" };
    if (
      common.edges.has(nameOf(edge)) &&
      (await rows.get(edges, edgeKey(standIn))) &&
      !(await wasUnlinked(rows, edge))
    ) {
      if (await isLiveDeadlock(rows, edge))
        warnings.push(
          `${describe(edge)} would deadlock, and is here as related; unlink an edge of the loop`,
        );
      else {
        link.push(edge);
        unlink.push(standIn);
      }
      continue;
    }
    // One that both sides had was unlinked here. One to an item that came later never was.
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
