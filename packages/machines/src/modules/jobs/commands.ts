import { field, timeAfter } from "@foldwork/events";
import {
  type ClaimedItem,
  claimedItemSchema,
  edgeKey,
  edges,
  hasStarted,
  type Item,
  isEnding,
  itemSchema,
} from "@foldwork/projections";
import { z } from "zod";
import { bulkSize, type CommandContext } from "../../kernel/command-context.ts";
import { batchInput, waitMs } from "../../kernel/lease.ts";
import { operation } from "../../kernel/operation.ts";
import { addEdge } from "../edges/commands.ts";
import { findDeadlock } from "../edges/deadlock.ts";
import { DependencyPropagator } from "../edges/propagator.ts";
import { deadlock } from "../edges/rules.ts";
import { addItem, edgesOf, inBatch, rowsForNew } from "../items/commands.ts";
import { liveWithKey } from "../items/dedupe.ts";
import * as fieldRules from "../items/field-rules.ts";
import type { ValidItem } from "../items/inputs.ts";
import { batchOf } from "../items/inputs.ts";
import { claimItems, graceMs, itemQueue } from "../items/queue.ts";
import { claimFilter } from "../items/ready.ts";
import { escalate } from "../items/review-rules.ts";
import { jobKind, kindOf, newJob, type ValidJob } from "./inputs.ts";

export const enqueue = operation({
  name: "jobs.enqueue",
  kind: "command",
  right: "work",
  createsItems: true,
  exposure: "newJobs",
  summary: "Create a job",
  args: ["job", "input"],
  input: newJob.safeExtend({ job: jobKind }),
  output: itemSchema,
  cli: {
    positionals: ["job"],
    names: {
      snoozedUntil: "snooze",
      dueAt: "due",
      "retry.maxAttempts": "max-attempts",
      "dedupe.key": "dedupe-key",
      "dedupe.mode": "dedupe-mode",
      "dedupe.maxWaitMs": "max-wait",
    },
    examples: ['resize --input \'{"url":"a.png"}\' --group team:core'],
  },
  reads: rowsForNew,
  run: (ctx, { job, ...fields }) => createJob(ctx, job, fields),
});

export const enqueueMany = operation({
  name: "jobs.enqueueMany",
  kind: "command",
  right: "work",
  createsItems: true,
  exposure: "newJobs",
  summary: "Create several jobs of one name, in order and in one transaction",
  args: ["job", "jobs"],
  input: z.strictObject({ job: jobKind, jobs: batchOf(newJob) }),
  output: z.array(itemSchema),
  cli: { examples: ['resize \'[{"input":{"url":"a.png"}},{"input":{"url":"b.png"}}]\''] },
  isBulk: ({ jobs }) => jobs.length > bulkSize,
  reads: ({ jobs }) => jobs.slice(0, bulkSize).flatMap(rowsForNew),
  run: (ctx, { job, jobs }) =>
    inBatch(ctx, jobs, (propagator, one) => addJob(ctx, propagator, job, one)),
});

export const jobFilter = claimFilter.extend({
  jobs: field.listOf(jobKind, 1000).describe("the names of the jobs that it can run"),
  fair: z.boolean().default(true).describe("let groups and scopes take turns"),
});

export const claim = operation({
  name: "jobs.claim",
  kind: "command",
  right: "work",
  claims: true,
  searchesItems: true,
  waits: "waitMs",
  exposure: "jobNames",
  summary: "Take leases on the next jobs of these names, for a worker of your own",
  input: jobFilter.extend({
    ...batchInput,
    limit: field.pageLimit.default(1).describe("how many to take at most"),
    waitMs,
    graceMs,
  }),
  output: z.array(claimedItemSchema),
  hasWork: itemQueue.hasWork,
  run: (ctx, input): Promise<readonly ClaimedItem[]> => claimItems(ctx, input, input.limit),
});

type Fields = ValidJob & Pick<ValidItem, "scheduleId" | "scheduledFor" | "caller">;

export function asItem(kind: string, { dedupe, ...fields }: Fields): ValidItem {
  const named = kindOf(kind);
  return Object.assign(fields, named, { title: fields.title ?? named.job, dedupeKey: dedupe?.key });
}

/**
 * Replaces the fields of an item that is not running with those of `fresh`. Existing edges are
 * kept, and the completion policy can only become stricter.
 */
export async function replaceItem(
  ctx: CommandContext,
  propagator: DependencyPropagator,
  before: Item,
  fresh: ValidItem,
): Promise<void> {
  const { completion } = fresh;
  if (completion && completion.kind !== "self") await ctx.emit(escalate(before, { completion }));
  await ctx.emit(fieldRules.replace(before, fresh));
  await propagator.changed(before, await propagator.item(before.id));
  for (const edge of edgesOf(before.id, fresh))
    if (!(await ctx.rows.get(edges, edgeKey(edge)))) await addEdge(ctx, propagator, edge);
}

export async function createJob(ctx: CommandContext, kind: string, fields: Fields): Promise<Item> {
  const propagator = new DependencyPropagator(ctx);
  const id = await addJob(ctx, propagator, kind, fields);
  await propagator.finish();
  return propagator.item(id);
}

/** Adds a job and returns its id. With `dedupe`, the id may be that of an existing job. */
async function addJob(
  ctx: CommandContext,
  propagator: DependencyPropagator,
  kind: string,
  fields: Fields,
): Promise<string> {
  const { mode, maxWaitMs } = fields.dedupe ?? {};
  const given = asItem(kind, fields);
  const live = await liveWithKey(ctx.rows, given);
  const running = live.find(hasStarted);
  const waiting = live.find((one) => one !== running);
  const existing = waiting ?? (running && !isEnding(running) ? running : undefined);
  // A declined job may never run, so it must not absorb a duplicate that could.
  if (existing && mode !== "replace" && existing.declined === undefined) return existing.id;

  const latest = maxWaitMs && timeAfter(waiting?.createdAt ?? ctx.now, maxWaitMs);
  const capped = (time?: string | null): typeof time =>
    latest && time && time > latest ? latest : time;
  const item = {
    ...given,
    notBefore: capped(given.notBefore),
    snoozedUntil: capped(given.snoozedUntil),
  };
  if (waiting) {
    await replaceItem(ctx, propagator, waiting, item);
    return waiting.id;
  }

  const id = await addItem(ctx, propagator, item);
  if (running) {
    const wait = { kind: "blocks", from: running.id, to: id } as const;
    const loop = await findDeadlock(ctx.rows, wait);
    if (loop) throw deadlock(wait, loop);
    await propagator.wait(id, "blocker", running.id, true);
  }
  return id;
}
