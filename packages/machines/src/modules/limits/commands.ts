import { FoldworkError, field, LimitRemoved, LimitSet, sameJson } from "@foldwork/events";
import { claimLimits, type Limit, limitSchema, noLimit } from "@foldwork/projections";
import { z } from "zod";
import type { CommandContext } from "../../kernel/command-context.ts";
import { operation } from "../../kernel/operation.ts";
import { recordCovered, recordUngrouped } from "./lanes.ts";
import { nameOfLimit } from "./restraints.ts";

/** The maximum number of `*` limits in a namespace. Every claim in a group reads all of them. */
const maxPatterns = 100;
/**
 * A concurrency or a rate's count. It is bounded because a claim counts the leases, or the recent
 * claims, under each of its limits.
 */
const boundedCount = z.int().positive().max(100_000);

const target = z
  .strictObject({
    job: field.jobName.optional().describe("the job that it applies to"),
    group: field.id
      .regex(/^[^*]*\*?$/, "may have a * only at its end")
      .optional()
      .describe("the group that it applies to; with a * at its end, each that starts so"),
  })
  .refine(
    ({ job, group }) => job !== undefined || group !== undefined,
    "give a job, a group or both",
  );

export const set = operation({
  name: "limits.set",
  kind: "command",
  right: "admin",
  summary: "Make or change a limit on a job or a group",
  hasInputArgument: true,
  input: target.safeExtend({
    concurrency: boundedCount.nullish().describe("how many leases there may be at once"),
    rate: z
      .strictObject({
        count: boundedCount.describe("how many claims in each span"),
        perMs: field.durationMs.describe("how long that span is"),
      })
      .nullish()
      .describe("how many claims there may be in a span"),
    paused: z.boolean().nullish().describe("allow no claims"),
  }),
  output: limitSchema,
  cli: {
    names: { "rate.count": "count", "rate.perMs": "per" },
    examples: [
      "--group 'repo:*' --concurrency 2",
      "--job email --count 100 --per 1m",
      "--job email --paused",
    ],
  },
  async run(ctx, { job = null, group = null, ...patch }) {
    const existing = await ctx.rows.get(claimLimits, [job, group]);
    const before = existing ?? { ...noLimit, job, group };
    const { concurrency = before.concurrency, rate = before.rate, paused = before.paused } = patch;
    const limit = { job, group, concurrency, rate, paused: paused ?? false };
    if (!existing && group?.endsWith("*")) await requireRoomForPattern(ctx);
    if (!sameJson(limit, before)) await change(ctx, limit);
    return limit;
  },
});

export const remove = operation({
  name: "limits.remove",
  kind: "command",
  right: "admin",
  summary: "Remove a limit",
  hasInputArgument: true,
  input: target,
  output: limitSchema,
  cli: { examples: ["--job email"] },
  async run(ctx, { job = null, group = null }) {
    const limit = await ctx.rows.get(claimLimits, [job, group]);
    if (!limit)
      throw new FoldworkError("not_found", `${nameOfLimit({ job, group })} does not exist`, {
        job,
        group,
      });
    await change(ctx, { ...noLimit, job, group });
    return limit;
  },
});

async function change(ctx: CommandContext, limit: Limit): Promise<void> {
  const { job, group } = limit;
  const isEmpty = sameJson(limit, { ...noLimit, job, group });
  await ctx.emit([isEmpty ? LimitRemoved.of(limit) : LimitSet.of(limit)]);
  if (group !== null) await recordCovered(ctx, group);
  else if (job !== null) await recordUngrouped(ctx, job);
}

async function requireRoomForPattern({ rows }: CommandContext): Promise<void> {
  if ((await rows.count(claimLimits, { index: "patterns" })) < maxPatterns) return;
  throw new FoldworkError(
    "limit_exceeded",
    `limits.set: group: a namespace may have at most ${maxPatterns} limits with a *`,
  );
}
