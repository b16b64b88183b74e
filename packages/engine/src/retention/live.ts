// Finds and cancels unfinished ("live") work. Such work must end before its data is redacted, or it
// would continue with `null` for that data.

import { FoldworkError, quote } from "@foldwork/events";
import type { CommandContext } from "@foldwork/machines";
import { abandonTask, modules } from "@foldwork/machines";
import type { Rows } from "@foldwork/projections";
import { isEnding, items, runs, schedules, tasks } from "@foldwork/projections";

interface Kind {
  isLive(rows: Rows, id: string): Promise<boolean>;
  cancel(ctx: CommandContext, id: string): Promise<unknown>;
}

const reason = "its data is being redacted";

/** The kinds of work, keyed by the first segment of their streams' names. */
const kinds: Readonly<Record<string, Kind>> = {
  item: {
    async isLive(rows, id) {
      const item = await rows.get(items, id);
      return item?.job !== undefined && item.closedAt === null;
    },
    async cancel(ctx, id) {
      const job = await ctx.rows.get(items, id);
      if (job && !isEnding(job))
        await modules.items.close.run(ctx, { id, status: "cancelled", reason, force: true });
    },
  },
  run: {
    isLive: async (rows, id) => (await rows.get(runs, id))?.closedAt === null,
    cancel: (ctx, id) => modules.runs.cancel.run(ctx, { id, reason }),
  },
  task: {
    isLive: async (rows, key) => (await rows.get(tasks, key))?.settledAt === null,
    cancel: (ctx, key) => abandonTask(ctx, key, reason),
  },
  schedule: {
    isLive: async (rows, id) => ((await rows.get(schedules, id))?.phase ?? "deleted") !== "deleted",
    cancel: (ctx, id) => modules.schedules.delete.run(ctx, { id }),
  },
};

function partsOf(stream: string): [Kind | undefined, string] {
  const [, kind = "", id = ""] = /^(item|run|task|schedule)\/(.+)$/s.exec(stream) ?? [];
  return [kinds[kind], id];
}

/**
 * Returns the streams that belong to an unfinished job, run or task, or to an undeleted schedule.
 */
export async function liveAmong(rows: Rows, streams: readonly string[]): Promise<string[]> {
  const live: string[] = [];
  for (const stream of new Set(streams)) {
    const [kind, id] = partsOf(stream);
    if (await kind?.isLive(rows, id)) live.push(stream);
  }
  return live;
}

/**
 * Cancels the streams' work. A job with steps to undo, or a run with attempts in progress, stays
 * live for a while afterwards.
 */
export async function cancelAll(ctx: CommandContext, streams: readonly string[]): Promise<void> {
  for (const stream of streams) {
    const [kind, id] = partsOf(stream);
    // An earlier cancellation may have ended this work too.
    if (await kind?.isLive(ctx.rows, id)) await kind?.cancel(ctx, id);
  }
}

export function stillLive(live: readonly string[]): FoldworkError {
  const shown =
    live.slice(0, 5).map(quote).join(", ") +
    (live.length > 5 ? ` and ${live.length - 5} more` : "");
  return new FoldworkError(
    "illegal_transition",
    `unfinished work would go on without its data: ${shown}; let it finish, or pass cancelLive (--cancel-live in the command)`,
    { live: live.slice(0, 1000) },
  );
}
