import { field, type NewEvent } from "@foldwork/events";
import { titled, whole } from "@foldwork/projections";
import { z } from "zod";
import type { CommandContext } from "./command-context.ts";

/** Which ended rows to remove. */
export interface PruneOptions {
  /** Only rows that ended before this time. By default, every ended row. */
  readonly before?: Date | string;
}

/** How many rows a command affected. */
export interface Affected {
  readonly count: number;
}

export const pruneInput = z.strictObject({
  before: field.time.optional().describe("only those that ended before this"),
});

export const affected: z.ZodType<Affected> = titled("Affected", { count: whole });

/**
 * The maximum number of keys in one event. This many fit even if each is 256 control characters.
 */
export const keysPerEvent = 500;

/** Removes every row in `hits`, with up to `keysPerEvent` keys in each event. */
export async function pruneRows(
  ctx: CommandContext,
  hits: AsyncIterable<{ key: string }>,
  pruned: (keys: string[]) => NewEvent,
): Promise<Affected> {
  let count = 0;
  let keys: string[] = [];
  for await (const { key } of hits) {
    count++;
    if (keys.push(key) < keysPerEvent) continue;
    await ctx.emit([pruned(keys)]);
    keys = [];
  }
  if (keys.length > 0) await ctx.emit([pruned(keys)]);
  return { count };
}
