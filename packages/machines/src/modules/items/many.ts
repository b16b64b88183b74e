// Retries or cancels the items that match a filter. A query finds each page of items, and a
// separate command changes that page.

import { field, hasCode, type ItemStatus, liveStatuses } from "@foldwork/events";
import type { Item, Page, Rows } from "@foldwork/projections";
import { isLive } from "@foldwork/projections";
import { z } from "zod";
import type { CommandContext } from "../../kernel/command-context.ts";
import { isWide, statusFilter } from "../../kernel/query.ts";
import { loadItem } from "./change.ts";
import { close, dismiss, reopen } from "./commands.ts";
import { list, listQuery } from "./queries.ts";
import { isUnder } from "./ranges.ts";
import { readyFilter } from "./ready.ts";

const filter = z.strictObject({
  ...listQuery.pick({ job: true, group: true, labels: true }).shape,
  ...readyFilter.pick({ under: true }).shape,
  ...field.reach,
  dryRun: z.boolean().optional().describe("only count them"),
});

export const retryInput = filter.extend({
  status: statusFilter(["failed", "cancelled"]).default(["failed"]),
});
/**
 * The input of a bulk cancel. It requires a filter, so that an omission cannot cancel everything.
 */
export const cancelInput = filter
  .extend({
    status: statusFilter([...liveStatuses, "failed"]).optional(),
    reason: field.reason.optional(),
  })
  .refine(
    ({ job, group, under, status, labels }) => job ?? group ?? under ?? status ?? labels?.[0],
    {
      error:
        "it needs a job, group, label, ancestor or status; to cancel everything, name each live status",
    },
  );

export type BulkFilter = z.output<typeof filter> & { readonly status: ItemStatus[] };

/** The maximum number of items changed in one transaction. */
const batch = 500;

/**
 * Returns the next page of matching items that were created no later than `through`. An item that
 * changes between pages may be returned again.
 */
export async function nextBatch(
  rows: Rows,
  { under, dryRun, ...wanted }: BulkFilter,
  { after, through }: { after?: string; through: string },
): Promise<Page<Item>> {
  if (under !== undefined && !isWide(wanted)) await loadItem(rows, { id: under });
  const page = await list.run(rows, { ...wanted, after, limit: batch });
  const earlier = page.rows.filter(({ createdAt }) => createdAt <= through);
  const outside = new Set<string>();
  const matches: Item[] = [];
  for (const item of earlier) {
    // Skip a step's finished child: retrying the calling job runs the child again.
    if (item.caller && !isLive(item)) continue;
    if (under === undefined || (await isUnder(rows.within(item), item, under, outside)))
      matches.push(item);
  }
  return { rows: matches, next: page.next };
}

/**
 * Reopens an item, and returns whether it could. Returns false for a job that was redacted, or
 * whose dedupe key another live job has.
 */
export async function retryOne(ctx: CommandContext, { id }: Item): Promise<boolean> {
  try {
    await ctx.attempt(() => reopen.run(ctx, { id }));
    return true;
  } catch (error) {
    if (
      hasCode(error, "conflict") ||
      (hasCode(error, "illegal_transition") && error.details.redacted)
    )
      return false;
    throw error;
  }
}

export async function cancelOne(
  ctx: CommandContext,
  { id, lease, status }: Item,
  { reason }: { reason?: string },
): Promise<boolean> {
  if (status === "failed") await dismiss.run(ctx, { id, reason });
  else await close.run(ctx, { id, status: "cancelled", reason, force: lease !== null });
  return true;
}
