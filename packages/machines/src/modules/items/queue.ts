// The operations that claim items, and the operations that a lease's holder calls.

import {
  ItemAttemptFailed,
  ItemClaimed,
  ItemLeaseExpired,
  ItemReleased,
  ItemRenewed,
  ItemSlotFreed,
  ItemSlotKept,
  timeAfter,
} from "@foldwork/events";
import {
  bindings,
  type ClaimedItem,
  claimedItemSchema,
  type Item,
  isReady,
  itemSchema,
  items,
  laneOf,
  lanes,
  lanesWakeAt,
  plainLane,
  reachOf,
  wakeAt,
} from "@foldwork/projections";
import { z } from "zod";
import type { CommandContext } from "../../kernel/command-context.ts";
import { defineQueue } from "../../kernel/define-queue.ts";
import { hasDue, recordDue } from "../../kernel/due.ts";
import { isolated } from "../../kernel/faults.ts";
import { newId } from "../../kernel/ids.ts";
import type { ClaimOptions } from "../../kernel/lease.ts";
import { batchInput, claimInput, releaseSummary, tokenInput, waitMs } from "../../kernel/lease.ts";
import { operation } from "../../kernel/operation.ts";
import type { Queue } from "../../kernel/queue.ts";
import { recordExpiredPauses } from "../bindings/lapses.ts";
import { LaneChanges, recordLanes } from "../limits/lanes.ts";
import { leasesUnder, limitsOn, useRates } from "../limits/restraints.ts";
import { followUp, loadItem } from "./change.ts";
import { withValidConfirmations } from "./confirmations.ts";
import { exhausted } from "./ending-rules.ts";
import { reasonsAgainst, refuseFor, requireRoom } from "./explain.ts";
import { address, holder, output } from "./inputs.ts";
import type { Search } from "./ready.ts";
import { claimFilter, readyItems } from "./ready.ts";
import * as review from "./review-rules.ts";
import * as rules from "./rules.ts";

const queue = defineQueue({
  module: "items",
  subject: "item",
  projection: items,
  key: "id",
  address,
  output: itemSchema,
  claimed: claimedItemSchema,
  load: (ctx, input) => loadItem(ctx.rows, input),
  describe: rules.name,
  filter: claimFilter as z.ZodObject & z.ZodType<Search>,
  ready: readyItems,
  heldStatuses: ["in_progress"],
  wakeAt,
  events: {
    // No limit counts an item without a job or group, so such an item needs no grace period.
    claimed: {
      of: (data) =>
        ItemClaimed.of(
          (data.job ?? data.group) ? data : Object.assign({}, data, { graceMs: undefined }),
        ),
    },
    renewed: ItemRenewed,
    released: ItemReleased,
    failed: ItemAttemptFailed,
    expired: {
      of: (data, { job, expiries = 0 }) =>
        ItemLeaseExpired.of(job === undefined ? data : { ...data, expiries: expiries + 1 }),
    },
  },
  facts: rules.facts,
  exhausted,
  after: followUp,
  afterClaim: (ctx, item, { token }) => useRates(ctx, laneOf(item), token),
  chores: {
    areDue: (rows, reach, faults) => hasDue(rows, lanes, lanesWakeAt, { reach, faults }),
    run: (ctx, reach) => recordDue(ctx, lanes, reach, recordLanes),
  },
  complete: (ctx, held): Promise<Item> => finish.run(ctx, held),
});

export const { transition } = queue;
export const renew = { ...queue.renew, binding: "renew" as const };
export const fail = { ...queue.fail, binding: "finish" as const };

/**
 * The queue adapter for workers of items. A claim through it also records the expiry of bindings'
 * timed pauses.
 */
export const itemQueue = {
  ...queue.adapter,
  slots: {
    async keep(ctx, { id, lease }) {
      const item = await ctx.rows.get(items, id);
      if (item?.lease?.token === lease.token) await ctx.emit([ItemSlotKept.of({ id })]);
    },
    async free(ctx, { id, lease }) {
      const item = await ctx.rows.get(items, id);
      if (item?.slot?.token === lease.token) await release.run(ctx, { id, token: lease.token });
    },
  },
  async hold(ctx, { id, lease: { token } }, reason) {
    const item = await loadItem(ctx.rows, { id });
    await ctx.emit(rules.block(item, { token, reason }));
    const changes = new LaneChanges();
    changes.touch(item, laneOf(item));
    await changes.record(ctx);
  },
  hasWork: async (rows, filter, faults) =>
    (await queue.adapter.hasWork(rows, filter, faults)) ||
    hasDue(rows, bindings, ({ pausedUntil }) => pausedUntil, {
      reach: reachOf(rows, filter),
      faults,
    }),
  async claim(ctx, options, limit, admits?: (item: Item) => boolean) {
    await recordExpiredPauses(ctx, reachOf(ctx.rows, options));
    return claimItems(ctx, options, limit, admits);
  },
} satisfies Queue<Search, ClaimedItem>;

