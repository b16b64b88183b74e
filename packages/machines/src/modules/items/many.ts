// Retrying and cancelling by filter. A read finds each page, and a command of its own changes it.

import { field, hasCode, type ItemStatus, liveStatuses } from "@foldwork/events";
import type { Item, Page, Rows } from "@foldwork/projections";
import { isLive } from "@foldwork/projections";
import { z } from "zod";
import type { CommandContext } from "../../kernel/command-context.ts";
import { isWide, statusFilter } from "../../kernel/query.ts";
import { loadItem } from "./change.ts";
import { close, reopen } from "./commands.ts";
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
/** A filter that is left unset by mistake must not cancel everything. */
export const cancelInput = filter
  .extend({ status: statusFilter(liveStatuses).optional(), reason: field.reason.optional() })
  .refine(
    ({ job, group, under, status, labels }) => job ?? group ?? under ?? status ?? labels?.[0],
    {
      error:
        "it needs a job, group, label, ancestor or status; to cancel everything, name each live status",
    },
  );

export type Chosen = z.output<typeof filter> & { readonly status: ItemStatus[] };

/** So many are changed in one transaction. */
const batch = 500;

/** The next matches that were made no later than `through`. One that changes meanwhile may come again. */
export async function nextBatch(
  rows: Rows,
  { under, dryRun, ...wanted }: Chosen,
  { after, through }: { after?: string; through: string },
): Promise<Page<Item>> {
  if (under !== undefined && !isWide(wanted)) await loadItem(rows, { id: under });
  const page = await list.run(rows, { ...wanted, after, limit: batch });
  const earlier = page.rows.filter(({ createdAt }) => createdAt <= through);
  const outside = new Set<string>();
  const matches: Item[] = [];
  for (const item of earlier) {
    // A step's child is made again by its job, if that is retried.
    if (item.caller && !isLive(item)) continue;
    if (under === undefined || (await isUnder(rows.within(item), item, under, outside)))
      matches.push(item);
  }
  return { rows: matches, next: page.next };
}

/** Says whether it did, which it does not while another job has the item's dedupe key. */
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
  { id, lease }: Item,
  { reason }: { reason?: string },
): Promise<boolean> {
  await close.run(ctx, { id, status: "cancelled", reason, force: lease !== null });
  return true;
}
