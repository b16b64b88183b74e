// What is done to the leases of every queue at once.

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

/** Gives back all the work within reach that this owner holds, at no cost in attempts. */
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
 * Nobody can renew a lease during maintenance. When that ends, each lease that has run out since it
 * began, or is about to, is made longer by the time that has passed.
 */
export async function spareLeases(ctx: CommandContext, since: string): Promise<void> {
  if (since >= ctx.now) return;
  for (const queue of queues) await spare(ctx, queue, since);
}

async function spare<Work extends Held>(
  ctx: CommandContext,
  queue: Pick<Queue<never, Work>, "expiring" | "renew">,
  since: string,
): Promise<void> {
  const { rows, now, faults } = ctx;
  const span = { gt: since, lte: timeAfter(now, Date.parse(now) - Date.parse(since)) };
  // A lease that was made longer may be met again further on in the span.
  const spared = new Set<number>();
  for await (const work of queue.expiring(rows, span, faults)) {
    const { token, expiresAt } = work.lease;
    if (expiresAt === null || spared.has(token)) continue;
    spared.add(token);
    const leftMs = Date.parse(expiresAt) - Date.parse(since);
    await isolated(ctx, work, (scoped) => queue.renew(scoped, work, leftMs));
  }
}
