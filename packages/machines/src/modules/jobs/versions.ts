// Records which version of a job accepts its input, before a worker runs the job. Also handles
// declined jobs, whose input no version has accepted.

import type { NewEvent, RetryPolicy } from "@foldwork/events";
import { ItemReleased, JobDeclined, JobPrepared, type Json } from "@foldwork/events";
import type { Hit, Item, Reach, RowFault, Rows } from "@foldwork/projections";
import { collect, items } from "@foldwork/projections";
import type { CommandContext } from "../../kernel/command-context.ts";
import { truncateReason } from "../../kernel/uncertain.ts";
import { followUp } from "../items/change.ts";
import { update } from "../items/field-rules.ts";
import * as rules from "../items/rules.ts";
import { type Held, loadHeld } from "./pass.ts";

const prepared = ({ id }: Item, version: number, defaults?: Json): NewEvent =>
  JobPrepared.of({ id, jobVersion: version === 1 ? undefined : version, defaults });

/** Records the job's version, and the `defaults` that the input's schema filled in. */
export async function prepare(
  ctx: CommandContext,
  holder: Held,
  version: number,
  defaults: Json | undefined,
): Promise<void> {
  await ctx.emit([prepared(await loadHeld(ctx, holder), version, defaults)]);
}

/** Gives a job the retry policy of its definition. */
export async function setRetry(
  ctx: CommandContext,
  holder: Held,
  retry: RetryPolicy,
): Promise<void> {
  await ctx.emit(update(await loadHeld(ctx, holder), { retry }));
}

/** Parks a job that names no version, until some worker has a version that accepts the input. */
export async function decline(ctx: CommandContext, holder: Held, reason: string): Promise<void> {
  const job = await loadHeld(ctx, holder);
  await ctx.emit([
    ItemReleased.of({ ...rules.facts(job), parkedUntil: null }),
    JobDeclined.of({ id: job.id, reason: truncateReason(reason) }),
  ]);
  await followUp(ctx, job);
}

/** The jobs that were declined after this `seq`, in the order they were declined. */
export function declinedJobs(
  rows: Rows,
  reach: Reach,
  after: number,
  faults: RowFault[],
): AsyncIterable<Hit<Item>> {
  return rows.scan(items, { index: "declined", gt: after, reach, faults, expected: 1 });
}

/**
 * Cancels the declined jobs of a schedule whose target has changed. They would otherwise keep its
 * next occurrences from firing.
 */
export async function cancelDeclined(ctx: CommandContext, scheduleId: string): Promise<void> {
  for (const { row } of await collect(declinedJobs(ctx.rows, "namespace", 0, ctx.faults))) {
    if (row.scheduleId !== scheduleId) continue;
    await ctx.emit(
      rules.close(row, {
        status: "cancelled",
        reason: `its schedule has changed, and ${row.reason}`,
      }),
    );
    await followUp(ctx, row);
  }
}

/** Assigns a version to a declined job, unless the job has changed since it was read. */
export async function accept(
  ctx: CommandContext,
  { id, declined }: Item,
  version: number,
): Promise<void> {
  const job = await ctx.rows.get(items, id);
  if (!job || job.declined !== declined) return;
  await ctx.emit([prepared(job, version)]);
  await followUp(ctx, job);
}
