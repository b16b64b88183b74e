import { type AnyProjection, definitionOf, rowId } from "@foldwork/projections";
import { v7 } from "uuid";
import type { CommandContext } from "./command-context.ts";

/**
 * Returns a UUIDv7 based on the store's clock. The log's head breaks ties, so ids created in one
 * millisecond keep their order.
 */
export function newId({ now, rows }: CommandContext): string {
  return v7({ msecs: Math.max(0, Date.parse(now)), seq: rows.source.head % 2 ** 32 });
}

/**
 * Returns a new id for a row of this projection. The id is random, so the table's cache is told
 * that no such row exists, which saves a read.
 */
export async function newKey(ctx: CommandContext, projection: AnyProjection): Promise<string> {
  const id = newId(ctx);
  const { source, scope } = ctx.rows;
  (await source.table(definitionOf(projection))).unused?.(rowId(scope, id));
  return id;
}
