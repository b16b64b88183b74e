// Commands that act on the leases of every queue at once.

import { timeAfter } from "@foldwork/events";
import type { Reach } from "@foldwork/projections";
import type { CommandContext } from "./kernel/command-context.ts";
import { isolated } from "./kernel/faults.ts";
import type { Held, Queue } from "./kernel/queue.ts";
import { itemQueue } from "./modules/items/queue.ts";
import { mailboxQueue } from "./modules/mailboxes/queue.ts";
import { outboxQueue } from "./modules/outbox/queue.ts";
import { runQueue } from "./modules/runs/queue.ts";
import { scheduleQueue } from "./modules/schedules/queue.ts";

const queues: readonly Pick<Queue<never, Held>, "expiring" | "held" | "renew" | "release">[] = [
  itemQueue,
  mailboxQueue,
  outboxQueue,
  scheduleQueue,
  runQueue,
];

/** Releases every lease that `owner` holds within `reach`, without using up any attempts. */
export async function releaseLeasesOf(
  ctx: CommandContext,
  owner: string,
  reach: Reach,
): Promise<void> {
  for (const queue of queues) {
    for await (const work of queue.held(ctx.rows, reach, ctx.faults))
      if (work.lease.owner === owner)
        await isolated(ctx, work, (scoped) => queue.release(scoped, work));
  }
}

/**
 * Extends leases when maintenance ends, since no worker could renew them while it lasted. A lease
 * that has expired since maintenance began at `since`, or is about to expire, is extended by the
 * time that has passed.
 */
export async function extendLeasesAfterMaintenance(
  ctx: CommandContext,
  since: string,
): Promise<void> {
  if (since >= ctx.now) return;
  for (const queue of queues) await extendLeases(ctx, queue, since);
}

async function extendLeases<Work extends Held>(
  ctx: CommandContext,
  queue: Pick<Queue<never, Work>, "expiring" | "renew">,
  since: string,
): Promise<void> {
  const { rows, now, faults } = ctx;
  const span = { gt: since, lte: timeAfter(now, Date.parse(now) - Date.parse(since)) };
  // An extended lease moves along the index, so the scan may return it again.
  const extended = new Set<number>();
  for await (const work of queue.expiring(rows, span, faults)) {
    const { token, expiresAt } = work.lease;
    if (expiresAt === null || extended.has(token)) continue;
    extended.add(token);
    const leftMs = Date.parse(expiresAt) - Date.parse(since);
    await isolated(ctx, work, (scoped) => queue.renew(scoped, work, leftMs));
  }
}