export async function claimItems(
  ctx: CommandContext,
  options: Search & ClaimOptions,
  limit: number,
  admits?: (item: Item) => boolean,
): Promise<ClaimedItem[]> {
  const claimed = await queue.claimMany(ctx, options, limit, admits);
  await recordTurns(ctx, claimed, options.fair);
  return claimed;
}

/**
 * Moves the claimed items' lanes to the back of the fair order. The plain lane moves only for a
 * `fair` claim, so that other claims of plain items write no extra event.
 */
async function recordTurns(
  ctx: CommandContext,
  claimed: readonly Item[],
  fair = false,
): Promise<void> {
  const changes = new LaneChanges();
  for (const item of claimed) {
    const lane = laneOf(item);

    changes.touch(item, lane, fair || lane !== plainLane);
  }
  await changes.record(ctx);
}

/** Records the expiry of the leases that count against the item's limits, to free their slots. */
async function recordExpiries(ctx: CommandContext, item: Item): Promise<void> {
  const lane = laneOf(item);
  for (const limit of await limitsOn(ctx.rows, lane)) {
    const over = ctx.rows.scan(items, {
      ...leasesUnder(limit, lane),
      lte: ctx.now,
      faults: ctx.faults,
    });
    for await (const { row } of over) {
      await isolated(ctx, row, async (scoped) =>
        queue.catchUp(scoped, await loadItem(scoped.rows, row)),
      );
    }
  }
}

export const claim = operation({
  name: "items.claim",
  kind: "command",
  right: "work",
  subject: "item",
  binding: ["pursue"],
  claims: true,
  summary: "Take a lease on a ready item",
  args: ["id"],
  input: address.extend({ ...claimInput, skills: claimFilter.shape.skills }),
  output: claimedItemSchema,
  cli: { examples: ["parser --owner agent:a"] },
  reads: ({ id }) => [[items, id]],
  async run(ctx, { skills, ...input }) {
    const item = await loadItem(ctx.rows, input);
    rules.requireNoJob(item);
    const lane = laneOf(item);
    const isPlainlyReady = lane === plainLane && isReady(item, ctx.now);
    if (!isPlainlyReady)
      refuseFor(item, await reasonsAgainst(ctx.rows, item, { skills, owner: input.owner }));
    const current = item.readySince === null ? await queue.catchUp(ctx, item) : item;
    await recordExpiries(ctx, current);
    await requireRoom(ctx.rows, current);
    const claimed = await queue.claim(ctx, current, input);
    await recordTurns(ctx, [claimed]);
    return claimed;
  },
});

export const claimNext = operation({
  name: "items.claimNext",
  kind: "command",
  right: "work",
  claims: true,
  searchesItems: true,
  waits: "waitMs",
  summary: "Take a lease on the first ready item",
  input: claimFilter.extend({ ...claimInput, waitMs }),
  output: claimedItemSchema.optional(),
  cli: {
    words: "claim",
    examples: ["--owner agent:a --lease 10m --label core", "--owner agent:a --wait 1m"],
  },
  hasWork: queue.adapter.hasWork,
  run: async (ctx, input) => (await claimItems(ctx, input, 1))[0],
});

export const graceMs = z
  .int()
  .nonnegative()
  .max(2 ** 31 - 1)
  .optional()
  .describe(
    "if another ends a lease, limits count it for about this long, or until you release it",
  );

export const claimMany = operation({
  name: "items.claimMany",
  kind: "command",
  right: "work",
  claims: true,
  searchesItems: true,
  waits: "waitMs",
  summary: "Take a lease on each of the first ready items, in one transaction",
  input: claimFilter.extend({ ...batchInput, waitMs, graceMs }),
  output: z.array(claimedItemSchema),
  hasWork: queue.adapter.hasWork,
  run: (ctx, input): Promise<readonly ClaimedItem[]> => claimItems(ctx, input, input.limit),
});

/**
 * Releases a claimed item. Unlike the generic `queue.release`, this operation can also delay the
 * item, or free the slot that an ended lease still occupies.
 */
export const release = transition(
  "release",
  "hold",
  releaseSummary,
  { ...holder, delayMs: z.int().nonnegative().optional().describe("how long to delay the item") },
  (item, input, now) =>
    item.slot && item.slot.token === input.token && item.lease?.token !== input.token
      ? [ItemSlotFreed.of(item)]
      : rules.release(item, input, input.delayMs ? timeAfter(now, input.delayMs) : undefined),
  { binding: "ignored" },
);

export const submit = transition(
  "submit",
  "work",
  "Hand a claimed item in for review",
  { ...tokenInput, output },
  rules.submit,
  { binding: "finish" },
);

export const finish = transition(
  "finish",
  "work",
  "Complete a claimed item, or hand it in if it needs review",
  { ...tokenInput, output },
  async (item, input, _, ctx) =>
    review.finish(await withValidConfirmations(ctx.rows, item), input, () => newId(ctx)),
  { binding: "finish", ifMayNotClose: submit },
);
