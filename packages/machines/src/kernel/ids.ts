import { type AnyProjection, definitionOf, rowId } from "@foldwork/projections";
import { v7 } from "uuid";
import type { CommandContext } from "./command-context.ts";

/** A UUIDv7 on the store's clock. The head breaks ties, so ids of one millisecond keep their order. */
export function newId({ now, rows }: CommandContext): string {
  return v7({ msecs: Math.max(0, Date.parse(now)), seq: rows.source.head % 2 ** 32 });
}

/** A new id for a row of this projection. It is random, which spares the read that would find no row. */
export async function newKey(ctx: CommandContext, projection: AnyProjection): Promise<string> {
  const id = newId(ctx);
  const { source, scope } = ctx.rows;
  (await source.table(definitionOf(projection))).unused?.(rowId(scope, id));
  return id;
}
